"""Writes to TensorBoard."""

import io
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf


class Board:
    def __init__(self, folder: Path | None) -> None:
        """With no folder it writes nothing."""
        self._writer = (
            tf.summary.create_file_writer(str(folder)) if folder else tf.summary.create_noop_writer()
        )

    def trial(self, name: str, settings: Mapping[str, Any]) -> None:
        """Makes this folder a row of the HParams dashboard."""
        from tensorboard.plugins.hparams import api

        with self._writer.as_default():
            api.hparams(settings, trial_id=name)

    def scalars(self, group: str, values: Mapping[str, float], step: int) -> None:
        with self._writer.as_default():
            for name, value in values.items():
                tf.summary.scalar(f"{group}/{name}", value, step=step)

    def confusion(self, counts: np.ndarray, classes: list[str], step: int) -> None:
        """Rows are actual classes; a cell's shade is its share of the row."""
        from matplotlib.figure import Figure

        side = min(3 + 0.15 * len(classes), 16)
        figure = Figure(figsize=(side + 1, side), layout="constrained")
        axes = figure.subplots()
        axes.imshow(counts / np.maximum(counts.sum(axis=1, keepdims=True), 1), cmap="Blues", vmin=0, vmax=1)
        axes.set(xlabel="predicted", ylabel="actual")
        if len(classes) <= 100:
            names = [name[:30] for name in classes]
            axes.set_xticks(range(len(names)), names, rotation=90, fontsize=8, parse_math=False)
            axes.set_yticks(range(len(names)), names, fontsize=8, parse_math=False)
        if len(classes) <= 20:
            for (row, column), count in np.ndenumerate(counts):
                dark = count > counts[row].sum() / 2
                axes.text(column, row, str(count), ha="center", va="center", size=7, c="w" if dark else "k")
        picture = io.BytesIO()
        with warnings.catch_warnings(action="ignore"):  # The font lacks some scripts.
            figure.savefig(picture, format="png")
        with self._writer.as_default():
            tf.summary.image("test/confusion_matrix", tf.io.decode_png(picture.getvalue())[None], step=step)

    def __enter__(self) -> Board:
        return self

    def __exit__(self, *exception: object) -> None:
        self._writer.close()
