import numpy as np
import pytest
from numpy.testing import assert_allclose


@pytest.mark.parametrize("size", [1, 5, 32, 33, 100, 590])
def test_cholesky_and_inverse(linalg, rng, size, instruction_set, threads):
    rows = rng.normal(size=(2 * size, size))
    expected = np.linalg.cholesky(rows.T @ rows)
    lower = np.where(np.tri(size), rows.T @ rows, np.nan)
    assert_allclose(linalg.cholesky(lower), expected, rtol=0, atol=1e-12)
    inverse = linalg.inverse_cholesky(lower)
    assert_allclose(inverse @ expected, np.eye(size), rtol=0, atol=1e-13)
    assert not np.triu(inverse, 1).any()


@pytest.mark.parametrize("invalid_value", [0, -1, np.nan, np.inf])
@pytest.mark.parametrize("index", [0, 40, 99])
def test_cholesky_requires_positive_definite_matrix(linalg, invalid_value, index):
    matrix = np.eye(100)
    matrix[index, index] = invalid_value
    assert linalg.cholesky(matrix) is None


@pytest.mark.parametrize(
    "shape", [(0, 3), (3, 0), (1, 1), (3, 8), (8, 9), (5, 70), (70, 5), (900, 270), (130, 400)]
)
def test_qr_is_accurate_per_column(linalg, rng, shape, instruction_set):
    rows = rng.normal(size=shape)
    rows[:, 2:3], rows[:, 4:5] = 0, rows[:, :1]
    scales = 10.0 ** rng.integers(-100, 100, shape[1])
    factor = linalg.triangular_root(rows * scales) / scales
    assert factor.shape == (min(shape), shape[1])
    assert not np.tril(factor, -1).any()
    assert_allclose(factor.T @ factor, rows.T @ rows, rtol=0, atol=1e-14 * shape[0])
