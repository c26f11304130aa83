"""Every model: an encoding, a network, its default recipe and its paper's. Imports nothing heavy."""

import pkgutil
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from trainer.models import choices, transformer_choices
from trainer.models.choices import Choices, Profile

Values = dict[str, Any]

DEFAULT_MODEL, PAPER_MODEL = "hybrid", "char_cnn_small"  # What auto means, without a recipe and with one.
STRONGER_MODEL = "transformer"  # What a default run may suggest.
SHORTEST_DEEP_LENGTH = 123  # Leaves the nine-layer ConvNets one frame.


@dataclass(frozen=True, kw_only=True)
class Entry:
    encoding: str  # "module:Class" in transforms.encodings
    network: str  # "module:Class" in trainer.models
    arguments: Values = field(default_factory=dict)  # For the network's constructor.
    defaults: Values  # Settings that differ from the dataclasses' own.
    paper: Values  # What --recipe=paper changes in those.
    shortest_length: int = 1
    batch_scale: int = 1  # Models that are light on memory predict faster in larger batches.
    costly: bool = False  # Whether answering the test rows once more can take as long as training did.
    reads: tuple[str, ...]  # Of the settings that only some models have.
    fewest_steps: int = 0  # Unless --epochs is given, small data gets more passes to reach this.
    fewest_steps_per_class: int = 0  # And this: deep networks take longer to tell many classes apart.
    fewest_fold_steps: int = 0  # In place of `fewest_steps`, where cross-validation makes five fits of one.
    summary: str = ""  # What a run says of a model that it chose itself.
    choices: Callable[[Profile, Any], Choices] = lambda data, config: iter(())
    # Spells settings out, given ones too, so that config.toml goes on meaning the same: a model's revision.
    pin: Callable[[Any], Values] = lambda config: {}
    # The files behind --pretrained.
    locate: Callable[[str], list[Path]] = lambda name: pkgutil.resolve_name(
        "transforms.encodings.vectors:locate"
    )(name)
    downloads: bool = False  # A comparison leaves such a model out unless it is named.
    takes_one_hot: bool = False  # Whether --embeddings=one_hot is possible.
    staged_search: bool = False  # Whether a search varies one setting at a time, and not all at random.

    @property
    def network_module(self) -> str:
        return f"trainer.models.{self.network.partition(':')[0]}"


_CHARACTERS = ("alphabet", "alphabet_characters")
_VECTORS = ("pretrained", "learn_vectors", "embedding_size", "vocabulary_size")
_WORDS = (*_VECTORS, "embeddings")
_LAST_LAYER = ("l2", "max_norm", "weight_decay")

_CREPE: Values = {
    "initializer": "paper",
    "dropout": 0.5,
    "optimizer": "sgd",
    "learning_rate": 0.01,
    "schedule": "halving",
    "weight_decay": 1e-5,
    "batch_size": 128,
    "sampling": "balanced",
    "steps_per_epoch": 5_000,
    "epochs": 10,
    "patience": 0,
    "keep_best": False,
    "paper_fields": True,
}


def _deep(size: str, *, words: bool) -> Entry:
    quantization = {} if words else {"alphabet": "paper", "keep": "end", "normalize": False}
    return Entry(
        encoding="words:WordEncoding" if words else "characters:CharacterEncoding",
        network="deep_cnn:DeepCNN",
        arguments={"size": size, "words": words},
        defaults={"length": 1014, "optimizer": "muon", "dropout": 0.2, "epochs": 2 if words else 3}
        # Muon's cost for a step grows with the cube of the filters, so the large network takes fewer steps.
        | ({"batch_size": 256} if size == "large" else {}),
        paper=_CREPE | quantization,
        shortest_length=SHORTEST_DEEP_LENGTH,
        reads=(*_LAST_LAYER, "initializer", "export_precision", *(_WORDS if words else _CHARACTERS)),
        fewest_steps=200,
        fewest_steps_per_class=12,
    )


def _linear(
    encoding: str, *, idf: bool = False, reads: tuple[str, ...] = ("ngram_order",), **defaults: Any
) -> Entry:
    return Entry(
        encoding=encoding,
        network="linear:Linear",
        batch_scale=8,
        arguments={"idf": idf},
        defaults={
            "batch_size": 128,
            "epochs": 5,
            "dropout": 0.1,
            "learning_rate": 0.01,
        }
        | defaults,
        paper={"feature_scaling": "largest" if idf else "none", "table_learning_rate": 0.03 if idf else 0.01},
        reads=("feature_scaling", "vocabulary_size", *reads),
        fewest_steps=300,
        choices=choices.for_linear,
    )


_NGRAMS: Values = {"ngram_order": 5, "vocabulary_size": 500_000}

# A comparison goes down this list until its time is up, so the quick and the strong come first.
MODELS = {
    "bow_tfidf": _linear("bags:NgramEncoding", idf=True),
    "hybrid": Entry(
        encoding="spelling:SpellingEncoding",
        network="hybrid:Hybrid",
        batch_scale=8,
        reads=(
            *_LAST_LAYER,
            *_CHARACTERS,
            "pretrained",
            "embedding_size",
            "vocabulary_size",
            "ngram_order",
            "widths",
            "maps",
        ),
        defaults={
            "ngram_order": 2,
            "vocabulary_size": 300_000,
            "embedding_size": 128,
            "widths": (2, 4),
            "maps": 128,
            "dropout": 0.4,
            "augment": ("typos",),
            "epochs": 3,
            "optimizer": "muon",
            "learning_rate": 5e-3,
            "keep_best": False,
            "patience": 0,
            "refit": True,
            "cross_validate_below": 2_000,
        },
        paper={},
        fewest_steps=220,
        fewest_fold_steps=130,
        summary="a linear model and a ConvNet, to be weighed on validation rows",
        choices=choices.for_hybrid,
    ),
    "ngrams_tfidf": _linear("bags:NgramEncoding", idf=True, **_NGRAMS),
    "text_cnn": Entry(
        encoding="words:WordEncoding",
        network="text_cnn:TextCNN",
        reads=(*_LAST_LAYER, *_WORDS, "initializer", "widths", "maps", "activation", "k_max"),
        defaults={"epochs": 3, "learning_rate": 2e-3, "table_learning_rate": 0.05},
        paper={
            "initializer": "paper",
            "optimizer": "adadelta",
            "learning_rate": 1.0,
            "schedule": "constant",
            "batch_size": 50,
            "max_norm": 3.0,
            "epochs": 25,
            "patience": 0,
            "min_texts": 1,
        },
        fewest_steps=300,
        takes_one_hot=True,
        staged_search=True,
    ),
    "bow": _linear("bags:NgramEncoding"),
    "ngrams": _linear("bags:NgramEncoding", **_NGRAMS),
    "bag_of_means": _linear(
        "bags:ClusterEncoding", reads=(*_VECTORS, "centres"), min_texts=6, vocabulary_size=500_000
    ),
    "char_cnn_small": _deep("small", words=False),
    "word_cnn_small": _deep("small", words=True),
    "lstm": Entry(
        encoding="words:WordEncoding",
        network="lstm:LSTM",
        reads=(*_LAST_LAYER, *_WORDS, "initializer"),
        defaults={"length": 1014, "epochs": 2, "clip_norm": 5.0, "sampling": "by_length", "dropout": 0.3},
        paper=_CREPE | {"dropout": 0.0, "weight_decay": 0.0, "embeddings": "static"},
        fewest_steps=200,
        fewest_steps_per_class=12,
    ),
    "char_cnn_large": _deep("large", words=False),
    "word_cnn_large": _deep("large", words=True),
}
MODELS["transformer"] = replace(
    MODELS["hybrid"],
    encoding="subwords:SubwordEncoding",
    network="transformer:Transformer",
    reads=(*MODELS["hybrid"].reads, "tuned_layers", "encoder_share", "export_precision"),
    # Only a frozen encoder is cheap to fit once for each fold.
    defaults=MODELS["hybrid"].defaults
    | {"epochs": 2, "cross_validate_below": transformer_choices.FEWEST_TUNED_ROWS},
    batch_scale=2,
    costly=True,
    fewest_steps=180,
    fewest_fold_steps=0,
    summary="",
    choices=transformer_choices.for_transformer,
    pin=transformer_choices.pin,
    locate=transformer_choices.locate,
    downloads=True,
)
