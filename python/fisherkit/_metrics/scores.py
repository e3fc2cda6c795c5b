"""The `Scores` class: verification metrics that share one sort."""

from collections.abc import Callable, Iterator
from typing import Any, Self

from numpy.typing import ArrayLike

from .. import _core
from .._validation.errors import CoreErrorTranslator
from .._validation.scores import validate_nonempty_scores
from .bootstrap import Bootstrap, check_metric, evaluate_metric
from .counting import (
    count_bfloat16_classes,
    count_classes,
    count_trials,
    is_bfloat16_vector,
    should_count,
    view_bfloat16_bits,
)
from .curve_metrics import CurveMetrics
from .formatting import REPORTED_FPRS
from .operating_points import EerMethod
from .results import Interval, Summary
from .threshold_metrics import ThresholdMetrics
from .trials import Trials, orient_scores, validate_trials


class Scores(ThresholdMetrics, CurveMetrics):
    """Scores of positives and negatives, sorted once for all the metrics.

    Higher scores mean positive, and a threshold accepts the scores at or above it. No result
    depends on the order of the rows. The object is immutable, picklable and thread-safe.

    It holds one copy of the scores. Large arrays of 8- or 16-bit scores without weights or groups
    are counted instead, and are expanded to float32 only by `positives`, `negatives` and
    `confidence_interval`.

    Parameters
    ----------
    positives, negatives : array_like
        The scores of each class. Neither may be empty or contain NaN.
    distances : bool, default False
        If true, lower values mean positive, and a threshold accepts the values at or below it.
        Thresholds are passed and returned as distances.

    Raises
    ------
    ValueError
        If a class is empty, or a score is NaN.

    Examples
    --------
    >>> scores = fk.Scores(positives=[2, 3, 3, 5], negatives=[0, 1, 1, 3, 3])
    >>> scores.auc()
    0.8
    >>> scores.at_fpr(0.3)
    OperatingPoint(threshold=5.0, tpr=0.25, fpr=0.0, fnr=0.75)
    >>> fk.Scores(positives=[0.3, 0.5], negatives=[0.4, 0.9], distances=True).at_fpr([0, 0.5]).tpr
    array([0.5, 1. ])
    """

    __slots__ = ()

    def __init__(
        self, *, positives: ArrayLike, negatives: ArrayLike, distances: bool = False
    ) -> None:
        distances = bool(distances)
        counted = count_bfloat16_classes(positives, negatives, distances)
        if counted is None:
            positives, negatives = validate_nonempty_scores(
                positives, "positives", negatives, "negatives"
            )
            counted = count_classes(positives, negatives, distances)
            if counted is None:
                arrays = {"positives": positives, "negatives": negatives}
                with CoreErrorTranslator(arrays, scores=True):
                    sorted_scores = _core.SortedScores.from_classes(
                        orient_scores(positives, distances), orient_scores(negatives, distances)
                    )
        self._initialize(counted or sorted_scores, distances, counted is not None)

    @classmethod
    def from_labels(
        cls,
        y_true: ArrayLike,
        y_score: ArrayLike,
        *,
        pos_label: Any = None,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        distances: bool = False,
    ) -> Self:
        """Create a `Scores` from the label and the score of each trial.

        Parameters
        ----------
        y_true : array_like
            The labels: booleans, 0 and 1, or -1 and 1. Any other two require ``pos_label``.
        y_score : array_like
            The score of each trial.
        pos_label : optional
            The label of the positives.
        sample_weight : array_like, optional
            The weight of each trial, which every metric applies.
        groups : array_like, optional
            The speaker or subject of each trial, or two columns with its enrollment and test
            identities. `confidence_interval` resamples whole groups.
        distances : bool, default False
            If true, lower values mean positive.

        Returns
        -------
        Scores

        Raises
        ------
        ValueError
            If ``y_true`` does not have two classes of nonzero weight, the lengths differ, a score
            is NaN, or a weight is negative or not finite.

        Examples
        --------
        >>> labels = ["target", "other", "target", "other"]
        >>> fk.Scores.from_labels(labels, [0.9, 0.6, 0.4, 0.1], pos_label="target").auc()
        0.75
        """
        if sample_weight is None and groups is None and is_bfloat16_vector(y_score):
            bits = view_bfloat16_bits(y_score)
            if should_count(bits.size, bits.itemsize):
                (trials,), _ = validate_trials(
                    y_true, {"y_score": bits}, pos_label, None, None, distances
                )
                if counted := count_trials(trials, is_bfloat16=True):
                    return cls._wrap(counted, trials.distances, is_counted=True)
        (trials,), _ = validate_trials(
            y_true, {"y_score": y_score}, pos_label, sample_weight, groups, distances
        )
        return cls._from_trials(trials)

    @classmethod
    def _from_trials(cls, trials: Trials) -> Self:
        counted = count_trials(trials)
        return cls._wrap(counted or trials.sort(), trials.distances, counted is not None)

    def confidence_interval(
        self,
        metric: Callable[[Scores], float],
        *,
        level: float = 0.95,
        resamples: int = 1000,
        seed: int = 0,
    ) -> Interval:
        """Compute a percentile bootstrap interval for any metric, widened if the metric is biased.

        Positives and negatives are resampled separately or, if `from_labels` was given
        ``groups``, by whole groups. Each score is drawn as one trial and keeps its weight, so
        frequency weights give too wide an interval: repeat those rows instead.

        To allow for errors that the sample lacks, each class of a resample has one
        pseudo-observation on average, at the highest or the lowest score. With ``groups``, its size
        is between one trial and one group, depending on the correlation within groups.

        Parameters
        ----------
        metric : callable
            A function that maps a `Scores` to a number.
        level : float, default 0.95
            The confidence level.
        resamples : int, default 1000
            The number of resamples: at least ``2 / (1 - level) - 1``, and at most 10,000,000.
        seed : int, default 0
            The seed of the random draws.

        Returns
        -------
        low, high : float
            The bounds of the interval.

        Raises
        ------
        ValueError
            If the positives or the negatives have too few groups or, without ``groups``, too few
            trials: fewer than 5 at a ``level`` of 0.95, or 8 at 0.99.

        Examples
        --------
        >>> scores = fk.Scores(positives=np.arange(50, 150), negatives=np.arange(100))
        >>> low, high = scores.confidence_interval(lambda s: s.equal_error_rate().error)
        >>> low < 0.25 < high
        True
        """
        check_metric(metric)
        bootstrap = Bootstrap(level, resamples, seed)
        values = bootstrap.collect_values(
            evaluate_metric(metric, resample) for resample in self._draw_resamples(bootstrap)
        )
        return bootstrap.compute_interval(values, evaluate_metric(metric, self))

    def _draw_resamples(self, bootstrap: Bootstrap) -> Iterator[Self]:
        expanded = self._get_expanded()
        size = bootstrap.validate_sample_size(expanded)
        # Without groups, the pseudo-observations already widen a small sample's interval.
        draw_fraction = size.draw_fraction if expanded.get_counts().groups else 1.0
        for seeds in bootstrap.generate_seed_batches(sum(self.counts)):
            for resample in expanded.draw_resamples(
                seeds,
                _core.ResamplingMode.WITH_PSEUDO_OBSERVATIONS,
                draw_fraction,
                positive_cluster_size=size.positives.cluster_size,
                negative_cluster_size=size.negatives.cluster_size,
            ):
                yield self._wrap(resample, self._distances)

    def summary(self, *, method: EerMethod = "threshold", p_target: float = 0.01) -> Summary:
        """Compute the standard metrics.

        Parameters
        ----------
        method : str, default "threshold"
            The method of `equal_error_rate`.
        p_target : float, default 0.01
            The prior of `min_dcf`.

        Returns
        -------
        Summary
            A named tuple that prints as a table.

        Raises
        ------
        ValueError
            If ``method`` is unknown, or ``p_target`` is not strictly between 0 and 1.

        Examples
        --------
        >>> summary = fk.Scores(positives=[2, 3, 3, 5], negatives=[0, 1, 1, 3, 3]).summary()
        >>> summary.eer, summary.auc, summary.min_dcf
        (0.4, 0.8, 0.75)
        """
        tprs: dict[str, Any] = {
            name: self._sorted.at_fpr(fpr).tpr for name, fpr in REPORTED_FPRS.items()
        }
        summary = Summary(
            *self.counts,
            *self.equal_error_rate(method),
            auc=self.auc(),
            average_precision=self.average_precision(),
            **tprs,
            min_dcf=self.min_dcf(p_target).cost,
            cllr=self.cllr(),
            min_cllr=self.min_cllr(),
        )
        summary.method, summary.p_target = method, float(p_target)
        summary.distances = self._distances
        return summary

    def __repr__(self) -> str:
        positives, negatives = self.counts
        suffix = ", as distances" if self._distances else ""
        return f"<Scores of {positives:,} positives and {negatives:,} negatives{suffix}>"
