"""The order of the feature names that scikit-learn does not check."""

import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from sklearn.datasets import load_iris

from fisherkit.sklearn import LinearDiscriminantAnalysis

X, y = load_iris(return_X_y=True)
NAMES = np.array(list("abcd"))
ORDER, REVERSED = [0, 1, 2, 3], [3, 2, 1, 0]


def make_xarray(order):
    return xr.DataArray(X[:, order], {"feature": NAMES[order]}, ["sample", "feature"])


CONTAINERS = {
    "integers": lambda order: pd.DataFrame(X).iloc[:, order],
    "dates": lambda order: pd.DataFrame(X, columns=pd.date_range("2020", periods=4)).iloc[:, order],
    "multi_index": lambda order: pd.DataFrame(X, columns=[NAMES, NAMES]).iloc[:, order],
    "record_batch": lambda order: pa.record_batch(list(X.T[order]), NAMES[order].tolist()),
    "xarray": make_xarray,
    "dask_xarray": lambda order: make_xarray(order).chunk(),
}


@pytest.mark.parametrize("make_input", CONTAINERS.values(), ids=list(CONTAINERS))
def test_rejects_reordered_features(make_input):
    model = pickle.loads(pickle.dumps(LinearDiscriminantAnalysis().fit(make_input(ORDER), y)))
    expected = LinearDiscriminantAnalysis().fit(X, y).predict_proba(X)
    for method in (model.predict, model.predict_proba, model.decision_function, model.transform):
        with pytest.raises(ValueError, match="same columns in different orders"):
            method(make_input(REVERSED))
    for method in (model.score, model.partial_fit):
        with pytest.raises(ValueError, match="same columns in different orders"):
            method(make_input(REVERSED), y)
    for samples in (make_input(ORDER), X):
        assert_allclose(model.predict_proba(samples), expected, atol=1e-12)


def test_fit_resets_feature_names():
    model = LinearDiscriminantAnalysis().fit(make_xarray(ORDER), y)
    assert model.fit(make_xarray(REVERSED), y).score(make_xarray(REVERSED), y) == 0.98
    assert model.fit(X, y).score(make_xarray(ORDER), y) == 0.98


def test_partial_fit_records_first_feature_names():
    model = LinearDiscriminantAnalysis().partial_fit(X, y)
    model.predict(make_xarray(REVERSED))  # prediction records no names
    model.partial_fit(make_xarray(ORDER), y)
    with pytest.raises(ValueError, match="same columns in different orders"):
        model.predict(make_xarray(REVERSED))
