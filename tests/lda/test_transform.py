import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fisherkit as fk

LAYOUTS = {
    "row-major": lambda X: X,
    "column-major": np.asfortranarray,
    "column slice": lambda X: np.hstack([X, X])[:, : X.shape[1]],
    "strided": lambda X: X.repeat(2, 1)[:, ::2],
    "reversed": lambda X: X[::-1].copy()[::-1],
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    "shape", [(0, 3, 2), (1, 300, 40), (5, 3, 2), (5000, 70, 1), (5000, 70, 9)], ids=str
)
@pytest.mark.parametrize(
    ("x_dtype", "z_dtype"), [("f4", "f4"), ("f4", "f8"), ("f8", "f4"), ("i2", "f8")]
)
def test_apply_matches_numpy(rng, layout, shape, x_dtype, z_dtype):
    row_count, column_count, dims = shape
    X = rng.normal(0, 9, (row_count, column_count)).astype(x_dtype)
    Z, M = (
        rng.normal(size=(dims, column_count)).astype(z_dtype),
        rng.normal(size=dims).astype(z_dtype),
    )
    projected = fk.LdaTransform(LAYOUTS[layout](Z), M).apply(LAYOUTS[layout](X))
    assert projected.dtype == (np.float32 if x_dtype == "f4" else np.float64)
    assert_allclose(projected, X.astype(float) @ Z.T - M, atol=1e-3 if x_dtype == "f4" else 1e-11)


def test_apply_to_vector():
    assert fk.LdaTransform(np.eye(2, 3), np.ones(2)).apply([3, 4, 5]).tolist() == [2, 3]


def test_npz_round_trip(tmp_path):
    transform = fk.LdaTransform(np.eye(2, 3), np.ones(2))
    np.savez(tmp_path / "lda.npz", **transform._asdict())
    with np.load(tmp_path / "lda.npz") as arrays:
        assert_array_equal(fk.LdaTransform(**arrays).apply(np.eye(3)), transform.apply(np.eye(3)))


@pytest.mark.parametrize("row_count", [3, 9000])
def test_apply_rejects_invalid_input(row_count):
    transform = fk.LdaTransform(np.eye(2, 3) * 1e10, np.ones(2))
    X = np.ones((row_count, 3))
    X[-1, 2] = np.inf
    with pytest.raises(ValueError, match=f"X has infinity at row {row_count - 1}, column 2"):
        transform.apply(X)
    with pytest.raises(ValueError, match="too large"):
        transform.apply(np.full((row_count, 3), 1e30, np.float32))
    with pytest.raises(ValueError, match=rf"X \({row_count}, 2\), Z \(2, 3\)"):
        transform.apply(X[:, :2])
