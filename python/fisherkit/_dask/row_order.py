"""Finds the shuffles and joins that determine the row order of a Dask collection.

Dask does not specify the order of their output. It depends on the partitioning, which the optimizer
chooses by the selected columns, and for a disk shuffle also on the timing of the tasks. So two
arguments have a common row order only if they read the output of the same shuffles and joins.
"""

import sys
from collections.abc import Hashable, Mapping
from operator import attrgetter
from typing import Any

from dask.highlevelgraph import HighLevelGraph, MaterializedLayer
from dask.task_spec import Task
lazy from dask.dataframe.dask_expr._expr import DelayedsExpr
lazy from dask.dataframe.dask_expr._merge import Merge
lazy from dask.dataframe.dask_expr._shuffle import ShuffleBase
lazy from dask.dataframe.dask_expr.io import FromGraph

from .._validation.type_detection import is_dask_frame, is_lazy, unwrap_xarray

# An array made from a frame keeps its tasks but not its expression. These are the functions that
# the tasks of each shuffle and join method call, by module.
_REORDERING_FUNCTIONS = {
    "dask.dataframe.shuffle": ["collect"],
    "dask.dataframe.dask_expr._shuffle": ["SimpleShuffle._shuffle_group"],
    "dask.dataframe.multi": ["merge_chunk", "_merge_chunk_wrapper"],
    "distributed.shuffle._shuffle": ["shuffle_unpack"],
    "distributed.shuffle._merge": ["merge_unpack"],
}


def check_common_row_order(arguments: Mapping[str, Any]) -> None:
    """Raise unless the rows of the arguments that are not None can be paired by position."""
    reorderings = {
        name: find_reorderings(value) for name, value in arguments.items() if value is not None
    }
    name = max(reorderings, key=lambda name: len(reorderings[name]))
    for other_name in reorderings:
        if reorderings[other_name] != reorderings[name]:
            raise ValueError(
                f"{name} comes from a Dask shuffle, sort or join that {other_name} does not share, "
                "so Dask guarantees no common row order. Pass columns of one Dask frame, without "
                ".values or .to_dask_array(), or call persist() once on the whole frame and take "
                "every argument from the result. Do not persist each argument separately: that "
                "can misalign their rows without an error"
            )


def check_fixed_row_order(value: Any, name: str) -> None:
    """Raise if a position does not identify the same row in every computation of ``value``."""
    if find_reorderings(value):
        raise ValueError(
            f"{name} comes from a Dask shuffle, sort or join, whose row order Dask does not "
            "guarantee, but this call identifies its rows by position. Call persist() or "
            "compute() on the whole frame first, and use the result as the argument and to look "
            "up rows"
        )


def find_reorderings(value: Any) -> set[Hashable]:
    """Return identifiers of the shuffles and joins on which the row order of ``value`` depends."""
    if not is_lazy(value):
        return set()
    if is_dask_frame(value):
        return find_expression_reorderings(value.expr.lower_completely())
    return _find_graph_reorderings(unwrap_xarray(value).__dask_graph__())


def find_expression_reorderings(root: Any) -> set[Hashable]:
    """Return the last shuffles and joins of a frame's expression, which is lowered but not fused.

    The name of an expression is a hash of its inputs too, so it identifies the earlier ones.
    """
    reorderings: set[Hashable] = set()
    stack, visited = [root], set()
    while stack:
        expression = stack.pop()
        if expression._name in visited:
            continue
        visited.add(expression._name)
        if isinstance(expression, ShuffleBase | Merge):
            reorderings.add(expression._name)
        elif isinstance(expression, FromGraph | DelayedsExpr):
            reorderings |= _find_graph_reorderings(expression._layer())
        elif expression.ndim > 0:  # a scalar, such as a mean, has no row order
            stack.extend(expression.dependencies())
    return reorderings


def _find_graph_reorderings(graph: Any) -> set[Hashable]:
    """Return the keys of the tasks that shuffle or join partitions."""
    function_ids = {
        id(attrgetter(function)(sys.modules[module]))
        for module, functions in _REORDERING_FUNCTIONS.items()
        if module in sys.modules
        for function in functions
    }
    layers = [graph]
    if isinstance(graph, HighLevelGraph):  # the other layer types hold array operations only
        layers = [layer for layer in graph.layers.values() if isinstance(layer, MaterializedLayer)]
    return {
        key
        for layer in layers
        for key, task in layer.items()
        if _has_function_reference(task, function_ids)
    }


def _has_function_reference(task: Any, function_ids: set[int]) -> bool:
    """Return whether a task, or one that is fused into it, refers to one of the functions."""
    if isinstance(task, Task):
        parts = (task.func, *(task.args[0].values() if task.has_subgraph() else task.args))
    elif type(task) is tuple and task and callable(task[0]):
        parts = task
    else:
        return id(task) in function_ids
    return any(_has_function_reference(part, function_ids) for part in parts)
