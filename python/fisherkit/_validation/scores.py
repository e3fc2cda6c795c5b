"""Validates scores, which are real vectors or ordered categoricals."""

from collections.abc import Iterable
from itertools import pairwise
from numbers import Real
from typing import Any

import numpy as np

from .alignment import compute_lazy_values
from .arrays import check_matrix_shape, flatten_to_vector, validate_real_array
from .containers import may_be_frame
from .encoded_labels import DictionaryEncodedLabels, encode_array
from .error_location import Array
from .labels import convert_labels
from .rounding import check_float64_ties, convert_exact, may_round, read_exact
from .type_detection import is_missing, unwrap_xarray
lazy from . import frames

# The categories of ordinal scores, lowest first, or None for numeric scores.
type CategoryOrder = tuple[Any, ...] | None


def validate_scores(value: Any, name: str) -> Array:
    """Like `validate_vector`, but convert an ordered categorical to its ranks."""
    if type(value) is np.ndarray and value.dtype.char in "fd":
        return flatten_to_vector(value, name)  # type: ignore[no-any-return]
    (value,) = compute_lazy_values(value)
    scores, exact = read_score_vector(value, name, get_category_order(value, name))
    check_float64_ties(name, exact)
    return scores


def read_score_vector(value: Any, name: str, category_order: CategoryOrder) -> tuple[Array, Array]:
    """Return the scores in a dtype that the core reads, and the values for `check_float64_ties`."""
    if category_order is not None:
        ranks = _read_ranks(value, name, category_order)
        return ranks, ranks
    scores, exact = _read_numbers(value, name)
    return flatten_to_vector(scores, name), exact.reshape(-1)


def _read_numbers(value: Any, name: str) -> tuple[Array, Array]:
    exact = read_exact(value, name)
    if exact.ndim == 0:  # so that an error names the type of the value
        return validate_real_array(value, name), exact
    scores = convert_exact(exact, name)
    if scores.shape != exact.shape:  # a column of vectors
        exact = read_exact(list(exact.flat), name)
    return scores, exact


def _read_ranks(value: Any, name: str, category_order: tuple[Any, ...]) -> Array:
    encoded = convert_labels(value, name)
    if not isinstance(encoded, DictionaryEncodedLabels):
        encoded = encode_array(encoded)
    category_ranks = {category: rank for rank, category in enumerate(category_order)}
    for category, row in zip(encoded.values, encoded.first_rows, strict=True):
        if is_missing(category):
            raise ValueError(f"{name} has a missing value at index {row}")
    ranks: Array = np.array([category_ranks[category] for category in encoded.values], float)
    return ranks[encoded.codes]


def validate_class_scores(
    first: Any, first_name: str, second: Any, second_name: str
) -> tuple[Array, Array]:
    """Return the scores of the two classes, which must be comparable with each other."""
    if type(first) is type(second) is np.ndarray:
        if first.dtype.char in "fd" and second.dtype.char in "fd":
            return flatten_to_vector(first, first_name), flatten_to_vector(second, second_name)
    else:
        first, second = compute_lazy_values(first, second)
    category_orders = get_category_order(first, first_name), get_category_order(second, second_name)
    first_scores, first_exact = read_score_vector(first, first_name, category_orders[0])
    second_scores, second_exact = read_score_vector(second, second_name, category_orders[1])
    check_float64_ties(f"{first_name} or {second_name}", first_exact, second_exact)
    if len(first_scores) and len(second_scores):
        check_same_categories(set(category_orders), first_name, second_name)
    return first_scores, second_scores


def validate_score_table(value: Any, *, one_system: bool) -> Array:
    """Return ``y_score`` as a vector or a matrix. With ``one_system``, a single row is a vector."""
    if type(value) is not np.ndarray:
        (value,) = compute_lazy_values(value)
        if (category_order := get_category_order(value, "y_score")) is not None:
            return _read_ranks(value, "y_score", category_order)
    scores, exact = _read_numbers(value, "y_score")
    if scores.ndim <= 1 or (one_system and scores.ndim == 2 and len(scores) == 1):
        check_float64_ties("y_score", exact.reshape(-1))
        return scores.reshape(-1)
    check_matrix_shape(scores, "y_score")
    for index, column in _find_inexact_columns(value, exact):
        check_float64_ties(f"column {index} of y_score", column)
    return scores


def _find_inexact_columns(value: Any, table: Array) -> Iterable[tuple[int, Array]]:
    """Return the index and the values of each column that conversion to float64 may round."""
    if may_round(table):
        return enumerate(table.T)
    # If the frame also has a float column, its integers were already rounded in `table`.
    return frames.read_integer_columns(value) if may_be_frame(value) else ()


def validate_nonempty_scores(
    first: Any, first_name: str, second: Any, second_name: str
) -> tuple[Array, Array]:
    class_scores = validate_class_scores(first, first_name, second, second_name)
    if not (class_scores[0].size and class_scores[1].size):
        name = second_name if class_scores[0].size else first_name
        raise ValueError(f"{name} is empty: each class needs at least one score")
    return class_scores


def check_same_categories(category_orders: set[CategoryOrder], *names: str) -> None:
    if len(category_orders) > 1:
        raise ValueError(
            f"{' and '.join(names)} do not share one list of ordered categories, "
            "so their scores cannot be compared: give them the same categories"
        )


def get_category_order(value: Any, name: str) -> CategoryOrder:
    """Return the ordered categories, lowest first, unless they are numbers in ascending order."""
    if type(value) is np.ndarray:
        return None
    value = unwrap_xarray(value)
    if not may_be_frame(value):
        return None
    categories = frames.get_ordered_categories(value, name)
    if categories is None or (
        all(isinstance(category, Real) for category in categories)
        and all(low < high for low, high in pairwise(categories))
    ):
        return None
    return tuple(categories)
