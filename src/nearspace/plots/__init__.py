"""Plain drawing functions of arrays. Each draws on a Matplotlib axes that the caller owns."""

from nearspace.plots.distributions import as_image, as_picture, draw_histograms
from nearspace.plots.scaling import draw_curve, draw_series, draw_slopes, new_axes

__all__ = [
    "as_image",
    "as_picture",
    "draw_curve",
    "draw_histograms",
    "draw_series",
    "draw_slopes",
    "new_axes",
]
