"""Converts scores to a dtype that the core reads, and rejects distinct ones that tie in float64."""

from numbers import Integral
from typing import Any

import numpy as np

from .arrays import validate_real_array
from .containers import to_numpy
from .error_location import Array

# float64 represents every integer up to this magnitude exactly.
_MAX_EXACT_INTEGER = 2**53


def read_exact(value: Any, name: str) -> Array:
    """Return the values as an array, with dtype object if no NumPy dtype holds them exactly."""
    if (
        type(value) is list
        and value
        and type(value[0]) is float
        and len(set(map(type, value))) == 1
    ):
        return np.array(value, np.float64)
    array = to_numpy(value, name)
    # NumPy infers float64 for a list of integers and floats, or of int64 and uint64 values.
    if (
        isinstance(value, list | tuple)
        and array.dtype == np.float64
        and _has_large_values(array)
        and _has_integers(value)
    ):
        return np.array(value, object)
    return array


def convert_exact(exact: Array, name: str) -> Array:
    """Like `validate_real_array`, but keep objects that are all booleans or integers as such."""
    scores = validate_real_array(exact, name)
    if exact.dtype == object:
        types = set(map(type, exact.flat))
        if types <= {bool, np.bool_}:
            return scores.astype(bool)
        if all(issubclass(cls, Integral) for cls in types) and not _has_large_values(scores):
            return scores.astype(np.int64)
    return scores


def may_round(exact: Array) -> bool:
    """Return whether conversion to float64 may change a value."""
    if exact.dtype == object:
        types = set(map(type, exact.flat))
        if not all(issubclass(cls, float | Integral | np.bool_) for cls in types):
            return True
        return types != {float} and _has_large_values(exact.astype(np.float64))
    if exact.dtype.kind == "f":
        return exact.itemsize > 8
    return exact.itemsize == 8 and not (
        exact.min(initial=0) >= -_MAX_EXACT_INTEGER and exact.max(initial=0) <= _MAX_EXACT_INTEGER
    )


def check_float64_ties(name: str, *vectors: Array) -> None:
    """Raise if two values of the vectors differ, but are equal after rounding to float64."""
    if not any(map(may_round, vectors)):
        return
    distinct = [vector if vector.dtype == object else np.unique(vector) for vector in vectors]
    rounded = np.concatenate([vector.astype(np.float64) for vector in distinct])
    order = rounded.argsort(kind="stable")
    tied = np.flatnonzero(rounded[order[1:]] == rounded[order[:-1]])
    if not tied.size:
        return
    exact = np.concatenate(distinct, dtype=object)
    for first, second in zip(exact[order[tied]], exact[order[tied + 1]], strict=True):
        if _to_python_scalar(first) != _to_python_scalar(second):
            raise ValueError(
                f"{name} holds {first!s} and {second!s}, which are equal after rounding to "
                "float64: subtract an offset, pass ranks, or convert to float64 to accept the tie"
            )


def _to_python_scalar(number: Any) -> Any:
    """Python compares an integer with a float exactly; NumPy rounds the integer first."""
    return number.item() if isinstance(number, np.generic) else number


def _has_large_values(array: Array) -> bool:
    return bool(np.abs(array).max(initial=0) >= _MAX_EXACT_INTEGER)


def _has_integers(items: Any) -> bool:
    return any(
        _has_integers(item) if isinstance(item, list | tuple) else isinstance(item, Integral)
        for item in items
    )
