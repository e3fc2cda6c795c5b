"""Plots of all pairs, against the EER of the same pairs."""

from collections.abc import Callable, Iterator
from functools import partial

from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

import fisherkit as fk
from data import Array, make_spectral_embeddings
from harness import Row, measure, measure_peak_memory

MAX_PLOT_BYTES = 200e6


def render_plot(plot: Callable[..., Axes], X: Array, y: Array) -> str:
    """Return the legend's text."""
    canvas = FigureCanvasAgg(Figure())
    legend = plot(fk.Pairs(X, y), canvas.figure.subplots()).get_legend()
    canvas.draw()  # type: ignore[no-untyped-call]
    assert legend is not None
    return legend.get_texts()[0].get_text()


def bench_pair_plots(row_count: int = 25_000) -> Iterator[Row]:
    for column_count, spectrum in [(128, "FaceNet"), (384, "MiniLM")]:
        X, y = make_spectral_embeddings(row_count, column_count, spectrum, classes=10)
        eer, eer_seconds = measure(fk.pairwise_equal_error_rate, [(X, y)])
        for plot in (fk.plot.det, fk.plot.roc):
            render = partial(render_plot, plot, X, y)
            legend_text, seconds = measure(render, [()])
            if plot is fk.plot.det and legend_text != f"EER {eer.error:.3%}":
                raise AssertionError(f"the legend has {legend_text}, but the EER is {eer.error}")
            memory = measure_peak_memory(render)
            verdict = "" if memory <= MAX_PLOT_BYTES else " **missed**"
            yield Row(
                f"plot.{plot.__name__}(Pairs), {row_count:,} x {column_count} in 10 classes",
                seconds,
                {"its EER": eer_seconds},
                target=1 / 3,
                memory=memory,
                notes=[f"memory target {MAX_PLOT_BYTES / 1e6:.0f} MB{verdict}"],
            )
