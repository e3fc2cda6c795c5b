"""Splits the trials of a report by condition."""

from typing import NamedTuple

import numpy as np

from .. import _core
from .._metrics.scores import Scores
from .._metrics.trials import Trials
from .._validation.arrays import Array
from .._validation.labels import encode_labels, encode_sorted_labels, validate_labels


class Breakdown(NamedTuple):
    """One column of ``by``."""

    condition_ids: Array  # of each trial
    conditions: Array  # in sorted order, indexed by ID


def encode_conditions(by: object, name: str, trials: Trials) -> Breakdown:
    labels = validate_labels(by, name, trials.name, len(trials.scores))
    condition_ids, distinct = encode_labels(labels, name)
    ranks = encode_sorted_labels(distinct, name, None)[0]
    return Breakdown(ranks[condition_ids], distinct[np.argsort(ranks)])


def sort_conditions(
    trials: Trials, pooled: Scores, breakdown: Breakdown, *, add_binned_class: bool
) -> dict[int, _core.SortedScores]:
    """Return the scores of each condition that has nonzero weight, by ID.

    With ``add_binned_class``, a missing class is taken from ``pooled`` and binned, which prevents
    resampling. Otherwise it stays empty, and the group IDs are those of ``pooled``.
    """
    if add_binned_class:
        trials = trials._replace(group_ids=None, second_group_ids=None)
    else:
        trials = _reindex_groups(trials)
    with trials.translate_errors():
        conditions = pooled._sorted.sort_conditions(
            trials.orient(), breakdown.condition_ids, len(breakdown.conditions), add_binned_class
        )
    return {index: scores for index, scores in enumerate(conditions) if any(scores.get_counts())}


def _reindex_groups(trials: Trials) -> Trials:
    """Skip groups of weight zero, as the pooled scores do."""
    if trials.group_ids is None or trials.weights is None or trials.weights.all():
        return trials
    columns = [
        column for column in (trials.group_ids, trials.second_group_ids) if column is not None
    ]
    used_ids = np.unique([column[trials.weights > 0] for column in columns])
    first_ids, *second_ids = (used_ids.searchsorted(ids).astype(ids.dtype) for ids in columns)
    return trials._replace(group_ids=first_ids, second_group_ids=next(iter(second_ids), None))
