"""The thresholds in force, and the table that sets them among others."""

import shlex
import statistics
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pipeline.scoring.score_types import TestScores
from transforms.common.wording import as_typed

_TARGETS = ("target_precision", "target_coverage")
_FOR_ONE_LABEL = (0, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99)
_FOR_SEVERAL_LABELS = (0.1, 0.2, 0.3, 0.5, 0.7, 0.9)


@dataclass(frozen=True)
class Thresholds:
    by_class: dict[str, float]  # Exports of release 0.1.0 do not record them.
    flags: list[str]  # Those that set them. With none, they are the defaults.

    @classmethod
    def of(cls, classes: list[str], levels: list[float], settings: Mapping[str, Any]) -> Thresholds:
        flags = [
            f"--{name}={shlex.quote(as_typed(settings[name]))}" for name in _TARGETS if settings.get(name)
        ]
        return cls(dict(zip(classes, levels, strict=True)) if levels else {}, flags)

    @property
    def levels(self) -> list[float]:
        """The different thresholds that a score can reach, from low to high."""
        return sorted({level for level in self.by_class.values() if level <= 1})

    @property
    def never_given(self) -> list[str]:
        return [name for name, level in self.by_class.items() if level > 1]

    @property
    def differ(self) -> bool:
        return len(set(self.by_class.values())) > 1

    def table(self, test: TestScores, multi_label: bool) -> list[dict[str, Any]]:
        """A few points of the curve, and among them the served model, whose `threshold` is None."""
        shown = set(_FOR_SEVERAL_LABELS if multi_label else _FOR_ONE_LABEL)
        if not self.differ:
            shown -= set(self.levels)
        rows: list[dict[str, Any]] = [
            point for point in test.get("precision_by_coverage", []) if point["threshold"] in shown
        ]
        served = {
            "threshold": None,
            "coverage": test["coverage"],
            "precision": test["accepted_precision"],
            "recall": test["accepted_recall"],
        }
        middle = statistics.median(self.by_class.values() or [0])
        rows.insert(sum(row["threshold"] < middle for row in rows), served)
        return rows
