"""Word vectors, read from a file or a Hugging Face model."""

import array
import codecs
import itertools
import json
import os
import re
import statistics
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from transforms.common.errors import UserError, import_extra
from transforms.sources import remote
from transforms.sources.streams import open_bytes

MOST_VECTORS = 1_000_000  # Files list their commonest words first.
_OPENING_LINES = 100  # These settle the width of a file that has no header.
_FASTTEXT_MODEL = (793712314).to_bytes(4, "little")  # Its .bin and .ftz files start with this.
_TEXT_ROW = re.compile(rb"\S+(\s+[-+.\deE]+){2,}")
_MODEL_FILES = ("tokenizer.json", "model.safetensors")


@dataclass(frozen=True)
class Vectors:
    tokens: list[str]
    table: np.ndarray  # [tokens, width]
    pieces: bool = False  # Word pieces, where "##" marks those that continue a word.
    strips_accents: bool = False
    uncased: bool = False


def locate(name: str) -> list[Path]:
    """The files that `--pretrained` stands for. A model's name is downloaded once, into the hub's cache."""
    path = remote.locate(name)
    if path.is_file():
        return [path]
    if path.is_dir():
        if missing := [file for file in _MODEL_FILES if not (path / file).is_file()]:
            raise UserError(f"--pretrained: the folder {name} has no {missing[0]}.")
        return [path / file for file in _MODEL_FILES]
    if path.is_absolute() or path.suffix in (".txt", ".vec", ".bin", ".gz") or name.startswith("."):
        raise UserError(f"--pretrained: there is no file {name}.")
    hub = import_extra("huggingface_hub", extra="vectors")
    hub.logging.set_verbosity_error()
    try:
        return [Path(hub.hf_hub_download(name, file)) for file in _MODEL_FILES]
    except Exception as error:  # The hub raises its own errors, and those of its HTTP client.
        raise UserError(
            f"--pretrained: {name} is no file or folder, and huggingface.co did not supply its "
            f"{' and '.join(_MODEL_FILES)} ({type(error).__name__})."
        ) from error


@remote.naming_urls()
def read(name: str) -> Vectors:
    files = locate(name)
    return _read_words(*files) if len(files) == 1 else _read_pieces(*files)


def _read_words(path: Path) -> Vectors:
    try:
        with open_bytes(path) as file:
            if file.read(4) == _FASTTEXT_MODEL:
                raise UserError(
                    f"--pretrained: {path} is a whole fastText model. Give the .vec file that comes with it."
                )
            file.seek(0)
            lines = filter(None, (line.removeprefix(codecs.BOM_UTF8).rstrip() for line in file))
            tokens, table = _parse_words(path, lines)
    except (ValueError, MemoryError) as error:
        raise UserError(
            f"--pretrained: {path} is not a whole word2vec, GloVe or .vec file. "
            "A binary word2vec file must end in .bin."
        ) from error
    if not (np.isfinite(table).all() and table.any()):
        raise UserError(f"--pretrained: the vectors in {path} are all zero, or hold NaN or infinity.")
    # An uncased file may still have a few marks in capitals, such as <UNK>.
    uncased = not any(token.isalpha() and token.istitle() for token in tokens)
    return Vectors(tokens, table, uncased=uncased)


def _parse_words(path: Path, lines: Iterator[bytes]) -> tuple[list[str], np.ndarray]:
    """Takes the file's lines that are not blank. Raises ValueError unless they are words and vectors."""
    opening = list(itertools.islice(lines, _OPENING_LINES))
    if not opening:
        raise ValueError("The file is empty.")
    if [field.isdigit() for field in opening[0].split()] == [True, True]:
        count, width = map(int, opening.pop(0).split())
        if ".bin" in path.suffixes and not (opening and _TEXT_ROW.fullmatch(opening[0])):
            return _read_binary(path, min(count, MOST_VECTORS), width)
    else:  # GloVe has no header, and a few of its tokens hold spaces.
        count, width = 0, min(statistics.multimode(len(line.split()) for line in opening)) - 1
    tokens, numbers = [], array.array("f")
    for line in itertools.chain(opening, lines):
        fields = line.rsplit(maxsplit=width)
        if len(fields) > width:
            tokens.append(fields[0].decode(errors="replace"))
            numbers.extend(map(float, fields[1:]))
        elif line[:1].isspace() and len(fields) == width:  # The token is itself a space.
            count -= 1
        else:
            raise ValueError("A vector is cut short.")
        if len(tokens) == MOST_VECTORS:
            break
    if not numbers or len(tokens) < min(count, MOST_VECTORS):
        raise ValueError("Vectors are missing.")
    return tokens, np.frombuffer(numbers, np.float32).reshape(-1, width)


def _read_binary(path: Path, count: int, width: int) -> tuple[list[str], np.ndarray]:
    """After the header, each word is followed by a space, its floats and perhaps a line end."""
    tokens, table = [], np.empty((count, width), np.float32)
    with open_bytes(path) as file:
        file.readline()
        for row in table:
            word = b"".join(itertools.takewhile(b" ".__ne__, iter(lambda: file.read(1), b"")))
            tokens.append(word.lstrip(b"\r\n").decode(errors="replace"))
            row[:] = np.frombuffer(file.read(row.nbytes), np.float32, width)
    return tokens, table


def _read_pieces(tokenizer_path: Path, weights_path: Path) -> Vectors:
    safetensors = import_extra("safetensors", extra="vectors")
    try:
        tokenizer = json.loads(tokenizer_path.read_bytes())
        model, normalizer = tokenizer["model"], tokenizer.get("normalizer") or {}
        with safetensors.safe_open(os.fspath(weights_path), "numpy") as weights:
            names = [name for name in list(weights.keys()) if name.endswith("word_embeddings.weight")]
            if model.get("continuing_subword_prefix") != "##" or not names:
                raise UserError(
                    "--pretrained: this model has no word-piece table. Choose one of the BERT family."
                )
            table = weights.get_tensor(names[0]).astype(np.float32)
    except (ValueError, KeyError, TypeError, safetensors.SafetensorError) as error:
        raise UserError(f"--pretrained: the model in {weights_path.parent} is damaged ({error}).") from error
    tokens = sorted(model["vocab"], key=model["vocab"].get)
    uncased, strips = normalizer.get("lowercase", False), normalizer.get("strip_accents")
    strips = uncased if strips is None else strips  # BERT's tokenizer has the same rule.
    return Vectors(tokens, table[: len(tokens)], pieces=True, strips_accents=strips, uncased=uncased)
