"""Beam's runners and options, as the command line names them."""

import argparse
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions

from transforms.errors import UserError

# Beam's own `DirectRunner` downloads a binary, and its `DaskRunner` goes only by its full name.
_RUNNERS = {
    "directrunner": "FnApiRunner",
    "daskrunner": "apache_beam.runners.dask.dask_runner.DaskRunner",
}
# Elsewhere these would be slips for our own flags.
_DATAFLOW_ONLY = ("--label", "--labels", "--network")


def unknown_options(runner: str, options: Sequence[str]) -> list[str]:
    """Beam ignores flags that it does not know, so a misspelt one would go unnoticed."""
    _create_runner(runner)  # Importing a runner registers its options.
    parser = argparse.ArgumentParser(
        allow_abbrev=False, add_help=False, exit_on_error=False, conflict_handler="resolve"
    )
    # Beam's option classes declare two kinds of argument.
    collector: Any = SimpleNamespace(
        add_argument=parser.add_argument, add_value_provider_argument=parser.add_argument
    )
    for kind in PipelineOptions.__subclasses__():
        kind._add_argparse_args(collector)
    try:
        unknown = parser.parse_known_args(options)[1]
    except argparse.ArgumentError as error:
        raise UserError(f"Beam's {error}.") from None
    mistaken = [option for option in options if option.split("=")[0] in _DATAFLOW_ONLY]
    return unknown if "dataflow" in runner.lower() else unknown + mistaken


def create_pipeline(runner: str, options: Sequence[str]) -> beam.Pipeline:
    return beam.Pipeline(_create_runner(runner), PipelineOptions(list(options)))


def _create_runner(name: str) -> beam.runners.PipelineRunner:
    try:
        return beam.runners.create_runner(_RUNNERS.get(name.lower(), name))
    except (ValueError, ImportError) as error:
        raise UserError(
            f"--runner={name} is not a Beam runner that is installed. Try DirectRunner."
        ) from error
