"""LDA on a Dask matrix: selects the algorithm by the matrix's shape.

A tall matrix takes one pass, for its class statistics. Those of a wide one would be larger than the
matrix itself, so a small one is fitted in memory and a large one in several passes.
"""

import math
from itertools import count
from typing import Any, Literal

import numpy as np

from .. import _core
from .._models.statistics import lock_statistics
from .._models.transform import LdaTransform
from .._validation.alignment import align_arguments
from .._validation.arrays import Array, validate_matrix, validate_real_array, validate_weights
from .._validation.errors import CoreErrorTranslator
from .._validation.labels import encode_labels, make_label_keys, validate_labels
from .._validation.type_detection import is_dask_frame, unwrap_xarray
from .chunks import MAX_CHUNK_BYTES
from .row_chunks import RowChunks
from .row_order import find_reorderings
from .scatter import ScatterRequest, reduce_scatter
from .statistics import reduce_statistics, split_training_data, validate_chunk

_MAX_WINDOW_COUNT = 4
# With this many rows per column, the statistics are smaller than the matrix. Up to this many
# columns, they take fewer operations than four Krylov passes.
_MIN_ROWS_PER_COLUMN = 4
_MAX_STATISTICS_COLUMN_COUNT = 4096

type SolverArguments = tuple[int, int, float | Literal["auto"]]


def fit_lda(
    X: Any, row_labels: Any, sample_weight: Any, solver_arguments: SolverArguments, progress: bool
) -> LdaTransform | None:
    """Return None if the caller should compute ``X`` and fit it in memory."""
    X = unwrap_xarray(X)
    if X.ndim == 2 and isinstance(X.shape[1], float) and math.isnan(X.shape[1]):
        X = X.copy().compute_chunk_sizes()
    chunks = split_training_data(X, row_labels, sample_weight)
    row_count, column_count = chunks.row_count, X.shape[1] if X.ndim == 2 else 1
    max_tall_column_count = min(row_count / _MIN_ROWS_PER_COLUMN, _MAX_STATISTICS_COLUMN_COUNT)
    if column_count <= max(_core.MAX_SMALL_PCA_SIZE, max_tall_column_count):
        return _fit_from_statistics(chunks, solver_arguments, progress)
    dtype = validate_real_array(X._meta, "X").dtype
    if row_count * column_count * dtype.itemsize <= MAX_CHUNK_BYTES:
        return None

    row_labels, sample_weight = align_arguments(row_labels=row_labels, sample_weight=sample_weight)
    row_labels = validate_labels(row_labels, "row_labels", "X", row_count)
    class_ids, labels = encode_labels(row_labels, "row_labels")
    weights = validate_weights(sample_weight, "X", row_count)
    lda_dims, extra_pca_dims, _ = solver_arguments
    weighted_class_ids = class_ids if weights is None else class_ids[weights > 0]
    pca_method = _core.choose_pca_method(
        row_count=len(weighted_class_ids),
        column_count=column_count,
        class_count=max(2, len(np.unique(weighted_class_ids))),
        lda_dims=lda_dims,
        extra_pca_dims=extra_pca_dims,
    )
    if pca_method == _core.PcaMethod.SCATTER:
        return _fit_from_statistics(chunks, solver_arguments, progress)
    # The Gram method pairs column windows and labels from separate computations, so it needs a
    # fixed row order. The Krylov method pairs rows and labels within each pass.
    if pca_method == _core.PcaMethod.GRAM and (is_dask_frame(X) or find_reorderings(X)):
        return None

    # A chunk's product is as large as several hundred rows, so small chunks are merged.
    chunks.coalesce_chunks(int(MAX_CHUNK_BYTES / 2 / (column_count * dtype.itemsize)))
    pass_numbers = count(1)
    class_id_by_label = {label: index for index, label in enumerate(make_label_keys(labels))}

    def run_pass(
        operation: _core.ScatterOperation, directions: Array, use_float32: bool
    ) -> _core.PartialScatter:
        title = f"LDA, pass {next(pass_numbers)}" if progress else None
        request = ScatterRequest(operation, directions, use_float32, class_id_by_label)
        return reduce_scatter(chunks, request, title)

    placeholder = np.broadcast_to(np.zeros((), dtype), (row_count, column_count))
    window_bytes: float = MAX_CHUNK_BYTES
    if pca_method == _core.PcaMethod.GRAM and X.numblocks[1] == 1:
        # Each window may recompute every chunk, so use few windows if memory allows.
        available_bytes = min(placeholder.nbytes, _core.get_available_memory())
        window_bytes = max(window_bytes, available_bytes / _MAX_WINDOW_COUNT)
    window = _ColumnWindow(X, math.ceil(window_bytes / (row_count * dtype.itemsize)))
    training_data = (placeholder, class_ids, len(labels), weights)
    try:
        return LdaTransform(
            *_core.fit_lda_to_chunks(
                *training_data, *solver_arguments, window.read_columns, run_pass
            )
        )
    except _core.NonFiniteError:
        chunks.map_reduce(_check_finite, lambda _: None)
        with CoreErrorTranslator():
            raise


def _fit_from_statistics(
    chunks: RowChunks, solver_arguments: SolverArguments, progress: bool
) -> LdaTransform:
    with lock_statistics(reduce_statistics(chunks, "LDA" if progress else None)) as (native, _):
        return LdaTransform(*_core.fit_lda_to_statistics(native, *solver_arguments))


class _ColumnWindow:
    """Reads columns from left to right, computing at least ``min_column_count`` at a time."""

    def __init__(self, X: Any, min_column_count: int) -> None:
        self._X, self._min_column_count = X, min_column_count
        self._start, self._columns = 0, np.empty((0, 0))

    def read_columns(self, start: int, stop: int) -> Array:
        if not self._start <= start < stop <= self._start + self._columns.shape[1]:
            self._start, self._columns = start, np.empty((0, 0))  # frees the previous window
            read_count = math.ceil(self._min_column_count / (stop - start))
            window = self._X[:, start : start + read_count * (stop - start)].compute()
            try:
                self._columns = validate_matrix(window, "X")
            except (TypeError, ValueError) as error:
                raise type(error)(f"{error}, counting from column {start}") from None
        return self._columns[:, start - self._start : stop - self._start]


def _check_finite(X: Any, labels: Any, weights: Any, first_row: int) -> None:
    if len(X):
        rows, class_ids, distinct_labels, weights = validate_chunk(X, labels, weights, first_row)
        with CoreErrorTranslator({"X": rows}, weights, first_row=first_row):
            _core.class_means(rows, class_ids, len(distinct_labels), weights)
