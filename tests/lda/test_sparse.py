"""A fit to a sparse matrix equals the fit to its dense form."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.covariance import OAS
from sklearn.decomposition import TruncatedSVD

import fisherkit as fk
from fisherkit._validation.sparse import SparseRows
from fisherkit.sklearn import LinearDiscriminantAnalysis
from reference import PCA_METHODS, assert_rows_close, fit_with_pca_method


def make_word_counts(rng, row_count, column_count, class_count, words_per_row=40):
    """Return Zipf-distributed counts, with 30% of the word indices shifted by class."""
    y = np.arange(row_count) % class_count
    row_indices = np.arange(row_count).repeat(words_per_row)
    word_indices = (column_count ** rng.random(len(row_indices))).astype(int) - 1
    word_indices = (
        word_indices + 17 * y[row_indices] * (rng.random(len(row_indices)) < 0.3)
    ) % column_count
    return scipy.sparse.csr_array(
        (np.ones(len(row_indices)), (row_indices, word_indices)), (row_count, column_count)
    ), y


@pytest.mark.parametrize("pca_method", PCA_METHODS, ids=str)
@pytest.mark.parametrize("is_weighted", [False, True])
def test_pca_methods_match_dense(rng, pca_method, is_weighted, threads):
    X, y = make_word_counts(rng, 600, 700, 6)
    weights = np.where(y == 1, 0.0, rng.integers(0, 4, 600)) if is_weighted else None
    actual = fit_with_pca_method(pca_method, SparseRows(X, weights), y, 500, 30, weights)
    expected = fit_with_pca_method(pca_method, X.toarray(), y, 500, 30, weights)
    assert_rows_close(actual.Z, expected.Z)
    assert_allclose(actual.M, expected.M, rtol=1e-7)


@pytest.mark.parametrize("sparse_format", ["csr", "csc", "coo", "lil", "dok", "bsr"])
@pytest.mark.parametrize("kind", ["array", "matrix"])
@pytest.mark.parametrize("dtype", ["?", "u1", "i8", "f4"])
def test_formats_and_dtypes(rng, sparse_format, kind, dtype):
    X, y = make_word_counts(rng, 90, 30, 3, words_per_row=6)
    dense = X.toarray().astype(dtype)
    Z = fk.compute_lda_transform(getattr(scipy.sparse, f"{sparse_format}_{kind}")(dense), y).Z
    # Sparse integers are read as float64, whose means may be compensated.
    assert_allclose(Z, fk.compute_lda_transform(dense, y).Z, rtol=1e-11, strict=True)


def test_non_canonical_input_is_not_modified(rng):
    indices, values = rng.integers(0, 20, 600), rng.integers(0, 3, 600) * 1.0
    X = scipy.sparse.csr_array((values.copy(), indices.copy(), np.arange(0, 601, 10)), (60, 20))
    y = np.arange(60) % 3
    assert_rows_close(fk.compute_lda_transform(X, y).Z, fk.compute_lda_transform(X.toarray(), y).Z)
    assert_array_equal(X.indices, indices)
    assert_array_equal(X.data, values)


@pytest.mark.parametrize("unit", [1.0, 1e9])
def test_dense_columns_with_large_offset(rng, unit):
    X, y = make_word_counts(rng, 600, 700, 4)
    timestamps = 1.7e12 + unit * rng.random(600)
    dense = np.column_stack(
        [X.toarray(), timestamps, np.full(600, 1e11 / 3), (y == 2) * timestamps]
    )
    Z = fk.compute_lda_transform(scipy.sparse.csr_array(dense), y, 3, 20).Z
    assert_rows_close(Z, fk.compute_lda_transform(dense, y, 3, 20).Z, 1e-3)
    assert_array_equal(Z[:, -2], 0)


def test_empty_columns_have_zero_weight(rng):
    X, y = make_word_counts(rng, 700, 600, 3)
    X = X[:, X.sum(0) > 0]
    column_indices = np.sort(rng.choice(2_000_000, X.shape[1], replace=False))
    hashed = scipy.sparse.csr_array((X.data, column_indices[X.indices], X.indptr), (700, 2_000_000))
    actual, expected = (fk.compute_lda_transform(rows, y, 2, 20) for rows in (hashed, X))
    assert_rows_close(actual.Z[:, column_indices], expected.Z)
    assert np.count_nonzero(actual.Z) == np.count_nonzero(expected.Z)
    assert_allclose(actual.apply(hashed), expected.apply(X), atol=1e-9)


def test_variance_matches_truncated_svd(rng):
    X, y = make_word_counts(rng, 1500, 9000, 21)
    # With no extra dimensions, the rows of Z span the principal directions.
    directions = np.linalg.qr(fk.compute_lda_transform(X, y, 20, 0).Z.T)[0]
    svd_variance = TruncatedSVD(20, random_state=0).fit(X).explained_variance_.sum()
    assert np.var(X @ directions, axis=0).sum() >= svd_variance


def test_invalid_sparse_input(rng):
    X, y = make_word_counts(rng, 90, 30, 3)
    X = X.tolil()
    X[41, 7] = np.inf
    with pytest.raises(ValueError, match="X has infinity at row 41, column 7"):
        fk.compute_lda_transform(X, y)
    assert np.isfinite(fk.compute_lda_transform(X, y, sample_weight=np.arange(90) != 41).Z).all()
    with pytest.raises(ValueError, match="no variation"):
        fk.compute_lda_transform(scipy.sparse.csr_array((90, 30)), y)
    with pytest.raises(ValueError, match="lengths differ"):
        fk.compute_lda_transform(scipy.sparse.csr_array((91, 30)), y)
    malformed = scipy.sparse.csr_array(np.eye(90))
    malformed.indices[5] = 90
    with pytest.raises(ValueError, match="ind"):
        fk.compute_lda_transform(malformed, y)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"pca_dims": 10},
        {"solver": "lsqr", "shrinkage": "auto"},
        {"solver": "eigen", "shrinkage": "auto", "pca_dims": 10},
        {"solver": "eigen", "covariance_estimator": OAS()},
    ],
    ids=str,
)
@pytest.mark.parametrize("shape", [(300, 40), (60, 200)], ids=str)
def test_estimator_fit(rng, options, shape):
    X, y = make_word_counts(rng, *shape, 3)
    actual, expected = (
        LinearDiscriminantAnalysis(**options).fit(rows, y).decision_function(X)
        for rows in (X, X.toarray())
    )
    assert_allclose(actual, expected, atol=1e-7 * abs(expected).max())


def test_estimator_partial_fit(rng):
    X, y = make_word_counts(rng, 300, 40, 3)
    model = LinearDiscriminantAnalysis()
    for start in range(0, 300, 100):
        model.partial_fit(X[start : start + 100], y[start : start + 100])
    assert_rows_close(model.coef_, LinearDiscriminantAnalysis().fit(X.toarray(), y).coef_, 1e-6)
