"""Which split each row goes to.

The texts of a class stand in the order of their hashes, and a split takes a part of that line. So the
order of the rows does not matter, and a new row moves at most the texts at the edge of that part.
"""

import functools

import numpy as np
import pyarrow as pa

from transforms.ingest.data_settings import DataSettings
from transforms.ingest.row_numbers import RowNumbers, histogram, is_among, partitions
from transforms.ingest.text_hashes import scramble

TRAIN, VALIDATION, TEST = range(3)  # Positions in SPLITS.
# Left out: the text is in a later split, is more than was asked for, or awaits its label.
OVERLAP, SURPLUS, UNLABELLED = -1, -2, -3
PICKED = -4  # A row that is given as this is trained on, and never scored.
MIN_TEXTS_TO_SPLIT = 5
FOLDS = 4  # Of small data.


def class_counts(label_sets: pa.ListArray, numbers: np.ndarray, classes: int) -> np.ndarray:
    """The rows of each class, where `numbers` has each row's position in `label_sets`."""
    uses = histogram(numbers, len(label_sets))[label_sets.value_parent_indices().to_numpy()]
    return np.bincount(label_sets.values.to_numpy(), uses, minlength=classes).astype(np.int64)


def assign(
    rows: RowNumbers,
    together: str,
    given: np.ndarray,
    label_sets: pa.ListArray,
    classes: int,
    settings: DataSettings,
) -> np.ndarray:
    """Carves the splits that were not `given` out of the rows that are given as TRAIN.

    Rows that agree in the field `together` stay on one side.
    """
    splits = given.copy()
    _leave_out_overlap(splits, rows[together])
    pool = splits == TRAIN
    if not pool.any():
        return splits
    test_share = 0 if TEST in given else 1 / settings.folds if settings.folds else settings.test_fraction
    validation_share = 0 if VALIDATION in given else settings.validation_fraction / (1 - test_share)
    numbers = rows["label_set"][pool]
    rarest = _rarest_labels(label_sets, class_counts(label_sets, numbers, classes))
    units = rows["group" if settings.group_column else together][pool]
    if settings.time_column:
        splits[pool] = _by_time(rows["time"][pool], units, test_share, validation_share, settings)
    else:
        carved = _by_hash(units, rarest[numbers], test_share, validation_share, settings)
        carved[_needed_in_training(carved, units, numbers, label_sets, classes)] = TRAIN
        splits[pool] = carved
    del numbers, units
    splits[given == PICKED] = TRAIN
    # Groups and times outrank texts, so a text may now stand on both sides.
    if settings.group_column or settings.time_column:
        _leave_out_overlap(splits, rows[together])
    if settings.rows_per_class or settings.train_fraction < 1:
        training = np.flatnonzero(splits == TRAIN)
        strata = rarest[rows["label_set"][training]]
        order = np.lexsort((scramble(rows["identity"][training], settings.seed, "limit"), strata))
        ranks = np.arange(len(order)) - np.searchsorted(strata[order], strata[order])
        limits = np.minimum(np.bincount(strata) * settings.train_fraction, settings.rows_per_class or np.inf)
        splits[training[order[ranks >= limits[strata[order]]]]] = SURPLUS
    return splits


def deal_folds(
    units: np.ndarray, numbers: np.ndarray, label_sets: pa.ListArray, classes: int, seed: int
) -> np.ndarray:
    """A fold for each row. The units are dealt in turn, class by class, so that the folds are alike."""
    strata = _rarest_labels(label_sets, class_counts(label_sets, numbers, classes))[numbers]
    order = np.lexsort((scramble(units, seed, "folds"), _unit_strata(units, strata)[0]))
    starts, sizes = _runs(units[order])
    folds = np.empty(len(units), np.int8)
    folds[order] = np.repeat(np.arange(len(starts)) % FOLDS, sizes)
    return folds


def is_starved(splits: np.ndarray, given: np.ndarray, settings: DataSettings) -> bool:
    """Whether most training rows are gone, or a split that was carved is far smaller than asked for."""
    pool = int((given == TRAIN).sum())
    shares = {
        VALIDATION: settings.validation_fraction,
        TEST: 1 / settings.folds if settings.folds else settings.test_fraction,
    }
    return 2 * int(((splits == OVERLAP) & (given == TRAIN)).sum()) > pool or any(
        np.count_nonzero(splits == split) < (1 if split in given else share * pool / 3)
        for split, share in shares.items()
    )


def _leave_out_overlap(splits: np.ndarray, keys: np.ndarray) -> None:
    """A text stays in the last split that has it. Validation rows count too: a last fit trains on them."""
    for split in (TEST, VALIDATION):
        splits[(splits >= TRAIN) & (splits < split) & is_among(keys, keys[splits == split])] = OVERLAP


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
    strata, unit_counts = _unit_strata(units, strata)
    is_free = (unit_counts >= MIN_TEXTS_TO_SPLIT)[strata]
    if settings.group_column:  # A few large groups can hold many classes, so small strata are pooled.
        strata[~is_free] = len(unit_counts)
        is_free[:] = True
    splits = np.full(len(units), TRAIN, np.int8)
    for split, share in ((TEST, test_share), (VALIDATION, validation_share)):
        if not share:
            continue
        mix = functools.partial(scramble, seed=settings.seed, purpose=f"split {split}")
        totals = histogram(strata[is_free], len(unit_counts) + 1)
        passed = np.zeros_like(totals)  # The rows of each stratum in earlier partitions.
        for rows in partitions(units, mix):
            rows = rows[is_free[rows]]
            rows = rows[np.lexsort((mix(units[rows]), strata[rows]))]
            starts, sizes = _runs(units[rows])
            own = strata[rows[starts]]
            ahead = passed[own] + starts - np.searchsorted(strata[rows], own)
            places = (ahead + sizes / 2) / totals[own]  # Of each unit's middle in its stratum, from 0 to 1.
            if split == TEST and settings.folds:
                is_taken = (places * settings.folds).astype(np.int32) == (settings.fold or 0)
            else:  # Each class is scored on one text at least, if that text is not most of the class.
                is_taken = (places < share) | ((ahead == 0) & (places < 0.25))
            splits[rows[np.repeat(is_taken, sizes)]] = split
            passed += histogram(strata[rows], len(passed))
        is_free &= splits == TRAIN
    return splits


def _unit_strata(units: np.ndarray, strata: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each row the lowest stratum in its unit, and for each stratum the number of its units."""
    lowest, counts = np.empty_like(strata), np.zeros(strata.max() + 1, np.int64)
    for rows in partitions(units):
        rows = rows[np.lexsort((strata[rows], units[rows]))]
        starts, sizes = _runs(units[rows])
        lowest[rows] = np.repeat(strata[rows[starts]], sizes)
        counts += histogram(strata[rows[starts]], len(counts))
    return lowest, counts


def _runs(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The start and length of each run of equal values."""
    starts = np.flatnonzero(np.diff(values, prepend=~values[:1]))
    return starts, np.diff(starts, append=len(values))


def _needed_in_training(
    splits: np.ndarray, units: np.ndarray, numbers: np.ndarray, label_sets: pa.ListArray, classes: int
) -> np.ndarray:
    """True for the units that hold a class which training would lack."""
    is_missing = class_counts(label_sets, numbers[splits == TRAIN], classes) == 0
    sets = label_sets.value_parent_indices().to_numpy()[is_missing[label_sets.values.to_numpy()]]
    return is_among(units, units[is_among(numbers, sets)])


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
