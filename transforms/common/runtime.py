"""Loads TensorFlow and Beam without their start-up noise, and says which device does the work.

Call the loaders before importing anything that needs those libraries.
"""

import contextlib
import functools
import gc
import logging
import os
import platform
import re
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

_ROOT = Path("/")
_NVIDIA_VENDOR, _DISPLAY_CLASS = "0x10de", "0x03"  # In PCI's numbering.
# TensorFlow logs one of these when the driver fails, CUDA's libraries are missing, or a GPU is too old.
_GPU_FAILURE = re.compile(r"(?:failed call to cuInit|Cannot dlopen some GPU|Ignoring visible gpu).*")


def cores() -> int:
    """The number of CPU cores that this process may use."""
    return os.process_cpu_count() or 1


@functools.cache
def load_tensorflow() -> Any:
    """Imports TensorFlow, and the TF-Text ops that exports use."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("TF_CPU_ALLOCATOR_USE_BFC", "true")  # Reuses buffers; fresh ones cost page faults.
    # Otherwise the first process takes all of a GPU's memory, and leaves none for the export's check.
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    if platform.machine() == "x86_64":
        # TensorFlow turns oneDNN on only for some processors. Without it, a product whose width is a large
        # power of two runs at half the speed.
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    with _hidden_standard_error(), _no_collection():
        import tensorflow as tf
        import tensorflow_text  # noqa: F401

        tf.config.list_physical_devices()
    tf.config.experimental.enable_tensor_float_32_execution(False)  # A GPU must give what a CPU gives.
    for name in ("tensorflow", "absl"):
        logging.getLogger(name).setLevel(logging.ERROR)
    return tf


@functools.cache
def describe_device() -> str:
    """One line that names the GPUs in use, or else the CPU and the reason why any GPU is idle."""
    config = load_tensorflow().config
    if gpus := config.get_visible_devices("GPU"):
        names = Counter(config.experimental.get_device_details(gpu).get("device_name", "GPU") for gpu in gpus)
        return ", ".join(name if count == 1 else f"{count} x {name}" for name, count in names.items())
    description = f"{_processor_name()}, {cores()} {'core' if cores() == 1 else 'cores'}"
    is_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1") or config.list_physical_devices("GPU")
    if is_hidden or not _has_nvidia_gpu():
        return description
    return f"{description} (an NVIDIA GPU is present, but TensorFlow cannot use it: {_gpu_failure()})"


def _processor_name() -> str:
    details = _ROOT / "proc/cpuinfo"
    found = re.search(r"model name\s*: (.+)", details.read_text() if details.exists() else "")
    return found[1].strip() if found else f"{platform.machine()} CPU"


def _has_nvidia_gpu() -> bool:
    """A GPU without a driver shows only on the PCI bus, and one in a sandbox only as a device file."""
    return any(_ROOT.glob("dev/nvidia[0-9]*")) or any(
        (device / "vendor").read_text().startswith(_NVIDIA_VENDOR)
        and (device / "class").read_text().startswith(_DISPLAY_CLASS)
        for device in _ROOT.glob("sys/bus/pci/devices/*")
    )


def _gpu_failure() -> str:
    """TensorFlow looks for GPUs once and only logs a failure, so a new process looks again with logs on."""
    script = "import tensorflow as tf; tf.config.list_physical_devices()"
    environment = os.environ | {"TF_CPP_MIN_LOG_LEVEL": "0"}
    probe = subprocess.run(
        [sys.executable, "-P", "-c", script],
        env=environment,
        capture_output=True,
        errors="replace",
        check=False,
    )
    found = _GPU_FAILURE.search(probe.stderr)
    return found[0].strip() if found else "it gives no reason, so it may have been built without CUDA"


@functools.cache
def load_beam() -> None:
    previous = logging.root.manager.disable
    logging.disable(logging.WARNING)  # It warns of each cloud library that is not installed.
    try:
        with _no_collection():
            import apache_beam  # noqa: F401
    finally:
        logging.disable(previous)
    logging.getLogger("apache_beam").setLevel(logging.ERROR)


@contextlib.contextmanager
def _no_collection() -> Iterator[None]:
    """A large import makes little garbage, yet the collector would go over its objects many times."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


@contextlib.contextmanager
def _hidden_standard_error() -> Iterator[None]:
    """Native code logs straight to descriptor 2 before it reads any log level."""
    sys.stderr.flush()
    original = os.dup(2)
    with tempfile.TemporaryFile() as sink:
        os.dup2(sink.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(original, 2)
            os.close(original)
