"""Checks an export against the trained model before it can become a version."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np

from serving.export import stock_ops
from serving.inference.agreement import AWKWARD_TEXTS, TOLERANCE
from serving.inference.saved_model import plain_path
from trainer.decisions.predictor import Predictor
from transforms.common.errors import UserError

TOLERANCES = {False: TOLERANCE, True: 0.05}  # By whether the arithmetic is in bfloat16.


class ExportCheck:
    """Make one early: it starts the other process, which takes seconds to import TensorFlow."""

    def __init__(self) -> None:
        script = Path(__file__).with_name("check_process.py")
        pipe = subprocess.PIPE
        # -P keeps the script's folder, and so our modules, off the import path.
        self._process = subprocess.Popen([sys.executable, "-P", script], stdin=pipe, stdout=pipe, stderr=pipe)

    def __enter__(self) -> ExportCheck:
        return self

    def __exit__(self, *exception: Any) -> None:
        with self._process:
            self._process.kill()

    def verify(self, folder: Path, predictor: Predictor, samples: list[str]) -> float:
        """Returns the largest difference in any score. Can be called once."""
        if needs := stock_ops.unsupported(folder):
            raise _failure(f"needs {', '.join(needs)}, which stock TF Serving lacks")
        texts = AWKWARD_TEXTS + [text.encode() for text in samples]
        singly = min(len(texts), len(AWKWARD_TEXTS) + 3)
        with plain_path(folder) as path:
            request = {"folder": path, "texts": [text.hex() for text in texts], "singly": singly}
            output, errors = self._process.communicate(json.dumps(request).encode())
        if self._process.returncode:
            cause = (errors.decode(errors="replace").strip().splitlines() or ["its process was killed"])[-1]
            raise _failure(f"does not run in TF Serving's loader ({cause})")

        expected, answers = predictor(texts + texts[:singly]), json.loads(output)
        places = {name: place for place, name in enumerate(predictor.model.classes)}
        order = np.array([[places[label] for label in row] for row in answers["labels"]])
        scores = np.take_along_axis(expected.scores, order, axis=1)
        difference = float(np.abs(scores - answers["scores"]).max())
        tolerance = TOLERANCES[predictor.model.mixed_precision]
        if not difference <= tolerance:
            raise _failure(f"gives scores that differ from the trained model's by {difference:.2g}")
        # Rounding can tip a near tie or a score at its threshold, but no more than the odd one.
        same = (order[:, 0] == expected.best) & (
            np.take_along_axis(expected.accepted, order, axis=1) == answers["accepted"]
        ).all(axis=1)
        clear = np.abs(scores[:, 0] - scores[:, 1]) > tolerance
        if (~same & clear).sum() > 1:
            raise _failure("accepts other labels than the trained model")
        return difference


def _failure(reason: str) -> UserError:
    return UserError(f"The export {reason}, so it was not published.")
