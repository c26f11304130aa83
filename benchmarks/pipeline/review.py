"""What a review finds, what its choice of rows to label saves, and how the check for drift behaves.

python -m benchmarks.pipeline.review wrong_labels --data=DATA   # Against scikit-learn and cleanlab
python -m benchmarks.pipeline.review mending --data=DATA
python -m benchmarks.pipeline.review labelling --data=DATA
python -m benchmarks.pipeline.review drift --data=DATA
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import pipeline
from benchmarks.common import row, run_part, shuffled

FLIPPED = 0.05
NOISY_SETS = {"trec": 5_381, "banking77": 5_000, "sst2": 5_000, "goemotions": 6_000}  # Rows
MENDED_SETS = ("banking77",)
FIRST_ROWS, ROUNDS, ROUND_ROWS = 770, 5, 250
DRIFT_SETS = {"banking77": (5_000, "trec"), "trec": (600, "banking77"), "sst2": (5_000, "tweet_emotion")}
SAMPLES = 400


def different_rows(folder: Path, rows: int | None = None) -> pd.DataFrame:
    return shuffled(folder, "train").drop_duplicates("text").reset_index(drop=True)[:rows]


def saved(table: pd.DataFrame, path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    table[["text", "label"]].to_csv(path, index=False)
    return path


def with_flips(flags: argparse.Namespace, name: str) -> tuple[pd.DataFrame, Path]:
    """In some rows, one label gives way to a random other. The column `true` has the labels as they were."""
    table, draws = different_rows(flags.data / name, NOISY_SETS[name]), np.random.default_rng(0)
    table["true"], classes = table["label"], sorted(set("|".join(table["label"]).split("|")))
    for at in draws.choice(len(table), round(FLIPPED * len(table)), replace=False):
        labels = table.loc[at, "label"].split("|")
        labels[draws.integers(len(labels))] = draws.choice([each for each in classes if each not in labels])
        table.loc[at, "label"] = "|".join(labels)
    return table, saved(table, flags.work / "review" / name / "flipped.csv")


def reviewed(table: pd.DataFrame, source: Path) -> Any:
    several = {"label_separator": "|"} if table["label"].str.contains("|", regex=False).any() else {}
    return pipeline.review_labels(input=source, output_dir=source.with_name("review"), quiet=True, **several)


def wrong_labels(flags: argparse.Namespace) -> None:
    """Each method names as many rows as were flipped. The counts are of the flipped ones among them."""
    row("Data", "Rows", "Flipped", "Ours", "cross_val_predict", "cleanlab")
    for name in NOISY_SETS:
        table, source = with_flips(flags, name)
        flipped = (table["label"] != table["true"]).to_numpy()
        ours = pd.Index(table["text"]).get_indexer(reviewed(table, source).suspects["text"].to_pylist())
        found = (int(flipped[order[: flipped.sum()]].sum()) for order in (ours, *peer_rankings(table)))
        row(name, len(table), flipped.sum(), *found)


def peer_rankings(table: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Both rest on logistic regression over word and character n-grams, in five folds."""
    from cleanlab import filter, multilabel_classification
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import KFold, StratifiedKFold, cross_val_predict
    from sklearn.multiclass import OneVsRestClassifier

    from benchmarks.pipeline.peers import tfidf

    given = table["label"].str.get_dummies("|").to_numpy(bool)
    features = tfidf().fit_transform(table["text"]).astype(np.float32)
    if given.sum(axis=1).max() > 1:
        model = OneVsRestClassifier(LogisticRegression(alpha=0.1, solver="liblinear", dual=True))
        scores = cross_val_predict(model, features, given, cv=KFold(), method="predict_proba")
        lists = [np.flatnonzero(labels).tolist() for labels in given]
        issues = np.argsort(multilabel_classification.get_label_quality_scores(lists, scores))
    else:
        model, labels = LogisticRegression(alpha=0.1, max_iter=300), given.argmax(axis=1)
        scores = cross_val_predict(model, features, labels, cv=StratifiedKFold(), method="predict_proba")
        issues = filter.find_label_issues(
            labels, scores, return_indices_ranked_by="self_confidence", n_jobs=1
        )
    return np.argsort(np.where(given, scores, 1 - scores).min(axis=1)), issues


def error_on_test(flags: argparse.Namespace, name: str, sources: list[Path], output: Path) -> float:
    test = flags.data / name / "test.csv.gz"
    run = pipeline.train(input=sources, test_input=test, output_dir=output, stop_after="evaluate", quiet=True)
    return 100 * (1 - run.metrics["test"]["accuracy"])


def mending(flags: argparse.Namespace) -> None:
    """Test errors, where someone who knows the true labels reads as many suspects as rows were flipped."""
    row("Data", "Rows read", "Flipped", "Mended", "Never flipped")
    for name in MENDED_SETS:
        table, source = with_flips(flags, name)
        suspects, count = reviewed(table, source).suspects.to_pandas(), round(FLIPPED * len(table))
        suspects.loc[: count - 1, "label"] = suspects["text"][:count].map(table.set_index("text")["true"])
        suspects.to_csv(edited := source.with_name("edited.csv"), index=False)
        clean = saved(table.assign(label=table["true"]), source.with_name("clean.csv"))
        inputs = {"flipped": [source], "mended": [source, edited], "clean": [clean]}
        row(
            name,
            count,
            *(error_on_test(flags, name, inputs[kind], source.with_name(kind)) for kind in inputs),
        )


def labelling(flags: argparse.Namespace) -> None:
    """Test errors on banking77, after rounds of to_label.csv and with random rows."""
    table, folder = different_rows(flags.data / "banking77"), flags.work / "review/labelling"
    pool, sources = saved(table.assign(label=""), folder / "pool.csv"), []
    sources.append(saved(table[:FIRST_ROWS], folder / "first.csv"))
    for number in range(ROUNDS):
        settings = {"unlabelled_input": pool, "rows_to_label": ROUND_ROWS, "quiet": True}
        chosen = pipeline.review_labels(input=sources, output_dir=folder / str(number), **settings).to_label
        labelled = chosen.to_pandas().assign(
            label=lambda rows: rows["text"].map(table.set_index("text")["label"])
        )
        labelled.to_csv(path := folder / f"labelled-{number}.csv", index=False)
        sources.append(path)
    rows = FIRST_ROWS + ROUNDS * ROUND_ROWS
    row("Rows", "Chosen", "Test error")
    row(rows, "by review", error_on_test(flags, "banking77", sources, folder / "chosen"))
    for count in (rows, round(1.5 * rows)):
        source = saved(table[:count], folder / f"random-{count}.csv")
        row(count, "at random", error_on_test(flags, "banking77", [source], folder / f"random-{count}"))


def drift(flags: argparse.Namespace) -> None:
    """The share of samples that raise an alarm, in per cent. The run never had the rows that they draw."""
    from pipeline.scoring.drift import compare_profiles
    from serving import Classifier
    from trainer.decisions.answer_profile import AnswerProfile

    shares = [(100, 0), (1_000, 0), (1_000, 0.05), (1_000, 0.1), (1_000, 0.2)]
    row("Data", "Rows", "Foreign texts", *(f"{share:.0%} of {size}" for size, share in shares))
    for name, (rows, other) in DRIFT_SETS.items():
        table, folder, draws = (
            different_rows(flags.data / name),
            flags.work / "review/drift",
            np.random.default_rng(0),
        )
        source = saved(table[:rows], folder / f"{name}.csv")
        pipeline.train(input=source, output_dir=folder / name, publish="always", quiet=True)
        model = Classifier.load(folder / name)
        own, foreign = (
            model.tabulate(each["text"][:5_000])
            for each in (table[rows:], different_rows(flags.data / other))
        )
        alarms = np.zeros((SAMPLES, len(shares)))
        for sample, column in np.ndindex(alarms.shape):
            (size, share), profile = shares[column], AnswerProfile(model.card.classes)
            for answers, count in ((own, size - round(size * share)), (foreign, round(size * share))):
                drawn = draws.choice(len(answers["best"]), count, replace=False)
                profile.add(
                    **{key: answers[key][drawn] for key in ("best", "scores", "reason", "unfamiliarity")}
                )
            alarms[sample, column] = compare_profiles(model.card.profile, profile.counts()).changed
        row(name, rows, other, *(100 * alarms.mean(axis=0)))


if __name__ == "__main__":
    run_part(__doc__, wrong_labels, mending, labelling, drift)
