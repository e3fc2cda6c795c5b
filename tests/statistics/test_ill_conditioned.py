"""LDA on ill-conditioned data, compared with an SVD of the samples."""

import pickle
from unittest import mock

import dask.array as da
import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis as SklearnLda

import fisherkit as fk
from fisherkit._core import PcaMethod
from fisherkit._validation.sparse import SparseRows
from fisherkit.sklearn import LinearDiscriminantAnalysis as FisherkitLda
from reference import assert_rows_close, compute_scatters, fit_with_pca_method, make_labeled_data


def sample_indices(rng, size, max_count):
    return rng.choice(size, rng.integers(1, max_count + 1), replace=False)


def scale_columns(rng, X, y, factor):
    X[:, sample_indices(rng, X.shape[1], 3)] *= factor


def scale_column_block(rng, X, y, factor):
    X[:, : rng.integers(4, X.shape[1] - 3)] *= factor ** rng.choice([-1, 1])


def scale_every_column(rng, X, y, factor):
    X *= factor ** rng.random(X.shape[1]) ** rng.choice([1, 10])


def scale_rows(rng, X, y, factor):
    X[sample_indices(rng, len(X), 3)] *= factor ** rng.choice([-1, 1, 1, 1])


def scale_elements(rng, X, y, factor):
    rows = sample_indices(rng, len(X), 4)
    X[rows, rng.integers(0, X.shape[1], len(rows))] *= factor


def add_offsets(rng, X, y, factor):
    X[:, sample_indices(rng, X.shape[1], X.shape[1])] += factor**0.75


def add_ids(rng, X, y, factor):
    X[:, 1] = rng.permutation(len(X)) * factor**0.8
    X[:, 2] = 1.7e9 + 3e7 * rng.random(len(X))


def add_one_hot(rng, X, y, factor):
    X[:, -4:] = np.eye(4)[rng.integers(0, 4, len(X))] * 2.0 ** np.round(np.log2(factor) / 2)


def add_collinear_column(rng, X, y, factor):
    X[:, 3] *= factor
    X[:, 4] = -2 * X[:, 3]


PERTURBATIONS = [
    *(scale_columns, scale_column_block, scale_every_column, scale_rows, scale_elements),
    *(add_offsets, add_ids, add_one_hot, add_collinear_column),
]


def compute_principal_components(X, count):
    """Return the leading standardized components, and the last one's relative singular value.

    The rank is determined after equilibration, where the SVD separates rounding from variance.
    """
    centered = X - X[0]
    centered -= centered.mean(0)
    centered = centered[:, centered.any(0)]
    span, singular_values, _ = np.linalg.svd(centered / np.linalg.norm(centered, axis=0), False)
    span = span[:, singular_values > 1e-14 * singular_values[0]]
    # Pivoting sorts the columns by norm, so that this SVD is accurate for the small ones.
    rotation, r_factor, _ = scipy.linalg.qr(span.T @ centered, mode="economic", pivoting=True)
    left = scipy.linalg.svd(r_factor, full_matrices=False, lapack_driver="gesvd")[0][:, :count]
    last = min(count, len(singular_values)) - 1
    return span @ rotation @ left, singular_values[last] / singular_values[0]


def project_rows(Z, X):
    rows = np.asarray(X, np.longdouble)
    return np.float64((rows - rows.mean(0)) @ np.longdouble(Z).T)


def compute_fisher_eigenvalues(projections, y):
    within, between = compute_scatters(projections, y)
    return scipy.linalg.eigvalsh(between, within)[::-1]


def fit_streamed(X, y, dims, extra_dims):
    """Fit two merged streams. Pickling flushes the buffer after each batch."""
    parts = [fk.LdaStatistics(), fk.LdaStatistics()]
    for index, rows in enumerate(np.array_split(np.arange(len(X)), 6)):
        parts[index % 2] = pickle.loads(pickle.dumps(parts[index % 2].update(X[rows], y[rows])))
    return parts[0].merge(parts[1]).solve(dims, extra_dims)


def make_dense_fit(pca_method):
    return lambda X, y, dims, extra_dims: fit_with_pca_method(pca_method, X, y, dims, extra_dims)


def make_sparse_fit(pca_method):
    return lambda X, y, dims, extra_dims: fit_with_pca_method(
        pca_method, SparseRows(csr_array(X), None), y, dims, extra_dims
    )


def fit_dask_krylov(X, y, dims, extra_dims):
    with mock.patch("fisherkit._dask.lda.MAX_CHUNK_BYTES", X.nbytes / 3):
        return fk.compute_lda_transform(da.from_array(X, (len(X) // 3, -1)), y, dims, extra_dims)


# (fit function, row count, column count, extra_pca_dims, whether PCA is exact). The large shapes
# use float32 products for float32 input.
FITS = {
    "all columns": (make_dense_fit(PcaMethod.SCATTER), 400, 24, 200, True),
    "scatter": (make_dense_fit(PcaMethod.SCATTER), 400, 60, 20, True),
    "stream": (fit_streamed, 400, 60, 20, True),
    "stream of all columns": (fit_streamed, 400, 24, 200, True),
    "gram": (make_dense_fit(PcaMethod.GRAM), 120, 300, 20, True),
    "krylov": (make_dense_fit(PcaMethod.KRYLOV), 300, 260, 20, False),
    "sparse krylov": (make_sparse_fit(PcaMethod.KRYLOV), 300, 260, 20, False),
    "stream of few rows": (fit_streamed, 60, 160, 20, True),
    "large passes": (fit_dask_krylov, 900, 600, 20, False),
    "large scatter": (make_dense_fit(PcaMethod.SCATTER), 8000, 260, 20, True),
    "large gram": (make_dense_fit(PcaMethod.GRAM), 520, 1900, 20, True),
    "large krylov": (make_dense_fit(PcaMethod.KRYLOV), 1200, 800, 66, False),
    "large stream": (fit_streamed, 900, 600, 20, False),
}


def check_fit(fit, X, y, extra_dims, is_exact):
    dims = y.max()
    expected, resolution = compute_principal_components(X.astype(np.float64), dims + extra_dims)
    try:
        Z = fit(X, y, dims, extra_dims).Z
    except ValueError as error:
        assert "cannot resolve" in str(error)  # noqa: PT017
        assert resolution < 1e-11
        return
    assert len(Z) == dims
    # The unavoidable error from rounding X and Z to their dtype.
    rounding_error = (
        np.finfo(Z.dtype).eps * np.linalg.norm(abs(X - X.mean(0)) @ abs(Z.T), axis=0).max()
    )
    if X.dtype == np.float32 and rounding_error > 1e-3:  # due to an outlier, so compare the inliers
        inliers = X[np.argsort(abs(X).max(1))[:-5]].astype(np.float64)
        float32_fit, float64_fit = (
            fit(rows, y, dims, extra_dims) for rows in (X, X.astype(np.float64))
        )
        assert_rows_close(
            float32_fit.apply(inliers).T, float64_fit.apply(inliers).T, 1e-2, any_sign=True
        )
        return
    tolerance = 30 * rounding_error + (2e-3 if X.dtype == np.float32 else 1e-4)
    projections = project_rows(Z, X)
    assert_allclose(compute_scatters(projections, y)[0], np.eye(dims), atol=tolerance)
    expected_eigenvalues = compute_fisher_eigenvalues(expected, y)[:dims]
    assert_allclose(
        compute_fisher_eigenvalues(projections, y),
        expected_eigenvalues,
        rtol=tolerance + (0 if is_exact else 0.15),
        atol=1e-4 if is_exact else 1e-3,
    )


@pytest.mark.parametrize("dtype", ["f8", "f4"])
@pytest.mark.parametrize("perturb", PERTURBATIONS, ids=lambda perturb: perturb.__name__)
@pytest.mark.parametrize("name", FITS)
def test_perturbed_data_matches_svd(name, perturb, dtype):
    for seed in [3 + PERTURBATIONS.index(perturb) % 3] if "large" in name else range(6):
        check_perturbed_fit(name, [perturb], dtype, seed)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("name", [name for name in FITS if "large" not in name])
def test_two_perturbations_match_svd(name, seed):
    perturbations = np.random.default_rng(seed).choice(PERTURBATIONS, 2, replace=False)
    check_perturbed_fit(name, perturbations, "f8", seed)


def check_perturbed_fit(name, perturbations, dtype, seed):
    fit, rows, columns, extra_dims, is_exact = FITS[name]
    rng = np.random.default_rng([seed, *map(PERTURBATIONS.index, perturbations)])
    X, y = make_labeled_data(rng, rows, columns, 5, decay=0.5 if is_exact else 0.8)
    for perturb in perturbations:
        perturb(rng, X, y, 100.0 ** ((1 + seed % 6) / len(perturbations)))
    check_fit(fit, X.astype(dtype), y, extra_dims, is_exact)


def make_classes(rng, rows, columns, classes, separation=0.3):
    y = np.arange(rows) % classes
    return rng.normal(size=(rows, columns)) + separation * rng.normal(size=(classes, columns))[y], y


def compute_accuracy(transform, X, y):
    """Return the accuracy of the nearest-class-mean classifier."""
    projections = transform.apply(X).astype(np.float64)
    means = np.array([projections[y == label].mean(0) for label in np.unique(y)])
    return np.mean(np.linalg.norm(projections[:, None] - means, axis=2).argmin(1) == y)


def fit_dask(X, y, dims, extra_dims):
    return fk.compute_lda_transform(da.from_array(X, (len(X) // 7, -1)), y, dims, extra_dims)


FIT_FUNCTIONS = {name: FITS[name][0] for name in ("scatter", "gram", "krylov", "stream")} | {
    "dask": fit_dask
}
parametrize_fit = pytest.mark.parametrize("fit", FIT_FUNCTIONS.values(), ids=FIT_FUNCTIONS)


@parametrize_fit
@pytest.mark.parametrize("extra_dims", [10, 200])
@pytest.mark.parametrize("unit", [1e-3, 1, 1e9])
def test_class_constant_feature_beside_timestamp(rng, fit, extra_dims, unit):
    X, y = make_classes(rng, 400, 30, 2, separation=0)
    X = np.column_stack([1e-4 * X, 1.7e9 + 3e7 * rng.random(400), unit * y])
    assert compute_accuracy(fit(X[:200], y[:200], 1, extra_dims), X[200:], y[200:]) == 1


@parametrize_fit
@pytest.mark.parametrize("seconds", [1e-2, 1, 1e3])
def test_timestamp_difference_is_preserved(rng, fit, seconds):
    X, y = make_classes(rng, 600, 30, 2, separation=0)
    start = 1.7e9 + 3e7 * rng.random(600)
    X = np.column_stack([1e-4 * X, start, start + seconds * (y + 0.1 * rng.normal(size=600))])
    assert compute_accuracy(fit(X[:300], y[:300], 1, 10), X[300:], y[300:]) == 1


@parametrize_fit
@pytest.mark.parametrize("size", [1e3, 1e6, 1e9])
def test_per_row_offset_matches_svd(rng, fit, size):
    X, y = make_labeled_data(rng, 300, 40, 5, decay=0.8)
    check_fit(fit, X + size * rng.normal(size=(300, 1)), y, 30, True)


@parametrize_fit
@pytest.mark.parametrize("value", [1e15, 1e30, 1e100])
def test_single_outlier_is_scale_invariant(rng, fit, value):
    X, y = make_classes(rng, 300, 40, 5)
    projections = []
    for outlier in (1e9, value):
        X[7, 3] = outlier
        projections.append(fit(X, y, 4, 30).apply(X).T)
    assert_rows_close(*projections, 1e-5, any_sign=True)


@parametrize_fit
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("row", [0, 150, 299])
@pytest.mark.parametrize("columns", [slice(None), slice(5, 12)], ids=["all", "some"])
def test_sentinel_row_error_location(rng, fit, dtype, row, columns):
    X, y = make_classes(rng, 300, 40, 5)
    X[row, columns] = 1e20
    location = (
        "" if fit in (fit_streamed, fit_dask) else rf"X has 1e\+20 at row {row}, column \d+, and "
    )
    with pytest.raises(ValueError, match=rf"{location}column \d+ .* float64 cannot resolve"):
        fit(X.astype(dtype), y, 4, 10)


@pytest.mark.parametrize("is_first", [False, True])
def test_outlier_row_in_separate_batch(rng, is_first):
    X, y = make_classes(rng, 300, 20, 4)
    X[:2] *= [[1e9], [1]]
    y[:2] = 0
    parts = [(X[:2], y[:2]), (X[2:], y[2:])][:: 1 if is_first else -1]
    statistics = pickle.loads(pickle.dumps(fk.LdaStatistics().update(*parts[0])))
    merged = fk.LdaStatistics().update(*parts[1]).merge(statistics)
    for combined in (merged, statistics.update(*parts[1])):
        check_fit(lambda *_, combined=combined: combined.solve(), X, y, 200, True)


@parametrize_fit
@pytest.mark.parametrize(("dtype", "size"), [("f4", 1e-42), ("f8", 1e-135), ("f8", 1e-310)])
def test_near_constant_feature_has_zero_weight(rng, fit, dtype, size):
    X, y = make_classes(rng, 200, 12, 4)
    X = np.column_stack([X, size * rng.random(200)]).astype(dtype)
    Z = fit(X, y, 3, 200).Z
    assert_array_equal(Z[:, -1], 0)
    assert_rows_close(Z[:, :-1], fk.compute_lda_transform(X[:, :-1], y).Z, 1e-5)


@pytest.mark.parametrize(("dtype", "size"), [("f4", 1e-34), ("f8", 1e-128)])
def test_small_feature_keeps_weight(rng, dtype, size):
    X, y = make_classes(rng, 200, 12, 4)
    units = np.append(np.ones(11), size)
    Z = fk.compute_lda_transform((X * units).astype(dtype), y).Z
    assert_rows_close(Z * units, fk.compute_lda_transform(X, y).Z, 1e-5)


@pytest.mark.parametrize("solver", ["svd", "lsqr", "eigen"])
@pytest.mark.parametrize("shape", [(200, 12), (30, 60)], ids=str)
def test_estimator_ignores_near_constant_feature(rng, solver, shape):
    X, y = make_classes(rng, *shape, 3)
    X = np.column_stack([X, 1e-42 * rng.random(len(X))]).astype(np.float32)
    expected = FisherkitLda(solver).fit(X[:, :-1], y).predict_proba(X[:, :-1])
    assert_allclose(FisherkitLda(solver).fit(X, y).predict_proba(X), expected, atol=1e-5)


@parametrize_fit
def test_float32_rounding_direction_has_zero_weight(rng, fit):
    X, y = make_classes(rng, 300, 30, 5)
    centered = np.float32(X - X.mean(1, keepdims=True))  # as after layer normalization
    Z = fit(centered, y, 4, 200).Z
    assert abs(Z.sum(1)).max() < 1e-5 * abs(Z).max()


def test_singular_scatter_with_id_feature(rng):
    X, y = make_classes(rng, 260, 400, 10)
    X = np.column_stack([X, 1e9 * rng.random(260)])
    for fit in FIT_FUNCTIONS.values():
        assert compute_accuracy(fit(X[:60], y[:60], 9, 200), X[60:], y[60:]) > 0.9


@pytest.mark.parametrize("solver", ["svd", "eigen"])
@pytest.mark.parametrize(
    "perturb", [scale_column_block, scale_rows, add_ids], ids=lambda f: f.__name__
)
@pytest.mark.parametrize("shape", [(400, 60), (100, 300)], ids=str)
def test_pca_dims_keeps_small_features(rng, solver, perturb, shape):
    X, y = make_labeled_data(rng, *shape, 4, separation=0.3)
    perturb(rng, X, y, 1e8)
    principal = compute_principal_components(X, 20)[0]
    expected = SklearnLda(solver).fit(principal, y).predict_proba(principal)
    assert_allclose(
        FisherkitLda(solver, pca_dims=20).fit(X, y).predict_proba(X), expected, atol=1e-4
    )


def add_timestamp_pair(rng, X, y):
    X[:, 0] = 1.7e9 + 3e7 * rng.random(len(X))
    X[:, 1] = X[:, 0] + y % 2 + 0.1 * rng.normal(size=len(X))


def add_partial_outlier_row(rng, X, y):
    X[5, :40] = 99_999_999


def add_offset_to_rows(rng, X, y):
    X[:200, :40] += 1e8


@pytest.mark.parametrize(
    "perturb", [add_timestamp_pair, add_partial_outlier_row, add_offset_to_rows]
)
@pytest.mark.parametrize(("chunk", "classes"), [(25, 4), (85, 4), (590, 4), (20, 150)])
def test_wide_chunks_match_one_shot(rng, perturb, chunk, classes):
    X, y = make_classes(rng, 600, 80, classes)
    perturb(rng, X, y)
    expected = compute_fisher_eigenvalues(project_rows(fk.compute_lda_transform(X, y, 3).Z, X), y)
    chunked = fk.compute_lda_transform(da.from_array(X, (chunk, -1)), y, 3)
    assert_allclose(compute_fisher_eigenvalues(project_rows(chunked.Z, X), y), expected, rtol=1e-3)


@parametrize_fit
def test_outlier_rows_with_singular_scatter(rng, fit):
    X, y = make_classes(rng, 300, 30, 5)
    X[:, -4:] = np.eye(4)[rng.integers(0, 4, 300)]
    X[9, :-4] = 99_999_999
    check_fit(fit, X, y, 200, True)
    X, y = make_classes(rng, 40, 200, 5)
    X[[3, 20]] = -9_999_999
    assert fit(X, y, 4, 200).Z.any(1).all()
