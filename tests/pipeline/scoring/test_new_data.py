import json
import shutil
import subprocess
import sys

import numpy as np
import pytest

from pipeline.scoring.new_data import evaluate_export
from pipeline.stages.folder import claim
from serving.export.card import CARD_PATH
from tests.serving.toy_models import CLASSES, save_classifier
from trainer.decisions.answer_profile import AnswerProfile
from transforms.common.errors import UserError
from transforms.ingest.data_settings import DataSettings
from transforms.ingest.dataset import Dataset
from transforms.ingest.ingestion import ingest

TABLE = """note,message,label,channel
an unrelated remark,refund please,billing,web
another unrelated remark,where is my parcel,shipping,web
yet another remark here,a late parcel,Shipping,app
the last remark of all,secret invoice,shipping,app
a row that is of no use,hello,,app
"""
# Runs the command, then names the heavy libraries that it loaded.
COMMAND = """
import runpy, sys
try:
    runpy.run_module("pipeline.evaluate", run_name="__main__")
finally:
    print("loaded:", *sorted({"tensorflow", "apache_beam"} & set(sys.modules)))
"""


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    return save_classifier(tmp_path_factory.mktemp("export") / "toy")


@pytest.fixture
def run(export, tmp_path):
    with claim(tmp_path / "tickets"):
        shutil.copytree(export, tmp_path / "tickets/serving/1")
    (tmp_path / "new.csv").write_text(TABLE)
    return tmp_path / "tickets"


def evaluate(run, source=None, **settings):
    return evaluate_export(run, source or run.parent / "new.csv", output_dir=run.parent / "out", **settings)


def remember(run, **config):
    path = run / "serving/1" / CARD_PATH
    path.write_text(json.dumps(json.loads(path.read_text()) | {"config": config}))


def command(*flags):
    return subprocess.run(
        [sys.executable, "-c", COMMAND, *flags], capture_output=True, text=True, timeout=120
    )


def test_the_command_scores_and_reports_without_beam(run, tmp_path):
    folder = tmp_path / "out"
    flags = f"--model={run}", f"--input={tmp_path / 'new.csv'}", f"--output_dir={folder}"
    done = command(*flags, "--slice_column=channel", "--report_texts=false")
    assert (done.returncode, done.stderr) == (0, "")
    assert "Test accuracy 75.0% (" in done.stdout and "majority class: 75.0%" in done.stdout
    assert done.stdout.endswith("loaded: tensorflow\n")
    metrics = json.loads((folder / "metrics.json").read_text())
    assert {each["slice"]: each["accuracy"] for each in metrics["test"]["by_slice"]} == {"web": 1, "app": 0.5}
    assert metrics["evaluated"] == {"version": 1, "rows_trained_on": None}
    assert "75.0%" in (folder / "report.html").read_text()
    assert (folder / "unusable_rows.csv").exists()
    assert not any(b"secret" in path.read_bytes() for path in folder.iterdir())


@pytest.mark.parametrize(("flag", "said"), [("--help", "--slice_column"), ("--input=a.csv", "Give --model")])
def test_help_and_mistakes_answer_before_tensorflow_loads(flag, said):
    done = command(flag)
    assert said in done.stdout + done.stderr and done.stdout.endswith("loaded:\n")


def test_it_tells_of_rows_that_the_model_was_trained_on(run, tmp_path, capsys, monkeypatch):
    trained = [("Refund, please!", "billing"), ("something else", "shipping")]
    (tmp_path / "data").mkdir()
    ingest(DataSettings(input=trained, validation_fraction=0, test_fraction=0), tmp_path / "data", say=print)
    (run / "versions/1").mkdir(parents=True)
    np.save(run / "versions/1/trained_keys.npy", next(Dataset(tmp_path / "data").tables("train"))["key"])
    monkeypatch.chdir(tmp_path)
    evaluation = evaluate_export("tickets", "new.csv")
    assert evaluation.folder.as_posix() == "runs/tickets-v1-on-new"
    assert "trained on 1 of these rows" in capsys.readouterr().out
    page = (evaluation.folder / "report.html").read_text()
    assert "trained on 1 of these texts" in page and "secret" in page


def test_labels_are_read_as_in_training_unless_a_flag_says_otherwise(run):
    remember(run, label_column=["team"], label_map=["1:billing", "2:shipping", "3:"])
    rows = [("refund", "1"), ("parcel", "shipping"), ("hello", "3")]
    table = [{"message": text, "team": team, "label": "other"} for text, team in rows]
    test = evaluate(run, table).metrics["test"]
    assert (test["rows"], test["accuracy"]) == (2, 1)
    assert evaluate(run, table, label_map="").metrics["test"]["accuracy"] == pytest.approx(1 / 3)
    assert evaluate(run, [("refund", "billing")]).metrics["test"]["accuracy"] == 1


@pytest.mark.parametrize(
    "rows",
    [
        ["message", "refund", "a late parcel"],
        ["id,message,channel", "1,refund,web", "2,a late parcel,web"],
        ["message,label", "refund,", "a late parcel,-1"],
        ["message,predicted_label,confidence", "refund,billing,0.9", "a late parcel,shipping,0.9"],
        [
            "message,predicted_label,confidence,abstention_reason",
            "refund,billing,0.9,",
            "a late parcel,,0.4,unsure",
        ],
    ],
)
def test_texts_without_labels_are_checked_for_drift_if_the_export_has_a_record(run, rows):
    (source := run.parent / "texts.csv").write_text("\n".join(rows))
    with pytest.raises(UserError, match="Found no labels .* Train it again"):
        evaluate(run, source)
    assert not (run.parent / "out").exists()
    path, profile = run / "serving/1" / CARD_PATH, AnswerProfile(CLASSES)
    profile.add(best=np.arange(3), scores=np.eye(3), reason=np.full(3, ""), unfamiliarity=np.zeros(3))
    path.write_text(json.dumps(json.loads(path.read_text()) | {"profile": profile.counts()}))
    evaluation = evaluate(run, source)
    drift, page = evaluation.metrics["drift"], (evaluation.folder / "report.html").read_text()
    assert not drift["changed"] and list(drift["now"]["labels"].values()) == [1, 1, 0]
    assert "no more than chance" in page and "<b>other" not in page and "parcel" not in page


@pytest.mark.parametrize("cell", ["billing", '["billing"]', " Billing"])
def test_labels_are_found_under_any_name(run, cell):
    assert evaluate(run, [{"message": "refund", "queue": cell}]).metrics["test"]["accuracy"] == 1


def test_several_labels_a_text(tmp_path):
    model = save_classifier(tmp_path / "toy", multi_label=True)
    rows = [("refund parcel", "billing|shipping"), ("refund", "billing|shipping")]
    assert evaluate(model, rows).metrics["test"]["accuracy"] == 0.5


def test_it_writes_only_to_a_folder_of_its_own(run, tmp_path):
    (run / "metrics.json").write_text("the run's")
    for folder in (run, run / "serving", tmp_path):
        with pytest.raises(UserError, match="--output_dir"):
            evaluate_export(run, tmp_path / "new.csv", output_dir=folder)
    assert (run / "metrics.json").read_text() == "the run's"


@pytest.mark.parametrize(
    ("source", "settings", "message"),
    [
        ("absent.csv", {}, "does not exist"),
        (None, {"slice_column": "country"}, 'no column "country"'),
        (None, {"label_column": "channel"}, "but the model has"),
        (None, {"epochs": 3}, "Unknown setting --epochs"),
    ],
)
def test_a_mistake_is_named(run, source, settings, message):
    with pytest.raises(UserError, match=message):
        evaluate(run, source, **settings)
