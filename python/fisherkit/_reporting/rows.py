"""Computes the metrics of a report's rows."""

from functools import lru_cache
from typing import Any, NamedTuple, Self

from numpy.typing import ArrayLike

from .. import _core
from .._metrics.formatting import REPORTED_FPRS, can_resolve_fpr
from .._metrics.operating_points import (
    EerMethod,
    check_eer_method,
    compute_bayes_threshold,
    compute_normalized_costs,
    negate_if_distance,
    validate_numbers,
)
from .._metrics.score_storage import NEGATIVE, POSITIVE
from .._metrics.scores import Scores
from .._validation.arguments import validate_fraction
from .table import Row

DEFAULT_FPRS = tuple(REPORTED_FPRS.values())
_SCALAR_TYPES = frozenset({str, float, int, bool})


class MetricOptions(NamedTuple):
    """The validated arguments of `report` that select its metrics."""

    method: EerMethod
    p_target: float | tuple[float, ...]
    priors: list[float]
    cost_weights: list[tuple[float, float]]  # of the FNR and the FPR, for each prior
    fprs: list[float]
    llr: bool

    @classmethod
    def validate(
        cls,
        method: EerMethod,
        p_target: ArrayLike,
        c_miss: float,
        c_fa: float,
        fprs: ArrayLike,
        llr: bool,
    ) -> Self:
        check_eer_method(method)
        priors, is_scalar = validate_numbers(p_target, "p_target", _validate_prior)
        if not priors:
            raise ValueError("p_target is empty: it needs at least one prior")
        return cls(
            method,
            priors[0] if is_scalar else tuple(priors),
            priors,
            [compute_normalized_costs(prior, c_miss, c_fa) for prior in priors],
            validate_numbers(fprs, "fprs", validate_fraction)[0],
            bool(llr),
        )

    def compute_min_costs(self, scores: Scores) -> list[float]:
        return [scores._sorted.find_min_cost(*weights).value for weights in self.cost_weights]


_validate_cached = lru_cache(maxsize=16, typed=True)(MetricOptions.validate)


def validate_metric_options(
    method: EerMethod, p_target: Any, c_miss: float, c_fa: float, fprs: Any, llr: bool
) -> MetricOptions:
    """Cache the usual arguments, whose validation would take a quarter of a small report's time."""
    is_cacheable = fprs is DEFAULT_FPRS and _SCALAR_TYPES.issuperset(
        map(type, (method, p_target, c_miss, c_fa, llr))
    )
    validate = _validate_cached if is_cacheable else MetricOptions.validate
    return validate(method, p_target, c_miss, c_fa, fprs, llr)


def _validate_prior(value: Any, name: str) -> float:
    return validate_fraction(value, name, strictly=True)


class RowEvaluator:
    """Evaluates one system: its pooled scores, and its conditions."""

    def __init__(self, pooled: Scores, options: MetricOptions) -> None:
        self._pooled, self._options = pooled, options
        self._pooled_counts = pooled.counts
        self._pooled_eer = pooled.equal_error_rate(options.method)
        self._pooled_cllrs = {
            trial_class: pooled._sorted.compute_class_cllr(trial_class)
            for trial_class in ((POSITIVE, NEGATIVE) if options.llr else ())
        }

    def compute_row(self, scores: Scores) -> Row:
        options = self._options
        positive_count, negative_count = scores.counts
        # A class taken from pooled may be binned, which preserves its rates only at the ROC
        # vertices. Metrics at other thresholds use the pooled scores for that class.
        positives = self._pooled if positive_count == self._pooled_counts[0] else scores
        negatives = self._pooled if negative_count == self._pooled_counts[1] else scores

        def compute_rates(threshold: float) -> tuple[float, float]:
            threshold = negate_if_distance(threshold, scores.distances)
            return positives._sorted.at_threshold(threshold).fnr, negatives._sorted.at_threshold(
                threshold
            ).fpr

        is_pooled = scores is self._pooled
        eer, eer_threshold = (
            self._pooled_eer if is_pooled else scores.equal_error_rate(options.method)
        )
        costs: list[dict[str, Any]] = [
            {"p_target": prior, "min_dcf": cost}
            for prior, cost in zip(options.priors, options.compute_min_costs(scores), strict=True)
        ]
        tprs = {
            fpr: scores._sorted.at_fpr(fpr).tpr if can_resolve_fpr(negative_count, fpr) else None
            for fpr in {*REPORTED_FPRS.values(), *options.fprs}
        }
        row: Row = {
            "positives": positive_count,
            "negatives": negative_count,
            "eer": eer,
            "eer_threshold": eer_threshold,
            "auc": scores.auc(),
            "min_dcf": costs[0]["min_dcf"],
            **{name: tprs[fpr] for name, fpr in REPORTED_FPRS.items()},
            "costs": costs,
            "tprs": [{"fpr": fpr, "tpr": tprs[fpr]} for fpr in options.fprs],
        }
        if options.llr:
            for cost, (miss, false_alarm) in zip(costs, options.cost_weights, strict=True):
                threshold = compute_bayes_threshold(miss, false_alarm, scores.distances)
                fnr, fpr = compute_rates(threshold)
                cost["act_dcf"] = miss * fnr + false_alarm * fpr
            row["cllr"] = self._get_cllr(positives, POSITIVE) + self._get_cllr(negatives, NEGATIVE)
            row["min_cllr"] = scores.min_cllr()
        if not is_pooled:
            fnr, fpr = compute_rates(self._pooled_eer.threshold)
            row |= {"fpr": fpr, "fnr": fnr}
        return row

    def _get_cllr(self, scores: Scores, trial_class: _core.TrialClass) -> float:
        if scores is self._pooled:
            return self._pooled_cllrs[trial_class]
        return scores._sorted.compute_class_cllr(trial_class)
