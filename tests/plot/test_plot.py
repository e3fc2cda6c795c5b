from functools import partial

import numpy as np
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose
from scipy.special import ndtri
from sklearn.metrics import average_precision_score, roc_auc_score

import fisherkit as fk
import reference

PLOTS = [fk.plot.roc, fk.plot.det, fk.plot.precision_recall, fk.plot.histogram]


@pytest.fixture
def scores(rng):
    return fk.Scores(positives=rng.normal(3, 1, 20_000), negatives=rng.normal(size=500_000))


@pytest.mark.parametrize(
    "plot",
    [
        *PLOTS,
        partial(fk.plot.det, loglog=True),
        partial(fk.plot.roc, log_fpr=True),
        partial(fk.plot.histogram, log=True),
    ],
)
def test_limits_are_finite_for_all_distributions(rng, plot):
    for low, high in reference.make_score_distributions(rng, 50).values():
        ax = plot(fk.Scores(positives=high, negatives=low))
        ax.figure.canvas.draw()
        assert np.isfinite([*ax.get_xlim(), *ax.get_ylim()]).all()
        pyplot.close(ax.figure)


def test_log_roc_keeps_low_fpr_points(scores):
    ax = fk.plot.roc(scores, log_fpr=True)
    fpr = ax.lines[0].get_xdata()
    assert ax.get_xscale() == "log"
    assert len(fpr) < 5000
    assert {1, 2, 3} <= set(np.rint(fpr * 500_000))


def test_det_axes_ticks_and_eer_marker(scores):
    ax = fk.plot.det(scores)
    assert ax.xaxis.get_transform().transform([0.01, 0.2]) == pytest.approx(ndtri([0.01, 0.2]))
    assert {"0.1%", "1%", "20%"} <= {label.get_text() for label in ax.get_xticklabels()}
    assert ax.lines[1].get_xydata()[0] == pytest.approx(
        [scores.equal_error_rate().error] * 2, abs=1e-4
    )


def test_det_preserves_log_scale_and_limits(scores):
    ax = fk.plot.det(scores, loglog=True)
    fk.plot.det(fk.Scores(positives=[1, 3], negatives=[0, 2]), ax)
    assert (ax.get_xscale(), ax.get_yscale()) == ("log", "log")
    assert ax.get_xlim()[0] < 1 / 500_000
    assert {"0.1%", "1%", "10%"} <= {label.get_text() for label in ax.get_xticklabels()}


def test_plots_of_distances(rng):
    positive_distances, negative_distances = rng.random(300), rng.random(500) + 0.5
    scores = fk.Scores(positives=positive_distances, negatives=negative_distances, distances=True)
    ax = fk.plot.histogram(scores, bins=9)
    assert ax.get_xlabel() == "Distance"
    for patch, distances in zip(ax.patches, (negative_distances, positive_distances), strict=True):
        density, edges, _ = patch.get_data()
        assert density == pytest.approx(np.histogram(distances, edges, density=True)[0])
    negated = fk.Scores(positives=-positive_distances, negatives=-negative_distances)
    for plot in (fk.plot.roc, fk.plot.det):
        assert (plot(scores).lines[0].get_xydata() == plot(negated).lines[0].get_xydata()).all()


def make_ratings():
    """Return heavily tied scores of 51 positives and 58 negatives."""
    return fk.Scores(
        positives=np.repeat(range(5), [3, 2, 2, 11, 33]),
        negatives=np.repeat(range(5), [33, 6, 6, 11, 2]),
    )


@pytest.mark.parametrize("loglog", [False, True])
def test_det_curve_ends_at_its_own_resolution(scores, loglog):
    small = fk.Scores(positives=np.arange(40) + 90.5, negatives=range(100))
    ax = fk.plot.det(scores, fk.plot.det(small, loglog=loglog))
    assert_allclose(ax.lines[0].get_xydata().min(0), [1 / 100, 1 / 40])
    assert_allclose(ax.lines[2].get_xydata().min(0), [1 / 500_000, 1 / 20_000])


def test_weights_determine_the_resolution():
    scores = fk.Scores.from_labels([0, 0, 1, 1], [3, 1, 0, 2], sample_weight=[1, 999, 1, 99])
    assert_allclose(fk.plot.det(scores).lines[0].get_xydata().min(0), [0.001, 0.01])


def test_log_roc_also_clips_the_earlier_curves(scores):
    ax = fk.plot.roc(make_ratings(), log_fpr=True)
    assert 0.5 / 58 < ax.get_xlim()[0] < 1 / 58
    ax = fk.plot.roc(scores, fk.plot.roc(make_ratings()), log_fpr=True)
    assert_allclose(ax.lines[0].get_xydata()[0], [1 / 58, 33 / 51 / 2])


@pytest.mark.parametrize("method", ["threshold", "rocch", "midpoint"])
@pytest.mark.parametrize("loglog", [False, True])
def test_det_marker_is_on_the_drawn_curve(method, loglog):
    ax = fk.plot.det(make_ratings(), loglog=loglog, method=method)
    curve, ((x, y),) = (ax.transData.transform(line.get_xydata()) for line in ax.lines)
    assert np.interp(x, *curve.T) == pytest.approx(y, abs=0.5)  # in pixels
    expected = make_ratings().equal_error_rate("interpolated").error
    assert_allclose(ax.lines[1].get_xydata(), [[expected, expected]])


@pytest.mark.parametrize(("lowest_positive", "has_marker"), [(899.5, True), (900.5, False)])
def test_det_has_no_marker_below_the_resolution(lowest_positive, has_marker):
    scores = fk.Scores(positives=[lowest_positive] + [2000] * 9, negatives=range(1000))
    assert len(fk.plot.det(scores).lines) == 1 + has_marker


def test_det_of_a_perfect_system_has_only_a_legend():
    ax = fk.plot.det(fk.Scores(positives=[2, 3], negatives=[0, 1]))
    assert [len(line.get_xdata()) for line in ax.lines] == [0]
    assert ax.get_legend().get_texts()[0].get_text() == "EER 0.000%"


@pytest.mark.parametrize("log_fpr", [False, True])
def test_roc_is_square_with_one_chance_line_and_the_auc(rng, log_fpr):
    labels, values = np.arange(200) % 2, rng.normal(size=200)
    ax = None
    for shift in (1, 2):
        scores = fk.Scores.from_labels(labels, values + shift * labels)
        ax = fk.plot.roc(scores, ax, label=f"shift {shift}", log_fpr=log_fpr)
    ax.figure.canvas.draw()
    assert ax.bbox.width == pytest.approx(ax.bbox.height)
    assert sum(np.array_equal(*line.get_data()) for line in ax.lines) == 1
    assert [text.get_text() for text in ax.get_legend().get_texts()] == [
        f"shift {shift}, AUC {roc_auc_score(labels, values + shift * labels):.4f}"
        for shift in (1, 2)
    ]


def test_precision_recall_area_is_the_average_precision(rng):
    labels = rng.random(300) < 0.2
    values = rng.integers(0, 6, 300) + 2 * labels
    ax = fk.plot.precision_recall(fk.Scores.from_labels(labels, values))
    recall, precision = ax.lines[0].get_path().vertices.T
    expected = average_precision_score(labels, values)
    assert np.trapezoid(precision, recall) == pytest.approx(expected)
    assert ax.get_legend().get_texts()[0].get_text() == f"AP {expected:.4f}"


class UniformRanks:
    """An identification result with uniformly distributed ranks."""

    def __init__(self, identities):
        self.identities = identities

    def rank_rate(self, k):
        return k / self.identities


@pytest.mark.parametrize("identities", [1, 4000, 4001, 10**7])
def test_cmc_subsampling_keeps_endpoints(identities):
    ax = fk.plot.cmc(UniformRanks(identities))
    ax.figure.canvas.draw()
    ranks, rates = ax.lines[0].get_data()
    assert ranks[:100].tolist() == list(range(1, min(identities, 100) + 1))
    assert (ranks[-1], rates[-1]) == (identities, 1)
    assert len(ranks) <= 4000


def test_cmc_max_rank():
    ax = fk.plot.cmc(UniformRanks(10), max_rank=2, log_rank=False)
    assert ax.lines[0].get_xydata().tolist() == [[1, 0.1], [2, 0.2]]
    assert ax.get_xscale() == "linear"


@pytest.mark.parametrize("plot", [*PLOTS, fk.plot.cmc])
def test_type_error_creates_no_figure(plot):
    with pytest.raises(TypeError, match=r"must be a fisherkit\..* not list"):
        plot([1, 2])
    assert pyplot.get_fignums() == []
