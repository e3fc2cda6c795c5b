"""Rejects 64-bit integer features whose variation would be lost in float64."""

from typing import Any

import numpy as np

from .containers import may_be_frame
from .error_location import Array
lazy from .frames import read_integer_columns

# Below this magnitude, the core's error bound for a feature is under one integer step.
_MIN_OFFSET = 2**41
# The core resolves a difference of features down to this fraction of their magnitude.
_DIFFERENCE_TOLERANCE = 1e-12
# PLDA treats a feature as constant if its standard deviation is about one ulp.
_FEATURE_TOLERANCE = 2.0**-50
# Over this fraction of its magnitude, a column spans 2**20 ulps, so its rounding is negligible.
_MIN_ROUNDED_RANGE = 2.0**-32
# With fewer rows, a standard deviation can be that small by chance.
MIN_CHECKED_ROWS = 8
_SUBSAMPLE_SIZE = 64

type IntegerColumns = dict[int, Array]


def check_integer_features(X: Any, rows: Any, weights: Array | None) -> None:
    """Raise if a model would lose the variation of an integer feature, or of a difference of two.

    ``rows`` is ``X`` as a validated matrix, or `SparseRows`.
    """
    if X is rows and rows.dtype.kind == "f":
        return
    if columns := read_large_integers(X, rows, weights):
        check_exact_conversion(columns)
        check_resolution(columns)


def read_large_integers(X: Any, rows: Any, weights: Array | None) -> IntegerColumns:
    """Return the integer columns of ``X`` to check, by index: none unless one has a large offset.

    Rows of weight zero are omitted. An offset shows in any subsample, so only one is examined.
    """
    is_integer = rows.dtype.kind in "iu"
    is_dense = isinstance(rows, np.ndarray)
    if rows.dtype.itemsize != 8 or not len(rows):
        return {}
    if not (is_integer or (may_be_frame(X) if is_dense else X.dtype.kind in "iu")):
        return {}
    values = rows if is_dense else rows.data
    subsample = values[:: len(values) // _SUBSAMPLE_SIZE | 1]
    if not np.abs(subsample).max(initial=0) >= _MIN_OFFSET:
        return {}

    if is_integer:
        # A column without an offset matters only if it varies as much as one with an offset.
        magnitudes = np.abs(subsample).max(0)
        ranges = np.ptp(subsample.astype(np.float64), axis=0)[magnitudes >= _MIN_OFFSET]
        min_magnitude = ranges[ranges > 0].min(initial=_MIN_OFFSET) / 4
        columns = {int(i): rows[:, i] for i in np.flatnonzero(magnitudes >= min_magnitude)}
    elif is_dense:
        columns = dict(read_integer_columns(X))
    else:
        indices = np.unique(rows.indices[abs(values) >= _MIN_OFFSET])
        columns = dict(zip(indices.tolist(), X.tocsr()[:, indices].toarray().T, strict=True))
    is_used = slice(None) if weights is None else weights > 0
    columns = {index: column[is_used] for index, column in columns.items()}
    # A column with nulls is read as floats or objects, and is rejected later.
    return {i: column for i, column in columns.items() if column.dtype.kind in "iu" and column.size}


def check_exact_conversion(columns: IntegerColumns) -> None:
    """Raise if rounding to float64 changes an integer noticeably, relative to its column."""
    for index, column in columns.items():
        low, high = int(column.min()), int(column.max())
        if high - low >= _MIN_ROUNDED_RANGE * max(-low, high):
            continue
        with np.errstate(invalid="ignore"):  # the largest integers round to beyond their dtype
            is_rounded = column.astype(np.float64).astype(column.dtype) != column
        if is_rounded.any():
            raise ValueError(
                f"column {index} of X contains the integer {column[is_rounded.argmax()]}, which "
                "float64 cannot represent exactly. Subtract an offset from the column, such as "
                "its minimum, or convert it to float64 to accept the rounding."
            )


def check_resolution(columns: IntegerColumns) -> None:
    """Raise if a column, or a difference of two, varies by less than the core's error bound."""
    indices = list(columns)
    if len(columns[indices[0]]) < MIN_CHECKED_ROWS:
        return

    def center_column(position: int | np.intp) -> Array:
        values = columns[indices[position]].astype(np.float64)
        return values - values[0]  # type: ignore[no-any-return]

    magnitudes = np.array([max(-float(c.min()), float(c.max())) for c in columns.values()])
    magnitudes[magnitudes < _MIN_OFFSET] = 0
    deviations = np.array([center_column(position).std() for position in range(len(indices))])
    for index, deviation, magnitude in zip(indices, deviations, magnitudes, strict=True):
        if 0 < deviation < _FEATURE_TOLERANCE * magnitude:
            raise _make_resolution_error(f"column {index}", deviation, magnitude)

    for first in np.flatnonzero(magnitudes):
        # The error bound of a column is also at most 1% of its standard deviation.
        limit = min(_DIFFERENCE_TOLERANCE * magnitudes[first], deviations[first] / 10)
        # |std(a) - std(b)| <= std(a - b), which excludes most pairs.
        for second in np.flatnonzero(abs(deviations - deviations[first]) < limit):
            deviation = (center_column(first) - center_column(second)).std()
            if 0 < deviation < limit:
                low, high = sorted([indices[first], indices[second]])
                subject = f"the difference of columns {low} and {high}"
                raise _make_resolution_error(subject, deviation, magnitudes[first])


def _make_resolution_error(subject: str, deviation: float, magnitude: float) -> ValueError:
    return ValueError(
        f"{subject} of X has a standard deviation of {deviation:.3g}, which float64 cannot resolve "
        f"in integers as large as {magnitude:.3g}. Subtract an offset from each large column, such "
        "as its minimum, or replace one of two nearly equal columns by their difference."
    )
