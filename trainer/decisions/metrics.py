"""Scores, accumulated batch by batch in memory that does not grow with the rows."""

from typing import Any

import numpy as np

CALIBRATION_BINS = 15
THRESHOLDS = (*(step / 20 for step in range(20)), 0.97, 0.98, 0.99, 0.995, 0.999)


def f1_scores(hits: Any, predicted: Any, actual: Any) -> np.ndarray:
    return 2 * hits / np.maximum(predicted + actual, 1)


def wilson_bound(hits: Any, count: Any, *, z: float) -> Any:
    """The Wilson score bound on a proportion: upper for a positive `z`, lower for a negative one."""
    count = np.maximum(count, 1)
    return (hits + z * z / 2 + z * np.sqrt(hits * (count - hits) / count + z * z / 4)) / (count + z * z)


def wilson_interval(hits: int, count: int) -> list[float]:
    """The 95% interval of a proportion."""
    return [float(np.clip(wilson_bound(hits, count, z=z), 0, 1)) for z in (-1.96, 1.96)]


class Tally:
    """Takes boolean matrices, `[rows, classes]`, of the actual and the predicted labels."""

    def __init__(self, classes: int) -> None:
        self.rows = self.exact = 0
        self.hits, self.predicted, self.actual = np.zeros((3, classes), np.int64)

    def add(self, *, actual: np.ndarray, predicted: np.ndarray) -> Tally:
        self.rows += len(actual)
        self.exact += int((actual == predicted).all(axis=1).sum())
        self.hits += (actual & predicted).sum(axis=0)
        self.predicted += predicted.sum(axis=0)
        self.actual += actual.sum(axis=0)
        return self

    def scores(self) -> dict[str, float]:
        """Accuracy asks for all of a row's labels. Macro means are over the classes that turned up."""
        present, met = self.actual > 0, self.actual + self.predicted > 0
        return {
            "accuracy": self.exact / max(self.rows, 1),
            "macro_f1": _mean(f1_scores(self.hits, self.predicted, self.actual)[met]),
            "micro_f1": float(f1_scores(self.hits.sum(), self.predicted.sum(), self.actual.sum())),
            "balanced_accuracy": _mean(self.hits[present] / self.actual[present]),
        }

    def constant_micro_f1(self) -> float:
        """The best micro-F1 of giving every text the same labels, which are always the commonest ones."""
        hits = np.cumsum(np.sort(self.actual)[::-1])
        return float(f1_scores(hits, self.rows * np.arange(1, len(hits) + 1), hits[-1]).max())

    def by_class(self, names: list[str]) -> dict[str, dict[str, float]]:
        columns = {
            "rows": self.actual,
            "precision": self.hits / np.maximum(self.predicted, 1),
            "recall": self.hits / np.maximum(self.actual, 1),
            "f1": f1_scores(self.hits, self.predicted, self.actual),
        }
        return {
            name: {key: values[place].item() for key, values in columns.items()}
            for place, name in enumerate(names)
        }


class Reliability:
    """How often answers are right, in equal-width bins of confidence."""

    def __init__(self) -> None:
        self.rows, self.confidence, self.right = np.zeros((3, CALIBRATION_BINS))

    def add(self, *, confidence: np.ndarray, right: np.ndarray) -> None:
        bins = np.minimum((confidence * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)
        for total, values in ((self.rows, None), (self.confidence, confidence), (self.right, right)):
            total += np.bincount(bins, values, CALIBRATION_BINS)

    def expected_error(self) -> float:
        return float(np.abs(self.confidence - self.right).sum() / max(self.rows.sum(), 1))

    def bins(self) -> list[dict[str, float]]:
        """Those that hold any rows."""
        return [
            {"rows": int(rows), "confidence": float(confidence / rows), "accuracy": float(right / rows)}
            for rows, confidence, right in zip(self.rows, self.confidence, self.right, strict=True)
            if rows
        ]


class CoverageCurve:
    """What one threshold for all classes would do: the texts that get a label, and how many are right."""

    def __init__(self) -> None:
        self.rows = self.actual = 0
        self.answered, self.given, self.hits = np.zeros((3, len(THRESHOLDS)), np.int64)

    def add(self, *, scores: np.ndarray, right: np.ndarray, actual: int) -> None:
        """The matrices are `[rows, labels that could be given]`. `actual` counts the rows' true labels."""
        self.rows += len(scores)
        self.actual += actual
        self.answered += _reaching(scores.max(axis=1))
        self.given += _reaching(scores.ravel())
        self.hits += _reaching(scores[right])

    def points(self) -> list[dict[str, float]]:
        columns = (counts.tolist() for counts in (self.answered, self.given, self.hits))
        return [
            {
                "threshold": threshold,
                "coverage": answered / self.rows,
                "precision": hits / given,
                "recall": hits / max(self.actual, 1),
            }
            for threshold, answered, given, hits in zip(THRESHOLDS, *columns, strict=True)
            if answered
        ]


def _reaching(scores: np.ndarray) -> np.ndarray:
    """How many of the scores reach each threshold."""
    return len(scores) - np.searchsorted(np.sort(scores), THRESHOLDS)


def _mean(values: np.ndarray) -> float:
    return float(values.mean()) if len(values) else 0.0
