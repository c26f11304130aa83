"""One run from labelled text to a published model: the stages, in order."""

import hashlib
import os
import shlex
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tqdm import tqdm

from pipeline import checks, policy, summary
from pipeline.config import SOURCES, Config, gather, resolve
from pipeline.folder import Stage, claim, digest, run_stage
from trainer.models.table import Values
from transforms import audit, sources, thesaurus, vectors
from transforms.data_settings import DataSettings
from transforms.dataset import Dataset
from transforms.files import atomic, read_json, write_json
from transforms.ingest import ingest
from transforms.labelled.findings import UNUSABLE_FILE
from transforms.progress import Say
from transforms.runtime import load_tensorflow
from transforms.settings import subset

OnEpoch = Callable[[dict[str, Any]], None]


@dataclass(frozen=True)
class Run:
    folder: Path
    config: Config  # Resolved: nothing in it is left to choose.
    metrics: dict[str, Any] | None = None  # As in metrics.json; None if the run stopped before that.
    version: int | None = None  # None if the model was not published.


def train(
    config: str | os.PathLike[str] | None = None, *, on_epoch: OnEpoch | None = None, **settings: Any
) -> Run:
    """Trains, measures and exports a classifier. `settings` are the flags of `python -m pipeline.run`.

        run = pipeline.train(input="tickets.csv", output_dir="runs/tickets")
        run.metrics["test"]["accuracy"]

    `config` is a TOML file of settings. `on_epoch` is called with each epoch's losses and scores.
    """
    given = gather(config, settings)
    first = resolve(given)
    say = printer(first.quiet)
    checks.check_beam_options(first)
    contents = [
        sources.fingerprint(source) if (source := getattr(first, name)) is not None else None
        for name in SOURCES
    ]
    side_inputs = _side_inputs(first)
    folder = Path(first.output_dir or "")
    with claim(folder):
        if not first.folds or first.fold is not None:
            run = _run(given, folder, (contents, side_inputs), say, on_epoch)
        else:
            run = _cross_validate(given, folder, (contents, side_inputs), say, on_epoch)
        if run.metrics:
            write_json(folder / "metrics.json", run.metrics)
    for line in summary.closing_lines(run.metrics, folder, run.version):
        say(line)
    return run


def printer(quiet: bool) -> Say:
    """Lines can hold users' labels, so control characters are shown, not obeyed."""

    def say(line: str) -> None:
        if not quiet:
            tqdm.write("".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in line))
            sys.stdout.flush()

    return say


def _run(
    given: Values,
    folder: Path,
    inputs: tuple[Any, Any],
    say: Say,
    on_epoch: OnEpoch | None = None,
    test: Any = None,
) -> Run:
    """`test` stands in for the test scores of a model that had no test split."""
    config = resolve(given)
    data = _ingest(config, folder, inputs[0], say)
    dataset = Dataset(data.folder)
    config, reasons = policy.fit_to_data(given, policy.profile(dataset))
    checks.check_against_data(config, dataset.summary)
    written = folder / "config.toml"
    if not (data.skipped and written.exists() and written.read_bytes() == config.to_toml()):
        # The scores are another run's, whose version keeps them.
        (folder / "metrics.json").unlink(missing_ok=True)
    _write_config(config, folder)
    if config.stop_after == "ingest":
        return Run(folder, config)

    found = audit.audit(
        dataset, length=config.length, alphabet=config.fixed_alphabet, case_sensitive=config.keeps_case
    )
    write_json(folder / "audit.json", found)
    for line in audit.describe(found) + reasons:
        say(line)
    if config.stop_after == "audit":
        return Run(folder, config)

    load_tensorflow()
    from pipeline import versions
    from pipeline.stages import Stages

    stages = Stages(config, folder, data, inputs[1], say, on_epoch)
    if config.stop_after in ("transform", "train"):
        getattr(stages, config.stop_after)
        return Run(folder, config)
    metrics = read_json(stages.evaluate.folder / "metrics.json") | ({"test": test} if test else {})
    if config.stop_after == "evaluate":
        return Run(folder, config, metrics)
    export = stages.export(metrics, data_fingerprint=digest(inputs[0]))
    request = digest(inputs, config.model_values())
    version = versions.publish(
        folder, export, request, dataset, mode=config.publish, metric=metrics["metric"], say=say
    )
    return Run(folder, config, metrics, version)


def _cross_validate(
    given: Values, folder: Path, inputs: tuple[Any, Any], say: Say, on_epoch: OnEpoch | None
) -> Run:
    """Scores a model for each fold, then trains the one to publish with no rows kept for testing."""
    config, runs = resolve(given), []
    for fold in range(config.folds or 0):
        fold_folder = folder / "folds" / str(fold)
        with claim(fold_folder):
            values = given | {"fold": fold, "stop_after": config.stop_after or "evaluate"}
            runs.append(
                _run(values, fold_folder, inputs, say if fold == 0 else printer(quiet=True), on_epoch)
            )
        if (metrics := runs[-1].metrics) is None:
            return runs[-1]
        say(f"Fold {fold + 1}/{config.folds}: accuracy {metrics['test']['accuracy']:.1%}")
    test = summary.pooled([run.metrics["test"] for run in runs if run.metrics])
    run = replace(runs[0], folder=folder, metrics=(metrics or {}) | {"test": test})
    if not config.stop_after:
        run = _run(given | {"folds": None, "test_fraction": 0.0}, folder, inputs, say, on_epoch, test)
    run = replace(run, config=replace(run.config, folds=config.folds, fold=None))
    _write_config(run.config, folder)
    return run


def _ingest(config: Config, folder: Path, contents: Any, say: Say) -> Stage:
    settings = subset(DataSettings, config)
    inputs = contents, replace(settings, input=None, validation_input=None, test_input=None)
    data = run_stage(folder / "data", inputs, lambda scratch, say: ingest(settings, scratch, say=say), say)
    if (data.folder / UNUSABLE_FILE).exists():
        say(f"The unusable rows are listed in {shlex.quote(str(data.folder / UNUSABLE_FILE))}.")
    return data


def _write_config(config: Config, folder: Path) -> None:
    with atomic(folder / "config.toml") as scratch:
        scratch.write_bytes(config.to_toml())


def _side_inputs(config: Config) -> list[str]:
    """Fingerprints of the thesaurus and the vectors. Finding them now reports a missing one early."""
    files = vectors.locate(config.pretrained) if config.pretrained else []
    if "thesaurus" in config.augment:
        files.append(thesaurus.locate(config.thesaurus))
    fingerprints = []
    for path in files:
        with path.open("rb") as file:
            fingerprints.append(hashlib.file_digest(file, "sha256").hexdigest())
    return fingerprints
