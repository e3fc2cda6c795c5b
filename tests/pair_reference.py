"""Brute-force references for `Pairs`."""

from typing import NamedTuple

import numpy as np
from numpy.testing import assert_array_equal

import fisherkit as fk

RATES = [0, 1e-4, 0.003, 0.1, 0.5, 0.999, 1]


class ListedTrials(NamedTuple):
    """Every trial, in order of index and then of test index."""

    indices: np.ndarray
    test_indices: np.ndarray
    scores: np.ndarray
    is_positive: np.ndarray
    distances: bool

    def to_scores(self):
        return fk.Scores.from_labels(self.is_positive, self.scores, distances=self.distances)

    def list_errors(self, is_positive, threshold, limit):
        sign = -1 if self.distances else 1
        is_listed = self.is_positive == is_positive
        if threshold is not None:
            is_listed &= (sign * self.scores >= sign * threshold) != is_positive
        (rows,) = np.nonzero(is_listed)
        order = np.argsort((sign if is_positive else -sign) * self.scores[rows], kind="stable")
        return [column[rows[order[:limit]]] for column in self[:3]]


def list_trials(
    score, X, y, test=None, test_labels=None, source_ids=None, test_source_ids=None, distances=False
):
    if test is None:
        test, test_labels, test_source_ids = X, y, source_ids
        i, j = np.triu_indices(len(X), 1)
    else:
        i, j = np.indices((len(X), len(test))).reshape(2, -1)
    if source_ids is not None:
        is_trial = (y[i] != test_labels[j]) | (source_ids[i] != test_source_ids[j])
        i, j = i[is_trial], j[is_trial]
    return ListedTrials(i, j, score(X, test, i, j), y[i] == test_labels[j], distances)


def assert_same_errors(pairs, trials, limits=(1, 40, 5000, None)):
    methods = {False: pairs.find_false_matches, True: pairs.find_false_non_matches}
    for is_positive, find_errors in methods.items():
        tied_threshold = np.quantile(
            trials.scores[trials.is_positive == is_positive], 0.6, method="lower"
        )
        for threshold in (None, tied_threshold):
            for limit in limits:
                expected = trials.list_errors(is_positive, threshold, limit)
                for columns in zip(find_errors(threshold, limit=limit), expected, strict=True):
                    assert_array_equal(*columns, strict=True)


def assert_same_results(pairs, scores):
    assert pairs.counts == scores.counts
    for method in ("threshold", "interpolated", "kaldi", "asvspoof"):
        assert pairs.equal_error_rate(method) == scores.equal_error_rate(method)
    tied_thresholds = [
        *scores.positives[[0, -1]],
        *np.quantile(scores.negatives, RATES, method="lower"),
    ]
    for thresholds in (tied_thresholds[4], [*tied_thresholds, 0, np.inf, -np.inf]):
        assert_array_equal(pairs.at_threshold(thresholds), scores.at_threshold(thresholds))
    for _ in ("uncached", "cached curve"):
        assert_array_equal(pairs.at_fpr(RATES), scores.at_fpr(RATES))
        assert_array_equal(pairs.at_fnr(RATES), scores.at_fnr(RATES))
        assert_array_equal(pairs.roc_curve(), scores.roc_curve())
    assert_array_equal(pairs.roc_curve(20), scores.roc_curve(20))
    assert pairs.equal_error_rate("rocch") == scores.equal_error_rate("rocch")
    assert (pairs.auc(), pairs.auc(0.01)) == (scores.auc(), scores.auc(0.01))
    assert pairs.min_dcf(0.05, 2) == scores.min_dcf(0.05, 2)
