import json
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import fisherkit as fk
from fisherkit._cli import main


@pytest.fixture
def run_plot(monkeypatch, capsys):
    """Run the command, and return the axes of the saved figure and the rows of the report."""
    figures, save_figure = [], Figure.savefig

    def record_figure(figure, *arguments, **options):
        figures.append(figure)
        save_figure(figure, *arguments, **options)

    def run(arguments):
        assert main(["evaluate", *arguments.split(), "--json", "--plot", "det.png"]) == 0
        assert Path("det.png").read_bytes().startswith(b"\x89PNG")
        return figures[-1].axes, json.loads(capsys.readouterr().out)

    monkeypatch.setattr(Figure, "savefig", record_figure)
    return run


def get_legend_texts(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


@pytest.mark.parametrize(
    "options", ["--by group", "--by attack --by group", "--by group --distances"]
)
def test_each_row_of_the_report_has_a_curve(trials, run_plot, options):
    trials.write_file("s", "score label group attack\n{s} {l} _${g}^$% {attack}")
    (ax,), rows = run_plot(f"s {options}")
    assert len(rows) >= 3
    assert get_legend_texts(ax) == [
        f"{row['condition'] or 'pooled'}, EER {row['eer']:.3%}" for row in rows
    ]


def test_one_class_condition_is_drawn_against_the_other_class(trials, run_plot):
    (ax,), _ = run_plot(
        trials.write_file("s", "score label attack\n{s} {l} {attack}") + " --by attack"
    )
    negatives = trials.y_score[np.equal(trials.get_field("attack"), "A07")]
    scores = fk.Scores(positives=trials.y_score[trials.y_true], negatives=negatives)
    (actual,) = (line for line in ax.lines if line.get_label() == "A07")
    assert_allclose(
        actual.get_xydata(), fk.plot.det(scores, Figure().subplots()).lines[0].get_xydata()
    )


def test_systems_with_conditions_get_panels_with_equal_limits(trials, run_plot):
    trials.write_file("_a$^$", "score label group\n{s} {l} {g}")
    trials.write_file("b", "score label group\n{q} {l} {g}")
    assert len(run_plot("_a$^$ b")[0]) == 1
    (first, second), rows = run_plot("_a$^$ b --by group")
    assert (first.get_title(), second.get_title()) == ("_a$^$", "b")
    assert first.axis() == second.axis()
    assert get_legend_texts(second)[2] == f"m, EER {rows[5]['eer']:.3%}"


@pytest.mark.parametrize(("condition_count", "entry_count"), [(30, 31), (31, 2)])
def test_many_conditions_share_a_legend_entry(trials, run_plot, rng, condition_count, entry_count):
    lines = [f"{rng.normal(n % 2)} {n % 2} c{n // 2 % condition_count}" for n in range(1000)]
    (ax,), _ = run_plot(trials.write_file("s", ["score label group", *lines]) + " --by group")
    assert len(get_legend_texts(ax)) == entry_count
    if entry_count == 2:
        assert get_legend_texts(ax)[1] == "31 conditions"
        assert np.isnan(ax.lines[-1].get_xdata()).sum() == 31  # one gap after each curve
