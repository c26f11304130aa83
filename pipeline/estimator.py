"""Any of the models as a scikit-learn classifier.

cross_val_score(pipeline.TextClassifier(), texts, labels)
"""

import contextlib
import functools
import gc
import os
import random
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.config.request import read_request
from pipeline.config.run_settings import Config
from pipeline.stages.context import Context
from pipeline.stages.folder import Places
from pipeline.stages.preparation import prepare, read_inputs
from serving.classifier import Classifier
from serving.export.card import ModelCard
from serving.inference.table_index import Portable
from serving.portable.numpy_classifier import NumpyClassifier
from serving.portable.predictions import BaseClassifier
from transforms.common.errors import CannotSplit, UserError, import_extra
from transforms.common.progress import printer
from transforms.common.runtime import load_tensorflow
from transforms.common.settings import declarations, unknown_setting
from transforms.ingest.data_settings import LabelledSettings

import_extra("sklearn", extra="sklearn")

from sklearn.base import BaseEstimator, ClassifierMixin  # noqa: E402
from sklearn.utils import multiclass, validation  # noqa: E402

# These settings are about files, columns, names of classes, abstentions or a run's folder.
_REFUSED = {
    *declarations(LabelledSettings),
    *("validation_input", "test_input", "test_fraction", "group_column", "time_column", "folds", "fold"),
    *("label_map", "reject_label", "target_precision", "target_coverage"),
    *("output_dir", "stop_after", "finish_now", "publish"),
}
_FEWEST_ROWS_TO_PRUNE = 100  # With fewer rows, most telling words stand in one text only.
# A model is kept as the NumPy runtime's tables where that covers it, and else as the files of an export.
_Stored = Portable | dict[str, bytes]
_fitting = threading.Lock()


class TextClassifier(ClassifierMixin, BaseEstimator):
    """`settings` are the flags of `python -m pipeline.run`. `predict` never abstains."""

    def __init__(self, model: str = "auto", **settings: Any) -> None:
        self.model = model
        self.set_params(**settings)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name in declarations(Config)}

    def set_params(self, **settings: Any) -> TextClassifier:
        for name, value in settings.items():
            if name in _REFUSED:
                raise UserError(f"TextClassifier does not take {name}. For that, use pipeline.train.")
            if name not in declarations(Config):
                raise UserError(unknown_setting(name, sorted(declarations(Config).keys() - _REFUSED)))
            setattr(self, name, value)
        return self

    def fit(self, X: Any, y: Any) -> TextClassifier:
        """`y` has a label for each text, or else a row of zeros and ones with a column for each label."""
        texts = _column_of_texts(X)
        validation.check_consistent_length(texts, y)
        multiclass.check_classification_targets(y)
        multi_label = multiclass.is_multilabel(y)
        if multi_label:
            marks = validation.check_array(y.toarray() if hasattr(y, "toarray") else y)
            classes = np.arange(marks.shape[1])
            labels: list[Any] = [list(map(str, np.flatnonzero(row))) for row in marks]
        else:
            # Classes go by their numbers, so that nothing reads a meaning into a name such as -1 or "a|b".
            classes, numbers = np.unique(validation.column_or_1d(y, warn=True), return_inverse=True)
            labels = list(map(str, numbers))
        if len(classes) < 2:
            raise UserError("The labels have only one class. A classifier needs two or more.")
        with _leaving_no_trace():
            self._stored, self._thresholds = _train(texts, labels, self.get_params())
        self.classes_, self._multi_label = classes, multi_label
        self.__dict__.pop("_classifier", None)
        return self

    def predict(self, X: Any) -> np.ndarray:
        table = self._tabulate(X)
        if self._multi_label:
            return self._by_class(table["scores"] >= self._thresholds).astype(int)
        return self.classes_[self._columns[table["best"]]]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Gives calibrated probabilities, `[texts, classes]`, in the order of `classes_`."""
        scores = self._by_class(self._tabulate(X)["scores"]).astype(float)
        return scores if self._multi_label else scores / scores.sum(axis=1, keepdims=True)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array = True, False
        tags.classifier_tags.multi_label = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_classifier"}

    def _tabulate(self, X: Any) -> dict[str, np.ndarray]:
        validation.check_is_fitted(self)
        return self._classifier.tabulate(_column_of_texts(X))

    def _by_class(self, values: np.ndarray) -> np.ndarray:
        """A class that had no usable text gets zeros."""
        ordered = np.zeros((len(values), len(self.classes_)), values.dtype)
        ordered[:, self._columns] = values
        return ordered

    @property
    def _columns(self) -> np.ndarray:
        return np.array(self._classifier.classes, int)

    @functools.cached_property
    def _classifier(self) -> BaseClassifier:
        if isinstance(self._stored, tuple):
            return NumpyClassifier(*self._stored)
        with tempfile.TemporaryDirectory() as folder:
            for file, contents in self._stored.items():
                Path(folder, file).parent.mkdir(exist_ok=True)
                Path(folder, file).write_bytes(contents)
            return Classifier.load(folder)


def _column_of_texts(X: Any) -> list[str]:
    """A missing text is an empty one."""
    column = np.asarray(X.to_numpy(object, na_value=None) if hasattr(X, "isna") else X, object)
    if column.ndim != 1 and column.shape[1:] != (1,):
        raise UserError(f"Give one column of texts, such as frame['text'], not data of shape {column.shape}.")
    texts = ["" if text is None or text != text else text for text in column.ravel()]
    for index, text in enumerate(texts):
        if not isinstance(text, str | bytes):
            raise UserError(f"Text {index} is of type {type(text).__name__}. Give strings.")
    return [text.decode(errors="replace") if isinstance(text, bytes) else text for text in texts]


@contextlib.contextmanager
def _leaving_no_trace() -> Iterator[None]:
    """A fit seeds the global generators and adds to TensorFlow's globals, so threads take turns."""
    with _fitting:
        load_tensorflow()
        from tensorflow.python.framework import ops

        # TensorFlow keeps each custom gradient that it traces for good, and with it the whole graph.
        gradients = ops._gradient_registry._registry
        known, states = set(gradients), (random.getstate(), np.random.get_state())
        try:
            yield
        finally:
            for name in gradients.keys() - known:
                if name.startswith("CustomGradient"):
                    del gradients[name]
            random.setstate(states[0])
            np.random.set_state(states[1])
            gc.collect()  # Graphs are full of cycles.


def _train(texts: list[str], labels: list[Any], settings: dict[str, Any]) -> tuple[_Stored, list[float]]:
    """Gives the model, and the threshold of each class."""
    rows = [{"text": text, "label": label} for text, label in zip(texts, labels, strict=True) if text.strip()]
    if not rows:
        raise UserError("Every text is empty.")
    values: dict[str, Any] = {"input": rows, "text_column": "text", "label_column": "label", "quiet": True}
    values["test_fraction"] = 0
    if len(rows) < _FEWEST_ROWS_TO_PRUNE:
        values["min_texts"] = 1
    # A search draws its values as NumPy's numbers.
    values |= {name: each.item() if isinstance(each, np.generic) else each for name, each in settings.items()}
    if not isinstance(unlabelled := settings.get("unlabelled_input"), str | os.PathLike | None):
        values["unlabelled_input"] = {"text": _column_of_texts(unlabelled)}
    if not settings.get("teacher"):
        values["stop_after"] = "ingest"  # It spares the audit. Later stages run when the model is asked for.
    with tempfile.TemporaryDirectory() as folder:
        try:
            context = _prepare(values | {"output_dir": folder})
        except CannotSplit:
            context = _prepare(values | {"output_dir": folder, "validation_fraction": 0})
        return _store(context)


def _prepare(values: dict[str, Any]) -> Context:
    request = read_request(None, values)
    asked = request.settings
    return prepare(request, Places.of(asked), read_inputs(request), printer(asked.quiet))


def _store(context: Context) -> tuple[_Stored, list[float]]:
    from pipeline.stages.calibrate import load_predictor
    from pipeline.stages.train import Plan
    from serving.export.portable_tables import extract
    from serving.export.signatures import export

    predictor, folder = load_predictor(context), context.places.run / "export"
    if portable := extract(predictor, Plan.of(context).blueprint):
        return portable, predictor.decision.thresholds
    export(predictor, ModelCard(model=context.config.model, classes=predictor.model.classes), folder)
    files = {str(file.relative_to(folder)): file.read_bytes() for file in folder.rglob("*") if file.is_file()}
    return files, predictor.decision.thresholds
