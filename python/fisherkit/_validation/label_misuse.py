"""Rejects ``(y_true, y_score)`` in a call that takes the scores of two classes."""

from collections.abc import Mapping
from itertools import permutations
from typing import NamedTuple, Self

import numpy as np

from .error_location import Array

# Fewer integers than this may be the scores of a small example.
_MIN_INTEGER_LABELS = 10
_FRACTION_SEARCH_BLOCK_SIZE = 1 << 14


class ValueSummary(NamedTuple):
    """The properties of a vector that distinguish labels from scores. They merge across chunks."""

    size: int
    dtype_kinds: frozenset[str]
    integer_bounds: frozenset[int]  # the minimum and the maximum, unless the dtype is a float
    has_fractions: bool

    @classmethod
    def from_vector(cls, vector: Array) -> Self:
        if not vector.size:
            return cls(0, frozenset(), frozenset(), False)
        if vector.dtype.kind == "f":
            return cls(vector.size, frozenset("f"), frozenset(), _has_fractions(vector))
        bounds = frozenset({int(vector.min()), int(vector.max())})
        return cls(vector.size, frozenset(vector.dtype.kind), bounds, False)

    def merge(self, other: Self) -> Self:
        return type(self)(
            self.size + other.size,
            self.dtype_kinds | other.dtype_kinds,
            self.integer_bounds | other.integer_bounds,
            self.has_fractions or other.has_fractions,
        )

    def is_binary_labels(self) -> bool:
        return (
            self.integer_bounds == {0, 1}
            and "f" not in self.dtype_kinds
            and (self.dtype_kinds == {"b"} or self.size >= _MIN_INTEGER_LABELS)
        )


def check_not_labels(arguments: Mapping[str, Array]) -> None:
    """Raise if one of two vectors holds binary labels for the scores in the other."""
    first, second = arguments.values()
    if first.size == second.size and (first.dtype.kind == "f") != (second.dtype.kind == "f"):
        check_value_summaries(
            {name: ValueSummary.from_vector(vector) for name, vector in arguments.items()}
        )


def check_value_summaries(summaries: Mapping[str, ValueSummary]) -> None:
    """Like `check_not_labels`, but take the summaries of the two vectors."""
    for (labels_name, labels), (scores_name, scores) in permutations(summaries.items()):
        if labels.size == scores.size and labels.is_binary_labels() and scores.has_fractions:
            raise ValueError(
                f"{labels_name} holds only the labels 0 and 1, one for each of the {scores.size} "
                f"scores in {scores_name}, but each argument must hold the scores of one class. "
                f"Use Scores.from_labels(y_true, y_score), or convert {labels_name} to float if "
                "it does hold scores"
            )


def _has_fractions(vector: Array) -> bool:
    for start in range(0, len(vector), _FRACTION_SEARCH_BLOCK_SIZE):
        block = vector[start : start + _FRACTION_SEARCH_BLOCK_SIZE]
        if (np.floor(block) < block).any():
            return True
    return False
