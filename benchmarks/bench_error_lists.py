"""Listing the false matches among all pairs."""

import os
from collections.abc import Iterator
from multiprocessing import get_context
from unittest.mock import patch

import numpy as np

import fisherkit as fk
from bench_scoring import make_face_embeddings, normalize_rows
from data import Array
from fisherkit import _core
from harness import Row, Timed, measure, measure_peak_memory
from peers import import_peer, report_missing_peer

FPR = 1e-4


def measure_range_search(X: Array, y: Array, threshold: float) -> Timed:
    """Return the false matches as flat indices. The index is built outside the timed call."""
    index = import_peer("faiss").IndexFlatIP(X.shape[1])
    index.add(X)

    def find_false_matches() -> Array:
        offsets, _, columns = index.range_search(X, threshold)
        rows = np.arange(len(X)).repeat(np.diff(offsets.astype(np.int64)))
        return np.array(rows * len(X) + columns)[(rows < columns) & (y[rows] != y[columns])]

    return measure(find_false_matches, [()])


def bench_error_lists(row_count: int = 40_000) -> Iterator[Row]:
    X, y = make_face_embeddings(row_count, 512)
    X = normalize_rows(X)
    threshold = fk.Pairs(X, y).at_fpr(FPR).threshold

    def find_false_matches() -> fk.PairList:
        return fk.Pairs(X, y).find_false_matches(threshold, limit=None)

    listed, seconds = measure(find_false_matches, [()])
    job = f"find_false_matches, all {len(listed.scores):,} of {row_count:,} x 512 float32"
    row = Row(job, seconds, {}, 3, memory=measure_peak_memory(find_false_matches))
    row.notes.append("range_search scores both orders of each pair")
    # faiss's OpenBLAS does not detect recent CPUs, so a new process tries each set of kernels.
    for name in ["Haswell", "SkylakeX"] if "avx512" in _core.instruction_sets() else ["Haswell"]:
        with patch.dict(os.environ, OPENBLAS_CORETYPE=name), get_context("spawn").Pool(1) as pool:
            try:
                expected, row.baselines[f"faiss on {name}"] = pool.apply(
                    measure_range_search, (X, y, threshold)
                )
            except ModuleNotFoundError:
                report_missing_peer("faiss")
                break
        # Only pairs within float32 rounding of the threshold may differ.
        different = np.setxor1d(listed.indices * row_count + listed.test_indices, expected)
        scores = fk.cosine_scores(X, X, *np.divmod(different, row_count))
        assert np.allclose(scores, threshold, rtol=0, atol=1e-5)
    yield row
