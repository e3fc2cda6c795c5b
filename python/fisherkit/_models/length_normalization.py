"""Kaldi's length normalization of embeddings."""

from numpy.typing import ArrayLike

from .. import _core
from .._validation.alignment import check_indexable
from .._validation.arrays import Array, check_matrix_shape, is_float32, validate_real_array
from .._validation.error_location import find_first_index
from .._validation.errors import CoreErrorTranslator


def normalize_length(X: ArrayLike) -> Array:
    """Scale each row to the norm ``sqrt(columns)``, as ``ivector-normalize-length`` does.

    The PLDA models of Kaldi's recipes are trained on embeddings of this length, not of length 1.

    Parameters
    ----------
    X : array_like of shape (rows, columns) or (columns,)
        The embeddings. They are not modified.

    Returns
    -------
    ndarray of the shape of ``X``
        The scaled embeddings. The dtype is float32 if ``X`` is float32, and float64 otherwise.

    Raises
    ------
    ValueError
        If a row is zero or is not finite.

    Examples
    --------
    >>> fk.normalize_length([[3, 0, 4, 0], [5, 5, 5, -5]])
    array([[ 1.2,  0. ,  1.6,  0. ],
           [ 1. ,  1. ,  1. , -1. ]])
    """
    check_indexable(X, "X")
    values = validate_real_array(X, "X")
    rows = values[None] if values.ndim == 1 and len(values) else values
    check_matrix_shape(rows, "X")
    with CoreErrorTranslator({"X": values}):
        try:
            normalized = _core.normalize_length(rows, is_float32(rows))
        except _core.NonFiniteError:
            if index := find_first_index(rows, lambda block: ~block.any(axis=1)):
                raise ValueError(
                    f"X has only zeros in row {index[0]}, so its length cannot be normalized: "
                    "remove that row"
                ) from None
            raise
    return normalized if values.ndim == 2 else normalized[0]
