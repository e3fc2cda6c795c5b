"""The state of a `Scores`: its sorted or counted scores, their properties, and pickling."""

from typing import Any, Self

import numpy as np

from .. import _core
from .._pickling import FORMAT, check_format
from .._validation.arrays import Array
from .operating_points import negate_if_distance
from .trials import validate_trials

POSITIVE, NEGATIVE = _core.TrialClass.POSITIVE, _core.TrialClass.NEGATIVE


class ScoreStorage:
    # `_sorted` serves the metrics, and `_expanded` has one entry per trial. They are one object,
    # unless the scores were counted. `_expanded` is then None until its first use.
    __slots__ = ("_distances", "_expanded", "_sorted")

    _distances: bool
    _expanded: _core.SortedScores | None
    _sorted: _core.SortedScores

    def _initialize(
        self, sorted_scores: _core.SortedScores, distances: bool, is_counted: bool = False
    ) -> None:
        self._sorted, self._distances = sorted_scores, distances
        self._expanded = None if is_counted else sorted_scores

    @classmethod
    def _wrap(
        cls, sorted_scores: _core.SortedScores, distances: bool, is_counted: bool = False
    ) -> Self:
        scores = cls.__new__(cls)
        scores._initialize(sorted_scores, distances, is_counted)
        return scores

    def _get_expanded(self) -> _core.SortedScores:
        if self._expanded is None:
            self._expanded = _core.expand_counted_scores(self._sorted)
        return self._expanded

    @property
    def positives(self) -> Array:
        """The positives' scores in ascending order, read-only. Distances are copied each time."""
        return self._get_class_scores(POSITIVE)

    @property
    def negatives(self) -> Array:
        """The negatives' scores in ascending order, read-only. Distances are copied each time."""
        return self._get_class_scores(NEGATIVE)

    @property
    def counts(self) -> tuple[int, int]:
        """The numbers of positives and of negatives, excluding trials of weight zero."""
        counts = self._sorted.get_counts()
        return counts.positives, counts.negatives

    @property
    def distances(self) -> bool:
        """Whether lower values mean positive."""
        return self._distances

    def _get_class_scores(self, trial_class: _core.TrialClass) -> Array:
        scores = self._get_expanded().get_columns(trial_class).scores
        if self._distances:
            scores = negate_if_distance(scores[::-1], distances=True)
            scores.flags.writeable = False
        return scores

    def __getstate__(self) -> dict[str, Any]:
        classes = self._sorted.get_columns(POSITIVE), self._sorted.get_columns(NEGATIVE)
        scores, weights, groups, second_groups = map(np.concatenate, zip(*classes, strict=True))
        state = {
            "format": FORMAT,
            "positives": len(classes[0].scores),  # the first rows of each array
            "scores": scores,  # negated, if distances
            "distances": self._distances,
        }
        if self._expanded is not self._sorted:
            return state | {"counts": weights}
        if second_groups.size:
            groups = np.column_stack([groups, second_groups])
        return state | {
            "weights": weights if weights.size else None,
            "groups": groups if groups.size else None,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_format(state)
        scores, split = state["scores"], state["positives"]
        distances = state.get("distances", False)  # absent in format 1
        if "counts" in state:
            scores, counts = np.array(scores, np.float32), np.array(state["counts"], np.float64)
            counted = _core.make_counted_scores(
                scores[:split], counts[:split], scores[split:], counts[split:]
            )
            self._initialize(counted, distances, is_counted=True)
            return
        positive_mask = np.zeros(len(scores), bool)
        positive_mask[:split] = True
        (trials,), _ = validate_trials(
            positive_mask, {"y_score": scores}, None, state["weights"], state["groups"], False
        )
        self._initialize(trials.sort(), distances)
