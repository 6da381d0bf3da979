"""Histograms, and charts as images that a page can carry inside itself."""

from __future__ import annotations

import base64
import io
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from matplotlib.axes import Axes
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
        ax.figure.figure.savefig(svg, format="svg", transparent=True, metadata=_NO_METADATA)
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()


def as_picture(values: NDArray[Any]) -> str:
    """A `data:` address of a PNG with a pixel for each value, from white at 0 to black at 1."""
    from matplotlib.image import imsave

    png = io.BytesIO()
    imsave(png, values, vmin=0, vmax=1, cmap="gray_r", format="png")
    return "data:image/png;base64," + base64.b64encode(png.getvalue()).decode()
