"""Settings that follow the data: its size, lengths and script. Never its name, and never the clock."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow.compute as pc

from pipeline.config import Config, resolve
from trainer.models.table import MODELS, Values
from transforms.dataset import Dataset
from transforms.encoding_settings import LONGEST_LENGTH

_BATCH_CHARACTERS = 256_000  # Bounds the memory of a step.
_LARGE_CHARACTERS = 5_000_000
_FEW_ROWS, _HUGE_ROWS = 2_000, 200_000
_LINEAR_WEIGHTS = 1_500_000  # In each of the hybrid's two tables; keeps its export small.


@dataclass(frozen=True, kw_only=True)
class Profile:
    rows: int
    classes: int
    mean_length: float
    long_length: float  # That 99% of the texts stay within.
    unspaced: bool  # Mostly in a script such as Chinese, where a character is a word.


def profile(dataset: Dataset) -> Profile:
    texts = next(dataset.tables("train"))["text"]  # A shard is a random sample.
    lengths = pc.utf8_length(texts).to_numpy()
    ideographs = pc.sum(pc.count_substring_regex(texts[:1000], r"[\p{Han}\p{Hiragana}\p{Katakana}]")).as_py()
    return Profile(
        rows=dataset.summary.rows["train"],
        classes=len(dataset.summary.classes),
        mean_length=float(lengths.mean()),
        long_length=float(np.percentile(lengths, 99)),
        unspaced=ideographs > lengths[:1000].sum() / 2,
    )


def fit_to_data(given: Values, data: Profile) -> tuple[Config, list[str]]:
    """The final config, and what `auto` chose and why. A setting that the user gave always stands."""
    config, chosen, reasons = resolve(given), dict[str, Any](), list[str]()
    if config.model == "hybrid":
        chosen, reasons = _hybrid_settings(data)
    length = config.length or min(
        max(4 * math.ceil(data.long_length) * (4 if config.romanize else 1), 2_000), LONGEST_LENGTH
    )
    config = resolve(given, chosen)
    batch_size = min(config.batch_size, max(_BATCH_CHARACTERS // math.ceil(min(data.mean_length, length)), 4))
    steps = config.steps_per_epoch or math.ceil(data.rows / batch_size)
    epochs = max(config.epochs, min(math.ceil(MODELS[config.model].fewest_steps / steps), 100))
    patience = config.patience and max(config.patience, epochs // 3)  # Short epochs are noisy.
    chosen |= {"batch_size": batch_size, "epochs": epochs, "patience": patience}
    return resolve(given | {"length": length}, chosen), reasons if given.get(
        "model", "auto"
    ) == "auto" else []


def _hybrid_settings(data: Profile) -> tuple[Values, list[str]]:
    chosen: Values = {"vocabulary_size": min(max(_LINEAR_WEIGHTS // data.classes, 100_000), 300_000)}
    reasons = [
        "auto chose hybrid: a linear model and a ConvNet, weighed against each other on validation rows."
    ]
    if data.rows * data.mean_length > _LARGE_CHARACTERS:
        chosen |= {"embedding_size": 64, "maps": 96, "batch_size": 128, "epochs": 2}
        reasons.append("With this much text, a narrower ConvNet and two passes are enough.")
    if data.rows < _FEW_ROWS:
        chosen["batch_size"] = 32
        reasons.append("With so few rows, it takes small batches and more passes.")
    if data.rows > _HUGE_ROWS:
        chosen["refit"] = False
        reasons.append(
            "With this many rows, a last fit that adds the validation rows would not repay its time."
        )
    if data.unspaced:
        chosen |= {"augment": (), "ngram_order": 3}
        reasons.append(
            "Each character of this script is a word, so it reads runs of three, and adds no typos."
        )
    return chosen, reasons
