import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fisherkit as fk


@pytest.mark.parametrize("dtype", ["f2", "f4", ">f8", "f8", "u1", "i8"])
@pytest.mark.parametrize("order", "CF")
def test_class_means_match_pandas(rng, threads, dtype, order):
    X = (100 * rng.random((30_000, 70))).astype(dtype, order)
    y = np.minimum(rng.integers(-20, 200, len(X)), 50)  # one class spans several partitions
    groups = pd.DataFrame(X.astype(float)).groupby(y)
    means, labels, counts = fk.class_means(X, y)
    assert means.dtype == (np.float32 if dtype == "f4" else np.float64)
    assert_allclose(means, groups.mean(), 1e-7 if dtype == "f4" else 1e-13)
    assert_array_equal(labels, groups.size().index)
    assert_array_equal(counts, groups.size())
    assert counts.dtype.kind == "i"


def test_integer_weights_equal_repetition(rng, threads, instruction_set):
    X, y = rng.normal(size=(20_000, 67)), rng.choice(["b", "a", "unused", "c"], 20_000)
    weights = rng.integers(0, 3, len(y)) * (y != "unused")
    X[weights == 0] = np.nan
    expected = fk.class_means(X.repeat(weights, 0), y.repeat(weights))
    actual = fk.class_means(X, y, weights)
    assert actual.labels.tolist() == ["a", "b", "c"]
    assert_allclose(actual.means, expected.means, atol=1e-14)
    assert_array_equal(actual.counts, expected.counts)


def test_float32_offset_is_exact(rng):
    X = (1e6 + rng.normal(size=(100_000, 3))).astype(np.float32)
    assert_array_equal(fk.class_means(X, np.zeros(len(X)))[0][0], X.mean(0, float).astype("f4"))


def test_identical_rows_are_exact():
    X = np.array([[0.1, 1e-300, -1e100]] * 7)
    assert_array_equal(fk.class_means(X, [0] * 6 + [1]).means, X[:2])


def test_empty_input():
    assert [part.shape for part in fk.class_means(np.empty((0, 3)), [])] == [(0, 3), (0,), (0,)]


@pytest.mark.parametrize("row", [0, 1, 3])
@pytest.mark.parametrize(("value", "name"), [(np.nan, "NaN"), (np.inf, "infinity")])
def test_non_finite_error_location(row, value, name):
    X = np.ones((4, 2))
    X[row, 1] = value
    with pytest.raises(ValueError, match=f"X has {name} at row {row}, column 1"):
        fk.class_means(X, [0] * 4)


def test_invalid_labels_are_rejected():
    with pytest.raises(ValueError, match=r"labels has a missing label .* index 1"):
        fk.class_means([[1], [2]], ["a", None])
    with pytest.raises(ValueError, match="same index"):
        fk.class_means(pd.DataFrame([[1], [2]]), pd.Series([0, 1])[::-1])


@pytest.mark.parametrize("order", [1, -1])
def test_outlier_with_small_weight(order):
    rows, weights = [[1e20], [1.0], [2.0]][::order], [1e-30, 1, 1][::order]
    assert fk.class_means(rows, [0, 0, 0], weights).means[0, 0] == pytest.approx(1.5)
