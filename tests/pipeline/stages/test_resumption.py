"""Runs that are interrupted, damaged or changed."""

import os
import signal

import numpy as np
import pytest

import pipeline
from tests.examples import labelled, weights_of, write_csv
from transforms.common.errors import UserError
from transforms.common.files import read_json

SMALL = {"embedding_size": 8, "maps": 8, "epochs": 3, "batch_size": 20, "stop_after": "train"}
STAGES = ("data", "records", "model", "decision", "evaluation")


def interrupt_after(epoch):
    return lambda ended: ended["epoch"] == epoch and os.kill(os.getpid(), signal.SIGINT)


def test_a_resumed_run_ends_with_the_very_weights_of_an_unbroken_one(tmp_path, capsys):
    settings = SMALL | {"input": write_csv(tmp_path / "train.csv", labelled(120))}
    unbroken = pipeline.train(**settings, output_dir=tmp_path / "unbroken")
    settings |= {"output_dir": tmp_path / "run", "checkpoint_seconds": 1e-6}
    with pytest.raises(KeyboardInterrupt, match="run the same command to go on.*--finish_now"):
        pipeline.train(**settings, on_epoch=interrupt_after(2))

    # With the newest checkpoint cut short, it goes on from the one before.
    older, newest = sorted(tmp_path.glob("run/checkpoints/*/*"))
    newest.write_bytes(newest.read_bytes()[:-100])
    capsys.readouterr()
    resumed = pipeline.train(**settings)
    assert "Going on from step 10." in capsys.readouterr().out and older.stem.endswith("010")
    assert all(map(np.array_equal, weights_of(unbroken.folder), weights_of(resumed.folder), strict=True))
    histories = [read_json(run.folder / "model/history.json") for run in (unbroken, resumed)]
    assert histories[0]["epochs"] == histories[1]["epochs"] and histories[1]["refitted"]
    assert not (tmp_path / "run/checkpoints").exists()


def test_finishing_early_keeps_the_way_open_to_go_on(tmp_path, capsys):
    settings = {"input": labelled(120), "output_dir": tmp_path, "model": "bow", "epochs": 4, "patience": 0}
    settings |= {"batch_size": 32, "stop_after": "evaluate"}
    with pytest.raises(UserError, match="has no checkpoint"):
        pipeline.train(**settings, finish_now=True)
    with pytest.raises(KeyboardInterrupt):
        pipeline.train(**settings, on_epoch=interrupt_after(2))
    early = pipeline.train(**settings, finish_now=True)
    assert early.metrics["train"]["steps"] == 7 and early.metrics["test"]["accuracy"] > 0.9

    pipeline.train(**settings | {"dropout": 0.2, "stop_after": "train"})
    assert "Starting afresh" in capsys.readouterr().out
    assert pipeline.train(**settings).metrics["train"]["steps"] == 12
    assert "Going on from step 7." in capsys.readouterr().out


def test_a_change_redoes_exactly_the_stages_that_depend_on_it(tmp_path):
    thesaurus, stamps = tmp_path / "words.dat", {}
    settings = {"input": tmp_path / "part*.csv", "test_input": labelled(30, seed=9), "model": "bow"}
    settings |= {"output_dir": tmp_path / "run", "epochs": 1, "augment": "thesaurus", "thesaurus": thesaurus}

    def redone(stop_after="evaluate", **changes):
        settings.update(changes)
        pipeline.train(**settings, stop_after=stop_after)
        before = dict(stamps)
        stamps.update({name: (tmp_path / "run" / name / "stage.json").stat().st_mtime_ns for name in STAGES})
        return [name for name in STAGES if stamps[name] != before.get(name)]

    write_csv(tmp_path / "part1.csv", labelled(60))
    thesaurus.write_text("UTF-8\nbig|1\n(adj)|large\n")
    assert redone() == list(STAGES)
    assert redone(checkpoint_seconds=5, report_texts=False) == []
    assert redone(target_precision=0.9) == ["decision", "evaluation"]
    assert redone(test_input=labelled(30, seed=8)) == ["data", "evaluation"]
    assert redone("train", dropout=0.2) == ["model"]
    thesaurus.write_text("UTF-8\nbig|1\n(adj)|great\n")
    assert redone("transform") == ["records"]
    write_csv(tmp_path / "part2.csv", labelled(30, seed=1))
    assert redone("transform") == ["data", "records"]
    write_csv(tmp_path / "part2.csv", [(text.title(), label) for text, label in labelled(30, seed=1)])
    assert redone("transform") == ["data", "records"]
    assert not (tmp_path / "run/metrics.json").exists() and not (tmp_path / "run/report.html").exists()
