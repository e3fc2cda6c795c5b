"""Metrics of 8- and 16-bit scores, against histograms by `np.bincount`."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import ml_dtypes
import numpy as np

import fisherkit as fk
from data import Array
from harness import Row, compare_with_baselines

# The factor by which standard normal scores are scaled, for each dtype.
SCALES: dict[Any, float] = {np.int8: 15, np.int16: 3000, np.float16: 1, ml_dtypes.bfloat16: 1}
BLOCK_SIZE = 1 << 17  # bincount converts its input to int64, which is faster in the cache


def count_accepted(positives: Array, negatives: Array) -> tuple[Array, Array, Array]:
    """Return the distinct scores in descending order, and each class's count at or above them."""
    code_type = f"u{positives.itemsize}"
    codes = np.arange(256**positives.itemsize, dtype=code_type)
    counts = np.zeros((2, len(codes)), np.int64)
    for histogram, scores in zip(counts, (positives, negatives), strict=True):
        for first in range(0, len(scores), BLOCK_SIZE):
            block = scores[first : first + BLOCK_SIZE].view(code_type)
            histogram += np.bincount(block, minlength=len(codes))
    occurs = counts.any(axis=0)
    values, ranks = np.unique(
        -codes[occurs].view(positives.dtype).astype(np.float64), return_inverse=True
    )
    tp, fp = (np.bincount(ranks, histogram[occurs]).cumsum() for histogram in counts)
    return -values, tp, fp


def compute_numpy_auc(positives: Array, negatives: Array) -> float:
    _, tp, fp = count_accepted(positives, negatives)
    return float(np.trapezoid(np.append(0, tp / tp[-1]), np.append(0, fp / fp[-1])))


def compute_numpy_eer(positives: Array, negatives: Array) -> float:
    _, tp, fp = count_accepted(positives, negatives)
    fnr, fpr = 1 - tp / tp[-1], fp / fp[-1]
    return float(np.maximum(fnr, fpr)[abs(fnr - fpr).argmin()])


def compute_numpy_curve(positives: Array, negatives: Array) -> Array:
    thresholds, tp, fp = count_accepted(positives, negatives)
    points = np.column_stack([tp / tp[-1], fp / fp[-1], thresholds])
    return points.repeat(np.diff(tp + fp, prepend=0).astype(np.intp), axis=0)


def bench_counted_scores(size: int = 100_000_000) -> Iterator[Row]:
    noise = np.random.default_rng(0).standard_normal((2, size // 2), np.float32)
    noise[0] += 2
    for dtype, scale in SCALES.items():
        positives, negatives = ((scale * row).astype(dtype) for row in noise)
        name = np.dtype(dtype).name
        compare = partial(compare_with_baselines, inputs=[(positives, negatives)])
        yield compare(
            f"Scores and AUC, {size:,} {name}",
            function=lambda p, n: fk.Scores(positives=p, negatives=n).auc(),
            baselines={"bincount": compute_numpy_auc},
            results_match=np.isclose,
            target=2,
        )
        yield compare(
            f"equal_error_rate, {size:,} {name}",
            function=lambda p, n: fk.equal_error_rate(n, p).error,
            baselines={"bincount": compute_numpy_eer},
            results_match=np.isclose,
            target=2,
        )
        yield compare(
            f"compute_roc_curve, {size // 10:,} {name}",
            inputs=[(positives[: size // 20], negatives[: size // 20])],
            function=fk.compute_roc_curve,
            baselines={"bincount and repeat": compute_numpy_curve},
            results_match=lambda curve, points: np.array_equal(
                np.asarray(curve).view(np.float64), points.ravel()
            ),
            target=1,
        )
