"""A reference implementation of PLDA, with full covariance matrices and a loop over classes."""

import numpy as np
from scipy.stats import multivariate_normal, norm


def make_speakers(rng, sizes, columns=6, psi=None):
    """Return samples from the model, after a random linear map, and their labels."""
    psi = np.geomspace(8, 0.3, columns) if psi is None else np.broadcast_to(psi, columns)
    y = rng.permutation(np.arange(len(sizes)).repeat(sizes))
    centers = rng.normal(size=(len(sizes), columns)) * np.sqrt(psi)
    mixing = np.linalg.qr(rng.normal(size=(columns, columns)))[0] * rng.uniform(0.5, 2, columns)
    return (centers[y] + rng.normal(size=(len(y), columns))) @ mixing + 3, y


def compute_covariances(plda):
    """Return the within-class and between-class covariances."""
    inverse = np.linalg.inv(plda.transform)
    return inverse @ inverse.T, inverse * plda.psi @ inverse.T


def run_em_step(X, y, within, between):
    classes = [X[y == label] for label in np.unique(y)]
    mean = np.mean([rows.mean(0) for rows in classes], 0)
    new_within = new_between = 0
    for rows in classes:
        gain = between @ np.linalg.inv(between + within / len(rows))
        posterior_mean = gain @ (rows.mean(0) - mean)
        posterior_covariance = between - gain @ between
        residuals = rows - mean - posterior_mean
        new_within += residuals.T @ residuals + len(rows) * posterior_covariance
        new_between += np.outer(posterior_mean, posterior_mean) + posterior_covariance
    return new_within / len(X), new_between / len(classes)


def compute_log_likelihood(plda, X, y):
    """Return the mean log-likelihood per sample, up to a constant."""
    projections = (X - plda.mean) @ plda.transform.T
    sizes = np.bincount(y)[:, None]
    means = np.eye(len(sizes))[y].T @ projections / sizes
    total = norm.logpdf(means, 0, np.sqrt(plda.psi + 1 / sizes)).sum()
    total -= np.square(projections - means[y]).sum() / 2
    return total / len(X) + np.linalg.slogdet(plda.transform)[1]


def compute_joint_score(plda, enrollment_rows, test_row):
    """Return the log-likelihood ratio of one class against two, from the joint densities."""
    within, between = compute_covariances(plda)

    def compute_log_density(rows):
        covariance = np.kron(np.eye(len(rows)), within) + np.tile(between, (len(rows), len(rows)))
        return multivariate_normal(cov=covariance).logpdf((rows - plda.mean).ravel())

    joint_log_density = compute_log_density(np.vstack([enrollment_rows, test_row]))
    return (
        joint_log_density
        - compute_log_density(enrollment_rows)
        - compute_log_density(test_row[None])
    )


def compute_score_matrix(plda, enroll, test, counts=1):
    psi, n = plda.psi, np.reshape(counts, (-1, 1, 1))

    def project_rows(rows, n):
        u = (rows - plda.mean) @ plda.transform.T
        scale = np.sqrt((u**2 / (psi + 1 / n)).mean(-1, keepdims=True))
        return u / scale if plda.normalize_length else u

    e, t = project_rows(enroll[:, None], n), project_rows(test, 1)
    target_log_density = norm.logpdf(
        t, n * psi / (n * psi + 1) * e, np.sqrt(1 + psi / (n * psi + 1))
    )
    return (target_log_density - norm.logpdf(t, 0, np.sqrt(1 + psi))).sum(-1)
