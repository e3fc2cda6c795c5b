"""The projection of a sparse matrix equals that of its dense form."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fisherkit as fk
from fisherkit.sklearn import LinearDiscriminantAnalysis

BLOCK_LIMIT_PATH = "fisherkit._models.transform._MAX_MULTIPLICATIONS_PER_BLOCK"


def make_duplicate_entries(layout, dtype):
    """Return a 2 x 2 matrix that stores the element (0, 1) twice. In int8, their sum wraps."""
    values = np.array([100, 3, 100]).astype(dtype)
    if layout == "coo":
        return sparse.coo_array((values, ([0, 0, 0], [1, 0, 1])), shape=(2, 2))
    if layout == "csc":
        return sparse.csc_array((values, [0, 1, 0], [0, 0, 3]), shape=(2, 2))
    if layout == "bsr":
        return sparse.bsr_array((values[:, None, None], [1, 0, 1], [0, 3, 3]), shape=(2, 2))
    return sparse.csr_matrix((values, [1, 0, 1], [0, 3, 3]), shape=(2, 2))


@pytest.mark.parametrize("dtype", [bool, np.int8, np.int64, np.float32])
@pytest.mark.parametrize("layout", ["coo", "csr", "csc", "bsr"])
def test_duplicate_entries_match_toarray(layout, dtype, rng):
    rows, dense = (make_duplicate_entries(layout, dtype) for _ in range(2))
    dense = dense.toarray()
    estimator = LinearDiscriminantAnalysis().fit(rng.normal(size=(9, 2)), np.arange(9) % 3)
    transform = fk.LdaTransform(np.eye(2), np.zeros(2))
    for apply in (transform.apply, estimator.transform, estimator.decision_function):
        assert_allclose(apply(rows), apply(dense), rtol=1e-5)
    assert_array_equal(rows.data, make_duplicate_entries(layout, dtype).data)


def test_duplicate_vector_entries():
    vector = sparse.coo_array(([True, True], ([1, 1],)), shape=(2,))
    assert_array_equal(fk.LdaTransform(np.eye(2), np.ones(2)).apply(vector), [-1, 0])


@pytest.mark.parametrize("layout", ["coo", "csr", "csc", "lil"])
@pytest.mark.parametrize("block_limit", [1, 200])
def test_blocked_product_matches_dense(layout, block_limit, rng, monkeypatch):
    monkeypatch.setattr(BLOCK_LIMIT_PATH, block_limit)
    dense = rng.normal(size=(50, 20)) * (rng.random((50, 20)) < 0.2)
    dense[[0, 7, 49]] = 0
    transform = fk.LdaTransform(rng.normal(size=(4, 20)), rng.normal(size=4))
    actual = transform.apply(sparse.coo_array(dense).asformat(layout))
    assert_allclose(actual, dense @ transform.Z.T - transform.M, atol=1e-12)


def test_block_size_limit(monkeypatch):
    """Python handles Ctrl-C only between SciPy's products."""
    entry_counts = []
    multiply = sparse.csr_array.__matmul__

    def record_product(block, directions):
        entry_counts.append(block.nnz)
        return multiply(block, directions)

    monkeypatch.setattr(BLOCK_LIMIT_PATH, 400)
    monkeypatch.setattr(sparse.csr_array, "__matmul__", record_product)
    fk.LdaTransform(np.ones((4, 9)), np.zeros(4)).apply(sparse.csc_array(np.ones((100, 9))))
    assert entry_counts == [90] * 10


@pytest.mark.parametrize("sparse_format", ["csr", "csc", "coo"])
@pytest.mark.parametrize("density", [0, 1e-3])
def test_apply_with_mostly_empty_columns(rng, sparse_format, density):
    X = sparse.random_array((12, 40_000), density=density, format=sparse_format, rng=rng)
    Z, M = rng.normal(size=(3, 40_000)), rng.normal(size=3)
    assert_allclose(fk.LdaTransform(Z, M).apply(X), X.toarray() @ Z.T - M, atol=1e-12)
