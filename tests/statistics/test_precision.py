"""Precision depends on the dtype only, and is independent of feature offsets."""

import pickle
from fractions import Fraction
from functools import reduce
from unittest import mock

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

import fisherkit as fk
from fisherkit._core import PcaMethod
from fisherkit._validation.sparse import SparseRows
from fisherkit.sklearn import LinearDiscriminantAnalysis
from reference import assert_rows_close, fit_with_pca_method, make_labeled_data

OFFSET = 1.7e15  # a Unix time in microseconds, where float64 has an ulp of 0.25


def split_statistics(X, y, batch_count):
    batches = np.array_split(np.arange(len(X)), batch_count)
    return [fk.LdaStatistics().update(X[rows], y[rows]) for rows in batches]


def stream_statistics(X, y, batch_count=50):
    statistics = fk.LdaStatistics()
    for rows in np.array_split(np.arange(len(X)), batch_count):
        statistics = pickle.loads(pickle.dumps(statistics.update(X[rows], y[rows])))
    return statistics


def merge_statistics(X, y, batch_count=50):
    return reduce(fk.LdaStatistics.merge, split_statistics(X, y, batch_count))


FITS = {
    "scatter": lambda X, y: fit_with_pca_method(PcaMethod.SCATTER, X, y),
    "gram": lambda X, y: fit_with_pca_method(PcaMethod.GRAM, X, y),
    "krylov": lambda X, y: fit_with_pca_method(PcaMethod.KRYLOV, X, y),
    "sparse": lambda X, y: fk.compute_lda_transform(csr_array(X), y),
    "sparse krylov": lambda X, y: fit_with_pca_method(
        PcaMethod.KRYLOV, SparseRows(csr_array(X), None), y
    ),
    "stream": lambda X, y: stream_statistics(X, y).solve(),
    "merge": lambda X, y: merge_statistics(X, y).solve(),
    "dask": lambda X, y: fk.compute_lda_transform(da.from_array(X, (len(X) // 7, -1)), y),
}
parametrize_fit = pytest.mark.parametrize("fit", FITS.values(), ids=FITS)


def make_counters(rng, row_count=400, limit=8_000_000):
    """Return float32-representable features. The difference of the first two separates classes."""
    y, start = np.arange(row_count) % 2, rng.integers(0, limit, row_count)
    end = start + rng.integers(0, 3, row_count) + 4 * y
    return np.column_stack([start, end, rng.integers(0, 100, row_count)]), y


def compute_auc(projected, y):
    auc = fk.Scores.from_labels(y, projected[:, 0]).auc()
    return max(auc, 1 - auc)


@parametrize_fit
@pytest.mark.parametrize("dtype", ["i4", "i8", "f8"])
def test_lda_keeps_difference_of_exact_columns(rng, fit, dtype):
    X, y = make_counters(rng)
    expected = fk.compute_lda_transform(X @ [[1, -1, 0], [0, 1, 0], [0, 0, 1]], y)
    projected = fit(X.astype(dtype), y).apply(X)
    assert compute_auc(projected, y) == 1
    expected = expected.apply(X @ [[1, -1, 0], [0, 1, 0], [0, 0, 1]])
    assert_rows_close(projected.T, expected.T, 1e-3, any_sign=True)


def test_dask_passes_keep_difference_of_exact_columns(rng):
    X, y = make_counters(rng, 900)
    X = np.column_stack([X[:, :2], rng.random((900, 598)) < 0.05])
    with mock.patch("fisherkit._dask.lda.MAX_CHUNK_BYTES", X.nbytes / 3):
        transform = fk.compute_lda_transform(da.from_array(X, (300, -1)), y, 1, 20)
    assert compute_auc(transform.apply(X), y) == 1


@pytest.mark.parametrize("accumulate", [stream_statistics, merge_statistics])
def test_plda_keeps_difference_of_exact_columns(rng, accumulate):
    X, y = make_counters(rng)
    expected = fk.compute_plda(X @ [[1, -1, 0], [0, 1, 0], [0, 0, 1]], y).psi[0]
    assert fk.compute_plda(X, y).psi[0] == pytest.approx(expected, rel=1e-3)
    assert accumulate(X, y).solve_plda().psi[0] == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("solver", ["svd", "lsqr", "eigen"])
def test_estimator_keeps_difference_of_exact_columns(rng, solver):
    X, y = make_counters(rng)
    X = np.column_stack([X, np.zeros(len(X), int)])
    model = LinearDiscriminantAnalysis(solver, pca_dims=3)
    assert model.fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("float32_first", [False, True])
def test_float32_rounding_counts_by_its_fraction_of_a_stream(rng, float32_first):
    X, y = make_counters(rng, 4000)
    batches = [(X[4:], y[4:]), (np.float32(X[:4]), y[:4])][:: -1 if float32_first else 1]
    statistics = fk.LdaStatistics().update(*batches[0]).update(*batches[1])
    assert compute_auc(statistics.solve().apply(X), y) == 1
    assert compute_auc(fk.compute_lda_transform(np.float32(X), y).apply(X), y) < 0.6


def test_buffered_narrow_integers_stay_exact(rng):
    X, y = rng.integers(0, 9, (60, 3), np.int16), np.arange(60) % 3
    statistics = fk.LdaStatistics().update(X[:45], y[:45]).update(np.float32(X[45:]), y[45:])
    assert_allclose(statistics.__getstate__()["statistics"][6][2], 0.25)


@pytest.mark.parametrize("dtype", ["u1", "i8", "f8"])
def test_redundant_exact_columns_need_no_qr_factor(rng, dtype):
    X = np.column_stack([rng.integers(0, 99, (3000, 20)), np.eye(7)[rng.integers(0, 7, 3000)]])
    X = np.column_stack([X, X[:, 0], X[:, 1] + X[:, 2]]).astype(dtype)
    statistics = fk.LdaStatistics().update(X, np.arange(3000) % 5)
    assert len(statistics.__getstate__()["statistics"][5]) == 0


def test_format_2_precision_follows_dtype(rng):
    X, y = make_counters(rng)
    state = fk.LdaStatistics().update(X, y).__getstate__()
    fields = state["statistics"][:7]
    fields[6][2] = 1  # format 2 flagged the columns that are float32-representable
    statistics = fk.LdaStatistics()
    statistics.__setstate__(state | {"format": 2, "statistics": fields})
    assert compute_auc(statistics.solve().apply(X), y) == 1


@pytest.mark.parametrize(("class_ids", "values"), [([2], [0.0]), ([-1], [0.0]), ([0], [])])
def test_inconsistent_corrections_are_rejected(class_ids, values):
    state = fk.LdaStatistics().update([[0], [1]], [0, 1]).__getstate__()
    state["statistics"] = (*state["statistics"][:7], np.array(class_ids), np.array(values))
    with pytest.raises(ValueError, match="corrections"):
        fk.LdaStatistics().__setstate__(state)


@pytest.mark.parametrize("dtype", ["i8", "f8"])
@pytest.mark.parametrize("weighting", ["none", "random", "dominant first", "growing"])
@pytest.mark.parametrize("row_count", [30, 60_000])
def test_class_means_are_correctly_rounded(rng, dtype, weighting, row_count, threads):
    y = np.arange(row_count) % 3
    X = np.sort(rng.integers(0, 100, (row_count, 20)), axis=0)
    X[y == 1, 0] += int(OFFSET)  # in one class only
    X[:, -1] -= int(OFFSET)
    weights = {
        "none": np.ones(row_count, int),
        "random": rng.integers(1, 9, row_count),
        "dominant first": np.where(np.arange(row_count) < 3, row_count, 1),
        "growing": 50 ** (np.arange(row_count) * 5 // row_count),
    }[weighting]
    means = fk.class_means(X.astype(dtype), y, None if weighting == "none" else weights).means
    for label, column in [(1, 0), (0, -1), (1, -1), (2, -1)]:
        values, counts = X[y == label, column].astype(object), weights[y == label].astype(object)
        assert means[label, column] == float(Fraction(values @ counts, counts.sum()))


@pytest.mark.parametrize("exponent", [18, 22, 30, 40])
def test_class_means_are_accurate_on_both_sides_of_compensation(exponent):
    X = 2.0**exponent + np.arange(20_000)[:, None] % 2 + np.arange(20_000)[:, None] / 2**12
    mean = fk.class_means(X, np.zeros(20_000, int)).means[0, 0]
    assert mean - 2.0**exponent == pytest.approx(
        0.5 + 19_999 / 2**13, abs=max(1e-8, np.spacing(mean))
    )


def make_sorted_times(rng, row_count=600):
    y, times = np.arange(row_count) % 3, np.sort(rng.integers(0, 40, row_count))
    return np.column_stack([times, rng.normal(size=(row_count, 2)) + (y + times)[:, None]]), y


@parametrize_fit
def test_lda_ignores_offset_of_sorted_column(rng, fit):
    X, y = make_sorted_times(rng)
    tolerance = 0.1 if fit is FITS["sparse krylov"] else 1e-8
    assert_rows_close(
        fit(X + np.array([OFFSET, 0, 0]), y).Z, fk.compute_lda_transform(X, y).Z, tolerance
    )


@pytest.mark.parametrize("accumulate", [stream_statistics, merge_statistics])
@pytest.mark.parametrize("batch_count", [1, 600])
def test_plda_ignores_offset_of_sorted_column(rng, accumulate, batch_count):
    X, y = make_sorted_times(rng)
    actual = accumulate(X + np.array([OFFSET, 0, 0]), y, batch_count).solve_plda()
    assert_allclose(actual.psi, fk.compute_plda(X, y).psi, rtol=1e-8, atol=1e-12)


def test_rejected_batch_restores_corrections(rng):
    X, y = make_sorted_times(rng)
    X[:, 0] += OFFSET
    statistics = fk.LdaStatistics().update(X[:300], y[:300])
    expected = pickle.dumps(statistics)
    X[-1, -1] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        statistics.update(X, y)
    assert pickle.dumps(statistics) == expected


def make_float32_offset_data(rng, class_count=6, offset=1.7e9):
    X, y = make_labeled_data(rng, 3000, 20, class_count, separation=0.5)
    X[:, 0] = offset + 128 * (rng.random(3000) < 0.05)
    return np.float32(X), y


@pytest.mark.parametrize("container", [np.asarray, np.asfortranarray, csr_array])
@pytest.mark.parametrize("offset_dtype", ["f4", "f8"])
@pytest.mark.parametrize("row_count", [1, 3000])
def test_float32_apply_does_not_cancel(rng, container, offset_dtype, row_count):
    X, y = make_float32_offset_data(rng)
    Z, M = fk.compute_lda_transform(X, y)
    M = M.astype(offset_dtype)  # 0.2.0 stored it in float32
    expected = np.float64(X) @ np.float64(Z).T - M
    actual = fk.LdaTransform(Z, M).apply(container(X[:row_count]))
    assert actual.dtype == np.float32
    assert_allclose(actual, expected[:row_count], atol=1e-5 * expected.std())


@pytest.mark.parametrize(("offset", "dtype"), [(1e4, "f4"), (1e7, "f8"), (1.7e9, "f8")])
def test_float32_transform_centers_its_training_rows(rng, offset, dtype):
    X, y = make_float32_offset_data(rng, offset=offset)
    transform = fk.compute_lda_transform(X, y)
    assert (transform.Z.dtype, transform.M.dtype) == (np.float32, dtype)
    projected = np.float64(transform.apply(X))
    assert_allclose(projected.mean(0), 0, atol=1e-4 * projected.std())


def test_sparse_apply_of_narrow_integers_computes_in_float64(rng):
    X = rng.integers(1, 30_000, (5, 40), np.int16)
    transform = fk.LdaTransform(np.float32(rng.normal(size=(3, 40))), np.zeros(3, np.float32))
    assert_allclose(transform.apply(csr_array(X)), transform.apply(X), rtol=1e-12)


@pytest.mark.parametrize("solver", ["svd", "lsqr", "eigen"])
@pytest.mark.parametrize("class_count", [2, 6])
@pytest.mark.parametrize("container", [np.asarray, csr_array])
def test_float32_estimator_ignores_offset(rng, solver, class_count, container):
    X, y = make_float32_offset_data(rng, class_count)
    shifted = np.float64(X) - np.eye(20)[0] * 1.7e9
    expected = LinearDiscriminantAnalysis(solver).fit(shifted, y)
    model = LinearDiscriminantAnalysis(solver).fit(X, y)
    assert_allclose(model.predict_proba(container(X)), expected.predict_proba(shifted), atol=1e-4)
    assert_array_equal(model.predict(container(X)), expected.predict(shifted))
    if solver != "eigen":  # which does not center
        assert_allclose(model.transform(container(X)), expected.transform(shifted), atol=1e-4)


def test_float32_estimator_with_zero_prior_ignores_offset(rng):
    X, y = make_float32_offset_data(rng, 3)
    shifted = np.float64(X) - np.eye(20)[0] * 1.7e9
    model = LinearDiscriminantAnalysis(priors=[0.5, 0, 0.5])
    expected = model.fit(shifted, y).predict_proba(shifted)
    assert_allclose(model.fit(X, y).predict_proba(X), expected, atol=1e-4)


def test_float32_plda_scores_ignore_offset(rng):
    X, y = make_float32_offset_data(rng)
    shifted = np.float64(X) - np.eye(20)[0] * 1.7e9
    expected = fk.compute_plda(shifted, y).scores(shifted[:40], shifted[:40])
    assert_allclose(fk.compute_plda(X, y).scores(X[:40], X[:40]), expected, atol=1e-4)


@pytest.mark.parametrize("dtype", ["i4", "f8"])
def test_cohort_of_exact_values_keeps_small_deviation(rng, dtype):
    X = (16_000_000 + rng.integers(0, 4, (40, 6))).astype(dtype)
    expected = fk.AsNorm(X - 16_000_000, scorer="euclidean").scores(*[X[:5] - 16_000_000] * 2)
    assert_allclose(fk.AsNorm(X, scorer="euclidean").scores(X[:5], X[:5]), expected, atol=1e-6)


@pytest.mark.parametrize("offset", [1.0, 0.1, 2.0**21, 2.0**50])
def test_class_means_with_initial_ties(offset):
    step = max(np.spacing(offset), 1e-9)
    counts = np.arange(3000) // 100
    X = offset + step * counts[:, None]
    expected = float(sum(map(Fraction, X[:, 0])) / len(X))
    actual = fk.class_means(X, np.zeros(len(X), int)).means[0, 0]
    assert abs(actual - expected) <= (0 if offset > 1 else 1e-4 * step)


@pytest.mark.parametrize(("offset", "compensated_count"), [(0, 0), (2**40, 50)])
def test_discrete_features_are_compensated_only_with_offset(rng, offset, compensated_count):
    X = np.float64(rng.integers(0, 3, (5000, 100)) + offset)
    state = fk.LdaStatistics().update(X, np.arange(5000) % 50).__getstate__()
    assert len(state["statistics"][7]) == compensated_count


def make_timestamps(rng, offset, step=1, span=10**9):
    y, start = np.arange(400) % 2, rng.integers(0, span, 400)
    return np.column_stack([start, start + step * (rng.integers(0, 3, 400) + 4 * y)]) + offset, y


def make_mixed_frame(X):
    return pd.DataFrame({"start": X[:, 0], "end": X[:, 1], "other": np.cos(np.arange(len(X)))})


def update_row_by_row(X, y):
    statistics = fk.LdaStatistics()
    for row, label in zip(X, y, strict=True):
        statistics.update([row], [label])
    return statistics


INTEGER_FITS = {
    "dense": fk.compute_lda_transform,
    "unsigned": lambda X, y: fk.compute_lda_transform(np.uint64(abs(X)), y),
    "frame": lambda X, y: fk.compute_lda_transform(make_mixed_frame(X), y),
    "single rows": lambda X, y: update_row_by_row(X, y).solve(),
    "plda": fk.compute_plda,
    "estimator": lambda X, y: LinearDiscriminantAnalysis().fit(X, y),
} | {name: FITS[name] for name in ("sparse", "stream", "dask")}


@pytest.mark.parametrize("fit", INTEGER_FITS.values(), ids=INTEGER_FITS)
@pytest.mark.parametrize(
    ("offset", "message"),
    [
        (17 * 10**14, "columns 0 and 1 of X"),
        (-17 * 10**14, "columns 0 and 1 of X"),
        (17 * 10**17, "(columns 0 and 1 of X|column 0 of X contains the integer)"),
    ],
)
def test_unresolvable_integers_are_rejected(rng, fit, offset, message):
    with pytest.raises(ValueError, match=f"{message}.*Subtract an offset"):
        fit(*make_timestamps(rng, offset))


@parametrize_fit
@pytest.mark.parametrize(("offset", "step"), [(17 * 10**11, 1), (17 * 10**14, 1500)])
def test_resolvable_integer_difference_is_preserved(rng, fit, offset, step):
    X, y = make_timestamps(rng, offset, step)
    assert compute_auc(fit(X, y).apply(X), y) == 1


def test_redundant_and_unused_integers_are_accepted(rng):
    X, y = make_timestamps(rng, 17 * 10**14, step=0)
    X = np.column_stack([X, np.full(400, 2**60), rng.integers(0, 3, 400) + 4 * y])
    X[0] = 2**60 + 1
    transform = fk.compute_lda_transform(X, y, sample_weight=np.arange(400) > 0)
    assert compute_auc(transform.apply(X[1:]), y[1:]) == 1


@pytest.mark.parametrize(("span", "is_rejected"), [(2**27, True), (2**29, False), (2**62, False)])
def test_rounded_integers_are_accepted_if_their_range_is_wide(rng, span, is_rejected):
    y = np.arange(400) % 2
    X = np.column_stack([2**60 + rng.integers(0, span, 400), rng.integers(0, 3, 400) + 4 * y])
    if is_rejected:
        with pytest.raises(ValueError, match="column 0 of X contains the integer"):
            fk.compute_lda_transform(X, y)
    else:
        assert compute_auc(fk.compute_lda_transform(X, y).apply(X), y) == 1


def test_integer_variation_of_one_ulp_is_rejected(rng):
    X, y = make_counters(rng)
    X[:, 2] = 2**52 + X[:, 2] % 2
    with pytest.raises(ValueError, match="column 2 of X has a standard deviation"):
        fk.compute_plda(X, y)


def test_class_means_reject_rounded_integers():
    assert fk.class_means([[0, 2**53]], [0]).means[0, 1] == 2**53
    with pytest.raises(ValueError, match=f"column 1 of X contains the integer {2**53 + 1}"):
        fk.class_means([[0, 2**53 + 1]], [0])
