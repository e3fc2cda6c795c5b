import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_limits

import fisherkit as fk
from embedding_cases import score_all_trials
from plda_reference import compute_joint_score, compute_score_matrix, make_speakers


@pytest.fixture(params=[False, True], ids=["unnormalized", "normalized"])
def plda(request, rng):
    return fk.compute_plda(*make_speakers(rng, [5] * 90, 27))._replace(
        normalize_length=request.param
    )


@pytest.mark.parametrize("count", [1, 4])
def test_score_matches_joint_density_ratio(rng, count):
    X, y = make_speakers(rng, [5] * 40)
    plda = fk.compute_plda(X, y)
    actual = plda.scores([X[:count].mean(0)], X[10:15], enroll_counts=count if count > 1 else None)
    assert_allclose(actual[0], [compute_joint_score(plda, X[:count], row) for row in X[10:15]])


@pytest.mark.parametrize("counts", [None, "integer", "fractional"])
def test_trials_and_matrix_match_reference(plda, rng, counts, instruction_set):
    enroll, test = rng.normal(3, 2, (300, 27)), rng.normal(3, 2, (40, 27))
    enroll_counts = {
        "integer": rng.integers(1, 9, 300),
        "fractional": rng.lognormal(0, 4, 300),
    }.get(counts)
    expected = compute_score_matrix(
        plda, enroll, test, 1 if enroll_counts is None else enroll_counts
    )
    assert_allclose(plda.scores(enroll, test, enroll_counts=enroll_counts), expected, atol=1e-10)
    assert_allclose(
        score_all_trials(plda.scores, enroll, test, enroll_counts=enroll_counts),
        expected,
        atol=1e-10,
    )


@pytest.mark.parametrize("use_counts", [False, True])
def test_score_is_reproducible(plda, rng, use_counts):
    X = rng.normal(3, 2, (9001, 27)).astype(np.float16)
    i, j = rng.integers(0, len(X), (2, 9000))
    counts = rng.integers(1, 9, len(X))

    def compute_scores(rows, i, j, counts=counts):
        return plda.scores(rows, rows, i, j, counts if use_counts else None)

    with threadpool_limits(1):
        expected = compute_scores(X, i, j)
    with threadpool_limits(5):
        for converted in (
            X.astype("f4"),
            X.astype(">f8"),
            X.astype("f8", "F"),
            X.repeat(2, 1)[:, ::2],
        ):
            assert_array_equal(compute_scores(converted, i, j), expected)
    order = rng.permutation(len(X))
    inverse_order = np.argsort(order)
    assert_array_equal(
        compute_scores(X[order], inverse_order[i], inverse_order[j], counts[order]), expected
    )
    for trial in range(20):
        pair = [i[trial], j[trial]]
        assert compute_scores(X[pair], [0], [1], counts[pair]) == expected[trial]
    if not use_counts:
        assert_array_equal(compute_scores(X, j, i), expected)


def test_instruction_sets_are_bit_identical(rng, instruction_set):
    plda = fk.Plda(rng.normal(size=27), rng.normal(size=(13, 27)), rng.random(13), True)
    X = rng.normal(size=(50, 27))
    actual = score_all_trials(plda.scores, X, X)
    fk._core.use_instruction_set(fk._core.instruction_sets()[0])
    assert_array_equal(score_all_trials(plda.scores, X, X), actual)


@pytest.mark.parametrize("counts", [None, [2, 0, 1]])
def test_only_used_rows_are_validated(plda, rng, counts):
    X = rng.normal(size=(3, 27))
    expected = plda.scores(X, X, [0], [2], counts)
    X[1, 5] = np.nan
    assert plda.scores(X, X, [0], [2], counts) == expected
    with pytest.raises(ValueError, match="test has NaN at row 1, column 5"):
        plda.scores(X, X, [0], [1], counts)


def test_extreme_magnitudes(plda, rng):
    plda = plda._replace(mean=np.zeros(27))
    X = rng.normal(size=(2, 27))
    if plda.normalize_length:
        assert_allclose(plda.scores(X * 1e200, X * 1e-200), plda.scores(X, X))
        with pytest.raises(ValueError, match="row 1 of test equals the mean of the Plda"):
            plda.scores(X, X * [[1], [0]])
    else:
        with pytest.raises(ValueError, match="row 1 of enroll overflows float64"):
            plda.scores(X * [[1], [1e200]], X)


@pytest.mark.parametrize("top", [20, None])
def test_as_norm_matches_reference(plda, rng, top):
    enroll, test, cohort = (rng.normal(3, 2, (rows, 27)) for rows in (30, 50, 400))

    def compute_cohort_moments(rows):
        top_scores = -np.sort(-compute_score_matrix(plda, rows, cohort))[:, :top]
        return top_scores.mean(1), top_scores.std(1)

    raw = compute_score_matrix(plda, enroll, test)
    (enroll_mean, enroll_deviation), (test_mean, test_deviation) = (
        compute_cohort_moments(enroll),
        compute_cohort_moments(test),
    )
    expected = (
        ((raw.T - enroll_mean) / enroll_deviation).T + (raw - test_mean) / test_deviation
    ) / 2
    norm = fk.AsNorm(cohort, top, scorer=plda)
    assert_allclose(norm.scores(enroll, test), expected, atol=1e-9)
    assert_allclose(score_all_trials(norm.scores, enroll, test), expected, atol=1e-9)


@pytest.mark.parametrize("use_as_norm", [False, True])
def test_pairs_and_search_match_trials(rng, use_as_norm):
    X, y = make_speakers(rng, [4] * 150, 12)
    scorer = fk.compute_plda(X, y)
    if use_as_norm:
        scorer = fk.AsNorm(X[:200], 50, scorer=scorer)
    X, y = X[200:], y[200:]
    trials = score_all_trials(scorer.scores, X, X)

    i, j = np.triu_indices(len(X), 1)
    expected = fk.Scores.from_labels(y[i] == y[j], trials[i, j])
    assert fk.pairwise_equal_error_rate(X, y, scorer=scorer) == expected.equal_error_rate()
    assert fk.Pairs(X, y, scorer=scorer).at_fpr(1e-3) == expected.at_fpr(1e-3)

    scores, indices = fk.search(X, X, 5, scorer=scorer)
    assert_array_equal(indices, np.argsort(-trials, kind="stable")[:, :5])
    assert_array_equal(scores, np.take_along_axis(trials, indices, 1))


def test_zero_psi_gives_zero_scores():
    plda = fk.Plda([0, 0], np.eye(2), [0, 0])
    assert plda.scores([[1, 2]], [[3, 4]]) == plda.scores([[1, 2]], [[3, 4]], enroll_counts=3) == 0


@pytest.mark.parametrize(
    ("changes", "counts", "message"),
    [
        ({"psi": [1, -1]}, None, "psi has a negative variance at index 1"),
        ({"psi": [1]}, None, r"transform must have shape \(len\(psi\)"),
        ({"mean": [0, np.nan]}, None, "mean has nan at index 1"),
        ({"mean": [0], "transform": [[1], [1]]}, None, "enroll has 2 columns, but the Plda has 1"),
        ({}, [1, 0], "enroll_counts must be finite and positive, but has 0 at index 1"),
        ({}, [np.nan, 1], "enroll_counts .* nan at index 0"),
        ({}, [1], "lengths differ"),
        ({}, pd.Series([1, 2])[::-1], "same index"),
    ],
)
def test_invalid_arguments(changes, counts, message):
    plda = fk.Plda([0, 0], np.eye(2), [2, 1])._replace(**changes)
    with pytest.raises(ValueError, match=message):
        plda.scores(pd.DataFrame(np.eye(2)), np.eye(2), enroll_counts=counts)
