"""One pass of the Krylov method: products with the scatter matrix, per chunk and then merged."""

from typing import Any, NamedTuple

import numpy as np

from .. import _core
from .._validation.arrays import Array, make_contiguous
from .._validation.labels import make_label_keys
from .row_chunks import RowChunks
from .statistics import validate_chunk


class ScatterRequest(NamedTuple):
    """The arguments of a pass, which are the same for every chunk."""

    operation: _core.ScatterOperation
    directions: Array
    use_float32: bool
    class_id_by_label: dict[Any, int]

    def make_core_arguments(self) -> tuple[_core.ScatterOperation, Array, bool]:
        # A deserialized array may be unaligned.
        return self.operation, make_contiguous(self.directions, np.float64), self.use_float32


def reduce_scatter(
    chunks: RowChunks, request: ScatterRequest, progress_title: str | None
) -> _core.PartialScatter:
    """Return the result of ``request`` for all rows."""
    total = chunks.map_reduce(_compute_chunk_scatter, _merge_scatters, progress_title, [request])
    assert total is not None  # X has rows
    return total


def _compute_chunk_scatter(
    X: Any, labels: Any, weights: Any, first_row: int, request: ScatterRequest
) -> _core.PartialScatter | None:
    if not len(X):
        return None
    rows, local_class_ids, distinct_labels, weights = validate_chunk(X, labels, weights, first_row)
    class_ids = [request.class_id_by_label[label] for label in make_label_keys(distinct_labels)]
    return _core.compute_partial_scatter(
        rows, local_class_ids, class_ids, weights, *request.make_core_arguments()
    )


def _merge_scatters(
    results: list[_core.PartialScatter | None], request: ScatterRequest
) -> _core.PartialScatter | None:
    parts = [part for part in results if part is not None]
    if len(parts) < 2:
        return parts[0] if parts else None
    return _core.merge_partial_scatters(parts, *request.make_core_arguments())
