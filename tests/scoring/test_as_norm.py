import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fisherkit as fk
from embedding_cases import (
    EMBEDDING_CASES,
    TRIAL_SCORERS,
    make_embeddings,
    make_scorer,
    score_all_trials,
)
from fisherkit import _core


def compute_reference_scores(score, enroll, test, cohort, top, sign=1):
    def standardize(scores, rows):
        top_scores = (
            sign * np.sort(sign * score_all_trials(score, rows, cohort), axis=1)[:, ::-1][:, :top]
        )
        return (scores - top_scores.mean(1, keepdims=True)) / top_scores.std(1, keepdims=True)

    scores = score_all_trials(score, enroll, test)
    return (standardize(scores, enroll) + standardize(scores.T, test).T) / 2


@pytest.mark.parametrize("name", ["cosine", "euclidean", "plda"])
@pytest.mark.parametrize(("dtype", "tolerance"), [("f4", 1e-3), ("f8", 1e-10)])
@pytest.mark.parametrize(
    ("cohort_size", "top"),
    [(40, 5), (39, 5), (511, 30), (512, 30), (1500, 300), (700, None), (70, 900)],
)
def test_scores_match_reference(rng, name, dtype, tolerance, cohort_size, top):
    X = make_embeddings(rng, cohort_size + 130, 20, 50)[0].astype(dtype)
    enroll, test, cohort = X[:110], X[110:140], X[130:]  # some test rows are in the cohort
    scorer, score = make_scorer(name, rng, X)
    norm = fk.AsNorm(cohort, top, scorer=scorer)
    expected = compute_reference_scores(
        score, enroll, test, cohort, top, -1 if name == "euclidean" else 1
    )
    assert_allclose(score_all_trials(norm.scores, enroll, test), expected, atol=tolerance)
    assert_allclose(norm.scores(enroll, test), expected, atol=tolerance)


@pytest.mark.parametrize("kind", ["far from zero", "near-duplicates", "binary codes", "float16"])
def test_ill_conditioned_rows(rng, kind, instruction_set):
    X = EMBEDDING_CASES[kind](rng, make_embeddings(rng, 700, 40, 50)[0])
    norm = fk.AsNorm(X[50:], 100, scorer="euclidean")
    expected = compute_reference_scores(fk.euclidean_distances, X[:20], X[20:50], X[50:], 100, -1)
    assert_allclose(score_all_trials(norm.scores, X[:20], X[20:50]), expected, rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize("name", ["cosine", "euclidean", "plda"])
def test_cohort_statistics_match_reference(rng, name):
    X, cohort = np.split(make_embeddings(rng, 700, 20, 50)[0], [40])
    scorer, score = make_scorer(name, rng, X)
    sorted_scores = np.sort(score_all_trials(score, X, cohort), axis=1)
    top_scores = sorted_scores[:, :30] if name == "euclidean" else sorted_scores[:, -30:]
    statistics = fk.AsNorm(cohort, 30, scorer=scorer).compute_cohort_statistics(X)
    assert_allclose(statistics.means, top_scores.mean(1), rtol=1e-12)
    assert_allclose(statistics.standard_deviations, top_scores.std(1), rtol=1e-10)


def test_cohort_statistics_validate_input(rng):
    frame = pd.DataFrame(rng.normal(size=(9, 3)), columns=list("abc"))
    norm = fk.AsNorm(frame, 4)
    assert_array_equal(norm.compute_cohort_statistics(frame[:0]), np.empty((2, 0)))
    with pytest.raises(ValueError, match="order"):
        norm.compute_cohort_statistics(frame[list("bac")])
    with pytest.raises(ValueError, match="X has 2 columns, but cohort has 3"):
        norm.compute_cohort_statistics(np.eye(2))
    with pytest.raises(ValueError, match="X has NaN at row 1, column 2"):
        norm.compute_cohort_statistics([[1, 2, 3], [1, 2, np.nan]])


@pytest.mark.parametrize("normalize_length", [False, True])
@pytest.mark.parametrize("top", [20, None])
def test_enroll_counts_match_reference(rng, normalize_length, top):
    X, cohort = np.split(make_embeddings(rng, 640, 12, 50)[0], [40])
    plda = make_scorer("plda", rng, X)[0]._replace(normalize_length=normalize_length)
    counts = rng.integers(1, 9, len(X))
    scores = plda.scores(X, X, enroll_counts=counts)
    enroll_top = -np.sort(-plda.scores(X, cohort, enroll_counts=counts), axis=1)[:, :top]
    test_top = -np.sort(-plda.scores(cohort, X), axis=0)[:top]
    expected = (scores - enroll_top.mean(1)[:, None]) / enroll_top.std(1)[:, None] / 2
    expected += (scores - test_top.mean(0)) / test_top.std(0) / 2
    norm = fk.AsNorm(cohort, top, scorer=plda)
    assert_allclose(norm.scores(X, X, enroll_counts=counts), expected, atol=1e-9)
    assert_allclose(score_all_trials(norm.scores, X, X, enroll_counts=counts), expected, atol=1e-9)
    assert_allclose(norm.scores(X, X, enroll_counts=1), norm.scores(X, X), atol=1e-9)


def test_invalid_enroll_counts():
    rows = np.array([[1.0], [2.0], [4.0]])
    plda = fk.Plda(np.zeros(1), np.eye(1), np.ones(1))
    for scorer in (plda, fk.AsNorm(rows, scorer=plda)):
        for counts in (True, np.True_, [True] * 3):
            with pytest.raises(TypeError, match=r"enroll_counts must hold numbers, not .*boolean"):
                scorer.scores(rows, rows, enroll_counts=counts)
        with pytest.raises(ValueError, match="enroll_counts has 2, but enroll has 3"):
            scorer.scores(rows, rows, enroll_counts=[1, 2])
    with pytest.raises(TypeError, match="requires a Plda, but the scorer is 'cosine'"):
        fk.AsNorm(rows).scores(rows, rows, enroll_counts=2)


@pytest.mark.parametrize("scorer", TRIAL_SCORERS)
@pytest.mark.parametrize("kind", EMBEDDING_CASES)
def test_filter_keeps_every_top_score(rng, kind, scorer, instruction_set):
    X = EMBEDDING_CASES[kind](rng, make_embeddings(rng, 100 if kind == "tiny" else 1020, 70, 40)[0])
    X, cohort = X[:20], X[20:]
    sign = -1 if scorer == "euclidean" else 1
    sorted_scores = np.sort(sign * score_all_trials(TRIAL_SCORERS[scorer], X, cohort), axis=1)
    for top in (len(cohort) // 12, len(cohort) // 2):
        top_scores = sorted_scores[:, -top:]
        norm = fk.AsNorm(cohort, top, scorer=scorer)
        scale = np.ptp(top_scores, axis=1)
        is_valid = scale > 1e-10 * np.abs(top_scores[:, 0])
        means, deviations = norm.compute_cohort_statistics(X[is_valid])
        scaled = top_scores[is_valid] / scale[is_valid, None]
        tolerance = 1e-5 if X.itemsize < 8 else 1e-12
        assert_allclose(sign * means / scale[is_valid], scaled.mean(1), tolerance, tolerance)
        assert_allclose(deviations / scale[is_valid], scaled.std(1), rtol=0, atol=1e-5)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_highest_upper_bounds_are_not_the_top_scores(rng, dtype, instruction_set):
    """Rows far from the cohort's center have wide bounds, which misplace the first threshold."""
    row = rng.normal(size=(1, 128)).astype(dtype)
    cohort = 0.01 * rng.normal(size=(1200, 128)).astype(dtype)
    cohort[1::15] += 2.005 * row
    distances = np.sort(score_all_trials(fk.euclidean_distances, row, cohort))[0, :20]
    statistics = fk.AsNorm(cohort, 20, scorer="euclidean").compute_cohort_statistics(row)
    assert_allclose(np.ravel(statistics), [distances.mean(), distances.std()], atol=1e-5)


def test_one_cohort_serves_every_dtype_and_instruction_set(rng):
    X, cohort = np.split(rng.normal(size=(1030, 200)).astype("f4"), [30])
    norm = fk.AsNorm(cohort, 50)
    try:
        for name in _core.instruction_sets():
            _core.use_instruction_set(name)
            for rows in (X, X.astype("f8")):
                expected = fk.AsNorm(cohort, 50).compute_cohort_statistics(rows)
                assert_array_equal(norm.compute_cohort_statistics(rows), expected)
    finally:
        _core.use_instruction_set(_core.instruction_sets()[-1])


def test_score_is_independent_of_batch(rng, threads):
    X = rng.normal(size=(1400, 50)).astype("f4")
    norm = fk.AsNorm(X[400:], 50)
    i, j = rng.integers(0, 400, (2, 400))
    batch_scores = norm.scores(X, X, i, j)
    for trial in range(0, 400, 40):
        assert norm.scores(X[[j[trial]]], X[[i[trial]]], [0], [0]) == batch_scores[trial]
    assert_array_equal(pickle.loads(pickle.dumps(norm)).scores(X, X, i, j), batch_scores)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_only_used_rows_are_validated(dtype):
    norm = fk.AsNorm(np.array([[1, 0, 0], [0, 1, 0], [-1, 0, 0]], dtype), 2)
    rows = np.array([[np.nan, 0, 0], [3, 4, 0], [0, 0, 1], [0, 0, 0], [1, 0, 0]], dtype)
    assert norm.scores(rows, rows, [1], [4]) == pytest.approx(-0.4, abs=1e-5)
    with pytest.raises(ValueError, match="scores of row 2 of enroll are equal up to rounding"):
        norm.scores(rows, rows, [2], [4])
    with pytest.raises(ValueError, match="row 3 of test has zero norm"):
        norm.scores(rows, rows.copy(), [1], [3])
    with pytest.raises(ValueError, match="test has NaN at row 0, column 0"):
        norm.scores(rows, rows.copy(), [1], [0])


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize("feature_count", [3, 200])
def test_collinear_cohort_is_rejected(rng, dtype, feature_count):
    base_row, random_row = rng.normal(size=(2, feature_count))
    multiples = rng.uniform(0.5, 9, (60, 1)) * base_row
    orthogonal_row = random_row - base_row * (base_row @ random_row) / (base_row @ base_row)
    for row in (random_row, orthogonal_row, base_row):
        # The multiples are the whole cohort, or the top scores of a larger one.
        distant_rows = -10 * row + rng.normal(size=(600, feature_count)) * np.abs(row).mean()
        for cohort, top in [(multiples, None), (np.r_[distant_rows, multiples], 50)]:
            norm = fk.AsNorm(cohort.astype(dtype), top)
            with pytest.raises(ValueError, match="row 0 of enroll are equal up to rounding"):
                norm.scores([row.astype(dtype)], [row.astype(dtype)])


@pytest.mark.parametrize("name", ["euclidean", "plda"])
def test_normalized_collinear_cohort_is_rejected(rng, name):
    X = make_embeddings(rng, 200, 20, 50)[0].astype("f4")
    cohort = rng.uniform(0.5, 9, (60, 1)).astype("f4") * X[0]
    cohort /= np.linalg.norm(cohort, axis=1, keepdims=True)
    with pytest.raises(ValueError, match="are equal up to rounding"):
        fk.AsNorm(cohort, scorer=make_scorer(name, rng, X)[0]).scores(X[:2], X[:2])


@pytest.mark.parametrize(("dtype", "offset"), [("f2", 10), ("f4", 1e4), ("f8", 1e5)])
def test_small_standard_deviation_is_accepted(rng, dtype, offset):
    X = (offset + rng.normal(size=(220, 30))).astype(dtype)
    expected = compute_reference_scores(fk.cosine_scores, X[:10], X[10:20], X[20:], 50)
    actual = score_all_trials(fk.AsNorm(X[20:], 50).scores, X[:10], X[10:20])
    assert_allclose(actual, expected, rtol=1e-3, atol=1e-3)


def test_invalid_arguments():
    with pytest.raises(ValueError, match="cohort has NaN at row 1"):
        fk.AsNorm([[1], [np.nan]])
    with pytest.raises(ValueError, match="at least 2 rows"):
        fk.AsNorm([[1]])
    with pytest.raises(ValueError, match="top must be at least 2"):
        fk.AsNorm(np.eye(3), 1)
    with pytest.raises(TypeError, match="already an AsNorm"):
        fk.AsNorm(np.eye(3), scorer=fk.AsNorm(np.eye(3)))
    with pytest.raises(ValueError, match="enroll has 2 columns, but cohort has 3"):
        fk.AsNorm(np.eye(3)).scores(np.eye(2), np.eye(2))
