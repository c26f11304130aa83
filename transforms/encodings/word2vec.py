"""Learns word vectors by Mikolov et al.'s (2013) continuous bag of words, with negative sampling.

The settings are the usual ones. A batch of places shares its negative words, so that they cost one product.
"""

import itertools
from collections import Counter
from collections.abc import Iterable

import numpy as np
from scipy import sparse, special

from transforms.common.errors import UserError
from transforms.encodings.vectors import Vectors

_PASSES, _RATE, _WINDOW, _NEGATIVES = 10, 0.025, 5, 5
_COMMON_SHARE = 1e-3  # Words that are commoner than this are thinned out.
_MOST_BATCH_PLACES, _SHARED_NEGATIVES, _TEXTS_AT_ONCE = 256, 32, 1000
_MOST_REPEATS = 8  # Of one word in a batch. Their steps add up, and many would overshoot.
_MOST_COUNTED_WORDS = 2_000_000  # Past this, the count forgets its rarest words.
_FEWEST_LEARNT_WORDS = 100_000  # Words that a model will not know still serve as context.


def learn(texts: Iterable[list[str]], *, width: int, min_count: int, most_words: int, seed: int) -> Vectors:
    """`texts` gives each text's words, and is read once for the count and once for each pass."""
    counts = _count(texts, min_count, max(_FEWEST_LEARNT_WORDS, most_words))
    if not counts:
        raise UserError(f"No word stands {min_count} times in the training split. Lower --min_texts.")
    numbers = {word: number for number, word in enumerate(counts)}
    model, seen = _Model(np.array(list(counts.values())), width, seed), 0
    total = _PASSES * sum(counts.values())
    for _ in range(_PASSES):
        for chunk in itertools.batched(texts, _TEXTS_AT_ONCE, strict=False):
            words = np.array([numbers.get(word, -1) for text in chunk for word in text], int)
            rows = np.repeat(np.arange(len(chunk)), [len(text) for text in chunk])
            model.train(words[words >= 0], rows[words >= 0], rate=_RATE * (1 - seen / total))
            seen += int((words >= 0).sum())
    return Vectors(list(counts), model.inputs)


def _count(texts: Iterable[list[str]], min_count: int, most_words: int) -> dict[str, int]:
    counts, room = Counter[str](), max(_MOST_COUNTED_WORDS, 2 * most_words)
    for text in texts:
        counts.update(text)
        if len(counts) > room:
            counts = Counter(dict(counts.most_common(room // 2)))
    return {word: count for word, count in counts.most_common(most_words) if count >= min_count}


class _Model:
    def __init__(self, counts: np.ndarray, width: int, seed: int) -> None:
        self._draws = np.random.default_rng(seed)
        self.inputs = (self._draws.random((len(counts), width), np.float32) * 2 - 1) / width
        self._outputs = np.zeros_like(self.inputs)
        rarity = _COMMON_SHARE * counts.sum() / counts
        self._kept_share = np.sqrt(rarity) + rarity
        kept = counts * np.minimum(self._kept_share, 1)
        self._batch = min(int(_MOST_REPEATS * kept.sum() / kept.max()), _MOST_BATCH_PLACES)
        noise = np.cumsum(counts**0.75)
        self._noise = noise / noise[-1]

    def train(self, words: np.ndarray, rows: np.ndarray, *, rate: float) -> None:
        """`words` holds several texts end to end, and `rows` says which text each is in."""
        kept = self._draws.random(len(words)) < self._kept_share[words]
        words, rows = np.pad(words[kept], _WINDOW), np.pad(rows[kept], _WINDOW, constant_values=-1)
        offsets = np.delete(np.arange(-_WINDOW, _WINDOW + 1), _WINDOW)
        for start in range(_WINDOW, len(words) - _WINDOW, self._batch):
            places = np.arange(start, min(start + self._batch, len(words) - _WINDOW))[:, None]
            reach = self._draws.integers(1, _WINDOW + 1, places.shape)
            is_context = (rows[places + offsets] == rows[places]) & (abs(offsets) <= reach)
            self._step(words[places], words[places + offsets], is_context, rate)

    def _step(self, targets: np.ndarray, neighbours: np.ndarray, is_context: np.ndarray, rate: float) -> None:
        """`targets` is `[places, 1]`, and the other two are `[places, 2 * window]`."""
        read, context = _incidence(neighbours, is_context)
        means = context @ self.inputs[read] / np.maximum(is_context.sum(1, np.float32), 1)[:, None]
        negatives = np.unique(np.searchsorted(self._noise, self._draws.random(_SHARED_NEGATIVES)))
        right, wrong = self._outputs[targets[:, 0]], self._outputs[negatives]
        pull = rate * special.expit(-np.vecdot(means, right))[:, None]  # [places, 1]
        push = rate * _NEGATIVES / len(negatives) * special.expit(means @ wrong.T) * (targets != negatives)
        self.inputs[read] += context.T @ (pull * right - push @ wrong)
        written, target = _incidence(targets, np.ones_like(targets, bool))
        self._outputs[written] += target.T @ (pull * means)
        self._outputs[negatives] -= push.T @ means


def _incidence(words: np.ndarray, counted: np.ndarray) -> tuple[np.ndarray, sparse.csr_array]:
    """The distinct words, and a matrix `[places, distinct]` of how often each place has each."""
    distinct, columns = np.unique(words[counted], return_inverse=True)
    starts = np.cumulative_sum(counted.sum(axis=1), include_initial=True)
    ones = np.ones(len(columns), np.float32)
    return distinct, sparse.csr_array((ones, columns, starts), shape=(len(words), len(distinct)))
