"""Converts Dask collections to one task per chunk of rows, or computes them into memory."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from dask.base import collections_to_expr, compute
from dask.delayed import Delayed, delayed
from dask.highlevelgraph import HighLevelGraph
lazy from dask.dataframe.dispatch import concat

from .._validation.arrays import flatten_to_vector
from .._validation.type_detection import is_dask, is_dask_frame, is_instance, is_lazy, unwrap_xarray
from .row_order import find_expression_reorderings

# The default size of a Dask chunk, and the limit for data concatenated in one task or the client.
MAX_CHUNK_BYTES = 1 << 27


def compute_collections(values: Sequence[Any]) -> tuple[Any, ...]:
    """Return the values, with the Dask collections among them computed from one graph."""
    lazy_values = {
        index: unwrap_xarray(value) for index, value in enumerate(values) if is_lazy(value)
    }
    tasks = list(lazy_values.values())
    if not all(is_instance(value, "dask.array", "Array") for value in tasks):
        # Dask would optimize each type of collection separately, and so duplicate shared tasks.
        tasks = list(map(_join_chunk_tasks, tasks, get_block_tasks(tasks), strict=True))
    results = list(values)
    for index, result in zip(lazy_values, compute(*tasks), strict=True):
        has_coordinates = is_instance(values[index], "xarray", "DataArray")
        results[index] = values[index].copy(deep=False, data=result) if has_coordinates else result
    return tuple(results)


def _join_chunk_tasks(value: Any, blocks: list[Any]) -> Any:
    if isinstance(value, Delayed):
        return value
    join = concatenate_chunks if is_dask_frame(value) else value.__dask_postcompute__()[0]
    return delayed(join)(blocks)


def get_row_chunk_tasks(values: Sequence[Any]) -> list[list[Any]]:
    """Return a task for each chunk of rows of each vector, matrix or frame."""
    tasks = get_block_tasks(list(map(_merge_column_blocks, values)))
    return [[row[0] if isinstance(row, list) else row for row in rows] for rows in tasks]


def _merge_column_blocks(value: Any) -> Any:
    if not is_dask(value) or is_dask_frame(value) or value.ndim == 1 or value.numblocks[1] == 1:
        return value
    if math.isnan(value.size):  # compute_chunk_sizes modifies its array, so it is called on a copy
        value = value.copy().compute_chunk_sizes()
    return value.rechunk({1: -1})


def get_block_tasks(values: Sequence[Any]) -> list[list[Any]]:
    """Return each value's blocks as tasks, nested like its keys. An in-memory value is one block.

    No tasks are fused, so both operands of ``scores[labels == ...]`` share those of ``scores``.
    """
    frame_tasks = iter(_get_partition_tasks([value for value in values if is_dask_frame(value)]))
    tasks = []
    for value in values:
        if is_dask_frame(value):
            tasks.append(next(frame_tasks))
        elif is_dask(value):
            tasks.append(_wrap_keys(value, value.name))
        else:
            tasks.append([delayed(value, traverse=False)])
    return tasks


def _get_partition_tasks(frames: list[Any]) -> list[list[Any]]:
    """Return the partitions of the frames from one graph, in which common shuffles run once."""
    if len(frames) < 2:
        return [frame.to_delayed() for frame in frames]
    expression = collections_to_expr(frames)
    plan = expression.optimize()
    # The optimizer avoids reading unused columns, but may plan a separate join for each frame.
    if len({frozenset(find_expression_reorderings(output)) for output in plan.operands}) > 1:
        plan = expression.lower_completely()
    return _wrap_keys(plan, plan._name)


def _wrap_keys(collection: Any, layer: str) -> list[Any]:
    """Like ``to_delayed``, which expression sequences and arrays under query planning lack."""
    graph = collection.__dask_graph__()
    if not isinstance(graph, HighLevelGraph):
        graph = HighLevelGraph.from_collections(layer, graph)

    def wrap_key(key: Any) -> Any:
        return (
            list(map(wrap_key, key)) if isinstance(key, list) else Delayed(key, graph, layer=layer)
        )

    return list(map(wrap_key, collection.__dask_keys__()))


def concatenate_chunks(chunks: list[Any]) -> Any:
    """Concatenate computed chunks along the rows."""
    if isinstance(chunks[0], np.ndarray):
        return (np.ma if any(map(np.ma.is_masked, chunks)) else np).concatenate(chunks)
    return concat(chunks)  # unlike pandas.concat, it preserves categorical dtypes


def validate_column(value: Any, name: str) -> Any:
    """Return a Dask vector, column or row as a vector, or as a frame of one column."""
    if not is_dask_frame(value):
        return flatten_to_vector(unwrap_xarray(value), name)
    if value.ndim == 2 and (column_count := len(value.columns)) != 1:
        raise ValueError(f"{name} must be 1-D, or one column, but has {column_count} columns")
    return value
