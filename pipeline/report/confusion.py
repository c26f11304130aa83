"""The confusion matrix as rows of shaded cells, whole or cut down to where the mistakes are."""

from dataclasses import dataclass
from typing import Any

import numpy as np

LEGIBLE_CLASSES = 20  # The most that leave room for a count in each cell.


@dataclass(frozen=True)
class Grid:
    names: list[str]
    counts: list[list[int]]  # [actual][predicted]
    shades: list[list[float]]  # From 0 to 1


def whole(test: dict[str, Any]) -> Grid:
    return _grid(test, list(range(len(test["confusion"]))))


def worst(test: dict[str, Any]) -> Grid:
    """The classes of the pairs that are confused most, each beside its partner."""
    places = {name: place for place, name in enumerate(test["by_class"])}
    chosen: list[int] = []
    for pair in test["most_confused"]:
        added = [places[pair[side]] for side in ("actual", "predicted") if places[pair[side]] not in chosen]
        if len(chosen + added) <= LEGIBLE_CLASSES:
            chosen += added
    return _grid(test, chosen)


def _grid(test: dict[str, Any], places: list[int]) -> Grid:
    names, counts, cells = list(test["by_class"]), np.array(test["confusion"]), np.ix_(places, places)
    # The root keeps a few mistakes visible beside a full diagonal.
    shades = np.sqrt(counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)).round(2)
    return Grid([names[place] for place in places], counts[cells].tolist(), shades[cells].tolist())
