"""Stored pickles of formats 1 and 2 load, and new pickles refer only to public names."""

import copy
import inspect
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

import fisherkit as fk
from fisherkit.sklearn import LinearDiscriminantAnalysis
from reference import EXAMPLE_ROWS

# The rows 0 and 2 in class "a", and 4 and 6 in class "b".
STATISTICS_STATE = {
    "format": 1,
    "labels": ["a", "b"],
    "statistics": (np.array([2.0, 2]), np.array([[1.0], [5]]), np.array([[4.0]]), 4, False),
}

# The fixture holds an instance of each class, a matrix X, and what 0.2.0 returned for these calls.
RELEASE_0_2_0_CALLS = {
    "Accuracy": lambda result, X: tuple(result),
    "AsNorm": lambda model, X: model.scores(X[:4], X[4:8]),
    "Calibration": lambda model, X: model.apply(X[:, :2]),
    "ClassMeans": lambda result, X: np.column_stack(result),
    "Comparison": lambda result, X: np.hstack(result),
    "DetectionCost": lambda result, X: tuple(result),
    "EqualErrorRate": lambda result, X: tuple(result),
    "Identification": lambda result, X: [*result.rank_rate([1, 2]), *result.at_fpir(0.5)],
    "Interval": lambda result, X: tuple(result),
    "LdaStatistics": lambda statistics, X: statistics.update(X, np.arange(36) % 4).solve().Z,
    "LdaTransform": lambda model, X: model.apply(X),
    "LinearDiscriminantAnalysis": lambda model, X: model.partial_fit(
        X, np.arange(36) % 4
    ).decision_function(X),
    "OperatingPoint": lambda result, X: tuple(result),
    "Plda": lambda model, X: model.scores(X[:4], X[4:8]),
    "Report": lambda report, X: [
        [row["positives"], row["eer"], row["min_dcf"]] for row in report.rows
    ],
    "ScoredTrials": lambda trials, X: np.column_stack(
        [
            trials.y_true,
            trials.y_score,
            *(np.unique(column, return_inverse=True)[1] for column in trials.columns.values()),
        ]
    ),
    "Scores": lambda scores, X: [scores.auc(), *scores.equal_error_rate()],
    "Summary": lambda result, X: [*result, result.p_target, result.distances],
}


def restore_instance(cls, state):
    instance = cls.__new__(cls)
    instance.__setstate__(state)
    return instance


def test_format_1_statistics():
    statistics = restore_instance(fk.LdaStatistics, STATISTICS_STATE).update([[8]], ["b"])
    Z, M = statistics.solve()
    assert_allclose([Z[0, 0], M[0]], np.array([1, 4]) / np.sqrt(10))


def test_format_1_weighted_scores():
    state = {
        "format": 1,
        "positives": 2,
        "scores": np.array([1.0, 3, 0, 2]),
        "weights": np.array([1.0, 3, 1, 1]),
        "groups": np.int32([0, 1, 0, 1]),
    }
    assert restore_instance(fk.Scores, state).auc() == 7 / 8


def test_format_1_estimator():
    parameters = {
        **dict.fromkeys(["shrinkage", "priors", "n_components", "covariance_estimator"]),
        **{"solver": "svd", "store_covariance": False, "tol": 1e-4, "pca_dims": None},
    }
    common_attributes = parameters | {"n_features_in_": 1, "classes_": np.array(["a", "b"])}
    fitted_attributes = {
        "coef_": np.array([[4.0]]),
        "intercept_": np.array([-12.0]),
        "_projection": (np.array([[1.0]]), np.array([3.0])),
        "_n_features_out": 1,
    }
    for extra_attributes in (
        fitted_attributes,
        {"_pending": parameters, "_declared_classes": None},
    ):
        attributes = (
            common_attributes
            | extra_attributes
            | {"_statistics": restore_instance(fk.LdaStatistics, STATISTICS_STATE)}
        )
        model = restore_instance(
            LinearDiscriminantAnalysis, {"format": 1, "attributes": attributes}
        )
        assert_allclose(model.transform([[5]]), [[2]])
        assert list(model.predict([[2.9], [3.1]])) == ["a", "b"]
        assert_allclose(model.partial_fit([[8]], ["b"]).means_, [[1], [6]])


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_release_0_1_0_estimators():
    """The fixture has each solver with "auto", fitted or with buffered batches, and its results."""
    rows, labels, models = pickle.loads(
        (Path(__file__).parent / "data/estimators-0.1.0.pickle").read_bytes()
    )
    for model, projections, decisions in models:
        assert model.shrinkage == "oas"
        assert_allclose(model.transform(rows), projections, atol=1e-9)
        assert_allclose(model.decision_function(rows), decisions, atol=1e-9)
        assert not hasattr(model, "_projection")
        expected = clone(model).fit(np.vstack([rows, rows]), labels * 2).predict_proba(rows)
        assert_allclose(model.partial_fit(rows, labels).predict_proba(rows), expected, atol=1e-9)


@pytest.mark.parametrize(
    "instance",
    [
        fk.LdaStatistics(),
        fk.Scores(positives=[1], negatives=[0]),
        LinearDiscriminantAnalysis(),
        fk.LdaTransform(np.eye(1), np.zeros(1)),
        fk.AsNorm(np.eye(2)),
    ],
    ids=lambda instance: type(instance).__name__,
)
def test_newer_format_is_rejected(instance):
    state = instance.__getstate__()
    with pytest.raises(ValueError, match="newer fisherkit"):
        copy.copy(instance).__setstate__(state | {"format": state["format"] + 1})


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_release_0_1_0_objects():
    loaded = pickle.loads((Path(__file__).parent / "data/release-0.1.0.pickle").read_bytes())
    rows, labels = np.array(EXAMPLE_ROWS), list("aaabbbccc")
    scores, transform = loaded["scores"], fk.compute_lda_transform(rows, labels)
    results = scores.equal_error_rate(), scores.min_dcf(), scores.at_fpr(0.3), scores.summary()
    for actual, expected in zip(loaded["results"], [*results, fk.Interval(0.25, 0.5)], strict=True):
        assert type(actual) is type(expected)
        assert_allclose(actual, expected)
    assert loaded["grouped"].auc() == 7 / 8
    assert_allclose(loaded["transform"].apply(rows), transform.apply(rows), atol=1e-12)
    assert_allclose(loaded["statistics"].update(rows[5:], labels[5:]).solve().Z, transform.Z)
    assert_allclose(loaded["empty"].update(rows, labels).solve().Z, transform.Z)
    expected = LinearDiscriminantAnalysis().fit(rows, labels).decision_function(rows)
    for model in (loaded["fitted"], loaded["streamed"].partial_fit(rows[5:], labels[5:])):
        assert_allclose(model.decision_function(rows), expected)


@pytest.fixture(scope="module")
def release_0_2_0():
    return pickle.loads((Path(__file__).parent / "data/release-0.2.0.pickle").read_bytes())


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("name", RELEASE_0_2_0_CALLS)
def test_release_0_2_0_objects(name, release_0_2_0):
    loaded = pickle.loads(release_0_2_0["objects"][name])
    for instance in (loaded, pickle.loads(pickle.dumps(loaded))):
        assert type(instance).__name__ == name
        assert repr(instance) == repr(loaded)
        actual = RELEASE_0_2_0_CALLS[name](copy.deepcopy(instance), release_0_2_0["X"])
        assert_allclose(actual, release_0_2_0["expected"][name], atol=1e-9)


def test_format_2_has_feature_names_only_in_statistics(release_0_2_0):
    """All were fitted on a frame with the columns a, b and c."""
    X = release_0_2_0["X"]
    frame = pd.DataFrame(X, columns=list("cba"))
    transform, plda, as_norm, statistics = (
        pickle.loads(release_0_2_0["objects"][name])
        for name in ("LdaTransform", "Plda", "AsNorm", "LdaStatistics")
    )
    assert_allclose(transform._replace().apply(frame), transform.apply(X))
    for scorer in (plda, as_norm):
        assert_allclose(scorer.scores(frame, frame), scorer.scores(X, X))
    with pytest.raises(ValueError, match="different orders"):
        statistics.solve().apply(frame)


@pytest.mark.parametrize("protocol", range(2, pickle.HIGHEST_PROTOCOL + 1))
def test_pickles_omit_private_modules(protocol):
    scores = fk.Scores(positives=[1, 3], negatives=[0, 2])
    statistics = fk.LdaStatistics().update(EXAMPLE_ROWS, list("aaabbbccc"))
    for instance in (scores, scores.summary(), scores.at_fpr(0), statistics, statistics.solve()):
        serialized = pickle.dumps(instance, protocol)
        assert b"fisherkit._" not in serialized
        for duplicate in (pickle.loads(serialized), copy.copy(instance), copy.deepcopy(instance)):
            assert (type(duplicate), repr(duplicate)) == (type(instance), repr(instance))


class NamedScores(fk.Scores):
    __slots__ = ()


def test_copy_preserves_subclass():
    assert type(copy.copy(NamedScores(positives=[1], negatives=[0]))) is NamedScores


@pytest.mark.parametrize("name", [n for n in fk.__all__ if isinstance(getattr(fk, n), type)])
def test_inspect_finds_class_source(name):
    assert f"class {name}" in inspect.getsource(getattr(fk, name))
