"""Counts the texts that each key stands in, in steps that can run on different machines.

Keys are dealt into partitions by their value, so that no step holds more than one partition's keys.
"""

from pathlib import Path

import numpy as np
import tensorflow as tf

from transforms import keys
from transforms.encodings.base import Counts, Limit
from transforms.files import atomic


def count_texts(rows: tf.RaggedTensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The distinct keys, and the number of rows that hold each."""
    distinct, ids = tf.unique(rows.values)
    once_a_row, _ = keys.tally(rows.with_values(ids), size=tf.size(distinct))
    return distinct, tf.math.unsorted_segment_sum(
        tf.ones_like(once_a_row.values), once_a_row.values, tf.size(distinct)
    )


def join(parts: list[Counts]) -> Counts:
    return Counts(
        np.concatenate([part.keys for part in parts]), np.concatenate([part.texts for part in parts])
    )


def total(counts: Counts) -> Counts:
    """Adds up the entries of each key."""
    distinct, places = tf.unique(counts.keys)
    return Counts(distinct.numpy(), np.bincount(places, counts.texts).astype(np.int64))


def commonest(counts: Counts, limit: Limit) -> Counts:
    """Ties go by key, so the result does not depend on how the work was divided."""
    frequent = np.flatnonzero(counts.texts >= limit.min_texts)
    kept = frequent[np.lexsort((counts.keys[frequent], -counts.texts[frequent]))[: limit.size]]
    return Counts(counts.keys[kept], counts.texts[kept])


def partition(counts: Counts, parts: int) -> list[Counts]:
    numbers = (counts.keys % parts).astype(np.uint16)
    order = np.argsort(numbers, kind="stable")
    places = np.split(order, np.searchsorted(numbers[order], np.arange(1, parts)))
    return [Counts(counts.keys[chosen], counts.texts[chosen]) for chosen in places]


def write(path: Path, counts: Counts) -> None:
    with atomic(path) as scratch:
        np.save(scratch, np.stack([counts.keys, counts.texts]))


def read(path: Path) -> Counts:
    return Counts(*np.load(path))
