import numpy as np
import pytest

from transforms.common.errors import UserError
from transforms.encodings import word2vec


def learn(texts, *, min_count=1, seed=0):
    return word2vec.learn(texts, width=16, min_count=min_count, most_words=1000, seed=seed)


def test_words_of_one_topic_become_neighbours():
    draws = np.random.default_rng(0)
    texts = [[f"{number % 4}-{word}" for word in draws.integers(0, 50, 8)] for number in range(4000)]
    found = learn(texts)
    unit = found.table / np.linalg.norm(found.table, axis=1, keepdims=True)
    nearest = np.argsort(unit @ unit.T, axis=1)[:, -2]
    assert [found.tokens[place][0] for place in nearest] == [token[0] for token in found.tokens]
    np.testing.assert_array_equal(learn(texts).table, found.table)


@pytest.mark.parametrize("texts", [[["yes", "no"] * 200] * 500, [["alone"], []], [["same"] * 50] * 2000])
def test_a_tiny_vocabulary_keeps_small_vectors(texts):
    assert abs(learn(texts).table).max() < 20


def test_rare_words_are_left_out():
    assert learn([["rare", "common"], ["common"]], min_count=2).tokens == ["common"]
    with pytest.raises(UserError, match="No word stands 2 times"):
        learn([["rare"]], min_count=2)
