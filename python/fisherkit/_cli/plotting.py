"""Saves the DET plot of ``fisherkit evaluate``. It requires the ``plot`` extra."""

import math
from collections.abc import Mapping
from pathlib import PurePath

from .._extras import require_extra
from .._metrics.formatting import escape_control_characters
from .._metrics.operating_points import EerMethod
from .._metrics.scores import Scores

with require_extra("plot"):
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from ..plot._det import add_det_curve, add_unnamed_det_curves, update_det_legend

type NamedScores = list[tuple[str, Scores]]

# More conditions cannot be told apart by color and dash pattern, so they share one legend entry.
_MAX_NAMED_CONDITIONS = 30
_PANEL_INCHES = (6.4, 4.8)


def save_det_plot(
    systems: Mapping[str | None, Scores],
    conditions: Mapping[str | None, NamedScores],
    method: EerMethod,
    path: str,
) -> None:
    """Save the systems in one panel or, if they have conditions, each system in its own panel."""
    panel_count = len(systems) if any(conditions.values()) else 1
    column_count = math.ceil(math.sqrt(panel_count))
    row_count = math.ceil(panel_count / column_count)
    width, height = _PANEL_INCHES
    figure = Figure((width * column_count, height * row_count), layout="constrained")
    panels = [figure.add_subplot(row_count, column_count, i + 1) for i in range(panel_count)]
    if any(conditions.values()):
        for ax, (name, pooled) in zip(panels, systems.items(), strict=True):
            _draw_conditions(ax, pooled, conditions[name], method)
            if name is not None:
                ax.set_title(escape_control_characters(name), parse_math=False, usetex=False)
        _share_limits(panels)
    else:
        for name, scores in systems.items():
            add_det_curve(panels[0], scores, name, method)
    for ax in panels:
        update_det_legend(ax)
    figure.savefig(path, dpi=150, format=None if PurePath(path).suffix else "png")


def _draw_conditions(ax: Axes, pooled: Scores, conditions: NamedScores, method: EerMethod) -> None:
    add_det_curve(ax, pooled, "pooled", method, color="black", linewidth=2, zorder=2.1)
    if len(conditions) > _MAX_NAMED_CONDITIONS:
        label = f"{len(conditions):,} conditions"
        add_unnamed_det_curves(ax, [scores for _, scores in conditions], label)
        return
    for name, scores in conditions:
        add_det_curve(ax, scores, name, method)


def _share_limits(panels: list[Axes]) -> None:
    x_mins, x_maxes, y_mins, y_maxes = zip(*(ax.axis() for ax in panels), strict=True)
    for ax in panels:
        ax.axis((min(x_mins), max(x_maxes), min(y_mins), max(y_maxes)))
