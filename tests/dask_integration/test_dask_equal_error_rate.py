import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import fisherkit as fk
import reference


def test_exact_within_four_passes(rng, tmp_path):
    for name, (negatives, positives) in reference.make_score_distributions(rng, 200_000).items():

        def count_passes(block, block_id, log_path=tmp_path / name):
            with log_path.open("a") as file:
                file.write("." * (block_id == (0,)))
            return block

        lazy_negatives = da.from_array(negatives, 45_000).map_blocks(
            count_passes, meta=negatives[:0]
        )
        assert fk.equal_error_rate(
            lazy_negatives, da.from_array(positives, 70_000)
        ) == fk.equal_error_rate(negatives, positives), name
        assert len((tmp_path / name).read_text()) <= 4, name


def test_unknown_and_empty_chunks(client, rng):
    y = np.sort(rng.random(100_000) < 0.1)
    x = (rng.normal(size=len(y)) + y).round(1)
    scores, labels = da.from_array(x, 23_000), da.from_array(y, 23_000)
    expected = fk.equal_error_rate(x[~y], x[y])
    assert fk.equal_error_rate(scores[labels == 0], scores[labels == 1]) == expected
    assert fk.equal_error_rate(scores[labels == 2], scores[labels == 1]) == (0, x[y].min())
    assert fk.equal_error_rate(scores[labels == 1], []) == (0, x[y].max() + 1)


@pytest.mark.parametrize(
    ("negatives", "expected"),
    [
        (np.float16([1, 2048, 3]), (0, 2050)),
        (np.float32([1, 2**30, 3]), (0, 2**30 + 128)),
        (np.array([1, 2**30, 3]), (0, 2**30 + 1)),
        (np.array([np.inf, 1, 2, np.inf]), (0.5, np.inf)),
        (np.array([]), (0, 0)),
    ],
)
def test_no_positives(negatives, expected):
    assert fk.equal_error_rate(da.from_array(negatives, 2), []) == expected


def test_error_index_with_empty_and_masked_chunks():
    x = da.from_array(np.where(np.arange(10) == 7, np.nan, np.arange(10)), 3)
    with pytest.raises(ValueError, match="high_vals has NaN at index 2"):
        fk.equal_error_rate(x[x < 5], x[~(x < 5)])
    masked = da.ma.masked_greater(da.arange(10, chunks=3), 8)
    with pytest.raises(ValueError, match="low_vals has a masked entry at index 9"):
        fk.equal_error_rate(masked, [1])
    for fit in (fk.compute_lda_transform, fk.LdaStatistics().update):
        with pytest.raises(ValueError, match="X has a masked entry at row 9"):
            fit(masked[:, None], np.arange(10) % 2)


def test_rejects_two_columns():
    frame = dd.from_pandas(pd.DataFrame(np.eye(2)), npartitions=2)
    with pytest.raises(ValueError, match="low_vals must be 1-D"):
        fk.equal_error_rate(frame, [1])


def test_ordered_categorical_chunks():
    grades = pd.Series(pd.Categorical([3, 3, 2, 1, 1], [3, 2, 1], ordered=True))
    negatives, positives = (
        dd.from_pandas(part, npartitions=2) for part in (grades[:3], grades[3:])
    )
    assert (
        fk.equal_error_rate(negatives, positives)
        == fk.equal_error_rate(negatives, grades[3:])
        == (0, 2)
    )
    with pytest.raises(ValueError, match="do not share one list"):
        fk.equal_error_rate(negatives, [1, 1])
