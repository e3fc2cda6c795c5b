"""Process exit, forks and other libraries' thread pools, during a call on another thread."""

import textwrap

import pytest

from reference import run_python

pytestmark = pytest.mark.uninstrumented

# Most of this fit is spent in the eigensolver, whose threads spin between its steps.
PRELUDE = """
import os, signal, threading, time, threadpoolctl
X = np.random.default_rng(0).normal(size=(1250, 1250))
def fit(size=1250):
    return fk.compute_lda_transform(X[:size, :size], np.arange(size) % (size // 3)).Z
def run_in_child(check):
    if (child := os.fork()) == 0:
        signal.alarm(20)
        os._exit(0 if check() else 1)
    return os.waitpid(child, 0)[1] == 0
"""


def run_with_prelude(code):
    return run_python(PRELUDE + textwrap.dedent(code))


@pytest.mark.parametrize(
    "call",
    [
        "fk.equal_error_rate(X[:60].ravel(), X[60:120].ravel())",
        "fk.equal_error_rate(np.broadcast_to(0.0, 10**12), [1])",
        "fk._core.linalg.leading_eigenpairs(X, 1)",
        "fk.compute_lda_transform(np.broadcast_to(X[0], (10**6, 1250)), labels, progress=True)",
    ],
    ids=["returning", "polling", "in the eigensolver", "showing progress"],
)
def test_exit_during_daemon_thread_call(request, call):
    if "linalg" in call:
        request.getfixturevalue("linalg")
    code = f"""
        import tqdm.auto
        tqdm.auto.tqdm.update = lambda *_: time.sleep(0.2)
        class SlowExit:
            def __del__(self, sleep=time.sleep):
                sleep(0.25)
        np.slow_exit = SlowExit()  # keeps the thread running during interpreter shutdown
        labels = np.arange(10**6) % 2
        fit(60)
        def call_repeatedly():
            while True:
                {call}
        thread = threading.Thread(target=call_repeatedly, daemon=True)
        thread.start()
        time.sleep(0.3)
        print(thread.is_alive())
    """
    assert run_with_prelude(code) == "True"


@pytest.mark.posix
def test_fork_during_fit():
    code = """
        expected, expected_small, results, child_results = fit(), fit(200), [], []
        thread = threading.Thread(target=lambda: results.append(fit()))
        thread.start()
        while thread.is_alive():
            child_results.append(run_in_child(lambda: np.allclose(fit(200), expected_small)))
        print(np.allclose(results[0], expected), set(child_results))
    """
    assert run_with_prelude(code) == "True {True}"


def test_fit_preserves_other_thread_pools():
    code = """
        fit(60)
        pools = threadpoolctl.ThreadpoolController()
        def get_thread_counts():
            return tuple(pool["num_threads"] for pool in pools.info())
        pools.limit(limits=2)
        observed, thread = {get_thread_counts()}, threading.Thread(target=fit)
        thread.start()
        while thread.is_alive():
            observed.add(get_thread_counts())
        print(len(observed | {get_thread_counts()}))
    """
    assert run_with_prelude(code) == "1"
