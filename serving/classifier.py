"""An exported model, for use from Python.

classifier = serving.Classifier.load("runs/tickets")
classifier.predict(["I was charged twice"])[0].label
"""

import functools
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgspec
import numpy as np

from serving.export.card import CARD_PATH, ModelCard
from serving.inference.folders import find_export
from serving.inference.saved_model import DEFAULT_SIGNATURE, SavedModel, Tensors
from serving.inference.table_index import read_tables
from serving.portable.numpy_classifier import NumpyClassifier
from serving.portable.predictions import BaseClassifier, concatenate
from transforms.common.batching import batch_slices
from transforms.common.errors import UserError
from transforms.common.files import read_json

# String ops use one core each, so a second call in flight keeps the others busy.
CONCURRENT_BATCHES = 2

_OUTPUTS = ("labels", "scores", "accepted", "reason", "unfamiliarity")
_processes_with_models: set[int] = set()  # A forked process finds its parent's id in here.


class Classifier(BaseClassifier):
    """Gives the answers of the export's serving signature, and needs no TensorFlow if NumPy can give them.

    It pickles as the path of its version, so it can be sent to worker processes.
    """

    error = UserError

    def __init__(self, export: Path) -> None:
        self.card = read_card(export)
        super().__init__(self.card.classes, self.card.config)
        self.path = export.resolve()
        self._written = (export / CARD_PATH).stat().st_mtime_ns
        self._model: NumpyClassifier | SavedModel | None = None

    def __reduce__(self) -> tuple[Callable[[Path, int], Classifier], tuple[Path, int]]:
        return _receive, (self.path, self._written)

    @classmethod
    def load(cls, model: str | os.PathLike[str]) -> Classifier:
        """Loads the newest version in a run or its `serving` folder, or one version's folder."""
        classifier = cls(find_export(model))
        classifier._loaded_model()
        return classifier

    def run(self, texts: Sequence[bytes]) -> Tensors:
        model = self._loaded_model()
        if isinstance(model, NumpyClassifier):
            return model.run(texts)
        names = tuple(name for name in _OUTPUTS if name in model.signatures[DEFAULT_SIGNATURE].outputs)
        rows = np.array(texts, object)
        sizes = np.fromiter(map(len, texts), np.int64, len(texts))
        slices = list(batch_slices(sizes, self.card.batch_scale))

        def run_batch(part: slice) -> Tensors:
            return model.run(DEFAULT_SIGNATURE, {"text": rows[part]}, names)

        if len(slices) <= 1:
            return run_batch(slice(None))
        with ThreadPoolExecutor(CONCURRENT_BATCHES) as pool:
            return concatenate(list(pool.map(run_batch, slices)))

    def _loaded_model(self) -> NumpyClassifier | SavedModel:
        """A worker loads the model on its first call, where an error reaches the caller."""
        if self._model is None and (stored := read_tables(self.path)):
            self._model = NumpyClassifier(*stored)
        if isinstance(self._model, NumpyClassifier):
            return self._model
        if _processes_with_models - {os.getpid()}:
            raise UserError(
                "TensorFlow would hang in a forked process. "
                'Start the workers with multiprocessing.get_context("spawn"), or use joblib.'
            )
        if self._model is None:
            _processes_with_models.add(os.getpid())
            self._model = SavedModel(self.path)
        return self._model


@functools.lru_cache(maxsize=1)
def _receive(export: Path, written: int) -> Classifier:
    """A worker keeps the model between tasks. `written` tells it from a later one at the same path."""
    return Classifier(export)


def read_card(export: Path) -> ModelCard:
    try:
        card = read_json(export / CARD_PATH, ModelCard)
    except FileNotFoundError:
        raise UserError(f"{export} is not a Charwise export: it has no {CARD_PATH}.") from None
    except msgspec.DecodeError as error:
        raise UserError(f"{export / CARD_PATH} is damaged: {error}.") from None
    if card.format_version > ModelCard.format_version:
        raise UserError(f"{export} comes from a newer Charwise. Upgrade to read it.")
    return card
