import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fisherkit as fk
from kaldi_programs import format_text_archive, run_kaldi


def normalize_in_numpy(X):
    X = np.asarray(X, np.float64)
    return X / np.sqrt(np.mean(X**2, axis=-1, keepdims=True))


@pytest.mark.usefixtures("kaldi")
def test_result_matches_kaldi(rng):
    X = (rng.normal(size=(50, 37)) * rng.lognormal(0, 3, (50, 1))).astype(np.float32)
    output = run_kaldi("ivector-normalize-length", "ark:-", "ark,t:-", stdin=format_text_archive(X))
    expected = np.array([line.split()[2:-1] for line in output.splitlines()], float)
    assert_allclose(fk.normalize_length(X), expected, rtol=1e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(0, 3), (5, 1), (3, 40_001), (30_001, 37), (19,)])
def test_result_matches_numpy(rng, dtype, shape, instruction_set, threads):
    X = rng.standard_normal(shape, dtype)
    original = X.copy()
    actual = fk.normalize_length(X)
    assert actual.dtype == dtype
    assert_allclose(actual, normalize_in_numpy(X), rtol=1e-7 if dtype == np.float32 else 1e-13)
    assert_array_equal(X, original)


@pytest.mark.parametrize(
    "convert",
    [
        np.asfortranarray,
        lambda X: X.repeat(2, axis=1)[:, ::2],
        lambda X: X.astype(">f8"),
        lambda X: X.astype(np.int8),
        lambda X: X.astype(np.float16),
        lambda X: da.from_array(X, 4),
        pd.DataFrame,
        np.ndarray.tolist,
    ],
)
def test_containers_and_layouts_give_the_same_result(rng, convert):
    X = rng.integers(1, 100, (9, 5)).astype(np.float64)
    assert_array_equal(fk.normalize_length(convert(X)), fk.normalize_length(X), strict=True)


@pytest.mark.parametrize(
    ("dtype", "exponent"),
    [(np.float32, -149), (np.float32, 125)]
    + [(np.float64, exponent) for exponent in (-1074, -530, -486, 509, 510, 1021)],
)
def test_result_is_independent_of_scale(dtype, exponent):
    X = np.array([[3, 0, -4, 0], [1, 1, 1, 1]], dtype)
    expected = [[1.2, 0, -1.6, 0], [1, 1, 1, 1]]
    assert_allclose(fk.normalize_length(np.ldexp(X, exponent)), expected, 2 * np.finfo(dtype).eps)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("row", "message"),
    [
        ([0, -0.0], "only zeros in row 7"),
        ([0, np.nan], "NaN at row 7, column 1"),
        ([-np.inf, 1], "infinity at row 7, column 0"),
    ],
)
def test_invalid_row_is_rejected(dtype, row, message):
    X = np.ones((10, 2), dtype)
    X[7] = X[9] = row
    with pytest.raises(ValueError, match=f"X has {message}"):
        fk.normalize_length(X)


@pytest.mark.parametrize("shape", [(), (0,), (2, 0), (2, 2, 2)])
def test_invalid_shape_is_rejected(shape):
    with pytest.raises(ValueError, match="X must be 2-D"):
        fk.normalize_length(np.ones(shape))
