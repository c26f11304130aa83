"""All that is measured on the test rows: the scores, where they fall short, and the worst mistakes."""

import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.scoring.score_types import TestScores
from serving.portable.explanations import Occlusion
from trainer.decisions.answers import (
    ANSWER_COLUMNS,
    Answerer,
    Answers,
    Judged,
    evaluate,
    judge,
    split_batches,
    table_batches,
)
from trainer.decisions.metrics import wilson_interval
from transforms.augment.typos import with_typos
from transforms.common.files import write_json
from transforms.ingest.dataset import Dataset, Summary

RIGHT_FILE, MISTAKES_FILE, FOLD_ANSWERS_FILE = "right.npy", "mistakes.json", "fold_answers.npz"

TYPO_RATES = (0, 0.05, 0.1, 0.2)
_FEWEST_TYPO_RATES = (0, 0.1)  # Summaries and comparisons quote these.
TYPO_ROWS, TYPO_BYTES = 3_000, 400_000
TYPO_CHARACTERS = 2_000  # Of each text, so that the sample holds many rows even of long documents.
MISTAKES, MISTAKE_CHARACTERS = 15, 400  # Explaining a text costs the square of its length.
SLICES, SLICE_CHARACTERS = 30, 100
_COUNTED_GROUPS = 10_000


@dataclass(frozen=True, kw_only=True)
class Mistake:
    """An entry of mistakes.json."""

    row: int  # Among the test rows, from 0.
    file: str
    line: int  # On which the row starts, or its number in a source without lines.
    actual: list[str]
    predicted: str  # With several labels a text, the surest of those that were wrongly given.
    confidence: float
    accepted: bool  # False if the model abstained, so that `predicted` is only its best guess.
    pieces: list[tuple[str, float]]  # The text, with how far each part speaks for `predicted`: -1 to 1.
    cut: bool  # Whether the text goes on.


def assess(
    answerers: Sequence[Answerer],
    dataset: Dataset,
    folder: Path,
    *,
    progress_bars: bool = False,
    batch_scale: int = 1,
    costly: bool = False,
) -> TestScores:
    """Returns the `test` part of metrics.json, which holds no texts, and writes other files into `folder`.

    There is one answerer, or where the training rows are scored, one for each fold.
    """
    summary = dataset.summary
    # The first call builds the graph.
    answerers[0](next(split_batches(dataset, summary.scored_split))["text"][:8].to_pylist())
    timed, lengths, slices, suspects = list(map(_Timed, answerers)), _Groups(), _Groups(), _Suspects(summary)
    fold_starts = np.cumsum(summary.fold_rows[: len(answerers) - 1])  # Of all folds but the first.
    answers: list[Answers] = []
    marks: list[np.ndarray] = []

    def note(batch: Judged) -> None:
        marks.append(right := batch.right)
        lengths.add(np.frexp(pc.utf8_length(batch.rows["text"]).to_numpy())[1].tolist(), right)
        values = pc.utf8_slice_codeunits(batch.rows["slice"].fill_null(""), 0, SLICE_CHARACTERS)
        slices.add(values.to_pylist(), right)
        suspects.add(batch)
        answers.extend([batch.answers] if len(fold_starts) else [])

    scores = evaluate(timed, dataset, batch_scale=batch_scale, progress_bars=progress_bars, on_batch=note)
    right, sample = np.concatenate(marks), _typo_sample(dataset)
    np.save(folder / RIGHT_FILE, right)
    write_json(folder / MISTAKES_FILE, suspects.explained(answerers, fold_starts))
    if answers:  # The export has learnt these rows, so the gate needs the folds' answers.
        joined: dict[str, Any] = {
            name: np.concatenate([getattr(each, name) for each in answers]) for name in ANSWER_COLUMNS
        }
        np.savez(folder / FOLD_ANSWERS_FILE, **joined)
        scores["fold_accuracies"] = [float(part.mean()) for part in np.split(right, fold_starts)]
    folds = np.searchsorted(fold_starts, sample["row"], side="right")
    parts = [(answer, sample.filter(folds == fold)) for fold, answer in enumerate(answerers)]
    return cast(TestScores, scores) | {
        "texts_per_second": len(right) / sum(each.seconds for each in timed),
        "by_length": [  # In the bins of the audit's histogram.
            {"low": (1 << bits) >> 1, "high": (1 << bits) - 1} | lengths.scores([bits])
            for bits in sorted(lengths.counts)
        ],
        "by_slice": _by_slice(slices),
        "typo_rows": len(sample),
        "typo_errors": {
            str(rate): sum(_typo_mistakes(*part, right, summary, rate, batch_scale) for part in parts)
            / len(sample)
            for rate in (_FEWEST_TYPO_RATES if costly else TYPO_RATES)
        },
    }


class _Timed:
    def __init__(self, answer: Answerer) -> None:
        self.answer, self.seconds = answer, 0.0

    def __call__(self, texts: list[str]) -> Answers:
        started = time.perf_counter()
        answers = self.answer(texts)
        self.seconds += time.perf_counter() - started
        return answers


class _Groups:
    """Rows and right answers by group. Past a limit, new groups are counted together under None."""

    def __init__(self) -> None:
        self.counts: dict[Any, list[int]] = defaultdict(lambda: [0, 0])

    def add(self, groups: list[Any], right: np.ndarray) -> None:
        for group, hit in zip(groups, right.tolist(), strict=True):
            count = self.counts[group if group in self.counts or len(self.counts) < _COUNTED_GROUPS else None]
            count[0] += 1
            count[1] += hit

    def scores(self, groups: list[Any]) -> dict[str, Any]:
        rows, hits = map(sum, zip(*(self.counts[group] for group in groups), strict=True))
        return {"rows": rows, "accuracy": hits / rows, "accuracy_interval": wilson_interval(hits, rows)}


def _by_slice(slices: _Groups) -> list[dict[str, Any]]:
    """The largest slices, then all the others as the slice None."""
    values = sorted(slices.counts, key=lambda value: (value is None, -slices.counts[value][0], value))
    if values == [""]:
        return []
    others = [{"slice": None} | slices.scores(values[SLICES:])] if values[SLICES:] else []
    return [{"slice": value} | slices.scores([value]) for value in values[:SLICES]] + others


class _Suspects:
    """The rows that were given a wrong label with most confidence, each text once."""

    def __init__(self, summary: Summary) -> None:
        self.summary, self.seen = summary, 0
        self.kept: list[dict[str, Any]] = []

    def add(self, batch: Judged) -> None:
        known = len(self.summary.classes)
        # A label that the model never saw cannot be predicted, so it says nothing of the row.
        fair = ~batch.actual[:, known:].any(axis=1, keepdims=True)
        scores = np.where((batch.predicted & ~batch.actual)[:, :known] & fair, batch.answers.scores, 0)
        confidence, keys = scores.max(axis=1), batch.rows["key"].to_numpy()
        order = np.argsort(-confidence, kind="stable")[: np.count_nonzero(confidence)]
        firsts = order[np.sort(np.unique(keys[order], return_index=True)[1])]
        found = [
            batch.rows.slice(at, 1).to_pylist()[0]
            | {"row": self.seen + at, "label": (label := int(scores[at].argmax()))}
            | {"confidence": float(confidence[at]), "accepted": bool(batch.answers.accepted[at, label])}
            for at in firsts[:MISTAKES].tolist()
        ]
        by_key: dict[int, dict[str, Any]] = {}
        for row in sorted(self.kept + found, key=lambda row: -row["confidence"]):
            by_key.setdefault(row["key"], row)
        self.kept = list(by_key.values())[:MISTAKES]
        self.seen += len(batch.rows)

    def explained(self, answerers: Sequence[Answerer], fold_starts: np.ndarray) -> list[Mistake]:
        names, mistakes = self.summary.classes, []
        for row in self.kept:
            occlusion = Occlusion(row["text"][:MISTAKE_CHARACTERS])
            answer = answerers[int(np.searchsorted(fold_starts, row["row"], side="right"))]
            scores = answer(occlusion.variants).scores[:, row["label"]]
            mistakes.append(
                Mistake(
                    row=row["row"],
                    file=row["file"],
                    line=row["line"],
                    actual=[names[label] for label in row["labels"]],
                    predicted=names[row["label"]],
                    confidence=row["confidence"],
                    accepted=row["accepted"],
                    pieces=occlusion.explanation_of(names[row["label"]], scores).pieces(),
                    cut=len(row["text"]) > MISTAKE_CHARACTERS,
                )
            )
        return mistakes


def _typo_sample(dataset: Dataset) -> pa.Table:
    """Every row draws a lot, since the file may be sorted, and the lowest lots that fit are kept."""
    draws, kept, start, lowest_dropped = np.random.default_rng(0), list[pa.Table](), 0, 1.0
    for table in dataset.scored_tables():
        lots = draws.random(len(table))
        columns = {
            "text": pc.utf8_slice_codeunits(table["text"], 0, TYPO_CHARACTERS),
            "labels": table["labels"],
            "cut": pc.greater(pc.utf8_length(table["text"]), TYPO_CHARACTERS),
            "row": np.arange(start, start + len(table)),
            "lot": lots,
        }
        rows = pa.concat_tables([*kept, pa.table(columns).filter(lots < lowest_dropped)]).sort_by("lot")
        ends = np.cumsum(pc.binary_length(rows["text"]).to_numpy())
        fitting = min(int((ends <= TYPO_BYTES).sum()), TYPO_ROWS)
        if fitting < len(rows):
            lowest_dropped = rows["lot"][fitting].as_py()
        kept, start = [rows[:fitting]], start + len(table)
    return kept[0]


def _typo_mistakes(
    answer: Answerer, sample: pa.Table, right: np.ndarray, summary: Summary, rate: float, batch_scale: int
) -> int:
    if not len(sample):
        return 0
    texts = pa.array(with_typos(sample["text"].to_pylist(), rate=rate))
    # A text that is as it was has been answered already.
    changed = pc.or_(pc.not_equal(texts, sample["text"]), sample["cut"]).to_numpy()
    hits = right[sample["row"].to_numpy()[~changed]].sum()
    for batch in table_batches(sample.set_column(0, "text", texts).filter(changed), batch_scale):
        hits += judge(answer, batch, summary).right.sum()
    return int(len(sample) - hits)
