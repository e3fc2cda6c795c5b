"""Per-class means."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .. import _core
from .._validation.alignment import align_arguments
from .._validation.arrays import Array, is_float32, validate_matrix, validate_weights
from .._validation.errors import CoreErrorTranslator
from .._validation.integer_precision import check_exact_conversion, read_large_integers
from .._validation.labels import encode_labels, encode_sorted_labels, validate_labels


class ClassMeans(NamedTuple):
    """The result of `class_means`.

    Attributes
    ----------
    means : ndarray of shape (n_classes, n_features)
        The class means, in float32 if ``X`` is float32, and otherwise in float64.
    labels : ndarray of shape (n_classes,)
        The class labels, in ascending order.
    counts : ndarray of shape (n_classes,)
        The sample count of each class, or its total weight if ``sample_weight`` is given.
    """

    means: Array
    labels: Array
    counts: Array


def class_means(
    X: ArrayLike, labels: ArrayLike, sample_weight: ArrayLike | None = None
) -> ClassMeans:
    """Compute the mean of each class, for enrollment models, face templates and cohorts.

    Parameters
    ----------
    X : array_like of shape (n_samples, n_features)
        The samples. They are averaged in float64 for every dtype.
    labels : array_like of shape (n_samples,)
        The class of each sample.
    sample_weight : array_like of shape (n_samples,), optional
        Frequency weights: weight 2 is equivalent to repeating the sample, and weight 0 to omitting
        it. Classes with a total weight of zero are omitted.

    Returns
    -------
    ClassMeans
        The named tuple ``(means, labels, counts)``, sorted by label.

    Raises
    ------
    ValueError
        If ``X`` is not finite, or has an offset so large that float64 would round its integers.

    Examples
    --------
    >>> means, labels, counts = fk.class_means([(1, 2), (5, 5), (3, 0)], [7, 4, 7])
    >>> means
    array([[5., 5.],
           [2., 1.]])
    >>> labels, counts
    (array([4, 7]), array([1, 2]))
    """
    X, labels, sample_weight = align_arguments(X=X, labels=labels, sample_weight=sample_weight)
    rows = validate_matrix(X, "X")
    class_ids, distinct_labels = encode_labels(
        validate_labels(labels, "labels", "X", len(rows)), "labels"
    )
    weights = validate_weights(sample_weight, "X", len(rows))
    check_exact_conversion(read_large_integers(X, rows, weights))
    order = np.argsort(encode_sorted_labels(distinct_labels, "labels", None)[0])
    with CoreErrorTranslator({"X": rows}, weights):
        means, counts = _core.class_means(rows, class_ids, len(distinct_labels), weights)
    order = order[counts[order] > 0]
    return ClassMeans(
        means.astype(np.float32 if is_float32(rows) else np.float64, copy=False)[order],
        distinct_labels[order],
        counts[order].astype(np.int64 if weights is None else np.float64),
    )
