"""Closed-set and open-set identification."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import _core
from .._pickling import FORMAT, check_format
from .._scoring.scorer import Scorer, get_prepare_function, track_scoring
from .labeled_embeddings import validate_labeled_sets
from .operating_points import find_points_at_rates
from .rank_rates import compute_rank_rates
from .results import OperatingPoint


class Identification:
    """Identification (1:N) metrics of probes against the identities of a gallery.

    The score of an identity is that of its best-matching gallery row. A probe is mated if its label
    is in the gallery. Its rank is then 1 + the number of other identities that score at least as
    well as its own. The constructor runs the search. The object stores one score and one rank per
    probe, is immutable, and can be pickled.

    Parameters
    ----------
    gallery, probes : array_like of shape (rows, columns)
        The enrolled embeddings and the embeddings to search for.
    gallery_labels, probe_labels : array_like of shape (rows,)
        The identity of each row.
    scorer : {"cosine", "euclidean"}, Plda or AsNorm, default "cosine"
        The scoring function.
    progress : bool, default False
        Whether to show a tqdm progress bar.

    Raises
    ------
    ValueError
        If no probe is mated, or ``probes`` has the same rows and labels as ``gallery``.

    See Also
    --------
    evaluate_retrieval : Ranks gallery samples instead of identities, and also takes a single set.

    Examples
    --------
    >>> gallery, probes = [(1, 0), (0, 1)], [(4, 3), (4, 3), (-1, 1)]
    >>> identification = fk.Identification(gallery, ["ann", "bo"], probes, ["ann", "bo", "cy"])
    >>> identification.rank_rate([1, 2])
    array([0.5, 1. ])
    >>> identification.at_fpir(0)
    OperatingPoint(threshold=0.8, tpr=0.5, fpr=0.0, fnr=0.5)
    """

    # Without the underscore, these are the keys of the pickled state, so they must not change.
    __slots__ = ("_distances", "_identities", "_ranks", "_scores")

    def __init__(
        self,
        gallery: ArrayLike,
        gallery_labels: ArrayLike,
        probes: ArrayLike,
        probe_labels: ArrayLike,
        *,
        scorer: Scorer = "cosine",
        progress: bool = False,
    ) -> None:
        prepare = get_prepare_function(scorer)
        sets = validate_labeled_sets(
            scorer,
            {"gallery": gallery, "gallery_labels": gallery_labels},
            {"probes": probes, "probe_labels": probe_labels},
            "Split the set into a gallery and separate probes, or call "
            "evaluate_retrieval(gallery, gallery_labels) to rank the other samples for each one",
        )
        gallery_set, probe_set, class_count = sets
        if probe_set is None:
            raise TypeError("probes and probe_labels are None, but both are required")
        if not sets.has_shared_class:
            raise ValueError(
                "no label of probe_labels is in gallery_labels, so no probe is mated. "
                "Label each identity in the same way in both"
            )

        if class_count == 1:
            raise ValueError(
                f"every label of the gallery and the probes is {gallery_set.classes[0]}, so no "
                "probe can be misidentified. At least two identities are required"
            )

        prepared_gallery = prepare(gallery_set.rows, "gallery", None)
        prepared_probes = prepare(probe_set.rows, "probes", None)
        title = "identification" if progress else None
        with track_scoring("gallery and probes", title) as report_progress:
            result = _core.identify(
                prepared_gallery,
                gallery_set.class_ids,
                prepared_probes,
                probe_set.class_ids,
                class_count,
                report_progress,
            )
        # An unmated probe has rank 0, and the best score of any identity.
        self._scores, self._ranks = result.scores, result.ranks
        self._identities, self._distances = len(gallery_set.classes), prepared_gallery.distances

    @property
    def identities(self) -> int:
        """The number of identities in the gallery, which is also the maximum rank."""
        return self._identities

    @property
    def counts(self) -> tuple[int, int]:
        """The number of mated probes and the number of unmated probes."""
        mated_count = int(np.count_nonzero(self._ranks))
        return mated_count, len(self._ranks) - mated_count

    def rank_rate(self, k: ArrayLike = 1) -> Any:
        """Compute the fraction of mated probes whose rank is at most ``k``.

        Parameters
        ----------
        k : int or sequence of int, default 1
            The maximum rank, at least 1.

        Returns
        -------
        float or numpy.ndarray
            The rate, or one rate per element if ``k`` is a sequence.

        Raises
        ------
        ValueError
            If a value of ``k`` is less than 1.
        """
        return compute_rank_rates(self._ranks, k)

    def at_fpir(self, x: ArrayLike) -> OperatingPoint:
        """Find the point with the highest TPR whose FPIR does not exceed ``x``.

        Parameters
        ----------
        x : float or sequence of float
            The maximum false positive identification rate (FPIR): the fraction of unmated probes
            whose best score is accepted.

        Returns
        -------
        OperatingPoint
            Its ``fpr`` is the FPIR, and its ``tpr`` is the fraction of mated probes that are
            accepted at rank 1. If ``x`` is a sequence, each field is an array.

        Raises
        ------
        ValueError
            If every probe is mated, or a value of ``x`` is not between 0 and 1.
        """
        mated_count, unmated_count = self.counts
        if not unmated_count:
            raise ValueError(
                f"all {mated_count} probes are mated, so there is no FPIR. "
                "Add probes whose labels are not in gallery_labels, or use rank_rate"
            )
        hit_scores = self._scores[self._ranks == 1]

        def find_points(rates: list[float]) -> list[Sequence[float]]:
            if not hit_scores.size:
                return [_core.REJECT_ALL_POINT] * len(rates)
            scores = _core.SortedScores.from_classes(hit_scores, self._scores[self._ranks == 0])
            points: list[Sequence[float]] = []
            for threshold, accepted_fraction, fpr, _ in map(scores.at_fpr, rates):
                accepted_count = round(accepted_fraction * len(hit_scores))
                fnr = (mated_count - accepted_count) / mated_count
                points.append((threshold, accepted_count / mated_count, fpr, fnr))
            return points

        return find_points_at_rates(x, find_points, self._distances)

    def __repr__(self) -> str:
        mated_count, unmated_count = self.counts
        return (
            f"<Identification of {mated_count:,} mated and {unmated_count:,} unmated probes "
            f"among {self._identities:,} identities>"
        )

    def __getstate__(self) -> dict[str, Any]:
        return {"format": FORMAT} | {slot[1:]: getattr(self, slot) for slot in self.__slots__}

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_format(state)
        for slot in self.__slots__:
            setattr(self, slot, state[slot[1:]])
