"""Sets the limits of abstention, from how ordinary texts fare against a table that has not counted them."""

import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import tensorflow as tf
from scipy import special

from trainer.decisions import abstention, typicality
from trainer.decisions.abstention import Abstention, Coverage
from trainer.decisions.answers import table_batches
from trainer.decisions.calibration import Decision
from trainer.decisions.run_counts import RunCounts
from trainer.decisions.typicality import JUNK, Norms
from trainer.training_settings import DecisionSettings
from transforms.augment.typos import with_typos
from transforms.common.batching import BATCH_ROWS
from transforms.encodings.cleaning import Cleaner
from transforms.ingest.dataset import SCHEMA, Dataset, Summary

ORDINARY_COST, MISSPELT_COST = 0.01, 0.03  # The most that the default may refuse of each kind of text.
_TYPO_RATE = 0.1
_RISK = 0.05  # Of a sample so lucky that its limit costs more than that.
_COUNTED_BYTES = 1_500_000
_FEWEST_HELD_OUT_ROWS, _MOST_HELD_OUT_ROWS = 300, 4_000
_TURNS = 5  # With too few held-out rows, so many parts of the training texts take turns in their place.
_LENIENT_SHARE = 0.02
_QUANTILES = (np.arange(200) + 0.5) / 200
_NO_ROWS = SCHEMA.append(pa.field("row", pa.int64())).empty_table()


@dataclass(frozen=True)
class Sample:
    """Ordinary texts, cleaned. Rows that are examples of what to refuse are left out."""

    texts: np.ndarray  # Of bytes.
    classes: np.ndarray  # With several labels a text, these are all -1.
    rows: np.ndarray  # The place of each text in its split.

    @classmethod
    def of(cls, table: pa.Table, summary: Summary, reject_class: int | None) -> Sample:
        classes = np.full(len(table), -1)
        if not summary.multi_label:
            classes = pc.list_flatten(table["labels"]).to_numpy().astype(np.int64)
        is_ordinary = np.array([reject_class not in labels for labels in table["labels"].to_pylist()], bool)
        is_ordinary &= classes < len(summary.classes)
        texts, rows = (table[name].to_numpy()[is_ordinary] for name in ("text", "row"))
        return cls(texts, classes[is_ordinary], rows)


@dataclass(frozen=True)
class Trial:
    """Cleaned texts, each with its class and the number of a table that has not counted it."""

    texts: np.ndarray
    classes: np.ndarray
    tables: np.ndarray
    table_numbers: np.ndarray

    def measure(self, norms: Norms) -> np.ndarray:
        found = np.zeros(len(self.texts), np.float32)
        for number, table in enumerate(map(tf.constant, self.tables)):
            places = np.flatnonzero(self.table_numbers == number)
            for rows in (places[start : start + BATCH_ROWS] for start in range(0, len(places), BATCH_ROWS)):
                found[rows] = typicality.measure(
                    tf.constant(self.texts[rows]), self.classes[rows], table, norms
                )
        return found


def fit(
    dataset: Dataset, cleaner: Cleaner, decision: Decision, scores: np.ndarray, settings: DecisionSettings
) -> tuple[Abstention, np.ndarray]:
    """Takes the `scores` of the held-out rows. Also gives the tables: the model's, then one for each fold."""
    summary = dataset.summary
    reject_class = settings.reject_class(summary.classes)
    training = _training_sample(dataset, cleaner, reject_class)
    counts = RunCounts(
        training.texts.tolist(),
        training.classes,
        class_count=len(summary.classes),
        min_texts=cleaner.settings.min_texts,
    )
    fold_ends = np.cumsum(summary.fold_rows)
    folds = np.searchsorted(fold_ends, training.rows, side="right")
    tables = np.stack([counts.table(folds != fold) for fold in range(-1, summary.folds)])

    sample = _held_out_sample(dataset, cleaner, reject_class, len(scores))
    scores = scores[sample.rows].astype(np.float32)
    best = np.argmax(abstention.ranks(tf.constant(scores), decision.priority, reject_class), axis=1)
    parts = np.searchsorted(fold_ends, sample.rows, side="right") + bool(summary.folds)
    trial = held_out = Trial(sample.texts, best, tables, parts)
    if not summary.folds and len(best) < _FEWEST_HELD_OUT_ROWS:
        parts = np.arange(len(training.rows)) % _TURNS
        others = np.stack([counts.table(parts != turn) for turn in range(_TURNS)])
        trial = Trial(training.texts, training.classes.clip(0), others, parts)

    found = _default_limit(trial, counts.norms(), reject_class)
    if found.least_typicality == JUNK:  # Many ordinary texts have no known run, as with names or codes.
        found = _default_limit(trial, replace(found.norms, least_share=_LENIENT_SHARE), reject_class)
    if settings.target_coverage:
        found = _cover(found, settings.target_coverage, decision, scores, best, held_out.measure(found.norms))
    return found, tables


def _default_limit(trial: Trial, norms: Norms, reject_class: int | None) -> Abstention:
    misspelt = with_typos([text.decode(errors="ignore") for text in trial.texts], rate=_TYPO_RATE)
    as_given, as_misspelt = (
        trial.measure(norms),
        replace(trial, texts=np.array(misspelt, object)).measure(norms),
    )
    return Abstention(
        norms=norms,
        ordinary=np.quantile(as_given if len(as_given) else [JUNK], _QUANTILES).tolist(),
        least_typicality=min(safe_limit(as_given, ORDINARY_COST), safe_limit(as_misspelt, MISSPELT_COST)),
        reject_class=reject_class,
    )


def safe_limit(typicalities: np.ndarray, cost: float) -> float:
    """Gives the highest limit that all but surely refuses at most the share `cost` of new such texts."""
    values, count = np.sort(typicalities), len(typicalities)
    if not count or np.mean(values <= JUNK) > cost:
        return JUNK
    if safe_places := np.count_nonzero(special.bdtr(np.arange(count), count, cost) <= _RISK):
        limit = values[safe_places - 1]
    else:
        # So few texts cannot show so small a share. Their tail is carried on as an exponential one, and twice
        # as far as that suggests, since its slope is uncertain too.
        needed = math.log(_RISK) / math.log(1 - cost)
        slope = (np.median(values) - values[0]) / math.log(count + 1)
        limit = values[0] - 2 * slope * math.log(needed / count)
    # Texts can tie with the one at the limit, and rounding must not tip them.
    return max(float(limit) - 1e-3, JUNK + 1e-3)


def _cover(
    found: Abstention,
    target: float,
    decision: Decision,
    scores: np.ndarray,
    best: np.ndarray,
    typicalities: np.ndarray,
) -> Abstention:
    """Moves the limits so that the share `target` of these held-out rows is answered."""
    if target == 1 or not len(best):
        return replace(found, least_typicality=JUNK if target == 1 else found.least_typicality)
    # The limits that serve by default may each take up half of the refusals.
    part = (1 - target) / 2
    found = replace(
        found, least_typicality=min(found.least_typicality, float(np.quantile(typicalities, part)))
    )
    rows = tf.constant(scores), decision.priority, tf.constant(best), tf.constant(typicalities)
    if found.reject_class is not None:
        leads = abstention.reject_lead(rows[0], decision.priority, found.reject_class)
        found = replace(found, most_reject_lead=max(float(np.quantile(leads, 1 - part)), 0))
    is_answered = ~abstention.refuse(found, *rows).is_refused.numpy() & (scores >= decision.thresholds).any(1)
    if is_answered.mean() <= target:
        return found
    signs = abstention.signs(rows[0], *rows[2:]).numpy()[is_answered]
    # Among many classes, an outsider seldom leads by much. Among few it often does, so typicality must tell.
    weights = np.array([min(20 / scores.shape[1] ** 2, 2), 1, 0.15]) / (signs.std(axis=0) + 1e-3)
    # The k-th lowest of n values has k / (n + 1) of new ones below it, as this method has it.
    limit = np.quantile(signs @ weights, 1 - target / is_answered.mean(), method="weibull")
    return replace(found, coverage=Coverage(weights.tolist(), float(limit), unfamiliarity=max(target, 0.9)))


def _training_sample(dataset: Dataset, cleaner: Cleaner, reject_class: int | None) -> Sample:
    """Takes each text once. Training rows are shuffled, so the first ones are a random sample."""
    batches, size = list[pa.Table](), 0
    for batch in _cleaned(_numbered(dataset.shards("train")), cleaner):
        batches.append(batch)
        size += batch["text"].nbytes
        if size >= _COUNTED_BYTES:
            break
    rows = pa.concat_tables(batches)
    firsts = np.sort(np.unique(rows["key"].to_numpy(), return_index=True)[1])
    return Sample.of(rows.take(firsts), dataset.summary, reject_class)


def _held_out_sample(dataset: Dataset, cleaner: Cleaner, reject_class: int | None, scored: int) -> Sample:
    """Takes rows at even steps among the first `scored`, since a validation file may be sorted."""
    wanted = np.arange(0, scored, max(math.ceil(scored / _MOST_HELD_OUT_ROWS), 1))
    tables = itertools.takewhile(
        lambda table: table["row"][0].as_py() < scored, _numbered(dataset.held_out_shards)
    )
    batches = list(_cleaned((table.filter(np.isin(table["row"], wanted)) for table in tables), cleaner))
    return Sample.of(pa.concat_tables(batches or [_NO_ROWS]), dataset.summary, reject_class)


def _numbered(shards: list[Path]) -> Iterator[pa.Table]:
    start = 0
    for shard in shards:
        if len(table := pq.read_table(shard, columns=["text", "labels", "key"])):
            yield table.append_column("row", [np.arange(start, start := start + len(table))])


def _cleaned(tables: Iterable[pa.Table], cleaner: Cleaner) -> Iterator[pa.Table]:
    for table in tables:
        for batch in table_batches(table, scale=4):
            texts = tf.strings.substr(
                cleaner(tf.constant(batch["text"].to_pylist())), 0, typicality.BYTES_READ
            )
            yield batch.set_column(0, "text", pa.array(texts.numpy(), pa.binary()))
