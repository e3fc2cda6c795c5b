"""Splits arguments with one entry per row at the chunk boundaries of a Dask matrix."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate, combinations, pairwise
from typing import Any, NamedTuple

from dask.base import compute
from dask.delayed import delayed
lazy from pandas.util import hash_pandas_object

from .._validation.arrays import check_length, check_matrix_shape
from .._validation.containers import check_not_masked
from .._validation.indexes import check_row_order, get_row_index, make_row_order_error
from .._validation.type_detection import is_dask, is_dask_frame, is_instance, unwrap_xarray
from .chunks import MAX_CHUNK_BYTES, concatenate_chunks, get_row_chunk_tasks, validate_column
from .reduction import delay_on_list, map_reduce
from .row_order import check_common_row_order


class RowChunks:
    """A Dask matrix and its per-row arguments, in chunks that hold the same rows.

    The matrix is the first argument. The others are None, Dask collections, pandas objects or NumPy
    arrays. A pass computes all of them from one graph, so their rows stay aligned even if a shuffle
    orders them differently in the next pass.
    """

    def __init__(self, arguments: dict[str, Any]) -> None:
        (matrix_name, matrix), *_ = arguments.items()
        present = {name: value for name, value in arguments.items() if value is not None}
        check_row_order(present)  # compares the indexes of the in-memory arguments
        check_common_row_order(present)
        if not is_dask_frame(matrix):
            check_matrix_shape(matrix, matrix_name)
        for name, value in present.items():
            if is_dask(value) and name != matrix_name:
                present[name] = validate_column(value, name)
        present[matrix_name] = _limit_chunk_rows(unwrap_xarray(matrix))
        layouts = _compute_layouts(present)
        self._boundaries = layouts[matrix_name].boundaries
        self.row_count = self._boundaries[-1]
        for name, layout in layouts.items():
            check_length(name, layout.boundaries[-1], matrix_name, self.row_count)
        self._same_index_pairs = [
            (name, other_name)
            for name, other_name in combinations(layouts, 2)
            if layouts[name].index_hash is not None
            and layouts[name].index_hash == layouts[other_name].index_hash
        ]
        self._sources = {name: (present.get(name), layouts.get(name)) for name in arguments}

    @property
    def chunk_count(self) -> int:
        return len(self._boundaries) - 1

    def coalesce_chunks(self, max_row_count: int) -> None:
        """Merge adjacent chunks, up to ``max_row_count`` rows."""
        boundaries = [0]
        for boundary, next_boundary in pairwise(self._boundaries[1:]):
            if next_boundary - boundaries[-1] > max_row_count:
                boundaries.append(boundary)
        self._boundaries = [*boundaries, self.row_count]

    def list_chunks(self) -> list[tuple[range, list[Any]]]:
        """Return each chunk's rows, and for each argument a task or None."""
        return [
            (range(start, stop), self._select_arguments(start, stop))
            for start, stop in pairwise(self._boundaries)
        ]

    def map_rows(self, function: Callable[..., Any], start: int, stop: int, *arguments: Any) -> Any:
        """Return a task for ``function(matrix[start:stop], start, *arguments)``.

        The task also checks that the other arguments are aligned with those rows.
        """
        call = partial(_call_on_matrix, function, len(self._sources))
        task = delayed(partial(_check_and_call, call, list(self._sources), self._same_index_pairs))
        return task(start, *self._select_arguments(start, stop), *arguments)

    def _select_arguments(self, start: int, stop: int) -> list[Any]:
        return [
            layout and _select_rows(value, layout, start, stop)
            for value, layout in self._sources.values()
        ]

    def map_reduce[Result](
        self,
        function: Callable[..., Result],
        merge: Callable[..., Result],
        progress_title: str | None = None,
        shared: Sequence[Any] = (),
    ) -> Result:
        """Reduce ``function(*chunks, first_row, *shared)`` by ``merge(results, *shared)``."""
        calls = [(rows.start, *chunks) for rows, chunks in self.list_chunks()]
        call = partial(_check_and_call, function, list(self._sources), self._same_index_pairs)
        return map_reduce(call, calls, merge, progress_title, shared)


def _limit_chunk_rows(matrix: Any) -> Any:
    """Split the rows so that merging the column blocks keeps chunks within `MAX_CHUNK_BYTES`."""
    if is_dask_frame(matrix) or matrix.numblocks[1] == 1 or math.isnan(matrix.size):
        return matrix
    max_row_count = max(1, MAX_CHUNK_BYTES // (matrix.shape[1] * matrix.dtype.itemsize))
    return matrix.rechunk({0: max_row_count}) if max(matrix.chunks[0]) > max_row_count else matrix


class _Layout(NamedTuple):
    chunks: list[Any]
    boundaries: list[int]
    # Equal for indexes that hold the same entries in any order. None without an index.
    index_hash: int | None


def _compute_layouts(values: dict[str, Any]) -> dict[str, _Layout]:
    """Return each argument's layout. Unknown chunk lengths are computed in one shared pass."""
    chunks = dict(zip(values, get_row_chunk_tasks(list(values.values())), strict=True))
    measurements: dict[str, list[Any]] = {}
    for name, value in values.items():
        if not is_dask(value):
            measurements[name] = [_measure_chunk(value)]
        elif is_dask_frame(value) or math.isnan(value.shape[0]):
            measurements[name] = list(map(delayed(_measure_chunk), chunks[name]))
        else:
            measurements[name] = [(length, None) for length in value.chunks[0]]
    layouts = {}
    for name, measured in compute(measurements)[0].items():
        lengths, hashes = zip(*measured, strict=True)
        index_hash = None if None in hashes else sum(hashes) % 2**64
        layouts[name] = _Layout(chunks[name], list(accumulate(lengths, initial=0)), index_hash)
    return layouts


def _measure_chunk(chunk: Any) -> tuple[int, int | None]:
    """Return the row count, and the sum of the hashes of the index entries."""
    if (index := get_row_index(chunk)) is None:
        return len(chunk), None
    return len(chunk), int(hash_pandas_object(index).to_numpy().sum())


def _select_rows(value: Any, layout: _Layout, start: int, stop: int) -> Any:
    if not is_dask(value):  # sliced on the client, so that no worker receives all of it
        return delayed(_slice_rows(value, start, stop), traverse=False)
    boundaries = layout.boundaries
    first = min(bisect_right(boundaries, start), len(layout.chunks)) - 1
    last = max(bisect_left(boundaries, stop), first + 1)
    if boundaries[first : last + 1] == [start, stop]:
        return layout.chunks[first]
    slices = [
        delayed(_slice_rows)(chunk, max(0, start - offset), stop - offset)
        for chunk, offset in zip(layout.chunks[first:last], boundaries[first:last], strict=True)
    ]
    return delay_on_list(concatenate_chunks, slices)


def _slice_rows(chunk: Any, start: int, stop: int) -> Any:
    rows = chunk.iloc if is_instance(chunk, "pandas", "Series", "DataFrame") else chunk
    return rows[start:stop]


def _call_on_matrix(function: Callable[..., Any], chunk_count: int, *arguments: Any) -> Any:
    return function(arguments[0], *arguments[chunk_count:])


def _check_and_call[Result](
    function: Callable[..., Result],
    names: list[str],
    same_index_pairs: list[tuple[str, str]],
    first_row: int,
    *arguments: Any,
) -> Result:
    """Validate the chunks and call ``function``.

    ``arguments`` holds a chunk for each of ``names``, followed by the shared values.
    """
    chunks = dict(zip(names, arguments, strict=False))
    for name, chunk in chunks.items():
        check_not_masked(chunk, name, first_row)
    for name, other_name in same_index_pairs:
        if not get_row_index(chunks[name]).equals(get_row_index(chunks[other_name])):
            raise make_row_order_error(name, other_name)
    return function(*chunks.values(), first_row, *arguments[len(names) :])
