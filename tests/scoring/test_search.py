import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fisherkit as fk
from embedding_cases import (
    EMBEDDING_CASES,
    MODEL_NAMES,
    TRIAL_SCORERS,
    make_embeddings,
    make_scorer,
    score_all_trials,
)


def assert_matches_brute_force(
    gallery, probes, k_values, scorer="cosine", score=fk.cosine_scores, sign=1
):
    matrix = score_all_trials(score, gallery, probes).T
    order = np.argsort(-sign * matrix, axis=1, kind="stable")
    for k in k_values:
        scores, indices = fk.search(gallery, probes, k, scorer=scorer)
        assert_array_equal(indices, order[:, :k])
        assert_array_equal(scores, np.take_along_axis(matrix, indices, 1))


@pytest.mark.parametrize("scorer", TRIAL_SCORERS)
@pytest.mark.parametrize("kind", EMBEDDING_CASES)
def test_search_matches_brute_force(rng, kind, scorer):
    X = EMBEDDING_CASES[kind](rng, make_embeddings(rng, 300 if kind == "tiny" else 3000, 67, 40)[0])
    sign = -1 if scorer == "euclidean" else 1
    assert_matches_brute_force(X[20:], X[:40], [1, 7, 100], scorer, TRIAL_SCORERS[scorer], sign)


@pytest.mark.parametrize("kind", ["float32", "aligned errors"])
def test_search_instruction_sets(rng, kind, instruction_set):
    X = EMBEDDING_CASES[kind](rng, make_embeddings(rng, 1500, 130, 40)[0])
    assert_matches_brute_force(X[50:], X[:50], [1, 5])


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_search_with_models(rng, name):
    X = make_embeddings(rng, 900, 12, 40)[0].astype(np.float32)
    sign = -1 if "euclidean" in name else 1
    assert_matches_brute_force(X[50:], X[:50], [3], *make_scorer(name, rng, X), sign)


@pytest.mark.parametrize(
    ("gallery_size", "probe_count"), [(1, 5), (9000, 1), (600, 23), (600, 24), (257, 800), (5, 0)]
)
def test_search_shapes(rng, gallery_size, probe_count, threads):
    X = np.round(2 * rng.normal(size=(gallery_size + probe_count, 40)))
    assert_matches_brute_force(X[:gallery_size], X[gallery_size:], [1, gallery_size])


FLOAT32_CASES = {
    "normal": lambda rng, X: X,
    "strided": lambda rng, X: X[::-1, 1:-1],
    "ties": lambda rng, X: X[rng.integers(0, 400, len(X))],
    "within float32 rounding": lambda rng, X: X[rng.integers(0, 400, len(X))] + 1e-6 * X,
    "far from zero": lambda rng, X: X + 1000,
    "varying norms": lambda rng, X: X * 10 ** rng.uniform(-6, 6, (len(X), 1)).astype("f4"),
    "squares out of range": lambda rng, X: (
        X * np.resize(np.float32([1e25, 1e-22, *[1] * 997]), len(X))[:, None]
    ),
}


@pytest.mark.parametrize("scorer", TRIAL_SCORERS)
@pytest.mark.parametrize("kind", FLOAT32_CASES)
def test_few_probes_match_brute_force(rng, kind, scorer, instruction_set):
    X = FLOAT32_CASES[kind](rng, rng.standard_normal((4210, 45), np.float32))
    sign = -1 if scorer == "euclidean" else 1
    for probes in (X[:1], X[1:3], X[3:9], X[-7:]):
        assert_matches_brute_force(X[5:], probes, [1, 6], scorer, TRIAL_SCORERS[scorer], sign)


@pytest.mark.parametrize("scorer", TRIAL_SCORERS)
def test_few_probes_in_a_large_gallery(rng, scorer, threads):
    X = rng.standard_normal((60_000, 64), np.float32)
    sign = -1 if scorer == "euclidean" else 1
    assert_matches_brute_force(X, X[-2:], [5], scorer, TRIAL_SCORERS[scorer], sign)
    X[[30_001, 50_001], 63] = np.inf, np.nan
    with pytest.raises(ValueError, match="gallery has infinity at row 30001, column 63"):
        fk.search(X, X[:2], scorer=scorer)


def test_full_ranking_orders_scores_that_differ_in_their_last_bits(rng, threads):
    distances = rng.choice([1.0, 2.0], 3000) * (1 + rng.integers(0, 40, 3000) * 2.0**-52)
    gallery = np.r_[distances, np.zeros(50), np.full(50, 3)][:, None]
    assert_matches_brute_force(
        gallery, np.zeros((2, 1)), [40, len(gallery)], "euclidean", fk.euclidean_distances, -1
    )


def test_search_invalid_arguments():
    rows = np.ones((600, 2))
    with pytest.raises(ValueError, match="k is 601, but gallery has only 600 rows"):
        fk.search(rows, rows, 601)
    with pytest.raises(ValueError, match="k must be at least 1"):
        fk.search(rows, rows, 0)
    rows[[301, 590], 1] = np.nan
    with pytest.raises(ValueError, match="gallery has NaN at row 301, column 1"):
        fk.search(rows, rows[:20])
    with pytest.raises(ValueError, match="probes has NaN at row 301, column 1"):
        fk.search(rows[:20], rows, scorer="euclidean")


@pytest.mark.parametrize("scorer", TRIAL_SCORERS)
@pytest.mark.parametrize("kind", ["float32", "binary codes", "few distinct rows"])
@pytest.mark.parametrize("class_count", [4, 150])
def test_identification_matches_brute_force(rng, scorer, kind, class_count, threads):
    X, y = make_embeddings(rng, 1700, 30, class_count)
    X = EMBEDDING_CASES[kind](rng, X)
    is_enrolled = (np.arange(len(y)) >= 400) & (y % 4 != 1)
    sign = -1 if scorer == "euclidean" else 1
    matrix = sign * score_all_trials(TRIAL_SCORERS[scorer], X[is_enrolled], X[:400])
    identities = np.unique(y[is_enrolled])
    identity_scores = np.array([matrix[y[is_enrolled] == label].max(0) for label in identities])
    is_mate = identities[:, None] == y[:400]
    is_mated = is_mate.any(0)
    mated_scores = identity_scores.T[is_mate.T]
    ranks = (identity_scores[:, is_mated] >= mated_scores).sum(0)
    unmated_scores = identity_scores[:, ~is_mated].max(0)

    identification = fk.Identification(
        X[is_enrolled], y[is_enrolled], X[:400], y[:400], scorer=scorer
    )
    identification = pickle.loads(pickle.dumps(identification))
    assert identification.identities == len(identities)
    k_values = np.arange(1, len(identities) + 2)
    assert_array_equal(identification.rank_rate(k_values), [np.mean(ranks <= k) for k in k_values])
    assert identification.rank_rate(1) == np.mean(ranks == 1)
    rates = [0, 0.05, 0.5, 1]
    for rate, threshold, tpr, fpr, _ in zip(rates, *identification.at_fpir(rates), strict=True):
        feasible_thresholds = [
            t for t in [np.inf, *mated_scores[ranks == 1]] if np.mean(unmated_scores >= t) <= rate
        ]
        assert sign * threshold == min(feasible_thresholds)
        assert tpr == np.mean((ranks == 1) & (mated_scores >= min(feasible_thresholds)))
        assert fpr == np.mean(unmated_scores >= min(feasible_thresholds))


def test_identification_invalid_arguments():
    rows = [[1, 0], [0, 1]]
    with pytest.raises(ValueError, match="no probe is mated"):
        fk.Identification(rows, [1, 2], rows, [3, 4])
    closed_set = fk.Identification(rows, [1, 2], [[2, 1], [1, 2]], [1.0, 2.0])
    with pytest.raises(ValueError, match="no FPIR"):
        closed_set.at_fpir(0.1)
    with pytest.raises(ValueError, match="k at index 1 must be at least 1"):
        closed_set.rank_rate([1, 0])
