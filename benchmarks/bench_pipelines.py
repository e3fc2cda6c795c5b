"""Applying, streaming, Dask and the estimator."""

from collections.abc import Callable, Iterator
from typing import Any

import dask.array as da
import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis as SklearnLda

import fisherkit as fk
from data import (
    LARGE_SHAPES,
    LDA_TARGETS,
    Array,
    Shape,
    make_class_scores,
    make_embedding_sets,
    make_embeddings,
)
from fisherkit.sklearn import LinearDiscriminantAnalysis as FisherkitLda
from harness import Row, compare_with_baselines


def is_close(actual: Any, expected: Any) -> bool:
    actual, expected = np.asarray(actual), np.asarray(expected)
    return bool(np.linalg.norm(actual - expected) <= 1e-2 * np.linalg.norm(expected))


def bench_apply() -> Iterator[Row]:
    for shape in LDA_TARGETS:
        X, y = make_embeddings(shape)
        transform = fk.compute_lda_transform(X, y, shape.dims)
        yield compare_with_baselines(
            f"apply, {shape}",
            [(transform, X)],
            fk.LdaTransform.apply,
            {"X @ Z.T - M": lambda t, X: X @ t.Z.T - t.M},
            is_close,
            1,
        )


def bench_streaming() -> Iterator[Row]:
    def fit_in_batches(X: Array, y: Array, dims: int) -> Array:
        statistics = fk.LdaStatistics()
        for start in range(0, len(X), 1000):
            statistics.update(X[start : start + 1000], y[start : start + 1000])
        return statistics.solve(dims).Z

    def fit_with_dask(X: Array, y: Array, dims: int) -> Array:
        chunks = da.from_array(X, (len(X) // 4, -1), name=False)
        return fk.compute_lda_transform(chunks, y, dims).Z

    one_shot: dict[str, Any] = {"one shot": lambda *inputs: fk.compute_lda_transform(*inputs).Z}
    for shape in LARGE_SHAPES[:3]:
        inputs = [(*make_embeddings(shape), shape.dims)]
        yield compare_with_baselines(
            f"batches of 1,000, {shape}", inputs, fit_in_batches, one_shot, is_close, 1 / 1.5
        )
        yield compare_with_baselines(
            f"Dask threads, 4 chunks, {shape}", inputs, fit_with_dask, one_shot, is_close
        )
    yield compare_with_baselines(
        "Dask threads, 8 chunks, EER of 100,000,000",
        [
            (*(da.from_array(side, 12_500_000, name=False) for side in scores), *scores)
            for scores in [make_class_scores(100_000_000)]
        ],
        lambda low, high, *_: fk.equal_error_rate(low, high),
        {"one shot": lambda _, __, low, high: fk.equal_error_rate(low, high)},
        lambda actual, expected: actual == expected,
    )


def bench_estimator() -> Iterator[Row]:
    for shape in LDA_TARGETS:
        yield from bench_estimator_shape(shape)
    for shape in [*list(LDA_TARGETS)[:5], Shape(500, 928, 2, "float64")]:
        yield compare_with_baselines(
            f"fit with shrinkage='auto', {shape}",
            make_embedding_sets(shape),
            lambda X, y: FisherkitLda("lsqr", "auto").fit(X, y),
            {"lsqr": lambda X, y: SklearnLda("lsqr", "auto").fit(X, y)},
            lambda actual, expected: is_close(actual.covariance_, expected.covariance_),
            2,
        )


def bench_estimator_shape(shape: Shape) -> Iterator[Row]:
    def fit_with(solver: str) -> Callable[..., Any]:
        return lambda X, y: SklearnLda(solver).fit(X, y)

    inputs = make_embedding_sets(shape)
    sample = inputs[0][0][:20_000]
    models = []

    def results_match(actual: Any, expected: Any) -> bool:
        models.append((actual, expected))
        return bool(np.mean(actual.predict(sample) == expected.predict(sample)) > 0.98)

    # On wide data "eigen" fails, and "lsqr" builds a columns x columns matrix for every class.
    solvers = ["svd", "eigen", "lsqr"] if shape.rows > 2 * shape.columns else ["svd"]
    baselines = {solver: fit_with(solver) for solver in solvers}
    target = 20 if shape.classes >= 1000 else 2
    yield compare_with_baselines(
        f"fit, {shape}",
        inputs,
        lambda X, y: FisherkitLda().fit(X, y),
        baselines,
        results_match,
        target,
    )

    checks = {
        "predict": lambda actual, expected: np.mean(actual == expected) > 0.98,
        "transform": lambda actual, expected: is_close(
            np.linalg.norm(actual, axis=1), np.linalg.norm(expected, axis=1)
        ),
    }
    for name, check in checks.items():
        actual, expected = (getattr(model, name) for model in models[0])
        yield compare_with_baselines(
            f"{name}, {len(sample):,} rows", [(sample,)], actual, {"svd": expected}, check, 1
        )
