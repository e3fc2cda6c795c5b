"""Input that cannot support a bootstrap or a cross-validation is rejected."""

import numpy as np
import pytest
from matplotlib.figure import Figure

import fisherkit as fk

auc = fk.Scores.auc


def make_design(kind, unit_count):
    """Return labels and keywords for 200 trials whose positives have unit_count units."""
    rows = np.arange(200)
    labels, group_ids = rows < 100, np.where(rows < 100, rows % unit_count, rows)
    return {
        "trials": (rows < unit_count, {}),
        "weights": (labels, {"sample_weight": 1.0 * (~labels | (rows < unit_count))}),
        "groups": (labels, {"groups": group_ids}),
        "first column": (labels, {"groups": (group_ids, 1000 + rows)}),
        "second column": (labels, {"groups": (1000 + rows, group_ids)}),
        "either column": (
            labels,
            {
                "groups": (
                    np.where(rows % 3, group_ids, 1000 + rows),
                    np.where(rows % 3, 1000 + rows, group_ids),
                )
            },
        ),
    }[kind]


@pytest.mark.parametrize(
    "kind", ["trials", "weights", "groups", "first column", "second column", "either column"]
)
@pytest.mark.parametrize("small_class", ["positives", "negatives"])
@pytest.mark.parametrize(("level", "required"), [(0.5, 5), (0.95, 5), (0.99, 8)])
def test_min_unit_count(rng, kind, small_class, level, required):
    a, b = rng.normal(size=(2, 200))
    settings = {"level": level, "resamples": 199}
    for count in (required - 1, required):
        labels, options = make_design(kind, count)
        labels = labels == (small_class == "positives")
        scores = fk.Scores.from_labels(labels, a, **options)
        table = fk.report(labels, a, intervals=True, **settings, **options)
        bounds = table.rows[0]["auc_low"], table.rows[0]["auc_high"]
        if count == required:
            assert bounds == scores.confidence_interval(auc, **settings)
            assert fk.compare(labels, a, a, auc, **settings, **options) == (0, 0, 0, 1)
            continue
        unit = "groups" if "groups" in options else "trials"
        message = f"too few {unit} among the {small_class}: found {count}, .* at least {required}"
        with pytest.raises(ValueError, match=message):
            scores.confidence_interval(auc, **settings)
        with pytest.raises(ValueError, match=message):
            fk.compare(labels, a, b, auc, **settings, **options)
        assert bounds == (None, None)
        assert f"fewer than {required} trials or groups" in str(table)


@pytest.mark.parametrize(("level", "required"), [(0.9, 19), (0.95, 39), (0.999, 1999)])
def test_min_resample_count(level, required):
    scores = fk.Scores(positives=range(10, 30), negatives=range(20))
    low, high = scores.confidence_interval(auc, level=level, resamples=required)
    assert low < scores.auc() < high
    with pytest.raises(ValueError, match=f"requires at least {required:,} resamples"):
        scores.confidence_interval(auc, level=level, resamples=required - 1)


def test_seed_blocks_are_distinct(rng):
    scores, sums = fk.Scores(positives=rng.random(40), negatives=range(5)), []
    scores.confidence_interval(lambda s: sums.append(s.positives.sum()) or 0, resamples=17_000)
    assert len(set(sums)) == len(sums) == 17_001


def test_max_counts():
    scores = fk.Scores(positives=range(5), negatives=range(5))
    with pytest.raises(ValueError, match="resamples must be at most 10,000,000"):
        scores.confidence_interval(auc, resamples=10**7 + 1)
    with pytest.raises(ValueError, match="bins must be at most 100,000"):
        fk.plot.histogram(scores, Figure().subplots(), bins=10**12)
    with pytest.raises(ValueError, match=f"folds is {10**30}"):
        fk.cross_validated_accuracy([0, 1], [0, 1], folds=10**30)
    X, labels = np.arange(20.0)[:, None], np.arange(20) % 2
    with pytest.raises(ValueError, match="iterations must be at most 1,000,000"):
        fk.compute_plda(X, labels, iterations=10**12)
    with pytest.raises(ValueError, match="iterations must be at most 1,000,000"):
        fk.LdaStatistics().update(X, labels).solve_plda(iterations=10**12)
    assert scores.roc_curve(10**30).tolist() == scores.roc_curve().tolist()


@pytest.mark.parametrize(
    "labels",
    [
        np.arange(6000) < 3000,
        np.arange(6000) >= 5940,
        np.arange(20) < 10,
        np.arange(6000) % 3000 < 1500,
        (np.arange(6000) < 3000) ^ (np.arange(6000) % 50 == 0),
    ],
    ids=["balanced", "rare positives", "short", "two sorted lists", "nearly sorted"],
)
def test_cross_validation_rejects_rows_grouped_by_label(rng, labels):
    scores = rng.normal(size=len(labels)) + 10 * labels
    with pytest.raises(ValueError, match=r"sorted or grouped by label.* shuffle"):
        fk.cross_validated_accuracy(labels, scores)
    order = rng.permutation(len(labels))
    assert fk.cross_validated_accuracy(labels[order], scores[order]) == (1, 0)
    assert fk.cross_validated_accuracy(labels, scores, folds=len(labels)) == (1, 0)


@pytest.mark.parametrize(
    ("folds", "min_distance", "max_distance"), [(2, 0.09, 0.11), (10, 0.28, 0.32)]
)
def test_cross_validation_prior_shift_limit(folds, min_distance, max_distance):
    def make_labels(distance):
        """Alternate folds have (1 + distance) / 2 and (1 - distance) / 2 positives."""
        fold, row = np.divmod(np.arange(10_000 * folds), 10_000)
        return (row < 5000 * (1 + distance)) == fold % 2

    labels = make_labels(min_distance)
    assert fk.cross_validated_accuracy(labels, labels, folds=folds) == (1, 0)
    labels = make_labels(max_distance)
    with pytest.raises(ValueError, match="sorted or grouped by label"):
        fk.cross_validated_accuracy(labels, labels, folds=folds)


def test_cross_validation_accepts_labels_sorted_within_each_fold():
    labels = np.arange(6000) % 600 < 300  # the order of LFW's pairs.txt
    assert fk.cross_validated_accuracy(labels, labels) == (1, 0)


@pytest.mark.parametrize(("size", "separation"), [(20, 5), (600, 2), (20_000, 0.2)])
@pytest.mark.parametrize("distances", [False, True])
def test_cross_validation_rejects_inverted_scores(rng, size, separation, distances):
    labels = np.arange(size) % 2
    scores = (rng.normal(size=size) + separation * labels) * (1 if distances else -1)
    with pytest.raises(ValueError, match=f"Pass distances={not distances}"):
        fk.cross_validated_accuracy(labels, scores, distances=distances)
    assert fk.cross_validated_accuracy(labels, scores, distances=not distances).mean > 0.5


def test_cross_validation_accepts_scores_at_chance_level(rng):
    for scores in rng.normal(size=(200, 600)):
        assert 0.4 < fk.cross_validated_accuracy(np.arange(600) % 2, scores).mean < 0.6
