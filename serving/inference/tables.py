"""Adds predictions to a table as it streams from one file to another."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from serving.classifier import Classifier, read_card
from serving.export.card import ModelCard
from serving.portable.predictions import abstention_reasons
from transforms.common.wording import counted, printable
from transforms.ingest.data_settings import ReadSettings
from transforms.sources import Table, join_text
from transforms.sources.unlabelled import open_texts
from transforms.sources.writers import append_columns, write_table

# The model ranks every class for every row, so a model of many classes takes fewer rows at a time.
SCORES_IN_HAND = 1_000_000


def predict_table(
    export: Path, source: Any, output: str, read: ReadSettings, *, top_k: int | None, explain: bool
) -> int:
    card = read_card(export)
    table, columns = open_texts(source, read, card.text_columns, _tell)
    rows = 0

    def answered() -> Iterator[pa.RecordBatch]:
        nonlocal rows
        classifier = Classifier.load(export)  # Last, so that a mistake in a flag or file shows at once.
        for batch, texts in _batches(table, columns, card):
            rows += batch.num_rows
            yield append_columns(batch, answer_columns(classifier, texts, top_k=top_k, explain=explain))

    write_table(output, answered(), source=source, text_columns=columns)
    return rows


def read_texts(source: Any, read: ReadSettings, card: ModelCard) -> Iterator[tuple[pa.RecordBatch, pa.Array]]:
    """Batches of rows, each with its texts joined as in training. A missing column is an error at once."""
    return _batches(*open_texts(source, read, card.text_columns, _tell), card)


def _tell(line: str) -> None:
    """Standard output is for the answers alone."""
    print(printable(line), file=sys.stderr)


def _batches(table: Table, columns: list[str], card: ModelCard) -> Iterator[tuple[pa.RecordBatch, pa.Array]]:
    step, length, cut = max(1, SCORES_IN_HAND // len(card.classes)), card.config.get("length"), 0
    for whole in table.batches():
        for start in range(0, max(len(whole), 1), step):
            batch = whole.slice(start, step)
            texts = join_text(batch, columns, paper_fields=card.paper_fields)
            cut += int((pc.utf8_length(texts).to_numpy() > length).sum()) if length else 0
            yield batch, texts
    if cut:
        _tell(f"The model reads {length:,} characters of a text, which cut {counted(cut, 'text')}.")


def answer_columns(
    classifier: Classifier, texts: pa.Array, *, top_k: int | None, explain: bool
) -> dict[str, pa.Array]:
    encoded = texts.cast(pa.large_binary()).to_numpy(zero_copy_only=False).tolist()
    outputs = classifier.run(encoded)
    labels, scores, accepted = outputs["labels"], outputs["scores"], outputs["accepted"]
    offsets = np.concatenate([[0], accepted.sum(axis=1).cumsum()])
    answers = pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), pa.array(labels[accepted], pa.string()))
    columns = {
        "predicted_label": pc.binary_join(answers, classifier.card.label_separator),
        "confidence": _scores(scores[:, 0]),
    }
    for rank in range(min(top_k or 0, labels.shape[1])):
        columns[f"label_{rank + 1}"] = pa.array(labels[:, rank], pa.string())
        columns[f"score_{rank + 1}"] = _scores(scores[:, rank])
    if explain:
        found = classifier.explain(encoded)
        columns["explanation"] = pa.array(
            [msgspec.json.encode({"label": each.label, "words": each.words}) for each in found], pa.string()
        )
    columns["abstention_reason"] = pa.array(abstention_reasons(outputs), pa.string())
    return columns


def _scores(values: np.ndarray) -> pa.Array:
    return pa.array(values.astype(float).round(6))
