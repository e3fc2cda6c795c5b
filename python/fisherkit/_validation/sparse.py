"""Validates SciPy sparse matrices, and converts them to canonical CSR format."""

from typing import Any

import numpy as np
lazy from scipy.sparse import csr_array

from .arrays import Array, check_matrix_shape, is_float32
from .errors import check_sparse


def to_canonical_csr(X: Any, *, copy: bool) -> Any:
    """Return a CSR array with sorted indices and summed duplicates. ``X`` is not modified."""
    if X.format in ("csr", "csc", "bsr"):  # the conversion does not validate indices
        X = type(X)(X, copy=copy)  # check_format rebinds the attributes of its instance
        X.check_format(full_check=True)
    rows = csr_array(X)
    if not rows.has_canonical_format:
        rows = rows if copy else rows.copy()
        rows.sum_duplicates()
    return rows


class SparseRows:
    """A validated CSR copy with the dtypes that the core reads. Indexing returns dense arrays."""

    def __init__(self, X: Any, weights: Array | None) -> None:
        check_matrix_shape(X, "X")
        rows = to_canonical_csr(X, copy=True)
        if weights is not None:  # as in a dense array, rows of weight zero are ignored
            rows.data[np.repeat(weights == 0, np.diff(rows.indptr))] = 0
        check_sparse(rows)
        self.matrix = rows.astype(np.float32 if is_float32(rows) else np.float64, copy=False)
        self.matrix.eliminate_zeros()
        self.shape, self.dtype, self.data = self.matrix.shape, self.matrix.dtype, self.matrix.data
        self.size = self.shape[0] * self.shape[1]
        self.indices = self.matrix.indices.astype(np.int64, copy=False)
        self.indptr = self.matrix.indptr.astype(np.int64, copy=False)

    def __len__(self) -> int:
        return int(self.shape[0])

    def __getitem__(self, index: Any) -> Any:
        return self.matrix[index].toarray()
