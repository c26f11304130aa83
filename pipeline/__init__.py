"""The commands, as functions: `pipeline.train(input="tickets.csv")`."""

import pkgutil
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pipeline.training import train

__all__ = ["train"]

_HOMES = {"train": "training"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(name)
    return pkgutil.resolve_name(f"{__name__}.{_HOMES[name]}:{name}")
