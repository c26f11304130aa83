"""The last lines of a run: the score, and what to type next."""

import shlex
import statistics
from pathlib import Path
from typing import Any


def pooled(folds: list[dict[str, Any]]) -> dict[str, Any]:
    """Test scores over all folds: each fraction's mean, weighted by rows."""
    rows = [fold["rows"] for fold in folds]
    fractions = [name for name, value in folds[0].items() if isinstance(value, float)]
    means = {name: statistics.fmean([fold[name] for fold in folds], rows) for name in fractions}
    return {"rows": sum(rows), **means, "fold_accuracies": [fold["accuracy"] for fold in folds]}


def score_lines(test: dict[str, Any], *, multi_label: bool) -> list[str]:
    where = f"{len(test['fold_accuracies'])}-fold" if "fold_accuracies" in test else "Test"
    lines = [
        f"{where} {'exact match' if multi_label else 'accuracy'} {test['accuracy']:.1%} "
        f"(majority class: {test['majority_accuracy']:.1%}), macro-F1 {test['macro_f1']:.1%}, "
        f"on {test['rows']:,} rows."
    ]
    if test["coverage"] < 0.995:
        lines.append(
            f"It answers {test['coverage']:.1%} of texts, with precision {test['accepted_precision']:.1%}."
        )
    if (
        not multi_label
        and test["accuracy"] <= test["majority_accuracy"]
        and test["balanced_accuracy"] <= 0.55
    ):
        lines.append(
            "That is no better than always answering the majority class. See audit.json, or train longer."
        )
    return lines


def closing_lines(metrics: dict[str, Any] | None, folder: Path, version: int | None) -> list[str]:
    lines = [""]
    if metrics and metrics["test"]:
        lines += score_lines(metrics["test"], multi_label=metrics["multi_label"])
    if version is None:
        return [*lines, f"The run is in {folder}."]
    run, serving, board = (
        shlex.quote(str(path)) for path in (folder, folder / "serving", folder / "tensorboard")
    )
    return [
        *lines,
        f"The model is version {version} in {serving}. Next:",
        f'  python -m serving.predict --model={run} "a text to classify"',
        f"  python -m serving.server --model_base_path={serving} --model_name=charwise --rest_api_port=8501",
        f"  tensorboard --logdir={board}",
    ]
