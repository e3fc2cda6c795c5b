import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal

# Around the widths of the registers and of the blocks.
SIZES = [0, 1, 2, 3, 4, 5, 7, 8, 9, 13, 16, 17, 31, 33, 48, 49, 64, 65, 100]
LARGE_SHAPES = [(700, 300, 530), (30, 2100, 70), (3000, 70, 9), (5, 600, 2500), (1, 900, 700)]


def make_integers(rng, *shape):
    """Small enough that every sum of products is exact in float32."""
    return rng.integers(-8, 9, shape).astype(float)


def accumulate(initial, product, mode):
    return [product, initial + product, initial - product][mode]


@pytest.mark.parametrize("gemm_name", ["multiply_floats", "multiply_doubles"])
def test_gemm_is_exact(linalg, rng, gemm_name, instruction_set, threads):
    small = [(rows, rng.choice(SIZES), cols) for rows, cols in itertools.product(SIZES, SIZES)]
    for rows, depth, cols in small + LARGE_SHAPES:
        a, b = make_integers(rng, rows, depth), make_integers(rng, depth, cols)
        product = a @ b
        for orders in itertools.product("CF", "CF"):
            mode = rng.integers(3)
            initial = make_integers(rng, rows, cols) if mode else np.full((rows, cols), np.nan)
            result = getattr(linalg, gemm_name)(initial, a.copy(orders[0]), b.copy(orders[1]), mode)
            assert np.array_equal(result, accumulate(initial, product, mode)), (
                a.shape,
                b.shape,
                orders,
            )


@pytest.mark.parametrize("gemm_name", ["multiply_floats", "multiply_doubles"])
def test_syrk_writes_lower_triangle(linalg, rng, gemm_name, instruction_set, threads):
    for size, depth in [*itertools.product(SIZES, [0, 1, 37]), (12, 2100), (610, 530)]:
        a, initial = make_integers(rng, size, depth), make_integers(rng, size, size)
        for order, mode in itertools.product("CF", range(3)):
            expected = np.where(np.tri(size), accumulate(initial, a @ a.T, mode), initial)
            assert_array_equal(
                getattr(linalg, gemm_name)(initial, a.copy(order), None, mode), expected
            )


@pytest.mark.parametrize("cols", [1, 3, 9, 40])
def test_nan_affects_only_its_row(linalg, rng, cols, instruction_set):
    a = make_integers(rng, 50, 37)
    a[20, 0] = a[31, -1] = np.nan
    for order in "CF":
        result = linalg.multiply_floats(
            np.ones((50, cols)), a, np.zeros((37, cols), order=order), 0
        )
        assert_array_equal(result, a.sum(1, keepdims=True) * np.zeros(cols))
