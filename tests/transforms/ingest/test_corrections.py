import csv
import json

import numpy as np
import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.examples import review_file, write_csv
from tests.transforms.ingest.ingested import UNSPLIT, Run
from transforms.common.errors import UserError
from transforms.common.settings import Paths
from transforms.sources.review_files import label_cell

ROWS = [
    ("refund please", "billing"),
    ("late parcel", "billing"),
    ("lost parcel", "shipping"),
    ("hi", "other"),
]


def ingested(*files, **values):
    return Run(Paths(map(str, files)), **UNSPLIT | values)


@pytest.fixture
def tickets(tmp_path):
    return write_csv(tmp_path / "tickets.csv", ROWS)


@pytest.fixture
def suspects(tmp_path):
    rows = [
        ("late parcel", "billing", "shipping"),
        ("hi", "other", ""),
        ("lost parcel", "shipping", "shipping"),
    ]
    return review_file(tmp_path / "suspect_labels.csv", rows)


@pytest.fixture
def labelled(tmp_path):
    return review_file(tmp_path / "to_label.csv", [("an invoice", "Billing"), ("skipped", ""), ("too", " ")])


MENDED = [("an invoice", "billing"), ("late parcel", "shipping"), ("lost parcel", "shipping"), ROWS[0]]


def test_edits_overrule_remove_and_add_rows(tickets, suspects, labelled):
    run = ingested(suspects, tickets, labelled, tickets.parent / "tickets.csv")
    assert sorted(set(run.train)) == MENDED
    assert f"{suspects} relabels 1 text and removes 1 text." in run.said
    assert f"{labelled} adds 1 row." in run.said
    places = {row["text"]: (row["file"], row["line"]) for row in run.tables["train"][0].to_pylist()}
    assert places["late parcel"] == (str(tickets), 3) and places["an invoice"] == (str(labelled), 2)


@pytest.mark.parametrize("pattern", ["", "*.csv"])
def test_a_folder_or_a_glob_may_hold_the_files(tickets, suspects, labelled, pattern):
    assert sorted(Run(str(tickets.parent / pattern), **UNSPLIT).train) == MENDED


def test_flags_describe_the_users_file_alone(tmp_path, suspects, labelled):
    rows = [(label, text, f"u{at}", f"2024-01-0{at + 1}") for at, (text, label) in enumerate(ROWS[::-1])]
    own = write_csv(tmp_path / "own.txt", rows, header=None, delimiter="\t", encoding="utf-16-le")
    flags = {"delimiter": "tab", "header": False, "encoding": "utf-16-le", "slice_column": "3"}
    columns = {"text_column": ("2",), "label_column": ("1",), "group_column": "3", "time_column": "4"}
    assert sorted(ingested(own, suspects, labelled, **flags | columns).train) == MENDED


def test_added_rows_never_count_as_the_newest(tmp_path, labelled):
    rows = [(f"text {'x' * day}", ("billing", "other")[day % 2], -day) for day in range(1, 21)]
    own = write_csv(tmp_path / "own.csv", rows, header=("text", "label", "day"))
    run = ingested(own, labelled, time_column="day", test_fraction=0.2)
    assert ("an invoice", "billing") in run.train and len(run.test) == 4


def test_an_edit_changes_only_the_copies_that_had_its_label(tmp_path):
    own = write_csv(
        tmp_path / "own.csv", [("thanks", "a"), ("Thanks!", "b"), ("thanks", "b"), ("thanks", "c")]
    )
    edited = review_file(
        tmp_path / "s.csv", [("thanks", "b", "c"), ("thanks", "a", "a"), ("thanks", "c", "a")]
    )
    assert sorted(ingested(own, edited).train) == [
        ("Thanks!", "c"),
        ("thanks", "a"),
        ("thanks", "a"),
        ("thanks", "c"),
    ]


def test_a_row_that_was_since_changed_or_deleted_stays_so(tickets, tmp_path):
    stale = review_file(tmp_path / "s.csv", [("hi", "billing", "shipping"), ("gone", "billing", "other")])
    run = ingested(tickets, stale)
    assert sorted(run.train) == sorted(ROWS)
    assert any("of 2 edits there, such as that on line 2" in line for line in run.said)


@pytest.mark.parametrize("step", [1, -1])
def test_a_later_review_mends_an_earlier_one_in_any_order(tickets, suspects, labelled, tmp_path, step):
    rows = [("an invoice", "billing", "other"), ("late parcel", "shipping", "other")]
    later = review_file(tmp_path / "later.csv", rows)
    found = ingested(tickets, *[suspects, labelled, later][::step]).train
    assert sorted(found) == [("an invoice", "other"), ("late parcel", "other"), *MENDED[2:]]


def test_a_row_of_the_input_that_awaited_its_label_gets_it(tmp_path, labelled):
    own = write_csv(tmp_path / "own.csv", [*ROWS, ("an invoice", "")])
    assert sorted(ingested(own, labelled).train) == sorted([*ROWS, ("an invoice", "billing")])


def test_labels_go_through_the_label_map_once(tmp_path):
    own = write_csv(tmp_path / "own.csv", [("one", "0"), ("two", "1"), ("three", "1"), ("four", "x")])
    edited = review_file(tmp_path / "s.csv", [("two", "2", "1"), ("four", "x", "0")])
    found = ingested(own, edited, label_map=("0:1", "1:2")).train
    assert sorted(found) == [("four", "1"), ("one", "1"), ("three", "2"), ("two", "1")]


@pytest.mark.parametrize(
    ("header", "cells", "flags"),
    [
        (["tags"], [["a;b"], ["b"], [""], ["a"]], {"label_separator": ";"}),
        (["tags"], [['["a", "b"]'], ['["b"]'], ["[]"], ['["a"]']], {}),
        (["a", "b"], [[1, 1], [0, 1], [0, 0], [1, 0]], {"label_column": ("a", "b")}),
    ],
)
def test_several_labels_a_text_in_any_notation(tmp_path, header, cells, flags):
    rows = [[text, *labels] for text, labels in zip(["both", "second", "none", "first"], cells, strict=True)]
    own, separator = (
        write_csv(tmp_path / "own.csv", rows, ["text", *header]),
        flags.get("label_separator", "|"),
    )
    both, none = label_cell(["b", "a"], separator), label_cell([], separator)
    edited = review_file(
        tmp_path / "s.csv", [("both", both, none), ("none", none, "a"), ("second", "b", both)]
    )
    added = review_file(tmp_path / "t.csv", [("new", both), ("blank", "")])
    found = dict(ingested(own, edited, added, **flags).train)
    assert found == {"both": "", "none": "a", "second": "a|b", "first": "a", "new": "a|b"}


def test_a_label_may_hold_the_separator():
    assert json.loads(label_cell(["a|b", "c"], "|")) == ["a|b", "c"]


def test_the_file_may_come_back_as_a_workbook_with_the_suggestions_accepted(tickets, suspects, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["File", "Line", "Text", "Label", "Score", "Original_label"])
    book.active.append(["tickets.csv", 3, "late parcel", "shipping", 0.9, "billing"])
    book.save(tmp_path / "edited.xlsx")
    assert dict(ingested(tickets, tmp_path / "edited.xlsx").train)["late parcel"] == "shipping"


def test_texts_to_label_can_be_the_whole_input(tmp_path):
    alone = review_file(tmp_path / "t.csv", [*ROWS[1:3], *[(f"blank {'x' * size}", "") for size in range(9)]])
    assert sorted(Run(str(alone), **UNSPLIT).train) == ROWS[1:3]


def test_a_text_too_long_for_a_cell_is_still_mended(tmp_path):
    long = "many words " * 5_000
    edited = review_file(tmp_path / "s.csv", [(long, "billing", "other")])
    assert edited.stat().st_size < 32_767
    own = write_csv(tmp_path / "own.csv", [*ROWS, (long, "billing")])
    assert dict(ingested(own, edited).train)[long] == "other"


def test_a_new_label_is_pointed_out_and_a_broken_one_refused(tickets, tmp_path):
    run = ingested(tickets, review_file(tmp_path / "t.csv", [("new", "biling")]))
    assert any('Only the review has the labels "biling"' in line for line in run.said)
    with pytest.raises(UserError, match=r"s\.csv, line 2: the label is the spreadsheet error #N/A"):
        ingested(tickets, review_file(tmp_path / "s.csv", [("hi", "other", "#N/A")]))


AWKWARD = st.sampled_from(
    ["@united", "=1+1", "007", "'@x", "1/2", "-", '"', "退款", "é", "\n", ",", ";", " a"]
)


@settings(max_examples=25)
@given(st.lists(AWKWARD, min_size=1, max_size=4).map("".join).filter(str.strip))
def test_texts_and_labels_survive_the_round_trip(tmp_path_factory, text):
    folder = tmp_path_factory.mktemp("trip")
    written = review_file(folder / "t.csv", [(text, "007")])
    with written.open(newline="", encoding="utf-8-sig") as file:
        header, row = csv.reader(file)
    assert not row[2].startswith(("@", "=", "-")) and row[3] == "'007"
    saved = write_csv(written, [row], header, delimiter=";")
    assert (text, "007") in ingested(write_csv(folder / "own.csv", ROWS), saved).train


@pytest.mark.parametrize("cross_validate_below", [0, 2000])
def test_picked_rows_are_only_trained_on(tmp_path, cross_validate_below):
    words = np.random.default_rng(0).choice(list("abcdefghijklmnop"), (260, 4, 6))
    rows = [(" ".join(map("".join, text)), "ab"[number % 2]) for number, text in enumerate(words)]
    ordinary, picked = rows[:60], rows[60:]
    awaiting = [(text, "") for text, _ in picked[:20]]
    files = (
        write_csv(tmp_path / "tickets.csv", ordinary + awaiting),
        review_file(tmp_path / "to_label.csv", picked),
    )
    run = Run(Paths(map(str, files)), cross_validate_below=cross_validate_below)
    alone = Run(ordinary, cross_validate_below=cross_validate_below)
    assert (run.validation, run.test) == (alone.validation, alone.test)
    assert sorted(run.train) == sorted(alone.train + picked)
    assert run.summary.fold_rows == alone.summary.fold_rows
    if cross_validate_below:
        assert sorted(run.tables["train"][-1]["text"].to_pylist()) == sorted(dict(picked))
