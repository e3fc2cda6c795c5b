"""The steps that all plots share: checking the argument, creating axes, and drawing a curve."""

from typing import Any
from weakref import WeakSet

from matplotlib.axes import Axes
from matplotlib.colors import same_color
from matplotlib.lines import Line2D
from matplotlib.typing import LineStyleType

from .._validation.arrays import Array

# Exceeds the number of pixels along a curve.
MAX_CURVE_POINTS = 4000
_LINE_STYLES: tuple[LineStyleType, ...] = ("-", "--", ":", "-.")
_STYLE_KEYWORDS = frozenset({"color", "c", "linestyle", "ls", "dashes"})

_curves: WeakSet[Line2D] = WeakSet()


def check_type(value: object, member: str, message: str) -> None:
    if not hasattr(type(value), member):
        raise TypeError(f"{message}, not {type(value).__name__}")


def get_or_create_axes(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot  # selects a backend, which is unnecessary if ax is given

    return pyplot.subplots(layout="constrained")[1]


def get_curves(ax: Axes) -> list[Line2D]:
    """Return the lines that `draw_curve` has added to ``ax``."""
    return [line for line in ax.lines if line in _curves]


def draw_curve(ax: Axes, x: Array, y: Array, line_style: dict[str, Any]) -> Line2D:
    """Draw a line. When the color cycle repeats, the line gets another dash pattern."""
    (line,) = ax.plot(x, y, **line_style)
    if _STYLE_KEYWORDS.isdisjoint(line_style):
        used_styles = [
            curve.get_linestyle()
            for curve in get_curves(ax)
            if same_color(curve.get_color(), line.get_color())
        ]
        if line.get_linestyle() in used_styles:
            line.set_linestyle(min(_LINE_STYLES, key=used_styles.count))
    _curves.add(line)
    ax.grid(True, alpha=0.3)
    return line


def draw_marker(ax: Axes, curve: Line2D, x: float, y: float) -> None:
    ax.plot(
        x,
        y,
        marker="o",
        linestyle="none",
        markersize=0.8 * curve.get_markersize(),
        color=curve.get_color(),
        alpha=curve.get_alpha(),
        zorder=curve.get_zorder(),
    )
