"""What the benchmarks share: the data folder, runs of the pipeline, timing and tables."""

import argparse
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

import pipeline

COMMANDS = (
    "pipeline.run",
    "pipeline.compare",
    "pipeline.tune",
    "pipeline.evaluate",
    "serving.predict",
    "serving.server",
)
# A child's peak memory starts at its parent's, so a small process stands between.
_WRAPPER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def parser(description: str | None) -> argparse.ArgumentParser:
    made = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    made.add_argument(
        "--data",
        type=Path,
        required=True,
        help="Holds NAME/train.csv.gz and test.csv.gz, or NAME/all.csv.gz.",
    )
    made.add_argument(
        "--work", type=Path, default=Path("runs/benchmarks"), help="Finished runs here are reused."
    )
    return made


def run_part(description: str | None, *parts: Callable[[argparse.Namespace], None]) -> None:
    """Runs the one of `parts` that the command line names."""
    by_name, made = {part.__name__: part for part in parts}, parser(description)
    made.add_argument("part", choices=by_name)
    flags = made.parse_args()
    by_name[flags.part](flags)


def names(text: str) -> list[str]:
    return [name for name in text.split(",") if name]


def read(folder: Path, split: str) -> tuple[list[str], list[str]]:
    """Texts and labels."""
    table = pd.read_csv(folder / f"{split}.csv.gz", dtype=str, keep_default_na=False)
    return table.iloc[:, 0].tolist(), table.iloc[:, 1].tolist()


def shuffled(folder: Path, split: str, seed: int = 0) -> pd.DataFrame:
    """A frame with the columns text and label."""
    texts, labels = read(folder, split)
    return pd.DataFrame({"text": texts, "label": labels}).sample(frac=1, random_state=seed)


def files(folder: Path) -> dict[str, Path]:
    if (folder / "all.csv.gz").exists():
        return {"input": folder / "all.csv.gz"}
    return {"input": folder / "train.csv.gz", "test_input": folder / "test.csv.gz"}


def train(folder: Path, output: Path, **settings: Any) -> Any:
    return pipeline.train(**files(folder) | settings, output_dir=output, quiet=True)


def command(module: str, **flags: Any) -> list[str]:
    spelt = (f"--{name}" if value is None else f"--{name}={value}" for name, value in flags.items())
    return [sys.executable, "-m", module, *spelt]


def error(predicted: Iterable[str], actual: Iterable[str]) -> float:
    """In per cent."""
    return 100 * statistics.fmean(left != right for left, right in zip(predicted, actual, strict=True))


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def megabytes(folder: Path) -> float:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file()) / 1e6


def seconds_and_megabytes(command: list[str]) -> tuple[float, int]:
    """The time and the peak memory of a command. This needs Linux."""
    started = time.perf_counter()
    done = subprocess.run([sys.executable, "-c", _WRAPPER, *command], stdout=subprocess.PIPE, check=True)
    return time.perf_counter() - started, int(done.stdout.split()[-1]) >> 10


def rate(work: Callable[[Any], object], batches: Sequence[Any], *, rows: int, warm_up: int = 1) -> float:
    """Rows a second, where each batch has `rows`. The first batches build graphs and are not timed."""
    times = [seconds(lambda batch=batch: work(batch)) for batch in batches][warm_up:]
    return rows * len(times) / sum(times)


def row(*cells: Any) -> None:
    """One line of a Markdown table."""
    print(
        "|",
        " | ".join(f"{cell:,.2f}" if isinstance(cell, float) else str(cell) for cell in cells),
        "|",
        flush=True,
    )
