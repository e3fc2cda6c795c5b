"""The cost of a bootstrap interval over all pairs, relative to that of its point estimate."""

from collections.abc import Iterator

import fisherkit as fk
from data import make_spectral_embeddings
from harness import Row, compare_with_baselines


def bench_pair_interval(rows: int = 40_000) -> Iterator[Row]:
    X, y = make_spectral_embeddings(rows, 512)
    pairs = fk.Pairs(X, y)
    for fpr in (1e-6, 1e-4, 1e-3):
        yield compare_with_baselines(
            f"`compute_tpr_interval` at FPR {fpr:g}, 1,000 resamples, {rows:,} x 512",
            [(fpr,)],
            pairs.compute_tpr_interval,
            {"one `at_fpr`": pairs.at_fpr},
            lambda interval, point: interval.low <= point.tpr <= interval.high,
            target=1 / 3,
        )
