import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from llreval.quick_eval import tarnon_2_eer_cllr_mincllr
from scipy.optimize import brentq
from sklearn import metrics

import fisherkit as fk
import reference

approx = pytest.approx


def compute_all_metrics(scores):
    return [
        *scores.summary()[2:],
        *scores.equal_error_rate("interpolated"),
        *scores.equal_error_rate("rocch"),
        scores.auc(0.3),
        *scores.min_dcf(0.3),
        *scores.act_dcf(0.3),
        *scores.at_fpr(0.21),
        *scores.at_fnr(0.21),
        *scores.at_threshold(0.5),
        *np.ravel(scores.roc_curve().tolist()),
    ]


def make_trials(rng, size, decimals):
    y = np.append([0, 1], rng.random(size - 2) < 0.3).astype(int)
    return y, (rng.normal(size=size) + 1.5 * y).round(decimals)


def test_known_results_with_ties():
    scores = fk.Scores(positives=[2, 3, 3, 5], negatives=[0, 1, 1, 3, 3])
    assert scores.equal_error_rate() == (0.4, 3)
    assert scores.equal_error_rate("interpolated").error == approx(1 / 3)
    assert scores.equal_error_rate("rocch").error == approx(6 / 23)
    assert scores.auc() == 0.8
    assert scores.min_dcf() == (0.75, 5)
    assert scores.act_dcf() == approx((0.75, np.log(99)))
    assert (scores.cllr(), scores.min_cllr()) == approx((1.400189, 0.535964), abs=1e-6)
    assert scores.at_fpr(0.3) == (5, 0.25, 0, 0.75)
    assert str(scores.summary()).splitlines()[2].split() == ["EER", "40.000%"]


@pytest.mark.parametrize(("size", "decimals"), [(12, 0), (500, 1), (250_000, 0), (250_000, 5)])
@pytest.mark.parametrize("weighted", [False, True])
def test_matches_scikit_learn(rng, size, decimals, weighted, threads):
    y, x = make_trials(rng, size, decimals)
    weights = {"sample_weight": rng.random(size) if weighted else None}
    scores = fk.Scores.from_labels(y, x, **weights)
    for max_fpr in (None, 0.4, 0.013):
        assert scores.auc(max_fpr) == approx(
            metrics.roc_auc_score(y, x, max_fpr=max_fpr, **weights)
        )
    assert scores.average_precision() == approx(metrics.average_precision_score(y, x, **weights))
    fpr, tpr, _ = metrics.roc_curve(y, x, **weights)
    crossing = brentq(lambda rate: 1 - rate - np.interp(rate, fpr, tpr), 0, 1)
    assert scores.equal_error_rate("interpolated").error == approx(crossing, abs=1e-9)
    assert scores.min_dcf(0.2, 3, 2).cost == approx(np.min(0.6 * (1 - tpr) + 1.6 * fpr) / 0.6)


@pytest.mark.parametrize(("size", "decimals"), [(40, 0), (500, 1), (150_000, 4)])
def test_matches_llreval(rng, size, decimals, threads):
    y, x = make_trials(rng, size, decimals)
    scores = fk.Scores.from_labels(y, x)
    actual = scores.equal_error_rate("rocch").error, scores.cllr(), scores.min_cllr()
    assert actual == approx(tarnon_2_eer_cllr_mincllr(x[y == 1], x[y == 0]), abs=1e-6)


tied_scores = st.lists(st.sampled_from([-np.inf, -1, 0, 1, 2, 3, 4]), min_size=1, max_size=12)


@given(tied_scores, tied_scores, st.sampled_from([0, 0.1, 0.25, 0.3, 1 / 3, 0.5, 0.9, 1]))
def test_operating_points_match_brute_force(positives, negatives, max_rate):
    scores = fk.Scores(positives=positives, negatives=negatives)
    positives, negatives = np.array(positives), np.array(negatives)
    points = [
        fk.OperatingPoint(
            t, np.mean(positives >= t), np.mean(negatives >= t), np.mean(positives < t)
        )
        for t in sorted({*positives, *negatives, np.inf}, reverse=True)
    ]
    assert [scores.at_threshold(point.threshold) for point in points] == points
    within_fpr = [p for p in points if p.fpr <= max_rate]
    assert scores.at_fpr(max_rate) == min(within_fpr, key=lambda p: (p.fnr, p.fpr))
    within_fnr = [p for p in points if p.fnr <= max_rate]
    assert scores.at_fnr(max_rate) == min(within_fnr, key=lambda p: (p.fpr, p.fnr))
    min_cost_point = min(points, key=lambda p: p.fnr + p.fpr)
    assert scores.min_dcf(0.5) == (
        min_cost_point.fnr + min_cost_point.fpr,
        min_cost_point.threshold,
    )
    assert scores.equal_error_rate() == reference.compute_equal_error_rate(negatives, positives)
    assert scores.auc() == approx(
        np.mean(positives[:, None] > negatives) + np.mean(positives[:, None] == negatives) / 2
    )


def test_sorted_eer_matches_selection(rng):
    for name, (negatives, positives) in reference.make_score_distributions(rng, 5000).items():
        scores = fk.Scores(positives=positives, negatives=negatives)
        assert scores.equal_error_rate() == fk.equal_error_rate(negatives, positives), name
        assert not np.isnan(compute_all_metrics(scores)).any(), name


def test_integer_weights_match_repeated_scores(rng, threads):
    y, x = make_trials(rng, 80_000, 2)
    weights = rng.integers(0, 4, len(y))
    weighted = fk.Scores.from_labels(y, x, sample_weight=weights)
    repeated = fk.Scores.from_labels(y.repeat(weights), x.repeat(weights))
    assert compute_all_metrics(weighted) == approx(compute_all_metrics(repeated), rel=1e-12)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("size", [2, 65, 50_000])
def test_weighted_sort_of_adjacent_floats(rng, dtype, size, threads):
    limits = np.finfo(dtype)
    ulp_offsets = rng.integers(-size, size, (2, size))
    clusters = [
        1 + limits.eps * ulp_offsets[0],
        limits.smallest_subnormal * ulp_offsets[1],
        [limits.max] * 2,
    ]
    x = np.concatenate(clusters).astype(dtype) * rng.choice([-1, 1], 2 * size + 2).astype(dtype)
    x = np.append(x, np.array([-np.inf, np.inf], dtype))
    y, weights = rng.permutation(np.arange(len(x)) % 2), rng.integers(1, 4, len(x))
    weighted = fk.Scores.from_labels(y, x, sample_weight=weights)
    repeated = fk.Scores.from_labels(y.repeat(weights), x.repeat(weights))
    assert weighted.roc_curve().tolist() == repeated.roc_curve().tolist()


def test_invariance_to_row_order_and_pickling(rng):
    y, x = make_trials(rng, 3000, 1)
    weights, groups = rng.random(3000), rng.integers(0, 50, 3000).astype(str)

    def make_scores(order):
        return fk.Scores.from_labels(
            y[order], x[order], sample_weight=weights[order], groups=groups[order]
        )

    def compute_results(scores):
        return [
            *compute_all_metrics(scores),
            *scores.confidence_interval(fk.Scores.auc, resamples=39),
        ]

    expected = compute_results(make_scores(np.arange(3000)))
    assert compute_results(make_scores(rng.permutation(3000))) == expected
    assert compute_results(pickle.loads(pickle.dumps(make_scores(np.arange(3000))))) == expected


def test_cllr_of_extreme_scores():
    assert fk.Scores(positives=[40], negatives=[-40]).cllr() == approx(
        np.exp(-40) / np.log(2), abs=0
    )
    assert fk.Scores(positives=[-1e300] * 3, negatives=[-np.inf]).cllr() == approx(
        1e300 / np.log(4)
    )
    assert fk.Scores(positives=[-np.inf], negatives=[0]).cllr() == np.inf


@pytest.mark.parametrize(
    ("labels", "pos_label"),
    [
        ([1, 0, 1, 0], None),
        ([1, -1, 1, -1], None),
        ([1.0, 0.0, 1.0, 0.0], None),
        ([True, False, True, False], None),
        (np.array([True, False, True, False], object), None),
        (np.array([[1], [0], [1], [0]], ">i2"), None),
        ([0, 1, 0, 1], 0),
        ([False, True, False, True], False),
        (["yes", "no", "yes", "no"], "yes"),
    ],
)
def test_label_types(labels, pos_label):
    scores = fk.Scores.from_labels(labels, np.float32([9, 6, 4, 1]), pos_label=pos_label)
    assert scores.positives.tolist() == [4, 9]
    assert scores.positives.dtype == np.float32
    assert not scores.positives.flags.writeable


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        ([1, 2, 1], {}, "pos_label"),
        (["a", "b", "a"], {}, "pos_label"),
        ([1, 0, -1], {}, "two classes, but holds 3"),
        ([1, 1, 1], {}, "only one class"),
        (["a", "a", "a"], {"pos_label": "a"}, "two classes"),
        (["a", "b", "a"], {"pos_label": "c"}, "pos_label='c' is not in y_true"),
        ([1, 0, np.nan], {}, "missing label .* at index 2"),
        ([1, 0], {}, "y_true has 2, but y_score has 3"),
        ([1, 0, 1], {"sample_weight": [1, 0, 1]}, "no negatives with nonzero weight"),
        ([1, 0, 1], {"sample_weight": [1, -1, 1]}, "negative weight at index 1"),
        ([1, 0, 1], {"sample_weight": [1e300] * 3}, "rescale"),
        ([1, 0, 1], {"groups": ["a", None, "b"]}, "groups has a missing label"),
    ],
)
def test_from_labels_rejects_invalid_input(labels, options, message):
    with pytest.raises(ValueError, match=message):
        fk.Scores.from_labels(labels, [1, 2, 3], **options)


@pytest.mark.parametrize(
    ("method", "arguments", "message"),
    [
        ("equal_error_rate", ["hull"], "method"),
        ("auc", [0], "max_fpr"),
        ("at_fpr", [1.5], "between 0 and 1"),
        ("at_threshold", [np.nan], "NaN"),
        ("min_dcf", [1], "p_target"),
        ("act_dcf", [0.5, -1], "c_miss"),
        ("roc_curve", [1], "max_points"),
    ],
)
def test_invalid_argument_errors(method, arguments, message):
    with pytest.raises(ValueError, match=message):
        getattr(fk.Scores(positives=[1], negatives=[0]), method)(*arguments)


def test_per_class_weights_preserve_rates(rng):
    y, x = make_trials(rng, 2000, 3)
    weights = np.where(y, 0.7, 0.1)
    unweighted, weighted = (fk.Scores.from_labels(y, x, sample_weight=w) for w in (None, weights))
    for count in range(50):
        fpr, fnr = count / np.sum(y == 0), count / np.sum(y == 1)
        assert (weighted.at_fpr(fpr), weighted.at_fnr(fnr)) == (
            unweighted.at_fpr(fpr),
            unweighted.at_fnr(fnr),
        )
    assert weighted.average_precision() == approx(
        metrics.average_precision_score(y, x, sample_weight=weights)
    )


def test_tiny_weight_counts_toward_fnr():
    assert (
        fk.Scores.from_labels([0, 1, 1], [1, 0, 2], sample_weight=[1, 1e-17, 1]).at_fnr(0).threshold
        == 0
    )
