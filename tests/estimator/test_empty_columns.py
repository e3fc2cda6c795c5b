"""The estimator removes the empty columns of a sparse matrix, without changing the model."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

from fisherkit.sklearn import LinearDiscriminantAnalysis

ATTRIBUTES = ("means_", "xbar_", "scalings_", "coef_", "intercept_", "explained_variance_ratio_")


def make_hashed_rows(rng, row_count, nonempty_count, column_count, class_count=3):
    """Return the sparse matrix, its nonempty columns as an array, their indices, and the labels."""
    y = np.arange(row_count) % class_count
    values = rng.poisson(rng.uniform(0.3, 1.5, (class_count, nonempty_count))[y]).astype(float)
    indices = np.sort(rng.choice(column_count, nonempty_count, replace=False))
    compact = scipy.sparse.csr_array(values)
    hashed = scipy.sparse.csr_array(
        (compact.data, indices[compact.indices], compact.indptr), (row_count, column_count)
    )
    return hashed, values, indices, y


@pytest.mark.parametrize("shrinkage", [None, 0.3, "oas"])
@pytest.mark.parametrize(("row_count", "nonempty_count"), [(60, 150), (120, 30)])
def test_matches_dense_fit(rng, shrinkage, row_count, nonempty_count):
    hashed, _, _, y = make_hashed_rows(rng, row_count, nonempty_count, 900)
    weights = rng.integers(0, 3, row_count)
    actual, expected = (
        LinearDiscriminantAnalysis(shrinkage=shrinkage).fit(X, y, weights)
        for X in (hashed, hashed.toarray())
    )
    for name in ATTRIBUTES:
        assert_allclose(getattr(actual, name), getattr(expected, name), 1e-7, 1e-9, err_msg=name)


def test_ledoit_wolf_counts_empty_columns(rng):
    column_count = 50_000
    hashed, values, indices, y = make_hashed_rows(rng, 200, 8, column_count, 2)
    covariance = np.zeros((8, 8))
    for rows in (values[y == 0], values[y == 1]):
        standardized = (rows - rows.mean(0)) / rows.std(0)
        correlation = standardized.T @ standardized / len(rows)
        target = np.trace(correlation) / column_count
        squared_norm = np.sum(correlation**2)
        variance = (np.mean(np.sum(standardized**2, 1) ** 2) - squared_norm) / len(rows)
        intensity = variance / (squared_norm - column_count * target**2)
        shrunk = (1 - intensity) * correlation + intensity * target * np.eye(8)
        covariance += shrunk * np.outer(rows.std(0), rows.std(0)) / 2
    expected = np.linalg.solve(covariance, values[y == 1].mean(0) - values[y == 0].mean(0))
    model = LinearDiscriminantAnalysis(shrinkage="auto").fit(hashed, y)
    assert_allclose(model.coef_[0, indices], expected, 1e-9)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("pca_dims", [None, 10])
def test_empty_columns_have_zero_coefficients(rng, dtype, pca_dims):
    hashed, values, indices, y = make_hashed_rows(rng, 80, 200, 400_000)
    actual, expected = (
        LinearDiscriminantAnalysis(pca_dims=pca_dims).fit(X.astype(dtype), y)
        for X in (hashed, values)
    )
    for name in ATTRIBUTES:
        assert getattr(actual, name).dtype == getattr(expected, name).dtype
    assert actual.scalings_.shape == (400_000, 2)
    assert_allclose(actual.coef_[:, indices], expected.coef_, 1e-4, 1e-6)
    assert not np.delete(actual.coef_, indices, 1).any()
    assert_allclose(actual.transform(hashed), expected.transform(values), atol=1e-4)
    assert_array_equal(actual.predict(hashed), expected.predict(values))


def test_tall_fit_with_empty_columns_can_continue(rng):
    hashed, _, _, y = make_hashed_rows(rng, 300, 10, 40)
    actual = LinearDiscriminantAnalysis().fit(hashed[:200], y[:200])
    actual.partial_fit(hashed[200:], y[200:])
    assert_allclose(actual.coef_, LinearDiscriminantAnalysis().fit(hashed, y).coef_, atol=1e-9)


def test_error_names_original_column(rng):
    hashed, _, indices, y = make_hashed_rows(rng, 40, 60, 30_000)
    with pytest.raises(ValueError, match=f"column {indices[0]} of X"):
        LinearDiscriminantAnalysis().fit(hashed * 1e-160, y)
