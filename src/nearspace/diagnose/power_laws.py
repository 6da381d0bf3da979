"""The mass of a ball around a point as a function of its radius, below what a sample resolves."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nearspace._jit import Array

RANKS = 32

_STABLE_RANK = 8  # a rank whose distance owes little to chance


@dataclass(frozen=True, eq=False)
class LocalPowerLaws:
    """Each point's increasing distances to its nearest of `sites` sampled rows.

    The ball out to the j-th of them holds a share of the data whose law is known, whatever the
    distribution. Each point has its own density, which its stable rank shows, and from there its
    balls shrink as those of `typical` points do (after Tao, Faloutsos and Papadias).
    """

    distances: Array
    sites: int

    def neighbor_distance(self, k: int, rows: int, typical: "LocalPowerLaws") -> Array:
        """The distance to the k-th nearest among `rows` rows."""
        if rows == self.sites:
            return self.distances[:, k - 1]
        copies = self._copies(rows)
        wanted = _log_mass(np.maximum(k - copies, 1), rows)
        radii = np.exp(self._offsets(wanted, typical) + np.interp(wanted, *typical._curve))
        if rows > self.sites and k <= self.distances.shape[1]:
            radii = np.fmin(radii, self.distances[:, k - 1])  # more rows can only be nearer
        return np.where(copies >= k, 0.0, np.nan_to_num(radii))

    def matches(self, radii: Array, rows: int, typical: "LocalPowerLaws") -> Array:
        """How many of `rows` rows lie within radii so small that the sample has few inside."""
        inside = ((self.distances > 0) & (self.distances <= radii[:, None])).sum(axis=1)
        offsets = self._offsets(_log_mass(inside.clip(1), self.sites), typical)
        with np.errstate(divide="ignore"):
            share = np.exp(np.interp(np.log(radii) - offsets, *typical._curve[::-1]))
        # The law may not stray further from the count than chance would.
        margin, growth = 1 + np.sqrt(inside), rows / self.sites
        expected = np.nan_to_num(share * self.sites).clip(inside - margin, inside + margin)
        return np.asarray(
            self._copies(rows) + inside * min(growth, 1) + expected * max(growth - 1, 0)
        )

    def _copies(self, rows: int) -> Array:
        """A lone copy may be the query itself, or its one twin, so it is not multiplied."""
        zeros = (self.distances == 0).sum(axis=1)
        return np.asarray(np.minimum(zeros, 1) + np.maximum(zeros - 1, 0) * rows / self.sites)

    @cached_property
    def _logs(self) -> Array:
        """The logs of the positive, finite distances, followed by NaN."""
        usable = (self.distances > 0) & (self.distances < np.inf)
        return np.sort(np.log(np.where(usable, self.distances, np.nan)))

    def _offsets(self, log_mass: Array, typical: "LocalPowerLaws") -> Array:
        """How much larger each point's balls are than typical ones, near this mass."""
        ranks = np.maximum(np.exp(log_mass) * self.sites, _STABLE_RANK).round().astype(int)
        ranks = np.minimum(ranks, np.isfinite(self._logs).sum(axis=1)).clip(1)
        usual = np.interp(_log_mass(ranks, self.sites), *typical._curve)
        return np.asarray(self._logs[np.arange(len(ranks)), ranks - 1] - usual)

    @cached_property
    def _curve(self) -> tuple[Array, Array]:
        """Log masses and their median log radii, carried below the first rank as a power law."""
        logs = self._logs[:, np.isfinite(self._logs).any(axis=0)]
        if logs.shape[1] < 2:
            return np.zeros(1), np.zeros(1)
        masses = _log_mass(np.arange(1, logs.shape[1] + 1), self.sites)
        radii, last = np.nanmedian(logs, axis=0), min(_STABLE_RANK, len(masses)) - 1
        slope = (radii[last] - radii[0]) / (masses[last] - masses[0])
        return np.r_[masses[0] - 100, masses], np.r_[radii[0] - 100 * slope, radii]


def _log_mass(rank: Array, rows: int) -> Array:
    """The median share of the data within a point's neighbor of this rank."""
    return np.asarray(np.log((rank - 1 / 3) / (rows + 1 / 3)))
