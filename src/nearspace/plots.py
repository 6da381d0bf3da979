"""Drawing functions of arrays: charts on Matplotlib axes, and images that a page can carry."""

from __future__ import annotations

import base64
import io
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from numpy.typing import ArrayLike, NDArray

_Range = tuple[float, float]

_BLUE, _ORANGE, _GRAY = "#1f5f9e", "#c2571a", "#8a8f98"
_BINS = 28
_NO_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))
_STYLE: Any = {
    "font.size": 9.5,
    "svg.fonttype": "path",  # looks the same wherever the page is opened
    "svg.hashsalt": "nearspace",  # the same chart gives the same bytes
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#b6bcc6",
    "axes.labelcolor": "#4a5361",
    "xtick.color": "#4a5361",
    "ytick.color": "#4a5361",
}


def new_axes(rows: int = 1) -> list[Axes]:
    """Open a pyplot figure of stacked axes that share their horizontal axis."""
    from matplotlib import pyplot

    figure = pyplot.figure(figsize=(6.4, 2.0 + 2.0 * rows), layout="constrained")
    figure.subplots(rows, 1, sharex=True)
    return figure.axes


def draw_curve(ax: Axes, scales: ArrayLike, values: ArrayLike, label: str, fitted: _Range) -> None:
    """Draw a quantity against scale on log-log axes, shading the `fitted` range of scales."""
    ax.set(xscale="log", yscale="log", ylabel=label)  # first, or an empty curve gets linear limits
    ax.plot(scales, values, marker=".", color=_BLUE)
    _shade_range(ax, fitted)


def draw_slopes(
    ax: Axes, scales: ArrayLike, slopes: ArrayLike, value: float, interval: _Range, fitted: _Range
) -> None:
    """Draw local dimension against scale, with the estimate, its interval and its range."""
    ax.plot(scales, slopes, marker=".", color=_BLUE, label="at each scale")
    ax.set(xscale="log", xlabel="scale", ylabel="dimension")
    if np.isfinite(value):
        ax.axhline(value, color=_ORANGE, label="estimate")
    if np.isfinite(interval).all():
        ax.axhspan(*interval, color=_ORANGE, alpha=0.2, linewidth=0, label="95% interval")
    _shade_range(ax, fitted)
    ax.set_ylim(0, 1.1 * ax.get_ylim()[1])
    ax.legend(frameon=False, fontsize="small")


def _shade_range(ax: Axes, fitted: _Range) -> None:
    if np.isfinite(fitted).all():
        ax.axvspan(*fitted, color=_GRAY, alpha=0.15, linewidth=0, label="range used")


def draw_series(
    ax: Axes | None, x: ArrayLike, values: ArrayLike, intervals: ArrayLike, labels: tuple[str, str]
) -> Axes:
    """Draw values against x with bars from the (n, 2) `intervals`, on `ax` or on a new figure."""
    ax = ax or new_axes()[0]
    ends = np.asarray(intervals, dtype=np.float64).reshape(-1, 2)
    low, high = np.where(np.isfinite(ends), ends, np.nan).T
    ax.vlines(x, low, high, color=_BLUE, alpha=0.5)
    ax.plot(x, values, marker="o", markersize=4, color=_BLUE)
    ax.set(xlabel=labels[0], ylabel=labels[1])
    return ax


def as_histograms(series: Mapping[str, NDArray[Any]], label: str) -> str:
    """A `data:` address of an SVG of two series. It opens no window and leaves pyplot alone."""
    from matplotlib import style
    from matplotlib.figure import Figure

    svg = io.BytesIO()
    with style.context(["default", _STYLE]):
        figure = Figure(figsize=(4.0, 2.3), layout="constrained")
        _draw_histograms(figure.subplots(), series, label)
        figure.savefig(svg, format="svg", transparent=True, metadata=_NO_METADATA)
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()


def _draw_histograms(ax: Axes, series: Mapping[str, NDArray[Any]], label: str) -> None:
    """Draw the shape of each named series on common bins, with its tallest bar at 1."""
    finite = {name: values[np.isfinite(values)] for name, values in series.items()}
    edges = _edges(np.concatenate(list(finite.values())))
    for (name, values), color in zip(finite.items(), (_BLUE, _ORANGE), strict=True):
        counts = np.histogram(values, edges)[0]
        heights = counts / counts.max(initial=1)
        ax.stairs(heights, edges, fill=True, alpha=0.7, color=color, label=name)
    ax.set(xlabel=label, yticks=[], ylim=(0, 1.2))
    ax.spines["left"].set_visible(False)
    ax.legend(frameon=False, ncols=2, loc="upper center", borderaxespad=0)


def _edges(values: NDArray[Any]) -> NDArray[np.float64]:
    high = float(values.max(initial=0)) or 1.0
    if high < 1e6 and (values == values.round()).all():  # whole bins, or they would alternate
        step = high // _BINS + 1
        return np.arange(-0.5, high + step, step)
    return np.linspace(0, high * 1.001, 2 * _BINS)


def as_picture(values: NDArray[Any]) -> str:
    """A `data:` address of a PNG with a pixel for each value, from white at 0 to black at 1."""
    from matplotlib.image import imsave

    png = io.BytesIO()
    imsave(png, values, vmin=0, vmax=1, cmap="gray_r", format="png")
    return "data:image/png;base64," + base64.b64encode(png.getvalue()).decode()
