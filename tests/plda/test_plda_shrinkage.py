import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fisherkit as fk
from plda_reference import compute_covariances, make_speakers


def shrink_covariance(covariance, shrinkage, sample_count):
    size, trace = len(covariance), np.trace(covariance)
    if shrinkage == "auto":
        squared_norm = np.sum(covariance**2)
        dispersion = (sample_count + 1) * (squared_norm - trace**2 / size)
        shrinkage = min(1, (squared_norm + trace**2) / dispersion)
    return (1 - shrinkage) * covariance + shrinkage * trace / size * np.eye(size)


def compute_shrunk_statistics(X, y, shrinkage):
    """Return the within-class covariance, its Cholesky factor, and the whitened class means."""
    means = fk.class_means(X, y).means
    degrees = len(X) - len(means)
    within = shrink_covariance((X - means[y]).T @ (X - means[y]) / degrees, shrinkage, degrees)
    factor = np.linalg.cholesky(within)
    return within, factor, np.linalg.solve(factor, (means - means.mean(0)).T).T


@pytest.mark.parametrize("shrinkage", [0.2, 1, "auto"])
@pytest.mark.parametrize(("class_count", "columns"), [(100, 8), (10, 60)])
def test_balanced_classes_match_closed_form(rng, shrinkage, class_count, columns, threads):
    X, y = make_speakers(rng, [4] * class_count, columns, np.geomspace(40, 10, columns))
    within, factor, means = compute_shrunk_statistics(X, y, shrinkage)
    covariance = shrink_covariance(means.T @ means / class_count, shrinkage, class_count - 1)
    expected = within, factor @ covariance @ factor.T - within / 4
    actual = compute_covariances(fk.compute_plda(X, y, shrinkage=shrinkage))
    assert_allclose(actual, expected, atol=1e-9)


def test_iteration_matches_reference_em_step(rng):
    X, y = make_speakers(rng, rng.integers(1, 9, 7), 12)
    pooled, factor, means = compute_shrunk_statistics(X, y, 0.3)
    variances, vectors = np.linalg.eigh(means.T @ means / 7)
    shrunk = 0.7 * variances + 0.3 * variances.mean()
    basis = factor @ vectors
    means = means @ vectors * np.sqrt(shrunk / np.maximum(variances, shrunk)) @ basis.T
    added = basis * np.maximum(shrunk - variances, 0) @ basis.T

    before, after = (fk.compute_plda(X, y, shrinkage=0.3, iterations=n) for n in (2, 3))
    within, between = compute_covariances(before)
    new_within, new_between = (len(X) - 7) * pooled, 0
    for mean, size in zip(means, np.bincount(y), strict=True):
        moment = np.outer(mean, mean) + added
        gain = between @ np.linalg.inv(between + within / size)
        complement = np.eye(12) - gain
        new_within += size * (complement @ moment @ complement.T + complement @ between)
        new_between += gain @ moment @ gain.T + complement @ between
    assert_allclose(compute_covariances(after), (new_within / len(X), new_between / 7), atol=1e-10)


def test_small_intensity_approaches_no_shrinkage(rng):
    X, y = make_speakers(rng, rng.integers(1, 12, 80))
    expected = fk.compute_plda(X, y)
    assert_array_equal(fk.compute_plda(X, y, shrinkage=0).transform, expected.transform)
    assert_allclose(fk.compute_plda(X, y, shrinkage=1e-12).transform, expected.transform, atol=1e-9)


@pytest.mark.parametrize("class_size", [3, 6, 20])
def test_shrinkage_improves_held_out_speakers(rng, class_size):
    labels = np.arange(140).repeat(class_size)
    X = 0.6 * rng.normal(size=(140, 192))[labels] + rng.normal(size=(len(labels), 192))
    is_training = labels < 40

    def compute_error(shrinkage):
        plda = fk.compute_plda(X[is_training], labels[is_training], shrinkage=shrinkage)
        return fk.pairwise_equal_error_rate(X[~is_training], labels[~is_training], scorer=plda)[0]

    assert compute_error(None) > 0.15
    assert compute_error("auto") < 0.04


def test_shrinkage_keeps_the_advantage_over_cosine(rng):
    labels = np.arange(140).repeat(6)
    X = rng.normal(size=(140, 192))[labels] + rng.normal(size=(840, 192))
    X += rng.normal(size=(840, 10)) @ rng.normal(size=(10, 192))  # channel variability
    plda = fk.compute_plda(X[:240], labels[:240], shrinkage="auto")
    assert fk.pairwise_equal_error_rate(X[240:], labels[240:])[0] > 0.2
    assert fk.pairwise_equal_error_rate(X[240:], labels[240:], scorer=plda)[0] < 0.01


def test_weights_batches_and_chunks_give_the_same_model(rng):
    X, y = make_speakers(rng, [4] * 10, 50)
    weights = rng.integers(1, 4, 40)
    repeated = fk.compute_plda(X.repeat(weights, 0), y.repeat(weights), shrinkage="auto")
    statistics = fk.LdaStatistics().update(X[:9], y[:9], weights[:9])
    for plda in (
        statistics.update(X[9:], y[9:], weights[9:]).solve_plda(shrinkage="auto"),
        fk.compute_plda(da.from_array(X, (15, 50)), y, sample_weight=weights, shrinkage="auto"),
    ):
        assert_allclose(plda.scores(X, X), repeated.scores(X, X), atol=1e-8)


def test_constant_column_is_ignored_and_class_constant_column_is_used(rng):
    X, y = make_speakers(rng, [4] * 20)
    X = np.c_[X, y % 2]
    padded = np.insert(X, 2, 0.1, axis=1)
    expected = fk.compute_plda(X, y, shrinkage=0.1)
    actual = fk.compute_plda(padded, y, shrinkage=0.1)
    assert actual.transform.shape == (7, 8)
    assert_allclose(actual.scores(padded, padded), expected.scores(X, X), atol=1e-9)


@pytest.mark.parametrize("shrinkage", [0.1, "auto"])
@pytest.mark.parametrize("kind", ["timestamp", "two timestamps", "ID", "outlier row"])
def test_dominant_direction_does_not_hide_the_others(rng, shrinkage, kind):
    X, y = make_speakers(rng, [6] * 100, 12, psi=4)
    timestamps = 1.7e9 + 3e7 * rng.random(600)
    extended = {
        "timestamp": np.c_[X, timestamps],
        "two timestamps": np.c_[timestamps + X[:, 0], X[:, 1:], timestamps],
        "ID": np.c_[X, 1e4 * rng.normal(size=100)[y] + rng.normal(size=600)],
        "outlier row": np.r_[np.full((1, 12), 1e9), X[1:]],
    }[kind]
    actual = fk.compute_plda(extended, y, shrinkage=shrinkage).psi
    expected = fk.compute_plda(X, y, shrinkage=shrinkage).psi
    assert np.median(actual) == pytest.approx(np.median(expected), rel=0.2)
    assert np.count_nonzero(actual > 1) >= 11


@pytest.mark.parametrize("label", [0, 999], ids=["in a class", "alone"])
@pytest.mark.parametrize("columns", [6, 3])
def test_sentinel_row_is_rejected(rng, label, columns):
    X, y = make_speakers(rng, [10] * 100)
    X[5, :columns], y[5] = 1e20, label
    with pytest.raises(ValueError, match="cannot resolve"):
        fk.compute_plda(X, y, shrinkage="auto")


@pytest.mark.parametrize("shrinkage", [1, "auto"])
def test_equal_class_means_give_zero_psi(shrinkage):
    X = [[1, 2], [-1, -2], [2, -1], [-2, 1]]
    assert_array_equal(fk.compute_plda(X, [0, 0, 1, 1], shrinkage=shrinkage).psi, [0, 0])


@pytest.mark.parametrize("shrinkage", [-0.1, 1.1, np.nan, "oas", True])
def test_invalid_shrinkage_is_rejected(shrinkage):
    X, y = [[1], [2], [4]], [0, 0, 1]
    with pytest.raises((TypeError, ValueError), match="shrinkage"):
        fk.compute_plda(X, y, shrinkage=shrinkage)
    with pytest.raises((TypeError, ValueError), match="shrinkage"):
        fk.LdaStatistics().update(X, y).solve_plda(shrinkage=shrinkage)
