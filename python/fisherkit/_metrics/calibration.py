"""Calibration and fusion: linear maps from scores to log-likelihood ratios."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .. import _core
from .._validation.alignment import align_arguments, compute_lazy_values
from .._validation.arguments import validate_fraction, validate_number
from .._validation.arrays import Array, make_contiguous, validate_real_array, validate_weights
from .._validation.containers import get_feature_names
from .._validation.error_location import find_first_index, format_position
from .._validation.errors import CoreErrorTranslator
from .._validation.feature_names import FeatureNamesMixin
from .._validation.labels import compute_positive_mask, validate_labels
from .._validation.scores import validate_score_table

# Below this, the positives' term of the loss could underflow in float64.
_MIN_PRIOR = 1e-100


class _CalibrationFields(NamedTuple):
    weights: Array
    offset: float


class Calibration(FeatureNamesMixin, _CalibrationFields):
    """The map ``y_score -> y_score @ weights + offset``.

    Save it with ``np.savez(path, **calibration._asdict())``, and load it with
    ``Calibration(**np.load(path))``.

    Attributes
    ----------
    weights : ndarray of shape (columns,)
    offset : float
    """

    def apply(self, y_score: ArrayLike) -> Array:
        """Convert scores to natural-log likelihood ratios.

        Parameters
        ----------
        y_score : array_like of shape (trials,) or (trials, columns)
            With the columns that `calibrate` had, in the same order.

        Returns
        -------
        ndarray of float64, of shape (trials,)

        Examples
        --------
        >>> fk.Calibration(weights=np.array([2.0, 1.0]), offset=-1.0).apply([[1, 0], [0, -3]])
        array([ 1., -4.])
        """
        weights = make_contiguous(validate_real_array(self.weights, "weights").ravel(), np.float64)
        offset = validate_number(self.offset, "offset")
        if not (len(weights) and np.isfinite([*weights, offset]).all()):
            raise ValueError(
                f"a Calibration needs finite weights and a finite offset, "
                f"but has weights={weights} and offset={offset}"
            )
        if self._feature_names is not None:
            (y_score,) = compute_lazy_values(y_score)
            self._check_feature_names("y_score", get_feature_names(y_score))
        scores = validate_score_table(y_score, one_system=len(weights) == 1)
        columns = _reshape_to_columns(scores)
        if columns.shape[1] != len(weights):
            raise ValueError(
                f"y_score must have a row per trial and a column for each of the {len(weights)} "
                f"weights, but has shape {scores.shape}"
            )
        with CoreErrorTranslator({"y_score": scores}, scores=True):
            try:
                return _core.apply_calibration(columns, weights, offset)
            except _core.NonFiniteError:
                _check_opposite_infinities(columns, weights)
                raise


def calibrate(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    pos_label: Any = None,
    p_target: float = 0.5,
    sample_weight: ArrayLike | None = None,
) -> Calibration:
    """Fit the linear map from scores to log-likelihood ratios, by logistic regression.

    With ``z = llr + logit(p_target)``, it minimizes ``p_target`` times the positives' mean of
    ``softplus(-z)`` plus ``1 - p_target`` times the negatives' mean of ``softplus(z)``. There is no
    regularization, so the result does not depend on the scale or offset of the scores.

    Parameters
    ----------
    y_true : array_like of shape (trials,)
        Booleans, 0 and 1, or -1 and 1; or any two labels, with ``pos_label``.
    y_score : array_like of shape (trials,) or (trials, columns)
        One system's scores or distances, or a column for each system or quality measure to fuse.
    pos_label : optional
        The label of the positives.
    p_target : float, default 0.5
        The prior at which the ratios should be most accurate.
    sample_weight : array_like of shape (trials,), optional
        Weight 2 equals the trial twice, and weight 0 equals no trial.

    Returns
    -------
    Calibration
        A column that is constant, or a combination of those before it, gets weight zero.

    Raises
    ------
    ValueError
        If there is no minimum: the classes are separable, even with ties at the boundary, or an
        infinite score is misclassified. Also if isolated outliers, such as a sentinel value
        for failed trials, distort the fit to the other trials.

    Examples
    --------
    >>> calibration = fk.calibrate([0, 0, 0, 1, 0, 1, 1, 1], [1, 1, 1, 1, 3, 3, 3, 3])
    >>> np.exp(calibration.apply([1, 2, 3])).round(4)
    array([0.3333, 1.    , 3.    ])
    """
    prior = validate_fraction(p_target, "p_target", strictly=True)
    if prior < _MIN_PRIOR:
        raise ValueError(f"p_target must be at least {_MIN_PRIOR}, not {p_target}")
    y_true, y_score, sample_weight = align_arguments(
        y_true=y_true, y_score=y_score, sample_weight=sample_weight
    )
    scores = validate_score_table(y_score, one_system=True)  # one trial could not hold two classes
    positive_mask = compute_positive_mask(
        validate_labels(y_true, "y_true", "y_score", len(scores)), pos_label
    )
    weights = validate_weights(sample_weight, "y_score", len(scores))
    with CoreErrorTranslator({"y_score": scores}, weights, scores=True):
        fit = _core.calibrate(_reshape_to_columns(scores), positive_mask, weights, prior)
    return Calibration(fit.weights, fit.offset)._set_feature_names(get_feature_names(y_score))


def _reshape_to_columns(scores: Array) -> Array:
    return scores[:, None] if scores.ndim == 1 else scores


def _check_opposite_infinities(columns: Array, weights: Array) -> None:
    def has_opposite_infinities(block: Array) -> Any:
        with np.errstate(all="ignore"):
            terms = block * weights
        return np.isposinf(terms).any(1) & np.isneginf(terms).any(1)

    if index := find_first_index(columns, has_opposite_infinities):
        raise ValueError(
            f"y_score has infinite scores that contradict each other at {format_position(index)}: "
            "their weighted sum is undefined. Clip the scores, or drop that trial"
        ) from None
