"""One reader for training, evaluation and prediction. See docs/data.md.

table = open_table("tickets.csv", ReadSettings())
columns = find_text_columns(table, [])
for batch in table.batches():
    texts = join_text(batch, columns)
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from transforms.sources.columns import find_text_columns, join_text
    from transforms.sources.opening import fingerprint, open_table
    from transforms.sources.table import Table

__all__ = ["Table", "find_text_columns", "fingerprint", "join_text", "open_table"]

_MODULES = {
    "Table": "table",
    "find_text_columns": "columns",
    "fingerprint": "opening",
    "join_text": "columns",
    "open_table": "opening",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(name)
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
