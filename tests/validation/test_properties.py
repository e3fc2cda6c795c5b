"""Property tests: any dtype, layout, size and magnitude gives a correct result or a valid error."""

import re
from contextlib import contextmanager

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from numpy.testing import assert_allclose, assert_array_equal

import fisherkit as fk
import reference
from fisherkit.sklearn import LinearDiscriminantAnalysis

many_examples = settings(max_examples=300)
dtypes = st.one_of(
    hnp.floating_dtypes(), hnp.integer_dtypes(), hnp.unsigned_integer_dtypes(), hnp.boolean_dtypes()
)


@st.composite
def arrays(draw, shape):
    array = draw(hnp.arrays(dtypes, shape, fill=draw(st.sampled_from([None, st.nothing()]))))
    return draw(st.sampled_from([array, np.asfortranarray(array), array.repeat(2, 0)[::-2]]))


@st.composite
def labeled_arrays(draw):
    X = draw(arrays(st.tuples(st.integers(0, 14), st.integers(0, 5))))
    return X, draw(hnp.arrays(np.int8, len(X), elements=st.integers(0, 3), fill=st.nothing()))


vectors = arrays(st.integers(0, 12))
weights = st.sampled_from([0, 1, 2.5, 1e-300, 1e-30, 1e30, 1e300])


@contextmanager
def expect_errors(required, *, allowed=None):
    """Check the error, given maps from a message pattern to whether its cause applies.

    An error must match a cause that applies. A cause in ``required`` must raise one.
    """
    causes = [cause for cause, applies in (*required.items(), *(allowed or {}).items()) if applies]
    try:
        with np.errstate(all="ignore"):
            yield
    except ValueError as error:
        if not any(re.search(cause, str(error)) for cause in causes):
            raise
    else:
        assert not any(required.values()), f"accepted despite {causes}"


def is_extreme(values, limit):
    magnitudes = abs(np.asarray(values, np.float64))
    return ((magnitudes > limit) | ((magnitudes > 0) & (magnitudes < 1 / limit))).any()


def has_wide_range(rows):
    """Return whether a column's largest magnitude exceeds a million times its smallest step."""
    with np.errstate(all="ignore"):
        steps = np.diff(np.sort(rows, axis=0), axis=0)
    return ((steps > 0) & (abs(rows).max(0, initial=0) / 1e6 > steps)).any()


def find_matrix_errors(X):
    return {"NaN at": has_nan(X), "infinity at": np.isinf(X).any(), "one column": X.shape[1] == 0}


def has_nan(*arrays):
    return any(np.isnan(array).any() for array in arrays)


def are_labels_and_scores(labels, scores):
    return (
        len(labels) == len(scores)
        and set(labels.tolist()) == {0, 1}
        and (labels.dtype.kind == "b" or (labels.dtype.kind in "iu" and len(labels) >= 10))
        and any(np.isfinite(score) and score % 1 for score in scores.tolist())
    )


def has_rounding_ties(*arrays):
    values = {value for array in arrays for value in array[~np.isnan(array)].tolist()}
    return len(set(map(float, values))) < len(values)


@many_examples
@given(vectors, vectors)
@example(np.uint64([2**64 - 1, 2**64 - 2]), np.int16([-80, 399]))
@example(np.uint64([2**64 - 1, 2**64 - 2]), np.int16([]))
@example(np.int64([2**60 + 1]), np.float32([2**60]))
@example(np.int64([2**60 + 1, 2**60]), np.float32([np.nan]))
def test_rates_and_curves(low, high):
    if has_rounding_ties(low, high):
        with expect_errors({"equal after rounding": True, "NaN at index": has_nan(low, high)}):
            fk.equal_error_rate(low, high)
        return
    if are_labels_and_scores(low, high) or are_labels_and_scores(high, low):
        with pytest.raises(ValueError, match="from_labels"):
            fk.equal_error_rate(low, high)
        return
    if has_nan(low, high):
        with pytest.raises(ValueError, match="NaN at index"):
            fk.equal_error_rate(low, high)
        return
    error, threshold = fk.equal_error_rate(low, high)
    low64, high64 = low.astype(np.float64), high.astype(np.float64)
    if not (low.size and high.size):
        assert (high64 >= threshold).all()
        assert error * low.size == pytest.approx(np.sum(low64 >= threshold))
        return
    assert (error, threshold) == reference.compute_equal_error_rate(low64, high64)
    assert_array_equal(
        fk.compute_roc_curve(high, low).tolist(), reference.compute_roc_curve(high64, low64)
    )


@many_examples
@given(vectors, st.data())
def test_metrics(x, data):
    y = np.arange(len(x)) % 2 == 0
    w = data.draw(st.none() | hnp.arrays(float, len(x), elements=weights))
    weighted_labels = y if w is None else y[w > 0]
    required = {"NaN at index": has_nan(x), "only one class": len(set(weighted_labels)) < 2}
    with expect_errors(required, allowed={"rescale": w is not None and is_extreme(w, 1e90)}):
        scores = fk.Scores.from_labels(y, x, sample_weight=w)
        w, x = np.ones(len(x)) if w is None else w, x.astype(np.float64)
        comparisons = (x[y, None] > x[~y]) + (x[y, None] == x[~y]) / 2
        assert scores.auc() == pytest.approx(
            w[y] / w[y].sum() @ comparisons @ (w[~y] / w[~y].sum())
        )
        errors = [scores.equal_error_rate(m) for m in ("threshold", "interpolated", "rocch")]
        rates = [
            scores.auc(0.1),
            scores.average_precision(),
            scores.min_dcf().cost,
            scores.min_cllr(),
        ]
        assert all(0 <= rate <= 1 + 1e-12 for rate in [*rates, *(e.error for e in errors)])
        interval = 0.0
        if min(scores.counts) >= 5:
            interval = scores.confidence_interval(fk.Scores.auc, level=0.5, resamples=3)
        assert not has_nan(errors, scores.summary(), scores.act_dcf(), scores.at_fnr(0.3), interval)
        curve = scores.roc_curve(4)
        assert curve[-1].true_positive_rate == curve[-1].false_positive_rate == 1


def expect_lda_errors(X, y, w=None):
    row_mask = np.ones(len(X), bool) if w is None else w > 0
    rows, labels = X[row_mask].astype(np.float64), y[row_mask]
    required = find_matrix_errors(rows) | {
        "two classes": len(set(labels)) < 2,
        "no variation": all((rows[labels == k] == rows[labels == k][0]).all() for k in set(labels)),
    }
    # The limits leave a margin for differences, and a float32 transform has a smaller range.
    limit = 1e15 if X.dtype.itemsize == 4 and X.dtype.kind == "f" else 1e50
    has_extreme_values = is_extreme(rows, limit) or (w is not None and is_extreme(w, 1e20))
    return expect_errors(
        required,
        allowed=find_matrix_errors(X)
        | {"rescale|no variation": has_extreme_values}
        | {"float64 cannot (resolve|represent)": has_wide_range(rows)}
        | {"contains the integer": X.dtype.kind in "iu" and abs(rows).max(initial=0) >= 2**53}
        | {"minimum of 1": X.size == 0},
    )


@many_examples
@given(
    labeled_arrays(),
    st.integers(1, 3),
    st.integers(0, 3),
    st.sampled_from([None, 0.5, "auto"]),
    st.data(),
)
def test_lda(sample, lda_dims, extra_pca_dims, shrinkage, data):
    X, y = sample
    w = data.draw(st.none() | hnp.arrays(float, len(X), elements=weights))
    fits = [
        lambda: fk.compute_lda_transform(
            X, y, lda_dims, extra_pca_dims, sample_weight=w, shrinkage=shrinkage
        ),
        lambda: (
            fk.LdaStatistics().update(X, y, w).solve(lda_dims, extra_pca_dims, shrinkage=shrinkage)
        ),
    ]
    for fit in fits:
        with expect_lda_errors(X, y, w):
            Z, M = transform = fit()
            row_mask = np.ones(len(X), bool) if w is None else w > 0
            assert Z.shape == (min(lda_dims, len(set(y[row_mask])) - 1, X.shape[1]), X.shape[1])
            assert np.isfinite(Z).all()
            assert np.isfinite(M).all()
            assert Z[0].any()
            rows = X[row_mask].astype(np.float64)
            relative_weights = np.ones(len(rows)) if w is None else w[row_mask] / w.max()
            mean_projection = relative_weights @ transform.apply(rows) / relative_weights.sum()
            assert (abs(mean_projection) <= 1e-5 * (abs(Z) @ abs(rows).max(0)) + 1e-37).all()


@many_examples
@given(labeled_arrays(), st.sampled_from([None, 0.5, "auto"]))
def test_estimator(sample, shrinkage):
    with expect_lda_errors(*sample):
        model = LinearDiscriminantAnalysis(shrinkage=shrinkage).fit(*sample)
        assert np.isfinite(model.coef_).all()
        assert np.isfinite(model.intercept_).all()
        assert_allclose(model.predict_proba(sample[0]).sum(1), 1, rtol=1e-5)
        assert np.isfinite(model.transform(sample[0])).all()


@many_examples
@given(labeled_arrays())
def test_cosines(sample):
    X, y = sample
    i, j = np.triu_indices(len(X), 1)
    is_positive = y[i] == y[j]
    required = find_matrix_errors(X) | {
        "zero norm": not X.any(1).all(),
        "no pair is": len(set(is_positive)) < 2,
    }
    with expect_errors(required | {"no rows": len(X) == 0}):
        scores = fk.cosine_scores(X, X, i, j)
        error, threshold = fk.pairwise_equal_error_rate(X, y)
        unit_rows = X.astype(np.float64) / abs(X.astype(np.float64)).max(1, keepdims=True)
        unit_rows /= np.linalg.norm(unit_rows, axis=1, keepdims=True)
        assert_allclose(scores, np.sum(unit_rows[i] * unit_rows[j], 1), atol=1e-6)
        maybe_accepted, surely_accepted = scores >= threshold - 1e-6, scores >= threshold + 1e-6
        min_error = max(
            np.mean(~maybe_accepted[is_positive]), np.mean(surely_accepted[~is_positive])
        )
        assert (
            min_error - 1e-12
            <= error
            <= max(np.mean(~surely_accepted[is_positive]), np.mean(maybe_accepted[~is_positive]))
            + 1e-12
        )
