"""What the user asked for, from flags, a config file or Python keywords."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pipeline.config import config_file
from pipeline.config.default_folder import run_folder
from pipeline.config.recipes import PAPER_DATASETS, PAPER_SETTINGS
from pipeline.config.run_settings import PATHS, SOURCES, Config
from trainer.models.catalog import DEFAULT_MODEL, MODELS, PAPER_MODEL, Values
from transforms.common import settings
from transforms.common.errors import UserError

ConfigPath = str | os.PathLike[str] | None

# Whoever gives one of these needs rows to be held out, or one fit within a limit.
_HOLDING_OUT = ("validation_fraction", "test_fraction", "refit", "max_steps", "time_budget")
SAMPLE = Path(__file__).parents[1] / "sample"


@dataclass(frozen=True)
class Request:
    given: Values
    settings: Config  # The model's defaults, under the recipe, under `given`. The data has had no say yet.
    fixed: frozenset[str]  # The settings that `given` or the recipe names, which the data cannot change.

    @classmethod
    def of(cls, given: Values) -> Request:
        asked = settings.build(Config, given)
        automatic = DEFAULT_MODEL if asked.recipe == "default" else PAPER_MODEL
        name = automatic if asked.model == "auto" else asked.model
        entry, recipe = MODELS[name], {}
        if asked.recipe != "default":
            if not entry.paper:
                raise UserError(f"--model={name} is from no paper, so it has no --recipe={asked.recipe}.")
            dataset = PAPER_DATASETS.get(asked.recipe)
            recipe = PAPER_SETTINGS | entry.paper | (dataset.settings(entry.paper) if dataset else {})
        if not given.keys().isdisjoint(_HOLDING_OUT):
            recipe |= {"cross_validate_below": 0}
        values = entry.defaults | recipe | given | {"model": name}
        if asked.teacher:  # A fold's score would be flattered by a teacher that has learnt its rows.
            values["cross_validate_below"] = 0
            if not asked.teacher_pretrained:
                values |= {"teacher_pretrained": asked.pretrained, "pretrained": None}
        if values.get("embeddings") in ("static", "non_static", "multichannel"):
            values["learn_vectors"] = True
        return cls(given, settings.build(Config, values), frozenset(recipe | given))

    def changed(self, **values: Any) -> Request:
        return Request.of(self.given | values)


def read_request(config: ConfigPath, keywords: Mapping[str, Any]) -> Request:
    given, typed = _gather(config, keywords)
    request = Request.of(given)
    refuse_unused(typed, request.settings)
    return request.changed(
        output_dir=given.get("output_dir") or run_folder(given, given.get("model", "auto"))
    )


def read_study[Own](
    config: ConfigPath,
    keywords: Mapping[str, Any],
    kind: type[Own],
    command: str,
    *,
    refused: tuple[str, ...],
) -> tuple[Values, Own]:
    """For a command that makes many runs: what was given for all of them, and its own settings."""
    given, own = _gather(config, keywords)[0], settings.declarations(kind)
    for name in given.keys() & {*refused, "finish_now", "folds", "teacher"}:
        raise UserError(f"pipeline.{command} does not take --{name}. See --help.")
    for name in given.keys() - {*own, *settings.declarations(Config)}:
        raise UserError(settings.unknown_setting(name, [*own, *settings.declarations(Config)]))
    shared = {name: value for name, value in given.items() if name not in own}
    shared["output_dir"] = given.get("output_dir") or run_folder(given, given.get("model", ""), command)
    return shared, settings.build(kind, {name: given[name] for name in given.keys() & own})


def refuse_unused(given: Values, *configs: Config) -> None:
    """A setting that would change none of these runs is a mistake worth hearing of."""
    for name in given.keys() & settings.declarations(Config):
        reasons = [_why_unused(name, config) for config in configs]
        if all(reasons):
            raise UserError(reasons[0] if len(set(reasons)) == 1 else f"None of the models uses --{name}.")


def _why_unused(name: str, config: Config) -> str | None:
    entry = MODELS[config.model]
    users = [model for model, other in MODELS.items() if name in other.reads]
    if users and name not in entry.reads and getattr(config, name) != getattr(Config, name):
        return f"--model={config.model} does not use --{name}. It is for {', '.join(users)}."
    if name == "embeddings" and config.embeddings == "one_hot" and not entry.takes_one_hot:
        return f"--model={config.model} does not take --embeddings=one_hot."
    needs = {
        "thesaurus": ("thesaurus" in config.augment, "--augment=thesaurus"),
        "typo_rate": ("typos" in config.augment, "--augment=typos"),
        "unlabelled_input": (bool(config.teacher), "--teacher=transformer"),
        "teacher_pretrained": (bool(config.teacher), "--teacher=transformer"),
        "augment_passes": (config.varies, "--augment"),
        "table_learning_rate": (config.optimizer in ("muon", "adam"), "--optimizer=muon or adam"),
    }
    is_met, need = needs.get(name, (True, ""))
    return None if is_met else f"--{name} is used only with {need}."


def _gather(config: ConfigPath, keywords: Mapping[str, Any]) -> tuple[Values, Values]:
    """All that was given, keywords over the file, and the part of it that a person wrote."""
    written, is_resolved = config_file.read(Path(config).expanduser()) if config else ({}, False)
    flags = {name: value for name, value in keywords.items() if value is not None}
    given = written | flags
    for name in ("model", "recipe") if is_resolved else ():
        if given.get(name) != written.get(name):
            raise UserError(
                f"{config} has every setting of --{name}={written.get(name)}, so --{name} cannot change."
            )
    for name in given.keys() & PATHS:
        given[name] = _expanded(given[name])
        if isinstance(given[name], str) and given[name] == config_file.IN_MEMORY:
            raise UserError(f"The run of {config} took its {name} from memory. Give it again.")
    typed = flags if is_resolved else given
    if is_resolved and not flags.keys().isdisjoint(_HOLDING_OUT) and "cross_validate_below" not in flags:
        given.pop("cross_validate_below", None)
    if "input" in given:
        return given, typed
    if given.keys() & SOURCES:
        raise UserError("Set --input to the labelled texts to train on.")
    sample: Values = {"input": str(SAMPLE / "support_messages.csv"), "augment": ("thesaurus", "typos")}
    if "thesaurus" in str((sample | given)["augment"]):
        sample["thesaurus"] = str(SAMPLE / "thesaurus.dat")
    return sample | given, typed


def _expanded(source: Any) -> Any:
    """Rows in memory are never bare strings, so a list of strings names files."""
    if (
        isinstance(source, list | tuple)
        and source
        and all(isinstance(each, str | os.PathLike) for each in source)
    ):
        return settings.Paths(map(os.path.expanduser, source))
    return os.path.expanduser(source) if isinstance(source, str | os.PathLike) else source
