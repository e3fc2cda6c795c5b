"""Maintains ``classes_`` across batches, in time proportional to the batch's label count."""

from copy import copy
from typing import Any, NamedTuple, Self

import numpy as np

from .._validation.arrays import Array
from .._validation.containers import to_numpy
from .._validation.labels import argsort_labels, convert_labels, encode_labels, make_label_keys
from ._inputs import make_label_array

_MAX_LABELS_IN_MESSAGE = 5


class KnownClasses(NamedTuple):
    """The class labels, with a hash set for membership tests."""

    labels: Array  # sorted
    keys: set[Any]  # one per label; the current batch's are missing until `add_keys`
    argument: Any = None  # a copy of the ``classes`` argument, if there was one

    @classmethod
    def from_labels(cls, labels: Array, argument: Any = None) -> Self:
        return cls(labels, set(make_label_keys(labels)), argument)

    def find_unknown_labels(self, labels: Array) -> Array:
        """Return the elements of ``labels`` that are not known classes."""
        keys = make_label_keys(labels)
        if self.keys.issuperset(keys):
            return labels[:0]
        is_known: Array = np.fromiter(map(self.keys.__contains__, keys), bool, len(keys))
        return labels.compress(~is_known)

    def check_labels(self, labels: Array) -> None:
        if len(unknown := self.find_unknown_labels(labels)):
            raise ValueError(
                f"y has labels that are not in classes: {unknown[:_MAX_LABELS_IN_MESSAGE]}. "
                "Add them to classes"
            )

    def add_keys(self, labels: Array) -> None:
        self.keys.update(make_label_keys(labels))


def validate_classes(classes: Any, previous: KnownClasses | None) -> KnownClasses:
    """Validate the argument ``classes``, unless it equals that of the previous batch."""
    if isinstance(getattr(classes, "dtype", None), np.dtype):
        classes = to_numpy(classes, "classes")
    if previous is not None and _is_equal(classes, previous.argument):
        return previous
    unique_labels = encode_labels(convert_labels(classes, "classes"), "classes")[1]
    if isinstance(classes, list | tuple):
        unique_labels = make_label_array(unique_labels.tolist())
    # copy() alone would share the codes of a pandas Categorical.
    classes_copy = classes.copy() if hasattr(classes, "copy") else copy(classes)
    known = KnownClasses.from_labels(
        unique_labels[argsort_labels(unique_labels, "classes")], classes_copy
    )
    if previous is not None and len(missing := known.find_unknown_labels(previous.labels)):
        raise ValueError(
            "classes omits labels that are already in classes_: "
            f"{missing[:_MAX_LABELS_IN_MESSAGE]}. Include them, or call fit to start a new model"
        )
    return known


def _is_equal(classes: Any, classes_copy: Any) -> bool:
    """Test for equality quickly. False negatives are possible, false positives are not."""
    if type(classes) is not type(classes_copy):
        return False
    if isinstance(classes, np.ndarray):
        if (classes.dtype, classes.shape) != (classes_copy.dtype, classes_copy.shape):
            return False
        if classes.dtype.kind == "T":
            return np.array_equal(classes, classes_copy)
        if classes.dtype.hasobject or not classes.flags.c_contiguous:
            # For dtype object this compares addresses, which the copy keeps from being reused.
            return bool(classes.tobytes() == classes_copy.tobytes())
        return np.array_equal(classes.ravel().view(np.uint8), classes_copy.ravel().view(np.uint8))
    if isinstance(classes, list | tuple | range):
        return bool(classes == classes_copy)
    return hasattr(classes, "equals") and bool(classes.equals(classes_copy))


def merge_classes(previous: Array, new_labels: Array) -> Array:
    """Return the sorted union of two disjoint label arrays, without rounding integers."""
    if not len(new_labels):
        return previous
    if previous.dtype.kind == new_labels.dtype.kind:
        new_labels = new_labels[argsort_labels(new_labels, "y")]
        previous = previous.astype(np.result_type(previous, new_labels), copy=False)
        return np.insert(previous, previous.searchsorted(new_labels), new_labels)
    union = np.union1d(previous, new_labels)
    if union.dtype.kind != "f":
        return union
    return make_label_array(sorted({*map(int, previous), *map(int, new_labels)}))
