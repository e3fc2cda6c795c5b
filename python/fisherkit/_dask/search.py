"""Exact k-nearest-neighbor search in which the gallery, the probes or both are Dask collections.

A task searches one block of the gallery for one block of the probes. A score depends only on its
two rows, so merging the blocks' top k gives exactly the result of one search.
"""

from collections import defaultdict
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from dask.delayed import delayed

from .. import _core
from .._scoring.scorer import PreparedEmbeddings, Scorer, track_scoring, validate_embedding_pair
from .._validation.arrays import Array
from .._validation.type_detection import is_dask, is_dask_frame
from .chunks import MAX_CHUNK_BYTES
from .embedding_blocks import prepare_block
from .reduction import broadcast_value, map_reduce
from .row_chunks import RowChunks

# Merging chunks moves them between workers. It is worthwhile only if the pairs of chunks outnumber
# the chunks by this factor.
_MAX_PAIRS_PER_CHUNK = 4
# Merging leaves at least this many blocks, to occupy the workers and to spread the memory.
_MIN_BLOCK_COUNT = 16
_BYTES_PER_MATCH = 16


class _Matches(NamedTuple):
    scores: Array
    indices: Array
    distances: bool


# The best matches so far of each block of probes, by its first row.
type _Candidates = dict[int, _Matches]


class SearchOperand:
    """The gallery or the probes, as a Dask collection or as a validated matrix in memory."""

    def __init__(self, value: Any, name: str) -> None:
        self._value, self._name = value, name
        self._chunks = RowChunks({name: value}) if is_dask(value) else None
        self.row_count = self._chunks.row_count if self._chunks else len(value)
        self.chunk_count = self._chunks.chunk_count if self._chunks else 1

    def prepare_blocks(
        self, scorer: Scorer, scorer_task: Any, coalesce: bool, bytes_per_result_row: int = 0
    ) -> dict[int, Any]:
        """Return a task or a future for each nonempty block, by its first row."""
        max_row_count = max(1, MAX_CHUNK_BYTES // max(self._get_row_bytes(), bytes_per_result_row))
        if self._chunks is None:
            boundaries = [*range(0, self.row_count, max_row_count), self.row_count]
            return {
                start: broadcast_value(
                    prepare_block(self._value[start:stop], self._name, start, scorer)
                )
                for start, stop in pairwise(boundaries)
            }
        if coalesce:
            self._chunks.coalesce_chunks(min(max_row_count, self.row_count // _MIN_BLOCK_COUNT))
        return {
            rows.start: delayed(prepare_block)(chunk, self._name, rows.start, scorer_task)
            for rows, (chunk,) in self._chunks.list_chunks()
            if rows
        }

    def _get_row_bytes(self) -> int:
        """Estimate the size of a row. An unknown column count or dtype is taken as 1 or float64."""
        if is_dask_frame(self._value):
            return 8 * (max(1, len(self._value.columns)) if self._value.ndim == 2 else 1)
        return int(np.nan_to_num(self._value.shape[1], nan=1)) * int(self._value.dtype.itemsize)


def search_blocks(
    gallery: SearchOperand, probes: SearchOperand, k: int, scorer: Scorer, progress: bool
) -> tuple[Array, Array]:
    """Return the result of `search`. Requires ``k <= gallery.row_count``."""
    if not probes.row_count:
        return np.empty((0, k)), np.empty((0, k), np.intp)
    result_bytes = probes.row_count * k * _BYTES_PER_MATCH
    if result_bytes > (available_bytes := _core.get_available_memory()):
        raise MemoryError(
            f"storing the search results needs {result_bytes / 1e9:.1f} GB, but "
            f"{available_bytes / 1e9:.1f} GB is available. Reduce k, or pass fewer probes per call"
        )
    counts = gallery.chunk_count, probes.chunk_count
    coalesce = counts[0] * counts[1] > _MAX_PAIRS_PER_CHUNK * sum(counts)
    scorer_task = broadcast_value(scorer)
    gallery_blocks = gallery.prepare_blocks(scorer, scorer_task, coalesce)
    probe_blocks = probes.prepare_blocks(scorer, scorer_task, coalesce, k * _BYTES_PER_MATCH)
    # The tree merges adjacent calls in order, so gallery blocks meet in ascending order of index.
    calls = [
        (gallery_block, gallery_start, probe_block, probe_start)
        for probe_start, probe_block in probe_blocks.items()
        for gallery_start, gallery_block in gallery_blocks.items()
    ]
    title = "search" if progress else None
    matches = map_reduce(_search_block_pair, calls, _merge_candidates, title, [k]).values()
    return (
        np.concatenate([block.scores for block in matches]),
        np.concatenate([block.indices for block in matches]),
    )


def _search_block_pair(
    gallery: PreparedEmbeddings,
    gallery_start: int,
    probes: PreparedEmbeddings,
    probe_start: int,
    k: int,
) -> _Candidates:
    validate_embedding_pair(gallery.source, "gallery", probes.source, "probes", "cosine")
    with track_scoring("gallery and probes"):
        scores, indices = _core.search(gallery, probes, min(k, len(gallery.rows)), None)
    indices += gallery_start
    return {probe_start: _Matches(scores, indices, gallery.distances)}


def _merge_candidates(results: list[_Candidates], k: int) -> _Candidates:
    groups = defaultdict(list)
    for result in results:
        for probe_start, matches in result.items():
            groups[probe_start].append(matches)
    return {probe_start: _merge_matches(group, k) for probe_start, group in groups.items()}


def _merge_matches(group: list[_Matches], k: int) -> _Matches:
    """Merge sorted matches. The stable sort keeps ties in ascending order of gallery index."""
    if len(group) == 1:
        return group[0]
    scores = np.hstack([matches.scores for matches in group])
    indices = np.hstack([matches.indices for matches in group])
    distances = group[0].distances
    order = np.argsort(scores if distances else -scores, axis=1, stable=True)[:, :k]
    return _Matches(
        np.take_along_axis(scores, order, 1), np.take_along_axis(indices, order, 1), distances
    )
