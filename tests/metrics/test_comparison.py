import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn.model_selection import KFold

import fisherkit as fk

auc = fk.Scores.auc


@pytest.fixture(params=["default", "weights", "groups", "pairs"])
def trials(request, rng):
    """Return labels, the heavily tied scores of two systems, and keyword arguments."""
    y = rng.random(400) < 0.4
    a = (rng.normal(size=400) + 2 * y).round()
    options = {
        "default": {},
        "weights": {"sample_weight": rng.integers(0, 4, 400)},
        "groups": {"groups": rng.integers(0, 30, 400)},
        "pairs": {"groups": rng.integers(0, 30, (400, 2)), "sample_weight": rng.random(400)},
    }
    return y, a, (a + rng.normal(size=400)).round().astype(np.float32), options[request.param]


def test_compare_pairs_resamples(trials):
    y, a, _, options = trials
    assert fk.compare(y, a, np.exp(a), auc, resamples=50, **options) == (0, 0, 0, 1)
    # The AUCs of a system and of its negation sum to 1 only on identical resamples.
    result = fk.compare(y, a, -a, lambda s: abs(s.auc() - 0.5), resamples=50, **options)
    assert result[:3] == pytest.approx([0, 0, 0], abs=1e-12)


def test_compare_order_invariance(trials, rng):
    y, a, b, options = trials
    result = fk.compare(y, a, b, auc, resamples=99, **options)
    aucs = [fk.Scores.from_labels(y, x, **options).auc() for x in (a, b)]
    assert 0 < result.low < result.difference == aucs[0] - aucs[1] < result.high
    assert result.p_value == 0.02
    swapped = fk.compare(y, b, a, auc, resamples=99, **options)
    assert swapped == (-result.difference, -result.high, -result.low, result.p_value)
    order = rng.permutation(len(y))
    options = {name: value[order] for name, value in options.items()}
    assert fk.compare(y[order], a[order], b[order], auc, resamples=99, **options) == result
    as_distances = fk.compare(
        y[order], -a[order], -b[order], auc, resamples=99, distances=True, **options
    )
    assert as_distances == result


@pytest.mark.parametrize("has_groups", [False, True])
@pytest.mark.parametrize("count", [5, 6])
def test_compare_sign_test_bound(count, has_groups):
    y = np.arange(20 * count if has_groups else 2 * count) % 2
    result = fk.compare(y, y, -y, auc, groups=np.arange(len(y)) // 20 if has_groups else None)
    p_value = binomtest(count, count).pvalue
    assert result == pytest.approx((1, float(p_value < 0.05), 1, p_value))


def test_compare_infinite_costs():
    x = [np.inf, 1] * 5
    assert fk.compare([0, 1] * 5, x, x, fk.Scores.cllr, resamples=39) == (0, 0, 0, 1)


def test_invalid_arguments():
    with pytest.raises(ValueError, match="score_b has NaN at index 1"):
        fk.compare([0, 1], [1, 2], [1, np.nan], auc)
    with pytest.raises(TypeError, match="metric must be a function"):
        fk.compare([0, 1], [1, 2], [1, 2], "auc")
    with pytest.raises(ValueError, match="folds is 3, but y_score has only 2"):
        fk.cross_validated_accuracy([0, 1], [1, 2], folds=3)
    with pytest.raises(ValueError, match="zero for every row of fold 1, which starts at index 2"):
        fk.cross_validated_accuracy([0, 1] * 2, [1, 2] * 2, folds=2, sample_weight=[1, 1, 0, 0])


def compute_reference_accuracies(y, x, w, folds):
    for train, fold in KFold(folds).split(x):
        train_scores = np.unique(x[train][w[train] > 0])
        thresholds = [np.inf, *((train_scores[1:] + train_scores[:-1]) / 2)[::-1], -np.inf]
        correct = (x >= np.array(thresholds)[:, None]) == y
        best = (correct[:, train] @ w[train]).argmax()
        yield np.average(correct[best, fold], weights=w[fold])


@pytest.mark.parametrize("kind", ["default", "tied", "equal weights", "weights"])
def test_cross_validation_matches_brute_force(rng, kind):
    for size, folds in [(2, 2), (7, 7), (23, 3), (60, 10), (603, 10)] * 6:
        y = rng.permutation(np.arange(size) < rng.integers(1, size))
        x = rng.normal(size=size) + rng.choice([0, 2]) * y
        x = x.round() if kind == "tied" else x
        w = rng.integers(1, 5, size) if kind == "weights" else np.ones(size)
        expected = list(compute_reference_accuracies(y, x, w, folds))
        sample_weight = {"default": None, "tied": None, "equal weights": w / 10}.get(kind, w)
        for sign in (1, -1):
            actual = fk.cross_validated_accuracy(
                y, sign * x, folds=folds, sample_weight=sample_weight, distances=sign < 0
            )
            assert actual == pytest.approx((np.mean(expected), np.std(expected)))


@pytest.mark.parametrize("weight", [1e3, 1e30])
def test_cross_validation_dominant_fold_weight(weight):
    weights = [weight, weight, 1, 1]
    assert fk.cross_validated_accuracy(
        [0, 1] * 2, [1, 4, 2, 3], folds=2, sample_weight=weights
    ) == (1, 0)


def test_cross_validation_infinite_scores():
    assert fk.cross_validated_accuracy([0, 1] * 2, [-np.inf, np.inf] * 2, folds=2) == (1, 0)
    assert fk.cross_validated_accuracy([0, 0, 0, 1] * 2, [np.inf] * 8, folds=2) == (0.75, 0)
