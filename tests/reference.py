"""Reference implementations in plain NumPy, data generators and shared assertions."""

import subprocess
import sys
import textwrap

import numpy as np

import fisherkit as fk
from fisherkit import _core
from fisherkit._validation.errors import CoreErrorTranslator

EXAMPLE_ROWS = [(0, 0), (1, 2), (2, 1), (4, 1), (5, 3), (6, 1), (1, 5), (2, 7), (3, 5)]
EXAMPLE_LABELS = [0, 0, 0, 1, 1, 1, 2, 2, 2]
PCA_METHODS = [_core.PcaMethod.SCATTER, _core.PcaMethod.GRAM, _core.PcaMethod.KRYLOV]


def compute_acceptance_rates(scores, thresholds):
    sorted_scores = np.sort(np.asarray(scores, np.float64))
    return (len(sorted_scores) - np.searchsorted(sorted_scores, thresholds)) / len(sorted_scores)


def compute_equal_error_rate(negatives, positives):
    thresholds = np.unique(np.concatenate([negatives, positives]).astype(np.float64))[::-1]
    fnr, fpr = (
        1 - compute_acceptance_rates(positives, thresholds),
        compute_acceptance_rates(negatives, thresholds),
    )
    best_index = np.argmin(abs(fnr - fpr))
    return max(fnr[best_index], fpr[best_index]), thresholds[best_index]


def compute_roc_curve(positives, negatives):
    thresholds = np.sort(np.concatenate([positives, negatives]).astype(np.float64))[::-1]
    return np.column_stack(
        [
            compute_acceptance_rates(positives, thresholds),
            compute_acceptance_rates(negatives, thresholds),
            thresholds,
        ]
    )


def make_score_distributions(rng, size):
    """Return (negatives, positives) by name, for distributions that are hard to sample."""
    negatives, positives = rng.normal(size=size), rng.normal(2, 1, size)
    mask = rng.random(size) < 0.2
    infinite = np.where(rng.random(size) < 0.4, np.inf, -np.inf)
    return {
        "normal": (negatives, positives),
        "sorted": (np.sort(negatives), np.sort(positives)[::-1]),
        "rounded": (negatives.round(), positives.round()),
        "binary": (mask * 1.0, 1.0 - rng.permutation(mask)),
        "equal": (np.ones(size), np.ones(size)),
        "periodic": (np.resize(negatives[:64], size), np.resize(positives[:50], size)),
        "separated": (negatives - 100, positives),
        "inverted": (negatives + 100, positives),
        "few positives": (negatives, positives[:9]),
        "few negatives": (negatives[:2], positives),
        "spike": (np.where(mask, 1.0, negatives), np.where(mask, 1.0, positives)),
        "infinite": (infinite, np.where(mask, positives, -infinite)),
        "mixed precision": (negatives.astype(np.float32), positives),
        "float32": (negatives.astype(np.float32), positives.astype(np.float32)),
        "float16": (negatives.astype(np.float16), positives.astype(np.float16)),
    }


def make_labeled_data(
    rng, row_count, column_count, class_count, *, decay=0.5, separation=1.0, dtype=np.float64
):
    """Return classes of unequal size, with a decaying spectrum that is not axis-aligned."""
    y = rng.permutation(
        np.append(np.arange(class_count), class_count * rng.random(row_count - class_count) ** 2)
    )
    y = y.astype(int)
    X = (
        rng.normal(size=(row_count, column_count))
        + separation * rng.normal(size=(class_count, column_count))[y]
    )
    X *= np.arange(1.0, column_count + 1) ** -decay
    X = np.fft.irfft(np.fft.rfft(X) * np.exp(6j * rng.random(column_count // 2 + 1)), column_count)
    return (X + 3).astype(dtype), y


def compute_scatters(X, y):
    """Return the within-class scatter, and the between-class scatter with equal class weights."""
    X = np.asarray(X, np.float64)
    classes, class_ids = np.unique(y, return_inverse=True)
    means = np.array([X[class_ids == k].mean(0) for k in range(len(classes))])
    residuals, centered_means = X - means[class_ids], means - X.mean(0)
    return residuals.T @ residuals, centered_means.T @ centered_means


def compute_lda(X, y, lda_dims=500, extra_pca_dims=200, shrinkage=0.0):
    dims = min(lda_dims, len(np.unique(y)) - 1)
    centered = X - X.mean(0)
    _, singular_values, principal = np.linalg.svd(centered, full_matrices=False)
    principal = principal[singular_values > 1e-8 * singular_values[0]][: dims + extra_pca_dims]
    within, between = compute_scatters(centered @ principal.T, y)
    size = len(within)
    within = (1 - shrinkage) * within + shrinkage * np.trace(within) / size * np.eye(size)
    values, vectors = np.linalg.eigh(within)
    whitener = vectors / np.sqrt(np.maximum(values, 1e-10 * values[-1]))
    _, directions = np.linalg.eigh(whitener.T @ between @ whitener)
    return (whitener @ directions[:, ::-1][:, :dims]).T @ principal


def compute_fisher_criterion(Z, X, y):
    within, between = compute_scatters(np.asarray(X, np.float64) @ np.asarray(Z, np.float64).T, y)
    return np.trace(np.linalg.solve(within, between))


def fit_with_pca_method(
    pca_method, X, y, lda_dims=500, extra_pca_dims=200, weights=None, shrinkage=0.0
):
    class_ids = np.asarray(y, np.int32)
    arguments = (weights, lda_dims, extra_pca_dims, shrinkage, None, pca_method)
    with CoreErrorTranslator({"X": X}, weights):
        return fk.LdaTransform(
            *_core.fit_lda_to_rows(X, class_ids, class_ids.max() + 1, *arguments)
        )


def assert_rows_close(actual, expected, tolerance=1e-8, *, any_sign=False):
    assert actual.shape == expected.shape
    if any_sign:
        actual = actual * np.sign(np.sum(actual * expected, axis=1, keepdims=True))
    errors = np.linalg.norm(actual - expected, axis=1) / np.linalg.norm(expected, axis=1)
    assert errors.max() < tolerance


def run_python(code, **options):
    """Run ``code`` in a subprocess, and return its standard output."""
    program = "import numpy as np, fisherkit as fk\n" + textwrap.dedent(code)
    result = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, timeout=300, **options
    )
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()
