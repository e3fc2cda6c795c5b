import os
import pickle
import time

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import fisherkit as fk
from fisherkit._dask.row_chunks import RowChunks
from reference import assert_rows_close, compute_scatters, make_labeled_data


@pytest.mark.parametrize("chunks", [(700, 20), (333, 7), ((0, 1, 0, 2999), (20,))], ids=str)
def test_lda_accepts_any_chunks(rng, chunks):
    X, y = make_labeled_data(rng, 3000, 20, 30)
    weights = rng.random(3000)
    expected = fk.compute_lda_transform(X, y, sample_weight=weights, shrinkage=0.1).Z
    for labels in (da.from_array(y, 450), y.astype(str), [f"s{k}" for k in y]):
        Z = fk.compute_lda_transform(
            da.from_array(X, chunks), labels, sample_weight=weights, shrinkage=0.1
        ).Z
        assert_rows_close(Z, expected)


def test_lda_accepts_unknown_chunk_lengths(rng):
    X, y = make_labeled_data(rng, 3000, 20, 30, dtype=np.float32)
    lazy_X, lazy_y = da.from_array(X, (500, 8)), da.from_array(y, 500)
    filtered = lazy_X[lazy_y > 3]
    Z = fk.compute_lda_transform(filtered, lazy_y.rechunk(800)[lazy_y.rechunk(800) > 3]).Z
    assert Z.dtype == np.float32
    assert_rows_close(Z, fk.compute_lda_transform(X[y > 3], y[y > 3]).Z, 1e-5)
    assert np.isnan(filtered.shape[0])


WIDE_SHAPES = {"KRYLOV": (1200, 900, 10), "GRAM": (90, 5000, 200), "SCATTER": (1200, 560, 900)}


@pytest.mark.parametrize("shape", WIDE_SHAPES)
def test_multi_pass_lda_matches_in_memory_fit(client, rng, small_chunk_limit, shape):
    row_count, column_count, extra_pca_dims = WIDE_SHAPES[shape]
    X, y = make_labeled_data(rng, row_count, column_count, 6)
    weights = np.where(y == 2, 0, rng.integers(0, 3, row_count))
    X[weights == 0, 7] = np.nan
    assert (
        fk._core.choose_pca_method(
            np.count_nonzero(weights), column_count, 5, 500, extra_pca_dims
        ).name
        == shape
    )
    expected = fk.compute_lda_transform(X, y, 500, extra_pca_dims, sample_weight=weights)
    lazy = da.from_array(X, ((0, 1, 40, 0, row_count - 81, 40), 2000))
    labels = da.from_array(np.array(list("fedcba"))[y], 70)
    actual = fk.compute_lda_transform(lazy, labels, 500, extra_pca_dims, sample_weight=weights)
    assert_rows_close(actual.Z, expected.Z)
    np.testing.assert_allclose(actual.M, expected.M, rtol=1e-6)


def test_partial_scatters_merge_after_pickling(rng):
    X, y = make_labeled_data(rng, 200, 12, 5)
    request = (fk._core.ScatterOperation.PROJECT, np.eye(12), False)
    parts = []
    for indices in np.split(np.argsort(y), [3, 90]):  # the parts have different classes
        class_ids, local_class_ids = np.unique(y[indices], return_inverse=True)
        part = fk._core.compute_partial_scatter(
            X[indices], local_class_ids.astype(np.int32), class_ids.tolist(), None, *request
        )
        parts.append(pickle.loads(pickle.dumps(part)))
    product, *_ = fk._core.merge_partial_scatters(parts, *request).__getstate__()
    np.testing.assert_allclose(np.tril(product), np.tril(compute_scatters(X, y)[0]), atol=1e-10)


@pytest.mark.parametrize("shape", WIDE_SHAPES)
def test_multi_pass_lda_reports_global_nan_position(rng, small_chunk_limit, shape):
    row_count, column_count, extra_pca_dims = WIDE_SHAPES[shape]
    X, y = make_labeled_data(rng, row_count, column_count, 6)
    X[row_count - 5, column_count - 3] = np.nan
    with pytest.raises(
        ValueError, match=f"X has NaN at row {row_count - 5}, column {column_count - 3}"
    ):
        fk.compute_lda_transform(da.from_array(X, (30, -1)), y, 500, extra_pca_dims)


def test_column_chunks_are_rechunked_by_rows(rng, monkeypatch):
    monkeypatch.setattr("fisherkit._dask.row_chunks.MAX_CHUNK_BYTES", 8 * 20 * 100)
    X, y = make_labeled_data(rng, 1000, 20, 3)
    chunks = RowChunks({"X": da.from_array(X, (-1, 5)), "y": y})
    assert chunks.map_reduce(lambda rows, *_: len(rows), max) == 100
    Z = fk.compute_lda_transform(da.from_array(X, (-1, 5)), y).Z
    assert_rows_close(Z, fk.compute_lda_transform(X, y).Z)


def test_small_wide_matrix_needs_no_scatter_matrix(rng):
    X, y = make_labeled_data(rng, 30, 200_000, 3)  # the scatter matrix would take 320 GB
    with dask.config.set(scheduler="threads"):
        Z = fk.compute_lda_transform(da.from_array(X, (10, -1)), y).Z
    assert_rows_close(Z, fk.compute_lda_transform(X, y).Z)


def test_lda_recovers_from_worker_loss(client, rng, tmp_path):
    X, y = make_labeled_data(rng, 4000, 10, 5)
    exit_marker = tmp_path / "exit_marker"

    def exit_worker_once(block, block_id):
        time.sleep(0.02)
        if block_id[0] == 10 and not exit_marker.exists():
            exit_marker.touch()
            os._exit(1)
        return block

    lazy = da.from_array(X, (200, 10)).map_blocks(exit_worker_once, meta=X[:0])
    Z = fk.compute_lda_transform(lazy, y).Z
    assert exit_marker.exists()
    assert_rows_close(Z, fk.compute_lda_transform(X, y).Z)


def test_errors_report_global_positions(client, rng):
    X, y = make_labeled_data(rng, 1000, 4, 3)
    with pytest.raises(ValueError, match="row_labels has 999, but X has 1000"):
        fk.compute_lda_transform(da.from_array(X, 300), y[1:])
    X[700, 2] = np.nan
    with pytest.raises(ValueError, match="X has NaN at row 700, column 2"):
        fk.compute_lda_transform(da.from_array(X, 300), y)
    with pytest.raises(ValueError, match="high_vals has NaN at index 700"):
        fk.equal_error_rate(X[:, 0], da.from_array(X[:, 2], 300))
    with pytest.raises(ValueError, match="low_vals must be 1-D"):
        fk.equal_error_rate(da.from_array(X), [1])
    with pytest.raises(MemoryError):
        fk.compute_plda(da.zeros((10, 2_000_000)), range(10))


@pytest.mark.parametrize("local", [False, True])
def test_lda_shows_progress(client, rng, capsys, local):
    X, y = make_labeled_data(rng, 1000, 4, 3)
    with dask.config.set(scheduler="threads" if local else client):
        Z = fk.compute_lda_transform(da.from_array(X, 100), y, progress=True).Z
    assert_rows_close(Z, fk.compute_lda_transform(X, y).Z)
    assert "100%" in capsys.readouterr().err


def test_lda_accepts_differently_partitioned_labels(rng):
    X, y = make_labeled_data(rng, 3000, 3, 4)
    table = pd.DataFrame(X, columns=list("abc")).assign(label=y)
    rows, labels = dd.from_pandas(table[list("abc")], npartitions=4), table.label
    expected = fk.compute_lda_transform(table[list("abc")], labels).Z
    for container in (
        labels,
        dd.from_pandas(labels, npartitions=7),
        da.from_array(labels.values, 999),
    ):
        assert_rows_close(fk.compute_lda_transform(rows, container).Z, expected)
    for container in (labels[::-1], dd.from_pandas(labels[::-1], npartitions=4, sort=False)):
        with pytest.raises(ValueError, match="X and row_labels hold the same index"):
            fk.compute_lda_transform(rows, container)
    with dask.config.set({"dataframe.convert-string": False}):
        vectors = dd.from_pandas(pd.Series(list(table[list("abc")].values)), npartitions=4)
    assert_rows_close(fk.compute_lda_transform(vectors, labels).Z, expected)
