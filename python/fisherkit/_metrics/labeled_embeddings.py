"""Validation of the one or two labeled sets of embeddings that an all-pairs metric takes."""

from typing import Any, NamedTuple

import numpy as np

from .._scoring.scorer import Embeddings, Scorer, check_features, validate_embeddings
from .._validation.alignment import align_arguments
from .._validation.arrays import Array, find_first_index
from .._validation.labels import (
    LabelEncoder,
    argsort_labels,
    check_label_types,
    encode_labels,
    validate_labels,
)

# The arguments of one set by name, in this order: embeddings, labels and, optionally, source IDs.
type SetArguments = dict[str, Any]


class EncodedLabels(NamedTuple):
    name: str  # of the argument
    ids: Array  # int32, one per row
    values: Array  # the distinct labels of this set
    value_ids: Array | None = None  # in a second set, the ID of each of `values`


class LabeledEmbeddings(NamedTuple):
    embeddings: Embeddings
    labels: EncodedLabels
    sources: EncodedLabels | None

    @property
    def rows(self) -> Array:
        return self.embeddings.rows

    @property
    def class_ids(self) -> Array:
        return self.labels.ids

    @property
    def classes(self) -> Array:
        """The distinct labels of this set. In a first set, ``class_ids`` index them."""
        return self.labels.values

    @property
    def source_ids(self) -> Array | None:
        return None if self.sources is None else self.sources.ids


class LabeledSets(NamedTuple):
    """One or two sets, whose class IDs and source IDs are encoded jointly, from 0."""

    first: LabeledEmbeddings
    second: LabeledEmbeddings | None
    class_count: int  # in the union of the sets

    @property
    def has_shared_class(self) -> bool:
        """Whether two rows have the same label: one in each set, if there are two sets."""
        if self.second is None:
            return self.class_count < len(self.first.rows)
        return self.class_count < len(self.first.classes) + len(self.second.classes)


def validate_labeled_sets(
    scorer: Scorer, first: SetArguments, second: SetArguments, same_set_remedy: str
) -> LabeledSets:
    """Validate two sets, or only ``first`` if every value of ``second`` is None.

    ``same_set_remedy`` ends the error message if both sets contain the same samples.
    """
    _check_required_arguments(first, second)
    first_set = _validate_set(first)
    if all(value is None for value in second.values()):
        check_features(scorer, first_set.embeddings)
        return LabeledSets(first_set, None, len(first_set.classes))

    second_set = _validate_set(second)
    check_features(scorer, first_set.embeddings, second_set.embeddings)
    labels, class_count = _encode_jointly(first_set.labels, second_set.labels)
    sources = None
    if first_set.sources is not None and second_set.sources is not None:
        sources, _ = _encode_jointly(first_set.sources, second_set.sources)
    second_set = LabeledEmbeddings(second_set.embeddings, labels, sources)
    if _has_self_matches(first_set, second_set):
        raise ValueError(
            f"{first_set.embeddings.name} and {second_set.embeddings.name} contain the same "
            f"{len(first_set.rows)} samples with the same labels, so each sample would be matched "
            f"with itself. {same_set_remedy}"
        )
    return LabeledSets(first_set, second_set, class_count)


def compute_sorted_class_ids(
    first: EncodedLabels, second: EncodedLabels | None
) -> tuple[Array, Array | None, int]:
    """Return the class IDs of both sets, renumbered in the order of the labels, and their count."""
    values = first.values
    if second is not None and second.value_ids is not None:
        # NumPy would promote mixed signed and unsigned integers to float.
        dtype = None if values.dtype.kind == second.values.dtype.kind else object
        new_values = second.values[second.value_ids >= len(values)]  # in order of ID
        values = np.concatenate([values, new_values], dtype=dtype)
    ranks = np.argsort(argsort_labels(values, first.name)).astype(np.int32)
    return ranks[first.ids], None if second is None else ranks[second.ids], len(values)


def _check_required_arguments(first: SetArguments, second: SetArguments) -> None:
    """Raise unless ``second`` is absent or complete, with source IDs if ``first`` has them."""
    arguments = first | second
    rows_name, labels_name, *source_names = second

    def check_both_or_neither(*names: str) -> None:
        missing = [name for name in names if arguments[name] is None]
        if len(missing) == 1:
            raise TypeError(f"{missing[0]} is None: pass both {' and '.join(names)}, or neither")

    check_both_or_neither(rows_name, labels_name)
    for source_name in source_names:
        if second[rows_name] is not None:
            check_both_or_neither(list(first)[-1], source_name)
        elif second[source_name] is not None:
            raise TypeError(
                f"{source_name} is given, but {rows_name} is None: pass {rows_name} and "
                f"{labels_name}, or only {list(first)[-1]} for one set"
            )


def _validate_set(arguments: SetArguments) -> LabeledEmbeddings:
    name, labels_name, *source_names = arguments
    rows, labels, *sources = align_arguments(**arguments)
    embeddings = validate_embeddings(rows, name)
    if not len(embeddings.rows):
        raise ValueError(f"{name} has no rows, but at least one is required")

    def encode(value: Any, value_name: str) -> EncodedLabels:
        validated = validate_labels(value, value_name, name, len(embeddings.rows))
        return EncodedLabels(value_name, *encode_labels(validated, value_name))

    encoded_labels = encode(labels, labels_name)
    if not sources or sources[0] is None:
        return LabeledEmbeddings(embeddings, encoded_labels, None)
    return LabeledEmbeddings(embeddings, encoded_labels, encode(sources[0], source_names[0]))


def _encode_jointly(first: EncodedLabels, second: EncodedLabels) -> tuple[EncodedLabels, int]:
    """Return ``second`` with the IDs of ``first``, and the number of distinct labels in both.

    Labels that occur only in ``second`` get new IDs.
    """
    first_values, second_values = first.values, second.values
    check_label_types([first_values[0], second_values[0]], f"{first.name} with {second.name}")
    if first_values.dtype.kind == second_values.dtype.kind and first_values.dtype.kind in "mM":
        # Concatenation converts both to one time unit.
        first_values, second_values = np.split(
            np.concatenate([first_values, second_values]), [len(first_values)]
        )
    encoder = LabelEncoder()
    encoder.encode_array(first_values)
    value_ids = encoder.encode_array(second_values)
    return second._replace(ids=value_ids[second.ids], value_ids=value_ids), len(encoder)


def choose_comparison_dtype(first: np.dtype[Any], second: np.dtype[Any]) -> np.dtype[Any]:
    """Floats are compared in the narrower dtype, which also detects a rounded copy."""
    if first.kind == second.kind == "f":
        return min(first, second, key=lambda dtype: dtype.itemsize)
    return np.result_type(first, second)


def _has_self_matches(first: LabeledEmbeddings, second: LabeledEmbeddings) -> bool:
    """Whether the sets have the same samples, and source IDs do not exclude every self-match."""
    if not _have_same_samples(first.rows, first.class_ids, second.rows, second.class_ids):
        return False
    if first.source_ids is None or second.source_ids is None:
        return True
    return not _have_same_samples(first.rows, first.source_ids, second.rows, second.source_ids)


def _have_same_samples(first: Array, first_ids: Array, second: Array, second_ids: Array) -> bool:
    if first.shape != second.shape:
        return False
    dtypes = first.dtype, second.dtype
    # Distinct sets nearly always return here, after a search of one column.
    if dtypes[0] == dtypes[1] and not np.count_nonzero(second[:, -1] == first[0, -1]):
        return False
    dtype = choose_comparison_dtype(*dtypes)

    def hash_samples(rows: Array, ids: Array) -> list[tuple[int, int]]:
        hashes = (hash((row.astype(dtype) + 0).tobytes()) for row in rows)  # -0.0 + 0 is 0.0
        return sorted(zip(hashes, ids.tolist(), strict=True))

    with np.errstate(over="ignore", under="ignore"):
        first_row = first[0].astype(dtype)
        if not find_first_index(
            second, lambda block: (block.astype(dtype, copy=False) == first_row).all(1)
        ):
            return False
        return hash_samples(first, first_ids) == hash_samples(second, second_ids)
