"""Argument validation and result conversion for operating points and detection costs.

In the core, a higher score always indicates a positive. Distances are negated on input, and the
resulting thresholds are negated on output.
"""

import math
from collections.abc import Callable, Sequence
from numbers import Real
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from .._validation.arguments import validate_fraction, validate_number
from .._validation.arrays import Array, validate_vector
from .results import Curve, OperatingPoint

# Maps rates or thresholds to rows of (threshold, tpr, fpr, fnr), with the core's thresholds.
type PointFinder = Callable[[list[float]], Sequence[Sequence[float]] | Array]

type EerMethod = Literal["threshold", "interpolated", "rocch", "midpoint", "kaldi", "asvspoof"]

_EER_METHODS = get_args(EerMethod.__value__)
# Validated as one value, so that a string or None gives a type error. `float` is the fast path.
_SCALAR_TYPES = (float, Real, str, type(None))
# Leaves a margin below float64's maximum, 1.8e308, for sums of costs.
_MAX_COST_RATIO = 1e300


def check_eer_method(method: EerMethod) -> None:
    if method not in _EER_METHODS:
        choices = ", ".join(map(repr, _EER_METHODS))
        raise ValueError(f"method must be one of {choices}, not {method!r}")


def negate_if_distance(threshold: Any, distances: bool) -> Any:
    """Convert thresholds between the caller's sign and the core's. Zero never becomes -0.0."""
    return 0.0 - threshold if distances else threshold


def negate_curve_thresholds(curve: Curve, distances: bool) -> Curve:
    """Apply `negate_if_distance` to the thresholds of ``curve`` in place."""
    if distances:
        np.subtract(0.0, curve.detection_threshold, out=curve.detection_threshold)
    return curve


def find_points_at_rates(x: ArrayLike, find_points: PointFinder, distances: bool) -> OperatingPoint:
    """Return the point at a rate. For a sequence of rates, each field is an array."""
    rates, is_scalar = validate_numbers(x, "the rate x", validate_fraction)
    return _make_operating_point(find_points(rates) if rates else [], is_scalar, distances)


def find_points_at_thresholds(
    t: ArrayLike, find_points: PointFinder, distances: bool
) -> OperatingPoint:
    """Return the point at a threshold. For a sequence of thresholds, each field is an array."""
    values, is_scalar = validate_numbers(t, "the threshold t", validate_number)
    thresholds = [negate_if_distance(value, distances) for value in values]
    return _make_operating_point(find_points(thresholds) if values else [], is_scalar, distances)


def validate_numbers(
    value: Any, name: str, validate: Callable[[Any, str], float]
) -> tuple[list[float], bool]:
    """Return a scalar or a sequence as a validated list, and whether it was a scalar."""
    if type(value) not in (list, tuple) and (
        isinstance(value, _SCALAR_TYPES) or getattr(value, "shape", None) == ()
    ):
        return [validate(value, name)], True
    is_float_sequence = type(value) in (list, tuple) and set(map(type, value)) == {float}
    numbers = (
        value if is_float_sequence else validate_vector(value, name).astype(np.float64).tolist()
    )
    return [validate(number, f"{name} at index {i}") for i, number in enumerate(numbers)], False


def _make_operating_point(rows: Any, is_scalar: bool, distances: bool) -> OperatingPoint:
    columns = map(float, rows[0]) if is_scalar else np.reshape(rows, (-1, 4)).T.copy()
    threshold, tpr, fpr, fnr = columns
    return OperatingPoint(negate_if_distance(threshold, distances), tpr, fpr, fnr)


def compute_normalized_costs(p_target: float, c_miss: float, c_fa: float) -> tuple[float, float]:
    """Return the weights of the FNR and the FPR in the normalized detection cost.

    They are ``c_miss * p_target`` and ``c_fa * (1 - p_target)``, divided by their minimum, which is
    the cost of the better of accepting every trial and rejecting every trial.
    """
    prior = validate_fraction(p_target, "p_target", strictly=True)
    miss_cost = validate_number(c_miss, "c_miss") * prior
    false_alarm_cost = validate_number(c_fa, "c_fa") * (1 - prior)
    default_cost = min(miss_cost, false_alarm_cost)
    if not (default_cost > 0 and max(miss_cost, false_alarm_cost) / default_cost < _MAX_COST_RATIO):
        raise ValueError(
            f"c_miss={c_miss}, c_fa={c_fa} and p_target={p_target} give invalid costs: "
            "c_miss * p_target and c_fa * (1 - p_target) must be positive, finite, and within a "
            f"factor of {_MAX_COST_RATIO:g} of each other"
        )
    return miss_cost / default_cost, false_alarm_cost / default_cost


def compute_bayes_threshold(
    miss_weight: float, false_alarm_weight: float, distances: bool
) -> float:
    """Return the threshold on log-likelihood ratios that minimizes the expected cost."""
    return float(negate_if_distance(math.log(false_alarm_weight / miss_weight), distances))
