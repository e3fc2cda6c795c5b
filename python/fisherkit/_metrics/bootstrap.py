"""Bootstrap settings, seeds and percentile intervals."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple
lazy from statistics import NormalDist

import numpy as np

from .. import _core
from .._validation.arguments import validate_count, validate_fraction, validate_number
from .._validation.arrays import Array
from .results import Interval

# Resamples are drawn in batches of about this many scores, which threads share.
_SCORES_PER_BATCH = 1 << 20
_MAX_BATCH_SIZE = 256
_MAX_RESAMPLES = 10_000_000
# SeedSequence.generate_state cannot be interrupted, so seeds are generated in blocks.
_SEED_BLOCK_SIZE = 1 << 14
_MIN_UNIT_COUNT = 5


class TooFewUnitsError(ValueError):
    """A class has too few trials or groups for a bootstrap."""


class SampleSize(NamedTuple):
    """The independent sampling units (groups, or else trials) of each class."""

    positives: _core.SamplingUnits
    negatives: _core.SamplingUnits

    @property
    def unit_count(self) -> int:
        """The number of units in the class that has fewer."""
        return min(self.positives.unit_count, self.negatives.unit_count)

    @property
    def draw_fraction(self) -> float:
        """The m / n of an m-out-of-n bootstrap that has the variance of Student's t.

        The mean of n units, studentized, varies n / (n - 3) times as much as the means of its
        resamples. Both classes use one fraction, which preserves the class prior.
        """
        effective_count = min(self.positives.effective_count, self.negatives.effective_count)
        return 1 - 3 / max(effective_count, _MIN_UNIT_COUNT)


def compute_min_unit_count(level: float) -> int:
    """Return the number of units that each class needs for an interval at ``level``.

    No resample leaves the range of the n units, which misses their median with probability
    ``2 ** (1 - n)``. That may be up to 1.4 times the nominal rate: 7% at a level of 0.95.
    """
    return max(_MIN_UNIT_COUNT, math.ceil(1 - math.log2(1.4 * (1 - level))))


class Bootstrap:
    def __init__(self, level: float, resamples: int, seed: int) -> None:
        self.level = validate_fraction(level, "level", strictly=True)
        self.resample_count = validate_count(resamples, "resamples", 1, _MAX_RESAMPLES)
        # Each tail must contain one of the resamples + 1 intervals between the order statistics.
        if self.resample_count < (required := math.ceil(round(2 / (1 - self.level), 6)) - 1):
            raise ValueError(
                f"level={level} requires at least {required:,} resamples, but resamples is "
                f"{self.resample_count:,}: increase resamples or lower level"
            )
        validate_count(seed, "seed", 0)
        self._seed = seed

    def validate_sample_size(self, scores: _core.SortedScores) -> SampleSize:
        """Raise `TooFewUnitsError` unless each class has enough units for this level."""
        size = SampleSize(
            scores.compute_sampling_units(_core.TrialClass.POSITIVE),
            scores.compute_sampling_units(_core.TrialClass.NEGATIVE),
        )
        self.check_sample_size(size, "groups" if scores.get_counts().groups else "trials")
        return size

    def check_sample_size(self, size: SampleSize, unit_name: str) -> None:
        class_name = "positives" if size.unit_count == size.positives.unit_count else "negatives"
        self.check_unit_count(size.unit_count, unit_name, class_name)

    def check_unit_count(self, count: int, unit_name: str, class_name: str) -> None:
        if count < (required := compute_min_unit_count(self.level)):
            raise TooFewUnitsError(
                f"too few {unit_name} among the {class_name}: found {count}, but a bootstrap at "
                f"level={self.level} requires at least {required} in each class. Add {unit_name}, "
                "or report the metric without an interval"
            )

    def generate_seed_batches(self, score_count: int) -> Iterator[Array]:
        """Yield one seed per resample, in batches sized for resamples of ``score_count`` scores."""
        batch_size = max(
            _core.get_thread_limit(), min(_MAX_BATCH_SIZE, _SCORES_PER_BATCH // score_count)
        )
        for first in range(0, self.resample_count, _SEED_BLOCK_SIZE):
            sequence = np.random.SeedSequence(self._seed, spawn_key=(first,) if first else ())
            seeds = sequence.generate_state(
                min(_SEED_BLOCK_SIZE, self.resample_count - first), np.uint64
            )
            yield from (
                seeds[start : start + batch_size] for start in range(0, len(seeds), batch_size)
            )

    def collect_values(self, values: Iterable[Any], shape: tuple[int, ...] = ()) -> Array:
        """Store each resample's value of ``shape``. A long list would sort uninterruptibly."""
        return np.fromiter(values, np.dtype((np.float64, shape)), self.resample_count)

    def compute_interval(self, values: Array, estimate: float | None = None) -> Interval:
        """Return the percentile interval, widened for bias if ``estimate`` is given.

        Its bounds are order statistics: interpolation would turn infinite values into NaN.
        """
        sorted_values = np.sort(values)
        tail = (1 - self.level) / 2
        tails = (tail, tail) if estimate is None else _correct_tails(tail, sorted_values, estimate)
        # Rounded first, because (1 - 0.9) / 2 * 1000 is slightly below 50 in float64.
        low, high = (
            max(1, math.floor(round(probability * (len(values) + 1), 6))) for probability in tails
        )
        return Interval(float(sorted_values[low - 1]), float(sorted_values[-high]))


def _correct_tails(tail: float, sorted_values: Array, estimate: float) -> tuple[float, float]:
    """Return the lower and upper tail probabilities, with Efron's bias correction.

    The correction applies only to the bound that it moves outward. A minimum, such as min DCF, is
    biased low in a sample, and lower again in its resamples.
    """
    rank = (
        sorted_values.searchsorted(estimate) + sorted_values.searchsorted(estimate, "right")
    ) / 2
    fraction_below = float(rank) / len(sorted_values)
    if fraction_below in (0, 0.5, 1):  # no bias, or an infinite correction
        return tail, tail
    normal = NormalDist()
    corrected_tail = normal.cdf(normal.inv_cdf(tail) - 2 * abs(normal.inv_cdf(fraction_below)))
    return (corrected_tail, tail) if fraction_below < 0.5 else (tail, corrected_tail)


def check_metric(metric: Any) -> None:
    if not callable(metric):
        raise TypeError(f"metric must be a function that takes a Scores object, not {metric!r}")


def evaluate_metric(metric: Callable[[Any], float], scores: Any) -> float:
    return validate_number(metric(scores), "the result of metric")
