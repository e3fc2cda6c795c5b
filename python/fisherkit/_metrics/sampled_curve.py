"""Exact ROC points of a `Pairs` at sampled thresholds, in memory that is independent of the pairs.

The curve is monotone, so between two points it stays inside their bounding box. It is therefore
accurate wherever either rate changes little, and the thresholds need only be quantiles of each
class. A box that is large in both directions is subdivided in another pass.
"""

import numpy as np

from .._validation.arrays import Array
from .operating_points import negate_if_distance
from .pairs import Pairs

_SAMPLE_SIZE = 1 << 15
# Each threshold sends the pairs near it to the exact kernel. So the quantiles are evenly spaced in
# log odds, which makes them dense in the tails, where there are few pairs.
_QUANTILE_LEVELS = 1 / (1 + np.exp(np.linspace(-10.5, 10.5, 169)))
# The order statistics of the sample are too irregular beyond this rank from either end.
_TAIL_RANK = 64
_TAIL_THRESHOLD_COUNT = 1024
# The limit on the shorter side of a box, in log odds. It is about 1 mm on a DET plot.
_MAX_BOX_SIZE = 0.25
# Added to each count, so that a box of only a few pairs needs no further pass.
_COUNT_SMOOTHING = 8
# No plot resolves a TPR below this, or an FPR this close to 1.
_CORNER_SIZE = 1e-3
_SUBDIVISION_COUNT = 64
_MAX_PASSES = 4


def compute_sampled_curve(pairs: Pairs, max_fpr: float = 1) -> tuple[Array, Array]:
    """Return the FPRs and the TPRs, from (0, 0) up to about ``max_fpr``."""
    positive_size, negative_size = (min(count, _SAMPLE_SIZE) for count in pairs.counts)
    samples = map(np.sort, pairs._source.passes.sample_scores(negative_size, positive_size))
    thresholds = _choose_thresholds(*samples, max_fpr=max_fpr)
    table = np.empty((0, 3))  # threshold, FPR and TPR, in the order of the curve
    for _ in range(_MAX_PASSES):
        points = pairs.at_threshold(negate_if_distance(thresholds, pairs.distances))
        table = np.r_[table, np.c_[thresholds, points.fpr, points.tpr]]
        table = table[np.argsort(-table[:, 0])]
        if not len(thresholds := _subdivide_large_boxes(table, pairs.counts)):
            break
    last_point = [1] if max_fpr == 1 else []
    return np.r_[0, table[:, 1], last_point], np.r_[0, table[:, 2], last_point]


def _choose_thresholds(negatives: Array, positives: Array, *, max_fpr: float) -> Array:
    """The samples are sorted, and have the core's sign."""
    parts = [
        sample[(_QUANTILE_LEVELS * len(sample)).astype(int)] for sample in (negatives, positives)
    ]
    # A tied score is a straight segment, which needs a threshold on each side.
    quantiles, counts = np.unique(np.concatenate(parts), return_counts=True)
    parts.append(np.nextafter(quantiles[counts > 1], np.inf))
    # Between well-separated classes, the samples have almost no scores.
    low, high = negatives[-_TAIL_RANK:][0], positives[:_TAIL_RANK][-1]
    if low < high:
        parts.append(np.linspace(low, high, _TAIL_THRESHOLD_COUNT))
    lowest = negatives[int((1 - max_fpr) * len(negatives))] if max_fpr < 1 else -np.inf
    return np.unique(np.maximum(np.concatenate(parts), lowest))


def _subdivide_large_boxes(table: Array, counts: tuple[int, int]) -> Array:
    """Return the new thresholds."""
    thresholds, rates = table[:, 0], table[:, 1:]
    smoothing = _COUNT_SMOOTHING / np.array(counts[::-1])
    log_odds = np.log((rates + smoothing) / (1 - rates + smoothing))
    is_visible = (rates[1:, 1] > _CORNER_SIZE) & (rates[:-1, 0] < 1 - _CORNER_SIZE)
    (large,) = np.nonzero(is_visible & (np.diff(log_odds, axis=0).min(axis=1) > _MAX_BOX_SIZE))
    highs, lows = thresholds[large], thresholds[large + 1]
    candidates = np.r_[
        np.linspace(lows, highs, _SUBDIVISION_COUNT).ravel(), np.nextafter(lows, np.inf)
    ]
    return np.setdiff1d(candidates, thresholds)
