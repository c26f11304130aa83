"""A model to answers: export, prediction, explanations and the REST server."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from serving.classifier import Classifier, Prediction

__all__ = ["Classifier", "Prediction"]


def __getattr__(name: str) -> Any:
    """Imports on first use, so that `--help` waits for nothing."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from serving import classifier

    return getattr(classifier, name)
