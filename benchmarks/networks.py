"""Our ConvNets beside stock ones, and our Beam stage beside a row-at-a-time one, in texts a second.

  python -m benchmarks.networks --data=DATA char_cnn
  python -m benchmarks.networks --data=DATA text_cnn
  python -m benchmarks.networks --data=DATA beam

Our training rate is a real run's, input pipeline included. Stock networks are given ready arrays.
"""

import argparse
import shutil
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import common
from serving import Classifier
from transforms.dataset import Dataset
from transforms.encoding_settings import PAPER_ALPHABET, AugmentationSettings, EncodingSettings
from transforms.runtime import load_beam, load_tensorflow

LENGTH = 1014


def our_run(flags: argparse.Namespace, name: str, model: str, **settings: Any) -> Any:
    output = flags.work / f"speed-{name}-{model}"
    shutil.rmtree(output, ignore_errors=True)
    settings |= {"test_input": None, "test_fraction": 0, "validation_fraction": 0}
    return common.train(flags.data / name, output, model=model, **settings)


def padded_batches(run: Any, *, count: int) -> tuple[list[tuple[np.ndarray, np.ndarray]], int]:
    """The first of a run's records, padded to the model's length or the longest text; and the ids' range."""
    tf = load_tensorflow()
    from transforms import records

    stored = tf.data.TFRecordDataset(records.Records(run.folder / "records").files("train"))
    features = records.parse(next(iter(stored.batch(10**6))), ["ids", "labels"])
    size, ids = run.config.batch_size, features["ids"]
    length = LENGTH if run.config.model.startswith("char") else int(ids.bounding_shape()[1])
    padded, labels = (
        ids[: count * size].to_tensor(shape=[None, length]).numpy(),
        features["labels"].values.numpy(),
    )
    batches = [(padded[at : at + size], labels[at : at + size]) for at in range(0, len(padded), size)]
    return batches, int(tf.reduce_max(ids)) + 1


def char_cnn(flags: argparse.Namespace) -> None:
    run = our_run(flags, "ag_news", "char_cnn_small", alphabet="paper", batch_size=128, max_steps=40)
    from benchmarks import stock

    batches, _ = padded_batches(run, count=7)
    network = stock.char_cnn(length=LENGTH, channels=len(PAPER_ALPHABET), classes=4)
    common.row("char_cnn_small on ag_news", "Ours", "Stock Keras, float32", "Ratio")
    ours, theirs = (
        run.metrics["train"]["examples_per_second"],
        common.rate(stock.keras_step(network), batches, rows=128),
    )
    common.row(
        f"Training ({'bfloat16' if run.metrics['train']['mixed_precision'] else 'float32'})",
        ours,
        theirs,
        ours / theirs,
    )
    classifier, texts = Classifier.load(run.folder), common.read(flags.data / "ag_news", "test")[0]
    ours = common.rate(classifier.predict, [texts[:512], texts[-3072:]], rows=3072)
    theirs = common.rate(lambda batch: network.predict_on_batch(batch[0]), batches, rows=128)
    common.row("Prediction (our export, from raw text)", ours, theirs, ours / theirs)


def text_cnn(flags: argparse.Namespace) -> None:
    common.row("text_cnn training", "Ours", "Stock Keras", "Stock PyTorch", "Over the faster")
    for name in ("mr", "ag_news"):
        run = our_run(flags, name, "text_cnn", max_steps=200, stop_after="evaluate")
        from benchmarks import stock

        (batches, words), classes = padded_batches(run, count=25), len(run.metrics["classes"])
        steps = (
            stock.keras_step(stock.text_cnn(length=batches[0][0].shape[1], words=words, classes=classes)),
            stock.torch_text_cnn_step(words=words, classes=classes),
        )
        rates = [common.rate(step, batches, rows=run.config.batch_size, warm_up=3) for step in steps]
        ours = run.metrics["train"]["examples_per_second"]
        common.row(name, ours, *rates, ours / max(rates))


def beam(flags: argparse.Namespace) -> None:
    run = our_run(flags, "ag_news", "char_cnn_small", stop_after="ingest")
    tf, _ = load_tensorflow(), load_beam()
    from benchmarks.row_at_a_time import write_records
    from transforms import beam_transforms, records

    dataset, folder = Dataset(run.folder / "data"), run.folder / "records"
    folder.mkdir()
    settings = EncodingSettings(alphabet="paper", length=LENGTH)
    task = beam_transforms.Task("characters:CharacterEncoding", settings, AugmentationSettings(), folder)
    beam_transforms.fit_encoding(task, dataset, print)

    def compare(title: str, rows: int, *, tries: int) -> None:
        ours = min(
            common.seconds(lambda: beam_transforms.write_records(task, dataset, passes=1))
            for _ in range(tries)
        )
        theirs = min(
            common.seconds(lambda: write_records(dataset, run.folder / "rows", LENGTH)) for _ in range(tries)
        )
        common.row(title, rows / ours, rows / theirs, theirs / ours)

    def contents(files: list[str] | list[Path]) -> list[Any]:
        stored = next(iter(tf.data.TFRecordDataset(list(map(str, files))).batch(10**6)))
        parsed = records.parse(stored, ["ids", "labels"])
        return sorted(zip(parsed["ids"].to_list(), parsed["labels"].to_list(), strict=True))

    common.row("Beam stage", "Ours", "Row at a time", "Ratio")
    compare("ag_news", dataset.summary.rows["train"], tries=3)
    assert contents(records.Records(folder).files("train")) == contents(list(run.folder.glob("rows-*")))
    for shard in dataset.shards("train"):  # So that Beam's start-up counts for less.
        for copy in range(7):
            shutil.copy(shard, shard.with_stem(f"{shard.stem}-{copy}"))
    compare("ag_news eight times over", 8 * dataset.summary.rows["train"], tries=1)


if __name__ == "__main__":
    common.run_part(__doc__, char_cnn, text_cnn, beam)
