"""The methods of `Scores` that cover every threshold: curves, their areas, and Cllr."""

from .._validation.arguments import validate_count, validate_fraction
from .operating_points import negate_curve_thresholds
from .results import Curve, allocate_curve, view_precision_recall_curve
from .score_storage import NEGATIVE, POSITIVE, ScoreStorage


class CurveMetrics(ScoreStorage):
    __slots__ = ()

    def auc(self, max_fpr: float | None = None) -> float:
        """Compute the area under the ROC curve.

        Parameters
        ----------
        max_fpr : float, optional
            If given, compute the area up to this FPR, standardized so that chance is 0.5.

        Returns
        -------
        float
            The value of scikit-learn's ``roc_auc_score``.

        Raises
        ------
        ValueError
            If ``max_fpr`` is not between 1e-100 and 1.

        Examples
        --------
        >>> fk.Scores(positives=[2, 3, 3, 5], negatives=[0, 1, 1, 3, 3]).auc()
        0.8
        """
        limit = 1.0 if max_fpr is None else validate_fraction(max_fpr, "max_fpr")
        if limit < 1e-100:
            raise ValueError(f"max_fpr must be above 0 (at least 1e-100), not {max_fpr}")
        return self._sorted.compute_auc(limit)

    def average_precision(self) -> float:
        """Compute the mean, over the positives, of the precision at each one's score.

        Returns
        -------
        float
            The value of scikit-learn's ``average_precision_score``.

        Examples
        --------
        >>> fk.Scores(positives=[1, 4], negatives=[2, 3]).average_precision()
        0.75
        """
        return self._sorted.compute_average_precision()

    def cllr(self) -> float:
        """Compute the log-likelihood-ratio cost.

        A score, or a negated distance, is read as a natural-log likelihood ratio.

        Returns
        -------
        float
            The cost in bits. It is 1 for a system whose scores are all 0.

        Examples
        --------
        >>> round(fk.Scores(positives=[1, 3], negatives=[-2, 0]).cllr(), 3)
        0.426
        """
        return self._sorted.compute_class_cllr(POSITIVE) + self._sorted.compute_class_cllr(NEGATIVE)

    def min_cllr(self) -> float:
        """Compute `cllr` after the optimal monotonic calibration.

        Returns
        -------
        float
            The cost in bits, between 0 and 1.

        Examples
        --------
        >>> round(fk.Scores(positives=[1, 3], negatives=[0, 2]).min_cllr(), 3)
        0.5
        """
        return self._sorted.compute_hull_metrics().min_cllr

    def roc_curve(self, max_points: int | None = None) -> Curve:
        """Compute the vertices of the ROC curve, from (0, 0) to (1, 1).

        Parameters
        ----------
        max_points : int, optional
            The maximum number of vertices. Those returned are evenly spaced on a DET plot.

        Returns
        -------
        numpy.recarray
            It has the fields of `compute_roc_curve`. The first point's threshold is infinity, or
            minus infinity for distances.

        Raises
        ------
        ValueError
            If ``max_points`` is less than 2.

        Examples
        --------
        >>> fk.Scores(positives=[1, 4], negatives=[2, 3]).roc_curve().true_positive_rate
        array([0. , 0.5, 0.5, 1. ])
        """
        curve = self._sorted.compute_roc_vertices(_validate_max_points(max_points), allocate_curve)
        return negate_curve_thresholds(curve, self._distances)

    def precision_recall_curve(self, max_points: int | None = None) -> Curve:
        """Compute the precision and the recall at each distinct score.

        The values are those of scikit-learn's ``precision_recall_curve``, in reverse order and
        without its final point of precision 1 and recall 0, which has no threshold.

        Parameters
        ----------
        max_points : int, optional
            The maximum number of points. Those returned are evenly spaced along the curve, and
            include the first and the last.

        Returns
        -------
        numpy.recarray
            It has the float64 fields ``precision``, ``recall`` and ``detection_threshold``. The
            first point is at the highest score, or at the lowest distance.

        Raises
        ------
        ValueError
            If ``max_points`` is less than 2.

        Examples
        --------
        >>> curve = fk.Scores(positives=[1, 4], negatives=[3, 3]).precision_recall_curve()
        >>> curve.detection_threshold, curve.recall
        (array([4., 3., 1.]), array([0.5, 0.5, 1. ]))
        >>> curve.precision.round(2)
        array([1.  , 0.33, 0.5 ])
        """
        values = self._sorted.compute_precision_recall_curve(_validate_max_points(max_points))
        return negate_curve_thresholds(view_precision_recall_curve(values), self._distances)


def _validate_max_points(max_points: int | None) -> int:
    return 1 << 62 if max_points is None else validate_count(max_points, "max_points", 2)
