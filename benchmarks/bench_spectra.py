"""All pairs and search on embeddings with realistic and with isotropic spectra."""

import os
import time
from collections.abc import Iterator
from functools import partial
from multiprocessing import get_context
from typing import NamedTuple
from unittest.mock import patch

import numpy as np

import fisherkit as fk
from bench_scoring import FPRS, compare_with_gemm, measure_gemm_seconds
from data import Array, make_spectral_embeddings
from fisherkit import _core
from harness import Row, compare_with_baselines, format_milliseconds, measure
from peers import import_peer

COLUMNS = 384
K = 10
# Panorama searches one probe at a time, so its time for this many is scaled to all probes.
PANORAMA_PROBE_COUNT = 32
PANORAMA_LEVEL_COUNTS = (8, 16)

# The target speed-ups of each spectrum, without and with an int8 dot product instruction.
PAIR_TARGETS = {
    "MiniLM": (3, 5),
    "FaceNet": (3, 5),
    "MiniLM, normal tails": (None, None),
    "isotropic": (1.5, 2.5),
}
SEARCH_TARGETS = {"MiniLM": (2.5, 5), "FaceNet": (2.5, 5), "isotropic": (None, None)}


class Configuration(NamedTuple):
    instruction_set: str
    environment: dict[str, str]  # selects the same instructions for OpenBLAS and faiss


def list_configurations() -> list[Configuration]:
    """The CPU's best instruction set, and plain AVX2 if it has a better one.

    The OpenBLAS in faiss does not know recent CPUs, so its kernels are always named.
    """
    names = _core.instruction_sets()
    if "avx2" not in names:
        return [Configuration(names[-1], {})]
    avx2 = Configuration("avx2", {"OPENBLAS_CORETYPE": "Haswell", "FAISS_SIMD_LEVEL": "AVX2"})
    kernels = "SkylakeX" if "avx512" in names else "Haswell"
    best = Configuration(names[-1], {"OPENBLAS_CORETYPE": kernels})
    return [avx2] if names[-1] == "avx2" else [best, avx2]


def bench_pairs_case(spectrum: str, target: float | None, rows: int = 40_000) -> Row:
    X, y = make_spectral_embeddings(rows, COLUMNS, spectrum)
    return compare_with_gemm(
        f"Pairs.at_fpr([1e-4, 1e-6]), {rows:,} x {COLUMNS} float32, {spectrum}",
        lambda: fk.Pairs(X, y).at_fpr(FPRS),
        measure_gemm_seconds(rows, None, COLUMNS),
        target,
    )


def add_panorama_baseline(row: Row, gallery: Array, probes: Array) -> None:
    """Add the search time at the best level count, and note the time of the PCA and the index."""
    faiss = import_peer("faiss")
    sample = probes[:PANORAMA_PROBE_COUNT]
    expected = fk.search(gallery, sample, K)[0]
    start = time.perf_counter()
    pca = faiss.PCAMatrix(COLUMNS, COLUMNS)
    pca.train(gallery[::10].copy())
    rotated = pca.apply(gallery)
    rotation_seconds = time.perf_counter() - start
    timings = []
    for level_count in PANORAMA_LEVEL_COUNTS:
        start = time.perf_counter()
        index = faiss.IndexFlatL2Panorama(COLUMNS, level_count)
        index.add(rotated)
        build_seconds = rotation_seconds + time.perf_counter() - start
        (squared_distances, _), seconds = measure(index.search, [(pca.apply(sample), K)])
        if not np.allclose(1 - squared_distances / 2, expected, atol=1e-4):  # rows have unit norm
            raise AssertionError(f"{row.job}: Panorama disagrees")
        timings.append((seconds * len(probes) / len(sample), build_seconds))
    row.baselines["Panorama"], build_seconds = min(timings)
    row.notes.append(
        f"Panorama is scaled from {len(sample)} probes, and excludes "
        f"{format_milliseconds(build_seconds)} ms for its PCA and index"
    )


def bench_search_case(
    spectrum: str, target: float | None, rows: int = 200_000, probe_count: int = 2000
) -> Row:
    X = make_spectral_embeddings(rows + probe_count, COLUMNS, spectrum)[0]
    probes, gallery = np.split(X, [probe_count])
    index = import_peer("faiss").IndexFlatIP(COLUMNS)
    index.add(gallery)
    row = compare_with_baselines(
        f"search, {probe_count:,} in {rows:,} x {COLUMNS} float32, k={K}, {spectrum}",
        [(probes, K)],
        partial(fk.search, gallery),
        {"faiss flat": index.search},
        lambda actual, expected: np.allclose(actual[0], expected[0], atol=1e-5),
        target,
    )
    add_panorama_baseline(row, gallery, probes)
    return row


def select_instruction_set(name: str) -> None:
    _core.use_instruction_set(name)


def bench_spectra() -> Iterator[Row]:
    for name, environment in list_configurations():
        has_int8_dot = name.endswith(("vnni", "dotprod"))
        # The libraries read the environment when they load, so each configuration has a process.
        with (
            patch.dict(os.environ, environment),
            get_context("spawn").Pool(1, select_instruction_set, (name,)) as pool,
        ):
            for bench_case, targets in [
                (bench_pairs_case, PAIR_TARGETS),
                (bench_search_case, SEARCH_TARGETS),
            ]:
                for spectrum, target in targets.items():
                    row = pool.apply(bench_case, (spectrum, target[has_int8_dot]))
                    row.job += f", {name}"
                    yield row
