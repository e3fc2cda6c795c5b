"""8- and 16-bit scores are counted. The reference is the sort of the same scores as float32."""

import pickle

import numpy as np
import pytest

import fisherkit as fk
from memory_measurement import PRELUDE
from reference import run_python

METHODS = ["threshold", "interpolated", "rocch", "midpoint", "kaldi", "asvspoof"]
DTYPES = ["?", "i1", "u1", "i2", "u2", ">i2", "f2", ">f2", "bfloat16"]


@pytest.fixture
def dtype(request, import_optional):
    return import_optional("ml_dtypes").bfloat16 if request.param == "bfloat16" else request.param


def make_trials(rng, dtype):
    """Return just enough trials to be counted, at a length that is not a multiple of 4."""
    dtype = np.dtype(dtype)
    y = rng.random(3 + (1 << (15 if dtype.itemsize == 1 else 19))) < 0.2
    x = rng.standard_normal(len(y), np.float32) + y
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        x = np.interp(x, [-3, 4], [limits.min, limits.max])
    elif dtype.kind == "b":
        x = x > 0.5
    else:
        x[:4] = -0.0, 0.0, np.inf, -np.inf
        y[:4] = True, True, True, False
    return y, x.astype(dtype)


def assert_same_metrics(actual, expected):
    assert len(pickle.dumps(actual)) != len(pickle.dumps(expected))  # only one was counted
    assert actual.counts == expected.counts
    for method in METHODS:
        assert actual.equal_error_rate(method) == expected.equal_error_rate(method)
    assert actual.summary() == pytest.approx(expected.summary(), rel=1e-12)
    assert (actual.min_dcf(0.3), actual.act_dcf()) == (expected.min_dcf(0.3), expected.act_dcf())
    for name in ("at_fpr", "at_fnr", "at_threshold"):
        arguments = [0, 1e-3, 0.3, 1]
        np.testing.assert_array_equal(*(getattr(s, name)(arguments) for s in (actual, expected)))
    for name in ("roc_curve", "precision_recall_curve"):
        for max_points in (None, 50):
            first, second = (getattr(s, name)(max_points).tobytes() for s in (actual, expected))
            assert first == second


@pytest.mark.parametrize("dtype", DTYPES, indirect=True)
def test_matches_sorted_scores(rng, dtype):
    y, x = make_trials(rng, dtype)
    expected = fk.Scores.from_labels(y, x.astype(np.float32))
    assert_same_metrics(fk.Scores.from_labels(y[::-1], x[::-1]), expected)
    distances = fk.Scores(positives=x[~y], negatives=x[y], distances=True)
    assert_same_metrics(distances, fk.Scores.from_labels(~y, x.astype("f4"), distances=True))
    assert fk.equal_error_rate(x[~y], x[y]) == expected.equal_error_rate()
    curve = fk.compute_roc_curve(expected.positives, expected.negatives)
    assert fk.compute_roc_curve(x[y], x[~y]).tobytes() == curve.tobytes()


def test_several_threads(rng, threads):
    y, x = (np.tile(column, 100) for column in make_trials(rng, "i1"))
    scores = fk.Scores.from_labels(y, x)
    np.testing.assert_array_equal(scores.positives, np.sort(x[y], kind="stable"))
    np.testing.assert_array_equal(scores.negatives, np.sort(x[~y], kind="stable"))


def test_classes_of_different_dtypes(rng):
    y, x = make_trials(rng, "f2")
    positives, negatives = np.clip(x[y], -9, 9).astype(np.int8), x[~y]
    expected = fk.Scores(positives=positives.astype("f4"), negatives=negatives)
    assert_same_metrics(fk.Scores(positives=positives, negatives=negatives), expected)


@pytest.mark.parametrize("library", ["torch", "jax.numpy"])
def test_bfloat16_tensors(rng, import_optional, library):
    module = import_optional(library)
    y, x = make_trials(rng, import_optional("ml_dtypes").bfloat16)
    x = x.astype(np.float32)
    scores, positives, negatives = (
        module.asarray(values, dtype=module.bfloat16) for values in (x, x[y], x[~y])
    )
    expected = fk.Scores.from_labels(y, x)
    assert_same_metrics(fk.Scores.from_labels(y, scores), expected)
    assert fk.equal_error_rate(negatives, positives) == expected.equal_error_rate()


@pytest.mark.parametrize("distances", [False, True])
def test_pickles_resamples_and_reports(rng, distances):
    y, x = make_trials(rng, "u1")
    expected = fk.Scores.from_labels(y, x.astype(np.float32), distances=distances)
    scores = fk.Scores.from_labels(y, x, distances=distances)
    np.testing.assert_array_equal(scores.negatives, expected.negatives)
    assert len(pickle.dumps(scores)) < 10_000
    restored = pickle.loads(pickle.dumps(scores))
    assert_same_metrics(restored, expected)
    first, second = (
        s.confidence_interval(fk.Scores.auc, resamples=39) for s in (restored, expected)
    )
    assert first == second
    by, weights = np.where(y, -1, np.arange(len(y)) % 90), np.arange(len(y)) % 3
    for options in ({}, {"by": by}, {"sample_weight": weights}):
        first, second = (
            fk.report(y, values, distances=distances, **options).rows for values in (x, 1.0 * x)
        )
        assert first == second


@pytest.mark.parametrize("dtype", ["f2", "bfloat16"], indirect=True)
def test_invalid_input(rng, dtype):
    y, x = make_trials(rng, dtype)
    with pytest.raises(ValueError, match="only one class"):
        fk.Scores.from_labels(np.ones_like(y), x)
    with pytest.raises(ValueError, match="negatives is empty"):
        fk.Scores(positives=x, negatives=x[:0])
    with pytest.raises(ValueError, match="only the labels 0 and 1"):
        fk.compute_roc_curve(y, x)
    x[77] = np.nan
    with pytest.raises(ValueError, match="y_score has NaN at index 77"):
        fk.Scores.from_labels(y, x)
    with pytest.raises(ValueError, match="high_vals has NaN at index 77"):
        fk.equal_error_rate(x[:50], x)


@pytest.mark.linux
def test_memory_is_independent_of_size(import_optional):
    import_optional("ml_dtypes")
    code = """
import ml_dtypes
y, bits = np.resize([True, False, False], 10**7), rng.integers(0, 9000, 10**7, np.uint16)
for x in bits.astype(np.int8), bits.view(np.float16), bits.view(ml_dtypes.bfloat16):
    print(measure_peak_megabytes(lambda: fk.Scores.from_labels(y, x, distances=True).summary()))
    print(measure_peak_megabytes(lambda: fk.Scores(positives=x[::2], negatives=x[1::2]).auc()))
    print(measure_peak_megabytes(lambda: fk.equal_error_rate(x[::2], x[1::2])))
"""
    assert max(map(float, run_python(PRELUDE + code).split())) < 10  # a float32 copy takes 40
