"""The containers of other libraries give the same results as the equivalent NumPy arrays."""

import pickle
from collections import deque

import dask.array as da
import ml_dtypes
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
import xarray as xr
from numpy.testing import assert_array_equal

import fisherkit as fk
from reference import EXAMPLE_LABELS, EXAMPLE_ROWS, assert_rows_close, run_python

X = np.array(EXAMPLE_ROWS, float)
Y = np.array(EXAMPLE_LABELS)
NAMES = np.array(["ann", "bob", "cy"])[Y].tolist()
Z = fk.compute_lda_transform(X, Y).Z
PAIR_TYPE = pa.list_(pa.float64(), 2)
SMALL_FLOATS = ["bfloat16", "float8_e4m3fn", "float8_e5m2", "float8_e4m3b11fnuz"]


def read_sorted_scores(values):
    return fk.Scores(positives=values, negatives=[0]).positives


class DlpackOnlyArray:
    def __dlpack__(self, **options):
        return X.__dlpack__(**options)


MATRICES = {
    "pandas sparse": pd.DataFrame(X).astype(pd.SparseDtype(float, 0)),
    "pandas half sparse": pd.DataFrame(X).astype({0: pd.SparseDtype(int, 1)}),
    "pandas arrow": pd.DataFrame(X).astype({0: "int64[pyarrow]", 1: "double[pyarrow]"}),
    "pandas repeated names": pd.DataFrame(X, columns=["a", "a"]).astype("Float64"),
    "pandas categories": pd.DataFrame(X).astype({0: "category"}),
    "pandas arrays": pd.Series(list(X)),
    "pandas lists": pd.Series(X.tolist()),
    "pandas frame of arrays": pd.DataFrame({"embedding": list(X)}),
    "pandas arrow lists": pd.Series(X.tolist(), dtype=pd.ArrowDtype(pa.list_(pa.float64()))),
    "pandas arrow pairs": pd.Series(X.tolist(), dtype=pd.ArrowDtype(PAIR_TYPE)),
    "polars mixed": pl.DataFrame(X).cast({"column_0": pl.Int128, "column_1": pl.Decimal(9, 2)}),
    "polars array": pl.Series(X),
    "polars list": pl.Series(X.tolist()),
    "polars frame of arrays": pl.DataFrame({"embedding": X}),
    "polars frame of lists": pl.DataFrame({"embedding": X.tolist()}),
    "arrow table": pa.table({"a": X[:, 0], "b": X[:, 1]}),
    "arrow batch": pa.record_batch({"a": X[:, 0], "b": X[:, 1]}),
    "arrow lists": pa.array(X.tolist()),
    "arrow sliced pairs": pa.array([[9, 9], *X.tolist()], PAIR_TYPE)[1:],
    "arrow chunked pairs": pa.chunked_array([X[:4].tolist(), [], X[4:].tolist()], PAIR_TYPE),
    "arrow tensors": pa.FixedShapeTensorArray.from_numpy_ndarray(X),
    "xarray": xr.DataArray(X),
    "xarray over dask": xr.DataArray(da.from_array(X, (4, 1))),
    "deque of rows": deque(X),
    "rows of series": [pl.Series(row) for row in X],
    "dlpack": DlpackOnlyArray(),
}


@pytest.mark.parametrize("name", MATRICES)
def test_matrices(name):
    transform = fk.compute_lda_transform(MATRICES[name], Y)
    assert_rows_close(transform.Z, Z)
    assert_array_equal(transform.apply(MATRICES[name]), transform.apply(X))
    assert_rows_close(fk.LdaStatistics().update(MATRICES[name], Y).solve().Z, Z)


@pytest.mark.parametrize(
    "matrix",
    [
        pd.DataFrame(X).astype("Float32"),
        pd.DataFrame(X).astype("float[pyarrow]"),
        pd.Series(list(np.float32(X))),
        pl.DataFrame(np.float32(X)),
        pl.Series(np.float32(X)),
        pa.array(X.tolist(), pa.list_(pa.float32())),
    ],
)
def test_float32_is_preserved(matrix):
    assert fk.compute_lda_transform(matrix, Y).Z.dtype == np.float32


@pytest.mark.parametrize(
    "column",
    [
        pd.Index([3, 1, 2]),
        pd.arrays.SparseArray([3, 1, 2], fill_value=1),
        pd.Series([3, 1, 2], dtype="uint8[pyarrow]"),
        pd.Series([3, 1, 2], dtype="category"),
        pa.array([3, 1, 2]),
        pa.array([3, 1, 2]).dictionary_encode(),
        pa.chunked_array([[3], [1, 2]]),
        pl.DataFrame({"score": [3, 1, 2]}),
        xr.DataArray([3, 1, 2]),
        xr.DataArray(da.from_array([3, 1, 2], 2)),
        np.array([3, 1, 2], ml_dtypes.int4),
        *(np.array([3, 1, 2], getattr(ml_dtypes, name)) for name in SMALL_FLOATS),
        list(np.array([3, 1, 2], ml_dtypes.bfloat16)),
    ],
)
def test_scores(column):
    assert_array_equal(read_sorted_scores(column), [1, 2, 3])
    assert fk.equal_error_rate([0, 1.5, 0], column) == (1 - 2 / 3, 1.5)


@pytest.mark.parametrize(
    "labels",
    [
        pd.Index(NAMES),
        pd.CategoricalIndex(NAMES),
        pd.MultiIndex.from_arrays([Y // 2, Y % 2]),
        pd.DataFrame({"who": NAMES}),
        pd.Series(NAMES, dtype="string[pyarrow]"),
        pd.Series(Y + 2**62, dtype="int64[pyarrow]"),
        pd.Series(Y + 2**62, dtype="Int64"),
        pl.Series(NAMES, dtype=pl.Enum(["cy", "unused", "bob", "ann"])),
        pl.Series([2**100 + int(y) for y in Y], dtype=pl.Int128),
        pa.array(NAMES),
        pa.array(Y / 4).dictionary_encode(),
        pa.chunked_array([pa.array(part).dictionary_encode() for part in (NAMES[:4], NAMES[4:])]),
        xr.DataArray(NAMES),
        Y.astype(ml_dtypes.bfloat16),
    ],
)
def test_labels(labels):
    assert_array_equal(fk.compute_lda_transform(X, labels).Z, Z)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float8_e4m3fn", "float16"])
def test_torch(import_optional, dtype):
    torch = import_optional("torch")
    rows = torch.tensor(X, requires_grad=True).to(getattr(torch, dtype))
    labels = torch.tensor(Y)
    for matrix in (rows, tuple(rows), pd.Series(list(rows.detach().float())), [*map(list, rows)]):
        assert_rows_close(fk.compute_lda_transform(matrix, tuple(labels)).Z, Z, 1e-6)
    with pytest.raises(TypeError, match="X is sparse"):
        fk.compute_lda_transform(torch.tensor(X).to_sparse(), labels)
    with pytest.raises(TypeError, match="X cannot be read"):
        fk.compute_lda_transform(rows.to("meta"), labels)


def test_jax(import_optional, monkeypatch):
    import_optional("jax")
    # This runs in a subprocess, because an initialized JAX warns at every later fork.
    code = """
        import jax.numpy as jnp
        for dtype in ("float32", "bfloat16", "float8_e5m2"):
            values = jnp.array([3, 1, 2], dtype)
            for scores in (values, tuple(values)):
                print(*fk.Scores.from_labels(jnp.array([1, 0, 1]), scores).positives)
    """
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    assert run_python(code).split() == ["2.0", "3.0"] * 6


def make_dictionary_array(codes, categories, **options):
    return pa.DictionaryArray.from_arrays(codes, categories, **options)


@pytest.mark.parametrize(
    "labels",
    [
        pa.chunked_array([make_dictionary_array([0, 1, None, 0], ["a", "b"])]),
        pa.chunked_array(
            [make_dictionary_array([0, 1], [5, 6]), make_dictionary_array([None, 0], [5, 6])]
        ),
        make_dictionary_array([0, 1, 2, 0], ["a", "b", None]),
        pa.array([True, False, None, True]),
        pd.Series(
            pd.arrays.ArrowExtensionArray(make_dictionary_array([0, 1, None, 0], ["a", "b"]))
        ),
        pd.array([True, False, None, True]),
        pl.Series(["a", "b", None, "a"], dtype=pl.Enum(["a", "b"])),
    ],
)
def test_null_labels_are_rejected(labels):
    with pytest.raises(ValueError, match=r"row_labels has a missing label .* index 2"):
        fk.compute_lda_transform(X[:4], labels)


@pytest.mark.parametrize("second_row", [None, [1, None], [1]], ids=str)
@pytest.mark.parametrize("container", [pd.Series, pl.Series, pa.array])
def test_invalid_vector_element_is_located(container, second_row):
    with pytest.raises(ValueError, match=r"X has .* at row 1"):
        fk.compute_lda_transform(container([[0, 1], second_row, [2, 5]]), [0, 0, 1])


@pytest.mark.parametrize("second_row", [None, [1, None]], ids=str)
def test_null_in_fixed_size_list_is_located(second_row):
    vectors = pa.array([[0, 1], second_row, [2, 5]], pa.list_(pa.int32(), 2))
    for column in (vectors, pl.Series(vectors), pd.Series(pd.arrays.ArrowExtensionArray(vectors))):
        with pytest.raises(ValueError, match=r"X has .* at row 1"):
            fk.compute_lda_transform(column, [0, 0, 1])


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        (list(scipy.sparse.csr_matrix(X)), "is sparse"),
        (pd.Series(list(scipy.sparse.csr_matrix(X))), "is sparse"),
        (pl.DataFrame(X).lazy(), "collect it first"),
        (pl.DataFrame({"id": Y, "embedding": X}), "vectors in column 1"),
        (pd.DataFrame({"x": Y, "time": Y.astype("M8[ns]")}), "datetime64.* in column 1"),
        (pd.DataFrame({"x": Y, "name": NAMES}), "'ann' at row 0, column 1"),
    ],
)
def test_invalid_frames_are_rejected(matrix, message):
    with pytest.raises(TypeError, match=f"X .*{message}"):
        fk.compute_lda_transform(matrix, Y)


GRADES = ["poor", "fair", "good"]
ORDINAL_FACTORIES = {
    "pandas": lambda codes: pd.Categorical.from_codes(
        [-1 if c is None else c for c in codes], GRADES, ordered=True
    ),
    "descending numbers": lambda codes: pd.Series(
        ORDINAL_FACTORIES["pandas"](codes).rename_categories([3, 2, 1])
    ),
    "frame": lambda codes: pd.DataFrame({"grade": ORDINAL_FACTORIES["pandas"](codes)}),
    "polars": lambda codes: pl.Series(
        make_dictionary_array(codes, GRADES).to_pylist(), dtype=pl.Enum(GRADES)
    ),
    "arrow": lambda codes: make_dictionary_array(codes, GRADES, ordered=True),
    "pandas arrow": lambda codes: pd.arrays.ArrowExtensionArray(
        make_dictionary_array(codes, GRADES, ordered=True)
    ),
}


@pytest.mark.parametrize("name", ORDINAL_FACTORIES)
def test_ordered_categories_become_ranks(name):
    make_grades = ORDINAL_FACTORIES[name]
    assert fk.Scores.from_labels([1, 1, 0, 0], make_grades([2, 1, 1, 0])).auc() == 7 / 8
    assert fk.equal_error_rate(make_grades([0, 1]), make_grades([2, 2])) == (0, 2)
    with pytest.raises(ValueError, match="low_vals and high_vals do not share one list"):
        fk.equal_error_rate([0, 1], make_grades([2, 2]))
    with pytest.raises(ValueError, match="y_score has a missing value at index 1"):
        fk.Scores.from_labels([1, 1, 0], make_grades([2, None, 0]))


def test_numeric_categories_keep_values():
    ascending = pd.Categorical([10, 30], [10, 20, 30], ordered=True)
    assert_array_equal(read_sorted_scores(ascending), [10, 30])
    weights = pd.Categorical([3, 1, 1], [3, 1], ordered=True)
    assert fk.Scores.from_labels([1, 1, 0], [2, 0, 1], sample_weight=weights).auc() == 3 / 4


@pytest.mark.parametrize(
    "index",
    [range(9), list("aabbccdde"), [np.nan, *range(8)], pd.MultiIndex.from_product([[0, 1, 2]] * 2)],
    ids=["range", "repeated", "missing", "levels"],
)
def test_permuted_index_is_rejected(index):
    rows, labels = pd.DataFrame(X, index), pd.Series(Y, index)
    assert_array_equal(fk.compute_lda_transform(rows, labels).Z, Z)
    assert_array_equal(fk.compute_lda_transform(rows, pd.Series(Y, range(20, 11, -1))).Z, Z)
    for fit in (fk.compute_lda_transform, fk.LdaStatistics().update):
        with pytest.raises(ValueError, match="X and row_labels hold the same index"):
            fit(rows, labels[::-1])
        with pytest.raises(ValueError, match="row_labels and sample_weight hold the same index"):
            fit(X, labels, sample_weight=labels[::-1])
    with pytest.raises(ValueError, match="y_score and groups hold the same index"):
        fk.Scores.from_labels(Y > 0, rows[0], groups=labels[::-1])
    assert fk.equal_error_rate(labels, labels[::-1]) == fk.equal_error_rate(Y, Y)  # not paired


def test_rows_with_permuted_columns_are_rejected():
    rows = [pd.Series(row, ["a", "b"]) for row in X]
    assert_array_equal(fk.compute_lda_transform(rows, Y).Z, Z)
    rows[4] = rows[4][::-1]
    with pytest.raises(ValueError, match=r"X\[0\] and X\[4\] hold the same index"):
        fk.compute_lda_transform(rows, Y)


def test_inconsistent_arrow_category_order_is_rejected():
    chunks = [
        make_dictionary_array([0], GRADES[2:], ordered=True),
        make_dictionary_array([0, 2], GRADES, ordered=True),
    ]
    with pytest.raises(ValueError, match="positives has chunks that order"):
        read_sorted_scores(pa.chunked_array(chunks))


def test_permuted_xarray_coordinates_are_rejected():
    scores = xr.DataArray([4.0, 3, 2, 1], {"trial": list("abcd")})
    with pytest.raises(ValueError, match="same index"):
        fk.Scores.from_labels(scores > 2, scores[::-1])


@pytest.mark.parametrize(
    "make_frame",
    [
        pd.DataFrame,
        pl.DataFrame,
        pa.table,
        lambda columns: xr.DataArray(pd.DataFrame(columns)),
    ],
)
def test_batch_column_names_are_checked(make_frame):
    first, swapped = (
        make_frame({"a": X[:, 0], "b": X[:, 1]}),
        make_frame({"b": X[:, 1], "a": X[:, 0]}),
    )
    statistics = fk.LdaStatistics().update(X, Y).update(first, Y).update(X, Y)
    before = statistics.solve().Z
    for duplicate in (pickle.loads(pickle.dumps(statistics)), fk.LdaStatistics().merge(statistics)):
        with pytest.raises(ValueError, match=r"X has 'b' as column 0, but .* 'a'"):
            duplicate.update(swapped, Y)
        with pytest.raises(ValueError, match="other has 'b' as column 0"):
            duplicate.merge(fk.LdaStatistics().update(swapped, Y))
        assert_rows_close(duplicate.solve().Z, before)


def test_rejected_batch_does_not_set_names():
    statistics = fk.LdaStatistics().update(X, Y)
    with pytest.raises(ValueError, match="NaN"):
        statistics.update(pd.DataFrame(X * np.nan, columns=["b", "a"]), Y)
    statistics.update(pd.DataFrame(X, columns=["a", "b"]), Y)


def test_error_location_skips_zero_weights():
    rows, weights = X.copy(), np.arange(9.0)
    rows[0, 0], rows[5, 1] = np.nan, np.inf
    for fit in (fk.compute_lda_transform, fk.LdaStatistics().update):
        with pytest.raises(ValueError, match="X has infinity at row 5, column 1"):
            fit(rows, Y, sample_weight=weights)
        with pytest.raises(ValueError, match="too large"):
            fit(np.r_[rows[:1], X[1:] * 1e200], Y, sample_weight=weights)
    with pytest.raises(ValueError, match="y_score has NaN at index 2"):
        fk.Scores.from_labels([0, 1, 0], [np.nan, 1, np.nan], sample_weight=[0, 1, 1])
