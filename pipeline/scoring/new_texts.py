"""Streams texts that have no labels, each with the place that it came from."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from transforms.common.errors import UserError
from transforms.common.progress import Say
from transforms.common.wording import counted
from transforms.ingest.data_settings import ReadSettings
from transforms.sources import join_text
from transforms.sources.unlabelled import open_texts


def stream_texts(
    source: Any, read: ReadSettings, trained_columns: Sequence[str], say: Say, *, paper_fields: bool
) -> Iterator[pa.Table]:
    """Gives tables of `text`, `file` and `line`. A missing file or column is an error at once."""
    table, columns = open_texts(source, read, trained_columns, say)

    def tables() -> Iterator[pa.Table]:
        usable, unusable = 0, 0
        for chunk in table.chunks():
            texts = join_text(chunk.batch, columns, paper_fields=paper_fields)
            files, lines = chunk.files().cast(pa.string()), np.fromiter(chunk.lines, np.int64)
            rows = pa.table({"text": texts, "file": files, "line": lines})
            rows = rows.filter(pc.not_equal(pc.utf8_trim_whitespace(texts), ""))
            usable, unusable = usable + len(rows), unusable + len(texts) - len(rows) + len(chunk.malformed)
            if len(rows):
                yield rows
        if not usable:
            raise UserError(f"{table.name} has no texts.")
        if unusable:
            say(f"Left out {counted(unusable, 'row')} of {table.name}: empty or malformed.")

    return tables()
