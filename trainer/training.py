"""The training loop, with early stopping, calibration and the last fit."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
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

MOST_VALIDATION_ROWS = 20_000  # Their logits are held in memory.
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


def train(job: Job) -> tuple[Model, calibration.Decision, History]:
    settings = job.training
    history = History(metric=calibration.choose_metric(job.decision, job.summary))
    refit = history.refitted = settings.refit and job.summary.rows["validation"] > 0
    if refit and settings.time_budget:
        settings = replace(settings, time_budget=settings.time_budget / 2)

    fit = Fit(job, settings, history, splits=("train",), name="Training")
    decision, best_epoch = _fit_with_validation(job, fit, history)
    if refit:
        # The decision stays that of the first fit: these weights have no unseen rows left to calibrate on.
        fit = Fit(job, settings, history, splits=("train", "validation"), name="Last fit")
        while fit.epoch < best_epoch and not fit.finished:
            fit.run_epoch()
    fit.bar.close()
    history.mixed_precision = fit.model.mixed_precision
    return fit.model, decision, history


def describe(model: Model, decision: calibration.Decision, history: History) -> list[str]:
    """What validation decided, where a user would want to know."""
    lines, names = [], model.network.head_names
    if len(names) > 1 and history.validation:
        weights = np.array(decision.head_weights)
        shares = ", ".join(
            f"{name} {share:.0%}" for name, share in zip(names, weights / weights.sum(), strict=True)
        )
        lines.append(f"Blend, by the validation rows: {shares}.")
    if history.refitted:
        lines.append("The last fit was on the training and validation rows together.")
    if len(set(decision.priority)) > 1:
        lines.append(f"Rare classes are favoured in the ranking, for a better {history.metric}.")
    if unmet := [name for name, level in zip(model.classes, decision.thresholds, strict=True) if level > 1]:
        which = "any class" if len(unmet) == len(model.classes) else ", ".join(unmet)
        lines.append(
            f"The validation rows do not show --target_precision for {which}: the model abstains there."
        )
    return lines


def _fit_with_validation(job: Job, fit: "Fit", history: History) -> tuple[calibration.Decision, int]:
    settings, network = job.training, fit.model.network
    validate = _validator(fit.model, job.records, 4 * settings.batch_size)
    best_rank, best_epoch = None, 0
    while not fit.finished:
        loss = fit.run_epoch()
        logits, labels = validate()
        decision, scores = calibration.fit(logits, labels, job.summary, job.decision)
        epoch: dict[str, Any] = {
            "epoch": fit.epoch,
            "step": fit.step,
            "train_loss": loss,
            "validation": scores if len(labels) else {},
        }
        history.epochs.append(epoch)
        job.board.scalars("validation", epoch["validation"], fit.step)
        job.on_epoch(epoch)
        if len(labels):
            fit.bar.set_postfix_str(f"validation {history.metric} {scores[history.metric]:.1%}")
        rank = scores[history.metric], -scores["loss"]
        if best_rank is None or rank >= best_rank or not len(labels):
            best_rank, best_epoch = rank, fit.epoch
        if best_epoch == fit.epoch or not settings.keep_best:
            kept = decision, fit.epoch, network.get_weights() if settings.keep_best else None
            history.validation = epoch["validation"]
        if settings.patience and fit.epoch - best_epoch >= settings.patience:
            break
    fit.bar.close()
    decision, kept_epoch, weights = kept
    if kept_epoch != fit.epoch:
        network.set_weights(weights)
    return decision, kept_epoch


def _validator(
    model: Model, records: Records, batch_size: int
) -> Callable[[], tuple[np.ndarray, np.ndarray]]:
    dataset = batches.in_order(
        model, records.files("validation"), batch_size=batch_size, most_rows=MOST_VALIDATION_ROWS
    )
    forward = tf.function(model.network.call, input_signature=dataset.element_spec[:1], autograph=False)

    def validate() -> tuple[np.ndarray, np.ndarray]:
        classes = len(model.classes)
        logits, labels = [np.zeros((0, len(model.network.head_names), classes))], [np.zeros((0, classes))]
        for inputs, hot in dataset:
            logits.append(forward(inputs).numpy())
            labels.append(hot.numpy())
        return np.concatenate(logits), np.concatenate(labels) > 0

    return validate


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
        self._step = make_step(self.model, iter(dataset), settings, job.summary)

        rows = sum(job.summary.rows[split] for split in splits)
        self.epoch_steps = settings.steps_per_epoch or math.ceil(rows / settings.batch_size)
        self.total_steps = min(self.epoch_steps * settings.epochs, settings.max_steps or 2**62)
        self.step = self.epoch = 0
        self._started = math.inf  # Set after the first step, which mostly builds the graph.
        self.bar = progress_bar(name, total=1.0, shown=job.progress_bars)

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
            losses.append(float(self._step(tf.constant(factor, tf.float32))))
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


def make_step(
    model: Model, stream: Any, settings: TrainingSettings, summary: Summary
) -> Callable[[tf.Tensor], tf.Tensor]:
    """Gives a function from a share of the highest rate to the loss on the stream's next batch."""
    network, optimizer = model.network, Optimizer(model.network, settings)
    prior = calibration.prior_logits(summary).astype(np.float32)
    if "balanced" in (settings.sampling, settings.class_weights):
        prior *= 0  # Training sees every class as equally likely.
    weights: Any = np.ones_like(prior)
    if settings.class_weights == "balanced":
        counts, rows = np.maximum(summary.class_rows, 1).astype(np.float32), summary.rows["train"]
        weights = np.maximum(rows - counts, 1) / counts if model.multi_label else rows / len(counts) / counts

    def step(factor: tf.Tensor) -> tf.Tensor:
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
