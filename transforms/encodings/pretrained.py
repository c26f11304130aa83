"""Finds a pretrained encoder on disk or on huggingface.co, and reads its files without running any code."""

import contextlib
import json
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import xxhash

from transforms.common.errors import UserError, import_extra

MOST_TOKENS = 128  # The encoder reads so many of each text.
CONFIG, WEIGHTS = "config.json", "model.safetensors"
SENTENCEPIECE, TOKENIZER, VOCABULARY = "sentencepiece.bpe.model", "tokenizer.json", "vocab.txt"
TOKENIZER_CONFIG = "tokenizer_config.json"
_SMALL_FILES = [CONFIG, SENTENCEPIECE, TOKENIZER, VOCABULARY, TOKENIZER_CONFIG]
_FAMILIES = ("bert", "distilbert", "xlm-roberta")
_HUB_NAME = re.compile(r"(?P<repository>\w[\w.-]*(/\w[\w.-]*)?)(@(?P<revision>[\w./-]+))?")

# Each of our names for a part stands beside BERT's name and DistilBERT's.
_PARTS = {
    "query": ("attention.self.query", "attention.q_lin"),
    "key": ("attention.self.key", "attention.k_lin"),
    "value": ("attention.self.value", "attention.v_lin"),
    "mix": ("attention.output.dense", "attention.out_lin"),
    "attention_norm": ("attention.output.LayerNorm", "sa_layer_norm"),
    "expand": ("intermediate.dense", "ffn.lin1"),
    "contract": ("output.dense", "ffn.lin2"),
    "output_norm": ("output.LayerNorm", "output_layer_norm"),
}
_DISTILBERT_SETTINGS = {
    "dim": "hidden_size",
    "hidden_dim": "intermediate_size",
    "n_layers": "num_hidden_layers",
    "n_heads": "num_attention_heads",
    "activation": "hidden_act",
}


@dataclass(frozen=True, kw_only=True)
class Architecture:
    """What we read of config.json, under BERT's names."""

    model_type: str
    hidden_size: int
    intermediate_size: int
    num_hidden_layers: int
    num_attention_heads: int
    layer_norm_eps: float = 1e-12
    pad_token_id: int = 0

    @property
    def layer_weights(self) -> int:
        """The number of weights that multiply each token, which is the measure of the encoder's cost."""
        return self.num_hidden_layers * self.hidden_size * (4 * self.hidden_size + 2 * self.intermediate_size)


@dataclass(frozen=True)
class Pretrained:
    name: str  # A folder, or REPOSITORY@COMMIT.
    folder: Path
    architecture: Architecture

    @property
    def files(self) -> list[Path]:
        return [self.folder / name for name in (*_SMALL_FILES, WEIGHTS) if (self.folder / name).is_file()]

    def read_tokenizer(self) -> dict[str, np.ndarray]:
        """Gives `sentencepiece`, which is that library's model, or else `wordpieces` and `lowercase`."""
        return _read_tokenizer(self.name, self.folder)

    def read_weights(self) -> dict[str, np.ndarray]:
        """Names are as in `token_vectors` and `3.query.kernel`. A kernel is `[inputs, outputs]`."""
        import ml_dtypes  # noqa: F401  # It teaches NumPy to read bfloat16.

        shape = self.architecture
        with _open_weights(self.name, self.folder) as file:
            stored = _stored_names(self.name, file, shape)
            weights = {ours: file.get_tensor(theirs) for ours, theirs in stored.items()}
        words = weights.pop("token_vectors").astype(
            np.float16
        )  # This table is most of a multilingual encoder.
        weights = {
            name: (array.T if name.endswith("kernel") else array).astype(np.float32, order="C")
            for name, array in weights.items()
        }
        if "segments" in weights:  # Every token is in the first segment.
            weights["position_vectors"] += weights.pop("segments")[0]
        if shape.model_type == "xlm-roberta":  # Its positions are counted on from the padding's id.
            weights["position_vectors"] = weights["position_vectors"][shape.pad_token_id + 1 :]
        numbers = {
            "depth": shape.num_hidden_layers,
            "attention_heads": shape.num_attention_heads,
            "norm_epsilon": shape.layer_norm_eps,
        }
        weights["token_vectors"] = words
        digest = xxhash.xxh3_128(repr(numbers).encode())
        for array in weights.values():
            digest.update(array)
        return weights | {
            name: np.array(value) for name, value in (numbers | {"digest": digest.hexdigest()}).items()
        }


def locate(name: str) -> Pretrained:
    """`name` is a folder, or REPOSITORY[@REVISION]. What the hub's cache holds is used with no network."""
    if Path(name).is_dir():
        return _checked(name, Path(name))
    if Path(name).exists() or not (parts := _HUB_NAME.fullmatch(name)):
        raise UserError(f"--pretrained: {name} is neither an encoder's folder nor a Hugging Face name.")
    hub, repository = import_extra("huggingface_hub", extra="transformer"), parts["repository"]
    cached = hub.try_to_load_from_cache(repository, WEIGHTS, revision=parts["revision"])
    if isinstance(cached, str):
        with contextlib.suppress(UserError):  # Another program may have fetched only some of the files.
            return _checked(f"{repository}@{Path(cached).parent.name}", Path(cached).parent)
    folder = _download(hub, repository, parts["revision"])
    return _checked(f"{repository}@{folder.name}", folder)


def _checked(name: str, folder: Path) -> Pretrained:
    architecture = _read_architecture(name, folder)
    _read_tokenizer(name, folder)
    with _open_weights(name, folder) as file:
        _stored_names(name, file, architecture)
    return Pretrained(name, folder, architecture)


def _download(hub: Any, repository: str, revision: str | None) -> Path:
    """Returns a folder that is named after the commit. The weights come last, once all else is in order."""
    hub.logging.set_verbosity_error()
    try:
        with hub.utils.disable_progress_bars():
            folder = Path(hub.snapshot_download(repository, revision=revision, allow_patterns=_SMALL_FILES))
        _read_architecture(repository, folder)
        _read_tokenizer(repository, folder)
        hub.hf_hub_download(repository, WEIGHTS, revision=folder.name)
    except UserError:
        raise
    except hub.errors.RemoteEntryNotFoundError:
        raise _unsupported(repository, f"it has no {WEIGHTS}") from None
    except Exception as error:  # The hub raises its own errors, and those of its HTTP client.
        raise UserError(
            f"--pretrained: {repository} is no folder here, and huggingface.co did not supply it "
            f"({type(error).__name__}). Check the name and the network, or give the encoder's folder."
        ) from error
    return folder


def _read_architecture(name: str, folder: Path) -> Architecture:
    config = {
        _DISTILBERT_SETTINGS.get(key, key): value for key, value in _json(name, folder / CONFIG).items()
    }
    if config.get("model_type") not in _FAMILIES:
        raise _unsupported(name, f"its type is {config.get('model_type')}")
    for key, usual in {"hidden_act": "gelu", "position_embedding_type": "absolute", "auto_map": None}.items():
        if config.get(key, usual) != usual:
            raise _unsupported(name, f"its {key} is not BERT's")
    try:
        return msgspec.convert(config, Architecture)
    except msgspec.ValidationError as error:
        raise _unsupported(name, f"its {CONFIG} is faulty ({error})") from None


def _read_tokenizer(name: str, folder: Path) -> dict[str, np.ndarray]:
    if (folder / SENTENCEPIECE).is_file():
        return {"sentencepiece": np.fromfile(folder / SENTENCEPIECE, np.uint8)}
    if (folder / TOKENIZER).is_file():
        tokenizer = _json(name, folder / TOKENIZER)
        model, options = tokenizer.get("model", {}), tokenizer.get("normalizer") or {}
        if model.get("continuing_subword_prefix") != "##" or options.get("type") != "BertNormalizer":
            raise _unsupported(name, f"its tokenizer is not BERT's WordPiece, and it has no {SENTENCEPIECE}")
        pieces, lowercase = sorted(model["vocab"], key=model["vocab"].get), options["lowercase"]
    elif (folder / VOCABULARY).is_file():
        options = _json(name, folder / TOKENIZER_CONFIG) if (folder / TOKENIZER_CONFIG).is_file() else {}
        pieces = (folder / VOCABULARY).read_text(encoding="utf-8").removesuffix("\n").split("\n")
        lowercase = options.get("do_lower_case", True)
    else:
        raise _unsupported(name, f"it has no {TOKENIZER}, {VOCABULARY} or {SENTENCEPIECE}")
    usual = (
        options.get("strip_accents") in (None, lowercase)
        and options.get("tokenizer_class", "Bert").removesuffix("Fast").endswith(("Bert", "BertTokenizer"))
        and options.get("handle_chinese_chars", options.get("tokenize_chinese_chars", True))
    )
    if not (usual and {"[CLS]", "[SEP]", "[UNK]"} <= set(pieces)):
        raise _unsupported(name, "its tokenizer splits or marks texts otherwise than BERT's")
    return {"wordpieces": np.array(pieces), "lowercase": np.array(lowercase)}


def _open_weights(name: str, folder: Path) -> Any:
    safetensors = import_extra("safetensors", extra="transformer")
    try:
        return safetensors.safe_open(os.fspath(folder / WEIGHTS), "numpy")
    except OSError, safetensors.SafetensorError:
        raise _unsupported(name, f"it has no whole {WEIGHTS}") from None


def _stored_names(name: str, file: Any, architecture: Architecture) -> dict[str, str]:
    """Maps our name for each weight to the file's, which may have a prefix or an older ending."""
    distilled = architecture.model_type == "distilbert"
    parts = {"input_norm": "embeddings.LayerNorm"} | {
        f"{layer}.{ours}": f"layer.{layer}.{theirs[distilled]}"
        for layer in range(architecture.num_hidden_layers)
        for ours, theirs in _PARTS.items()
    }
    tables = {"token_vectors": "word", "position_vectors": "position"} | (
        {} if distilled else {"segments": "token_type"}
    )
    wanted = {ours: f"embeddings.{theirs}_embeddings.weight" for ours, theirs in tables.items()}
    for ours, theirs in parts.items():
        wanted[f"{ours}.{'scale' if ours.endswith('norm') else 'kernel'}"] = f"{theirs}.weight"
        wanted[f"{ours}.bias"] = f"{theirs}.bias"
    stored = {
        re.sub(r"^.*?(?=embeddings\.|layer\.)", "", key, count=1)
        .replace(".gamma", ".weight")
        .replace(".beta", ".bias"): key
        for key in list(file.keys())
    }
    if missing := [theirs for theirs in wanted.values() if theirs not in stored]:
        raise _unsupported(name, f"its {WEIGHTS} lacks {missing[0]}")
    return {ours: stored[theirs] for ours, theirs in wanted.items()}


def _json(name: str, path: Path) -> dict[str, Any]:
    try:
        return msgspec.convert(json.loads(path.read_bytes()), dict)
    except OSError, ValueError:
        raise _unsupported(name, f"it has no readable {path.name}") from None


def _unsupported(name: str, reason: str) -> UserError:
    return UserError(
        f"--pretrained: {name} cannot be used, because {reason}. "
        "Choose a BERT, DistilBERT or XLM-RoBERTa encoder with safetensors weights."
    )
