import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest
from threadpoolctl import ThreadpoolController, threadpool_info, threadpool_limits

import fisherkit as fk
from fisherkit import _core
from reference import assert_rows_close, make_labeled_data, run_python


def get_thread_counts():
    return {pool["filepath"]: pool["num_threads"] for pool in threadpool_info()}


def test_concurrent_calls_match_serial(rng):
    shapes = [(6000, 120, 30), (200, 1500, 10), (900, 900, 5)]
    data = [make_labeled_data(rng, *shape) for shape in shapes]
    low, high = rng.normal(size=(2, 400_000))
    shared = fk.Scores(positives=high, negatives=low)
    calls = [
        lambda dataset=dataset: fk.compute_lda_transform(*dataset, 9, 20).Z for dataset in data
    ] + [
        lambda: np.array([fk.equal_error_rate(low, high)]),
        lambda: np.array([fk.pairwise_equal_error_rate(*data[2])]),
        lambda: np.array([shared.summary()]),
        lambda: fk.compute_roc_curve(high, low).true_positive_rate[None],
    ]
    serial = [call() for call in calls]
    before = get_thread_counts()
    with ThreadPoolExecutor(8) as pool:
        for result, expected in zip(
            pool.map(lambda call: call(), calls * 4), serial * 4, strict=True
        ):
            assert_rows_close(result, expected, 1e-12)
    assert get_thread_counts() == before


def test_statistics_are_thread_safe(rng):
    X, y = make_labeled_data(rng, 20_000, 30, 50)
    shared = fk.LdaStatistics().update(X[:500], y[:500])

    def add_batch(start):
        batch = X[start : start + 500], y[start : start + 500]
        if start % 1000:
            shared.update(*batch).solve()
        else:
            shared.merge(fk.LdaStatistics().update(*batch))

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(add_batch, range(500, 20_000, 500)))
    assert_rows_close(shared.solve().Z, fk.compute_lda_transform(X, y).Z)


@pytest.mark.racy
def test_concurrent_input_mutation(rng):
    X, y = make_labeled_data(rng, 2000, 150, 9)
    scores, weights, index = X.ravel(), np.ones(X.size), np.zeros(50_000, np.intp)
    positive_mask = rng.random(X.size) < 0.5
    names = [f"the name of class {label}" for label in y]
    calls = [
        lambda: fk.equal_error_rate(scores[::2], scores),
        lambda: fk.compute_roc_curve(scores[:999], scores),
        lambda: fk.Scores.from_labels(positive_mask, scores, sample_weight=weights).summary(),
        lambda: fk.compute_lda_transform(X, y, sample_weight=weights[:2000]),
        lambda: fk.compute_lda_transform(X.T, y[:150], sample_weight=weights[:150]),
        lambda: fk.cosine_scores(X, X, index, index),
        lambda: fk.pairwise_equal_error_rate(X, y),
        lambda: fk.class_means(X, names),
    ]
    done = threading.Event()

    def mutate_inputs():
        while not done.is_set():
            np.negative(scores, out=scores)
            np.logical_not(positive_mask, out=positive_mask)
            names[:] = [f"the name of class {label}" for label in y]  # frees the old strings
            weights[rng.integers(0, 150, 50)] = rng.integers(0, 2, 50)
            for array, invalid_value in [(scores, np.nan), (index, 1 << 40), (weights, np.nan)]:
                array[7], array[7] = invalid_value, 1

    success_count = 0
    with ThreadPoolExecutor(1) as pool:
        mutation = pool.submit(mutate_inputs)
        try:
            for call in calls * 15:
                with suppress(ValueError, IndexError, RuntimeError):
                    call()
                    success_count += 1
        finally:
            done.set()
        mutation.result()
    assert success_count > 0


@pytest.mark.uninstrumented
@pytest.mark.posix
def test_calls_in_forked_child():
    code = """
        import multiprocessing
        X, y = np.random.default_rng(0).normal(size=(9000, 200)), np.arange(9000) % 7
        def call(_=None):
            return fk.compute_lda_transform(X, y).Z.tolist(), fk.equal_error_rate(X.ravel(), X[0])
        expected = call()
        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(pool.map(call, range(3)) == [expected] * 3)
    """
    assert run_python(code) == "True"


# Prints the number of threads that run one long loop, from a progress callback inside the loop.
THREAD_COUNT_PROGRAM = """
import os, threadpoolctl
from tqdm.auto import tqdm
X = np.random.default_rng(0).standard_normal((200_000, 8), np.float32)
{limit}
idle_count = len(os.listdir("/proc/self/task"))
def print_thread_count(bar, _):
    if bar.n > 0:
        print(1 + len(os.listdir("/proc/self/task")) - idle_count, flush=True)
        os._exit(0)
tqdm.update, tqdm.monitor_interval = print_thread_count, 0  # 0 disables the monitor thread
fk.search(X, X, progress=True)
"""


@pytest.mark.uninstrumented
@pytest.mark.parametrize(
    ("limit", "environment", "expected"),
    [
        ("", {}, None),
        ("threadpoolctl.threadpool_limits(3, 'blas')", {}, 3),
        ("threadpoolctl.threadpool_limits(1, 'blas')", {}, 1),
        ("os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])", {}, 1),
        ("", {"OMP_NUM_THREADS": "1"}, 1),
    ],
    ids=["default", "three", "threadpoolctl", "affinity", "OMP_NUM_THREADS"],
)
@pytest.mark.linux
def test_running_threads_match_limit(limit, environment, expected):
    inherited = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"}
    thread_count = int(
        run_python(THREAD_COUNT_PROGRAM.format(limit=limit), env=inherited | environment)
    )
    assert thread_count == (expected or min(os.process_cpu_count(), _core.read_cgroup_cpu_quota()))


def test_limit_is_restored(rng):
    data = make_labeled_data(rng, 3000, 50, 5)
    before = get_thread_counts()
    with threadpool_limits(1):
        fk.compute_lda_transform(*data)
        # These include fisherkit's pool. OpenMP is excluded, because it ignores limits under Wine.
        pools = ThreadpoolController().select(user_api="blas").info()
        assert {pool["num_threads"] for pool in pools} == {1}
    assert get_thread_counts() == before


@pytest.mark.parametrize("first_on_main", [True, False])
def test_overlapping_limits_are_restored(first_on_main):
    controller = ThreadpoolController().select(internal_api="fisherkit")
    default = _core.get_thread_limit()
    with ThreadPoolExecutor(1) as first_worker, ThreadPoolExecutor(1) as second_worker:

        def run_on(thread, call):
            return thread.submit(call).result() if thread else call()

        threads = [None if first_on_main else first_worker, second_worker]
        limits = [
            run_on(thread, lambda: controller.limit(limits=default + 1)) for thread in threads
        ]
        for thread, limit in zip(threads, limits, strict=True):
            assert run_on(thread, _core.get_thread_limit) == default + 1
            run_on(thread, limit.restore_original_limits)
        assert [
            run_on(thread, _core.get_thread_limit) for thread in (None, first_worker, second_worker)
        ] == [default] * 3


def test_local_limit_overrides_main_thread_limit():
    controller = ThreadpoolController().select(internal_api="fisherkit")
    default = _core.get_thread_limit()
    with ThreadPoolExecutor(1) as worker:

        def get_worker_counts():
            counts = worker.submit(lambda: (_core.get_thread_limit(), controller.info()))
            limit, (info,) = counts.result()
            return {limit, info["num_threads"]}

        with controller.limit(limits=default + 1):
            limiter = worker.submit(controller.limit, limits=default).result()
            assert get_worker_counts() == {default}
            worker.submit(limiter.restore_original_limits).result()
            assert get_worker_counts() == {default + 1}
        assert get_worker_counts() == {default}


def test_only_main_thread_limit_is_inherited():
    controller = ThreadpoolController().select(internal_api="fisherkit")
    default = _core.get_thread_limit()
    with ThreadPoolExecutor(1) as worker:
        with controller.limit(limits=default + 1):
            assert worker.submit(_core.get_thread_limit).result() == default + 1
        worker.submit(controller.limit, limits=default + 2).result()
        assert _core.get_thread_limit() == default
