"""Measures how far two ways of running one model disagree."""

from dataclasses import dataclass

import numpy as np

from serving.portable.predictions import Outputs

TOLERANCE = 1e-3  # Sums in another order move a score by far less.

AWKWARD_TEXTS = [
    b"",
    b"a",
    b"\xff\xfe not UTF-8 \x00 and NUL",
    "Ünï 中文 😀\n".encode(),
    "e\u0302\u0323 \u1112\u1161\u11ab 4111 1111 jo@example.com".encode(),
    b"far too long " * 500,
]


@dataclass(frozen=True)
class Disagreement:
    largest_difference: float  # In any score.
    mean_difference: float  # Of each text's largest.
    changed_answers: int  # So many texts have other accepted labels, or another reason for having none.
    unfamiliarity_difference: float  # The median, since rounding can move the odd text by a whole step.

    @classmethod
    def between(cls, found: Outputs, expected: Outputs) -> Disagreement:
        first, second = _by_label(found), _by_label(expected)
        changed = (first["accepted"] != second["accepted"]).any(axis=1)
        changed |= found["reason"].astype(bytes) != expected["reason"].astype(bytes)
        differences = np.abs(first["scores"] - second["scores"]).max(axis=1)
        return cls(
            float(differences.max()),
            float(differences.mean()),
            int(changed.sum()),
            float(np.median(np.abs(found["unfamiliarity"] - expected["unfamiliarity"]))),
        )

    @property
    def is_rounding(self) -> bool:
        """Rounding can tip a near tie or a score at its threshold, but no more than the odd one."""
        return (
            max(self.largest_difference, self.unfamiliarity_difference) <= TOLERANCE
            and self.changed_answers <= 1
        )


def _by_label(outputs: Outputs) -> Outputs:
    order = outputs["labels"].argsort(axis=1)
    return {name: np.take_along_axis(outputs[name], order, axis=1) for name in ("scores", "accepted")}
