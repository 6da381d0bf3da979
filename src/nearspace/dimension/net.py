"""The greedy order of a survey: every net at once."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from nearspace.dimension.cleaning import RESOLVED
from nearspace.dimension.estimate import Floats
from nearspace.dimension.survey import Survey, shared
from nearspace.nets import greedy
from nearspace.space import Space

_MOST_PICKS = 20_480
_POINTS_A_CELL = 5  # a net finer than this runs out of sample, and stops growing


@dataclass(frozen=True, eq=False)
class Nets:
    """Points picked farthest first from `sampled` others, each `radii` away from those before."""

    picks: Space
    radii: Floats
    sampled: int
    floor: float

    def size(self, radius: Floats) -> Floats:
        """How many picks it takes to cover the sample with balls of each radius."""
        return np.searchsorted(-self.radii, -radius, side="left").astype(np.float64)

    def prefix(self, size: int) -> Space:
        """The first picks: a net, whose spacing is the radius of the last."""
        return self.picks.take(np.arange(min(size, len(self.picks))))

    def scales(self, count: int, fewest: int) -> Floats:
        """Increasing radii, from the finest net that the sample fills to one of `fewest` picks."""
        high = self.radii[min(fewest, max(len(self.picks) // 40, 1))]
        low = max(self.radii[len(self.picks) // _POINTS_A_CELL], RESOLVED * self.floor)
        low = min(low, high / (3 if self.floor else 1.01))
        return np.geomspace(max(low, min(self.floor, high / 1.01)), high, count) * (1 + 1e-4)

    def notes(self, survey: Survey) -> list[str]:
        """Say that the nets come from a sample, if that is so."""
        if self.sampled == len(survey):
            return []
        return [f"The nets are of a sample of {self.sampled:,} of the {len(survey):,} points."]


@shared
def nets_of(survey: Survey) -> Nets:
    """Order as much of the data as a few seconds allow."""
    sample = survey.sample(survey.affordable(6 * _MOST_PICKS, fewest=1000, seconds=10.0))
    order = greedy(sample, n=min(len(sample), _MOST_PICKS), threads=survey.threads)
    radii = np.minimum.accumulate(np.r_[np.inf, order.radii[1:]])
    return Nets(sample.take(order.indices), radii, len(sample), survey.floor)
