"""The baseline for `fisherkit score --cohort`, in float32 NumPy on every core.

Usage: numpy_as_norm.py TRIALS EMBEDDINGS COHORT TOP OUTPUT. It validates nothing.
"""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

BLOCK_ROWS = 512


def read_unit_vectors(path: str) -> tuple[dict[bytes, int], NDArray[Any]]:
    data = Path(path).read_bytes()
    column_count = int.from_bytes(data[data.index(b" ") + 7 : data.index(b" ") + 11], "little")
    rows_by_id: dict[bytes, int] = {}
    view, vectors, offset = memoryview(data), [], 0
    while offset < len(data):
        id_end = data.index(b" ", offset)
        rows_by_id[data[offset:id_end]] = len(vectors)
        offset = id_end + 11 + 4 * column_count
        vectors.append(view[id_end + 11 : offset])
    X = np.frombuffer(b"".join(vectors), np.float32).reshape(-1, column_count)
    return rows_by_id, X / np.sqrt(np.vecdot(X, X))[:, None]


def main(trials_path: str, embeddings_path: str, cohort_path: str, top: int, output: str) -> None:
    rows_by_id, X = read_unit_vectors(embeddings_path)
    cohort = read_unit_vectors(cohort_path)[1]
    cells = Path(trials_path).read_bytes().split()
    enroll_ids, test_ids, labels = cells[::3], cells[1::3], cells[2::3]
    i, j = (np.fromiter(map(rows_by_id.get, ids), np.intp) for ids in (enroll_ids, test_ids))

    def compute_statistics(start: int) -> NDArray[Any]:
        scores = X[start : start + BLOCK_ROWS] @ cohort.T
        scores.partition(-top, axis=1)
        return np.stack([scores[:, -top:].mean(axis=1), scores[:, -top:].std(axis=1)])

    def compute_cosines(start: int) -> NDArray[Any]:
        return np.vecdot(X[i[start : start + BLOCK_ROWS]], X[j[start : start + BLOCK_ROWS]])

    with ThreadPoolExecutor(os.process_cpu_count()) as pool:
        mean, std = np.hstack(list(pool.map(compute_statistics, range(0, len(X), BLOCK_ROWS))))
        raw = np.hstack(list(pool.map(compute_cosines, range(0, len(i), BLOCK_ROWS))))
    scores = ((raw - mean[i]) / std[i] + (raw - mean[j]) / std[j]) / 2
    rows = zip(enroll_ids, test_ids, scores.tolist(), labels, strict=True)
    Path(output).write_bytes(b"".join(map(b"%s %s %.6f %s\n".__mod__, rows)))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], sys.argv[3], int(sys.argv[4]), sys.argv[5])
