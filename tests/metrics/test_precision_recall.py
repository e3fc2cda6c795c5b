import numpy as np
import pytest
from sklearn.metrics import precision_recall_curve

import fisherkit as fk


@pytest.mark.parametrize("decimals", [0, 1, 9])
@pytest.mark.parametrize("weighting", ["none", "by class", "random"])
@pytest.mark.parametrize("sign", [1, -1])
def test_matches_scikit_learn(rng, decimals, weighting, sign):
    y = rng.random(500) < 0.3
    x = (rng.normal(size=500) + y).round(decimals)
    weights = {"none": None, "by class": 1 + 2.0 * y, "random": rng.integers(0, 4, 500) / 3}
    scores = fk.Scores.from_labels(
        y, sign * x, sample_weight=weights[weighting], distances=sign < 0
    )
    precision, recall, thresholds = precision_recall_curve(y, x, sample_weight=weights[weighting])
    curve = scores.precision_recall_curve()
    assert curve.dtype.names == ("precision", "recall", "detection_threshold")
    np.testing.assert_array_equal(curve.detection_threshold, sign * thresholds[::-1])
    np.testing.assert_allclose(curve.precision, precision[-2::-1], rtol=1e-12)
    np.testing.assert_allclose(curve.recall, recall[-2::-1], rtol=1e-12)


def test_infinite_scores():
    scores = fk.Scores(positives=[-np.inf, 1], negatives=[-np.inf, -np.inf, np.inf])
    assert scores.precision_recall_curve().tolist() == [
        (0, 0, np.inf),
        (0.5, 0.5, 1),
        (0.4, 1, -np.inf),
    ]


@pytest.mark.parametrize("max_points", [2, 3, 100, 1999, 2000])
def test_downsampling(rng, max_points):
    scores = fk.Scores(positives=rng.normal(1, 1, 300), negatives=rng.normal(size=1700))
    full, curve = scores.precision_recall_curve(), scores.precision_recall_curve(max_points)
    indices = np.searchsorted(-full.detection_threshold, -curve.detection_threshold)
    assert curve.tolist() == full[indices].tolist()
    assert (indices[0], indices[-1]) == (0, 1999)
    assert len(curve) <= max_points
    assert (len(curve) == 2000) == (max_points == 2000)
    # Every omitted point is within one interval of arc length from the previous point.
    lengths = np.append(0, np.cumsum(abs(np.diff(full.precision)) + np.diff(full.recall)))
    gaps = lengths[indices[1:] - 1] - lengths[indices[:-1]]
    assert gaps.max() <= lengths[-1] / (max_points - 1)


def test_invalid_max_points():
    with pytest.raises(ValueError, match="max_points must be at least 2, not 1"):
        fk.Scores(positives=[1], negatives=[0]).precision_recall_curve(1)
