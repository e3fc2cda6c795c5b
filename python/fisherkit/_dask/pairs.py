"""Stores the embeddings of a `Pairs` on the workers, in blocks of rows.

The labels are encoded on the client. It never receives the embeddings of a Dask collection.
"""

from hashlib import blake2b
from itertools import pairwise
from typing import Any

import numpy as np
from dask.base import compute, persist
from dask.delayed import delayed

from .. import _core
from .._metrics.labeled_embeddings import LabeledEmbeddings, SetArguments, choose_comparison_dtype
from .._metrics.pair_set import PairSource, get_row_labels, validate_pair_sets
from .._scoring.scorer import (
    Embeddings,
    Scorer,
    check_features,
    get_prepare_function,
    validate_embeddings,
)
from .._validation.alignment import check_indexable, compute_lazy_values
from .._validation.arrays import Array, validate_matrix
from .._validation.containers import get_feature_names
from .._validation.indexes import check_row_order, get_row_index
from .._validation.type_detection import is_dask, is_dask_frame
from .block_pairs import plan_pass
from .embedding_blocks import prepare_block
from .pair_passes import DaskPasses, LabeledBlock
from .reduction import get_cluster_size, upload_value
from .row_chunks import RowChunks


class _Operand:
    """The arguments of one set. Its embeddings are a Dask collection or are in memory."""

    def __init__(self, arguments: SetArguments) -> None:
        (self._name, value), *label_arguments = arguments.items()
        for name, labels in label_arguments:
            check_indexable(labels, name)
        if is_dask(value):
            # The tasks compare a frame's index with those of the labels.
            indexed = {
                name: labels
                for name, labels in label_arguments
                if is_dask_frame(value)
                and (is_dask_frame(labels) or get_row_index(labels) is not None)
            }
            self._chunks: RowChunks | None = RowChunks({self._name: value} | indexed)
            self.row_count = self._chunks.row_count
            if not self.row_count:
                raise ValueError(f"{self._name} has no rows, but at least one is required")
            # One row is computed, because a frame of vectors does not declare its column count.
            header: Embeddings = self._chunks.map_rows(_read_header, 0, 1, self._name).compute()
            self.header = header._replace(
                feature_names=get_feature_names(value) or header.feature_names
            )
        else:
            self._chunks, self.header = None, validate_embeddings(value, self._name)
            self.row_count = len(self.header.rows)
        names, values = zip(*label_arguments, strict=True)
        self._labels = dict(zip(names, compute_lazy_values(*values), strict=True))
        check_row_order({self._name: value} | self._labels)

    def get_arguments(self, row_hashes: Any) -> SetArguments:
        """Return the arguments, with one column of hashes in place of the embeddings."""
        return {self._name: np.broadcast_to(row_hashes, (1, self.row_count)).T} | self._labels

    def store_blocks(
        self, samples: LabeledEmbeddings, boundaries: list[int], scorer_task: Any, hash_dtype: Any
    ) -> list[Any]:
        tasks = []
        for start, stop in pairwise(boundaries):
            labels = [None if ids is None else ids[start:stop] for ids in get_row_labels(samples)]
            arguments = self._name, upload_value(labels), scorer_task, hash_dtype
            if self._chunks is None:
                rows = upload_value(self.header.rows[start:stop])
                tasks.append(delayed(_create_block)(rows, start, *arguments))
            else:
                tasks.append(self._chunks.map_rows(_create_block, start, stop, *arguments))
        return list(persist(*tasks))


def create_dask_pairs(scorer: Scorer, first: SetArguments, second: SetArguments) -> PairSource:
    get_prepare_function(scorer)  # validates it
    operand = _Operand(first)
    test = None if second["test"] is None else _Operand(second)
    check_features(scorer, operand.header, test.header if test else None)
    # The constants differ, so the sets are distinct until their hashes are known.
    sets = validate_pair_sets(
        scorer, operand.get_arguments(0.0), test.get_arguments(1.0) if test else second
    )
    dtypes = operand.header.rows.dtype, (test or operand).header.rows.dtype
    hash_dtype = None
    if test and test.row_count == operand.row_count:
        hash_dtype = choose_comparison_dtype(*dtypes)

    # The core converts rows to float32 or float64, and a model projects them to float64.
    item_bytes = max(4 if isinstance(scorer, str) else 8, *(dtype.itemsize for dtype in dtypes))
    row_bytes = item_bytes * operand.header.rows.shape[1]
    test_row_count = test.row_count if test else None
    plan = plan_pass(operand.row_count, test_row_count, row_bytes, get_cluster_size())
    scorer_task = upload_value(scorer)
    blocks = test_blocks = operand.store_blocks(
        sets.first, plan.boundaries, scorer_task, hash_dtype
    )
    if test and sets.second and plan.test_boundaries:
        test_blocks = test.store_blocks(sets.second, plan.test_boundaries, scorer_task, hash_dtype)
    pair_counts = _core.count_labeled_pairs(
        get_row_labels(sets.first), sets.second and get_row_labels(sets.second), sets.class_count
    )

    # This waits for the blocks, and raises the error of an invalid row.
    summaries = compute(*map(delayed(_summarize_block), blocks + test_blocks if test else blocks))
    distances, row_hashes = zip(*summaries, strict=True)
    if test and hash_dtype is not None:
        hashes, test_hashes = np.split(np.concatenate(row_hashes), 2)
        validate_pair_sets(scorer, operand.get_arguments(hashes), test.get_arguments(test_hashes))
    passes = DaskPasses(plan, blocks, test_blocks, pair_counts)
    return PairSource(passes, distances[0], sets.first.labels, sets.second and sets.second.labels)


def _read_header(chunk: Any, _: int, name: str) -> Embeddings:
    header = validate_embeddings(chunk, name)
    return header._replace(rows=header.rows.copy())  # a view would keep its whole chunk alive


def _create_block(
    chunk: Any, first_row: int, name: str, labels: list[Any], scorer: Scorer, hash_dtype: Any
) -> LabeledBlock:
    prepared = prepare_block(chunk, name, first_row, scorer)
    _core.check_embeddings(prepared)
    row_hashes = (
        None if hash_dtype is None else _hash_rows(validate_matrix(chunk, name), hash_dtype)
    )
    # The chunk may be a view of the caller's array, or of a much larger one.
    rows = np.array(prepared.rows, order="C")
    class_ids, source_ids = labels
    prepared = prepared._replace(rows=rows, source=rows)
    return LabeledBlock(prepared, first_row, class_ids, source_ids, row_hashes)


def _hash_rows(rows: Array, dtype: Any) -> Array:
    """Return a 48-bit hash of each row's values in ``dtype``, as a float64."""
    with np.errstate(over="ignore", under="ignore"):
        # Adding 0 converts -0.0 to 0.0.
        hashes = [blake2b((row.astype(dtype) + 0).tobytes(), digest_size=6) for row in rows]
    return np.array([int.from_bytes(row_hash.digest()) for row_hash in hashes], np.float64)


def _summarize_block(block: LabeledBlock) -> tuple[bool, Array | None]:
    return block.embeddings.distances, block.row_hashes
