"""The scorer protocol, and the validation of the embeddings that scorers receive.

Any object with the methods of `ScoringModel` is a valid ``scorer`` argument, also for `AsNorm`::

    def _prepare_embeddings(self, rows, name, used_indices):
        features, biases = ...  # float64; each output row depends only on the same input row
        return PreparedEmbeddings("product", features, name, rows, biases)

    def scores(self, enroll, test, enroll_index=None, test_index=None):
        return compute_scores(self, enroll, test, enroll_index, test_index)

``_prepare_embeddings`` is applied to both operands, so the scores are symmetric. An asymmetric
scorer, such as PLDA with enrollment counts, passes `compute_scores` one function for each operand.
Both must return the same number of features.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Literal, NamedTuple, Protocol

import numpy as np

from .. import _core
from .._extras import open_progress_bar
from .._validation.alignment import check_indexable, compute_lazy_values
from .._validation.arrays import Array, validate_matrix
from .._validation.containers import get_feature_names
from .._validation.errors import CoreErrorTranslator
from .._validation.feature_names import FeatureNames, check_feature_order

_EMPTY_MATRIX = np.empty((0, 1))


class PreparedEmbeddings(NamedTuple):
    """One operand of the core's scoring functions.

    The score type ``"product"`` is ``rows[i] @ other.rows[j] + (biases[i] + other.biases[j])``.
    An invalid row may contain NaN or infinity: if it is used, the core raises an error with its
    index and the cause in ``source``. The vectors are contiguous float64.
    """

    score_type: Literal["cosine", "euclidean", "product"]
    rows: Array
    name: str  # of the argument
    source: Array  # the caller's rows
    biases: Array | None = None
    means: Array | None = None  # of each row's cohort scores, with distances negated
    standard_deviations: Array | None = None
    # If set, `rows` is `source`, and the core computes the features and biases block by block.
    projection: _core.PldaProjection | None = None

    @property
    def distances(self) -> bool:
        """Whether lower is better. The core then computes with negated distances."""
        return self.score_type == "euclidean"


# Takes a matrix, its name, and index arrays of the used rows, or None if all rows are used.
type PrepareFunction = Callable[[Array, str, list[Array] | None], PreparedEmbeddings]


class ScoringModel(Protocol):
    def _prepare_embeddings(
        self, rows: Array, name: str, used_indices: list[Array] | None, /
    ) -> PreparedEmbeddings: ...
    def _check_feature_names(self, name: str, names: FeatureNames) -> None: ...


type Scorer = Literal["cosine", "euclidean"] | ScoringModel


def get_prepare_function(scorer: Scorer) -> PrepareFunction:
    if isinstance(scorer, str):
        if scorer in ("cosine", "euclidean"):
            return lambda rows, name, _: PreparedEmbeddings(scorer, rows, name, rows)
    elif hasattr(scorer, "_prepare_embeddings") and not isinstance(scorer, type):
        return scorer._prepare_embeddings
    error_type = ValueError if isinstance(scorer, str) else TypeError
    raise error_type(f"scorer must be 'cosine', 'euclidean', a Plda or an AsNorm, not {scorer!r}")


def compute_used_mask(row_count: int, used_indices: list[Array] | None) -> Array:
    """Convert the ``used_indices`` argument of a `PrepareFunction` to a boolean mask."""
    is_used = np.full(row_count, used_indices is None)
    for index in used_indices or ():
        is_used[index] = True
    return is_used


class Embeddings(NamedTuple):
    """A validated matrix, with the column names of its original container."""

    rows: Array
    name: str  # of the argument
    feature_names: FeatureNames


def validate_embeddings(value: object, name: str) -> Embeddings:
    if type(value) is not np.ndarray:
        # A delayed frame has no column names until it is computed.
        (value,) = compute_lazy_values(value)
    return Embeddings(validate_matrix(value, name), name, get_feature_names(value))


def check_features(scorer: Scorer, first: Embeddings, second: Embeddings | None = None) -> None:
    """Raise unless the columns of the embeddings match each other and those of the scorer."""
    if second is not None:
        if first.rows.shape[1] != second.rows.shape[1]:
            raise ValueError(
                f"{first.name} has {first.rows.shape[1]} columns, "
                f"but {second.name} has {second.rows.shape[1]}. Pass the same features in both"
            )
        check_feature_order(second.name, second.feature_names, first.name, first.feature_names)
    if not isinstance(scorer, str):
        for embeddings in (first, second):
            if embeddings is not None and embeddings.feature_names is not None:
                scorer._check_feature_names(embeddings.name, embeddings.feature_names)


def validate_embedding_pair(
    left: object, left_name: str, right: object, right_name: str, scorer: Scorer
) -> tuple[Array, Array]:
    """Return two matrices that ``scorer`` can compare, and whose rows have fixed indices."""
    if type(left) is type(right) is np.ndarray:  # no feature names to compare
        matrix = validate_matrix(left, left_name)
        if right is left:
            return matrix, matrix
        if right.shape[1:] == left.shape[1:] == matrix.shape[1:]:
            return matrix, validate_matrix(right, right_name)
    check_indexable(left, left_name)
    check_indexable(right, right_name)
    first = validate_embeddings(left, left_name)
    second = None if right is left else validate_embeddings(right, right_name)
    check_features(scorer, first, second)
    return first.rows, (second or first).rows


@contextmanager
def track_scoring(names: str, title: str | None = None) -> Iterator[Callable[[float], None] | None]:
    """Report an overflow in the core as an error in the arguments ``names``.

    Yields the callback of a progress bar if ``title`` is given, and None otherwise. The core
    reports invalid rows itself, so no array is searched for them here.
    """
    with (
        open_progress_bar(title) if title else nullcontext() as update_progress,
        CoreErrorTranslator({names: _EMPTY_MATRIX}),
    ):
        yield update_progress
