"""BERT's layers over texts packed end to end, so that the dense ones spend no work on padding.

Attention alone needs a rectangle. Several texts share each of its rows, and a mask keeps them apart.
Only kernels are trained: biases and norms hold few weights, and their gradients are slow on a CPU.
Nothing here needs TensorFlow.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import keras
import numpy as np
from keras import ops

from trainer.models.convolution import cpu_kernels
from trainer.models.network import Tensor

Weights = Mapping[str, np.ndarray]


class Layout(NamedTuple):
    """Says where each token stands in attention's rectangle of cells, `[rows, heads, columns]`.

    There is always a spare token and an empty cell. They read only each other, so their gradients are zero.
    """

    ids: Tensor  # `[tokens]`
    shares: Tensor  # `[texts, tokens]` has each token's weight in its text's mean.
    positions: Tensor  # This is each token's place in its text.
    of_cells: Tensor  # Each cell has the index of its token and head.
    of_tokens: Tensor  # Each token and head has the index of its cell.
    apart: Tensor  # `[rows, 1, columns, columns]` is true for two cells of different texts.


class Bert(keras.layers.Layer):
    """Turns each text's ids into the means of its tokens' vectors at several layers, side by side."""

    def __init__(self, fitted: Weights, *, tuned_layers: int, precision: str) -> None:
        super().__init__()
        self.precision, self.heads = precision, int(fitted["attention_heads"])
        self.words, self.positions = (
            _weight(self, fitted[name]) for name in ("token_vectors", "position_vectors")
        )
        self.norm = Norm(fitted, "input_norm")
        depth = int(fitted["depth"])
        self.blocks = [Block(fitted, number, tuned=number >= depth - tuned_layers) for number in range(depth)]
        # Middle layers know more of a text's form and the last of its topic, so four layers are read.
        twelfths = (6, 8, 10, 12) if tuned_layers else (8, 10, 11, 12)  # Few rows gain from the higher ones.
        self.read_layers = tuple(sorted({max(depth * each // 12, 1) - 1 for each in twelfths}))
        self.width = self.words.shape[1] * len(self.read_layers)
        self.built = True

    def apply(self, layout: Layout, *, training: bool) -> Tensor:
        tokens = ops.cast(ops.take(self.words.value, layout.ids, axis=0), "float32")
        tokens += ops.take(self.positions.value, layout.positions, axis=0)
        tokens = self.norm.apply(ops.cast(tokens, self.precision))
        means = []
        for number, block in enumerate(self.blocks):
            tokens = block.apply(tokens, layout, training=training)
            if number in self.read_layers:
                means.append(layout.shares @ ops.cast(tokens, "float32"))
        return ops.concatenate(means, axis=1)


class Block(keras.layers.Layer):
    def __init__(self, fitted: Weights, number: int, *, tuned: bool) -> None:
        super().__init__()
        self.query, self.key, self.value, self.mix, self.expand, self.contract = (
            Projection(fitted, f"{number}.{part}", tuned=tuned)
            for part in ("query", "key", "value", "mix", "expand", "contract")
        )
        self.attention_norm = Norm(fitted, f"{number}.attention_norm")
        self.output_norm = Norm(fitted, f"{number}.output_norm")
        self.tuned = tuned
        self.built = True

    def apply(self, tokens: Tensor, layout: Layout, *, training: bool) -> Tensor:
        """`tokens` is `[tokens, width]`."""
        width, heads = tokens.shape[-1], layout.of_tokens.shape[-1]
        size = width // heads
        queries, keys, values = (
            _move(ops.reshape(part.apply(tokens), [-1, heads, size]), layout.of_cells, layout.of_tokens)
            for part in (self.query, self.key, self.value)
        )  # Each is [rows, heads, columns, size].
        scores = ops.einsum("rhqs,rhks->rhqk", queries, keys) * size**-0.5
        weights = ops.softmax(scores + ops.cast(layout.apart, scores.dtype) * -1e9)
        found = _move(weights @ values, layout.of_tokens, layout.of_cells)
        tokens = self.attention_norm.apply(self.mix.apply(ops.reshape(found, [-1, width])) + tokens)
        hidden = self.expand.apply(tokens)
        hidden = _quick_gelu(hidden) if self.tuned and training else ops.gelu(hidden, approximate=False)
        return self.output_norm.apply(self.contract.apply(hidden) + tokens)


class Projection(keras.layers.Layer):
    def __init__(self, fitted: Weights, name: str, *, tuned: bool) -> None:
        super().__init__()
        self.kernel = _weight(self, fitted[f"{name}.kernel"], trainable=tuned)
        self.bias = _weight(self, fitted[f"{name}.bias"])
        self.built = True

    def apply(self, tokens: Tensor) -> Tensor:
        kernel, bias = (ops.cast(weight.value, tokens.dtype) for weight in (self.kernel, self.bias))
        return ops.add(tokens @ kernel, bias)  # Under TensorFlow this is a BiasAdd, which oneDNN fuses.


class Norm(keras.layers.Layer):
    def __init__(self, fitted: Weights, name: str) -> None:
        super().__init__()
        self.scale, self.bias = (_weight(self, fitted[f"{name}.{part}"]) for part in ("scale", "bias"))
        self.epsilon = float(fitted["norm_epsilon"])
        self.built = True

    def apply(self, tokens: Tensor) -> Tensor:
        scale, bias = (ops.cast(weight.value, tokens.dtype) for weight in (self.scale, self.bias))
        if kernels := cpu_kernels():
            return kernels.standardize(tokens, self.epsilon) * scale + bias
        normal = ops.layer_normalization(ops.cast(tokens, "float32"), epsilon=self.epsilon)
        return ops.cast(normal, tokens.dtype) * scale + bias


def _weight(layer: keras.layers.Layer, start: np.ndarray, *, trainable: bool = False) -> keras.Variable:
    return layer.add_weight(
        shape=start.shape,
        dtype=start.dtype.name,
        initializer=lambda shape, dtype: start,
        trainable=trainable,
        autocast=False,
    )


def _move(vectors: Tensor, there: Tensor, back: Tensor) -> Tensor:
    """Gathers vectors by flat index. The gradient is a gather too, which is much faster than a scatter."""

    def gather(values: Tensor, indices: Tensor) -> Tensor:
        return ops.take(ops.reshape(values, [-1, vectors.shape[-1]]), indices, axis=0)

    @ops.custom_gradient
    def move(values: Tensor) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
        return gather(values, there), lambda gradient: gather(gradient, back)

    return move(vectors)


@ops.custom_gradient
def _quick_gelu(values: Tensor) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
    """oneDNN fuses the exact GELU only where no gradient is taken. This form is within 0.001 of it.

    Its slope is approximate too, within 0.03.
    """
    gate = ops.sigmoid(values * (ops.square(values) * 0.0714 + 1.5958))
    gated = values * gate
    return gated, lambda gradient: gradient * (gate + gated * (1 - gate) * 1.8)
