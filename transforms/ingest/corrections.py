"""What people decided in the files of a review, applied to the rows of the input as they are read.

A row is recognised by its text and its old label, so the input may be moved, sorted or extended meanwhile.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from transforms.common.errors import UserError
from transforms.common.wording import counted, listed
from transforms.ingest.label_cells import Notation, NotLabels, UnusableLabel
from transforms.ingest.labels import DROPPED, UNUSABLE, LabelReader
from transforms.ingest.layout import Layout
from transforms.ingest.row_numbers import is_among
from transforms.ingest.text_hashes import keys_of
from transforms.sources.cells import fold
from transforms.sources.review_files import BLANK, CELL_CHARACTERS, cells_of, cut_to_cell
from transforms.sources.table import Chunk, Table, string_batch, string_schema

ADDED_LAYOUT = Layout(
    text=["text"],
    labels=["label"],
    class_names={},
    has_indicators=False,
    notation=Notation(),
    slice=None,
    group=None,
    time=None,
    is_reviewed=True,
)


@dataclass(kw_only=True)
class _Verdict:
    file: str
    line: int
    text: str
    old: str | None  # None for a text that had no label.
    new: str
    is_applied: bool = False


class Corrections:
    def __init__(self, reviews: Sequence[Table], labels: LabelReader) -> None:
        self._reviews, self._labels = reviews, labels
        self._verdicts = [verdict for review in reviews for verdict in _verdicts(review)]
        self._added: list[_Verdict] = []
        self._by_key: dict[int, list[_Verdict]] = {}
        keys = keys_of(cut_to_cell(pa.array([verdict.text for verdict in self._verdicts], pa.string())))
        for key, verdict in zip(keys.tolist(), self._verdicts, strict=True):
            self._by_key.setdefault(key, []).append(verdict)
        self._keys = np.unique(keys)
        # Of the texts that a review picked for labelling.
        self.picked_keys = keys[np.array([verdict.old is None for verdict in self._verdicts], bool)]

    def apply(
        self,
        texts: pa.Array,
        keys: np.ndarray,
        numbers: np.ndarray,
        reasons: dict[int, str],
        *,
        skipped: Collection[int],
    ) -> None:
        """Changes the `numbers` of the label sets of some rows, and the `reasons` why they have none."""
        if not self._verdicts:
            return
        keys, is_long = keys.copy(), pc.binary_length(texts).to_numpy() > CELL_CHARACTERS
        keys[is_long] = keys_of(cut_to_cell(texts.filter(is_long)))
        for row in np.flatnonzero(is_among(keys, self._keys)).tolist():
            if row not in skipped and (verdict := self._decide(self._by_key[int(keys[row])], numbers[row])):
                numbers[row] = self._number(verdict, verdict.new)
                reasons.pop(row, None)
                reasons |= {} if verdict.new else {row: BLANK}

    def additions(self) -> Table | None:
        """The texts that were labelled and that the input lacks. The input must have been read by now."""
        self._added = [
            labelled[-1]
            for verdicts in self._by_key.values()
            if (labelled := [each for each in verdicts if each.old is None and not each.is_applied])
        ]
        schema = string_schema(["text", "label"])

        def chunks() -> Iterator[Chunk]:
            for file in dict.fromkeys(each.file for each in self._added):
                own = [each for each in self._added if each.file == file]
                batch = string_batch([(each.text, each.new) for each in own], schema)
                yield Chunk(batch, file, [each.line for each in own])

        return Table(name=self._added[0].file, schema=schema, chunks=chunks) if self._added else None

    def describe(self) -> Iterator[str]:
        added = set(map(id, self._added))
        for review in self._reviews:
            own = [each for each in self._verdicts if each.file == review.name]
            applied = [each for each in own if each.is_applied and id(each) not in added]
            counts = {
                ("adds", "row"): sum(id(each) in added for each in own),
                ("relabels", "text"): sum(bool(each.new) for each in applied),
                ("removes", "text"): sum(not each.new for each in applied),
            }
            effects = [f"{verb} {counted(count, noun)}" for (verb, noun), count in counts.items() if count]
            yield f"{review.name} " + (" and ".join(effects) or 'changes nothing in its column "label"') + "."
            if unmatched := [each for each in own if not each.is_applied]:
                yield (
                    f"The input has no row with the text and original_label of "
                    f"{counted(len(unmatched), 'edit')} there, such as that on line {unmatched[0].line}."
                )
        given = (self._number(each, each.new) for each in self._verdicts if each.is_applied)
        if new := self._labels.only_in_review(given):
            yield f"Only the review has the labels {listed(new)}, so check their spelling."

    def _decide(self, verdicts: list[_Verdict], number: int) -> _Verdict | None:
        """One review may mend what another decided, in whichever order their files are given."""
        last, pending = None, verdicts
        while found := [each for each in pending if each.old is None] or [
            each for each in pending if self._is_same(self._number(each, each.old), number)
        ]:
            last, files = found[-1], {each.file for each in found}
            number = self._number(last, last.new)
            for each in found:
                each.is_applied = True
            pending = [each for each in pending if each.file not in files]
        return last

    def _is_same(self, first: int, second: int) -> bool:
        if min(first, second) < 0:
            return first == second == DROPPED
        return {*map(fold, self._labels.sets[first])} == {*map(fold, self._labels.sets[second])}

    def _number(self, verdict: _Verdict, cell: str | None) -> int:
        try:
            return self._labels.reviewed(cell) if cell else UNUSABLE
        except UnusableLabel as reason:
            raise UserError(f"{verdict.file}, line {verdict.line}: {reason}.") from None
        except NotLabels as content:
            raise UserError(f"{verdict.file}, line {verdict.line}: the label holds {content}.") from None


def _verdicts(review: Table) -> Iterator[_Verdict]:
    """Only the rows whose label was changed or filled in."""
    for chunk in review.chunks():
        for row in chunk.malformed:
            raise UserError(f"{row.file}, line {row.line}: {row.reason}. Repair or remove that line.")
        columns = (cells_of(chunk.batch, name) for name in ("text", "original_label", "label"))
        for line, text, old, new in zip(chunk.lines, *columns, strict=True):
            if text.strip() and fold(old) != fold(new):
                yield _Verdict(
                    file=review.name, line=line, text=text, old=old.strip() or None, new=new.strip()
                )
