"""LDA with many features: sparse rows, Dask chunks, short streams and square matrices."""

from collections.abc import Iterator
from typing import Any

import dask.array as da
import numpy as np
import scipy.sparse
from sklearn.decomposition import TruncatedSVD
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis as SklearnLda
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.pipeline import make_pipeline

import fisherkit as fk
from bench_dlib_functions import compare_lda
from data import Array, Shape, make_embeddings
from fisherkit import _core
from fisherkit.sklearn import LinearDiscriminantAnalysis as FisherkitLda
from harness import Row, compare_with_baselines, measure

CLASSES = 20
PRINCIPAL_DIMS = CLASSES - 1 + 200


def make_documents(rows: int, columns: int, words: int, zipf: bool) -> tuple[Any, Array]:
    """TF-IDF of words drawn evenly or by Zipf's law, a fifth of them from the class's topic."""
    rng = np.random.default_rng(0)
    y = rng.integers(0, CLASSES, rows)
    row = rng.integers(0, rows, words)
    by_rank = (columns ** rng.random(words)).astype(int) - 1
    column = by_rank if zipf else rng.integers(0, columns, words)
    topical = (by_rank + 4001 * (1 + y[row])) % columns
    column = np.where(rng.random(words) < 0.2, topical, column)
    counts = scipy.sparse.csr_array((np.ones(words), (row, column)), (rows, columns))
    return TfidfTransformer().fit_transform(counts), y


def compute_captured_variance(X: Any) -> float:
    """With this many classes and no extra dimensions, Z spans the principal directions."""
    labels = np.arange(X.shape[0]) % (PRINCIPAL_DIMS + 1)
    Z = fk.compute_lda_transform(X, labels, PRINCIPAL_DIMS, 0).Z
    return float(np.linalg.solve(np.linalg.cholesky(Z @ Z.T), (X @ Z.T).T).var(1).sum())


def bench_sparse_fit(rows: int, columns: int, words: int, zipf: bool) -> Row:
    X, y = make_documents(rows, columns, words, zipf)
    fractions = []

    def results_match(_: Any, pipeline: Any) -> bool:
        fractions.append(compute_captured_variance(X) / pipeline[0].explained_variance_.sum())
        return bool(fractions[0] > 0.999)

    def baseline(X: Any, y: Array) -> Any:
        reduce = TruncatedSVD(PRINCIPAL_DIMS, random_state=0)
        return make_pipeline(reduce, SklearnLda("eigen")).fit(X, y)

    job = f"sparse LDA, {rows:,} x {columns:,}, {X.nnz:,} {'Zipf' if zipf else 'even'} entries"
    row = compare_with_baselines(
        job, [(X, y)], fk.compute_lda_transform, {"TruncatedSVD + LDA": baseline}, results_match, 2
    )
    row.notes.append(f"{fractions[0]:.2%} of its variance")
    return row


def bench_sparse() -> Iterator[Row]:
    yield bench_sparse_fit(20_000, 100_000, 2_020_000, zipf=False)
    yield bench_sparse_fit(20_000, 100_000, 2_330_000, zipf=True)
    yield bench_sparse_fit(200_000, 30_000, 8_000_000, zipf=True)
    yield bench_sparse_fit(2000, 30_000, 300_000, zipf=True)


def bench_dask_fit(shape: Shape, chunk_rows: int) -> Row:
    X, y = make_embeddings(shape)
    lazy = da.from_array(X, (chunk_rows, -1), name=False)
    return compare_with_baselines(
        f"Dask LDA, {shape}, chunks of {chunk_rows:,} rows",
        [()],
        lambda: fk.compute_lda_transform(lazy, y),
        {"the array": lambda: fk.compute_lda_transform(X, y)},
        lambda actual, expected: np.allclose(
            actual.Z, expected.Z, atol=1e-2 * abs(expected.Z).max()
        ),
        1 / 3,
    )


def bench_short_streams() -> Iterator[Row]:
    X, y = make_embeddings(Shape(3000, 4096, 30, "float64"))
    many = measure(fk.LdaStatistics().update(X, y).solve, [()]).seconds
    for rows in (300, 1000, 2000):
        few = measure(fk.LdaStatistics().update(X[:rows], y[:rows]).solve, [()]).seconds
        yield Row(f"solve, {rows:,} rows of 4,096 columns", few, {"3,000 rows": many}, 1)


def bench_wide() -> Iterator[Row]:
    yield bench_dask_fit(Shape(350, 5000, 10, "float64"), 100)
    yield bench_dask_fit(Shape(300, 30_000, 10, "float64"), 100)
    yield bench_dask_fit(Shape(600, 100_000, 10, "float32"), 100)
    yield bench_dask_fit(Shape(8000, 8000, 100, "float32"), 1000)
    yield from bench_short_streams()
    X, y = make_embeddings(Shape(3000, 3000, 10, "float64"))
    for shrinkage in (0.1, "auto"):
        yield compare_with_baselines(
            f"estimator, 3,000 x 3,000, lsqr, shrinkage {shrinkage}",
            [(X, y)],
            FisherkitLda("lsqr", shrinkage).fit,
            {"scikit-learn": SklearnLda("lsqr", shrinkage).fit},
            lambda actual, expected: np.allclose(
                actual.coef_, expected.coef_, rtol=1e-4, atol=1e-4
            ),
            3,
        )


def bench_square() -> Iterator[Row]:
    target = 2.5 if "avx512" in _core.instruction_sets() else 2
    sizes = [(2500, 2500), (4000, 4000), (6000, 5500), (8000, 8000), (3000, 12_000)]
    for rows, columns in sizes:
        for dtype in ("float32", "float64"):
            shape = Shape(rows, columns, 100, dtype)
            yield compare_lda(shape, [make_embeddings(shape)], target, only_dlib=True)
