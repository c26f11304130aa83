"""Scores a model's answers on one split, a batch at a time."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trainer.decisions.answer_profile import UNFAMILIAR, AnswerProfile
from trainer.decisions.metrics import CoverageCurve, Reliability, Tally, wilson_interval
from transforms.common.batching import batch_slices
from transforms.common.progress import progress_bar
from transforms.ingest.dataset import Dataset, Split, Summary

MATRIX_CLASSES = 100  # With more, the confusion matrix is too large to store or to read.
CONFUSED_PAIRS = 30
ANSWER_COLUMNS = ("best", "scores", "accepted", "reason", "unfamiliarity")


@dataclass(frozen=True)
class Answers:
    """For a batch of texts. Columns are in the order of the model's classes."""

    best: np.ndarray  # [rows], a class number
    scores: np.ndarray  # [rows, classes]
    accepted: np.ndarray  # [rows, classes]
    reason: np.ndarray  # [rows]: why each text was refused, or the empty string.
    unfamiliarity: np.ndarray  # [rows]
    reject_class: int | None = None  # The class of the rows that are examples of what to refuse.

    @classmethod
    def of(cls, table: Mapping[str, np.ndarray], reject_class: int | None) -> Answers:
        return cls(**{name: table[name] for name in ANSWER_COLUMNS}, reject_class=reject_class)

    @property
    def guesses(self) -> np.ndarray:
        """These are the best labels, but to refuse a text as unfamiliar is to guess the reject class."""
        if self.reject_class is None:
            return self.best
        return np.where(self.reason == UNFAMILIAR, self.reject_class, self.best)

    def predicted(self, multi_label: bool) -> np.ndarray:
        """Boolean labels. With one label a text, an abstention is still judged by its best guess."""
        classes = np.arange(self.scores.shape[1])
        guessed = self.guesses[:, None] == classes
        return self.accepted | (guessed & (classes == self.reject_class)) if multi_label else guessed


Answerer = Callable[[list[str]], Answers]


@dataclass(frozen=True)
class Judged:
    """A batch with its answers. The matrices have the model's classes, then those that it never saw."""

    rows: pa.Table
    answers: Answers
    actual: np.ndarray
    predicted: np.ndarray

    @property
    def right(self) -> np.ndarray:
        return (self.actual == self.predicted).all(axis=1)


def label_matrix(labels: pa.Array | pa.ChunkedArray, classes: int) -> np.ndarray:
    matrix = np.zeros((len(labels), classes), bool)
    matrix[pc.list_parent_indices(labels).to_numpy(), pc.list_flatten(labels).to_numpy()] = True
    return matrix


def table_batches(table: pa.Table, scale: int = 1) -> Iterator[pa.Table]:
    return (table[part] for part in batch_slices(pc.binary_length(table["text"]).to_numpy(), scale))


def split_batches(dataset: Dataset, split: Split, scale: int = 1) -> Iterator[pa.Table]:
    return (batch for table in dataset.tables(split) for batch in table_batches(table, scale))


def judge(answer: Answerer, rows: pa.Table, summary: Summary) -> Judged:
    answers, unseen = answer(rows["text"].to_pylist()), len(summary.unseen_classes)
    predicted = np.pad(answers.predicted(summary.multi_label), [(0, 0), (0, unseen)])
    return Judged(rows, answers, label_matrix(rows["labels"], predicted.shape[1]), predicted)


def evaluate(
    answerers: Sequence[Answerer],
    dataset: Dataset,
    *,
    batch_scale: int = 1,
    progress_bars: bool = False,
    on_batch: Callable[[Judged], None] = lambda batch: None,
) -> dict[str, Any]:
    """The main scores of metrics.json, by one model or one for each fold. Unseen labels count as errors."""
    summary = dataset.summary
    shards = zip(itertools.cycle(answerers), dataset.scored_tables())
    batches = ((answer, batch) for answer, table in shards for batch in table_batches(table, batch_scale))
    names, unseen = summary.classes + summary.unseen_classes, [(0, 0), (0, len(summary.unseen_classes))]
    tally, answered, reliability, curve = Tally(len(names)), Tally(len(names)), Reliability(), CoverageCurve()
    pairs = Counter[tuple[int, int]]()
    label_sets = Counter[tuple[int, ...]]()
    profile = AnswerProfile(summary.classes)
    reasons, outsiders_reasons = Counter[str](), Counter[str]()  # Outsiders are the rows of the reject class.
    with progress_bar("Evaluating", total=summary.scored_rows, shown=progress_bars) as bar:
        for answer, batch in batches:
            judged = judge(answer, batch, summary)
            answers, actual = judged.answers, judged.actual
            tally.add(actual=actual, predicted=judged.predicted)
            kept, best = answers.accepted.any(axis=1), (np.arange(len(batch)), answers.best)
            answered.add(actual=actual[kept], predicted=np.pad(answers.accepted[kept], unseen))
            profile.add(
                best=answers.best,
                scores=answers.scores,
                reason=answers.reason,
                unfamiliarity=answers.unfamiliarity,
            )
            is_outsider = actual[:, np.arange(len(names)) == answers.reject_class].any(axis=1)
            reasons.update(answers.reason[~is_outsider].tolist())
            outsiders_reasons.update(answers.reason[is_outsider].tolist())
            reliability.add(confidence=answers.scores[best], right=actual[best])
            if summary.multi_label:
                scores, right = answers.scores, actual[:, : len(summary.classes)]
                label_sets.update(tuple(sorted(labels)) for labels in batch["labels"].to_pylist())
            else:
                scores, right = answers.scores[best][:, None], actual[best][:, None]
                pairs.update(zip(actual.argmax(axis=1).tolist(), answers.guesses.tolist(), strict=True))
            curve.add(scores=scores, right=right, actual=int(actual.sum()))
            on_batch(judged)
            bar.update(len(batch))
    rows, ordinary_rows, outsiders = max(tally.rows, 1), max(reasons.total(), 1), outsiders_reasons.total()
    # New data for an export comes with no training rows to take the majority from.
    majority = np.argmax(summary.class_rows if any(summary.class_rows) else tally.actual)
    majority_rows = max(label_sets.values(), default=0) if summary.multi_label else tally.actual[majority]
    return {
        "rows": tally.rows,
        **tally.scores(),
        "accuracy_interval": wilson_interval(tally.exact, rows),
        "majority_accuracy": int(majority_rows) / rows,
        "majority_micro_f1": tally.constant_micro_f1() if summary.multi_label else int(majority_rows) / rows,
        "expected_calibration_error": reliability.expected_error(),
        "coverage": reasons[""] / ordinary_rows,
        "unfamiliar": reasons[UNFAMILIAR] / ordinary_rows,
        **({"outsiders_accepted": outsiders_reasons[""] / outsiders} if outsiders else {}),
        "accepted_precision": float(answered.hits.sum() / max(int(answered.predicted.sum()), 1)),
        "accepted_precision_by_class": {
            name: float(hits / given)
            for name, hits, given in zip(names, answered.hits, answered.predicted, strict=True)
            if given
        },
        "accepted_recall": float(answered.hits.sum() / max(int(tally.actual.sum()) - outsiders, 1)),
        "by_class": tally.by_class(names),
        "confusion": None if summary.multi_label else _matrix(pairs, len(names)),
        "most_confused": [
            {"actual": names[actual], "predicted": names[predicted], "rows": count}
            for (actual, predicted), count in pairs.most_common()
            if actual != predicted
        ][:CONFUSED_PAIRS],
        "reliability": reliability.bins(),
        "precision_by_coverage": curve.points(),
        "profile": profile.counts(),
    }


def _matrix(pairs: Counter[tuple[int, int]], classes: int) -> list[list[int]] | None:
    """[actual][predicted]"""
    if classes > MATRIX_CLASSES:
        return None
    return [[pairs[actual, predicted] for predicted in range(classes)] for actual in range(classes)]
