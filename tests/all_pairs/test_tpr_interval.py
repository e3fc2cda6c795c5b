"""`Pairs.compute_tpr_interval` against `Scores.confidence_interval` on the listed pairs."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fisherkit as fk
from embedding_cases import TRIAL_SCORERS, make_embeddings, make_scorer
from fisherkit import _core
from fisherkit._metrics import pair_interval
from pair_reference import list_trials

RESAMPLE_COUNT = 119


def make_grouped_scores(score, X, labels, distances=False, **sets):
    trials = list_trials(score, X, labels, **sets)
    test_labels = sets.get("test_labels", labels)
    groups = labels[trials.indices], test_labels[trials.test_indices]
    return fk.Scores.from_labels(
        trials.is_positive, trials.scores, groups=groups, distances=distances
    )


def check_equal_intervals(pairs, scores, fprs, levels=(0.95, 0.4)):
    for seed, fpr in enumerate(fprs):
        for level in levels:
            options = {"level": level, "resamples": RESAMPLE_COUNT, "seed": seed}
            expected = scores.confidence_interval(lambda s, x=fpr: s.at_fpr(x).tpr, **options)
            assert pairs.compute_tpr_interval(fpr, **options) == expected, (fpr, level)


@pytest.fixture
def listed_counts(monkeypatch):
    """Make the lists of negatives short, and record their lengths."""
    counts, list_errors = [], _core.list_errors

    def record_list(passes, is_positive, *arguments):
        packed = list_errors(passes, is_positive, *arguments)
        if not is_positive:
            counts.append(len(packed))
        return packed

    monkeypatch.setattr(_core, "list_errors", record_list)
    monkeypatch.setattr(pair_interval, "_MIN_NEGATIVE_COUNT", 300)
    return counts


@pytest.mark.parametrize("has_source_ids", [False, True])
@pytest.mark.parametrize("has_test", [False, True])
@pytest.mark.parametrize("name", ["cosine", "euclidean", "normalized plda"])
def test_equals_scores(rng, name, has_test, has_source_ids):
    X, class_ids = make_embeddings(rng, 130, 6, 25, signal=1.2)
    X, labels, sources = np.round(2 * X), class_ids.astype(str), rng.integers(0, 3, len(X))
    scorer, score = make_scorer(name, rng, X)
    rows = slice(50 if has_test else None)
    sets = {"source_ids": sources[rows]} if has_source_ids else {}
    if has_test:
        sets |= {"test": X[50:], "test_labels": labels[50:]}
        sets |= {"test_source_ids": sources[50:]} if has_source_ids else {}
    pairs = fk.Pairs(X[rows], labels[rows], scorer=scorer, **sets)
    scores = make_grouped_scores(score, X[rows], labels[rows], pairs.distances, **sets)
    check_equal_intervals(pairs, scores, [0, 1e-3, 0.05, 0.9995, 1])


def test_equals_scores_on_each_instruction_set(rng, instruction_set, threads):
    X, labels = make_embeddings(rng, 300, 8, 12, signal=1)
    scores = make_grouped_scores(fk.cosine_scores, X, labels)
    check_equal_intervals(fk.Pairs(X, labels), scores, [0.1], levels=[0.95])


@pytest.mark.parametrize("has_test", [False, True])
@pytest.mark.parametrize("scorer", TRIAL_SCORERS)
def test_top_negatives_suffice(rng, scorer, has_test, listed_counts):
    X, labels = make_embeddings(rng, 300, 24, 90, signal=1)
    # Equal norms make the negatives of an identity uncorrelated, so their cluster size is 1.
    X /= np.linalg.norm(X, axis=1, keepdims=True)
    rows = slice(120 if has_test else None)
    sets = {"test": X[120:], "test_labels": labels[120:]} if has_test else {}
    pairs = fk.Pairs(X[rows], labels[rows], scorer=scorer, **sets)
    scores = make_grouped_scores(
        TRIAL_SCORERS[scorer], X[rows], labels[rows], pairs.distances, **sets
    )
    check_equal_intervals(pairs, scores, [0, 1e-3, 0.02])
    assert max(listed_counts) < pairs.counts[1] / 10


def test_list_grows_if_a_threshold_is_below_it(rng, listed_counts, monkeypatch):
    """Without a margin, the first list is too short for some resamples."""
    monkeypatch.setattr(pair_interval, "_LIST_MARGIN", 0)
    monkeypatch.setattr(pair_interval, "_MIN_NEGATIVE_COUNT", 1)
    X, labels = make_embeddings(rng, 400, 24, 150, signal=1)
    scores = make_grouped_scores(fk.cosine_scores, X, labels)
    check_equal_intervals(fk.Pairs(X, labels), scores, [0.02], levels=[0.95])
    assert listed_counts == [listed_counts[0], 4 * listed_counts[0]]


@pytest.mark.parametrize("has_test", [False, True])
@pytest.mark.parametrize(("signal", "min_size", "max_size"), [(0, 1, 1), (3, 50, 20_000)])
def test_units_from_top_negatives(rng, signal, min_size, max_size, has_test):
    """Identities differ in their noise level, which correlates their negatives."""
    labels = np.arange(12).repeat(rng.integers(10, 60, 12))
    X = rng.normal(size=(len(labels), 200)) * (1 + signal / 30 * rng.normal(size=(12, 1)))[labels]
    labels = labels.astype(np.int32)
    sets = {"test": X[::3] + rng.normal(size=200), "test_labels": labels[::3].copy()}
    pairs = fk.Pairs(X, labels, scorer="euclidean", **sets if has_test else {})
    positives = pairs._run_passes(_core.list_errors, True, np.inf, pairs.counts[0])

    def compute_units(limit):
        negatives = pairs._run_passes(_core.list_errors, False, -np.inf, limit)
        test_labels = sets["test_labels"] if has_test else None
        resampler = _core.PairBootstrap(positives, negatives, labels, test_labels, 12)
        return resampler.compute_sampling_units(is_positive=False)

    actual, expected = compute_units(pairs.counts[1] // 3), compute_units(pairs.counts[1])
    assert_allclose(actual[:2], expected[:2])
    assert min_size <= expected.cluster_size <= max_size
    assert expected.cluster_size / 3 <= actual.cluster_size <= 3 * expected.cluster_size


def test_row_order_does_not_matter(rng, listed_counts):
    X, labels = make_embeddings(rng, 300, 10, 10, signal=1)
    X, order = np.sign(X), rng.permutation(len(X))
    expected = fk.Pairs(X, labels).compute_tpr_interval(0.02)
    assert fk.Pairs(X[order], labels[order]).compute_tpr_interval(0.02) == expected


@pytest.mark.parametrize(
    ("options", "arguments", "message"),
    [
        ({}, {"fpr": 1.5}, "fpr must lie"),
        ({}, {"level": 1}, "level must lie"),
        ({}, {"resamples": 20}, "requires at least 39 resamples"),
        ({}, {"level": 0.99}, "too few identities among the positives: found 6"),
        ({"source_ids": np.arange(24) // 8 * (np.arange(24) % 6 < 2)}, {}, "positives: found 2"),
        ({"source_ids": np.zeros(24)}, {}, "no pair is positive"),
    ],
)
def test_invalid_arguments(rng, options, arguments, message):
    pairs = fk.Pairs(rng.normal(size=(24, 3)), np.arange(24) % 6, **options)
    with pytest.raises(ValueError, match=message):
        pairs.compute_tpr_interval(**{"fpr": 0.1} | arguments)


def test_progress(rng, capsys):
    X, labels = make_embeddings(rng, 60, 4, 12)
    interval = fk.Pairs(X, labels, progress=True).compute_tpr_interval(0.1)
    assert "resamples: 100%" in capsys.readouterr().err
    assert interval == fk.Pairs(X, labels).compute_tpr_interval(0.1)
