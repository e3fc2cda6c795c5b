"""Validation of labeled trials, which several systems may share."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from .. import _core
from .._validation.alignment import align_arguments
from .._validation.arrays import Array, check_length, validate_weights
from .._validation.containers import to_numpy
from .._validation.errors import CoreErrorTranslator
from .._validation.labels import (
    compute_positive_mask,
    encode_labels,
    encode_sorted_labels,
    validate_labels,
)
from .._validation.scores import validate_scores


class Trials(NamedTuple):
    """One system's trials. The core reads the arrays by attribute name."""

    name: str  # of the argument that holds the scores
    scores: Array
    positive_mask: Array
    weights: Array | None
    group_ids: Array | None
    second_group_ids: Array | None  # the second column of groups
    distances: bool

    def orient(self) -> Self:
        """Return the trials with higher scores meaning positive, as the core requires."""
        if not self.distances:
            return self
        return self._replace(scores=orient_scores(self.scores, distances=True), distances=False)

    def translate_errors(self) -> CoreErrorTranslator:
        return CoreErrorTranslator({self.name: self.scores}, self.weights, scores=True)

    def sort(self) -> _core.SortedScores:
        with self.translate_errors():
            return _core.SortedScores.from_trials(self.orient())


def validate_trials(
    y_true: Any,
    systems: Mapping[str, Any],
    pos_label: Any,
    sample_weight: Any,
    groups: Any,
    distances: bool,
    by: Mapping[str, Any] | None = None,
) -> tuple[list[Trials], dict[str, Any]]:
    """Return each system's trials, and the aligned columns of ``by``.

    The keys of ``systems`` and ``by`` are the argument names for error messages.
    """
    group_arguments = {"groups": groups}
    if _is_column_pair(groups):
        group_arguments = {"groups[0]": groups[0], "groups[1]": groups[1]}
    by = by or {}
    y_true, sample_weight, *aligned = align_arguments(
        y_true=y_true, sample_weight=sample_weight, **by, **systems, **group_arguments
    )
    columns, aligned = dict(zip(by, aligned, strict=False)), aligned[len(by) :]
    scores = {
        name: validate_scores(value, name) for name, value in zip(systems, aligned, strict=False)
    }
    first_name = next(iter(scores))
    size = len(scores[first_name])
    for name, values in scores.items():
        check_length(name, len(values), first_name, size)
    positive_mask = compute_positive_mask(
        validate_labels(y_true, "y_true", first_name, size), pos_label
    )
    weights = validate_weights(sample_weight, first_name, size)
    group_ids, second_group_ids = (
        (None, None)
        if groups is None
        else _encode_groups(aligned[len(systems) :], first_name, size)
    )
    return [
        Trials(name, values, positive_mask, weights, group_ids, second_group_ids, bool(distances))
        for name, values in scores.items()
    ], columns


def orient_scores(scores: Array, distances: bool) -> Array:
    """Negate distances, because the core requires that higher scores mean positive."""
    if not distances:
        return scores
    # In floating point: negation overflows for unsigned integers and the minimum signed integer.
    negated: Array = np.negative(scores, dtype=np.result_type(scores.dtype, np.float32))
    return negated


def _is_collection(item: Any) -> bool:
    if isinstance(item, Sequence):
        return not isinstance(item, str | bytes)
    return hasattr(item, "__len__") and getattr(item, "shape", None) != ()


def _is_column_pair(groups: Any) -> bool:
    """Return whether ``groups`` is ``(enroll, test)``. A 2 x 2 nested list is read as rows."""
    return (
        isinstance(groups, list | tuple)
        and len(groups) == 2
        and all(map(_is_collection, groups))
        and not (isinstance(groups[0], Sequence | np.ndarray) and len(groups[0]) <= 2)
    )


def _split_group_columns(groups: Any, size: int) -> list[Any]:
    table: Array
    if isinstance(groups, list | tuple):
        if len(groups) != size or not _is_collection(groups[0]):
            return [groups]
        table = np.array(groups, dtype=object)  # otherwise NaN among strings would become "nan"
        if table.ndim == 1:
            raise ValueError(
                "groups is not a rectangular array: give every row the same number of labels"
            )
    elif len(getattr(groups, "shape", ())) == 2:
        table = to_numpy(groups, "groups")
    else:
        return [groups]
    if table.ndim == 2 and 1 in table.shape and table.size == size:
        return [groups]
    if table.ndim != 2 or table.shape[1] != 2:
        raise ValueError(
            f"groups must have a row per score and one or two columns, but has shape {table.shape}"
        )
    return list(table.T)


def _encode_groups(arguments: list[Any], scores_name: str, size: int) -> tuple[Array, Array | None]:
    """Encode groups as IDs that are independent of row order and shared by both columns."""
    columns = arguments if len(arguments) == 2 else _split_group_columns(arguments[0], size)
    labels = [validate_labels(column, "groups", scores_name, size) for column in columns]
    if len(labels) == 1:
        return encode_sorted_labels(labels[0], "groups", None)[0], None
    (first_ids, first_labels), (second_ids, second_labels) = (
        encode_labels(column, "groups") for column in labels
    )
    # NumPy would promote mixed numbers and text to text, and mixed signed and unsigned to float.
    dtype = None if first_labels.dtype.kind == second_labels.dtype.kind else object
    ranks = encode_sorted_labels(
        np.concatenate([first_labels, second_labels], dtype=dtype), "groups", None
    )[0]
    return ranks[first_ids], ranks[len(first_labels) :][second_ids]
