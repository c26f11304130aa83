"""Training: a fit with early stopping and calibration, and perhaps a last fit on more rows."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import tensorflow as tf

from trainer import batches, calibration
from trainer.fit import Fit, History, Job
from trainer.model import Model
from transforms.records import Records

MOST_VALIDATION_ROWS = 20_000  # Their logits are held in memory.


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
    fit.close()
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


def _fit_with_validation(job: Job, fit: Fit, history: History) -> tuple[calibration.Decision, int]:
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
    fit.close()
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
