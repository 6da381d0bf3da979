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


def draw_histograms(
    ax: Axes, series: Mapping[str, NDArray[Any]], *, label: str, logarithmic: bool = False
) -> None:
    """Draw the shape of each named series on common bins, with its tallest bar at 1."""
    finite = {name: values[np.isfinite(values)] for name, values in series.items()}
    edges = _edges(np.concatenate(list(finite.values())), logarithmic)
    for (name, values), color in zip(finite.items(), _COLORS, strict=False):
        counts = np.histogram(values, edges)[0]
        ax.stairs(
            counts / counts.max(initial=1), edges, fill=True, alpha=0.7, color=color, label=name
        )
    ax.set(xlabel=label, yticks=[], xscale="log" if logarithmic else "linear")
    ax.spines["left"].set_visible(False)
    if len(series) > 1:
        ax.set_ylim(0, 1.2)
        ax.legend(frameon=False, ncols=2, loc="upper center", borderaxespad=0)


def draw_tail(ax: Axes, values: NDArray[Any], *, label: str, logarithmic: bool = False) -> None:
    """Draw a histogram with logarithmic counts, on which a lone far value still shows."""
    values = values[np.isfinite(values)]
    edges = _edges(values, logarithmic)
    ax.stairs(np.histogram(values, edges)[0], edges, fill=True, alpha=0.7, color=_COLORS[0])
    ax.set(xlabel=label, ylabel="rows", xscale="log" if logarithmic else "linear", yscale="log")
    ax.set_ylim(bottom=0.5)


def _edges(values: NDArray[Any], logarithmic: bool) -> NDArray[np.float64]:
    high = float(values.max(initial=0)) or 1.0
    if logarithmic:
        low = float(values[values > 0].min(initial=high))
        return np.geomspace(low / 1.05, high * 1.05, _BINS)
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
