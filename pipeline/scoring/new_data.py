"""Scores an export on new data, through the signature that servers use."""

import os
import shlex
import tempfile
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.config.default_folder import data_name, folder_name
from pipeline.publishing.versions import TRAINED_KEYS
from pipeline.report import summary
from pipeline.report.origin import Origin, short_path, source_name
from pipeline.report.pages import write_page, write_run_report
from pipeline.report.threshold_table import Thresholds
from pipeline.scoring import drift
from pipeline.scoring.held_out import assess
from pipeline.scoring.label_presence import brings_labels
from pipeline.scoring.new_data_settings import EvaluateSettings
from pipeline.scoring.new_texts import stream_texts
from pipeline.scoring.score_types import Metrics, TestScores
from pipeline.stages.folder import claim
from serving.classifier import Classifier, read_card
from serving.export.card import ModelCard
from serving.inference.folders import find_export
from trainer.decisions.answers import Answers
from trainer.models.catalog import MODELS
from transforms.common.errors import UserError
from transforms.common.files import PARTIAL, atomic, privacy_mask, restrict, write_json
from transforms.common.progress import Say, printer
from transforms.common.settings import build, declarations, subset
from transforms.encodings.encoding_settings import EncodingSettings
from transforms.ingest.audit import Audit, audit, describe
from transforms.ingest.data_settings import DataSettings, ReadSettings
from transforms.ingest.dataset import Dataset
from transforms.ingest.findings import UNUSABLE_FILE
from transforms.ingest.ingestion import ingest_for_evaluation
from transforms.ingest.splits import is_among
from transforms.sources import Table, open_table
from transforms.sources.cells import fold
from transforms.sources.unlabelled import remembered_columns


@dataclass(frozen=True)
class Evaluation:
    folder: Path
    metrics: Metrics  # As in metrics.json.


def evaluate_export(model: str | os.PathLike[str], input: Any, **settings: Any) -> Evaluation:
    """Scores a model on labelled texts, or checks texts without labels for drift.

        pipeline.evaluate_export("runs/tickets", "march.csv").metrics["test"]["accuracy"]

    `settings` are the flags of `python -m pipeline.evaluate`.
    """
    asked = build(EvaluateSettings, settings | {"model": model, "input": input})
    export, say = find_export(model).resolve(), printer(asked.quiet)
    card = read_card(export)
    reading, table = _as_in_training(asked, card)
    run = export.parents[1] if export.parent.name == "serving" else export
    version = int(export.name) if export.name.isdecimal() else None
    job = _Job(
        asked=asked,
        export=export,
        card=card,
        origin=Origin(data=source_name(asked.input), run=short_path(run), version=version),
        folder=Path(asked.output_dir or _default_folder(export, asked.input)).expanduser(),
        mask=privacy_mask(asked.input),
        say=say,
    )
    is_labelled = asked.describes_labels or brings_labels(table, reading, card)
    if not (is_labelled or card.profile):
        raise UserError(
            f"Found no labels in {table.name}, and {export} has no answers on record to check the texts for "
            "drift: it is from release 0.1.0, or had no test rows. Train it again, or set --label_column."
        )
    with claim(job.folder, kind="evaluation"):
        metrics = _score(job, reading) if is_labelled else _check_drift(job)
        write_json(job.folder / "metrics.json", metrics, job.mask)
    say(f"The report is {shlex.quote(str(job.folder / 'report.html'))}.")
    return Evaluation(job.folder, metrics)


@dataclass(frozen=True, kw_only=True)
class _Job:
    asked: EvaluateSettings
    export: Path
    card: ModelCard
    origin: Origin
    folder: Path
    mask: int
    say: Say

    def metrics(self, test: TestScores | None, rows_trained_on: int | None) -> Metrics:
        return {
            "model": self.card.model,
            "classes": self.card.classes,
            "multi_label": self.card.multi_label,
            "evaluated": {"version": self.origin.version, "rows_trained_on": rows_trained_on},
            "test": test,
        }


def _score(job: _Job, reading: DataSettings) -> Metrics:
    card, folder, say = job.card, job.folder, job.say
    if job.asked.label_map is None and reading.label_map:
        say("Labels go through the --label_map of training. If they need none, give --label_map=''.")
    # The texts stay in scratch, which `claim` clears if a killed process leaves it.
    with tempfile.TemporaryDirectory("", PARTIAL, folder) as name:
        scratch = Path(name)
        ingest_for_evaluation(reading, scratch, classes=card.classes, multi_label=card.multi_label, say=say)
        dataset = Dataset(scratch)
        found = _audit(dataset, card)
        for line in describe(found):
            say(line)
        test = _measure(job.export, dataset, progress_bars=not job.asked.quiet)
        metrics = job.metrics(test, _rows_trained_on(job.export, dataset))
        with atomic(folder / "report.html", job.mask) as page:
            write_run_report(
                page,
                origin=job.origin,
                metrics=metrics,
                thresholds=Thresholds.of(card.classes, card.thresholds, card.config),
                audit=found,
                history=None,
                evaluation=scratch,
                texts=job.asked.report_texts,
            )
        restrict(scratch, job.mask)
        (folder / UNUSABLE_FILE).unlink(missing_ok=True)
        if (scratch / UNUSABLE_FILE).exists():
            listing = (scratch / UNUSABLE_FILE).replace(folder / UNUSABLE_FILE)
            say(f"The unusable rows are listed in {shlex.quote(str(listing))}.")
    for line in _score_lines(metrics):
        say(line)
    return metrics


def _check_drift(job: _Job) -> Metrics:
    from pipeline.report import charts  # Matplotlib takes half a second to import.

    card, read = job.card, subset(ReadSettings, job.asked)
    tables = stream_texts(job.asked.input, read, card.text_columns, job.say, paper_fields=card.paper_fields)
    job.say("Found no labels, so the texts are checked for drift. If there are labels, set --label_column.")
    found = drift.measure(Classifier.load(job.export), tables)
    verdict, findings = drift.verdict(found), list(drift.findings(found))
    with atomic(job.folder / "report.html", job.mask) as page:
        words = {"model": card.model, "verdict": verdict, "findings": findings}
        write_page(page, "drift.html", origin=job.origin, drift=found, charts=charts, **words)
    (job.folder / UNUSABLE_FILE).unlink(missing_ok=True)
    for line in ["", f"{verdict}.", *findings]:
        job.say(line)
    return job.metrics(None, None) | {"drift": asdict(found)}


def _as_in_training(asked: EvaluateSettings, card: ModelCard) -> tuple[DataSettings, Table]:
    """What was not asked for comes from the model's card, as far as it fits this table."""
    texts, labels = tuple(card.text_columns), tuple(card.config.get("label_column", ()))
    separator = card.config.get("label_separator", card.label_separator if card.multi_label else None)
    settings = DataSettings(
        **asdict(replace(subset(ReadSettings, asked), text_column=asked.text_column or texts)),
        input=asked.input,
        label_column=asked.label_column or labels,
        label_separator=asked.label_separator or separator,
        label_map=tuple(card.config.get("label_map", ())) if asked.label_map is None else asked.label_map,
        slice_column=asked.slice_column,
        paper_fields=card.paper_fields,
    )
    table = open_table(asked.input, settings)  # The names on the card help to tell a header from a row.
    present = set(map(fold, table.columns))
    has_labels = all(fold(name) in present or (name.isdecimal() and not table.has_header) for name in labels)
    settings = replace(
        settings,
        text_column=asked.text_column or tuple(remembered_columns(card.text_columns, table)),
        label_column=asked.label_column or (labels if has_labels else ()),
    )
    return settings, table


def _default_folder(export: Path, source: Any) -> str:
    model = f"{export.parents[1].name}-v{export.name}" if export.parent.name == "serving" else export.name
    return folder_name(model, "on", data_name(source))


def _audit(dataset: Dataset, card: ModelCard) -> Audit:
    known = {name: card.config[name] for name in card.config.keys() & declarations(EncodingSettings)}
    encoding = EncodingSettings(**known)
    alphabet = encoding.fixed_alphabet if known else None
    return audit(dataset, length=known.get("length"), alphabet=alphabet, case_sensitive=encoding.keeps_case)


def _measure(export: Path, dataset: Dataset, *, progress_bars: bool) -> TestScores:
    classifier = Classifier.load(export)
    card = classifier.card

    def answer(texts: list[str]) -> Answers:
        return Answers.of(classifier.tabulate(texts), card.reject_class)

    costly = card.model in MODELS and MODELS[card.model].costly  # A later release may have made the export.
    return assess(
        [answer],
        dataset,
        dataset.folder,
        progress_bars=progress_bars,
        batch_scale=card.batch_scale,
        costly=costly,
    )


def _rows_trained_on(export: Path, dataset: Dataset) -> int | None:
    """None for an export that is not in its run, which alone remembers."""
    path = export.parents[1] / "versions" / export.name / TRAINED_KEYS
    if export.parent.name != "serving" or not os.access(path, os.R_OK):
        return None
    keys = np.concatenate([table["key"].to_numpy().copy() for table in dataset.tables("test")])
    return int(is_among(keys, np.load(path)).sum())


def _score_lines(metrics: Metrics) -> list[str]:
    lines = ["", *summary.score_lines(metrics["test"] or {}, multi_label=metrics["multi_label"])]
    if seen := metrics["evaluated"]["rows_trained_on"]:
        lines.append(f"The model was trained on {seen:,} of these rows, so the scores flatter it.")
    elif seen == 0:
        lines.append("The model was trained on none of these rows.")
    return lines
