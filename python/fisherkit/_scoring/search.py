"""Exact k-nearest-neighbor search."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import _core
from .._validation.alignment import check_indexable
from .._validation.arguments import validate_count
from .._validation.arrays import Array
from .._validation.containers import get_feature_names
from .._validation.type_detection import is_dask, is_dask_frame
from .scorer import (
    Embeddings,
    Scorer,
    check_features,
    get_prepare_function,
    track_scoring,
    validate_embedding_pair,
    validate_embeddings,
)
lazy from .._dask.search import SearchOperand, search_blocks


def search(
    gallery: ArrayLike,
    probes: ArrayLike,
    k: int = 1,
    *,
    scorer: Scorer = "cosine",
    progress: bool = False,
) -> tuple[Array, Array]:
    """Find the ``k`` best-scoring gallery rows for each probe, by exact search.

    The gallery is read in place, and the score matrix is not stored. With a `Plda`, the gallery or
    the probes, whichever has fewer rows, is stored in its projected float64 form.

    Dask arrays and frames are searched block by block on the workers that hold them, with the same
    result, and only the best matches return. If the other argument is in memory, every worker
    receives a copy of it.

    Parameters
    ----------
    gallery, probes : array_like of shape (rows, columns)
        The embeddings to search in and to search for.
    k : int, default 1
        The number of matches per probe, at most the number of gallery rows.
    scorer : {"cosine", "euclidean"}, Plda or AsNorm, default "cosine"
        The function that scores a pair of embeddings.
    progress : bool, default False
        Whether to show a tqdm progress bar.

    Returns
    -------
    scores, indices : ndarray of shape (probes, k)
        The matches of each probe, best first, with ties in ascending order of gallery index. The
        scores are bit-identical to those of the same trials; with ``"euclidean"`` they are
        distances.

    Raises
    ------
    ValueError
        If a row cannot be scored, ``k`` is out of range, or ``gallery`` or ``probes`` comes from a
        Dask shuffle, sort or join and so has no fixed row order.
    MemoryError
        If the result does not fit in memory.

    Examples
    --------
    >>> scores, indices = fk.search([(1, 0), (3, 4), (0, 2)], [(0, 1)], k=2)
    >>> scores, indices
    (array([[1. , 0.8]]), array([[2, 1]]))
    """
    prepare = get_prepare_function(scorer)
    if _is_chunked(gallery) or _is_chunked(probes):
        return _search_chunks(gallery, probes, k, scorer, progress)
    gallery_rows, probe_rows = validate_embedding_pair(gallery, "gallery", probes, "probes", scorer)
    match_count = _validate_match_count(k, len(gallery_rows))
    operands = prepare(gallery_rows, "gallery", None), prepare(probe_rows, "probes", None)
    with track_scoring("gallery and probes", "search" if progress else None) as update_progress:
        return _core.search(*operands, match_count, update_progress)


def _validate_match_count(k: int, gallery_size: int) -> int:
    match_count = validate_count(k, "k", 1)
    if match_count > gallery_size:
        raise ValueError(f"k is {k}, but gallery has only {gallery_size} rows. Reduce k")
    return match_count


def _is_chunked(value: Any) -> bool:
    return is_dask(value) and (is_dask_frame(value) or value.ndim == 2)


def _search_chunks(
    gallery: Any, probes: Any, k: int, scorer: Scorer, progress: bool
) -> tuple[Array, Array]:
    operands, headers = [], []
    for value, name in [(gallery, "gallery"), (probes, "probes")]:
        check_indexable(value, name)
        if _is_chunked(value):
            rows, feature_names = value, get_feature_names(value)
        else:
            rows, _, feature_names = validate_embeddings(value, name)
        operands.append(SearchOperand(rows, name))
        # The tasks compare the column counts, which a frame of vectors does not declare.
        headers.append(Embeddings(np.empty((0, 1)), name, feature_names))
    check_features(scorer, *headers)
    match_count = _validate_match_count(k, operands[0].row_count)
    return search_blocks(operands[0], operands[1], match_count, scorer, progress)
