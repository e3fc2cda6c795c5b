"""Calibration with nearly collinear columns, large offsets and sentinel values."""

from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression

import fisherkit as fk


def make_scores(rng, row_count=4000, column_count=1):
    """Odd rows are positive."""
    labels = np.arange(row_count) % 2
    return labels, rng.normal(size=(row_count, column_count)) + 2 * labels[:, None]


def compute_reference_ratios(labels, features):
    features = (features - features.mean(0)) / features.std(0)
    model = LogisticRegression(
        C=np.inf, solver="newton-cholesky", tol=1e-12, class_weight="balanced"
    )
    return model.fit(features, labels).decision_function(features)


@pytest.mark.parametrize(
    ("dtype", "origin", "span"),
    [
        (np.float64, 0, 1e6),
        (np.float64, 0, 1e8),
        (np.float64, 1.7e9, 1e12),
        (np.float64, 2**22, 1e3),
        (np.int32, 0, 1e9),
        (np.int64, 1.7e15, 1e10),
    ],
)
def test_difference_of_start_and_end_is_used(rng, dtype, origin, span):
    labels, scores = make_scores(rng, column_count=2)
    start, duration = (span * rng.random(4000)).round(), (2 * scores[:, 0]).round()
    quality = scores[:, 1].round()
    expected = compute_reference_ratios(labels, np.c_[start, duration, quality])
    start += origin
    table = np.c_[start, start + duration, quality, start + duration, start].astype(dtype)
    calibration = fk.calibrate(labels, table)
    assert_allclose(calibration.apply(table), expected, atol=1e-8 + 1e-14 * span)
    assert calibration.weights[3:].tolist() == [0, 0]


def test_collinear_columns_with_excluded_trials(rng):
    labels, scores = make_scores(rng)
    start = 1e9 * rng.random(4000)
    table = np.c_[start, start + scores[:, 0]]
    weights = np.where(np.arange(4000) < 100, 0, rng.integers(1, 4, 4000))
    expected = fk.calibrate(labels.repeat(weights), table.repeat(weights, 0))
    table[:100] = [np.inf, -1e300]
    actual = fk.calibrate(labels, table, sample_weight=weights)
    assert_allclose(actual.weights, expected.weights, rtol=1e-6)
    assert actual.weights[1] > 1.5


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("offset", [0, 10])
def test_rounding_error_of_dtype_gets_no_weight(rng, dtype, offset):
    labels, scores = make_scores(rng, column_count=2)
    a, b = (scores + offset).astype(dtype).T
    assert fk.calibrate(labels, np.c_[a, b, a / 3 + b / 7]).weights[2] == 0


@pytest.mark.parametrize("origin", [1_700_000_000_000_000, 1_700_000_000_000_000_000])
def test_integers_that_float64_cannot_calibrate_are_rejected(rng, origin):
    labels, scores = make_scores(rng)
    with pytest.raises(ValueError, match=r"column 0 .* subtract (a constant|an offset)"):
        fk.calibrate(labels, origin + scores.round().astype(np.int64))
    wide = origin + (1e9 * scores).astype(np.int64)
    expected = compute_reference_ratios(labels, scores)
    assert_allclose(fk.calibrate(labels, wide).apply(wide), expected, atol=1e-5)


def test_apply_does_not_cancel(rng):
    start = 1_700_000_000_000_000 + rng.integers(0, 10**9, 50)
    table = np.c_[start, start + rng.integers(0, 9, 50)]
    expected = [float(Fraction(0.7) * int(b - a) + Fraction(0.1)) for a, b in table]
    assert_allclose(fk.Calibration(np.array([-0.7, 0.7]), 0.1).apply(table), expected, rtol=1e-14)


@pytest.mark.parametrize("sentinel", [-999, -1e9, -1e30])
@pytest.mark.parametrize("column_count", [1, 3])
@pytest.mark.parametrize("p_target", [0.5, 0.01])
def test_one_sentinel_is_named(rng, sentinel, column_count, p_target):
    labels, scores = make_scores(rng, 5000, column_count)
    scores[[10, 4321], -1] = sentinel  # row 10 is a negative, so its sentinel is harmless
    column = ", column 2" if column_count > 1 else ""
    with pytest.raises(ValueError, match=f"at row 4321{column} .*sentinel"):
        fk.calibrate(labels, scores, p_target=p_target)


@pytest.mark.parametrize("sentinel", [-99, -1e5, 1e11, np.finfo(np.float32).min])
@pytest.mark.parametrize(("column_count", "fraction"), [(1, 0.01), (2, 0.01), (3, 0.6)])
def test_repeated_sentinel_is_named(rng, sentinel, column_count, fraction):
    labels, scores = make_scores(rng, column_count=column_count)
    failed = rng.random(4000) < fraction
    scores[failed] = sentinel
    row = (failed & (labels == (sentinel < 0))).argmax()
    with pytest.raises(ValueError, match=rf"at row {row}\b.*\({failed.sum()} rows"):
        fk.calibrate(labels, scores)


def test_sentinels_of_different_sizes_are_detected(rng):
    labels, scores = make_scores(rng)
    scores[[1, 3, 5], 0] = -999, -1e9, -99
    with pytest.raises(ValueError, match=r"-1e\+09 at row 3 \(3 rows"):
        fk.calibrate(labels, scores)


def test_sentinel_among_separable_scores_is_named():
    with pytest.raises(ValueError, match="at row 20"):
        fk.calibrate([0] * 10 + [1] * 11, [*range(20), -1e9])


def test_sentinel_counts_by_its_weight(rng):
    labels, scores = make_scores(rng)
    scores[1], weights = -1e4, np.ones(4000)
    expected = fk.calibrate(labels[2:], scores[2:]).weights
    for weight in (0, 1e-4):
        weights[1] = weight
        assert_allclose(fk.calibrate(labels, scores, sample_weight=weights).weights, expected, 0.01)
    weights[1] = 0.1
    with pytest.raises(ValueError, match="at row 1,"):
        fk.calibrate(labels, scores, sample_weight=weights)


def test_outlier_with_small_effect_is_fitted(rng):
    labels, scores = make_scores(rng, 20_000)
    scores[1] = -99
    expected = compute_reference_ratios(labels, scores)
    assert_allclose(fk.calibrate(labels, scores).apply(scores), expected, atol=1e-5)


@pytest.mark.parametrize("degrees_of_freedom", [1, 2, 3])
def test_heavy_tails_are_fitted(rng, degrees_of_freedom):
    labels = np.arange(4000) % 2
    for scores in rng.standard_t(degrees_of_freedom, (5, 4000, 1)) + 3 * labels[:, None]:
        expected = compute_reference_ratios(labels, scores)
        assert_allclose(fk.calibrate(labels, scores).apply(scores), expected, atol=1e-4)


@pytest.mark.parametrize("kind", ["two codes", "shifted scores", "30% shifted", "graded outliers"])
def test_nonconstant_sentinels_are_detected(rng, kind):
    labels, scores = make_scores(rng, 20_000)
    if kind == "two codes":
        scores[:400, 0] = np.repeat([-999, -998], 200)
    elif kind == "shifted scores":
        scores[:220] -= 999
    elif kind == "30% shifted":
        scores[:6000] -= 500
    else:
        scores[1:10:2, 0] = -20, -1e2, -1e3, -1e4, -1e5
    with pytest.raises(ValueError, match=r"outlier .* at row \d+"):
        fk.calibrate(labels, scores)


def test_informative_sentinel_is_fitted_with_indicator_column(rng):
    labels, scores = make_scores(rng)
    is_detected = rng.random(4000) < 0.3 + 0.5 * labels
    scores = np.where(is_detected, 50 + scores[:, 0], 0)
    with pytest.raises(ValueError, match="add a 0/1 column"):
        fk.calibrate(labels, scores)
    table = np.c_[scores, is_detected]
    expected = compute_reference_ratios(labels, table)
    assert_allclose(fk.calibrate(labels, table).apply(table), expected, atol=1e-6)
