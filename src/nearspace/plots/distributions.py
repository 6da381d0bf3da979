"""Histograms, and charts as images that a page can carry inside itself."""

from __future__ import annotations

import base64
import io
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis
    from numpy.typing import NDArray

_COLORS = ("#1f5f9e", "#c2571a")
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


def draw_histograms(ax: Axes, series: Mapping[str, NDArray[Any]], *, label: str) -> None:
    """Draw the shape of each named series on common bins, with its tallest bar at 1."""
    finite = {name: values[np.isfinite(values)] for name, values in series.items()}
    edges = _edges(np.concatenate(list(finite.values())))
    for (name, values), color in zip(finite.items(), _COLORS, strict=False):
        counts = np.histogram(values, edges)[0]
        ax.stairs(
            counts / counts.max(initial=1), edges, fill=True, alpha=0.7, color=color, label=name
        )
    ax.set(xlabel=label, yticks=[])
    ax.spines["left"].set_visible(False)
    if len(series) > 1:
        ax.set_ylim(0, 1.2)
        ax.legend(frameon=False, ncols=2, loc="upper center", borderaxespad=0)


def draw_tail(ax: Axes, values: NDArray[Any], marked: NDArray[Any], *, label: str) -> None:
    """Draw a histogram with logarithmic counts, on which a lone far value still shows.

    The values at the positions `marked` get a color of their own.
    """
    edges = _edges(values[np.isfinite(values)])
    for part, color in zip((np.delete(values, marked), values[marked]), _COLORS, strict=True):
        counts = np.histogram(part[np.isfinite(part)], edges)[0]
        ax.stairs(counts, edges, fill=True, alpha=0.7, color=color)
    ax.set(xlabel=label, ylabel="rows", yscale="log")
    ax.set_ylim(bottom=0.5)


def _edges(values: NDArray[Any]) -> NDArray[np.float64]:
    high = float(values.max(initial=0)) or 1.0
    if high < 1e6 and (values == values.round()).all():  # whole bins, or they would alternate
        step = high // _BINS + 1
        return np.arange(-0.5, high + step, step)
    return np.linspace(0, high * 1.001, 2 * _BINS)


def as_image(draw: Callable[[Axes], object]) -> str:
    """A `data:` address of an SVG chart. It opens no window and leaves pyplot alone."""
    from matplotlib import style
    from matplotlib.figure import Figure

    svg = io.BytesIO()
    with style.context(["default", _STYLE]):
        ax = Figure(figsize=(4.0, 2.3), layout="constrained").subplots()
        draw(ax)
        for axis in (ax.xaxis, ax.yaxis):
            _plain_numbers(axis)
        ax.figure.figure.savefig(svg, format="svg", transparent=True, metadata=_NO_METADATA)
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()


def as_picture(values: NDArray[Any], colors: str) -> str:
    """A `data:` address of a PNG with a pixel for each value, from 0 to 1 on this color map."""
    from matplotlib.image import imsave

    png = io.BytesIO()
    imsave(png, values, vmin=0, vmax=1, cmap=colors, format="png")
    return "data:image/png;base64," + base64.b64encode(png.getvalue()).decode()


def _plain_numbers(axis: Axis) -> None:
    """Label a logarithmic axis 1, 2, 5, 10, however few decades it spans."""
    from matplotlib import ticker

    if axis.get_scale() != "log":
        return
    decades = float(np.ptp(np.log10(axis.get_view_interval())))
    steps = (1.0,) if decades > 2.2 else (1.0, 2.0, 5.0)
    locator = ticker.LogLocator(subs=steps, numticks=7) if decades > 0.9 else ticker.MaxNLocator(5)
    axis.set_major_locator(locator)
    axis.set_major_formatter(ticker.StrMethodFormatter("{x:,.6g}"))
    axis.set_minor_locator(ticker.NullLocator())
