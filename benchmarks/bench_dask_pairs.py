"""All pairs on a Dask cluster, and a projection to 10 million rows on 100 workers."""

from collections.abc import Iterator
from itertools import pairwise
from math import comb

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster
from threadpoolctl import threadpool_limits

import fisherkit as fk
from bench_scoring import FPRS, make_face_embeddings
from data import Array, make_spectral_embeddings
from fisherkit._dask.block_pairs import plan_pass
from fisherkit._dask.reduction import ClusterSize, upload_value
from harness import Row, measure

COLUMN_COUNT = 512
# The projection assumes one-thread workers of 8 GB, each with a link of 1 GB/s.
PROJECTED_ROW_COUNT = 10_000_000
PROJECTED_CLUSTER = ClusterSize(thread_count=100, bytes_per_thread=8e9)
LINK_BYTES_PER_SECOND = 1e9


def project_pass(pairs_per_thread_second: float) -> Row:
    """Scale a measured rate to one pass, with both blocks of every task fetched and no overlap."""
    row_bytes = 4 * COLUMN_COUNT
    plan = plan_pass(PROJECTED_ROW_COUNT, None, row_bytes, PROJECTED_CLUSTER)
    block_bytes = [row_bytes * (stop - start) for start, stop in pairwise(plan.boundaries)]
    tasks = list(plan.list_tasks())
    byte_count = sum(block_bytes[i] for task in tasks for i in task[:2] if i is not None)
    thread_seconds = (
        comb(PROJECTED_ROW_COUNT, 2) / pairs_per_thread_second + byte_count / LINK_BYTES_PER_SECOND
    )
    job = (
        f"PROJECTION, not measured: one pass over {PROJECTED_ROW_COUNT:,} x {COLUMN_COUNT} "
        f"isotropic float32 on {PROJECTED_CLUSTER.thread_count} one-thread workers"
    )
    notes = [
        f"{len(block_bytes)} blocks, {len(tasks):,} tasks",
        f"at most {byte_count / 1e12:.1f} TB transferred at 1 GB/s per worker",
    ]
    return Row(job, thread_seconds / PROJECTED_CLUSTER.thread_count, {}, notes=notes)


def distribute_rows(X: Array, chunk_count: int) -> da.Array:
    chunks = [
        da.from_delayed(upload_value(chunk), chunk.shape, chunk.dtype)
        for chunk in np.array_split(X, chunk_count)
    ]
    return da.concatenate(chunks).persist()  # type: ignore[no-any-return]


def compare_with_local_threads(X: Array, y: Array, case: str) -> list[Row]:
    """Return the row of `at_fpr` alone, and the row that includes the construction of `Pairs`."""
    with threadpool_limits(2):
        local, local_setup_seconds = measure(fk.Pairs, [(X, y)])
        expected, local_seconds = measure(local.at_fpr, [(FPRS,)])
    pairs, setup_seconds = measure(fk.Pairs, [(distribute_rows(X, 8), y)])
    actual, seconds = measure(pairs.at_fpr, [(FPRS,)])
    assert np.array_equal(actual, expected)
    job = f"Pairs.at_fpr on two one-thread Dask workers, {len(X):,} x {X.shape[1]} float32, {case}"
    return [
        Row(job, seconds, {"two local threads": local_seconds}, 0.75),
        Row(
            "the same, with the construction of Pairs",
            setup_seconds + seconds,
            {"two local threads": local_setup_seconds + local_seconds},
        ),
    ]


def bench_dask_pairs(row_count: int = 60_000) -> Iterator[Row]:
    loopback = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": loopback}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster):
        X, y = make_face_embeddings(row_count, COLUMN_COUNT)
        isotropic_rows = compare_with_local_threads(X, y, "isotropic")
        yield from isotropic_rows
        X, y = make_spectral_embeddings(row_count, COLUMN_COUNT)
        yield from compare_with_local_threads(X, y, "decaying spectrum")
    yield project_pass(comb(row_count, 2) / (2 * isotropic_rows[0].seconds))
