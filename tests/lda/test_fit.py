import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.covariance import oas
from sklearn.datasets import load_breast_cancer, load_digits

import fisherkit as fk
import reference
from reference import (
    EXAMPLE_LABELS,
    EXAMPLE_ROWS,
    assert_rows_close,
    compute_fisher_criterion,
    make_labeled_data,
)

# Rows, columns, classes, lda_dims and extra_pca_dims, on both sides of every size threshold.
SHAPES = [
    (12, 1, 3, 500, 200),
    (150, 4, 3, 500, 200),
    (300, 20, 40, 7, 200),
    (3000, 64, 10, 500, 200),
    (3000, 90, 300, 30, 25),
    (30_000, 12, 2, 500, 200),
    (1200, 1100, 5, 500, 600),
    (120, 1500, 12, 500, 30),
    (20, 30, 3, 500, 5),
]


def test_known_example():
    Z, M = fk.compute_lda_transform(EXAMPLE_ROWS, EXAMPLE_LABELS)
    assert_allclose(Z, [[-0.27010457, 0.31616844], [0.31238783, 0.19892813]], atol=1e-8)
    assert_allclose(M, [0.15796683, 1.38561235], atol=1e-8)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_matches_reference(rng, shape, threads):
    X, y = make_labeled_data(rng, *shape[:3])
    X.flags.writeable = False
    transform = fk.compute_lda_transform(X, y, *shape[3:])
    assert_rows_close(transform.Z, reference.compute_lda(X, y, *shape[3:]), 1e-7, any_sign=True)
    assert_allclose(transform.apply(X).mean(0), 0, atol=1e-11)


@pytest.mark.parametrize("shape", SHAPES[1:4], ids=str)
def test_matches_dlib_without_pca_truncation(dlib, rng, shape):
    X, y = make_labeled_data(rng, *shape[:3])
    Z, M = fk.compute_lda_transform(X, y, *shape[3:])
    (dlib_Z, dlib_M), _ = dlib.compute_lda_transform(X, y, *shape[3:])
    assert_rows_close(Z, dlib_Z, 1e-8, any_sign=True)
    assert_allclose(abs(M), abs(dlib_M), rtol=1e-7)


@pytest.mark.parametrize("shape", SHAPES[1:5] + SHAPES[7:], ids=str)
def test_row_order_and_label_invariance(rng, shape):
    X, y = make_labeled_data(rng, *shape[:3])
    order = rng.permutation(len(y))
    shuffled = fk.compute_lda_transform(X[order], (-y[order]).astype(str), *shape[3:])
    assert_rows_close(shuffled.Z, fk.compute_lda_transform(X, y, *shape[3:]).Z)


def test_sign_convention(rng):
    X, y = make_labeled_data(rng, 400, 10, 8)
    terms = fk.compute_lda_transform(X, y).Z * X.std(0)
    assert_array_equal(terms.max(1), abs(terms).max(1))


def test_sign_ties_are_order_invariant(rng):
    corners = np.array([(1, 1), (1, -1), (-1, 1), (-1, -1)]) * 0.1
    X, y = np.vstack([corners + (1, -1), corners - (1, -1)]), np.arange(8) // 4  # noqa: RUF005
    for order in (rng.permutation(8) for _ in range(20)):
        assert_allclose(fk.compute_lda_transform(X[order], y[order]).Z, [[2.5, -2.5]])


def test_column_scale_invariance(rng):
    X, y = make_labeled_data(rng, 500, 30, 6)
    units = np.logspace(-8, 8, 30)
    assert_rows_close(
        fk.compute_lda_transform(X * units, y).Z * units, fk.compute_lda_transform(X, y).Z
    )


def test_fisher_criterion_exceeds_dlib_on_breast_cancer(dlib):
    X, y = load_breast_cancer(return_X_y=True)
    dlib_criterion = compute_fisher_criterion(
        dlib.compute_lda_transform(X, y, 500, 200)[0][0], X, y
    )
    assert compute_fisher_criterion(fk.compute_lda_transform(X, y).Z, X, y) > 1.015 * dlib_criterion


def test_constant_and_duplicated_columns(rng):
    X, y = make_labeled_data(rng, 300, 5, 4)
    redundant = np.column_stack([X, np.full(300, 0.1), 2 * X[:, 0]])
    transform = fk.compute_lda_transform(redundant, y)
    assert_array_equal(transform.Z[:, 5], 0)
    assert_allclose(transform.Z @ [2, 0, 0, 0, 0, 0, -1], 0, atol=1e-12)
    assert_rows_close(
        transform.apply(redundant).T, fk.compute_lda_transform(X, y).apply(X).T, any_sign=True
    )


def test_zero_rows_beyond_rank(rng):
    X, y = make_labeled_data(rng, 100, 1, 9)
    Z, M = fk.compute_lda_transform(X * [1, 2, 0], y)
    assert Z.shape == (3, 3)
    assert Z[0].any()
    assert not Z[1:].any()
    assert not M[1:].any()


@pytest.mark.parametrize("scale", [1, 1000])
def test_label_valued_column(rng, scale):
    X, y = make_labeled_data(rng, 600, 6, 5)
    with_label_column = np.column_stack([X, scale * y])
    projected = fk.compute_lda_transform(with_label_column, y).apply(with_label_column)
    assert abs(np.corrcoef(projected[:, 0], y)[0, 1]) > 0.999999
    within, between = reference.compute_scatters(projected[:, 1:], y)
    assert_allclose(within, np.eye(3), atol=1e-6)
    assert_allclose(between, np.diag(np.sort(np.diag(between))[::-1]), atol=1e-6)


def test_whitening_with_degenerate_means(rng):
    noise, y = np.tile(rng.normal(size=(20, 6)), (4, 1)), np.arange(4).repeat(20)
    for X in (noise + y[:, None], noise):
        projected = fk.compute_lda_transform(X, y).apply(X)
        assert_allclose(reference.compute_scatters(projected, y)[0], np.eye(3), atol=1e-9)


@pytest.mark.parametrize("shape", [(30, 200, 5), (40, 10, 39), (150, 300, 15)], ids=str)
def test_singular_scatter_floor(rng, shape):
    X, y = make_labeled_data(rng, *shape)
    Z, expected = fk.compute_lda_transform(X, y).Z, reference.compute_lda(X, y)
    assert_rows_close(Z[:3], expected[:3], 1e-3, any_sign=True)
    assert len(Z) == len(expected)


@pytest.mark.parametrize(
    "shape", [(300, 20, 6, 500, 200), (3000, 90, 30, 10, 25), (90, 400, 9, 500, 200)], ids=str
)
def test_shrinkage_matches_reference(rng, shape):
    X, y = make_labeled_data(rng, *shape[:3])
    for intensity in (0.3, 1):
        Z = fk.compute_lda_transform(X, y, *shape[3:], shrinkage=intensity).Z
        assert_rows_close(Z, reference.compute_lda(X, y, *shape[3:], intensity), any_sign=True)


def test_auto_shrinkage_matches_oas(rng):
    X, y = make_labeled_data(rng, 80, 30, 6)
    residuals = X - np.array([X[y == k].mean(0) for k in y])
    expected = fk.compute_lda_transform(X, y, shrinkage=oas(residuals, assume_centered=True)[1])
    assert_rows_close(fk.compute_lda_transform(X, y, shrinkage="auto").Z, expected.Z)


def test_shrinkage_reduces_small_sample_error():
    X, y = load_digits(return_X_y=True)
    unshrunk, shrunk = (
        fk.pairwise_equal_error_rate(
            fk.compute_lda_transform(X[:70], y[:70], shrinkage=s).apply(X[70:]), y[70:]
        )
        for s in (None, "auto")
    )
    assert shrunk.error < 0.7 * unshrunk.error


@pytest.mark.parametrize(
    ("dtype", "scale"), [("f8", 1e120), ("f8", 1e-120), ("f4", 1e30), ("f4", 1e-30)]
)
@pytest.mark.parametrize("shape", [(100, 6, 4), (40, 90, 4)], ids=str)
def test_extreme_scale_equivariance(rng, dtype, scale, shape):
    X, y = make_labeled_data(rng, *shape)
    Z = fk.compute_lda_transform((X * scale).astype(dtype), y, 3, 10).Z.astype(float)
    assert_rows_close(Z * scale, fk.compute_lda_transform(X, y, 3, 10).Z, 1e-3)


@pytest.mark.parametrize(
    ("dtype", "scale"), [("f8", 1e300), ("f8", 1e-160), ("f8", 1e-300), ("f4", 1e-42)]
)
@pytest.mark.parametrize("shape", [(100, 6, 4), (40, 90, 4)], ids=str)
def test_rejects_out_of_range_scales(rng, dtype, scale, shape):
    X, y = make_labeled_data(rng, *shape)
    with pytest.raises(ValueError, match="rescale"):
        fk.compute_lda_transform((X * scale).astype(dtype), y)


@pytest.mark.parametrize(
    ("overrides", "error", "message"),
    [
        ({"row_labels": [0] * 9}, ValueError, "at least two classes"),
        ({"row_labels": range(9)}, ValueError, "no variation within the classes"),
        ({"X": np.full((9, 2), 0.1)}, ValueError, "no variation within the classes"),
        ({"row_labels": [0, 1]}, ValueError, "row_labels has 2, but X has 9"),
        ({"X": np.ones(9)}, ValueError, "X must be 2-D"),
        ({"X": np.ones((9, 0))}, ValueError, "at least one column"),
        ({"X": np.ones((0, 2)), "row_labels": []}, ValueError, "at least two classes"),
        ({"lda_dims": 0}, ValueError, "lda_dims must be at least 1"),
        ({"lda_dims": 1.5}, TypeError, "lda_dims must be an integer"),
        ({"extra_pca_dims": -1}, ValueError, "extra_pca_dims"),
        ({"shrinkage": 2}, ValueError, "shrinkage"),
        ({"shrinkage": "ledoit"}, ValueError, "shrinkage"),
        ({"sample_weight": [1] * 8 + [-1]}, ValueError, "negative weight at index 8"),
        ({"sample_weight": [np.nan] * 9}, ValueError, "sample_weight has NaN"),
        ({"sample_weight": [1] * 3 + [0] * 6}, ValueError, "at least two classes"),
    ],
)
def test_invalid_arguments(overrides, error, message):
    with pytest.raises(error, match=message):
        fk.compute_lda_transform(**{"X": EXAMPLE_ROWS, "row_labels": EXAMPLE_LABELS, **overrides})


@pytest.mark.parametrize("shape", [(9000, 40, 4), (50, 300, 4), (900, 900, 4)], ids=str)
@pytest.mark.parametrize(("value", "value_name"), [(np.nan, "NaN"), (-np.inf, "infinity")])
@pytest.mark.parametrize("label", [0, 99], ids=["existing-class", "singleton-class"])
def test_non_finite_error_position(rng, shape, value, value_name, label):
    X, y = make_labeled_data(rng, *shape, dtype=np.float32)
    X[37, 11], y[37] = value, label
    with pytest.raises(ValueError, match=f"X has {value_name} at row 37, column 11"):
        fk.compute_lda_transform(X, y, 2, 5)


def test_precision_loss_error_has_column(rng):
    X, y = make_labeled_data(rng, 300, 40, 5)
    X[7, 3:] = 1e20
    with pytest.raises(fk._core.PrecisionLossError) as caught:
        fk._core.fit_lda_to_rows(X, y.astype(np.int32), 5, None, 4, 10, 0.0)
    assert caught.value.column == 3
    with pytest.raises(ValueError, match=r"X has 1e\+20 at row 7, column 3"):
        fk.compute_lda_transform(X, y, 4, 10)


def test_progress_bar(capsys):
    fk.compute_lda_transform(EXAMPLE_ROWS, EXAMPLE_LABELS)
    assert capsys.readouterr().err == ""
    fk.compute_lda_transform(EXAMPLE_ROWS, EXAMPLE_LABELS, progress=True)
    assert "100%" in capsys.readouterr().err


@pytest.mark.parametrize("unit", [1e8, 1e-8])
def test_scale_invariance_with_redundant_columns(rng, unit):
    X, y = make_labeled_data(rng, 300, 6, 4)
    flag = rng.random(300) < 0.5
    independent = np.column_stack([X * [unit, 1, 1, 1, 1, 1 / unit], flag])
    redundant = np.column_stack([independent, ~flag, independent[:, 0]])
    projected = [
        fk.compute_lda_transform(rows, y).apply(rows).T for rows in (redundant, independent)
    ]
    assert_rows_close(*projected, 1e-7, any_sign=True)


def test_auto_shrinkage_with_normalized_weights(rng):
    X, y = make_labeled_data(rng, 100, 20, 4)
    Z = fk.compute_lda_transform(X, y, shrinkage="auto", sample_weight=np.full(100, 0.01)).Z
    assert_rows_close(Z / 10, fk.compute_lda_transform(X, y, shrinkage="auto").Z)
