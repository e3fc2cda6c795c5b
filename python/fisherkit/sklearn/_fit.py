"""Validates the estimator's parameters against the data, and runs the fit in the core."""

import warnings
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .. import _core
from .._validation.arrays import Array, is_float32, validate_real_array, validate_vector
from ._inputs import TrainingData

# The fields of `_core.EstimatorFit` that become fitted attributes, with a trailing underscore.
_FIELDS = (
    "means",
    "xbar",
    "scalings",
    "explained_variance_ratio",
    "coef",
    "intercept",
    "covariance",
)
FITTED_ATTRIBUTES = frozenset(
    {*(f"{field}_" for field in _FIELDS), "priors_", "_max_components", "_n_features_out"}
)


class Parameters(NamedTuple):
    """A snapshot of the estimator's parameters. Pickles hold these field names."""

    solver: str
    shrinkage: float | str | None
    priors: ArrayLike | None
    n_components: int | None
    store_covariance: bool
    tol: float
    covariance_estimator: Any
    pca_dims: int | None

    @property
    def has_covariance(self) -> bool:
        return bool(self.store_covariance) or self.solver != "svd"

    def check_combination(self) -> None:
        """Raise for incompatible parameters. Each message starts as scikit-learn's does."""
        if self.covariance_estimator is None:
            return
        if self.shrinkage:
            raise ValueError(
                "covariance_estimator and shrinkage parameters are not None. Only one of the two "
                f"can be set. Remove covariance_estimator or shrinkage={self.shrinkage!r}"
            )
        if self.solver == "svd":
            raise ValueError(
                "covariance estimator is not supported with svd solver: "
                "set solver='lsqr' or 'eigen' to use covariance_estimator"
            )

    def get_partial_fit_error(self) -> str | None:
        """Return why ``partial_fit`` is unavailable, or None if it is available."""
        if self.covariance_estimator is not None or self.shrinkage == "auto":
            name = "shrinkage='auto'" if self.shrinkage == "auto" else "covariance_estimator"
            return (
                f"partial_fit does not support {name}, which requires all samples of a class at "
                "once: use shrinkage='oas', or call fit"
            )
        if self.priors is not None and self.has_covariance:
            return (
                f"partial_fit does not support priors with solver={self.solver!r} and "
                f"store_covariance={self.store_covariance}: use solver='svd' and "
                "store_covariance=False, or call fit"
            )
        return None


def fit_samples(
    parameters: Parameters, data: TrainingData, labels: Array
) -> tuple[dict[str, Any], _core.Statistics | None]:
    """Return the fitted attributes, and the class statistics if the fit computed them."""
    class_weights = np.bincount(data.class_ids, data.weights, len(labels))
    classes = np.sort(labels[class_weights > 0])
    _check_class_count(len(classes))
    if len(classes) == len(data.samples):
        raise ValueError(
            "The number of samples must be more than the number of classes, but both are "
            f"{len(classes)}, so X has no variation within the classes: add samples"
        )
    estimate_covariance = None
    if parameters.covariance_estimator is not None:
        if data.weights is not None and len(indices := np.flatnonzero(data.weights % 1)):
            raise ValueError(
                f"sample_weight has {data.weights[indices[0]]} at index {indices[0]}, but "
                "covariance_estimator requires integer weights, which are used as repeat counts"
            )
        estimate_covariance = partial(
            _estimate_covariance, parameters.covariance_estimator, data.samples
        )
    options, attributes = _make_options(
        parameters,
        classes.searchsorted(labels),
        class_weights,
        len(classes),
        data.samples.shape[1],
        use_float32=is_float32(data.samples),
    )
    fit = _core.fit_estimator_to_rows(
        data.samples, data.class_ids, len(labels), data.weights, options, estimate_covariance
    )
    return _merge_attributes(attributes | {"classes_": classes}, fit), fit.statistics


def fit_statistics(
    parameters: Parameters, statistics: _core.Statistics, labels: list[Any], classes: Array
) -> dict[str, Any]:
    """Return the fitted attributes for the statistics that ``partial_fit`` accumulated."""
    class_weights = statistics.class_weights()
    _check_class_count(int(np.count_nonzero(class_weights)))
    index_by_label = {label: index for index, label in enumerate(classes)}
    options, attributes = _make_options(
        parameters,
        np.array([index_by_label.get(label, 0) for label in labels], np.intp),
        class_weights,
        len(classes),
        statistics.feature_count,
        use_float32=statistics.is_all_float32,
    )
    return _merge_attributes(attributes, _core.fit_estimator_to_statistics(statistics, options))


def _check_class_count(class_count: int) -> None:
    if class_count < 2:
        raise ValueError(
            f"y must have at least two classes of nonzero weight, but has {class_count} class(es)"
        )


def _make_options(
    parameters: Parameters,
    class_indices: Array,
    class_weights: Array,
    class_count: int,
    feature_count: int,
    *,
    use_float32: bool,
) -> tuple[_core.EstimatorOptions, dict[str, Any]]:
    """Return the core's options, and the fitted attributes that do not depend on the solver.

    For each class ID, ``class_weights`` has its total weight and, if that is positive,
    ``class_indices`` has its index in ``classes_``.
    """
    is_present = class_weights > 0
    sorted_weights = np.bincount(class_indices[is_present], class_weights[is_present], class_count)
    priors = _validate_priors(parameters.priors, sorted_weights)
    pca_dims = min(int(parameters.pca_dims or feature_count), feature_count)
    max_components = min(class_count - 1, pca_dims)
    component_count = parameters.n_components or max_components
    if component_count > max_components:
        raise ValueError(
            "n_components cannot be larger than min(n_features, n_classes - 1), or than pca_dims: "
            f"it is {component_count}, but the maximum is {max_components}"
        )
    shrinkage = parameters.shrinkage
    options = _core.EstimatorOptions(
        solver=parameters.solver,
        shrinkage_intensity=0.0 if isinstance(shrinkage, str) else float(shrinkage or 0),
        use_oas=shrinkage == "oas",
        is_per_class=shrinkage == "auto" or parameters.covariance_estimator is not None,
        class_indices=class_indices,
        priors=priors,
        has_custom_priors=parameters.priors is not None,
        pca_dims=pca_dims if pca_dims < feature_count else None,
        component_count=component_count,
        tolerance=float(parameters.tol) if parameters.solver == "svd" else 0.0,
        store_covariance=parameters.has_covariance,
        is_float32=use_float32,
    )
    dtype = np.float32 if use_float32 else np.float64
    return options, {"priors_": priors.astype(dtype), "_max_components": component_count}


def _merge_attributes(attributes: dict[str, Any], fit: _core.EstimatorFit) -> dict[str, Any]:
    arrays = {f"{field}_": array for field in _FIELDS if (array := getattr(fit, field)) is not None}
    output_count = min(attributes["_max_components"], fit.scalings.shape[1])
    return attributes | arrays | {"_n_features_out": output_count}


def _validate_priors(value: ArrayLike | None, class_weights: Array) -> Array:
    """Return priors that sum to 1. All arrays are in the order of ``classes_``."""
    if value is None:
        return class_weights / class_weights.sum()  # type: ignore[no-any-return]
    priors = validate_vector(value, "priors").astype(np.float64)
    if len(priors) != len(class_weights):
        raise ValueError(
            f"priors has {len(priors)} entries for {len(class_weights)} classes: "
            "pass one per class, in sorted order"
        )
    if not ((priors >= 0).all() and 0 < priors @ (class_weights > 0) < np.inf):
        raise ValueError(
            f"priors must be non-negative, finite, and positive for a class in y, not {priors}"
        )
    if abs(priors.sum() - 1) > 1e-5:
        warnings.warn("The priors do not sum to 1. Renormalizing", stacklevel=5)
    return priors / priors.sum()


def _estimate_covariance(estimator: Any, X: Any, samples: Array) -> Array:
    """Fit ``estimator`` to float64 ``samples``: rows of ``X``, or their principal components."""
    feature_count = samples.shape[1]
    use_float32 = X.dtype == np.float32 and feature_count == X.shape[1]
    estimator.fit(samples.astype(np.float32) if use_float32 else samples)
    name = f"covariance_estimator ({type(estimator).__name__})"
    if not hasattr(estimator, "covariance_"):
        raise ValueError(
            f"{name} does not have a covariance_ attribute: use one from sklearn.covariance"
        )
    covariance = np.atleast_2d(validate_real_array(estimator.covariance_, "covariance_"))
    if covariance.shape != (feature_count, feature_count):
        raise ValueError(
            f"{name} computed a covariance_ of shape {covariance.shape} "
            f"for {feature_count} features"
        )
    if not np.isfinite(covariance).all():
        raise ValueError(
            f"{name} computed a covariance_ that is not finite from {len(samples)} samples: "
            "rescale X, or use another estimator"
        )
    return covariance
