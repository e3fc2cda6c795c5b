"""The detection error tradeoff (DET) plot."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FixedLocator
from scipy.special import ndtr

from .._metrics.formatting import format_metric
from .._metrics.operating_points import EerMethod, check_eer_method
from .._metrics.pairs import Pairs
from .._metrics.scores import Scores
from ._axes import check_type, draw_curve, draw_marker, get_curves, get_or_create_axes
from ._legend import add_legend_entry, update_legend
from ._points import RocPoints, compute_probit, compute_roc_points
from ._ticks import PercentFormatter, set_fitted_ticks

# The axes of an accurate system end at an FPR of 50%. Sampling its curve only a little beyond that
# lets the scanner skip almost half of the pairs.
_SAMPLED_MAX_FPR = 0.52
_SAMPLED_MAX_EER = 0.25


def det(
    scores: Scores | Pairs,
    ax: Axes | None = None,
    *,
    label: str | None = None,
    loglog: bool = False,
    method: EerMethod = "threshold",
    **line_style: Any,
) -> Axes:
    """Plot the miss rate against the false alarm rate, with the EER in the legend.

    The curve ends at the rate of a single error on each axis. A dot marks where it crosses the line
    on which the two rates are equal, unless it ends before that.

    Parameters
    ----------
    scores : Scores or Pairs
        The trials to plot.
    ax : matplotlib axes, optional
        The axes to draw on. The default is a new figure.
    label : str, optional
        The system's name in the legend, shown literally.
    loglog : bool, default False
        Whether to use logarithmic axes instead of normal deviates (probit axes). Systems that are
        added to logarithmic axes later also use them.
    method : str, default "threshold"
        The definition of the EER in the legend, as for `Scores.equal_error_rate`. The legend names
        any method other than the default.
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
        If ``method`` is unknown, or a `Pairs` has no positive pair.

    Examples
    --------
    >>> ax = fk.plot.det(fk.Scores(positives=[2, 4, 5, 6], negatives=[0, 1, 1, 3]), label="A")
    >>> ax.get_legend().get_texts()[0].get_text()
    'A, EER 25.000%'
    """
    check_type(scores, "roc_curve", "scores must be a fisherkit.Scores or Pairs")
    check_eer_method(method)
    ax = add_det_curve(ax, scores, label, method, loglog=loglog, **line_style)
    update_det_legend(ax)
    return ax


def add_det_curve(
    ax: Axes | None,
    scores: Scores | Pairs,
    label: str | None,
    method: EerMethod,
    *,
    loglog: bool = False,
    **line_style: Any,
) -> Axes:
    """Draw a curve and its marker. `update_det_legend` then lists it."""
    eer = scores.equal_error_rate(method).error
    points = compute_roc_points(scores, _SAMPLED_MAX_FPR if eer < _SAMPLED_MAX_EER else 1)
    ax = get_or_create_axes(ax)
    _set_up_axes(ax, [points], loglog)
    visible = points.clip_to_resolution(clip_fnr=True)
    line = draw_curve(ax, visible.fpr, 1 - visible.tpr, line_style)
    equal_error = points.find_equal_error()
    if equal_error + np.finfo(float).eps >= max(points.fpr_resolution, points.fnr_resolution):
        draw_marker(ax, line, equal_error, equal_error)
    suffix = "" if method == "threshold" else f" ({method})"
    add_legend_entry(line, label, f"EER {format_metric('eer', eer)}{suffix}")
    return ax


def add_unnamed_det_curves(ax: Axes, trial_sets: list[Scores], label: str) -> None:
    """Draw many curves as one thin line with gaps, which has a single legend entry."""
    curves = [compute_roc_points(scores) for scores in trial_sets]
    _set_up_axes(ax, curves, loglog=False)
    visible = [points.clip_to_resolution(clip_fnr=True) for points in curves]
    fpr = np.concatenate([np.r_[points.fpr, np.nan] for points in visible])
    fnr = np.concatenate([np.r_[1 - points.tpr, np.nan] for points in visible])
    add_legend_entry(draw_curve(ax, fpr, fnr, {"linewidth": 0.5, "alpha": 0.6}), label)


def update_det_legend(ax: Axes) -> None:
    update_legend(ax, ["upper right", "lower left"])


def _set_up_axes(ax: Axes, curves: list[RocPoints], loglog: bool) -> None:
    """Set the scales and the ticks, and extend the limits to include ``curves``."""
    limits = [_compute_limits(points) for points in curves]
    if get_curves(ax):
        loglog = loglog or ax.get_xscale() == "log"
        limits.append([ax.get_xlim(), ax.get_ylim()])
    for set_scale, axis in [(ax.set_xscale, ax.xaxis), (ax.set_yscale, ax.yaxis)]:
        if loglog:
            set_scale("log")
        else:
            set_scale("function", functions=(compute_probit, ndtr))
            axis.set_minor_locator(FixedLocator([10.0**-n for n in range(2, 15)]))
        set_fitted_ticks(axis, PercentFormatter())
    xlim, ylim = zip(np.min(limits, axis=(0, 2)), np.max(limits, axis=(0, 2)), strict=True)
    ax.set(xlim=xlim, ylim=ylim, xlabel="False alarm rate", ylabel="Miss rate")


def _compute_limits(points: RocPoints) -> list[tuple[float, float]]:
    """Return x and y limits that include the EER and the lowest measurable FPR."""

    def compute_fnr(fpr: float) -> float:
        return 1 - float(np.interp(fpr, points.fpr, points.tpr))

    equal_error = points.find_equal_error()
    max_rate = 0.5 if equal_error < 0.3 else max(0.95, min((1 + equal_error) / 2, 0.999))
    min_fpr = min(points.fpr_resolution, 0.05)
    min_fnr = min(max(points.fnr_resolution, compute_fnr(max_rate)), 0.05)
    max_fnr = min((1 + 4 * compute_fnr(0.99 * points.fpr_resolution)) / 5, 0.99)
    return [(0.7 * min_fpr, max_rate), (0.7 * min_fnr, max(max_rate, max_fnr))]
