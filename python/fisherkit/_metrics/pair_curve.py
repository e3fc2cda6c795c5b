"""The metrics of `Pairs` that require the whole ROC curve."""

from .. import _core
from .pair_storage import PairStorage
from .results import Curve, DetectionCost
from .scores import Scores


class PairCurveMetrics(PairStorage):
    __slots__ = ("_curve_scores",)

    _curve_scores: Scores | None

    def min_dcf(self, p_target: float = 0.01, c_miss: float = 1, c_fa: float = 1) -> DetectionCost:
        """Compute the minimum normalized detection cost, as `Scores.min_dcf` does.

        Parameters
        ----------
        p_target : float, default 0.01
            The prior probability of a positive trial.
        c_miss, c_fa : float, default 1
            The costs of a false negative and of a false positive.

        Returns
        -------
        DetectionCost
            The cost and its threshold.

        Raises
        ------
        ValueError
            If the prior or a cost is out of range, or no pair is positive.

        Examples
        --------
        >>> pairs = fk.Pairs([[0], [1], [3], [7]], ["a", "a", "b", "b"], scorer="euclidean")
        >>> pairs.min_dcf()
        DetectionCost(cost=0.5, threshold=1.0)
        """
        _make_dummy_scores().min_dcf(p_target, c_miss, c_fa)
        return self._get_curve_scores().min_dcf(p_target, c_miss, c_fa)

    def auc(self, max_fpr: float | None = None) -> float:
        """Compute the area under the ROC curve, as `Scores.auc` does.

        Parameters
        ----------
        max_fpr : float, optional
            The FPR up to which the standardized partial area is computed.

        Returns
        -------
        float
            The area.

        Raises
        ------
        ValueError
            If ``max_fpr`` is out of range, or no pair is positive.

        Examples
        --------
        >>> pairs = fk.Pairs([[0], [1], [3], [7]], ["a", "a", "b", "b"], scorer="euclidean")
        >>> pairs.auc()
        0.75
        """
        _make_dummy_scores().auc(max_fpr)
        return self._get_curve_scores().auc(max_fpr)

    def roc_curve(self, max_points: int | None = None) -> Curve:
        """Compute the vertices of the ROC curve, as `Scores.roc_curve` does.

        Parameters
        ----------
        max_points : int, optional
            The maximum number of vertices.

        Returns
        -------
        numpy.recarray
            The fields are those of `compute_roc_curve`.

        Raises
        ------
        ValueError
            If ``max_points`` is too small, or no pair is positive.

        Examples
        --------
        >>> pairs = fk.Pairs([[0], [1], [3], [7]], ["a", "a", "b", "b"], scorer="euclidean")
        >>> pairs.roc_curve().detection_threshold
        array([-inf,   1.,   3.,   4.,   7.])
        """
        _make_dummy_scores().roc_curve(max_points)
        return self._get_curve_scores().roc_curve(max_points)

    def _get_curve_scores(self) -> Scores:
        """Return the binned scores that determine the ROC curve, computing them on first use."""
        if self._curve_scores is None:
            self._require_positives("the ROC curve")
            binned = self._run_passes(_core.compute_binned_scores)
            self._curve_scores = Scores._wrap(binned, self.distances)
        return self._curve_scores


def _make_dummy_scores() -> Scores:
    """A method is called on these to validate its arguments before a pass that may take minutes."""
    return Scores(positives=[1], negatives=[0])
