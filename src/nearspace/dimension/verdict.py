"""Weigh the growth and the shape of neighborhoods into one intrinsic dimension.

The growth at the nearest neighbors is the answer unless another reading repeats in two independent
parts of the data. A reading that falls just short of that widens the interval. The answer is
settled if subsets of the data lead to it too.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from nearspace.dimension.estimate import Estimate
from nearspace.dimension.growth import NAME, Growth
from nearspace.dimension.tangent import Rank, Shape

_FIRM = 2  # a score or a misfit that no other sample brings back to 1
_FADING = 1.5  # out to this many times the tolerance, a whole number still pulls on the value
_SAME = 1.15  # two values that differ by more than this factor are different answers
_WIDEST = 4  # an interval that spans more than this factor singles out no value


def verdict(growth: Growth, shape: Shape, most: float = math.inf) -> Estimate:
    """The estimate from the growth and the shape, of data that can hold `most` dimensions."""
    if not growth.bands:
        return Estimate(NAME).noting("No scaling range: the data shows too few distinct scales.")
    found = finest = growth.finest()
    level, scores = growth.above_noise()
    if min(scores) >= 1:
        found = level.noting(_noise_note(growth, most))
    found = _through_noise(found, growth, shape, most)
    if (min(scores) >= 1 / _FIRM or max(scores) >= 1) and level.value < found.value:
        found = _covering(found, level, "the growth levels off at", most)
    if 1 <= min(scores) < _FIRM:
        found = _covering(found, finest, "the nearest neighbors show", most)
    if growth.between_clumps:
        found = found.noting(
            "The rows come in tight clumps, as repeated measurements of one subject do, so the "
            "estimate is from clump to clump."
        )
    if growth.rival:
        side = "within them" if growth.between_clumps else "from one to another"
        evidence = f"the rows seem to come in clumps, and the dimension {side} is"
        found = _covering(found, growth.rival.finest(), evidence, most, always=True)
    return at_most(growth.with_drift(found, most) if found.scales == finest.scales else found, most)


def at_most(found: Estimate, most: float) -> Estimate:
    """No set has more dimensions than its columns hold, however its neighbors are spaced."""
    low, high = found.interval
    if found.value > 2 * most:
        return Estimate(NAME, curve=found.curve).noting(
            f"No scaling range: neighbor counts grow faster than {most} dimensions allow. "
            "The neighbors are nearly all equally far away, or pile up toward a limit."
        )
    if not high > most:
        return found
    value = min(found.value, float(most))
    capped = replace(found, value=value, interval=(low * value / found.value, float(most)))
    if found.value <= _SAME * most:
        return capped
    return _unsettled(capped, f"neighbor counts grow faster than {most} dimensions allow")


def checked(
    found: Estimate, subsets: Sequence[Estimate], most: float = math.inf, *, rough: bool = False
) -> Estimate:
    """Widen an estimate to hold the values of `subsets`, and say whether it is settled.

    The subsets share the shape and the metric of the whole. In a `rough` sample those vary too, so
    its interval also holds the subsets' intervals, and all that counts as the same value.
    """
    if math.isnan(found.value):
        return found
    answers = [each for each in (found, *subsets) if not math.isnan(each.value)]
    values = [each.value for each in answers]
    ends = [*values, *found.interval]
    if rough:
        ends += [end for each in answers for end in each.interval]
        ends += [found.value / _SAME, found.value * _SAME]
    least, greatest, low, high = min(values), max(values), min(ends), float(min(max(ends), most))
    found = replace(found, interval=(low, high))
    if len(values) <= len(subsets):
        return _unsettled(found, "three quarters of the rows can give no answer at all")
    if greatest > _SAME * least:
        return _unsettled(found, f"three quarters of the rows give {least:.3g} to {greatest:.3g}")
    if high > _WIDEST * low:
        return _unsettled(found, f"the interval spans more than a factor of {_WIDEST}")
    return found


def _unsettled(found: Estimate, reason: str) -> Estimate:
    if not found.settled:
        return found
    return replace(found, settled=False, notes=(f"Not reliable: {reason}.", *found.notes))


def _through_noise(found: Estimate, growth: Growth, shape: Shape, most: float) -> Estimate:
    """The rank of a surface under noise, if one repeats and the growth is too fast for it."""
    surface = next((each for each in shape.noisy_surfaces if growth.falls_toward(each.rank)), None)
    if surface and growth.misfit(found, surface.rank, flat=True) < -1:
        rank, coarsest = surface.rank, growth.bands[-1]
        found = replace(
            found,
            value=float(rank),
            interval=(rank - 0.5, rank + 0.5),
            scales=(min(surface.radius, coarsest.inner), coarsest.outer),
            notes=(f"Above the noise, neighborhoods {_spread(rank)}.", _noise_note(growth, most)),
        )
    else:
        found = _whole_number(found, growth, shape)
    lowest = min([found.value, *filter(growth.falls_toward, shape.hints)])
    hint = Estimate(NAME, lowest, (lowest, lowest))
    return _covering(found, hint, "some neighborhoods look like noise around a dimension of", most)


def _whole_number(found: Estimate, growth: Growth, shape: Shape) -> Estimate:
    """The lowest rank that is firm and fits the growth, or else the span if that fits.

    A rank that is weaker, or fits less well, pulls the value only part of the way, so that a little
    more or less evidence cannot make it jump.
    """
    span, firm = shape.span, _FADING if shape.ample else _FIRM
    solid = [Rank(int(span), math.inf, math.inf, flat=True)] if math.isfinite(span) else []
    pulls = {}
    for rank, score, _, flat in *shape.surfaces, *solid:
        if (misfit := abs(growth.misfit(found, rank, flat=flat))) < _FIRM:
            pulls[rank] = _progress(misfit, _FADING, 1) * _progress(score, 1, firm)
    if not pulls:
        return found
    rank = max(pulls, key=pulls.__getitem__)
    low, high = min(found.interval[0], rank), max(found.interval[1], rank)
    if pulls[rank] < 1:
        value = found.value * (rank / found.value) ** pulls[rank]
        pulled = replace(found, value=value, interval=(low, high))
        if abs(found.value - rank) < 0.25:
            return pulled
        return pulled.noting(
            f"Neighborhoods seem to {_spread(rank)}, but the distances to neighbors say "
            f"{found.value:.1f}. The interval covers both readings."
        )
    if shape.ample:  # the rank is then an upper bound, unless the growth exceeds it
        high = min(high, rank + 0.5 if found.value < rank + 0.5 else high, span)
    return replace(found, value=float(rank), interval=(low, high)).noting(
        f"Neighborhoods {_spread(rank)}, and the distances to neighbors agree with that."
    )


def _progress(place: float, start: float, end: float) -> float:
    return min(max((place - start) / (end - start), 0), 1)


def _covering(
    found: Estimate, other: Estimate, evidence: str, most: float, *, always: bool = False
) -> Estimate:
    """Take in the interval of another reading: `always`, or if its value lies outside."""
    low, high = found.interval
    wider = replace(found, interval=(min(low, other.interval[0]), max(high, other.interval[1])))
    if low <= other.value <= high:
        return wider if always else found
    return wider.noting(
        f"The evidence conflicts: {evidence} {_shown(other.value, most)}. "
        "The interval covers both readings."
    )


def _shown(value: float, most: float) -> str:
    return f"{value:.3g}" if value <= most else "all that the columns can hold"


def _spread(rank: int) -> str:
    return f"spread in {rank} direction{'s' * (rank > 1)}"


def _noise_note(growth: Growth, most: float) -> str:
    return (
        f"At the finest scales the dimension climbs to {_shown(growth.joined(0, 2).slope, most)}, "
        "as noise or evenly spaced sampling makes it. The estimate is taken above those scales."
    )
