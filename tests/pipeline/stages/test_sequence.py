"""Runs from Python: kinds of data, re-runs, versions and the gate."""

import random

import numpy as np
import pytest

import pipeline
from pipeline.stages.folder import claim
from serving import Classifier
from serving.export.card import ModelCard
from serving.export.check import ExportCheck
from serving.export.signatures import export
from tests.examples import FILLERS, KEYWORDS, labelled, text_about, weights_of, write_csv
from tests.predictors import without_limits
from tests.transforms.encodings.test_vectors import write_model
from trainer.decisions import calibration
from trainer.model import Blueprint, Model
from trainer.training_settings import NetworkSettings
from transforms.common.errors import UserError
from transforms.common.files import read_json
from transforms.encodings.encoding_settings import EncodingSettings


def train(tmp_path, rows, **settings):
    source = write_csv(tmp_path / "train.csv", rows)
    return pipeline.train(
        **{"input": source, "output_dir": tmp_path / "run", "model": "bow_tfidf", "epochs": 15} | settings
    )


def test_multi_label_data_with_pretrained_word_pieces(tmp_path):
    draws = random.Random(0)
    topics = [draws.sample(list(KEYWORDS), draws.randint(0, 2)) for _ in range(400)]
    rows = [(text_about(each, draws), ";".join(each)) for each in topics]
    pieces = write_model(tmp_path / "pieces", ["[UNK]", *FILLERS, *sum(KEYWORDS.values(), [])])
    run = train(tmp_path, rows, model="auto", label_separator=";", pretrained=pieces, epochs=5, refit=False)
    classifier = Classifier.load(run.folder)
    answers = classifier.predict(["the apple hammer was big mango chisel", "some very old new"])
    assert [sorted(answer.accepted) for answer in answers] == [["fruit", "tool"], []]
    assert run.metrics["test"]["macro_f1"] > 0.95 and classifier.card.label_separator == ";"


@pytest.mark.parametrize("weights", ["none", "balanced"])
def test_one_per_cent_of_positives_are_found(tmp_path, weights):
    rows = labelled(2970, topics=["fruit"]) + labelled(30, topics=["tool"])
    run = train(tmp_path, rows, class_weights=weights, epochs=3, stop_after="evaluate")
    assert run.metrics["metric"] == "macro_f1" and run.metrics["test"]["by_class"]["tool"]["recall"] == 1


def test_a_precision_target_trades_coverage(tmp_path, capsys):
    draws = random.Random(0)
    unclear = [(text_about([], draws), draws.choice(list(KEYWORDS))) for _ in range(900)]
    test = train(
        tmp_path, labelled(1200) + unclear, target_precision=0.95, epochs=4, stop_after="evaluate"
    ).metrics["test"]
    assert test["accuracy"] < 0.8 and test["accepted_precision"] > 0.92 and 0.45 < test["coverage"] < 0.7
    assert f"It answers {test['coverage']:.1%}" in capsys.readouterr().out


def test_the_end_of_a_long_document_counts(tmp_path):
    rows = [("and so on " * 500 + text, label) for text, label in labelled(90)]
    run = train(tmp_path, rows, stop_after="evaluate")
    assert run.config.length > 5000 and run.metrics["test"]["accuracy"] == 1


def test_folds_test_every_row_once_and_publish_a_model(tmp_path):
    run = train(tmp_path, labelled(90), folds=3)
    assert run.metrics["test"]["rows"] == 90 and len(run.metrics["test"]["fold_accuracies"]) == 3
    assert Classifier.load(run.folder).card.scores["accuracy"] == run.metrics["test"]["accuracy"] > 0.9

    # That version has seen every row, so the gate goes by the scores on record.
    rows = [(text, list(KEYWORDS)[row % 3]) for row, (text, _) in enumerate(labelled(90))]
    assert train(tmp_path, rows).version is None


def test_the_written_config_repeats_the_run(tmp_path):
    first = train(tmp_path, labelled(90), augment="typos", epochs=2, stop_after="train")
    again = pipeline.train(first.folder / "config.toml", output_dir=tmp_path / "again", stop_after="train")
    assert all(map(np.array_equal, weights_of(first.folder), weights_of(again.folder), strict=True))
    with pytest.raises(UserError, match="--model cannot change"):
        pipeline.train(first.folder / "config.toml", model="bow")


def test_data_from_memory_is_never_swapped_for_the_sample(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    pipeline.train(input=labelled(60), output_dir="~/run", stop_after="audit")
    with pytest.raises(UserError, match="from memory"):
        pipeline.train(tmp_path / "run/config.toml")


def test_validation_rows_that_are_test_texts_are_left_out(tmp_path):
    held_out = labelled(30, seed=1)
    run = train(
        tmp_path, labelled(60), validation_input=held_out, test_input=held_out[::3], stop_after="audit"
    )
    assert read_json(run.folder / "audit.json")["rows"] == {"train": 60, "validation": 20, "test": 10}


def test_two_runs_cannot_share_a_folder(tmp_path):
    with claim(tmp_path / "run"), pytest.raises(UserError, match="Another run"):
        train(tmp_path, labelled(60))


def test_a_loss_that_blows_up_stops_the_run(tmp_path):
    with pytest.raises(UserError, match="Lower --learning_rate"):
        train(tmp_path, labelled(60), model="text_cnn", optimizer="sgd", learning_rate=1e12)
    assert not (tmp_path / "run/model").exists()


def test_the_check_catches_an_export_that_differs(tmp_path):
    blueprint = Blueprint(
        name="bow",
        classes=["a", "b"],
        multi_label=False,
        encoding=EncodingSettings(length=9),
        network=NetworkSettings(),
        fitted={"ngrams": np.arange(3)},
    )
    decision = calibration.Decision(
        head_weights=[1.0], bias=[0.0, 0.0], priority=[1.0, 1.0], thresholds=[0.0, 0.0]
    )
    predictor = without_limits(Model(blueprint), decision)
    with ExportCheck() as check, pytest.raises(UserError, match="scores that differ"):
        export(predictor, ModelCard(model="bow", classes=["a", "b"]), tmp_path / "model")
        predictor.model.network.bias.assign([0.0, 0.1])
        check.verify(tmp_path / "model", predictor, ["a text"])
