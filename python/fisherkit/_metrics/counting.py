"""Counting sort for 8- and 16-bit scores, in memory that does not grow with their number.

The core counts the bit patterns. Only those that occur are converted to numbers and sorted. Each
function returns None if counting does not apply, which includes invalid input: the general sort
then raises the error.
"""

import sys
from typing import Any

import numpy as np

from .. import _core
from .._validation.arrays import Array
from .._validation.type_detection import is_instance, is_tensor
from .trials import Trials

# By item size. For fewer scores, a sort is faster than decoding the histogram.
_MIN_SCORE_COUNTS = {1: 1 << 15, 2: 1 << 19}
_BFLOAT16_NAMES = ("bfloat16", "torch.bfloat16")


def is_bfloat16_vector(value: Any) -> bool:
    """Return whether ``value`` is a 1-D bfloat16 array of NumPy (ml_dtypes), torch or JAX."""
    dtype = getattr(value, "dtype", None)
    return (
        getattr(dtype, "itemsize", None) == 2
        and getattr(dtype, "kind", None) not in ("i", "u")
        and (type(value) is np.ndarray or is_tensor(value) or is_instance(value, "jax", "Array"))
        and value.ndim == 1
        and str(dtype) in _BFLOAT16_NAMES
    )


def view_bfloat16_bits(value: Any) -> Array:
    """Return the bit patterns as uint16, because validation would copy bfloat16 to float32."""
    if is_tensor(value):
        value = value.detach().cpu().resolve_neg().view(sys.modules["torch"].int16)
    return np.asarray(value).view(np.uint16)


def should_count(score_count: int, item_size: int) -> bool:
    return item_size <= 2 and score_count >= _MIN_SCORE_COUNTS[item_size]


def count_bfloat16_classes(
    positives: Any, negatives: Any, distances: bool = False
) -> _core.SortedScores | None:
    """Count two arguments that are not validated yet, if both are bfloat16 vectors."""
    if type(positives) is np.ndarray and positives.itemsize != 2:  # keeps small calls fast
        return None
    if not (
        is_bfloat16_vector(positives)
        and is_bfloat16_vector(negatives)
        and should_count(len(positives) + len(negatives), 2)
    ):
        return None
    histograms = [_count_codes(view_bfloat16_bits(scores)) for scores in (positives, negatives)]
    return _decode_histograms(histograms, [None, None], distances)


def count_classes(
    positives: Array, negatives: Array, distances: bool = False
) -> _core.SortedScores | None:
    """Count the validated scores of the two classes."""
    if positives.itemsize > 2 or not should_count(
        positives.size + negatives.size, max(positives.itemsize, negatives.itemsize)
    ):
        return None
    histograms = [_count_codes(positives), _count_codes(negatives)]
    return _decode_histograms(histograms, [positives.dtype, negatives.dtype], distances)


def count_trials(trials: Trials, *, is_bfloat16: bool = False) -> _core.SortedScores | None:
    """Count trials without weights or groups. With ``is_bfloat16``, the scores are bit patterns."""
    scores = trials.scores
    if not (
        should_count(scores.size, scores.itemsize)
        and trials.weights is None
        and trials.group_ids is None
    ):
        return None
    negatives, positives = _count_codes(scores, trials.positive_mask).reshape(2, -1)
    dtype = None if is_bfloat16 else scores.dtype
    return _decode_histograms([positives, negatives], [dtype, dtype], trials.distances)


def _count_codes(scores: Array, positive_mask: Array | None = None) -> Array:
    return _core.count_codes(scores.view(f"u{scores.itemsize}"), positive_mask)


def _decode_histograms(
    histograms: list[Array], dtypes: list[np.dtype[Any] | None], distances: bool
) -> _core.SortedScores | None:
    """Convert the positives' and the negatives' histograms. A dtype of None means bfloat16."""
    columns: list[Array] = []
    for histogram, dtype in zip(histograms, dtypes, strict=True):
        codes = np.flatnonzero(histogram != 0)
        if dtype is None:  # bfloat16 is the upper half of float32
            values = (codes.astype(np.uint32) << 16).view(np.float32)
        else:
            values = codes.astype(f"u{dtype.itemsize}").view(dtype).astype(np.float32)
        if not values.size or np.isnan(values).any():
            return None
        values = 0 - values if distances else values + 0  # either converts -0.0 to 0.0
        order = values.argsort(kind="stable")  # linear on the few monotonic runs of bit patterns
        columns += [values[order], histogram[codes[order]].astype(np.float64)]
    return _core.make_counted_scores(*columns)
