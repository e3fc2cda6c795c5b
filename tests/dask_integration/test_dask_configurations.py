"""Array query planning, and a cluster that has no worker yet."""

import os
import subprocess
import sys

import dask.array as da
from distributed import Client, LocalCluster

import fisherkit as fk
from reference import assert_rows_close, make_labeled_data

# Dask reads the setting once, on import, so this runs in its own process.
QUERY_PLANNING_PROGRAM = """
import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import fisherkit as fk
import fisherkit._dask.lda
import fisherkit._dask.row_chunks
from fisherkit.sklearn import LinearDiscriminantAnalysis

assert da.array_expr_enabled()
rng = np.random.default_rng(0)
y = np.arange(700) % 4
X = rng.normal(size=(700, 5000)) + y[:, None] * rng.normal(size=5000)
fisherkit._dask.lda.MAX_CHUNK_BYTES = 1_000_000
fisherkit._dask.row_chunks.MAX_CHUNK_BYTES = 1_000_000

CALLS = [
    lambda X, y: fk.compute_lda_transform(X[:, :6], y).Z,
    lambda X, y: fk.compute_lda_transform(X[:, :600], y, 3, 10).Z,  # the Krylov method
    lambda X, y: fk.compute_lda_transform(X[:40], y[:40]).Z,  # the Gram method
    lambda X, y: fk.compute_plda(X[:, :3], y).psi,
    lambda X, y: fk.LdaStatistics().update(X[:, :6], y).solve().apply(X[:, :6]),
    lambda X, y: fk.class_means(X[:, :6], y).means,
    lambda X, y: fk.equal_error_rate(X[:300, 0], X[300:, :1] + 1),
    lambda X, y: fk.equal_error_rate(X[:, 0], []),
    lambda X, y: fk.compute_roc_curve(X[:, 0], X[:, 1]).tolist(),
    lambda X, y: fk.Scores.from_labels(y > 1, X[:, 0]).auc(),
    lambda X, y: fk.calibrate(y > 1, X[:, :2]).apply(X[:, :2]),
    lambda X, y: fk.Pairs(X[:, :6], y).auc(),
    lambda X, y: fk.cosine_scores(X[:, :6], X[:, 6:12], y, y + 1),
    lambda X, y: LinearDiscriminantAnalysis().fit(X[:, :6], y).score(X[:, :6], y),
]
lazy_X, lazy_y = da.from_array(X, (300, 2000)), da.from_array(y, 250)
for call in CALLS:
    np.testing.assert_allclose(call(lazy_X, lazy_y), call(X, y), rtol=1e-6, atol=1e-9)

expected = fk.class_means(X[:, :6], y).means
for labels in (dd.from_pandas(pd.Series(y), npartitions=2), dask.delayed(y), y):
    np.testing.assert_allclose(fk.class_means(lazy_X[:, :6], labels).means, expected)
    np.testing.assert_allclose(fk.compute_plda(lazy_X[:, :6], labels).mean, expected.mean(0))

frame = dd.from_pandas(pd.DataFrame({"a": X[:, 0], "label": y}), npartitions=2).shuffle("a")
with pytest.raises(ValueError, match="no common row order"):
    fk.class_means(frame[["a"]].values, y)
X[500, 1] = np.nan
with pytest.raises(ValueError, match="low_vals has NaN at index 500"):
    fk.equal_error_rate(da.from_array(X[:, 1], 300), [1])
"""


def test_array_query_planning():
    result = subprocess.run(
        [sys.executable, "-W", "error", "-c", QUERY_PLANNING_PROGRAM],
        env=os.environ | {"DASK_ARRAY__QUERY_PLANNING": "True"},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr


def test_multi_pass_lda_on_adaptive_cluster(rng, cluster_options, small_chunk_limit):
    X, y = make_labeled_data(rng, 700, 600, 6)
    with LocalCluster(n_workers=0, processes=False, **cluster_options) as cluster, Client(cluster):
        cluster.adapt(minimum=0, maximum=1, interval="50ms")
        assert not cluster.workers
        # In-memory labels and known chunk lengths: no task runs before the first broadcast.
        actual = fk.compute_lda_transform(da.from_array(X, (350, -1)), y, 5, 10)
    assert_rows_close(actual.Z, fk.compute_lda_transform(X, y, 5, 10).Z)
