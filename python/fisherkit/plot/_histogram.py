"""Histograms of the scores of both classes."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import is_color_like
from matplotlib.typing import ColorType
from numpy.typing import ArrayLike

from .._metrics.scores import Scores
from .._validation.arguments import validate_count
from .._validation.arrays import Array, validate_vector
from ._axes import check_type, get_or_create_axes
from ._legend import add_legend_entry, update_legend

_MAX_BINS = 100_000
# Larger scores are sentinels, such as the lowest float32.
_MAX_MAGNITUDE = 1e38
# A score is an outlier if it is this many times their width beyond the central 90% of both classes.
# For one normal distribution, that is 11.5 standard deviations from the mean.
_OUTLIER_DISTANCE = 3


def histogram(
    scores: Scores,
    ax: Axes | None = None,
    *,
    label: str | None = None,
    bins: int | ArrayLike = 80,
    colors: Sequence[ColorType] | None = None,
    log: bool = False,
) -> Axes:
    """Plot the score densities of the negative and the positive trials.

    The legend gives the number of scores that are outside the range of the bins, if any are.

    Parameters
    ----------
    scores : Scores
        The trials to plot, with their weights.
    ax : matplotlib axes, optional
        The axes to draw on. The default is a new figure.
    label : str, optional
        The system's name in the legend, shown literally.
    bins : int or array_like, default 80
        The number of bins, up to 100,000. They span the scores except for far outliers, which are
        counted in the outermost bins. Integer scores may get fewer bins, of integer width.

        Alternatively, the increasing bin edges. As in `numpy.histogram`, each bin includes its left
        edge, and the last one also its right edge. Scores outside the edges are not drawn, but
        count in the total, so that a density does not depend on the range.
    colors : pair of matplotlib colors, optional
        The colors of the negatives and of the positives. The default is the next two of the cycle.
    log : bool, default False
        Whether to use a logarithmic axis for the density, which shows the tails.

    Returns
    -------
    matplotlib axes
        The axes that were drawn on.

    Raises
    ------
    TypeError
        If ``scores`` is not a `Scores`.
    ValueError
        If ``bins`` is out of range or not increasing, or ``colors`` is not two colors.

    Examples
    --------
    >>> scores = fk.Scores(positives=[0.6, 0.7, 0.8, 50], negatives=[0.1, 0.2, 0.3])
    >>> ax = fk.plot.histogram(scores, bins=[0, 0.5, 1], colors=["gray", "C3"])
    >>> [text.get_text() for text in ax.get_legend().get_texts()]
    ['negatives', 'positives, 1 out of range']
    """
    check_type(scores, "positives", "scores must be a fisherkit.Scores")
    styles = _validate_colors(colors)
    classes = {"negatives": scores.negatives, "positives": scores.positives}
    has_edges = np.ndim(bins) > 0
    if has_edges:
        edges = _validate_edges(bins)
    else:
        edges = _compute_edges(list(classes.values()), validate_count(bins, "bins", 1, _MAX_BINS))
    fractions = _compute_bin_fractions(scores, edges, include_outside=not has_edges)

    ax = get_or_create_axes(ax)
    if log:
        ax.set_yscale("log")
    for (name, values), class_fractions, style in zip(
        classes.items(), fractions, styles, strict=True
    ):
        patch = ax.stairs(class_fractions / np.diff(edges), edges, fill=True, alpha=0.5, **style)
        outside_count = len(values) - len(_select_range(values, edges[0], edges[-1]))
        add_legend_entry(
            patch,
            name if label is None else f"{label}: {name}",
            f"{outside_count:,} out of range" if outside_count else None,
        )
    ax.set(xlabel="Distance" if scores.distances else "Score", ylabel="Density")
    update_legend(ax, ["upper right", "upper left", "upper center"])
    return ax


def _validate_colors(colors: Any) -> list[dict[str, Any]]:
    """Return the keyword arguments of each class."""
    if colors is None:
        return [{}, {}]
    pair = [] if isinstance(colors, str) or not np.iterable(colors) else list(colors)
    if len(pair) != 2 or not all(map(is_color_like, pair)):
        raise ValueError(
            f"colors must be two matplotlib colors, for the negatives and the positives, "
            f"not {colors!r}"
        )
    return [{"color": color} for color in pair]


def _validate_edges(bins: Any) -> Array:
    edges = validate_vector(bins, "bins")
    if not 2 <= len(edges) <= _MAX_BINS + 1:
        raise ValueError(f"bins must have 2 to {_MAX_BINS + 1:,} edges, not {len(edges):,}")
    edges = edges.astype(np.float64)
    is_valid = np.isfinite(edges) & np.r_[True, edges[1:] > edges[:-1]]
    if not is_valid.all():
        index = is_valid.argmin()
        raise ValueError(
            f"bins must be finite and increasing, but has {edges[index]} at index {index}"
        )
    return edges


def _select_range(ascending: Array, low: float, high: float) -> Array:
    """Return the values in ``[low, high]``."""
    # Unlike searchsorted, bisect does not convert a whole float32 array to float64.
    return ascending[
        bisect_left(ascending, low, key=float) : bisect_right(ascending, high, key=float)
    ]


def _remove_outliers(classes: list[Array]) -> list[Array]:
    classes = [_select_range(values, -_MAX_MAGNITUDE, _MAX_MAGNITUDE) for values in classes]
    central_scores = []
    for values in filter(len, classes):
        trim_count = max(len(values) // 20, int(len(values) > 2))
        central_scores += [float(values[trim_count]), float(values[-1 - trim_count])]
    low, high = min(central_scores, default=0), max(central_scores, default=0)
    distance = _OUTLIER_DISTANCE * (high - low) or np.inf
    return [_select_range(values, low - distance, high + distance) for values in classes]


def _compute_edges(classes: list[Array], bin_count: int) -> Array:
    parts = []
    for values in _remove_outliers(classes):
        parts += [values[:: 1 + len(values) // 1000], values[-1:]]
    sample = np.concatenate(parts, dtype=np.float64)
    low, high = (sample.min(), sample.max()) if sample.size else (0.0, 0.0)
    min_bin_width = 1e-12 * max(abs(low), abs(high), 1e-200)
    if (sample % 1 == 0).all() and min_bin_width < 1:
        # An integer width gives every bin the same number of possible values.
        bin_width = np.ceil((high - low + 1) / bin_count)
        return np.arange(low - 0.5, high + bin_width, bin_width)
    return np.linspace(low, max(high, low + bin_count * min_bin_width), bin_count + 1)


def _compute_bin_fractions(scores: Scores, edges: Array, *, include_outside: bool) -> Array:
    """Return the weight fraction in each bin, as one row for negatives and one for positives."""
    # A threshold accepts the scores at or above it, or the distances at or below it.
    if scores.distances:
        thresholds = np.r_[np.nextafter(edges[:-1], -np.inf), edges[-1]]
    else:
        thresholds = np.r_[edges[:-1], np.nextafter(edges[-1], np.inf)]
    points = scores.at_threshold(thresholds)
    accepted = np.array([points.fpr, points.tpr])
    if include_outside:
        accepted[:, [0, -1]] = (0, 1) if scores.distances else (1, 0)
    return np.abs(np.diff(accepted))
