"""Training: a fit with early stopping, one for each other fold of small data, and a last fit on all rows."""

import os
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import tensorflow as tf

from trainer import batches
from trainer.checkpoints import Position, State
from trainer.decisions import calibration
from trainer.fit import Fit, Job
from trainer.history import History
from trainer.training_settings import DecisionSettings

# Validation logits are held in memory.
MOST_VALIDATION_ROWS, MOST_VALIDATION_SCORES = 20_000, 5_000_000
_KEPT_BYTES = 1_000_000  # Validation records below this size are parsed once and kept.


def train(job: Job, state: State | None = None) -> State:
    """Runs to the end, from a checkpoint's `state` if given. The result's kept weights are the model."""
    state, patience = state or State(history=History(metric=job.metric)), job.training.patience
    fit = Fit(job, state)
    validate, position = _Validator(fit), state.position
    for number in range(position.round, len(job.rounds)):
        with fit.running():
            while number == 0 and not (fit.finished or 0 < patience <= position.epoch - state.best_epoch):
                _judge(fit, fit.run_epoch(), validate)
            while number > 0 and state.position.epoch < state.kept_epoch and not fit.finished:
                fit.run_epoch()
        _end_round(fit, validate)
        if number + 1 < len(job.rounds):
            state.position = Position(round=number + 1)
            if job.rounds[number + 1].continues:
                fit.model.network.set_weights(state.kept_weights)
                state.variables = fit.values()
            # Setting a round up can take long and cannot save, but those of small data are over in seconds.
            if job.cluster.is_chief and not job.summary.folds:
                job.checkpoints.save(state)
    return state


def _end_round(fit: Fit, validate: _Validator) -> None:
    """The last fit has no unseen rows to calibrate on, so the kept outputs stay those of earlier rounds."""
    job, state, number = fit.job, fit.state, fit.position.round
    if number < job.summary.folds:
        if number == 0:
            fit.model.network.set_weights(state.kept_weights)
        else:
            state.kept_outputs = list(map(np.concatenate, zip(state.kept_outputs, validate(), strict=True)))
        state.fold_weights += fit.changed_weights()
    elif number > 0:
        state.kept_weights, state.history.refitted = fit.model.network.get_weights(), True
        if job.summary.folds:
            state.history.validation = _scores(fit, *state.kept_outputs)


def finish_early(job: Job, state: State) -> State:
    """Trains no further. The checkpoint's own weights are judged as if an epoch had ended there."""
    if state.position.round == 0:
        # The rank to beat is the kept weights', whatever --keep_best says.
        if kept := state.history.validation:
            state.best_rank = kept[job.metric], -kept["loss"]
        fit = Fit(replace(job, training=replace(job.training, keep_best=True)), state)
        with fit.running():
            if state.position.epoch_loss:
                _judge(fit, fit.end_epoch(), _Validator(fit))
    return state


def describe(classes: list[str], decision: calibration.Decision, history: History) -> list[str]:
    """What validation decided, where a user would want to know."""
    lines = []
    if len(history.heads) > 1 and history.validation:
        weights = np.array(decision.head_weights)
        shares = zip(history.heads, weights / weights.sum(), strict=True)
        lines.append(
            f"Blend, by the validation rows: {', '.join(f'{name} {share:.0%}' for name, share in shares)}."
        )
    if decision.cascade:
        lines.append(
            f"The {history.heads[-1]} reads only the texts that leave the other heads in doubt: "
            f"{decision.cascade.share:.0%} of the validation rows."
        )
    if history.refitted:
        lines.append("The last fit learnt from the held-out rows too.")
    if len(set(decision.priority)) > 1:
        lines.append(f"Rare classes are favoured in the ranking, for a better {history.metric}.")
    if unmet := [name for name, level in zip(classes, decision.thresholds, strict=True) if level > 1]:
        which = "any class" if len(unmet) == len(classes) else ", ".join(unmet)
        lines.append(
            f"The validation rows do not show --target_precision for {which}: the model abstains there."
        )
    return lines


def _judge(fit: Fit, loss: float, validate: _Validator) -> None:
    """Scores the epoch that has just ended, and keeps its weights if they are to be kept."""
    job, state, model, history = fit.job, fit.state, fit.model, fit.state.history
    logits, labels = outputs = validate()
    history.has_costly_head, scores = model.network.has_costly_head, _scores(fit, logits, labels)
    epoch: dict[str, Any] = {
        "epoch": state.position.epoch,
        "step": state.position.step,
        "train_loss": loss,
        "validation": scores if len(labels) else {},
    }
    history.epochs.append(epoch)
    history.heads, history.mixed_precision = list(model.network.head_names), model.mixed_precision
    job.board.scalars("validation", epoch["validation"], epoch["step"])
    job.watcher.on_epoch(history)
    if len(labels):
        fit.bar.set_postfix_str(f"validation {job.metric} {scores[job.metric]:.1%}")
    # Other processors round otherwise, and every machine must stop at the same epoch.
    score, closeness = job.cluster.from_chief(scores[job.metric], -scores["loss"])
    if state.best_rank is None or (score, closeness) >= state.best_rank or not len(labels):
        state.best_rank, state.best_epoch = (score, closeness), epoch["epoch"]
    if state.best_epoch == epoch["epoch"] or not job.training.keep_best:
        state.kept_epoch, history.validation = epoch["epoch"], epoch["validation"]
        state.kept_weights, state.kept_outputs = model.network.get_weights(), outputs


def _scores(fit: Fit, logits: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    settings = DecisionSettings(metric=fit.job.metric)
    costly = fit.model.network.has_costly_head
    return calibration.fit(logits, labels, fit.job.summary, settings, has_costly_head=costly)[1]


class _Validator:
    """Gives logits `[rows, heads, classes]` and boolean labels for the rows that the round holds out."""

    def __init__(self, fit: Fit) -> None:
        self._fit = fit
        self._forward: Any = None
        self._batches: dict[int, Iterable[Any]] = {}  # By round.

    def __call__(self) -> list[np.ndarray]:
        model, number = self._fit.model, self._fit.position.round
        classes, heads = len(model.classes), len(model.network.head_names)
        if number not in self._batches:
            self._batches = {number: self._open()}
        logits, labels = [np.zeros((0, heads, classes), np.float32)], [np.zeros((0, classes), bool)]
        for inputs, hot in self._batches[number]:
            logits.append(self._forward(inputs).numpy())
            labels.append(hot.numpy() > 0)
        return [np.concatenate(logits), np.concatenate(labels)]

    def _open(self) -> Iterable[Any]:
        fit, model, files = self._fit, self._fit.model, self._fit.round.held_out
        most_rows = min(MOST_VALIDATION_ROWS, max(MOST_VALIDATION_SCORES // len(model.classes), 1_000))
        dataset = batches.in_order(
            model, files, batch_size=4 * fit.job.training.batch_size, most_rows=most_rows
        )
        self._forward = self._forward or tf.function(
            model.network.call, input_signature=dataset.element_spec[:1], autograph=False
        )
        # Each pass over a dataset optimises its graph anew, which takes longer than reading a few rows.
        return list(dataset) if sum(map(os.path.getsize, files)) < _KEPT_BYTES else dataset
