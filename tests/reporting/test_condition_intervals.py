"""Small one-class conditions share the resamples of the pooled class."""

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

import fisherkit as fk
from fisherkit._reporting import intervals

METRICS = {
    "eer": lambda scores: scores.equal_error_rate().error,
    "auc": fk.Scores.auc,
    "min_dcf": lambda scores: scores.min_dcf(0.5).cost,
}


def make_attacks(rng, sizes, shared_count=2500):
    """Return labels, scores, conditions and speakers. Condition -1 holds all the positives."""
    by = np.repeat(np.arange(-1, len(sizes)), [shared_count, *sizes])
    speakers = rng.integers(0, 30, (len(by), 2))
    y = by < 0
    return y, rng.normal(size=len(y)) + y * rng.normal(1.5, 0.7, 30)[speakers[:, 0]], by, speakers


@pytest.mark.parametrize("design", ["trials", "weights", "groups", "pairs", "shared negatives"])
def test_bounds_match_a_separate_bootstrap(rng, design):
    """The draws differ, so the bounds agree to their Monte Carlo error."""
    y, x, by, speakers = make_attacks(rng, [150])
    options = {
        "trials": {},
        "weights": {"sample_weight": rng.random(len(y))},
        "groups": {"groups": speakers[:, 0]},
        "pairs": {"groups": speakers},
        "shared negatives": {"groups": speakers[:, 0], "distances": True},
    }[design]
    y = ~y if design == "shared negatives" else y
    table = fk.report(y, x, by=by, p_target=0.5, intervals=True, level=0.8, **options)
    pooled, _, row = table.rows  # the condition has the same trials as the pooled row
    for metric in METRICS:
        actual, expected = ([r[f"{metric}_low"], r[f"{metric}_high"]] for r in (row, pooled))
        assert actual == pytest.approx(expected, abs=0.13 * (expected[1] - expected[0]))
    assert row["auc_low"] != pooled["auc_low"]


@pytest.mark.parametrize("has_groups", [False, True])
def test_bounds_do_not_depend_on_batches_threads_or_row_order(rng, monkeypatch, has_groups):
    """With 6 trials, some draws contain none of a condition's groups."""
    y, x, by, speakers = make_attacks(rng, [4, 6, 6, 6, 20, 100])

    def compute_rows(order):
        groups = speakers[order] if has_groups else None
        options = {"groups": groups, "intervals": True, "resamples": 1500}
        return fk.report(y[order], x[order], by=by[order], **options).rows

    with threadpool_limits(3):
        rows = compute_rows(slice(None))
    assert rows[2]["auc_low"] is rows[2]["costs"][0]["min_dcf_high"] is None
    assert all(row["auc_low"] < row["auc"] < row["auc_high"] for row in rows[-2:])
    monkeypatch.setattr(intervals, "_MIN_VALUES_PER_BATCH", 1)
    with threadpool_limits(1):
        assert compute_rows(rng.permutation(len(y))) == rows


def test_no_copy_of_the_pooled_class_per_condition(rng, monkeypatch):
    resampled_counts = []
    draw_resamples = fk.Scores._draw_resamples

    def record_counts(scores, bootstrap):
        resampled_counts.append(sum(scores.counts))
        return draw_resamples(scores, bootstrap)

    monkeypatch.setattr(fk.Scores, "_draw_resamples", record_counts)
    y, x, by, _ = make_attacks(rng, [10] * 50)
    rows = fk.report(y, x, by=by, intervals=True, resamples=39).rows
    assert all(row["eer_low"] is not None for row in rows)
    assert resampled_counts == [len(y), len(y)]  # the pooled row, and the positives' condition
