"""The points of an ROC curve to draw, on linear and on nonlinear axes."""

from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import expit, ndtri

from .._metrics.pairs import Pairs
from .._metrics.sampled_curve import compute_sampled_curve
from .._metrics.scores import Scores
from .._validation.arrays import Array
from ._axes import MAX_CURVE_POINTS

# The probit of 0 or 1 is infinite, so rates are clipped this far from both, outside the axes.
_MIN_PROBIT_RATE = 1e-15
# A straight segment that spans more than this on both probit axes is visibly curved there.
_MAX_SEGMENT_PROBITS = 0.05
# Fractions of such a segment, dense at both ends, where nonlinear axes magnify it.
_SEGMENT_FRACTIONS = expit(np.linspace(-16, 16, 129))

# The exact curve of a `Pairs` takes 24 bytes per positive pair, and sorts the negative scores.
_MAX_POSITIVES_FOR_VERTICES = 1 << 16


def compute_probit(rate: Any) -> Any:
    return ndtri(np.clip(rate, _MIN_PROBIT_RATE, 1 - _MIN_PROBIT_RATE))


class RocPoints(NamedTuple):
    """A polyline along which the FPR and the TPR do not decrease.

    The resolution of a rate is its value for a single error. Below it, nothing was measured.
    """

    fpr: Array
    tpr: Array
    fpr_resolution: float
    fnr_resolution: float

    def find_equal_error(self) -> float:
        """Return the rate at which the polyline has FPR = FNR."""
        return float(np.interp(1, self.fpr + self.tpr, self.fpr))

    def clip_to_resolution(self, *, clip_fnr: bool) -> Self:
        """Return the part at or above the resolutions, subdivided for nonlinear axes."""
        fpr, tpr = self.fpr, self.tpr
        extents = np.minimum(np.diff(compute_probit(fpr)), np.diff(compute_probit(tpr)))
        segments = np.flatnonzero(extents > _MAX_SEGMENT_PROBITS)
        # A position is a fractional index into the vertices.
        indices = np.arange(len(fpr))
        first = _find_first_position(fpr, self.fpr_resolution)
        last = float(indices[-1])
        if clip_fnr:
            last -= _find_first_position(1 - tpr[::-1], self.fnr_resolution)
        positions = np.union1d(np.r_[indices, first, last], segments[:, None] + _SEGMENT_FRACTIONS)
        positions = positions[(first <= positions) & (positions <= last)]
        return self._replace(
            fpr=np.interp(positions, indices, fpr), tpr=np.interp(positions, indices, tpr)
        )


def _find_first_position(rates: Array, resolution: float) -> float:
    """Return the fractional index at which ascending ``rates`` reach ``resolution``."""
    # An FNR is computed as 1 - TPR, so it may be one rounding error below its resolution.
    index = max(1, int(rates.searchsorted(resolution - np.finfo(float).eps)))
    return float(np.interp(resolution, rates[index - 1 : index + 1], [index - 1, index]))


def has_sampled_curve(scores: Scores | Pairs) -> bool:
    """Whether the curve is drawn through exact points at sampled thresholds, not its vertices."""
    return isinstance(scores, Pairs) and scores.counts[0] > _MAX_POSITIVES_FOR_VERTICES


def compute_roc_points(scores: Scores | Pairs, max_fpr: float = 1) -> RocPoints:
    """A sampled curve ends near ``max_fpr``, which saves time."""
    if isinstance(scores, Pairs) and has_sampled_curve(scores):
        fpr, tpr = compute_sampled_curve(scores, max_fpr)
    else:
        curve = scores.roc_curve(MAX_CURVE_POINTS)
        fpr, tpr = curve.false_positive_rate, curve.true_positive_rate
    positive_count, negative_count = scores.counts
    # With weights, one trial may be less than the average share of its class.
    fpr_resolution = min(1 / negative_count, fpr[fpr > 0][0])
    fnr_resolution = min(1 / positive_count, 1 - tpr[tpr < 1][-1])
    return RocPoints(fpr, tpr, float(fpr_resolution), float(fnr_resolution))
