"""A drop-in replacement for scikit-learn's ``LinearDiscriminantAnalysis``."""

from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral, Real
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

from .. import _core
from .._extras import require_extra
from .._models.statistics import LdaStatistics, add_batch, lock_statistics, wrap_statistics
from .._models.transform import apply_affine_map
from .._pickling import FORMAT, check_format
from .._validation.alignment import compute_aligned
from .._validation.arrays import Array, is_float32, validate_real_array
from .._validation.errors import CoreErrorTranslator
from ._migration import migrate_from_format_1

with require_extra("sklearn"):
    from sklearn import discriminant_analysis
    from sklearn.exceptions import NotFittedError
    from sklearn.utils._param_validation import Interval, StrOptions
    from sklearn.utils.metaestimators import available_if

    from ._classes import KnownClasses, merge_classes, validate_classes
    from ._fit import FITTED_ATTRIBUTES, Parameters, fit_samples, fit_statistics
    from ._inputs import validate_samples, validate_training_data

__all__ = ["LinearDiscriminantAnalysis"]

_MAX_SCORES_PER_BLOCK = 1 << 24


class _PartialFitUnavailableError(ValueError, AttributeError):
    """Also an AttributeError, because scikit-learn tests ``hasattr(estimator, "partial_fit")``."""


class LinearDiscriminantAnalysis(discriminant_analysis.LinearDiscriminantAnalysis):  # type: ignore[misc]
    """scikit-learn's LDA on fisherkit's core, with ``partial_fit`` and ``sample_weight``.

    If the covariance has full rank, the methods and fitted attributes match scikit-learn's for the
    same solver, up to the sign of each direction.

    Parameters
    ----------
    solver : {"svd", "lsqr", "eigen"}, default "svd"
        The solver whose results are reproduced. Unlike in scikit-learn, "svd" supports
        ``shrinkage``, and "lsqr" supports `transform`, which is that of "svd".
    shrinkage : float, "auto" or "oas", optional
        The shrinkage intensity, from 0 to 1. ``"auto"`` is the Ledoit-Wolf estimate for each
        standardized class. ``"oas"`` is the oracle approximating shrinkage estimate for the pooled
        covariance, which `partial_fit` supports.
    priors : array_like of shape (n_classes,), optional
        The class priors, in the order of ``classes_``. The default is the class frequencies.
    n_components : int, optional
        The number of directions that `transform` returns. The default is the maximum,
        ``min(n_classes - 1, n_features)``.
    store_covariance : bool, default False
        Whether "svd" stores ``covariance_``. The other solvers always do.
    tol : float, default 1e-4
        "svd" drops the directions in which the standardized features have a within-class standard
        deviation of at most ``tol``.
    covariance_estimator : estimator, optional
        An estimator from `sklearn.covariance`, which "lsqr" and "eigen" fit to each class.
    pca_dims : int, optional
        The number of principal directions to project onto before LDA. The default is no PCA.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from fisherkit.sklearn import LinearDiscriminantAnalysis
    >>> X, y = load_iris(return_X_y=True)
    >>> LinearDiscriminantAnalysis().fit(X, y).score(X, y)
    0.98
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **discriminant_analysis.LinearDiscriminantAnalysis._parameter_constraints,
        "shrinkage": [StrOptions({"auto", "oas"}), Interval(Real, 0, 1, closed="both"), None],
        "pca_dims": [Interval(Integral, 1, None, closed="left"), None],
    }

    classes_: Array
    _statistics: LdaStatistics | None  # None if fit did not compute the scatter matrix

    def __init__(
        self,
        solver: str = "svd",
        shrinkage: float | Literal["auto", "oas"] | None = None,
        priors: ArrayLike | None = None,
        n_components: int | None = None,
        store_covariance: bool = False,
        tol: float = 1e-4,
        covariance_estimator: Any = None,
        pca_dims: int | None = None,
    ) -> None:
        super().__init__(
            solver, shrinkage, priors, n_components, store_covariance, tol, covariance_estimator
        )
        self.pca_dims = pca_dims

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array_like or sparse matrix of shape (n_samples, n_features)
            The training samples.
        y : array_like of shape (n_samples,)
            The class label of each sample.
        sample_weight : array_like of shape (n_samples,), optional
            Frequency weights: 2 counts a sample twice, and 0 omits it.

        Returns
        -------
        self
        """
        with self._rollback_on_error() as parameters:
            data, labels = validate_training_data(self, X, y, sample_weight, reset=True)
            with CoreErrorTranslator({"X": data.samples}, data.weights):
                attributes, core_statistics = fit_samples(parameters, data, labels)
            self._delete_attributes(
                FITTED_ATTRIBUTES | {"_declared_classes", "_known_classes", "_pending"}
            )
            self.__dict__.update(attributes)
            self._statistics = (
                None if core_statistics is None else wrap_statistics(core_statistics, labels)
            )
        return self

    @available_if(lambda self: self._get_parameters().get_partial_fit_error() is None)  # type: ignore[untyped-decorator]
    def partial_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Add a batch of samples. The model is solved when it is next used.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`.
        classes : array_like, optional
            All class labels. If given, it sets ``classes_``, and any other label in ``y`` raises
            ``ValueError``. Otherwise any batch may add classes.

        Returns
        -------
        self
        """
        is_first_batch = "classes_" not in vars(self)
        statistics = LdaStatistics() if is_first_batch else vars(self).get("_statistics")
        if statistics is None:
            raise ValueError(
                "partial_fit cannot continue this model, because it stores no scatter matrix, as "
                "after fit on an X with very many features: use partial_fit from the first batch"
            )
        with self._rollback_on_error() as parameters:
            data, labels = validate_training_data(self, X, y, sample_weight, reset=is_first_batch)
            known_classes = None if is_first_batch else self._get_known_classes()
            are_classes_declared = (
                classes is not None or vars(self).get("_declared_classes") is not None
            )
            if classes is not None:
                known_classes = validate_classes(classes, known_classes)
            known_classes = known_classes or KnownClasses.from_labels(labels[:0])
            if are_classes_declared:
                known_classes.check_labels(labels)
                new_labels = labels[:0]
            else:
                new_labels = known_classes.find_unknown_labels(
                    labels[np.bincount(data.class_ids, data.weights) > 0]
                )
            known_classes = known_classes._replace(
                labels=merge_classes(known_classes.labels, new_labels)
            )

            add_batch(
                statistics, data.samples, data.class_ids, labels, data.weights, allow_buffering=True
            )
            known_classes.add_keys(new_labels)
            self._delete_attributes(FITTED_ATTRIBUTES)
            self._statistics, self._known_classes = statistics, known_classes
            self.classes_ = known_classes.labels
            self._declared_classes = known_classes.labels if are_classes_declared else None
            self._pending = parameters._asdict()
        return self

    def transform(self, X: ArrayLike) -> Array:
        """Project the rows of ``X`` onto the leading discriminant directions."""
        samples = self._validate_samples(X)
        component_count = getattr(self, "_max_components", self.n_components)
        Z = validate_real_array(self.scalings_, "scalings_")[:, :component_count].T
        offsets = np.zeros(len(Z), Z.dtype)
        if hasattr(self, "xbar_"):  # "eigen" does not center
            offsets = _apply_coefficients(validate_real_array(self.xbar_, "xbar_"), Z, offsets)
        return _apply_coefficients(samples, Z, offsets)

    def decision_function(self, X: ArrayLike) -> Array:
        """Return each class's log posterior, up to a constant, for each row of ``X``.

        With two classes, return the log odds instead.
        """
        return self._compute_scores(self._validate_samples(X))

    def predict(self, X: ArrayLike) -> Array:
        """Return the most probable class of each row of ``X``."""
        samples = self._validate_samples(X)
        coef, intercept = self._get_coefficients()
        if isinstance(samples, np.ndarray) and len(coef) > 1 and np.isfinite(intercept).all():
            use_float32 = is_float32(samples) and is_float32(coef)
            Z = np.asarray(coef, np.float32 if use_float32 else np.float64)
            with CoreErrorTranslator({"X": samples, "coef_": coef}):
                class_indices = _core.predict_class_indices(samples, Z, -intercept, use_float32)
            return np.take(self.classes_, class_indices)
        # Process blocks, because the n_samples x n_classes scores can be much larger than X.
        block_size = max(256, _MAX_SCORES_PER_BLOCK // len(self.classes_))
        blocks = [
            _find_argmax(self._compute_scores(samples[start : start + block_size], start))
            for start in range(0, samples.shape[0], block_size)
        ]
        return np.take(self.classes_, np.concatenate(blocks))  # type: ignore[no-any-return]

    def predict_proba(self, X: ArrayLike) -> Array:
        """Return the posterior probability of each class for each row of ``X``."""
        return self._compute_probabilities(X, replace_zeros=False)

    def predict_log_proba(self, X: ArrayLike) -> Array:
        """Return ``log(predict_proba(X))``, with 0 replaced by the smallest normal float."""
        probabilities = self._compute_probabilities(X, replace_zeros=True)
        return np.log(probabilities, out=probabilities)

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the accuracy on ``X`` against ``y``, weighted by ``sample_weight``."""
        # scikit-learn would compute each Dask argument separately, in its own row order.
        return float(super().score(*compute_aligned(X=X, y=y, sample_weight=sample_weight)))

    def __getattr__(self, name: str) -> Any:
        # partial_fit defers the solve to the first use of a fitted attribute.
        if name in FITTED_ATTRIBUTES and "_pending" in vars(self):
            self._solve_pending()
            return getattr(self, name)
        if name == "partial_fit":
            raise _PartialFitUnavailableError(self._get_parameters().get_partial_fit_error())
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def __getstate__(self) -> dict[str, Any]:
        attributes = dict(super().__getstate__())
        attributes.pop("_known_classes", None)  # a cache
        return {"format": FORMAT, "attributes": attributes}

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_format(state)
        attributes = state["attributes"]
        super().__setstate__(
            migrate_from_format_1(attributes) if state["format"] == 1 else attributes
        )

    def __sklearn_is_fitted__(self) -> bool:
        return not vars(self).keys().isdisjoint({"classes_", "coef_", "scalings_"})

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.array_api_support = False
        tags.input_tags.sparse = True
        return tags

    def _get_parameters(self) -> Parameters:
        return Parameters._make(getattr(self, name) for name in Parameters._fields)

    @contextmanager
    def _rollback_on_error(self) -> Iterator[Parameters]:
        """Yield the validated parameters, and restore the attributes if the block raises."""
        self._validate_params()
        parameters = self._get_parameters()
        parameters.check_combination()
        saved_attributes = dict(vars(self))
        try:
            yield parameters
        except BaseException:
            self.__dict__ = saved_attributes
            raise

    def _delete_attributes(self, names: frozenset[str]) -> None:
        for name in names & vars(self).keys():
            delattr(self, name)

    def _validate_samples(self, X: ArrayLike) -> Any:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet: call fit first")
        self._solve_pending()
        return validate_samples(self, X, reset=False)

    def _solve_pending(self) -> None:
        """Solve with the last partial_fit's parameters, keeping attributes assigned since."""
        if (pending := vars(self).get("_pending")) is None:
            return
        try:
            with lock_statistics(vars(self)["_statistics"]) as (core_statistics, labels):
                attributes = fit_statistics(
                    Parameters(**pending), core_statistics, labels, self.classes_
                )
        except ValueError as error:
            raise NotFittedError(
                f"the batches passed to partial_fit do not determine a model: {error}"
            ) from None
        for name, value in attributes.items():
            self.__dict__.setdefault(name, value)
        self.__dict__.pop("_pending", None)

    def _get_known_classes(self) -> KnownClasses:
        known_classes: KnownClasses | None = vars(self).get("_known_classes")
        if known_classes is None or known_classes.labels is not self.classes_:
            known_classes = KnownClasses.from_labels(np.asarray(self.classes_))
        return known_classes

    def _compute_probabilities(self, X: ArrayLike, *, replace_zeros: bool) -> Array:
        scores = self.decision_function(X)
        if scores.ndim == 1:  # the log odds of the second class
            positive_probabilities = expit(scores)
            probabilities = np.stack([1 - positive_probabilities, positive_probabilities], axis=1)
            if replace_zeros:
                probabilities[probabilities == 0] = _get_smallest_normal(probabilities)
            return probabilities
        scores = np.require(
            scores, np.float32 if is_float32(scores) else np.float64, ["C", "A", "W"]
        )
        _core.apply_softmax(scores, _get_smallest_normal(scores) if replace_zeros else 0)
        return scores

    def _get_coefficients(self) -> tuple[Array, Array]:
        coef = validate_real_array(self.coef_, "coef_")
        return coef, np.broadcast_to(self.intercept_, len(coef))

    def _compute_scores(self, samples: Any, first_row: int = 0) -> Array:
        coef, intercept = self._get_coefficients()
        if np.isfinite(intercept).all():
            scores = _apply_coefficients(samples, coef, -intercept, first_row)
        else:  # a class has a prior of zero
            is_finite = np.isfinite(intercept)
            scores = _apply_coefficients(
                samples, coef, np.where(is_finite, -intercept, 0), first_row
            )
            scores[:, ~is_finite] = intercept[~is_finite]
        return scores.ravel() if len(coef) == 1 else scores


def _get_smallest_normal(array: Array) -> float:
    return float(np.finfo(array.dtype).smallest_normal)


def _find_argmax(scores: Array) -> Array:
    return scores > 0 if scores.ndim == 1 else scores.argmax(1)


def _apply_coefficients(samples: Any, Z: Array, M: Array, first_row: int = 0) -> Array:
    return apply_affine_map(samples, Z, M, is_float32(samples) and is_float32(Z), first_row)
