"""One fit of a model: steps, epochs, the schedule and the loss."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from trainer import batches, calibration
from trainer.board import Board
from trainer.model import Blueprint, Model
from trainer.optimizer import Optimizer, rate_factor
from trainer.settings import DecisionSettings, TrainingSettings
from transforms.dataset import Split, Summary
from transforms.errors import UserError
from transforms.progress import progress_bar
from transforms.records import Records

_LOG_STEPS = 20


@dataclass(frozen=True, kw_only=True)
class Job:
    blueprint: Blueprint
    records: Records
    summary: Summary
    training: TrainingSettings
    decision: DecisionSettings
    board: Board
    progress_bars: bool = True
    on_epoch: Callable[[dict[str, Any]], None] = lambda epoch: None


@dataclass(kw_only=True)
class History:
    """The contents of history.json."""

    metric: str
    epochs: list[dict[str, Any]] = field(default_factory=list)
    validation: dict[str, float] = field(default_factory=dict)  # Of the weights that were kept.
    steps: int = 0
    examples: int = 0
    seconds: float = 0.0  # In training steps alone.
    mixed_precision: bool = False
    refitted: bool = False


class Fit:
    """One run of the schedule, from fresh weights."""

    def __init__(
        self, job: Job, settings: TrainingSettings, history: History, *, splits: tuple[Split, ...], name: str
    ) -> None:
        self.settings, self.history, self.board, self.name = settings, history, job.board, name
        keras.utils.set_random_seed(settings.seed)
        self.model = Model(job.blueprint, precision=settings.precision)
        passes = [
            [file for split in splits for file in job.records.files(split, number if split == "train" else 0)]
            for number in range(job.records.passes)
        ]
        self.model.network.adapt(batches.in_order(self.model, passes[0], batch_size=8 * settings.batch_size))
        dataset = batches.for_training(self.model, passes, settings, class_rows=job.summary.class_rows)
        self._stream, self._step = iter(dataset), make_step(self.model, settings, job.summary)

        rows = sum(job.summary.rows[split] for split in splits)
        self.epoch_steps = settings.steps_per_epoch or math.ceil(rows / settings.batch_size)
        self.total_steps = min(self.epoch_steps * settings.epochs, settings.max_steps or 2**62)
        self.step = self.epoch = 0
        self._started = math.inf  # Set after the first step, which mostly builds the graph.
        self.bar = progress_bar(name, total=1.0, shown=job.progress_bars)

    def close(self) -> None:
        """Stops the input threads now, and not whenever the collector comes by."""
        self._stream = None
        self.bar.close()

    @property
    def finished(self) -> bool:
        return self._progress(self.step) >= 1

    def _progress(self, step: float) -> float:
        elapsed = max(time.perf_counter() - self._started, 0)
        return min(max(step / self.total_steps, elapsed / (self.settings.time_budget or math.inf)), 1)

    def run_epoch(self) -> float:
        """Returns the mean loss."""
        end, losses = min(self.step + self.epoch_steps, self.total_steps), list[float]()
        while not losses or (self.step < end and not self.finished):
            losses += self._run_steps(min(_LOG_STEPS, end - self.step) if self.step else 1)
        self.epoch += 1
        return float(np.mean(losses))

    def _run_steps(self, count: int) -> list[float]:
        started, losses = time.perf_counter(), list[float]()
        while not losses or (len(losses) < count and not self.finished):
            factor = rate_factor(self.settings, progress=self._progress(self.step + 0.5), epoch=self.epoch)
            losses.append(float(self._step(self._stream, tf.constant(factor, tf.float32))))
            self.step += 1
            if not math.isfinite(losses[-1]):
                raise UserError(f"The loss became {losses[-1]} at step {self.step}. Lower --learning_rate.")
            self.bar.update(max(self._progress(self.step) - self.bar.n - 1e-9, 0))
        seconds, examples = time.perf_counter() - started, len(losses) * self.settings.batch_size
        self.history.steps += len(losses)
        if self.step > 1 or self.finished:
            self.history.examples += examples
            self.history.seconds += seconds
        self._started = min(self._started, time.perf_counter())
        rate = factor * self.settings.learning_rate
        values = {
            "loss": float(np.mean(losses)),
            "learning_rate": rate,
            "examples_per_second": examples / seconds,
        }
        self.board.scalars(self.name.lower().replace(" ", "_"), values, self.step)
        return losses


def make_step(model: Model, settings: TrainingSettings, summary: Summary) -> Callable[..., tf.Tensor]:
    """Gives a function that trains on a stream's next batch, at a share of the highest rate."""
    network, optimizer = model.network, Optimizer(model.network, settings)
    prior = calibration.prior_logits(summary).astype(np.float32)
    if "balanced" in (settings.sampling, settings.class_weights):
        prior *= 0  # Training sees every class as equally likely.
    weights: Any = np.ones_like(prior)
    if settings.class_weights == "balanced":
        counts, rows = np.maximum(summary.class_rows, 1).astype(np.float32), summary.rows["train"]
        weights = np.maximum(rows - counts, 1) / counts if model.multi_label else rows / len(counts) / counts

    def step(stream: Any, factor: tf.Tensor) -> tf.Tensor:
        inputs, labels = next(stream)
        with tf.GradientTape() as tape:
            logits = network(inputs, training=True) + prior  # [batch, heads, classes]
            if model.multi_label:
                losses = tf.nn.weighted_cross_entropy_with_logits(
                    labels[:, None] + tf.zeros_like(logits), logits, weights
                )
            else:
                losses = -(labels * weights)[:, None] * tf.nn.log_softmax(logits)
            loss = tf.reduce_mean(tf.reduce_sum(losses, axis=(1, 2)))
            penalised = loss + sum(network.losses)
        gradients = tape.gradient(penalised, [weight.value for weight in network.trainable_weights])
        optimizer.apply(gradients, factor)
        return loss / len(network.head_names)

    return tf.function(step, autograph=False)
