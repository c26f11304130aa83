"""The paper's recurrent baseline: an LSTM over word vectors, averaged over time."""

import keras
from keras import ops

from trainer.models.base import Inputs, Network, Problem, Tensor, WordInput, built
from trainer.settings import NetworkSettings

OUTPUTS = 512


class LSTM(Network):
    def __init__(self, problem: Problem, settings: NetworkSettings) -> None:
        super().__init__(problem, settings)
        self.words = WordInput(problem, settings)
        self.recurrence = built(keras.layers.LSTM(OUTPUTS, return_sequences=True), self.words.width)
        self.dropout = keras.layers.Dropout(settings.dropout)
        self.classify = self.last_layer(OUTPUTS, "glorot_uniform")

    def call(self, inputs: Inputs, training: bool = False) -> Tensor:
        lengths = inputs["lengths"][:, None]
        steps = ops.arange(ops.maximum(ops.max(lengths), 1))[None, :]
        real = steps < lengths  # [batch, steps]
        ids = ops.take(
            ops.pad(inputs["ids"], [(1, 0)]), ops.where(real, inputs["starts"][:, None] + steps + 1, 0)
        )
        # Padding trails, so it reaches no real step and needs no mask inside the recurrence.
        outputs = self.recurrence(self.words(ids))
        weights = ops.cast(real, outputs.dtype) / ops.cast(ops.maximum(lengths, 1), outputs.dtype)
        mean = ops.sum(outputs * weights[..., None], axis=1)
        return self.classify(self.dropout(mean, training=training))[:, None]
