"""Forks while other threads use an LdaStatistics."""

import textwrap

import pytest

from reference import run_python

pytestmark = [pytest.mark.uninstrumented, pytest.mark.posix]

PRELUDE = """
import faulthandler, os, pickle, signal, threading
faulthandler.dump_traceback_later(120, exit=True)
rng = np.random.default_rng(0)
def run_in_child(check):
    if (pid := os.fork()) == 0:
        signal.alarm(20)
        passed = False
        try:
            passed = check()
        finally:
            os._exit(0 if passed else 1)
    return os.waitpid(pid, 0)[1]
"""


def test_child_inherits_complete_update():
    code = """
        updating, forking = threading.Event(), threading.Event()
        os.register_at_fork(before=forking.set)  # runs before fisherkit's hook

        X, labels = rng.normal(size=(40_000, 20)), np.arange(40_000) % 4
        statistics = fk.LdaStatistics().update(X[:100], labels[:100] % 2)
        expected = fk.LdaStatistics().update(X[:100], labels[:100] % 2).update(X, labels).solve()

        add = fk._core.Statistics.add
        def add_during_fork(*arguments):  # the new labels are registered, but not their rows
            updating.set()
            forking.wait()
            add(*arguments)
        fk._core.Statistics.add = add_during_fork

        thread = threading.Thread(target=statistics.update, args=(X, labels))
        thread.start()
        updating.wait()
        def is_complete():
            return np.array_equal(pickle.loads(pickle.dumps(statistics)).solve().Z, expected.Z)
        print(run_in_child(is_complete), is_complete())
    """
    assert run_python(PRELUDE + textwrap.dedent(code)) == "0 True"


def test_concurrent_forks_do_not_deadlock():
    code = """
        from concurrent.futures import ThreadPoolExecutor
        X, labels = rng.normal(size=(2000, 60)), np.arange(2000) % 40
        shared = [fk.LdaStatistics().update(X, labels) for _ in range(2)]
        done = threading.Event()

        def update_until_done(statistics):
            while not done.is_set():
                statistics.merge(fk.LdaStatistics().update(X, labels)).solve()

        def solve_in_new_thread():
            results = []
            thread = threading.Thread(target=lambda: results.extend(s.solve() for s in shared))
            thread.start()
            thread.join()
            return len(results) == 2 and repr(fk.LdaStatistics())

        with ThreadPoolExecutor(4) as pool:
            futures = [pool.submit(update_until_done, statistics) for statistics in shared]
            statuses = set(pool.map(run_in_child, [solve_in_new_thread] * 8))
            done.set()
        print(statuses, [future.result() for future in futures])
    """
    assert run_python(PRELUDE + textwrap.dedent(code)) == "{0} [None, None]"
