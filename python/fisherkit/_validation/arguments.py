"""Validates scalar arguments."""

import operator
from numbers import Real
from typing import Any, Literal

import numpy as np

type Shrinkage = float | Literal["auto"] | None

# Exceeds any array size, and two such counts can be added in int64 without overflow.
_MAX_COUNT = 1 << 48
# The limit for PLDA's EM algorithm, which has no convergence test.
MAX_ITERATIONS = 1_000_000


def validate_count(value: Any, name: str, minimum: int, maximum: int | None = None) -> int:
    """Return an integer in ``[minimum, maximum]``, clamped so that it fits the core's integers."""
    if isinstance(value, bool):
        raise TypeError(f"{name} must be an integer, not the boolean {value}")
    try:
        count = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {value!r}") from None
    if count < minimum:
        raise ValueError(f"{name} must be at least {minimum}, not {count}")
    if maximum is not None and count > maximum:
        raise ValueError(f"{name} must be at most {maximum:,}, not {count:,}")
    return count if count < _MAX_COUNT else _MAX_COUNT


def validate_number(value: Any, name: str) -> float:
    if type(value) is not float:
        if not isinstance(value, Real) and getattr(value, "shape", None) != ():
            raise TypeError(f"{name} must be a number, not {value!r}")
        value = float(value)
    if value != value:
        raise ValueError(f"{name} is NaN, but must be a number")
    return value  # type: ignore[no-any-return]


def validate_fraction(value: Any, name: str, *, strictly: bool = False) -> float:
    """Return a number in [0, 1], or in (0, 1) if ``strictly`` is true."""
    if type(value) in (bool, np.bool_):
        raise TypeError(f"{name} must be a number between 0 and 1, not the boolean {value}")
    number = validate_number(value, name)
    if not (0 < number < 1 if strictly else 0 <= number <= 1):
        raise ValueError(f"{name} must lie {'strictly ' * strictly}between 0 and 1, not {value}")
    return number


def validate_shrinkage(value: Shrinkage) -> float | Literal["auto"]:
    """Return the shrinkage intensity, or "auto" for the OAS estimate."""
    if value is None:
        return 0.0
    if not isinstance(value, str):
        return validate_fraction(value, "shrinkage")
    if value != "auto":
        raise ValueError(f"shrinkage must be None, 'auto' or between 0 and 1, not {value!r}")
    return "auto"


def validate_solver_arguments(
    lda_dims: int, extra_pca_dims: int, shrinkage: Shrinkage
) -> tuple[int, int, float | Literal["auto"]]:
    return (
        validate_count(lda_dims, "lda_dims", 1),
        validate_count(extra_pca_dims, "extra_pca_dims", 0),
        validate_shrinkage(shrinkage),
    )
