"""The filter on leading PCA coordinates changes no result, and runs only where it pays."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fisherkit as fk
from embedding_cases import (
    EMBEDDING_CASES,
    MODEL_NAMES,
    TRIAL_SCORERS,
    DotProduct,
    make_embeddings,
    make_scorer,
    score_all_trials,
)
from fisherkit import _core
from fisherkit._scoring.trials import compute_scores

# Reduction levels 1 to 5 keep 5/8 to 1/8 of the coordinates.
CONFIGURATIONS = [
    (name, precision, level)
    for name in _core.instruction_sets()
    for precision, level in [("float32", 1), ("float32", 4), ("int8", 5), ("int8", 1)]
    if precision != "int8" or name != "baseline"
]
SCORER_NAMES = [*TRIAL_SCORERS, "dot product"]


@pytest.fixture(params=CONFIGURATIONS, ids=lambda values: "-".join(map(str, values)))
def pinned_reduction(request):
    name, precision, level = request.param
    _core.use_instruction_set(name)
    _core.use_scan_precision(precision, level)
    initial_count = _core.get_reduced_pair_count()
    yield
    _core.use_instruction_set(_core.instruction_sets()[-1])
    _core.use_scan_precision(None)
    assert _core.get_reduced_pair_count() > initial_count


def make_any_scorer(name, rng, X):
    if name == "dot product":
        return DotProduct(), partial(compute_scores, DotProduct())
    return make_scorer(name, rng, X)


def make_decaying_embeddings(rng, row_count, feature_count, decay=6):
    """Return rows whose standard deviation falls by exp(-decay) along random axes, and labels."""
    X, y = make_embeddings(rng, row_count, feature_count, max(row_count // 10, 2), signal=1.5)
    axes = np.linalg.qr(rng.normal(size=(feature_count, feature_count))).Q
    return X * np.exp(-decay * np.arange(feature_count) / feature_count) @ axes, y


def assert_pairs_match_brute_force(rng, name, X, y):
    scorer, score = make_any_scorer(name, rng, X)
    i, j = np.triu_indices(len(X), 1)
    scores = score(X, X, i, j)
    expected = fk.Scores.from_labels(y[i] == y[j], scores, distances=name.endswith("euclidean"))
    actual = fk.Pairs(X, y, scorer=scorer)
    thresholds = np.quantile(scores, [0, 0.002, 0.05, 0.5, 0.95, 0.998, 1], method="nearest")
    for threshold in thresholds:
        assert actual.at_threshold(threshold) == expected.at_threshold(threshold)
    for fpr in (1e-3, 0.1):
        assert actual.at_fpr(fpr) == expected.at_fpr(fpr)


def assert_search_matches_brute_force(rng, name, gallery, probes, k=3):
    scorer, score = make_any_scorer(name, rng, gallery)
    scores = score_all_trials(score, gallery, probes).T
    expected = np.argsort(scores if name.endswith("euclidean") else -scores, kind="stable")[:, :k]
    actual_scores, actual = fk.search(gallery, probes, k, scorer=scorer)
    assert_array_equal(actual, expected)
    assert_array_equal(actual_scores, np.take_along_axis(scores, expected, 1))


@pytest.mark.parametrize("name", TRIAL_SCORERS)
def test_hard_cases_match_brute_force(rng, name, pinned_reduction):
    """The cases include ties, near-duplicates, mixed norms and large offsets."""
    embeddings, y = make_decaying_embeddings(rng, 60, 37)
    for convert in EMBEDDING_CASES.values():
        X = convert(rng, embeddings)
        assert_pairs_match_brute_force(rng, name, X, y)
        assert_search_matches_brute_force(rng, name, X, X[::2])


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_models_match_brute_force(rng, name, pinned_reduction):
    X, y = make_decaying_embeddings(rng, 330, 24)
    assert_pairs_match_brute_force(rng, name, X[:100], y[:100])
    assert_search_matches_brute_force(rng, name, X[:300], X[300:])


@pytest.mark.parametrize(("feature_count", "rank"), [(64, 1), (64, 3), (16, 16), (24, 20)])
def test_parallel_rows_attain_the_bound(rng, feature_count, rank, pinned_reduction):
    """Cauchy-Schwarz is an equality for equal and opposite rows, so only rounding separates them.

    With a low rank, the squared residual norm is the difference of two equal numbers.
    """
    rows = rng.normal(size=(20, rank)) @ rng.normal(size=(rank, feature_count))
    X = np.vstack([rows, rows, -rows])
    i, j = np.triu_indices(len(X), 1)
    scores = compute_scores(DotProduct(), X, X, i, j)
    # One threshold per call: a pair whose bounds contain any other threshold is scored exactly.
    negatives = fk.Pairs(X, np.arange(len(X)), scorer=DotProduct())
    for threshold in scores[(j == i + 20) & (i < 20)]:
        accepted = negatives.find_false_matches(threshold, limit=None)
        assert len(accepted.scores) == np.count_nonzero(scores >= threshold)
    y = np.r_[np.zeros(len(X) - 1), 1]
    positives = fk.Pairs(X, y, scorer=DotProduct())
    for threshold in np.nextafter(scores[j == i + 40], np.inf):
        rejected = positives.find_false_non_matches(threshold, limit=None)
        assert len(rejected.scores) == np.count_nonzero(scores[y[i] == y[j]] < threshold)


@pytest.mark.parametrize("name", SCORER_NAMES)
def test_sample_unlike_other_rows(rng, name, pinned_reduction):
    """The PCA samples both ends of 64 strata. The other rows are orthogonal to those."""
    X, y = rng.normal(size=(64 * 6, 16)), np.arange(64 * 6) // 2
    is_sampled = np.isin(np.arange(len(X)) % 6, [0, 5])
    X[is_sampled, 10:] = 0
    X[~is_sampled, :10] = 0
    assert_pairs_match_brute_force(rng, name, X, y)


@pytest.mark.parametrize("name", SCORER_NAMES)
@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-4, 0), (1e4, 0), (1, 1e3)])
def test_test_rows_from_another_distribution(rng, name, scale, offset, pinned_reduction):
    X, y = make_decaying_embeddings(rng, 300, 32)
    test, test_labels = make_decaying_embeddings(rng, 40, 32)
    test = scale * test + offset
    assert_search_matches_brute_force(rng, name, X, test)
    assert_search_matches_brute_force(rng, name, test, X)
    scorer, score = make_any_scorer(name, rng, X)
    expected = fk.Scores.from_labels(
        (y[:, None] == test_labels).ravel(),
        score_all_trials(score, X, test).ravel(),
        distances=name.endswith("euclidean"),
    )
    actual = fk.Pairs(X, y, test=test, test_labels=test_labels, scorer=scorer)
    assert actual.at_fpr(0.01) == expected.at_fpr(0.01)


def test_equal_rows_have_no_principal_direction(rng, pinned_reduction):
    assert_pairs_match_brute_force(rng, "euclidean", np.ones((32, 16)), np.arange(32) // 2)


def measure_reduced_pairs(function):
    """Return the result of `function`, and how many pairs it filtered by PCA coordinates."""
    initial_count = _core.get_reduced_pair_count()
    return function(), _core.get_reduced_pair_count() - initial_count


def compute_without_reduction(function):
    _core.use_scan_precision("float32")
    try:
        return function()
    finally:
        _core.use_scan_precision(None)


@pytest.mark.parametrize(("decay", "min_fraction", "max_fraction"), [(8, 0.3, 2), (0, 0, 0)])
def test_reduction_depends_on_spectrum(rng, threads, decay, min_fraction, max_fraction):
    X, y = make_decaying_embeddings(rng, 10_000, 64, decay)
    pairs = fk.Pairs(X.astype(np.float32), y)
    actual, reduced_count = measure_reduced_pairs(partial(pairs.at_fpr, 1e-5))
    assert actual == compute_without_reduction(partial(pairs.at_fpr, 1e-5))
    # How long the other threads scan during the PCA depends on the scheduler.
    assert (
        (min_fraction if threads == 1 else 0) <= reduced_count / sum(pairs.counts) <= max_fraction
    )


def test_reduction_is_abandoned_when_bounds_are_too_wide(rng):
    """All but four coordinates are isotropic noise, on which the residual norms decide nothing."""
    X = rng.standard_normal((10_000, 128), np.float32)
    X[:, :4] *= 2.5
    pairs = fk.Pairs(X, np.arange(len(X)) // 2)
    _, reduced_count = measure_reduced_pairs(partial(pairs.at_fpr, 1e-4))
    assert 0 < reduced_count < 0.1 * sum(pairs.counts)


@pytest.mark.parametrize(("probe_count", "is_reduced"), [(1, False), (100, False), (1500, True)])
def test_few_probes_are_not_rotated(rng, probe_count, is_reduced):
    X = make_decaying_embeddings(rng, 41_500, 64, 8)[0].astype(np.float32)
    search = partial(fk.search, X[1500:], X[:probe_count], 2)
    actual, reduced_count = measure_reduced_pairs(search)
    assert_array_equal(actual, compute_without_reduction(search))
    assert (reduced_count > 0) == is_reduced


def test_reduction_level_is_validated():
    with pytest.raises(ValueError, match="reduction_level is 6"):
        _core.use_scan_precision("float32", 6)
