"""Kim (2014): filters of several widths over word vectors, each pooled over the whole text."""

import keras
from keras import ops

from trainer.models.base import Inputs, Network, Pace, Problem, Table, Tensor, WordInput, built
from trainer.models.convolution import convolve
from trainer.settings import NetworkSettings


class FilterBank(keras.layers.Layer):
    """Wide convolutions of packed vectors, which must be zero in the gaps. Gives `[positions, all maps]`.

    A text's slot holds every window that overlaps the text, so even one shorter than a filter has some.
    """

    def __init__(self, channels: int, settings: NetworkSettings) -> None:
        super().__init__()
        paper = settings.initializer == "paper"
        start = keras.initializers.RandomUniform(-0.01, 0.01) if paper else "glorot_uniform"
        self.filters = [
            built(keras.layers.Conv1D(settings.maps, width, kernel_initializer=start), channels)
            for width in settings.widths
        ]
        self.lead = max(settings.widths) - 1
        self.built = True

    def call(self, vectors: Tensor) -> Tensor:
        shifted = ops.pad(vectors, [(self.lead, 0), (0, 0)])
        responses = [convolve(shifted, layer.kernel) + layer.bias for layer in self.filters]
        return ops.concatenate(responses, axis=1)[: ops.shape(vectors)[0]]


class OneHotFilterBank(keras.layers.Layer):
    """`FilterBank` over one-hot words: each tap of a filter is a table, and no one-hot matrix is made."""

    def __init__(self, size: int, settings: NetworkSettings) -> None:
        super().__init__()
        start = keras.initializers.RandomUniform
        self.taps = [Table(size, width * settings.maps, start(-0.01, 0.01)) for width in settings.widths]
        self.bias = self.add_weight(shape=(len(settings.widths) * settings.maps,), initializer="zeros")
        self.lead = max(settings.widths) - 1
        self.widths = settings.widths
        self.built = True

    def call(self, ids: Tensor) -> Tensor:
        positions, responses = ops.shape(ids)[0], []
        for width, table in zip(self.widths, self.taps, strict=True):
            taps = ops.split(table(ops.pad(ids, [(self.lead, 0)])), width, axis=1)
            responses.append(sum(tap[place : place + positions] for place, tap in enumerate(taps)))
        return ops.concatenate(responses, axis=1) + self.bias


def gap_for(settings: NetworkSettings) -> int:
    """Keeps filters from reaching the next text, and gives even an empty text a window."""
    return max(*settings.widths, 2) - 1


def largest(responses: Tensor, inputs: Inputs) -> Tensor:
    return ops.segment_max(responses, inputs["rows"], ops.shape(inputs["lengths"])[0])


def largest_in_order(responses: Tensor, inputs: Inputs, *, k: int, gap: int) -> Tensor:
    """k-max pooling, `[batch, maps * k]`. A text with fewer than k windows ends in zeros."""
    windows = inputs["lengths"][:, None] + gap
    offsets = ops.arange(ops.maximum(ops.max(windows), k))[None, :]
    real = (offsets < windows)[:, None, :]
    places = ops.minimum(inputs["starts"][:, None] + offsets, ops.shape(responses)[0] - 1)
    padded = ops.transpose(ops.take(responses, places, axis=0), (0, 2, 1))  # [batch, maps, windows]
    _, chosen = ops.top_k(ops.where(real, padded, -1e30), k)
    kept = ops.take_along_axis(ops.where(real, padded, 0), ops.sort(chosen, axis=-1), axis=-1)
    return ops.reshape(kept, (-1, responses.shape[1] * k))


class TextCNN(Network):
    def __init__(self, problem: Problem, settings: NetworkSettings) -> None:
        super().__init__(problem, settings)
        self.gap = gap_for(settings)
        if settings.embeddings == "one_hot":
            self.stages = [OneHotFilterBank(problem.size, settings)]
        else:
            words = WordInput(problem, settings)
            self.stages = [words, FilterBank(words.width, settings)]
        self.dropout = keras.layers.Dropout(settings.dropout)
        self.classify = self.last_layer(len(settings.widths) * settings.maps * settings.k_max)

    def call(self, inputs: Inputs, training: bool = False) -> Tensor:
        responses = inputs["ids"]
        for stage in self.stages:
            responses = stage(responses)
        if self.settings.k_max == 1:
            pooled = largest(responses, inputs)
        else:
            pooled = largest_in_order(responses, inputs, k=self.settings.k_max, gap=self.gap)
        # Both activations are monotonic, so they can follow the pooling, where there is less to do.
        features = keras.activations.get(self.settings.activation)(pooled)
        return self.classify(self.dropout(features, training=training))[:, None]

    def pace(self, weight: keras.Variable) -> Pace:
        return Pace(orthogonal=len(weight.shape) == 3)
