"""Lists of misclassified pairs."""

import math
import sys
from typing import NamedTuple

import numpy as np

from .. import _core
from .._validation.arguments import validate_count, validate_number
from .._validation.arrays import Array
from .operating_points import negate_if_distance
from .pair_storage import PairStorage


class PairList(NamedTuple):
    """Pairs of rows and their scores, worst first, with ties in order of index and test index.

    Attributes
    ----------
    indices : ndarray of int64, of shape (pairs,)
        The row of each pair in ``embeddings``.
    test_indices : ndarray of int64, of shape (pairs,)
        The row of each pair in ``test``. Without ``test``, it is the later row in ``embeddings``.
    scores : ndarray of float64, of shape (pairs,)
        The score or distance of each pair.
    """

    indices: Array
    test_indices: Array
    scores: Array


class PairErrorLists(PairStorage):
    __slots__ = ()

    def find_false_matches(
        self, threshold: float | None = None, *, limit: int | None = 1000
    ) -> PairList:
        """List the negative pairs that ``threshold`` accepts, most similar first.

        Parameters
        ----------
        threshold : float, optional
            It accepts the scores at or above it, or the distances at or below it. By default, any
            negative pair may be listed.
        limit : int or None, default 1000
            The maximum number of pairs, or None for all.

        Returns
        -------
        PairList
            The row indices and the score of each pair.

        Raises
        ------
        MemoryError
            If the list cannot fit in memory. This is detected before the pairs are collected.

        Examples
        --------
        >>> pairs = fk.Pairs([[0], [5], [1], [7]], ["a", "a", "b", "b"], scorer="euclidean")
        >>> pairs.find_false_matches(limit=2)
        PairList(indices=array([0, 1]), test_indices=array([2, 3]), scores=array([1., 2.]))
        """
        return self._list_errors(False, threshold, limit)

    def find_false_non_matches(
        self, threshold: float | None = None, *, limit: int | None = 1000
    ) -> PairList:
        """List the positive pairs that ``threshold`` rejects, least similar first.

        Parameters
        ----------
        threshold : float, optional
            It rejects the scores below it, or the distances above it. By default, any positive pair
            may be listed.
        limit : int or None, default 1000
            The maximum number of pairs, or None for all.

        Returns
        -------
        PairList
            The row indices and the score of each pair.

        Raises
        ------
        MemoryError
            If the list cannot fit in memory. This is detected before the pairs are collected.

        Examples
        --------
        >>> pairs = fk.Pairs([[0], [5], [1], [7]], ["a", "a", "b", "b"], scorer="euclidean")
        >>> pairs.find_false_non_matches(5)
        PairList(indices=array([2]), test_indices=array([3]), scores=array([6.]))
        """
        return self._list_errors(True, threshold, limit)

    def _list_errors(
        self, is_positive: bool, threshold: float | None, limit: int | None
    ) -> PairList:
        max_count = sys.maxsize if limit is None else validate_count(limit, "limit", 0)
        if threshold is None:
            cutoff = math.inf if is_positive else -math.inf
        else:
            cutoff = negate_if_distance(validate_number(threshold, "threshold"), self.distances)
        packed = self._run_passes(_core.list_errors, is_positive, cutoff, max_count)
        score_bits, indices, test_indices = (column.copy() for column in packed.T)
        scores = negate_if_distance(score_bits.view(np.float64), self.distances)
        return PairList(indices, test_indices, scores)
