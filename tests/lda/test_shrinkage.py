"""Dominant directions keep their variance, and do not set the shrinkage target."""

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose
from sklearn import discriminant_analysis

import fisherkit as fk
import reference
from fisherkit.sklearn import LinearDiscriminantAnalysis
from reference import PCA_METHODS, assert_rows_close, compute_scatters, fit_with_pca_method


def make_classes(rng, row_count, column_count, class_count=6, separation=1.0):
    y = np.arange(row_count) % class_count
    means = separation * rng.normal(size=(class_count, column_count))
    return rng.normal(size=(row_count, column_count)) + means[y], y


def compute_expected_directions(X, y, intensity, dominant_count):
    """Shrink all but the largest eigenvalues of the within-class scatter."""
    within, between = compute_scatters(X, y)
    values, vectors = np.linalg.eigh(within)
    remaining = values[: len(values) - dominant_count]
    remaining += intensity * (remaining.mean() - remaining)
    directions = scipy.linalg.eigh(between, vectors * values @ vectors.T)[1]
    return directions.T[::-1][: y.max()]


@pytest.mark.parametrize("pca_method", PCA_METHODS, ids=str)
@pytest.mark.parametrize("intensity", [0.1, 1.0])
@pytest.mark.parametrize("scales", [[1e4], [1e5, 1e3], [1e4] * 12], ids=["one", "graded", "block"])
@pytest.mark.parametrize("is_rotated", [False, True])
def test_only_remaining_eigenvalues_shrink(rng, pca_method, intensity, scales, is_rotated):
    X, y = make_classes(rng, 200, 24)
    X[:, : len(scales)] *= scales
    if is_rotated:
        X = X @ np.linalg.qr(rng.normal(size=(24, 24)))[0]
    expected = compute_expected_directions(X, y, intensity, len(scales))
    actual = fit_with_pca_method(pca_method, X, y, shrinkage=intensity).Z
    assert_rows_close(actual @ X.T, expected @ X.T, 1e-3, any_sign=True)


@pytest.mark.parametrize(("ratio", "dominant_count"), [(240, 0), (270, 1)])
def test_spectral_gap_threshold(rng, ratio, dominant_count):
    X, y = make_classes(rng, 600, 12, separation=0)
    X[:, 0] += y  # the only separating column sets the typical variance, so only the gap applies
    variances = compute_scatters(X, y)[0].diagonal()
    X[:, 0] *= np.sqrt(ratio * variances[1:].sum() / variances[0])
    expected = compute_expected_directions(X, y, 0.5, dominant_count)
    actual = fk.compute_lda_transform(X, y, shrinkage=0.5).Z
    assert_rows_close(actual, expected, 1e-2, any_sign=True)


@pytest.mark.parametrize(("ratio", "dominant_count"), [(1.8, 0), (2.1, 1)])
def test_column_scale_threshold(rng, ratio, dominant_count):
    X, y = make_classes(rng, 600, 12)
    X /= X.std(0)
    X[:, 0] *= np.sqrt(ratio * X.size / compute_scatters(X, y)[0][0, 0])
    expected = compute_expected_directions(X, y, 0.5, dominant_count)
    actual = fk.compute_lda_transform(X, y, shrinkage=0.5).Z
    assert_rows_close(actual, expected, 1e-2, any_sign=True)


@pytest.mark.parametrize("shrinkage", ["auto", 0.1])
@pytest.mark.parametrize(
    ("column_count", "separation", "ranges"),
    [
        (30, 0.7, [3e7, 600, 80]),
        (30, 0.7, np.geomspace(3e7, 30, 7)),
        (30, 0.7, np.geomspace(3e7, 30, 40)),
        (30, 0.7, [280]),
        (4, 2, [3e7] * 5),
        (4, 2, [3e3] * 20),
    ],
    ids=["mixed", "graded", "finely-graded", "moderate", "majority", "large-majority"],
)
def test_large_columns_preserve_error(rng, shrinkage, column_count, separation, ranges):
    X, y = make_classes(rng, 1200, column_count, 40, separation)
    X = np.column_stack([X, rng.random((1200, len(ranges))) * ranges])
    expected, actual = (
        fk.pairwise_equal_error_rate(
            fk.compute_lda_transform(X[:800], y[:800], shrinkage=intensity).apply(X[800:]), y[800:]
        ).error
        for intensity in (None, shrinkage)
    )
    assert actual < expected + 0.02


@pytest.mark.parametrize("kind", ["decaying", "low rank", "near-constant majority"])
def test_comparable_columns_have_no_dominant_direction(rng, kind):
    X, y = make_classes(rng, 600, 40)
    if kind == "near-constant majority":
        X[:, 12:] = 0.03 * rng.normal(size=(600, 28))
    else:
        X *= 0.8 ** np.arange(40) if kind == "decaying" else np.where(np.arange(40) < 12, 1, 0.03)
        X = X @ np.linalg.qr(rng.normal(size=(40, 40)))[0]
    actual = fk.compute_lda_transform(X, y, shrinkage=0.3).Z
    assert_rows_close(actual, reference.compute_lda(X, y, shrinkage=0.3), any_sign=True)


@pytest.mark.parametrize("kind", ["near-constant", "duplicated", "few rows"])
def test_small_directions_cause_no_dominance(rng, kind):
    X, y = make_classes(rng, 12 if kind == "few rows" else 200, 20)
    if kind == "near-constant":
        X[:, :9] *= 1e-4
    elif kind == "duplicated":
        X = np.tile(X[:, :6], 4)
    actual = fk.compute_lda_transform(X, y, shrinkage=0.3).Z
    assert_rows_close(actual, reference.compute_lda(X, y, shrinkage=0.3), any_sign=True)


def compute_held_out_error(project, X, y):
    return fk.pairwise_equal_error_rate(project(X), y, scorer="euclidean").error


@pytest.mark.parametrize("shrinkage", ["auto", 0.1, 1.0])
@pytest.mark.parametrize(("row_count", "column_count"), [(1000, 30), (60, 100)])
@pytest.mark.parametrize("time_count", [1, 2])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_timestamp_columns_preserve_error(
    rng, shrinkage, row_count, column_count, time_count, dtype
):
    X, y = make_classes(rng, row_count + 300, column_count, separation=0.8)
    with_times = np.column_stack([X, 1.7e9 + 3e7 * rng.random((len(X), time_count))]).astype(dtype)
    errors = []
    for samples in (X, with_times):
        transform = fk.compute_lda_transform(samples[300:], y[300:], shrinkage=shrinkage)
        errors.append(compute_held_out_error(transform.apply, samples[:300], y[:300]))
    assert errors[1] == pytest.approx(errors[0], abs=0.015)


@pytest.mark.parametrize("shrinkage", [0.3, "auto", "oas"])
@pytest.mark.parametrize("pca_dims", [None, 25])
@pytest.mark.parametrize(("row_count", "column_count"), [(1000, 30), (60, 100)])
def test_svd_estimator_ignores_time_column(rng, shrinkage, pca_dims, row_count, column_count):
    X, y = make_classes(rng, row_count + 300, column_count)
    X[:, 0] = 1.7e9 + 3e7 * rng.random(len(X))
    model = LinearDiscriminantAnalysis(shrinkage=shrinkage, pca_dims=pca_dims)
    assert model.fit(X[300:], y[300:]).score(X[:300], y[:300]) > 0.95


@pytest.mark.parametrize("scales", [[1e5], [1e3, 1e2, 10]], ids=["one", "graded"])
def test_stored_covariance_matches_solver(rng, scales):
    X, y = make_classes(rng, 300, 10)
    X[:, : len(scales)] *= scales
    svd = LinearDiscriminantAnalysis(shrinkage=0.3, store_covariance=True).fit(X, y)
    assert_allclose(svd.scalings_.T @ svd.covariance_ @ svd.scalings_, np.eye(5), atol=1e-8)
    expected = discriminant_analysis.LinearDiscriminantAnalysis("lsqr", 0.3).fit(X, y)
    actual = LinearDiscriminantAnalysis("lsqr", 0.3).fit(X, y)
    assert_allclose(actual.covariance_, expected.covariance_)
