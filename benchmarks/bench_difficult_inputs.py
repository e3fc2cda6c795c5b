"""The cost of unusual score distributions, memory layouts and ill-conditioned data."""

from collections.abc import Iterator
from functools import partial

import numpy as np

import fisherkit as fk
from data import LARGE_SHAPES, Shape, make_class_scores, make_embeddings
from harness import Row, measure_peak_memory, measure_seconds


def bench_score_distributions() -> Iterator[Row]:
    low, high = make_class_scores(10_000_000)
    reference = {"Gaussian": measure_seconds(fk.equal_error_rate, low, high)}
    cases = {
        "sorted": (np.sort(low), np.sort(high)),
        "heavily tied": (low.round(), high.round()),
        "two values": ((low > 1) * 1.0, (high > 1) * 1.0),
        "periodic": (np.resize(low[:1024], low.size), np.resize(high[:1000], high.size)),
        "separated": (low - 100, high),
        "9 positives": (np.append(low, high - 2), high[:9]),
        "strided": (low.repeat(2)[::2], high.repeat(2)[::2]),
    }
    for name, scores in cases.items():
        job = partial(fk.equal_error_rate, *scores)
        yield Row(
            f"EER, 10,000,000, {name}",
            measure_seconds(job),
            reference,
            1 / 4,
            memory=measure_peak_memory(job),
        )


def bench_layouts() -> Iterator[Row]:
    for shape in LARGE_SHAPES:
        X, y = make_embeddings(shape)
        fit = partial(fk.compute_lda_transform, lda_dims=shape.dims)
        reference = {"C order": measure_seconds(fit, X, y)}
        cases = {
            "Fortran order": (np.asfortranarray(X), y),
            "strided": (X.repeat(2, axis=1)[:, ::2], y),
            "uint8": ((X - X.min()) * (255 / np.ptp(X)), y),
            "float16": (X.astype(np.float16), y),
            "string labels": (X, np.char.add("speaker-", y.astype(str)).astype(object)),
        }
        cases["uint8"] = (cases["uint8"][0].astype(np.uint8), y)
        for name, arguments in cases.items():
            job = partial(fit, *arguments)
            yield Row(
                f"LDA, {shape}, {name}",
                measure_seconds(job),
                reference,
                1 / 1.5,
                memory=measure_peak_memory(job),
            )


def bench_ill_conditioned() -> Iterator[Row]:
    for shape in [LARGE_SHAPES[0], Shape(2000, 1500, 10, "float32"), *LARGE_SHAPES[2:]]:
        X, y = make_embeddings(shape)
        fit = partial(fk.compute_lda_transform, row_labels=y, lda_dims=shape.dims)
        reference = {"clean": measure_seconds(fit, X)}
        factors = {
            "an ID column": (np.s_[:, 0], 1e5),
            "50 columns 1e12 times larger": (np.s_[:, :50], 1e12),
            "an outlier element": (np.s_[7, 3], 1e9),
            "an outlier row": (np.s_[7], 1e9),
        }
        for name, (index, factor) in factors.items():
            perturbed = X.copy()
            perturbed[index] *= factor
            yield Row(f"LDA, {shape}, {name}", measure_seconds(fit, perturbed), reference)
