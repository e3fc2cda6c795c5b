"""The EER methods "kaldi" and "asvspoof", which reject the sorted trials one at a time."""

import re
import subprocess

import numpy as np
import pytest

import fisherkit as fk


def compute_kaldi_eer(positives, negatives):
    positives, negatives = np.sort(positives), np.sort(negatives)
    p, n = len(positives), len(negatives)
    stops = (t for t in range(p - 1) if negatives[max(0, n - 1 - n * t // p)] < positives[t])
    t = next(stops, p - 1)
    return t / p, positives[t]


def compute_asvspoof_eer(positives, negatives, weights=None):
    scores = np.concatenate([positives, negatives])
    weights = np.ones(len(scores)) if weights is None else weights
    is_negative = np.arange(len(scores)) >= len(positives)
    order = np.lexsort([weights, is_negative, scores])
    misses, rejections = (
        np.append(0, np.cumsum((weights * mask)[order])) for mask in (~is_negative, is_negative)
    )
    fnr, fpr = misses / misses[-1], (rejections[-1] - rejections) / rejections[-1]
    k = np.argmin(abs(fnr - fpr))
    return (fnr[k] + fpr[k]) / 2, scores[order[k]]


REFERENCES = {"kaldi": compute_kaldi_eer, "asvspoof": compute_asvspoof_eer}


def generate_classes(rng, count):
    """Yield small classes: tied or not, and from inverted to separated."""
    for _ in range(count):
        scale, shift = rng.choice([0.5, 3, 1000]), rng.choice([-9, 0, 1, 2, 9])
        positives, negatives = (rng.normal(size=rng.integers(1, 30)) for _ in range(2))
        yield (scale * (positives + shift)).round(), (scale * negatives).round()


@pytest.mark.parametrize(
    ("positives", "negatives", "method", "expected"),
    [
        ([0.2, 0.5, 0.6, 0.9], [0, 0.1, 0.15, 0.18, 0.3], "kaldi", (0.25, 0.5)),
        ([2, 3, 3, 5], [0, 1, 1, 3, 3], "asvspoof", (0.45, 3)),
        ([0.08, 0.19, 0.34], [0.13, 0.26], "asvspoof", (7 / 12, 0.26)),
        ([-np.inf, np.inf], [-np.inf, np.inf], "asvspoof", (0.5, np.inf)),
        ([-np.inf, np.inf], [-np.inf, np.inf], "kaldi", (0.5, np.inf)),
    ],
)
def test_examples(positives, negatives, method, expected):
    scores = fk.Scores(positives=positives, negatives=negatives)
    assert scores.equal_error_rate(method) == pytest.approx(expected)


@pytest.mark.parametrize("method", REFERENCES)
def test_matches_definition(rng, method):
    for positives, negatives in generate_classes(rng, 1000):
        error, threshold = REFERENCES[method](positives, negatives)
        scores = fk.Scores(positives=positives, negatives=negatives)
        assert scores.equal_error_rate(method) == (error, threshold)
        distances = fk.Scores(positives=-positives, negatives=-negatives, distances=True)
        assert distances.equal_error_rate(method) == (error, -threshold)


@pytest.mark.usefixtures("kaldi")
def test_matches_kaldi_compute_eer(rng):
    for positives, negatives in generate_classes(rng, 25):
        lines = [f"{x} target\n" for x in positives] + [f"{x} nontarget\n" for x in negatives]
        output = subprocess.run(
            ["compute-eer", "-"], input="".join(lines), capture_output=True, text=True, check=True
        )
        percent, threshold = re.search(r"is (\S+)%, at threshold (\S+)", output.stderr).groups()
        actual = fk.Scores(positives=positives, negatives=negatives).equal_error_rate("kaldi")
        assert actual == (pytest.approx(float(percent) / 100, abs=1e-6), float(threshold))


def test_weighted_trial_is_one_step(rng):
    for positives, negatives in generate_classes(rng, 300):
        x = np.concatenate([positives, negatives])
        y, weights = np.arange(len(x)) < len(positives), rng.integers(1, 5, len(x)) / 4
        scores = fk.Scores.from_labels(y, x, sample_weight=weights)
        expected = compute_asvspoof_eer(positives, negatives, weights)
        assert scores.equal_error_rate("asvspoof") == expected

        order = np.lexsort([weights[y], positives])
        fnr = np.append(0, np.cumsum(weights[y][order])[:-1]) / weights[y].sum()
        fpr = (negatives >= positives[order, None]) @ weights[~y] / weights[~y].sum()
        t = np.append(fnr[:-1] >= fpr[:-1], True).argmax()
        assert scores.equal_error_rate("kaldi") == (fnr[t], positives[order[t]])


@pytest.mark.parametrize("method", REFERENCES)
@pytest.mark.parametrize("scorer", ["cosine", "euclidean"])
def test_pairs(rng, method, scorer):
    sign = -1 if scorer == "euclidean" else 1
    compute_scores = fk.euclidean_distances if scorer == "euclidean" else fk.cosine_scores
    for row_count in range(6, 60, 2):
        labels = np.arange(row_count) % 3
        X = rng.normal(size=(row_count, 2)) + 9 + labels[:, None] * rng.choice([0, 1, 4])
        X = X.round() if row_count % 4 else X
        first, second = np.triu_indices(row_count, 1)
        x = sign * compute_scores(X, X, first, second)
        y = labels[first] == labels[second]
        error, threshold = REFERENCES[method](x[y], x[~y])
        actual = fk.Pairs(X, labels, scorer=scorer).equal_error_rate(method)
        assert actual == (error, sign * threshold)


@pytest.mark.parametrize("method", REFERENCES)
def test_intervals_and_comparisons(rng, method):
    y, noise = np.arange(400) % 2 == 1, rng.normal(size=400)
    a, b = (2 * y + noise).round(1), (y + noise).round(1)

    def compute_actual(scores):
        return scores.equal_error_rate(method).error

    def compute_expected(scores):
        return REFERENCES[method](scores.positives, scores.negatives)[0]

    row = fk.report(y, a, method=method, intervals=True, resamples=39).rows[0]
    interval = fk.Scores.from_labels(y, a).confidence_interval(compute_expected, resamples=39)
    assert (row["eer_low"], row["eer_high"]) == interval
    actual, expected = (
        fk.compare(y, a, b, metric, resamples=39) for metric in (compute_actual, compute_expected)
    )
    assert actual == expected
