"""The ingest stage: from the user's labelled texts to the shards of a `Dataset`.

ingest(DataSettings(input="tickets.csv"), folder, say=print)
"""

import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from transforms.common.errors import CannotSplit, UserError
from transforms.common.files import write_json
from transforms.common.progress import Say
from transforms.common.wording import counted, listed
from transforms.ingest.corrections import ADDED_LAYOUT, Corrections
from transforms.ingest.data_settings import ALWAYS, DataSettings
from transforms.ingest.dataset import SPLITS, Summary
from transforms.ingest.findings import FINDINGS_FILE, UNUSABLE_FILE, Findings
from transforms.ingest.label_checks import check_constant, check_minus_one
from transforms.ingest.labels import LabelReader
from transforms.ingest.layout import Layout, find_layout, has_labels
from transforms.ingest.near_duplicates import find_groups
from transforms.ingest.row_numbers import RowNumbers, is_among, partitions
from transforms.ingest.rows import SCRATCH_SCHEMA, RowReader, row_fields
from transforms.ingest.shards import Shard, plan_shards, write_shards
from transforms.ingest.splits import (
    FOLDS,
    MIN_TEXTS_TO_SPLIT,
    OVERLAP,
    PICKED,
    SURPLUS,
    TEST,
    TRAIN,
    UNLABELLED,
    VALIDATION,
    assign,
    class_counts,
    deal_folds,
    is_starved,
)
from transforms.ingest.text_hashes import hashes
from transforms.sources.cells import fold
from transforms.sources.opening import open_table
from transforms.sources.table import Table


@dataclass(frozen=True)
class _Data:
    """Every usable row of every table."""

    rows: RowNumbers
    given: np.ndarray  # The split for which each row was given.
    texts: Path
    layout: Layout  # Of the first table.
    reader: RowReader
    picked_keys: np.ndarray  # Of the texts that a review picked for labelling.


def ingest(settings: DataSettings, folder: Path, *, say: Say) -> Summary:
    """Writes the shards and summary.json into `folder`. `say` gets the lines that a user should see."""
    tables = _open_splits(settings, say)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        data = _read(tables, settings, LabelReader(settings), folder, Path(scratch), say)
        labels, numbers = data.reader.labels, data.rows["label_set"]
        labels.check_renames()
        labels.check_separator()
        spellings = labels.spellings(numbers) | labels.spellings(numbers[data.given == TRAIN])
        names = sorted(ways[0] for ways in spellings.values())
        label_sets = labels.encode(names)
        _check_labels(data, names, label_sets, tables, say)
        splits, findings = _split(data, label_sets, len(names), settings)

        def classes_in(rows: np.ndarray) -> list[str]:
            return [names[at] for at in np.flatnonzero(class_counts(label_sets, numbers[rows], len(names)))]

        classes, held_out = classes_in(splits == TRAIN), set(classes_in(splits > TRAIN))
        _check(data, splits, classes, tables, settings)
        folds = None
        if _is_small(data, tables, settings):  # The checks above hold for folds as they do for splits.
            whole = replace(settings, validation_fraction=0.0, test_fraction=0.0)
            together = "key" if findings.near_duplicates_on_both_sides else "near"
            splits = assign(data.rows, together, data.given, label_sets, len(names), whole)
            units = data.rows["group" if settings.group_column else together]
            folds, is_dealt = np.full_like(splits, FOLDS), (splits == TRAIN) & (data.given != PICKED)
            folds[is_dealt] = deal_folds(
                units[is_dealt], numbers[is_dealt], label_sets, len(names), settings.seed
            )
        carved = (splits > TRAIN) & (data.given == TRAIN)
        unsplit = set(classes) - set(classes_in(carved)) if carved.any() and not settings.time_column else ()
        _note(
            data, splits, classes, replace(findings, classes_too_small_to_split=sorted(unsplit)), folder, say
        )
        unseen = sorted(held_out - set(classes))
        return _write(data, splits, classes, unseen, labels.multi_label, settings.seed, folder, folds)


def ingest_for_evaluation(
    settings: DataSettings, folder: Path, *, classes: list[str], multi_label: bool, say: Say
) -> Summary:
    """All of `settings.input` becomes the test split of a model that has these `classes`."""
    table = _open(settings.input, settings)
    own = _own_splits(table, [VALIDATION, TEST], settings, say)
    table = own.get(TEST) or own.get(VALIDATION) or own[TRAIN]
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        labels = LabelReader(settings, classes, multi_label)
        data = _read({TEST: table}, settings, labels, folder, Path(scratch), say)
        labels.check_separator()
        sizes = {
            len(set(map(fold, labels.sets[number])))
            for number in np.unique(data.rows["label_set"][data.given == TEST])
        }
        if not multi_label and sizes != {1}:
            raise UserError(
                f"The model gives one label a text, but rows of {table.name} have none or several."
            )
        spellings, known = labels.spellings(data.rows["label_set"]), set(map(fold, classes))
        unseen = sorted(ways[0] for key, ways in spellings.items() if key not in known)
        if unseen and len(unseen) == len(spellings):
            raise UserError(
                f"{table.name} has the labels {listed(unseen)}, but the model has {listed(classes)}. "
                "Check --label_column, or translate them with --label_map."
            )
        _note(data, data.given, classes, Findings(), folder, say)
        return _write(data, data.given, classes, unseen, multi_label, settings.seed, folder)


def _open(source: Any, settings: DataSettings) -> Table:
    if source is None or (isinstance(source, str) and source == "-"):
        raise UserError("Set --input to a file, glob or folder of labelled texts.")
    return open_table(source, settings)


def _part(table: Table, split: str) -> Table:
    return replace(table.splits.get(split, table), reviews=table.reviews)


def _open_splits(settings: DataSettings, say: Say) -> dict[int, Table]:
    table = _open(settings.input, settings)
    given = {VALIDATION: settings.validation_input, TEST: settings.test_input}
    tables = {TRAIN: table}
    if settings.cross_validate_below == ALWAYS:  # A validation split would stand in for the folds.
        del given[VALIDATION]
    if not settings.folds and not settings.time_column:
        tables = _own_splits(
            table, [split for split, source in given.items() if source is None], settings, say
        )
    for split, source in given.items():
        if source is not None:
            other = _open(source, settings)
            tables[split] = _part(other, SPLITS[split])
    return dict(sorted(tables.items()))


def _own_splits(table: Table, wanted: list[int], settings: DataSettings, say: Say) -> dict[int, Table]:
    """The splits that a source brings along, as far as they have labels. Any other source is all training."""
    tables = {TRAIN: _part(table, "train")}
    if table.splits:
        for note in table.notes if "train" in table.splits else ():
            say(note)
        layout = find_layout(tables[TRAIN], settings, None, is_split=False)
        for split in wanted:
            if (own := table.splits.get(SPLITS[split])) and has_labels(own, tables[TRAIN], layout):
                say(f"Took {own.name} as the data set's own {SPLITS[split]} split.")
                tables[split] = own
            elif own:
                say(f"Left out {own.name}, which has no labels.")
    return tables


def _read(
    tables: dict[int, Table],
    settings: DataSettings,
    labels: LabelReader,
    folder: Path,
    scratch: Path,
    say: Say,
) -> _Data:
    layouts: list[Layout] = []
    for split, table in tables.items():
        first = layouts[0] if layouts else None
        layout = find_layout(table, settings, first, is_split=split == TRAIN)
        layouts.append(layout)
        for note in table.notes:
            say(note)
        if not first or (layout.text, layout.labels) != (first.text, first.labels):
            named = ", with the data set's names for its classes" if layout.class_names else ""
            named = ", named by their position from 0" if layout.notation.vector_length else named
            say(
                f"{table.name}: texts from {listed(layout.text)}, labels from {listed(layout.labels)}{named}."
            )
    texts, rows = scratch / "texts", RowNumbers(scratch, row_fields(settings))
    with pa.OSFile(str(texts), "wb") as file, pa.ipc.new_stream(file, SCRATCH_SCHEMA) as writer:
        reader = RowReader(settings, labels, writer, rows, folder / UNUSABLE_FILE)
        reviewed = [Corrections(table.reviews, labels) for table in tables.values()]
        counts = [
            _read_reviewed(reader, *each, say)
            for each in zip(tables.values(), layouts, reviewed, strict=True)
        ]
    pa.default_memory_pool().release_unused()  # The next steps need room, but none of Arrow's.
    given = np.repeat(np.array(list(tables), np.int8), counts)
    if (is_unlabelled := reader.leave_out_unlabelled(texts)).any():
        given[is_unlabelled] = UNLABELLED
        say('No row has several labels, so those with none are left out. --label_separator="|" keeps them.')
    for split in tables.keys() - set(np.unique(given)):
        raise UserError(f"No row of {tables[split].name} has a label in {listed(layouts[0].labels)}.")
    return _Data(rows, given, texts, layouts[0], reader, reviewed[0].picked_keys)


def _read_reviewed(
    reader: RowReader, table: Table, layout: Layout, corrections: Corrections, say: Say
) -> int:
    """Reads a table as its reviews mend and extend it, and returns the number of usable rows."""
    count = reader.read(table, layout, corrections)
    if added := corrections.additions():
        count += reader.read(added, ADDED_LAYOUT, corrections)
    for line in corrections.describe():
        say(line)
    return count


def _check_labels(
    data: _Data, names: list[str], label_sets: pa.ListArray, tables: dict[int, Table], say: Say
) -> None:
    numbers, name = data.rows["label_set"], tables[TRAIN].name
    counts = {split: class_counts(label_sets, numbers[data.given == split], len(names)) for split in tables}
    found = {split: [names[at] for at in np.flatnonzero(rows)] for split, rows in counts.items()}
    if "-1" not in data.reader.labels.renames:
        check_minus_one(found[TRAIN], name, say)
    if len(found[TRAIN]) > 1:
        check_constant(names, counts[TRAIN], int((data.given == TRAIN).sum()), name)
    for split, classes in found.items():
        if split != TRAIN and not {*classes} & {*found[TRAIN]}:
            has = f"the labels {listed(classes)}" if classes else "no label"
            raise UserError(
                f"{tables[split].name} has {has}, but {name} has {listed(found[TRAIN])}. "
                "Check --label_column, or translate them with --label_map."
            )


def _split(
    data: _Data, label_sets: pa.ListArray, classes: int, settings: DataSettings
) -> tuple[np.ndarray, Findings]:
    """Near-duplicates stay on one side, unless nearly all texts follow a few patterns, as log lines do."""
    data.rows["near"], count = find_groups(data.rows)
    _mark_picked(data, classes, settings)
    splits = assign(data.rows, "near", data.given, label_sets, classes, settings)
    if count and is_starved(splits, data.given, settings):
        by_key = assign(data.rows, "key", data.given, label_sets, classes, settings)
        if not is_starved(by_key, data.given, settings):
            return by_key, Findings(near_duplicate_texts=count, near_duplicates_on_both_sides=True)
    return splits, Findings(near_duplicate_texts=count)


def _mark_picked(data: _Data, classes: int, settings: DataSettings) -> None:
    """A review picks hard texts. Held out, they would skew the scores, the calibration and the thresholds."""
    # An order in time is respected, and a review itself must score every row.
    if not len(data.picked_keys) or settings.time_column or settings.cross_validate_below == ALWAYS:
        return
    is_picked = (data.given == TRAIN) & is_among(data.rows["key"], data.picked_keys)
    for unit in ("near", "group") if settings.group_column else ("near",):  # Such rows go with their like.
        is_picked &= ~is_among(data.rows[unit], data.rows[unit][~is_picked])
    if np.count_nonzero((data.given == TRAIN) & ~is_picked) >= MIN_TEXTS_TO_SPLIT * classes:
        data.given[is_picked] = PICKED


def _is_small(data: _Data, tables: dict[int, Table], settings: DataSettings) -> bool:
    """Whether to cross-validate. Validation rows that were given, and an order in time, are respected."""
    is_free = VALIDATION not in tables and not (settings.time_column or settings.folds)
    return is_free and int((data.given == TRAIN).sum()) < settings.cross_validate_below


def _check(
    data: _Data, splits: np.ndarray, classes: list[str], tables: dict[int, Table], settings: DataSettings
) -> None:
    name, column = tables[TRAIN].name, listed(data.layout.labels)
    if TRAIN not in splits:
        raise UserError(
            f"Every text of {name} is also a test or validation text, so none is left to train on."
        )
    if VALIDATION in tables and VALIDATION not in splits:
        raise UserError(
            f"Every text of {tables[VALIDATION].name} is also a test text. Leave out --validation_input."
        )
    if len(classes) < 2:
        found = f"only the class {listed(classes)}" if classes else "no class"
        raise UserError(f"{name} has {found} to train on, in {column}. A classifier needs two or more.")
    for split, share in ((TEST, settings.test_fraction), (VALIDATION, settings.validation_fraction)):
        if share and split not in splits:
            advice = f"A class needs {MIN_TEXTS_TO_SPLIT} different texts for that"
            if settings.group_column or settings.time_column:
                advice = "It has too few different groups or times for that"
            elif len(classes) > max(len(splits) / 2, 10):
                advice = f"The labels in {column} look like ids: check --label_column"
            raise CannotSplit(
                f"No {SPLITS[split]} rows can be split off {name}. {advice}, or give --{SPLITS[split]}_input."
            )


def _note(
    data: _Data, splits: np.ndarray, classes: list[str], findings: Findings, folder: Path, say: Say
) -> None:
    """Tells what was merged or left out, and keeps it for the audit."""
    spellings = data.reader.labels.spellings(data.rows["label_set"])
    for label in sorted(data.reader.labels.padded):
        spellings.get(fold(label), []).append(label)
    others = {name: [way for way in spellings.get(fold(name), []) if way != name] for name in classes}
    findings = replace(
        findings,
        unusable_rows=dict(data.reader.reasons.most_common()),
        merged_labels={name: ways for name, ways in others.items() if ways},
        overlapping_rows=int((splits == OVERLAP).sum()),
        rows_dropped_by_label_map=data.reader.dropped,
        rows_over_class_limit=int((splits == SURPLUS).sum()),
    )
    write_json(folder / FINDINGS_FILE, findings)
    if merged := list(findings.merged_labels):
        say(f"Merged labels that differ only in case or outer spaces into {listed(merged)}.")
    if reasons := data.reader.reasons:
        shown = "; ".join(f"{reason}: {count:,}" for reason, count in reasons.most_common(3))
        say(f"Left out {counted(reasons.total(), 'unusable row')} ({shown}).")
    for count, why in (
        (findings.overlapping_rows, "whose text, or nearly that, is also held out to test or validate"),
        (findings.rows_dropped_by_label_map, "by --label_map"),
        (findings.rows_over_class_limit, "by --rows_per_class or --train_fraction"),
    ):
        if count:
            say(f"Left out {counted(count, 'row')} {why}.")


def _plan(
    data: _Data, splits: np.ndarray, label_sets: pa.ListArray, seed: int, folds: np.ndarray | None
) -> list[Shard]:
    ranking = _by_contents(data.rows, label_sets)
    shards = []
    for split, name in enumerate(SPLITS):
        if split == TEST and TEST in data.given:  # A given test file keeps its order.
            order = np.flatnonzero(splits == split)
        else:
            order = ranking[splits[ranking] == split]
            np.random.default_rng([seed, split]).shuffle(order)
        if split == TRAIN and folds is not None:
            shards += [
                Shard(f"train-{fold:05d}.parquet", order[folds[order] == fold])
                for fold in np.unique(folds[order])
            ]
        else:
            shards += plan_shards(name, order, data.rows["size"])
    return shards


def _by_contents(rows: RowNumbers, label_sets: pa.ListArray) -> np.ndarray:
    """The rows in an order that makes the shuffle independent of the order of the file."""
    keys = hashes(repr(labels).encode() for labels in label_sets.to_pylist())[rows["label_set"]]
    keys ^= rows["identity"]
    narrow = np.min_scalar_type(rows.count)
    return np.concatenate(
        [part[np.argsort(keys[part], kind="stable")].astype(narrow) for part in partitions(keys)]
    )


def _write(
    data: _Data,
    splits: np.ndarray,
    classes: list[str],
    unseen: list[str],
    multi_label: bool,
    seed: int,
    folder: Path,
    folds: np.ndarray | None = None,
) -> Summary:
    rows = data.rows
    label_sets = data.reader.labels.encode(classes + unseen)
    write_shards(folder, _plan(data, splits, label_sets, seed, folds), data.texts, rows, label_sets)
    class_rows = class_counts(label_sets, rows["label_set"][splits == TRAIN], len(classes))
    summary = Summary(
        classes=classes,
        unseen_classes=unseen,
        multi_label=multi_label,
        text_columns=data.layout.text,
        label_columns=data.layout.labels,
        rows={name: int((splits == split).sum()) for split, name in enumerate(SPLITS)},
        class_rows=class_rows[: len(classes)].tolist(),
        fold_rows=[] if folds is None else np.bincount(folds[(splits == TRAIN) & (folds < FOLDS)]).tolist(),
    )
    write_json(folder / "summary.json", summary)
    return summary
