"""The methods of `Scores` that select a threshold: the EER, operating points and costs."""

from collections.abc import Callable, Sequence

from numpy.typing import ArrayLike

from .. import _core
from .operating_points import (
    EerMethod,
    PointFinder,
    check_eer_method,
    compute_bayes_threshold,
    compute_normalized_costs,
    find_points_at_rates,
    find_points_at_thresholds,
    negate_if_distance,
)
from .results import DetectionCost, EqualErrorRate, OperatingPoint
from .score_storage import ScoreStorage

_CROSSING_RULES = {
    "threshold": _core.CrossingRule.MAX_ERROR,
    "midpoint": _core.CrossingRule.MEAN_ERROR,
    "interpolated": _core.CrossingRule.INTERPOLATION,
    "kaldi": _core.CrossingRule.KALDI,
    "asvspoof": _core.CrossingRule.ASVSPOOF,
}


class ThresholdMetrics(ScoreStorage):
    __slots__ = ()

    def equal_error_rate(self, method: EerMethod = "threshold") -> EqualErrorRate:
        """Compute the error rate at which the FPR equals the FNR.

        Parameters
        ----------
        method : {"threshold", "interpolated", "rocch", "midpoint", "kaldi", "asvspoof"}
            The definition, which matters for few or tied scores:

            - ``"threshold"``: the larger of the FPR and the FNR at the score where they are
              closest, as in `fisherkit.equal_error_rate`. The returned threshold attains it.
            - ``"midpoint"``: the mean of the two rates at that score, as in bob.
            - ``"interpolated"``: where the piecewise linear ROC curve has FPR = FNR.
            - ``"rocch"``: where the convex hull of the ROC curve has FPR = FNR.
            - ``"kaldi"``: the result of Kaldi's ``compute-eer``.
            - ``"asvspoof"``: the error rate of the ASVspoof evaluation scripts.

            The last two reject the sorted trials one at a time, even within a run of tied scores.
            A weighted trial is one such step.

        Returns
        -------
        error, threshold : float
            For ``"interpolated"`` and ``"rocch"``, the threshold is interpolated along the segment
            that crosses FPR = FNR. Otherwise it is the lowest accepted score.

        Raises
        ------
        ValueError
            If ``method`` is unknown.

        Examples
        --------
        >>> scores = fk.Scores(positives=[2, 3, 3, 5], negatives=[0, 1, 1, 3, 3])
        >>> scores.equal_error_rate()
        EqualErrorRate(error=0.4, threshold=3.0)
        >>> scores.equal_error_rate("asvspoof").error
        0.45
        """
        if isinstance(method, str) and method in _CROSSING_RULES:
            error, threshold = self._sorted.compute_equal_error_rate(_CROSSING_RULES[method])
        else:
            check_eer_method(method)
            hull = self._sorted.compute_hull_metrics()
            error, threshold = hull.eer, hull.eer_threshold
        return EqualErrorRate(error, negate_if_distance(threshold, self._distances))

    def at_threshold(self, t: ArrayLike) -> OperatingPoint:
        """Compute the rates of accepting scores at or above ``t``, or distances at or below it.

        Parameters
        ----------
        t : float or array_like
            One threshold, or a sequence of them.

        Returns
        -------
        OperatingPoint
            For a sequence, each field is an array in the order of ``t``.

        Raises
        ------
        ValueError
            If a threshold is NaN.

        Examples
        --------
        >>> fk.Scores(positives=[2, 3, 3, 5], negatives=[0, 1, 1, 3, 3]).at_threshold(3)
        OperatingPoint(threshold=3.0, tpr=0.75, fpr=0.4, fnr=0.25)
        """
        return find_points_at_thresholds(
            t, _vectorize_finder(self._sorted.at_threshold), self._distances
        )

    def at_fpr(self, x: ArrayLike) -> OperatingPoint:
        """Find the point with the highest TPR whose FPR does not exceed ``x``.

        Parameters
        ----------
        x : float or array_like
            The maximum FPR, or a sequence of them.

        Returns
        -------
        OperatingPoint
            Of several points with that TPR, the one with the lowest FPR. For a sequence, each
            field is an array in the order of ``x``.

        Raises
        ------
        ValueError
            If a rate is not between 0 and 1.

        Examples
        --------
        >>> fk.Scores(positives=[2, 3, 3, 5], negatives=[0, 1, 1, 3, 3]).at_fpr([0, 0.4]).tpr
        array([0.25, 1.  ])
        """
        return find_points_at_rates(x, _vectorize_finder(self._sorted.at_fpr), self._distances)

    def at_fnr(self, x: ArrayLike) -> OperatingPoint:
        """Find the point with the lowest FPR whose FNR does not exceed ``x``.

        Parameters
        ----------
        x : float or array_like
            The maximum FNR, or a sequence of them.

        Returns
        -------
        OperatingPoint
            Of several points with that FPR, the one with the lowest FNR. For a sequence, each
            field is an array in the order of ``x``.

        Raises
        ------
        ValueError
            If a rate is not between 0 and 1.

        Examples
        --------
        >>> fk.Scores(positives=[2, 3, 3, 5], negatives=[0, 1, 1, 3, 3]).at_fnr(0.25)
        OperatingPoint(threshold=2.0, tpr=1.0, fpr=0.4, fnr=0.0)
        """
        return find_points_at_rates(x, _vectorize_finder(self._sorted.at_fnr), self._distances)

    def min_dcf(self, p_target: float = 0.01, c_miss: float = 1, c_fa: float = 1) -> DetectionCost:
        """Find the minimum detection cost over all thresholds, with NIST's normalization.

        The cost is ``c_miss * p_target * fnr + c_fa * (1 - p_target) * fpr``, divided by the cost
        of the better of accepting every trial and rejecting every trial.

        Parameters
        ----------
        p_target : float, default 0.01
            The prior probability of a positive.
        c_miss, c_fa : float, default 1
            The costs of a miss and of a false alarm.

        Returns
        -------
        cost, threshold : float
            The minimum, and the strictest threshold that attains it.

        Raises
        ------
        ValueError
            If ``p_target`` is not strictly between 0 and 1, or a cost is not positive and finite.

        Examples
        --------
        >>> fk.Scores(positives=[2, 3, 3, 5], negatives=[0, 1, 1, 3, 3]).min_dcf(p_target=0.5)
        DetectionCost(cost=0.4, threshold=2.0)
        """
        cost, threshold = self._sorted.find_min_cost(
            *compute_normalized_costs(p_target, c_miss, c_fa)
        )
        return DetectionCost(cost, negate_if_distance(threshold, self._distances))

    def act_dcf(self, p_target: float = 0.01, c_miss: float = 1, c_fa: float = 1) -> DetectionCost:
        """Compute the cost of `min_dcf` at the Bayes threshold for log-likelihood ratios.

        A score, or a negated distance, is read as a natural-log likelihood ratio.

        Parameters
        ----------
        p_target : float, default 0.01
            The prior probability of a positive.
        c_miss, c_fa : float, default 1
            The costs of a miss and of a false alarm.

        Returns
        -------
        cost, threshold : float
            The threshold is ``log(c_fa * (1 - p_target) / (c_miss * p_target))``.

        Raises
        ------
        ValueError
            If ``p_target`` is not strictly between 0 and 1, or a cost is not positive and finite.

        Examples
        --------
        >>> fk.Scores(positives=[-1, 2, 3, 4], negatives=[-3, 1]).act_dcf(p_target=0.5)
        DetectionCost(cost=0.75, threshold=0.0)
        """
        miss, false_alarm = compute_normalized_costs(p_target, c_miss, c_fa)
        point = self.at_threshold(compute_bayes_threshold(miss, false_alarm, self._distances))
        return DetectionCost(miss * point.fnr + false_alarm * point.fpr, point.threshold)


def _vectorize_finder(find: Callable[[float], Sequence[float]]) -> PointFinder:
    return lambda values: list(map(find, values))
