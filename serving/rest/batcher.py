"""Joins concurrent requests into one call of the model.

There is no timer. A lone request runs at once, and those that arrive meanwhile form the next batch.
"""

import asyncio
import bisect
import collections
import itertools
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from serving.inference.saved_model import SavedModel, Tensors
from serving.portable.predictions import concatenate
from serving.rest.status import RequestError
from transforms.common.batching import BATCH_BYTES, BATCH_ROWS, batch_slices
from transforms.common.errors import first_line

MAX_QUEUED_BYTES = 256 * 1024 * 1024
# Small, middling and large requests, in batches. Each class has its own room in the queue.
_SIZE_CLASSES = (1 / 16, 1)


@dataclass(slots=True)
class _Queued:
    rows: int = 0
    size: int = 0


@dataclass(frozen=True, slots=True)
class _Job:
    model: SavedModel
    signature_name: str
    inputs: Tensors
    rows: int  # 0 if it must run alone.
    size: int
    future: asyncio.Future[Tensors]

    def joins(self, other: _Job) -> bool:
        return (
            self.rows > 0
            and other.rows > 0
            and (self.model, self.signature_name) == (other.model, other.signature_name)
            and all(tensor.shape[1:] == other.inputs[name].shape[1:] for name, tensor in self.inputs.items())
        )


class Batcher:
    """Runs models on a thread of its own, for the callers of one event loop.

    `observe` is told the rows and seconds of each call of a model.
    """

    def __init__(self, *, enabled: bool, max_queued_rows: int, observe: Callable[[int, float], None]) -> None:
        self._enabled = enabled
        self._max_queued_rows = max_queued_rows
        self._observe = observe
        self._queued: dict[int, _Queued] = collections.defaultdict(_Queued)  # By size class.
        self._jobs: collections.deque[_Job] = collections.deque()
        self._arrivals = threading.Event()
        self._closed = False
        self._thread = threading.Thread(target=self._work, name="batcher", daemon=True)
        self._thread.start()

    async def run(self, model: SavedModel, signature_name: str, inputs: Tensors) -> Tensors:
        sizes = _row_sizes(inputs)
        rows, size = max(len(sizes), 1), int(sizes.sum())
        queued = self._queued[bisect.bisect_left(_SIZE_CLASSES, max(rows / BATCH_ROWS, size / BATCH_BYTES))]
        if queued.rows and (
            queued.rows + rows > self._max_queued_rows or queued.size + size > MAX_QUEUED_BYTES
        ):
            raise RequestError("The batch scheduling queue is full. Try again later", "UNAVAILABLE")
        queued.rows += rows
        queued.size += size
        try:
            if not (self._enabled and len(sizes) and _has_batch_dimension(model, signature_name)):
                return await self._submit(model, signature_name, inputs, 0, size)
            if rows == 1:
                return await self._submit(model, signature_name, inputs, rows, size)
            # A large request queues a batch at a time, so that others get their turn in between.
            parts = []
            for part in batch_slices(sizes):
                piece = _rows(inputs, part)
                parts.append(
                    await self._submit(model, signature_name, piece, len(sizes[part]), int(sizes[part].sum()))
                )
            return concatenate(parts)
        finally:
            queued.rows -= rows
            queued.size -= size

    def close(self) -> None:
        self._closed = True
        self._arrivals.set()
        self._thread.join()

    def _submit(
        self, model: SavedModel, signature_name: str, inputs: Tensors, rows: int, size: int
    ) -> asyncio.Future[Tensors]:
        future = asyncio.get_running_loop().create_future()
        self._jobs.append(_Job(model, signature_name, inputs, rows, size, future))
        self._arrivals.set()
        return future

    def _work(self) -> None:
        while not self._closed:
            self._arrivals.wait()
            self._arrivals.clear()
            while self._jobs and not self._closed:
                self._answer(self._next_batch())

    def _next_batch(self) -> list[_Job]:
        batch = [self._jobs.popleft()]
        rows, size = batch[0].rows, batch[0].size
        while self._jobs and batch[0].joins(self._jobs[0]):
            rows, size = rows + self._jobs[0].rows, size + self._jobs[0].size
            if rows > BATCH_ROWS or size > BATCH_BYTES:
                break
            batch.append(self._jobs.popleft())
        return [job for job in batch if not job.future.cancelled()]

    def _answer(self, batch: list[_Job]) -> None:
        if batch:
            results = self._results(batch)
            if not self._closed:
                batch[0].future.get_loop().call_soon_threadsafe(_deliver, batch, results)

    def _results(self, batch: list[_Job]) -> list[Tensors | RequestError]:
        outputs = self._call(batch)
        if len(batch) == 1:
            return [outputs]
        if isinstance(outputs, RequestError):
            # One caller's input must neither fail another's request nor show in their error.
            return [self._call([job]) for job in batch]
        ends = itertools.accumulate(job.rows for job in batch)
        return [_rows(outputs, slice(end - job.rows, end)) for job, end in zip(batch, ends, strict=True)]

    def _call(self, batch: list[_Job]) -> Tensors | RequestError:
        rows, started = sum(job.rows for job in batch), time.perf_counter()
        try:
            outputs = batch[0].model.run(batch[0].signature_name, concatenate([job.inputs for job in batch]))
        except Exception as error:
            return _request_error(error)
        self._observe(rows, time.perf_counter() - started)
        if rows and any(tensor.shape[:1] != (rows,) for tensor in outputs.values()):
            return RequestError("An output's first dimension is not the batch. Use --enable_batching=false")
        return outputs


def _deliver(batch: list[_Job], results: list[Tensors | RequestError]) -> None:
    for job, result in zip(batch, results, strict=True):
        if job.future.cancelled():
            continue
        if isinstance(result, RequestError):
            job.future.set_exception(result)
        else:
            job.future.set_result(result)


def _request_error(error: Exception) -> RequestError:
    from tensorflow.core.protobuf.error_codes_pb2 import Code

    return RequestError(first_line(error), Code.Name(getattr(error, "error_code", Code.Value("INTERNAL"))))


def _rows(tensors: Tensors, part: slice) -> Tensors:
    return {name: tensor[part] for name, tensor in tensors.items()}


def _row_sizes(inputs: Tensors) -> np.ndarray:
    """The bytes in each row. Empty unless the inputs share a first dimension."""
    counts = {len(tensor) if tensor.ndim else 0 for tensor in inputs.values()}
    sizes = np.zeros(counts.pop() if len(counts) == 1 else 0, np.int64)
    for tensor in inputs.values() if len(sizes) else ():
        if tensor.dtype.kind == "O":
            sizes += [sum(map(len, row)) for row in tensor.reshape(len(sizes), -1).tolist()]
        else:
            sizes += tensor.nbytes // len(sizes)
    return sizes


def _has_batch_dimension(model: SavedModel, signature_name: str) -> bool:
    signature = model.signatures[signature_name]
    shapes = [info.tensor_shape for info in (*signature.inputs.values(), *signature.outputs.values())]
    return all(shape.unknown_rank or (shape.dim and shape.dim[0].size == -1) for shape in shapes)
