"""Start and end timestamps, whose difference is the only information about the class."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array
from sklearn.covariance import EmpiricalCovariance
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis as SklearnLda

from fisherkit.sklearn import LinearDiscriminantAnalysis as FisherkitLda
from reference import assert_rows_close


def make_timestamps(rng, span, class_count=2):
    """Return the timestamps, an equivalent well-conditioned matrix, and the labels."""
    y = np.arange(3000) % class_count
    start, duration = rng.integers(0, span, len(y)), rng.integers(0, 10, len(y)) + 5 * y
    X = np.column_stack([start, start + duration]) + 17 * 10**8
    return X, np.column_stack([start / span, duration]), y


@pytest.mark.parametrize("solver", ["svd", "lsqr", "eigen"])
@pytest.mark.parametrize("span", [10**5, 10**6, 3 * 10**7, 10**9])
@pytest.mark.parametrize("priors", [None, [0.3, 0.7], [0.2, 0.3, 0.5]], ids=str)
def test_fit_keeps_timestamp_difference(rng, solver, span, priors):
    X, conditioned, y = make_timestamps(rng, span, len(priors) if priors else 2)
    expected = SklearnLda(solver, priors=priors).fit(conditioned, y)
    model = FisherkitLda(solver, priors=priors, tol=1e-12).fit(X, y)
    assert_allclose(model.predict_proba(X), expected.predict_proba(conditioned), atol=1e-4)
    assert_allclose(model.explained_variance_ratio_[0], 1, atol=0.01)
    if solver != "lsqr":
        actual, projected = model.transform(X)[:, :1], expected.transform(conditioned)[:, :1]
        assert_rows_close(
            (actual - actual.mean()).T, (projected - projected.mean()).T, 1e-4, any_sign=True
        )


@pytest.mark.parametrize("solver", ["svd", "lsqr", "eigen"])
def test_timestamps_with_redundant_features(rng, solver):
    X, conditioned, y = make_timestamps(rng, 3 * 10**7)
    X = np.column_stack([X, X[:, 0], X.sum(1), np.full(len(X), 0.1)])
    expected = SklearnLda().fit(conditioned, y).predict_proba(conditioned)
    dense, sparse, batched = (FisherkitLda(solver, tol=0) for _ in range(3))
    dense.fit(X, y)
    sparse.fit(csr_array(X), y)
    batched.partial_fit(X[:1000], y[:1000]).partial_fit(X[1000:], y[1000:])
    for model in (dense, sparse, batched):
        assert_allclose(model.predict_proba(X), expected, atol=1e-4)
        assert_rows_close(model.scalings_.T[:1], dense.scalings_.T[:1], 1e-4)


@pytest.mark.parametrize("solver", ["lsqr", "eigen"])
def test_covariance_estimator_keeps_timestamp_difference(rng, solver):
    X, conditioned, y = make_timestamps(rng, 3 * 10**7)
    model = FisherkitLda(solver, covariance_estimator=EmpiricalCovariance()).fit(X, y)
    expected = SklearnLda().fit(conditioned, y).predict_proba(conditioned)
    assert_allclose(model.predict_proba(X), expected, atol=0.02)  # the covariance has two digits


@pytest.mark.parametrize(("tol", "is_kept"), [(1e-7, True), (1e-6, False), (1e-4, False)])
def test_svd_applies_tol_to_timestamp_difference(rng, tol, is_kept):
    X, _, y = make_timestamps(rng, 3 * 10**7)  # the smaller singular value is 2.3e-7
    model = FisherkitLda(tol=tol).fit(X, y)
    assert (model.score(X, y) > 0.7) == is_kept
    assert_allclose(
        model.predict_proba(X), SklearnLda(tol=tol).fit(X, y).predict_proba(X), atol=1e-4
    )


@pytest.mark.parametrize(("smallest_deviation", "expected_rank"), [(0.105, 10), (0.095, 9)])
def test_tol_with_many_directions_near_it(rng, smallest_deviation, expected_rank):
    # Pairs of features whose standardized differences have these within-class deviations.
    deviations = np.r_[smallest_deviation, np.full(9, 0.105)]
    y = np.arange(600) % 30
    residuals = rng.normal(size=(20, 30, 20))
    residuals = np.linalg.qr((residuals - residuals.mean(0)).reshape(600, 20))[0] * np.sqrt(600)
    sums, differences = (
        residuals[:, :10] * np.sqrt(2 - deviations**2),
        residuals[:, 10:] * deviations,
    )
    X = np.hstack([sums + differences, sums - differences]) + rng.normal(size=(30, 20))[y]
    model = FisherkitLda(tol=0.1).fit(X, y)
    # tol also drops the sums, whose between-class deviation is far below that of the differences.
    assert (
        model.scalings_.shape
        == SklearnLda(tol=0.1).fit(X, y).scalings_.shape
        == (20, expected_rank)
    )
