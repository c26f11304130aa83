"""Times a model's wheel beside its SavedModel and fastText, each in a new process on one core.

  python -m benchmarks.serving.portable --data=DATA --sets=banking77,ag_news

The first use trains each model. The timed texts are test texts, new to the process. A cold process
has answered one text before them, and a warm one 10,000 training texts. Seconds are those of the CPU, but for
the time of one text.
"""

import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from benchmarks import common
from benchmarks.pipeline import peers
from serving.inference.folders import find_export
from serving.inference.table_index import INDEX_PATH
from serving.package import package_model

EARLIER_TEXTS, SINGLE_TEXTS = 10_000, 300
_FIRST_ANSWER = "{load}; model.predict(['A first text.'])"
_MEASURE = """
import gc, json, statistics, sys, time
{load}
earlier, singles, texts = json.load(sys.stdin)
model.predict(earlier)
gc.freeze()
latencies = []
for text in singles:
    started = time.perf_counter()
    model.predict([text])
    latencies.append(time.perf_counter() - started)
started = time.process_time()
labels = [each.label for each in model.predict(texts)]
rate = len(texts) / (time.process_time() - started)
json.dump([labels, rate, statistics.median(latencies or [0])], sys.stdout)
"""
# A child starts with its parent's peak of memory, so a small process stands between this one and the work.
_TIMER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print([used.ru_utime + used.ru_stime, used.ru_maxrss / 1024], file=sys.stderr)
"""


def on_one_core(command: list[str], given: str = "") -> tuple[str, float, float]:
    """Gives the output, the seconds of CPU and the peak megabytes."""
    core = str(min(os.sched_getaffinity(0)))
    timed = ["taskset", "-c", core, sys.executable, "-S", "-c", _TIMER, *command]
    done = subprocess.run(timed, input=given, capture_output=True, text=True, check=True)
    return done.stdout, *json.loads(done.stderr.splitlines()[-1])


def time_python(load: str, folder: Path) -> list[float]:
    def measure(*given: list[str]) -> list:
        return json.loads(
            on_one_core([sys.executable, "-c", _MEASURE.format(load=load)], json.dumps(given))[0]
        )

    (texts, labels), training = common.read(folder, "test"), common.read(folder, "train")[0]
    _, first, memory = on_one_core([sys.executable, "-c", _FIRST_ANSWER.format(load=load)])
    found, cold, _ = measure(["A text to start with."], [], texts)
    earlier = random.Random(0).sample(training, min(EARLIER_TEXTS, len(training)))
    _, warm, latency = measure(earlier, texts[:SINGLE_TEXTS], texts[SINGLE_TEXTS:])
    return [first, round(memory), round(cold), round(warm), latency * 1000, common.error(found, labels)]


def time_fasttext(folder: Path, model: Path) -> list[float | str]:
    """It has subwords and bigrams. One pass of training is enough, since only its speed is wanted."""
    if not model.exists():
        rows = zip(*common.read(folder, "train"), strict=True)
        (train := model.with_suffix(".txt")).write_text(
            "".join(f"__label__{label} {peers.tokens(text)}\n" for text, label in rows), encoding="utf-8"
        )
        options = f"{peers.FIXED} -epoch 1 -minn 3 -maxn 5 -thread 1 -verbose 0".split()
        subprocess.run(
            ["fasttext", "supervised", "-input", train, "-output", model.with_suffix(""), *options],
            check=True,
        )
    texts, _ = common.read(folder, "test")
    predict, repeats = ["fasttext", "predict", str(model), "-"], 5  # It has no cache for repeats to help.
    _, first, memory = on_one_core(predict, "a first text .\n")
    _, seconds, _ = on_one_core(predict, "".join(f"{peers.tokens(text)}\n" for text in texts) * repeats)
    return [first, round(memory), "", round(repeats * len(texts) / (seconds - first)), "", ""]


def main() -> None:
    parser = common.parser(__doc__)
    parser.add_argument("--sets", type=common.names, default=["banking77", "ag_news"])
    flags = parser.parse_args()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # pip compiles what it installs.
    heads = [
        "Set",
        "Runtime",
        "MB on disk",
        "First answer, s",
        "Peak MB",
        "Texts/s, cold",
        "Texts/s, warm",
        "One text, ms",
        "Error, %",
    ]
    common.row(*heads)
    common.row(*["---"] * len(heads))
    for name in flags.sets:
        folder, run = flags.data / name, flags.work / name
        if not (run / "serving").exists():
            common.train(folder, run)
        with tempfile.TemporaryDirectory() as scratch:
            for quantize, title in ((False, "Wheel"), (True, "Wheel, quantized")):
                wheel = package_model(
                    model=run, name="model", output_dir=scratch, quantize=quantize, quiet=True
                )
                zipfile.ZipFile(wheel).extractall(site := Path(scratch, title))
                size = common.megabytes(site)
                load = f"import sys; sys.path.insert(0, {str(site)!r}); import model"
                subprocess.run([sys.executable, "-m", "compileall", "-q", site], check=True)
                common.row(name, title, size, *time_python(load, folder))
            export = shutil.copytree(find_export(run), Path(scratch, "export"))
            (export / INDEX_PATH).unlink()  # Without it, the classifier runs the SavedModel.
            load = f"import serving; model = serving.Classifier.load({str(export)!r})"
            common.row(name, "SavedModel", common.megabytes(export), *time_python(load, folder))
        model = flags.work / f"{name}-fasttext.bin"
        timings = time_fasttext(folder, model)
        common.row(name, "fastText with subwords", model.stat().st_size / 1e6, *timings)


if __name__ == "__main__":
    main()
