"""PLDA, fusion and class means, compared with Kaldi, scikit-learn and pandas."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

import fisherkit as fk
import kaldi
from data import Array, Shape, make_embeddings
from harness import Row, compare_with_baselines

TRAIN = "ivector-compute-plda ark:spk2utt ark:rows.ark plda"
SCORE = "ivector-plda-scoring plda ark:rows.ark ark:rows.ark trials.{0} scores.{0}"


def bench_plda_training(shape: Shape) -> Row:
    X, y = make_embeddings(shape)

    def results_match(actual: fk.Plda, directory: Path) -> bool:
        # Kaldi starts from the identity, so ten of its iterations have not quite converged.
        return np.allclose(actual.psi, fk.read_kaldi_plda(directory / "plda").psi, rtol=0.05)

    with kaldi.write_archive(X, y) as directory:
        return compare_with_baselines(
            f"train PLDA, {shape}",
            [(X, y)],
            fk.compute_plda,
            {
                name: lambda *_, threads=threads: kaldi.run(directory, [TRAIN], threads)
                for name, threads in kaldi.THREAD_COUNTS.items()
            },
            results_match,
            12,
        )


def bench_plda_scoring(shape: Shape, trials: int) -> Row:
    X, y = make_embeddings(shape)
    pairs = np.random.default_rng(0).integers(0, len(X), (2, trials))
    jobs = {"Kaldi": ["all"], "Kaldi, a job per core": list(map(str, range(kaldi.CORES)))}

    def score(names: list[str], *_: Any) -> list[Path]:
        kaldi.run(directory, [SCORE.format(name) for name in names])
        return [directory / f"scores.{name}" for name in names]

    def results_match(actual: Array, files: list[Path]) -> bool:
        expected = np.concatenate([np.loadtxt(file, usecols=2) for file in files])
        return np.allclose(actual, expected, rtol=1e-4, atol=1e-4)

    with kaldi.write_archive(X, y) as directory:
        for names in jobs.values():
            for name, part in zip(names, np.array_split(pairs.T, len(names)), strict=True):
                np.savetxt(directory / f"trials.{name}", part, "%d")
        return compare_with_baselines(
            f"score {trials:,} PLDA trials, {shape.rows:,} x {shape.columns} {shape.dtype}",
            [(X, X, *pairs)],
            fk.read_kaldi_plda(kaldi.run(directory, [TRAIN]) / "plda").scores,
            {name: partial(score, names) for name, names in jobs.items()},
            results_match,
            50,
        )


def bench_fusion(trials: int) -> Row:
    rng = np.random.default_rng(0)
    y = rng.random(trials) < 0.1
    scores = rng.normal(size=(trials, 3)) + rng.normal(size=(trials, 1)) + np.outer(y, [3, 4, 2])
    balance = np.where(y, 0.5 / y.mean(), 0.5 / (1 - y.mean()))

    def regression(solver: str, y: Array, scores: Array) -> Any:
        return LogisticRegression(C=np.inf, solver=solver).fit(scores, y, balance)

    def results_match(actual: fk.Calibration, expected: Any) -> bool:
        coefficients = [*expected.coef_[0], *expected.intercept_]
        return np.allclose(
            [*actual.weights, actual.offset], coefficients, atol=0.02
        )  # it stops early

    return compare_with_baselines(
        f"fuse 3 systems, {trials:,} trials",
        [(y, scores)],
        fk.calibrate,
        {f"scikit-learn {s}": partial(regression, s) for s in ("newton-cholesky", "lbfgs")},
        results_match,
        8,
    )


def bench_class_means(shape: Shape) -> Row:
    X, y = make_embeddings(shape)
    frames = {
        "pandas, by rows": pd.DataFrame(X, copy=False),
        "pandas, by columns": pd.DataFrame(np.asfortranarray(X), copy=False),
    }
    return compare_with_baselines(
        f"class_means, {shape}",
        [(X, y)],
        fk.class_means,
        {name: lambda _, y, f=frame: f.groupby(y).mean() for name, frame in frames.items()},
        lambda actual, expected: np.allclose(actual.means, expected, atol=1e-5),
        5,
    )


def bench_backend() -> Iterator[Row]:
    yield bench_plda_training(Shape(200_000, 200, 5000, "float32"))
    yield bench_plda_scoring(Shape(20_000, 200, 1000, "float32"), 600_000)
    yield bench_fusion(3_000_000)
    yield bench_class_means(Shape(1_000_000, 256, 5000, "float32"))
