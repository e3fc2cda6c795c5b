"""Production sizes, run once each. Needs about 12 GB of memory and 3 GB of temporary files."""

import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster

import fisherkit as fk
from bench_scoring import FPRS, make_face_embeddings
from data import Shape, make_class_scores, make_embeddings
from harness import Row, measure_peak_memory


def measure_once(job: str, call: Callable[..., Any], *arguments: Any) -> tuple[Row, Any]:
    outcome = []

    def timed() -> None:
        start = time.perf_counter()
        outcome.extend([call(*arguments), time.perf_counter() - start])

    memory = measure_peak_memory(timed)
    return Row(job, outcome[1], {}, memory=memory), outcome[0]


def bench_voxceleb_size() -> Iterator[Row]:
    shape = Shape(1_276_888, 512, 7323, "float32", 200)
    X, y = make_embeddings(shape)
    fk.compute_lda_transform(X[:9000], y[:9000])  # loads SciPy
    row, expected = measure_once(f"LDA, {shape}", fk.compute_lda_transform, X, y, 200)
    yield row
    with tempfile.TemporaryDirectory() as directory:
        np.save(Path(directory, "X.npy"), X)
        X = np.load(Path(directory, "X.npy"), mmap_mode="r")
        row, mapped = measure_once(
            "the same from a memory map", fk.compute_lda_transform, X, y, 200
        )
    assert np.array_equal(mapped.Z, expected.Z)
    row.notes.append("the mapped file counts as memory")
    yield row


def bench_billion_scores() -> Iterator[Row]:
    yield measure_once(
        "ROC, 100,000,000 float64", fk.compute_roc_curve, *make_class_scores(10**8)[::-1]
    )[0]
    low, high = make_class_scores(10**9, dtype=np.float32)
    row, (error, threshold) = measure_once(
        "EER, 1,000,000,000 float32", fk.equal_error_rate, low, high
    )
    assert error == max(1 - np.mean(high >= threshold), np.mean(low >= threshold))
    yield row


def bench_64_bit_sizes() -> Iterator[Row]:
    """Repeating data changes no rate, and scales Z by a known factor."""
    rng = np.random.default_rng(0)
    low, high = (
        rng.normal(size=1 << 20).astype(np.float16),
        rng.normal(2, 1, 1000).astype(np.float16),
    )
    many = np.tile(low, 2100)
    row, result = measure_once(f"EER, {many.size:,} float16", fk.equal_error_rate, many, high)
    assert result == fk.equal_error_rate(low, high)
    yield row
    row, area = measure_once(
        f"AUC, {many.size:,} float16",
        lambda negatives: fk.Scores(positives=high, negatives=negatives).auc(),
        many,
    )
    assert np.isclose(area, fk.Scores(positives=high, negatives=low).auc(), rtol=1e-12)
    del many
    yield row

    y = rng.integers(0, 10, 1 << 14)
    X = (rng.integers(0, 200, (len(y), 128)) + rng.integers(0, 50, (10, 128))[y]).astype(np.uint8)
    job = f"LDA, {1089 * X.size:,} uint8 elements"
    row, transform = measure_once(
        job, fk.compute_lda_transform, np.tile(X, (1089, 1)), np.tile(y, 1089)
    )
    assert np.allclose(33 * transform.Z, fk.compute_lda_transform(X, y).Z, atol=1e-9)
    yield row


def bench_out_of_core() -> Iterator[Row]:
    rows = 8_000_000
    y = da.arange(rows, chunks=25_000) % 1000
    X = da.random.default_rng(0).random((rows, 128), np.float32, chunks=(25_000, -1))
    X += (y % 7).astype(np.float32)[:, None] * np.linspace(0, 1, 128, dtype=np.float32)
    options = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": "500MB"}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster):
        job = f"Dask LDA, {X.nbytes / 1e9:.1f} GB made on two workers of 0.5 GB"
        row, transform = measure_once(job, fk.compute_lda_transform, X, y, 1)
    assert np.corrcoef(transform.Z[0], np.arange(128))[0, 1] > 0.999
    yield row


def bench_billions_of_pairs() -> Iterator[Row]:
    X, y = make_face_embeddings(200_000, 512)
    job = "Pairs.at_fpr([1e-4, 1e-6]), 200,000 x 512 float32 (20 billion pairs)"
    row, point = measure_once(job, lambda: fk.Pairs(X, y).at_fpr(FPRS))
    assert np.allclose(point.fpr, FPRS, rtol=0.01, atol=0)
    yield row
    yield measure_once("pairwise EER of the same", fk.pairwise_equal_error_rate, X, y)[0]


def bench_scale() -> Iterator[Row]:
    yield from bench_voxceleb_size()
    yield from bench_billion_scores()
    yield from bench_billions_of_pairs()
    yield from bench_64_bit_sizes()
    yield from bench_out_of_core()
