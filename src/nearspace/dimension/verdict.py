"""Weigh the growth and the shape of neighborhoods into one intrinsic dimension.

The growth at the nearest neighbors is the answer unless another reading repeats in two independent
parts of the data. A reading that falls just short of that widens the interval.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

from nearspace.dimension import tangent
from nearspace.dimension.estimate import Estimate
from nearspace.dimension.growth import NAME, Growth
from nearspace.dimension.shape import LocalPCA
from nearspace.dimension.tangent import Rank

Parts = Sequence[Sequence[LocalPCA]]  # the views of each part of the data

_NO_RANK = Rank(0, 0.0, 0.0)
_DOUBTFUL = 0.8  # a score that another sample of the same source may lift to 1
_FIRM = 2  # a score or a misfit that no other sample brings back to 1
_FADING = 1.5  # out to this many times the tolerance, a whole number still pulls on the value


def verdict(growth: Growth, parts: Parts = (), columns: int = 0) -> Estimate:
    """Return the estimate from the growth, and from the views of each part if there are any."""
    if not growth.bands:
        return Estimate(NAME).noting("No scaling range: the data shows too few distinct scales.")
    found = finest = growth.finest()
    level, scores = growth.above_noise()
    if min(scores) >= 1:
        found = level.noting(_noise_note(growth))
    if parts:
        span = max(tangent.spanned(views, columns) for views in parts)
        found = _through_noise(found, growth, parts, span)
    if min(scores) >= 1 / _FIRM or max(scores) >= 1:
        found = _covering(found, [min(level.value, found.value)], "the growth levels off at")
    if 1 <= min(scores) < _FIRM:
        found = _covering(found, [finest.value], "the nearest neighbors show")
    if growth.rival:
        other = growth.rival.finest()
        found = _covering(found, [other.value, *other.interval], "rows in clumps also give")
    return growth.with_drift(found) if found.scales == finest.scales else found


def _through_noise(found: Estimate, growth: Growth, parts: Parts, span: float) -> Estimate:
    """The rank of a surface under noise, if one repeats and the growth is too fast for it."""
    firm, hinted = _agreed(tangent.noisy_surfaces(views, span) for views in parts)
    rank, _, radius, _ = next((each for each in firm if growth.falls_toward(each.rank)), _NO_RANK)
    if rank and growth.misfit(found, rank, flat=True) < -1:
        scales = min(radius, growth.bands[-1].inner), growth.bands[-1].outer
        found = replace(found, value=float(rank), interval=(rank - 0.5, rank + 0.5), scales=scales)
        notes = (
            f"Above the noise, neighborhoods spread in {_directions(rank)}.",
            _noise_note(growth),
        )
        found = replace(found, notes=notes)
    else:
        found = _whole_number(found, growth, parts, span)
    lowest = min([found.value, *filter(growth.falls_toward, hinted)])
    return _covering(found, [lowest], "some neighborhoods look like noise around a dimension of")


def _whole_number(found: Estimate, growth: Growth, parts: Parts, span: float) -> Estimate:
    """The lowest rank that repeats and fits the growth, or else the span if that fits.

    Past the tolerance the value returns to the growth's by degrees, so that it cannot jump.
    """
    firm, _ = _agreed(tangent.surfaces(views, span) for views in parts)
    solid = [Rank(int(span), math.inf, math.inf, flat=True)] if math.isfinite(span) else []
    misfits = {r.rank: abs(growth.misfit(found, r.rank, flat=r.flat)) for r in firm + solid}
    rank = min(misfits, key=lambda rank: max(misfits[rank], 1), default=0)
    if not rank or (misfit := misfits[rank]) >= _FIRM:
        return found
    low, high = min(found.interval[0], rank), max(found.interval[1], rank)
    shape = f"Neighborhoods spread in {_directions(rank)}"
    if misfit > 1:
        value = rank * (found.value / rank) ** min((misfit - 1) / (_FADING - 1), 1)
        return replace(found, value=value, interval=(low, high)).noting(
            f"{shape}, but the distances to neighbors say {found.value:.1f}. "
            "The interval covers both readings."
        )
    # The rank is an upper bound, unless the growth exceeds it. Only that shows the data to fill it.
    interval = low, min(high, rank + 0.5 if found.value < rank + 0.5 else high, span)
    return replace(found, value=float(rank), interval=interval).noting(
        f"{shape}, and the distances to neighbors agree with that."
    )


def _agreed(parts: Iterable[Iterable[Rank]]) -> tuple[list[Rank], list[int]]:
    """The ranks that every part confirms, and those that any part hints at; the lowest first."""
    claims = [[claim for claim in part if claim.score >= _DOUBTFUL] for part in parts]
    firm = [{claim.rank: claim for claim in part[::-1] if claim.score >= 1} for part in claims]
    everywhere = sorted(claim for rank, claim in firm[0].items() if all(rank in f for f in firm))
    return everywhere, sorted({claim.rank for part in claims for claim in part})


def _covering(found: Estimate, others: list[float], evidence: str) -> Estimate:
    ends = min(*found.interval, *others), max(*found.interval, *others)
    if ends == found.interval:
        return found
    return replace(found, interval=ends).noting(
        f"The evidence conflicts: {evidence} {others[0]:.3g}. The interval covers both readings."
    )


def _directions(rank: int) -> str:
    return f"{rank} direction{'s' * (rank > 1)}"


def _noise_note(growth: Growth) -> str:
    return (
        f"At the finest scales the dimension climbs to {growth.joined(0, 2).slope:.1f}, as noise "
        "or evenly spaced sampling makes it. The estimate is taken above those scales."
    )
