"""The run folder: whose it is, who may write to it, and where things go in it."""

import contextlib
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import filelock

from pipeline.config.config_file import MARKER
from pipeline.config.run_settings import SOURCES, Config
from pipeline.stages.caching import remove_result
from transforms.common.errors import UserError
from transforms.common.files import PARTIAL, privacy_mask, read_json, write_json

FORMAT_VERSION = 1
_LOCK = ".lock"
_WRITTEN_TO = ("", "serving/", "versions/", "versions/*/", "shared/", "checkpoints/*/", "teacher/")


@dataclass(frozen=True)
class Places:
    """Where a run's stages go. The runs of one comparison or search share data through their `parent`."""

    run: Path
    mask: int  # The permissions that whatever holds the user's texts must not give.
    parent: Path | None = None
    used: set[Path] = field(default_factory=set)

    @classmethod
    def of(cls, config: Config) -> Places:
        return cls(
            Path(config.output_dir or ""),
            privacy_mask(*(getattr(config, name) for name in (*SOURCES, "unlabelled_input"))),
        )

    def shared(self, name: str, fingerprint: str) -> Path:
        path = self.parent / "shared" / f"{name}-{fingerprint}" if self.parent else self.run / name
        path.parent.mkdir(exist_ok=True)
        self.used.add(path)
        return path

    def board(self, name: str) -> Path:
        return self.parent / "tensorboard" / self.run.name if self.parent else self.run / "tensorboard" / name

    def child(self, path: str) -> Places:
        return replace(self, run=self.run / path, parent=self.run)

    def drop_unused(self) -> None:
        """Shared stages that no child asked for are of older data, settings or code."""
        for path in set(self.run.glob("shared/*/")) - self.used:
            remove_result(path)


@contextlib.contextmanager
def claim(folder: Path, kind: str = "run") -> Iterator[None]:
    """Makes or reopens the folder of a run, comparison, search or evaluation, and keeps others out of it."""
    if folder.exists() and not (folder / MARKER).exists():
        ours = (_LOCK, PARTIAL)  # What a run killed at its very start leaves.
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
            write_json(folder / MARKER, {"format_version": FORMAT_VERSION, "kind": kind})
        marker = read_json(folder / MARKER)
        if marker["format_version"] > FORMAT_VERSION:
            raise UserError(f"{folder} comes from a newer Charwise. Upgrade to use it.")
        if marker.get("kind") != kind:
            raise UserError(
                f"{folder} is no {kind}'s folder, but another command's. Choose another --output_dir."
            )
        for leftover in [path for place in _WRITTEN_TO for path in folder.glob(f"{place}{PARTIAL}*")]:
            shutil.rmtree(leftover) if leftover.is_dir() else leftover.unlink()
        yield


def has_checkpoints(folder: Path) -> bool:
    return any(folder.glob("checkpoints/*/step-*"))


@contextlib.contextmanager
def advice_if_interrupted(folder: Path) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        advice = f"The progress is kept in {folder}: run the same command to go on."
        if has_checkpoints(folder):
            advice += " To export the best model so far instead, add --finish_now."
        raise KeyboardInterrupt(advice) from None
