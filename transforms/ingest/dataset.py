"""The ingested data on disk: what the ingest stage writes and every later stage reads."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from transforms.common.files import read_json

Split = Literal["train", "validation", "test"]
SPLITS: tuple[Split, ...] = ("train", "validation", "test")

SCHEMA = pa.schema(
    [
        ("text", pa.string()),
        # Positions in `classes + unseen_classes`; exactly one unless the data is multi-label.
        ("labels", pa.list_(pa.int32())),
        # Equal for texts that differ only in case, spacing or punctuation, in every run and release.
        ("key", pa.uint64()),
        ("slice", pa.string()),
        # Where the row came from: the line on which it starts, or its number in a source without lines.
        ("file", pa.string()),
        ("line", pa.int64()),
    ]
)

COPY_KEY = 0  # The key of a varied copy, which does not count as a text of its own.
# A teacher's label holds a share too. The low bits are the class, and the rest count the steps by which the
# share falls short of 1, so that a plain label has the share 1.
CLASS_LIMIT, SHARE_STEPS = 1 << 24, 100


def soft_labels(shares: np.ndarray) -> pa.ListArray:
    """The `labels` column for shares `[rows, classes]`."""
    steps = np.round(shares * SHARE_STEPS).astype(np.int32)
    rows, classes = np.nonzero(steps)
    offsets = np.searchsorted(rows, np.arange(len(shares) + 1)).astype(np.int32)
    return pa.ListArray.from_arrays(
        offsets, (classes + CLASS_LIMIT * (SHARE_STEPS - steps[rows, classes])).astype(np.int32)
    )


@dataclass(frozen=True, kw_only=True)
class Summary:
    """The contents of summary.json."""

    classes: list[str]  # Those of the training split, sorted.
    unseen_classes: list[str]  # Found only in a given validation or test file; always errors.
    multi_label: bool
    text_columns: list[str]  # In the order in which they were given.
    label_columns: list[str]
    rows: dict[str, int]  # By split.
    class_rows: list[int]  # Training rows of each class.
    # Small data is cross-validated: training shard k is fold k, and there are no validation rows.
    # One more shard may follow, with the rows that a review picked. Every fold's model learns from those.
    fold_rows: list[int] = field(default_factory=list)

    @property
    def folds(self) -> int:
        return len(self.fold_rows)

    @property
    def held_out_rows(self) -> int:
        """Those that calibration can use."""
        return sum(self.fold_rows) or self.rows["validation"]

    @property
    def scored_split(self) -> Split:
        """The rows behind the test scores. Without test rows, a fold is scored by a model that lacked it."""
        return "train" if self.folds and not self.rows["test"] else "test"

    @property
    def scored_rows(self) -> int:
        return self.rows["test"] or sum(self.fold_rows)


@dataclass(frozen=True)
class Dataset:
    """A folder of `SPLIT-NNNNN.parquet` shards. Training rows are shuffled across and within shards."""

    folder: Path

    @property
    def summary(self) -> Summary:
        return read_json(self.folder / "summary.json", Summary)

    def shards(self, split: Split) -> list[Path]:
        return sorted(self.folder.glob(f"{split}-*.parquet"))

    @property
    def held_out_shards(self) -> list[Path]:
        folds = self.summary.folds
        return self.shards("train")[:folds] if folds else self.shards("validation")

    def tables(self, split: Split) -> Iterator[pa.Table]:
        return map(pq.read_table, self.shards(split))

    def scored_tables(self) -> Iterator[pa.Table]:
        """The rows behind the test scores."""
        is_tested = self.summary.scored_split == "test"
        return map(pq.read_table, self.shards("test") if is_tested else self.held_out_shards)
