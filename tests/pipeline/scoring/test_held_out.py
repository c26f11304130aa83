import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.scoring import held_out
from tests.pipeline.keyword_model import KeywordModel
from transforms.common.batching import BATCH_BYTES

CLASSES = ["apple", "hammer", "tiger"]
ROWS = st.tuples(
    st.lists(st.sampled_from([*CLASSES, "and", "退款"]), min_size=1, max_size=9).map(" ".join),
    st.sampled_from([*CLASSES, "unseen"]),
    st.sampled_from(["", "web", "app"]),
)


def mistakes_in(folder):
    return json.loads((folder / "mistakes.json").read_text())


@settings(max_examples=20)
@given(st.lists(ROWS, max_size=40))
def test_every_breakdown_adds_up_to_the_rows_that_were_right(tmp_path_factory, rows):
    rows, folder, model = (
        [*rows, ("tiger", "tiger", "web")],
        tmp_path_factory.mktemp("data"),
        KeywordModel(CLASSES),
    )
    test = model.assess(rows, folder)
    best = model([text for text, *_ in rows]).best
    right = [CLASSES[guess] == label for guess, (_, label, _) in zip(best, rows, strict=True)]
    assert np.load(folder / "right.npy").tolist() == right
    for groups in (test["by_length"], test["by_slice"], test["reliability"]):
        assert sum(group["rows"] for group in groups) == len(rows)
        assert sum(group["rows"] * group["accuracy"] for group in groups) == pytest.approx(sum(right))
    for group in test["by_length"]:
        assert group["rows"] == sum(group["low"] <= len(text) <= group["high"] for text, *_ in rows)
    assert np.trace(test["confusion"]) == sum(right)
    assert sum(pair["rows"] for pair in test["most_confused"]) == right.count(False)
    assert list(test["precision_by_coverage"][0].values()) == [0, 1, test["accuracy"], test["accuracy"]]
    assert test["accepted_recall"] == pytest.approx(test["coverage"] * test["accepted_precision"])
    assert test["typo_errors"]["0"] == pytest.approx(1 - test["accuracy"])
    assert not any(right[mistake["row"]] for mistake in mistakes_in(folder))


def test_mistakes_come_surest_first_each_text_once_with_the_words_to_blame(tmp_path):
    rows = [("secret apple", "apple"), ("one tiger", "apple"), ("apple apple apple", "unseen")]
    test = KeywordModel(CLASSES).assess(rows + [("a tiger tiger secret", "hammer")] * 600, tmp_path)
    surest, other = mistakes_in(tmp_path)
    assert (surest["row"], surest["actual"], surest["predicted"], other["row"]) == (3, ["hammer"], "tiger", 1)
    assert (surest["line"], other["line"], surest["accepted"]) == (4, 2, True)
    assert "".join(piece for piece, _ in surest["pieces"]) == "a tiger tiger secret"
    assert {piece for piece, strength in surest["pieces"] if strength > 0} == {"tiger"}
    assert "secret" not in json.dumps(test) and test["by_slice"] == []


def test_typos_are_the_same_for_every_model_and_drawn_from_all_of_a_sorted_file(tmp_path):
    rows = [(f"{'apple' if row < 9000 else 'hammer'} {row}", "apple") for row in range(12_000)]
    models = [KeywordModel(CLASSES), KeywordModel(CLASSES)]
    first, second = (
        model.assess(rows, tmp_path / str(scale), batch_scale=scale)
        for model, scale in zip(models, (1, 8), strict=True)
    )
    assert first["typo_rows"] == held_out.TYPO_ROWS
    assert list(first["typo_errors"]) == ["0", "0.05", "0.1", "0.2"]
    assert first["typo_errors"]["0"] == pytest.approx(0.25, abs=0.03)
    assert first["typo_errors"] == second["typo_errors"]
    assert sum(models[0].calls, []) == sum(models[1].calls, [])
    costly = KeywordModel(CLASSES).assess(rows, tmp_path / "costly", costly=True)
    assert costly["typo_errors"] == {rate: first["typo_errors"][rate] for rate in ("0", "0.1")}


def test_typos_raise_the_error(tmp_path):
    errors = KeywordModel(CLASSES).assess([("hammer", "hammer")] * 400, tmp_path)["typo_errors"]
    assert 0 == errors["0"] < errors["0.05"] < errors["0.1"] < errors["0.2"]


def test_long_documents_cost_little_more_than_one_pass(tmp_path):
    rows, model = [(f"{row} " + "tiger " * 17_000, "apple") for row in range(30)], KeywordModel(CLASSES)
    test = model.assess(rows, tmp_path)
    assert test["typo_rows"] == 30 and all(mistake["cut"] for mistake in mistakes_in(tmp_path))
    assert sum(len(text) for call in model.calls for text in call) < 1.4 * sum(len(text) for text, _ in rows)
    assert all(len(call) == 1 or sum(map(len, call)) <= BATCH_BYTES for call in model.calls)


def test_a_thousand_classes_and_endless_slices_stay_small(tmp_path, monkeypatch):
    monkeypatch.setattr(held_out, "_COUNTED_GROUPS", 100)
    classes = [f"class{number:03}" for number in range(1000)]
    rows = [(classes[row // 2], classes[row], "common" if row % 2 else f"id{row}") for row in range(1000)]
    test = KeywordModel(classes).assess(rows, tmp_path)
    assert test["confusion"] is None and len(test["most_confused"]) == 30
    largest, *_, others = test["by_slice"]
    assert (largest["slice"], largest["rows"], others["slice"], others["rows"]) == ("common", 500, None, 471)
    assert len(json.dumps(test, indent=2)) < 200_000


def test_with_several_labels_a_row_is_right_only_if_all_are(tmp_path):
    rows = [
        ("apple tiger", "apple|tiger"),
        ("apple", "apple|tiger"),
        ("apple tiger too", "apple"),
        ("no", ""),
    ]
    test = KeywordModel(CLASSES, multi_label=True).assess(rows, tmp_path)
    assert np.load(tmp_path / "right.npy").tolist() == [True, False, False, True]
    assert [(mistake["row"], mistake["predicted"]) for mistake in mistakes_in(tmp_path)] == [(2, "tiger")]
    assert test["confusion"] is None and test["most_confused"] == []
    # The model's own threshold is 0.5, so that point of the curve is what it serves.
    [point] = [point for point in test["precision_by_coverage"] if point["threshold"] == 0.5]
    served = [test[name] for name in ("coverage", "accepted_precision", "accepted_recall")]
    assert list(point.values())[1:] == served == [3 / 4, 4 / 5, 4 / 5]
    assert (test["majority_accuracy"], test["majority_micro_f1"]) == (2 / 4, 10 / 13)
