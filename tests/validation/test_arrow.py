"""Arrow types whose storage differs from their logical values."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import fisherkit as fk

TENSORS = np.arange(48.0).reshape(2, 2, 3, 4)


def make_tensor_column(storage_axes):
    storage = np.ascontiguousarray(TENSORS.transpose(storage_axes))
    return pa.FixedShapeTensorArray.from_numpy_ndarray(storage.transpose(np.argsort(storage_axes)))


def to_pandas(column):
    return pd.Series(pd.arrays.ArrowExtensionArray(column))


@pytest.mark.parametrize("convert", [lambda column: column, to_pandas])
@pytest.mark.parametrize(
    ("view_type", "values"), [(pa.string_view(), ["b", "a"]), (pa.binary_view(), [b"b", b"a"])]
)
def test_dictionary_of_views_as_labels(convert, view_type, values):
    def make_labels(*chunks):
        dictionary = pa.array(values, view_type)
        arrays = [pa.DictionaryArray.from_arrays(chunk, dictionary) for chunk in chunks]
        return convert(pa.chunked_array(arrays))

    result = fk.class_means([[1], [2], [5]], make_labels([0, 1], [0]))
    assert result.labels.tolist() == sorted(values)
    assert_array_equal(result.means, [[2], [3]])
    with pytest.raises(ValueError, match=r"missing label .* at index 1"):
        fk.class_means([[1], [2], [5]], make_labels([0, None], [1]))


def test_ordered_dictionary_of_views_as_scores():
    ratings = pl.Series(["good", "fair", "fair", "poor"], dtype=pl.Enum(["poor", "fair", "good"]))
    column = pa.table(pl.DataFrame({"rating": ratings}))["rating"]
    assert column.type.value_type == pa.string_view()
    assert fk.Scores.from_labels([1, 1, 0, 0], column).auc() == 0.875


@pytest.mark.parametrize(
    "convert",
    [lambda column: column, lambda column: pa.table({"x": column}), to_pandas, pl.from_arrow],
)
@pytest.mark.parametrize("storage_axes", [(0, 1, 2, 3), (0, 2, 1, 3), (0, 3, 2, 1)])
def test_tensors_are_flattened_in_logical_order(convert, storage_axes):
    rows = fk.class_means(convert(make_tensor_column(storage_axes)), [0, 1]).means
    assert_array_equal(rows, TENSORS.reshape(2, -1))


def test_cyclic_tensor_permutation_is_rejected():
    with pytest.raises(ValueError, match="X holds Arrow tensors with the permutation"):
        fk.class_means(make_tensor_column((0, 2, 3, 1)), [0, 1])
