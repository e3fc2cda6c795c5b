"""The ROC curve of all pairs when negative scores equal positive ones."""

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

import fisherkit as fk


@pytest.mark.parametrize("tie_count", [4095, 4096, 4097, 20_000])
def test_tie_count_bit_field_overflow(tie_count):
    test = np.r_[1, 3, np.ones(tie_count), 0, 2, 2, 3, 4][:, None]
    is_positive = np.arange(len(test)) < 2
    pairs = fk.Pairs([[0]], [True], test=test, test_labels=is_positive, scorer="euclidean")
    expected = fk.Scores.from_labels(is_positive, test[:, 0], distances=True)
    np.testing.assert_array_equal(pairs.roc_curve(), expected.roc_curve())
    assert pairs.auc() == expected.auc()


@pytest.mark.parametrize("thread_count", [1, 5])
def test_histogram_with_more_entries_than_positives(rng, thread_count):
    # Each of the 100,000 positives ties with a negative, and most bins also contain negatives.
    X, labels = rng.normal(size=(1000, 4)), np.arange(1000) % 10
    test, test_labels = np.tile(rng.normal(size=(1000, 4)), (2, 1)), np.r_[labels, labels + 10]
    with threadpool_limits(thread_count):
        pairs = fk.Pairs(X, labels, test=test, test_labels=test_labels)
        curve = pairs.roc_curve()
    rows, columns = np.indices((1000, 2000)).reshape(2, -1)
    expected = fk.Scores.from_labels(
        labels[rows] == test_labels[columns], fk.cosine_scores(X, test, rows, columns)
    )
    np.testing.assert_array_equal(curve, expected.roc_curve())
    assert pairs.auc() == pytest.approx(expected.auc(), abs=1e-14)
