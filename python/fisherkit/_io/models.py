"""Reads transforms and PLDA models, from Kaldi's files or from NumPy's."""

import os

import numpy as np

from .._models.plda import read_kaldi_plda
from .._models.transform import LdaTransform
from .._scoring.plda import Plda, validate_plda
from .._validation.arguments import validate_count
from .._validation.arrays import Array, validate_matrix, validate_vector
from .._validation.error_location import find_first_index, format_position
from .._validation.kaldi import read_matrix
lazy from .numpy_files import detect_numpy_format, read_npz


def read_kaldi_transform(
    path: str | os.PathLike[str], feature_count: int | None = None
) -> LdaTransform:
    """Read a Kaldi matrix as the transform that ``transform-vec`` applies.

    Parameters
    ----------
    path : str or path-like
        The matrix, of floats or doubles, in Kaldi's binary or text format.
    feature_count : int, optional
        The number of columns of the embeddings. A matrix with as many columns is linear, and one
        with one more is affine, ``[A | b]``. None means affine, as ``ivector-compute-lda`` writes.

    Returns
    -------
    LdaTransform
        The map ``x -> A @ x + b`` in float64, so ``Z`` is ``A`` and ``M`` is ``-b``.

    Raises
    ------
    ValueError
        If the file is truncated, malformed or not finite, or the matrix does not have
        ``feature_count`` or ``feature_count + 1`` columns.

    Examples
    --------
    >>> from pathlib import Path
    >>> _ = Path("transform.mat").write_text("[\\n 1 0 10\\n 0 2 20 ]")
    >>> fk.read_kaldi_transform("transform.mat").apply([1, 1])
    array([11., 22.])
    >>> fk.read_kaldi_transform("transform.mat", feature_count=3).apply([1, 1, 0])
    array([1., 2.])
    """
    if feature_count is not None:
        feature_count = validate_count(feature_count, "feature_count", 1)
    try:
        matrix = read_matrix(path)
        _check_finite(matrix, "it")
    except ValueError as error:
        raise ValueError(f"{os.fspath(path)!r} is not a Kaldi matrix: {error}") from None
    row_count, column_count = matrix.shape
    if feature_count == column_count:
        return LdaTransform(matrix, np.zeros(row_count))
    if feature_count is None and column_count == 1:
        raise ValueError(f"{os.fspath(path)!r} has 1 column, so it is linear: pass feature_count=1")
    if feature_count not in (None, column_count - 1):
        raise ValueError(
            f"{os.fspath(path)!r} has {column_count} columns, but embeddings of {feature_count} "
            "features require as many, or one more for an offset"
        )
    return LdaTransform(matrix[:, :-1].copy(), 0 - matrix[:, -1])


def read_transform(path: str, feature_count: int) -> LdaTransform:
    if detect_numpy_format(path) != "npz":
        return read_kaldi_transform(path, feature_count)
    arrays = read_npz(path, LdaTransform._fields)
    try:
        Z, M = validate_matrix(arrays["Z"], "Z"), validate_vector(arrays["M"], "M")
        _check_finite(Z, "Z")
        _check_finite(M, "M")
    except (TypeError, ValueError) as error:
        raise ValueError(f"{path} is not an LdaTransform: {error}") from None
    if not len(M) or Z.shape != (len(M), feature_count):
        raise ValueError(
            f"{path} has Z of shape {Z.shape} and M of shape {M.shape}, but embeddings of "
            f"{feature_count} features require (dims, {feature_count}) and (dims,)"
        )
    return LdaTransform(Z, M)


def read_plda(path: str) -> Plda:
    if detect_numpy_format(path) != "npz":
        return read_kaldi_plda(path)
    arrays = read_npz(path, ["mean", "transform", "psi"], optional=["normalize_length"])
    try:
        normalize_length = bool(arrays.get("normalize_length", False))
        return validate_plda(
            Plda(arrays["mean"], arrays["transform"], arrays["psi"], normalize_length)
        )
    except (TypeError, ValueError) as error:
        raise ValueError(f"{path} is not a Plda: {error}") from None


def _check_finite(array: Array, name: str) -> None:
    if index := find_first_index(array, lambda block: ~np.isfinite(block)):
        raise ValueError(f"{name} has {array[index]} at {format_position(index)}")
