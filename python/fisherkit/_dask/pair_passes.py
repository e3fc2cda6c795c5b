"""The passes of `Pairs` as Dask tasks.

The core's algorithms call the methods of `DaskPasses`. A task calls the method of the same name on
a `PairSet` of two blocks of rows, and the results are merged in a tree.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from .. import _core
from .._scoring.scorer import PreparedEmbeddings
from .._validation.arrays import Array, make_contiguous
from .block_pairs import PassPlan, reduce_in_batches
from .reduction import upload_value

# A task may collect this many times its proportional part of a bracket's capacity. If it finds more
# scores in the bracket it subsamples them, which costs another pass.
_TASK_CAPACITY_FACTOR = 8
_MIN_TASK_CAPACITY = 1 << 12

type _Bracket = tuple[float, float, int]  # low, high, capacity


class LabeledBlock:
    """Consecutive rows of one set, as a worker stores them."""

    def __init__(
        self,
        embeddings: PreparedEmbeddings,
        first_row: int,
        class_ids: Array,
        source_ids: Array | None,
        row_hashes: Array | None,
    ) -> None:
        self.embeddings, self.first_row = embeddings, first_row
        self.class_ids, self.source_ids, self.row_hashes = class_ids, source_ids, row_hashes

    def __sizeof__(self) -> int:
        """Dask places tasks and spills to disk by this size."""
        arrays = [*self.embeddings, self.class_ids, self.source_ids, self.row_hashes]
        return sum({id(a): a.nbytes for a in arrays if isinstance(a, np.ndarray)}.values())


@dataclass(frozen=True)
class DaskPasses:
    """The passes over the blocks of one or two sets. `_core._PairPasses` lists the methods."""

    plan: PassPlan
    # Persisted tasks that return a LabeledBlock. For one set, both are the same list.
    blocks: list[Any]
    test_blocks: list[Any]
    pair_counts: tuple[int, int]  # negatives, positives
    report_progress: Callable[[float], None] | None = None

    def count_pairs(self, is_positive: bool) -> int:
        return self.pair_counts[is_positive]

    def sample_scores(self, negative_size: int, positive_size: int) -> tuple[Array, Array]:
        sizes = (negative_size, positive_size)
        return self._run_pass(_sample_scores, _merge_samples, sizes, self.pair_counts)

    def summarize_brackets(
        self, is_positive: bool | None, brackets: list[_Bracket]
    ) -> list[_core.BracketSummary]:
        fraction = min(1, _TASK_CAPACITY_FACTOR / sum(1 for _ in self.plan.list_tasks()))
        task_brackets = [
            (low, high, min(capacity, max(int(capacity * fraction), _MIN_TASK_CAPACITY)))
            for low, high, capacity in brackets
        ]
        merge = partial(_merge_summaries, [capacity for *_, capacity in brackets])
        return self._run_pass(_summarize_brackets, merge, is_positive, task_brackets)

    def compute_histogram(self, is_positive: bool, thresholds: Array) -> tuple[Array, Array]:
        edges = upload_value(thresholds)
        scores, counts, _ = self._run_pass(_compute_histogram, _merge_bins, is_positive, edges)
        return scores, counts

    def collect_positive_scores(self) -> Array:
        return self._run_pass(_collect_positive_scores, np.concatenate)

    def collect_errors(self, is_positive: bool, threshold: float, limit: int) -> Array:
        merge = partial(_merge_errors, is_positive, limit)
        return self._run_pass(_collect_errors, merge, is_positive, threshold, limit)

    def _run_pass[Result](
        self,
        scan: Callable[..., Result],
        merge: Callable[[list[Result]], Result],
        *arguments: Any,
    ) -> Result:
        calls = [
            (self.blocks[i], None if j is None else self.test_blocks[j], is_diagonal, *arguments)
            for i, j, is_diagonal in self.plan.list_tasks()
        ]
        return reduce_in_batches(_PassTask(scan, merge), calls, merge, self.report_progress)


class _PassTask[Result]:
    def __init__(
        self, scan: Callable[..., Result], merge: Callable[[list[Result]], Result]
    ) -> None:
        self._scan, self._merge = scan, merge
        # The scheduler estimates durations by task name, and they differ widely between passes.
        self.__name__ = scan.__name__

    def __call__(
        self, first: LabeledBlock, second: LabeledBlock | None, is_diagonal: bool, *arguments: Any
    ) -> Result:
        block_pairs = [(first, second)]
        if is_diagonal and second is not None:
            block_pairs = [(first, None), (second, None)]
        return self._merge(
            [
                self._scan(
                    _view_pairs(block, test_block),
                    (block.first_row, (test_block or block).first_row),
                    *arguments,
                )
                for block, test_block in block_pairs
            ]
        )


def _view_pairs(block: LabeledBlock, test_block: LabeledBlock | None) -> _core.PairSet:
    """Return a `PairSet` that reads the blocks in place."""
    blocks = [block] if test_block is None else [block, test_block]
    # The core's counting sort takes memory per class, so only the blocks' classes are numbered.
    classes, ids = np.unique(np.concatenate([b.class_ids for b in blocks]), return_inverse=True)
    labels = [
        (class_ids, None if b.source_ids is None else make_contiguous(b.source_ids, np.int32))
        for b, class_ids in zip(
            blocks, np.split(ids.astype(np.int32), [len(block.class_ids)]), strict=False
        )
    ]
    test, test_labels = (None, None) if test_block is None else (test_block.embeddings, labels[1])
    return _core.PairSet(block.embeddings, labels[0], test, test_labels, len(classes), copy=False)


# Each scan takes a PairSet and the first row of each of its blocks.
type _Offsets = tuple[int, int]


def _sample_scores(
    pairs: _core.PairSet, _: _Offsets, sizes: tuple[int, int], totals: tuple[int, int]
) -> tuple[Array, Array]:
    """Sample in proportion to the pair count, rounded up."""
    negative_size, positive_size = (
        -(-size * pairs.count_pairs(is_positive) // max(total, 1))
        for is_positive, size, total in zip((False, True), sizes, totals, strict=True)
    )
    return pairs.sample_scores(negative_size, positive_size)


def _merge_samples(parts: list[tuple[Array, Array]]) -> tuple[Array, Array]:
    negatives, positives = zip(*parts, strict=True)
    return np.concatenate(negatives), np.concatenate(positives)


def _summarize_brackets(
    pairs: _core.PairSet, _: _Offsets, is_positive: bool | None, brackets: list[_Bracket]
) -> list[_core.BracketSummary]:
    return pairs.summarize_brackets(is_positive, brackets)


def _merge_summaries(
    capacities: list[int], parts: list[list[_core.BracketSummary]]
) -> list[_core.BracketSummary]:
    return [
        _core.merge_summaries(summaries, capacity)
        for capacity, *summaries in zip(capacities, *parts, strict=True)
    ]


# The minimum score, the count and the index of each nonempty bin.
type _Bins = tuple[Array, Array, Array]


def _compute_histogram(pairs: _core.PairSet, _: _Offsets, is_positive: bool, edges: Array) -> _Bins:
    scores, counts = pairs.compute_histogram(is_positive, make_contiguous(edges, np.float64))
    # The scores equal to an edge are a bin of their own, between two open intervals.
    return scores, counts, edges.searchsorted(scores) + edges.searchsorted(scores, "right")


def _merge_bins(parts: list[_Bins]) -> _Bins:
    scores, counts, bin_indices = map(np.concatenate, zip(*parts, strict=True))
    order = np.argsort(scores, stable=True)  # merges the sorted runs in linear time
    starts = np.flatnonzero(np.diff(bin_indices[order], prepend=-1))
    first = order[starts]
    return scores[first], np.add.reduceat(counts[order], starts), bin_indices[first]


def _collect_positive_scores(pairs: _core.PairSet, _: _Offsets) -> Array:
    return pairs.collect_positive_scores()


def _collect_errors(
    pairs: _core.PairSet, offsets: _Offsets, is_positive: bool, threshold: float, limit: int
) -> Array:
    packed = pairs.collect_errors(is_positive, threshold, limit)
    packed[:, 1:] += offsets
    return packed


def _merge_errors(is_positive: bool, limit: int, parts: list[Array]) -> Array:
    packed = np.concatenate(parts)
    return packed if len(packed) <= limit else _core.keep_worst_pairs(packed, is_positive, limit)
