"""Encodes and packs AG News for `benchmarks.trainer.gpu`, and records the CPU's outputs. Needs TensorFlow.

python -m benchmarks.trainer.gpu_prepare --data=DATA [--work=FOLDER]
"""

from pathlib import Path

import numpy as np
import tensorflow as tf

from benchmarks import common
from benchmarks.trainer import gpu_encoder, gpu_inputs
from benchmarks.trainer.gpu_inputs import BATCH_SIZES, LENGTH, Batch, Workload
from trainer.model import Blueprint, Model
from trainer.models.catalog import MODELS
from trainer.models.encoder import lay_out
from trainer.models.network import Problem
from trainer.models.transformer_choices import ENGLISH
from trainer.training_settings import NetworkSettings
from transforms.encodings import pretrained
from transforms.encodings.encoding import load_encoding
from transforms.encodings.encoding_settings import PAPER_ALPHABET, EncodingSettings
from transforms.encodings.tokenizers import WordPiece

TEXTS, ENCODER_BATCH_SIZES = 4096, (32, 256)
_SETTINGS = EncodingSettings(length=LENGTH, alphabet="paper")


def make_model(name: str, texts: list[str], classes: list[str]) -> Model:
    fitted = {"alphabet": np.array(list(map(ord, PAPER_ALPHABET)))}
    if name == "text_cnn":
        keys = load_encoding(MODELS[name].encoding, _SETTINGS).keys(tf.constant(texts))["words"]
        words, counts = np.unique(keys.values, return_counts=True)
        fitted = {"words": words[np.argsort(-counts)[: _SETTINGS.vocabulary_size]]}
    blueprint = Blueprint(
        name=name,
        classes=classes,
        multi_label=False,
        encoding=_SETTINGS,
        network=NetworkSettings(),
        fitted=fitted,
    )
    return Model(blueprint)


def make_batches(
    model: Model, texts: list[str], labels: np.ndarray, *, size: int, length: int
) -> list[Batch]:
    batches = []
    for start in range(0, len(texts), size):
        features = model.encoding.encode(tf.constant(texts[start : start + size]))
        packed = {name: part.numpy() for name, part in model.inputs(features).items()}
        padded = features["ids"].to_tensor(shape=[None, length]).numpy()
        batches.append(Batch(packed, padded, labels[start : start + size]))
    if "distinct" in batches[0].packed:  # XLA would compile anew for each count of distinct words.
        most = max(len(batch.packed["distinct"]) for batch in batches)
        for batch in batches:
            batch.packed["distinct"] = np.pad(
                batch.packed["distinct"], (0, most - len(batch.packed["distinct"]))
            )
    return batches


def encoder_workload(texts: list[str], labels: np.ndarray, classes: int) -> Workload:
    """Each batch has a shape of its own, which XLA compiles for, so there are only two of each size."""
    fitted = pretrained.locate(ENGLISH).read_tokenizer()
    tokens = WordPiece(fitted)(tf.constant(texts))[:, : pretrained.MOST_TOKENS]

    def batch(start: int, size: int) -> Batch:
        ids = tokens[start : start + size]
        packed = {name: part.numpy() for name, part in lay_out(ids, gpu_encoder.HEADS)._asdict().items()}
        return Batch(packed, ids.to_tensor().numpy(), labels[start : start + size])

    problem = Problem(classes=classes, size=len(fitted["wordpieces"]), length=pretrained.MOST_TOKENS)
    timed = {f"AG News, {size}": [batch(0, size), batch(size, size)] for size in ENCODER_BATCH_SIZES}
    checked = batch(0, 16)
    return Workload(problem, timed, checked, gpu_encoder.Ours(problem)(checked.packed).numpy()[:, 0])


def prepare(name: str, folder: Path) -> Workload:
    corpus, names = common.read(folder, "train")
    classes, numbers = np.unique(names, return_inverse=True)
    chosen = np.random.default_rng(0).permutation(len(corpus))[:TEXTS]
    texts, labels = [corpus[row] for row in chosen], numbers[chosen].astype(np.int32)
    if name == "transformer":
        return encoder_workload(texts, labels, len(classes))
    model = make_model(name, corpus, classes.tolist())
    repeated = [" ".join([text] * (LENGTH // len(text) + 2)) for text in texts]

    samples, length = {"AG News": texts, "Full length": repeated}, LENGTH
    if name == "text_cnn":  # It has no fixed length, so stock networks pad to the longest text.
        samples = {"AG News": texts}
        length = int(model.encoding.encode(tf.constant(texts))["ids"].bounding_shape()[1])
    timed = {
        f"{title}, {size}": make_batches(model, sample, labels, size=size, length=length)
        for title, sample in samples.items()
        for size in BATCH_SIZES
    }
    (checked,) = make_batches(model, ["", *texts[:13], *repeated[:2]], labels, size=16, length=length)
    gpu_inputs.seed_weights(model.network)
    problem = Problem(classes=len(classes), size=model.encoding.size, length=length)
    return Workload(problem, timed, checked, model.network(checked.packed).numpy()[:, 0])


if __name__ == "__main__":
    flags = common.parser(__doc__).parse_args()
    tf.config.set_visible_devices([], "GPU")
    flags.work.mkdir(parents=True, exist_ok=True)
    for name in ("char_cnn_small", "char_cnn_large", "text_cnn", "transformer"):
        gpu_inputs.write(flags.work / f"{name}.npz", prepare(name, flags.data / "ag_news"))
