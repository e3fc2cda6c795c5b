"""Label containers, and training and prediction with thousands of classes."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis as SklearnLda

import fisherkit as fk
from data import Shape, make_embeddings
from fisherkit.sklearn import LinearDiscriminantAnalysis as FisherkitLda
from harness import Row, compare_with_baselines, measure

# Each takes a NumPy array of strings.
LABEL_CONTAINERS: dict[str, Callable[[Any], Any]] = {
    "NumPy str": lambda labels: labels,
    "NumPy StringDType": lambda labels: labels.astype("T"),
    "list": lambda labels: labels.tolist(),
    "pandas object": lambda labels: pd.Series(labels, dtype=object),
    "pandas str": lambda labels: pd.Series(labels, dtype="str"),
    "pandas category": lambda labels: pd.Series(labels, dtype="category"),
    "polars String": pl.Series,
    "polars Categorical": lambda labels: pl.Series(labels).cast(pl.Categorical),
    "polars Enum": lambda labels: pl.Series(labels).cast(pl.Enum(np.unique(labels))),
    "pyarrow string": pa.array,
    "pyarrow dictionary": lambda labels: pa.array(labels).dictionary_encode(),
}


def bench_labels() -> Iterator[Row]:
    yield from bench_label_containers()
    yield from bench_partial_fit()
    yield from bench_prediction()


def make_speaker_ids(count: int) -> Any:
    return np.array([f"id{number}" for number in np.random.default_rng(1).permutation(count)])


def bench_label_containers() -> Iterator[Row]:
    rng = np.random.default_rng(0)
    size = 4_000_000
    is_positive, groups = rng.random(size) < 0.5, rng.integers(7000, size=size)
    scores = rng.normal(size=size) + is_positive
    classes, names = np.where(is_positive, "target", "nontarget"), make_speaker_ids(7000)[groups]

    def measure_from_labels(y_true: Any, **options: Any) -> Any:
        return measure(partial(fk.Scores.from_labels, y_true, scores, **options), [()])

    reference, grouped = (
        measure_from_labels(is_positive),
        measure_from_labels(is_positive, groups=groups),
    )
    for name, container in LABEL_CONTAINERS.items():
        result, seconds = measure_from_labels(container(classes), pos_label="target")
        if result.auc() != reference.result.auc():
            raise AssertionError(f"{name} disagrees with booleans")
        yield Row(f"from_labels, {size:,}, {name}", seconds, {"booleans": reference.seconds}, 1 / 3)
    for name, container in LABEL_CONTAINERS.items():
        seconds = measure_from_labels(is_positive, groups=container(names)).seconds
        yield Row(f"from_labels, 7,000 groups, {name}", seconds, {"integers": grouped.seconds})


def measure_stream(kind: Any, method: str, parts: list[tuple[Any, Any]], **options: Any) -> float:
    def run() -> None:
        add = getattr(kind(), method)
        for X, y in parts:
            add(X, y, **options)

    return measure(run, [()]).seconds


def bench_partial_fit() -> Iterator[Row]:
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(50, 2000, 128)).astype(np.float32)
    for count in (7000, 50_000):
        names = make_speaker_ids(count)
        for name in ("NumPy str", "pandas object", "pandas str"):
            parts = [(X, LABEL_CONTAINERS[name](rng.choice(names, len(X)))) for X in rows]
            job = f"partial_fit, 50 batches of 2,000 x 128, {count:,} classes, {name}"
            update = {"LdaStatistics.update": measure_stream(fk.LdaStatistics, "update", parts)}
            without = measure_stream(FisherkitLda, "partial_fit", parts)
            declared = measure_stream(
                FisherkitLda, "partial_fit", parts, classes=LABEL_CONTAINERS[name](names)
            )
            yield Row(job, without, update, 1 / 3)
            yield Row(f"{job}, classes=", declared, update, 1 / 3)
            yield Row(f"{job}, classes=", declared, {"without": without}, 1 / 2)


def bench_prediction() -> Iterator[Row]:
    def results_match(actual: Any, expected: Any) -> bool:
        return bool(np.isclose(actual, expected, atol=1e-3).mean() > 0.999)

    for dtype in ("float32", "float64"):
        shape = Shape(50_000, 128, 1000, dtype)
        X, y = make_embeddings(shape)
        actual, expected = FisherkitLda().fit(X, y), SklearnLda().fit(X, y)
        expected.coef_, expected.intercept_ = actual.coef_, actual.intercept_  # the same rounding
        for method, target in [("predict", 1.5), ("predict_proba", 2), ("predict_log_proba", None)]:
            baselines = {"scikit-learn": getattr(expected, method)}
            yield compare_with_baselines(
                f"{method}, {shape}",
                [(X,)],
                getattr(actual, method),
                baselines,
                results_match,
                target,
            )
