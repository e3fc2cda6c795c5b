"""Legends that show names literally and do not cover the data."""

import math
from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary

from matplotlib import rcParams
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties
from matplotlib.legend import Legend
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.transforms import Bbox, ScaledTranslation
from matplotlib.typing import LegendLocType

from .._metrics.formatting import escape_control_characters

CHANCE_LINE_ID = "chance"  # the legend may cover the line with this gid

_ANCHORS: dict[LegendLocType, Any] = {
    "upper right": "NE",
    "upper left": "NW",
    "upper center": "N",
    "lower right": "SE",
    "lower left": "SW",
}
# A legend beside the axes must leave them this fraction of their width. Otherwise it goes below.
_MIN_REMAINING_WIDTH = 0.55
_MIN_FIGURE_MARGIN = 0.01  # as a fraction of the figure's height
_LATEX_ESCAPES = str.maketrans(
    {character: "\\" + character for character in "#$%&{}"}
    | {
        "\\": r"\textbackslash{}",
        "_": r"\textunderscore{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        '"': r"\texttt{\char34}",
        "`": r"\textasciigrave{}",
        "-": "-{}",  # prevents the ligatures for dashes
    }
)

_entry_texts: WeakKeyDictionary[Artist, str] = WeakKeyDictionary()
# The position of axes before they were shrunk to make room for a legend.
_full_positions: WeakKeyDictionary[Axes, Bbox] = WeakKeyDictionary()


def add_legend_entry(artist: Artist, label: str | None, metric: str | None = None) -> None:
    """Name an artist for `update_legend`. ``metric`` follows the name in the legend."""
    parts = [] if metric is None else [metric]
    if label is not None:
        artist.set_label(name := escape_control_characters(label))
        parts.insert(0, name)
    if parts:
        _entry_texts[artist] = ", ".join(parts)


def update_legend(ax: Axes, locations: Sequence[LegendLocType]) -> None:
    """Draw the legend at the first of ``locations`` that covers no data, or outside the axes."""
    own_handles = [child for child in ax.get_children() if child in _entry_texts]
    if not own_handles:
        return
    user_handles = [item for item in ax.get_legend_handles_labels()[0] if item not in _entry_texts]
    handles = user_handles + own_handles
    if (full_position := _full_positions.pop(ax, None)) is not None:
        _move_axes(ax, full_position)
    legend = _create_legend(ax, handles)
    size = legend.get_window_extent().frozen()
    if location := _find_free_location(ax, size, locations):
        legend.set_loc(location)
    else:
        legend = _create_outside_legend(ax, handles, size)
    if rcParams["text.usetex"]:
        for text, handle in zip(legend.get_texts(), handles, strict=True):
            if handle not in _entry_texts:
                text.set_usetex(True)
            elif text.get_text().isascii():  # LaTeX rejects most other characters
                text.set(text=text.get_text().translate(_LATEX_ESCAPES), usetex=True)


def _get_font_size(size: Any) -> float:
    return FontProperties(size=size).get_size_in_points()


def _create_legend(ax: Axes, handles: list[Artist], **options: Any) -> Legend:
    """Create a legend that does not use LaTeX, so that it can be measured quickly."""
    if rcParams["legend.fontsize"] == "medium":  # the default is too large for one column
        options["fontsize"] = "small"
    options = {"loc": "upper right", "labelspacing": 0.3, "handletextpad": 0.5, **options}
    # matplotlib hides labels that start with "_", so the texts are set afterwards.
    legend = ax.legend(handles, ["label"] * len(handles), **options)
    for text, handle in zip(legend.get_texts(), handles, strict=True):
        text.set(text=_entry_texts.get(handle, handle.get_label()), usetex=False)
        # A user's LaTeX may be invalid as mathtext.
        if handle in _entry_texts or rcParams["text.usetex"]:
            text.set_parse_math(False)
    return legend


def _find_free_location(
    ax: Axes, size: Bbox, locations: Sequence[LegendLocType]
) -> LegendLocType | None:
    ax.apply_aspect()
    margin = 8 * ax.figure.dpi / 72  # the legend's distance from the frame, and from the data
    box = Bbox.from_bounds(0, 0, size.width + 2 * margin, size.height + margin)
    if box.width > ax.bbox.width or box.height > ax.bbox.height:
        return None
    ax.autoscale_view()
    artists: list[Line2D | Patch] = [*ax.lines, *ax.patches]
    paths = [
        artist.get_transform().transform_path(artist.get_path())
        for artist in artists
        if artist.get_gid() != CHANCE_LINE_ID
    ]
    for location in locations:
        placed = box.anchored(_ANCHORS[location], ax.bbox)
        if not any(path.intersects_bbox(placed, filled=False) for path in paths):
            return location
    return None


def _create_outside_legend(ax: Axes, handles: list[Artist], size: Bbox) -> Legend:
    """``size`` is that of the legend in one column, in pixels."""
    figure = ax.get_figure(root=True)
    assert figure is not None
    available = ax.get_position(original=True).transformed(ax.figure.transSubfigure)
    if (spec := ax.get_subplotspec()) is not None:  # independent of any layout that has run
        available = spec.get_position(figure).transformed(ax.figure.transSubfigure)
    column_count = math.ceil(size.height / available.height)
    is_beside = column_count * size.width <= (1 - _MIN_REMAINING_WIDTH) * available.width
    if is_beside:
        placement: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1.02, 1)}
    else:
        column_count = max(1, int(1.2 * available.width / size.width))
        label_points = _get_font_size(rcParams["xtick.labelsize"]) + float(
            ax.xaxis.label.get_fontsize()
        )
        offset = ScaledTranslation(0, -(label_points + 14) / 72, figure.dpi_scale_trans)
        placement = {
            "loc": "upper center",
            "bbox_to_anchor": (0.5, 0),
            "bbox_transform": ax.transAxes + offset,
        }
    legend = _create_legend(
        ax,
        handles,
        ncols=column_count,
        frameon=False,
        borderaxespad=0,
        columnspacing=1,
        **placement,
    )
    # Axes of fixed aspect must touch that side of their box, or the layout's margin is too small.
    ax.set_anchor("E" if is_beside else "S")
    if figure.get_layout_engine() is None:  # nothing else would keep the legend in the figure
        position = _full_positions[ax] = ax.get_position(original=True)
        extent = legend.get_window_extent().transformed(ax.figure.transSubfigure.inverted())
        left, bottom, right, top = position.extents
        if is_beside:
            right = max(right - extent.width, (left + right) / 2)
        else:
            shift = max(extent.height, _MIN_FIGURE_MARGIN - extent.y0)
            bottom = min(bottom + shift, (bottom + 3 * top) / 4)
        _move_axes(ax, Bbox.from_extents(left, bottom, right, top))
    return legend


def _move_axes(ax: Axes, position: Bbox) -> None:
    is_in_layout = ax.get_in_layout()
    ax.set_position(position)  # excludes the axes from a later tight_layout
    ax.set_in_layout(is_in_layout)
