"""Map-reduce over chunks, on a local scheduler or on a cluster."""

import math
import os
import pickle
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple
from uuid import uuid4

import cloudpickle  # type: ignore[import-untyped]
from dask import config
from dask.base import get_scheduler
from dask.callbacks import Callback
from dask.delayed import delayed
from dask.utils import funcname
lazy from distributed import as_completed

from .._extras import require_extra

# Small enough for a worker to hold this many partial results, and large enough for a shallow tree.
_MERGE_FAN_IN = 4
# Dask warns about a graph of more than 10 MB.
_MAX_UPLOAD_BYTES = 1 << 23


class ClusterSize(NamedTuple):
    thread_count: int  # of all workers
    bytes_per_thread: float  # the lowest memory limit, or infinity


def map_reduce[Result](
    function: Callable[..., Result],
    calls: Sequence[tuple[Any, ...]],
    merge: Callable[..., Result],
    progress_title: str | None = None,
    shared: Sequence[Any] = (),
    on_call_finished: Callable[[], object] | None = None,
) -> Result:
    """Reduce ``function(*call, *shared)`` over ``calls`` by a tree of ``merge(results, *shared)``.

    With a ``progress_title``, a progress bar counts the calls. Otherwise ``on_call_finished``, if
    given, runs on the client after each call.
    """
    if progress_title:
        with require_extra("progress"):
            from tqdm.auto import tqdm

        with tqdm(desc=progress_title, total=len(calls), unit="chunk") as bar:
            return map_reduce(function, calls, merge, None, shared, bar.update)
    shared = list(map(broadcast_value, shared))
    leaves = level = [delayed(function)(*call, *shared) for call in calls]
    while len(level) > 1:
        starts = range(0, len(level), _MERGE_FAN_IN)
        level = [
            delay_on_list(merge, level[start : start + _MERGE_FAN_IN], *shared) for start in starts
        ]
    (root,) = level
    result: Result = (
        root.compute()
        if on_call_finished is None
        else _compute_with_callback(root, leaves, on_call_finished)
    )
    return result


def delay_on_list(function: Callable[..., Any], tasks: Sequence[Any], *arguments: Any) -> Any:
    """Return a task for ``function(list(tasks), *arguments)``.

    Given a list, `delayed` would optimize the graph of its tasks, which takes time for every call
    and drops the references to persisted results.
    """
    call = delayed(partial(_call_on_list, function, len(tasks)))
    return call(*tasks, *arguments, dask_key_name=f"{funcname(function)}-{uuid4().hex}")


def _call_on_list(function: Callable[..., Any], length: int, *arguments: Any) -> Any:
    return function(list(arguments[:length]), *arguments[length:])


def _get_client() -> Any:
    """Return the distributed client, or None under a local scheduler."""
    return getattr(get_scheduler(), "__self__", None)


def get_cluster_size() -> ClusterSize:
    if (client := _get_client()) is None:
        return ClusterSize(config.get("num_workers", None) or os.process_cpu_count() or 1, math.inf)
    workers = client.scheduler_info(n_workers=-1)["workers"].values()
    return ClusterSize(
        max(1, sum(worker["nthreads"] for worker in workers)),
        min(
            ((worker["memory_limit"] or math.inf) / worker["nthreads"] for worker in workers),
            default=math.inf,
        ),
    )


def upload_value(value: Any) -> Any:
    """Return a task for ``value``. The scheduler keeps a copy, so it survives a worker's loss."""
    if _get_client() is None:
        return delayed(value, traverse=False)
    data = cloudpickle.dumps(value)
    starts = range(0, len(data), _MAX_UPLOAD_BYTES)
    parts = [delayed(bytes)(data[start : start + _MAX_UPLOAD_BYTES]).persist() for start in starts]
    return delay_on_list(_load_value, parts)


def _load_value(parts: list[bytes]) -> Any:
    return pickle.loads(b"".join(parts))


def broadcast_value(value: Any) -> Any:
    """Send a large argument directly to the workers, instead of through the scheduler's graph."""
    if (client := _get_client()) is None:
        return delayed(value, traverse=False)
    # scatter times out without a worker, and an adaptive cluster starts one only for a task. The
    # task's result keeps that worker from being retired until the value has arrived.
    placeholder = client.submit(int, pure=False)
    placeholder.result()
    return client.scatter([value], broadcast=True, hash=False)[0]


def _compute_with_callback(root: Any, leaves: list[Any], callback: Callable[[], object]) -> Any:
    if (client := _get_client()) is None:
        keys = {leaf.key for leaf in leaves}
        with Callback(posttask=lambda key, *_: key in keys and callback()):
            return root.compute()
    result, *futures = client.compute([root, *leaves])
    try:
        for future in as_completed(futures):
            callback()
            future.release()
        return result.result()
    finally:  # after Ctrl-C, the traceback would keep the remaining tasks scheduled
        for future in (result, *futures):
            future.release()
