"""Distances and sequences of operating points, checked against direct counts."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import fisherkit as fk


@pytest.fixture
def trials(rng):
    y = rng.random(400) < 0.3
    return y, rng.integers(0, 30, 400) + 12 * ~y, rng.integers(0, 4, 400)


def assert_rates_match_counts(point, y, distance, weights):
    is_accepted = distance <= np.reshape(point.threshold, (-1, 1))
    for rate, class_mask in [(point.tpr, y), (point.fpr, ~y)]:
        expected = np.average(is_accepted[:, class_mask], 1, weights[class_mask])
        assert np.ravel(rate) == pytest.approx(expected)


def test_distance_thresholds_are_inclusive(trials):
    y, distance, weights = trials
    scores = fk.Scores.from_labels(y, distance, sample_weight=weights, distances=True)
    rates, curve = np.linspace(0, 1, 21), scores.roc_curve()
    for point in (
        scores.at_threshold(np.arange(-1, 43, 0.5)),
        scores.at_threshold(12),
        scores.at_fpr(rates),
        scores.at_fnr(rates),
        fk.OperatingPoint(
            curve.detection_threshold, curve.true_positive_rate, curve.false_positive_rate, None
        ),
    ):
        assert_rates_match_counts(point, *trials)
    assert curve.detection_threshold[0] == -np.inf
    assert scores.counts == ((weights[y] > 0).sum(), (weights[~y] > 0).sum())
    assert_array_equal(scores.negatives, np.sort(distance[~y & (weights > 0)]))
    assert not scores.positives.flags.writeable


def test_metrics_match_negated_scores(trials):
    y, distance, weights = trials
    options = {"sample_weight": weights, "groups": np.arange(400) % 20}
    negated = fk.Scores.from_labels(y, -distance, **options)
    distance_scores = fk.Scores.from_labels(y, distance, distances=True, **options)
    for scores in (distance_scores, pickle.loads(pickle.dumps(distance_scores))):
        for name, argument in [
            *(("equal_error_rate", method) for method in ("threshold", "interpolated", "rocch")),
            ("min_dcf", 0.3),
            ("act_dcf", 0.99999),
        ]:
            value, threshold = getattr(negated, name)(argument)
            assert getattr(scores, name)(argument) == (value, -threshold)
        summary = negated.summary()
        assert scores.summary() == summary._replace(eer_threshold=-summary.eer_threshold)
        low, high = negated.confidence_interval(lambda s: s.at_fpr(0.1).threshold, resamples=50)
        interval = scores.confidence_interval(lambda s: s.at_fpr(0.1).threshold, resamples=50)
        assert interval == (-high, -low)


@pytest.mark.parametrize("dtype", ["u1", ">u2", "u4", "u8", "i1", "i8"])
def test_extreme_integer_distances(dtype):
    extremes = np.array([np.iinfo(dtype).min, np.iinfo(dtype).max], dtype)
    scores = fk.Scores(positives=extremes[:1], negatives=extremes[1:], distances=True)
    assert scores.equal_error_rate() == (0, float(extremes[0]))
    assert scores.negatives[0] == float(extremes[1])


@pytest.mark.parametrize("zero", [0.0, -0.0, False])
def test_zero_distance_is_positive_zero(zero):
    scores = fk.Scores(positives=[zero], negatives=[True], distances=True)
    zeros = [
        scores.equal_error_rate().threshold,
        scores.min_dcf().threshold,
        scores.at_threshold(-0.0).threshold,
        *scores.at_fpr([0]).threshold,
        scores.roc_curve().detection_threshold[1],
        *scores.positives,
    ]
    assert zeros == [0] * 6
    assert not np.signbit(zeros).any()


@pytest.mark.parametrize("method", ["at_threshold", "at_fpr", "at_fnr"])
def test_sequence_argument_returns_arrays(rng, method):
    scores = fk.Scores(positives=rng.random(50) + 0.3, negatives=rng.random(70))
    find_point, values = getattr(scores, method), [0.5, 0, 1, 0.1, 0.5]
    for container in (list, tuple, np.array, pd.Series):
        assert_array_equal(
            find_point(container(values)), np.transpose([find_point(value) for value in values])
        )
    assert {type(field) for field in (*find_point(np.float32(0.5)), *find_point(np.array(1)))} == {
        float
    }
    assert [field.shape for field in (*find_point([0.5]), *find_point([]))] == [(1,)] * 4 + [
        (0,)
    ] * 4
    with pytest.raises(ValueError, match="at index 1 is NaN"):
        find_point([0.5, np.nan])
    with pytest.raises(ValueError, match="must be 1-D"):
        find_point(np.eye(2))


def test_invalid_rate_error_has_index():
    with pytest.raises(ValueError, match="x at index 2 must lie between 0 and 1"):
        fk.Scores(positives=[1], negatives=[0]).at_fpr([0, 1, 5])
