"""Incremental class statistics, and the package-internal functions that access them."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .. import _core
from .._locks import create_fork_safe_lock
from .._pickling import FORMAT, check_format
from .._scoring.plda import Plda
from .._validation.alignment import align_arguments
from .._validation.arguments import (
    MAX_ITERATIONS,
    Shrinkage,
    validate_count,
    validate_shrinkage,
    validate_solver_arguments,
)
from .._validation.arrays import Array
from .._validation.containers import check_same_columns, get_feature_names
from .._validation.errors import CoreErrorTranslator
from .._validation.integer_precision import (
    MIN_CHECKED_ROWS,
    IntegerColumns,
    check_resolution,
    read_large_integers,
)
from .._validation.labels import LabelEncoder, validate_labeled_rows
from .._validation.type_detection import is_lazy
from .transform import LdaTransform


class LdaStatistics:
    """The sufficient statistics of LDA and PLDA: class weights, means and within-class scatter.

    For any batching, order or merging of the samples, `solve` returns the result of
    `compute_lda_transform` on all of them, up to rounding. Memory use depends on the feature and
    class counts, not on the sample count. A rejected or interrupted batch leaves the statistics
    unchanged.

    Instances can be pickled and are thread-safe.

    Examples
    --------
    >>> statistics = fk.LdaStatistics()
    >>> statistics.update([(0, 0), (1, 2), (2, 1), (4, 1)], ["a", "a", "a", "b"])
    <LdaStatistics of 2 classes in 2 columns>
    >>> statistics.update([(5, 3), (6, 1), (1, 5), (2, 7), (3, 5)], ["b", "b", "c", "c", "c"])
    <LdaStatistics of 3 classes in 2 columns>
    >>> statistics.solve(lda_dims=1).Z.round(4)
    array([[-0.2701,  0.3162]])
    """

    def __init__(self) -> None:
        self._lock = create_fork_safe_lock()
        self._native: _core.Statistics | None = None
        self._label_encoder = LabelEncoder()
        self._names: tuple[str, ...] | None = None  # the feature names, if any batch had them
        self._unchecked_integers: IntegerColumns = {}

    def update(
        self, X: ArrayLike, row_labels: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Add a batch of samples, which may contain new classes.

        Parameters
        ----------
        X : array_like of shape (n_samples, n_features)
            The samples. Feature names, if any, must equal those of the previous batches, in order.
        row_labels : array_like of shape (n_samples,)
            The class of each sample.
        sample_weight : array_like of shape (n_samples,), optional
            The weight of each sample, as in `compute_lda_transform`.

        Returns
        -------
        self
        """
        add_samples(self, X, row_labels, sample_weight, allow_buffering=True)
        return self

    def merge(self, other: LdaStatistics) -> Self:
        """Add the samples of another instance.

        Parameters
        ----------
        other : LdaStatistics
            The statistics to add. They are not modified.

        Returns
        -------
        self
        """
        if not isinstance(other, LdaStatistics):
            raise TypeError(f"other must be an LdaStatistics, not {type(other).__name__}")
        snapshot = LdaStatistics()  # so that two locks are never held at once
        snapshot.__setstate__(other.__getstate__())
        if (source := snapshot._native) is not None:
            with (
                self._lock_for_update("other", source.feature_count, snapshot._names) as native,
                CoreErrorTranslator(),
            ):
                class_ids = self._label_encoder.encode_list(snapshot._label_encoder.get_labels())
                native.merge(source, class_ids, len(self._label_encoder))
        return self

    def solve(
        self, lda_dims: int = 500, extra_pca_dims: int = 200, *, shrinkage: Shrinkage = None
    ) -> LdaTransform:
        """Compute the LDA transform of the samples added so far.

        The parameters are those of `compute_lda_transform`. The result is float32 if every batch
        was float32. More samples can be added afterwards.
        """
        solver = validate_solver_arguments(lda_dims, extra_pca_dims, shrinkage)
        with lock_statistics(self) as (native, _):
            transform = LdaTransform(*_core.fit_lda_to_statistics(native, *solver))
            return transform._set_feature_names(self._names)

    def solve_plda(self, *, iterations: int = 10, shrinkage: Shrinkage = None) -> Plda:
        """Fit a PLDA model to the samples added so far.

        The parameters, the result and the errors are those of `compute_plda`. More samples can be
        added afterwards.
        """
        iterations = validate_count(iterations, "iterations", 0, MAX_ITERATIONS)
        with lock_statistics(self) as (native, _):
            plda = Plda(*_core.solve_plda(native, iterations, validate_shrinkage(shrinkage)))
            return plda._set_feature_names(self._names)

    def __repr__(self) -> str:
        feature_count = 0 if self._native is None else self._native.feature_count
        return f"<LdaStatistics of {len(self._label_encoder)} classes in {feature_count} columns>"

    def __getstate__(self) -> dict[str, Any]:
        with self._lock:
            return {
                "format": FORMAT,
                "labels": self._label_encoder.get_labels(),
                "names": self._names,
                "statistics": None if self._native is None else self._native.__getstate__(),
            }

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_format(state)
        self._lock = create_fork_safe_lock()
        self._native = None
        if (values := state["statistics"]) is not None:
            if state["format"] == 1:  # it has no scatter factor and no robust statistics
                feature_count = values[1].shape[1]
                values = (*values, np.empty((0, feature_count)), np.zeros((3, feature_count)))
            self._native = _core.Statistics.__new__(_core.Statistics)
            self._native.__setstate__(values)
        self._label_encoder = LabelEncoder(state["labels"])
        self._unchecked_integers = {}
        self._names = state.get("names")  # format 1 has none

    @contextmanager
    def _lock_for_update(
        self, name: str, feature_count: int, names: tuple[str, ...] | None
    ) -> Iterator[_core.Statistics]:
        with self._lock:
            native = self._native or _core.Statistics(feature_count)
            if feature_count != native.feature_count:
                raise ValueError(
                    f"{name} has {feature_count} columns, but the previous batches have "
                    f"{native.feature_count}. Pass the same features in every batch."
                )
            # A frame with one vector-valued column has a single name.
            if names is not None and len(names) != feature_count:
                names = None
            check_same_columns(name, names, self._names)
            try:
                yield native
                self._names = self._names or names
            finally:
                # The core's update is atomic. If it failed, this discards the new labels.
                self._native = native if native.class_count else None
                self._label_encoder.truncate(native.class_count)


def add_samples(
    statistics: LdaStatistics, X: Any, row_labels: Any, sample_weight: Any, *, allow_buffering: bool
) -> None:
    if is_lazy(X):  # a delayed frame has no column names until it is computed
        X, row_labels, sample_weight = align_arguments(
            X=X, row_labels=row_labels, sample_weight=sample_weight
        )
    batch = validate_labeled_rows(X, row_labels, sample_weight)
    rows, weights = batch[0], batch[3]
    if len(rows) < MIN_CHECKED_ROWS and (integers := read_large_integers(X, rows, weights)):
        _check_small_batch(statistics, integers)
    add_batch(statistics, *batch, allow_buffering=allow_buffering, names=get_feature_names(X))


def _check_small_batch(statistics: LdaStatistics, batch: IntegerColumns) -> None:
    """Pool batches that are too small for `check_resolution`, and check them together."""
    with statistics._lock:
        previous = statistics._unchecked_integers
        if previous.keys() == batch.keys():
            batch = {i: np.append(previous[i], batch[i]) for i in batch}
        check_resolution(batch)
        statistics._unchecked_integers = {
            i: column.copy() for i, column in batch.items() if len(column) < MIN_CHECKED_ROWS
        }


def add_batch(
    statistics: LdaStatistics,
    rows: Array,
    label_indices: Array,
    labels: Array,
    weights: Array | None,
    *,
    allow_buffering: bool,
    names: tuple[str, ...] | None = None,
    first_row: int = 0,
) -> None:
    """Add a batch as returned by `validate_labeled_rows`.

    ``label_indices`` index the distinct ``labels``. ``allow_buffering`` allows a small batch to be
    buffered. ``names`` are the feature names, and ``first_row`` offsets row indices in errors.
    """
    if not len(rows):
        return
    with statistics._lock_for_update("X", rows.shape[1], names) as native:
        class_ids = statistics._label_encoder.encode_array(labels).take(label_indices)
        with CoreErrorTranslator({"X": rows}, weights, first_row=first_row):
            native.add(rows, class_ids, len(statistics._label_encoder), weights, allow_buffering)


@contextmanager
def lock_statistics(statistics: LdaStatistics) -> Iterator[tuple[_core.Statistics, list[Any]]]:
    """Yield the core's statistics and the label of each class ID.

    The block holds the lock, and errors of the core are translated.
    """
    with statistics._lock, CoreErrorTranslator():
        if statistics._native is None:
            raise ValueError(
                "a model requires at least two classes, but no rows have been added. "
                "Pass at least one nonempty batch."
            )
        yield statistics._native, statistics._label_encoder.get_labels()


def wrap_statistics(native: _core.Statistics, labels: Array) -> LdaStatistics:
    """Wrap the core's statistics, whose class IDs index ``labels``."""
    statistics = LdaStatistics()
    statistics._native = native
    statistics._label_encoder.encode_array(labels)
    return statistics
