"""What every source becomes: named columns, and rows that know where they came from."""

import dataclasses
import functools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from transforms.common.errors import UserError

CHUNK_ROWS = 8192


@dataclass(frozen=True)
class Unusable:
    file: str
    line: int  # The row number, in sources that have no lines.
    reason: str
    content: str


@dataclass(frozen=True)
class Chunk:
    batch: pa.RecordBatch
    file: str
    lines: Sequence[int]  # Where each row starts, from 1.
    malformed: Sequence[Unusable] = ()  # What stood between these rows but is no row.
    row_files: Sequence[str] = ()  # Each row's own file, where a whole file is one row.

    def files(self) -> pa.DictionaryArray:
        """The file of each row."""
        rows = len(self.batch)
        positions = np.arange(rows, dtype=np.int32) if self.row_files else np.zeros(rows, np.int32)
        return pa.DictionaryArray.from_arrays(positions, self.row_files or [self.file])

    def renamed(self, rename: Callable[[str], str]) -> Chunk:
        """With other names for its files."""
        malformed = [dataclasses.replace(row, file=rename(row.file)) for row in self.malformed]
        return Chunk(self.batch, rename(self.file), self.lines, malformed, list(map(rename, self.row_files)))


@dataclass(kw_only=True)
class Table:
    name: str
    schema: pa.Schema
    chunks: Callable[[], Iterator[Chunk]]  # Reads from the start at each call.
    notes: list[str] = field(default_factory=list)  # Choices made in reading, for the user to see.
    has_header: bool = True
    # What the format itself says, where it does.
    text_columns: list[str] = field(default_factory=list)
    label_columns: list[str] = field(default_factory=list)
    class_names: dict[str, dict[str, str]] = field(default_factory=dict)  # By column, then by number.
    repeated_columns: dict[str, str] = field(default_factory=dict)  # Such as {"Labels_2": "Labels"}.
    splits: dict[str, Table] = field(default_factory=dict)
    reviews: list[Table] = field(default_factory=list)  # Edited files of a review that were given with it.
    refusals: Callable[[pa.RecordBatch], dict[int, str]] | None = None  # Rows not to learn from, and why.

    @property
    def columns(self) -> list[str]:
        return self.schema.names

    @functools.cached_property
    def sample(self) -> pa.RecordBatch:
        """Some of the first rows."""
        batches = (chunk.batch.slice(0, 1000) for chunk in self.chunks() if len(chunk.batch))
        return next(batches, pa.RecordBatch.from_pylist([], self.schema))

    def with_column(self, column: pa.Field, compute: Callable[[pa.RecordBatch], pa.Array]) -> Table:
        def chunks() -> Iterator[Chunk]:
            for chunk in self.chunks():
                yield dataclasses.replace(
                    chunk, batch=chunk.batch.append_column(column, compute(chunk.batch))
                )

        return dataclasses.replace(self, schema=self.schema.append(column), chunks=chunks)

    def batches(self) -> Iterator[pa.RecordBatch]:
        """Every row in order, in at least one batch. A malformed row is an error, so that none shifts."""
        is_empty = True
        for chunk in self.chunks():
            for row in chunk.malformed:
                raise UserError(f"{row.file}, line {row.line}: {row.reason}. Repair or remove that line.")
            for start in range(0, len(chunk.batch), CHUNK_ROWS):
                is_empty = False
                yield chunk.batch.slice(start, CHUNK_ROWS)
        if is_empty:
            yield pa.RecordBatch.from_pylist([], self.schema)


def string_schema(columns: Iterable[str]) -> pa.Schema:
    return pa.schema([(column, pa.string()) for column in columns])


def string_batch(rows: Sequence[Sequence[str]], schema: pa.Schema) -> pa.RecordBatch:
    columns = [pa.array([row[index] for row in rows], pa.string()) for index in range(len(schema))]
    return pa.RecordBatch.from_arrays(columns, schema=schema)


def numbered(batches: Iterable[pa.RecordBatch], file: str, first: int = 1) -> Iterator[Chunk]:
    """The chunks of a source whose rows follow one another without gaps."""
    for batch in batches:
        yield Chunk(batch, file, range(first, first + len(batch)))
        first += len(batch)


def distinct_names(names: Iterable[str]) -> list[str]:
    """Names the nameless by position, and numbers a name from its second use on."""
    taken: dict[str, None] = {}
    for position, name in enumerate(names, 1):
        candidate = name = name or f"column_{position}"
        uses = 1
        while candidate in taken:
            uses += 1
            candidate = f"{name}_{uses}"
        taken[candidate] = None
    return list(taken)


def repeated_columns(names: Sequence[str]) -> dict[str, str]:
    """For each column that shares its name with an earlier one, that name. pandas writes "Labels.1"."""
    given = zip(distinct_names(names), (re.sub(r"\.[1-9]\d?$", "", name) for name in names), strict=True)
    return {column: name for column, name in given if name and name != column and name in names}
