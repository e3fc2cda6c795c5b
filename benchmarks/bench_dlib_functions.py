"""dlib's three functions, compared with dlib, scikit-learn, Kaldi and a lower bound on the time."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import scipy.linalg
import scipy.sparse
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import roc_curve
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits

import fisherkit as fk
import kaldi
from data import (
    LDA_TARGETS,
    Array,
    Shape,
    choose_seeds,
    make_class_scores,
    make_embedding_sets,
    make_embeddings,
)
from harness import Row, Timed, compare_with_baselines
from peers import has_kaldi, import_peer


def call_dlib(function_name: str, *arguments: Any) -> Timed:
    """The time is measured in C++, without the copies into and out of dlib's containers."""
    return Timed(*getattr(import_peer("dlib_oracle"), function_name)(*arguments))


def bench_equal_error_rate() -> Iterator[Row]:
    with ThreadPoolExecutor(2) as pool:
        for size, target in {1000: 2, 100_000: 25, 10_000_000: 100}.items():
            each: Any = pool.map if size > 1e6 else map
            yield compare_with_baselines(
                f"EER, {size:,} scores",
                [make_class_scores(size, seed) for seed in choose_seeds(size)],
                fk.equal_error_rate,
                {"dlib": lambda low, high: call_dlib("equal_error_rate", low, high)},
                lambda actual, expected: actual == expected,
                target,
                lower_bound=lambda *scores, each=each: list(each(np.max, scores)),
            )


def bench_roc_curve() -> Iterator[Row]:
    def results_match(actual: Any, expected: Any) -> bool:
        fpr = expected[0][1:] if isinstance(expected, tuple) else expected[:, 1]
        return np.array_equal(actual.false_positive_rate, fpr)

    for size, target in {1000: 2, 100_000: 7, 10_000_000: 10}.items():
        labels = np.arange(size) >= size // 2
        pairs = [make_class_scores(size, seed) for seed in choose_seeds(size)]
        yield compare_with_baselines(
            f"ROC, {size:,} scores",
            [(high, low, labels, np.append(low, high)) for low, high in pairs],
            lambda high, low, *_: fk.compute_roc_curve(high, low),
            {
                "dlib": lambda high, low, *_: call_dlib("compute_roc_curve", high, low),
                "scikit-learn": lambda _, __, y, x: roc_curve(y, x, drop_intermediate=False),
            },
            results_match,
            target,
            lower_bound=lambda *inputs: (np.sort(inputs[3]), np.ones((len(inputs[3]), 3))),
        )


def compute_separation(projected: Array, y: Array) -> float:
    """-log of Wilks' lambda, which no choice of basis, scale or offset changes."""
    projected = projected - projected.mean(0, dtype=np.float64)
    means = np.zeros((y.max() + 1, projected.shape[1]))
    np.add.at(means, y, projected)
    means /= np.bincount(y)[:, None]
    residuals = projected - means[y]
    total, within = (np.linalg.slogdet(rows.T @ rows)[1] for rows in (projected, residuals))
    return float(total - within)


def make_sklearn_baselines(shape: Shape) -> dict[str, Callable[..., Any]]:
    """The pipelines that could be the fastest for this shape."""
    dims = min(shape.dims, shape.classes - 1, shape.columns)

    def lda(solver: str) -> Any:
        return LinearDiscriminantAnalysis(solver, n_components=dims)

    pipelines: dict[str, Callable[..., Any]] = {}
    if shape.rows > 2 * shape.columns:
        pipelines["scikit-learn svd"] = lambda X, y: lda("svd").fit(X, y)
        pipelines["scikit-learn eigen"] = lambda X, y: lda("eigen").fit(X, y)
    if dims + 200 < min(shape.rows, shape.columns):
        pipelines["scikit-learn PCA + eigen"] = lambda X, y: make_pipeline(
            PCA(dims + 200, random_state=0), lda("eigen")
        ).fit(X, y)
    return pipelines


def make_kaldi_baselines(shape: Shape, directory: Path) -> dict[str, Callable[..., Any]]:
    dims = min(shape.dims, shape.classes - 1, shape.columns)
    command = f"ivector-compute-lda --dim={dims} ark:rows.ark ark:utt2spk lda.mat"
    return {
        name: lambda *_, threads=threads: kaldi.run(directory, [command], threads) / "lda.mat"
        for name, threads in kaldi.THREAD_COUNTS.items()
    }


def run_lda_lower_bound(X: Array, _: Array) -> Any:
    """One symmetric product and one eigenproblem, on the smaller side."""
    syrk = scipy.linalg.get_blas_funcs("syrk", [X])
    product = syrk(1, X.T, trans=len(X) < X.shape[1], lower=True)
    return scipy.linalg.eigh(product, driver="evd", check_finite=False)


def compare_lda(
    shape: Shape,
    inputs: list[tuple[Array, Array]],
    target: float,
    kaldi_directory: Path | None = None,
    only_dlib: bool = False,
    **options: Any,
) -> Row:
    X, y = inputs[0]

    def dlib(X: Array, y: Array) -> Timed:
        arrays, seconds = call_dlib(
            "compute_lda_transform", X, y.astype(np.uint64), shape.dims, 200
        )
        return Timed(fk.LdaTransform(*arrays), seconds)

    def results_match(actual: fk.LdaTransform, expected: Any) -> bool:
        ratio = compute_separation(actual.apply(X), y)
        if isinstance(expected, fk.LdaTransform):
            return (
                abs(ratio / compute_separation(expected.apply(X), y) - 1) < 0.05
            )  # its PCA is randomized
        if isinstance(expected, Path):  # Kaldi's matrix
            ratio /= compute_separation(fk.read_kaldi_transform(expected).apply(X), y)
        else:
            ratio /= compute_separation(expected.transform(X), y)
        # Without PCA, a baseline has more dimensions to find separation in.
        has_fewer_dims = not hasattr(expected, "steps") and len(actual.Z) + 200 < shape.columns
        return ratio <= 1.01 if has_fewer_dims else abs(ratio - 1) < 0.05

    baselines = {"dlib": dlib, **({} if only_dlib else make_sklearn_baselines(shape))}
    if kaldi_directory is not None:
        baselines |= make_kaldi_baselines(shape, kaldi_directory)
    return compare_with_baselines(
        f"LDA, {shape}",
        inputs,
        lambda X, y: fk.compute_lda_transform(X, y, shape.dims),
        baselines,
        results_match,
        target,
        **options,
    )


def bench_lda() -> Iterator[Row]:
    for shape, target in LDA_TARGETS.items():
        exact = min(shape.rows, shape.columns) < 5000
        inputs = make_embedding_sets(shape)
        # Kaldi has no PCA for wide data, and a small job would only time the start of a process.
        use_kaldi = shape.rows > max(10_000, 2 * shape.columns) and has_kaldi()
        with kaldi.write_archive(*inputs[0]) if use_kaldi else nullcontext() as directory:
            yield compare_lda(
                shape, inputs, target, directory, lower_bound=run_lda_lower_bound if exact else None
            )


def bench_dlib_functions() -> Iterator[Row]:
    yield from bench_equal_error_rate()
    yield from bench_roc_curve()
    yield from bench_lda()


def fit_numpy_lda(X: Array, y: Array, dims: int) -> fk.LdaTransform:
    """What an expert would write: one product, on the smaller side, and two eigenproblems."""
    mean = X.mean(0)
    centered, counts = X - mean, np.bincount(y)
    members = scipy.sparse.csr_array((np.ones(len(y), X.dtype), (y, np.arange(len(y)))))
    offsets = members @ centered / counts[:, None].astype(X.dtype)
    wide, dims = len(X) < X.shape[1], min(dims, len(counts) - 1)
    values, vectors = np.linalg.eigh(centered @ centered.T if wide else centered.T @ centered)
    values, vectors = values[-dims - 200 :], vectors[:, -dims - 200 :]
    principal = centered.T @ (vectors / np.sqrt(values)) if wide else vectors
    projected_means = offsets @ principal
    within = np.diag(values) - (projected_means.T * counts.astype(X.dtype)) @ projected_means
    Z = (
        principal
        @ scipy.linalg.eigh(projected_means.T @ projected_means, within)[1][:, ::-1][:, :dims]
    ).T
    return fk.LdaTransform(Z, Z @ mean)


def bench_numpy_baselines() -> Iterator[Row]:
    """Stronger baselines: plain NumPy, and dlib with an equal thread count."""
    for shape in list(LDA_TARGETS)[:-1]:  # the last would take its eigenproblem half a minute
        inputs = make_embedding_sets(shape)
        X, y = inputs[0]
        yield compare_with_baselines(
            f"LDA, {shape}",
            inputs,
            lambda X, y, dims=shape.dims: fk.compute_lda_transform(X, y, dims),
            {"NumPy": lambda X, y, dims=shape.dims: fit_numpy_lda(X, y, dims)},
            lambda actual, expected, X=X, y=y: np.isclose(
                compute_separation(actual.apply(X), y),
                compute_separation(expected.apply(X), y),
                rtol=0.05,
            ),
            2,
        )
    with threadpool_limits(1):
        for row in (*bench_equal_error_rate(), *bench_roc_curve()):
            row.baselines.pop("scikit-learn", None)
            yield Row(f"{row.job}, one thread", row.seconds, row.baselines, 2)


def bench_lda_shapes() -> Iterator[Row]:
    """Untuned shapes on both sides of each boundary between PCA methods."""
    sizes = [(70, 9), (400, 17), (900, 26), (300, 300), (5000, 130), (20_000, 1000), (20_000, 1100)]
    sizes += [(600, 600), (1400, 1500), (1500, 1400), (2500, 2500), (3500, 3500), (12_000, 3000)]
    sizes += [(12_000, 4500), (300, 30_000), (3000, 12_000), (2_000_000, 12)]
    for index, (rows, columns) in enumerate(sizes):
        shape = Shape(rows, columns, min(rows // 12, 40), ["float32", "float64"][index % 2])
        seeds = choose_seeds(rows * columns)
        yield compare_lda(shape, [make_embeddings(shape, seed, 0.7) for seed in seeds], 2)
