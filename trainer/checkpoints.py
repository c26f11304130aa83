"""All that it takes to carry a training on, in one file that is whole or absent."""

import zipfile
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
import numpy as np

from trainer.history import History
from transforms.common.files import atomic

_KEPT = 2  # The older is for when a crash of the machine has damaged the newer.
_ARRAYS = ("variables", "kept_weights", "kept_outputs", "fold_weights")


@dataclass(kw_only=True)
class Position:
    """Within one fit."""

    round: int = 0  # Which of a training's fits this is.
    step: int = 0
    epoch: int = 0  # Finished ones.
    elapsed: float = 0.0  # On the clock of --time_budget.
    epoch_loss: float = 0.0  # Summed over this epoch's steps so far.


@dataclass(kw_only=True)
class State:
    history: History
    position: Position = field(default_factory=Position)
    best_rank: tuple[float, float] | None = None
    best_epoch: int = 0
    kept_epoch: int = 0
    variables: list = field(default_factory=list)  # Weights, dropout's seeds and the optimiser's slots.
    kept_weights: list = field(default_factory=list)
    kept_outputs: list = field(default_factory=list)  # Their validation logits, and the labels.
    # Every weight of each fold's model in turn. An empty array stands for one that training left as it was.
    fold_weights: list = field(default_factory=list)


@dataclass(frozen=True)
class Checkpoints:
    folder: Path  # Of one training: another's settings or data get another folder.
    mask: int = 0  # The permissions that the files must not give.

    def files(self) -> list[Path]:
        """Newest first."""
        return sorted(self.folder.glob("step-*.npz"), reverse=True)

    def save(self, state: State) -> None:
        arrays = {
            f"{name}/{place}": array for name in _ARRAYS for place, array in enumerate(getattr(state, name))
        }
        plain = {name: value for name, value in vars(state).items() if name not in _ARRAYS}
        self.folder.mkdir(parents=True, exist_ok=True)
        path = self.folder / f"step-{state.history.steps:012d}.npz"
        with atomic(path, self.mask) as scratch:
            np.savez(scratch, state=np.frombuffer(msgspec.json.encode(plain), np.uint8), **arrays)
        for older in [file for file in self.files() if file <= path][_KEPT:]:
            older.unlink()

    def load(self) -> State | None:
        """The newest that passes the archive's checksums."""
        for path in self.files():
            try:
                with path.open("rb") as file, np.lib.npyio.NpzFile(file) as stored:
                    state = msgspec.json.decode(stored["state"].tobytes(), type=State)
                    for name in _ARRAYS:
                        setattr(state, name, [stored[key] for key in stored if key.startswith(f"{name}/")])
                return state
            except zipfile.BadZipFile, ValueError, EOFError, KeyError:
                continue
        return None
