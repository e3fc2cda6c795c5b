"""Label encoding matches a dict, for every container."""

from itertools import pairwise

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_limits

import fisherkit as fk
from fisherkit._validation.labels import encode_labels, validate_labels


def split_into_chunks(labels, convert):
    """Return uneven chunks, one of them empty, each a slice of a longer array."""
    boundaries = [0, 1, 1, len(labels) // 3, len(labels)]
    return [convert(["pad", *labels[start:stop]])[1:] for start, stop in pairwise(boundaries)]


CONTAINERS = {
    "list": list,
    "tuple": tuple,
    "objects": lambda labels: np.array(labels, object),
    "reversed objects": lambda labels: np.array(labels[::-1], object)[::-1],
    "StringDType": lambda labels: np.array(labels, np.dtypes.StringDType(na_object=None)),
    "pandas object": lambda labels: pd.Series(labels, dtype=object),
    "pandas string": lambda labels: pd.Series(labels, dtype="string[pyarrow]"),
    "pandas ArrowDtype": lambda labels: pd.Series(labels, dtype=pd.ArrowDtype(pa.string())),
    "pandas category": lambda labels: pd.Series(labels, dtype="category"),
    "pandas frame": lambda labels: pd.DataFrame({"label": labels}),
    "pandas index": pd.Index,
    "polars": lambda labels: pl.concat(split_into_chunks(labels, pl.Series), rechunk=False),
    "polars Categorical": lambda labels: pl.Series(labels, dtype=pl.Categorical),
    "polars Enum": lambda labels: pl.Series(labels, dtype=pl.Enum(sorted({*labels, "?"} - {None}))),
    "arrow": lambda labels: pa.chunked_array(split_into_chunks(labels, pa.array)),
    "arrow large": lambda labels: pa.array(labels, pa.large_string()),
    "arrow view": lambda labels: pa.array(labels, pa.string_view()),
    "arrow dictionaries": lambda labels: pa.chunked_array(
        split_into_chunks(labels, lambda chunk: pa.array(chunk).dictionary_encode())
    ),
    "arrow null category": lambda labels: pa.chunked_array(
        split_into_chunks(labels, lambda chunk: pa.array(chunk).dictionary_encode("encode"))
    ),
}
parametrize_containers = pytest.mark.parametrize("container", CONTAINERS.values(), ids=CONTAINERS)
# Strings of each length that has its own code path, with one character changed at each index.
SIMILAR_STRINGS = ["a" * n for n in range(42)] + [
    "a" * i + "b" + "a" * (n - 1 - i) for n in range(42) for i in range(n)
]


def assert_encoding_matches_dict(value, labels):
    class_ids, distinct_labels = encode_labels(validate_labels(value, "y", "X", len(labels)), "y")
    expected_ids = {}
    assert_array_equal(
        class_ids, [expected_ids.setdefault(label, len(expected_ids)) for label in labels]
    )
    assert distinct_labels.tolist() == list(expected_ids)


def sample_labels(names, count):
    return [names[i] for i in np.random.default_rng(0).integers(len(names), size=count)]


@parametrize_containers
def test_similar_strings_are_distinct(container):
    # In CPython's representation, the first two strings have the same bytes.
    labels = sample_labels(["aa", "\u6161", "é", "e\u0301", "\U0001f600", *SIMILAR_STRINGS], 8000)
    assert_encoding_matches_dict(container(labels), labels)


@pytest.mark.parametrize("width", range(1, 42))
def test_fixed_width_strings(width):
    labels = np.array(sample_labels([name for name in SIMILAR_STRINGS if len(name) == width], 300))
    for value in (labels, labels.astype("S"), labels[::-2]):
        assert_encoding_matches_dict(value, value.tolist())


@pytest.mark.parametrize("name", ["list", "StringDType", "polars", "arrow", "pandas category"])
def test_parallel_encoding_merges_partitions(name):
    rng = np.random.default_rng(1)
    labels = [f"speaker {i}" for i in rng.integers(1 + np.arange(150_000) // 4).tolist()]
    with threadpool_limits(3):
        assert_encoding_matches_dict(CONTAINERS[name](labels), labels)


@parametrize_containers
def test_first_missing_label_is_located(container):
    labels = ["a", "", "a", "", "a", None, "", None]
    with pytest.raises(ValueError, match=r"y_true has a missing label .* index 5"):
        fk.Scores.from_labels(container(labels), np.arange(8), pos_label="a")


@parametrize_containers
def test_string_classes_and_groups_match_numeric(container):
    rng = np.random.default_rng(2)
    positive_mask, groups, scores = (
        rng.random(60) < 0.5,
        rng.integers(9, size=60),
        rng.normal(size=60),
    )
    actual = fk.Scores.from_labels(
        container(["target" if is_positive else "other" for is_positive in positive_mask]),
        scores,
        pos_label="target",
        groups=container([str(group) for group in groups]),
    )
    assert_array_equal(actual.positives, np.sort(scores[positive_mask]))
    expected = fk.Scores.from_labels(positive_mask, scores, groups=groups)
    intervals = [
        result.confidence_interval(fk.Scores.auc, resamples=50) for result in (actual, expected)
    ]
    assert intervals[0] == intervals[1]


def test_equal_labels_with_different_storage():
    repeated = pa.DictionaryArray.from_arrays([2, 1, 0, 1], ["a", "b", "a"])
    assert_encoding_matches_dict(repeated, ["a", "b", "a", "b"])
    mixed = ["a", "b", np.str_("a"), "a\0"]
    assert_encoding_matches_dict(mixed, mixed)
    placeholder = np.array(["a", "?", "?"], np.dtypes.StringDType(na_object="?"))
    assert_encoding_matches_dict(placeholder, ["a", "?", "?"])
