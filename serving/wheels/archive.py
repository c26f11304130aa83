"""Writes a wheel. It needs no build tool, and the same model always gives the same bytes."""

import base64
import hashlib
import io
import json
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from serving import portable
from serving.portable.packaged import CONFIG_FILE, TABLES_FILE

_TAG = "py3-none-any"
_WHEEL = f"Wheel-Version: 1.0\nGenerator: charwise\nRoot-Is-Purelib: true\nTag: {_TAG}\n"
_METADATA = """Metadata-Version: 2.1
Name: {name}
Version: {version}
Summary: A text classifier, trained with Charwise.
Requires-Python: >=3.14
Requires-Dist: numpy>=2
Requires-Dist: regex>=2024.11
"""
_PACKAGE = '''"""A text classifier, trained with Charwise.

{name}.predict(["a text"])[0].label
"""

from .explanations import Explanation
from .packaged import load
from .predictions import Prediction

__all__ = ["Explanation", "Prediction", "classes", "explain", "predict", "scores", "stream"]
__version__ = "{version}"

_classifier = load()
classes = _classifier.classes
explain = _classifier.explain
predict = _classifier.predict
scores = _classifier.scores
stream = _classifier.stream
'''


def write_wheel(
    folder: Path,
    name: str,
    number: int,
    config: dict[str, Any],
    tables: dict[str, np.ndarray],
    *,
    compress: bool,
) -> Path:
    """`number` is the model's version. With `compress`, the tables stay compressed once installed."""
    files = {file.name: file.read_bytes() for file in sorted(Path(portable.__file__).parent.glob("*.py"))}
    (np.savez_compressed if compress else np.savez)(stored := io.BytesIO(), allow_pickle=False, **tables)
    files |= {CONFIG_FILE: json.dumps(config).encode(), TABLES_FILE: stored.getvalue()}
    # pip keeps an installed package of the same version, so another model must never have the same one.
    digest = hashlib.sha256(b"".join(files.values())).hexdigest()[:8]
    version = f"{number}+m{digest}"
    files["__init__.py"] = _PACKAGE.format(name=name, version=version).encode()

    stem = f"{name.lower()}-{version}"
    entries = {f"{name}/{file}": contents for file, contents in files.items()} | {
        f"{stem}.dist-info/METADATA": _METADATA.format(name=name, version=version).encode(),
        f"{stem}.dist-info/WHEEL": _WHEEL.encode(),
    }
    record = f"{stem}.dist-info/RECORD"
    lines = [f"{file},sha256={_hash(contents)},{len(contents)}\n" for file, contents in entries.items()]
    entries[record] = "".join([*lines, f"{record},,\n"]).encode()
    with zipfile.ZipFile(path := folder / f"{stem}-{_TAG}.whl", "w") as archive:
        for file, contents in entries.items():
            entry = zipfile.ZipInfo(file)
            entry.external_attr = 0o100644 << 16
            archive.writestr(entry, contents, zipfile.ZIP_DEFLATED, compresslevel=1)
    return path


def _hash(contents: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(contents).digest()).decode().rstrip("=")
