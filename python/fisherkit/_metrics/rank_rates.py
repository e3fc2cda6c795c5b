"""The cumulative match characteristic (CMC) of per-probe ranks."""

from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._validation.arguments import validate_count
from .._validation.arrays import Array, validate_vector


def compute_rank_rates(probe_ranks: Array, k: ArrayLike) -> Any:
    """Return the fraction of the ranks that are at most ``k``. Probes of rank 0 are excluded."""
    ranks = np.sort(probe_ranks[probe_ranks > 0])
    if isinstance(k, Integral | float | str | None) or getattr(k, "shape", None) == ():
        return int(ranks.searchsorted(validate_count(k, "k", 1), "right")) / len(ranks)
    max_ranks = [
        validate_count(x, f"k at index {i}", 1) for i, x in enumerate(validate_vector(k, "k"))
    ]
    return ranks.searchsorted(max_ranks, "right") / len(ranks)
