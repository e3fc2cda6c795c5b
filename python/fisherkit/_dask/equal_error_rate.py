"""The exact equal error rate of Dask collections, by sample-and-bracket threshold selection.

Each pass returns the counts around a bracket of scores, and a subsample of the scores inside it.
"""

import math
from functools import reduce
from itertools import accumulate, chain
from typing import Any, NamedTuple

import numpy as np
from dask.base import compute
from dask.delayed import delayed

from .. import _core
from .._metrics.results import EqualErrorRate
from .._validation.arrays import Array
from .._validation.containers import check_not_masked
from .._validation.errors import CoreErrorTranslator
from .._validation.label_misuse import ValueSummary, check_value_summaries
from .._validation.rounding import check_float64_ties, may_round
from .._validation.scores import (
    CategoryOrder,
    check_same_categories,
    get_category_order,
    read_score_vector,
    validate_scores,
)
from .._validation.type_detection import is_dask
from .chunks import get_row_chunk_tasks, validate_column
from .reduction import map_reduce


class _ChunkType(NamedTuple):
    category_order: CategoryOrder
    dtype: np.dtype[Any]
    may_round: bool


# The core's summary of a bracket, and the types of the nonempty chunks that it covers.
type _Summary = tuple[_core.BracketSummary, set[_ChunkType]]

# The first pass, over all scores, keeps a sample of at most this size per class.
_INITIAL_SAMPLE_SIZE = 8192


def compute_equal_error_rate(low_vals: Any, high_vals: Any) -> EqualErrorRate:
    values = {"low_vals": low_vals, "high_vals": high_vals}
    for name, value in values.items():
        if is_dask(value):
            values[name] = validate_column(value, name)
        elif get_category_order(value, name) is None:
            values[name] = read_score_vector(value, name, None)[1]
    chunks = dict(zip(values, get_row_chunk_tasks(list(values.values())), strict=True))
    chunk_types: set[_ChunkType] = set()

    def summarize_bracket(low: float, high: float, capacity: int) -> _core.BracketSummary:
        calls = [(chunk, name, low, high, capacity) for name in chunks for chunk in chunks[name]]
        summary, types = map_reduce(_summarize_chunk, calls, _merge_summaries)
        check_same_categories({chunk_type.category_order for chunk_type in types}, *chunks)
        chunk_types.update(types)
        return summary

    try:
        initial = summarize_bracket(-math.inf, math.inf, _INITIAL_SAMPLE_SIZE)
        negative_count = initial.count_scores(is_positive=False)
        positive_count = initial.count_scores(is_positive=True)
        dtypes = {chunk_type.dtype for chunk_type in chunk_types}
        if negative_count == positive_count and len({dtype.kind == "f" for dtype in dtypes}) == 2:
            _check_not_labels(chunks)
        # The dtype matters only without positives, and then every nonempty chunk is negative.
        negative_dtype = np.result_type(bool, *dtypes)
        result = EqualErrorRate(
            *_core.select_equal_error(initial, negative_dtype, summarize_bracket)
        )
        if negative_count and positive_count and any(t.may_round for t in chunk_types):
            _check_ties_at_threshold(chunks, result.threshold)
        return result
    except ValueError:
        # Chunk lengths require a pass, so they are computed only to locate an error.
        located_chunks = [
            (chunk, name, offset)
            for name in chunks
            for chunk, offset in zip(chunks[name], _compute_offsets(chunks[name]), strict=True)
        ]
        for error in map_reduce(_find_chunk_error, located_chunks, _select_first_error):
            raise error from None
        raise


def _summarize_chunk(chunk: Any, name: str, low: float, high: float, capacity: int) -> _Summary:
    category_order = get_category_order(chunk, name)
    scores, exact = read_score_vector(chunk, name, category_order)
    chunk_type = _ChunkType(category_order, scores.dtype, may_round(exact))
    if chunk_type.may_round:
        check_float64_ties(name, exact)
    summary = _core.summarize_chunk(scores, name == "high_vals", low, high, capacity)
    return summary, {chunk_type} if scores.size else set()


def _merge_summaries(parts: list[_Summary]) -> _Summary:
    summaries, chunk_types = zip(*parts, strict=True)
    return _core.merge_summaries(list(summaries)), set().union(*chunk_types)


def _check_not_labels(chunks: dict[str, list[Any]]) -> None:
    summaries = {
        name: map_reduce(
            _summarize_values, [(chunk, name) for chunk in chunks[name]], _merge_values
        )
        for name in chunks
    }
    check_value_summaries(summaries)


def _summarize_values(chunk: Any, name: str) -> ValueSummary:
    return ValueSummary.from_vector(validate_scores(chunk, name))


def _merge_values(parts: list[ValueSummary]) -> ValueSummary:
    return reduce(ValueSummary.merge, parts)


def _check_ties_at_threshold(chunks: dict[str, list[Any]], threshold: float) -> None:
    """Raise if rounding ties scores of different chunks where that can change the result.

    FNR - FPR is monotonic, so it changes sign within the scores that round to ``threshold`` or
    within those that round to the next lower score.
    """
    calls = [(chunk, name, threshold) for name in chunks for chunk in chunks[name]]
    check_float64_ties(" or ".join(chunks), map_reduce(_select_neighbors, calls, np.concatenate))


def _select_neighbors(chunk: Any, name: str, threshold: float) -> Array:
    """Return the exact values that round to ``threshold`` or to the next lower score."""
    scores, exact = read_score_vector(chunk, name, get_category_order(chunk, name))
    rounded = scores.astype(np.float64)
    next_lower = rounded.max(initial=-np.inf, where=rounded < threshold)
    # One value per score suffices, because the chunk itself has no rounding ties.
    return np.concatenate(
        [exact[rounded == score][:1] for score in (threshold, next_lower)], dtype=object
    )


def _compute_offsets(chunks: list[Any]) -> list[int]:
    return list(accumulate(compute(*map(delayed(np.size), chunks[:-1])), initial=0))


def _find_chunk_error(chunk: Any, name: str, offset: int) -> list[ValueError]:
    try:
        check_not_masked(chunk, name, offset)
        try:
            scores = validate_scores(chunk, name)
        except ValueError as error:
            return [ValueError(f"{error}, in the chunk that starts at index {offset}")]
        with CoreErrorTranslator({name: scores}, scores=True, first_row=offset):
            _core.equal_error_rate(negatives=scores[:0], positives=scores)  # raises on NaN
    except ValueError as error:
        return [error]
    return []


def _select_first_error(parts: list[list[ValueError]]) -> list[ValueError]:
    return list(chain(*parts))[:1]
