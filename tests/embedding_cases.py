"""Hard cases for the filter and the exact kernel, and a brute-force reference."""

import numpy as np

import fisherkit as fk
from fisherkit._scoring.scorer import PreparedEmbeddings

TRIAL_SCORERS = {"cosine": fk.cosine_scores, "euclidean": fk.euclidean_distances}


class DotProduct:
    """A scorer whose rows are not centered before quantization, unlike cosines and distances."""

    def _prepare_embeddings(self, rows, name, _used_indices):
        return PreparedEmbeddings("product", rows, name, rows)


def make_embeddings(rng, row_count, feature_count, class_count, signal=0.6):
    """Return normal embeddings, whose class means have the scale `signal`, and their labels."""
    y = rng.integers(0, class_count, row_count)
    X = rng.normal(size=(row_count, feature_count))
    X += signal * rng.normal(size=(class_count, feature_count))[y]
    return X, y


def make_aligned_errors(rng, X):
    """Return rows whose int8 errors are almost half a step and correlate with other rows' signs."""
    signs = np.sign(rng.normal(size=X.shape[1]) + 0.3 * X)
    rows = signs * (rng.integers(100, 102, (len(X), 1)) + rng.choice([-0.499, 0.499], (len(X), 1)))
    rows[:, 0] = 127
    rows[1::2] = -rows[:-1:2]  # keeps the center near zero
    return rows.astype(np.float32)


def add_outlier_rows(rng, X):
    X = X.copy()
    X[0] *= 1e100
    X[7] *= 1e-100
    return X


EMBEDDING_CASES = {
    "float32": lambda rng, X: X.astype(np.float32),
    "column-major float64": lambda rng, X: np.asfortranarray(X),
    "float16": lambda rng, X: X.astype(np.float16),
    "binary codes": lambda rng, X: np.where(X[:, :24] > 0, 1, -1).astype(np.int8),
    "small integers": lambda rng, X: (abs(X[:, :9]) + 1).astype(np.uint8),
    "few distinct rows": lambda rng, X: X[rng.integers(0, 7, len(X))],
    "near-duplicates": lambda rng, X: X[rng.integers(0, 3, len(X))] + 1e-9 * X,
    "far from zero": lambda rng, X: (X + 1000).astype(np.float32),
    "one column": lambda rng, X: X[:, :1],
    "one large column": lambda rng, X: X * np.r_[300, np.ones(X.shape[1] - 1)],
    "varying norms": lambda rng, X: X * 10 ** rng.uniform(-6, 6, (len(X), 1)),
    "aligned errors": make_aligned_errors,
    "outlier rows": add_outlier_rows,
    "tiny": lambda rng, X: X * 1e-200,
}


def make_scorer(name, rng, X):
    """Return the scorer called `name` and its trial scoring function."""
    if name in TRIAL_SCORERS:
        return name, TRIAL_SCORERS[name]
    feature_count = X.shape[1]
    scorer = name.removeprefix("normalized ")
    if scorer == "plda":
        scorer = fk.compute_plda(
            *make_embeddings(rng, 20 * feature_count, feature_count, 2 * feature_count)
        )
    if name.startswith("normalized"):
        cohort = rng.normal(size=(60, feature_count)).astype(X.dtype)
        scorer = fk.AsNorm(cohort, 20, scorer=scorer)
    return scorer, scorer.scores


MODEL_NAMES = ["plda", "normalized cosine", "normalized euclidean", "normalized plda"]


def score_all_trials(score, left, right, **options):
    """Return the score matrix, with every pair scored as a trial."""
    i, j = np.indices((len(left), len(right))).reshape(2, -1)
    return score(left, right, i, j, **options).reshape(len(left), len(right))
