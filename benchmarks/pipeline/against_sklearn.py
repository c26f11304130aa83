"""Whole commands beside scikit-learn.

python -m benchmarks.pipeline.against_sklearn --data=DATA ngrams        # ngrams_tfidf on the same features
python -m benchmarks.pipeline.against_sklearn --data=DATA default       # the bare command, and its export
python -m benchmarks.pipeline.against_sklearn --data=DATA multi_label   # goemotions
"""

import argparse
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, precision_recall_curve
from sklearn.model_selection import train_test_split
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MultiLabelBinarizer
from sklearn.svm import LinearSVC

from benchmarks import common
from benchmarks.pipeline import peers
from serving import Classifier
from transforms.common.files import read_json


def command(output: Path, **flags: Any) -> float:
    """Seconds for `pipeline.run` in a new process and an empty folder, imports included."""
    shutil.rmtree(output, ignore_errors=True)
    arguments = [f"--{name}={value}" for name, value in (flags | {"output_dir": output}).items()]
    return common.seconds(
        lambda: subprocess.run([sys.executable, "-m", "pipeline.run", "--quiet", *arguments], check=True)
    )


def ngrams(flags: argparse.Namespace) -> None:
    folder, output = flags.data / "ag_news", flags.work / "speed-ngrams"
    ours = command(output, **common.files(folder), model="ngrams_tfidf", stop_after="evaluate")
    errors = []

    def theirs() -> None:
        features = TfidfVectorizer(
            token_pattern=r"[^\W_]+|\S", ngram_range=(1, 5), min_df=2, max_features=500_000, sublinear_tf=True
        )
        model = make_pipeline(features, LogisticRegression(alpha=1 / 30, max_iter=300)).fit(
            *common.read(folder, "train")
        )
        texts, labels = common.read(folder, "test")
        errors.append(common.error(model.predict(texts), labels))

    their_seconds = common.seconds(theirs)
    common.row("ag_news", "Error", "Seconds from file to score")
    common.row("ngrams_tfidf", 100 - 100 * read_json(output / "metrics.json")["test"]["accuracy"], ours)
    common.row("scikit-learn", errors[0], their_seconds)


def default(flags: argparse.Namespace) -> None:
    folder, output = flags.data / "ag_news", flags.work / "speed-default"
    common.row("Seconds for the bundled sample", command(output))
    common.row("Seconds for ag_news", command(output, **common.files(folder)))
    classifier, svm = Classifier.load(output), peers.svm().fit(*common.read(folder, "train"))
    common.row("Export, MB", sum(file.stat().st_size for file in classifier.path.rglob("*")) / 1e6)
    texts = common.read(folder, "test")[0]
    ours, theirs = (
        common.rate(model.predict, [texts[:512], texts], rows=len(texts)) for model in (classifier, svm)
    )
    common.row("Texts a second: ours, the SVM's, ratio", ours, theirs, ours / theirs)


def multi_label(flags: argparse.Namespace) -> None:
    folder, binarizer = flags.data / "goemotions", MultiLabelBinarizer()
    run = common.train(folder, flags.work / "goemotions", label_separator="|", stop_after="evaluate")
    (texts, labels), (tests, actual) = common.read(folder, "train"), common.read(folder, "test")
    hot = binarizer.fit_transform(names.split("|") for names in labels)
    fit_texts, tune_texts, fit_hot, tune_hot = train_test_split(texts, hot, test_size=0.1, random_state=0)
    model = make_pipeline(peers.tfidf(), OneVsRestClassifier(LinearSVC(C=0.1))).fit(fit_texts, fit_hot)
    thresholds = []
    for truth, scores in zip(tune_hot.T, model.decision_function(tune_texts).T, strict=True):
        precision, recall, levels = precision_recall_curve(truth, scores)
        thresholds.append(levels[np.argmax((precision * recall / (precision + recall + 1e-12))[:-1])])
    predicted = model.decision_function(tests) >= thresholds
    theirs = f1_score(binarizer.transform(names.split("|") for names in actual), predicted, average="macro")
    common.row(
        "Macro-F1 (%) on goemotions: ours, one-vs-rest SVM's",
        100 * run.metrics["test"]["macro_f1"],
        100 * theirs,
    )


if __name__ == "__main__":
    common.run_part(__doc__, ngrams, default, multi_label)
