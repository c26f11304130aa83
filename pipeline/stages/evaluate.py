"""Scores the test split from raw text."""

import functools
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.scoring.held_out import assess
from pipeline.scoring.score_types import Metrics
from pipeline.stages.calibrate import load_predictor, read_table
from pipeline.stages.context import Context
from pipeline.stages.train import Plan, read_arrays, read_history
from trainer.board import Board
from trainer.decisions.answers import Answerer, Answers
from trainer.decisions.predictor import Predictor
from trainer.models.catalog import MODELS
from transforms.common.files import read_json, write_json
from transforms.common.progress import Say


def inputs(context: Context) -> Any:
    earlier = [context.stage(name).fingerprint for name in ("calibrate", "ingest")]
    return earlier, context.config.export_precision


def work(context: Context, folder: Path, say: Say) -> None:
    config, history, summary, test = context.config, read_history(context), context.dataset.summary, None
    if summary.scored_rows:
        entry = MODELS[config.model]
        test = assess(
            _answerers(context),
            context.dataset,
            folder,
            progress_bars=not config.quiet,
            batch_scale=entry.batch_scale,
            costly=entry.costly,
        )
        restore_last_fit(context)
        with Board(Plan.of(context).board_folder) as board:
            board.scalars("test", {"accuracy": test["accuracy"], "macro_f1": test["macro_f1"]}, history.steps)
            if test["confusion"]:
                board.confusion(np.array(test["confusion"]), list(test["by_class"]), history.steps)
    metrics: Metrics = {
        "model": config.model,
        "classes": summary.classes,
        "multi_label": summary.multi_label,
        "metric": history.metric,
        "train": {
            "rows": summary.rows["train"],
            "steps": history.steps,
            "seconds": history.seconds,
            "examples_per_second": history.examples / history.seconds if history.seconds else 0.0,
            "mixed_precision": history.mixed_precision,
        },
        "validation": {"rows": summary.held_out_rows, **history.validation},
        "test": test,
    }
    if config.teacher:
        metrics["teacher"] = read_json(context.file("teach", "teacher.json"))
    write_json(folder / "metrics.json", metrics)


def read_metrics(context: Context) -> Metrics:
    metrics: Metrics = read_json(context.file("evaluate", "metrics.json"))
    return metrics | {"test": context.fold_scores or metrics["test"]}


def _answerers(context: Context) -> list[Answerer]:
    is_tested = context.dataset.summary.scored_split == "test"
    return [load_predictor(context)] if is_tested else fold_answerers(context)


def fold_answerers(context: Context) -> list[Answerer]:
    """The folds take turns in the one graph, until `restore_last_fit`."""
    predictor, summary = load_predictor(context), context.dataset.summary
    stored, count = read_arrays(context, "folds.npz"), len(predictor.model.network.weights)
    loaded = [-1]

    def answer(fold: int, texts: list[str]) -> Answers:
        if loaded != [fold]:
            _load(predictor, stored[fold * count : (fold + 1) * count])
            predictor.table.assign(read_table(context, fold))
            loaded[:] = [fold]
        return predictor(texts)

    return [functools.partial(answer, fold) for fold in range(summary.folds)]


def restore_last_fit(context: Context) -> None:
    if context.dataset.summary.folds:
        _load(predictor := load_predictor(context), read_arrays(context, "weights.npz"))
        predictor.table.assign(read_table(context))


def _load(predictor: Predictor, values: list[np.ndarray]) -> None:
    for weight, value in zip(predictor.model.network.weights, values, strict=False):
        if value.size:
            weight.assign(value)
