"""Weigh the growth and the shape of neighborhoods into one intrinsic dimension.

The growth at the nearest neighbors is the answer unless another reading repeats in two independent
parts of the data. A reading that falls just short of that widens the interval.
"""

import math
from dataclasses import replace

import numpy as np

from nearspace.dimension.estimate import Estimate
from nearspace.dimension.growth import NAME, Growth
from nearspace.dimension.tangent import Rank, Shape
from nearspace.text import counted

_FIRM = 2  # a score or a misfit that no other sample brings back to 1
_FADING = 1.5  # out to this many times the tolerance, a whole number still pulls on the value


def verdict(growth: Growth, shape: Shape) -> Estimate:
    """The best reading, with an interval that covers its close rivals."""
    if not growth.bands:
        return Estimate(NAME).noting("No scaling range: the data shows too few distinct scales.")
    finest, (level, scores) = growth.finest(), growth.above_noise()
    found = level.noting(_noise_note(growth)) if min(scores) >= 1 else finest
    found = _under_noise(found, growth, shape) or _whole_number(found, growth, shape)

    hint = min([found.value, *filter(growth.falls_toward, shape.hints)])
    rivals = {"some neighborhoods look like noise around": Estimate(NAME, hint, (hint, hint))}
    if (min(scores) >= 1 / _FIRM or max(scores) >= 1) and level.value < found.value:
        rivals["the growth levels off at"] = level
    if 1 <= min(scores) < _FIRM:
        rivals["the nearest neighbors show"] = finest
    if growth.rival:
        side = "within them" if growth.between_clumps else "from one to another"
        rivals[f"the rows seem to come in clumps, and {side} there is"] = growth.rival.finest()
    for evidence, rival in rivals.items():
        (low, high), value = found.interval, min(rival.value, growth.most)
        found = replace(found, interval=(min(low, rival.interval[0]), max(high, rival.interval[1])))
        if not low <= value <= high:
            found = found.noting(
                f"The evidence conflicts: {evidence} a dimension of {value:.3g}. "
                "The interval covers both readings."
            )
    if growth.between_clumps:
        found = found.noting(
            "The rows come in tight clumps, as repeated measurements of one subject do, so the "
            "estimate is from clump to clump."
        )
    return growth.capped(growth.with_drift(found) if found.scales == finest.scales else found)


def _under_noise(found: Estimate, growth: Growth, shape: Shape) -> Estimate | None:
    """The rank of a surface under noise, if one repeats and the growth is too fast for it."""
    surface = next((each for each in shape.noisy_surfaces if growth.falls_toward(each.rank)), None)
    if not surface or growth.misfit(found, surface.rank, flat=True) >= -1:
        return None
    rank, coarsest = surface.rank, growth.bands[-1]
    return replace(
        found,
        value=float(rank),
        interval=(rank - 0.5, rank + 0.5),
        scales=(min(surface.radius, coarsest.inner), coarsest.outer),
        notes=(f"Above the noise, neighborhoods {_spread(rank)}.", _noise_note(growth)),
    )


def _whole_number(found: Estimate, growth: Growth, shape: Shape) -> Estimate:
    """The lowest rank that is firm and fits the growth, or else the span if that fits.

    A weaker rank pulls the value only part of the way, so that a little evidence makes no jump.
    """
    span, firm = shape.span, _FADING if shape.ample else _FIRM
    solid = [Rank(int(span), math.inf, math.inf, flat=True)] if math.isfinite(span) else []
    pulls = {}
    for rank, score, _, flat in *shape.surfaces, *solid:
        if (misfit := abs(growth.misfit(found, rank, flat=flat))) < _FIRM:
            fits = np.interp(misfit, [1, _FADING], [1, 0])
            pulls[rank] = float(fits * np.interp(score, [1, firm], [0, 1]))
    if not pulls:
        return found
    rank = max(pulls, key=pulls.__getitem__)
    low, high = min(found.interval[0], rank), max(found.interval[1], rank)
    if pulls[rank] < 1:
        value = found.value * (rank / found.value) ** pulls[rank]
        note = (
            f"Neighborhoods seem to {_spread(rank)}, but the distances to neighbors say "
            f"{found.value:.1f}. The interval covers both readings."
        )
        pulled = replace(found, value=value, interval=(low, high))
        return pulled if abs(found.value - rank) < 0.25 else pulled.noting(note)
    if shape.ample:  # the rank is then an upper bound, unless the growth exceeds it
        high = min(high, rank + 0.5 if found.value < rank + 0.5 else high, span)
    return replace(found, value=float(rank), interval=(low, high)).noting(
        f"Neighborhoods {_spread(rank)}, and the distances to neighbors agree with that."
    )


def _spread(rank: int) -> str:
    return f"spread in {counted(rank, 'direction')}"


def _noise_note(growth: Growth) -> str:
    peak = min(growth.joined(0, 2).slope, growth.most)
    return (
        f"At the finest scales the dimension climbs to {peak:.3g}, as noise or evenly spaced "
        "sampling makes it. The estimate is taken above those scales."
    )
