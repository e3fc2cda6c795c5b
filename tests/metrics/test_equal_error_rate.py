import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fisherkit as fk
import reference
from fisherkit import _core

inf = np.inf


@pytest.mark.parametrize(
    ("negatives", "positives", "expected"),
    [
        ([1, 1, 1], [2, 2, 2], (0, 2)),
        ([2, 2, 2], [1, 1, 1], (1, 2)),
        ([1, 1, 1], [1, 1, 1], (1, 1)),
        ([1, 1, 1, 3], [2, 2, 0, 2], (0.25, 2)),
        ([0, 3], [1, 2, 4], (0.5, 2)),
        ([0, 1, 1, 3, 3], [2, 3, 3, 5], (0.4, 3)),
        ([0, 0, 0, 0], [0, 1, 1, 1], (0.25, 1)),
        ([-inf], [inf], (0, inf)),
        ([-0.0], [0.0], (1, 0)),
        ([], [], (0, 0)),
        ([], [3, 4], (0, 3)),
        ([3], [], (0, 4)),
        ([1e16], [], (0, 1e16 + 2)),
        (np.float32([2**30]), [], (0, 2**30 + 128)),
        ([1, inf], [], (0.5, inf)),
    ],
)
def test_known_results(negatives, positives, expected):
    result = fk.equal_error_rate(negatives, positives)
    assert (result.error, result.threshold) == expected
    assert all(type(value) is float for value in result)


tied_scores = st.lists(st.sampled_from([-inf, -1, -0.0, 0, 1, 2, 3, inf]), min_size=1, max_size=30)


@given(tied_scores, tied_scores)
def test_ties_match_reference(negatives, positives):
    assert fk.equal_error_rate(negatives, positives) == reference.compute_equal_error_rate(
        negatives, positives
    )


@pytest.mark.parametrize("size", [70, 513, 5000, 700_000])
def test_distributions_match_reference(rng, size, threads):
    for name, (negatives, positives) in reference.make_score_distributions(rng, size).items():
        assert fk.equal_error_rate(negatives, positives) == reference.compute_equal_error_rate(
            negatives, positives
        ), name


@pytest.mark.parametrize("shift", [-50, -0.5, 1e-9, 0.5, 50])
@pytest.mark.parametrize("capacity", [64, 10**6])
def test_selection_is_exact_with_biased_sample(rng, shift, capacity):
    for name, (negatives, positives) in reference.make_score_distributions(rng, 20_000).items():
        brackets = []

        def scan(low, high, _, shift=0.0, classes=(negatives, positives), brackets=brackets):
            brackets.append((low, high))
            summaries = [
                _core.summarize_chunk(scores + shift, bool(index), low, high, capacity)
                for index, scores in enumerate(classes)
            ]
            return pickle.loads(pickle.dumps(_core.merge_summaries(summaries)))

        result = _core.select_equal_error(scan(-inf, inf, capacity, shift), negatives.dtype, scan)
        assert result == reference.compute_equal_error_rate(negatives, positives), name
        assert len(brackets) < 30, name


@pytest.mark.parametrize("size", [1, 70, 200_000])
def test_empty_class(rng, size, threads):
    for name, (scores, _) in reference.make_score_distributions(rng, size).items():
        assert fk.equal_error_rate([], scores) == (0, scores.min()), name
        expected = np.mean(scores == inf), float(scores.max()) + 1
        if scores.max() > -inf:
            assert fk.equal_error_rate(scores, []) == expected, name


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_threshold_without_positives_survives_rounding(dtype):
    limits = np.finfo(dtype)
    # The spacing of the values is 1 below 2 / eps, 2 up to 4 / eps, and then 4.
    magnitudes = np.add.outer(np.array([2, 4]) / limits.eps, np.arange(-8, 9)).ravel()
    magnitudes = np.append(magnitudes, [0, limits.smallest_subnormal, 0.3, limits.max])
    for score in np.array([-inf, *magnitudes, *-magnitudes], dtype):
        with np.errstate(over="ignore"):
            expected = float(score) + 1
            if dtype(expected) == score:
                expected = float(np.nextafter(score, dtype(inf)))
        assert fk.equal_error_rate(np.array([score]), []) == (0, expected), score


@pytest.mark.parametrize("sizes", [(1, 1), (2, 3), (40, 7), (3000, 2999), (200_000, 9)])
def test_matches_dlib_without_ties(dlib, rng, sizes):
    for _ in range(10):
        negatives, positives = rng.normal(size=sizes[0]), rng.normal(1, 1, sizes[1])
        assert (
            fk.equal_error_rate(negatives, positives)
            == dlib.equal_error_rate(negatives, positives)[0]
        )


@pytest.mark.parametrize(
    ("negatives", "positives"),
    [([0, 1, 1, 3, 3], [2, 3, 3, 5]), ([0, 0, 0, 0], [0, 1, 1, 1]), ([1e16], [])],
)
def test_error_matches_threshold_unlike_dlib(dlib, negatives, positives):
    def compute_max_error(threshold):
        fnr = np.sum(np.less(positives, threshold)) / max(len(positives), 1)
        return max(fnr, np.mean(np.greater_equal(negatives, threshold)))

    actual, dlib_result = (
        fk.equal_error_rate(negatives, positives),
        dlib.equal_error_rate(negatives, positives)[0],
    )
    assert actual.error == compute_max_error(actual.threshold)
    assert dlib_result[0] != compute_max_error(dlib_result[1])


@pytest.mark.parametrize("size", [3, 400_000])
def test_nan_error_has_index(rng, size, threads):
    scores = rng.normal(size=size)
    scores_with_nan = scores.copy()
    scores_with_nan[-2:] = np.nan
    with pytest.raises(ValueError, match=f"high_vals has NaN at index {size - 2}"):
        fk.equal_error_rate(scores, scores_with_nan)
    with pytest.raises(ValueError, match=f"low_vals has NaN at index {size - 2}"):
        fk.equal_error_rate(scores_with_nan, [])
    with pytest.raises(ValueError, match=f"high_vals has NaN at index {size - 2}"):
        fk.equal_error_rate([], scores_with_nan)
