"""Tests for the types of optional libraries, without importing them."""

import sys
from typing import Any

import numpy as np

# These types have no row index and are not lazy, so they skip the slower type tests.
PLAIN_TYPES = frozenset({np.ndarray, list, tuple, type(None)})


def is_instance(value: object, module: str, *class_names: str) -> bool:
    """Like ``isinstance``, but return False if ``module`` has not been imported."""
    library = sys.modules.get(module)
    return library is not None and any(
        isinstance(value, getattr(library, name, ())) for name in class_names
    )


def is_tensor(value: object) -> bool:
    return is_instance(value, "torch", "Tensor")


def is_scipy_sparse(value: object) -> bool:
    return type(value) is not np.ndarray and is_instance(
        value, "scipy.sparse", "sparray", "spmatrix"
    )


def is_sparse(value: Any) -> bool:
    return (
        is_scipy_sparse(value)
        or is_instance(value, "sparse", "SparseArray")
        or is_instance(value, "jax.experimental.sparse", "JAXSparse")
        or (is_tensor(value) and "sparse" in str(value.layout))
    )


def unwrap_xarray(value: Any) -> Any:
    """Return the array that an xarray object wraps, or any other value unchanged."""
    return value.data if is_instance(value, "xarray", "DataArray", "Variable") else value


def is_dask_frame(value: object) -> bool:
    return is_instance(value, "dask.dataframe", "DataFrame", "Series", "Index")


def is_dask(value: object) -> bool:
    """Return whether ``value`` is a Dask array, frame or column."""
    return type(value) is not np.ndarray and (
        is_instance(unwrap_xarray(value), "dask.array", "Array") or is_dask_frame(value)
    )


def is_lazy(value: object) -> bool:
    """Return whether ``value`` is a Dask collection or a `Delayed`."""
    return type(value) not in PLAIN_TYPES and (
        is_dask(value) or is_instance(value, "dask.delayed", "Delayed")
    )


def is_missing(value: Any) -> bool:
    """Return whether ``value`` is None, NaN, NaT or pandas' NA."""
    pandas = sys.modules.get("pandas")
    return value is None or (pandas is not None and value is pandas.NA) or bool(value != value)
