"""The packed network against the plain padded one."""

import functools

import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import example, given, settings
from hypothesis import strategies as st

from benchmarks.trainer import stock
from trainer.model import Blueprint, Model, has_fast_bfloat16
from trainer.models import convolution, deep_cnn, on_cpu, winograd
from trainer.models.network import Problem
from trainer.training_settings import NetworkSettings
from transforms.encodings.encoding_settings import PAPER_ALPHABET, EncodingSettings

LENGTHS = st.one_of(st.integers(0, 90), st.integers(980, 1050))
NARROW = deep_cnn.Size(filters=8, units=16, deviation=0.25)


def make_model(length, precision="float32"):
    keras.utils.set_random_seed(0)
    blueprint = Blueprint(
        name="char_cnn_small",
        classes=["a", "b", "c"],
        multi_label=False,
        encoding=EncodingSettings(length=length, alphabet="paper"),
        network=NetworkSettings(initializer="paper", dropout=0),  # Biases are not zero, so blanks matter.
        fitted={"alphabet": np.array(list(map(ord, PAPER_ALPHABET)))},
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(deep_cnn.SIZES, "small", NARROW)
        return Model(blueprint, precision=precision)


def with_gradients(network, prepare, **arguments):
    @tf.function(input_signature=[tf.TensorSpec([None], tf.string)], autograph=False)
    def run(texts):
        with tf.GradientTape() as tape:
            logits = tf.reshape(network(prepare(texts), **arguments), [-1, 3])
            loss = tf.reduce_sum(tf.sin(logits * [1.0, 2.0, 3.0]))
        return logits, tape.gradient(loss, [weight.value for weight in network.trainable_weights])

    return run


def packed(model):
    def prepare(texts):
        return model.inputs(model.encoding.encode(texts))

    return with_gradients(model.network, prepare, training=True)


@functools.cache
def fast_and_plain(length):
    model = make_model(length)
    plain = stock.char_cnn(length=length, channels=70, classes=3, filters=NARROW.filters, units=NARROW.units)
    plain.set_weights(model.network.get_weights())
    padded = with_gradients(
        plain, lambda texts: model.encoding.encode(texts)["ids"].to_tensor(shape=[None, length])
    )
    return packed(model), padded


@functools.cache
def predictor():
    """Prediction convolves a short batch in the plain way, and a long one by Winograd's algorithm."""
    model = make_model(1014)
    return tf.function(
        lambda texts: model.network(model.inputs(model.encoding.encode(texts)))[:, 0],
        input_signature=[tf.TensorSpec([None], tf.string)],
        autograph=False,
    )


def texts_of(lengths, seed):
    draws = np.random.default_rng(seed)
    return ["".join(draws.choice(list("abcdefgh0!é "), length)) for length in lengths]


def assert_close(actual, expected, tolerance=1e-3):
    np.testing.assert_allclose(actual, expected, atol=tolerance * max(np.abs(expected).max(), 1e-3))


@pytest.mark.parametrize("length", [1014, 1024, 123])
@settings(max_examples=15)
@given(lengths=st.lists(LENGTHS, min_size=1, max_size=4), seed=st.integers(0, 99))
@example(lengths=[0], seed=0)
@example(lengths=[0, 9, 10, 27, 36, 37, 1014, 3000, 1], seed=0)
def test_logits_and_gradients_equal_the_plain_networks(length, lengths, seed):
    (logits, gradients), (expected, expected_gradients) = (
        run(texts_of(lengths, seed)) for run in fast_and_plain(length)
    )
    assert_close(logits, expected, 1e-4)
    for gradient, expected_gradient in zip(gradients, expected_gradients, strict=True):
        # Rounding can tip a near tie in pooling, which moves a few entries.
        assert np.linalg.norm(gradient - expected_gradient) <= 0.01 * np.linalg.norm(expected_gradient) + 1e-6


@settings(max_examples=25)
@given(lengths=st.lists(LENGTHS, min_size=2, max_size=5), seed=st.integers(0, 99))
def test_an_answer_does_not_depend_on_its_batch(lengths, seed):
    texts = texts_of(lengths, seed)
    expected, _ = fast_and_plain(1014)[1](texts)
    assert_close(np.concatenate([predictor()([text]) for text in texts]), expected, 1e-4)
    assert_close(predictor()(texts), expected, 1e-4)


@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-3), ("bfloat16", 0.3)])
def test_the_path_for_gpus_gives_the_same(monkeypatch, precision, tolerance):
    # A run of one letter makes pooling windows tie, and the last text's frames run past the batch's end.
    texts = [*texts_of([0, 40, 200], 0), "a" * 100, "b"]
    expected = tf.nest.flatten(fast_and_plain(1014)[1](texts))
    for module in (convolution, deep_cnn):
        monkeypatch.setattr(module, "cpu_kernels", lambda: None)
    found = tf.nest.flatten(packed(make_model(1014, precision))(texts))
    for tensor, wanted in zip(found, expected, strict=True):
        assert_close(tensor, wanted, tolerance)


def test_mixed_precision_is_close_and_keeps_float32_weights():
    texts, model = texts_of([0, 40, 200], 0), make_model(123, "bfloat16")
    logits, gradients = packed(model)(texts)
    assert {layer.compute_dtype for layer in model.network.convolutions} == {"bfloat16"}
    assert {gradient.dtype for gradient in gradients} == {tf.float32}
    # Processors without the instructions use other kernels, which round in other places.
    assert_close(logits, fast_and_plain(123)[0](texts)[0], 0.05 if has_fast_bfloat16() else 0.08)


@pytest.mark.parametrize("width", [3, 7])
def test_bfloat16_keeps_gradients_that_are_sums_over_thousands_of_positions(width):
    draws = np.random.default_rng(0)  # All values are positive, so rounding cannot switch a ReLU off.
    shapes = (6000, 8), (width, 8, 8), (8,)
    rows, kernel, bias = sources = [tf.constant(draws.random(shape), tf.float32) for shape in shapes]

    def gradients(dtype):
        with tf.GradientTape() as tape:
            tape.watch(sources)
            inputs = on_cpu.Layout(tf.cast(rows, dtype), tf.range(5999)).blank_outside(
                tf.range(5999) % 30 < 20
            )
            outputs = on_cpu.convolution_layer(inputs, kernel, bias, pool=1, training=True).rows
        of_rows, *of_weights = tape.gradient(outputs, sources)
        return of_rows[:-1], of_rows[-1], *of_weights

    for gradient, expected in zip(gradients(tf.bfloat16), gradients(tf.float32), strict=True):
        assert_close(gradient, expected, 0.03)


@pytest.mark.parametrize(("width", "stride"), [(3, 6), (7, 24)])
@pytest.mark.parametrize("low_precision", [False, True])
def test_winograds_matrices_convolve(width, stride, low_precision):
    inputs, kernel, outputs = winograd.transforms(width, stride, low_precision=low_precision)
    tile, taps = np.split(np.random.default_rng(0).normal(size=stride + 2 * width - 1), [-width])
    assert_close(outputs @ ((inputs @ tile) * (kernel @ taps)), np.correlate(tile, taps), 1e-9)


def test_the_small_network_has_the_papers_size_and_start():
    problem = Problem(classes=4, size=71, length=1014)
    network = deep_cnn.DeepCNN(problem, NetworkSettings(initializer="paper"), size="small")
    assert network.count_params() == 11_339_780
    assert all(np.std(weight) == pytest.approx(0.05, rel=0.15) for weight in network.get_weights()[:-1])
