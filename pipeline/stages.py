"""The stages from records to a checked export. Each names what it depends on and fills one folder."""

import functools
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.config import Config
from pipeline.folder import Stage, digest, run_stage
from serving.card import ModelCard
from serving.check import ExportCheck
from serving.export import export
from trainer import calibration, evaluation, training
from trainer.board import Board
from trainer.fit import History, Job
from trainer.model import Blueprint, Model
from trainer.models.table import MODELS
from trainer.predictor import Predictor
from trainer.settings import DecisionSettings, NetworkSettings, TrainingSettings
from transforms.dataset import Dataset
from transforms.encoding_settings import AugmentationSettings, EncodingSettings
from transforms.encodings.base import read_fitted
from transforms.files import read_json, write_json
from transforms.progress import Say
from transforms.records import Records
from transforms.runtime import load_beam
from transforms.settings import subset

_CHECKED_TEXTS = 64


class Stages:
    """Each stage runs when first asked for, after those that it needs."""

    def __init__(
        self, config: Config, folder: Path, data: Stage, side_inputs: Any, say: Say, on_epoch: Any = None
    ) -> None:
        self.config, self.folder, self.data, self.side_inputs, self.say = (
            config,
            folder,
            data,
            side_inputs,
            say,
        )
        self.dataset = Dataset(data.folder)
        self.summary = self.dataset.summary
        self.on_epoch = on_epoch or (lambda epoch: None)

    @functools.cached_property
    def transform(self) -> Stage:
        config, encoding = self.config, MODELS[self.config.model].encoding
        settings, augmentation = subset(EncodingSettings, config), subset(AugmentationSettings, config)
        passes = 1
        if config.varies:
            steps = min(config.epochs * config.steps_per_epoch, config.max_steps or 2**62)
            needed = -(-steps * config.batch_size // self.summary.rows["train"]) or config.epochs
            passes = min(config.augment_passes, needed)

        def work(folder: Path, say: Say) -> None:
            load_beam()
            from transforms import beam_transforms

            task = beam_transforms.Task(
                encoding,
                settings,
                augmentation,
                folder.absolute(),
                config.runner,
                config.beam_options,
                not config.quiet,
            )
            dataset = Dataset(self.dataset.folder.absolute())
            beam_transforms.fit_encoding(task, dataset, say)
            beam_transforms.write_records(task, dataset, passes=passes)

        # The contents of the thesaurus and the vectors count, and not their paths.
        pathless = replace(settings, pretrained=None), replace(augmentation, thesaurus=None)
        inputs = self.data.fingerprint, self.side_inputs, encoding, pathless, passes
        return run_stage(self.folder / "records", inputs, work, self.say)

    @functools.cached_property
    def blueprint(self) -> Blueprint:
        return Blueprint(
            name=self.config.model,
            classes=self.summary.classes,
            multi_label=self.summary.multi_label,
            encoding=subset(EncodingSettings, self.config),
            network=subset(NetworkSettings, self.config),
            fitted=read_fitted(self.transform.folder),
        )

    @functools.cached_property
    def train(self) -> Stage:
        config = self.config
        settings, decisions = subset(TrainingSettings, config), subset(DecisionSettings, config)

        def work(folder: Path, say: Say) -> None:
            def on_epoch(epoch: dict[str, Any]) -> None:
                scores, metric = epoch["validation"], calibration.choose_metric(decisions, self.summary)
                measured = f", validation {metric} {scores[metric]:.1%}" if scores else ""
                self.say(f"Epoch {epoch['epoch']}/{config.epochs}: loss {epoch['train_loss']:.3f}{measured}")
                self.on_epoch(epoch)

            shutil.rmtree(self.board_folder, ignore_errors=True)  # The curves of a run that was cut short.
            with Board(self.board_folder) as board:
                job = Job(
                    blueprint=self.blueprint,
                    records=Records(self.transform.folder),
                    summary=self.summary,
                    training=settings,
                    decision=decisions,
                    board=board,
                    progress_bars=not config.quiet,
                    on_epoch=on_epoch,
                )
                model, decision, history = training.train(job)
            model.save_weights(folder / "weights.npz")
            write_json(folder / "decision.json", decision)
            write_json(folder / "history.json", history)
            for line in training.describe(model, decision, history):
                say(line)

        return run_stage(self.folder / "model", self._training_inputs, work, self.say)

    @property
    def _training_inputs(self) -> Any:
        parts = [subset(kind, self.config) for kind in (NetworkSettings, TrainingSettings, DecisionSettings)]
        return self.transform.fingerprint, self.config.model, parts

    @property
    def board_folder(self) -> Path:
        return self.folder / "tensorboard" / f"{self.config.model}-{digest(self._training_inputs)[:6]}"

    @functools.cached_property
    def predictor(self) -> Predictor:
        """In float32, whatever precision it was trained in."""
        trained, model = self.train.folder, Model(self.blueprint)
        model.load_weights(trained / "weights.npz")
        return Predictor(model, read_json(trained / "decision.json", calibration.Decision))

    @functools.cached_property
    def evaluate(self) -> Stage:
        def work(folder: Path, say: Say) -> None:
            history, summary = read_json(self.train.folder / "history.json", History), self.summary
            test = None
            if summary.rows["test"]:
                test = evaluation.evaluate(self.predictor, self.dataset, progress_bars=not self.config.quiet)
                with Board(self.board_folder) as board:
                    board.scalars(
                        "test", {name: test[name] for name in ("accuracy", "macro_f1")}, history.steps
                    )
                    if test["confusion"]:
                        board.confusion(np.array(test["confusion"]), list(test["by_class"]), history.steps)
            metrics = {
                "model": self.config.model,
                "classes": summary.classes,
                "multi_label": summary.multi_label,
                "metric": history.metric,
                "train": {
                    "rows": summary.rows["train"],
                    "steps": history.steps,
                    "seconds": history.seconds,
                    "examples_per_second": history.examples / history.seconds,
                    "mixed_precision": history.mixed_precision,
                },
                "validation": {"rows": summary.rows["validation"]} | history.validation,
                "test": test,
            }
            write_json(folder / "metrics.json", metrics)

        return run_stage(self.folder / "evaluation", self.train.fingerprint, work, self.say)

    def export(self, metrics: dict[str, Any], data_fingerprint: str) -> Stage:
        """The folder holds `model`, a SavedModel that has passed its check."""
        config, summary = self.config, self.summary
        separator = config.label_separator if summary.multi_label else None
        card = ModelCard(
            model=config.model,
            classes=summary.classes,
            multi_label=summary.multi_label,
            label_separator=separator if separator not in (None, "none") else "|",
            text_columns=summary.text_columns,
            paper_fields=config.paper_fields,
            batch_scale=MODELS[config.model].batch_scale,
            scores={
                name: value
                for name, value in (metrics["test"] or {}).items()
                if isinstance(value, int | float)
            },
            data_fingerprint=data_fingerprint,
            config=config.model_values(),
        )

        def work(folder: Path, say: Say) -> None:
            with ExportCheck() as check:
                export(self.predictor, card, folder / "model")
                samples = next(evaluation.split_batches(self.dataset, "train"))["text"][:_CHECKED_TEXTS]
                difference = check.verify(folder / "model", self.predictor, samples.to_pylist())
            write_json(folder / "check.json", {"largest_score_difference": difference})

        return run_stage(self.folder / "export", (self.train.fingerprint, card), work, self.say)
