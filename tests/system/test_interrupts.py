"""Interrupts and progress, in long calls on large views of small buffers."""

import itertools
import pickle
import signal
import threading
import tracemalloc
from collections import Counter
from contextlib import contextmanager

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided
from threadpoolctl import threadpool_limits
from tqdm.auto import tqdm

import fisherkit as fk
from reference import EXAMPLE_LABELS, EXAMPLE_ROWS

pytestmark = pytest.mark.uninstrumented


@pytest.fixture(autouse=True)
def limit_threads():
    fk.compute_lda_transform(*make_overlapping_data(5000, 100))  # so no signal interrupts an import
    with threadpool_limits(2):  # so the calls are long on any machine
        yield


@contextmanager
def expect_interrupt():
    """Send SIGINT repeatedly, and raise on the third that is handled within one instruction.

    Python itself handles a signal once, when a call returns. A third requires a call that polls.
    """
    signal_counts = Counter()

    def interrupt(_, frame):
        signal_counts[frame, frame.f_lasti] += 1
        if signal_counts[frame, frame.f_lasti] == 3:
            raise KeyboardInterrupt

    def send_signals():
        while not done.wait(0.05):
            signal.raise_signal(signal.SIGINT)

    done, sender = threading.Event(), threading.Thread(target=send_signals)
    previous_handler = signal.signal(signal.SIGINT, interrupt)
    sender.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            yield
    finally:
        signal.signal(signal.SIGINT, lambda *_: None)
        done.set()
        sender.join()
        signal.signal(signal.SIGINT, previous_handler)


def make_overlapping_data(row_count, column_count):
    values = np.random.default_rng(0).random(row_count + column_count, np.float32)
    X = as_strided(values, (row_count, column_count), (4, 4), writeable=False)
    return X, np.arange(row_count) % 5


LDA_SHAPES = {"tall": (2_000_000, 1000), "wide": (1500, 1_000_000), "large": (40_000, 20_000)}
CALLS = {
    "EER": lambda: fk.equal_error_rate(np.broadcast_to(0.0, 3 * 10**10), [1]),
    **{
        f"{name} LDA": lambda shape=shape: fk.compute_lda_transform(*make_overlapping_data(*shape))
        for name, shape in LDA_SHAPES.items()
    },
    "apply": lambda: fk.LdaTransform(np.ones((2, 50_000)), np.ones(2)).apply(
        make_overlapping_data(1_000_000, 50_000)[0]
    ),
    "pairs": lambda: fk.pairwise_equal_error_rate(*make_overlapping_data(300_000, 8)),
    "cosines": lambda: fk.cosine_scores(
        *[make_overlapping_data(9, 200_000)[0]] * 2, *np.arange(2_000_000).reshape(2, -1) % 9
    ),
}


@pytest.mark.parametrize("name", CALLS)
def test_interrupt_cancels_call(name):
    with expect_interrupt():
        CALLS[name]()
    assert len(fk.compute_lda_transform(EXAMPLE_ROWS, EXAMPLE_LABELS).Z) == 2


def test_interval_returns_to_python_before_drawing_all_seeds():
    """Python handles signals between batches of resamples, so the first batch must come early."""
    call_counter = itertools.count()

    def interrupt_third_call(scores):
        if next(call_counter) == 2:
            raise KeyboardInterrupt
        return scores.auc()

    scores = fk.Scores(positives=range(5, 15), negatives=range(10))
    tracemalloc.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            scores.confidence_interval(interrupt_third_call, resamples=10**7)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < 12 * 10**7  # the results take 8 bytes per resample, and so would the seeds


def test_interrupt_cancels_qr_factorization(linalg):
    with expect_interrupt():
        linalg.triangular_root(make_overlapping_data(5000, 5000)[0])


def test_interrupted_update_preserves_state():
    X, y = make_overlapping_data(*LDA_SHAPES["tall"])
    statistics = fk.LdaStatistics().update(X[:50], y[:50])
    before = pickle.dumps(statistics)
    with expect_interrupt():
        statistics.update(X, y + 2)
    assert pickle.dumps(statistics) == before


@pytest.mark.parametrize("shape", LDA_SHAPES)
def test_progress_advances_during_fit(monkeypatch, shape):
    fractions = []

    def record_progress(bar, _):
        fractions.append(bar.n)
        if sum(0 < a < b < 1 for a, b in itertools.pairwise(fractions)) == 2:
            raise InterruptedError

    monkeypatch.setattr(tqdm, "update", record_progress)
    with pytest.raises(InterruptedError):
        fk.compute_lda_transform(*make_overlapping_data(*LDA_SHAPES[shape]), progress=True)
