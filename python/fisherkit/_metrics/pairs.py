"""Verification metrics over all pairs of embeddings."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from .. import _core
from .._scoring.scorer import Scorer
from .._validation.alignment import check_indexable
from .._validation.type_detection import is_dask
from .operating_points import (
    EerMethod,
    check_eer_method,
    find_points_at_rates,
    find_points_at_thresholds,
)
from .pair_curve import PairCurveMetrics
from .pair_interval import compute_tpr_interval
from .pair_list import PairErrorLists
from .pair_set import create_local_pairs
from .results import EqualErrorRate, Interval, OperatingPoint
from .scores import Scores
lazy from .._dask.pairs import create_dask_pairs

# Each rate adds to the time and memory of a pass. For more rates, the whole curve is faster.
_MAX_RATES_PER_PASS = 8
# With more positive pairs, several passes are used instead, to limit the memory.
_MAX_POSITIVES_FOR_CURVE = 1 << 23


class Pairs(PairCurveMetrics, PairErrorLists):
    """Verification metrics over all pairs of embeddings.

    A pair is a positive trial if its rows have the same label. The results, including thresholds,
    equal those of `Scores` on the same trials, but the negative scores are never stored. The object
    stores a copy of the embeddings, and each method typically makes one or two passes over the
    pairs. `auc`, `min_dcf` and `roc_curve` share one pass, whose result is cached in 24 bytes per
    positive pair (up to 48 if negative scores equal positive ones). After that, `at_fpr` and
    `at_fnr` need no pass.

    If no pair is positive, `at_threshold` and `at_fpr` return NaN for ``tpr`` and ``fnr``, the
    error lists work as usual, and the other methods raise `ValueError`.

    Parameters
    ----------
    embeddings : array_like or dask array, of shape (rows, columns)
        The embeddings, one per row. With a Dask array or frame here or in ``test``, the copy is
        stored on the workers, and the passes run there.
    labels : array_like of shape (rows,)
        The identity of each row.
    test, test_labels : array_like, optional
        A second set of embeddings and their labels. If given, every row of ``embeddings`` is
        compared with every row of ``test``. Otherwise each unordered pair of rows is one trial.
    source_ids, test_source_ids : array_like, optional
        The video, camera or recording of each row. A pair with the same label and the same source
        ID is not a trial. With ``test``, pass both or neither.
    scorer : {"cosine", "euclidean"}, Plda or AsNorm, default "cosine"
        The scoring function. With ``"euclidean"``, a threshold is a distance, and accepts the
        distances at or below it.
    progress : bool, default False
        Whether each method shows a tqdm progress bar.

    Raises
    ------
    ValueError
        If a row cannot be scored, no pair is negative, ``test`` has the same rows and labels as
        ``embeddings``, or Dask does not guarantee the row order of an argument.
    TypeError
        If the labels or the source IDs of the two sets have different types.

    Examples
    --------
    >>> pairs = fk.Pairs([(1, 0), (4, 3), (0, 1), (-3, 4)], ["a", "a", "b", "b"])
    >>> pairs.counts
    (2, 4)
    >>> pairs.at_fpr(0)
    OperatingPoint(threshold=0.8, tpr=1.0, fpr=0.0, fnr=0.0)
    >>> pairs.find_false_matches(0.5)
    PairList(indices=array([1]), test_indices=array([2]), scores=array([0.6]))
    """

    __slots__ = ("_eer_scores",)

    def __init__(
        self,
        embeddings: ArrayLike,
        labels: ArrayLike,
        *,
        test: ArrayLike | None = None,
        test_labels: ArrayLike | None = None,
        source_ids: ArrayLike | None = None,
        test_source_ids: ArrayLike | None = None,
        scorer: Scorer = "cosine",
        progress: bool = False,
    ) -> None:
        first = {"embeddings": embeddings, "labels": labels, "source_ids": source_ids}
        second = {"test": test, "test_labels": test_labels, "test_source_ids": test_source_ids}
        create_pairs = create_local_pairs
        if type(embeddings) is not np.ndarray or test is not None:  # skipped in small calls
            check_indexable(embeddings, "embeddings")
            check_indexable(test, "test")
            if is_dask(embeddings) or is_dask(test):
                create_pairs = create_dask_pairs
        self._source = create_pairs(scorer, first, second)
        self._progress = progress
        self._curve_scores = None
        self._eer_scores: dict[bool, Scores] = {}

    def equal_error_rate(self, method: EerMethod = "threshold") -> EqualErrorRate:
        """Compute the equal error rate.

        Parameters
        ----------
        method : str, default "threshold"
            A method of `Scores.equal_error_rate`. ``"rocch"`` requires the pass and the memory of
            `roc_curve`.

        Returns
        -------
        EqualErrorRate
            The error rate and its threshold.

        Raises
        ------
        ValueError
            If ``method`` is unknown, or no pair is positive.

        Examples
        --------
        >>> pairs = fk.Pairs([[0], [1], [3], [7]], ["a", "a", "b", "b"], scorer="euclidean")
        >>> pairs.equal_error_rate()
        EqualErrorRate(error=0.5, threshold=3.0)
        """
        check_eer_method(method)
        self._require_positives("the equal error rate")
        if method == "rocch":
            return self._get_curve_scores().equal_error_rate(method)
        is_kaldi = method == "kaldi"  # its threshold is a positive score
        if is_kaldi not in self._eer_scores:
            binned = self._run_passes(_core.compute_scores_near_equal_error, is_kaldi)
            self._eer_scores[is_kaldi] = Scores._wrap(binned, self.distances)
        return self._eer_scores[is_kaldi].equal_error_rate(method)

    def at_threshold(self, t: ArrayLike) -> OperatingPoint:
        """Compute the rates of accepting every score at or above ``t``, or distance at or below it.

        Parameters
        ----------
        t : float or sequence of floats
            The thresholds. They share the passes.

        Returns
        -------
        OperatingPoint
            The threshold and its rates. For a sequence, each field is an array.

        Raises
        ------
        ValueError
            If a threshold is NaN.

        Examples
        --------
        >>> pairs = fk.Pairs([[0], [1], [3], [7]], ["a", "a", "b", "b"], scorer="euclidean")
        >>> pairs.at_threshold(3)
        OperatingPoint(threshold=3.0, tpr=0.5, fpr=0.5, fnr=0.5)
        """

        def find_points(thresholds: list[float]) -> Sequence[Sequence[float]]:
            return self._run_passes(_core.find_points_at_thresholds, np.array(thresholds))

        return find_points_at_thresholds(t, find_points, self.distances)

    def at_fpr(self, x: ArrayLike) -> OperatingPoint:
        """Find the point with the highest TPR whose FPR does not exceed ``x`` (TAR at FAR).

        If no pair is positive, the threshold is the most permissive score whose FPR does not exceed
        ``x``. If there is no such score, it is infinite and rejects every pair.

        Parameters
        ----------
        x : float or sequence of floats
            The maximum false positive rates. They share the passes.

        Returns
        -------
        OperatingPoint
            The threshold and its rates. For a sequence, each field is an array.

        Raises
        ------
        ValueError
            If a rate is not between 0 and 1.

        Examples
        --------
        >>> pairs = fk.Pairs([[0], [1], [3], [7]], ["a", "a", "b", "b"], scorer="euclidean")
        >>> pairs.at_fpr(0.25)
        OperatingPoint(threshold=1.0, tpr=0.5, fpr=0.0, fnr=0.5)
        """
        return self._find_points(x, _core.find_points_at_fprs, _core.SortedScores.at_fpr)

    def at_fnr(self, x: ArrayLike) -> OperatingPoint:
        """Find the point with the lowest FPR whose FNR does not exceed ``x``.

        Parameters
        ----------
        x : float or sequence of floats
            The maximum false negative rates. They share the passes.

        Returns
        -------
        OperatingPoint
            The threshold and its rates. For a sequence, each field is an array.

        Raises
        ------
        ValueError
            If a rate is not between 0 and 1, or no pair is positive.

        Examples
        --------
        >>> pairs = fk.Pairs([[0], [1], [3], [7]], ["a", "a", "b", "b"], scorer="euclidean")
        >>> pairs.at_fnr(0).fpr
        0.5
        """
        self._require_positives("at_fnr")
        return self._find_points(x, _core.find_points_at_fnrs, _core.SortedScores.at_fnr)

    def compute_tpr_interval(
        self, fpr: float, *, level: float = 0.95, resamples: int = 1000, seed: int = 0
    ) -> Interval:
        """Compute a confidence interval for ``at_fpr(fpr).tpr`` by resampling identities.

        This is the bootstrap of `Scores.confidence_interval` with both labels of each pair as its
        ``groups``. It stores only the positives and the highest negatives: 65,536 plus typically
        one to four times as many as ``fpr`` accepts.

        Parameters
        ----------
        fpr : float
            The maximum false positive rate. Each resample has its own threshold for it.
        level : float, default 0.95
            The confidence level.
        resamples : int, default 1000
            The number of resamples: at least ``2 / (1 - level) - 1``, and at most 10,000,000.
        seed : int, default 0
            The seed of the random draws.

        Returns
        -------
        Interval
            The lower and the upper bound of the TPR.

        Raises
        ------
        ValueError
            If the positives or the negatives involve too few identities: fewer than 5 at a
            ``level`` of 0.95, or 8 at 0.99.
        MemoryError
            If the stored pairs cannot fit in memory.

        Examples
        --------
        >>> rng, labels = np.random.default_rng(0), np.arange(200) % 50
        >>> pairs = fk.Pairs(rng.normal(size=(50, 16))[labels] + rng.normal(size=(200, 16)), labels)
        >>> low, high = pairs.compute_tpr_interval(0.01)
        >>> low < pairs.at_fpr(0.01).tpr < high
        True
        """
        self._require_positives("the TPR")
        return compute_tpr_interval(
            self._source, self._run_passes, self._progress, fpr, level, resamples, seed
        )

    def _find_points(
        self,
        x: ArrayLike,
        find_by_passes: Callable[..., Sequence[Sequence[float]]],
        find_on_curve: Callable[[_core.SortedScores, float], Sequence[float]],
    ) -> OperatingPoint:
        def find_points(rates: list[float]) -> list[Sequence[float]]:
            if self._curve_scores is not None or (
                len(rates) > _MAX_RATES_PER_PASS and 0 < self.counts[0] <= _MAX_POSITIVES_FOR_CURVE
            ):
                return [find_on_curve(self._get_curve_scores()._sorted, rate) for rate in rates]
            batches = np.array_split(rates, -(-len(rates) // _MAX_RATES_PER_PASS))
            return [point for batch in batches for point in self._run_passes(find_by_passes, batch)]

        return find_points_at_rates(x, find_points, self.distances)
