"""The whole number of dimensions that the shape of neighborhoods shows and their growth allows."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np

from nearspace.dimension.growth import Band, Growth
from nearspace.dimension.shape import Spread

# Gaps are log ratios of variances. Edges and uneven density open small ones.
_PEAK_GAP = 0.6  # enough for a gap that is wider than the next
CLEAR_GAP = 1.5  # enough for any


class Tangent(NamedTuple):
    """A number of directions, the gap that follows them at `radius`, and what lies beyond it."""

    rank: int
    gap: float
    radius: float
    kind: Literal["surface", "noisy", "solid"]


def tangent_rank(growth: Growth, spreads: Sequence[Spread]) -> Tangent | None:
    """Return the whole dimension that shape and growth agree on, if there is one.

    A gap in the variances is no proof alone: fractals and stretched clouds have gaps too. The
    finest gap that the growth bears out wins; with none, the data may fill its span.
    """
    if not spreads:
        return None
    span = max(spread.rank for spread in spreads)
    views = [spread for spread in spreads if not spread.clumped]
    found = [each for spread in views for each in _borne_out(growth, spread, spreads, span)]
    if not found:
        return _solid(growth, span) if span < spreads[-1].size - 1 else None
    if found[0].kind == "noisy":
        rivals = [each for each in found if each.radius == found[0].radius]
    else:
        rivals = [each for each in found if each.kind == "surface"]
    # The later gaps of a curved surface part its orders of curvature, so the first clear one wins.
    return max(rivals, key=lambda each: (min(each.gap, CLEAR_GAP), -each.rank))


def _borne_out(
    growth: Growth, spread: Spread, views: Sequence[Spread], span: int
) -> Iterator[Tangent]:
    widest = views[-1]
    for rank, gap in _gaps(spread, span):
        # A gap that is widest in the widest view may be the end of the span of a curved surface.
        flat = rank <= len(widest.gaps) and widest.gaps[rank - 1] > gap
        if not (_fills if flat else _reaches)(growth, rank):
            continue
        if not _outgrows(growth, rank, gap, flat):
            yield Tangent(rank, gap, spread.radius, "surface")
        elif _blurred(growth, spread, views, rank, gap, span):
            yield Tangent(rank, gap, spread.radius, "noisy")


def _blurred(
    growth: Growth, spread: Spread, views: Sequence[Spread], rank: int, gap: float, span: int
) -> bool:
    """Whether growth that is too fast for `rank` can be put down to noise around a surface."""
    if growth.leaps(rank):
        return False
    if gap > 0.7 + 1.25 / (span - rank):  # a lone thin direction is less plainly noise than many
        if _is_noise(spread, views, rank, span) and _settles(growth, rank):
            return True
        if gap > CLEAR_GAP and _dwells(growth, rank):
            return True
    # Thin directions that turn from place to place are not just the short axes of a cloud.
    turning = rank <= len(views[-1].gaps) and gap > max(views[-1].gaps[rank - 1] + 0.3, 1.1)
    if not turning or math.isinf(spread.radius) or not spread.whiteness(rank, span) > 0.8:
        return False
    start, *later = (run.slope - rank for run in growth.runs(2))
    return start > 0.5 and any(abs(excess) < min(0.2 * rank, 0.35) for excess in later)


def _is_noise(spread: Spread, views: Sequence[Spread], rank: int, span: int) -> bool:
    """Whether what lies beyond `rank` is the same in every direction, place and scale.

    Pictures, colors and embeddings have a few leading directions too. But what lies beyond those is
    detail: it is uneven, and there is more of it in a wider view.
    """
    rest, finest = spread.beyond(rank), views[0]
    if rank > finest.size / 2 or not rest.min() > 0:
        return False
    typical, high = np.quantile(rest, [0.5, 0.85])
    whiteness = spread.whiteness(rank, span)
    if not (high < 2.5 * typical and whiteness > 0.55):
        return False
    if typical < 2.2 * np.median(finest.beyond(rank)):
        return True
    # In a dense sample the finest views lie inside the noise, and see only a part of its width.
    finer = [view for view in views if view.radius < spread.radius][-1:]
    steady = any(typical < 1.5 * np.median(view.beyond(rank)) for view in finer)
    return steady and whiteness > 0.9 and span - rank > 1


def _dwells(growth: Growth, rank: int) -> bool:
    """Whether the growth stays near `rank` over three bands, rather than passing through it."""
    misses = np.abs(np.log([band.corrected() / rank for band in growth.bands]))
    return any(misses[first : first + 3].max() < 0.12 for first in range(len(misses) - 2))


def _gaps(spread: Spread, span: int) -> Iterator[tuple[int, float]]:
    """The ranks at which the variances drop by more than chance and edges explain."""
    gaps = np.append(spread.gaps, math.inf)
    for rank in range(1, min(spread.size // 2, span - 1, len(spread.gaps)) + 1):
        gap = gaps[rank - 1] - 4 / (spread.size - rank)  # few points leave gaps by chance
        if gap > (_PEAK_GAP if gaps[rank - 1] > gaps[rank] else CLEAR_GAP):
            yield rank, float(gap)


def _solid(growth: Growth, span: int) -> Tangent | None:
    if not _fills(growth, span) or all(_too_fast(band, span, 1.0) for band in growth.runs(2)):
        return None
    return Tangent(span, math.inf, growth.joined(0, 4).outer, "solid")


def _fills(growth: Growth, rank: int) -> bool:
    """Whether the growth is that of a solid body in `rank` directions, rather than a fractal."""
    slack = min(0.35 + 1.1 * growth.edge_strength(rank), 1 + rank / 10, 2.0)
    return not (_too_slow(growth.joined(0, 4), rank, slack) or _rules_out(growth, rank))


def _reaches(growth: Growth, rank: int) -> bool:
    """Whether uneven density can explain the shortfall. A real one deepens as the scale grows."""
    slack = min(0.75 + 1.5 * growth.edge_strength(rank), 4.0)
    return not (_too_slow(growth.joined(0, 3), rank, slack) or _rules_out(growth, rank))


def _rules_out(growth: Growth, rank: int) -> bool:
    """Whether growth levels off away from `rank`, or starts lower than any density explains."""
    level = growth.plateau() or growth.shelf()
    if level is not None and _too_slow(level, rank, slack=2.0):
        return True
    if level is not None and rank == 1 and level.slope > 1.15:  # more than a curve can bend
        return True
    return rank > 1.7 * growth.joined(0, 3).corrected()


def _outgrows(growth: Growth, rank: int, gap: float, flat: bool) -> bool:
    """Whether the finest growth is too fast for `rank`, even with curvature and a trace of noise.

    Curvature can be blamed where no edge shows, and the more so the plainer the gap.
    """
    plainness = min(max(gap - CLEAR_GAP, 0.0), 4.0)
    slack = min(max(1.25 - growth.edge_strength(rank), 0.0), 1.0) + (0 if flat else 2 * plainness)
    allowed = rank * math.exp(0.02 * plainness)
    return all(_too_fast(growth.joined(0, stop), allowed, min(slack, 3.0)) for stop in (1, 2, 3))


def _too_slow(band: Band, rank: int, slack: float) -> bool:
    """Whether growth is too slow for `rank` dimensions, given `slack` times a ball's shortfall."""
    return math.log(rank / band.slope) > slack * band.shortfall(rank) + 0.01 + 2 * band.error


def _too_fast(band: Band, rank: float, slack: float) -> bool:
    """Whether growth is too fast for `rank` dimensions, given `slack` times a ball's shortfall."""
    return math.log(band.slope / rank) > slack * band.shortfall(rank) + 0.02 + 2 * band.error


def _settles(growth: Growth, rank: int) -> bool:
    """Whether growth falls most of the way to `rank` with scale, and faster than on a ball."""
    runs = growth.runs(2)
    start, least = runs[0].slope, min(band.slope for band in runs)
    falls = min(band.corrected() for band in runs) < 0.94 * runs[0].corrected()
    return falls and least - rank < 0.5 * (start - rank)
