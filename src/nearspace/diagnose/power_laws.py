"""Local power laws: the mass of a ball around one point, as a function of its radius."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nearspace._jit import Array

RANKS = 32

_BANDWIDTH = 1.0  # in log mass: the ranks that count toward a fit
_STABLE_RANK = 8  # a rank whose distance owes little to chance
_OWN_WEIGHT = 0.2  # the share of a point's own trend below that rank that is real


class _Extrapolation(NamedTuple):
    """Each point's log radius: `shrunk` tells points apart, and the rest set their median."""

    shrunk: Array  # mostly from the stable rank, and so too large by a common amount
    far: Array  # the fit at the stable rank
    near: Array  # the fit at the smallest mass that the sample shows, or at the one wanted
    slope: Array
    beyond: Array  # how far below that the wanted log mass lies

    def shift(self) -> float:
        """The common amount. The middle half pool their slopes, whose noise a lever magnifies."""
        if not (known := np.isfinite(self.shrunk)).any():
            return 0.0
        low, high = np.quantile(self.far[known], [0.25, 0.75], method="nearest")
        middle = known & (low <= self.far) & (self.far <= high)
        reached = self.near + self.slope[middle].mean() * self.beyond
        return float(np.median(reached[known]) - np.median(self.shrunk[known]))


@dataclass(frozen=True, eq=False)
class LocalPowerLaws:
    """Each point's increasing distances to its nearest of `sites` sampled rows.

    The ball out to the j-th of them holds a share of the data whose mean logarithm is
    digamma(j) - digamma(sites + 1), whatever the distribution. Log radius is fitted as a straight
    line in that, near the mass of interest (after Tao, Faloutsos and Papadias).
    """

    distances: Array
    sites: int

    def neighbor_distance(self, k: int, rows: int, sampled: LocalPowerLaws) -> Array:
        """The distance to the k-th nearest among `rows` rows. `sampled` are typical points."""
        if rows == self.sites:
            return self.distances[:, k - 1]
        typical = sampled._extrapolated(k, rows)
        own = typical if sampled is self else self._extrapolated(k, rows)
        radii = np.exp(own.shrunk + typical.shift())
        if rows > self.sites and k <= self.distances.shape[1]:
            radii = np.minimum(radii, self.distances[:, k - 1])  # more rows can only be nearer
        return radii

    def _extrapolated(self, k: int, rows: int) -> _Extrapolation:
        copies = self._copies(rows)
        wanted = _log_mass(np.maximum(k - copies, 1), rows)
        first, stable = (
            np.maximum(wanted, _log_mass(rank, self.sites)) for rank in (1, _STABLE_RANK)
        )
        (near, slope), (far, _) = self._at(first), self._at(stable)
        shrunk = (1 - _OWN_WEIGHT) * far + _OWN_WEIGHT * (near + slope * (wanted - first))
        return _Extrapolation(
            np.where(copies >= k, -np.inf, shrunk), far, near, slope, wanted - first
        )

    def _at(self, log_mass: Array) -> tuple[Array, Array]:
        """The log radius that holds this mass, and the slope there."""
        center, log_radius, slope = self._line(log_mass)
        return log_radius + slope * (log_mass - center), slope

    def matches(self, radii: Array, rows: int) -> Array:
        """How many of `rows` rows lie within radii so small that the sample has few inside."""
        seen = (self.distances <= radii[:, None]).sum(axis=1)
        zeros = (self.distances == 0).sum(axis=1)
        center, log_radius, slope = self._line(_log_mass(np.maximum(seen - zeros, 1), self.sites))
        with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
            share = np.exp(center + (np.log(radii) - log_radius) / slope)
        # The law may not stray further from the count than chance would.
        inside = seen - zeros
        margin = 1 + np.sqrt(inside)
        expected = np.where(slope > 1e-9, share * self.sites, inside)
        expected = np.nan_to_num(expected).clip(np.maximum(inside - margin, 0), inside + margin)
        growth = rows / self.sites
        return np.asarray(
            self._copies(rows) + inside * min(growth, 1) + expected * max(growth - 1, 0)
        )

    def _copies(self, rows: int) -> Array:
        """A lone copy may be the query itself, or its one twin, so it is not multiplied."""
        zeros = (self.distances == 0).sum(axis=1)
        return np.asarray(np.minimum(zeros, 1) + np.maximum(zeros - 1, 0) * rows / self.sites)

    @cached_property
    def _logs(self) -> tuple[Array, Array, Array]:
        """Which neighbors are at a positive, finite distance; their log masses; their log radii."""
        usable = (self.distances > 0) & (self.distances < np.inf)
        by_rank = _log_mass(np.arange(usable.shape[1] + 1).clip(1), self.sites)
        return usable, by_rank[usable.cumsum(axis=1)], np.log(np.where(usable, self.distances, 1.0))

    def _line(self, near: Array) -> tuple[Array, Array, Array]:
        """For each point, a log mass, the log radius there, and the slope: 1 over the dimension."""
        usable, x, y = self._logs
        focus = np.clip(near, x[:, 0], x[:, -1])[:, None]
        # Ranks crowd together as they rise, and each speaks for the stretch that it covers.
        weights = np.exp((focus - x) * ((x - focus) / (2 * _BANDWIDTH**2) + 1)) * usable
        weights /= weights.sum(axis=1, keepdims=True).clip(1e-300)
        center, log_radius = np.vecdot(weights, x), np.vecdot(weights, y)
        x, y = x - center[:, None], y - log_radius[:, None]
        slope = np.vecdot(weights * x, y) / np.vecdot(weights * x, x).clip(1e-12)
        return center, np.where(usable.any(axis=1), log_radius, -np.inf), slope


def _log_mass(rank: Array | int, rows: int) -> Array:
    from scipy.special import digamma

    return np.asarray(digamma(rank) - digamma(float(rows + 1)))
