"""Finds the first invalid element of an array, and formats its position for an error message."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]

# In elements. It bounds the temporary arrays, so that reporting an error does not copy the input.
_SEARCH_BLOCK_SIZE = 1 << 22


def find_first_index(
    array: Array, predicate: Callable[[Array], Array], row_mask: Array | None = None
) -> tuple[int, ...] | None:
    """Return the first index at which ``predicate`` is true, among the rows in ``row_mask``."""
    block_row_count = max(1, _SEARCH_BLOCK_SIZE * len(array) // max(1, array.size))
    for start in range(0, len(array), block_row_count):
        matches = predicate(array[start : start + block_row_count])
        if row_mask is not None:
            matches = (matches.T & row_mask[start : start + block_row_count]).T
        if matches.any():
            row, *other_indices = map(int, np.unravel_index(matches.argmax(), matches.shape))
            return (start + row, *other_indices)
    return None


def format_position(index: tuple[int, ...], first_row: int = 0) -> str:
    row = first_row + index[0]
    return f"row {row}, column {index[1]}" if len(index) == 2 else f"index {row}"
