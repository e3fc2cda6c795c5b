"""Rejects arguments whose pandas indexes are permutations of each other."""

from itertools import combinations
from typing import Any

import numpy as np

from .type_detection import is_instance


def get_row_index(value: Any) -> Any:
    """Return the pandas index of the rows, or None."""
    if is_instance(value, "pandas", "Series", "DataFrame"):
        return value.index
    if is_instance(value, "xarray", "DataArray") and value.ndim:
        return value.indexes.get(value.dims[0])
    return None


def check_row_order(arguments: dict[str, Any]) -> None:
    """Raise if two arguments have the same row index in different orders."""
    indexes = {
        name: index
        for name, value in arguments.items()
        if (index := get_row_index(value)) is not None
    }
    for name, other_name in combinations(indexes, 2):
        if _is_reordering(indexes[name], indexes[other_name]):
            raise make_row_order_error(name, other_name)


def make_row_order_error(name: str, other_name: str) -> ValueError:
    return ValueError(
        f"{name} and {other_name} hold the same index in different orders: reindex one like the "
        "other, or pass plain arrays to pair their rows by position"
    )


def _is_reordering(index: Any, other_index: Any) -> bool:
    if len(index) != len(other_index) or index.equals(other_index):
        return False
    codes, other_codes = np.split(index.append(other_index).factorize(use_na_sentinel=False)[0], 2)
    return (codes != other_codes).any() and np.array_equal(
        np.bincount(codes), np.bincount(other_codes)
    )
