"""The SIMD kernels of each instruction set that this CPU supports, against reference results."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fisherkit as fk
import reference

pytestmark = pytest.mark.usefixtures("instruction_set")


def test_dtype_conversion(rng):
    identity = fk.LdaTransform(np.eye(67), np.zeros(67))
    for type_code in "?bBhHiIlLqQefdg":
        X = rng.integers(-(2**40), 2**40, (35, 67)) % (2 if type_code == "?" else 2**63 - 1)
        X = (rng.normal(size=X.shape) if type_code in "efdg" else X).astype(type_code)
        expected = X.astype(np.float64)
        for rows in (X, np.asfortranarray(X), X.astype(X.dtype.newbyteorder())):
            projected = identity.apply(rows)
            assert_array_equal(projected, expected.astype(projected.dtype), err_msg=type_code)


def test_float16_conversion():
    all_float16 = np.arange(2**16, dtype=np.uint16).view(np.float16)
    non_nan = all_float16[~np.isnan(all_float16)]
    scores = fk.Scores(positives=non_nan, negatives=[0])
    assert_array_equal(scores.positives, np.sort(non_nan.astype(np.float64)))
    with pytest.raises(ValueError, match="NaN at index 31745"):
        fk.equal_error_rate(all_float16, [0])


@pytest.mark.parametrize("size", [67, 20_011])
def test_eer_roc_curve_and_sort(rng, size):
    for name, (negatives, positives) in reference.make_score_distributions(rng, size).items():
        assert fk.equal_error_rate(negatives, positives) == reference.compute_equal_error_rate(
            negatives, positives
        ), name
        curve = (
            np.asarray(fk.compute_roc_curve(positives, negatives)).view(np.float64).reshape(-1, 3)
        )
        assert_array_equal(curve, reference.compute_roc_curve(positives, negatives), err_msg=name)
        y = rng.permutation(len(negatives) + len(positives)) < len(positives)
        x = np.empty(len(y), np.result_type(negatives, positives))
        x[y], x[~y] = positives, negatives
        for weights in (None, np.full(len(y), 2.0)):
            scores = fk.Scores.from_labels(np.where(y, 1, -1), x, sample_weight=weights)
            assert_array_equal(scores.positives, np.sort(positives), err_msg=name)
            assert_array_equal(scores.negatives, np.sort(negatives), err_msg=name)


@pytest.mark.parametrize(
    "pca_method", reference.PCA_METHODS, ids=lambda pca_method: pca_method.name
)
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-8), (np.float32, 1e-3)])
def test_lda_pca_methods(rng, pca_method, dtype, tolerance):
    X, y = reference.make_labeled_data(rng, 701, 25, 6)
    X = (X @ rng.normal(size=(25, 403)) + 0.01 * rng.normal(size=(701, 403))).astype(dtype)
    transform = reference.fit_with_pca_method(pca_method, X, y, 5, 20)
    expected = reference.compute_lda(X.astype(np.float64), y, 5, 20)
    reference.assert_rows_close(transform.Z, expected, tolerance, any_sign=True)
    projected = X.astype(np.float64) @ transform.Z.T - transform.M
    assert_allclose(transform.apply(X), projected, rtol=0, atol=tolerance * abs(projected).max())
