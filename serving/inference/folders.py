"""Finds exported versions on disk, without loading them."""

import os
from pathlib import Path

from transforms.common.errors import UserError


def list_versions(base_path: Path) -> dict[int, Path]:
    """The folders named by an integer, newest first. Other names are scratch."""
    try:
        folders = [path for path in base_path.iterdir() if path.name.isascii() and path.name.isdigit()]
    except FileNotFoundError, NotADirectoryError:
        return {}
    return dict(sorted(((int(path.name), path) for path in folders if path.is_dir()), reverse=True))


def find_export(model: str | os.PathLike[str]) -> Path:
    """The newest version in a run or its `serving` folder, or the version that `model` names."""
    path = Path(model).expanduser()
    if (path / "saved_model.pb").is_file():
        return path
    if not path.exists():
        raise UserError(f"There is no model at {path}. Give the --output_dir of a finished run.")
    versions = list_versions(path / "serving") or list_versions(path)
    if not versions:
        raise UserError(f"{path} holds no exported model. Give the --output_dir of a finished run.")
    return next(iter(versions.values()))
