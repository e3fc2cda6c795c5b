"""Class statistics of a Dask matrix, computed per chunk and merged."""

from typing import Any

from .. import _core
from .._models.statistics import LdaStatistics, add_batch
from .._validation.arrays import Array, validate_matrix, validate_vector
from .._validation.containers import get_feature_names
from .._validation.indexes import get_row_index
from .._validation.integer_precision import check_integer_features
from .._validation.labels import read_labels, validate_labeled_rows
from .._validation.type_detection import is_dask, is_lazy
from .row_chunks import RowChunks
from .row_order import check_common_row_order


def compute_statistics(X: Any, row_labels: Any, sample_weight: Any) -> LdaStatistics:
    if X.ndim == 2 and isinstance(column_count := X.shape[1], int) and column_count:
        _core.Statistics(column_count)  # raises MemoryError before any task runs
    statistics = reduce_statistics(split_training_data(X, row_labels, sample_weight))
    statistics._names = statistics._names or get_feature_names(X)  # xarray's chunks have no names
    return statistics


def split_training_data(X: Any, row_labels: Any, sample_weight: Any) -> RowChunks:
    arguments = {"X": X, "row_labels": row_labels, "sample_weight": sample_weight}
    for name, read_argument in [("row_labels", read_labels), ("sample_weight", validate_vector)]:
        value = arguments[name]
        is_absent = value is None and name == "sample_weight"
        if not (is_absent or is_dask(value) or get_row_index(value) is not None):
            if is_lazy(value):  # a Delayed, whose graph RowChunks will not see
                check_common_row_order({"X": X, name: value})
            arguments[name] = read_argument(value, name)
    return RowChunks(arguments)


def reduce_statistics(chunks: RowChunks, progress_title: str | None = None) -> LdaStatistics:
    return chunks.map_reduce(_compute_chunk_statistics, _merge_statistics, progress_title)


def validate_chunk(
    X: Any, labels: Any, weights: Any, first_row: int
) -> tuple[Array, Array, Array, Array | None]:
    """Return the rows, class indices, distinct labels and weights of one chunk."""
    try:
        rows = validate_matrix(X, "X")
    except (TypeError, ValueError) as error:
        raise type(error)(f"{error}, in the chunk that starts at row {first_row}") from None
    batch = validate_labeled_rows(rows, labels, weights, first_row)
    if X is not rows:  # a frame's integer columns may have been converted to float64
        check_integer_features(X, rows, batch[3])
    return batch


def _compute_chunk_statistics(X: Any, labels: Any, weights: Any, first_row: int) -> LdaStatistics:
    statistics = LdaStatistics()
    if len(X):  # an empty column does not reveal that its elements are vectors
        batch = validate_chunk(X, labels, weights, first_row)
        add_batch(
            statistics,
            *batch,
            allow_buffering=False,
            names=get_feature_names(X),
            first_row=first_row,
        )
    return statistics


def _merge_statistics(partial_statistics: list[LdaStatistics]) -> LdaStatistics:
    merged = LdaStatistics()
    for statistics in partial_statistics:
        merged.merge(statistics)
    return merged
