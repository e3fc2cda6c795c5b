"""Validates the arguments of `Pairs`, and creates the object that makes its passes."""

from numbers import Number
from typing import NamedTuple

import numpy as np

from .. import _core
from .._scoring.scorer import Scorer, get_prepare_function
from .._validation.arrays import Array
from .labeled_embeddings import (
    EncodedLabels,
    LabeledEmbeddings,
    LabeledSets,
    SetArguments,
    validate_labeled_sets,
)


class PairSource(NamedTuple):
    passes: _core._PairPasses
    distances: bool
    labels: EncodedLabels
    test_labels: EncodedLabels | None


def validate_pair_sets(scorer: Scorer, first: SetArguments, second: SetArguments) -> LabeledSets:
    remedy = "To evaluate one set, call Pairs(embeddings, labels) without test"
    sets = validate_labeled_sets(scorer, first, second, remedy)
    if sets.class_count < 2:
        raise ValueError(
            f"every label is {sets.first.classes[0]}, so no pair is negative. "
            "labels must contain at least two classes"
        )
    if sets.second is not None and not sets.has_shared_class:
        label, test_label = sets.first.classes[0], sets.second.classes[0]
        if _get_label_type(label) != _get_label_type(test_label):
            raise TypeError(
                f"labels has {label!r} and test_labels has {test_label!r}, whose types differ, so "
                "no pair could be positive: convert the labels to one type"
            )
    return sets


def _get_label_type(label: object) -> object:
    bases = (Number | np.bool_, str, bytes)
    return next((base for base in bases if isinstance(label, base)), type(label))


def get_row_labels(samples: LabeledEmbeddings) -> tuple[Array, Array | None]:
    return samples.class_ids, samples.source_ids


def create_local_pairs(scorer: Scorer, first: SetArguments, second: SetArguments) -> PairSource:
    prepare = get_prepare_function(scorer)
    samples, test, class_count = validate_pair_sets(scorer, first, second)
    prepared = prepare(samples.rows, "embeddings", None)
    pair_set = _core.PairSet(
        prepared,
        get_row_labels(samples),
        None if test is None else prepare(test.rows, "test", None),
        None if test is None else get_row_labels(test),
        class_count,
        copy=True,
    )
    test_labels = None if test is None else test.labels
    return PairSource(pair_set, prepared.distances, samples.labels, test_labels)
