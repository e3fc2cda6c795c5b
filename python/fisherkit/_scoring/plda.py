"""The PLDA model and its log-likelihood-ratio scores."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .. import _core
from .._validation.alignment import align_arguments, check_indexable
from .._validation.arrays import (
    Array,
    check_length,
    make_contiguous,
    validate_matrix,
    validate_real_array,
    validate_vector,
)
from .._validation.error_location import find_first_index, format_position
from .._validation.feature_names import FeatureNamesMixin
from .scorer import PreparedEmbeddings, PrepareFunction, compute_used_mask
from .trials import compute_scores

# Larger feature matrices are computed block by block, unless trial indices need random access.
_MAX_PRECOMPUTED_BYTES = 1 << 25


class _PldaFields(NamedTuple):
    mean: Array
    transform: Array
    psi: Array
    normalize_length: bool = False


class Plda(FeatureNamesMixin, _PldaFields):
    """Kaldi's two-covariance PLDA model, as returned by `compute_plda` or `read_kaldi_plda`.

    ``u = transform @ (x - mean)`` has within-class covariance I and between-class covariance
    ``diag(psi)``. Every ``scorer`` parameter accepts the model. Save it with
    ``np.savez(path, **plda._asdict())``, and load it with ``Plda(**np.load(path))``.

    Attributes
    ----------
    mean : ndarray of shape (columns,)
        The mean that is subtracted from each embedding.
    transform : ndarray of shape (dims, columns)
        The matrix that diagonalizes both covariances.
    psi : ndarray of shape (dims,)
        The between-class variances, in descending order.
    normalize_length : bool, default False
        Whether each ``u`` is scaled by ``sqrt(dims / sum(u**2 / (psi + 1 / n)))`` before scoring,
        as Kaldi does by default. Set it with ``plda._replace(normalize_length=True)``.
    """

    def scores(
        self,
        enroll: ArrayLike,
        test: ArrayLike,
        enroll_index: ArrayLike | None = None,
        test_index: ArrayLike | None = None,
        enroll_counts: ArrayLike | None = None,
    ) -> Array:
        """Compute the natural-log likelihood ratio of the same class against different classes.

        Parameters
        ----------
        enroll, test, enroll_index, test_index : array_like
            These are as for `cosine_scores`.
        enroll_counts : array_like of shape (enroll rows,), or a number, optional
            The number of samples averaged in each row of ``enroll``, as returned by `class_means`.

        Returns
        -------
        ndarray of float64, of shape (trials,) or (enroll rows, test rows)
            The score of each trial or, without indices, of each pair of rows.

        Examples
        --------
        >>> plda = fk.Plda(mean=np.zeros(1), transform=np.eye(1), psi=np.array([3.0]))
        >>> plda.scores([[2]], [[2], [-2]]).round(3)
        array([[ 0.842, -2.587]])
        >>> plda.scores([[2]], [[2], [-2]], enroll_counts=[10]).round(3)
        array([[ 1.145, -5.914]])
        """
        if enroll_counts is None:
            return compute_scores(self, enroll, test, enroll_index, test_index)
        enroll, prepare_functions = bind_enroll_counts(self, enroll, enroll_counts)
        return compute_scores(self, enroll, test, enroll_index, test_index, prepare_functions)

    def _prepare_embeddings(
        self,
        rows: Array,
        name: str,
        used_indices: list[Array] | None,
        role: _core.PldaRole = _core.PldaRole.SYMMETRIC,
        counts: ArrayLike | None = None,
    ) -> PreparedEmbeddings:
        model = validate_plda(self)
        check_feature_count(model, rows, name)
        mean, transform, psi, normalize_length = model
        is_large = 8 * len(rows) * len(psi) > _MAX_PRECOMPUTED_BYTES
        if is_large and used_indices is None and role == _core.PldaRole.SYMMETRIC:
            projection = _core.PldaProjection(mean, transform, psi, normalize_length)
            return PreparedEmbeddings("product", rows, name, rows, projection=projection)
        is_used = compute_used_mask(len(rows), used_indices)
        # The memory pages of unused rows are never written, so the OS does not allocate them.
        features = np.zeros((len(rows), len(psi) * (1 if role == _core.PldaRole.SYMMETRIC else 2)))
        biases = np.zeros(len(rows))
        _core.prepare_plda_rows(
            mean,
            transform,
            psi,
            rows,
            name,
            np.flatnonzero(is_used),
            role,
            None if counts is None else _validate_enroll_counts(counts, is_used),
            normalize_length,
            features,
            biases,
        )
        return PreparedEmbeddings("product", features, name, rows, biases)


def bind_enroll_counts(
    plda: Plda, enroll: ArrayLike, enroll_counts: ArrayLike
) -> tuple[ArrayLike, tuple[PrepareFunction, PrepareFunction]]:
    """Return ``enroll``, aligned with its counts, and the prepare function of each operand."""
    if not np.isscalar(enroll_counts):
        check_indexable(enroll, "enroll")
        enroll, enroll_counts = align_arguments(enroll=enroll, enroll_counts=enroll_counts)
    return enroll, (
        partial(plda._prepare_embeddings, role=_core.PldaRole.ENROLLMENT, counts=enroll_counts),
        partial(plda._prepare_embeddings, role=_core.PldaRole.TEST),
    )


def validate_plda(plda: Plda) -> Plda:
    """Return the model with contiguous float64 arrays. Its fields may come from the user."""
    mean = make_contiguous(validate_vector(plda.mean, "mean"), np.float64)
    transform = make_contiguous(validate_matrix(plda.transform, "transform"), np.float64)
    psi = make_contiguous(validate_vector(plda.psi, "psi"), np.float64)
    if not len(psi) or transform.shape != (len(psi), len(mean)):
        raise ValueError(
            f"transform must have shape (len(psi), len(mean)), and psi must not be empty, but the "
            f"shapes are mean {mean.shape}, transform {transform.shape} and psi {psi.shape}"
        )
    for name, array in [("mean", mean), ("transform", transform), ("psi", psi)]:
        if index := find_first_index(array, lambda block: ~np.isfinite(block)):
            raise ValueError(
                f"{name} has {array[index]} at {format_position(index)}, but a Plda must be finite"
            )
    if index := find_first_index(psi, lambda block: block < 0):
        raise ValueError(
            f"psi has a negative variance at {format_position(index)} ({psi[index]}), "
            "but every element must be at least 0"
        )
    model = Plda(mean, transform, psi, bool(plda.normalize_length))
    return model._set_feature_names(plda._feature_names)


def check_feature_count(plda: Plda, rows: Array, name: str) -> None:
    if rows.shape[1] != len(plda.mean):
        raise ValueError(
            f"{name} has {rows.shape[1]} columns, but the Plda has {len(plda.mean)}. "
            "Pass embeddings with the features on which it was fitted"
        )


def _validate_enroll_counts(value: Any, is_used: Array) -> Array:
    counts = validate_real_array(value, "enroll_counts")
    if counts.dtype.kind == "b":
        found = "booleans" if counts.ndim else f"the boolean {counts}"
        raise TypeError(
            f"enroll_counts must hold numbers, not {found}. Pass the number of samples averaged "
            "in each row of enroll, as class_means returns it"
        )
    counts = (
        np.full(len(is_used), counts)
        if not counts.ndim
        else validate_vector(counts, "enroll_counts")
    )
    check_length("enroll_counts", len(counts), "enroll", len(is_used))
    if index := find_first_index(counts, lambda block: ~((block > 0) & (block < np.inf)), is_used):
        raise ValueError(
            f"enroll_counts must be finite and positive, but has {counts[index]} at "
            f"{format_position(index)}"
        )
    return make_contiguous(counts, np.float64)
