from uuid import UUID

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fisherkit as fk
import reference
from embedding_cases import (
    EMBEDDING_CASES,
    MODEL_NAMES,
    TRIAL_SCORERS,
    make_embeddings,
    make_scorer,
    score_all_trials,
)
from pair_reference import RATES, assert_same_errors, assert_same_results, list_trials


def score_all_pairs(score, X, y, distances=False):
    i, j = np.triu_indices(len(X), 1)
    return fk.Scores.from_labels(y[i] == y[j], score(X, X, i, j), distances=distances)


@pytest.mark.parametrize("scorer", TRIAL_SCORERS)
@pytest.mark.parametrize("kind", EMBEDDING_CASES)
def test_matches_scores(rng, kind, scorer):
    X, y = make_embeddings(rng, 150 if kind == "tiny" else 700, 35, 40)
    X = EMBEDDING_CASES[kind](rng, X)
    scores = score_all_pairs(TRIAL_SCORERS[scorer], X, y, scorer == "euclidean")
    assert_same_results(fk.Pairs(X, y, scorer=scorer), scores)


@pytest.mark.parametrize("kind", ["float32", "aligned errors", "far from zero"])
def test_instruction_sets(rng, kind, instruction_set):
    X, y = make_embeddings(rng, 600, 67, 40)
    X = EMBEDDING_CASES[kind](rng, X)
    assert_same_results(fk.Pairs(X, y), score_all_pairs(fk.cosine_scores, X, y))


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_model_scorers(rng, name):
    X, y = make_embeddings(rng, 500, 12, 30)
    X = X.astype(np.float32)
    scorer, score = make_scorer(name, rng, X)
    scores = score_all_pairs(score, X, y, "euclidean" in name)
    assert_same_results(fk.Pairs(X, y, scorer=scorer), scores)


@pytest.mark.parametrize(
    ("row_count", "class_count", "signal"),
    [(4, 2, 1), (23, 3, 1), (24, 3, 1), (1300, 2, 0.3), (1300, 50_000, 1), (1300, 200, 9)],
)
def test_class_sizes(rng, row_count, class_count, signal, threads):
    X, y = make_embeddings(rng, row_count, 24, class_count, signal)
    y[:3] = 0, 0, 1
    assert_same_results(fk.Pairs(X, y), score_all_pairs(fk.cosine_scores, X, y))


@pytest.mark.parametrize(("row_count", "test_count"), [(1, 300), (300, 2), (500, 700)])
def test_two_sets(rng, row_count, test_count, threads):
    X, y = make_embeddings(rng, row_count + test_count, 20, 30)
    y[row_count], y[-1] = y[0], 99
    string_labels = y.astype(str)
    embeddings, test = X[:row_count].astype(np.float32), X[row_count:]
    matrix = score_all_trials(fk.euclidean_distances, embeddings, test)
    is_positive = y[:row_count, None] == y[row_count:]
    pairs = fk.Pairs(
        embeddings,
        string_labels[:row_count],
        test=test,
        test_labels=list(string_labels[row_count:]),
        scorer="euclidean",
    )
    assert_same_results(
        pairs,
        fk.Scores(positives=matrix[is_positive], negatives=matrix[~is_positive], distances=True),
    )


@pytest.mark.parametrize("has_test", [False, True])
@pytest.mark.parametrize(("class_count", "source_count"), [(2, 2), (30, 3), (3, 100)])
def test_source_ids(rng, class_count, source_count, has_test, threads):
    X, y = make_embeddings(rng, 900, 10, class_count)
    source_ids = rng.integers(0, source_count, 900).astype(str)
    arguments = {"source_ids": source_ids[:200]}
    if has_test:  # with two classes, the excluded columns cross a tile boundary
        arguments |= {"test": X[200:], "test_labels": y[200:], "test_source_ids": source_ids[200:]}
    pairs = fk.Pairs(X[:200], y[:200], **arguments)
    trials = list_trials(fk.cosine_scores, X[:200], y[:200], **arguments)
    assert_same_results(pairs, trials.to_scores())
    assert_same_errors(pairs, trials, limits=(5000, None))


@pytest.mark.parametrize("has_test", [False, True])
def test_rare_positives(rng, has_test):
    X = np.sign(rng.normal(size=(600, 30)))
    y, source_ids = np.r_[np.arange(500), np.arange(100)], rng.integers(0, 3, 600)
    arguments = {"source_ids": source_ids}
    if has_test:
        test_labels = np.where(y < 60, y, -1)[:400]
        arguments |= {"test": -X[:400], "test_labels": test_labels}
        arguments["test_source_ids"] = source_ids[200:]
    pairs = fk.Pairs(X, y, **arguments)
    assert pairs.counts[0] * 1024 < pairs.counts[1]  # so they are scored with the sample
    assert_same_results(pairs, list_trials(fk.cosine_scores, X, y, **arguments).to_scores())


@pytest.mark.parametrize("scorer", TRIAL_SCORERS)
@pytest.mark.parametrize("kind", ["float32", "binary codes", "few distinct rows"])
@pytest.mark.parametrize("has_test", [False, True])
def test_no_positive_pair(rng, kind, scorer, has_test):
    X = EMBEDDING_CASES[kind](rng, rng.normal(size=(400, 30)))
    y = np.arange(400)
    arguments = {"test": X[:90], "test_labels": y[:90] + 400} if has_test else {}
    pairs = fk.Pairs(X, y, scorer=scorer, **arguments)
    trials = list_trials(TRIAL_SCORERS[scorer], X, y, **arguments, distances=pairs.distances)
    assert pairs.counts == (0, len(trials.scores))

    sign = -1 if pairs.distances else 1
    scores, counts = np.unique(sign * trials.scores, return_counts=True)
    thresholds = sign * np.r_[scores, np.inf]
    fprs = np.r_[counts[::-1].cumsum()[::-1], 0] / counts.sum()
    rates = [*RATES, fprs[1], fprs[-2], np.nextafter(fprs[-2], 0)]
    selected = [np.argmax(fprs <= rate) for rate in rates]
    expected = np.broadcast_arrays(thresholds[selected], np.nan, fprs[selected], np.nan)
    assert_array_equal(pairs.at_fpr(rates), expected)
    assert_array_equal(pairs.at_threshold(thresholds[selected]), expected)
    assert_array_equal(pairs.find_false_matches(), trials.list_errors(False, None, 1000))
    assert len(pairs.find_false_non_matches().scores) == 0
    for call in (pairs.auc, pairs.min_dcf, pairs.roc_curve, pairs.equal_error_rate):
        with pytest.raises(ValueError, match="no pair is positive"):
            call()
    with pytest.raises(ValueError, match="no pair is positive"):
        pairs.at_fnr(0.1)


@pytest.mark.parametrize("rate_count", [8, 9])
def test_many_rates(rng, rate_count, monkeypatch):
    X, y = make_embeddings(rng, 300, 16, 20)
    rates = rng.permutation(np.logspace(-4, 0, rate_count))
    expected = score_all_pairs(fk.cosine_scores, X, y).at_fpr(rates)
    assert_array_equal(fk.Pairs(X, y).at_fpr(rates), expected)
    monkeypatch.setattr("fisherkit._metrics.pairs._MAX_POSITIVES_FOR_CURVE", 0)
    assert_array_equal(fk.Pairs(X, y).at_fpr(rates), expected)


def test_equal_error_rate_matches_numpy(rng):
    X, y = make_embeddings(rng, 900, 24, 60)
    normalized = X / np.linalg.norm(X, axis=1, keepdims=True)
    i, j = np.triu_indices(len(y), 1)
    scores, is_positive = (normalized @ normalized.T)[i, j], y[i] == y[j]
    error, threshold = reference.compute_equal_error_rate(scores[~is_positive], scores[is_positive])
    assert fk.pairwise_equal_error_rate(X, y) == (error, pytest.approx(threshold, abs=1e-14))
    assert fk.pairwise_equal_error_rate(np.ones_like(X), y) == (1, 1)


@pytest.mark.parametrize("dtype", [np.float32, np.int8])
def test_binary_embeddings_tie_exactly(rng, dtype):
    X, y = make_embeddings(rng, 600, 48, 100)
    X = np.sign(X).astype(dtype)
    i, j = np.triu_indices(600, 1)
    inner_products, is_positive = np.sum(X[i] * X[j], axis=1), y[i] == y[j]
    error, threshold = reference.compute_equal_error_rate(
        inner_products[~is_positive], inner_products[is_positive]
    )
    assert fk.pairwise_equal_error_rate(X, y) == (error, pytest.approx(threshold / 48))


def test_embeddings_are_copied(rng):
    X, y = make_embeddings(rng, 100, 8, 10)
    pairs, expected = fk.Pairs(X, y), score_all_pairs(fk.cosine_scores, X, y).auc()
    X[:] = np.nan
    assert pairs.auc() == expected


@pytest.mark.parametrize(
    ("rows", "labels", "options", "message"),
    [
        ([[1, 2], [0, 0], [0, 0]], "aba", {}, "row 1 of embeddings has zero norm"),
        ([[1, 2], [3, np.inf], [1, 0]], "aba", {}, "embeddings has infinity at row 1, column 1"),
        ([[1, 2], [3, 1]], "aa", {}, "two classes"),
        ([[1, 2], [3, 1]], "ab", {}, "no pair is positive"),
        ([[1], [2]], "ab", {"test": [[1]], "test_labels": ["c"]}, "share no label"),
        ([[1], [2]], "ab", {"test": [[np.nan]], "test_labels": ["a"]}, "test has NaN at row 0"),
        ([[1], [2]], "ab", {"test": [[1, 2]], "test_labels": ["a"]}, "but test has 2"),
        ([[1], [2]], "ab", {"test": [[1]], "test_labels": [1]}, "mixes numbers and strings"),
        ([[1], [2]], "ab", {"test": [[1]]}, "both test and test_labels"),
        ([[1], [2]], "ab", {"test": [[1]], "test_labels": [UUID(int=1)]}, "types differ"),
        ([[1], [2]], "aa", {"test": [[1]], "test_labels": ["a"]}, "no pair is negative"),
        ([[1], [2], [3]], "aba", {"source_ids": [0, 1, 0]}, "no pair is positive"),
        ([[1], [2], [3]], "aba", {"source_ids": [0, 1]}, "source_ids has 2"),
        ([[1], [2], [3]], "aba", {"test_source_ids": [0]}, "test is None"),
        ([[1], [2], [3]], "aba", {"scorer": "dot"}, "scorer must be"),
        ([[1e308], [-1e308], [3]], "aba", {"scorer": "euclidean"}, "too large"),
    ],
)
def test_invalid_input_errors(rows, labels, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fk.Pairs(rows, list(labels), **options).equal_error_rate()
