"""Tells the NumPy runtime where its tables lie in an export.

The large tables are stored once, in TensorFlow's own files, and the index gives the position of each.
"""

import mmap
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import xxhash

from serving.portable.numpy_classifier import FORMAT_VERSION
from transforms.common.files import read_json, write_json

Portable = tuple[dict[str, Any], dict[str, np.ndarray]]  # The arguments of a NumpyClassifier.

INDEX_PATH = Path("assets.extra/numpy_index.json")
_OTHER_TABLES = "assets.extra/numpy_tables.npz"


@dataclass(frozen=True)
class _Position:
    file: str
    offset: int
    dtype: str
    shape: tuple[int, ...]


@dataclass(frozen=True)
class _Index:
    format_version: int
    config: dict[str, Any]
    positions: dict[str, _Position]
    digests: dict[str, str]  # By file.


def write_tables(export: Path, config: dict[str, Any], tables: dict[str, np.ndarray]) -> None:
    files = [path.relative_to(export).as_posix() for path in export.glob("variables/*.data-*")]
    files.append("saved_model.pb")
    positions: dict[str, _Position] = {}
    for file in files:
        contents = (export / file).read_bytes()
        for name, table in tables.items():
            if name not in positions and (offset := contents.find(table.tobytes())) >= 0:
                positions[name] = _Position(file, offset, table.dtype.str, table.shape)
    others = {name: table for name, table in tables.items() if name not in positions}
    np.savez_compressed(export / _OTHER_TABLES, allow_pickle=False, **others)
    digests = {file: _digest(export / file) for file in [*files, _OTHER_TABLES]}
    write_json(export / INDEX_PATH, _Index(FORMAT_VERSION, config, positions, digests))


def read_tables(export: Path) -> Portable | None:
    """Gives None if the export has no index that still describes it. TensorFlow must then run it."""
    try:
        index = read_json(export / INDEX_PATH, _Index)
        is_unchanged = all(_digest(export / file) == digest for file, digest in index.digests.items())
    except OSError, ValueError, msgspec.DecodeError:
        return None
    if index.format_version != FORMAT_VERSION or not is_unchanged:
        return None
    with np.load(export / _OTHER_TABLES) as others:
        tables = dict(others)
    for name, at in index.positions.items():
        table = np.fromfile(export / at.file, at.dtype, int(np.prod(at.shape)), offset=at.offset)
        tables[name] = table.reshape(at.shape)
    return index.config, tables


def _digest(path: Path) -> str:
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as contents:
        return xxhash.xxh3_64_hexdigest(contents)
