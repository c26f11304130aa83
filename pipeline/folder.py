"""The run folder: whose it is, who may write to it, and which stages in it are up to date."""

import contextlib
import functools
import hashlib
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import filelock

from transforms.errors import UserError
from transforms.files import atomic, read_json, write_json
from transforms.progress import Say

FORMAT_VERSION = 1
MARKER = "charwise.json"
_LOCK = ".lock"
_STAGE_FILE = "stage.json"


@dataclass(frozen=True)
class Stage:
    """A finished stage. Later stages depend on it through its fingerprint."""

    folder: Path
    fingerprint: str
    skipped: bool = False


@contextlib.contextmanager
def claim(folder: Path) -> Iterator[None]:
    """Makes or reopens a run folder, and keeps other runs out of it."""
    if folder.exists() and not (folder / MARKER).exists():
        ours = (_LOCK, ".partial-")  # What a run killed at its very start leaves.
        if not folder.is_dir() or any(not path.name.startswith(ours) for path in folder.iterdir()):
            raise UserError(
                f"{folder} holds something that is not a Charwise run. Choose another --output_dir."
            )
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(folder / _LOCK).acquire(timeout=0)
    except filelock.Timeout:
        raise UserError(
            f"Another run is writing to {folder}. Wait, or choose another --output_dir."
        ) from None
    with lock:
        if not (folder / MARKER).exists():
            write_json(folder / MARKER, {"format_version": FORMAT_VERSION})
        if read_json(folder / MARKER)["format_version"] > FORMAT_VERSION:
            raise UserError(f"{folder} comes from a newer Charwise. Upgrade to use it.")
        for leftover in [*folder.glob(".partial-*"), *folder.glob("serving/.partial-*")]:
            shutil.rmtree(leftover) if leftover.is_dir() else leftover.unlink()
        yield


def run_stage(folder: Path, inputs: Any, work: Callable[[Path, Say], object], say: Say) -> Stage:
    """Has `work` fill `folder`, unless that was done from the same `inputs` by the same code.

    What `work` says is kept, so that a skipped stage tells the user the same.
    """
    stage = Stage(folder, digest(inputs, _source_digest()))
    if (folder / _STAGE_FILE).exists() and (record := read_json(folder / _STAGE_FILE))[
        "fingerprint"
    ] == stage.fingerprint:
        for line in record["said"]:
            say(line)
        return replace(stage, skipped=True)

    said: list[str] = []

    def say_and_keep(line: str) -> None:
        said.append(line)
        say(line)

    with atomic(folder) as scratch:
        scratch.mkdir()
        work(scratch, say_and_keep)
        write_json(scratch / _STAGE_FILE, {"fingerprint": stage.fingerprint, "said": said})
        if folder.exists():
            (folder / _STAGE_FILE).unlink(
                missing_ok=True
            )  # First, so that half a folder is never taken as whole.
            shutil.rmtree(folder)
    return stage


def digest(*values: Any) -> str:
    """Of values whose `repr` says all there is to them."""
    return hashlib.sha256(repr(values).encode()).hexdigest()[:16]


@functools.cache
def _source_digest() -> str:
    root = Path(__file__).parent.parent
    files = sorted(
        file
        for package in ("transforms", "trainer", "serving", "pipeline")
        for file in (root / package).rglob("*.py")
    )
    return digest([file.read_bytes() for file in files])
