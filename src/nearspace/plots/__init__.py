"""Plain drawing functions of arrays. Each draws on a Matplotlib axes that the caller owns."""

from nearspace.plots.scaling import draw_curve, draw_series, draw_slopes, new_axes

__all__ = ["draw_curve", "draw_series", "draw_slopes", "new_axes"]
