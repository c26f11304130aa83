"""Small data is cross-validated, and the published model learns from every row."""

import random

import pyarrow as pa
import pytest

import pipeline
from serving import Classifier
from tests.examples import KEYWORDS, labelled, review_file, write_csv
from transforms.ingest.dataset import Dataset

QUICK = {"model": "bow_tfidf", "cross_validate_below": 1_000, "epochs": 20}


def test_the_folds_score_rows_that_they_did_not_learn_and_the_model_learns_all(tmp_path, capsys):
    draws = random.Random(0)
    words = ["".join(draws.choices("bcdfghjklmnpqrstvwxz", k=7)) for _ in range(120)]
    rows = [(word, draws.choice(list(KEYWORDS))) for word in words]  # Nothing here can be generalised.
    run = pipeline.train(input=rows, output_dir=tmp_path, min_texts=1, **QUICK)
    test = run.metrics["test"]
    assert test["rows"] == 120 and len(test["fold_accuracies"]) == 4 and test["accuracy"] < 0.5
    assert "4-fold cross-validated accuracy" in (said := capsys.readouterr().out) and "95% interval" in said
    answers = Classifier.load(tmp_path).predict(words)
    assert sum(answer.label == label for answer, (_, label) in zip(answers, rows, strict=True)) > 70


def test_the_gate_judges_by_the_folds_and_a_test_file_stays_apart(tmp_path, capsys):
    assert pipeline.train(input=labelled(90), output_dir=tmp_path, **QUICK).version == 1
    run = pipeline.train(input=labelled(90) + labelled(60, seed=1), output_dir=tmp_path, **QUICK)
    assert run.version == 2 and "on 60 rows that neither has seen" in capsys.readouterr().out

    held_out = labelled(90)[::3]
    run = pipeline.train(
        input=labelled(90), test_input=held_out, output_dir=tmp_path, stop_after="evaluate", **QUICK
    )
    assert run.metrics["train"]["rows"] == 60 and "fold_accuracies" not in run.metrics["test"]


def test_rows_that_a_review_picked_are_learnt_and_never_scored(tmp_path):
    draws, files = random.Random(0), [write_csv(tmp_path / "tickets.csv", labelled(90))]
    before = pipeline.train(input=files, output_dir=tmp_path / "run", min_texts=1, **QUICK)
    hard = [("".join(draws.choices("bcdfghjklm", k=9)), draws.choice(list(KEYWORDS))) for _ in range(60)]
    files.append(review_file(tmp_path / "to_label.csv", hard))
    run = pipeline.train(input=files, output_dir=tmp_path / "run", min_texts=1, **QUICK)
    assert (run.version, run.metrics["train"]["rows"], run.metrics["test"]["rows"]) == (2, 150, 90)
    assert run.metrics["test"]["accuracy"] > before.metrics["test"]["accuracy"] - 0.05
    answers = Classifier.load(run.folder).predict([text for text, _ in hard])
    assert sum(answer.label == label for answer, (_, label) in zip(answers, hard, strict=True)) > 40


@pytest.mark.parametrize(("settings", "folds"), [({}, 4), ({"test_fraction": 0.2}, 0), ({"model": "bow"}, 0)])
def test_folds_are_alike_and_keep_repeats_together(tmp_path, settings, folds):
    pipeline.train(input=labelled(120) * 2, output_dir=tmp_path, stop_after="ingest", **settings)
    dataset = Dataset(tmp_path / "data")
    assert dataset.summary.folds == folds
    if folds:
        tables = list(dataset.tables("train"))
        assert sum(len(table["key"].unique()) for table in tables) == len(
            pa.concat_tables(tables)["key"].unique()
        )
        assert all(table["labels"].to_pylist().count([0]) == 20 for table in tables)
