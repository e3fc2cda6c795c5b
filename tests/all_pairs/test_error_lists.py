import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fisherkit as fk
from embedding_cases import (
    EMBEDDING_CASES,
    MODEL_NAMES,
    TRIAL_SCORERS,
    make_embeddings,
    make_scorer,
)
from fisherkit import _core
from pair_reference import assert_same_errors, list_trials


@pytest.mark.parametrize("scorer", TRIAL_SCORERS)
@pytest.mark.parametrize("kind", EMBEDDING_CASES)
def test_matches_brute_force(rng, kind, scorer):
    X, y = make_embeddings(rng, 120 if kind == "tiny" else 300, 35, 5)
    X = EMBEDDING_CASES[kind](rng, X)
    trials = list_trials(TRIAL_SCORERS[scorer], X, y, distances=scorer == "euclidean")
    assert_same_errors(fk.Pairs(X, y, scorer=scorer), trials)


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_model_scorers_on_two_sets(rng, name):
    X, y = make_embeddings(rng, 400, 12, 4)
    scorer, score = make_scorer(name, rng, X)
    arguments = {"test": X[100:], "test_labels": y[100:]}
    trials = list_trials(score, X[:100], y[:100], **arguments, distances="euclidean" in name)
    assert_same_errors(fk.Pairs(X[:100], y[:100], **arguments, scorer=scorer), trials)


def test_ties_at_the_limit(rng, threads):
    X, y = np.sign(rng.normal(size=(1100, 12))), rng.integers(0, 10, 1100)
    pairs, trials = fk.Pairs(X, y), list_trials(fk.cosine_scores, X, y)
    assert len(trials.scores) > 1 << 19  # so the list is sorted in segments
    expected = np.array(trials.list_errors(False, None, None))
    for limit in (7, 4095, 4096, 100_000, None):
        assert_array_equal(pairs.find_false_matches(limit=limit), expected[:, :limit])


class BiasedSamplePasses:
    """Forwards the passes to a PairSet, but replaces each sampled score by a constant."""

    def __init__(self, pair_set, sampled_score):
        self.pair_set, self.sampled_score = pair_set, sampled_score

    def __getattr__(self, name):
        return getattr(self.pair_set, name)

    def sample_scores(self, *sizes):
        return tuple(np.full(size, self.sampled_score) for size in sizes)


@pytest.mark.parametrize("sampled_score", [-0.9, 0.9])
def test_result_does_not_depend_on_the_sample(rng, sampled_score):
    X, y = make_embeddings(rng, 300, 8, 3)
    pairs = fk.Pairs(X, y)
    passes = BiasedSamplePasses(pairs._source.passes, sampled_score)
    pairs._source = pairs._source._replace(passes=passes)
    assert_same_errors(pairs, list_trials(fk.cosine_scores, X, y), limits=(5000, None))


def test_long_list_after_underestimate(rng):
    X = rng.uniform(1, 2, (2900, 2))  # 2**22 + 9246 pairs, all with a positive cosine
    passes = BiasedSamplePasses(fk.Pairs(X, np.arange(2900))._source.passes, -1.0)
    assert len(_core.list_errors(passes, False, 0.0, 1 << 40, None)) == 2900 * 2899 // 2


def test_empty_lists(rng):
    pairs = fk.Pairs(*make_embeddings(rng, 50, 4, 3))
    for listed in (
        pairs.find_false_matches(limit=0),
        pairs.find_false_matches(np.inf, limit=None),
        pairs.find_false_non_matches(-2),
    ):
        assert isinstance(listed, fk.PairList)
        assert [(column.shape, column.dtype) for column in listed] == [
            ((0,), dtype) for dtype in (np.int64, np.int64, np.float64)
        ]


@pytest.mark.parametrize("limit", [None, 10**11])
def test_memory_error_precedes_the_pass(limit):
    pairs = fk.Pairs(np.broadcast_to(1.0, (800_000, 1)), np.arange(800_000) % 2)
    for find_errors in (pairs.find_false_matches, pairs.find_false_non_matches):
        with pytest.raises(MemoryError, match=r"set a lower limit\) needs \d+\.\d+ GB"):
            find_errors(limit=limit)


def test_memory_error_after_counting():
    class LargePasses(BiasedSamplePasses):
        def count_pairs(self, is_positive):
            return 10**13

        def compute_histogram(self, is_positive, thresholds):
            return np.array([0.0, 0.9]), np.array([9e12, 1e12])

    with pytest.raises(MemoryError, match=r"needs 72000\.00 GB"):
        _core.list_errors(LargePasses(None, 0.9), False, 0.5, 1 << 60, None)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"threshold": np.nan}, "threshold is NaN"),
        ({"threshold": [0.1, 0.2]}, "threshold must be a number"),
        ({"limit": -1}, "limit must be at least 0, not -1"),
        ({"limit": 2.5}, "limit must be an integer"),
    ],
)
def test_invalid_arguments(rng, arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fk.Pairs(*make_embeddings(rng, 20, 4, 3)).find_false_matches(**arguments)
