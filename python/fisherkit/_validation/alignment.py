"""Computes and compares the per-row arguments of one call, so that their rows stay aligned."""

from typing import Any

from .indexes import check_row_order
from .type_detection import PLAIN_TYPES, is_lazy
lazy from .._dask.chunks import compute_collections
lazy from .._dask.row_order import check_common_row_order, check_fixed_row_order


def align_arguments(**arguments: Any) -> tuple[Any, ...]:
    """Return the values of the per-row arguments, with Dask collections computed from one graph.

    Raises `ValueError` if Dask guarantees no common row order, or if two arguments have the same
    index in different orders, so that pairing by position and by index would differ.
    """
    values = tuple(arguments.values())
    if PLAIN_TYPES.issuperset(map(type, values)):
        return values
    values = compute_aligned(**arguments)
    check_row_order(dict(zip(arguments, values, strict=True)))
    return values


def compute_aligned(**arguments: Any) -> tuple[Any, ...]:
    """Like `align_arguments`, but do not compare the row indexes."""
    if not any(map(is_lazy, arguments.values())):
        return tuple(arguments.values())
    check_common_row_order(arguments)
    return compute_lazy_values(*arguments.values())


def check_indexable(value: Any, name: str) -> None:
    """Raise if ``value`` has no fixed row order, which row indices and per-row results require."""
    if is_lazy(value):
        check_fixed_row_order(value, name)


def compute_lazy_values(*values: Any) -> tuple[Any, ...]:
    """Return the values, with Dask collections computed from one graph. No alignment is checked."""
    return compute_collections(values) if any(map(is_lazy, values)) else values
