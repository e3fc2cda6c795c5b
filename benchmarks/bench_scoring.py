"""Scoring embeddings: trials, matrices, AS-norm, all pairs and search."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from multiprocessing import get_context
from statistics import NormalDist
from typing import Any
from unittest.mock import patch

import numpy as np
from sklearn.metrics import roc_curve

import fisherkit as fk
from data import Array
from fisherkit import _core
from harness import Row, Timed, compare_with_baselines, measure, measure_peak_memory

FPRS = [1e-4, 1e-6]
TILE = 2000


def make_face_embeddings(
    rows: int, columns: int, classes: int | None = None, error: float = 0.01
) -> tuple[Array, Array]:
    """Float32 rows, by default 20 per class, whose cosines have about this equal error rate."""
    rng = np.random.default_rng(0)
    y = rng.integers(0, classes or rows // 20, rows)
    shared = 2 * NormalDist().inv_cdf(1 - error) / columns**0.5  # the positives' mean cosine
    X = rng.standard_normal((rows, columns), np.float32)
    X += (shared / (1 - shared)) ** 0.5 * rng.standard_normal((y.max() + 1, columns), np.float32)[y]
    return X, y


def normalize_rows(X: Array) -> Array:
    return X / np.linalg.norm(X, axis=1, keepdims=True)  # type: ignore[no-any-return]


@cache
def measure_gemm_seconds(rows: int, others: int | None, columns: int) -> float:
    """The bare float32 products of two sets of rows, or of one set's unordered pairs."""
    left = make_face_embeddings(max(rows, 20), columns)[0][:rows]
    right = left if others is None else make_face_embeddings(others, columns)[0]
    tile = np.empty((TILE, TILE), np.float32)

    def products() -> None:
        for i in range(0, len(left), TILE):
            for j in range(i if others is None else 0, len(right), TILE):
                a, b = left[i : i + TILE], right[j : j + TILE]
                np.matmul(a, b.T, out=tile[: len(a), : len(b)])

    return measure(products, [()]).seconds


def compare_with_gemm(
    job: str, call: Callable[[], Any], seconds: float, target: float | None
) -> Row:
    actual = measure(call, [()]).seconds
    return Row(job, actual, {"tile products": seconds}, target, memory=measure_peak_memory(call))


@contextmanager
def disable_int8_dot_product() -> Iterator[None]:
    names = _core.instruction_sets()
    _core.use_instruction_set([n for n in names if n in ("baseline", "avx2", "avx512")][-1])
    try:
        yield
    finally:
        _core.use_instruction_set(names[-1])


def compute_einsum_cosines(X: Array, i: Array, j: Array) -> Any:
    unit = normalize_rows(X)
    return np.einsum("ij,ij->i", unit[i], unit[j])


def compute_numpy_as_norm(cohort: Array, X: Array, i: Array, j: Array) -> Any:
    """By a product and a full sort, as WeSpeaker does it, but in blocks, which is faster."""
    unit, others = normalize_rows(X), normalize_rows(cohort)
    means, deviations = np.empty((2, len(X)), X.dtype)
    for start in range(0, len(X), 1000):
        block = unit[start : start + 1000] @ others.T
        block.sort(axis=1)
        means[start : start + 1000] = block[:, -300:].mean(axis=1)
        deviations[start : start + 1000] = block[:, -300:].std(axis=1)
    scores = np.einsum("ij,ij->i", unit[i], unit[j])
    return ((scores - means[i]) / deviations[i] + (scores - means[j]) / deviations[j]) / 2


def bench_scoring() -> Iterator[Row]:
    X = make_face_embeddings(20_000, 200)[0]
    for rows, trials, order in [(20_000, 600_000, "C"), (20_000, 600_000, "F"), (100, 300, "C")]:
        i, j = np.random.default_rng(0).integers(0, rows, (2, trials))
        yield compare_with_baselines(
            f"cosine_scores, {trials:,} trials over {rows:,} x 200 float32, {order} order",
            [(np.array(X[:rows], order=order), i, j)],  # type: ignore[call-overload]
            lambda X, i, j: fk.cosine_scores(X, X, i, j),
            {"einsum": compute_einsum_cosines},
            partial(np.allclose, atol=1e-5),
            5 if rows > 100 else 2,
        )
    for dtype in ("float32", "float64"):
        yield compare_with_baselines(
            f"cosine_scores, the whole matrix of 5,000 and 5,000 x 512 {dtype}",
            [
                tuple(
                    np.split(normalize_rows(make_face_embeddings(10_000, 512)[0].astype(dtype)), 2)
                )
            ],
            fk.cosine_scores,
            {"one product": lambda a, b: a @ b.T},
            partial(np.allclose, atol=1e-5),
            1 / 1.3,
        )
    cohort, X = np.split(make_face_embeddings(56_000, 256)[0], [6000])
    row = compare_with_baselines(
        "AS-norm, 50,000 rows, a cohort of 6,000 x 256 float32, top 300",
        [(cohort, X, np.arange(len(X)), np.arange(len(X))[::-1])],
        lambda cohort, X, i, j: fk.AsNorm(cohort, 300).scores(X, X, i, j),
        {"product and sort": compute_numpy_as_norm},
        partial(np.allclose, atol=1e-3),
        2,
    )
    row.lower_bound = measure_gemm_seconds(len(X), len(cohort), 256)
    yield row


def compute_matrix_eer(X: Array, y: Array) -> tuple[float]:
    unit, upper = normalize_rows(X), np.triu_indices(len(X), 1)
    fpr, tpr, _ = roc_curve((y[:, None] == y)[upper], (unit @ unit.T)[upper])
    best = np.argmin(abs(1 - tpr - fpr))
    return (max(1 - tpr[best], fpr[best]),)


PAIR_JOBS: dict[str, Callable[[fk.Pairs], Any]] = {
    "at_fpr([1e-4, 1e-6])": lambda pairs: pairs.at_fpr(FPRS),
    "equal_error_rate()": fk.Pairs.equal_error_rate,
    "auc()": fk.Pairs.auc,
    "min_dcf()": fk.Pairs.min_dcf,
    "roc_curve()": fk.Pairs.roc_curve,
}


def bench_pair_jobs(
    case: str, X: Array, y: Array, targets: list[float | None], **options: Any
) -> Iterator[Row]:
    """Time one job per target. Each time includes the construction of `Pairs`."""
    for (name, job), target in zip(PAIR_JOBS.items(), targets, strict=False):
        yield compare_with_gemm(
            f"Pairs.{name}, {len(X):,} x {X.shape[1]} {X.dtype}, {case}",
            lambda job=job: job(fk.Pairs(X, y, **options)),  # type: ignore[misc]
            measure_gemm_seconds(len(X), None, X.shape[1]),
            target,
        )


def bench_pairs() -> Iterator[Row]:
    for rows in (100, 3000):
        yield compare_with_baselines(
            f"pairwise EER, {rows:,} x 200 float32",
            [make_face_embeddings(rows, 200, rows // 10)],
            fk.pairwise_equal_error_rate,
            {"matrix and roc_curve": compute_matrix_eer},
            lambda actual, expected: abs(actual[0] - expected[0]) < 0.01,
            2,
        )
    X, y = make_face_embeddings(40_000, 512)
    yield from bench_pair_jobs("EER 1%", X, y, [2.5, 1.5, 1 / 3, 1 / 3, 1 / 3])
    with disable_int8_dot_product():
        yield from bench_pair_jobs("EER 1%, without VNNI", X, y, [0.7, 0.7, 1 / 3])
    yield from bench_pair_jobs(
        "EER 10%", *make_face_embeddings(40_000, 512, error=0.1), [2.5, None, None]
    )
    yield from bench_pair_jobs(
        "EER 30%", *make_face_embeddings(40_000, 512, error=0.3), [2.5, None]
    )

    untargeted: list[float | None] = [None] * 3
    for columns in (128, 192):
        yield from bench_pair_jobs("EER 1%", *make_face_embeddings(40_000, columns), untargeted)
    X, y = make_face_embeddings(20_000, 512)
    yield from bench_pair_jobs("EER 1%", X.astype(np.float16), y, untargeted)
    yield from bench_pair_jobs("ten classes", *make_face_embeddings(20_000, 512, 10), untargeted)
    yield from bench_pair_jobs("binary codes", np.sign(X).astype(np.int8), y, untargeted)
    yield from bench_pair_jobs(
        "distances around 1,000", X + 1000, y, untargeted, scorer="euclidean"
    )
    yield from bench_pair_jobs(
        "30 distinct rows", X[(y + np.arange(len(y)) % 3) % 30], y, untargeted
    )


def bench_search_case(
    gallery: Array, probes: Array, k: int, target: float | None, note: str = ""
) -> Row:
    rows, columns = gallery.shape
    return compare_with_gemm(
        f"search, {len(probes):,} in {rows:,} x {columns} {gallery.dtype}, k={k:,}{note}",
        lambda: fk.search(gallery, probes, k),
        measure_gemm_seconds(len(probes), rows, columns),
        target,
    )


def measure_faiss_search(gallery: Array, probes: Array) -> Timed:
    import faiss

    index = faiss.IndexFlatIP(gallery.shape[1])
    index.add(gallery)
    return measure(index.search, [(probes, 10)])


def compare_with_faiss(gallery: Array, probes: Array) -> Row:
    """Its OpenBLAS does not know recent CPUs, so a new process tries each set of kernels."""
    (scores, _), seconds = measure(fk.search, [(gallery, probes, 10)])
    row = Row("search, 2,000 in 200,000 x 512 float32, k=10", seconds, {}, 4)
    kernels = ["Haswell", "SkylakeX"] if "avx512" in _core.instruction_sets() else ["Haswell"]
    for name in kernels:
        with patch.dict(os.environ, OPENBLAS_CORETYPE=name), get_context("spawn").Pool(1) as pool:
            (expected, _), row.baselines[f"faiss on {name}"] = pool.apply(
                measure_faiss_search, (gallery, probes)
            )
        assert np.allclose(scores, expected, atol=1e-5)
    return row


def bench_search() -> Iterator[Row]:
    X, y = make_face_embeddings(202_000, 512)
    probes, gallery = np.split(normalize_rows(X), [2000])
    yield bench_search_case(gallery, probes, 10, 2)
    with disable_int8_dot_product():
        yield bench_search_case(gallery, probes, 10, 0.8, ", without VNNI")
    yield compare_with_faiss(gallery, probes)
    yield compare_with_gemm(
        "Identification of the same",
        lambda: fk.Identification(gallery, y[2000:], probes, y[:2000]),
        measure_gemm_seconds(2000, 200_000, 512),
        None,
    )
    yield bench_search_case(gallery, probes[:1], 10, None)
    yield bench_search_case(gallery, probes, 1000, None)
    yield bench_search_case(gallery.astype(np.float16), probes.astype(np.float16), 10, None)
    for columns in (128, 192):
        probes, gallery = np.split(make_face_embeddings(202_000, columns)[0], [2000])
        yield bench_search_case(gallery, probes, 10, None)
