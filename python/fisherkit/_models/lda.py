"""dlib's linear discriminant analysis."""

from contextlib import nullcontext

from numpy.typing import ArrayLike

from .. import _core
from .._extras import open_progress_bar
from .._validation.alignment import align_arguments
from .._validation.arguments import Shrinkage, validate_solver_arguments
from .._validation.containers import get_feature_names
from .._validation.errors import CoreErrorTranslator
from .._validation.labels import validate_labeled_rows
from .._validation.type_detection import is_dask, is_lazy
from .transform import LdaTransform


def compute_lda_transform(
    X: ArrayLike,
    row_labels: ArrayLike,
    lda_dims: int = 500,
    extra_pca_dims: int = 200,
    *,
    sample_weight: ArrayLike | None = None,
    shrinkage: Shrinkage = None,
    progress: bool = False,
) -> LdaTransform:
    """Compute the linear map that best separates the classes.

    Let ``dims = min(lda_dims, class_count - 1)``. The samples are centered and projected onto their
    leading ``dims + extra_pca_dims`` principal directions, and the within-class scatter is
    whitened. The result is the leading ``dims`` eigenvectors of the between-class scatter, in which
    every class has the same weight.

    Parameters
    ----------
    X : array_like, SciPy sparse array or dask array of shape (rows, columns)
        The samples, one per row. ``X`` is never modified, and a sparse matrix is never converted
        to a dense one as a whole.
    row_labels : array_like or dask array of shape (rows,)
        The class of each row, as integers, strings, booleans, integral floats or categoricals.
    lda_dims : int, default 500
        The maximum number of output dimensions.
    extra_pca_dims : int, default 200
        The number of dimensions that PCA keeps in addition to ``dims``.
    sample_weight : array_like of shape (rows,), optional
        The frequency weight of each row. A weight of 2 is equivalent to repeating the row, and a
        weight of 0 to omitting it.
    shrinkage : float or "auto", optional
        The intensity, from 0 to 1, with which the within-class scatter is shrunk toward a multiple
        of the identity. ``"auto"`` uses the oracle approximating shrinkage (OAS) estimate.
        Shrinkage improves accuracy when there are few samples per dimension.
    progress : bool, default False
        Whether to show a tqdm progress bar.

    Returns
    -------
    LdaTransform
        ``Z`` has ``min(dims, columns)`` rows. The sign of each row makes its largest weight
        positive, after multiplying the weights by the standard deviations of their columns. The
        dtype is float32 if ``X`` is float32, and float64 otherwise.

    Raises
    ------
    ValueError
        If ``X`` is not finite, a label is missing, there are fewer than two classes, or no class
        has two different rows.

    Examples
    --------
    >>> X = [(0, 0), (1, 2), (2, 1), (4, 1), (5, 3), (6, 1), (1, 5), (2, 7), (3, 5)]
    >>> Z, M = fk.compute_lda_transform(X, list("aaabbbccc"))
    >>> Z.round(4)
    array([[-0.2701,  0.3162],
           [ 0.3124,  0.1989]])
    >>> M.round(4)
    array([0.158 , 1.3856])
    """
    solver_arguments = validate_solver_arguments(lda_dims, extra_pca_dims, shrinkage)
    if is_lazy(X):
        if is_dask(X):
            from .._dask.lda import fit_lda

            transform = fit_lda(X, row_labels, sample_weight, solver_arguments, progress)
            if transform is not None:
                return transform._set_feature_names(get_feature_names(X))
        # A delayed frame has no column names until it is computed.
        X, row_labels, sample_weight = align_arguments(
            X=X, row_labels=row_labels, sample_weight=sample_weight
        )

    rows, class_ids, labels, weights = validate_labeled_rows(
        X, row_labels, sample_weight, sparse=True
    )
    progress_bar = open_progress_bar("LDA") if progress else nullcontext()
    with progress_bar as report_progress, CoreErrorTranslator({"X": rows}, weights):
        Z, M = _core.fit_lda_to_rows(
            rows, class_ids, len(labels), weights, *solver_arguments, report_progress
        )
    return LdaTransform(Z, M)._set_feature_names(get_feature_names(X))
