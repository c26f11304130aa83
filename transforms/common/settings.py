"""Settings are frozen dataclasses whose annotations carry their type, limits and help.

    @dataclass(frozen=True, kw_only=True)
    class Example:
        epochs: Annotated[int | None, about("Most passes over the data.")] = None

One declaration then serves flags, TOML files and Python keywords.
"""

import dataclasses
import difflib
import os
import typing
from collections.abc import Mapping
from typing import Annotated, Any

import msgspec

from transforms.common.errors import UserError
from transforms.common.wording import as_typed

Count = Annotated[int, msgspec.Meta(ge=1)]
Natural = Annotated[int, msgspec.Meta(ge=0)]
Positive = Annotated[float, msgspec.Meta(gt=0, le=1e12)]
NonNegative = Annotated[float, msgspec.Meta(ge=0, le=1e12)]
Fraction = Annotated[float, msgspec.Meta(ge=0, lt=1)]
Share = Annotated[float, msgspec.Meta(gt=0, le=1)]


class Paths(tuple[str, ...]):
    """Several files, folders or globs that are read as one input."""


@dataclasses.dataclass(frozen=True)
class About:
    help: str
    commas: bool


def about(help: str, *, commas: bool = False) -> About:
    """A setting's help. With `commas`, one string such as "3,4,5" stands for several values."""
    return About(help, commas)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Seeded:
    seed: Annotated[Annotated[int, msgspec.Meta(ge=0, lt=2**31)], about("Seed of every random choice.")] = 0


def declarations(kind: type) -> dict[str, tuple[Any, About]]:
    """Each setting's type and help, by name."""
    hints = typing.get_type_hints(kind, include_extras=True)
    found = {}
    for field in dataclasses.fields(kind):
        value_type, *limits, description = typing.get_args(hints[field.name])
        found[field.name] = (Annotated[value_type, *limits] if limits else value_type, description)
    return found


def alternatives(value_type: Any) -> list[Any]:
    """What msgspec knows of each member of a union, or of a lone type."""
    info = msgspec.inspect.type_info(value_type)
    return list(getattr(info, "types", [info]))


def holds_several(value_type: Any) -> bool:
    return any(isinstance(info, msgspec.inspect.VarTupleType) for info in alternatives(value_type))


def choices(value_type: Any) -> list[Any]:
    infos = [getattr(info, "item_type", info) for info in alternatives(value_type)]
    return [value for info in infos for value in getattr(info, "values", ())]


def build[Settings](kind: type[Settings], values: Mapping[str, Any]) -> Settings:
    """Checks and converts `values`, which may be the strings of a command line."""
    declared = declarations(kind)
    checked = {}
    for name, value in values.items():
        if name not in declared:
            raise UserError(unknown_setting(name, list(declared)))
        checked[name] = _convert(name, value, *declared[name])
    return kind(**checked)


def subset[Settings](kind: type[Settings], settings: Any) -> Settings:
    """The part of a larger settings object that `kind` declares."""
    return kind(**{name: getattr(settings, name) for name in declarations(kind)})


def unknown_setting(name: str, known: list[str]) -> str:
    close = difflib.get_close_matches(name, known, n=1)
    return f"Unknown setting --{name}. " + (f"Did you mean --{close[0]}?" if close else "See --help.")


def _convert(name: str, value: Any, value_type: Any, description: About) -> Any:
    given = value = os.fspath(value) if isinstance(value, os.PathLike) else value
    if value_type is Any:
        return value
    if value is not None and holds_several(value_type):
        value = [str(item) for item in value] if isinstance(value, list | tuple) else [str(value)]
        if description.commas:
            value = [part.strip() for item in value for part in item.split(",") if part.strip()]
    # Lax conversion reads "3" as 3, but also "null" as None, so text is taken as it stands.
    is_text = any(isinstance(info, msgspec.inspect.StrType) for info in alternatives(value_type))
    try:
        return msgspec.convert(value, value_type, strict=is_text)
    except msgspec.ValidationError as error:
        legal = choices(value_type)
        reason = f"choose from {', '.join(map(str, legal))}" if legal else str(error).replace("`", "")
        raise UserError(f"--{name}={as_typed(given)} is not valid: {reason}.") from None
