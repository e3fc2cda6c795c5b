"""Seeded data for the benchmarks."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.fft import dct
from scipy.interpolate import PchipInterpolator

Array = NDArray[Any]


class Shape(NamedTuple):
    rows: int
    columns: int
    classes: int
    dtype: str
    dims: int = 500

    def __str__(self) -> str:
        return f"{self.rows:,} x {self.columns:,} {self.dtype}, {self.classes:,} classes"


# The target speed-up over the fastest baseline, for each shape.
LDA_TARGETS = {
    Shape(150, 4, 3, "float64"): 2,
    Shape(2000, 64, 10, "float64"): 4,
    Shape(60_000, 784, 10, "float64"): 2,
    Shape(200_000, 256, 5000, "float32", 200): 25,
    Shape(100_000, 512, 2000, "float32", 200): 12,
    Shape(2000, 20_000, 200, "float32"): 4,
    Shape(8000, 8000, 100, "float32"): 2.5,
}
LARGE_SHAPES = list(LDA_TARGETS)[2:]


def choose_seeds(elements: int) -> range:
    """Small jobs rotate through many inputs, or the branch predictor learns them."""
    return range(max(1, min(300, 2_000_000 // elements)))


def make_embeddings(shape: Shape, seed: int = 0, decay: float = 0.5) -> tuple[Array, Array]:
    """Uneven classes, a non-zero mean, and a spectrum that decays along mixed columns."""
    rng = np.random.default_rng(seed)
    rows, columns, classes = shape[:3]
    fractions = rng.lognormal(0, 0.7, classes)
    sampled_labels = rng.choice(classes, rows - 2 * classes, p=fractions / fractions.sum())
    y = rng.permutation(np.concatenate([np.arange(classes).repeat(2), sampled_labels]))
    means = 0.7 * rng.standard_normal((classes, columns), np.float32)
    spectrum = (np.arange(1.0, columns + 1) ** -decay).astype(np.float32)
    X = np.empty((rows, columns), shape.dtype)
    step = max(1, 4_000_000 // columns)
    for start in range(0, rows, step):
        block = means[y[start : start + step]]
        block += rng.standard_normal(block.shape, np.float32)
        X[start : start + step] = dct(block * spectrum, norm="ortho") + 1
    return X, y


def make_embedding_sets(shape: Shape) -> list[tuple[Array, Array]]:
    return [make_embeddings(shape, seed) for seed in choose_seeds(shape.rows * shape.columns)]


class Spectrum(NamedTuple):
    # Fractions of the PCA coordinates, and the fraction of the variance that they hold.
    cumulative_variances: dict[float, float]
    # The standard deviation of the logarithm of each class's scale along each axis. Real scores
    # have heavy tails, which raise the thresholds. With 0.8, the cosine at an FPR of 1e-4 is 0.69
    # for the FaceNet spectrum, against 0.70 for FaceNet's real embeddings of LFW, and 0.52 with 0.
    log_scale_deviation: float


MINILM_VARIANCES = {1 / 8: 0.52, 1 / 4: 0.71, 1 / 2: 0.91}  # all-MiniLM-L6-v2, 384 dimensions
SPECTRA = {
    "MiniLM": Spectrum(MINILM_VARIANCES, 0.8),
    "MiniLM, normal tails": Spectrum(MINILM_VARIANCES, 0),
    "FaceNet": Spectrum({1 / 8: 0.49, 1 / 4: 0.76, 1 / 2: 0.999}, 0.8),  # 128 dimensions
    "isotropic": Spectrum({}, 0),
}


def make_spectrum(name: str, columns: int) -> Array:
    """Descending variances that sum to 1, by monotone interpolation over the logarithmic rank."""
    if not SPECTRA[name].cumulative_variances:
        return np.full(columns, 1 / columns)
    points = {0.0: 0.0} | SPECTRA[name].cumulative_variances | {1.0: 1.0}
    offset = 0.05  # gives FaceNet's first coordinate its real 5% of the variance
    cumulative = PchipInterpolator(np.log(np.add(list(points), offset)), list(points.values()))
    return np.sort(np.diff(cumulative(np.log(np.linspace(0, 1, columns + 1) + offset))))[::-1]


def make_spectral_embeddings(
    rows: int, columns: int, spectrum: str = "MiniLM", classes: int | None = None, seed: int = 0
) -> tuple[Array, Array]:
    """Float32 unit rows with a real model's spectrum along random axes, by default 20 per class.

    The classes hold 75% of the variance along every axis, as the identities of LFW do.
    """
    rng = np.random.default_rng(seed)
    y = rng.integers(0, classes or rows // 20, rows)
    means, log_scales = rng.standard_normal((2, y.max() + 1, columns), np.float32)
    X = rng.standard_normal((rows, columns), np.float32)
    X += 3**0.5 * means[y]
    X *= np.exp(SPECTRA[spectrum].log_scale_deviation * log_scales)[y]
    axes = np.linalg.qr(rng.standard_normal((columns, columns))).Q
    X = X @ (np.sqrt(make_spectrum(spectrum, columns))[:, None] * axes).astype(np.float32)
    X /= np.linalg.norm(X, axis=1, keepdims=True)
    return X, y


def make_class_scores(size: int, seed: int = 0, dtype: type = np.float64) -> tuple[Array, Array]:
    """Negatives and positives, half each."""
    rng = np.random.default_rng(seed)
    scores: Array = rng.standard_normal(size, dtype)  # type: ignore[call-overload]
    scores[size // 2 :] += 2
    return scores[: size // 2], scores[size // 2 :]


def make_labeled_scores(size: int, seed: int = 0) -> tuple[Array, Array]:
    rng = np.random.default_rng(seed)
    labels = rng.random(size) < 0.5
    return labels, rng.normal(size=size) + 2 * labels
