"""How crowded the worst ball is: Assouad dimension, doubling constant and doubling measure."""

import math
from dataclasses import dataclass, replace
from typing import Any, Unpack

import numpy as np

from nearspace.dimension.covering import from_nets, nets_of
from nearspace.dimension.estimate import Curve, Estimate, Floats, Range
from nearspace.dimension.moments import ball_masses, spanning_radii
from nearspace.dimension.scaling import PowerLaw, covariance_of_counts
from nearspace.dimension.survey import Options, Survey, per_survey
from nearspace.index import Index
from nearspace.metrics import MetricLike
from nearspace.nets import greedy
from nearspace.space import Space

_BALLS = 12  # examined at each radius, for the doubling constant
_MOST_CENTERS = 2048  # among which those are sought
_MOST_PACKED = 400  # points of a ball whose distances are all held
_FEWEST_INSIDE = 16


@dataclass(frozen=True, eq=False, repr=False)
class Constant(Estimate):
    """An estimate of a count, whose base-2 logarithm is comparable to a dimension."""

    def _level(self) -> tuple[float, Range]:
        return math.log2(self.value), (math.log2(self.interval[0]), math.log2(self.interval[1]))


def assouad(
    data: Any, metric: MetricLike = None, *, scales: Range | None = None, **options: Unpack[Options]
) -> Estimate:
    """The exponent with which the most r-net points in any ball of radius R grow with R / r.

    Its `scales` are ratios R / r. `details["typical"]` is the same slope for a median ball.

    >>> from nearspace import datasets
    >>> round(assouad(datasets.reciprocals(5000)).value)
    1
    """
    survey = Survey.of(data, metric, **options)
    found = from_nets(survey, "Assouad dimension", lambda part: _crowding(part)[0], scales)
    if math.isnan(found.value):
        return found
    typical = _crowding(survey)[1].rooted(survey.root).slope(found.scales)
    return replace(found, details={"typical": typical}).noting(
        "The scales are ratios of two radii. This is the most crowded place that the sample "
        "resolves, and a finer one may be more crowded still."
    )


@per_survey
def _crowding(survey: Survey) -> tuple[PowerLaw, PowerLaw]:
    """The net points in the fullest ball, and in a typical one, against the ratio of radii."""
    nets = nets_of(survey)
    radii = nets.scales(16, fewest=4)
    # A ball must be small beside the whole to show its own place, so take about half of the span.
    half_span = (math.sqrt(radii[-1]) / math.sqrt(radii[0])) ** (1 / survey.root)
    steps = np.geomspace(2, np.clip(2 * half_span, 6, 1e9), 20)
    ratios = steps**survey.root
    most, typical = np.ones((2, len(ratios)))
    for radius, size in zip(radii, nets.size(radii), strict=True):
        index = Index(nets.prefix(int(size)), threads=survey.threads)
        counts = index.count_curves(radii=ratios * radius) + 1
        most = np.maximum(most, counts.max(axis=0))
        typical = np.maximum(typical, np.median(counts, axis=0))
    keep = most < nets.size(radii[:1]) / 2
    # The fullest ball catches net points up to about half a spacing beyond its rim.
    x, bias = survey.root * np.log(steps[keep] + 0.5), np.log1p(1 / steps[keep])
    fullest, median = (
        PowerLaw(
            label, ratios[keep], counts, x, np.log(counts), covariance_of_counts(counts) / 4, bias
        )
        for label, counts in (("most net points in a ball", most[keep]), ("", typical[keep]))
    )
    return fullest, median


def doubling_constant(data: Any, metric: MetricLike = None, **options: Unpack[Options]) -> Estimate:
    """The most points over r / 2 apart in a ball of radius r: a count, not a dimension.

    Finding the most is NP-hard. `value` is a packing that was found, in the most crowded balls.
    The interval ends at a cover of those balls by balls of radius r / 4, which no packing exceeds.

    >>> doubling_constant(range(1000)).value
    4.0
    """
    survey, name = Survey.of(data, metric, **options), "doubling constant"

    def estimate() -> Estimate:
        nets = nets_of(survey)
        widest, two = float(nets.radii[1]), 2**survey.root
        radii = np.geomspace(min(two**2 * nets.scales(2, fewest=16)[0], widest / two), widest, 10)
        packings: list[tuple[int, float]] = []
        while len(packings) < len(radii) and (not packings or packings[-1][1] < math.inf):
            packings.append(_fullest_packing(survey, radii[len(packings)]))
        (found, bounds), radii = np.array(packings, dtype=np.float64).T, radii[: len(packings)]
        value = float(found.max())
        curve = Curve("most separated points in a ball", radii, found, np.log2(found))
        ends = float(radii[0]), float(radii[-1])
        details = {"log2": math.log2(value)}
        result = Constant(name, value, (value, float(bounds.max())), ends, curve, (), details)
        if result.reliable:
            return result
        return result.noting(
            f"{len(nets.picks):,} points cannot show a larger constant, so this is a lower bound."
        )

    return survey.report(name, estimate)


def _fullest_packing(survey: Survey, radius: float) -> tuple[int, float]:
    """The largest packing found in the most crowded balls, and a bound on any packing of them."""
    nets, threads = nets_of(survey), survey.threads
    half, quarter, eighth = radius / np.array([2, 4, 8]) ** survey.root
    coarse, fine = (int(size) for size in nets.size(np.array([half, eighth])))
    tried = np.arange(0, coarse, -(-coarse // _MOST_CENTERS))
    crowds = Index(nets.prefix(coarse), threads=threads).count(nets.picks.take(tried), radius)
    if crowds.max() > min(len(nets.picks) / 16, _MOST_PACKED):
        return int(crowds.max()), math.inf
    centers = nets.picks.take(tried[np.argsort(-crowds, kind="stable")[:_BALLS]])
    members = Index(nets.prefix(fine), threads=threads).within(centers, radius)
    balls = [nets.picks.take(np.sort(members[ball][1])) for ball in range(len(members))]
    orders = [greedy(ball, radius=quarter, threads=threads).radii for ball in balls]
    packed = max(crowds.max(), *((each > half).sum() for each in orders))
    packed = max(packed, *(_packed_from_rim(ball, half, threads) for ball in balls))
    return int(packed), max(packed, *map(len, orders))


def _packed_from_rim(ball: Space, spacing: float, threads: int | None) -> int:
    """Pack points over `spacing` apart, each time taking the least crowded that is free."""
    some = ball.take(np.arange(min(len(ball), _MOST_PACKED if ball.compiled else 48)))
    clashes = some.matrix(some.points, threads) <= spacing
    np.fill_diagonal(clashes, True)
    free, crowding, count = np.ones(len(some), bool), clashes.sum(axis=1), 0
    while free.any():
        closed = free & clashes[np.where(free, crowding, len(some) + 1).argmin()]
        free, crowding, count = free & ~closed, crowding - clashes[closed].sum(axis=0), count + 1
    return count


def doubling_measure(data: Any, metric: MetricLike = None, **options: Unpack[Options]) -> Estimate:
    """The most doublings of mass that one doubling of a ball's radius brings.

    The largest of many noisy ratios is mostly noise, so each is first lowered by its own error.
    `details` has the raw `largest`, `median` and 90th and 99th percentiles.

    >>> from nearspace import datasets
    >>> round(doubling_measure(datasets.cube(5000)).value)
    2
    """
    survey, name = Survey.of(data, metric, **options), "doubling measure"

    def estimate() -> Estimate:
        radii, gains, errors = _doublings(survey)
        if not len(radii):
            return Estimate(name).noting("No scaling range: too few points lie in any ball.")
        median, high, higher, largest = np.nanquantile(gains, [0.5, 0.9, 0.99, 1]).tolist()
        chance = math.sqrt(2 * math.log(gains.size))  # errors that the largest of so many reaches
        levels = np.fmax(np.nanmax(gains - 0.75 * chance * errors, axis=0), np.nanmedian(gains, 0))
        low = min(float(np.nanmax(gains - (chance + 0.5) * errors)), levels.max())
        details = {"largest": largest, "median": median, "90%": high, "99%": higher}
        curve = Curve("greatest growth of mass", radii, 2**levels, levels)
        ends = float(radii[0]), float(radii[-1])
        found = Estimate(name, float(levels.max()), (low, largest), ends, curve, (), details)
        if largest < math.log2(min(len(survey), 2048) / _FEWEST_INSIDE) - 0.5:
            return found
        return replace(found, interval=(low, math.inf)).noting(
            "One doubling takes some balls from a few points to most of the sample, so this is a "
            "lower bound."
        )

    return survey.report(name, estimate)


def _doublings(survey: Survey) -> tuple[Floats, Floats, Floats]:
    """Radii, and log2 of each ball's gain in mass with its error: NaN where the ball is thin."""
    spanned = spanning_radii(survey)
    two = 2**survey.root
    octaves = math.log(spanned[-1], two) - math.log(spanned[0], two) + 1
    each = max(int(32 / octaves), 1)  # radii in an octave
    radii = two * spanned[-1] / two ** (np.arange(min(int(octaves * each), 63), -1, -1) / each)
    samples = ball_masses(survey, tuple(radii), 1)
    centers = len(samples[-1].shares)
    counts = np.hstack([balls.counts[:centers] for balls in samples])
    masses = np.hstack([balls.masses[:centers] for balls in samples])
    inner = np.where(counts[:, :-each] >= _FEWEST_INSIDE, counts[:, :-each], np.nan)
    inner[masses[:, :-each] > 0.9] = np.nan  # nothing is left to gain
    outer = np.where(counts[:, each:] >= _FEWEST_INSIDE, counts[:, each:], np.nan)
    errors = np.sqrt(1 / inner + 1 / outer) / math.log(2)
    gains = np.log2(masses[:, each:] / (masses[:, :-each] + 0 * errors))
    seen = np.isfinite(gains).any(axis=0)
    return radii[:-each][seen], gains[:, seen], errors[:, seen]
