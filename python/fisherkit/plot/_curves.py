"""ROC, precision-recall and cumulative match curves."""

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator, NullFormatter

from .._metrics.identification import Identification
from .._metrics.pairs import Pairs
from .._metrics.retrieval import Retrieval
from .._metrics.scores import Scores
from .._validation.arguments import validate_count
from ._axes import MAX_CURVE_POINTS, check_type, draw_curve, draw_marker, get_or_create_axes
from ._legend import CHANCE_LINE_ID, add_legend_entry, update_legend
from ._points import RocPoints, compute_roc_points, has_sampled_curve
from ._ticks import PercentFormatter, set_fitted_ticks

# The margins keep a curve along an edge of the unit square visible.
_UNIT_LIMITS = (-0.02, 1.02)

# Kept because a later call may switch the axes of these curves to a logarithmic FPR.
_roc_points: WeakKeyDictionary[Line2D, RocPoints] = WeakKeyDictionary()


def roc(
    scores: Scores | Pairs,
    ax: Axes | None = None,
    *,
    label: str | None = None,
    log_fpr: bool = False,
    **line_style: Any,
) -> Axes:
    """Plot the true positive rate against the false positive rate, with the AUC in the legend.

    The axes are square, and a gray line shows the performance of chance.

    Parameters
    ----------
    scores : Scores or Pairs
        The trials to plot. For a `Pairs` with over 65,536 positive pairs, the AUC is the area under
        the plotted points, and is marked as approximate.
    ax : matplotlib axes, optional
        The axes to draw on. The default is a new figure.
    label : str, optional
        The system's name in the legend, shown literally.
    log_fpr : bool, default False
        Whether to use a logarithmic axis for the false positive rate. Each curve then starts at the
        rate of a single false positive.
    **line_style
        Keyword arguments for ``ax.plot``.

    Returns
    -------
    matplotlib axes
        The axes that were drawn on.

    Raises
    ------
    TypeError
        If ``scores`` is not a `Scores` or a `Pairs`.
    ValueError
        If a `Pairs` has no positive pair.

    Examples
    --------
    >>> ax = fk.plot.roc(fk.Scores(positives=[2, 3, 3, 5], negatives=[0, 1, 1, 3, 3]), label="A")
    >>> ax.get_legend().get_texts()[0].get_text()
    'A, AUC 0.8000'
    """
    check_type(scores, "roc_curve", "scores must be a fisherkit.Scores or Pairs")
    points = compute_roc_points(scores)
    if has_sampled_curve(scores):
        auc = f"about {_format_area(float(np.trapezoid(points.tpr, points.fpr)))}"
    else:
        auc = _format_area(scores.auc())
    ax = get_or_create_axes(ax)
    line = draw_curve(ax, points.fpr, points.tpr, line_style)
    _roc_points[line] = points
    _set_unit_square(ax)
    if log_fpr or ax.get_xscale() == "log":
        _set_log_fpr(ax)
    ax.set(xlabel="False positive rate", ylabel="True positive rate")
    if not any(other.get_gid() == CHANCE_LINE_ID for other in ax.lines):
        rates = np.geomspace(1e-12, 1, 300)  # the diagonal is curved on a logarithmic axis
        ax.plot(rates, rates, color="0.6", linewidth=0.8, linestyle="--", zorder=1.9)
        ax.lines[-1].set_gid(CHANCE_LINE_ID)
    add_legend_entry(line, label, f"AUC {auc}")
    update_legend(ax, ["lower right", "upper left"])
    return ax


def _format_area(area: float) -> str:
    return f"{area:.6f}" if 0.999 < area < 1 else f"{area:.4f}"


def _set_unit_square(ax: Axes) -> None:
    ax.set(box_aspect=1, ylim=_UNIT_LIMITS)
    ax.yaxis.set_major_locator(_create_unit_locator())
    if ax.get_xscale() == "linear":
        ax.set(xlim=_UNIT_LIMITS, aspect="equal")
        ax.xaxis.set_major_locator(_create_unit_locator())


def _create_unit_locator() -> MaxNLocator:
    """Return ticks at multiples of 0.2, whatever the length of the axis."""
    return MaxNLocator(6, steps=[1, 2, 5, 10])


def _set_log_fpr(ax: Axes) -> None:
    min_fpr = 0.1
    for line in ax.lines:
        if (points := _roc_points.get(line)) is not None:
            visible = points.clip_to_resolution(clip_fnr=False)
            line.set_data(visible.fpr, visible.tpr)
            min_fpr = min(min_fpr, 0.7 * points.fpr_resolution)
    ax.set(aspect="auto", xlim=(min_fpr, 1))
    ax.set_xscale("log")
    ax.xaxis.set_minor_formatter(NullFormatter())


def precision_recall(
    scores: Scores, ax: Axes | None = None, *, label: str | None = None, **line_style: Any
) -> Axes:
    """Plot the precision against the recall, with the average precision (AP) in the legend.

    The curve is a step function whose area is the AP. Linear interpolation would overstate it.

    Parameters
    ----------
    scores : Scores
        The trials to plot.
    ax : matplotlib axes, optional
        The axes to draw on. The default is a new figure.
    label : str, optional
        The system's name in the legend, shown literally.
    **line_style
        Keyword arguments for ``ax.plot``.

    Returns
    -------
    matplotlib axes
        The axes that were drawn on.

    Raises
    ------
    TypeError
        If ``scores`` is not a `Scores`.

    Examples
    --------
    >>> ax = fk.plot.precision_recall(fk.Scores(positives=[1, 3], negatives=[0, 2]), label="A")
    >>> ax.get_legend().get_texts()[0].get_text()
    'A, AP 0.8333'
    """
    check_type(scores, "precision_recall_curve", "scores must be a fisherkit.Scores")
    curve = scores.precision_recall_curve(MAX_CURVE_POINTS)
    # Each precision holds from the previous recall, so the first one holds from 0.
    recall, precision = np.r_[0, curve.recall], np.r_[curve.precision[0], curve.precision]
    ax = get_or_create_axes(ax)
    if "ds" not in line_style:  # an alias of drawstyle
        line_style.setdefault("drawstyle", "steps-pre")
    line = draw_curve(ax, recall, precision, line_style)
    _set_unit_square(ax)
    ax.set(xlabel="Recall", ylabel="Precision")
    add_legend_entry(line, label, f"AP {_format_area(scores.average_precision())}")
    update_legend(ax, ["lower left", "upper right"])
    return ax


def cmc(
    identification: Identification | Retrieval,
    ax: Axes | None = None,
    *,
    label: str | None = None,
    max_rank: int | None = None,
    log_rank: bool = True,
    **line_style: Any,
) -> Axes:
    """Plot the cumulative match curve: the fraction of probes that have a match by each rank.

    A dot marks the rank-1 rate.

    Parameters
    ----------
    identification : Identification or Retrieval
        The results to plot.
    ax : matplotlib axes, optional
        The axes to draw on. The default is a new figure.
    label : str, optional
        The system's name in the legend, shown literally.
    max_rank : int, optional
        The last rank to show. The default is the number of identities in the gallery or, for a
        `Retrieval`, the number of gallery samples that a probe is compared with.
    log_rank : bool, default True
        Whether to use a logarithmic axis for the rank.
    **line_style
        Keyword arguments for ``ax.plot``.

    Returns
    -------
    matplotlib axes
        The axes that were drawn on.

    Raises
    ------
    TypeError
        If ``identification`` is not an `Identification` or a `Retrieval`.
    ValueError
        If ``max_rank`` is below 1.

    Examples
    --------
    >>> found = fk.Identification([(1, 0), (0, 1)], ["a", "b"], [(4, 3), (4, 3)], ["a", "b"])
    >>> fk.plot.cmc(found).lines[0].get_ydata()
    array([0.5, 1. ])
    """
    message = "identification must be a fisherkit.Identification or Retrieval"
    check_type(identification, "rank_rate", message)
    if isinstance(identification, Retrieval):
        last_rank, rate_name = identification._max_rank, "Matching rate"
    else:
        last_rank, rate_name = identification.identities, "Identification rate"
    if max_rank is not None:
        last_rank = min(last_rank, validate_count(max_rank, "max_rank", 1))
    if last_rank > MAX_CURVE_POINTS:
        ranks = np.unique(np.geomspace(1, last_rank, MAX_CURVE_POINTS).round().astype(int))
    else:
        ranks = np.arange(1, last_rank + 1)
    rates = identification.rank_rate(ranks)

    ax = get_or_create_axes(ax)
    line = draw_curve(ax, ranks, rates, line_style)
    draw_marker(ax, line, 1, rates[0])
    ax.autoscale()
    (low, high), (_, max_plotted_rank) = ax.get_ylim(), ax.dataLim.intervalx
    ax.set_ylim(max(low, 0), min(high, 1 + (1 - low) / 50))
    rank_formatter = EngFormatter(sep="", usetex=False)
    if log_rank and max_plotted_rank > 1:
        ax.set_xscale("log")
        set_fitted_ticks(ax.xaxis, rank_formatter)
    else:
        ax.set_xscale("linear")
        ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
        ax.xaxis.set_major_formatter(rank_formatter)
    ax.yaxis.set_major_formatter(PercentFormatter())
    ax.set(xlabel="Rank", ylabel=rate_name)
    add_legend_entry(line, label)
    update_legend(ax, ["lower right", "upper left"])
    return ax
