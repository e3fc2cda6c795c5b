"""Scores of a list of trials, or of all pairs of rows of two matrices."""

import numpy as np
from numpy.typing import ArrayLike

from .. import _core
from .._validation.alignment import align_arguments
from .._validation.arrays import (
    Array,
    check_length,
    find_first_index,
    make_contiguous,
    validate_vector,
)
from .scorer import (
    PreparedEmbeddings,
    PrepareFunction,
    Scorer,
    get_prepare_function,
    track_scoring,
    validate_embedding_pair,
)


def cosine_scores(
    enroll: ArrayLike,
    test: ArrayLike,
    enroll_index: ArrayLike | None = None,
    test_index: ArrayLike | None = None,
) -> Array:
    """Compute the cosine similarity of each trial's two embeddings, without gathering the rows.

    A trial's score depends only on the values of its two rows, so it is bit-identical to the score
    that `Pairs` and `search` compute for them. A long list in which rows recur often is reordered
    for the cache, which takes 8 more bytes per trial and at most 128 MiB.

    Parameters
    ----------
    enroll, test : array_like of shape (rows, columns)
        The enrollment and the test embeddings. They may be the same array.
    enroll_index, test_index : array_like of int, of shape (trials,), optional
        The row indices of each trial. Negative indices are rejected, because pandas returns -1 for
        a key that it did not find. Without indices, every row of ``enroll`` is scored against every
        row of ``test``. These scores may differ from those of trials by the rounding error of a
        matrix product in the precision of the rows.

    Returns
    -------
    ndarray of float64, of shape (trials,) or (enroll rows, test rows)
        The score of each trial or, without indices, of each pair of rows.

    Raises
    ------
    ValueError
        If an index is out of range, a row that is used is all zeros or not finite, or ``enroll`` or
        ``test`` comes from a Dask shuffle, sort or join and so has no fixed row order.

    Examples
    --------
    >>> embeddings = [(1, 0), (3, 4), (0, 2)]
    >>> fk.cosine_scores(embeddings, embeddings, [0, 1, 0], [1, 2, 2])
    array([0.6, 0.8, 0. ])
    >>> fk.cosine_scores(embeddings[:1], embeddings)
    array([[1. , 0.6, 0. ]])
    """
    return compute_scores("cosine", enroll, test, enroll_index, test_index)


def euclidean_distances(
    enroll: ArrayLike,
    test: ArrayLike,
    enroll_index: ArrayLike | None = None,
    test_index: ArrayLike | None = None,
) -> Array:
    """Compute the Euclidean distance between each trial's two embeddings.

    The parameters and the result are as for `cosine_scores`. Distances are accurate also for rows
    that are nearly equal or far from the origin, and are exactly 0 for identical rows. Pass them to
    `Scores` with ``distances=True``.

    Examples
    --------
    >>> embeddings = [(0, 0), (3, 4), (3, 0)]
    >>> fk.euclidean_distances(embeddings, embeddings, [0, 1, 1], [1, 2, 1])
    array([5., 4., 0.])
    """
    return compute_scores("euclidean", enroll, test, enroll_index, test_index)


def compute_scores(
    scorer: Scorer,
    enroll: ArrayLike,
    test: ArrayLike,
    enroll_index: ArrayLike | None,
    test_index: ArrayLike | None,
    prepare_functions: tuple[PrepareFunction, PrepareFunction] | None = None,
) -> Array:
    """Score trials or the whole matrix. An asymmetric scorer passes a function per operand."""
    prepare, prepare_test = prepare_functions or (get_prepare_function(scorer), None)
    enroll_rows, test_rows = validate_embedding_pair(enroll, "enroll", test, "test", scorer)
    if (enroll_index is None) != (test_index is None):
        raise TypeError("pass both enroll_index and test_index, or neither for the whole matrix")
    indices: list[Array] = []
    if enroll_index is not None and test_index is not None:
        enroll_index, test_index = align_arguments(enroll_index=enroll_index, test_index=test_index)
        indices = [
            _validate_trial_index(enroll_index, "enroll", len(enroll_rows)),
            _validate_trial_index(test_index, "test", len(test_rows)),
        ]
        check_length("test_index", len(indices[1]), "enroll_index", len(indices[0]))

    if test_rows is enroll_rows and prepare_test is None:
        prepared_enroll = prepare(enroll_rows, "enroll", indices or None)
        prepared_test = PreparedEmbeddings(
            prepared_enroll.score_type, prepared_enroll.rows, "test", *prepared_enroll[3:]
        )
    else:
        prepared_enroll = prepare(enroll_rows, "enroll", indices[:1] or None)
        prepared_test = (prepare_test or prepare)(test_rows, "test", indices[1:] or None)
    if indices:
        return _core.score_trials(prepared_enroll, prepared_test, indices[0], indices[1])
    with track_scoring("enroll and test"):
        return _core.compute_score_matrix(prepared_enroll, prepared_test)


def _validate_trial_index(value: ArrayLike, matrix_name: str, row_count: int) -> Array:
    name = f"{matrix_name}_index"
    index = validate_vector(value, name)
    if index.dtype.kind == "b":
        raise TypeError(
            f"{name} must hold integers, not booleans. Convert a mask with np.flatnonzero"
        )
    # pandas converts integers to floats when a lookup produces NaN for a missing key.
    if index.dtype.kind == "f" and (
        position := find_first_index(
            index, lambda block: np.isinf(block) | (block != np.floor(block))
        )
    ):
        raise ValueError(
            f"{name} must hold integers, but has {index[position]} at position {position[0]}"
        )
    if index.dtype == np.intp:  # one pass: viewed as unsigned, negative values are the largest
        is_in_range = not index.size or 0 <= index[index.view(np.uintp).argmax()] < row_count
    else:
        is_in_range = not index.size or (index.min() >= 0 and int(index.max()) < row_count)
    if not is_in_range and (
        position := find_first_index(index, lambda block: (block < 0) | (block >= row_count))
    ):
        raise ValueError(
            f"{name} has {index[position]} at position {position[0]}, "
            f"which is out of range for the {row_count} rows of {matrix_name}"
        )
    return make_contiguous(index, np.intp)
