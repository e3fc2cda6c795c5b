import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_limits


def make_tridiagonal(diagonal, off_diagonal):
    off_diagonal = np.broadcast_to(off_diagonal, len(diagonal) - 1)
    return np.diag(diagonal) + np.diag(off_diagonal, 1) + np.diag(off_diagonal, -1)


def make_symmetric(rng, values):
    rotation = np.linalg.qr(rng.normal(size=(len(values), len(values))))[0]
    return (rotation * values) @ rotation.T


def make_difficult_matrices(rng, size):
    """Close, equal and widely spread eigenvalues, at every scale."""
    index = np.arange(size, dtype=float)
    is_at_split = abs(index[1:] - size / 2) < 1
    return {
        "random": make_symmetric(rng, rng.normal(size=size)),
        "zero": np.zeros((size, size)),
        "identity": np.eye(size),
        "rank one": np.ones((size, size)),
        "repeated": make_symmetric(rng, index % 3),
        "clustered": make_symmetric(rng, 1 + 1e-14 * index),
        "graded": make_symmetric(rng, np.logspace(0, -30, size)),
        "equal halves": make_tridiagonal(np.full(size, 2.0), -1.0),
        "one coupling": make_tridiagonal(rng.normal(size=size), -1.0 * is_at_split),
        "weak coupling": make_tridiagonal(np.ones(size), np.where(is_at_split, 1e-13, 1)),
        "Wilkinson": make_tridiagonal(abs(index - size // 2), 1.0),
        "glued Wilkinson": make_tridiagonal(
            abs(index % 21 - 10), np.where(index[1:] % 21, 1, 1e-8)
        ),
        "huge": make_symmetric(rng, 1e280 * rng.random(size)),
        "tiny": make_symmetric(rng, 1e-280 * rng.random(size)),
    }


@pytest.mark.parametrize("size", [1, 2, 5, 25, 26, 32, 33, 84, 257, 283])
def test_leading_eigenpairs_are_accurate_and_orthonormal(linalg, rng, size, instruction_set):
    for name, matrix in make_difficult_matrices(rng, size).items():
        expected = np.linalg.eigvalsh(matrix)[::-1]
        tolerances = {"rtol": 0, "atol": 1e-13 * abs(expected).max(), "err_msg": name}
        for count in (1, size // 3, size):
            values, vectors = linalg.leading_eigenpairs(matrix, count)
            assert_allclose(values, expected[:count], **tolerances)
            assert_allclose(vectors @ matrix, values[:, None] * vectors, **tolerances)
            assert_allclose(vectors @ vectors.T, np.eye(count), rtol=0, atol=1e-13, err_msg=name)


@pytest.mark.parametrize("size", [664, 1203])
def test_large_tridiagonalization_reads_lower_triangle(linalg, size):
    index = np.arange(size)
    matrix = np.minimum.outer(index, index) + 1.0
    values, vectors = linalg.leading_eigenpairs(np.where(np.tri(size), matrix, np.nan), 150)
    assert_allclose(values, 0.25 / np.sin((index[:150] + 0.5) * np.pi / (2 * size + 1)) ** 2, 1e-9)
    assert_allclose(vectors @ matrix, values[:, None] * vectors, rtol=0, atol=1e-13 * values[0])
    assert_allclose(vectors @ vectors.T, np.eye(150), rtol=0, atol=1e-13)


@pytest.mark.parametrize("thread_count", [2, 3, 8])
def test_threads_give_same_eigenpairs(linalg, rng, thread_count):
    matrix = rng.normal(size=(650, 650))
    with threadpool_limits(1):
        expected_values, expected_vectors = linalg.leading_eigenpairs(matrix, 300)
    with threadpool_limits(thread_count):
        first, second = (linalg.leading_eigenpairs(matrix, 300) for _ in range(2))
    assert_allclose(first[0], expected_values, rtol=0, atol=1e-12)
    assert_allclose(abs(np.vecdot(first[1], expected_vectors)), 1, rtol=0, atol=1e-12)
    assert_array_equal(first[1], second[1])  # whichever thread ran each task


@pytest.mark.parametrize("invalid_value", [np.nan, np.inf])
def test_rejects_nonfinite_matrix(linalg, invalid_value):
    matrix = np.eye(40)
    matrix[30, 7] = invalid_value
    with pytest.raises(ValueError, match="NaN, infinity"):
        linalg.leading_eigenpairs(matrix, 1)
