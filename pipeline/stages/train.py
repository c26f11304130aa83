"""Trains the network on the records, from a checkpoint if there is one."""

import contextlib
import functools
import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.config.run_settings import Config
from pipeline.stages.caching import Result, fingerprint
from pipeline.stages.context import Context
from pipeline.stages.folder import Places, has_checkpoints
from trainer import cluster, training
from trainer.board import Board
from trainer.checkpoints import Checkpoints, State
from trainer.decisions.calibration import choose_metric
from trainer.fit import Job
from trainer.history import History, Watcher
from trainer.model import Blueprint
from trainer.models.catalog import MODELS
from trainer.training_settings import NetworkSettings, TrainingSettings
from transforms.common.errors import UserError
from transforms.common.files import read_json, write_json
from transforms.common.progress import Say
from transforms.common.runtime import describe_device
from transforms.common.settings import subset
from transforms.common.source import digest_of
from transforms.encodings.encoding import read_fitted
from transforms.encodings.encoding_settings import EncodingSettings
from transforms.encodings.records import Records
from transforms.ingest.dataset import Summary


def inputs(context: Context) -> Any:
    # A model that was finished early is another model.
    plan = Plan.of(context)
    return plan.fingerprint, [file.name for file in plan.checkpoints.files()[:1] if context.config.finish_now]


def work(context: Context, folder: Path, say: Say) -> None:
    plan = Plan.of(context)
    cluster.join().from_chief(plan.ticket)
    state = plan.carry_out(context.say, context.watcher)
    if context.config.finish_now:
        say(f"Training was finished early, after {state.history.steps:,} steps.")
    np.savez(folder / "weights.npz", *state.kept_weights)
    np.savez(folder / "validation.npz", *state.kept_outputs)
    np.savez(folder / "folds.npz", *state.fold_weights)
    write_json(folder / "history.json", state.history)


def clean_up(context: Context) -> None:
    if not context.config.finish_now:  # Which leaves the checkpoints to go on from.
        folder = Plan.of(context).checkpoints.folder
        shutil.rmtree(folder, ignore_errors=True)
        with contextlib.suppress(OSError):
            folder.parent.rmdir()


def read_history(context: Context) -> History:
    return read_json(context.file("train", "history.json"), History)


def megabytes(context: Context) -> float:
    """The size of the weights."""
    return context.file("train", "weights.npz").stat().st_size / 1e6


def read_arrays(context: Context, name: str) -> list[np.ndarray]:
    with np.load(context.file("train", name), allow_pickle=False) as stored:
        return list(stored.values())


@dataclass(frozen=True)
class Plan:
    """All that a machine needs to take part in a training."""

    config: Config
    places: Places
    summary: Summary
    records: Result

    @classmethod
    def of(cls, context: Context) -> Plan:
        return cls(context.config, context.places, context.training_set.summary, context.stage("transform"))

    @functools.cached_property
    def fingerprint(self) -> str:
        config = self.config
        settings = [subset(kind, config) for kind in (NetworkSettings, TrainingSettings)]
        parts = self.records.fingerprint, config.model, settings, choose_metric(config, self.summary)
        return fingerprint(parts, __name__, MODELS[config.model].network_module)

    @property
    def ticket(self) -> int:
        """Names this training to the other machines, as a number that a float holds exactly."""
        return 1 + int(digest_of(self.fingerprint, self.config.finish_now)[:12], 16)

    @property
    def board_folder(self) -> Path:
        return self.places.board(f"{self.config.model}-{self.fingerprint[:6]}")

    @property
    def checkpoints(self) -> Checkpoints:
        return Checkpoints(self.places.run / "checkpoints" / self.fingerprint, self.places.mask)

    @property
    def blueprint(self) -> Blueprint:
        return Blueprint(
            name=self.config.model,
            classes=self.summary.classes,
            multi_label=self.summary.multi_label,
            encoding=subset(EncodingSettings, self.config),
            network=subset(NetworkSettings, self.config),
            fitted=read_fitted(self.records.folder),
        )

    def carry_out(self, say: Say, watcher: Watcher) -> State:
        config, machines, state, run = self.config, cluster.join(), self.checkpoints.load(), self.places.run
        if config.finish_now and not state:
            raise UserError(f"--finish_now: {run} has no checkpoint of these settings and data.")
        if config.finish_now and self.summary.folds:
            raise UserError("--finish_now: small data is scored on all its folds. Run without it to go on.")
        if state and not config.finish_now:
            say(f"Going on from step {state.history.steps:,}.")
        elif not state and machines.is_chief:
            shutil.rmtree(self.board_folder, ignore_errors=True)  # The curves of a run that was cut short.
            if has_checkpoints(run):
                say(f"Starting afresh: {run / 'checkpoints'} is of other settings, data or code.")

        def on_epoch(history: History) -> None:
            epoch = history.epochs[-1]
            scores = epoch["validation"]
            measured = f", validation {history.metric} {scores[history.metric]:.1%}" if scores else ""
            fold = "Fold 1, epoch" if self.summary.folds else "Epoch"
            say(f"{fold} {epoch['epoch']}/{config.epochs}: loss {epoch['train_loss']:.3f}{measured}")
            watcher.on_epoch(history)

        if self.summary.folds:
            say(f"{self.summary.folds} folds give the scores, and a last fit learns from every row.")
        say(f"Training on {describe_device()}.")
        with Board(self.board_folder if machines.is_chief else None) as board:
            job = Job(
                blueprint=self.blueprint,
                records=Records(self.records.folder),
                summary=self.summary,
                training=subset(TrainingSettings, config),
                metric=choose_metric(config, self.summary),
                board=board,
                cluster=machines,
                checkpoints=self.checkpoints,
                checkpoint_seconds=config.checkpoint_seconds,
                progress_bars=not config.quiet,
                watcher=replace(watcher, on_epoch=on_epoch),
            )
            if state and config.finish_now:
                return training.finish_early(job, state)
            return training.train(job, state)
