"""Valid input of any dtype and layout matches float64 arrays; invalid input names the cause."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal

import fisherkit as fk
from reference import EXAMPLE_LABELS, EXAMPLE_ROWS, assert_rows_close

DTYPES = [np.dtype(code).newbyteorder(order) for code in "?bBhHiIqQefdg" for order in "<>"]


def make_unaligned(array):
    unaligned = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    unaligned[...] = array
    return unaligned


def make_layouts(array):
    interleaved = np.stack([array, array, array], axis=-1)
    return [
        array,
        np.asfortranarray(array),
        interleaved[..., 1],
        np.flip(np.flip(array).copy()),
        make_unaligned(array),
    ]


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_dtypes_and_layouts(rng, dtype):
    y = rng.integers(0, 4, 3000)
    X = (rng.integers(0, 100, (3000, 21)) * (rng.random((3000, 21)) < 0.3 + y[:, None] / 9)).astype(
        dtype
    )
    X_float64 = X.astype(np.float64)
    for rows, scores in zip(make_layouts(X), make_layouts(X[:, 0]), strict=True):
        for row_count in (3000, 15):  # tall and wide
            Z = fk.compute_lda_transform(rows[:row_count], y[:row_count], 2, 3).Z
            assert Z.dtype == (np.float32 if dtype.char == "f" else np.float64)
            assert_rows_close(
                Z, fk.compute_lda_transform(X_float64[:row_count], y[:row_count], 2, 3).Z, 1e-6
            )
        for function in (fk.equal_error_rate, fk.compute_roc_curve):
            assert_array_equal(
                function(scores, rows[:, 1]), function(X_float64[:, 0], X_float64[:, 1])
            )


def test_float16_conversion_is_exact():
    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    halves = halves[~np.isnan(halves)]
    assert_array_equal(
        fk.Scores(positives=halves, negatives=[0]).positives, np.sort(halves.astype(float))
    )


@pytest.mark.parametrize(
    "container",
    [
        np.ndarray.tolist,
        lambda X: pd.DataFrame(X, columns=["nnz", "filled"]),
        lambda X: pd.DataFrame(X).astype({0: "Int64", 1: "Float32"}),
        lambda X: pd.DataFrame(X).astype({0: object}),
        lambda X: pl.DataFrame(X, orient="row"),
        np.ma.masked_invalid,
        lambda X: np.vectorize(Decimal)(X.astype(str)),
    ],
)
def test_matrix_containers(container):
    Z = fk.compute_lda_transform(container(np.array(EXAMPLE_ROWS)), EXAMPLE_LABELS).Z
    assert_rows_close(Z, fk.compute_lda_transform(EXAMPLE_ROWS, EXAMPLE_LABELS).Z)


@pytest.mark.parametrize(
    "container",
    [
        tuple,
        pd.Series,
        pd.DataFrame,
        pl.Series,
        pd.array,
        lambda x: [x],
        lambda x: np.c_[x],
        lambda x: pd.Series(x, index=x[::-1]),
    ],
)
def test_score_containers(container):
    assert fk.equal_error_rate(container([0, 1, 1, 3, 3]), container([2, 3, 3, 5])) == (0.4, 3)


def test_memory_maps(tmp_path):
    np.save(tmp_path / "X.npy", np.float32(EXAMPLE_ROWS))
    X = np.load(tmp_path / "X.npy", mmap_mode="r")
    assert_array_equal(
        fk.compute_lda_transform(X, EXAMPLE_LABELS).Z,
        fk.compute_lda_transform(X.copy(), EXAMPLE_LABELS).Z,
    )


NAMES = ["ann", "bø", "a much longer name"]


@pytest.mark.parametrize(
    "classes",
    [
        [-5, 2**63, 2**63 + 1],
        [[-5], [2**63], [2**63 + 1]],
        [10**30, 10**30 + 1, 0],
        [2**53, 2**53 + 1, 1.0],
        np.array([1, 256, 65536], ">u8"),
        np.int8([-1, 0, 1]),
        np.float16([1, 2, 3]),
        np.longdouble([1, 2, 3]),
        NAMES,
        np.array(NAMES),
        np.array(NAMES, np.dtypes.StringDType()),
        np.array([b"a", b"b", b"abc"]),
        np.array([[1], [2], [3]]),
        np.array([1, 2, 3], "M8[D]"),
        pd.Series(NAMES),
        pd.Categorical(NAMES, categories=[*NAMES, "unused"]),
        pd.Series([0.5, 1, 0.1], dtype="category"),
        pd.array([1, 2, 3], "Int64"),
        pl.Series(NAMES),
        pl.Series(NAMES, dtype=pl.Categorical),
    ],
    ids=lambda classes: f"{type(classes).__name__}-{getattr(classes, 'dtype', '')}",
)
def test_label_types(classes):
    labels = (
        [classes[k] for k in EXAMPLE_LABELS] if type(classes) is list else classes[EXAMPLE_LABELS]
    )
    expected = fk.compute_lda_transform(EXAMPLE_ROWS, EXAMPLE_LABELS).Z
    assert_array_equal(fk.compute_lda_transform(EXAMPLE_ROWS, labels).Z, expected)
    assert_array_equal(fk.LdaStatistics().update(EXAMPLE_ROWS, labels).solve().Z, expected)


def test_boolean_and_signed_zero_labels():
    expected = fk.compute_lda_transform(EXAMPLE_ROWS[:4], [0, 0, 1, 1]).Z
    for labels in ([False, False, True, True], np.array([0.0, -0.0, 1, 1])):
        assert_array_equal(fk.compute_lda_transform(EXAMPLE_ROWS[:4], labels).Z, expected)


@pytest.mark.parametrize(
    ("labels", "error", "message"),
    [
        (["a", "b", None, "a"], ValueError, "missing label .* index 2"),
        (["a", "b", np.nan, "a"], ValueError, "missing label .* index 2"),
        (np.array([0, 1, np.nan, np.nan]), ValueError, "missing label .* index 2"),
        (pd.Series(["a", "b", None, "a"], dtype="string"), ValueError, "missing label .* index 2"),
        (pd.Categorical(["a", "b", None, "a"]), ValueError, "missing label .* index 2"),
        (pd.Categorical([0.5, 1, None, 1]), ValueError, "missing label .* index 2"),
        (pl.Series(["a", "b", None, "a"]), ValueError, "missing label .* index 2"),
        (pl.Series([1, 2, None, 1]), ValueError, "missing label .* index 2"),
        (np.array([0, 1, "NaT", 0], "M8[D]"), ValueError, "missing label .* index 2"),
        (np.ma.masked_equal([0, 1, 2, 0], 2), ValueError, "masked entry at index 2"),
        ([0, 1, 0.5, 0], ValueError, "0.5 at index 2 is not an integer"),
        ([1, "1", 2, 2], TypeError, "mixes numbers and strings"),
        (np.array([0, 1, 1j, 0]), TypeError, "complex"),
        (np.eye(4), ValueError, "must be 1-D"),
    ],
)
def test_invalid_labels(labels, error, message):
    with pytest.raises(error, match=f"row_labels .*{message}"):
        fk.compute_lda_transform(EXAMPLE_ROWS[:4], labels)


@pytest.mark.parametrize(
    ("scores", "error", "message"),
    [
        (np.ones((3, 2)), ValueError, r"shape \(3, 2\)"),
        (1.0, ValueError, r"shape \(\)"),
        ([1, None], ValueError, "missing value at index 1"),
        (pd.array([1, None], "Int64"), ValueError, "at index 1"),
        (pl.Series([1.0, None]), ValueError, "NaN at index 1"),
        (np.ma.masked_equal([1, 2], 2), ValueError, "masked entry at index 1"),
        ([np.ma.masked_equal([1, 2], 2)], ValueError, "masked entry at row 0, column 1"),
        (np.longdouble([1, "1e400"]), ValueError, "beyond float64's range at index 1"),
        ([[1], [1, 2]], ValueError, "not a rectangular array"),
        ([10**400], ValueError, "too large"),
        ([1j], TypeError, "complex"),
        (["0.5"], TypeError, "strings"),
        (pd.Series([1, "0.5"]), TypeError, "'0.5' at index 1"),
        (scipy.sparse.csr_array([[1.0]]), TypeError, "sparse"),
        (iter([1.0]), TypeError, "iterator"),
    ],
)
def test_invalid_scores(scores, error, message):
    with pytest.raises(error, match=f"high_vals .*{message}"):
        fk.equal_error_rate([0], scores)


@pytest.mark.parametrize(("dtype", "sign"), [("i8", 1), ("i8", -1), ("u8", 1)])
def test_float64_ties_are_rejected(dtype, sign):
    def make_scores(*offsets):
        return np.array([sign * (2**53 + offset) for offset in offsets], dtype)

    labels = [sign < 0, sign > 0]
    assert fk.Scores.from_labels(labels, make_scores(-1, 0)).auc() == 1
    assert fk.Scores.from_labels(labels, make_scores(1, 5)).auc() == 1
    assert fk.Scores(positives=make_scores(1), negatives=make_scores(1)).auc() == 0.5
    with pytest.raises(ValueError, match=r"y_score holds .*993.* equal after rounding"):
        fk.Scores.from_labels(labels, make_scores(0, 1))
    for low in (make_scores(0), make_scores(0).astype(float), make_scores(0).tolist()):
        with pytest.raises(ValueError, match=r"low_vals or high_vals holds .* after rounding"):
            fk.equal_error_rate(low, make_scores(1))


SCORES = fk.Scores(positives=range(5, 15), negatives=range(10))
SCALAR_CALLS = {
    "resamples": lambda value: SCORES.confidence_interval(fk.Scores.auc, resamples=value),
    "lda_dims": lambda value: fk.compute_lda_transform(EXAMPLE_ROWS, EXAMPLE_LABELS, value),
    "shrinkage": lambda value: fk.compute_lda_transform(
        EXAMPLE_ROWS, EXAMPLE_LABELS, shrinkage=value
    ),
    "iterations": lambda value: fk.compute_plda(EXAMPLE_ROWS, EXAMPLE_LABELS, iterations=value),
    "k": lambda value: fk.search(EXAMPLE_ROWS[1:], EXAMPLE_ROWS[1:], k=value),
    "top": lambda value: fk.AsNorm(EXAMPLE_ROWS[1:], top=value),
}


@pytest.mark.parametrize("value", [True, False, np.True_], ids=repr)
@pytest.mark.parametrize("name", SCALAR_CALLS)
def test_boolean_counts_and_fractions_are_rejected(name, value):
    with pytest.raises(TypeError, match=f"{name} must be .*{value}"):
        SCALAR_CALLS[name](value)
