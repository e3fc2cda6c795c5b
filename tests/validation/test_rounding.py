"""Distinct scores that tie in float64 raise, whatever their type and container."""

from decimal import Decimal
from fractions import Fraction

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import fisherkit as fk

LABELS = [0, 1, 1, 0]
# Each has four scores, of which the first two differ by `step` units in the last digit.
SCORE_FACTORIES = {
    "int64": lambda step: np.array([2**60, 2**60 + step, 0, 5]),
    "Int128": lambda step: pl.Series([2**60, 2**60 + step, 0, 5], dtype=pl.Int128),
    "UInt128": lambda step: pl.Series([2**99, 2**99 + step, 0, 5], dtype=pl.UInt128),
    "Python integers": lambda step: [2**70, 2**70 + step, 0, 5],
    "signed and unsigned": lambda step: [2**63, 2**63 + step, -1, 5],
    "integers and floats": lambda step: [2**53, 2**53 + step, 0.5, 5],
    "NumPy scalars": lambda step: [np.float64(2**53), np.int64(2**53 + step), 0, 5],
    "column of vectors": lambda step: pd.Series([[2**70], [2**70 + step], [0], [5]]),
    "Decimal": lambda step: make_decimals(step),
    "Arrow decimal": lambda step: pa.array(make_decimals(step)),
    "polars Decimal": lambda step: pl.Series(make_decimals(step), dtype=pl.Decimal(30, 20)),
    "Fraction": lambda step: [Fraction(1, 3), Fraction(10**30 + step, 3 * 10**30), 0, 0.25],
}
CALLS = {
    "from_labels": lambda scores: fk.Scores.from_labels(LABELS, scores).auc(),
    "Scores": lambda scores: fk.Scores(positives=scores[1:], negatives=scores[:1]).auc(),
    "equal_error_rate": lambda scores: fk.equal_error_rate(scores[:1], scores[1:]),
    "compute_roc_curve": lambda scores: fk.compute_roc_curve(scores, [0, 1]).tolist(),
    "report": lambda scores: fk.report(LABELS, scores).rows[0]["eer"],
    "calibrate": lambda scores: fk.calibrate(LABELS, scores).offset,
    "apply": lambda scores: fk.Calibration(np.ones(1), 0).apply(scores).tolist(),
}


def make_decimals(step):
    return [Decimal("0.1"), Decimal("0.1") + step * Decimal("1e-20"), Decimal(0), Decimal("0.05")]


@pytest.mark.parametrize("make_scores", SCORE_FACTORIES.values(), ids=SCORE_FACTORIES)
@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_rounding_ties_are_rejected(call, make_scores):
    with pytest.raises(ValueError, match="equal after rounding to float64"):
        call(make_scores(1))


@pytest.mark.parametrize("make_scores", SCORE_FACTORIES.values(), ids=SCORE_FACTORIES)
def test_equal_scores_tie(make_scores):
    assert fk.Scores.from_labels(LABELS, make_scores(0)).auc() == 1.5 / 4


@pytest.mark.parametrize(
    "make_table",
    [
        lambda column: pd.DataFrame({"quality": 0.5, "score": column}),
        lambda column: pl.DataFrame({"quality": 0.5, "score": column}),
        lambda column: [[0.5, score] for score in column],
        lambda column: np.column_stack([[1, 1], column]),
    ],
)
def test_calibration_checks_each_column(make_table):
    calibration = fk.Calibration(np.array([0.0, 1]), 0)
    assert calibration.apply(make_table([2**60, 2**61 + 1])).tolist() == [2**60, 2**61]
    with pytest.raises(ValueError, match="column 1 of y_score holds"):
        calibration.apply(make_table([2**60, 2**60 + 1]))


@pytest.mark.parametrize("dtype", [np.int64, object])
def test_dask_scores_are_compared_across_chunks(dtype):
    def split_scores(*scores):
        return da.from_array(np.array(scores, dtype), chunks=1)

    for low, high in [
        (split_scores(2**53, 2**53 + 1), split_scores(0)),
        (split_scores(2**53), split_scores(0, 2**53 + 1)),
        (np.array([2.0**53]), split_scores(2**53 + 1)),
    ]:
        with pytest.raises(ValueError, match="equal after rounding to float64"):
            fk.equal_error_rate(low, high)
    assert fk.equal_error_rate(split_scores(0, 2**60 + 1), split_scores(2**61)) == (0, 2**61)


def test_dask_result_is_exact_or_raises(rng):
    """Each score is its own chunk. Ranks give the result of exact comparisons."""
    outcomes = set()
    for _ in range(25):
        scores = 2**53 + rng.choice(14, 6, replace=False)
        ranks = scores.argsort().argsort()
        expected = fk.equal_error_rate(ranks[:3], ranks[3:]).error
        try:
            actual = fk.equal_error_rate(*(da.from_array(half, 1) for half in np.split(scores, 2)))
        except ValueError:
            outcomes.add("raised")
        else:
            assert actual.error == expected
            outcomes.add("returned")
    assert outcomes == {"raised", "returned"}
