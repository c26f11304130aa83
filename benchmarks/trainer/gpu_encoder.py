"""The transformer's encoder for `benchmarks.trainer.gpu`: ours, and that of Hugging Face's transformers.

Both have the shape of e5-small-v2, random weights and no dropout, and train their top six layers.
"""

from typing import Any

import keras
import numpy as np

from trainer.models.bert import Bert, Layout
from trainer.models.network import Inputs, Problem, built

DEPTH, TUNED_LAYERS, HEADS, WIDTH, INNER_WIDTH, POSITIONS = 12, 6, 12, 384, 1536, 512


class Ours(keras.Model):
    def __init__(self, problem: Problem) -> None:
        super().__init__()
        precision, self.dtype_policy = self.compute_dtype, "float32"
        self.bert = Bert(_random_weights(problem.size), tuned_layers=TUNED_LAYERS, precision=precision)
        start = keras.initializers.Constant(
            _normal(np.random.default_rng(1), self.bert.width, problem.classes)
        )
        self.classify = keras.layers.Dense(problem.classes, kernel_initializer=start, dtype="float32")
        built(self.classify, self.bert.width)
        self.built = True

    def call(self, inputs: Inputs, training: bool = False) -> Any:
        return self.classify(self.bert.apply(Layout(**inputs), training=training))[:, None]


def stock(problem: Problem) -> Any:
    """Takes ids `[batch, length]`, padded with 0."""
    import torch
    import transformers

    class Classifier(transformers.BertForSequenceClassification):
        def forward(self, ids: torch.Tensor) -> torch.Tensor:
            return super().forward(ids.long(), attention_mask=ids > 0).logits

    config = transformers.BertConfig(
        vocab_size=problem.size,
        hidden_size=WIDTH,
        intermediate_size=INNER_WIDTH,
        num_hidden_layers=DEPTH,
        num_attention_heads=HEADS,
        num_labels=problem.classes,
        hidden_dropout_prob=0.0,
        attention_probs_dropout_prob=0.0,
    )
    network = Classifier(config)
    for frozen in (network.bert.embeddings, network.bert.encoder.layer[:-TUNED_LAYERS]):
        frozen.requires_grad_(False)
    return network


def _normal(draws: np.random.Generator, *shape: int) -> np.ndarray:
    return draws.standard_normal(shape, np.float32) * 0.04


def _random_weights(tokens: int) -> dict[str, np.ndarray]:
    draws = np.random.default_rng(0)
    weights = {"depth": np.array(DEPTH), "attention_heads": np.array(HEADS), "norm_epsilon": np.array(1e-12)}
    weights["token_vectors"] = _normal(draws, tokens, WIDTH).astype(np.float16)
    weights["position_vectors"] = _normal(draws, POSITIONS, WIDTH)
    kernels = dict.fromkeys(("query", "key", "value", "mix"), (WIDTH, WIDTH))
    kernels |= {"expand": (WIDTH, INNER_WIDTH), "contract": (INNER_WIDTH, WIDTH)}
    norms = ["input_norm"]
    for layer in range(DEPTH):
        norms += [f"{layer}.attention_norm", f"{layer}.output_norm"]
        for name, shape in kernels.items():
            weights[f"{layer}.{name}.kernel"] = _normal(draws, *shape)
            weights[f"{layer}.{name}.bias"] = _normal(draws, shape[1])
    for name in norms:
        weights |= {f"{name}.scale": 1 + _normal(draws, WIDTH), f"{name}.bias": _normal(draws, WIDTH)}
    return weights
