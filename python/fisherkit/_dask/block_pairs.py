"""Plans a pass over all pairs of row blocks, and runs it in batches of tasks."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from .chunks import MAX_CHUNK_BYTES
from .reduction import ClusterSize, get_cluster_size, map_reduce

# A task of this many rows squared takes seconds, so little work is lost with a worker.
_MAX_BLOCK_ROWS = 1 << 16
_TASKS_PER_THREAD = 4
# A task loads, rotates and quantizes its rows. Per row, that takes as long as this many pairs.
_SETUP_PAIRS_PER_ROW = 4096
# A worker fetches the inputs of all its ready tasks at once, and the scheduler keeps the replicas
# of a block while many tasks wait for it. With one graph per pass, every worker would therefore
# accumulate every block. Batches of this size prevent that, and bound the size of the graph.
_BATCH_TASKS_PER_THREAD = 8
# Dask spills from 60% of a worker's memory limit. The rest must hold a task's quantized rows and
# the blocks in transit, which it cannot spill.
_BLOCKS_PER_MEMORY_LIMIT = 32


class BlockTask(NamedTuple):
    """The pairs between two blocks or, if ``is_diagonal``, within each of one or two blocks."""

    block: int
    other_block: int | None
    is_diagonal: bool = False


class PassPlan(NamedTuple):
    """The row boundaries of the blocks of one set, or of two sets."""

    boundaries: list[int]
    test_boundaries: list[int] | None

    def list_tasks(self) -> Iterator[BlockTask]:
        """Yield tasks of equal cost that together cover each pair of rows once.

        They follow the wrapped diagonals of the grid of blocks, so that consecutive tasks read
        different blocks, which are on different workers.
        """
        count = len(self.boundaries) - 1
        if self.test_boundaries is not None:
            test_count = len(self.test_boundaries) - 1
            for offset in range(min(count, test_count)):
                for index in range(max(count, test_count)):
                    yield (
                        BlockTask(index, (index + offset) % test_count)
                        if count >= test_count
                        else BlockTask((index + offset) % count, index)
                    )
            return
        for offset in range(1, count // 2 + 1):
            for index in range(offset if 2 * offset == count else count):
                other = (index + offset) % count
                yield BlockTask(min(index, other), max(index, other))
        # A block has half as many pairs within itself as with another block.
        for index in range(0, count, 2):
            yield BlockTask(index, index + 1 if index + 1 < count else None, is_diagonal=True)


def _estimate_makespan(row_count: int, block_count: int, thread_count: int) -> float:
    """Estimate the duration of a pass over one set, in units of the time for one pair."""
    block_row_count = row_count / block_count
    tasks_per_thread = math.ceil(block_count**2 / (2 * thread_count))
    return tasks_per_thread * block_row_count * (block_row_count + _SETUP_PAIRS_PER_ROW)


def plan_pass(
    row_count: int, test_row_count: int | None, row_bytes: int, cluster: ClusterSize
) -> PassPlan:
    """Choose the largest blocks that occupy the cluster and fit in its workers.

    A task reads O(b) rows to compare O(b^2) pairs, so larger blocks transfer less in total.
    """
    max_bytes = min(MAX_CHUNK_BYTES, cluster.bytes_per_thread / _BLOCKS_PER_MEMORY_LIMIT)
    max_rows = max(1, min(_MAX_BLOCK_ROWS, int(max_bytes // row_bytes)))
    task_count = _TASKS_PER_THREAD * cluster.thread_count

    def split_rows(count: int, min_block_count: float) -> list[int]:
        block_count = min(count, math.ceil(max(min_block_count, count / max_rows)))
        return [count * index // block_count for index in range(block_count + 1)]

    if test_row_count is None:
        min_count = math.ceil(row_count / max_rows)
        block_count = min(
            range(min_count, max(min_count, math.ceil(math.sqrt(2 * task_count))) + 1),
            key=lambda count: _estimate_makespan(row_count, count, cluster.thread_count),
        )
        return PassPlan(split_rows(row_count, block_count), None)
    square_block_count = min(task_count, math.sqrt(task_count * row_count / test_row_count))
    boundaries = split_rows(row_count, square_block_count)
    return PassPlan(boundaries, split_rows(test_row_count, task_count / (len(boundaries) - 1)))


def reduce_in_batches[Result](
    function: Callable[..., Result],
    calls: Sequence[tuple[Any, ...]],
    merge: Callable[[list[Result]], Result],
    report_progress: Callable[[float], None] | None,
) -> Result:
    """Like `map_reduce`, but submit one batch of the calls at a time."""
    finished_count = 0

    def count_finished_call() -> None:
        nonlocal finished_count
        finished_count += 1
        if report_progress is not None:
            report_progress(finished_count / len(calls))

    callback = None if report_progress is None else count_finished_call
    results: list[Result] = []
    remaining = iter(calls)
    # The cluster is measured for each batch, because an adaptive one grows with its load.
    while batch := list(
        islice(remaining, _BATCH_TASKS_PER_THREAD * get_cluster_size().thread_count)
    ):
        # Merging also copies a single result, whose arrays may be unaligned after the transfer.
        results = [merge([*results, map_reduce(function, batch, merge, on_call_finished=callback)])]
    return results[0]
