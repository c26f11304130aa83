"""Which runs a comparison is made of."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Literal

from pipeline.config import resolve
from trainer.models.table import MODELS, Values
from transforms.errors import UserError
from transforms.settings import Positive, Share, about

if TYPE_CHECKING:
    ModelName = str
else:
    ModelName = Literal[*MODELS]

DEFAULT_BUDGET = 420.0


@dataclass(frozen=True, kw_only=True)
class CompareSettings:
    models: Annotated[
        tuple[ModelName, ...], about("What to train; by default as many as fit --time_budget.", commas=True)
    ] = ()
    time_budget: Annotated[
        Positive | None,
        about(f"Seconds for all models together. Default: {DEFAULT_BUDGET:.0f}, or no limit with --models."),
    ] = None
    vary: Annotated[
        tuple[Literal["case", "thesaurus"], ...],
        about("Also train each model with case kept, or with synonyms.", commas=True),
    ] = ()
    train_fractions: Annotated[
        tuple[Share, ...], about("Also train each model on these shares of the rows: 0.1,0.3.", commas=True)
    ] = ()


@dataclass(frozen=True)
class Candidate:
    model: str
    given: Values
    variant: str = ""
    train_fraction: float = 1.0

    @property
    def name(self) -> str:
        size = f"{self.train_fraction:g}" if self.train_fraction < 1 else ""
        return "-".join(filter(None, (self.model, self.variant, size)))


def list_candidates(given: Values, settings: CompareSettings) -> list[Candidate]:
    """In the order of training. Each has the settings that `pipeline.run` would be given for it."""
    has_recipe = given.get("recipe", "default") != "default"
    models = dict.fromkeys(
        settings.models or [name for name in MODELS if MODELS[name].paper or not has_recipe]
    )
    optional = {name for entry in MODELS.values() for name in entry.reads}
    if unused := [
        name for name in given if name in optional and not any(name in MODELS[m].reads for m in models)
    ]:
        raise UserError(f"None of the models uses --{unused[0]}.")
    candidates = []
    for model in models:
        own = {
            name: value
            for name, value in given.items()
            if name not in optional or name in MODELS[model].reads
        }
        own["model"] = model
        plain = {name: value for name, value in own.items() if name != "thesaurus"}
        base = resolve(plain if "thesaurus" in settings.vary else own)
        others = tuple(name for name in base.augment if name not in ("thesaurus", "none"))
        variants = {}
        if "thesaurus" in settings.vary:
            variants["thesaurus"], own = (
                own | {"augment": (*others, "thesaurus")},
                plain | {"augment": others},
            )
        if "case" in settings.vary:
            variants["case_folded" if base.keeps_case else "case_kept"] = own | {
                "case_sensitive": not base.keeps_case
            }
        candidates += [
            Candidate(model, own),
            *(Candidate(model, each, name) for name, each in variants.items()),
        ]
        for share in sorted(set(settings.train_fractions) - {1}):
            # A last fit would add the validation rows, which may outnumber these.
            fewer = {"train_fraction": share * base.train_fraction, "refit": False}
            candidates.append(Candidate(model, own | fewer, train_fraction=share))
    return candidates
