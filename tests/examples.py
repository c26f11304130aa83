"""Small made-up data for the tests that train."""

import csv
import random

import numpy as np
import pyarrow as pa

from transforms.sources.review_files import write_review_file

KEYWORDS = {
    "fruit": ["apple", "banana", "cherry", "mango"],
    "tool": ["hammer", "wrench", "pliers", "chisel"],
    "beast": ["tiger", "zebra", "otter", "walrus"],
}
FILLERS = ["the", "some", "very", "old", "new", "over", "there", "with", "and", "big", "small", "was"]


def text_about(topics, draws):
    words = draws.choices(FILLERS, k=draws.randint(3, 6))
    words += [word for topic in topics for word in draws.choices(KEYWORDS[topic], k=2)]
    draws.shuffle(words)
    return " ".join(words)


def labelled(rows, seed=0, topics=tuple(KEYWORDS)):
    """(text, label) pairs, sorted by label."""
    draws = random.Random(seed)
    return [(text_about([topic], draws), topic) for topic in topics for _ in range(rows // len(topics))]


def write_csv(path, rows, header=("text", "label"), **options):
    with open(path, "w", newline="", encoding=options.pop("encoding", "utf-8")) as file:
        csv.writer(file, **options).writerows([*filter(None, [header]), *rows])
    return path


def weights_of(run_folder):
    with np.load(f"{run_folder}/model/weights.npz") as stored:
        return list(stored.values())


def review_file(path, rows):
    """Rows are (text, label) for texts to label, and (text, original label, label) for suspects."""
    columns = {"file": "tickets.csv", "line": 2, "suggested_label": "other", "score": 0.5}
    names = ("text", "original_label", "label") if len(rows[0]) == 3 else ("text", "label")
    table = pa.Table.from_pylist([columns | dict(zip(names, row, strict=True)) for row in rows])
    write_review_file(path, table, 0)
    return path
