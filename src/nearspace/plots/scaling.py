"""Power laws, their local slopes, and values with error bars."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from numpy.typing import ArrayLike

_LINE = "#1f5f9e"
_ANSWER = "#c2571a"
_RANGE = "#8a8f98"


def new_axes(rows: int = 1) -> list[Axes]:
    """Open a pyplot figure of stacked axes that share their horizontal axis."""
    from matplotlib import pyplot

    figure = pyplot.figure(figsize=(6.4, 2.0 + 2.0 * rows), layout="constrained")
    figure.subplots(rows, 1, sharex=True)
    return figure.axes


def draw_curve(
    ax: Axes,
    scales: ArrayLike,
    values: ArrayLike,
    *,
    label: str,
    fitted: tuple[float, float] | None = None,
) -> None:
    """Draw a quantity against scale on log-log axes, shading the `fitted` range of scales."""
    ax.plot(scales, values, marker=".", color=_LINE)
    ax.set(xscale="log", yscale="log", xlabel="scale", ylabel=label)
    _shade_range(ax, fitted)


def draw_slopes(
    ax: Axes,
    scales: ArrayLike,
    slopes: ArrayLike,
    *,
    value: float | None = None,
    interval: tuple[float, float] | None = None,
    fitted: tuple[float, float] | None = None,
) -> None:
    """Draw local dimension against scale, with the estimate, its interval and its range."""
    ax.plot(scales, slopes, marker=".", color=_LINE, label="at each scale")
    ax.set(xscale="log", xlabel="scale", ylabel="dimension")
    if value is not None and np.isfinite(value):
        ax.axhline(value, color=_ANSWER, label="estimate")
    if interval is not None and np.isfinite(interval).all():
        ax.axhspan(*interval, color=_ANSWER, alpha=0.2, linewidth=0, label="95% interval")
    _shade_range(ax, fitted)
    ax.set_ylim(0, 1.1 * ax.get_ylim()[1])
    ax.legend(frameon=False, fontsize="small")


def draw_series(
    ax: Axes, x: ArrayLike, values: ArrayLike, intervals: ArrayLike, *, labels: tuple[str, str]
) -> None:
    """Draw values against x, each with a bar from its row of the (n, 2) `intervals`."""
    ends = np.asarray(intervals, dtype=np.float64).reshape(-1, 2)
    low, high = np.where(np.isfinite(ends), ends, np.nan).T
    ax.vlines(x, low, high, color=_LINE, alpha=0.5)
    ax.plot(x, values, marker="o", markersize=4, color=_LINE)
    ax.set(xlabel=labels[0], ylabel=labels[1])


def _shade_range(ax: Axes, fitted: tuple[float, float] | None) -> None:
    if fitted is not None and np.isfinite(fitted).all():
        ax.axvspan(*fitted, color=_RANGE, alpha=0.15, linewidth=0, label="range used")
