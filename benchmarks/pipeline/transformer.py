"""`--model=transformer` and `hybrid` beside a fine-tuned encoder, SetFit, Model2Vec, fastText and an SVM.

  python -m benchmarks.pipeline.transformer PART --data=DATA [--python=PYTHON_WITH_PYTORCH]

`whole` trains on whole sets, tests with and without typos, and times both. `few` trains on 10 and on 100 rows
a class. `others` compares with `hybrid` on samples of the rest of the suite.
Each result is kept in --work, so sets and contenders can be run one at a time.
"""

import argparse
import pickle
import random
import statistics
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pipeline
from benchmarks import common
from benchmarks.pipeline import peers
from benchmarks.pipeline.suite import TYPO_RATE
from serving import Classifier
from serving.inference.folders import find_export
from trainer.models.transformer_choices import ENGLISH
from transforms.augment.typos import with_typos
from transforms.common.files import read_json, write_json
from transforms.common.runtime import load_beam, load_tensorflow

WHOLE = "trec,tweet_emotion,banking77,sst2"
FEW = (
    "ag_news:10,dbpedia:10,mr:10,trec:10,banking77:10,tweet_emotion:10,"
    "ag_news:100,mr:100,trec:100,tweet_emotion:100,sst2:100"
)
OTHERS = "ag_news,dbpedia,amazon_stars,mr,thucnews,surnames"
Result = dict[str, float]


@dataclass(frozen=True)
class Task:
    name: str
    texts: list[str]
    labels: list[str]
    tests: dict[str, list[str]]
    actual: list[str]


def whole(flags: argparse.Namespace) -> None:
    tasks = []
    for name in flags.sets or common.names(WHOLE):
        clean, actual = common.read(flags.data / name, "test")
        tests = {"clean": clean, "typos": with_typos(clean, rate=TYPO_RATE)}
        tasks.append(Task(name, *common.read(flags.data / name, "train"), tests, actual))
    figures = ("clean", "typos", "training_seconds", "texts_a_second", "megabytes")
    report(flags, tasks, "fasttext,svm,model2vec,tuned,hybrid,transformer", figures)


def few(flags: argparse.Namespace) -> None:
    tasks = []
    for entry in flags.sets or common.names(FEW):
        (name, size), seen, kept = entry.split(":"), Counter[str](), []
        for text, label in shuffled(flags.data / name, "train"):
            seen[label] += 1
            kept += [(text, label)] if seen[label] <= int(size) else []
        tasks.append(sampled(flags, name, f"{name}-{size}", kept))
    report(flags, tasks, "frozen,setfit,model2vec,model2vec_frozen,hybrid,transformer", ("clean",))


def others(flags: argparse.Namespace) -> None:
    tasks = [
        sampled(flags, name, f"{name}-sample", shuffled(flags.data / name, "train")[: flags.train_rows])
        for name in flags.sets or common.names(OTHERS)
    ]
    report(flags, tasks, "hybrid,transformer", ("clean",))


def shuffled(folder: Path, split: str) -> list[tuple[str, str]]:
    rows = list(zip(*common.read(folder, split), strict=True))
    return random.Random(0).sample(rows, len(rows))


def sampled(flags: argparse.Namespace, source: str, name: str, rows: list[tuple[str, str]]) -> Task:
    texts, labels = map(list, zip(*rows, strict=True))
    clean, actual = map(list, zip(*shuffled(flags.data / source, "test")[: flags.test_rows], strict=True))
    return Task(name, texts, labels, {"clean": clean}, actual)


def run_peer(flags: argparse.Namespace, peer: str, task: Task) -> dict[str, Any]:
    job, result = flags.work / f"{task.name}-job.json", flags.work / f"{task.name}-{peer}-answers.json"
    write_json(job, {"encoder": ENGLISH, "texts": task.texts, "labels": task.labels, "tests": task.tests})
    script = Path(__file__).with_name("transformer_peers.py")
    subprocess.run([flags.python, "-P", script, peer, job, result], check=True, stdout=sys.stderr)
    return read_json(result)


def tested(predict: Callable[[list[str]], Iterable[str]], task: Task) -> Result:
    """The error on each test, and the rate on the clean one, whose texts are new to the model."""
    predict(task.texts[:32])
    errors, seconds = {}, {}
    for name, test in task.tests.items():
        started = time.perf_counter()
        answers = predict(test)
        seconds[name] = time.perf_counter() - started
        errors[name] = common.error(answers, task.actual)
    return errors | {"texts_a_second": len(task.actual) / seconds["clean"]}


def run_ours(flags: argparse.Namespace, model: str, task: Task) -> Result:
    """Like the peers' time, ours leaves out imports and counts all else up to the trained model."""
    load_tensorflow()
    load_beam()
    settings = {
        "input": list(zip(task.texts, task.labels, strict=True)),
        "test_input": list(zip(task.tests["clean"], task.actual, strict=True)),
        "model": model,
        "output_dir": flags.work / f"{task.name}-{model}",
        "quiet": True,
    }
    result = {"training_seconds": common.seconds(lambda: pipeline.train(**settings, stop_after="train"))}
    run = pipeline.train(**settings, stop_after=None if "typos" in task.tests else "evaluate")
    if "typos" not in task.tests:
        return result | {"clean": 100 * (1 - run.metrics["test"]["accuracy"])}
    classifier = Classifier.load(run.folder)
    result["megabytes"] = common.megabytes(find_export(run.folder))
    return result | tested(lambda texts: [answer.label for answer in classifier.predict(texts)], task)


def run_svm(task: Task) -> Result:
    svm = peers.svm()
    seconds = common.seconds(lambda: svm.fit(task.texts, task.labels))
    return tested(svm.predict, task) | {
        "training_seconds": seconds,
        "megabytes": len(pickle.dumps(svm)) / 1e6,
    }


def measure(flags: argparse.Namespace, contender: str, task: Task) -> Result:
    if contender in ("transformer", "hybrid"):
        return run_ours(flags, contender, task)
    if contender == "svm":
        return run_svm(task)
    if contender == "fasttext":
        return peers.fasttext_errors(task.texts, task.labels, task.tests, task.actual, autotune_seconds=40)
    found = run_peer(flags, contender, task)
    return {test: common.error(answers, task.actual) for test, answers in found["answers"].items()} | {
        "training_seconds": found["seconds"]["training"],
        "texts_a_second": len(task.actual) / found["seconds"]["clean"],
        "megabytes": found["megabytes"],
    }


def report(flags: argparse.Namespace, tasks: list[Task], usual: str, figures: tuple[str, ...]) -> None:
    """Prints a table for each figure. Errors are in per cent, and ratios are geometric means."""
    results: dict[str, list[Result]] = {}
    for contender in flags.contenders or common.names(usual):
        for task in tasks:
            if not (kept := flags.work / f"{task.name}-{contender}.json").exists():
                write_json(kept, measure(flags, contender, task))
            results.setdefault(contender, []).append(read_json(kept))
    for figure in figures:
        rows = {
            name: [each[figure] for each in found] for name, found in results.items() if figure in found[0]
        }
        for number, (name, values) in enumerate(rows.items()):
            if not number:
                first = values
                print()
                common.row(figure, *(task.name for task in tasks), f"Over {name}")
            common.row(name, *values, statistics.geometric_mean(values) / statistics.geometric_mean(first))


def main() -> None:
    parts, parser = {part.__name__: part for part in (whole, few, others)}, common.parser(__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--python", default=sys.executable, help="The interpreter that runs the peers.")
    parser.add_argument("--sets", type=common.names, help="For `few`, each is NAME:ROWS_A_CLASS.")
    parser.add_argument("--contenders", type=common.names)
    parser.add_argument("--train_rows", type=int, default=2_000, help="Of `others`.")
    parser.add_argument("--test_rows", type=int, default=1_000, help="Of `few` and `others`.")
    flags = parser.parse_args()
    flags.work.mkdir(parents=True, exist_ok=True)
    parts[flags.part](flags)


if __name__ == "__main__":
    main()
