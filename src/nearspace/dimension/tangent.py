"""How many directions small neighborhoods spread in, and whether their growth agrees."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np

from nearspace.dimension.estimate import Floats
from nearspace.dimension.growth import Band, Growth

_ROUNDING = 1e-11  # a share of a patch's variance below this is arithmetic, not data
_CLEAR_GAP = 0.75  # a log variance ratio that edges and uneven density do not produce


class Spread(NamedTuple):
    """The principal variances of many neighborhoods of `size` points and typical `radius`.

    `gaps[m - 1]` is the mean log ratio of the m-th variance to the next, and `rank` counts the
    directions with any variance at all.
    """

    size: int
    radius: float
    gaps: Floats
    rank: int

    @classmethod
    def of(cls, variances: Floats, size: int, radius: float) -> Spread:
        """Pool a (patches, directions) array whose rows increase, as eigenvalues do."""
        shares = variances[:, ::-1] / np.abs(variances).sum(axis=1, keepdims=True)
        logs = np.log(np.maximum(shares, _ROUNDING))
        rank = int(np.median((shares > _ROUNDING).sum(axis=1)))
        return cls(size, radius, -np.diff(logs, axis=1).mean(axis=0), rank)


class Tangent(NamedTuple):
    """A whole number of directions, seen at `radius`, and the kind of evidence for it."""

    rank: int
    radius: float
    kind: Literal["surface", "noisy", "solid"]


def tangent_rank(growth: Growth, spreads: Sequence[Spread]) -> Tangent | None:
    """Return the whole dimension that shape and growth agree on, if there is one.

    A gap in the variances is no proof alone: fractals and stretched clouds have gaps too. The
    finest gap that the growth bears out wins; with none, the data may fill its span.
    """
    found = [tangent for spread in spreads for tangent in _borne_out(growth, spread, spreads[-1])]
    if found and found[0].kind == "noisy":
        return found[0]
    surfaces = [tangent for tangent in found if tangent.kind == "surface"]
    if surfaces:
        return min(surfaces)  # the later gaps of a curved surface part its orders of curvature
    return _solid(growth, spreads[-1]) if spreads else None


def _borne_out(growth: Growth, spread: Spread, widest: Spread) -> Iterator[Tangent]:
    for rank in range(1, min(spread.size // 2, widest.rank - 1, len(spread.gaps)) + 1):
        # Few points leave gaps by chance.
        gap = spread.gaps[rank - 1] - _CLEAR_GAP - 4 / (spread.size - rank)
        if gap < 0 or _too_slow(growth.joined(0, 3), rank, _slack(growth, rank, 4.0)):
            continue
        if not all(_too_fast(growth.joined(0, stop), rank) for stop in (1, 2, 3)):
            yield Tangent(rank, spread.radius, "surface")
        elif gap > 1.25 / (widest.rank - rank) and _settles(growth, rank):
            # A single thin direction may be real, so it must be thinner than a sea of them.
            yield Tangent(rank, spread.radius, "noisy")


def _solid(growth: Growth, widest: Spread) -> Tangent | None:
    fine = growth.joined(0, 4)
    # With no gap to go by, allow less; least of all in low dimension, where fractals come close.
    slack = _slack(growth, widest.rank, min(1 + widest.rank / 10, 2.0))
    if widest.rank >= widest.size - 1 or _too_slow(fine, widest.rank, slack):
        return None
    if all(_too_fast(band, widest.rank) for band in growth.runs(2)):
        return None
    if _plateau_below(growth, widest.rank):
        return None
    return Tangent(widest.rank, fine.outer, "solid")


def _slack(growth: Growth, rank: int, most: float) -> float:
    """How many times a ball's shortfall to allow: a real one deepens as the scale grows."""
    return min(0.75 + 1.5 * growth.edge_strength(rank), most)


def _too_slow(band: Band, rank: int, slack: float) -> bool:
    """Whether growth is too slow for `rank` dimensions, given `slack` times a ball's shortfall."""
    return math.log(rank / band.slope) > slack * band.shortfall(rank) + 0.01 + 2 * band.error


def _too_fast(band: Band, rank: int) -> bool:
    """Whether growth is faster than curvature explains on a surface of `rank` dimensions."""
    return math.log(band.slope / rank) > band.shortfall(rank) + 0.04 + 2 * band.error


def _settles(growth: Growth, rank: int) -> bool:
    """Whether growth falls most of the way to `rank` as the scale rises above the noise."""
    slopes = [band.slope for band in growth.runs(2)]
    start, least = slopes[0], min(slopes)
    return least < 0.85 * start and least - rank < 0.5 * (start - rank)


def _plateau_below(growth: Growth, rank: int) -> bool:
    level = plateau(growth)
    return level is not None and _too_slow(level, rank, slack=2.0)


def plateau(growth: Growth) -> Band | None:
    """Return a level stretch of the curve that lies well under its noisy start, if there is one."""
    start = growth.joined(0, 2).corrected()
    levels = np.log([band.corrected() for band in growth.runs(2)])
    for first in range(2, len(levels) - 2):
        run = growth.joined(first, first + 4)
        if np.ptp(levels[first : first + 3]) < 0.04 and run.corrected() < 0.87 * start:
            return run
    return None
