"""Quicker ways to compute an unpadded convolution over one long sequence, `[positions, channels]`."""

import functools
from typing import Any

import keras
import numpy as np
from keras import ops

Tensor = Any

# Outputs per tile, by kernel width. Larger tiles save more products and lose more precision.
_TILE_OUTPUTS = {3: 4, 5: 4, 7: 3}
_POINTS = (0, 1, -1, 2, -2, 0.5, -0.5, 4)


@functools.cache
def on_tensorflow_cpu() -> bool:
    if keras.backend.backend() != "tensorflow":
        return False
    import tensorflow as tf

    return not tf.config.list_logical_devices("GPU")


def convolve(inputs: Tensor, kernel: Tensor) -> Tensor:
    """As many positions out as in: windows that run off the end read zeros."""
    width, _, filters = kernel.shape
    if not (on_tensorflow_cpu() and keras.backend.standardize_dtype(inputs.dtype) == "float32"):
        return ops.conv(ops.pad(inputs, [(0, width - 1), (0, 0)])[None], kernel)[0]
    if width not in _TILE_OUTPUTS:
        windows = _tiles(inputs, size=width, stride=1)
        return ops.einsum("wpc,wcf->pf", windows, kernel)

    # Winograd's minimal filtering needs under half of the multiplications.
    stride = _TILE_OUTPUTS[width]
    from_points, kernel_to_points, inputs_to_points = _toom_cook(stride, width)
    tiles = _mix(inputs_to_points, _tiles(inputs, size=stride + width - 1, stride=stride))
    outputs = _mix(from_points, ops.matmul(tiles, _mix(kernel_to_points, kernel)))  # [stride, tiles, filters]
    return ops.reshape(ops.transpose(outputs, (1, 0, 2)), (-1, filters))[: ops.shape(inputs)[0]]


def convolve_one_hot(ids: Tensor, kernel: Tensor) -> Tensor:
    """`convolve` of one-hot frames, where id 0 is the all-zero frame and id n sets channel n - 1."""
    width, channels, filters = kernel.shape
    if not on_tensorflow_cpu():
        return convolve(ops.one_hot(ids - 1, channels, dtype=kernel.dtype), kernel)
    import tensorflow as tf

    # Each output is a sum of `width` kernel rows. keras.ops has no fused look-up and sum.
    positions = tf.size(ids)
    windows = tf.gather(tf.pad(ids, [[0, width - 1]]), tf.range(positions)[:, None] + tf.range(width))

    @tf.custom_gradient
    def sum_rows(kernel: Tensor) -> tuple[Tensor, Any]:
        rows = tf.reshape(tf.pad(kernel, [[0, 0], [1, 0], [0, 0]]), [-1, filters])
        row_ids = tf.reshape(windows + tf.range(width) * (channels + 1), [-1])
        outputs = tf.sparse.segment_sum(rows, row_ids, tf.range(positions * width) // width)

        def gradient(upstream: Tensor) -> Tensor:  # Negative segments, the blanks, are skipped.
            taps = tf.unstack(windows - 1, width, axis=1)
            return tf.stack([tf.math.unsorted_segment_sum(upstream, tap, channels) for tap in taps])

        return tf.ensure_shape(outputs, [None, filters]), gradient

    # Float32 whatever the policy: bfloat16 sums over thousands of positions lose the gradient.
    return tf.cast(sum_rows(tf.cast(kernel, tf.float32)), kernel.dtype)


def _tiles(inputs: Tensor, *, size: int, stride: int) -> Tensor:
    """Overlapping tiles, `[size, tiles, channels]`."""
    count = (ops.shape(inputs)[0] + stride - 1) // stride
    padded = ops.pad(inputs, [(0, size - 1), (0, 0)])
    return ops.take(padded, ops.arange(size)[:, None] + stride * ops.arange(count)[None, :], axis=0)


def _mix(matrix: np.ndarray, stack: Tensor) -> Tensor:
    """Multiplies the first axis of `[n, rows, channels]` by `matrix`."""
    mixed = ops.matmul(matrix, ops.reshape(stack, (matrix.shape[1], -1)))
    return ops.reshape(mixed, (matrix.shape[0], -1, stack.shape[-1]))


@functools.cache
def _toom_cook(outputs: int, width: int) -> tuple[np.ndarray, ...]:
    """The three matrices of F(outputs, width), from polynomials evaluated at `_POINTS` and infinity."""
    size = outputs + width - 1

    def evaluation(terms: int) -> np.ndarray:
        return np.vstack([np.vander(_POINTS[: size - 1], terms, increasing=True), np.eye(terms)[-1]])

    matrices = evaluation(outputs).T, evaluation(width), np.linalg.inv(evaluation(size)).T
    return tuple(matrix.astype("float32") for matrix in matrices)
