"""Which split each row goes to.

The texts of a class stand in the order of their hashes, and a split takes a stretch of that line. So the
order of the rows does not matter, and a new row moves at most the texts at the edge of the stretch.
"""

import numpy as np
import pyarrow as pa

from transforms.data_settings import DataSettings
from transforms.labelled.keys import scramble

TRAIN, VALIDATION, TEST = range(3)  # Positions in SPLITS.
OVERLAP, SURPLUS = -1, -2  # Left out: the text is in a later split, or is more than was asked for.
MIN_TEXTS_TO_SPLIT = 5


def class_counts(label_sets: pa.ListArray, numbers: np.ndarray, classes: int) -> np.ndarray:
    """The rows of each class, where `numbers` has each row's position in `label_sets`."""
    uses = np.bincount(numbers, minlength=len(label_sets))[label_sets.value_parent_indices().to_numpy()]
    return np.bincount(label_sets.values.to_numpy(), uses, minlength=classes).astype(np.int64)


def assign(
    rows: np.ndarray, given: np.ndarray, label_sets: pa.ListArray, classes: int, settings: DataSettings
) -> np.ndarray:
    """Carves the splits that were not `given` out of the rows that are given as TRAIN."""
    splits = given.copy()
    _leave_out_overlap(splits, rows["key"])
    pool = np.flatnonzero(splits == TRAIN)
    if not len(pool):
        return splits
    test_share = 0 if TEST in given else 1 / settings.folds if settings.folds else settings.test_fraction
    validation_share = 0 if VALIDATION in given else settings.validation_fraction / (1 - test_share)
    numbers = rows["label_set"][pool]
    strata = _rarest_labels(label_sets, class_counts(label_sets, numbers, classes))[numbers]
    units = rows["group" if settings.group_column else "key"][pool]
    if settings.time_column:
        splits[pool] = _by_time(rows["time"][pool], units, test_share, validation_share, settings)
    else:
        splits[pool] = _by_hash(units, strata, test_share, validation_share, settings)
        _keep_classes_in_training(splits, pool, units, numbers, label_sets, classes)
    # Groups and times outrank texts, so a text may now stand on both sides.
    if settings.group_column or settings.time_column:
        _leave_out_overlap(splits, rows["key"])
    if settings.rows_per_class or settings.train_fraction < 1:
        is_training = splits[pool] == TRAIN
        training, strata = pool[is_training], strata[is_training]
        order = np.lexsort((scramble(rows["identity"][training], settings.seed, "limit"), strata))
        ranks = np.arange(len(order)) - np.searchsorted(strata[order], strata[order])
        limits = np.minimum(np.bincount(strata) * settings.train_fraction, settings.rows_per_class or np.inf)
        splits[training[order[ranks >= limits[strata[order]]]]] = SURPLUS
    return splits


def _leave_out_overlap(splits: np.ndarray, keys: np.ndarray) -> None:
    """A text stays in the last split that has it. Validation rows count too: a last fit trains on them."""
    for split in (TEST, VALIDATION):
        splits[(splits >= TRAIN) & (splits < split) & is_among(keys, keys[splits == split])] = OVERLAP


def is_among(keys: np.ndarray, others: np.ndarray) -> np.ndarray:
    """`np.isin`, without its copies of all the keys."""
    if not len(others):
        return np.zeros(len(keys), bool)
    others = np.sort(others)
    return others.take(np.searchsorted(others, keys), mode="clip") == keys


def _rarest_labels(label_sets: pa.ListArray, counts: np.ndarray) -> np.ndarray:
    """Each set's stratum: the rank of its rarest class, and the last of all for no label."""
    ranks = np.argsort(np.argsort(counts, kind="stable"))
    strata = np.full(len(label_sets), len(counts), np.int32)
    np.minimum.at(strata, label_sets.value_parent_indices().to_numpy(), ranks[label_sets.values.to_numpy()])
    return strata


def _by_hash(
    units: np.ndarray, strata: np.ndarray, test_share: float, validation_share: float, settings: DataSettings
) -> np.ndarray:
    """A unit is the rows that must stay together. It counts towards the rarest class among them."""
    order = np.lexsort((strata, units))
    starts = _run_starts(units[order])
    sizes = np.diff(starts, append=len(order))
    units, strata = units[order[starts]], strata[order[starts]]
    is_small = np.bincount(strata)[strata] < MIN_TEXTS_TO_SPLIT
    if settings.group_column:  # A few large groups can hold many classes, so small strata are pooled.
        strata[is_small] = strata.max() + 1
        is_small[:] = False
    splits = np.full(len(units), TRAIN, np.int8)
    for split, share in ((TEST, test_share), (VALIDATION, validation_share)):
        free = np.flatnonzero((splits == TRAIN) & ~is_small)
        if not share or not len(free):
            continue
        free = free[np.lexsort((scramble(units[free], settings.seed, f"split {split}"), strata[free]))]
        places, is_first = _places(sizes[free], strata[free])
        if split == TEST and settings.folds:
            is_taken = (places * settings.folds).astype(np.int32) == (settings.fold or 0)
        else:  # Each class is scored on one text at least, if that text is not most of the class.
            is_taken = (places < share) | (is_first & (places < 0.25))
        splits[free[is_taken]] = split
    result = np.empty(len(order), np.int8)
    result[order] = np.repeat(splits, sizes)
    return result


def _run_starts(values: np.ndarray) -> np.ndarray:
    return np.flatnonzero(np.concatenate([[True], values[1:] != values[:-1]]))


def _places(sizes: np.ndarray, strata: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where, from 0 to 1, the middle of each unit lies among its stratum's rows, and which come first."""
    totals = np.bincount(strata, sizes)
    places = np.cumsum(sizes) - sizes / 2
    places -= (np.cumsum(totals) - totals)[strata]
    places /= totals[strata]
    return places, np.diff(strata, prepend=-1) != 0


def _keep_classes_in_training(
    splits: np.ndarray,
    pool: np.ndarray,
    units: np.ndarray,
    numbers: np.ndarray,
    label_sets: pa.ListArray,
    classes: int,
) -> None:
    is_missing = class_counts(label_sets, numbers[splits[pool] == TRAIN], classes) == 0
    sets = label_sets.value_parent_indices().to_numpy()[is_missing[label_sets.values.to_numpy()]]
    splits[pool[is_among(units, units[np.isin(numbers, sets)])]] = TRAIN


def _by_time(
    times: np.ndarray, units: np.ndarray, test_share: float, validation_share: float, settings: DataSettings
) -> np.ndarray:
    """The newest rows test and the next newest validate. Rows of the same time stay together."""
    if settings.group_column:  # A group is as new as its newest row.
        distinct, groups = np.unique(units, return_inverse=True)
        newest = np.full(len(distinct), -np.inf)
        np.maximum.at(newest, groups, times)
        times = newest[groups]
    splits = np.full(len(times), TRAIN, np.int8)
    for split, share in ((TEST, test_share), (VALIDATION, validation_share)):
        moments, counts = np.unique(times[splits == TRAIN], return_counts=True)
        if share and len(moments) > 1:
            newer = 1 - np.cumsum(counts)[:-1] / counts.sum()
            splits[(splits == TRAIN) & (times > moments[np.abs(newer - share).argmin()])] = split
    return splits
