import csv
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from serving.export.card import CARD_PATH
from serving.predict import main, predict_file
from transforms.common.errors import UserError

ROOT = Path(__file__).parents[2]


@pytest.fixture
def predict_csv(toy_run, tmp_path):
    def predict_csv(content, *, model=toy_run, **settings):
        source, output = tmp_path / "in.csv", tmp_path / "out.csv"
        source.write_text(content)
        count = predict_file(model=model, input=source, output=output, **settings)
        with output.open(newline="") as stream:
            rows = list(csv.DictReader(stream))
        assert len(rows) == count
        return rows

    return predict_csv


@pytest.fixture
def command(toy_run, monkeypatch, capsys):
    def command(*arguments, terminal=False):
        monkeypatch.setattr(sys, "argv", ["predict", f"--model={toy_run}", *arguments])
        monkeypatch.setattr(sys.stdout, "isatty", lambda: terminal)
        monkeypatch.setenv("TERM", "xterm")
        monkeypatch.delenv("NO_COLOR", raising=False)
        main()
        return capsys.readouterr().out

    return command


def with_text_columns(run, folder, columns):
    export = shutil.copytree(run / "serving" / "1", folder / "1")
    card = json.loads((export / CARD_PATH).read_text())
    (export / CARD_PATH).write_text(json.dumps({**card, "text_columns": columns}))
    return export


def python(*arguments, **options):
    command = [sys.executable, "-X", "importtime", *arguments]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=120, **options)
    return result, {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}


def test_every_row_keeps_its_columns_and_gains_an_answer(predict_csv):
    rows = predict_csv("id,Message,text\n007,refund,parcel\n008,,parcel\n009,=late parcel,x\n")
    assert list(rows[0]) == ["id", "Message", "text", "predicted_label", "confidence", "abstention_reason"]
    assert [(row["id"], row["predicted_label"], row["abstention_reason"]) for row in rows] == [
        ("007", "billing", ""),
        ("008", "", "unsure"),
        ("009", "shipping", ""),
    ]
    assert float(rows[1]["confidence"]) == pytest.approx(1 / 3, abs=1e-6)
    assert rows[2]["Message"] == "'=late parcel"


def test_the_text_may_stand_in_another_column(predict_csv):
    assert predict_csv("id,text\n1,parcel\n")[0]["predicted_label"] == "shipping"
    assert (
        predict_csv("message,note\nrefund,parcel\n", text_column="note")[0]["predicted_label"] == "shipping"
    )
    assert predict_csv("id,message\n") == []


def test_the_columns_of_training_are_joined_and_required(predict_csv, toy_run, tmp_path):
    model = with_text_columns(toy_run, tmp_path, ["subject", "body"])
    rows = predict_csv("body,subject\nparcel,x\nx,refund\n", model=model)
    assert [row["predicted_label"] for row in rows] == ["shipping", "billing"]
    with pytest.raises(UserError, match="subject"):
        predict_csv("id,body\n1,parcel\n", model=model)


def test_the_card_tells_a_lone_header_from_a_text(predict_csv, toy_run, tmp_path):
    model = with_text_columns(toy_run, tmp_path, ["complaint"])
    assert [row["complaint"] for row in predict_csv("complaint\nrefund\n", model=model)] == ["refund"]


def test_several_labels_top_k_and_explanations(predict_csv, toy_multi_label_run):
    [row] = predict_csv("message\ninvoice parcel\n", model=toy_multi_label_run, top_k=99, explain=True)
    assert row["predicted_label"] == "shipping|billing"
    assert (row["label_1"], row["score_1"]) == ("shipping", row["confidence"])
    assert "label_3" in row and "label_4" not in row
    assert json.loads(row["explanation"])["words"][1] == {
        "text": "parcel",
        "start": 8,
        "end": 14,
        "weight": 4,
    }


def test_many_rows_stay_in_order(toy_run, tmp_path):
    texts = ["refund", "parcel", "parcel"] * 4000
    source = tmp_path / "in.jsonl"
    source.write_text("".join(json.dumps({"message": text}) + "\n" for text in texts))
    predict_file(model=toy_run, input=source, output=tmp_path / "out.parquet")
    labels = pq.read_table(tmp_path / "out.parquet")["predicted_label"].to_pylist()
    assert labels == ["billing", "shipping", "shipping"] * 4000
    with pytest.raises(UserError, match="is the input"):
        predict_file(model=toy_run, input=source, output=source)


def test_the_reading_and_the_cut_texts_are_reported(predict_csv, toy_run, tmp_path, capsys):
    export = shutil.copytree(toy_run / "serving" / "1", tmp_path / "1")
    card = json.loads((export / CARD_PATH).read_text())
    (export / CARD_PATH).write_text(json.dumps({**card, "config": {"length": 18}}))
    rows = predict_csv("T-1,please refund the lamp\nT-2,where is my parcel\n", model=export)
    assert [row["predicted_label"] for row in rows] == ["billing", "shipping"]
    said = capsys.readouterr().err
    assert "Found no header" in said and 'texts from "column_2"' in said and "cut 1 text." in said


def test_repeated_inputs_are_all_answered(command, tmp_path):
    for name in ("refund", "parcel"):
        (tmp_path / f"{name}.csv").write_text(f"message\n{name}\n")
    rows = command(f"--input={tmp_path}/refund.csv", f"--input={tmp_path}/parcel.csv").splitlines()
    assert [row["predicted_label"] for row in csv.DictReader(rows)] == ["billing", "shipping"]


def test_a_text_that_names_a_file_gets_a_hint(toy_run, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["predict", f"--model={toy_run}", __file__])
    main()
    assert "give --input=" in capsys.readouterr().err


def test_texts_on_the_command_line(command):
    assert command("refund", "--explain", "nothing", "--top_k=2").splitlines() == [
        "billing\t0.965\trefund",
        "  0.965  billing",
        "  0.018  shipping",
        *command("refund", "--explain").splitlines()[1:],
        "(not sure)\t0.333\tnothing",
        "  0.333  billing",
        "  0.333  shipping",
        "  for billing: no one word",
    ]


def test_a_terminal_gets_our_colours_and_none_of_a_text(command, tmp_path):
    source = tmp_path / "in.jsonl"
    source.write_text(json.dumps({"message": "refund \x1b[2J \u202e"}))
    shown = command(f"--input={source}", "--explain", terminal=True)
    assert "mrefund\x1b[0m \\x1b[2J \\u202e\n" in shown


def test_standard_input_needs_neither_beam_nor_the_trainer(toy_run):
    result, modules = python("-m", "serving.predict", f"--model={toy_run}", input="refund\n\nparcel\n")
    assert [row["predicted_label"] for row in csv.DictReader(result.stdout.splitlines())] == [
        "billing",
        "",
        "shipping",
    ]
    assert not modules & {"apache_beam", "trainer"}


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        (["serving.predict", "--help"], 0),
        (["serving.predict", "--model=missing", "a text"], 2),
        (["serving.predict", "--model=missing", "--top_k=0", "a text"], 2),
        (["serving.server", "--help"], 0),
        (["serving.server", "--model_base_path=missing"], 2),
        (["serving.server", "--port=8500"], 2),
    ],
)
def test_help_and_mistakes_come_before_heavy_imports(arguments, status):
    result, modules = python("-m", *arguments)
    assert result.returncode == status
    assert "Traceback" not in result.stderr
    assert not modules & {"tensorflow", "numpy", "pyarrow"}
