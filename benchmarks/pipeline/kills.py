"""Kills a run at random moments, runs the same command again, and checks the model that it ends with.

  python -m benchmarks.pipeline.kills --data=DATA [--rounds=30] [--jobs=2]

Each round starts from a folder that already serves another model, which must come through untouched.
"""

import os
import random
import shutil
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks import common
from transforms.common.files import read_json


def contents(folder: Path) -> dict[Path, bytes]:
    return {file.relative_to(folder): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def result(folder: Path) -> tuple[float, list[np.ndarray]]:
    with np.load(folder / "model/weights.npz") as weights:
        return read_json(folder / "metrics.json")["test"]["accuracy"], list(weights.values())


def killed(command: list[str], moment: float) -> bool:
    """False if the run ended before that moment."""
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, start_new_session=True) as process:
        try:
            assert process.wait(moment) == 0
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
    return process.returncode != 0


def main() -> None:
    parser = common.parser(__doc__)
    parser.add_argument("--rounds", type=int, default=30)
    parser.add_argument("--jobs", type=int, default=2, help="Rounds that run side by side.")
    flags = parser.parse_args()
    work, files = flags.work / "kills", common.files(flags.data / "trec")
    shutil.rmtree(work, ignore_errors=True)
    common.train(flags.data / "trec", work / "earlier", model="bow", epochs=1, train_fraction=0.2)
    served = contents(work / "earlier/serving/1")
    settings = files | {"model": "text_cnn", "embedding_size": 64, "refit": True, "checkpoint_seconds": 0.2}

    def start(name: str) -> list[str]:
        shutil.copytree(work / "earlier", work / name)
        return common.command("pipeline.run", **settings, output_dir=work / name)

    def undisturbed(number: int) -> float:
        command = start(f"undisturbed-{number}")
        return common.seconds(lambda: subprocess.run(command, check=True, capture_output=True))

    def one_round(number: int) -> tuple[float, bool]:
        draws, folder = random.Random(number), work / str(number)
        while not killed(command := start(folder.name), moment := draws.uniform(0, duration)):
            shutil.rmtree(folder)
        where = "".join(path.name.split("-", 2)[2] for path in folder.glob(".partial-*")) or "between stages"
        assert contents(folder / "serving/1") == served
        said = subprocess.run(command, check=True, capture_output=True, text=True).stdout
        assert sorted(path.name for path in (folder / "serving").iterdir()) == ["1", "2"]
        assert contents(folder / "serving/1") == served and not list(folder.rglob(".partial-*"))
        accuracy, weights = result(folder)
        same = all(map(np.array_equal, weights, expected_weights, strict=True))
        common.row(moment, where, "Going on from" in said, 100 * accuracy, same)
        shutil.rmtree(folder)
        return accuracy, same

    with ThreadPoolExecutor(flags.jobs) as pool:
        duration = min(pool.map(undisturbed, range(flags.jobs)))
        expected, expected_weights = result(work / "undisturbed-0")
        common.row("Killed at (s)", "While writing", "Used a checkpoint", "Accuracy", "The very same weights")
        accuracies, same = zip(*pool.map(one_round, range(flags.rounds)), strict=True)
    gap = max(abs(accuracy - expected) for accuracy in accuracies)
    print(f"Undisturbed: {expected:.1%}. Largest gap: {gap:.1%}. Same weights: {sum(same)} of {len(same)}.")
    assert gap < 0.02


if __name__ == "__main__":
    main()
