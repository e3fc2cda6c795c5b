"""The options of `report` that select costs, operating points and calibration metrics."""

import pickle

import numpy as np
import pytest

import fisherkit as fk


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_rows_match_separate_scores(rng, sign, is_weighted):
    """Condition 0 has both classes. The others have one, and the pooled class is binned."""
    by = rng.choice(3, 3000, p=[0.98, 0.01, 0.01])
    y = np.where(by == 0, rng.random(3000) < 0.5, by == 1)
    x = sign * rng.normal(4 * y - 2, 2)
    weights = rng.random(3000) if is_weighted else np.ones(3000)
    priors, fprs = (0.3, 0.05), (0.1, 0, 1e-5)
    options = {"p_target": priors, "c_miss": 3, "c_fa": 2, "fprs": fprs, "llr": True}
    table = fk.report(y, x, by=by, sample_weight=weights, distances=sign < 0, **options)
    masks = [by >= 0, by == 0, (by == 1) | ~y, (by == 2) | y]
    for row, mask in zip(table.rows, masks, strict=True):
        scores = fk.Scores.from_labels(
            y[mask], x[mask], sample_weight=weights[mask], distances=sign < 0
        )
        assert row["costs"] == [
            {
                "p_target": prior,
                "min_dcf": scores.min_dcf(prior, 3, 2).cost,
                "act_dcf": scores.act_dcf(prior, 3, 2).cost,
            }
            for prior in priors
        ]
        assert row["min_dcf"] == row["costs"][0]["min_dcf"]
        tprs = [*scores.at_fpr(fprs[:2]).tpr, None]
        assert row["tprs"] == [{"fpr": f, "tpr": t} for f, t in zip(fprs, tprs, strict=True)]
        assert (row["cllr"], row["min_cllr"]) == pytest.approx((scores.cllr(), scores.min_cllr()))
    assert table.rows[0]["tpr_at_fpr_1e_2"] == table.scores[None].at_fpr(0.01).tpr


def test_default_keys():
    (row,) = fk.report([1, 0, 1, 0], [4, 3, 2, 1]).rows
    assert row["costs"] == [{"p_target": 0.01, "min_dcf": 0.5}]
    assert row["tprs"] == [{"fpr": 0.01, "tpr": None}, {"fpr": 0.001, "tpr": None}]
    assert not {"cllr", "min_cllr"} & row.keys()


def test_each_prior_has_an_interval_and_columns(rng):
    y = np.arange(400) % 2
    x = rng.normal(4 * y - 2, 2)
    options = {"c_miss": 10, "fprs": 0.05, "llr": True, "intervals": True, "resamples": 39}
    table = fk.report(y, x, p_target=np.array([0.01, 0.2]), **options)
    (row,), scores = table.rows, table.scores[None]
    cells = []
    for cost in row["costs"]:
        low, high = scores.confidence_interval(
            lambda s, prior=cost["p_target"]: s.min_dcf(prior, 10).cost, resamples=39
        )
        assert (cost["min_dcf_low"], cost["min_dcf_high"]) == (low, high)
        cells += f"{cost['min_dcf']:.4f} {low:.4f} to {high:.4f} {cost['act_dcf']:.4f}".split()
    assert row["min_dcf_high"] == row["costs"][0]["min_dcf_high"]
    cells += f"{scores.at_fpr(0.05).tpr:.3%} {scores.cllr():.4g} {scores.min_cllr():.4g}".split()
    _, headings, line, *notes = str(table).splitlines()
    assert line.split()[-len(cells) :] == cells
    assert [headings.count(text) for text in ("(p=0.01)", "(p=0.2)", "FPR 5%")] == [2, 2, 1]
    assert notes[1:] == ["DCF with c_miss=10 and c_fa=1."]
    assert table.p_target == (0.01, 0.2)
    assert repr(pickle.loads(pickle.dumps(table))) == repr(table)


def test_report_of_format_2_gains_the_new_keys():
    table = fk.report([0, 1] * 100, range(200), p_target=0.2, intervals=True, resamples=39)
    rows = [{k: v for k, v in row.items() if k not in ("costs", "tprs")} for row in table.rows]
    attributes = {name: getattr(table, name) for name in ("scores", "method", "p_target", "level")}
    restored = fk.Report.__new__(fk.Report)
    restored.__setstate__({"format": 2, "attributes": attributes | {"rows": rows}})
    assert vars(restored) == vars(table)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"p_target": []}, "p_target is empty"),
        ({"p_target": [0.1, 1]}, "p_target at index 1 must lie strictly between 0 and 1"),
        ({"fprs": [0.1, 2]}, "fprs at index 1 must lie between 0 and 1"),
        ({"c_miss": 0}, "c_miss=0"),
        ({"c_fa": np.inf}, "c_fa=inf"),
    ],
)
def test_invalid_options(options, message):
    with pytest.raises(ValueError, match=message):
        fk.report([0, 1], [1, 2], **options)
