"""Turns a model's raw outputs into predictions and explanations, whatever runs the model."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .explanations import Explanation, Occlusion

Text = str | bytes | None  # A missing text is an empty one.
Outputs = dict[str, np.ndarray]


@dataclass(frozen=True)
class Prediction:
    label: str  # The best guess, accepted or not.
    confidence: float
    accepted: list[str]  # The labels over their thresholds, best first. Empty is an abstention.
    scores: dict[str, float]  # The `top_k` best, best first.
    reason: str | None = None  # Why the model abstained: "unsure" or "unfamiliar". None if it answered.

    @classmethod
    def from_outputs(cls, outputs: Outputs, top_k: int | None) -> Iterator[Prediction]:
        labels, accepted = outputs["labels"], outputs["accepted"]
        passed = map(bytes.decode, labels[accepted].tolist())  # Of all rows, one after another.
        rows = (
            labels[:, :top_k].tolist(),
            outputs["scores"][:, :top_k].tolist(),
            accepted.sum(axis=1).tolist(),
            [reason.decode() or None for reason in abstention_reasons(outputs)],
        )
        for best, scores, count, reason in zip(*rows, strict=True):
            by_label = dict(zip(map(bytes.decode, best), scores, strict=True))
            yield cls(best[0].decode(), scores[0], list(itertools.islice(passed, count)), by_label, reason)


class BaseClassifier:
    """A subclass provides `run`. `config` is a model card's."""

    error: type[Exception] = ValueError  # Bad arguments raise this.

    def __init__(self, classes: list[str], config: Mapping[str, Any]) -> None:
        self.classes, self._config = classes, config

    def predict(self, texts: Iterable[Text], *, top_k: int | None = 1) -> list[Prediction]:
        """One prediction for each text, with the `top_k` best scores (`None` for all)."""
        return list(self.stream(texts, top_k=top_k))

    def stream(self, texts: Iterable[Text], *, top_k: int | None = 1) -> Iterator[Prediction]:
        """As `predict`, but reads and answers a few batches at a time, in flat memory."""
        if top_k is not None and top_k < 1:
            raise self.error(f"top_k={top_k} is not valid: give 1 or more, or None for all classes.")
        return itertools.chain.from_iterable(
            Prediction.from_outputs(self.run(chunk), top_k) for chunk in chunks(self._encoded(texts))
        )

    def explain(self, texts: Iterable[Text]) -> list[Explanation]:
        """For each text, how far each word moved its best accepted label, or else its best guess."""
        occlusions = (Occlusion(text.decode(errors="replace"), self._config) for text in self._encoded(texts))
        return [each.explanation(self.run(list(self._encoded(each.variants)))) for each in occlusions]

    def scores(self, texts: Iterable[Text]) -> tuple[np.ndarray, np.ndarray]:
        """Scores, and whether each is accepted: both `[rows, classes]`, in the order of `classes`."""
        table = self.tabulate(texts)
        return table["scores"], table["accepted"]

    def tabulate(self, texts: Iterable[Text]) -> Outputs:
        """The `scores` and `accepted` of `scores()`, and three arrays with a value for each text.

        `best` is the column of its label, and `reason` is empty if it was answered. `unfamiliarity` is NaN
        if the export does not measure it.
        """
        columns = {name.encode(): index for index, name in enumerate(self.classes)}
        empty = np.zeros((0, len(columns)), np.float32)
        by_text = {"best": np.zeros(0, int), "reason": np.zeros(0, object), "unfamiliarity": empty[:, 0]}
        parts = [{"scores": empty, "accepted": empty.astype(bool)} | by_text]
        for chunk in chunks(self._encoded(texts)):
            outputs = self.run(chunk)
            indices = np.array([columns[label] for label in outputs["labels"].flat]).reshape(len(chunk), -1)
            order = indices.argsort(axis=1)
            part = {name: np.take_along_axis(outputs[name], order, axis=1) for name in ("scores", "accepted")}
            part["best"] = indices[:, 0]
            part["reason"] = np.array([reason.decode() for reason in abstention_reasons(outputs)], object)
            part["unfamiliarity"] = outputs.get("unfamiliarity", np.full(len(chunk), np.nan, np.float32))
            parts.append(part)
        return concatenate(parts)

    def run(self, texts: Sequence[bytes]) -> Outputs:
        """The raw outputs for UTF-8 texts.

        `labels`, `scores` and `accepted` are `[rows, classes]`, best first. `reason` and `unfamiliarity` are
        `[rows]`, and are there only if the export has them.
        """
        raise NotImplementedError

    def _encoded(self, texts: Iterable[Text]) -> Iterator[bytes]:
        if hasattr(texts, "columns"):  # Iterating over a data frame would classify its column names.
            raise self.error("Give one column of texts, such as frame['text'], rather than a whole table.")
        for index, text in enumerate([texts] if isinstance(texts, str | bytes) else texts):
            if isinstance(text, str):
                yield text.encode(errors="replace")
            elif isinstance(text, bytes):
                yield text
            elif text is None or (isinstance(text, float) and np.isnan(text)):
                yield b""
            else:
                raise self.error(f"Text {index} is of type {type(text).__name__}. Give strings.")


def abstention_reasons(outputs: Outputs) -> list[bytes]:
    """Empty for each text that was answered. An export that gives no reasons can only be unsure."""
    if "reason" in outputs:
        return outputs["reason"].tolist()
    return np.where(outputs["accepted"].any(axis=1), b"", b"unsure").tolist()


def chunks(texts: Iterable[bytes], *, rows: int = 2**14, size: int = 2**20) -> Iterator[list[bytes]]:
    """A chunk ends when it has that many rows, or that size in bytes."""
    chunk, filled = [], 0
    for text in texts:
        chunk.append(text)
        filled += len(text)
        if len(chunk) >= rows or filled >= size:
            yield chunk
            chunk, filled = [], 0
    if chunk:
        yield chunk


def concatenate(parts: Sequence[Outputs]) -> Outputs:
    if len(parts) == 1:
        return parts[0]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
