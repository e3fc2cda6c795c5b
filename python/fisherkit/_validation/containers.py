"""Converts any dense container to a NumPy array."""

from collections import deque
from collections.abc import Sequence
from numbers import Number
from typing import Any

import numpy as np

from .error_location import Array, find_first_index, format_position
from .feature_names import FeatureNames
from .indexes import check_row_order, get_row_index
from .type_detection import is_instance, is_lazy, is_sparse, is_tensor, unwrap_xarray
lazy from . import frames

# NPY_USERDEF: `dtype.num` is less than this for NumPy's built-in fixed-size dtypes.
_FIRST_USER_DTYPE_NUMBER = 256
_DLPACK_CPU = 1  # kDLCPU in dlpack.h
# The types of list items that `np.asarray` converts correctly.
_NUMPY_ITEM_TYPES = (Number, str, bytes, np.generic, type(None), list, tuple)


def to_numpy(value: Any, name: str) -> Array:
    """Return an array with a built-in NumPy dtype, without copying if possible."""
    array = value if type(value) is np.ndarray else _read_container(value, name)
    if 0 <= array.dtype.num < _FIRST_USER_DTYPE_NUMBER:
        return array
    for target_dtype in (np.int8, np.float32):  # exact for every real type of ml_dtypes
        if np.can_cast(array.dtype, target_dtype):
            return array.astype(target_dtype)
    if array.dtype.kind == "T":
        return array
    raise TypeError(f"{name} has the unsupported dtype {array.dtype}: convert it to a NumPy dtype")


def check_not_masked(value: Any, name: str, first_row: int = 0) -> None:
    if is_instance(value, "numpy.ma", "MaskedArray") and np.ma.is_masked(value):
        index = find_first_index(np.atleast_1d(value.mask), lambda mask: mask) or (0,)
        position = format_position(index, first_row)
        raise ValueError(f"{name} has a masked entry at {position}: fill it or remove its row")


def may_be_frame(value: Any) -> bool:
    """Return False for input that NumPy converts correctly, which avoids importing narwhals."""
    return not (
        value is None
        or isinstance(getattr(value, "dtype", None), np.dtype)
        or isinstance(value, Sequence)
        or is_tensor(value)
    )


def get_feature_names(value: Any) -> FeatureNames:
    """Return the names of a frame's columns or of an xarray's second dimension, as strings.

    For a list of pandas or xarray rows, the names are the index of the first row.
    """
    if type(value) is np.ndarray:
        return None
    names = None
    if isinstance(value, list | tuple | deque):
        return get_vector_names(value[0]) if value else None
    if is_instance(value, "xarray", "DataArray"):
        names = value.indexes.get(value.dims[1]) if value.ndim == 2 else None
    elif is_instance(value, "dask.dataframe", "DataFrame"):
        names = value.columns
    elif may_be_frame(value) and not is_lazy(value):
        names = frames.get_column_names(value)
    return None if names is None else tuple(map(str, names))


def get_vector_names(sample: Any) -> FeatureNames:
    """Return the feature names of one sample: the index of a pandas Series or an xarray vector."""
    index = get_row_index(sample)
    return None if index is None else tuple(map(str, index.tolist()))


def check_same_columns(name: str, names: FeatureNames, previous_names: FeatureNames) -> None:
    """Raise if a batch's names differ from those of earlier batches with as many columns."""
    if names is None or previous_names is None or names == previous_names:
        return
    index = next(index for index, column in enumerate(names) if column != previous_names[index])
    raise ValueError(
        f"{name} has {names[index]!r} as column {index}, but the previous batches have "
        f"{previous_names[index]!r}: pass the same columns in the same order"
    )


def _read_container(value: Any, name: str) -> Array:
    if isinstance(value, list | tuple | deque):
        return _read_sequence(value, name)
    value = unwrap_xarray(value)
    if is_lazy(value):
        return to_numpy(value.compute(), name)
    if is_sparse(value):
        raise TypeError(f"{name} is sparse: convert it to a dense array first")
    check_not_masked(value, name)
    if may_be_frame(value) and (array := frames.read_array(value, name)) is not None:
        return array
    return _read_array_protocol(value, name)


def _read_sequence(items: Any, name: str) -> Array:
    item_types = set(map(type, items)) - {np.ndarray}
    if all(issubclass(cls, _NUMPY_ITEM_TYPES) for cls in item_types):
        try:
            return _read_array_protocol(items, name)
        except TypeError:  # a nested list may hold tensors that NumPy cannot convert
            if not item_types & {list, tuple}:
                raise
    if any(issubclass(cls, np.ma.MaskedArray) for cls in item_types):  # NumPy would drop the masks
        for row, item in enumerate(items):
            if np.ma.is_masked(item):
                check_not_masked(item[None], name, row)
    if get_row_index(items[0]) is not None:  # the index of each row holds the column names
        for row, item in enumerate(items):
            check_row_order({f"{name}[0]": items[0], f"{name}[{row}]": item})
    converted_items = [to_numpy(item, name) if _is_container(item) else item for item in items]
    return _read_array_protocol(converted_items, name)


def _is_container(item: Any) -> bool:
    return (
        isinstance(item, list | tuple)
        or hasattr(type(item), "__array__")
        or hasattr(type(item), "__dlpack__")
        or is_sparse(item)
    )


def _is_on_accelerator(value: Any) -> bool:
    return (
        hasattr(type(value), "__dlpack_device__")
        # JAX's __array__ copies to the host, and unlike DLPack supports shards and bfloat16.
        and not is_instance(value, "jax", "Array")
        and value.__dlpack_device__()[0] != _DLPACK_CPU
    )


def _read_array_protocol(value: Any, name: str) -> Array:
    try:
        if is_tensor(value):
            return _read_tensor(value)
        if _is_on_accelerator(value):
            return np.from_dlpack(value, device="cpu")
        if hasattr(type(value), "__dlpack__") and not hasattr(type(value), "__array__"):
            return np.from_dlpack(value)
        return np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} is not a rectangular array: {error}") from None
    except (TypeError, RuntimeError, BufferError) as error:
        raise TypeError(f"{name} cannot be read as an array: {error}") from None


def _read_tensor(tensor: Any) -> Array:
    # Unlike NumPy's DLPack import, cpu() supports bfloat16, float8 and quantized tensors.
    tensor = tensor.detach().cpu().resolve_conj().resolve_neg()
    if tensor.is_quantized:
        tensor = tensor.dequantize()
    try:
        return tensor.numpy()  # type: ignore[no-any-return]
    except TypeError:  # NumPy has no bfloat16 or float8
        if not tensor.is_floating_point():
            raise
        return tensor.float().numpy()  # type: ignore[no-any-return]
