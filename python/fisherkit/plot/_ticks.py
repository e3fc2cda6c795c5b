"""Tick marks that adapt to the length of the axis, so that horizontal labels never overlap."""

import math
from collections.abc import Sequence
from typing import Any, cast, override

import numpy as np
from matplotlib.axis import Axis
from matplotlib.text import Text
from matplotlib.ticker import Formatter, Locator, NullFormatter

# In em. The widths are those of matplotlib's default font, which is wider than most others.
_CHARACTER_WIDTHS = {".": 0.32, "%": 0.95, "\\": 0.0}
_DIGIT_WIDTH = 0.64
_HORIZONTAL_GAP = 0.6
_VERTICAL_SPACING = 1.6


def _get_tick_label(axis: Axis) -> Text:
    return axis.get_major_ticks(1)[0].label1


def _get_pixels_per_em(axis: Axis) -> float:
    return float(_get_tick_label(axis).get_fontsize()) * axis.axes.figure.dpi / 72


class PercentFormatter(Formatter):
    """Formats each rate with only the digits that it needs."""

    @override
    def __call__(self, x: float, pos: int | None = None) -> str:
        # In LaTeX, an unescaped % starts a comment.
        is_latex = _get_tick_label(cast(Axis, self.axis)).get_usetex()
        return f"{100 * x:.13f}".rstrip("0").rstrip(".") + (r"\%" if is_latex else "%")


class _FittedLocator(Locator):
    """Labels every n-th power of 10, then each further group of ticks whose labels all fit."""

    max_exponent = 18
    # matplotlib requests the ticks many times per drawing.
    _cache: tuple[object, list[float]] = (None, [])

    def get_optional_groups(self, low: float, high: float) -> Sequence[Sequence[float]]:
        raise NotImplementedError

    @override
    def __call__(self) -> Any:
        axis = cast(Axis, self.axis)
        key = (*axis.get_view_interval(), *axis.axes.bbox.size, _get_pixels_per_em(axis))
        if key != self._cache[0]:
            self._cache = key, self._select_ticks(axis)
        return np.array(self._cache[1])

    def _select_ticks(self, axis: Axis) -> list[float]:
        low, high = sorted(axis.get_view_interval())

        def select_visible(ticks: Sequence[float]) -> list[float]:
            return [tick for tick in ticks if low <= tick <= high]

        anchor = -2 if low < 0.01 else 0  # the rate 1%, or rank 1, is labeled for every n
        exponents = range(-15, self.max_exponent + 1)
        for stride in range(1, len(exponents)):
            ticks = select_visible([10.0**n for n in exponents if (n - anchor) % stride == 0])
            if _can_fit_labels(axis, ticks):
                break
        for group in filter(None, map(select_visible, self.get_optional_groups(low, high))):
            if _can_fit_labels(axis, extended := sorted({*ticks, *group})):
                ticks = extended
        return ticks


class _ProbitLocator(_FittedLocator):
    max_exponent = -2

    @override
    def get_optional_groups(self, low: float, high: float) -> Sequence[Sequence[float]]:
        groups = [[0.2], [0.5], [0.05], [0.8], [0.99], [0.95], [0.999], [0.02, 0.1, 0.9]]
        groups += [[10.0**-n] for n in range(3, 16)]
        return [*groups, [0.002, 0.005]] if low > 5e-4 else groups


class _LogLocator(_FittedLocator):
    @override
    def get_optional_groups(self, low: float, high: float) -> Sequence[Sequence[float]]:
        if high > 1000 * low:
            return []
        exponents = range(math.floor(math.log10(low)), math.ceil(math.log10(high)))
        return [[multiple * 10.0**n for n in exponents for multiple in (2, 5)]]


def _can_fit_labels(axis: Axis, ticks: list[float]) -> bool:
    if len(ticks) < 2:
        return True
    is_horizontal = axis is axis.axes.xaxis
    low, high, *positions = axis.get_transform().transform([*axis.get_view_interval(), *ticks])
    pixel_count = axis.axes.bbox.width if is_horizontal else axis.axes.bbox.height
    distances = np.abs(np.diff(positions) / (high - low)) * pixel_count / _get_pixels_per_em(axis)
    if not is_horizontal:
        return bool(distances.min() >= _VERTICAL_SPACING)
    labels = map(axis.get_major_formatter(), ticks)
    widths = np.array([sum(_CHARACTER_WIDTHS.get(c, _DIGIT_WIDTH) for c in s) for s in labels])
    return bool((distances >= (widths[:-1] + widths[1:]) / 2 + _HORIZONTAL_GAP).all())


def set_fitted_ticks(axis: Axis, formatter: Formatter) -> None:
    """Set the ticks of a logarithmic or a probit axis."""
    axis.set_major_locator(_LogLocator() if axis.get_scale() == "log" else _ProbitLocator())
    axis.set_major_formatter(formatter)
    axis.set_minor_formatter(NullFormatter())
