"""The commands, as functions: `pipeline.train(input="tickets.csv")`."""

from typing import TYPE_CHECKING

from transforms import lazy

if TYPE_CHECKING:
    from pipeline.comparison import compare_models
    from pipeline.evaluation import evaluate_export
    from pipeline.search import tune_model
    from pipeline.training import train

__all__ = ["compare_models", "evaluate_export", "train", "tune_model"]
__getattr__ = lazy.exports(
    __name__, compare_models="comparison", evaluate_export="evaluation", train="training", tune_model="search"
)
