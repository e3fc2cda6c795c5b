"""Retrieval metrics, against a sorted score matrix and against faiss's top k."""

from collections.abc import Callable, Iterator

import numpy as np

import fisherkit as fk
from data import Array, make_spectrum
from harness import Row, compare_with_baselines

# The baselines rank float32 scores, which swaps a few near ties.
METRIC_TOLERANCE = 1e-4


def make_retrieval_set(rows: int, columns: int, classes: int, signal: float) -> tuple[Array, Array]:
    """Unit rows with a real model's spectrum, and class means of scale `signal`.

    The noise level varies by sample, so that some positives rank far down among the negatives.
    """
    rng = np.random.default_rng(0)
    y = rng.permutation(rows) % classes
    X = rng.standard_normal((rows, columns), np.float32)
    X *= rng.lognormal(0, 0.25, (rows, 1)).astype(np.float32)
    X += signal * rng.standard_normal((classes, columns), np.float32)[y]
    axes = np.linalg.qr(rng.standard_normal((columns, columns))).Q
    X = X @ (np.sqrt(make_spectrum("MiniLM", columns))[:, None] * axes).astype(np.float32)
    return X / np.linalg.norm(X, axis=1, keepdims=True), y


def compute_map_by_argsort(
    gallery: Array,
    gallery_labels: Array,
    probes: Array,
    probe_labels: Array,
    gallery_source_ids: Array,
    probe_source_ids: Array,
) -> float:
    """The Market-1501 protocol. After the sort, only rows with the probe's label are processed."""
    average_precisions = []
    orders = np.argsort(-probes @ gallery.T, axis=1)
    for order, label, source in zip(orders, probe_labels, probe_source_ids, strict=True):
        indices = np.flatnonzero((gallery_labels == label)[order])
        is_ignored = gallery_source_ids[order[indices]] == source
        ranks = (indices + 1 - np.cumsum(is_ignored))[~is_ignored]
        if len(ranks):
            average_precisions.append(np.mean(np.arange(1, len(ranks) + 1) / ranks))
    return float(np.mean(average_precisions))


def compute_map_at_r_by_faiss(X: Array, y: Array) -> float:
    import faiss

    positive_counts = np.bincount(y)[y, None] - 1
    k = int(positive_counts.max())
    index = faiss.IndexFlatIP(X.shape[1])
    index.add(X)
    neighbors = index.search(X, k + 1)[1][:, 1:]  # the first is the probe itself
    ranks = np.arange(1, k + 1, dtype=np.float32)
    is_hit = (y[neighbors] == y[:, None]) & (ranks <= positive_counts)
    precisions = np.cumsum(is_hit, axis=1, dtype=np.float32) / ranks
    return float(np.mean((precisions * is_hit).sum(1) / positive_counts[:, 0]))


def compare_retrieval(
    job: str,
    arguments: dict[str, Array],
    metric: str,
    baselines: dict[str, Callable[..., float]],
    target: float | None,
) -> Row:
    """Each baseline takes the values of `arguments`, and returns the attribute named `metric`."""
    results = []

    def evaluate(*_: Array) -> float:
        results.append(fk.evaluate_retrieval(**arguments))  # type: ignore[arg-type]
        return float(getattr(results[-1], metric))

    row = compare_with_baselines(
        job,
        [tuple(arguments.values())],
        evaluate,
        baselines,
        lambda actual, expected: abs(actual - expected) < METRIC_TOLERANCE,
        target,
    )
    row.notes.append(f"mAP {results[0].mean_average_precision:.2f}")
    return row


def bench_reidentification(probe_count: int, gallery_size: int, classes: int) -> Row:
    X, y = make_retrieval_set(probe_count + gallery_size, 512, classes, 0.68)
    cameras = np.random.default_rng(1).integers(0, 6, len(X))
    return compare_retrieval(
        f"`evaluate_retrieval`, {probe_count:,} probes in {gallery_size:,} x 512, with cameras",
        {
            "gallery": X[probe_count:],
            "gallery_labels": y[probe_count:],
            "probes": X[:probe_count],
            "probe_labels": y[:probe_count],
            "gallery_source_ids": cameras[probe_count:],
            "probe_source_ids": cameras[:probe_count],
        },
        "mean_average_precision",
        {"float32 product and `argsort`": compute_map_by_argsort},
        target=3,
    )


def bench_leave_one_out(rows: int, classes: int, signal: float, target: float | None) -> Row:
    X, y = make_retrieval_set(rows, 128, classes, signal)
    return compare_retrieval(
        f"leave-one-out, {rows:,} x 128, {classes:,} classes",
        {"gallery": X, "gallery_labels": y},
        "map_at_r",
        {"faiss top k (MAP@R only)": compute_map_at_r_by_faiss},
        target,
    )


def bench_retrieval() -> Iterator[Row]:
    yield bench_reidentification(3400, 16_000, 750)
    yield bench_leave_one_out(60_000, 11_000, 1.02, target=2)
    yield bench_leave_one_out(60_000, 100, 0.75, target=None)
