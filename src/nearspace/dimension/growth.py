"""How fast neighbor counts grow with distance, one doubling of the count at a time."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nearspace.dimension import reference
from nearspace.dimension.cleaning import RESOLVED
from nearspace.dimension.estimate import Curve, Floats, Range

_OUTLIER = 14  # times the median step; an exponential variable gets this far once in 16,000
_STEEP_FALL, _RIPPLE = 0.33, 0.13  # in log slope: over four doublings, and within three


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
        return reference.shortfall(dimension, self.low, self.high)

    def corrected(self, strength: float = 1.0) -> float:
        """The dimension with `strength` times a ball's shortfall undone."""
        return reference.corrected(self.slope, self.low, self.high, strength)


@dataclass(frozen=True)
class Growth:
    """Consecutive bands, from the finest scale to the coarsest."""

    bands: tuple[Band, ...]

    @classmethod
    def of(cls, tables: Iterable[tuple[Floats, int]], floor: float = 0.0) -> Growth:
        """Join tables of (sorted positive distances, sites searched); earlier ones go first."""
        bands: list[Band] = []
        for distances, sites in tables:
            reached = bands[-1].high if bands else -math.inf
            bands += [band for band in _bands(distances, sites, floor) if band.low > reached - 0.3]
        bands = _past_clumps([band for band in bands if band.stretch > 1e-9])
        resolved = [band for band in bands if band.inner >= RESOLVED * floor]
        return cls(tuple(resolved if len(resolved) >= 2 else bands[-2:]))

    def within(self, scales: Range) -> Growth:
        """Keep the bands whose middle lies in a range of scales."""
        low, high = scales
        return Growth(tuple(b for b in self.bands if low <= _middle(b) <= high))

    def joined(self, start: int, stop: int) -> Band:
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

    def runs(self, length: int) -> list[Band]:
        """Return every run of `length` bands, finest first."""
        starts = range(max(len(self.bands) - length, 0) + 1)
        return [self.joined(start, start + length) for start in starts]

    def edge_strength(self, dimension: float) -> float:
        """How fast the growth declines with scale, as a multiple of its decline on a ball.

        Edges and uneven density slow the growth at coarser scales and curvature speeds it up, so
        data whose growth holds steady has no shortfall to undo.
        """
        if len(self.bands) < 5:
            return 1.0
        fine, coarse = self.joined(0, 3), self.joined(3, 6)
        expected = coarse.shortfall(dimension) - fine.shortfall(dimension)
        seen = math.log(fine.slope / coarse.slope)
        prior = 4 * (fine.error**2 + coarse.error**2)  # where noise hides it, assume a ball
        return max((seen * expected + prior) / (expected**2 + prior), 0.0)

    def plateau(self) -> Band | None:
        """Return a level stretch that lies well under a noisy start, if there is one."""
        start = self.joined(0, 2).corrected()
        levels = np.log([band.corrected() for band in self.runs(2)])
        for first in range(2, len(levels) - 2):
            run = self.joined(first, first + 4)
            if np.ptp(levels[first : first + 3]) < 0.04 and run.corrected() < 0.87 * start:
                return run
        return None

    def shelf(self) -> Band | None:
        """Return the flattest short stretch after a steep fall, as a fractal leaves above noise.

        A fractal's growth ripples, so it is never as level as a surface's. Uneven density lowers
        the growth too, but slowly, and after a gap between clusters it rises again.
        """
        slopes = np.log([band.slope for band in self.bands])
        ripples = {
            first: np.ptp(slopes[first : first + 3])
            for first in range(2, len(slopes) - 2)
            if slopes[max(first - 4, 0)] > slopes[first : first + 3].mean() + _STEEP_FALL
            and slopes[first:].max() < slopes[first : first + 3].mean() + _RIPPLE
        }
        first = min(ripples, key=ripples.__getitem__, default=None)
        return None if first is None or ripples[first] > _RIPPLE else self.joined(first, first + 3)

    def leaps(self, rank: int) -> bool:
        """Whether growth stalls well below `rank` and then recovers, as between clusters."""
        slopes = np.array([run.slope for run in self.runs(2)])
        least, after = slopes.min(), slopes[slopes.argmin() :]
        return bool(least < 0.8 * rank and after.max() > 2 * least)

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
    # A query with a near copy takes one enormous step, which would swamp the mean.
    steps = np.diff(logs, axis=1)
    regular = (steps <= _OUTLIER * np.median(steps, axis=0)).all(axis=1)
    regular |= floor > 0 or regular.mean() < 0.4  # ties make the median meaningless
    radii, steps = np.exp(logs[regular].mean(axis=0)), steps[regular]
    stretch = steps.mean(axis=0)
    # Queries share their neighbors, so more of them cannot beat the error of the sites themselves.
    shared = 0.3 / sites + (0.2 * floor / radii[:-1]) ** 2
    variance = steps.var(axis=0) / len(steps) + shared * stretch**2
    columns = masses[:-1], masses[1:], stretch, variance, radii[:-1], radii[1:]
    bands = [Band(*row) for row in np.column_stack(columns).tolist()]
    # Points that come in pairs make the first step long, and more varied than an exponential's.
    paired = len(bands) > 3 and stretch[1] > 0 and steps[:, 0].std() > 1.15 * stretch[0] > 0
    return bands[1:] if paired and bands[0].slope < 0.8 * bands[1].slope else bands


def _past_clumps(bands: list[Band]) -> list[Band]:
    """Drop the finest bands if they measure the leap out of a clump of near copies."""
    leaps = [
        place
        for place, (band, after) in enumerate(itertools.pairwise(bands[:5]))
        if band.slope < 0.4 * after.slope
    ]
    return bands[min(leaps[-1] + 2, len(bands) - 1) :] if leaps else bands


def _middle(band: Band) -> float:
    return math.sqrt(band.inner) * math.sqrt(band.outer)
