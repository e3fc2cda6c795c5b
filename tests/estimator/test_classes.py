"""The estimator with many classes: predictions, and ``classes_`` across batches."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis as SklearnLda

from fisherkit.sklearn import LinearDiscriminantAnalysis as FisherkitLda


def make_model(estimator_class, coef, intercept):
    model = estimator_class()
    model.coef_, model.intercept_, model.n_features_in_ = coef, intercept, coef.shape[1]
    model.classes_ = 10 + np.arange(max(2, len(coef)))
    return model


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(
    ("row_count", "class_count"), [(2100, 1), (4100, 3), (50, 15), (50, 16), (1, 700), (530, 1100)]
)
def test_predictions_match_sklearn(rng, dtype, row_count, class_count, instruction_set):
    # Integers give exact scores: many tie, and many probabilities are subnormal or zero.
    X, coef = rng.integers(-3, 4, (row_count, 4)), rng.integers(-3, 4, (class_count, 4))
    X = (X * rng.choice([1, 7, 29], (row_count, 1))).astype(dtype)
    weights = coef.astype(dtype), rng.integers(-1, 2, class_count).astype(dtype)
    model, sklearn_model = make_model(FisherkitLda, *weights), make_model(SklearnLda, *weights)
    assert_array_equal(model.predict(X), sklearn_model.predict(X))
    limits = np.finfo(dtype)
    probabilities, log_probabilities = model.predict_proba(X), model.predict_log_proba(X)
    assert probabilities.dtype == log_probabilities.dtype == dtype
    expected = sklearn_model.predict_proba(X)
    # A build that does not vectorize sums the classes one by one, so the error grows with them.
    tolerance = max(64, class_count / 8) * limits.eps
    assert_allclose(probabilities, expected, tolerance, limits.smallest_subnormal)
    is_normal = expected >= limits.tiny
    assert_allclose(
        log_probabilities[is_normal],
        sklearn_model.predict_log_proba(X)[is_normal],
        *[tolerance] * 2,
    )
    assert_array_equal(
        log_probabilities, np.log(np.where(probabilities > 0, probabilities, limits.tiny))
    )


def test_predict_input_types(rng, threads):
    X = rng.integers(0, 9, (3000, 30))
    weights = rng.normal(size=(300, 30)), rng.normal(size=300)
    model, sklearn_model = make_model(FisherkitLda, *weights), make_model(SklearnLda, *weights)
    expected_labels, probabilities = sklearn_model.predict(X), sklearn_model.predict_proba(X)
    for rows in (X.astype("u1"), np.asfortranarray(X, "f4"), X.astype(">f8"), csr_array(X)):
        assert_array_equal(model.predict(rows), expected_labels)
        assert_allclose(model.predict_proba(rows), probabilities, 1e-10)
    X = X.astype(float)
    X[2900, 4] = np.nan
    for method in (model.predict, model.predict_proba):
        with pytest.raises(ValueError, match="X has NaN at row 2900, column 4"):
            method(X)


def test_zero_prior_is_never_predicted(rng):
    X, y = rng.normal(size=(90, 3)), np.arange(90) % 3
    model = FisherkitLda(priors=[0.5, 0, 0.5]).fit(X, y)
    probabilities = model.predict_proba(X)
    assert not probabilities[:, 1].any()
    assert_allclose(probabilities.sum(1), 1)
    assert_array_equal(model.predict(X), probabilities.argmax(1))


def test_predict_peak_memory(rng):
    model = make_model(FisherkitLda, rng.normal(size=(1000, 2)), np.zeros(1000))
    X = rng.normal(size=(4000, 2))
    tracemalloc.start()
    model.predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100 * len(X)


CONTAINERS = [list, np.array, lambda names: np.array(names, object), pd.Series, pl.Series, pa.array]


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("are_classes_declared", [False, True])
def test_partial_fit_string_classes(rng, container, are_classes_declared):
    names = [f"p{i**3}" for i in rng.permutation(40)]
    class_ids = np.sort(rng.integers(40, size=600))  # each batch adds classes
    X, y = rng.normal(size=(600, 3)) + class_ids[:, None], [names[i] for i in class_ids]
    model, classes = FisherkitLda(), container(names) if are_classes_declared else None
    for end in range(100, 700, 100):
        model.partial_fit(X[end - 100 : end], container(y[end - 100 : end]), classes)
        assert list(model.classes_) == sorted(set(names if are_classes_declared else y[:end]))
        if end == 300:
            model = pickle.loads(pickle.dumps(model))
    assert_allclose(model.predict_proba(X), SklearnLda().fit(X, y).predict_proba(X), atol=1e-9)


@pytest.mark.parametrize("container", [*CONTAINERS[:-1], pd.array, pd.Categorical])
def test_partial_fit_revalidates_mutated_classes(container):
    X, y, classes = [[0], [1], [2], [4]], ["a", "a", "b", "b"], container(["a", "b", "c"])
    model = FisherkitLda().partial_fit(X, y, classes)
    classes[2] = "a"
    with pytest.raises(
        ValueError, match=r"classes omits labels that are already in classes_: \['c'\]"
    ):
        model.partial_fit(X, y, classes)
    with pytest.raises(ValueError, match=r"not in classes: \['d'\]"):
        model.partial_fit(X, ["a", "a", "d", "d"])
    model.partial_fit(X, ["a", "a", "d", "d"], container(["d", "c", "b", "a"]))
    assert list(model.classes_) == ["a", "b", "c", "d"]


def test_rejected_batch_preserves_classes():
    model = FisherkitLda().partial_fit([[0], [1], [2]], ["a", "a", "c"])
    with pytest.raises(ValueError, match="NaN"):
        model.partial_fit([[np.nan]], ["b"])
    with pytest.raises(ValueError, match=r"classes has a missing label .* index 1"):
        model.partial_fit([[1]], ["a"], ["a", None, "c"])
    assert list(model.classes_) == ["a", "c"]
    assert list(model.partial_fit([[5]], ["b"]).classes_) == ["a", "b", "c"]
