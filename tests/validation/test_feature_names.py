"""Every model and scorer rejects reordered named columns, and matches unnamed ones by position."""

import copy
import pickle

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from numpy.testing import assert_array_equal

import fisherkit as fk

LABELS = np.arange(40) % 4
X = np.random.default_rng(0).normal(size=(40, 3)) + 0.3 * LABELS[:, None]
FRAME = pd.DataFrame(X, columns=list("abc"))
REORDERED = FRAME[list("acb")]

CONTAINERS = {
    "pandas": lambda frame: frame,
    "polars": pl.from_pandas,
    "polars struct": lambda frame: pl.from_pandas(frame).to_struct(),
    "arrow": pa.table,
    "xarray": xr.DataArray,
    "xarray over dask": lambda frame: xr.DataArray(frame).chunk({"dim_0": 15}),
    "dask": lambda frame: dd.from_pandas(frame, npartitions=2),
    "delayed": dask.delayed,
    "list of series": lambda frame: [row for _, row in frame.iterrows()],
}
FIT_FUNCTIONS = {
    "lda": lambda X: fk.compute_lda_transform(X, LABELS),
    "plda": lambda X: fk.compute_plda(X, LABELS),
    "solve": lambda X: fk.LdaStatistics().update(X, LABELS).solve(),
    "solve_plda": lambda X: (
        fk.LdaStatistics().merge(fk.LdaStatistics().update(X, LABELS)).solve_plda()
    ),
    "calibration": lambda X: fk.calibrate(LABELS % 2, X),
    "as_norm": fk.AsNorm,
}
TWO_SET_CALLS = {
    "pairs": lambda a, b, **options: fk.Pairs(
        a[:20], LABELS[:20], test=b[20:], test_labels=LABELS[20:], **options
    ).auc(),
    "identification": lambda a, b, **options: fk.Identification(
        a[:20], LABELS[:20], b[20:], LABELS[20:], **options
    ).rank_rate(),
    "retrieval": lambda a, b, **options: (
        fk.evaluate_retrieval(
            a[:20], LABELS[:20], b[20:], LABELS[20:], **options
        ).mean_average_precision
    ),
    "search": fk.search,
}


def apply_model(model, rows):
    return model.apply(rows) if hasattr(model, "apply") else model.scores(rows, rows)


def assert_order_is_checked(model, convert=lambda frame: frame):
    np.testing.assert_allclose(apply_model(model, convert(FRAME)), apply_model(model, X), atol=1e-9)
    with pytest.raises(ValueError, match=r"different orders.* 'c' as column 1, not as column 2"):
        apply_model(model, convert(REORDERED))


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("fit", FIT_FUNCTIONS)
def test_model_rejects_reordered_columns(fit, container):
    convert = CONTAINERS[container]
    assert_order_is_checked(FIT_FUNCTIONS[fit](convert(FRAME)), convert)


@pytest.mark.parametrize("fit", FIT_FUNCTIONS)
def test_names_survive_pickle_and_copy(fit):
    model = FIT_FUNCTIONS[fit](FRAME)
    for duplicate in (pickle.loads(pickle.dumps(model)), copy.copy(model), copy.deepcopy(model)):
        assert_order_is_checked(duplicate)


@pytest.mark.parametrize(("fit", "field_count"), [("lda", 2), ("plda", 4), ("calibration", 2)])
def test_names_are_not_a_field(fit, field_count, tmp_path):
    model = FIT_FUNCTIONS[fit](FRAME)
    assert len(model) == len(model._asdict()) == field_count
    changes = {model._fields[1]: 2 * model[1]}
    for replaced in (model._replace(**changes), copy.replace(model, **changes)):
        assert_array_equal(replaced[1], 2 * model[1])
        assert_order_is_checked(replaced)

    np.savez(tmp_path / "model.npz", **model._asdict())
    with np.load(tmp_path / "model.npz") as arrays:
        rebuilt = type(model)(**arrays)
    assert_array_equal(apply_model(rebuilt, REORDERED), apply_model(model, REORDERED.to_numpy()))


@pytest.mark.parametrize("convert", [pd.Series, xr.DataArray, lambda row: dask.delayed(row)])
def test_apply_checks_index_of_one_sample(convert):
    transform = fk.compute_lda_transform(FRAME, LABELS)
    assert_array_equal(transform.apply(convert(FRAME.iloc[0])), transform.apply(X[0]))
    with pytest.raises(ValueError, match="different orders"):
        transform.apply(convert(REORDERED.iloc[0]))


def test_row_index_of_vector_column_is_not_feature_names():
    transform = fk.compute_lda_transform(FRAME, LABELS)
    column = pd.Series(list(X[:3]), index=list("cba"))
    assert_array_equal(transform.apply(column), transform.apply(X[:3]))


@pytest.mark.parametrize("fit", FIT_FUNCTIONS)
def test_shared_names_must_have_same_index(fit):
    model = FIT_FUNCTIONS[fit](FRAME)
    for names in ("xyz", "axc"):
        renamed = FRAME.set_axis(list(names), axis=1)
        assert_array_equal(apply_model(model, renamed), apply_model(model, FRAME))
    for names, message in [
        ("bcd", "'b' as column 0, not as column 1"),
        ("xab", "'a' as column 1, not as column 0"),
        ("aba", "'a' as column 2, not as column 0"),
    ]:
        with pytest.raises(ValueError, match=f"at different indices.* {message}"):
            apply_model(model, FRAME.set_axis(list(names), axis=1))


@pytest.mark.parametrize("call", TWO_SET_CALLS.values(), ids=TWO_SET_CALLS)
@pytest.mark.parametrize("names", ["abcd", range(4)], ids=["strings", "integers"])
def test_two_sets_reject_shifted_columns(call, names):
    frame = pd.DataFrame(np.c_[X, X[:, 0] ** 2], columns=list(names))
    with pytest.raises(ValueError, match="at different indices"):
        call(frame.iloc[:, :3], frame.iloc[:, 1:])


@pytest.mark.parametrize("call", TWO_SET_CALLS.values(), ids=TWO_SET_CALLS)
def test_two_sets_reject_reordered_columns(call):
    assert_array_equal(call(FRAME, FRAME), call(X, FRAME))
    with pytest.raises(ValueError, match="different orders"):
        call(FRAME, REORDERED)


@pytest.mark.parametrize(
    "make_scorer",
    [
        lambda plda: plda,
        lambda plda: fk.AsNorm(FRAME),
        lambda plda: fk.AsNorm(X, scorer=plda),
        lambda plda: fk.AsNorm(pd.DataFrame(X), scorer=plda),
    ],
)
def test_scorer_checks_each_argument(make_scorer):
    scorer = make_scorer(fk.compute_plda(FRAME, LABELS))
    for call in TWO_SET_CALLS.values():
        call(FRAME, FRAME, scorer=scorer)
        for arguments in [(REORDERED, X), (X, REORDERED), (REORDERED, REORDERED)]:
            with pytest.raises(ValueError, match="different orders"):
                call(*arguments, scorer=scorer)
    with pytest.raises(ValueError, match="different orders"):
        fk.pairwise_equal_error_rate(REORDERED, LABELS, scorer=scorer)


def test_plda_checks_cohort_and_enrollment_models():
    plda = fk.compute_plda(FRAME, LABELS)
    with pytest.raises(ValueError, match="cohort and the Plda's training data"):
        fk.AsNorm(REORDERED, scorer=plda)
    with pytest.raises(ValueError, match="enroll and the Plda's training data"):
        plda.scores(REORDERED, X, enroll_counts=2)
