"""dlib's equal error rate and ROC curve."""

from numpy.typing import ArrayLike

from .. import _core
from .._validation.errors import CoreErrorTranslator
from .._validation.label_misuse import check_not_labels
from .._validation.scores import validate_class_scores, validate_nonempty_scores
from .._validation.type_detection import is_dask
from .counting import count_bfloat16_classes, count_classes
from .results import Curve, EqualErrorRate, allocate_curve


def equal_error_rate(low_vals: ArrayLike, high_vals: ArrayLike) -> EqualErrorRate:
    """Find the threshold at which the false positive and false negative rates are equal.

    Scores at or above a threshold are accepted. The result is exact. It is computed by
    selection, without sorting or copying the scores.

    Parameters
    ----------
    low_vals : array_like or dask array
        The scores of the negative trials, which are expected to be low. Note that they come first.
    high_vals : array_like or dask array
        The scores of the positive trials.

    Returns
    -------
    error, threshold : float
        ``threshold`` is the score with the smallest ``abs(fnr - fpr)``, or the highest such
        score on a tie. ``error`` is ``max(fnr, fpr)`` at that threshold. With no negatives, the
        result is ``(0, min(high_vals))``. With no positives it is ``(0, max(low_vals) + 1)``, and
        with neither it is ``(0, 0)``.

    Raises
    ------
    ValueError
        If a score is NaN, or the arguments are labels and scores: see `Scores.from_labels`.

    Examples
    --------
    >>> fk.equal_error_rate([0, 1, 1, 3, 3], [2, 3, 3, 5])
    EqualErrorRate(error=0.4, threshold=3.0)
    """
    if is_dask(low_vals) or is_dask(high_vals):
        from .._dask.equal_error_rate import compute_equal_error_rate

        return compute_equal_error_rate(low_vals, high_vals)
    if counted := count_bfloat16_classes(high_vals, low_vals):  # selection would need a copy
        return EqualErrorRate(*counted.compute_equal_error_rate(_core.CrossingRule.MAX_ERROR))
    negatives, positives = validate_class_scores(low_vals, "low_vals", high_vals, "high_vals")
    if negatives.dtype is not positives.dtype:
        check_not_labels({"low_vals": negatives, "high_vals": positives})
    with CoreErrorTranslator({"low_vals": negatives, "high_vals": positives}, scores=True):
        return EqualErrorRate(*_core.equal_error_rate(negatives, positives))


def compute_roc_curve(true_detections: ArrayLike, false_detections: ArrayLike) -> Curve:
    """Compute the ROC curve, with one point per score and the highest threshold first.

    Parameters
    ----------
    true_detections : array_like
        The scores of the positive trials, which are expected to be high.
    false_detections : array_like
        The scores of the negative trials.

    Returns
    -------
    numpy.recarray
        The curve has the float64 fields ``true_positive_rate``, ``false_positive_rate`` and
        ``detection_threshold``. A point's rates are those of accepting every score at or above its
        threshold, so tied scores have equal points.

    Raises
    ------
    ValueError
        If an argument is empty, a score is NaN, or the arguments are labels and scores: see
        `Scores.from_labels`.

    See Also
    --------
    Scores.roc_curve : Returns only the vertices of the curve, which suffice for a plot.

    Examples
    --------
    >>> roc = fk.compute_roc_curve([0.9, 0.4], [0.6, 0.1])
    >>> roc.true_positive_rate
    array([0.5, 0.5, 1. , 1. ])
    >>> print(roc[1].false_positive_rate, roc[1].detection_threshold)
    0.5 0.6
    """
    if counted := count_bfloat16_classes(true_detections, false_detections):
        return _core.compute_counted_curve(counted, allocate_curve)
    positives, negatives = validate_nonempty_scores(
        true_detections, "true_detections", false_detections, "false_detections"
    )
    if negatives.dtype is not positives.dtype:
        check_not_labels({"true_detections": positives, "false_detections": negatives})
    if counted := count_classes(positives, negatives):
        return _core.compute_counted_curve(counted, allocate_curve)
    with CoreErrorTranslator(
        {"true_detections": positives, "false_detections": negatives}, scores=True
    ):
        return _core.compute_full_curve(positives, negatives, allocate_curve)
