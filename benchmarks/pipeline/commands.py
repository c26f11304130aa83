"""Seconds and peak memory of each command as users run it, on a small input and a large one. Needs Linux.

python -m benchmarks.pipeline.commands --data=DATA [--sets=tweet_emotion:500,thucnews:30000]
"""

import shutil
from pathlib import Path

from benchmarks import common


def commands(folder: Path, train: Path, test: Path, texts: Path) -> dict[str, list[str]]:
    run = folder / "run"
    training = {"input": train, "output_dir": run, "quiet": None}
    evaluating = {"model": run, "quiet": None}
    return {
        "Train the default model": common.command("pipeline.run", **training),
        "The same command again": common.command("pipeline.run", **training),
        "With a new target for coverage": common.command(
            "pipeline.run", **training, target_coverage=0.95, publish="always"
        ),
        "Predict one text": [*common.command("serving.predict", model=run), "one text"],
        "Predict the test file": common.command(
            "serving.predict", model=run, input=texts, output=folder / "answers.csv"
        ),
        "Score the test file": common.command(
            "pipeline.evaluate", **evaluating, input=test, output_dir=folder / "scores"
        ),
        "Check it for drift": common.command(
            "pipeline.evaluate", **evaluating, input=texts, output_dir=folder / "drift"
        ),
        "Review the labels, and pick texts to label": common.command(
            "pipeline.review", input=train, unlabelled_input=texts, output_dir=folder / "review", quiet=None
        ),
        "Put an older version back": common.command("pipeline.promote", model=run, version=1),
        "Build a wheel": common.command(
            "serving.package", model=run, name="timed", output_dir=folder / "dist"
        ),
    }


def time_set(data: Path, work: Path, case: str) -> dict[str, tuple[float, int]]:
    name, rows = case.split(":")
    shutil.rmtree(folder := work / f"commands-{name}", ignore_errors=True)
    folder.mkdir(parents=True)
    train, test = (common.shuffled(data / name, split)[: int(rows)] for split in ("train", "test"))
    files = [folder / f"{part}.csv" for part in ("train", "test", "texts")]
    for table, file in zip((train, test, test[["text"]]), files, strict=True):
        table.to_csv(file, index=False)
    return {
        title: common.seconds_and_megabytes(command) for title, command in commands(folder, *files).items()
    }


if __name__ == "__main__":
    parser = common.parser(__doc__)
    parser.add_argument("--sets", type=common.names, default=["tweet_emotion:500", "thucnews:30000"])
    flags = parser.parse_args()
    found = [time_set(flags.data, flags.work, case) for case in flags.sets]
    common.row("", *flags.sets)
    for title in found[0]:
        common.row(title, *("{:.1f} s, {:,} MB".format(*each[title]) for each in found))
