"""The affine map that LDA computes."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .. import _core
from .._validation.alignment import compute_lazy_values
from .._validation.arrays import Array, is_float32, validate_real_array
from .._validation.containers import get_feature_names, get_vector_names
from .._validation.errors import CoreErrorTranslator, check_sparse
from .._validation.feature_names import FeatureNamesMixin
from .._validation.sparse import to_canonical_csr
from .._validation.type_detection import is_scipy_sparse

# SciPy's sparse product cannot be interrupted. This many multiplications take about 0.1 s.
_MAX_MULTIPLICATIONS_PER_BLOCK = 1 << 27
# Up to this many elements, copying Z is as fast as selecting its columns.
_MAX_COPIED_SIZE = 1 << 16


class _LdaTransformFields(NamedTuple):
    Z: Array
    M: Array


class LdaTransform(FeatureNamesMixin, _LdaTransformFields):
    """The affine map ``x -> Z @ x - M``.

    Save it with ``np.savez(path, **transform._asdict())``, and load it with
    ``LdaTransform(**np.load(path))``.

    Attributes
    ----------
    Z : ndarray of shape (dims, columns)
        The directions, one per row, with the most discriminant first.
    M : ndarray of shape (dims,)
        The offset that gives the training rows zero mean. It has the dtype of ``Z``, but is
        float64 if a column's offset is too large for float32 to subtract.
    """

    def apply(self, X: ArrayLike) -> Array:
        """Project a vector, or each row of a matrix, into a new array.

        Parameters
        ----------
        X : array_like of shape (columns,) or (rows, columns)
            The samples. A SciPy sparse matrix is not converted to a dense one. Named columns must
            be in the same order as in the training data.

        Returns
        -------
        ndarray of shape (dims,) or (rows, dims)
            The projections. The dtype is float32 if ``X`` is float32, and float64 otherwise.

        Examples
        --------
        >>> transform = fk.LdaTransform(Z=np.array([[1.0, 2.0]]), M=np.array([1.0]))
        >>> transform.apply([[1, 1], [0, 2]])
        array([[2.],
               [3.]])
        """
        rows: Any
        if is_scipy_sparse(X):
            rows = X
        elif type(X) is np.ndarray or self._feature_names is None:
            rows = validate_real_array(X, "X")
        else:
            (X,) = compute_lazy_values(X)
            rows = validate_real_array(X, "X")
            names = get_vector_names(X) if rows.ndim == 1 else get_feature_names(X)
            self._check_feature_names("X", names)
        return apply_affine_map(
            rows,
            validate_real_array(self.Z, "Z"),
            validate_real_array(self.M, "M"),
            is_float32(rows),
        )


def apply_affine_map(rows: Any, Z: Array, M: Array, use_float32: bool, first_row: int = 0) -> Array:
    """Project a dense or SciPy sparse ``rows``. Errors count rows from ``first_row``."""
    if not (rows.ndim in (1, 2) and M.ndim == 1 and Z.shape == (len(M), rows.shape[-1])):
        raise ValueError(
            f"X must be a vector or a matrix with as many columns as Z, and M must have one entry "
            f"per row of Z, but the shapes are X {rows.shape}, Z {Z.shape} and M {M.shape}"
        )
    if not isinstance(rows, np.ndarray):
        return _project_sparse_rows(
            rows, Z, M, np.float32 if use_float32 else np.float64, first_row
        )
    try:
        projected = _core.apply_transform(rows if rows.ndim == 2 else rows[None], Z, M, use_float32)
    except _core.NonFiniteError:
        with CoreErrorTranslator({"X": rows, "Z": Z, "M": M}, first_row=first_row):
            raise
    return projected if rows.ndim == 2 else projected[0]


def _project_sparse_rows(rows: Any, Z: Array, M: Array, dtype: type, first_row: int) -> Array:
    # Duplicate entries add in their own dtype, as in toarray(): booleans saturate and narrow
    # integers wrap. For the other dtypes, the product gives the same sum up to rounding.
    if rows.dtype.kind in "biu" and rows.dtype.itemsize < 8:
        rows = to_canonical_csr(rows, copy=False)
    check_sparse(rows, first_row)
    # SciPy needs a transposed copy of Z, which can take far longer than the product.
    used_Z = Z
    if rows.ndim == 2 and not Z.flags.f_contiguous and Z.size > 8 * rows.nnz + _MAX_COPIED_SIZE:
        rows, column_indices = _remove_empty_columns(rows.tocsr())
        used_Z = Z[:, column_indices]
    directions = np.ascontiguousarray(used_Z.T, np.result_type(Z, M, rows.dtype, dtype))
    projected: Array = np.empty((*rows.shape[:-1], len(M)), dtype)
    with (
        np.errstate(over="ignore", invalid="ignore"),
        CoreErrorTranslator({"X": np.empty(0), "Z": Z, "M": M}),
    ):
        for row_range, block in _split_sparse_rows(rows, len(M)):
            np.subtract(block @ directions, M, out=projected[row_range])
            if directions.dtype == np.float32 and _has_cancellation(projected[row_range], M):
                directions = directions.astype(np.float64)
                np.subtract(block @ directions, M, out=projected[row_range])
            if not np.isfinite(projected[row_range]).all():
                raise _core.NonFiniteError
    return projected


def _remove_empty_columns(rows: Any) -> tuple[Any, Array]:
    """Return the columns of the CSR matrix ``rows`` that have an entry, and their indices."""
    has_entry = np.zeros(rows.shape[1], bool)
    has_entry[rows.indices] = True
    column_indices = np.flatnonzero(has_entry)
    compact_indices = np.empty(rows.shape[1], rows.indices.dtype)
    compact_indices[column_indices] = np.arange(len(column_indices))
    arrays = rows.data, compact_indices[rows.indices], rows.indptr
    return type(rows)(arrays, (rows.shape[0], len(column_indices))), column_indices


def _has_cancellation(projected: Array, M: Array) -> bool:
    """Whether subtracting ``M`` cost most results too many digits, by the rule of the core."""
    sample = projected.reshape(-1)[: 64 * len(M)]  # the first rows suffice for a median
    small_count = np.count_nonzero(
        abs(sample) < abs(M).max(initial=0) / _core.MAX_OFFSET_CANCELLATION
    )
    return bool(2 * small_count > sample.size)


def _split_sparse_rows(rows: Any, output_column_count: int) -> Iterator[tuple[slice, Any]]:
    """Yield blocks of rows, so that Python handles signals between their products."""
    max_cost = max(1, _MAX_MULTIPLICATIONS_PER_BLOCK // max(1, output_column_count))
    if rows.ndim == 1 or rows.nnz + rows.shape[0] <= max_cost:
        yield slice(None), rows
        return
    rows = rows.tocsr()
    # Writing a row of the result costs as much as one stored entry.
    cumulative_cost = rows.indptr + np.arange(len(rows.indptr))
    starts = cumulative_cost.searchsorted(np.arange(0, cumulative_cost[-1], max_cost))
    for start, stop in pairwise(np.union1d(starts, [rows.shape[0]])):
        yield slice(start, stop), rows[start:stop]
