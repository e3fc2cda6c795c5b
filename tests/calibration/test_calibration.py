import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import linprog
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

import fisherkit as fk


def make_trials(rng, size=3000, system_count=1, separation=2.0):
    y = rng.random(size) < 0.3
    scores = (
        rng.normal(size=(size, system_count)) + rng.normal(size=(size, 1)) + separation * y[:, None]
    )
    return y, scores[:, 0] if system_count == 1 else scores


def compute_loss_weights(y, p_target=0.5, weights=1.0):
    weights = np.broadcast_to(weights, y.shape)
    return weights * np.where(y, p_target / weights[y].sum(), (1 - p_target) / weights[~y].sum())


def assert_stationary(calibration, y, scores, p_target=0.5):
    """Each derivative of the loss is a sum whose terms cancel."""
    sign = np.where(y, 1, -1)
    slopes = (
        sign
        * compute_loss_weights(y, p_target)
        * expit(-sign * (calibration.apply(scores) + logit(p_target)))
    )
    terms = slopes[:, None] * np.c_[np.ones(len(y)), scores]
    assert (abs(terms.sum(0)) <= 1e-7 * abs(terms).sum(0)).all()


def assert_calibrations_close(actual, expected):
    assert_allclose(
        [*actual.weights, actual.offset], [*expected.weights, expected.offset], 1e-7, 1e-9
    )


@pytest.mark.parametrize("system_count", [1, 3])
@pytest.mark.parametrize("p_target", [0.5, 0.01])
@pytest.mark.parametrize("weighted", [False, True])
def test_matches_unregularized_logistic_regression(
    rng, instruction_set, system_count, p_target, weighted
):
    y, scores = make_trials(rng, 5001, system_count)
    weights = rng.exponential(size=len(y)) if weighted else None
    expected = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-12)
    expected.fit(
        scores.reshape(len(y), -1),
        y,
        compute_loss_weights(y, p_target, weights if weighted else 1.0),
    )
    actual = fk.calibrate(y, scores, p_target=p_target, sample_weight=weights)
    assert_calibrations_close(
        actual, fk.Calibration(expected.coef_[0], expected.intercept_[0] - logit(p_target))
    )
    assert_allclose(
        actual.apply(scores), scores.reshape(len(y), -1) @ actual.weights + actual.offset
    )


def test_result_is_independent_of_threads_layout_and_dtype(rng):
    y, scores = make_trials(rng, 200_000, 3)
    float32_scores = scores.astype(np.float32)
    with threadpool_limits(1):
        expected = fk.calibrate(y, float32_scores)
    with threadpool_limits(5):
        for container in (
            float32_scores.astype(">f8"),
            np.asfortranarray(float32_scores),
            pd.DataFrame(float32_scores),
        ):
            actual = fk.calibrate(y, container)
            assert (*actual.weights, actual.offset) == (*expected.weights, expected.offset)


@pytest.mark.parametrize(
    ("scale", "shift"),
    [(1e-300, 0), (1e306, 0), (-1, 0), (1, 1e9), (1e-9, 1), ([1e-8, 1e8], [0, -1e12])],
)
def test_affine_invariance(rng, scale, shift):
    y, scores = make_trials(rng, system_count=2)
    transformed = scores * scale + shift
    expected = fk.calibrate(y, scores).apply(scores)
    assert_allclose(fk.calibrate(y, transformed).apply(transformed), expected, atol=1e-5)


@pytest.mark.parametrize("p_target", [1e-100, 1e-12, 1e-4, 1 - 1e-12])
@pytest.mark.parametrize("separation", [0.5, 5])
def test_extreme_priors(rng, p_target, separation):
    y, scores = make_trials(rng, system_count=2, separation=separation)
    assert_stationary(fk.calibrate(y, scores, p_target=p_target), y, scores, p_target)


@pytest.mark.parametrize("scale", [1, 1e-310, 1e90])
def test_weights_equal_repeated_trials(rng, scale):
    y, scores = make_trials(rng, system_count=2)
    counts = rng.integers(0, 4, len(y))
    scores[counts == 0] *= np.inf
    expected = fk.calibrate(y.repeat(counts), scores.repeat(counts, 0))
    assert_calibrations_close(fk.calibrate(y, scores, sample_weight=counts * scale), expected)


def test_redundant_columns_get_no_weight(rng):
    y, scores = make_trials(rng, system_count=2)
    a, b = scores.T
    flag = rng.random(len(y)) < 0.5
    expected = fk.calibrate(y, np.c_[a, b, flag])
    actual = fk.calibrate(y, np.c_[np.full(len(y), 0.1), a, a, b, 3 * a - b + 7, flag, ~flag])
    assert_array_equal(actual.weights[[0, 2, 4, 6]], 0)
    assert_calibrations_close(fk.Calibration(actual.weights[[1, 3, 5]], actual.offset), expected)


@pytest.mark.parametrize("difference", [1e-3, 1e-5])
def test_nearly_collinear_column_is_used(rng, difference):
    y, scores = make_trials(rng, system_count=2)
    close = np.c_[scores[:, 0], scores[:, 0] + difference * scores[:, 1]]
    expected = fk.calibrate(y, scores).apply(scores)
    assert_allclose(fk.calibrate(y, close).apply(close), expected, atol=1e-6)


@pytest.mark.parametrize("p_target", [0.5, 0.01])
@pytest.mark.parametrize("score", [0, 0.1, -1e300])
def test_constant_scores_give_zero_ratios(p_target, score):
    calibration = fk.calibrate([0, 1, 0], [score] * 3, p_target=p_target)
    assert_allclose(calibration.apply([score, 5, np.inf]), 0, atol=1e-12)


@pytest.mark.parametrize("scale", [1e-200, 1, 1e200])
def test_sparse_indicator_column(rng, scale):
    y, scores = make_trials(rng, 20_000)
    flag = np.zeros(len(y))
    flag[[1, 2, 3]], y[[1, 2, 3]] = scale, [True, False, False]
    table = np.c_[scores, flag]
    assert_stationary(fk.calibrate(y, table), y, table)


@pytest.mark.parametrize("sentinel", [-1e4, -1e30, -1e99, -1e101, -1.7e308, -np.inf])
@pytest.mark.parametrize("fraction", [0.001, 0.9])
def test_sentinel_among_negatives_has_no_effect(rng, sentinel, fraction):
    y, scores = make_trials(rng, system_count=2)
    failed = (~y & (rng.random(len(y)) < fraction))[:, None]
    expected = fk.calibrate(y, np.where(failed, -150, scores))
    assert_calibrations_close(fk.calibrate(y, np.where(failed, sentinel, scores)), expected)


def test_heavy_tails(rng):
    y, scores = make_trials(rng, system_count=2)
    for table in (np.exp(4 * scores), expit(20 * scores - 40), rng.standard_cauchy(scores.shape)):
        assert_stationary(fk.calibrate(y, table), y, table)


def test_infinite_scores():
    y, scores = [0, 0, 1, 1, 0, 1], np.array([-np.inf, 0, 1, 3, 2, np.inf])
    for sign in (1, -1):
        ratios = fk.calibrate(y, sign * scores).apply(sign * scores)
        assert_array_equal(ratios[[0, -1]], [-np.inf, np.inf])
    with pytest.raises(ValueError, match=r"infinite.* index 6"):
        fk.calibrate([*y, 0], [*scores, np.inf])
    with pytest.raises(ValueError, match="separable"):
        fk.calibrate([0, 1, 1], [-np.inf, 0, 1])
    with pytest.raises(ValueError, match="infinite"):
        fk.calibrate([0, 1], [-np.inf, np.inf])
    with pytest.raises(ValueError, match=r"contradict.* index 1"):
        fk.Calibration(np.array([1.0, -1.0]), 0).apply([[np.inf, 0], [np.inf, np.inf]])


@pytest.mark.parametrize("p_target", [0.5, 1e-6])
def test_rejects_separable_classes(rng, p_target):
    y, scores = make_trials(rng, system_count=2)
    a, b = scores.T
    sign = np.where(y, 1, -1)
    tied = np.maximum(0, rng.normal(size=len(y)))
    only_positives = y & (rng.random(len(y)) < 0.01)
    for table in (
        y,
        -sign * abs(a),
        sign * tied + 0.3,
        np.c_[a, sign * abs(b) - a],
        np.c_[a, sign * tied - a],
        np.c_[a, b, only_positives],
    ):
        with pytest.raises(ValueError, match="separable"):
            fk.calibrate(y, table, p_target=p_target)


@pytest.mark.parametrize("overlap", [1e-2, 1e-5, 1e-8])
def test_minimal_overlap_converges(rng, overlap):
    y = np.arange(1000) % 2 == 1
    scores = np.where(y, 1, -1) * rng.random(1000)
    scores[:2] = overlap, -overlap
    assert_stationary(fk.calibrate(y, scores), y, scores)


def test_separability_matches_linear_program(rng):
    rejected_count = 0
    for _ in range(200):
        size, system_count = rng.integers(3, 16), rng.integers(1, 4)
        y, scores = np.arange(size) % 2 == 0, rng.integers(-2, 3, (size, system_count))
        signed = np.where(y, 1, -1)[:, None] * np.c_[np.ones(size), scores]
        if linprog(-signed.sum(0), -signed, np.zeros(size), bounds=(-1, 1)).fun < -1e-6:
            rejected_count += 1
            with pytest.raises(ValueError, match="separable"):
                fk.calibrate(y, scores)
        else:
            assert_stationary(fk.calibrate(y, scores), y, scores)
    assert 30 < rejected_count < 170


def test_score_containers():
    y, scores = ["no", "no", "yes", "no", "yes"], np.array([0, 1, 1, 2, 2])
    expected = fk.calibrate([0, 0, 1, 0, 1], scores)
    rating = pd.Series(pd.Categorical.from_codes(scores, ["low", "fair", "high"], ordered=True))
    for container in (scores[None], scores[:, None], rating):
        actual = fk.calibrate(y, container, pos_label="yes")
        assert_array_equal(actual.apply(container), expected.apply(scores))
    assert expected.apply([]).shape == (0,)


def test_save_and_load(rng, tmp_path):
    y, scores = make_trials(rng, system_count=2)
    calibration = fk.calibrate(y, scores)
    np.savez(tmp_path / "saved", **calibration._asdict())
    with np.load(tmp_path / "saved.npz") as arrays:
        for loaded in (fk.Calibration(**arrays), pickle.loads(pickle.dumps(calibration))):
            assert_array_equal(loaded.apply(scores), calibration.apply(scores))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fk.calibrate([0, 1, 0], [1, 2, np.nan]), "y_score has NaN at index 2"),
        (lambda: fk.calibrate([0, 1], [[1, 2], [np.nan, 0]]), "NaN at row 1, column 0"),
        (lambda: fk.calibrate([True, True], [1, 2]), "two classes"),
        (lambda: fk.calibrate([], []), "two classes"),
        (
            lambda: fk.calibrate([0, 1], [1, 2], sample_weight=[1, 0]),
            "no positive trial with a weight",
        ),
        (lambda: fk.calibrate([0, 1], [1, 2], sample_weight=[1, -1]), "negative weight"),
        (lambda: fk.calibrate([0, 1], [1, 2, 3]), "lengths differ"),
        (lambda: fk.calibrate([0, 1], [1, 2], p_target=1), "p_target"),
        (lambda: fk.calibrate([0, 1], [1, 2], p_target=1e-101), "p_target"),
        (lambda: fk.calibrate([0, 1, 0, 1], np.arange(4) * 1e-320), "too small"),
        (lambda: fk.calibrate(pd.Series([0, 1]), pd.Series([1, 2])[::-1]), "same index"),
        (lambda: fk.Calibration([1, 2], 0).apply([1, 2]), "a column for each of the 2"),
        (lambda: fk.Calibration([0], 0).apply([1, np.nan]), "NaN at index 1"),
        (lambda: fk.Calibration([np.inf], 0).apply([1]), "finite weights"),
    ],
)
def test_invalid_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("offset", [100, 10_000])
@pytest.mark.parametrize("order", [1, -1])
def test_shifted_float32_copy_gets_no_weight(rng, offset, order):
    y = rng.random(2000) < 0.3
    scores = rng.normal(size=2000) + 2 * y
    weights = fk.calibrate(y, np.float32(np.c_[scores, scores + offset][:, ::order])).weights
    assert weights.tolist() == [pytest.approx(fk.calibrate(y, scores).weights[0], rel=1e-3), 0]
