import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from threadpoolctl import threadpool_limits

import fisherkit as fk
from fisherkit import _core
from reference import make_labeled_data


@pytest.mark.parametrize("thread_count", [1, 2])
def test_counts_only_parallel_regions_of_calling_thread(rng, thread_count):
    X, y = make_labeled_data(rng, 700, 500, 5)
    before, start = _core.get_parallel_seconds(), time.perf_counter()
    with threadpool_limits(thread_count):
        fk.compute_lda_transform(X, y)
    parallel_seconds = _core.get_parallel_seconds() - before
    assert parallel_seconds < time.perf_counter() - start  # nested regions count once
    assert (parallel_seconds > 0) == (thread_count > 1)
    assert 0 <= _core.get_parallel_cpu_seconds() <= time.thread_time()
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(_core.get_parallel_seconds).result() == 0
