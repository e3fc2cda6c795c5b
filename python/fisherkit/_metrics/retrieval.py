"""Retrieval metrics: mAP, MAP@R, R-precision and CMC over the samples of a gallery."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import _core
from .._pickling import FORMAT, check_format
from .._scoring.scorer import Scorer, get_prepare_function, track_scoring
from .._validation.alignment import check_indexable
from .._validation.arrays import Array
from .labeled_embeddings import validate_labeled_sets
from .rank_rates import compute_rank_rates


class Retrieval:
    """The retrieval metrics that `evaluate_retrieval` returns.

    The positives of a probe are the gallery samples with its label, except those with its source
    ID. With R positives, the i-th best has rank ``r_i``: i plus the number of negatives that score
    at least as well. A tie therefore ranks the negative first. Each metric is a mean over the
    probes that have a positive.

    The object stores two numbers per probe, is immutable, and can be pickled. `plot.cmc` draws it.

    Examples
    --------
    >>> retrieval = fk.evaluate_retrieval([[0], [1], [3], [9]], list("abab"), scorer="euclidean")
    >>> retrieval.average_precisions.round(2)
    array([0.5 , 0.33, 0.5 , 0.5 ])
    >>> retrieval.rank_rate([1, 2, 3])
    array([0.  , 0.75, 1.  ])
    """

    # Without the underscore, these are the keys of the pickled state, so they must not change.
    __slots__ = ("_average_precisions", "_map_at_r", "_max_rank", "_r_precision", "_ranks")
    _average_precisions: Array
    _map_at_r: float
    _max_rank: int  # where `plot.cmc` ends
    _r_precision: float
    _ranks: Array  # r_1 of each probe, or 0 if it is skipped

    def __init__(self, *_: object, **__: object) -> None:
        raise TypeError("Retrieval cannot be constructed directly: call evaluate_retrieval")

    @property
    def mean_average_precision(self) -> float:
        """The mean average precision (mAP): the mean of ``sum(i / r_i) / R``."""
        return float(self._average_precisions[self._ranks > 0].mean())

    @property
    def map_at_r(self) -> float:
        """MAP@R: like `mean_average_precision`, but the sum has only the terms with r_i <= R."""
        return self._map_at_r

    @property
    def r_precision(self) -> float:
        """The mean fraction of a probe's R positives that have a rank of at most R."""
        return self._r_precision

    @property
    def average_precisions(self) -> Array:
        """A read-only array of each probe's average precision, which is NaN if it is skipped."""
        values = self._average_precisions.view()
        values.flags.writeable = False
        return values

    @property
    def counts(self) -> tuple[int, int]:
        """The number of evaluated probes, and the number skipped because they have no positive."""
        evaluated_count = int(np.count_nonzero(self._ranks))
        return evaluated_count, len(self._ranks) - evaluated_count

    def rank_rate(self, k: ArrayLike = 1) -> Any:
        """Compute the fraction of probes that have a positive among their first ``k`` results.

        This is the CMC at rank k, which metric learning calls Recall@k.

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

    def __repr__(self) -> str:
        evaluated_count, skipped_count = self.counts
        return (
            f"<Retrieval of {evaluated_count:,} probes ({skipped_count:,} skipped): "
            f"mAP {self.mean_average_precision:.4f}, rank 1 {self.rank_rate():.4f}>"
        )

    def __getstate__(self) -> dict[str, Any]:
        return {"format": FORMAT} | {slot[1:]: getattr(self, slot) for slot in self.__slots__}

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_format(state)
        for slot in self.__slots__:
            setattr(self, slot, state[slot[1:]])


def evaluate_retrieval(
    gallery: ArrayLike,
    gallery_labels: ArrayLike,
    probes: ArrayLike | None = None,
    probe_labels: ArrayLike | None = None,
    *,
    gallery_source_ids: ArrayLike | None = None,
    probe_source_ids: ArrayLike | None = None,
    scorer: Scorer = "cosine",
    progress: bool = False,
) -> Retrieval:
    """Rank the gallery samples for each probe, and compute mAP, MAP@R, R-precision and the CMC.

    The ranks are exactly those of the float64 trial scores. The score matrix is never stored, so
    the memory is linear in the number of rows. `Identification` ranks identities instead.

    Parameters
    ----------
    gallery : array_like of shape (gallery_rows, columns)
        The embeddings to retrieve.
    gallery_labels : array_like of shape (gallery_rows,)
        The identity or class of each gallery row.
    probes : array_like of shape (probe_rows, columns), optional
        The queries. By default, each gallery row is a probe against the other rows.
    probe_labels : array_like of shape (probe_rows,), optional
        The identity or class of each probe. It is required with ``probes``.
    gallery_source_ids, probe_source_ids : array_like, optional
        The camera, video or recording of each row. A gallery row with both the label and the source
        ID of a probe is left out of that probe's ranking. With ``probes``, pass both or neither.
    scorer : {"cosine", "euclidean"}, Plda or AsNorm, default "cosine"
        The scoring function.
    progress : bool, default False
        Whether to show a tqdm progress bar.

    Returns
    -------
    Retrieval
        The metrics. Probes without a positive are skipped, and `Retrieval.counts` has their number.

    Raises
    ------
    ValueError
        If a row cannot be scored, no probe has a positive, or ``probes`` has the same rows and
        labels as ``gallery``.
    TypeError
        If only one of ``probes`` and ``probe_labels`` is given, or only one set has source IDs.

    Examples
    --------
    >>> gallery, labels = [(1, 0), (4, 3), (0, 1)], ["ann", "bo", "ann"]
    >>> retrieval = fk.evaluate_retrieval(gallery, labels, [(5, 1)], ["ann"])
    >>> round(retrieval.mean_average_precision, 3)  # the positives have ranks 1 and 3
    0.833
    >>> retrieval.map_at_r, retrieval.rank_rate(1)
    (0.5, 1.0)
    """
    prepare = get_prepare_function(scorer)
    # `average_precisions` has one element per probe, so the probes need a fixed row order.
    if probes is None:
        check_indexable(gallery, "gallery")
    check_indexable(probes, "probes")
    sets = validate_labeled_sets(
        scorer,
        {
            "gallery": gallery,
            "gallery_labels": gallery_labels,
            "gallery_source_ids": gallery_source_ids,
        },
        {"probes": probes, "probe_labels": probe_labels, "probe_source_ids": probe_source_ids},
        "To evaluate one set, call evaluate_retrieval(gallery, gallery_labels) without probes",
    )
    gallery_set, probe_set, class_count = sets
    if not sets.has_shared_class:
        raise ValueError(
            f"all {class_count} values of gallery_labels are distinct, so no probe has a positive. "
            "At least two rows must have the same label"
            if probe_set is None
            else "no label of probe_labels is in gallery_labels, so no probe has a positive. "
            "Label each identity in the same way in both"
        )

    if len(gallery_set.classes) == 1:
        raise ValueError(
            f"every value of gallery_labels is {gallery_set.classes[0]}, so no probe has both a "
            "positive and a negative. The gallery must contain at least two classes"
        )

    prepared_gallery = prepare(gallery_set.rows, "gallery", None)
    prepared_probes = None if probe_set is None else prepare(probe_set.rows, "probes", None)
    names = "gallery" if probe_set is None else "gallery and probes"
    with track_scoring(names, "retrieval" if progress else None) as report_progress:
        metrics = _core.compute_probe_metrics(
            gallery=prepared_gallery,
            gallery_class_ids=gallery_set.class_ids,
            gallery_source_ids=gallery_set.source_ids,
            probes=prepared_probes,
            probe_class_ids=None if probe_set is None else probe_set.class_ids,
            probe_source_ids=None if probe_set is None else probe_set.source_ids,
            class_count=class_count,
            progress=report_progress,
        )
    is_evaluated = metrics["first_rank"] > 0
    if not is_evaluated.any():
        raise ValueError(
            "every gallery row with a probe's label also has its source ID, so no probe has a "
            "positive. Check gallery_source_ids, or omit the source IDs to keep these pairs"
        )

    retrieval = Retrieval.__new__(Retrieval)
    retrieval._average_precisions = np.where(is_evaluated, metrics["average_precision"], np.nan)
    retrieval._map_at_r = float(metrics["average_precision_at_r"][is_evaluated].mean())
    retrieval._r_precision = float(metrics["r_precision"][is_evaluated].mean())
    retrieval._ranks = metrics["first_rank"]
    retrieval._max_rank = len(gallery_set.rows) - (probe_set is None)
    return retrieval
