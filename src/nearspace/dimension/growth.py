"""How fast neighbor counts grow with distance, one doubling of the count at a time."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nearspace.dimension import reference
from nearspace.dimension.estimate import Curve, Floats, Range

RESOLVED = 2.5  # distances below this many rounding steps say more of the grid than of the data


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
        bands = [band for band in bands if band.stretch > 1e-9]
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

    ranks = 2 ** np.arange(distances.shape[1].bit_length())
    masses = digamma(ranks) - digamma(sites)  # the mean log mass within the k-th neighbor
    logs = np.log(distances[:, ranks - 1])
    radii, steps = np.exp(logs.mean(axis=0)), np.diff(logs, axis=1)
    stretch = steps.mean(axis=0)
    # Queries share their neighbors, so more of them cannot beat the error of the sites themselves.
    shared = 0.3 / sites + (0.2 * floor / radii[:-1]) ** 2
    variance = steps.var(axis=0) / len(steps) + shared * stretch**2
    columns = masses[:-1], masses[1:], stretch, variance, radii[:-1], radii[1:]
    return [Band(*row) for row in np.column_stack(columns).tolist()]


def _middle(band: Band) -> float:
    return math.sqrt(band.inner) * math.sqrt(band.outer)
