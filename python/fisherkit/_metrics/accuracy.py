"""Verification accuracy by cross-validation."""

import math
from typing import Any

from numpy.typing import ArrayLike

from .. import _core
from .._validation.arguments import validate_count
from .results import Accuracy
from .trials import validate_trials


def cross_validated_accuracy(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    folds: int = 10,
    pos_label: Any = None,
    sample_weight: ArrayLike | None = None,
    distances: bool = False,
) -> Accuracy:
    """Compute the verification accuracy by cross-validation, as in the LFW protocol.

    Each fold is evaluated at the threshold that maximizes accuracy on the other folds. That
    threshold is exact, not from a grid. It is the highest on a tie, and is the midpoint of two
    adjacent scores of the other folds.

    Parameters
    ----------
    y_true, y_score : array_like
        The labels and scores, in the order of the trial list. The folds are consecutive rows, as
        in scikit-learn's ``KFold``.
    folds : int, default 10
        The number of folds.
    pos_label, sample_weight, distances
        See `Scores.from_labels`. A row of weight zero still counts toward the size of its fold.

    Returns
    -------
    mean, std : float
        The mean and the standard deviation (with ``ddof=0``) of the folds' accuracies.

    Raises
    ------
    ValueError
        If the rows are sorted or grouped by label, or the scores are significantly worse than
        chance, as distances are without ``distances=True``.

    Examples
    --------
    >>> fk.cross_validated_accuracy([1, 0, 1, 0], [0.9, 0.1, 0.4, 0.3], folds=2)
    Accuracy(mean=0.75, std=0.25)
    """
    fold_count = validate_count(folds, "folds", 2)
    (trials,), _ = validate_trials(
        y_true, {"y_score": y_score}, pos_label, sample_weight, None, distances
    )
    pooled = trials.sort()
    if fold_count > len(trials.scores):
        raise ValueError(
            f"folds is {folds}, but y_score has only {len(trials.scores)} scores: use fewer folds"
        )
    _validate_orientation(pooled, trials.distances)
    with trials.translate_errors():
        accuracies = pooled.compute_fold_accuracies(trials.orient(), fold_count)
    return Accuracy(float(accuracies.mean()), float(accuracies.std()))


def _validate_orientation(scores: _core.SortedScores, distances: bool) -> None:
    """Raise for inverted scores, whose accuracy would be that of the majority class."""
    if scores.at_fpr(0.5).tpr > 0.5:  # a binary search, which usually avoids the AUC's linear scan
        return
    auc = scores.compute_auc(max_fpr=1.0)
    positives = scores.compute_sampling_units(_core.TrialClass.POSITIVE).effective_count
    negatives = scores.compute_sampling_units(_core.TrialClass.NEGATIVE).effective_count
    # The Mann-Whitney test, so that a system at chance level is not rejected. A short list cannot
    # reach 5 standard errors, so 2.5 suffice for a large effect.
    standard_error = math.sqrt((positives + negatives + 1) / (12 * positives * negatives))
    if 0.5 - auc > (2.5 if auc < 0.25 else 5) * standard_error:
        raise ValueError(
            f"y_score is worse than chance with distances={distances}: its AUC is {auc:.3g}. "
            f"Pass distances={not distances} if {'higher' if distances else 'lower'} values mean "
            "positive, or check y_true and pos_label"
        )
