"""Adds confidence intervals to a report's rows."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import batched
from typing import NamedTuple

import numpy as np

from .. import _core
from .._metrics.bootstrap import Bootstrap, SampleSize, TooFewUnitsError, compute_min_unit_count
from .._metrics.score_storage import NEGATIVE, POSITIVE
from .._metrics.scores import Scores
from .._validation.arrays import Array
from .rows import MetricOptions
from .table import Row

# Conditions share the resamples of a pooled class that has more trials than this, and more than
# this multiple of their own. Below either limit, a separate copy costs no more than binning.
_MIN_SHARED_CLASS_SIZE = 2048
_MIN_SHARED_SIZE_RATIO = 16
# With groups, only conditions of the same draw fraction can share. It is rounded down to a power of
# this step, which widens an interval by at most 1.5%. The minimum fraction, 0.4, is such a power.
_DRAW_FRACTION_STEP = 0.4 ** (1 / 32)
# A batch of conditions stores this many values per metric, or one per trial of the shared class.
_MIN_VALUES_PER_BATCH = 1 << 20
# The memory of a condition's resample, in scores: a constant, and a multiple of its trials.
_CONDITION_OVERHEAD, _BINNED_SIZE_RATIO = 100, 8


class _OneClassCondition(NamedTuple):
    row: Row
    scores: _core.SortedScores
    cluster_size: int


class IntervalEstimator:
    """Computes the intervals of one system. The metrics of a row share their resamples."""

    def __init__(self, pooled: Scores, options: MetricOptions, bootstrap: Bootstrap) -> None:
        self._pooled, self._options, self._bootstrap = pooled, options, bootstrap
        self._metric_count = 2 + len(options.priors)
        self._pooled_units: dict[_core.TrialClass, _core.SamplingUnits] = {}

    def add_intervals(self, row: Row, scores: Scores) -> None:
        values = map(self._compute_metrics, scores._draw_resamples(self._bootstrap))
        try:
            columns = self._bootstrap.collect_values(values, (self._metric_count,)).T
        except TooFewUnitsError:  # the table has a note for such rows
            columns = None
        self._write_bounds(row, columns)

    def add_condition_intervals(
        self, rows: Mapping[int, Row], conditions: Mapping[int, _core.SortedScores]
    ) -> None:
        """Complete each condition's row, in time that is about linear in the number of trials.

        Resampling the pooled class separately for each one-class condition would be quadratic.
        """
        pooled = self._pooled._sorted
        by_design: dict[tuple[_core.TrialClass, float], list[_OneClassCondition]] = defaultdict(
            list
        )
        for index, scores in conditions.items():
            row, counts = rows[index], scores.get_counts()
            shared_class = POSITIVE if counts.negatives else NEGATIVE
            own_count = counts.positives + counts.negatives
            shared_count = row["positives"] + row["negatives"] - own_count
            if shared_count <= max(_MIN_SHARED_CLASS_SIZE, _MIN_SHARED_SIZE_RATIO * own_count):
                completed = Scores._wrap(scores.add_missing_class(pooled), self._pooled.distances)
                self.add_intervals(row, completed)
                continue
            # Adding its own empty class only renumbers the condition's groups from 0.
            units = scores.add_missing_class(scores).compute_sampling_units(
                NEGATIVE if counts.negatives else POSITIVE
            )
            size = SampleSize(units, self._get_pooled_units(shared_class))  # in either order
            if size.unit_count < compute_min_unit_count(self._bootstrap.level):
                self._write_bounds(row, None)
                continue
            fraction = _round_draw_fraction(size.draw_fraction) if pooled.get_counts().groups else 1
            by_design[shared_class, fraction].append(
                _OneClassCondition(row, scores, units.cluster_size)
            )
        for (shared_class, fraction), members in by_design.items():
            self._add_shared_intervals(members, shared_class, fraction)

    def _get_pooled_units(self, trial_class: _core.TrialClass) -> _core.SamplingUnits:
        if trial_class not in self._pooled_units:
            units = self._pooled._sorted.compute_sampling_units(trial_class)
            self._pooled_units[trial_class] = units
        return self._pooled_units[trial_class]

    def _add_shared_intervals(
        self, members: list[_OneClassCondition], shared_class: _core.TrialClass, fraction: float
    ) -> None:
        shared_count = self._pooled.counts[shared_class == NEGATIVE]

        def evaluate_resamples(
            batch: tuple[_OneClassCondition, ...],
        ) -> Iterator[tuple[list[float], ...]]:
            conditions = tuple(member.scores for member in batch)
            cluster_sizes = np.array([member.cluster_size for member in batch], np.intp)
            own_count = sum(sum(scores.get_counts()) for scores in conditions)
            for seeds in self._bootstrap.generate_seed_batches(
                shared_count + _CONDITION_OVERHEAD * len(batch) + _BINNED_SIZE_RATIO * own_count
            ):
                resamples = self._pooled._sorted.draw_condition_resamples(
                    shared_class,
                    self._get_pooled_units(shared_class).cluster_size,
                    conditions,
                    cluster_sizes,
                    seeds,
                    fraction,
                )
                values = (self._compute_metrics(Scores._wrap(item, False)) for item in resamples)
                yield from batched(values, len(batch), strict=True)

        value_count = max(_MIN_VALUES_PER_BATCH, shared_count)
        batch_size = max(1, value_count // self._bootstrap.resample_count)
        for batch in batched(members, batch_size, strict=False):
            shape = len(batch), self._metric_count
            values = self._bootstrap.collect_values(evaluate_resamples(batch), shape)
            for index, member in enumerate(batch):
                self._write_bounds(member.row, values[:, index].T)

    def _compute_metrics(self, scores: Scores) -> list[float]:
        eer = scores.equal_error_rate(self._options.method).error
        return [eer, scores.auc(), *self._options.compute_min_costs(scores)]

    def _write_bounds(self, row: Row, columns: Array | None) -> None:
        """Add the bounds, from the resampled values of each metric of `_compute_metrics`."""
        costs = row["costs"]
        targets = [(row, "eer"), (row, "auc"), *((cost, "min_dcf") for cost in costs)]
        for index, (target, metric) in enumerate(targets):
            target[f"{metric}_low"], target[f"{metric}_high"] = (
                (None, None)
                if columns is None
                else self._bootstrap.compute_interval(columns[index], target[metric])
            )
        row |= {key: costs[0][key] for key in ("min_dcf_low", "min_dcf_high")}


def _round_draw_fraction(fraction: float) -> float:
    exponent = math.ceil(round(math.log(fraction, _DRAW_FRACTION_STEP), 6))
    return float(_DRAW_FRACTION_STEP**exponent)
