"""Validates the estimator's arguments: scikit-learn's rules, plus fisherkit's containers."""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d, validate_data

from .._validation.alignment import compute_aligned, compute_lazy_values
from .._validation.arrays import Array, validate_real_array, validate_weights
from .._validation.containers import get_feature_names, to_numpy
from .._validation.encoded_labels import DictionaryEncodedLabels
from .._validation.feature_names import check_feature_order
from .._validation.integer_precision import check_integer_features
from .._validation.labels import encode_labels, validate_labels
from .._validation.sparse import SparseRows


class TrainingData(NamedTuple):
    """Validated training data, in the form that the core accepts."""

    samples: Array
    class_ids: Array
    weights: Array | None


def validate_samples(estimator: Any, X: Any, *, reset: bool, is_training: bool = False) -> Any:
    """Return ``X`` as an array or a sparse matrix, after checking its feature count and names.

    ``reset`` records the count and names instead. With ``is_training``, the names are also
    recorded if no earlier batch had any.
    """
    # validate_data takes longer than a small prediction, and a numeric matrix does not need it.
    is_matrix = type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind in "iuf"
    state = vars(estimator)
    is_positional = not reset and "feature_names_in_" not in state
    if is_matrix and is_positional and X.shape[1] == state.get("n_features_in_"):
        return validate_real_array(X, "X")

    if reset:
        state.pop("_feature_names", None)
    (X,) = compute_lazy_values(X)
    if issparse(X):
        return validate_data(
            estimator, X, reset=reset, accept_sparse=["csr", "csc"], ensure_all_finite=False
        )
    names = get_feature_names(X)
    if names is None or len(names) == 1:
        array = to_numpy(X, "X")
        if array.dtype == object and array.shape[1:] in ((), (1,)):
            array = validate_real_array(array, "X")  # possibly one column of vectors
        X = X if names and array.shape[1:] == (1,) else array
    samples = validate_data(estimator, X, reset=reset, ensure_all_finite=False)
    # scikit-learn checks only string names, and only those of data frames.
    check_feature_order("X", names, "the estimator's training data", state.get("_feature_names"))
    if is_training and names is not None:
        state.setdefault("_feature_names", names)
    return validate_real_array(samples, "X")


def validate_training_data(
    estimator: Any, X: Any, y: Any, sample_weight: Any, *, reset: bool
) -> tuple[TrainingData, Array]:
    """Return the data, paired by position, and the label of each class ID."""
    if y is None:
        raise ValueError("LDA requires y to be passed, but the target y is None")
    X, y, sample_weight = compute_aligned(X=X, y=y, sample_weight=sample_weight)
    samples = validate_samples(estimator, X, reset=reset, is_training=True)
    if getattr(y, "ndim", 0) == 2:
        y = column_or_1d(to_numpy(y, "y"), warn=True)
    weights = validate_weights(sample_weight, "X", samples.shape[0])
    if issparse(samples):
        samples = SparseRows(samples, weights)
    check_integer_features(X, samples, weights)
    labels = validate_labels(y, "y", "X", len(samples))
    # scikit-learn rejects non-integer labels even if their dtype is categorical.
    values = labels.values if isinstance(labels, DictionaryEncodedLabels) else labels
    if (
        values.dtype.kind == "f"
        and np.isfinite(values).all()
        and (values != np.floor(values)).any()
    ):
        check_classification_targets(values)  # raises scikit-learn's error
    class_ids, unique_labels = encode_labels(labels, "y")
    if isinstance(y, list | tuple):
        unique_labels = make_label_array(unique_labels.tolist())
    return TrainingData(samples, class_ids, weights), unique_labels


def make_label_array(labels: list[Any]) -> Array:
    """Return an array of the labels, of dtype object if NumPy would round integers to floats."""
    array = np.array(labels)
    return (
        array if array.dtype.kind != "f" or array.tolist() == labels else np.array(labels, object)
    )
