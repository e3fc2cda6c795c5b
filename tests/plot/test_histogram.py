import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.colors import to_rgb
from numpy.testing import assert_allclose, assert_array_equal

import fisherkit as fk


def test_histogram_weighted_density():
    scores = fk.Scores.from_labels([0, 0, 1, 1], [0, 2.5, 4, np.inf], sample_weight=[3, 1, 1, 1])
    negatives, positives = (patch.get_data() for patch in fk.plot.histogram(scores, bins=2).patches)
    assert negatives.edges.tolist() == [0, 2, 4]
    assert negatives.values.tolist() == [0.375, 0.125]
    assert positives.values.tolist() == [0, 0.5]


def test_histogram_integer_bin_width():
    ax = fk.plot.histogram(fk.Scores(positives=range(100), negatives=range(100)))
    assert ax.patches[0].get_data().values == pytest.approx([0.01] * 50)


@pytest.mark.parametrize("pair", [(1, 1 - 1e-15), (1e17, 1e17), (1e308, -1e308), (0.5, -1e308)])
def test_histogram_extreme_ranges(pair):
    ax = fk.plot.histogram(fk.Scores(positives=[pair[0]], negatives=[pair[1]]))
    for density, edges, _ in (patch.get_data() for patch in ax.patches):
        assert density @ np.diff(edges) == pytest.approx(1)


def test_log_histogram_shows_outlier(rng):
    negatives = np.r_[rng.normal(size=100_000), 9]
    ax = fk.plot.histogram(fk.Scores(positives=[1, 2], negatives=negatives), log=True)
    assert ax.get_yscale() == "log"
    assert 0 < ax.get_ylim()[0] < ax.patches[0].get_data().values[-1]


@pytest.mark.parametrize("distances", [False, True])
@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.float64])
def test_bin_edges_match_numpy(rng, distances, dtype):
    negatives, positives = rng.integers(0, 12, (2, 500)).astype(dtype)
    scores = fk.Scores(positives=positives, negatives=negatives, distances=distances)
    ax = fk.plot.histogram(scores, bins=[1, 2, 4.5, 9])
    texts = ax.get_legend().get_texts()
    for patch, text, values in zip(ax.patches, texts, (negatives, positives), strict=True):
        counts, edges = np.histogram(values, [1, 2, 4.5, 9])
        assert_array_equal(patch.get_data().edges, edges)
        assert_allclose(patch.get_data().values, counts / 500 / np.diff(edges))
        assert text.get_text().endswith(f", {500 - counts.sum()} out of range")


@pytest.mark.parametrize("count", [3, 1000])
@pytest.mark.parametrize("outlier", [-1e9, 50, np.inf])
def test_outlier_does_not_change_the_bins(rng, count, outlier):
    negatives, positives = rng.random((2, count - 1))
    expected = fk.plot.histogram(fk.Scores(positives=positives, negatives=negatives))
    actual = fk.plot.histogram(fk.Scores(positives=[*positives, outlier], negatives=negatives))
    assert_array_equal(actual.patches[1].get_data().edges, expected.patches[1].get_data().edges)
    texts = [text.get_text() for text in actual.get_legend().get_texts()]
    assert texts == ["negatives", "positives, 1 out of range"]


@pytest.mark.parametrize(("largest", "last_edge"), [(4.49, 4.49), (4.51, 1.5)])
def test_outlier_limit(largest, last_edge):
    scores = fk.Scores(positives=[1, 1.5, largest], negatives=[0.5])
    assert fk.plot.histogram(scores).patches[0].get_data().edges[-1] == last_edge


def test_small_distant_class_is_not_an_outlier(rng):
    ax = fk.plot.histogram(fk.Scores(positives=[500, 501, 502], negatives=rng.random(10_000)))
    assert ax.patches[0].get_data().edges[-1] == 502


def test_colors_apply_to_negatives_and_positives():
    ax = fk.plot.histogram(fk.Scores(positives=[1], negatives=[0]), colors=("gray", (1, 0, 0)))
    assert [patch.get_facecolor()[:3] for patch in ax.patches] == [to_rgb("gray"), (1, 0, 0)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bins": 0}, "bins must be at least 1"),
        ({"bins": [1]}, "bins must have 2 to 100,001 edges, not 1"),
        ({"bins": range(100_002)}, "not 100,002"),
        ({"bins": [0, 1, 1]}, "increasing, but has 1.0 at index 2"),
        ({"bins": [-np.inf, 1]}, "has -inf at index 0"),
        ({"colors": "rb"}, "colors must be two"),
        ({"colors": ["red"]}, "colors must be two"),
        ({"colors": ["red", "rouge"]}, "rouge"),
    ],
)
def test_invalid_argument_creates_no_figure(options, message):
    with pytest.raises(ValueError, match=message):
        fk.plot.histogram(fk.Scores(positives=[1], negatives=[0]), **options)
    assert pyplot.get_fignums() == []
