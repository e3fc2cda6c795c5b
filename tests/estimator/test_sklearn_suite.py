"""scikit-learn's own LDA tests, run on fisherkit's estimator."""

import inspect
from contextlib import nullcontext
from types import SimpleNamespace

import pytest
from sklearn.tests import test_discriminant_analysis as sklearn_tests

from fisherkit.sklearn import LinearDiscriminantAnalysis

pytestmark = pytest.mark.filterwarnings("default")


def expect_error(error_type, **options):
    """Replace ``pytest.raises``: what scikit-learn does not implement must succeed here."""
    if error_type is NotImplementedError:  # shrinkage with "svd", and transform with "lsqr"
        return nullcontext()
    return pytest.raises(error_type, **options)


@pytest.fixture(autouse=True)
def patch_sklearn_tests(monkeypatch):
    monkeypatch.setattr(sklearn_tests, "LinearDiscriminantAnalysis", LinearDiscriminantAnalysis)
    patched_pytest = SimpleNamespace(vars(pytest), raises=expect_error)
    monkeypatch.setattr(sklearn_tests, "pytest", patched_pytest)


TESTS = {
    name: test
    for name, test in vars(sklearn_tests).items()
    if name.startswith("test_") and "LinearDiscriminantAnalysis" in inspect.getsource(test)
}
globals().update(TESTS)


def test_sklearn_tests_are_collected():
    assert {"test_lda_predict", "test_lda_ledoitwolf", "test_get_feature_names_out"} <= set(TESTS)
