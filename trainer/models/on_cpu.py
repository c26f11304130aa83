"""Layers for TensorFlow on a CPU, with few multiplications and few passes over memory."""

import os
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from trainer.models import winograd
from trainer.models.network import Tensor
from transforms.encodings.packing import bucket

_TILE_STRIDES = {3: 6, 7: 24}  # Outputs in a tile, by kernel width. Each holds whole pooling windows.
_FEW_POSITIONS = 256
_FRAMES_AT_ONCE = 4
_LOOKUP_PARTS = 8
_SMALL_ALPHABET = 256


class Layout(NamedTuple):
    """A sequence whose position p holds `rows[places[p]]`. The last row is the blank.

    A layer leaves its rows in the order in which it computed them. The next layer has to gather its inputs
    anyway, so it undoes that order and fills the gaps between texts with the blank at no further cost.
    """

    rows: Tensor  # [rows, channels]
    places: Tensor  # [positions]

    @property
    def blank_place(self) -> Tensor:
        return tf.shape(self.rows)[0] - 1

    def blank_outside(self, inside: Tensor) -> Layout:
        return Layout(self.rows, tf.where(inside, self.places, self.blank_place))

    def pooled(self, size: int) -> Layout:
        """The largest of each `size` positions in turn."""
        windows = tf.pad(tf.reshape(self.places, (-1, size)), [(0, 1), (0, 0)], "CONSTANT", self.blank_place)
        values = tf.reshape(_gather(self.rows, windows), (-1, size, 1, self.rows.shape[1]))
        return Layout(_pool(values), tf.range(tf.size(self.places) // size))


def first_layer(ids: Tensor, taps: Tensor, bias: Tensor, *, pool: int, dtype: str) -> Layout:
    """`sum_taps`, max pooling, the bias and a ReLU.

    The unpooled sums are the network's largest tensor. In parts, they stay in the cache, and several cores
    share the work. Each part makes a gradient for all of `taps`, so only a small alphabet is worth it.
    """
    count, width, _ = taps.shape
    parts = _LOOKUP_PARTS if count is not None and count <= _SMALL_ALPHABET else 1
    positions = tf.size(ids)
    length = (positions // (parts * pool) + 1) * pool  # At least one pooling window past the end is blank.
    ids, table = tf.pad(ids, [(0, parts * length + width - 1 - positions)]), _table(taps)
    rows = []
    for part in range(parts):
        sums = _sum_rows(ids[part * length : (part + 1) * length + width - 1], table, width)
        pooled = _pool(tf.reshape(sums, (-1, pool, 1, sums.shape[-1])))
        rows.append(tf.cast(tf.nn.relu(tf.nn.bias_add(pooled, bias)), dtype))
    return Layout(tf.concat(rows, axis=0), tf.range(positions // pool))


def convolution_layer(inputs: Layout, kernel: Tensor, bias: Tensor, *, pool: int, training: bool) -> Layout:
    """A convolution, max pooling, the bias and a ReLU. Windows that run off the end read the blank.

    It uses matrix products alone: oneDNN's own convolution can take a minute over one long sequence.
    """
    rows, (width, _, filters) = inputs.rows, kernel.shape
    kernel = tf.cast(kernel, rows.dtype)
    stride, positions = _TILE_STRIDES[width], tf.size(inputs.places)
    tiles = (positions + stride - 1) // stride + 1  # The last tile reads only blanks, and gives the next one.
    padding = [(0, tiles * stride + width - 1 - positions)]
    places = tf.gather(
        tf.pad(inputs.places, padding, constant_values=inputs.blank_place),
        tf.range(stride + width - 1)[:, None] + stride * tf.range(tiles),
    )  # [stride + width - 1, tiles]
    if training:
        outputs = _by_winograd(rows, places, kernel)
    else:  # For a text or two, transforming the kernel would cost more than it saves.
        outputs = tf.cond(
            positions < _FEW_POSITIONS,
            lambda: _by_windows(rows, places, kernel),
            lambda: _by_winograd(rows, places, kernel),
        )
    if pool > 1:
        stride //= pool
        outputs = _pool(tf.reshape(outputs, (stride, pool, -1, filters)))
    outputs = tf.nn.relu(_add_bias(tf.reshape(outputs, (-1, filters)), tf.convert_to_tensor(bias)))
    order = tf.transpose(tf.reshape(tf.range(stride * tiles), (stride, -1)))
    return Layout(outputs, tf.reshape(order, [-1])[: positions // pool])


def _by_windows(rows: Tensor, places: Tensor, kernel: Tensor) -> Tensor:
    """Convolves the tiles `rows[places]` in the plain way. Gives `[stride * tiles, filters]`."""
    width, channels, filters = kernel.shape
    windows = tf.gather(places, np.add.outer(np.arange(_TILE_STRIDES[width]), np.arange(width)))
    values = tf.gather(rows, tf.transpose(windows, (0, 2, 1)))  # [stride, tiles, width, channels]
    return tf.reshape(values, (-1, width * channels)) @ tf.reshape(kernel, (-1, filters))


def _by_winograd(rows: Tensor, places: Tensor, kernel: Tensor) -> Tensor:
    """The same, with 26% of the multiplications at width 7, and 44% at width 3 (56% in bfloat16)."""
    width, _, filters = kernel.shape
    transforms = winograd.transforms(width, _TILE_STRIDES[width], low_precision=rows.dtype != tf.float32)
    products = _transform(transforms.inputs, _gather(rows, places)) @ _transform(transforms.kernel, kernel)
    return tf.reshape(_transform(transforms.outputs, products), (-1, filters))


def _transform(matrix: np.ndarray, stack: Tensor) -> Tensor:
    """Multiplies the first axis of `[n, rows, channels]` by `matrix`."""
    product = tf.constant(matrix, stack.dtype) @ tf.reshape(stack, (matrix.shape[1], -1))
    return tf.reshape(product, (len(matrix), -1, stack.shape[-1]))


@tf.custom_gradient
def _gather(rows: Tensor, places: Tensor) -> tuple[Tensor, Any]:
    """`tf.gather`, where `places` names no row more than twice, apart from the blank.

    TensorFlow's own gradient is slower, and would add up the blank's many shares in bfloat16.
    """

    def gradient(upstream: Tensor) -> tuple[Tensor, None]:
        shares, targets = tf.reshape(upstream, (-1, rows.shape[1])), tf.reshape(places, [-1])
        count, blank = tf.size(targets), tf.shape(rows)[0] - 1
        first = tf.math.unsorted_segment_min(tf.range(count), targets, blank + 1)[:-1]
        last = tf.math.unsorted_segment_max(tf.range(count), targets, blank + 1)[:-1]
        twice = tf.where(first < last)[:, 0]
        pairs = tf.gather(shares, tf.gather(first, twice)) + tf.gather(shares, tf.gather(last, twice))
        blanks = tf.cast(tf.gather(shares, tf.where(targets == blank)[:, 0]), tf.float32)
        total = tf.cast(tf.reduce_sum(blanks, axis=0, keepdims=True), shares.dtype)
        # Each row's gradient is now one of these: its only share, zero, the blank's total or a pair's sum.
        sums = tf.concat([shares, tf.zeros_like(total), total, pairs], axis=0)
        pair_places = count + 1 + tf.cumsum(tf.cast(first < last, tf.int32))
        chosen = tf.where(first < last, pair_places, tf.minimum(first, count))
        return tf.gather(sums, tf.concat([chosen, [count + 1]], axis=0)), None

    return tf.gather(rows, places), gradient


@tf.custom_gradient
def _add_bias(rows: Tensor, bias: Tensor) -> tuple[Tensor, Any]:
    """Sums the bias's gradient in float32. A running sum in bfloat16 stops growing after 256 equal terms."""

    def gradient(upstream: Tensor) -> tuple[Tensor, Tensor]:
        return upstream, tf.raw_ops.BiasAddGrad(out_backprop=tf.cast(upstream, tf.float32))

    return tf.nn.bias_add(rows, tf.cast(bias, rows.dtype)), gradient


def _pool(values: Tensor) -> Tensor:
    """The maximum over the second of four axes, as rows."""
    if os.environ.get("TF_ENABLE_ONEDNN_OPTS") != "1":  # The pooling op's gradient is fast only in oneDNN.
        return tf.reshape(tf.reduce_max(values, axis=1), (-1, values.shape[-1]))
    window = (values.shape[1], 1)
    return tf.reshape(tf.nn.max_pool2d(values, window, window, "VALID"), (-1, values.shape[-1]))


def taps_of_rows(rows: Tensor, kernel: Tensor) -> Tensor:
    """Each row times each tap, `[rows or more, width, filters]`."""
    width, channels, filters = kernel.shape
    side_by_side = tf.reshape(tf.transpose(kernel, (1, 0, 2)), (channels, width * filters))
    count = tf.shape(rows)[0]
    padded = tf.pad(rows, [(0, bucket(count) - count), (0, 0)])
    return tf.reshape(padded @ side_by_side, (-1, width, filters))


def sum_taps(ids: Tensor, taps: Tensor) -> Tensor:
    """`convolution.sum_taps`, with the look-ups fused with their sums."""
    width = taps.shape[1]
    return tf.cast(_sum_rows(tf.pad(ids, [(0, width - 1)]), _table(taps), width), taps.dtype)


def _table(taps: Tensor) -> Tensor:
    """A row for each id and tap, with zeros for id 0. TensorFlow sums rows fastest in float32."""
    return tf.reshape(tf.pad(tf.cast(taps, tf.float32), [(1, 0), (0, 0), (0, 0)]), (-1, taps.shape[2]))


def _sum_rows(ids: Tensor, table: Tensor, width: int) -> Tensor:
    """For each window that lies within `ids`, the sum of its rows of `table`."""
    positions, taps, filters = tf.size(ids) - (width - 1), tf.range(width), table.shape[1]

    @tf.custom_gradient
    def sum_rows(table: Tensor) -> tuple[Tensor, Any]:
        windows = tf.range(positions)[:, None] + tf.zeros_like(taps)  # [positions, width]
        rows = tf.gather(ids * width, windows + taps) + taps
        sums = tf.sparse.segment_sum(table, tf.reshape(rows, [-1]), tf.reshape(windows, [-1]))

        def gradient(upstream: Tensor) -> Tensor:
            # With the positions in the order of their ids, each row's sum is made in one go.
            filled, count = tf.cast(tf.where(ids > 0)[:, 0], tf.int32), tf.shape(table)[0] // width
            places = tf.gather(filled, tf.argsort(tf.gather(ids, filled)))
            readers = places - taps[:, None]  # The window that reads each place with each tap.
            targets = tf.gather(ids, places) + count * taps[:, None]
            exists = (readers >= 0) & (readers < positions)
            by_tap = tf.sparse.segment_sum(
                upstream, readers[exists], targets[exists], num_segments=width * count
            )
            return tf.reshape(
                tf.transpose(tf.reshape(by_tap, (width, -1, filters)), (1, 0, 2)), (-1, filters)
            )

        return tf.ensure_shape(sums, [None, filters]), gradient

    return sum_rows(table)


def multiply_frames(frames: Layout, positions: Tensor, real: Tensor, kernel: Tensor) -> Tensor:
    """Each text's frames in a row, times `kernel`: those at `positions` where `real`, and then blanks.

    Most texts end long before the last frame. So the kernel is taken a few frames at a time, and multiplies
    only the texts that reach them, and one row of blanks for all the rest. The products are in float32,
    because casting so large a kernel would take longer than bfloat16 saves.
    """
    rows, blank = tf.cast(frames.rows, tf.float32), frames.blank_place
    places = tf.where(real, tf.gather(frames.places, tf.where(real, positions, 0)), blank)  # [batch, count]
    count, filters = places.shape[1], rows.shape[1]
    sizes = [min(_FRAMES_AT_ONCE, count - start) for start in range(0, count, _FRAMES_AT_ONCE)]
    products = []
    parts = tf.split(kernel, [size * filters for size in sizes])
    for part_places, part in zip(tf.split(places, sizes, axis=1), parts, strict=True):
        reaches = part_places[:, 0] != blank
        needed = tf.pad(part_places[reaches], [(1, 0), (0, 0)], constant_values=blank)
        product = _product(tf.reshape(tf.gather(rows, needed), (-1, part.shape[0])), part)
        numbers = tf.cast(reaches, tf.int32)
        products.append(tf.gather(product, numbers * tf.cumsum(numbers)))
    return tf.add_n(products)


@tf.custom_gradient
def _product(rows: Tensor, kernel: Tensor) -> tuple[Tensor, Any]:
    def gradient(upstream: Tensor) -> tuple[Tensor, Tensor]:
        upstream = tf.convert_to_tensor(upstream)
        # TensorFlow would transpose the large kernel, which takes longer than the product.
        row_gradient = tf.transpose(tf.matmul(kernel, upstream, transpose_b=True))
        return row_gradient, tf.matmul(rows, upstream, transpose_a=True)

    return rows @ kernel, gradient


def standardize(tokens: Tensor, epsilon: float) -> Tensor:
    """Each row poses as a channel of a batch norm, which has a fused kernel and a fused gradient."""
    count = tf.shape(tokens)[:1]
    normal = tf.raw_ops.FusedBatchNormV3(
        x=tokens[None, :, :, None],
        scale=tf.ones(count),
        offset=tf.zeros(count),
        mean=[],
        variance=[],
        epsilon=epsilon,
        data_format="NCHW",
    ).y
    return tf.reshape(normal, [-1, tokens.shape[-1]])
