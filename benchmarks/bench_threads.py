"""Thread scaling, serial time, and the latency of Ctrl-C."""

import signal
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

import fisherkit as fk
from bench_high_dimensional import make_documents
from data import (
    LARGE_SHAPES,
    Shape,
    make_class_scores,
    make_embeddings,
    make_labeled_scores,
    make_spectral_embeddings,
)
from fisherkit import _core
from harness import Row, format_milliseconds, measure_seconds

PROJECTED_CORES = 16
# Shorter jobs have no target.
MIN_SCALING_SECONDS = 0.1


def read_serial_clocks() -> tuple[float, float]:
    """The calling thread's wall-clock and CPU time, without that of its parallel regions."""
    return (
        time.perf_counter() - _core.get_parallel_seconds(),
        time.thread_time() - _core.get_parallel_cpu_seconds(),
    )


def measure_scaling(job: str, function: Callable[..., Any], *arguments: Any) -> Row:
    """Two threads against one, and the speed-up that Amdahl's law allows on more cores.

    The projection is an upper bound. It assumes that the parallel regions scale perfectly, and so
    ignores memory bandwidth, load imbalance and the cost of starting threads.
    """
    serial_times = []

    def run_and_record() -> None:
        start = read_serial_clocks()
        function(*arguments)
        serial_times.append(np.subtract(read_serial_clocks(), start))

    with threadpool_limits(1):
        one_thread_seconds = measure_seconds(function, *arguments)
    with threadpool_limits(2):
        seconds = measure_seconds(run_and_record)
    serial_seconds, serial_cpu_seconds = np.median(serial_times, axis=0)
    serial_fraction = min(1, serial_seconds / one_thread_seconds)
    projection = 1 / (serial_fraction + (1 - serial_fraction) / PROJECTED_CORES)
    return Row(
        job,
        seconds,
        {"one thread": one_thread_seconds},
        1.6 if one_thread_seconds > MIN_SCALING_SECONDS else None,
        notes=[
            f"{format_milliseconds(serial_seconds)} ms outside parallel regions "
            f"({format_milliseconds(serial_cpu_seconds)} ms of CPU time)",
            f"projection for {PROJECTED_CORES} cores: at most {projection:.1f}x",
        ],
    )


def bench_training_threads() -> Iterator[Row]:
    for shape in [*LARGE_SHAPES, Shape(2500, 2500, 100, "float32")]:
        yield measure_scaling(
            f"LDA, {shape}", fk.compute_lda_transform, *make_embeddings(shape), shape.dims
        )
    yield measure_scaling(
        "sparse LDA, 10,000 x 30,000",
        fk.compute_lda_transform,
        *make_documents(10_000, 30_000, 1_000_000, zipf=True),
    )
    shape = Shape(200_000, 200, 5000, "float32")
    yield measure_scaling(f"PLDA, {shape}", fk.compute_plda, *make_embeddings(shape))


def bench_score_threads() -> Iterator[Row]:
    negatives, positives = make_class_scores(10_000_000)
    yield measure_scaling("EER, 10,000,000", fk.equal_error_rate, negatives, positives)
    yield measure_scaling("ROC, 10,000,000", fk.compute_roc_curve, positives, negatives)
    labels, scores = make_labeled_scores(10_000_000)
    yield measure_scaling(
        "Scores.summary(), 10,000,000", lambda: fk.Scores.from_labels(labels, scores).summary()
    )
    yield measure_scaling("calibrate, 10,000,000", fk.calibrate, labels, scores)


def bench_scoring_threads() -> Iterator[Row]:
    X, y = make_spectral_embeddings(101_000, 384)
    yield measure_scaling(
        "Pairs.at_fpr([1e-4, 1e-6]), 20,000 x 384",
        lambda: fk.Pairs(X[:20_000], y[:20_000]).at_fpr([1e-4, 1e-6]),
    )
    yield measure_scaling(
        "pairwise EER, 20,000 x 384", fk.pairwise_equal_error_rate, X[:20_000], y[:20_000]
    )
    yield measure_scaling(
        "search, 1,000 probes in 100,000 x 384", fk.search, X[1000:], X[:1000], 10
    )
    trials = np.random.default_rng(0).integers(0, len(X), (2, 2_000_000))
    yield measure_scaling("cosine_scores, 2,000,000 trials", fk.cosine_scores, X, X, *trials)


def bench_threads() -> Iterator[Row]:
    yield from bench_score_threads()
    yield from bench_training_threads()
    yield from bench_scoring_threads()


def bench_interrupts() -> Iterator[Row]:
    """The maximum latency from Ctrl-C to KeyboardInterrupt, at several points of each job."""
    low, high = make_class_scores(200_000_000)
    scores = fk.Scores(positives=high, negatives=low)
    jobs: dict[str, Callable[[], Any]] = {
        "ROC, 200,000,000": partial(fk.compute_roc_curve, high, low),
        "summary(), 200,000,000": scores.summary,
        "ROC vertices, 200,000,000": partial(scores.roc_curve, 1000),
        "interval, 200,000,000": partial(
            scores.confidence_interval, fk.Scores.auc, level=0.3, resamples=3
        ),
        "pairwise EER, 60,000 rows": partial(
            fk.pairwise_equal_error_rate, *make_embeddings(Shape(60_000, 200, 100, "float32"))
        ),
    }
    for shape in (LARGE_SHAPES[0], *LARGE_SHAPES[3:]):
        jobs[f"LDA, {shape}"] = partial(fk.compute_lda_transform, *make_embeddings(shape))
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    for name, job in jobs.items():
        start = time.perf_counter()
        job()
        latencies = []
        for delay in (time.perf_counter() - start) * np.array([0.1, 0.35, 0.6, 0.8]):
            start = time.perf_counter()
            try:
                signal.setitimer(signal.ITIMER_REAL, delay)
                job()
                signal.setitimer(signal.ITIMER_REAL, 0)
            except KeyboardInterrupt:
                latencies.append(time.perf_counter() - start - delay)
        yield Row(f"maximum latency of Ctrl-C, {name}", max(latencies), {})
