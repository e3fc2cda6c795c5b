"""The estimator with more features than samples: dense EEG-like epochs, and hashed words."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse
from scipy.fft import dct
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis as SklearnLda

from bench_high_dimensional import make_documents
from data import Array, Shape, make_embeddings
from fisherkit.sklearn import LinearDiscriminantAnalysis as FisherkitLda
from harness import Row, compare_with_baselines

EPOCHS = Shape(500, 928, 2, "float32")
HASHED_COLUMNS = 400_000


def make_filtered_epochs(shape: Shape) -> tuple[Array, Array]:
    """Low-pass filtered rows, as in EEG. Their numerical rank is below the row count."""
    X, y = make_embeddings(shape)
    gains = 1 / (1 + (np.arange(shape.columns) / (shape.columns / 6)) ** 12)
    return dct(dct(X, 3, norm="ortho") * gains, norm="ortho").astype(shape.dtype), y


def bench_epochs(name: str, X: Array, y: Array, solver: str, shrinkage: str | None) -> Row:
    return compare_with_baselines(
        f"estimator, {len(X):,} x {X.shape[1]:,} float32, {name}, {solver}, shrinkage {shrinkage}",
        [(X, y)],
        FisherkitLda(solver, shrinkage).fit,  # type: ignore[arg-type]
        {"scikit-learn": SklearnLda(solver, shrinkage).fit},
        lambda actual, expected: np.mean(actual.predict(X) == expected.predict(X)) > 0.98,
        1.5,
    )


def bench_empty_columns(rows: int, columns: int, class_count: int) -> Row:
    X, y = make_documents(rows, columns, 60 * rows, zipf=True)
    X = scipy.sparse.csr_array(X[:, np.unique(X.indices)])
    indices = np.sort(np.random.default_rng(0).choice(HASHED_COLUMNS, X.shape[1], replace=False))
    hashed = scipy.sparse.csr_array((X.data, indices[X.indices], X.indptr), (rows, HASHED_COLUMNS))

    def results_match(actual: Any, expected: Any) -> bool:
        return np.allclose(actual.coef_[:, indices], expected.coef_)

    return compare_with_baselines(
        f"estimator, sparse {rows:,} x {HASHED_COLUMNS:,} with {X.shape[1]:,} nonempty columns, "
        f"{class_count} classes",
        [(y % class_count,)],
        lambda labels: FisherkitLda().fit(hashed, labels),
        {"without the empty columns": lambda labels: FisherkitLda().fit(X, labels)},
        results_match,
        1 / 2,
    )


def bench_wide_estimator() -> Iterator[Row]:
    for name, (X, y) in (
        ("full rank", make_embeddings(EPOCHS)),
        ("filtered", make_filtered_epochs(EPOCHS)),
    ):
        yield bench_epochs(name, X, y, "eigen", "auto")
        yield bench_epochs(name, X, y, "svd", None)
    yield bench_empty_columns(500, 5000, 2)
    yield bench_empty_columns(1500, 8000, 20)
