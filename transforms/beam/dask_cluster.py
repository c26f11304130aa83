"""Runs a pipeline on a Dask cluster that the user has started, after checking that it can."""

import concurrent.futures
import contextlib
import logging
import pkgutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import apache_beam as beam

from transforms.beam import shipping
from transforms.common.errors import UserError, import_extra
from transforms.common.files import read_json

RUNNER = "apache_beam.runners.dask.dask_runner.DaskRunner"
_PATIENCE_SECONDS = 5  # For the scheduler, and for a first worker.
_DIGEST = f"{shipping.__name__}:DIGEST"


def load_dask() -> Any:
    import_extra("dask.bag", extra="dask")
    return import_extra("distributed", extra="dask")


def run(pipeline: beam.Pipeline) -> None:
    from apache_beam.runners.dask.dask_runner import DaskOptions

    distributed, options = load_dask(), pipeline.options.view_as(DaskOptions)
    if not (place := options.address or options.scheduler_file):
        # Beam would start a cluster of its own, with a dashboard that is open to the network.
        raise UserError(
            "--runner=DaskRunner needs --dask_client_address=tcp://HOST:8786, where `dask scheduler` runs. "
            "On one machine, --runner=DirectRunner uses all cores."
        )
    if not isinstance(options.timeout, int):
        options.timeout = _PATIENCE_SECONDS
    if not options.npartitions and not options.partition_size:
        options.partition_size = 1  # By default, one worker would get 128 shards at a time.
    with _quiet(), _connect(distributed, options, place) as client:
        _check(client, place, options.timeout)
        try:
            result: Any = pipeline.run()
            with result.client:  # Beam leaves it open. Closing it also cancels what is left to do.
                result.wait_until_finish()
                distributed.wait(result.futures)  # Raises for cancelled work, which Beam takes for done.
        except distributed.KilledWorker:
            raise UserError(
                f"Several Dask workers of {place} died on the same shard. Give them more memory."
            ) from None
        except concurrent.futures.CancelledError:
            raise UserError(f"The Dask scheduler at {place} went away. Start it, and run again.") from None
        except NotImplementedError:
            raise UserError("Beam's DaskRunner does not run in a notebook. Use a script.") from None


def _connect(distributed: Any, options: Any, place: str) -> Any:
    try:
        address = options.address
        if options.scheduler_file:  # Dask would wait for a missing file without end.
            address = read_json(Path(options.scheduler_file))["address"]
        return distributed.Client(address, timeout=options.timeout, set_as_default=False)
    except OSError, ValueError, KeyError:
        raise UserError(
            f"No Dask scheduler answers at {place}. Start one with `dask scheduler`, or correct the address."
        ) from None


def _check(client: Any, place: str, patience: int) -> None:
    try:
        client.wait_for_workers(1, timeout=patience)
    except TimeoutError:
        raise UserError(
            f"The Dask scheduler at {place} has no worker. Start one with `dask worker`, or wait longer "
            "with --dask_connection_timeout=SECONDS."
        ) from None
    # The function is the standard library's, so that it runs where Charwise is missing too.
    found = client.run(pkgutil.resolve_name, _DIGEST, on_error="return")
    for worker, digest in found.items():
        if digest != shipping.DIGEST and not isinstance(digest, OSError):  # That one has just died.
            raise UserError(f"The Dask worker at {worker} {shipping.OTHER_CODE}")
    with contextlib.suppress(ImportError, AttributeError):
        if client.run_on_scheduler(pkgutil.resolve_name, _DIGEST) == shipping.DIGEST:
            return
    raise UserError(f"The Dask scheduler at {place} {shipping.OTHER_CODE}")


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """Dask logs a traceback for each failure that it then raises."""
    logger = logging.getLogger("distributed")
    loggers = {each: each.level for each in (logger, logger.getChild("client"))}
    for each in loggers:
        each.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        for each, level in loggers.items():
            each.setLevel(level)
