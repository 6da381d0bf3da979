"""How far neighbor growth falls short of the true dimension, on a ball of that dimension.

A neighborhood that holds the share p of a d-dimensional sample spans about p ** (1 / d) of its
width, so in high dimension even the nearest neighbors feel the edge. The shortfall on a uniform
ball follows from the volume of a lens, with no simulation and no fitted constant.
"""

from __future__ import annotations

import functools
import math

import numpy as np

from nearspace.dimension.estimate import Floats

_OCTAVES, _STEPS = 10, 3  # the table runs from 1 to 1,024 dimensions, with 3 rows to a doubling
_LOG_MASSES = np.linspace(-22, -0.5, 87)


def shortfall(dimension: float, low: float, high: float) -> float:
    """Return log(dimension / growth) on a ball, for neighborhoods of log mass `low` to `high`.

    >>> round(20 / math.exp(shortfall(20, math.log(1e-3), math.log(2e-3))))
    16
    """
    place = _STEPS * min(max(math.log2(dimension), 0), _OCTAVES)
    row, part = int(place), place % 1
    return (1 - part) * _tabulated(row, low, high) + part * _tabulated(row + 1, low, high)


@functools.lru_cache(1024)
def _tabulated(row: int, low: float, high: float) -> float:
    inner, outer = np.interp([low, high], _LOG_MASSES, _stretch(row))
    return math.log1p(max(outer - inner, 0) / (high - low))


def corrected(growth: float, low: float, high: float, strength: float = 1.0) -> float:
    """Return the dimension that shows this growth, given `strength` times a ball's shortfall."""
    dimension = growth
    for _ in range(40):
        previous = dimension
        dimension = growth * math.exp(strength * shortfall(previous, low, high))
        if abs(dimension - previous) < 1e-4 * dimension:
            break
    return dimension


@functools.cache
def _stretch(row: int) -> Floats:
    """Mean log volume of a neighborhood, over the volume it would need far from the edge."""
    d = 2 ** (row / _STEPS)
    depth = (np.arange(24) + 0.5) / 24  # squared below, to put more centers near the edge
    centers = (1 - depth**2) ** (1 / d)
    radii = np.exp(np.linspace(_LOG_MASSES[0] / d, math.log(2), 96))
    masses = np.log(np.maximum(_lens(d, centers[:, None], radii), 1e-300))
    log_radii = np.array([np.interp(_LOG_MASSES, mass, np.log(radii)) for mass in masses])
    stretch: Floats = d * np.average(log_radii, axis=0, weights=depth) - _LOG_MASSES
    return stretch


def _lens(d: float, center: Floats, radius: Floats) -> Floats:
    """The share of the unit ball within `radius` of a point `center` from its middle."""
    from scipy.special import betainc

    def cap(cosine: Floats) -> Floats:
        share: Floats = betainc((d + 1) / 2, (d + 1) / 2, np.clip((1 - cosine) / 2, 0, 1))
        return share

    own = cap((1 + center**2 - radius**2) / (2 * center))
    other = cap((radius**2 + center**2 - 1) / (2 * center * radius))
    return own + np.exp(np.minimum(d * np.log(radius), 700)) * other
