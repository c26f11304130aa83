"""The last lines of a run: the score, and what to type next."""

import shlex
from collections.abc import Mapping
from pathlib import Path

from pipeline.config.run_settings import Config
from pipeline.publishing.promotion import Version
from pipeline.report import shortfalls
from pipeline.scoring.score_types import Metrics, TestScores
from pipeline.studies.standings import Comparison, Standing
from trainer.decisions.metrics import wilson_interval
from transforms.common.wording import duration, listed


def score_lines(test: TestScores, *, multi_label: bool, targets: Mapping[str, float] = {}) -> list[str]:
    """`targets` has the precision that was asked for by class, and under the empty name for all answers."""
    where = f"{len(test['fold_accuracies'])}-fold cross-validated" if "fold_accuracies" in test else "Test"
    low, high = wilson_interval(round(test["accuracy"] * test["rows"]), test["rows"])
    lines = [
        f"{where} {'exact match' if multi_label else 'accuracy'} {test['accuracy']:.1%} "
        f"(95% interval {low:.1%} to {high:.1%}; majority class: {test['majority_accuracy']:.1%}), "
        f"macro-F1 {test['macro_f1']:.1%}, on {test['rows']:,} rows."
    ]
    if test["coverage"] < 0.985 or targets:
        lines.append(
            f"It answers {test['coverage']:.1%} of texts, with precision {test['accepted_precision']:.1%}."
        )
    by_class = {name.casefold(): value for name, value in test.get("accepted_precision_by_class", {}).items()}
    for name, target in targets.items():
        reached = by_class.get(name.casefold(), 1) if name else test["accepted_precision"]
        if reached < target and test["coverage"]:
            which = f" for {name}" if name else ""
            lines.append(
                f"That misses --target_precision={target:g}{which}: it is {reached:.1%} on these rows."
            )
    if shortfalls.trails_baseline(test, multi_label):
        lines.append(
            "That is no better than always giving the commonest answer. See the report, or train longer."
        )
    if missed := shortfalls.never_found(test):
        lines.append(f"It never finds {listed(missed)}.")
    return lines


def closing_lines(
    metrics: Metrics | None, folder: Path, version: int | None, held_back: str | None, config: Config
) -> list[str]:
    lines = [""]
    if metrics and metrics["test"]:
        lines += score_lines(
            metrics["test"], multi_label=metrics["multi_label"], targets=config.precision_targets()
        )
    if metrics and (teacher := metrics.get("teacher")) and teacher["accuracy"] is not None:
        lines.append(f"Its teacher, {teacher['model']}, has {teacher['accuracy']:.1%} on the same rows.")
    return lines + _next_steps(folder, version, held_back)


def comparison_lines(comparison: Comparison, folder: Path) -> list[str]:
    header = [
        "Model",
        f"Validation {comparison.metric}",
        "Test accuracy (95%)",
        "p",
        "Macro-F1",
        "With typos",
        "Training",
        "Texts/s",
        "MB",
    ]
    lines = [
        "",
        *_table([header, *map(_cells, comparison.standings)]),
        "",
        f"{comparison.standings[0].name} wins, by validation {comparison.metric}.",
        f"The other scores are from {comparison.test_rows:,} test rows. The typos hit one letter in ten.",
        *["* The gap to the winner is more than chance."]
        * any(each.differs for each in comparison.standings),
        *(f"{name} failed: {cause}" for name, cause in comparison.failed.items()),
    ]
    for reason in dict.fromkeys(comparison.left_out.values()):
        names = [name for name, own in comparison.left_out.items() if own == reason]
        lines.append(f"Left out: {', '.join(names)} ({reason}).")
    return lines + _next_steps(folder, comparison.version, comparison.held_back)


def version_lines(versions: list[Version]) -> list[str]:
    scores = {
        "Accuracy": "accuracy",
        "Macro-F1": "macro_f1",
        "Answered": "coverage",
        "Precision": "accepted_precision",
    }
    rows = [["Version", "Published", "Model", "Test rows", *scores]]
    for version in versions:
        notes = [f"copy of {version.copy_of}"] * bool(version.copy_of) + ["in service"] * version.in_service
        rows.append(
            [
                f"{version.number} ({', '.join(notes)})" if notes else str(version.number),
                f"{version.published:%Y-%m-%d %H:%M}",
                version.model,
                f"{version.scores.get('rows', 0):,}",
                *(f"{version.scores[name]:.1%}" if version.scores else "" for name in scores.values()),
            ]
        )
    return _table(rows)


def _table(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:], strict=True)])
        for row in rows
    ]


def _cells(standing: Standing) -> list[str]:
    (low, high), p_value = standing.error_interval, standing.p_value
    return [
        standing.name,
        f"{standing.validation_score:.1%}",
        f"{1 - standing.error:.1%} ({100 - 100 * high:.1f}-{100 - 100 * low:.1f})",
        ""
        if p_value is None
        else ("<0.001" if p_value < 0.001 else f"{p_value:.3f}") + " *"[standing.differs],
        f"{standing.macro_f1:.1%}",
        f"{1 - standing.typo_error:.1%}",
        duration(standing.training_seconds),
        f"{standing.texts_per_second:,.0f}",
        f"{standing.megabytes:.1f}",
    ]


def _next_steps(folder: Path, version: int | None, held_back: str | None) -> list[str]:
    report = folder / "report.html"
    lines = [f"The report is {report}." if report.exists() else f"The run is in {folder}."]
    if version is None:
        return [*lines, f"Not published. {held_back}"] if held_back else lines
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
