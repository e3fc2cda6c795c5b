import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import coo_array, csc_matrix, csr_array
from sklearn import datasets
from sklearn.covariance import OAS, oas
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis as SklearnLda
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from fisherkit.sklearn import LinearDiscriminantAnalysis as FisherkitLda
from reference import assert_rows_close, make_labeled_data


@parametrize_with_checks(
    [FisherkitLda(), FisherkitLda("lsqr", "oas"), FisherkitLda("eigen", "auto")]
)
@pytest.mark.filterwarnings("default")
def test_estimator_checks(estimator, check):
    check(estimator)


def assert_same_model(model, sklearn_model, X):
    assert_array_equal(model.classes_, sklearn_model.classes_)
    assert_array_equal(model.predict(X), sklearn_model.predict(X))
    assert_allclose(model.predict_proba(X), sklearn_model.predict_proba(X), atol=1e-7)
    assert_rows_close(model.transform(X).T, sklearn_model.transform(X).T, 1e-6, any_sign=True)
    assert_rows_close(model.scalings_.T, sklearn_model.scalings_.T, 1e-6, any_sign=True)
    for name in ("coef_", "intercept_", "means_", "priors_", "xbar_", "explained_variance_ratio_"):
        expected = getattr(sklearn_model, name)
        assert_allclose(
            getattr(model, name), expected, atol=1e-7 * abs(expected).max(), err_msg=name
        )
    assert_allclose(
        model.decision_function(X), sklearn_model.decision_function(X), rtol=1e-6, atol=1e-6
    )


@pytest.mark.parametrize("name", ["iris", "wine", "digits", "breast_cancer"])
@pytest.mark.parametrize("with_options", [False, True])
def test_svd_matches_sklearn(rng, name, with_options):
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    y = np.array(list("jihgfedcba"))[y]
    options = {"store_covariance": True}
    if with_options:
        options |= {"priors": rng.dirichlet([5] * len(set(y))), "n_components": 1, "tol": 0.02}
    model, sklearn_model = FisherkitLda(**options).fit(X, y), SklearnLda(**options).fit(X, y)
    assert_same_model(model, sklearn_model, X)
    assert_allclose(model.covariance_, sklearn_model.covariance_, atol=1e-9)
    assert_same_model(pickle.loads(pickle.dumps(model)), sklearn_model, X)


@pytest.mark.parametrize("shape", [(60, 500, 5), (105, 100, 8), (600, 10, 90)], ids=str)
def test_svd_matches_sklearn_across_shapes(rng, shape):
    X, y = make_labeled_data(rng, *shape, separation=0.3)
    X[:, 3], X[:, 4] = 0, X[:, 5]
    assert_same_model(
        FisherkitLda().fit(X, y), SklearnLda().fit(X, y), X + 0.01 * rng.normal(size=X.shape)
    )


def assert_same_attributes(model, sklearn_model, X, tolerance=1e-7):
    for name in ("coef_", "intercept_", "means_", "priors_", "covariance_"):
        actual, expected = getattr(model, name), getattr(sklearn_model, name)
        assert actual.dtype == expected.dtype, name
        assert_allclose(actual, expected, atol=tolerance * abs(expected).max(), err_msg=name)
    assert_allclose(model.predict_proba(X), sklearn_model.predict_proba(X), atol=10 * tolerance)
    if model.solver == "eigen":
        assert model.scalings_.shape == sklearn_model.scalings_.shape
        assert not hasattr(model, "xbar_")
        assert_allclose(
            model.explained_variance_ratio_, sklearn_model.explained_variance_ratio_, tolerance
        )
        assert_rows_close(
            model.transform(X).T, sklearn_model.transform(X).T, 10 * tolerance, any_sign=True
        )


@pytest.mark.parametrize("solver", ["eigen", "lsqr"])
@pytest.mark.parametrize(
    "options", [{"shrinkage": 0.3}, {"shrinkage": "auto"}, {"covariance_estimator": OAS()}], ids=str
)
@pytest.mark.parametrize("with_priors", [False, True])
@pytest.mark.parametrize("shape", [(200, 10, 3), (30, 80, 2), (5000, 40, 9), (60, 1, 3)], ids=str)
def test_covariance_solvers_match_sklearn(rng, solver, options, with_priors, shape, threads):
    X, y = make_labeled_data(rng, *shape, separation=0.3)
    X *= np.logspace(0, 2, shape[1])
    if with_priors:
        options = options | {"priors": rng.dirichlet([5] * shape[2]), "n_components": 1}
    assert_same_attributes(
        *(
            estimator_class(solver, **options).fit(X, y)
            for estimator_class in (FisherkitLda, SklearnLda)
        ),
        X,
    )


@pytest.mark.parametrize("solver", ["eigen", "lsqr"])
@pytest.mark.parametrize("class_count", [2, 4])
def test_covariance_solvers_float32_dtypes(rng, solver, class_count):
    X, y = make_labeled_data(rng, 300, 5, class_count, separation=0.3)
    X = np.float32(X - 3)
    assert_same_attributes(
        *(estimator_class(solver).fit(X, y) for estimator_class in (FisherkitLda, SklearnLda)),
        X,
        1e-4,
    )


@pytest.mark.filterwarnings("ignore:Only one sample")
def test_ledoit_wolf_constant_features_and_small_classes():
    X, y = datasets.load_digits(return_X_y=True)
    X[:, 0], y[:3] = 0.1, [10, 11, 11]
    assert_same_attributes(
        *(
            estimator_class("lsqr", "auto").fit(X, y)
            for estimator_class in (FisherkitLda, SklearnLda)
        ),
        X,
    )


@pytest.mark.parametrize("solver", ["svd", "lsqr", "eigen"])
@pytest.mark.parametrize("options", [{"shrinkage": "auto"}, {"shrinkage": "oas", "pca_dims": 9}])
def test_sample_weight_equals_repetition(rng, solver, options):
    X, y = make_labeled_data(rng, 150, 20, 5, separation=0.3)
    weights = np.where(y == 2, 0, rng.integers(0, 3, len(y)))
    repeated = FisherkitLda(solver, **options).fit(X.repeat(weights, 0), y.repeat(weights))
    weighted = FisherkitLda(solver, **options).fit(
        np.where(weights[:, None], X, np.nan), y, weights
    )
    assert_allclose(weighted.predict_proba(X), repeated.predict_proba(X), atol=1e-9)


@pytest.mark.parametrize(
    "options",
    [
        {"solver": "eigen"},
        {"solver": "lsqr", "shrinkage": "auto"},
        {"solver": "eigen", "shrinkage": 0.2, "priors": [0.1, 0.2, 0.3, 0.4]},
        {"solver": "lsqr", "covariance_estimator": OAS()},
    ],
    ids=str,
)
def test_covariance_solvers_match_pca_pipeline(rng, options):
    X, y = make_labeled_data(rng, 300, 40, 4, separation=0.3)
    sklearn_model = make_pipeline(PCA(12, svd_solver="full"), SklearnLda(**options)).fit(X, y)
    model = FisherkitLda(pca_dims=12, **options).fit(X, y)
    assert_allclose(model.predict_proba(X), sklearn_model.predict_proba(X), atol=1e-7)


@pytest.mark.parametrize("solver", ["svd", "eigen"])
def test_assigned_attributes_take_effect(solver):
    X, y = datasets.load_wine(return_X_y=True)
    model, sklearn_model = FisherkitLda(solver).fit(X, y), SklearnLda(solver).fit(X, y)
    restored = FisherkitLda(solver)
    for name in ("classes_", "coef_", "intercept_", "scalings_", "xbar_")[: 4 + (solver == "svd")]:
        value = getattr(sklearn_model, name)
        if name != "classes_":
            value *= np.linspace(0.5, 2, value.size).reshape(value.shape)
        setattr(restored, name, value)
        getattr(model, name)[...] = value
    for edited in (model, restored):
        assert_allclose(edited.decision_function(X), sklearn_model.decision_function(X))
        assert_allclose(edited.transform(X)[:, :2], sklearn_model.transform(X))


@pytest.mark.parametrize("sparse_class", [csr_array, csc_matrix, coo_array])
@pytest.mark.parametrize("dtype", ["f4", "f8", "i4"])
def test_sparse_predict_and_transform(sparse_class, dtype):
    X, y = datasets.load_digits(return_X_y=True)
    X = X.astype(dtype)
    model = FisherkitLda().fit(X, y)
    for method in (model.predict, model.predict_proba, model.decision_function, model.transform):
        assert method(sparse_class(X)).dtype == method(X).dtype
        assert_allclose(method(sparse_class(X)), method(X), atol=1e-3)


@pytest.mark.parametrize("label", [3, 2**63 + 1])
def test_partial_fit_preserves_integer_labels(label):
    X, y = datasets.load_iris(return_X_y=True)
    model = (
        FisherkitLda()
        .partial_fit(X[100:], np.full(50, label, np.uint64))
        .partial_fit(X[:100], y[:100] - 1)
    )
    assert model.classes_.tolist() == [-1, 0, label]
    assert model.classes_.dtype.kind in "iO"
    assert model.predict(X[[0, 50, 149]]).tolist() == [-1, 0, label]


@pytest.mark.parametrize("solver", ["lsqr", "eigen"])
@pytest.mark.parametrize("options", [{}, {"shrinkage": "oas"}, {"shrinkage": 0.1, "pca_dims": 5}])
def test_covariance_solvers_partial_fit_equals_fit(solver, options):
    X, y = datasets.load_wine(return_X_y=True)
    model = FisherkitLda(solver, **options).partial_fit(X[90:], y[90:]).partial_fit(X[:90], y[:90])
    assert_same_attributes(model, FisherkitLda(solver, **options).fit(X, y), X)


@pytest.mark.parametrize("options", [{"shrinkage": "auto"}, {"covariance_estimator": OAS()}])
def test_partial_fit_error_suggests_oas(options):
    assert not hasattr(FisherkitLda("lsqr", **options), "partial_fit")
    with pytest.raises(ValueError, match="shrinkage='oas'"):
        FisherkitLda("lsqr", **options).partial_fit(*datasets.load_iris(return_X_y=True))


def test_vector_columns_and_shuffled_dask_frame():
    X, y = datasets.load_iris(return_X_y=True)
    expected = FisherkitLda().fit(X, y).predict_proba(X)
    vectors = pd.Series(list(X))
    for rows in (vectors, vectors.to_frame("embedding"), pl.DataFrame({"embedding": X})):
        assert_allclose(FisherkitLda().fit(rows, y).predict_proba(rows), expected)
    table = pd.DataFrame(X, columns=list("abcd")).assign(y=y, key=np.arange(150))
    frame = dd.from_pandas(table, npartitions=8).shuffle("key")
    model = FisherkitLda().fit(frame[list("abcd")], frame.y)
    assert_allclose(model.predict_proba(table[list("abcd")]), expected, atol=1e-12)


@pytest.mark.parametrize("shape", [(200, 10, 3), (30, 80, 3)], ids=str)
def test_oas_shrinks_standardized_features(rng, shape):
    X, y = make_labeled_data(rng, *shape)
    X *= np.logspace(-2, 2, shape[1])
    model = FisherkitLda(shrinkage="oas", store_covariance=True).fit(X, y)
    residuals = X - model.means_[y]
    deviations = residuals.std(0)
    covariance = oas(residuals / deviations)[0] * np.outer(deviations, deviations)
    assert_allclose(model.covariance_, covariance, rtol=1e-8)
    assert_rows_close(model.coef_, np.linalg.solve(covariance, (model.means_ - model.xbar_).T).T)


@pytest.mark.parametrize("shape", [(300, 40, 4), (60, 300, 4)], ids=str)
def test_svd_matches_pca_pipeline(rng, shape):
    X, y = make_labeled_data(rng, *shape, separation=0.3)
    sklearn_model = make_pipeline(PCA(12, svd_solver="full"), SklearnLda()).fit(X, y)
    assert_allclose(
        FisherkitLda(pca_dims=12).fit(X, y).predict_proba(X),
        sklearn_model.predict_proba(X),
        atol=1e-7,
    )


@pytest.mark.parametrize("classes", [None, range(10)])
def test_partial_fit_equals_fit(classes):
    X, y = datasets.load_digits(return_X_y=True)
    model = FisherkitLda()
    for label in range(9, -1, -1):
        model.partial_fit(X[y == label], y[y == label], classes)
        if label == 5:
            assert set(model.predict(X)) == {5, 6, 7, 8, 9}
            model = pickle.loads(pickle.dumps(model))
    assert_same_model(model, SklearnLda().fit(X, y), X)
    continued = FisherkitLda().fit(X[:900], y[:900]).partial_fit(X[900:], y[900:])
    assert_same_model(continued, model, X)


def test_rejected_data_preserves_state():
    X, y = datasets.load_iris(return_X_y=True)
    model = FisherkitLda().partial_fit(X, y, classes=[0, 1, 2])
    with pytest.raises(ValueError, match="not in classes"):
        model.partial_fit(X, y + 1)
    for method in (model.fit, model.partial_fit):
        with pytest.raises(ValueError, match="NaN"):
            method(X * [1, 1, 1, np.nan], y)
    assert_same_model(model, SklearnLda().fit(X, y), X)


def test_float32_with_offset_matches_float64(rng):
    X, y = make_labeled_data(rng, 5000, 20, 5, separation=0.5)
    X = (X + 1000).astype(np.float32)
    model = FisherkitLda().fit(X, y)
    assert model.transform(X).dtype == model.coef_.dtype == np.float32
    assert np.mean(model.predict(X) == SklearnLda().fit(X.astype(float), y).predict(X)) > 0.998


def test_parallel_grid_search_with_feature_names():
    X, y = datasets.load_wine(return_X_y=True, as_frame=True)
    pipeline = make_pipeline(StandardScaler(), FisherkitLda()).set_output(transform="pandas")
    grid = {"lineardiscriminantanalysis__shrinkage": [None, 0.5, "auto"]}
    search = GridSearchCV(pipeline, grid, n_jobs=2).fit(X, y)
    assert search.best_score_ > 0.95
    assert list(search.best_estimator_[-1].feature_names_in_) == list(X.columns)
    assert list(search.transform(X).columns) == [f"lineardiscriminantanalysis{i}" for i in (0, 1)]


@pytest.mark.parametrize(
    "options",
    [
        {"covariance_estimator": OAS()},
        {"solver": "qr"},
        {"n_components": 3},
        {"priors": [1, 0]},
        {"pca_dims": 0},
        {"tol": -1},
    ],
    ids=lambda options: next(iter(options)),
)
def test_invalid_parameter_is_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        FisherkitLda(**options).fit(*datasets.load_iris(return_X_y=True))


def test_deferred_solve_matches_immediate_solve():
    X, y = datasets.load_iris(return_X_y=True)
    model = FisherkitLda().partial_fit(X[:50], y[:50])
    assert not hasattr(model, "coef_")
    with pytest.raises(ValueError, match="at least two classes"):
        model.predict(X)
    model.partial_fit(X[50:], y[50:]).set_params(shrinkage=1.0)
    model.intercept_ = np.zeros(3)
    assert_allclose(model.decision_function(X), X @ SklearnLda().fit(X, y).coef_.T)


def test_lsqr_ignores_tol():
    X, y = datasets.load_wine(return_X_y=True)
    assert_allclose(
        *(
            estimator_class("lsqr", tol=0.7).fit(X, y).predict_proba(X)
            for estimator_class in (FisherkitLda, SklearnLda)
        ),
        atol=1e-7,
    )


def test_fit_rejects_float32_overflow():
    X, y = datasets.load_iris(return_X_y=True)
    with pytest.raises(ValueError, match="rescale"):
        FisherkitLda().fit((X * 1e-38).astype(np.float32), y)


def test_covariance_estimator_integer_weights(rng):
    X, y = datasets.load_wine(return_X_y=True)
    counts = np.where(y == 1, 0, rng.integers(0, 3, len(y)))
    model, sklearn_model = (
        estimator_class("eigen", covariance_estimator=OAS())
        for estimator_class in (FisherkitLda, SklearnLda)
    )
    assert_same_attributes(
        model.fit(X, y, counts), sklearn_model.fit(X.repeat(counts, 0), y.repeat(counts)), X
    )
    with pytest.raises(ValueError, match="requires integer weights"):
        model.fit(X, y, counts / 2)


def test_svd_with_shrinkage_and_lsqr_transform():
    """scikit-learn implements neither, so each is compared with an equivalent solver."""
    X, y = datasets.load_wine(return_X_y=True)
    assert_allclose(
        FisherkitLda("svd", "auto").fit(X, y).predict_proba(X),
        SklearnLda("lsqr", "auto").fit(X, y).predict_proba(X),
        atol=1e-7,
    )
    actual, expected = FisherkitLda("lsqr").fit_transform(X, y), SklearnLda().fit_transform(X, y)
    assert_rows_close(actual.T, expected.T, 1e-6, any_sign=True)
