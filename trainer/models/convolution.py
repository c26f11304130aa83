"""Quicker ways to compute an unpadded convolution over one long sequence, `[positions, channels]`."""

import functools
from typing import Any

import keras
import numpy as np
from keras import ops

Tensor = Any

# Outputs per tile, by kernel width. Larger tiles save more products and lose more precision.
_TILE_OUTPUTS = {3: 4, 7: 3}
_POINTS = (0, 1, -1, 2, -2, 0.5, -0.5, 4)
_WIDEST_ONE_HOT = 256  # A GPU's dense convolution is taken to beat look-ups up to this many channels.


@functools.cache
def on_tensorflow_cpu() -> bool:
    if keras.backend.backend() != "tensorflow":
        return False
    import tensorflow as tf

    return not tf.config.list_logical_devices("GPU")


def convolve(inputs: Tensor, kernel: Tensor) -> Tensor:
    """As many positions out as in: windows that run off the end read zeros."""
    width, _, filters = kernel.shape
    is_float32 = keras.backend.standardize_dtype(inputs.dtype) == "float32"
    if not (on_tensorflow_cpu() and is_float32 and width in _TILE_OUTPUTS):
        return ops.conv(ops.pad(inputs, [(0, width - 1), (0, 0)])[None], kernel)[0]

    # Winograd's minimal filtering needs under half of the multiplications.
    stride = _TILE_OUTPUTS[width]
    from_points, kernel_to_points, inputs_to_points = _toom_cook(stride, width)
    tiles = _mix(inputs_to_points, _tiles(inputs, size=stride + width - 1, stride=stride))
    outputs = _mix(from_points, ops.matmul(tiles, _mix(kernel_to_points, kernel)))  # [stride, tiles, filters]
    outputs = ops.reshape(ops.transpose(outputs, (1, 0, 2)), (-1, filters))
    return ops.slice(outputs, (0, 0), (ops.shape(inputs)[0], filters))


def convolve_rows(ids: Tensor, rows: Tensor, kernel: Tensor) -> Tensor:
    """`convolve` of the vectors `rows[ids - 1]`, where id 0 is the zero vector."""
    if not on_tensorflow_cpu():
        return convolve(ops.take(ops.pad(rows, [(1, 0), (0, 0)]), ids, axis=0), kernel)
    # Words repeat, so each is multiplied by the kernel once, however often it stands in the batch.
    return sum_taps(ids, ops.matmul(rows[None], kernel))


def convolve_one_hot(ids: Tensor, kernel: Tensor) -> Tensor:
    """`convolve` of one-hot frames, where id 0 is the all-zero frame and id n sets channel n - 1."""
    if not on_tensorflow_cpu() and kernel.shape[1] <= _WIDEST_ONE_HOT:
        return convolve(ops.one_hot(ids - 1, kernel.shape[1], dtype=kernel.dtype), kernel)
    return sum_taps(ids, kernel)


def sum_taps(ids: Tensor, taps: Tensor) -> Tensor:
    """Output p is the sum over t of `taps[t, ids[p + t] - 1]`, skipping id 0: look-ups, and no products."""
    width, _, filters = taps.shape
    positions = ops.shape(ids)[0]
    windows = ops.take(ops.pad(ids, [(0, width - 1)]), ops.arange(positions)[:, None] + ops.arange(width))
    if not on_tensorflow_cpu():
        rows = ops.pad(taps, [(0, 0), (1, 0), (0, 0)])
        return sum(ops.take(rows[tap], windows[:, tap], axis=0) for tap in range(width))
    import tensorflow as tf  # keras.ops has no fused look-up and sum.

    @tf.custom_gradient
    def sum_rows(taps: Tensor) -> tuple[Tensor, Any]:
        count = tf.shape(taps)[1]
        rows = tf.concat([tf.zeros([1, filters]), tf.reshape(taps, [-1, filters])], axis=0)
        row_ids = tf.reshape(tf.where(windows > 0, windows + tf.range(width) * count, 0), [-1])
        outputs = tf.sparse.segment_sum(rows, row_ids, tf.range(positions * width) // width)

        def gradient(upstream: Tensor) -> Tensor:  # Negative segments, the blanks, are skipped.
            segments = tf.unstack(windows - 1, width, axis=1)
            return tf.stack([tf.math.unsorted_segment_sum(upstream, each, count) for each in segments])

        return tf.ensure_shape(outputs, [None, filters]), gradient

    # Float32 whatever the policy: bfloat16 sums over thousands of positions lose the gradient.
    return tf.cast(sum_rows(tf.cast(taps, tf.float32)), taps.dtype)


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
