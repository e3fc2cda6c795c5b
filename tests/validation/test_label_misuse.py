"""``(y_true, y_score)`` raises in the calls that take the scores of two classes."""

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

import fisherkit as fk

LABELS = np.repeat([0, 1], 5)
SCORES = np.append(np.arange(9.0), 0.5)  # the only fraction is in the last chunk
CONTAINERS = {
    "numpy": np.asarray,
    "list": np.ndarray.tolist,
    "objects": lambda vector: pd.Series(vector.tolist(), dtype=object),
    "polars": pl.Series,
    "dask": lambda vector: da.from_array(vector, chunks=5),
}

pytestmark = [
    pytest.mark.parametrize("function", [fk.equal_error_rate, fk.compute_roc_curve]),
    pytest.mark.parametrize("convert", CONTAINERS.values(), ids=CONTAINERS),
]


@pytest.mark.parametrize(
    ("labels", "scores"),
    [(LABELS, SCORES), (np.uint8(LABELS), np.float32(SCORES)), (LABELS[4:6] > 0, SCORES[-2:])],
)
def test_labels_are_rejected_in_either_position(function, convert, labels, scores):
    for first, second in [(labels, scores), (scores, labels)]:
        with pytest.raises(ValueError, match=r"Scores\.from_labels"):
            function(convert(first), convert(second))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        pytest.param(LABELS[1:], SCORES[1:], id="nine integers"),
        pytest.param(LABELS, SCORES[1:], id="different lengths"),
        pytest.param(LABELS, np.append(SCORES[:-1], np.inf), id="no fraction"),
        pytest.param(LABELS.astype(float), SCORES, id="floats"),
        pytest.param(np.ones(10, bool), SCORES, id="one value"),
        pytest.param(np.arange(10) % 3, SCORES, id="three values"),
        pytest.param(2 * LABELS - 1, SCORES, id="signs"),
    ],
)
def test_scores_that_resemble_labels_are_accepted(function, convert, first, second):
    expected = function(first.astype(float), second)
    assert_array_equal(function(convert(first), convert(second)), expected)
