"""Trial lists that are long enough to be reordered by tile."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fisherkit as fk
from embedding_cases import make_scorer

TRIAL_COUNT = 40_000
FEATURE_COUNT = 323


def score_in_short_lists(score, enroll, test, i, j):
    """Lists of this length are scored in their own order."""
    parts = zip(np.array_split(i, 2), np.array_split(j, 2), strict=True)
    return np.concatenate([score(enroll, test, *part) for part in parts])


@pytest.mark.parametrize("name", ["cosine", "euclidean", "normalized cosine"])
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize("row_counts", [(1, 3), (40, 900), (900, 300)])
def test_scores_equal_those_of_short_lists(rng, name, dtype, row_counts, threads):
    enroll, test = (rng.normal(size=(count, FEATURE_COUNT)).astype(dtype) for count in row_counts)
    i, j = (rng.integers(0, count, TRIAL_COUNT) for count in row_counts)
    score = make_scorer(name, rng, enroll)[1]
    expected = score_in_short_lists(score, enroll, test, i, j)
    assert_array_equal(score(enroll, test, i, j), expected)
    order = np.argsort(i)
    assert_array_equal(score(enroll, test, i[order], j[order]), expected[order])


def test_rows_in_several_partitions(rng, instruction_set):
    test = rng.integers(-9, 9, (14_000, FEATURE_COUNT), np.int8)  # 18 MB as float32
    i, j = rng.integers(0, 20, TRIAL_COUNT), rng.integers(0, len(test), TRIAL_COUNT)
    differences = (test[i] - test[j]).astype(np.int16)
    expected = np.sqrt((differences**2).sum(axis=1))
    assert_array_equal(fk.euclidean_distances(test[:20], test, i, j), expected)


def test_first_invalid_trial_is_reported(rng, threads):
    X = rng.normal(size=(600, FEATURE_COUNT))
    X[[0, 1, 599], 2] = np.nan
    i, j = rng.integers(2, 599, (2, TRIAL_COUNT))
    assert np.isfinite(fk.cosine_scores(X, X, i, j)).all()
    j[[5, 30_000]] = 599, 1
    with pytest.raises(ValueError, match="test has NaN at row 599, column 2"):
        fk.cosine_scores(X, X, i, j)
