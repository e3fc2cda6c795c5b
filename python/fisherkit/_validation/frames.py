"""Reads the data frames and columns of pandas, polars, Arrow and other narwhals backends.

This module is imported lazily, so that NumPy arrays and lists do not import narwhals.
"""

import json
from collections.abc import Iterator
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

# These are used only for values that come from them, so they are already imported by then.
lazy import pandas as pd
lazy import pyarrow as pa

from .. import _core
from .encoded_labels import DictionaryEncodedLabels, encode_strings
from .error_location import Array
from .type_detection import is_instance


def read_array(value: Any, name: str) -> Array | None:
    """Return a frame as a matrix, a column as a vector, or else None. Nulls become NaN or None."""
    wrapped = _wrap_native(value)
    if isinstance(wrapped, nw.LazyFrame):
        # Two queries of one table may return its rows in different orders.
        raise TypeError(f"{name} is a lazy query: collect it first, once for all the arguments")
    if (array := _read_numeric_frame(wrapped)) is not None:
        return array
    columns = _get_columns(wrapped)
    if len(columns) == 1:
        array = _permute_tensors(_read_column(columns[0]), columns[0].to_native(), name)
        # A frame of one column is a matrix. If the column holds vectors, they are its rows.
        return array[:, None] if array.ndim == 1 and _get_names(wrapped) is not None else array
    return _stack_columns(list(map(_read_column, columns)), name) if columns else None


def get_column_names(value: Any) -> list[Any] | None:
    """Return the names of a frame's columns or of a struct column's fields, or else None."""
    return _get_names(_wrap_native(value))


def read_integer_columns(value: Any) -> Iterator[tuple[int, Array]]:
    """Yield the index and the values of each integer column of a frame."""
    for index, column in enumerate(_get_columns(_wrap_native(value))):
        if column.dtype.is_integer():
            yield index, _read_column(column)


def read_encoded_labels(value: Any) -> DictionaryEncodedLabels | None:
    """Encode one column of categories or of Arrow-backed strings. Return None for other input."""
    columns = _get_columns(_wrap_native(value))
    if len(columns) != 1 or not isinstance(column := columns[0], nw.Series) or len(column) == 0:
        return None
    native = column.to_native()
    if column.dtype in (nw.Categorical, nw.Enum):
        return _encode_categories(native)
    if column.dtype != nw.String:
        return None
    if is_instance(native, "pandas", "Series"):
        if not is_instance(native.array, "pandas.arrays", "ArrowExtensionArray"):
            return None
        native = _wrap_native(pa.array(native.array)).to_native()
    return encode_strings(native)


def get_ordered_categories(value: Any, name: str) -> list[Any] | None:
    """Return the categories of one ordered categorical column, lowest first, or else None."""
    columns = _get_columns(_wrap_native(value))
    if len(columns) != 1 or not nw.is_ordered_categorical(columns[0]):
        return None
    categories: list[Any] = columns[0].cat.get_categories().to_list()
    if is_instance(native := columns[0].to_native(), "pyarrow", "ChunkedArray"):
        for chunk in native.chunks:  # each chunk has its own dictionary
            if chunk.dictionary.to_pylist() != categories[: len(chunk.dictionary)]:
                raise ValueError(
                    f"{name} has chunks that order its categories differently: encode all chunks "
                    "with one dictionary"
                )
    return categories


def _wrap_native(value: Any) -> Any:
    """Return a narwhals frame or series if possible, and otherwise ``value``.

    A pandas DataFrame is not wrapped, because narwhals rejects duplicate column names.
    """
    if is_instance(value, "pandas", "DataFrame"):
        return value
    if is_instance(value, "pandas", "MultiIndex"):
        value = value.to_flat_index()
    if is_instance(value, "pandas", "Index") or is_instance(
        value, "pandas.api.extensions", "ExtensionArray"
    ):
        value = pd.Series(value, copy=False)
    if is_instance(value, "pandas", "Series") and is_instance(value.dtype, "pandas", "ArrowDtype"):
        value = pa.array(value)
    if is_instance(value, "pyarrow", "Array"):
        value = pa.chunked_array([value])
    elif is_instance(value, "pyarrow", "RecordBatch"):
        value = pa.table(value)
    return nw.from_native(value, allow_series=True, pass_through=True)


def _get_names(wrapped: Any) -> list[Any] | None:
    if is_instance(wrapped, "pandas", "DataFrame"):
        return wrapped.columns.tolist()  # type: ignore[no-any-return]
    if isinstance(wrapped, nw.Series) and isinstance(dtype := wrapped.dtype, nw.Struct):
        return [field.name for field in dtype.fields]
    return wrapped.columns if isinstance(wrapped, nw.DataFrame) else None


def _read_numeric_frame(wrapped: Any) -> Array | None:
    """Convert a frame of NumPy-compatible dtypes with its own library, often without a copy."""
    if is_instance(wrapped, "pandas", "DataFrame"):
        dtypes = set(wrapped.dtypes)
        if dtypes and all(isinstance(dtype, np.dtype) and dtype.kind in "fiub" for dtype in dtypes):
            return wrapped.to_numpy(np.result_type(*dtypes))  # type: ignore[no-any-return]
        return None
    float_schemas = ({nw.Float32()}, {nw.Float64()})
    if isinstance(wrapped, nw.DataFrame) and set(wrapped.schema.dtypes()) in float_schemas:
        return wrapped.to_numpy()
    return None


def _get_columns(wrapped: Any) -> list[Any]:
    """Return the columns of a frame or series as narwhals series, or else an empty list."""
    if is_instance(wrapped, "pandas", "DataFrame"):
        return [_wrap_native(column) for _, column in wrapped.items()]
    if isinstance(wrapped, nw.DataFrame):
        return list(wrapped.iter_columns())
    return [wrapped] if isinstance(wrapped, nw.Series) else []


def _read_column(column: Any) -> Array:
    native = column.to_native()
    if is_instance(native, "pyarrow", "ChunkedArray"):
        return _read_arrow(native)
    if is_instance(native, "pandas", "Series"):  # narwhals' own conversion rejects sparse columns
        return np.asarray(native)
    if column.dtype in (nw.Int128, nw.UInt128) or (
        column.dtype == nw.Array and column.null_count()
    ):
        return np.fromiter(column.to_list(), object, len(column))
    return column.to_numpy()  # type: ignore[no-any-return]


def _encode_categories(column: Any) -> DictionaryEncodedLabels | None:
    """Re-encode the library's category codes, and decode only the first row of each."""
    if is_instance(column, "pandas", "Series"):
        column = column.array
        codes = column.codes
    elif is_instance(column, "polars", "Series"):
        codes = column.to_physical().to_numpy()  # NaN for a null
    elif is_instance(column, "pyarrow", "ChunkedArray"):
        try:
            column = _cast_view_dictionary(column).combine_chunks()  # unifies the dictionaries
        except pa.ArrowException:  # for example, if a dictionary holds a null
            return None
        codes = np.asarray(column.indices)
    else:
        return None
    encoding = _core.encode_labels(codes)
    first_rows = encoding.first_rows
    first_values = column.take(first_rows) if hasattr(column, "take") else column.gather(first_rows)
    values = _read_column(_wrap_native(first_values))
    return DictionaryEncodedLabels(encoding.class_ids, first_rows, values, is_categorical=True)


def _read_arrow(column: Any) -> Array:
    if isinstance(column.type, pa.FixedShapeTensorType):
        column = column.cast(column.type.storage_type)
    if pa.types.is_dictionary(column.type):  # direct conversion replaces nulls with a category
        column = _cast_view_dictionary(column)
        column = column.cast(column.type.value_type)
    if pa.types.is_fixed_size_list(column.type) and not column.null_count:
        flattened_chunks = [chunk.flatten() for chunk in column.chunks]
        values = _read_arrow(pa.chunked_array(flattened_chunks, column.type.value_type))
        return values.reshape(len(column), column.type.list_size, *values.shape[1:])
    return np.asarray(column)


def _cast_view_dictionary(column: Any) -> Any:
    """Cast a dictionary of string or binary views, which polars exports and Arrow cannot decode."""
    replacements = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}
    if (value_type := replacements.get(column.type.value_type)) is None:
        return column
    return column.cast(pa.dictionary(column.type.index_type, value_type, column.type.ordered))


def _permute_tensors(rows: Array, column: Any, name: str) -> Array:
    """Reorder each row from storage order to logical order, if the column holds Arrow tensors."""
    shape, permutation = _get_tensor_layout(column)
    if not permutation or rows.ndim != 2:  # with a null, the rows are objects and are rejected
        return rows
    if np.argsort(permutation).tolist() != permutation:
        raise ValueError(
            f"{name} holds Arrow tensors with the permutation {permutation}, which is ambiguous: "
            "pyarrow writes the inverse of what the Arrow specification defines. Build the column "
            "from a C-contiguous array"
        )
    tensors = rows.reshape(len(rows), *shape).transpose(0, *(axis + 1 for axis in permutation))
    return tensors.reshape(rows.shape)


def _get_tensor_layout(column: Any) -> tuple[list[int], list[int] | None]:
    """Return the storage shape and the permutation of an ``arrow.fixed_shape_tensor`` column."""
    if is_instance(column, "pyarrow", "ChunkedArray") and is_instance(
        column.type, "pyarrow", "FixedShapeTensorType"
    ):
        return column.type.shape, column.type.permutation
    if (
        is_instance(column, "polars", "Series")
        and is_instance(column.dtype, "polars", "Extension")
        and column.dtype.ext_name() == "arrow.fixed_shape_tensor"
    ):
        metadata = json.loads(column.dtype.ext_metadata())
        return metadata["shape"], metadata.get("permutation")
    return [], None


def _stack_columns(columns: list[Array], name: str) -> Array:
    for index, column in enumerate(columns):
        if column.ndim != 1:
            raise TypeError(f"{name} has vectors in column {index}: pass that column alone")
    is_numeric = all(column.dtype.kind in "fiub" for column in columns)
    dtype = np.result_type(*{column.dtype for column in columns}) if is_numeric else object
    for index, column in enumerate(columns):
        if column.dtype.kind in "mM":  # conversion to objects would turn some units into integers
            raise TypeError(f"{name} has {column.dtype} in column {index}: convert it to numbers")
    return np.array(columns, dtype).T
