"""Scoring jobs at the extremes of their shapes: one trial, few probes, all ranks, dense lists."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

import fisherkit as fk
from data import Array, make_spectral_embeddings
from harness import Row, compare_with_baselines, measure_seconds
from peers import import_peer

TOP = 300


def compute_numpy_statistics(cohort: Array, X: Array) -> Array:
    """The mean and the standard deviation of the top cohort scores of unit rows, in blocks."""
    statistics = np.empty((2, len(X)), X.dtype)
    for start in range(0, len(X), 1000):
        block = X[start : start + 1000] @ cohort.T
        block.partition(-TOP, axis=1)
        statistics[:, start : start + 1000] = block[:, -TOP:].mean(1), block[:, -TOP:].std(1)
    return statistics


def compute_numpy_trial(cohort: Array, enroll: Array, test: Array) -> Any:
    enroll, test = enroll / np.linalg.norm(enroll), test / np.linalg.norm(test)
    score = enroll @ test
    # Two matrix-vector products are faster than one product with two rows.
    tops = [np.partition(cohort @ row, -TOP)[-TOP:] for row in (enroll, test)]
    return sum((score - top.mean()) / top.std() for top in tops) / 2


def bench_as_norm(row_count: int = 50_000) -> Iterator[Row]:
    for spectrum in ("MiniLM", "isotropic"):
        cohort, X = np.split(make_spectral_embeddings(6000 + row_count, 256, spectrum)[0], [6000])
        norm = fk.AsNorm(cohort, TOP)
        yield compare_with_baselines(
            f"cohort statistics of {row_count:,} rows, cohort 6,000 x 256, {spectrum} spectrum",
            [(X,)],
            norm.compute_cohort_statistics,
            {"product and partition": partial(compute_numpy_statistics, cohort)},
            partial(np.allclose, atol=1e-5),
            2,
        )
    yield compare_with_baselines(
        "one AS-norm trial, cohort 6,000 x 256",
        [(X[i], X[i + 1]) for i in range(20)],
        lambda enroll, test: norm.scores(enroll[None], test[None], [0], [0]),
        {"NumPy": partial(compute_numpy_trial, cohort)},
        partial(np.allclose, atol=1e-3),
        1 / 2,
    )


def rank_with_numpy(gallery: Array, probes: Array) -> tuple[Array, Array]:
    negated_scores = -probes @ gallery.T
    order = negated_scores.argsort(axis=1)
    return -np.take_along_axis(negated_scores, order, 1), order


def have_close_scores(actual: Any, expected: Any) -> bool:
    return np.allclose(actual[0], expected[0], atol=1e-5)


def bench_search_shapes(gallery_size: int = 200_000) -> Iterator[Row]:
    faiss = import_peer("faiss")
    probes, gallery = np.split(make_spectral_embeddings(gallery_size + 500, 384)[0], [500])
    index = faiss.IndexFlatIP(gallery.shape[1])
    index.add(gallery)
    for probe_count in (1, 16):
        row = compare_with_baselines(
            f"search, {probe_count} in {gallery_size:,} x 384 float32, k=10",
            [(probes[:probe_count], 10)],
            partial(fk.search, gallery),
            {"faiss flat": index.search},
            have_close_scores,
            1,
        )
        # faiss chooses its kernel by the thread count and by this threshold.
        with threadpool_limits(1):
            row.baselines["on one thread"] = measure_seconds(index.search, probes[:probe_count], 10)
        threshold = faiss.cvar.distance_compute_blas_threshold
        faiss.cvar.distance_compute_blas_threshold = 1
        row.baselines["with BLAS"] = measure_seconds(index.search, probes[:probe_count], 10)
        faiss.cvar.distance_compute_blas_threshold = threshold
        yield row
    gallery = gallery[: gallery_size // 10]
    yield compare_with_baselines(
        f"search, 500 in {len(gallery):,} x 384 float32, k={len(gallery):,}",
        [(gallery, probes)],
        partial(fk.search, k=len(gallery)),
        {"product and argsort": rank_with_numpy},
        have_close_scores,
        1,
    )


def bench_dense_trials(scale: float = 1) -> Iterator[Row]:
    """The first list has the shape of IJB-C's 1:1 protocol. The baselines' scores are float32."""
    row_count, split, trial_count = int(23_000 * scale), int(3500 * scale), int(15e6 * scale**2)
    X = make_spectral_embeddings(row_count, 512)[0]
    rng = np.random.default_rng(0)
    for name, enroll, test in [
        (f"{split:,} against the other", X[:split], X[split:]),
        ("random pairs of", X, X),
    ]:
        i, j = rng.integers(0, len(enroll), trial_count), rng.integers(0, len(test), trial_count)
        yield compare_with_baselines(
            f"cosine_scores, {trial_count:,} trials, {name} {len(test):,} x 512 float32",
            [(enroll, test, i, j)],
            fk.cosine_scores,
            {"product and gather": lambda enroll, test, i, j: (enroll @ test.T)[i, j]},
            partial(np.allclose, atol=1e-5),
            1,
        )


def make_threaded_jobs(row_count: int) -> dict[str, Callable[[], Any]]:
    X = make_spectral_embeddings(row_count, 384)[0]
    templates, probes = X[: row_count // 10], X[: row_count // 200]
    i, j = np.random.default_rng(0).integers(0, len(templates), (2, 50 * row_count))
    norm = fk.AsNorm(X[-6000:], TOP)
    return {
        f"{len(i):,} listed trials": partial(fk.cosine_scores, templates, templates, i, j),
        f"score matrix, {len(templates):,} x {len(templates):,}": partial(
            fk.cosine_scores, templates, templates
        ),
        f"search, {len(probes):,} in {row_count:,}": partial(fk.search, X, probes, 10),
        f"full ranking, {len(probes):,} in {len(templates):,}": partial(
            fk.search, templates, probes, len(templates)
        ),
        f"cohort statistics of {len(templates):,} rows": partial(
            norm.compute_cohort_statistics, templates
        ),
    }


def bench_scoring_threads(row_count: int = 100_000) -> Iterator[Row]:
    for name, job in make_threaded_jobs(row_count).items():
        with threadpool_limits(1):
            serial_seconds = measure_seconds(job)
        yield Row(f"{name}, 384 float32", measure_seconds(job), {"one thread": serial_seconds}, 1.6)
