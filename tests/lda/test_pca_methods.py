import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.fft import dct
from scipy.linalg import subspace_angles

import fisherkit as fk
import reference
from fisherkit._core import PcaMethod
from reference import (
    PCA_METHODS,
    assert_rows_close,
    compute_fisher_criterion,
    fit_with_pca_method,
    make_labeled_data,
)

parametrize_pca_methods = pytest.mark.parametrize("pca_method", PCA_METHODS, ids=str)


def make_gapped_data(rng, row_count, column_count, rank, class_count):
    """Return data with a spectral gap after ``rank``, on which Krylov iteration is exact."""
    X, y = make_labeled_data(rng, row_count, rank, class_count)
    return X @ rng.normal(size=(rank, column_count)) + 0.01 * rng.normal(
        size=(row_count, column_count)
    ), y


def compute_projected_variance(X, directions):
    return np.var(X @ np.linalg.qr(directions.astype(float))[0], axis=0).sum()


def compute_krylov_variance(X, y):
    # With no extra dimensions, the rows of Z span the principal directions.
    return compute_projected_variance(
        X, fit_with_pca_method(PcaMethod.KRYLOV, X, y, y.max(), 0).Z.T
    )


def compute_dlib_variance(dlib, X, direction_count):
    return compute_projected_variance(X, dlib.principal_directions(X - X.mean(0), direction_count))


@parametrize_pca_methods
@pytest.mark.parametrize("shrinkage", [0.0, 0.2])
def test_pca_methods_match_reference(rng, pca_method, shrinkage, threads):
    X, y = make_gapped_data(rng, 1100, 600, 25, 6)
    Z = fit_with_pca_method(pca_method, X, y, 5, 20, shrinkage=shrinkage).Z
    assert_rows_close(Z, reference.compute_lda(X, y, 5, 20, shrinkage), any_sign=True)
    assert_rows_close(Z, fit_with_pca_method(PcaMethod.SCATTER, X, y, 5, 20, shrinkage=shrinkage).Z)


@parametrize_pca_methods
def test_weights_equal_repetition(rng, pca_method, threads):
    X, y = make_labeled_data(rng, 600, 300, 7)
    weights = np.where(y == 3, 0, rng.integers(0, 3, 600))
    weighted = fit_with_pca_method(
        pca_method, X, y, 500, 10, weights.astype(float), shrinkage="auto"
    )
    repeated = fit_with_pca_method(
        pca_method, X.repeat(weights, 0), y.repeat(weights), 500, 10, shrinkage="auto"
    )
    assert len(weighted.Z) == 5
    assert_rows_close(weighted.Z, repeated.Z)
    assert_allclose(weighted.M, repeated.M, rtol=1e-7)


@parametrize_pca_methods
@pytest.mark.parametrize("rank", [3, 40, 150])
def test_null_space_has_zero_weight(rng, pca_method, rank):
    X, y = make_labeled_data(rng, 500, rank, 6)
    mixing = rng.normal(size=(rank, 400)) * (np.arange(400) > 9)
    Z = fit_with_pca_method(pca_method, X @ mixing + 5, y, 5, 20).Z
    assert_array_equal(Z[:, :10], 0)
    assert_allclose(Z @ np.linalg.pinv(mixing) @ mixing, Z, atol=1e-7 * abs(Z).max())
    assert Z.any(axis=1).sum() == min(rank, 5)


@pytest.mark.parametrize("decay", [0, 0.25, 0.5, 1])
@pytest.mark.parametrize(
    "shape", [(1000, 1000, 100), (2000, 700, 70), (700, 2000, 64), (900, 900, 3)], ids=str
)
@pytest.mark.parametrize("is_axis_aligned", [False, True])
def test_krylov_variance_matches_dlib(dlib, rng, decay, shape, is_axis_aligned):
    row_count, column_count, direction_count = shape
    X, y = make_labeled_data(
        rng, row_count, column_count, direction_count + 1, decay=decay, separation=0.01
    )
    if is_axis_aligned:  # the worst case for a sparse sketch
        X = rng.normal(size=X.shape) * np.arange(1.0, column_count + 1) ** -decay
    assert compute_krylov_variance(X, y) >= 0.999 * compute_dlib_variance(dlib, X, direction_count)


@pytest.mark.uninstrumented
def test_krylov_variance_with_slow_decay(dlib, rng):
    # Insufficient oversampling is detectable only with this many columns.
    size, direction_count = 10_000, 64
    X = dct(np.diag(rng.permutation(np.arange(1.0, size + 1) ** -0.2)), norm="ortho")
    y = np.arange(size) % (direction_count + 1)
    assert compute_krylov_variance(X, y) >= 0.999 * compute_dlib_variance(dlib, X, direction_count)


@pytest.mark.parametrize("decay", [0, 0.5, 1])
def test_krylov_variance_in_float32(rng, decay):
    X, y = make_labeled_data(rng, 1500, 1500, 101, decay=decay, separation=0.01, dtype=np.float32)
    assert compute_krylov_variance(X, y) == pytest.approx(
        compute_krylov_variance(X.astype(float), y), rel=1e-5
    )


def test_krylov_row_order_and_batch_invariance(rng):
    X, y = make_labeled_data(rng, 1000, 1000, 5, decay=0)
    Z = fk.compute_lda_transform(X, y, 4, 10).Z
    assert_rows_close(Z, fit_with_pca_method(PcaMethod.KRYLOV, X, y, 4, 10).Z)
    assert_rows_close(fk.compute_lda_transform(X[::-1], y[::-1], 4, 10).Z, Z)
    assert_rows_close(fk.LdaStatistics().update(X, y).solve(4, 10).Z, Z)


@pytest.mark.parametrize(
    ("pca_method", "shape", "extra_pca_dims"),
    [
        (PcaMethod.SCATTER, (60_000, 100, 20), 200),
        (PcaMethod.GRAM, (600, 2000, 20), 100),
        (PcaMethod.KRYLOV, (1200, 900, 20), 60),
    ],
    ids=["scatter", "gram", "krylov"],
)
@pytest.mark.parametrize(
    ("decay", "offset", "separation"), [(0.5, 1e4, 1), (1, 0, 1), (1, 0, 300), (2, 0, 1)]
)
def test_float32_matches_float64(rng, pca_method, shape, extra_pca_dims, decay, offset, separation):
    X, y = make_labeled_data(rng, *shape, decay=decay, separation=separation)
    X = (X - 3 + offset).astype(np.float32)
    float32_Z, float64_Z = (
        fit_with_pca_method(pca_method, rows, y, 500, extra_pca_dims).Z
        for rows in (X, X.astype(np.float64))
    )
    assert float32_Z.dtype == np.float32
    assert compute_fisher_criterion(float32_Z, X, y) == pytest.approx(
        compute_fisher_criterion(float64_Z, X, y), rel=1e-3
    )
    assert subspace_angles(float32_Z.T, float64_Z.T).max() < np.radians(1)


def test_float32_error_with_singular_scatter(rng):
    X, y = make_labeled_data(rng, 1500, 8000, 150, separation=0.5, dtype=np.float32)
    train_mask = y >= 110
    errors = [
        fk.pairwise_equal_error_rate(
            fk.compute_lda_transform(rows[train_mask], y[train_mask]).apply(rows[~train_mask]),
            y[~train_mask],
        ).error
        for rows in (X, X.astype(np.float64))
    ]
    assert errors[0] == pytest.approx(errors[1], abs=0.005)


@pytest.mark.parametrize(
    "perturbation", ["outliers", "huge", "tiny", "collinear", "initially-constant"]
)
def test_float32_with_late_ill_conditioning(rng, perturbation, threads):
    X, y = make_labeled_data(rng, 70_000, 100, 6)
    X -= 3
    if perturbation == "outliers":
        X[-3000:] += 1e4 * rng.normal(size=(3000, 1))
    elif perturbation == "collinear":
        X[:, 0] = X[:, 1] + 1e-4 * (y + rng.normal(size=len(y)))
    elif perturbation == "initially-constant":
        X[:, 0] = np.where(np.arange(len(y)) < 30_000, 0, 1e-25 * (y + rng.normal(size=len(y))))
    else:
        X *= 1e25 if perturbation == "huge" else 1e-25
    X = X.astype(np.float32)
    projected = [
        fk.compute_lda_transform(rows, y).apply(X.astype(float)) for rows in (X, X.astype(float))
    ]
    assert_rows_close(projected[0].T, projected[1].T, 2e-3)
