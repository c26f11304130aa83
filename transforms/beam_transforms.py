"""The Beam graphs that fit an encoding and write records.

Elements are shard paths, never rows: the work within a shard is a few TensorFlow ops over many rows, and
what passes between steps is small on every runner. Each step writes whole files under fixed names, so a
retried one loses and doubles nothing.
"""

import contextlib
import functools
import math
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import apache_beam as beam
import pyarrow as pa
import pyarrow.parquet as pq
import tensorflow as tf

from transforms import counting, records
from transforms.augmentation import Augmenter
from transforms.dataset import Dataset
from transforms.encoding_settings import AugmentationSettings, EncodingSettings
from transforms.encodings.base import (
    Counts,
    Encoding,
    FitContext,
    Limit,
    load_encoding,
    read_fitted,
    write_fitted,
)
from transforms.errors import UserError
from transforms.files import atomic
from transforms.progress import Say, watching_files
from transforms.runners import create_pipeline

_SHARDS_PER_PARTITION = 4
_CHUNK_ROWS = 512  # Small enough for the cache, and to share a shard between cores.
_TEXTS = tf.TensorSpec([None], tf.string)
_NUMBERS = tf.TensorSpec([None], tf.int32)


@dataclass(frozen=True)
class Task:
    """What a worker needs to make the encoding and to find its files."""

    encoding: str
    settings: EncodingSettings
    augmentation: AugmentationSettings
    folder: Path  # Gets fitted.npz and the records.
    runner: str = "DirectRunner"
    beam_options: tuple[str, ...] = ()
    progress_bars: bool = False

    @contextlib.contextmanager
    def pipeline(self, title: str, *, writes: str, files: int) -> Iterator[beam.Pipeline]:
        """Runs on leaving the block, and must then have left so many `files` that match `writes`."""
        with (
            watching_files(title, self.folder, writes, total=files, shown=self.progress_bars),
            create_pipeline(self.runner, self.beam_options) as pipeline,
        ):
            yield pipeline
        if len(list(self.folder.glob(writes))) != files:
            raise UserError(f"Beam's workers did not write to {self.folder}. They must share that folder.")


def fit_encoding(task: Task, dataset: Dataset, say: Say) -> None:
    """Counts on the training split alone, and writes fitted.npz."""
    encoding = load_encoding(task.encoding, task.settings)
    limits, counts = encoding.limits(), {}
    if limits:
        shards = dataset.shards("train")
        parts = math.ceil(len(shards) / _SHARDS_PER_PARTITION)
        scratch = task.folder / "counts"
        scratch.mkdir()
        files = (len(shards) + 1) * parts * len(limits)
        with task.pipeline("Counting", writes="counts/[!.]*", files=files) as pipeline:
            _ = (
                pipeline
                | beam.Create(list(map(str, shards)))
                | beam.ParDo(CountShard(task, scratch, parts))
                | beam.GroupByKey()
                | beam.Map(_total_partition, limits, scratch)
            )
        for name, limit in limits.items():
            totals = (counting.read(scratch / f"{name}-{part}.npy") for part in range(parts))
            counts[name] = functools.reduce(functools.partial(_commonest_of_both, limit), totals)
        shutil.rmtree(scratch)
    write_fitted(task.folder, encoding.fit(FitContext(counts, dataset, task.augmentation.seed, say)))


def write_records(task: Task, dataset: Dataset, *, passes: int) -> None:
    """Training records for each pass, and validation records, which are never augmented."""
    work: list[tuple[str, int | None]] = [(str(shard), None) for shard in dataset.shards("validation")]
    work += [(str(shard), number) for shard in dataset.shards("train") for number in range(passes)]
    with task.pipeline("Writing records", writes="[!.]*.tfrecord", files=len(work)) as pipeline:
        _ = pipeline | beam.Create(work) | beam.ParDo(EncodeShard(task))


class CountShard(beam.DoFn):
    """A shard's path to ("name-partition", file of that partition's counts)."""

    def __init__(self, task: Task, scratch: Path, parts: int) -> None:
        self.task, self.scratch, self.parts = task, scratch, parts

    def setup(self) -> None:
        encoding = load_encoding(self.task.encoding, self.task.settings)

        def count(texts: tf.Tensor) -> dict[str, Any]:
            return {name: counting.count_texts(keys) for name, keys in encoding.keys(texts).items()}

        self.count = tf.function(count, autograph=False).get_concrete_function(_TEXTS)

    def process(self, shard: str) -> Iterator[tuple[str, str]]:
        table = pq.read_table(shard, columns=["text"])
        chunks = list(_over_chunks(lambda chunk: self.count(tf.constant(chunk["text"].to_pylist())), table))
        for name in chunks[0]:
            counts = counting.join([Counts(*(part.numpy() for part in chunk[name])) for chunk in chunks])
            for number, part in enumerate(counting.partition(counts, self.parts)):
                path = self.scratch / f"{name}-{number}-{Path(shard).stem}.npy"
                counting.write(path, part)
                yield f"{name}-{number}", str(path)


def _total_partition(group: tuple[str, Iterable[str]], limits: dict[str, Limit], scratch: Path) -> None:
    partition, paths = group
    counts = counting.total(counting.join([counting.read(Path(path)) for path in set(paths)]))
    counting.write(
        scratch / f"{partition}.npy", counting.commonest(counts, limits[partition.rsplit("-", 1)[0]])
    )


def _commonest_of_both(limit: Limit, first: Counts, second: Counts) -> Counts:
    return counting.commonest(counting.join([first, second]), limit)


class EncodeShard(beam.DoFn):
    """(A shard's path, its pass or None for no augmentation) to a TFRecord file."""

    def __init__(self, task: Task) -> None:
        self.task = task

    def setup(self) -> None:
        task = self.task
        encoding: Encoding = load_encoding(task.encoding, task.settings, read_fitted(task.folder))
        self.augment = Augmenter(task.augmentation)

        def encode(texts: tf.Tensor, labels: tf.Tensor, label_counts: tf.Tensor) -> tf.Tensor:
            ragged_labels = tf.RaggedTensor.from_row_lengths(labels, label_counts, validate=False)
            return records.serialize(encoding.encode(texts) | {"labels": ragged_labels})

        self.encode = tf.function(encode, autograph=False).get_concrete_function(_TEXTS, _NUMBERS, _NUMBERS)

    def process(self, work: tuple[str, int | None]) -> None:
        shard, pass_number = Path(work[0]), work[1]

        def encode(chunk: pa.RecordBatch) -> Any:
            texts, labels = chunk["text"].to_pylist(), chunk["labels"]
            if pass_number is not None:
                texts = self.augment(texts, pass_number)
            numbers = labels.flatten().to_numpy(), labels.value_lengths().to_numpy()
            return self.encode(tf.constant(texts), *map(tf.constant, numbers)).numpy()

        path = records.Records(self.task.folder).path(shard, pass_number or 0)
        with atomic(path) as scratch, tf.io.TFRecordWriter(str(scratch)) as writer:
            for chunk in _over_chunks(encode, pq.read_table(shard, columns=["text", "labels"])):
                for record in chunk:
                    writer.write(record)


def _over_chunks(function: Callable[[pa.RecordBatch], Any], table: pa.Table) -> Iterator[Any]:
    """In order, on all cores: TensorFlow ops release Python's lock."""
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        yield from pool.map(function, table.to_batches(_CHUNK_ROWS))
