"""Time and peak memory of each stage on large inputs, and Dask's speed-up. Needs Linux.

  python -m benchmarks.transforms.scale --data=DATA rows       # 360,000 rows beside 3.6 million
  python -m benchmarks.transforms.scale --data=DATA classes    # 1,000 classes
  python -m benchmarks.transforms.scale --data=DATA documents  # texts of 100 KB
  python -m benchmarks.transforms.scale --data=DATA dask       # one worker, two, and DirectRunner

Each figure is of a whole `python -m pipeline.run`, which finds the stages before its --stop_after done.
The last line of a table, with nothing left to do, is what starting the command costs.
`rows` takes about 45 minutes on two cores.
"""

import argparse
import os
import shutil
from pathlib import Path

import pipeline
from benchmarks import common
from benchmarks.transforms import scale_rows
from transforms.common.runtime import load_beam, load_tensorflow

_STAGES = {
    "Ingest and audit": "audit",
    "Transform": "transform",
    "Training": "train",
    "Evaluation, export and report": None,
    "The same command again": None,
}
_NEWS_SENTENCES = 4  # About 240 characters, as a row of AG News has.
_DOCUMENT_SENTENCES = 1_650  # About 100 KB.


def measure(source: Path, output: Path, **flags: object) -> tuple[float, int]:
    command = common.command("pipeline.run", input=source, output_dir=output, quiet=None, **flags)
    return common.seconds_and_megabytes(command)


def fresh(flags: argparse.Namespace, name: str) -> Path:
    shutil.rmtree(output := flags.work / f"scale-{name}", ignore_errors=True)
    return output


def table(flags: argparse.Namespace, sources: dict[str, Path]) -> None:
    """With two sources, also how much the second takes over the first."""
    model = flags.model
    ratios = ["Time ratio", "Memory ratio"] * (len(sources) == 2)
    common.row(model, *(f"{name}, {unit}" for name in sources for unit in ("s", "MB")), *ratios)
    outputs = [fresh(flags, f"{model}-{source.stem}") for source in sources.values()]
    for title, stage in _STAGES.items():
        found = [
            measure(source, output, model=model, **{"stop_after": stage} if stage else {})
            for source, output in zip(sources.values(), outputs, strict=True)
        ]
        growth = [last / first for first, last in zip(*found, strict=True)] if ratios else []
        common.row(title, *(figure for pair in found for figure in pair), *growth)
    for output in outputs:
        shutil.rmtree(output)


def rows(flags: argparse.Namespace) -> None:
    sizes = flags.rows or [360_000, 3_600_000]
    files = (scale_rows.make(flags.data, flags.work, rows=size, sentences=_NEWS_SENTENCES) for size in sizes)
    table(flags, {f"{size:,} rows": file for size, file in zip(sizes, files, strict=True)})


def classes(flags: argparse.Namespace) -> None:
    for size in flags.rows or [36_000]:
        source = scale_rows.make(flags.data, flags.work, rows=size, classes=1_000)
        table(flags, {f"{size:,} rows in 1,000 classes": source})


def documents(flags: argparse.Namespace) -> None:
    for size in flags.rows or [200]:
        source = scale_rows.make(flags.data, flags.work, rows=size, sentences=_DOCUMENT_SENTENCES)
        table(flags, {f"{size:,} texts of 100 KB": source})


def dask(flags: argparse.Namespace) -> None:
    """The transform stage alone, with the libraries loaded already here and in the workers."""
    from benchmarks.transforms.scale_cluster import cluster

    load_tensorflow(), load_beam()
    size = (flags.rows or [720_000])[0]
    source, output = scale_rows.make(flags.data, flags.work, rows=size), fresh(flags, "dask")
    settings = {"input": source, "output_dir": output, "model": flags.model, "epochs": 1, "quiet": True}

    def transform(**runner: object) -> float:
        shutil.rmtree(output / "records", ignore_errors=True)
        return common.seconds(lambda: pipeline.train(**settings, **runner, stop_after="transform"))

    pipeline.train(**settings, stop_after="audit")
    times, cores = {}, sorted(os.sched_getaffinity(0))
    for title, count in (("DaskRunner, one worker", 1), ("DaskRunner, two workers", 2)):
        with cluster(cores[:count]) as client:
            client.run(load_tensorflow), client.run(load_beam), client.run_on_scheduler(load_beam)
            options = [f"--dask_client_address={client.scheduler.address}"]
            times[title] = transform(runner="DaskRunner", beam_options=options)
    times[f"DirectRunner, {len(cores)} cores"] = transform()
    common.row(f"Transform of {size:,} rows", "Seconds", "Speed-up")
    for title, seconds in times.items():
        common.row(title, seconds, times["DaskRunner, one worker"] / seconds)
    shutil.rmtree(output)


def main() -> None:
    parts, parser = {part.__name__: part for part in (rows, classes, documents, dask)}, common.parser(__doc__)
    parser.add_argument("part", choices=parts, nargs="?", default="rows")
    parser.add_argument(
        "--rows", type=lambda text: list(map(int, common.names(text))), help="Such as 1000,10000."
    )
    parser.add_argument("--model", default="auto")
    flags = parser.parse_args()
    parts[flags.part](flags)


if __name__ == "__main__":
    main()
