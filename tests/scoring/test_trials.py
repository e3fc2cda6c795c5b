from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fisherkit as fk
from embedding_cases import EMBEDDING_CASES, TRIAL_SCORERS, make_embeddings, score_all_trials
from fisherkit import _core


def rescale_rows(rows):
    """Scale each row by a power of two, so that squares stay in range if longdouble is float64."""
    exponents = np.frexp(np.abs(rows).max(-1))[1]
    return np.ldexp(rows, -exponents[..., None]), exponents


def compute_reference_scores(scorer, left, right):
    left, right = left.astype(np.longdouble), right.astype(np.longdouble)
    if scorer == "euclidean":
        differences, exponents = rescale_rows(left - right)
        return np.ldexp(np.sqrt(np.sum(differences**2, -1)), exponents)
    left, right = rescale_rows(left)[0], rescale_rows(right)[0]
    return np.sum(left * right, -1) / np.sqrt(np.sum(left**2, -1) * np.sum(right**2, -1))


@pytest.mark.parametrize("scorer", TRIAL_SCORERS)
@pytest.mark.parametrize("kind", EMBEDDING_CASES)
@pytest.mark.parametrize("trial_count", [0, 50, 3000])
def test_trials_match_gathered_rows(rng, scorer, kind, trial_count):
    X = EMBEDDING_CASES[kind](rng, make_embeddings(rng, 300, 75, 9)[0])
    i, j = rng.integers(0, 300, trial_count), rng.integers(0, 90, trial_count).astype(np.uint8)
    scores = TRIAL_SCORERS[scorer](X, X[:90], i, j)
    assert scores.dtype == np.float64
    expected = compute_reference_scores(scorer, X[i], X[j])
    assert_allclose(scores, expected, rtol=2e-15, atol=1e-15 * (scorer == "cosine"))


@pytest.mark.parametrize("scorer", TRIAL_SCORERS)
@pytest.mark.parametrize("feature_count", [1, 7, 8, 9, 75])
def test_score_is_reproducible(rng, scorer, feature_count, instruction_set, threads):
    X = rng.normal(size=(70, feature_count)).astype(np.float16)
    float64_rows = rng.normal(size=X.shape)
    i, j = rng.integers(0, 70, (2, 5000))
    score = TRIAL_SCORERS[scorer]
    scores, float64_scores = score(X, X, i, j), score(float64_rows, float64_rows, i, j)
    for rows in (X.astype("f4"), X.astype(">f8"), X.astype("f8", order="F")):
        assert_array_equal(score(rows, X, j, i), scores)
        assert_array_equal(score(rows, rows, i[:9], j[:9]), scores[:9])
    assert_array_equal(
        score(float64_rows[:15], float64_rows),
        score_all_trials(score, float64_rows[:15], float64_rows),
    )
    _core.use_instruction_set("baseline")
    assert_array_equal(score(X, X, i, j), scores)
    assert_array_equal(score(float64_rows, float64_rows, j, i), float64_scores)


def test_partitioned_conversion(rng):
    X = np.asfortranarray(rng.random((3000, 1500), np.float32))
    i, j = rng.integers(0, 3000, (2, 2000))
    assert_array_equal(fk.cosine_scores(X, X, i, j), fk.cosine_scores(*[X.copy("C")] * 2, i, j))


def test_integer_rows_preserve_ties(rng):
    X = rng.integers(0, 3, (60, 10)) + np.eye(1, 10, dtype=int)
    dot_products = X @ X.T
    exact_squared_cosines = {
        Fraction(int(dot_products[i, j] ** 2), int(dot_products[i, i] * dot_products[j, j]))
        for i, j in np.ndindex(60, 60)
    }
    assert len(np.unique(score_all_trials(fk.cosine_scores, X, X))) == len(exact_squared_cosines)
    assert len(np.unique(fk.cosine_scores(X, X))) == len(exact_squared_cosines)


@pytest.mark.parametrize("scorer", TRIAL_SCORERS)
@pytest.mark.parametrize("kind", EMBEDDING_CASES)
def test_matrix_matches_trials(rng, scorer, kind):
    X = EMBEDDING_CASES[kind](rng, make_embeddings(rng, 450, 33, 9)[0])
    tolerance = 1e-4 if X.itemsize < 8 else 1e-12
    for left, right in [(X, X[:40]), (X[:16], X), (X[:15], X), (X[:0], X)]:
        assert_allclose(
            TRIAL_SCORERS[scorer](left, right),
            score_all_trials(TRIAL_SCORERS[scorer], left, right),
            rtol=tolerance,
            atol=tolerance / 100 * (scorer == "cosine"),
        )


def test_matrix_with_several_tiles(rng, threads):
    X = rng.normal(size=(900, 20))
    expected = compute_reference_scores("euclidean", X[:400, None], X)
    assert_allclose(fk.euclidean_distances(X[:400], X), expected, rtol=1e-12)


@pytest.mark.parametrize(
    ("dtype", "exponent"), [("f4", 120), ("f4", -100), ("f8", 1000), ("f8", -990), ("f8", 99)]
)
def test_extreme_magnitudes(rng, dtype, exponent):
    X = rng.normal(size=(30, 11)).astype(dtype)
    scaled = np.ldexp(X, exponent)
    cosines, distances = (score_all_trials(score, X, X) for score in TRIAL_SCORERS.values())
    assert_array_equal(score_all_trials(fk.cosine_scores, scaled, X), cosines)
    assert_array_equal(
        score_all_trials(fk.euclidean_distances, scaled, scaled), np.ldexp(distances, exponent)
    )
    assert_allclose(fk.cosine_scores(scaled, X), cosines, atol=1e-6)
    assert_allclose(fk.euclidean_distances(scaled, scaled), np.ldexp(distances, exponent), 1e-5)


def test_tiny_cosine_does_not_underflow():
    assert fk.cosine_scores([[1, 0]], [[1e-200, 1]], [0], [0]) == 1e-200


@pytest.mark.parametrize("order", "CF")
def test_invalid_trials(order):
    rows = np.array([[1.0, 2], [0, 0], [3, 1]], order=order)
    for index in (3, -1):
        with pytest.raises(ValueError, match=f"test_index has {index} at position 1"):
            fk.cosine_scores(rows, rows, [0, 0], [2, index])
    with pytest.raises(ValueError, match="row 1 of enroll has zero norm"):
        fk.cosine_scores(rows, rows, [0, 1], [2, 2])
    with pytest.raises(ValueError, match="row 1 of test has zero norm"):
        fk.cosine_scores(rows[:1], rows)
    with pytest.raises(TypeError, match="enroll_index must hold integers"):
        fk.cosine_scores(rows, rows, [True], [0])
    with pytest.raises(TypeError, match="both enroll_index and test_index"):
        fk.cosine_scores(rows, rows, [0])
    with pytest.raises(ValueError, match="lengths differ"):
        fk.cosine_scores(rows, rows, [0], [0, 0])
    with pytest.raises(ValueError, match="enroll has 2 columns, but test has 1"):
        fk.cosine_scores(rows, rows[:, :1], [0], [0])
    for index in ([[0], [0]], []):
        with pytest.raises(ValueError, match="too large"):
            fk.euclidean_distances([[1e308]], [[-1e308]], *index)


@pytest.mark.parametrize("scorer", TRIAL_SCORERS)
@pytest.mark.parametrize("repeat_count", [1, 20])
def test_only_used_rows_are_validated(scorer, repeat_count):
    rows = np.array([[np.nan, 0], [1, 0], [0, 1], [1, np.inf]])
    assert np.isfinite(
        TRIAL_SCORERS[scorer](rows, rows, [1] * repeat_count, [2] * repeat_count)
    ).all()
    with pytest.raises(ValueError, match="test has infinity at row 3, column 1"):
        TRIAL_SCORERS[scorer](rows, rows, [1, 2] * repeat_count, [2, 3] * repeat_count)


def test_float_indices():
    assert fk.cosine_scores(np.eye(2), np.eye(2), [0.0, 1.0], [1, 1]).tolist() == [0, 1]
    with pytest.raises(ValueError, match=r"enroll_index .* nan at position 1"):
        fk.cosine_scores(np.eye(2), np.eye(2), [0, np.nan], [1, 1])


def test_reordered_features_are_rejected(rng):
    table = pd.DataFrame(rng.normal(size=(3, 2)), columns=["a", "b"])
    with pytest.raises(ValueError, match="same columns in different orders"):
        fk.cosine_scores(table, table[["b", "a"]])
    assert_allclose(fk.cosine_scores(table, table.add_suffix("_test")).diagonal(), 1)
