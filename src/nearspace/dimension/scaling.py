"""Find the straight part of a log-log curve, and fit its slope with an honest interval."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from nearspace.dimension.estimate import Curve, Estimate, Floats, Range

Z95 = 1.96
GROUPS = 32  # independent groups of queries, whose scatter gives the sampling error

_FEWEST_POINTS = 4
_LEAST_RISE = math.log(4)  # a power law must hold while its quantity grows at least this much
_LEAST_SHARE = 0.3  # of the curve's whole rise, so that no short stretch is straight by luck
_HARMLESS_MISFIT = 0.01  # in log units; below it, a longer range beats a straighter one
_MOST_DRIFT = 0.25  # relative change of slope between the halves of a scaling range


@dataclass(frozen=True, eq=False)
class Law:
    """A measured curve on which y = dimension * x + constant should hold, with x increasing.

    `scales` and `values` are what was measured; `x` and `y` are their logarithms after any
    correction, and `covariance` is the sampling covariance of y.
    """

    label: str
    scales: Floats
    values: Floats
    x: Floats
    y: Floats
    covariance: Floats

    def curve(self) -> Curve:
        """Return the curve, with each local slope fitted over a few points on either side."""
        size = len(self.x)
        reach = max(1, size // 16)
        middle = np.arange(size)
        weights = _slope_weights(self.x, np.maximum(middle - reach, 0), middle + reach)
        return Curve(self.label, self.scales, self.values, weights @ self.y)

    def slope(self, scales: Range | None) -> float:
        """Return the fitted slope alone."""
        return fit("", self, scales).value


def fit(name: str, law: Law, scales: Range | None = None, power: float = 1.0) -> Estimate:
    """Fit the slope over the range `scales`, or over the longest straight range.

    The interval joins three errors: sampling, the scatter of slopes among the ranges that fit
    nearly as well, and the drift of the slope inside the range, carried on toward finer scales.
    """
    scales = checked_range(scales)
    blank = Estimate(name, curve=law.curve())
    windows = _Windows.of(law, scales)
    if not len(windows.first):
        where = "in the given range" if scales else "between the finest and the coarsest"
        return blank.noting(f"No scaling range: the data shows too few distinct scales {where}.")
    best = int(np.argmax(windows.last - windows.first) if scales else np.argmin(windows.cost))
    first, last, slope = windows.first[best], windows.last[best], float(windows.slopes[best])
    drift, drift_error = _drift(law, first, last)
    bent = abs(drift) > _MOST_DRIFT * slope + Z95 * drift_error
    moves = f"the slope moves from {slope + drift / 2:.2f} to {slope - drift / 2:.2f}"
    if bent and not scales:
        return blank.noting(f"No scaling range: even on the straightest part of the curve {moves}.")
    margin = Z95 * math.hypot(windows.errors[best], windows.scatter(best), drift / 4)
    # Edges and curvature bias a slope in proportion to the scale, which gives this remainder.
    unseen = drift / (2 * math.sinh(min((law.x[last] - law.x[first]) / 4, 20)))
    found = replace(
        blank,
        value=slope,
        interval=(max(slope - margin + min(unseen, 0), 0.0), slope + margin + max(unseen, 0)),
        scales=(float(law.scales[first]), float(law.scales[last])),
    )
    if bent:
        return found.noting(f"The curve is not straight in the given range: {moves}.")
    return found.noting(*windows.other_regimes(best, law))


def checked_range(scales: Range | None) -> Range | None:
    """Return a user's range of scales as two floats, or raise ValueError."""
    if scales is None:
        return None
    ends = np.asarray(scales, dtype=np.float64)
    if ends.shape != (2,) or not 0 <= ends[0] < ends[1]:
        raise ValueError(f"scales must be (low, high) with 0 <= low < high, not {scales!r}")
    return float(ends[0]), float(ends[1])


def within_reach(estimate: Estimate, n: int, power: float = 1.0) -> Estimate:
    """Keep only the lower bound of a slope that is too steep for n points to show."""
    limit = 2 * math.log10(max(n, 1)) / power  # Eckmann and Ruelle's bound
    if not estimate.interval[1] > limit:
        return estimate
    return replace(estimate, interval=(estimate.interval[0], math.inf)).noting(
        f"{n:,} points cannot show a slope above about {limit:.1f}, so this is a lower bound. "
        "The intrinsic estimator corrects for the shortage."
    )


def covariance_of_mean(terms: Floats) -> Floats:
    """Return the covariance of the column means of independent rows, from groups of rows."""
    groups = min(GROUPS, len(terms))
    centered = terms - terms.mean(axis=0)
    sums = np.array([centered[group::groups].sum(axis=0) for group in range(groups)])
    covariance: Floats = sums.T @ sums * (groups / max(groups - 1, 1) / len(terms) ** 2)
    return covariance


def covariance_of_counts(counts: Floats) -> Floats:
    """Return the covariance of the logarithms of nested Poisson counts."""
    return 1 / np.maximum.outer(counts, counts)


@dataclass(frozen=True)
class _Windows:
    """Every run of points that could be the scaling range, with its least-squares line."""

    first: np.ndarray
    last: np.ndarray
    slopes: Floats
    errors: Floats
    cost: Floats

    @classmethod
    def of(cls, law: Law, scales: Range | None) -> _Windows:
        first, last = _candidates(law, scales)
        weights = _slope_weights(law.x, first, last)
        slopes = weights @ law.y
        errors = np.sqrt(np.maximum(((weights @ law.covariance) * weights).sum(axis=1), 0))
        inside = _membership(len(law.x), first, last)
        residuals = _centered(law.y - slopes[:, None] * law.x, inside)
        misfit = (residuals**2).sum(axis=1) / inside.sum(axis=1)
        noise = errors * (law.x[last] - law.x[first])
        rise = law.y[last] - law.y[first]
        cost = np.sqrt(misfit + (noise / 3) ** 2 + _HARMLESS_MISFIT**2) / rise**1.5
        return cls(first, last, slopes, errors, cost)

    def scatter(self, best: int) -> float:
        """How far the slope moves when the range is swapped for one that fits about as well."""
        support = (self.cost.min() / self.cost) ** 4
        return math.sqrt(np.average((self.slopes - self.slopes[best]) ** 2, weights=support))

    def other_regimes(self, best: int, law: Law) -> list[str]:
        """Describe the straight ranges, apart from the best one, that have another slope."""
        notes = []
        for apart in (self.last <= self.first[best], self.first >= self.last[best]):
            rivals = np.flatnonzero(apart & (self.cost < 4 * self.cost[best]))
            if not len(rivals):
                continue
            rival = rivals[np.argmin(self.cost[rivals])]
            if abs(self.slopes[rival] / self.slopes[best] - 1) > 0.15:
                side = "finer" if self.first[rival] < self.first[best] else "coarser"
                notes.append(
                    f"The curve is also straight at {side} scales, with another slope. Noise "
                    "steepens the fine scales: see the plot, and pass scales= to choose."
                )
        return notes


def _candidates(law: Law, scales: Range | None) -> tuple[np.ndarray, np.ndarray]:
    low, high = scales or (0.0, math.inf)
    usable = np.flatnonzero((law.scales >= low * (1 - 1e-9)) & (law.scales <= high * (1 + 1e-9)))
    first, last = (usable[ends] for ends in np.triu_indices(len(usable), _FEWEST_POINTS - 1))
    rise = law.y[last] - law.y[first]
    least = max(_LEAST_SHARE * rise.max(initial=0), 1e-9 if scales else _LEAST_RISE)
    keep = (rise >= least) & (law.x[last] > law.x[first] + 1e-9)
    return first[keep], last[keep]


def _drift(law: Law, first: int, last: int) -> tuple[float, float]:
    """The slope of a range's fine half less that of its coarse half, and the error of that."""
    inside = slice(first, last + 1)
    x = law.x[inside] - law.x[inside].mean()
    # A parabola's slope changes between the halves by its square term times the range's length.
    weights = -np.linalg.pinv(np.vander(x, 3))[0] * (x[-1] - x[0])
    variance = weights @ law.covariance[inside, inside] @ weights
    return float(weights @ law.y[inside]), math.sqrt(max(variance, 0))


def _slope_weights(x: Floats, first: np.ndarray, last: np.ndarray) -> Floats:
    """One row per window, whose product with y is that window's least-squares slope."""
    offsets = _centered(x[None, :], _membership(len(x), first, last))
    spread = (offsets**2).sum(axis=1, keepdims=True)
    weights: Floats = offsets / np.where(spread > 1e-20, spread, np.nan)
    return weights


def _membership(size: int, first: np.ndarray, last: np.ndarray) -> np.ndarray:
    points = np.arange(size)
    inside: np.ndarray = (points >= first[:, None]) & (points <= last[:, None])
    return inside


def _centered(values: Floats, inside: np.ndarray) -> Floats:
    means = (values * inside).sum(axis=1, keepdims=True) / inside.sum(axis=1, keepdims=True)
    return np.where(inside, values - means, 0.0)
