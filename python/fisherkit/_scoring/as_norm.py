"""Adaptive symmetric score normalization (AS-norm)."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .. import _core
from .._pickling import FORMAT, check_format
from .._validation.alignment import check_indexable
from .._validation.arguments import validate_count
from .._validation.arrays import Array
from .._validation.feature_names import FeatureNames, check_feature_order
from .plda import Plda, bind_enroll_counts
from .scorer import (
    PreparedEmbeddings,
    PrepareFunction,
    Scorer,
    check_features,
    compute_used_mask,
    get_prepare_function,
    track_scoring,
    validate_embedding_pair,
    validate_embeddings,
)
from .trials import compute_scores


class CohortStatistics(NamedTuple):
    """The result of `AsNorm.compute_cohort_statistics`.

    Attributes
    ----------
    means, standard_deviations : ndarray of float64, of shape (rows,)
        The mean and the population standard deviation of each row's ``top`` best cohort scores.
        With ``"euclidean"``, these scores are the smallest distances.
    """

    means: Array
    standard_deviations: Array


class _Cohort(NamedTuple):
    embeddings: PreparedEmbeddings
    cache: dict[Any, Any]  # the core's quantized copies, which point into `embeddings`


class AsNorm:
    """Normalize scores by the statistics of each embedding's scores against a cohort (AS-norm).

    A score ``s`` becomes ``((s - m_e) / d_e + (s - m_t) / d_t) / 2``, where ``m`` and ``d`` are the
    mean and the population standard deviation of the ``top`` best cohort scores of the enrollment
    and the test embedding. Every ``scorer`` parameter accepts the object, which is immutable and
    can be pickled.

    Parameters
    ----------
    cohort : array_like of shape (rows, columns)
        Embeddings of subjects who do not occur in the trials. The array is copied, and the first
        call also stores a low-precision copy that later calls reuse.
    top : int or None, default 300
        The number of cohort scores to use per embedding, at least 2. With None, or a value above
        the cohort size, the whole cohort is used (S-norm).
    scorer : {"cosine", "euclidean"} or Plda, default "cosine"
        The scorer to normalize. For normalized distances, lower is still better.

    Raises
    ------
    TypeError
        If ``scorer`` is itself an `AsNorm`.
    ValueError
        If ``cohort`` has fewer than 2 rows or a row that cannot be scored, or ``top`` is below 2.

    Examples
    --------
    >>> norm = fk.AsNorm([(1, 0), (0, 1), (-1, 0)], top=2)
    >>> norm.scores([(3, 4)], [(1, 0)], [0], [0]).round(3)
    array([-0.4])
    """

    __slots__ = ("_cohort", "_cohort_as_test", "_feature_names", "_scorer", "_top")

    def __init__(
        self, cohort: ArrayLike, top: int | None = 300, *, scorer: Scorer = "cosine"
    ) -> None:
        if isinstance(scorer, AsNorm):
            raise TypeError("scorer is already an AsNorm. Pass 'cosine', 'euclidean' or a Plda")
        prepare = get_prepare_function(scorer)
        embeddings = validate_embeddings(cohort, "cohort")
        check_features(scorer, embeddings)
        self._feature_names = embeddings.feature_names
        rows = np.array(embeddings.rows, order="C")
        if len(rows) < 2:
            raise ValueError(f"cohort must have at least 2 rows, but has {len(rows)}")
        self._top = len(rows) if top is None else min(validate_count(top, "top", 2), len(rows))
        self._scorer = scorer
        # With explicit indices, a Plda projects the cohort once instead of in every call.
        self._cohort = _Cohort(prepare(rows, "cohort", [np.arange(len(rows))]), {})
        _core.check_embeddings(self._cohort.embeddings)
        self._cohort_as_test: _Cohort | None = None  # computed on first use

    def scores(
        self,
        enroll: ArrayLike,
        test: ArrayLike,
        enroll_index: ArrayLike | None = None,
        test_index: ArrayLike | None = None,
        enroll_counts: ArrayLike | None = None,
    ) -> Array:
        """Compute the normalized scores of trials or, without indices, the whole score matrix.

        Parameters
        ----------
        enroll, test, enroll_index, test_index : array_like
            These are as for `cosine_scores`.
        enroll_counts : array_like of shape (enroll rows,), or a number, optional
            The number of samples averaged in each row of ``enroll``, as for `Plda.scores`. It
            applies to the row's cohort scores as well as to its trials. Each row of ``test`` and of
            the cohort counts as one sample. Only a `Plda` scorer takes counts.

        Returns
        -------
        ndarray of float64, of shape (trials,) or (enroll rows, test rows)
            The normalized score of each trial or, without indices, of each pair of rows.

        Raises
        ------
        TypeError
            If ``enroll_counts`` is boolean, or is given although the scorer is not a `Plda`.
        ValueError
            If a row that is used cannot be scored, or its ``top`` best cohort scores are equal up
            to rounding.

        Examples
        --------
        >>> plda = fk.Plda(mean=np.zeros(1), transform=np.eye(1), psi=np.array([3.0]))
        >>> norm = fk.AsNorm([[-1], [0], [1]], top=2, scorer=plda)
        >>> norm.scores([[2]], [[2]], enroll_counts=[10]).round(3)
        array([[2.512]])
        """
        if enroll_counts is None:
            return compute_scores(self, enroll, test, enroll_index, test_index)
        if not isinstance(self._scorer, Plda):
            raise TypeError(
                f"enroll_counts requires a Plda, but the scorer is {self._scorer!r}, whose scores "
                "do not depend on the counts. Omit enroll_counts"
            )
        enroll, (prepare_enroll, prepare_test) = bind_enroll_counts(
            self._scorer, enroll, enroll_counts
        )
        if self._cohort_as_test is None:
            self._cohort_as_test = _Cohort(
                prepare_test(self._cohort.embeddings.source, "cohort", None), {}
            )
        prepare_functions = (
            partial(self._prepare_with_statistics, prepare_enroll, self._cohort_as_test),
            partial(self._prepare_test, prepare_test),
        )
        return compute_scores(self, enroll, test, enroll_index, test_index, prepare_functions)

    def compute_cohort_statistics(self, X: ArrayLike) -> CohortStatistics:
        """Compute the mean and the standard deviation of each row's ``top`` best cohort scores.

        These are the values that normalize the row's scores. They also serve as quality measures
        in calibration. With a `Plda`, each row counts as one sample.

        Parameters
        ----------
        X : array_like of shape (rows, columns)
            The embeddings.

        Returns
        -------
        CohortStatistics
            The named tuple ``(means, standard_deviations)``, with one element per row in each.

        Raises
        ------
        ValueError
            If a row cannot be scored, or its ``top`` best cohort scores are equal up to rounding.

        Examples
        --------
        >>> norm = fk.AsNorm([(1, 0), (0, 1), (-1, 0)], top=2)
        >>> means, standard_deviations = norm.compute_cohort_statistics([(3, 4), (1, 0)])
        >>> means.round(3), standard_deviations.round(3)
        (array([0.7, 0.5]), array([0.1, 0.5]))
        """
        check_indexable(X, "X")
        embeddings = validate_embeddings(X, "X")
        check_features(self, embeddings)
        prepared = self._prepare_embeddings(embeddings.rows, "X", None)
        assert prepared.means is not None
        assert prepared.standard_deviations is not None
        means = 0 - prepared.means if prepared.distances else prepared.means
        return CohortStatistics(means, prepared.standard_deviations)

    def _check_feature_names(self, name: str, names: FeatureNames) -> None:
        check_feature_order(name, names, "cohort", self._feature_names)
        if not isinstance(self._scorer, str):
            self._scorer._check_feature_names(name, names)

    def _prepare_embeddings(
        self, rows: Array, name: str, used_indices: list[Array] | None, /
    ) -> PreparedEmbeddings:
        prepare = get_prepare_function(self._scorer)
        return self._prepare_with_statistics(prepare, self._cohort, rows, name, used_indices)

    def _prepare_with_statistics(
        self,
        prepare: PrepareFunction,
        cohort: _Cohort,
        rows: Array,
        name: str,
        used_indices: list[Array] | None,
    ) -> PreparedEmbeddings:
        validate_embedding_pair(rows, name, cohort.embeddings.source, "cohort", self._scorer)
        prepared = prepare(rows, name, used_indices)
        row_indices = np.flatnonzero(compute_used_mask(len(rows), used_indices))
        with track_scoring(name):
            statistics = _core.compute_cohort_statistics(
                prepared, row_indices, cohort.embeddings, self._top, cohort.cache
            )
        return prepared._replace(**statistics)

    def _prepare_test(
        self, prepare: PrepareFunction, rows: Array, name: str, used_indices: list[Array] | None
    ) -> PreparedEmbeddings:
        """A test row and a cohort row are both one sample, so their statistics need no counts."""
        symmetric = self._prepare_embeddings(rows, name, used_indices)
        return prepare(rows, name, used_indices)._replace(
            means=symmetric.means, standard_deviations=symmetric.standard_deviations
        )

    def __repr__(self) -> str:
        size = len(self._cohort.embeddings.rows)
        return f"<AsNorm by the top {self._top:,} of a cohort of {size:,}>"

    def __getstate__(self) -> dict[str, Any]:
        return {
            "format": FORMAT,
            "cohort": self._cohort.embeddings.source,
            "top": self._top,
            "scorer": self._scorer,
            "feature_names": self._feature_names,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_format(state)
        AsNorm.__init__(self, state["cohort"], state["top"], scorer=state["scorer"])
        self._feature_names = state.get("feature_names")  # absent before format 3
