"""The packed encoder gives what BERT gives for each text alone, and so do its gradients."""

import numpy as np
import pytest
import tensorflow as tf
from tokenizers import Tokenizer

from tests.encoders import PIECES, plain_means, write_encoder
from trainer.models import bert
from trainer.models import encoder as encoder_module
from trainer.models.encoder import Encoder
from trainer.models.transformer_choices import ENGLISH, MULTILINGUAL
from transforms.common.errors import UserError
from transforms.encodings import pretrained
from transforms.encodings.tokenizers import load_tokenizer


def load(folder, tuned_layers=0):
    return Encoder(
        pretrained.locate(str(folder)).read_weights(), tuned_layers=tuned_layers, precision="float32"
    )


def random_texts(lengths):
    draws = np.random.default_rng(0)
    return [draws.integers(0, len(PIECES), length, np.int32) for length in lengths]


def ragged(texts):
    return tf.RaggedTensor.from_row_lengths(np.concatenate(texts), [len(text) for text in texts])


@pytest.mark.parametrize("multilingual", [False, True])
def test_packing_changes_no_vector(tmp_path, monkeypatch, multilingual):
    monkeypatch.setattr(encoder_module, "_CHUNK_TOKENS", 50)
    encoder = load(write_encoder(tmp_path, multilingual=multilingual))
    for lengths in ([2], [8, 8, 8, 8], [5, 38, 2, 3, 17, 16, 9, 30, 2]):  # The second leaves no cell empty.
        texts = random_texts(lengths)
        expected = [plain_means(tmp_path, text).ravel() for text in texts]
        np.testing.assert_allclose(encoder.at_once(ragged(texts)), expected, atol=3e-3)
    np.testing.assert_allclose(encoder.in_chunks(ragged(texts)), expected, atol=3e-3)
    assert encoder.in_chunks(ragged(texts)[:0]).shape == (0, encoder.width)


def test_gradients_point_where_the_loss_rises(tmp_path):
    encoder, ids = load(write_encoder(tmp_path), tuned_layers=2), ragged(random_texts([7, 20, 3, 2]))
    targets = np.random.default_rng(1).normal(size=(4, encoder.width))

    def loss():
        return tf.reduce_sum(encoder.at_once(ids, training=True) * targets)

    weights = [weight.value for weight in encoder.blocks[0].trainable_weights]
    with tf.GradientTape() as tape:
        before = loss()
    for weight, gradient in zip(weights, tape.gradient(before, weights), strict=True):
        step = 0.002 * gradient / tf.norm(gradient)
        weight.assign_add(step)
        assert float(loss() - before) == pytest.approx(0.002 * float(tf.norm(gradient)), rel=0.05)
        weight.assign_sub(step)


@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-4), ("bfloat16", 0.1)])
def test_the_path_for_gpus_gives_the_same(tmp_path, monkeypatch, precision, tolerance):
    encoder, ids = load(write_encoder(tmp_path), tuned_layers=2), ragged(random_texts([7, 20, 3, 2]))

    @tf.autograph.experimental.do_not_convert
    def vectors_and_gradient(ids):
        with tf.GradientTape() as tape:
            vectors = encoder.at_once(ids, training=True)
            loss = tf.reduce_sum(tf.sin(vectors))
        return vectors, tape.gradient(loss, encoder.trainable_weights[0].value)

    expected = vectors_and_gradient(ids)
    monkeypatch.setattr(bert, "cpu_kernels", lambda: None)
    encoder.precision = precision
    traced = tf.function(vectors_and_gradient, input_signature=[tf.RaggedTensorSpec([None, None], tf.int32)])
    for found, wanted in zip(traced(ids), expected, strict=True):
        assert tf.norm(found - wanted) < tolerance * tf.norm(wanted)


def test_a_second_fit_reuses_the_frozen_vectors_of_the_same_encoder_alone(tmp_path):
    texts = random_texts([4, 9, 6])
    first = load(write_encoder(tmp_path / "one")).pretrained_vectors(texts)
    again = load(tmp_path / "one")
    again.in_chunks = None
    np.testing.assert_array_equal(again.pretrained_vectors(texts[::-1]), first[::-1])
    other = load(write_encoder(tmp_path / "two", num_attention_heads=4)).pretrained_vectors(texts)
    assert not np.allclose(other, first, atol=0.01)


# The starts of the mean vectors of the first text below, from `transformers` in PyTorch.
REAL = {
    ENGLISH: [-0.4209, 0.3134, 0.1863, -0.0448, -0.1715, 0.3327],
    MULTILINGUAL: [0.0538, -0.4476, 0.1325, 0.5139, -0.3528, 0.0423],
}
TEXTS = ["Where's my café order?", "Straße İstanbul ΟΔΟΣ 中文 한국어 😀 ﬁ ½ soft\xadhyphen  $5+x^2", ""]


@pytest.mark.parametrize("name", REAL)
def test_a_real_encoders_ids_and_vectors(name):
    try:
        found = pretrained.locate(name)
    except UserError as error:
        pytest.skip(str(error))
    tokenizer, theirs = (
        load_tokenizer(found.read_tokenizer()),
        Tokenizer.from_file(str(found.folder / "tokenizer.json")).compile(),
    )
    texts = [[tokenizer.first, *ids, tokenizer.last] for ids in tokenizer(tf.constant(TEXTS)).to_list()]
    assert texts == [theirs.encode(text).ids for text in TEXTS]
    last_layer = load(found.folder).at_once(ragged(texts))[0, -found.architecture.hidden_size :]
    np.testing.assert_allclose(last_layer[:6], REAL[name], atol=2e-3)
