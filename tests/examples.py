"""Small made-up data for the tests that train."""

import csv
import random

import numpy as np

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


def write_csv(path, rows):
    with open(path, "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("text", "label"), *rows])
    return path


def weights_of(run_folder):
    with np.load(f"{run_folder}/model/weights.npz") as stored:
        return list(stored.values())
