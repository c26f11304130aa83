"""JSON values to tensors and back, by TF Serving's rules."""

import base64
import itertools
from typing import Any

import numpy as np

from serving.rest.errors import RequestError
from transforms.runtime import load_tensorflow

MAX_RANK = 32

# The JSON tokens that each kind of NumPy number takes. Nothing else is coerced.
_TOKENS: dict[str, set[type]] = {"b": {bool}, "i": {int}, "u": {int}, "f": {int, float}}


def is_base64(value: Any) -> bool:
    return type(value) is dict and len(value) == 1 and type(value.get("b64")) is str


def to_bytes(value: Any) -> bytes:
    try:
        if type(value) is str:
            return value.encode(errors="surrogateescape")  # Restores bytes that were not UTF-8.
        if is_base64(value):
            return base64.b64decode(value["b64"] + "=" * (-len(value["b64"]) % 4), validate=True)
    except UnicodeEncodeError:
        raise RequestError("JSON Parse error: The surrogate pair in string is invalid.") from None
    except ValueError:
        raise RequestError("Unable to base64 decode") from None
    raise wrong_type(value, "string")


def wrong_type(value: Any, expected: str) -> RequestError:
    names = {dict: "Object", list: "Array", str: "String", bool: "Boolean", int: "Number", float: "Number"}
    return RequestError(
        f"JSON Value of type {names.get(type(value), 'Null')} is not of expected type: {expected}"
    )


def to_tensor(value: Any, name: str, info: Any) -> np.ndarray:
    """Checks nested lists against one input of a signature, described by the TensorInfo `info`."""
    shape, items = _flatten(value, name)
    expected = [dimension.size for dimension in info.tensor_shape.dim]
    fits = len(shape) == len(expected) and all(
        wanted in (-1, size) for wanted, size in zip(expected, shape, strict=True)
    )
    if not fits and not info.tensor_shape.unknown_rank:
        raise RequestError(f"Input {name} has shape {shape}, but the signature takes {expected}")
    dtype = np.dtype(load_tensorflow().as_dtype(info.dtype).as_numpy_dtype)
    if dtype.kind == "O":
        return np.array([to_bytes(item) for item in items], object).reshape(shape)
    return to_numbers(items, dtype).reshape(shape)


def to_numbers(items: list[Any], dtype: np.dtype) -> np.ndarray:
    tokens = _tokens(dtype)
    for item in items:
        if type(item) not in tokens:
            raise wrong_type(item, dtype.name)
    try:
        with np.errstate(over="ignore"):
            return np.array(items, dtype)
    except OverflowError:
        raise RequestError(f"JSON Value is out of range for type: {dtype.name}") from None


def to_json(tensor: np.ndarray, name: str) -> Any:
    """Nested lists of what `json` can write."""
    items = tensor.ravel().tolist()
    if tensor.dtype.kind == "O" and name.endswith("_bytes"):
        items = [{"b64": base64.b64encode(item).decode()} for item in items]
    elif tensor.dtype.kind == "O":
        items = [item.decode(errors="replace") for item in items]
    elif tensor.dtype == np.float32:
        # Six digits where they identify the number, else nine: 0.9, not 0.8999999761581421.
        short = [float(f"{item:.6g}") for item in items]
        exact = (np.array(short, np.float32) == tensor.ravel()).tolist()
        items = [
            brief if is_exact else float(f"{item:.9g}")
            for item, brief, is_exact in zip(items, short, exact, strict=True)
        ]
    else:
        _tokens(tensor.dtype)
    return np.array(items, object).reshape(tensor.shape).tolist()


def _tokens(dtype: np.dtype) -> set[type]:
    if dtype.kind not in _TOKENS or dtype == np.float16:
        raise RequestError(f"Conversion of JSON Value to or from type: {dtype.name} is not supported")
    return _TOKENS[dtype.kind]


def _flatten(value: Any, name: str) -> tuple[list[int], list[Any]]:
    shape: list[int] = []
    items = [value]
    while items and type(items[0]) is list:
        shape.append(len(items[0]))
        if len(shape) > MAX_RANK:
            raise RequestError(f"Input {name} is nested more than {MAX_RANK} deep")
        if any(type(item) is not list or len(item) != shape[-1] for item in items):
            raise RequestError(f"Input {name} is not rectangular: its lists differ in size")
        items = list(itertools.chain.from_iterable(items))
    return shape, items
