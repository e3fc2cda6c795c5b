"""The filter's error bounds hold at each precision, also when all rounding errors have one sign."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fisherkit as fk
from embedding_cases import (
    EMBEDDING_CASES,
    TRIAL_SCORERS,
    DotProduct,
    make_embeddings,
    score_all_trials,
)
from fisherkit import _core
from fisherkit._scoring.trials import compute_scores

FEATURE_COUNT = 1000
CONFIGURATIONS = [
    (name, precision)
    for name in _core.instruction_sets()
    for precision in ("int8", "float32", "exact")
    if precision != "int8" or name != "baseline"
]


@pytest.fixture
def use_configuration():
    def use(instruction_set, precision):
        _core.use_instruction_set(instruction_set)
        _core.use_scan_precision(precision)

    yield use
    use(_core.instruction_sets()[-1], None)


@pytest.fixture(params=CONFIGURATIONS, ids="-".join)
def pinned_precision(request, use_configuration):
    use_configuration(*request.param)


@pytest.fixture(
    params=[
        pytest.param((127, 64.499), id="int8 rounds down"),
        pytest.param((127, 63.501), id="int8 rounds up"),
        pytest.param((1, 0.995 * 2**-12), id="float32 rounds down"),
        pytest.param((1, 1.005 * 2**-12), id="float32 rounds up"),
    ]
)
def worst_case_row(request):
    """A row whose dot product with itself has an error within 10% of the bound."""
    first_value, other_value = request.param
    return np.r_[first_value, np.full(FEATURE_COUNT - 1, other_value)].astype(np.float32)


def compute_self_score(row):
    return compute_scores(DotProduct(), [row], [row], [0], [0])[0]


def test_worst_case_error_rates(worst_case_row, pinned_precision):
    X = np.tile([worst_case_row, worst_case_row / 2], (40, 1))
    pairs = fk.Pairs(X, np.arange(80) // 2, scorer=DotProduct())
    max_score = compute_self_score(worst_case_row)
    # Only the pairs of two unscaled rows have the maximum score, and all of them are negative.
    assert pairs.at_threshold(max_score).fpr == (40 * 39 // 2) / pairs.counts[1]
    assert pairs.at_threshold(np.nextafter(max_score, np.inf)).fpr == 0


@pytest.mark.parametrize(("score_ratio", "best_index"), [(1 - 1e-9, 300), (1 + 1e-9, 0)])
def test_worst_case_ranking(worst_case_row, pinned_precision, score_ratio, best_index):
    # This row has one nonzero value, so almost no quantization error, and almost the same score.
    competitor = np.zeros(FEATURE_COUNT)
    competitor[0] = score_ratio * compute_self_score(worst_case_row) / worst_case_row[0]
    gallery = np.vstack([competitor, np.tile(worst_case_row / 2, (299, 1)), worst_case_row])
    probes, scorer = np.tile(worst_case_row, (40, 1)), DotProduct()
    assert_array_equal(fk.search(gallery, probes, scorer=scorer)[1], best_index)
    assert_array_equal(fk.search(gallery[::-1], probes, scorer=scorer)[1], 300 - best_index)
    identification = fk.Identification(gallery, np.arange(301), probes, np.zeros(40), scorer=scorer)
    assert identification.rank_rate(1) == (best_index == 0)


@pytest.mark.parametrize("scorer", TRIAL_SCORERS)
def test_pairs_match_brute_force(rng, scorer, pinned_precision):
    embeddings, labels = make_embeddings(rng, 60, 67, 6)
    i, j = np.triu_indices(len(labels), 1)
    for name, convert in EMBEDDING_CASES.items():
        X = convert(rng, embeddings)
        scores = score_all_trials(TRIAL_SCORERS[scorer], X, X)[i, j]
        expected = fk.Scores.from_labels(
            labels[i] == labels[j], scores, distances=scorer == "euclidean"
        )
        actual = fk.Pairs(X, labels, scorer=scorer)
        for threshold in scores[::200]:
            assert actual.at_threshold(threshold) == expected.at_threshold(threshold), name


@pytest.mark.parametrize("feature_count", [5, 127, 128, 129, 256, 300])
def test_largest_integer_sums(rng, feature_count, pinned_precision):
    """Parallel and opposite rows reach the limits of the int16 sums and of each pair of terms."""
    nonzero_counts = rng.integers(1, feature_count + 1, (30, 1))
    rows = rng.choice([-1, 1], (30, feature_count)) * (np.arange(feature_count) < nonzero_counts)
    rows[:10] = abs(rows[:10])
    rows[0] = 1
    X = np.vstack([rows, rows, -rows])
    expected = np.sort((X @ X.T)[np.triu_indices(len(X), 1)])
    pairs = fk.Pairs(X, np.arange(len(X)) % 30, scorer=DotProduct())
    for threshold in np.unique(expected)[::7]:
        point = pairs.at_threshold(threshold)
        accepted_count = point.tpr * pairs.counts[0] + point.fpr * pairs.counts[1]
        assert round(accepted_count) == np.count_nonzero(expected >= threshold)


def test_int8_requires_int8_dot_product(use_configuration):
    use_configuration("baseline", "int8")
    with pytest.raises(ValueError, match="no int8 dot product"):
        fk.search(np.eye(2), np.eye(2))
