"""Encodes labels of any type as class IDs, in one batch or across batches."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from decimal import Decimal
from numbers import Number
from typing import Any

import numpy as np

from .. import _core
from .alignment import align_arguments, compute_lazy_values
from .arrays import Array, check_length, flatten_to_vector, validate_matrix, validate_weights
from .containers import may_be_frame, to_numpy
from .encoded_labels import DictionaryEncodedLabels, encode_array, encode_strings
from .integer_precision import check_integer_features
from .sparse import SparseRows
from .type_detection import is_missing, is_scipy_sparse, is_tensor, unwrap_xarray
lazy from . import frames

type Labels = Array | DictionaryEncodedLabels

# Integer labels below this limit use a lookup table, of at most 8 MB.
_MAX_LOOKUP_TABLE_SIZE = 1 << 20


def validate_labeled_rows(
    X: Any, row_labels: Any, sample_weight: Any, first_row: int = 0, *, sparse: bool = False
) -> tuple[Array, Array, Array, Array | None]:
    """Return the rows, the class IDs, the distinct labels and the weights of training data.

    If ``sparse`` is true, a SciPy sparse ``X`` is accepted and returned as `SparseRows`.
    """
    X, row_labels, sample_weight = align_arguments(
        X=X, row_labels=row_labels, sample_weight=sample_weight
    )
    if sparse and is_scipy_sparse(X):
        weights = validate_weights(sample_weight, "X", X.shape[0])
        rows: Any = SparseRows(X, weights)
    else:
        rows = validate_matrix(X, "X")
        weights = validate_weights(sample_weight, "X", len(rows), first_row)
    check_integer_features(X, rows, weights)
    labels = validate_labels(row_labels, "row_labels", "X", len(rows))
    class_ids, distinct_labels = encode_labels(labels, "row_labels", first_row)
    return rows, class_ids, distinct_labels, weights


def validate_labels(value: Any, name: str, reference_name: str, length: int) -> Labels:
    """Return ``length`` labels, one for each row of the argument named ``reference_name``.

    `encode_labels`, `encode_sorted_labels` or `compute_positive_mask` then validates their values.
    """
    labels = convert_labels(value, name)
    check_length(name, len(labels), reference_name, length)
    return labels


def read_labels(value: Any, name: str) -> Array:
    """Return the labels as a vector. For a column of strings, `convert_labels` is faster."""
    labels = convert_labels(value, name)
    if isinstance(labels, DictionaryEncodedLabels):
        return _get_dictionary_values(labels).take(labels.codes)
    return labels


def convert_labels(value: Any, name: str) -> Labels:
    """Return the labels as a vector, or dictionary-encoded if they are strings or categories."""
    if type(value) is np.ndarray:
        return flatten_to_vector(to_numpy(value, name), name)  # type: ignore[no-any-return]
    value = unwrap_xarray(compute_lazy_values(value)[0])
    if isinstance(value, list | tuple):
        encoded = encode_strings(value)
    else:
        encoded = frames.read_encoded_labels(value) if may_be_frame(value) else None
    if encoded is not None:
        return encoded
    labels = to_numpy(value, name)
    # NumPy converts NaN among strings to "nan", and may round large integers to floats.
    if isinstance(value, Sequence) and (
        labels.dtype.kind in "US"
        or (labels.dtype.kind == "f" and (abs(labels) >= np.float64(2**53)).any())
    ):
        labels = np.array(value, dtype=object)
    return flatten_to_vector(labels, name)  # type: ignore[no-any-return]


def _get_dictionary_values(labels: DictionaryEncodedLabels) -> Array:
    values = labels.values
    if labels.is_categorical and values.dtype.kind == "f" and (values != np.floor(values)).any():
        # Fractional categories are valid classes. `_check_label` rejects fractional floats, so
        # they are converted to Decimals of equal value.
        return np.array([Decimal(float(value)) for value in values])
    return values


def encode_labels(labels: Labels, name: str, first_row: int = 0) -> tuple[Array, Array]:
    """Return each row's class ID, and the distinct labels, in order of first appearance."""
    if not isinstance(labels, DictionaryEncodedLabels) and labels.dtype.kind == "T":
        encoded = encode_array(labels)
        labels = replace(encoded, values=encoded.values.astype(object))
    if isinstance(labels, DictionaryEncodedLabels):
        class_ids, first_codes, distinct_labels = _encode_vector(
            _get_dictionary_values(labels), name
        )
        has_duplicates = len(distinct_labels) < len(class_ids)
        class_ids = class_ids.take(labels.codes) if has_duplicates else labels.codes
        first_rows = labels.first_rows[first_codes]
    else:
        class_ids, first_rows, distinct_labels = _encode_vector(labels, name)
    if not _are_trivially_valid(distinct_labels):
        for label, row in zip(distinct_labels, first_rows, strict=True):
            _check_label(label, name, first_row + row)
        check_label_types(distinct_labels, name)
    return class_ids, distinct_labels


def _encode_vector(labels: Array, name: str) -> tuple[Array, Array, Array]:
    """Return each row's class ID, and the first row index and the label of each class."""
    if labels.dtype.kind in "cV":
        raise TypeError(
            f"{name} must hold integers, strings or other hashable values, not {labels.dtype}"
        )
    if labels.dtype.char == "g":  # equal long doubles can differ in their padding bytes
        labels = labels.astype(object)
    elif labels.dtype.kind == "f":
        labels = labels + 0  # converts -0.0 to 0.0
    try:
        encoding = _core.encode_labels(labels)
    except TypeError as error:
        raise TypeError(f"{name} holds a value that cannot be a label: {error}") from None
    first_rows = encoding.first_rows
    return encoding.class_ids, first_rows, labels[first_rows]


def _are_trivially_valid(labels: Array) -> bool:
    """Return True if all labels are valid, and False if each must be checked."""
    if labels.dtype.kind == "f":
        return bool(np.isfinite(labels).all() and (labels == np.floor(labels)).all())
    return labels.dtype.kind in "biuUS" or set(map(type, make_label_keys(labels))) in ({str}, {int})


def _check_label(label: Any, name: str, row: int) -> None:
    if is_tensor(label):  # tensors hash by identity, so equal ones would be different classes
        raise TypeError(f"{name} has a tensor at index {row}: pass one tensor of all the labels")
    if is_missing(label):
        raise ValueError(
            f"{name} has a missing label ({label}) at index {row}: fill it or remove its row"
        )
    if isinstance(label, complex | np.complexfloating):
        raise TypeError(f"{name} has the complex number {label} at index {row}, not a class label")
    if isinstance(label, float | np.floating) and not float(label).is_integer():
        raise ValueError(
            f"{name} must hold class labels, but {label} at index {row} is not an integer"
        )


def check_label_types(labels: Iterable[Any], name: str) -> None:
    """Raise for mixed types, such as 7 and "7", which may or may not denote one class."""
    label_types = set(map(type, labels))
    base_types = {"numbers": Number | np.bool_, "strings": str, "bytes": bytes}
    found_kinds = [
        kind
        for kind, base in base_types.items()
        if any(issubclass(cls, base) for cls in label_types)
    ]
    if len(found_kinds) > 1:
        raise TypeError(f"{name} mixes {' and '.join(found_kinds)}: convert the labels to one type")


def argsort_labels(labels: Array, name: str) -> Array:
    """Return the indices that sort distinct labels in ascending order."""
    try:
        if labels.dtype != object:
            return np.argsort(labels, kind="stable" if labels.dtype.kind in "US" else None)
        # For objects of one type, Python's sort is several times faster than NumPy's.
        return np.array(sorted(range(len(labels)), key=labels.tolist().__getitem__), np.intp)
    except TypeError as error:
        raise TypeError(f"{name} must hold labels that can be ordered: {error}") from None


def make_label_keys(labels: Array) -> list[Any]:
    """Return the labels as dictionary keys."""
    # tolist() would convert dates to integers or to datetime objects, depending on their unit.
    return list(labels) if labels.dtype.kind in "mM" else labels.tolist()


def encode_sorted_labels(labels: Labels, name: str, weights: Array | None) -> tuple[Array, int]:
    """Return class IDs in sorted label order, and their count. Classes of weight zero get ID 0."""
    class_ids, distinct_labels = encode_labels(labels, name)
    order = argsort_labels(distinct_labels, name)
    if weights is not None:
        order = order[np.bincount(class_ids, weights)[order] > 0]
    ranks = np.zeros(len(distinct_labels), np.int32)
    ranks[order] = np.arange(len(order))
    return ranks.take(class_ids), len(order)


def compute_positive_mask(labels: Labels, pos_label: Any) -> Array:
    """Return whether each binary label equals ``pos_label``, by default 1 or True."""
    if pos_label is None and not isinstance(labels, DictionaryEncodedLabels):
        if labels.dtype.kind == "b":
            return np.ascontiguousarray(labels)
        if labels.dtype.kind in "iuf" and (mask := _core.compute_positive_mask(labels)) is not None:
            return mask

    class_ids, distinct_labels = encode_labels(labels, "y_true")
    classes = distinct_labels[:4].tolist()
    if len(classes) > 2:
        raise ValueError(
            f"y_true must hold two classes, but holds {len(distinct_labels)}, such as {classes}"
        )
    if len(classes) < 2:
        raise ValueError(f"y_true must hold two classes, but holds only {classes}")
    if pos_label is None:
        if set(classes) not in ({0, 1}, {-1, 1}):
            raise ValueError(f"y_true holds {classes}: set pos_label to the positive class")
        pos_label = 1
    if pos_label not in classes:
        raise ValueError(f"pos_label={pos_label!r} is not in y_true, which holds {classes}")
    return np.equal(class_ids, classes.index(pos_label))  # type: ignore[no-any-return]


class LabelEncoder:
    """Assigns class IDs in order of first appearance, consistently across batches."""

    def __init__(self, labels: Iterable[Any] = ()) -> None:
        self._class_ids = {label: class_id for class_id, label in enumerate(labels)}
        # A cache of the class IDs of small integer labels, with -1 for those not cached.
        self._lookup_table: Array = np.empty(0, np.int32)

    def __len__(self) -> int:
        return len(self._class_ids)

    def get_labels(self) -> list[Any]:
        """Return the labels in order of class ID."""
        return list(self._class_ids)

    def encode_list(self, labels: list[Any]) -> Array:
        """Return the class IDs of the labels, assigning new IDs to unknown labels."""
        class_ids = self._class_ids
        if labels and class_ids:
            check_label_types([next(iter(class_ids)), labels[0]], "row_labels")
        return np.array([class_ids.setdefault(label, len(class_ids)) for label in labels], np.int32)

    def encode_array(self, labels: Array) -> Array:
        """Like `encode_list`, but faster for small non-negative integers."""
        kind = labels.dtype.kind
        if (
            kind not in "iu"
            or labels.min() < 0
            or (max_label := int(labels.max())) >= _MAX_LOOKUP_TABLE_SIZE
        ):
            return self.encode_list(make_label_keys(labels))
        if max_label >= len(self._lookup_table):
            self._lookup_table = np.pad(self._lookup_table, (0, max_label + 1), constant_values=-1)
        class_ids: Array = self._lookup_table[labels]
        if class_ids.min() < 0:
            is_new = class_ids < 0
            class_ids[is_new] = self.encode_list(labels[is_new].tolist())
            self._lookup_table[labels[is_new]] = class_ids[is_new]
        return class_ids

    def truncate(self, count: int) -> None:
        """Remove all but the first ``count`` labels."""
        if len(self) > count:
            self._lookup_table[self._lookup_table >= count] = -1
        while len(self) > count:
            self._class_ids.popitem()
