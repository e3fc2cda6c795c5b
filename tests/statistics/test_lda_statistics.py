import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fisherkit as fk
from fisherkit.sklearn import LinearDiscriminantAnalysis
from reference import EXAMPLE_LABELS, EXAMPLE_ROWS, assert_rows_close, make_labeled_data


@pytest.mark.parametrize("batching", ["one", "small", "by class", "uneven"])
@pytest.mark.parametrize(("dtype", "offset", "tolerance"), [("f8", 0, 1e-8), ("f4", 1e4, 1e-4)])
def test_batching_and_merging_match_one_shot(rng, batching, dtype, offset, tolerance):
    X, y = make_labeled_data(rng, 90_000, 80, 12)
    X, weights = (X + offset).astype(dtype), rng.integers(0, 3, len(y))
    order = rng.permutation(len(y))
    batches = {
        "one": [order],
        "small": np.array_split(order, 97),
        "by class": [np.flatnonzero(y == k) for k in range(12)],
        "uneven": np.split(order, [0, 1, 1, 50, 70_000]),
    }[batching]
    expected = fk.compute_lda_transform(X, y, 5, 30, sample_weight=weights, shrinkage="auto")

    streamed, parts = fk.LdaStatistics(), []
    for rows in batches:
        assert streamed.update(X[rows], y[rows], weights[rows]) is streamed
        parts.append(fk.LdaStatistics().update(X[rows], y[rows], weights[rows]))
    while len(parts) > 1:
        parts.append(parts.pop(rng.integers(len(parts))).merge(parts.pop(0)))
    for statistics in (streamed, parts[0]):
        Z, M = statistics.solve(5, 30, shrinkage="auto")
        assert Z.dtype == dtype
        assert_rows_close(Z, expected.Z, tolerance)
        assert_allclose(M, expected.M, atol=10 * tolerance * abs(M).max())


def test_mixed_dtype_batches_are_copied(rng):
    X, y = rng.integers(0, 99, (300, 5)), rng.integers(0, 4, 300)
    statistics = fk.LdaStatistics()
    for start, dtype in zip(range(0, 300, 60), ["f4", "f8", "u1", "i8", "f4"], strict=True):
        batch = X[start : start + 60].astype(dtype)
        statistics.update(batch, y[start : start + 60].astype(dtype))
        batch[:] = 0
    assert_rows_close(statistics.solve().Z, fk.compute_lda_transform(X, y).Z)


def test_repeated_solve_on_wide_data(rng):
    X, y = make_labeled_data(rng, 60, 200, 6)
    statistics = fk.LdaStatistics().update(X, y)
    for dims in [(2, 10), (5, 30), (2, 10)]:
        assert_rows_close(statistics.solve(*dims).Z, fk.compute_lda_transform(X, y, *dims).Z)


def test_self_merge_doubles_rows():
    statistics = fk.LdaStatistics().update(EXAMPLE_ROWS, EXAMPLE_LABELS).merge(fk.LdaStatistics())
    expected = fk.compute_lda_transform(EXAMPLE_ROWS * 2, EXAMPLE_LABELS * 2)
    assert_rows_close(statistics.merge(statistics).solve().Z, expected.Z)


def test_copies_are_independent():
    statistics = fk.LdaStatistics().update(EXAMPLE_ROWS[:5], list("aaabb"))
    for duplicate in (pickle.loads(pickle.dumps(statistics)), copy.copy(statistics)):
        Z = duplicate.update(EXAMPLE_ROWS[5:], list("bccc")).solve().Z
        assert_rows_close(Z, fk.compute_lda_transform(EXAMPLE_ROWS, EXAMPLE_LABELS).Z)
    assert len(statistics.solve().Z) == 1


def test_format_1_is_readable():
    state = (np.array([2.0, 2]), np.array([[0.0], [4]]), np.array([[4.0]]), 4, False)
    statistics = fk.LdaStatistics()
    statistics.__setstate__({"format": 1, "labels": ["a", "b"], "statistics": state})
    assert statistics.solve() == ([[0.5]], [1])
    with pytest.raises(ValueError, match="newer fisherkit"):
        statistics.__setstate__({"format": 99})


@pytest.mark.parametrize("size", [10, 80_000], ids=["buffered", "direct"])
@pytest.mark.parametrize(
    "error_kind", ["NaN", "too large", "columns", "missing", "mixes", "negative"]
)
def test_rejected_batch_preserves_state(rng, size, error_kind):
    statistics = fk.LdaStatistics().update(*make_labeled_data(rng, 50, 8, 3))
    expected_state = pickle.dumps(statistics)
    X, y = make_labeled_data(rng, size, 9 if error_kind == "columns" else 8, 6)
    X[-1, -1] = {"NaN": np.nan, "too large": 1e200}.get(error_kind, 0)
    y = {"missing": [*y[:-1], None], "mixes": y.astype(str)}.get(error_kind, y)
    with pytest.raises((ValueError, TypeError), match=error_kind):
        statistics.update(X, y, np.full(size, -1 if error_kind == "negative" else 1))
    assert pickle.dumps(statistics) == expected_state


def test_rejected_first_batch_leaves_feature_count_unset():
    statistics = fk.LdaStatistics()
    with pytest.raises(ValueError, match="NaN"):
        statistics.update([[np.nan] * 5], [1])
    with pytest.raises(ValueError, match="no rows have been added"):
        statistics.solve()
    assert_array_equal(statistics.update(EXAMPLE_ROWS, EXAMPLE_LABELS).solve().Z.shape, (2, 2))


def test_excessive_feature_count_raises_memory_error():
    with pytest.raises(MemoryError, match=r"needs 160000\.00 GB"):
        fk.LdaStatistics().update(np.zeros((1, 2_000_000), np.uint8), [0])


@pytest.mark.parametrize("columns", [127, 128, 300])
@pytest.mark.parametrize("row_fraction", [0.1, 0.6, 0.74, 0.76, 0.95])
def test_wide_data_matches_one_shot(rng, columns, row_fraction):
    X, y = make_labeled_data(rng, int(row_fraction * columns), columns, 3)
    X[:, 5] = 2
    X[:, 10:90] = X[:, 9:10] + 1e-3 * X[:, 10:90]  # more collinear columns than one pivot panel
    expected = fk.compute_lda_transform(X, y, 2, 4).Z
    assert_rows_close(fk.LdaStatistics().update(X, y).solve(2, 4).Z, expected, 1e-7)
    one_shot, streamed = LinearDiscriminantAnalysis(), LinearDiscriminantAnalysis()
    assert_rows_close(streamed.partial_fit(X, y).coef_, one_shot.fit(X, y).coef_, 1e-5)
