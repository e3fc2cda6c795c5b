"""Legends and tick labels, measured on rendered figures."""

from functools import partial
from itertools import pairwise

import numpy as np
import pytest
from matplotlib import pyplot, rc_context
from matplotlib.colors import to_hex

import fisherkit as fk

CURVE_PLOTS = [fk.plot.roc, fk.plot.det, fk.plot.precision_recall]
ONE_COLUMN_INCHES = (3.4, 3)


def make_scores(rng, separation, count=300):
    return fk.Scores(positives=rng.normal(separation, 1, count), negatives=rng.normal(size=count))


def get_legend_texts(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


@pytest.mark.parametrize("plot", [*CURVE_PLOTS, fk.plot.histogram])
def test_labels_are_literal(rng, plot):
    labels = ["_baseline", r"$5 or \broken{ $6 50%"]
    ax = plot(make_scores(rng, 2), label=labels[0])
    ax.axhline(0.5, label="$x^2$")
    assert plot(make_scores(rng, 3), ax, label=labels[1]) is ax
    ax.figure.canvas.draw()
    user_text, *texts = ax.get_legend().get_texts()
    assert (user_text.get_text(), user_text.get_parse_math()) == ("$x^2$", True)
    assert {text.get_text().replace(":", ",").split(",")[0] for text in texts} == set(labels)
    assert not any(text.get_parse_math() for text in texts)


def test_text_is_escaped_for_latex():
    scores = fk.Scores(positives=[1, 3], negatives=[0, 2])
    with rc_context({"text.usetex": True}):
        ax = fk.plot.det(scores, label=r"_$5 & \x{#}")
        fk.plot.det(scores, ax, label="Müller 5%")
    assert [(text.get_text(), text.get_usetex()) for text in ax.get_legend().get_texts()] == [
        (r"\textunderscore{}\$5 \& \textbackslash{}x\{\#\}, EER 50.000\%", True),
        ("Müller 5%, EER 50.000%", False),
    ]
    assert [axis.get_major_formatter()(0.05) for axis in (ax.xaxis, ax.yaxis)] == [r"5\%"] * 2


@pytest.mark.parametrize(
    ("plot", "size", "layout"),
    [
        (fk.plot.det, (6.4, 4.8), "constrained"),
        (fk.plot.det, (6.4, 4.8), None),
        (fk.plot.det, (3.4, 4.4), "constrained"),
        (fk.plot.det, (3.4, 4.4), None),
        (fk.plot.roc, (6.4, 4.8), "constrained"),
        (fk.plot.precision_recall, (6.4, 4.8), "constrained"),
        (fk.plot.precision_recall, (3.4, 4.4), "constrained"),
    ],
)
def test_thirteen_systems_are_distinct_and_clear_of_the_legend(rng, plot, size, layout):
    figure, ax = pyplot.subplots(figsize=size, layout=layout)
    for index in range(13):
        plot(make_scores(rng, 1 + index / 5), ax, label=f"A{index:02}")
    figure.canvas.draw()
    curves = [line for line in ax.lines if line.get_label().startswith("A")]
    assert len({(to_hex(line.get_color()), line.get_linestyle()) for line in curves}) == 13
    assert [text[:5] for text in get_legend_texts(ax)] == [f"A{i:02}, " for i in range(13)]

    legend = ax.get_legend().get_window_extent()
    assert all(figure.bbox.contains(*corner) for corner in legend.corners())
    assert not legend.overlaps(ax.xaxis.get_tightbbox())
    if legend.overlaps(ax.bbox):
        paths = [ax.transData.transform_path(line.get_path()) for line in curves]
        assert not any(path.intersects_bbox(legend, filled=False) for path in paths)
    assert min(ax.bbox.size) > 1.8 * figure.dpi


def test_legend_of_two_systems_stays_inside_the_axes(rng):
    ax = fk.plot.det(make_scores(rng, 3), fk.plot.det(make_scores(rng, 2), label="A"), label="B")
    ax.figure.canvas.draw()
    assert all(ax.bbox.contains(*point) for point in ax.get_legend().get_window_extent().corners())


def test_explicit_style_is_kept(rng):
    ax = fk.plot.roc(make_scores(rng, 2), color="black")
    fk.plot.roc(make_scores(rng, 3), ax, color="black")
    assert ax.lines[-1].get_linestyle() == "-"


@pytest.mark.parametrize("plot", [fk.plot.det, partial(fk.plot.det, loglog=True)])
@pytest.mark.parametrize("min_rate", [0.02, 1e-3, 1e-6, 1e-10])
@pytest.mark.parametrize("font_size", [8, 12])
def test_tick_labels_are_horizontal_and_do_not_overlap(plot, min_rate, font_size):
    weights = [min_rate, 0.2, 0.8] * 2
    scores = fk.Scores.from_labels([0] * 3 + [1] * 3, [5, 3, 1, 0, 2, 4], sample_weight=weights)
    with rc_context({"font.size": font_size}):
        figure, ax = pyplot.subplots(figsize=ONE_COLUMN_INCHES, layout="constrained")
        plot(scores, ax)
        figure.canvas.draw()
        for labels in (ax.get_xticklabels(), ax.get_yticklabels()):
            boxes = [label.get_window_extent() for label in labels]
            assert len(boxes) >= 2
            assert not any(first.overlaps(second) for first, second in pairwise(boxes))
            assert not np.any([label.get_rotation() for label in labels])


def test_legend_stays_in_small_figure_without_layout_engine(rng):
    figure, ax = pyplot.subplots(figsize=(3.4, 3))
    scores = fk.Scores(positives=rng.normal(3, 1, 500), negatives=rng.normal(size=5000))
    fk.plot.det(scores, ax, label="ECAPA-TDNN with AS-norm")
    figure.canvas.draw()
    assert ax.get_legend().get_window_extent().y0 >= 0

    ax.get_legend().set(loc="upper right", bbox_to_anchor=None)
    figure.canvas.draw()
    assert ax.get_legend().get_window_extent().y1 == pytest.approx(ax.bbox.y1, abs=10)
