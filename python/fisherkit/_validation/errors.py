"""Translates the core's exceptions into messages that name the argument and the element.

The core's inner loops only detect an invalid value. Its position is searched for here, on failure.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .. import _core
from .error_location import Array, find_first_index, format_position


class CoreErrorTranslator:
    """Context manager around a call into the core, which locates the input that caused an error.

    Parameters
    ----------
    arrays : mapping, optional
        The arrays that the core reads, by argument name. Overflow is attributed to the first.
    weights : ndarray, optional
        One weight per row of each array. The core ignores rows of weight zero.
    scores : bool, default False
        Whether the arrays hold scores, which may be infinite.
    first_row : int, default 0
        The row offset of the arrays, if they are chunks of the arguments.
    """

    # `contextlib.contextmanager` would take a third of the time of a small call.
    __slots__ = ("_arrays", "_first_row", "_has_scores", "_weights")

    def __init__(
        self,
        arrays: Mapping[str, Array] | None = None,
        weights: Array | None = None,
        *,
        scores: bool = False,
        first_row: int = 0,
    ) -> None:
        self._arrays = arrays or {}
        self._weights = weights
        self._has_scores = scores
        self._first_row = first_row

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is None:
            return
        if isinstance(error, _core.NonFiniteError):
            raise ValueError(self._format_non_finite_error()) from None
        if isinstance(error, _core.PrecisionLossError) and "X" in self._arrays:
            raise ValueError(self._format_outlier_error(error)) from None

    def _format_outlier_error(self, error: _core.PrecisionLossError) -> str:
        column = error.column
        values, used = (
            self._arrays["X"][:, [column]].ravel().astype(np.float64),
            self._get_row_mask(),
        )
        row = int(abs(values if used is None else np.where(used, values, 0)).argmax())
        position = format_position((row, column), self._first_row)
        return f"X has {values[row]:.3g} at {position}, and {error}"

    def _format_non_finite_error(self) -> str:
        for name, array in self._arrays.items():
            row_mask = self._get_row_mask()
            if self._has_scores:  # a NaN score is invalid even in a row of weight zero
                index = find_first_index(array, np.isnan, row_mask)
                index = index or find_first_index(array, np.isnan)
            else:
                index = find_first_index(array, lambda block: ~np.isfinite(block), row_mask)
            if index:
                description = "NaN" if np.isnan(array[index]) else "infinity"
                return f"{name} has {description} at {format_position(index, self._first_row)}"
        if self._has_scores:
            return f"{' or '.join(self._arrays)} was modified during the call, and had a NaN"
        first_name = next(iter(self._arrays), "X")
        return f"the values in {first_name} are too large, and overflow: rescale them"

    def _get_row_mask(self) -> Array | None:
        return None if self._weights is None else self._weights > 0


def check_sparse(rows: Any, first_row: int = 0) -> None:
    """Raise if a SciPy sparse array has a dtype that is not real, or NaN or infinity."""
    if rows.dtype.kind not in "fiub":
        raise TypeError(f"X must be an array of real numbers, not {rows.dtype}")
    entries = rows.tocoo(copy=False)
    if (invalid := np.flatnonzero(~np.isfinite(entries.data))).size:
        first_entry = invalid[np.lexsort([axis[invalid] for axis in entries.coords[::-1]])[0]]
        description = "NaN" if np.isnan(entries.data[first_entry]) else "infinity"
        index = tuple(int(axis[first_entry]) for axis in entries.coords)
        raise ValueError(f"X has {description} at {format_position(index, first_row)}")
