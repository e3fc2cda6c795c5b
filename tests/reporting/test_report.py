import json
import pickle
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn.metrics import roc_auc_score
from threadpoolctl import threadpool_limits

import fisherkit as fk

METHODS = ["threshold", "interpolated", "rocch", "midpoint", "kaldi", "asvspoof"]


def make_mixed_conditions(rng, size=3000):
    """Conditions 0 and 1 have both classes. The rest have one, and the smallest trigger binning."""
    by = rng.choice(7, size, p=[0.4, 0.3, 0.14, 0.14, 0.008, 0.008, 0.004])
    y = np.where(by < 2, rng.random(size) < 0.5, by % 2 == 1)
    return y, rng.normal(size=size) + 2 * y, by


def select_trials(condition, y, by):
    mask = by == condition
    return mask if len(set(y[mask])) == 2 else mask | (y != y[mask][0])


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("kind", ["default", "tied", "weighted", "distances"])
def test_condition_metrics(rng, method, kind):
    y, x, by = make_mixed_conditions(rng)
    if kind == "tied":
        x = x.round(1).astype(np.float32)
        x[:40] = np.repeat([-np.inf, np.inf], 20)
    distances = kind == "distances"
    x = -x if distances else x
    w = rng.integers(0, 4, len(y)) if kind == "weighted" else np.ones(len(y))
    options = {"sample_weight": w if kind == "weighted" else None, "distances": distances}
    pooled, *rows = fk.report(y, x, by=by, method=method, p_target=0.2, **options).rows
    assert [row["condition"] for row in [pooled, *rows]] == [None, *range(7)]
    for row in rows:
        mask = select_trials(row["condition"], y, by)
        scores = fk.Scores.from_labels(y[mask], x[mask], sample_weight=w[mask], distances=distances)
        point = scores.at_threshold(pooled["eer_threshold"])
        assert (row["positives"], row["negatives"]) == scores.counts
        assert (row["eer"], row["eer_threshold"]) == scores.equal_error_rate(method)
        assert (row["fpr"], row["fnr"]) == (point.fpr, point.fnr)
        assert row["min_dcf"] == scores.min_dcf(0.2).cost
        assert row["tpr_at_fpr_1e_2"] in (None, scores.at_fpr(0.01).tpr)
        ranks = np.clip(-x if distances else x, -99, 99)[mask]
        assert row["auc"] == pytest.approx(roc_auc_score(y[mask], ranks, sample_weight=w[mask]))


@pytest.mark.parametrize("condition_count", [3, 13, 300])
def test_conditions_on_several_threads(rng, condition_count):
    by, weights = rng.integers(0, condition_count, 200_000), rng.integers(0, 3, 200_000)
    y, x = rng.random(200_000) < 0.5, rng.normal(size=200_000)
    with threadpool_limits(3):
        rows = fk.report(y, x, by=by, sample_weight=weights).rows[1:]
    for condition in (0, condition_count // 2, condition_count - 1):
        mask = by == condition
        expected = roc_auc_score(y[mask], x[mask], sample_weight=weights[mask])
        assert rows[condition]["auc"] == pytest.approx(expected)


def test_condition_intervals(rng):
    y, x, by = make_mixed_conditions(rng)
    groups = rng.integers(0, 20, len(y)) + 20 * by
    table = fk.report(y, x, by=by, groups=groups, intervals=True, resamples=40, level=0.8)
    for row in table.rows[1:]:
        mask = select_trials(row["condition"], y, by)
        scores = fk.Scores.from_labels(y[mask], x[mask], groups=groups[mask])
        expected = scores.confidence_interval(fk.Scores.auc, resamples=40, level=0.8)
        assert (row["auc_low"], row["auc_high"]) == expected
    assert "80% interval" in str(table)


def test_condition_with_too_few_groups():
    speaker = np.arange(9).repeat(2)
    table = fk.report(
        [0, 1] * 9, range(18), by=speaker // 5, groups=speaker, intervals=True, resamples=39
    )
    assert [row["eer_low"] is None for row in table.rows] == [False, False, True]
    assert "fewer than 5 trials or groups" in str(table)


def test_single_class_conditions():
    kind = np.array(["target", "spoof", "nontarget"] * 2)
    table = fk.report(kind == "target", {"a": [5, 6, 1, 4, 7, 2], "b": [1, 0, 0] * 2}, by=kind)
    assert [row["auc"] for row in table.rows] == [0.5, 1, 0, 0.5, 1, 1, 1, 1]
    lines = [line.split()[1] for line in str(table).splitlines() if line.startswith("a ")]
    assert lines == ["(pooled)", "nontarget", "spoof"]
    assert "The scores of a are worse than chance on spoof." in str(table)
    assert table.scores["b"].auc() == 1
    assert repr(pickle.loads(pickle.dumps(table))) == repr(table)


@pytest.mark.parametrize(
    "by", [np.int8([1, 1, 2, 2]), np.array([b"a", b"a", b"\xff", b"\xff"]), np.zeros(4, "M8[ns]")]
)
def test_rows_are_json_serializable(by):
    rows = fk.report([0, 1, 0, 1], {np.int64(3): np.float32([1, 2, 3, 4])}, by=by).rows
    assert json.loads(json.dumps(rows)) == rows


def test_zero_weight_condition_omitted():
    table = fk.report([0, 1, 1], [1, 2, 3], by=list("aab"), sample_weight=[1, 1, 0])
    assert [row["condition"] for row in table.rows] == [None, "a"]


@pytest.mark.parametrize(("negatives", "tpr_count"), [(99, 0), (100, 1), (999, 1), (1000, 2)])
def test_unresolvable_fpr_omitted(negatives, tpr_count):
    table = fk.report(np.arange(negatives + 1) == negatives, np.arange(negatives + 1))
    assert [table.rows[0][f"tpr_at_fpr_1e_{n}"] for n in (2, 3)].count(1) == tpr_count
    for text in (str(table), str(table.scores[None].summary())):
        assert text.count("TPR at") == tpr_count
        assert ("too few negatives" in text) == (tpr_count < 2)


@pytest.mark.parametrize("distances", [False, True])
def test_worse_than_chance_note(distances):
    table = fk.report([1, 1, 0, 0], [0.1, 0.2, 0.8, 0.9], distances=distances)
    for text in (str(table), table._repr_html_(), str(table.scores[None].summary())):
        assert ("worse than chance" in text) != distances


@pytest.mark.parametrize(
    ("options", "eer"),
    [({}, "40.000%"), ({"method": "midpoint"}, "32.500%"), ({"method": "rocch"}, "26.087%")],
)
def test_eer_method_in_tables_and_plots(options, eer):
    table = fk.report([1] * 4 + [0] * 5, [2, 3, 3, 5, 0, 1, 1, 3, 3], p_target=0.05, **options)
    summary = table.scores[None].summary(p_target=0.05, **options)
    ax = fk.plot.det(table.scores[None], Figure().subplots(), **options)
    restored = pickle.loads(pickle.dumps(summary._replace(auc=1)))
    for text in (str(table), str(summary), str(restored)):
        assert eer in text
        assert options.get("method", "threshold") in text[text.index(eer) :]
    suffix = f" ({options['method']})" if options else ""
    assert ax.get_legend().get_texts()[0].get_text() == f"EER {eer}{suffix}"
    assert "p=0.05" in str(table)
    assert "p=0.05" in str(restored)
    assert summary.min_dcf == table.rows[0]["min_dcf"]


def test_report_escapes_names():
    name, escaped = "<b>$x$&\x1b[2J\n\u202e", r"<b>$x$&\x1b[2J\n\u202e"
    table = fk.report([1, 0, 1, 0], {name: [1, 2, 4, 3]}, by=[name, name, "日本", "日本"])
    assert table.rows[1]["system"] == table.rows[1]["condition"] == name
    lines = str(table).splitlines()
    assert all(line.isprintable() for line in lines)
    assert len(lines[3]) == len(lines[4]) + 2  # each CJK character is two columns wide
    page = ElementTree.fromstring(table._repr_html_().replace("<br>", "<br/>"))
    assert escaped in [cell.text for cell in page.iter("td")]
    assert not list(page.iter("b"))
    ax = fk.plot.roc(table.scores[name], Figure().subplots(), label=name)
    assert ax.get_legend().get_texts()[0].get_text() == f"{escaped}, AUC 0.5000"


@pytest.mark.parametrize(
    ("y_score", "options", "message"),
    [
        ({}, {}, "empty mapping"),
        ({"a": [1, 2], "b": [1, np.nan]}, {}, r"y_score\['b'\] has NaN at index 1"),
        ({"a": [1, 2], "b": [1]}, {}, r"y_score\['b'\]"),
        ([1, 2], {"by": ["a", None]}, "by has a missing label .* index 1"),
        ([1, 2], {"by": ["a"]}, "by"),
        ([1, 2], {"method": "mean"}, "'asvspoof', not 'mean'"),
        ([1, 2], {"p_target": 1}, "p_target"),
        (pd.Series([1, 2]), {"by": pd.Series([1, 2], [1, 0])}, "different orders"),
    ],
)
def test_invalid_arguments(y_score, options, message):
    with pytest.raises(ValueError, match=message):
        fk.report([0, 1], y_score, **options)
