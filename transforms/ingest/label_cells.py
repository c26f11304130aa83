"""The labels in one cell: a name, a list in any language's notation, a vector of 0 and 1, or an object."""

import ast
import contextlib
import json
import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from transforms.sources.cells import cell_text, fold
from transforms.sources.columns import INDICATORS

_WHOLE_NUMBER = re.compile(r"(-?(?:0|[1-9]\d*))\.0")
_QUOTED = r"""(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
_ITEM = rf"{_QUOTED}|-?\d[\d.]*|True|False"
# NumPy writes ['a' 'b'] and [0 1], Python ('a', 'b') and [np.str_('a')], and R c("a", "b").
_ITEMS = re.compile(rf"(?:array\(\[|c\(|[\[({{])((?:(?>{_ITEM})[\s,]*+)*+)[\])}}](?:,\s+dtype=.*\))?")
_NUMPY_SCALAR = re.compile(rf"np\.\w+\(({_ITEM})\)")
_BARE_VECTOR = re.compile(r"[01](?:[ ,;|] ?[01]){2,}")
_BARE_LIST = re.compile(r"\[([^\[\]]*)\]|\{([^{}:]*)\}")  # As Java, Spark and PostgreSQL write it.


class UnusableLabel(Exception):
    """The row is left out for this reason."""


class NotLabels(Exception):
    """The column holds something else, and the run must stop."""


def clean(label: str) -> str:
    label = unicodedata.normalize("NFC", label.strip())
    return whole[1] if (whole := _WHOLE_NUMBER.fullmatch(label)) else label


@dataclass(frozen=True)
class Notation:
    """What one cell cannot tell: whether [0, 1] is a vector or two classes, and [bug] a list or a name."""

    vector_length: int = 0
    has_bare_lists: bool = False

    @classmethod
    def of(cls, sample: Sequence[str]) -> Notation:
        values = [_parse(cell) for cell in sample]
        lengths = Counter(len(value) for value in values if isinstance(value, list) and _is_vector(value))
        length, count = max(lengths.items(), key=lambda item: item[1], default=(0, 0))
        others = [cell for cell, value in zip(sample, values, strict=True) if value is None]
        has_bare_lists = any("," in cell and _BARE_LIST.fullmatch(cell) for cell in others)
        return cls(length if count > 0.9 * (len(sample) - values.count([])) else 0, has_bare_lists)

    def read(self, cell: str) -> list[str] | None:
        """The labels, or None if the cell is a plain name."""
        value = _parse(cell)
        if value is None:
            bare = self.has_bare_lists and _BARE_LIST.fullmatch(cell)
            return [part.strip(' "') for part in bare[bare.lastindex or 0].split(",")] if bare else None
        if (
            isinstance(value, dict)
            and len(value) == 1
            and isinstance(inner := next(iter(value.values())), dict | list)
        ):
            value = inner  # Tools wrap their labels, as in {"choices": [...]} and {"cats": {...}}.
        items = list(value.values()) if isinstance(value, dict) else value
        if any(isinstance(item, dict | list) for item in items):
            raise NotLabels("nested values")
        if isinstance(value, dict):
            if not _is_vector(items, shortest=0):
                raise NotLabels("objects whose values are not all 0 or 1")
            return indicated(list(map(cell_text, items)), list(map(str, value)))
        if any(isinstance(item, float) and 0 < item < 1 for item in items):
            raise NotLabels("scores between 0 and 1")
        cells = list(map(cell_text, items))
        if self.vector_length and cells:
            if len(cells) != self.vector_length:
                raise UnusableLabel(f"the label is no vector of {self.vector_length} values")
            return indicated(cells, [str(position) for position in range(len(cells))])
        if _is_vector(items, shortest=3):
            raise NotLabels("vectors of 0 and 1 that differ in length")
        return cells


def indicated(cells: Sequence[str], names: Sequence[str]) -> list[str]:
    flags = [INDICATORS.get(fold(clean(cell))) for cell in cells]
    if None in flags:
        raise UnusableLabel("a label is marked with neither 0 nor 1")
    return [name for name, flag in zip(names, flags, strict=False) if flag]


def _is_vector(items: list[Any], shortest: int = 2) -> bool:
    return len(items) >= shortest and all(item in (0, 1, "0", "1", None) for item in items)


def _parse(cell: str) -> list[Any] | dict[Any, Any] | None:
    if _BARE_VECTOR.fullmatch(cell):
        return re.findall("[01]", cell)
    if not cell.endswith(("]", ")", "}")):
        return None
    with contextlib.suppress(ValueError, RecursionError):
        return json.loads(cell)
    if items := _ITEMS.fullmatch(_NUMPY_SCALAR.sub(r"\1", cell)):
        if re.fullmatch(r"\(\d+\)", cell):  # This is a name, since a tuple of one number has a comma.
            return None
        cell = f"[{','.join(re.findall(_ITEM, items[1]))}]"
    with warnings.catch_warnings(), contextlib.suppress(ValueError, SyntaxError, TypeError, MemoryError):
        warnings.simplefilter("ignore")
        if isinstance(value := ast.literal_eval(cell), list | dict):
            return value
    return None
