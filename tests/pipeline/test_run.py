"""The command, as a user types it."""

import gzip
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import pipeline
from pipeline import run as run_command
from serving import Classifier
from serving.server import running
from tests.examples import labelled, write_csv
from transforms import command
from transforms.files import read_json

ROOT = Path(__file__).parents[2]


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], cwd=ROOT, capture_output=True, text=True, check=True)


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sample")
    return folder, python("-m", "pipeline.run", "--runner=DirectRunner", f"--output_dir={folder}")


def test_the_bare_command_trains_on_the_sample_without_noise(sample):
    folder, done = sample
    metrics = read_json(folder / "metrics.json")
    assert done.stderr == ""
    assert "majority class" in done.stdout and "python -m serving.predict" in done.stdout
    assert metrics["model"] == "hybrid" and len(metrics["classes"]) == 6
    assert metrics["test"]["accuracy"] > 0.75 and metrics["test"]["macro_f1"] > 0.75
    assert metrics["train"]["rows"] > 800 and metrics["train"]["examples_per_second"] > 0
    assert '"thesaurus"' in (folder / "config.toml").read_text()


def test_the_server_answers_with_its_labels(sample):
    texts = ["my parcel has not arrived", "i was chargd twice on my crad"]
    with running(model_base_path=sample[0] / "serving", model_name="m", rest_api_port=0) as server:
        url = server.model_url
        predicted = httpx.post(f"{url}:predict", json={"instances": texts}, trust_env=False).json()
        classified = httpx.post(
            f"{url}:classify",
            json={"signature_name": "classify", "examples": [{"text": texts[0]}]},
            trust_env=False,
        ).json()
    assert [row["label"] for row in predicted["predictions"]] == ["delivery", "billing"]
    assert max(classified["results"][0], key=lambda pair: pair[1])[0] == "delivery"


def test_tensorboard_has_losses_rates_throughput_and_the_confusion_matrix(sample):
    [logs] = (sample[0] / "tensorboard").iterdir()
    tags = set(EventAccumulator(str(logs)).Reload().Tags()["tensors"])
    assert tags >= {"training/loss", "training/learning_rate", "training/examples_per_second"}
    assert tags >= {"validation/loss", "test/confusion_matrix"}


def test_an_export_holds_no_training_word_and_no_path(sample):
    stored = b"".join(file.read_bytes() for file in (sample[0] / "serving").rglob("*") if file.is_file())
    assert (
        b"parcel" not in stored and str(sample[0]).encode() not in stored and str(ROOT).encode() not in stored
    )


def test_prediction_never_imports_beam_and_help_never_imports_tensorflow(sample):
    def imports(*arguments):
        return python("-X", "importtime", "-m", *arguments).stderr

    assert "apache_beam" not in imports("serving.predict", f"--model={sample[0]}", "a text")
    assert "tensorflow" not in imports("pipeline.run", "--help")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--input=absent.csv"], "absent.csv"),
        (["--label_column=topic"], "topic"),
        (["--input=one.csv"], "two or more"),
        (["--epoch=3"], "Did you mean --epochs?"),
        (["--epochs=0"], "--epochs=0 is not valid"),
        (["--model=bert"], "choose from"),
        (["--runner=Nope"], "--runner=Nope"),
        (["stray"], "stray"),
        (["--config=one.csv"], "--config=one.csv"),
        (["--model=char_cnn_small", "--length=50"], "needs 123"),
        (["--model=bow", "--pretrained=one.csv"], "does not use --pretrained"),
        (["--model=bow", "--l2=0.1"], "does not use --l2"),
        (["--thesaurus=one.csv"], "only with --augment"),
        (["--label=topic"], "Unknown setting --label"),
        (["--widths="], "--widths"),
        (["--validation_input=test.csv", "--test_input=test.csv"], "Leave out --validation_input"),
        (["--pretrained=absent.vec"], "no file absent.vec"),
        (["--augment=thesaurus", "--thesaurus=absent.dat"], "no file absent.dat"),
        (["--target_precision=95"], "needs a fraction"),
        (["--target_precision=fish:0.9"], "'fish'"),
        (["--model=lstm", "--embeddings=one_hot"], "text_cnn alone"),
        (["--output_dir=."], "not a Charwise run"),
    ],
)
def test_bad_input_gives_one_line_before_any_training(tmp_path, monkeypatch, capsys, flags, message):
    monkeypatch.chdir(tmp_path)
    write_csv("train.csv", labelled(60)), write_csv("one.csv", labelled(20, topics=["tool"]))
    write_csv("test.csv", labelled(9, seed=1))
    monkeypatch.setattr(sys, "argv", ["run", "--input=train.csv", *flags])
    with pytest.raises(SystemExit) as stop:
        command.run(run_command.main)
    [line] = capsys.readouterr().err.splitlines()
    assert stop.value.code == 2 and message in line
    assert not list(tmp_path.glob("**/records"))


def test_a_named_recipe_reads_the_papers_files_as_its_code_did(tmp_path):
    lines = [f'"{row % 4 + 1}","title {row}","body\\n{row}"\n' for row in range(40)]
    for name, part in (("train", lines[:32]), ("test", lines[32:])):
        (tmp_path / f"{name}.csv.gz").write_bytes(gzip.compress("".join(part).encode()))
    files = {"input": tmp_path / "train.csv.gz", "test_input": tmp_path / "test.csv.gz"}
    run = pipeline.train(
        **files,
        recipe="paper_ag_news",
        max_steps=2,
        batch_size=4,
        output_dir=tmp_path / "run",
        beam_options=["--job_name=x"],
    )
    config, card = run.config, Classifier.load(run.folder).card
    assert (config.model, config.length, config.keep, config.alphabet) == (
        "char_cnn_small",
        1014,
        "end",
        "paper",
    )
    assert (config.optimizer, config.sampling, config.steps_per_epoch) == ("sgd", "balanced", 5000)
    assert card.paper_fields and card.text_columns == ["column_2", "column_3"]
    assert run.metrics["train"]["rows"] == 32
