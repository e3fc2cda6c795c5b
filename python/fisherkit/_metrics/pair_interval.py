"""The bootstrap interval of the TPR at an FPR over all pairs, from lists of the worst pairs."""

import math
from collections.abc import Callable

import numpy as np

from .. import _core
from .._scoring.scorer import track_scoring
from .._validation.arguments import validate_fraction
from .._validation.arrays import Array
from .bootstrap import Bootstrap, SampleSize
from .labeled_embeddings import compute_sorted_class_ids
from .pair_set import PairSource
from .results import Interval

# A list of this many negatives costs little. It is enough to estimate their correlation, and to
# reach the threshold of a resample that lacks the identities with the most false matches.
_MIN_NEGATIVE_COUNT = 1 << 16
# The number of negatives above a resample's threshold has a relative standard deviation of a few
# times 1 / sqrt(identities). The first list is longer than its mean by this many such units.
_LIST_MARGIN = 20
_LIST_GROWTH_FACTOR = 4


def compute_tpr_interval(
    source: PairSource,
    run_passes: Callable[..., Array],
    progress: bool,
    fpr: float,
    level: float,
    resamples: int,
    seed: int,
) -> Interval:
    """Resample identities. ``run_passes`` calls a function of the core on the pairs."""
    fpr, bootstrap = validate_fraction(fpr, "fpr"), Bootstrap(level, resamples, seed)
    positive_count, negative_count = map(source.passes.count_pairs, (True, False))
    # Sorted as in `Scores`, so that the draws do not depend on the order of the rows.
    group_ids, test_group_ids, group_count = compute_sorted_class_ids(
        source.labels, source.test_labels
    )
    # Few identities have many positives, so this is checked before they are listed.
    mated_count = _count_mated_groups(group_ids, test_group_ids)
    bootstrap.check_unit_count(mated_count, "identities", "positives")

    positives = run_passes(_core.list_errors, True, math.inf, positive_count)
    seeds = np.concatenate(list(bootstrap.generate_seed_batches(1)))
    margin = min(1 + _LIST_MARGIN / math.sqrt(group_count), _LIST_GROWTH_FACTOR)
    # An FPR of 1 accepts every pair, whatever the threshold is.
    limit = _MIN_NEGATIVE_COUNT + (math.ceil(margin * fpr * negative_count) if fpr < 1 else 0)
    size: SampleSize | None = None
    while True:
        negatives = run_passes(_core.list_errors, False, -math.inf, limit)
        resampler = _core.PairBootstrap(
            positives, negatives, group_ids, test_group_ids, group_count
        )
        del negatives
        if size is None:
            size = SampleSize(*map(resampler.compute_sampling_units, (True, False)))
            bootstrap.check_sample_size(size, "identities")
        with track_scoring("embeddings", "resamples" if progress else None) as report_progress:
            tprs = resampler.resample_tprs(
                fpr,
                seeds,
                size.draw_fraction,
                positive_cluster_size=size.positives.cluster_size,
                negative_cluster_size=size.negatives.cluster_size,
                progress=report_progress,
            )
        # NaN marks a resample whose threshold is below the listed negatives.
        if not np.isnan(tprs).any():
            return bootstrap.compute_interval(tprs, resampler.compute_tpr(fpr))
        del resampler
        limit *= _LIST_GROWTH_FACTOR


def _count_mated_groups(group_ids: Array, test_group_ids: Array | None) -> int:
    """Count the identities that have a positive pair, if source IDs are ignored."""
    if test_group_ids is None:
        return int(np.count_nonzero(np.bincount(group_ids) > 1))
    return len(np.intersect1d(group_ids, test_group_ids))
