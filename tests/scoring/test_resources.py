"""Memory use, progress reports and interruption of the calls that score all pairs."""

import signal
import textwrap
from contextlib import contextmanager

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import fisherkit as fk
from embedding_cases import make_embeddings
from memory_measurement import PRELUDE
from reference import run_python

pytestmark = pytest.mark.uninstrumented

SETUP = """
X = rng.standard_normal(({row_count}, 64), np.float32)
y = np.arange(len(X)) % {class_count}
X += 0.7 * rng.standard_normal((y.max() + 1, 64), np.float32)[y]
plda = fk.Plda(np.zeros(64), np.eye(64), np.ones(64))
"""


# 12,000 rows take 3 MB, and their pairs' scores 576 MB; 200,000 rows take 51 MB, and
# 102 MB once a Plda has projected them.
@pytest.mark.parametrize(
    ("row_count", "class_count", "call", "max_megabytes"),
    [
        (12_000, 1200, "fk.Pairs(X, y).at_fpr([1e-4, 1e-6])", 14),
        (12_000, 1200, "fk.Pairs(X, y).auc()", 24),
        (12_000, 3, "fk.Pairs(X, y).equal_error_rate()", 24),
        (200_000, 9, "fk.search(X, X[:500], 10)", 4),
        (200_000, 9, "fk.search(X[:500], X, 1)", 100),
        (200_000, 999, "fk.Identification(X, y, X[:500], y[:500])", 8),
        (200_000, 9, "fk.search(X, X[:500], 10, scorer=plda)", 6),
        (200_000, 9, "fk.search(X, X[:5], scorer=fk.AsNorm(X[:20], scorer=plda))", 12),
        (200_000, 999, "fk.Identification(X, y, X[:500], y[:500], scorer=plda)", 10),
        (200_000, 999, "fk.Pairs(X, y, scorer=plda)", 102 + 20),
        (12_000, 9, "fk.AsNorm(X[:3000]).scores(X, X, y, np.arange(len(X)))", 10),
    ],
)
@pytest.mark.linux
def test_peak_memory(row_count, class_count, call, max_megabytes):
    setup = PRELUDE + SETUP.format(row_count=row_count, class_count=class_count)
    assert (
        float(run_python(f"{setup}print(measure_peak_megabytes(lambda: {call}))")) < max_megabytes
    )


@pytest.mark.parametrize(
    ("thread_count", "setup", "bytes_per_positive"),
    [(7, "", 24), (2, "X = np.round(X)", 24), (2, "X[3001:] = X[:2999]", 48)],
    ids=["many threads", "few distinct scores", "many distinct ties"],
)
@pytest.mark.linux
def test_roc_curve_peak_memory(thread_count, setup, bytes_per_positive):
    code = f"""
        X = rng.normal(size=(6000, 8))
        {setup}
        threadpoolctl.threadpool_limits({thread_count})
        pairs = fk.Pairs(X, np.arange(6000) % 4, scorer="euclidean")
        print(measure_peak_megabytes(pairs.auc) - {bytes_per_positive} * pairs.counts[0] / 1e6)
    """
    assert float(run_python(PRELUDE + textwrap.dedent(code))) < 68 + 2 * thread_count


def make_large_input():
    """Return embeddings and labels whose pairs would take many minutes to score."""
    values = np.random.default_rng(0).standard_normal(1_000_008, np.float32)
    return as_strided(values, (1_000_000, 8), (4, 4), writeable=False), np.arange(1_000_000) // 2


CALLS = {
    "rates": lambda X, y: fk.Pairs(X, y, progress=True).at_fpr(1e-6),
    "curve": lambda X, y: fk.Pairs(X, y, progress=True).auc(),
    "false matches": lambda X, y: fk.Pairs(X, y, progress=True).find_false_matches(),
    "EER": lambda X, y: fk.pairwise_equal_error_rate(X, y, progress=True),
    "search": lambda X, y: fk.search(X, X, progress=True),
    "identification": lambda X, y: fk.Identification(X, y, X[1:], y[1:], progress=True),
}


@pytest.mark.parametrize("call", CALLS)
def test_progress_and_keyboard_interrupt(call, monkeypatch):
    fractions = []

    def update_progress(fraction):
        fractions.append(fraction)
        if len(fractions) > 2 and 0 < fractions[-3] < fractions[-2] < fraction < 1:
            signal.raise_signal(signal.SIGINT)
        assert len(fractions) < 200, "the progress fraction does not increase"

    @contextmanager
    def open_progress_bar(_title):
        yield update_progress

    monkeypatch.setattr("fisherkit._scoring.scorer.open_progress_bar", open_progress_bar)
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            CALLS[call](*make_large_input())
    finally:
        signal.signal(signal.SIGINT, previous_handler)


def test_progress_bar_output(rng, capsys):
    fk.pairwise_equal_error_rate(*make_embeddings(rng, 50, 4, 3), progress=True)
    assert "100%" in capsys.readouterr().err


def test_memory_error_reports_size():
    X = np.broadcast_to(1.0, (2_000_000, 1))
    for call in (
        lambda: fk.cosine_scores(X, X),
        lambda: fk.search(X, X, len(X)),
        lambda: fk.Pairs(X, np.arange(len(X)) % 2).auc(),
    ):
        with pytest.raises(MemoryError, match=r"needs \d+\.\d+ GB"):
            call()
