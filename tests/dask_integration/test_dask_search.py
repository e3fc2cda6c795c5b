import dask
import dask.array as da
import dask.callbacks
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from distributed import wait
from numpy.testing import assert_array_equal

import fisherkit as fk
from embedding_cases import MODEL_NAMES, TRIAL_SCORERS, make_scorer, score_all_trials

GALLERY_CHUNKS = (3, 0, 120, 1, 40, 136)
PROBE_CHUNKS = (25, 0, 1, 14)


@pytest.fixture
def embeddings(rng):
    """A gallery and probes with 60 distinct rows, so that most scores tie across chunks."""
    X = rng.normal(size=(60, 6)).astype("f4")[rng.integers(0, 60, 340)]
    return X[:300], X[300:]


def assert_same_matches(actual, expected):
    for actual_array, expected_array in zip(actual, expected, strict=True):
        assert_array_equal(actual_array, expected_array, strict=True)


@pytest.mark.parametrize("name", [*TRIAL_SCORERS, *MODEL_NAMES])
def test_search_on_cluster_matches_brute_force(rng, embeddings, client, name):
    gallery, probes = embeddings
    scorer, score = make_scorer(name, rng, gallery)
    matrix = score_all_trials(score, gallery, probes).T
    order = np.argsort(matrix if "euclidean" in name else -matrix, axis=1, stable=True)[:, :12]
    expected = np.take_along_axis(matrix, order, 1), order
    chunked_gallery = da.from_array(gallery, (GALLERY_CHUNKS, (4, 2)))
    chunked_probes = da.from_array(probes, (PROBE_CHUNKS, 6))
    for operands in [
        (chunked_gallery, probes),
        (gallery, chunked_probes),
        (chunked_gallery, chunked_probes),
    ]:
        assert_same_matches(fk.search(*operands, 12, scorer=scorer), expected)


CONTAINERS = {
    "unknown chunk sizes": lambda X: (array := da.from_array(X, (17, 6)))[array[:, 0] < np.inf],
    "frame": lambda X: dd.from_pandas(pd.DataFrame(X), npartitions=3),
    "column of vectors": lambda X: dd.from_pandas(pd.Series(list(X)), npartitions=3),
    "xarray": lambda X: xr.DataArray(da.from_array(X, (17, 6))),
    "one chunk": da.from_array,
    "delayed": dask.delayed,
    "list": np.ndarray.tolist,
}


@pytest.mark.parametrize("container", CONTAINERS)
def test_search_containers(embeddings, container):
    gallery, probes = embeddings
    with dask.config.set({"dataframe.convert-string": False}):
        wrapped_gallery, wrapped_probes = map(CONTAINERS[container], embeddings)
        for k in (1, len(gallery)):
            expected = fk.search(gallery, probes, k)
            assert_same_matches(fk.search(wrapped_gallery, da.from_array(probes), k), expected)
            assert_same_matches(fk.search(da.from_array(gallery), wrapped_probes, k), expected)


def test_large_operand_in_memory_is_split(embeddings, monkeypatch):
    monkeypatch.setattr("fisherkit._dask.search.MAX_CHUNK_BYTES", 1000)
    gallery, probes = embeddings
    expected = fk.search(gallery, probes, 5)
    assert_same_matches(fk.search(gallery, da.from_array(probes, (30, 6)), 5), expected)
    assert_same_matches(fk.search(da.from_array(gallery, (200, 6)), probes, 5), expected)


def test_task_count_is_not_quadratic_in_small_chunks(embeddings):
    gallery = embeddings[0][:160]
    chunked = da.from_array(gallery, (1, 6))
    keys = []
    with dask.callbacks.Callback(pretask=lambda key, *_: keys.append(key)):
        assert_same_matches(fk.search(chunked, chunked, 3), fk.search(gallery, gallery, 3))
    assert sum("search_block_pair" in str(key) for key in keys) == 16**2


def test_gallery_stays_on_its_workers(client):
    workers = list(client.nthreads())
    blocks = [
        client.submit(
            lambda seed: np.random.default_rng(seed).normal(size=(4000 + 500 * seed, 64)),
            seed,
            workers=[workers[seed % 2]],
        )
        for seed in range(6)
    ]
    wait(blocks)
    gallery = da.concatenate(
        [da.from_delayed(block, (4000 + 500 * i, 64), float) for i, block in enumerate(blocks)]
    )
    probes = np.eye(3, 64)

    def count_sent_bytes():
        counts = client.run(lambda dask_worker: dask_worker.transfer_outgoing_bytes_total)
        return sum(counts.values())

    before = count_sent_bytes()
    actual = fk.search(gallery, probes, 4)
    assert count_sent_bytes() - before < gallery.nbytes / 100
    assert_same_matches(actual, fk.search(gallery.compute(), probes, 4))


def test_search_progress(embeddings, client, capsys):
    gallery, probes = embeddings
    actual = fk.search(da.from_array(gallery, (100, 6)), probes, 2, progress=True)
    assert_same_matches(actual, fk.search(gallery, probes, 2))
    assert "3/3" in capsys.readouterr().err


def test_search_without_probes(embeddings):
    gallery, probes = embeddings
    expected = fk.search(gallery, probes[:0], 2)
    assert_same_matches(fk.search(da.from_array(gallery), probes[:0], 2), expected)
    assert_same_matches(fk.search(gallery, da.from_array(probes[:0]), 2), expected)


def test_search_errors(embeddings):
    gallery, probes = embeddings
    chunked = da.from_array(gallery, (100, 6))
    with pytest.raises(ValueError, match="k is 301, but gallery has only 300 rows"):
        fk.search(chunked, probes, 301)
    with pytest.raises(ValueError, match="gallery has 6 columns, but probes has 5"):
        fk.search(chunked, probes[:, :5])
    with pytest.raises(MemoryError, match="search results"):
        fk.search(da.ones((10**7, 1)), da.ones((10**7, 1)), 10**7)
    frame = pd.DataFrame(gallery, columns=list("abcdef"))
    with pytest.raises(ValueError, match="same columns in different orders"):
        fk.search(dd.from_pandas(frame, 2), frame[list("bacdef")])
    with pytest.raises(ValueError, match="same columns in different orders"):
        fk.search(dd.from_pandas(frame[list("bacdef")], 2), probes, scorer=fk.AsNorm(frame))
    gallery[207, 1] = np.nan
    with pytest.raises(ValueError, match=r"gallery\[200:300\] has NaN at row 7, column 1"):
        fk.search(da.from_array(gallery, (100, 6)), probes)
