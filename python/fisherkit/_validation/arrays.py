"""Validates real vectors, matrices and weights, without copying them where possible."""

from collections.abc import Sized
from numbers import Complex, Number, Real
from typing import Any

import numpy as np

from .containers import to_numpy
from .error_location import Array as Array
from .error_location import find_first_index as find_first_index
from .error_location import format_position
from .type_detection import is_missing

# The dtypes that the core reads directly, by `dtype.num`: other packages reuse `kind` and `char`.
_SUPPORTED_DTYPE_NUMBERS = frozenset(np.dtype(code).num for code in "?bBhHiIlLqQefd")


def is_float32(array: Array) -> bool:
    return array.dtype.char == "f"


def validate_real_array(value: Any, name: str) -> Array:
    """Return an array of real numbers, of any shape."""
    if type(value) is np.ndarray and value.dtype.num in _SUPPORTED_DTYPE_NUMBERS:
        return value
    array = to_numpy(value, name)
    kind = array.dtype.kind
    if kind in "fiub":
        if array.itemsize > 8:
            _check_float64_range(np.atleast_1d(array), name)
        return array
    if kind == "O" and array.ndim > 0:
        if array.shape[1:] in ((), (1,)) and _has_vector_elements(array.ravel()):
            return _stack_vectors(array.ravel(), name)
        return _convert_objects(array, name)
    descriptions = {"c": "complex numbers", "U": "strings", "O": f"a {type(value).__name__}"}
    description = descriptions.get(kind, array.dtype)
    raise TypeError(f"{name} must be an array of real numbers, not {description}")


def _has_vector_elements(elements: Array) -> bool:
    """Return whether the first element that is not missing is itself an array or a list."""
    first = next(
        (element for element in elements if isinstance(element, Sized) or not is_missing(element)),
        None,
    )
    return isinstance(first, Sized) and not isinstance(first, str | bytes | dict | set)


def _stack_vectors(elements: Array, name: str) -> Array:
    try:
        array = to_numpy(list(elements), name)
    except ValueError:
        shapes = []
        for row, element in enumerate(elements):
            if not isinstance(element, Sized) and is_missing(element):
                raise ValueError(f"{name} has a missing value at row {row}") from None
            shapes.append(tuple(np.shape(element)))
            if shapes[row] != shapes[0]:
                raise ValueError(
                    f"{name} has an element of shape {shapes[row]} at row {row}, but one of shape "
                    f"{shapes[0]} at row 0: all rows must have the same shape"
                ) from None
        raise
    if array.dtype.kind == "O":
        return _convert_objects(array, name)
    return validate_real_array(array, name)


def _check_float64_range(array: Array, name: str) -> None:
    def is_out_of_range(block: Array) -> Any:
        with np.errstate(all="ignore"):
            rounded = block.astype(np.float64)
        return (rounded != block) & ((rounded == 0) | np.isinf(rounded))

    if index := find_first_index(array, is_out_of_range):
        raise ValueError(
            f"{name} is beyond float64's range at {format_position(index)}: rescale it"
        )


def _convert_objects(array: Array, name: str) -> Array:
    def is_real_type(cls: type) -> bool:  # Decimal is a Number, but neither Real nor Complex
        return issubclass(cls, Real | np.bool_) or (
            issubclass(cls, Number) and not issubclass(cls, Complex)
        )

    if not all(map(is_real_type, set(map(type, array.flat)))):
        index = next(i for i, item in np.ndenumerate(array) if not is_real_type(type(item)))
        if not isinstance(array[index], Sized) and is_missing(array[index]):
            raise ValueError(f"{name} has a missing value at {format_position(index)}")
        raise TypeError(
            f"{name} must hold real numbers, but has {array[index]!r} at {format_position(index)}"
        )
    try:
        return array.astype(np.float64)
    except OverflowError:
        raise ValueError(f"{name} holds a number too large for float64: rescale it") from None


def flatten_to_vector(array: Any, name: str) -> Any:
    """Return a vector, or a matrix of one column or one row, as a vector."""
    if array.ndim == 1:
        return array
    if array.ndim == 2 and 1 in array.shape:
        return array[:, 0] if array.shape[1] == 1 else array[0]
    raise ValueError(f"{name} must be 1-D, or one column or row, but has shape {array.shape}")


def validate_vector(value: Any, name: str) -> Array:
    return flatten_to_vector(validate_real_array(value, name), name)  # type: ignore[no-any-return]


def check_matrix_shape(array: Any, name: str) -> None:
    if array.ndim != 2 or array.shape[1] == 0:
        raise ValueError(
            f"{name} must be 2-D, with a row per sample and at least one column, "
            f"but has shape {array.shape}"
        )


def validate_matrix(value: Any, name: str) -> Array:
    array = validate_real_array(value, name)
    check_matrix_shape(array, name)
    return array


def make_contiguous(array: Array, dtype: type) -> Array:
    """Return a contiguous, aligned array of ``dtype``, as the core requires for weights."""
    array = np.ascontiguousarray(array, dtype)
    return array if array.flags.aligned else array.copy()


def check_length(name: str, length: int, reference_name: str, expected_length: int) -> None:
    if length != expected_length:
        raise ValueError(
            f"lengths differ: {name} has {length}, but {reference_name} has {expected_length}"
        )


def validate_weights(
    value: Any, reference_name: str, length: int, first_row: int = 0
) -> Array | None:
    """Return ``sample_weight`` as float64. ``first_row`` is a chunk's offset, for errors."""
    if value is None:
        return None
    weights = make_contiguous(validate_vector(value, "sample_weight"), np.float64)
    check_length("sample_weight", len(weights), reference_name, length)
    if weights.min(initial=0) >= 0 and weights.max(initial=0) <= 1e100:  # false for NaN
        return weights
    if index := find_first_index(weights, lambda block: ~((block >= 0) & (block < np.inf))):
        description = "a negative weight" if weights[index] < 0 else "NaN or infinity"
        raise ValueError(
            f"sample_weight has {description} at index {first_row + index[0]}: "
            "weights must be finite and non-negative"
        )
    raise ValueError("sample_weight has weights above 1e100: rescale it")
