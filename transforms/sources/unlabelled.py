"""Opens texts that have no labels, for a model that was trained on certain columns."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from transforms.common.progress import Say
from transforms.common.wording import listed
from transforms.ingest.data_settings import ReadSettings
from transforms.sources.columns import find_text_columns
from transforms.sources.opening import open_table
from transforms.sources.table import Table


def open_texts(
    source: Any, read: ReadSettings, trained_columns: Sequence[str], say: Say
) -> tuple[Table, list[str]]:
    """The table, and the columns that hold its texts. `say` is told how it was read."""
    # The names from training also help the reader to tell a header from a row.
    table = open_table(source, replace(read, text_column=read.text_column or tuple(trained_columns)))
    columns = find_text_columns(table, read.text_column or remembered_columns(trained_columns, table))
    for note in table.notes:
        say(note)
    is_plain = len(table.columns) == 1 and not table.has_header
    say(f"{table.name}: " + ("one text a line." if is_plain else f"texts from {listed(columns)}."))
    return table, columns


def remembered_columns(trained_columns: Sequence[str], table: Table) -> Sequence[str]:
    """The columns that the model was trained on, or none if the reader is to find the text."""
    present = {name.casefold() for name in table.columns}
    if all(name.casefold() in present for name in trained_columns):
        return trained_columns
    # Picking one column in place of several would quietly give worse answers.
    return trained_columns if len(trained_columns) > 1 and len(table.columns) > 1 else []
