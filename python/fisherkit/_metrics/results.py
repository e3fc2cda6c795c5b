"""Result types of the metrics."""

from typing import Any, NamedTuple, Self

import numpy as np

from .._validation.arrays import Array
from .formatting import SummaryMetrics, format_summary

type Curve = "np.recarray[Any, np.dtype[np.record]]"

# The memory layout of the C++ struct RocPoint.
_POINT_FIELDS = ("true_positive_rate", "false_positive_rate", "detection_threshold")
_POINT_DTYPE = np.dtype((np.record, [(field, np.float64) for field in _POINT_FIELDS]))
_PRECISION_RECALL_FIELDS = ("precision", "recall", "detection_threshold")
_PRECISION_RECALL_DTYPE = np.dtype(
    (np.record, [(field, np.float64) for field in _PRECISION_RECALL_FIELDS])
)


def allocate_curve(size: int) -> Curve:
    # The recarray constructor rebuilds the dtype, which costs as much as computing a small curve.
    return np.ndarray.__new__(np.recarray, size, _POINT_DTYPE)  # type: ignore[return-value]


def view_precision_recall_curve(values: Array) -> Curve:
    return values.view(_PRECISION_RECALL_DTYPE, np.recarray)


class EqualErrorRate(NamedTuple):
    """An equal error rate, and the threshold at which it is reached.

    Attributes
    ----------
    error : float
        The rate, as a fraction.
    threshold : float
        Scores at or above it are accepted, or distances at or below it.
    """

    error: float
    threshold: float


class DetectionCost(NamedTuple):
    """A normalized detection cost, and the threshold that gives it.

    Attributes
    ----------
    cost : float
        The cost, divided by that of the better of accepting and rejecting every trial.
    threshold : float
        Scores at or above it are accepted, or distances at or below it.
    """

    cost: float
    threshold: float


class OperatingPoint(NamedTuple):
    """A threshold, with its true positive, false positive and false negative rates.

    Each field is a float, or an array if a sequence of points was requested.

    Attributes
    ----------
    threshold
        Scores at or above it are accepted, or distances at or below it.
    tpr, fpr
        The fractions of the positives and of the negatives that are accepted.
    fnr
        The fraction of the positives that are rejected.
    """

    threshold: Any
    tpr: Any
    fpr: Any
    fnr: Any


class Interval(NamedTuple):
    """A confidence interval.

    Attributes
    ----------
    low, high : float
        The lower and the upper bound.
    """

    low: float
    high: float


class Comparison(NamedTuple):
    """The result of `compare`.

    Attributes
    ----------
    difference : float
        The metric of the first system minus that of the second.
    low, high : float
        The bounds of the confidence interval for the difference.
    p_value : float
        The two-sided p-value for the hypothesis of no difference.
    """

    difference: float
    low: float
    high: float
    p_value: float


class Accuracy(NamedTuple):
    """The result of `cross_validated_accuracy`.

    Attributes
    ----------
    mean, std : float
        The mean and the standard deviation of the folds' accuracies.
    """

    mean: float
    std: float


class Summary(SummaryMetrics):
    """The standard metrics of a set of scores, as a named tuple that prints as a table.

    The attributes ``method``, ``p_target`` and ``distances`` record the settings. They are not
    fields of the tuple.

    Attributes
    ----------
    positives, negatives : int
        The number of trials in each class.
    eer, eer_threshold : float
        The result of `Scores.equal_error_rate`.
    auc, average_precision : float
        The results of the `Scores` methods with these names.
    tpr_at_fpr_1e_2, tpr_at_fpr_1e_3 : float
        The TPR of `Scores.at_fpr` at 1% and at 0.1%.
    min_dcf, cllr, min_cllr : float
        The minimum detection cost, Cllr and minimum Cllr.
    """

    method = "threshold"
    p_target = 0.01
    distances = False

    def _replace(self, /, **metrics: Any) -> Self:
        result = super()._replace(**metrics)
        vars(result).update(vars(self))
        return result

    def __repr__(self) -> str:
        return format_summary(self._asdict(), self.method, self.p_target, self.distances)
