import numpy as np
import pandas as pd
import pytest

import fisherkit as fk


@pytest.mark.parametrize("intervals", [False, True])
def test_by_mapping_matches_separate_reports(rng, intervals):
    labels = np.arange(300) % 2
    systems = {name: rng.normal(size=300) + labels for name in "ab"}
    by = {"sex": rng.integers(0, 2, 300), "attack": np.where(labels, 0, rng.integers(1, 3, 300))}
    options = {"intervals": intervals, "resamples": 39}
    expected = []
    for system, scores in systems.items():
        expected.append(fk.report(labels, {system: scores}, **options).rows[0] | {"by": None})
        for name, column in by.items():
            rows = fk.report(labels, {system: scores}, by=column, **options).rows[1:]
            assert all("by" not in row for row in rows)
            expected += [row | {"by": name} for row in rows]
    table = fk.report(labels, systems, by=by, **options)
    assert table.rows == expected
    assert str(table).splitlines()[3].split()[:3] == ["a", "sex", "0"]
    assert "not listed: attack=0." in str(table)


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ([1], r"by\['b'\]"),
        (["x", None], r"by\['b'\] has a missing"),
        (pd.Series([1, 2], [1, 0]), "order"),
    ],
)
def test_invalid_by_column(column, message):
    with pytest.raises(ValueError, match=message):
        fk.report([0, 1], pd.Series([1, 2]), by={"a": [1, 2], "b": column})


@pytest.mark.parametrize("shape", [(400,), (400, 2)])
def test_intervals_ignore_zero_weight_groups(rng, shape):
    labels, groups = np.arange(400) % 2, rng.integers(0, 20, shape)
    scores, by = rng.normal(size=400) + labels, np.where(labels, 0, rng.integers(1, 3, 400))
    kept = (groups.reshape(400, -1) % 7 > 0).all(axis=1)
    options = {"intervals": True, "resamples": 39}
    actual = fk.report(labels, scores, by=by, groups=groups, sample_weight=kept, **options)
    expected = fk.report(
        labels[kept],
        scores[kept],
        by=by[kept],
        groups=groups[kept],
        sample_weight=kept[kept],
        **options,
    )
    assert actual.rows == expected.rows
