"""Checks our networks on a GPU and times them beside stock ones, in texts a second. Needs no TensorFlow.

  python -m benchmarks.trainer.gpu_prepare --data=DATA
  KERAS_BACKEND=jax python -m benchmarks.trainer.gpu runs/benchmarks/*.npz

Ours and stock Keras run on Keras's JAX back end, in the same compiled step. All are timed in mixed bfloat16.
"""

import argparse
import functools
import os
import pkgutil
import statistics
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import keras
import numpy as np
import torch

from benchmarks.trainer import gpu_encoder, gpu_inputs, gpu_steps, stock, stock_torch
from benchmarks.trainer.gpu_inputs import Workload
from benchmarks.trainer.gpu_steps import LEARNING_RATE, Step
from trainer.models.catalog import MODELS
from trainer.models.deep_cnn import SIZES
from trainer.models.network import Problem
from trainer.training_settings import NetworkSettings

# Largest relative error of logits. Float32 is checked without TF32, which rounds nearly as bfloat16 does.
TOLERANCES = {"float32": 1e-4, "mixed_bfloat16": 3e-2}


def our_network(name: str, problem: Problem, policy: str) -> keras.Model:
    keras.config.set_dtype_policy(policy)
    if name == "transformer":
        return gpu_encoder.Ours(problem)
    kind = pkgutil.resolve_name(f"trainer.models.{MODELS[name].network}")
    network = kind(problem, NetworkSettings(), **MODELS[name].arguments)
    gpu_inputs.seed_weights(network)
    return network


def stock_networks(name: str, problem: Problem, policy: str) -> tuple[Any, torch.nn.Module]:
    """Keras's, if there is one, and PyTorch's."""
    keras.config.set_dtype_policy(policy)
    if name == "transformer":
        return None, gpu_encoder.stock(problem)
    if name == "text_cnn":
        shape = {"words": problem.size, "classes": problem.classes}
        return stock.text_cnn(length=problem.length, **shape), stock_torch.TextCNN(**shape)
    size = SIZES[MODELS[name].arguments["size"]]
    shape = {"length": problem.length, "channels": problem.size - 1, "classes": problem.classes}
    shape |= {"filters": size.filters, "units": size.units}
    return stock.char_cnn(**shape), stock_torch.CharCNN(**shape)


def logits_and_gradients(network: keras.Model, inputs: Any, labels: np.ndarray) -> tuple[Any, list[Any]]:
    function = jax.jit(gpu_steps.gradient_function(network, training=False))
    gradients, (logits, _) = function(*gpu_steps.variables(network), (inputs, labels))
    return logits, gradients


def relative_error(found: Any, expected: Any) -> float:
    return float(np.linalg.norm(np.subtract(found, expected)) / np.linalg.norm(expected))


def check(name: str, workload: Workload) -> None:
    """Compares with TensorFlow's CPU outputs, and with the float32 stock network of the same weights."""
    batch, dense = workload.checked, None
    if name.startswith("char_cnn"):  # The other stock networks are not the same function as ours.
        network, _ = stock_networks(name, workload.problem, "float32")
        gpu_inputs.seed_weights(network)
        with jax.default_matmul_precision("highest"):
            dense = logits_and_gradients(network, batch.padded, batch.labels)
    for policy, tolerance in TOLERANCES.items():
        network = our_network(name, workload.problem, policy)
        with jax.default_matmul_precision("highest" if policy == "float32" else None):
            logits, gradients = logits_and_gradients(network, batch.packed, batch.labels)
        errors = {"logits against the CPU's": relative_error(logits, workload.logits)}
        if dense:
            errors["against stock"] = relative_error(logits, dense[0])
        passed = all(error < tolerance for error in errors.values())
        if dense:
            pairs = zip(gradients, dense[1], strict=True)
            errors["worst gradient against stock"] = max(relative_error(*pair) for pair in pairs)
        print(f"{name}, {policy}:", ", ".join(f"{title} {error:.1e}" for title, error in errors.items()))
        if not passed:
            raise SystemExit(f"The logits' relative error must be under {tolerance}.")


def rate(step: Step, batches: list[Any], *, wait: Callable[[Any], object]) -> float:
    """Batches a second: the median of three rounds of at least 0.2 seconds, after a pass that compiles."""

    def one_pass() -> None:
        for batch in batches:
            result = step(batch)
        wait(result)

    one_pass()
    timer = timeit.Timer(one_pass)
    passes, _ = timer.autorange()
    return passes * len(batches) / statistics.median(timer.repeat(3, passes))


def jax_rate(step: Step, batches: list[Any]) -> float:
    return rate(step, jax.device_put(batches), wait=jax.block_until_ready)


def torch_rate(step: Step, batches: list[Any]) -> float:
    placed = jax.tree.map(lambda part: torch.as_tensor(part, device="cuda"), batches)
    return rate(step, placed, wait=lambda _: torch.cuda.synchronize())


def matmul_teraflops(size: int = 8192) -> float:
    matrix = torch.randn(size, size, dtype=torch.bfloat16, device="cuda")
    return 2e-12 * size**3 * torch_rate(lambda factor: factor @ factor, [matrix] * 20)


def compare(name: str, workload: Workload, *, muon: bool, torch_compile: bool) -> None:
    ours = our_network(name, workload.problem, "mixed_bfloat16")
    dense, eager = stock_networks(name, workload.problem, "mixed_bfloat16")
    torch_networks: dict[str, Any] = {"stock PyTorch": eager.cuda()}
    if torch_compile:
        torch.compiler.reset()
        torch_networks["torch.compile"] = torch.compile(eager, dynamic=False)

    def report(task: str, packed: dict[str, Step], keras_step: Step | None, torch_step: Any) -> None:
        for title, batches in workload.timed.items():
            packed_pairs = [(batch.packed, batch.labels) for batch in batches]
            padded_pairs = [(batch.padded, batch.labels) for batch in batches]
            rates = {side: jax_rate(step, packed_pairs) for side, step in packed.items()}
            if keras_step:
                rates["stock Keras"] = jax_rate(keras_step, padded_pairs)
            for side, network in torch_networks.items():
                rates[side] = torch_rate(torch_step(network, bfloat16=True), padded_pairs)
            cells = (f"{side} {found * len(batches[0].labels):,.0f}" for side, found in rates.items())
            print(f"{name}, {task}, {title}:", "; ".join(cells), flush=True)

    training = {"ours": gpu_steps.training_step(ours)}
    if muon and MODELS[name].defaults.get("optimizer") == "muon":
        training["ours with Muon"] = gpu_steps.training_step(ours, gpu_steps.MUON)
    torch_training = functools.partial(stock_torch.training_step, learning_rate=LEARNING_RATE)
    report("training", training, dense and gpu_steps.training_step(dense), torch_training)
    prediction = {"ours": gpu_steps.prediction_step(ours)}
    report("prediction", prediction, dense and gpu_steps.prediction_step(dense), stock_torch.prediction_step)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("files", type=Path, nargs="+", help="From benchmarks.trainer.gpu_prepare: MODEL.npz.")
    parser.add_argument("--muon", action="store_true", help="Time Optax's Muon too, beside Adam.")
    parser.add_argument("--torch_compile", action="store_true", help="Time torch.compile too.")
    flags = parser.parse_args()
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # Leaves memory for PyTorch.
    if keras.backend.backend() != "jax" or jax.default_backend() != "gpu" or not torch.cuda.is_available():
        parser.error("This needs KERAS_BACKEND=jax, and a GPU that both JAX and PyTorch can use.")
    torch.backends.cudnn.benchmark = True
    print(f"Keras {keras.__version__}, JAX {jax.__version__}, PyTorch {torch.__version__}")
    print(f"{torch.cuda.get_device_name()}: bfloat16 matmul at {matmul_teraflops():.0f} TFLOP/s")
    for path in flags.files:
        workload = gpu_inputs.read(path)
        check(path.stem, workload)
        compare(path.stem, workload, muon=flags.muon, torch_compile=flags.torch_compile)


if __name__ == "__main__":
    main()
