"""Training and adaptation of PLDA models, and reading of Kaldi's model files."""

import math
import os

import numpy as np
from numpy.typing import ArrayLike

from .. import _core
from .._scoring.plda import Plda, check_feature_count, validate_plda
from .._scoring.scorer import check_features, validate_embeddings
from .._validation.arguments import (
    MAX_ITERATIONS,
    Shrinkage,
    validate_count,
    validate_number,
    validate_shrinkage,
)
from .._validation.kaldi import read_plda_arrays
from .._validation.type_detection import is_dask
from .statistics import LdaStatistics, add_samples, lock_statistics


def compute_plda(
    X: ArrayLike,
    row_labels: ArrayLike,
    *,
    iterations: int = 10,
    sample_weight: ArrayLike | None = None,
    shrinkage: Shrinkage = None,
) -> Plda:
    """Fit Kaldi's two-covariance PLDA model by expectation-maximization.

    EM starts from a method-of-moments estimate, so without ``shrinkage`` the result is invariant to
    feature scaling.

    Parameters
    ----------
    X : array_like or dask array of shape (n_samples, n_features)
        The samples.
    row_labels : array_like or dask array of shape (n_samples,)
        The class of each sample.
    iterations : int, default 10
        The number of EM iterations.
    sample_weight : array_like of shape (n_samples,), optional
        Frequency weights: weight 2 is equivalent to repeating the sample, and weight 0 to omitting
        it.
    shrinkage : float or "auto", optional
        The intensity, from 0 to 1, with which the within-class scatter is shrunk toward a multiple
        of the identity, and then the scatter of the class means toward a multiple of that result.
        ``"auto"`` uses the oracle approximating shrinkage (OAS) estimate for each of the two. Use
        it when there are few classes or few samples per feature: without it, the between-class
        covariance has a rank of at most ``n_classes - 1``.

    Returns
    -------
    Plda
        The model, in float64. ``mean`` is the mean of the class means. ``transform`` has one row
        per direction of nonzero within-class variance. That is fewer than ``n_features`` if
        features are constant or collinear, or if ``n_samples - n_classes < n_features``. With
        ``shrinkage``, it has one row per feature that is not constant.

    Raises
    ------
    ValueError
        If ``X`` is not finite, there are fewer than two classes, no class has two distinct
        samples, or, without ``shrinkage``, a feature has between-class variance but no
        within-class variance.

    Examples
    --------
    >>> X = [(0, 0), (1, 2), (2, 1), (4, 1), (5, 3), (6, 1), (1, 5), (2, 7), (3, 5)]
    >>> plda = fk.compute_plda(X, list("aaabbbccc"))
    >>> plda.scores(X, X, [0, 0], [1, 4]) > 0
    array([ True, False])
    """
    iterations = validate_count(iterations, "iterations", 0, MAX_ITERATIONS)
    shrinkage = validate_shrinkage(shrinkage)
    if is_dask(X):
        from .._dask.statistics import compute_statistics

        statistics = compute_statistics(X, row_labels, sample_weight)
    else:
        statistics = LdaStatistics()
        add_samples(statistics, X, row_labels, sample_weight, allow_buffering=False)
    return statistics.solve_plda(iterations=iterations, shrinkage=shrinkage)


def adapt_plda(
    plda: Plda, X: ArrayLike, *, within_scale: float = 0.3, between_scale: float = 0.7
) -> Plda:
    """Adapt a PLDA model to unlabeled samples of another domain, as ``ivector-adapt-plda`` does.

    In each direction in which the second moment of ``X`` about ``plda.mean`` exceeds the model's
    total variance, a fraction of the excess is added to each of the two covariances.

    Parameters
    ----------
    plda : Plda
        The model to adapt. It is not modified.
    X : array_like of shape (n_samples, n_features)
        Samples of the new domain, preprocessed like the model's training data.
    within_scale : float, default 0.3
        The fraction of the excess variance that is added to the within-class covariance.
    between_scale : float, default 0.7
        The fraction of the excess variance that is added to the between-class covariance.

    Returns
    -------
    Plda
        The adapted model, in float64. Its ``mean`` is the mean of ``X``. It keeps the shape, the
        ``normalize_length`` setting and the feature names of ``plda``.

    Raises
    ------
    TypeError
        If ``plda`` is not a `Plda`.
    ValueError
        If ``X`` is empty, is not finite or does not have the model's features, or if a scale is
        negative or not finite.

    Examples
    --------
    The model's total variance is 4 and that of ``X`` is 9, so the excess is 5.

    >>> plda = fk.Plda(mean=np.zeros(1), transform=np.eye(1), psi=np.array([3.0]))
    >>> fk.adapt_plda(plda, [[-3], [3]]).psi  # (3 + 0.7 * 5) / (1 + 0.3 * 5)
    array([2.6])
    """
    if not isinstance(plda, Plda):
        raise TypeError(f"plda must be a Plda, not {type(plda).__name__}")
    plda = validate_plda(plda)
    within_scale = _validate_scale(within_scale, "within_scale")
    between_scale = _validate_scale(between_scale, "between_scale")
    samples = validate_embeddings(X, "X")
    check_features(plda, samples)
    check_feature_count(plda, samples.rows, "X")
    if not len(samples.rows):
        raise ValueError("X has no rows, but adaptation requires at least one")
    statistics = LdaStatistics()
    single_class_labels = np.zeros(len(samples.rows), np.int8)
    add_samples(statistics, samples.rows, single_class_labels, None, allow_buffering=False)
    with lock_statistics(statistics) as (native, _):
        mean, transform, psi = _core.adapt_plda(
            plda.mean, plda.transform, plda.psi, native, within_scale, between_scale
        )
    return plda._replace(mean=mean, transform=transform, psi=psi)


def _validate_scale(value: float, name: str) -> float:
    scale = validate_number(value, name)
    if not 0 <= scale < math.inf:
        raise ValueError(f"{name} must be finite and at least 0, not {value}")
    return scale


def read_kaldi_plda(path: str | os.PathLike[str]) -> Plda:
    """Read a Kaldi PLDA model.

    Parameters
    ----------
    path : str or path-like
        The model file, in Kaldi's binary or text format.

    Returns
    -------
    Plda
        The model, with ``normalize_length=True`` to match ``ivector-plda-scoring``.

    Raises
    ------
    ValueError
        If the file is truncated, malformed, or not a PLDA model.
    """
    try:
        mean, transform, psi = read_plda_arrays(path)
        return validate_plda(Plda(mean, transform, psi, normalize_length=True))
    except ValueError as error:
        raise ValueError(f"{os.fspath(path)!r} is not a Kaldi PLDA model: {error}") from None
