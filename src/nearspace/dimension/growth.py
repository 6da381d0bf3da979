"""How fast neighbor counts grow with distance, one doubling of the count at a time.

A neighborhood that holds the share p of a d-dimensional sample spans about p ** (1 / d) of its
width, so in high dimension even the nearest neighbors feel the edge, and the growth falls short of
d. The shortfall on a uniform ball follows from the volume of a lens, with no fitted constant.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from nearspace.dimension.estimate import Curve, Estimate, Floats, Range, unsettled
from nearspace.dimension.neighbors import Table
from nearspace.dimension.scaling import Z95
from nearspace.dimension.survey import RESOLVED, grid_step

NAME = "intrinsic dimension"
PARTS = slice(0, None, 2), slice(1, None, 2)  # the rows of two independent measurements
SAME = 1.15  # two values that differ by more than this factor are different answers

_OUTLIER = 14  # times the median step; an exponential variable gets this far once in 16,000
_LEAP = 0.4  # a band with under this share of the next one's slope crosses a gap in the data
_PAIRED = 0.65  # the first band keeps at least this share of the second's slope
# A level above noise, in log units. The development sets of benchmarks.accuracy measured these.
_LEVEL_SPAN = math.log(2.5)  # of distance; three doublings span it in up to 2.3 dimensions
_LEAST_FALL = 0.2  # in slope, over the four doublings before the level
_RIPPLE = 0.2  # the most that a fractal's slope varies along its level
_KNEE = 4  # the fall over the ripple; a steady decline gives 2.5

_OCTAVES, _STEPS = 10, 3  # the table runs from 1 to 1,024 dimensions, with 3 rows to a doubling
_LOG_MASSES = np.linspace(-22, -0.5, 87)


class Band(NamedTuple):
    """Neighborhoods that grow from log mass `low` to `high` as the log radius gains `stretch`."""

    low: float
    high: float
    stretch: float
    variance: float
    inner: float
    outer: float

    @property
    def slope(self) -> float:
        """The growth exponent: the dimension, before any correction."""
        return (self.high - self.low) / self.stretch

    @property
    def error(self) -> float:
        """The relative standard error of the slope."""
        return math.sqrt(self.variance) / self.stretch

    def shortfall(self, dimension: float) -> float:
        """How far, in log units, the slope would fall short on a ball of this dimension."""
        return ball_shortfall(dimension, self.low, self.high)

    def corrected(self, strength: float = 1.0) -> float:
        """The dimension with `strength` times a ball's shortfall undone."""
        return corrected_growth(self.slope, self.low, self.high, strength)


@dataclass(frozen=True)
class Growth:
    """Consecutive bands, from the finest scale to the coarsest.

    `parts` holds the same bands as each half of the queries sees them. Where the points come in
    clumps, the bands start past the leap out of them, `between_clumps`. Where that is doubtful,
    `rival` starts on the other side of the leap. The points can hold `most` dimensions.
    """

    bands: tuple[Band, ...]
    most: float = math.inf
    parts: tuple[Growth, ...] = ()
    rival: Growth | None = None
    between_clumps: bool = False

    @classmethod
    def of(cls, tables: Sequence[Table], most: float = math.inf) -> Growth:
        """Join the tables, the densest first."""
        floor = grid_step(tables[0].distances[:512, 0])
        rows: list[tuple[Band, ...]] = []  # a band from all the queries, then from each part
        for distances, _, sites in tables:
            reached = rows[-1][0].high if rows else -math.inf
            measured = (_bands(distances[part], sites, floor) for part in (slice(None), *PARTS))
            rows += [row for row in zip(*measured, strict=True) if row[0].low > reached - 0.3]
        rows = [row for row in rows if min(band.stretch for band in row) > 1e-9]
        past, share = _leap([row[0].slope for row in rows])
        within, between = (cls._of_rows(each, floor, most) for each in (rows, rows[past:]))
        if share >= 1.4 * _LEAP:
            return within
        # Clumps that a category sets apart are all about equally far, which is no dimension.
        if share >= _LEAP or between.finest().value > 1.2 * most:
            return replace(within, rival=between)
        return replace(between, rival=within if share > _LEAP / 2 else None, between_clumps=True)

    @classmethod
    def _of_rows(cls, rows: list[tuple[Band, ...]], floor: float, most: float) -> Growth:
        resolved = [row for row in rows if row[0].inner >= RESOLVED * floor]
        if not (rows := resolved if len(resolved) >= 2 else rows[-2:]):
            return cls(())
        whole, *parts = map(_without_pairs, zip(*rows, strict=True))
        return cls(whole, most, tuple(map(cls, parts)))

    def within(self, scales: Range) -> Growth:
        """Keep the bands whose middle lies in a range of scales."""
        low, high = scales
        return Growth(tuple(b for b in self.bands if low <= _middle(b) <= high), self.most)

    def joined(self, start: int = 0, stop: int | None = None) -> Band:
        """Return the bands from `start` up to `stop` as one."""
        run = self.bands[start:stop]
        gain = sum(band.high - band.low for band in run)
        return Band(
            run[0].low,
            run[0].low + gain,
            sum(band.stretch for band in run),
            sum(band.variance for band in run),
            run[0].inner,
            run[-1].outer,
        )

    def edge_strength(self) -> float:
        """How fast the growth declines with scale, as a multiple of its decline on a ball.

        Edges and uneven density slow the growth at coarser scales and curvature speeds it up, so
        data whose growth holds steady has no shortfall to undo.
        """
        if len(self.bands) < 5:
            return 1.0
        fine, coarse = self.joined(0, 3), self.joined(3, 6)
        dimension = fine.corrected()
        expected = coarse.shortfall(dimension) - fine.shortfall(dimension)
        seen = math.log(fine.slope / coarse.slope)
        prior = 4 * (fine.error**2 + coarse.error**2)  # where noise hides it, assume a ball
        return max((seen * expected + prior) / (expected**2 + prior), 0.0)

    def finest(self) -> Estimate:
        """The estimate from the first three bands, and more while they agree and feel no edge."""
        band = first = self.joined(0, 3)
        for stop in range(4, len(self.bands) + 1):
            wider = self.joined(0, stop)
            felt = wider.shortfall(band.slope) - self.bands[0].shortfall(band.slope)
            if felt > 0.01 or abs(math.log(wider.slope / first.slope)) > 0.03 + 2 * first.error:
                break
            band = wider
        return self.estimate(band, self.edge_strength())

    def above_noise(self) -> tuple[Estimate, list[float]]:
        """The estimate where the growth best levels off after a fall, and each part's score for it.

        A level must hold over three doublings of the count, and over distances far enough apart to
        be a power law. In many dimensions no sample spans that, and a level is an accident.
        """
        runs = []
        for first in range(2, len(self.bands) - 2):
            stops = range(first + 3, len(self.bands) + 1)
            wide = (stop for stop in stops if self.joined(first, stop).stretch >= _LEVEL_SPAN)
            runs += [(first, stop) for stop in itertools.islice(wide, 1)]
        if not runs:
            return Estimate(NAME), [0.0]
        scores = {run: [part._level_score(*run) for part in self.parts] for run in runs}
        first, stop = max(runs, key=lambda run: min(scores[run]))
        # The level's first band still holds a trace of noise, which one more band dilutes.
        return self.estimate(self.joined(first, stop + 1), 0.0), scores[first, stop]

    def _level_score(self, first: int, stop: int) -> float:
        """1 or more if the slope falls to these bands, rests there, and never rises again.

        Uneven density lowers the slope too, but steadily, and after a gap between clusters it
        recovers.
        """
        slopes = np.log([band.slope for band in self.bands])
        level, error = slopes[first:stop].mean(), self.joined(first, stop).error
        fall = slopes[max(first - 4, 0) : first].max() - level
        ripple = max(np.ptp(slopes[first:stop]), slopes[first:].max() - level)
        ripple = max(ripple - 2 * error, 0.01)
        return float(min(fall / _LEAST_FALL, fall / (_KNEE * ripple), _RIPPLE / ripple))

    def estimate(self, band: Band, edges: float) -> Estimate:
        """The estimate from one band, where edges are felt `edges` times as much as on a ball."""
        strength = min(edges, 1.0)  # a decline stronger than a ball's is more likely noise
        value = band.corrected(strength)
        # How much the answer depends on the range: the scatter of the bands in and just above it.
        inside = len(self.within((band.inner, band.outer)).bands)
        near = self.within((band.inner, math.inf)).bands[: inside + 2]
        scatter = float(np.log([part.corrected(strength) for part in near]).std()) / 2
        margin = Z95 * math.hypot(band.error, scatter)
        # Curvature may have inflated the growth, and uneven density may have slowed it further.
        low = band._replace(stretch=band.stretch * math.exp(margin)).corrected(strength - 1)
        high = band._replace(stretch=band.stretch * math.exp(-margin)).corrected(strength)
        high *= math.exp((min(edges, 2) + 0.5 - strength) * band.shortfall(value))
        details = {"growth": band.slope, "corrected_growth": value}
        scales = band.inner, band.outer
        found = Estimate(NAME, value, (low, high), scales, self.curve(strength), (), details)
        if value < 1.1 * band.slope:
            return found
        return found.noting(
            "A sample of this size understates a dimension this high, so the estimate is above the "
            f"{band.slope:.1f} that the neighbors show."
        )

    def misfit(self, found: Estimate, rank: float, *, flat: bool) -> float:
        """How far `rank` lies above an estimate, in units of what a surface of that rank explains.

        Corners cost a flat body up to one more shortfall of a ball. Curvature and uneven density
        cost up to three, but at most a fifth upward. Two hundredths cover the correction's own
        error. Where the finest bands scatter, a rank may also lie as low as the interval does.
        """
        band = self.within(found.scales).joined()
        finest = band.inner == self.bands[0].inner
        shortfall = band.shortfall(found.value)
        curved = 3 * shortfall if finest and not flat else 0
        curved = curved if rank < found.value else min(curved, 0.2)
        allowed = max(shortfall, curved) + 2 * band.error + 0.02
        if finest and rank < found.value:
            allowed = max(allowed, min(math.log(found.value / found.interval[0]), 1 / 3))
        return math.log(rank / found.value) / allowed

    def falls_toward(self, rank: int) -> bool:
        """Whether the slope falls with scale at least halfway to `rank`, as it does above noise."""
        return min(band.slope for band in self.bands) ** 2 < rank * self.joined(0, 2).slope

    def with_drift(self, found: Estimate) -> Estimate:
        """Say so if the coarsest scales have another dimension."""
        coarse = min(float(np.median(found.curve.slopes[-3:])), self.most)
        if abs(math.log(coarse / found.value)) < 0.25:
            return found
        return found.noting(
            f"The dimension depends on scale: it is about {coarse:.1f} at the coarsest scales "
            "measured. The estimate is for the nearest neighbors."
        )

    def capped(self, found: Estimate) -> Estimate:
        """No set has more dimensions than its columns hold, however its neighbors are spaced."""
        (low, high), most = found.interval, float(self.most)
        too_fast = f"neighbor counts grow faster than {most:g} dimensions allow"
        if found.value > 2 * most:
            return Estimate(NAME, curve=found.curve).noting(
                f"No scaling range: {too_fast}. The neighbors are nearly all equally far away, or "
                "pile up toward a limit."
            )
        value = min(found.value, most)
        capped = replace(found, value=value, interval=(low * value / found.value, min(high, most)))
        return capped if found.value <= SAME * most else unsettled(capped, too_fast)

    def curve(self, strength: float) -> Curve:
        """Return the corrected dimension against scale."""
        return Curve(
            "share of the points in reach",
            np.array([_middle(band) for band in self.bands]),
            np.exp([(band.low + band.high) / 2 for band in self.bands]),
            np.array([band.corrected(strength) for band in self.bands]),
        )


def _bands(distances: Floats, sites: int, floor: float) -> list[Band]:
    from scipy.special import digamma

    ranks = 2 ** np.arange(min(distances.shape[1], max(sites // 3, 2)).bit_length())
    masses = digamma(ranks) - digamma(sites)  # the mean log mass within the k-th neighbor
    logs = np.log(distances[:, ranks - 1])
    # A query with a near copy takes one enormous step, which would swamp the mean. In many
    # dimensions the usual step is tiny, and a neighbor at half the distance is not yet a copy.
    steps = np.diff(logs, axis=1)
    longest = max(_OUTLIER * np.median(steps, axis=0).max(initial=0), math.log(2))
    regular = (steps <= longest).all(axis=1)
    regular |= floor > 0 or regular.mean() < 0.4  # ties make the median meaningless
    radii, steps = np.exp(logs[regular].mean(axis=0)), steps[regular]
    stretch = steps.mean(axis=0)
    # Queries share their neighbors, so more of them cannot beat the error of the sites themselves.
    shared = 0.3 / sites + (0.2 * floor / radii[:-1]) ** 2
    variance = steps.var(axis=0) / len(steps) + shared * stretch**2
    columns = masses[:-1], masses[1:], stretch, variance, radii[:-1], radii[1:]
    return [Band(*row) for row in np.column_stack(columns).tolist()]


def _leap(slopes: list[float]) -> tuple[int, float]:
    """The first band beyond the likeliest leap out of clumps of near copies, and how it shows: the
    slope of the leaping band, which is among the lowest, as a share of the next one's."""
    fine = slopes[:-1][:4]
    low = [place for place, slope in enumerate(fine) if slope <= 1.3 * min(fine)]
    share, place = min(((slopes[i] / slopes[i + 1], i) for i in low), default=(1.0, 0))
    return min(place + 2, len(slopes) - 1), share


def _without_pairs(bands: tuple[Band, ...]) -> tuple[Band, ...]:
    """Points that come in pairs make the first step long. Limit it, so that the answer cannot jump
    as a few more pairs turn the step into a leap."""
    if len(bands) < 2:
        return bands
    first, second = bands[:2]
    longest = first.stretch * first.slope / (_PAIRED * second.slope)
    return (first._replace(stretch=min(first.stretch, longest)), *bands[1:])


def _middle(band: Band) -> float:
    return math.sqrt(band.inner) * math.sqrt(band.outer)


def ball_shortfall(dimension: float, low: float, high: float) -> float:
    """Return log(dimension / growth) on a ball, for neighborhoods of log mass `low` to `high`.

    >>> round(20 / math.exp(ball_shortfall(20, math.log(1e-3), math.log(2e-3))))
    16
    """
    place = _STEPS * min(max(math.log2(dimension), 0), _OCTAVES)
    row, part = int(place), place % 1
    return (1 - part) * _tabulated(row, low, high) + part * _tabulated(row + 1, low, high)


@functools.lru_cache(1024)
def _tabulated(row: int, low: float, high: float) -> float:
    inner, outer = np.interp([low, high], _LOG_MASSES, _ball_stretch(row))
    return math.log1p(max(outer - inner, 0) / (high - low))


def corrected_growth(growth: float, low: float, high: float, strength: float = 1.0) -> float:
    """Return the dimension that shows this growth, given `strength` times a ball's shortfall."""
    dimension = growth
    for _ in range(40):
        previous = dimension
        dimension = growth * math.exp(strength * ball_shortfall(previous, low, high))
        if abs(dimension - previous) < 1e-4 * dimension:
            break
    return dimension


@functools.cache
def _ball_stretch(row: int) -> Floats:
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
