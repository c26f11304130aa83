"""Scores a model's answers on one split, a batch at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trainer.metrics import Reliability, Tally, wilson_bound
from transforms.dataset import Dataset, Split
from transforms.progress import progress_bar

_BATCH_ROWS, _BATCH_BYTES = 512, 128 * 1024


@dataclass(frozen=True)
class Answers:
    """For a batch of texts. Columns are in the order of the model's classes."""

    best: np.ndarray  # [rows], a class number
    scores: np.ndarray  # [rows, classes]
    accepted: np.ndarray  # [rows, classes]

    def predicted(self, multi_label: bool) -> np.ndarray:
        """Boolean labels. With one label a text, an abstention is still judged by its best guess."""
        return self.accepted if multi_label else self.best[:, None] == np.arange(self.scores.shape[1])


Answerer = Callable[[list[str]], Answers]


def label_matrix(labels: pa.Array | pa.ChunkedArray, classes: int) -> np.ndarray:
    matrix = np.zeros((len(labels), classes), bool)
    matrix[pc.list_parent_indices(labels).to_numpy(), pc.list_flatten(labels).to_numpy()] = True
    return matrix


def split_batches(dataset: Dataset, split: Split) -> Iterator[pa.RecordBatch]:
    for table in dataset.tables(split):
        yield from table.to_batches(
            int(np.clip(_BATCH_BYTES * len(table) // table["text"].nbytes, 1, _BATCH_ROWS))
        )


def evaluate(
    answer: Answerer, dataset: Dataset, split: Split = "test", *, progress_bars: bool = False
) -> dict[str, Any]:
    """The `test` part of metrics.json. Labels that training never saw count as errors."""
    summary = dataset.summary
    names, known = summary.classes + summary.unseen_classes, len(summary.classes)
    tally, answered, reliability = Tally(len(names)), Tally(len(names)), Reliability()
    confusion = np.zeros((len(names), len(names)), np.int64)
    majority, majority_hits = np.arange(len(names)) == np.argmax(summary.class_rows), 0
    with progress_bar("Evaluating", total=summary.rows[split], shown=progress_bars) as bar:
        for batch in split_batches(dataset, split):
            answers, actual = answer(batch["text"].to_pylist()), label_matrix(batch["labels"], len(names))
            unseen = [(0, 0), (0, len(names) - known)]
            tally.add(actual=actual, predicted=np.pad(answers.predicted(summary.multi_label), unseen))
            kept, best = answers.accepted.any(axis=1), (np.arange(len(batch)), answers.best)
            answered.add(actual=actual[kept], predicted=np.pad(answers.accepted[kept], unseen))
            reliability.add(confidence=answers.scores[best], right=actual[best])
            np.add.at(confusion, (actual.argmax(axis=1), answers.best), 1)
            majority_hits += int((actual == majority).all(axis=1).sum())
            bar.update(len(batch))
    rows = max(tally.rows, 1)
    return {
        "rows": tally.rows,
        **tally.scores(),
        "accuracy_interval": [float(wilson_bound(tally.exact, rows, z=z)) for z in (-1.96, 1.96)],
        "majority_accuracy": majority_hits / rows,
        "expected_calibration_error": reliability.expected_error(),
        "coverage": answered.rows / rows,
        "accepted_precision": float(answered.hits.sum() / max(answered.predicted.sum(), 1)),
        "by_class": tally.by_class(names),
        "confusion": None if summary.multi_label else confusion.tolist(),  # [actual][predicted]
    }
