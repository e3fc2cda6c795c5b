"""Results that refer to rows by position require a fixed row order of Dask arguments."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fisherkit as fk

FEATURES = ["a", "b"]
EMBEDDINGS = np.random.default_rng(1).normal(size=(60, 2))
PLDA = fk.Plda(np.zeros(2), np.eye(2), np.ones(2))

MATRIX_CALLS = {
    "cosine": fk.cosine_scores,
    "euclidean": fk.euclidean_distances,
    "plda": PLDA.scores,
    "enroll_counts": lambda enroll, test: PLDA.scores(enroll, test, enroll_counts=2),
    "as_norm": fk.AsNorm(EMBEDDINGS, 10).scores,
}


@pytest.fixture
def frame():
    return dd.from_pandas(pd.DataFrame(EMBEDDINGS, columns=FEATURES).assign(id=range(60)), 4)


@pytest.fixture
def merged_frame(frame):
    counts = pd.DataFrame({"id": range(60), "sample_count": np.arange(60) % 3 + 1})
    return frame.merge(dd.from_pandas(counts[::-1], 3, sort=False), on="id")


def test_search_rejects_reordered_frame(merged_frame):
    for rows in (merged_frame[FEATURES], merged_frame[FEATURES].values):
        with pytest.raises(ValueError, match="gallery comes from a Dask shuffle, sort or join"):
            fk.search(rows, EMBEDDINGS)
        with pytest.raises(ValueError, match="probes comes from a Dask shuffle, sort or join"):
            fk.search(EMBEDDINGS, rows)


@pytest.mark.parametrize("name", MATRIX_CALLS)
def test_score_matrix_rejects_reordered_frame(merged_frame, name):
    with pytest.raises(ValueError, match="enroll comes from a Dask shuffle, sort or join"):
        MATRIX_CALLS[name](merged_frame[FEATURES], merged_frame[FEATURES])
    with pytest.raises(ValueError, match="test comes from a Dask shuffle, sort or join"):
        MATRIX_CALLS[name](EMBEDDINGS, merged_frame[FEATURES])


def test_enroll_counts_with_reordered_frame(merged_frame):
    def compute_scores(frame):
        return PLDA.scores(frame[FEATURES], EMBEDDINGS, enroll_counts=frame.sample_count)

    with pytest.raises(ValueError, match="enroll comes from a Dask shuffle, sort or join"):
        compute_scores(merged_frame)
    persisted = merged_frame.persist()
    assert_allclose(compute_scores(persisted), compute_scores(persisted.compute()))


def test_fixed_row_order_is_accepted(frame, merged_frame):
    for source in (frame, merged_frame.persist()):
        ids = source.id.compute().to_numpy()
        indices = fk.search(source[FEATURES], EMBEDDINGS, scorer="euclidean")[1]
        assert_array_equal(ids[indices[:, 0]], np.arange(60))
        assert_array_equal(
            fk.search(EMBEDDINGS, source[FEATURES], scorer="euclidean")[1][:, 0], ids
        )
        assert_allclose(fk.cosine_scores(source[FEATURES], source[FEATURES] * 2).diagonal(), 1)
