import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.stats import beta
from threadpoolctl import threadpool_limits

import fisherkit as fk


def compute_eer(scores):
    return scores.equal_error_rate().error


def collect_resamples(scores, count):
    resamples = []
    scores.confidence_interval(
        lambda resample: resamples.append(resample) or 0, level=0.5, resamples=count
    )
    return [resample for resample in resamples if resample is not scores]


@pytest.mark.parametrize("error_count", [0, 1, 5, 100])
@pytest.mark.parametrize("options", [{}, {"distances": True}, {"groups": np.arange(200) // 2}])
def test_rate_interval_matches_clopper_pearson(error_count, options):
    y = np.arange(200) % 2
    x = np.where(y, np.arange(200) % 4, 2.0 * (np.arange(200) < 2 * error_count))
    sign = -1 if "distances" in options else 1
    scores = fk.Scores.from_labels(y, sign * x, **options)
    actual = scores.confidence_interval(lambda s: s.at_threshold(sign * 2).fpr, resamples=4000)
    expected = np.nan_to_num([beta.ppf(0.025, error_count, 101 - error_count), 0])
    expected[1] = 1 if error_count == 100 else beta.ppf(0.975, error_count + 1, 100 - error_count)
    assert actual == pytest.approx(expected, abs=0.012)


def test_error_free_sample_interval():
    for positives in (np.arange(10, 20), [np.inf] * 10):
        scores = fk.Scores(positives=positives, negatives=np.arange(10))
        low, high = scores.confidence_interval(fk.Scores.auc)
        assert 0.5 <= low < 0.9 < high == 1
    scores = fk.Scores(positives=[1, 2, 3, 4, np.inf], negatives=[-np.inf, -2, -1, 0, 1])
    assert np.isfinite(scores.confidence_interval(fk.Scores.cllr)).all()


@pytest.mark.parametrize(
    ("level", "bounds"), [(0.9, (50, 950)), (0.95, (25, 975)), (0.8, (100, 900))]
)
def test_interval_order_statistics(level, bounds):
    scores, counter = fk.Scores(positives=[1] * 5, negatives=[0] * 5), itertools.count(1)

    def compute_interval(estimate):
        return scores.confidence_interval(
            lambda s: estimate if s is scores else next(counter) % 999 + 1,
            level=level,
            resamples=999,
        )

    assert compute_interval(500) == bounds
    assert (
        compute_interval(700).low == bounds[0] < bounds[1] < compute_interval(700).high
    )  # the resamples are biased low
    assert compute_interval(300).low < bounds[0] < bounds[1] == compute_interval(300).high


@pytest.mark.parametrize("size", [1001, 1_100_000])
def test_resample_sizes_and_uniformity(size):
    scores = fk.Scores(positives=np.arange(size), negatives=range(-5, 0))
    for resample in collect_resamples(scores, 4):
        assert (len(resample.positives), len(resample.negatives)) == (size, 5)
        assert (np.diff(resample.positives) >= 0).all()
        assert len(np.unique(resample.positives)) / size == pytest.approx(1 - 1 / np.e, abs=0.04)


def test_resample_whole_groups():
    # Pseudo-observations score 0 or 9.
    scores = fk.Scores.from_labels(
        [0] * 7 + [1] * 5,
        [0, 1, 2, 0, 0, 0, 0, 3, 4, 5, 6, 9],
        groups=list("aaabcdefghij"),
        sample_weight=[1, 1, 3] + [1] * 9,
    )
    for resample in collect_resamples(scores, 200):
        assert np.sum(resample.negatives == 1) == np.sum(resample.negatives == 2)
        assert min(resample.counts) > 0
        one, two, three = resample.at_threshold([1, 2, 3]).fpr
        assert two - three == pytest.approx(3 * (one - two))


def test_resample_pair_multiplicity():
    a, b = np.triu_indices(8)
    x = np.arange(len(a))
    scores = fk.Scores.from_labels(
        [*(a == b), 0, 1], [*x, -1, 99], groups=([*a, 0, 0], [*b, 1, 0])
    )  # pseudo-observations have the last two scores
    for resample in collect_resamples(scores, 50):
        counts = (np.append(resample.positives, resample.negatives)[:, None] == x).sum(axis=0)
        identity_counts = counts[a == b]
        assert list(counts) == list(
            np.where(a == b, identity_counts[a], identity_counts[a] * identity_counts[b])
        )


def test_pseudo_observation_size_for_pairs(rng):
    a, b = np.arange(30).repeat(9)[np.array(np.triu_indices(270, 1))]
    scores = fk.Scores.from_labels(a == b, rng.random(len(a)) + (a == b), groups=(a, b))
    # Each identity has 36 positives, and 26 identities are identity_counts.
    pseudo_counts = {
        len(resample.positives) - 26 * 36 for resample in collect_resamples(scores, 100)
    }
    assert {0, 6, 12} <= pseudo_counts <= set(range(0, 120, 6))


@pytest.mark.parametrize("label", [False, True])
@pytest.mark.parametrize("column_count", [1, 2])
@pytest.mark.parametrize(
    ("kind", "expected_size"), [("independent", 1), ("constant in groups", 30), ("constant", 30)]
)
def test_pseudo_observation_size(label, column_count, kind, expected_size):
    groups = np.r_[np.arange(6).repeat(30), 6 + np.arange(100)]
    rows = np.arange(len(groups))
    values = {"independent": rows % 30, "constant in groups": groups, "constant": 0 * rows}[kind]
    labels = (groups < 6) == label
    groups = groups if column_count == 1 else (groups, 1000 + rows)
    scores = fk.Scores.from_labels(labels, np.where(labels == label, values, -1), groups=groups)
    # Only pseudo-observations give the grouped class a score of -1.
    counts = [
        np.sum((resample.positives if label else resample.negatives) == -1)
        for resample in collect_resamples(scores, 100)
    ]
    assert np.gcd.reduce(counts) == expected_size


def test_five_group_interval_spans_range():
    speaker = np.arange(5).repeat(2000)
    scores = fk.Scores.from_labels(np.arange(10_000) % 2, speaker, groups=speaker)
    actual = scores.confidence_interval(lambda s: np.mean(s.positives), resamples=4000)
    assert actual == pytest.approx((0, 4), abs=0.01)


def test_two_column_group_containers(rng):
    y, x = rng.random(300) < 0.5, rng.integers(0, 9, 300)
    names = np.array(list("abcdefghij"))[rng.integers(0, 10, (300, 2))]

    def compute_interval(y, x, groups):
        scores = pickle.loads(pickle.dumps(fk.Scores.from_labels(y, x, groups=groups)))
        return scores.confidence_interval(fk.Scores.auc, resamples=40)

    frame = pd.DataFrame(names)
    columns = {"a": names[:, 0], "b": names[:, 1]}
    expected = fk.Scores.from_labels(y, x, groups=names).confidence_interval(
        fk.Scores.auc, resamples=40
    )
    for groups in (names.tolist(), frame, (frame[0], frame[1])):
        assert compute_interval(y, x, groups) == expected
    assert (
        compute_interval(y[::-1], x[::-1], names[::-1, ::-1])
        == expected
        != compute_interval(y, x, names[:, 0])
    )
    with pytest.raises(ValueError, match="one or two columns"):
        compute_interval(y, x, np.zeros((300, 3)))
    with pytest.raises(ValueError, match=r"groups has a missing label .* index 2"):
        compute_interval([0, 1, 1], [1, 2, 3], [("a", "b"), ("a", "a"), ("b", np.nan)])
    assert compute_interval(y, x, pytest.importorskip("polars").DataFrame(columns)) == expected


def test_pairs_midpoint_eer(rng):
    pairs = fk.Pairs(rng.integers(1, 4, (30, 3)), np.arange(30) % 4)
    point = pairs.at_threshold(pairs.equal_error_rate().threshold)
    assert point.fpr != point.fnr
    expected = (point.fpr + point.fnr) / 2, point.threshold
    assert pairs.equal_error_rate("midpoint") == pytest.approx(expected)


def test_interval_reproducibility(rng):
    scores = fk.Scores(positives=rng.normal(1, 1, 40_000), negatives=rng.normal(size=40_000))

    def compute_interval(seed, threads, **options):
        with threadpool_limits(threads):
            return scores.confidence_interval(fk.Scores.auc, seed=seed, resamples=60, **options)

    first, repeated, other = (
        compute_interval(1, threads=1),
        compute_interval(1, threads=5),
        compute_interval(2, threads=5),
    )
    assert first == repeated != other
    narrow = compute_interval(1, threads=2, level=0.5)
    assert first.low < narrow.low < scores.auc() < narrow.high < first.high


def test_invalid_arguments():
    scores = fk.Scores.from_labels([0, 1, 0, 1], [1, 2, 3, 4], groups=list("abcd"))
    with pytest.raises(TypeError, match="result of metric must be a number"):
        fk.Scores(positives=[1] * 5, negatives=[0] * 5).confidence_interval(
            fk.Scores.equal_error_rate
        )
    with pytest.raises(ValueError, match="level"):
        scores.confidence_interval(compute_eer, level=95)
