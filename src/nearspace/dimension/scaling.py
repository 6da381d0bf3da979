"""Find the straight part of a log-log curve, and fit its slope with an honest interval."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from nearspace.dimension.estimate import Curve, Estimate, Floats, Range

Z95 = 1.96

_FEWEST_POINTS = 4
_LEAST_RISE = math.log(4)  # a power law must hold while its quantity grows at least this much
_LEAST_SHARE = 0.3  # of the curve's whole rise, so that no short stretch is straight by luck
_HARMLESS_MISFIT = 0.01  # in log units; below it, a longer range beats a straighter one
_RIPPLE = 3  # neighboring residuals move together, so they count as this many times fewer
_MOST_DRIFT = 0.25  # relative change of slope between the halves of a scaling range


@dataclass(frozen=True, eq=False)
class PowerLaw:
    """A measured curve on which y = dimension * x + constant should hold, with x increasing.

    `scales` and `values` are what was measured; `x` and `y` are their logarithms after any
    correction, and `covariance` is the sampling covariance of y. `bias` is a systematic error
    that y may have, of either sign.
    """

    label: str
    scales: Floats
    values: Floats
    x: Floats
    y: Floats
    covariance: Floats
    bias: Floats | None = None

    @classmethod
    def of_counts(cls, label: str, scales: Floats, counts: Floats) -> PowerLaw:
        """The law of a count of pieces, which falls as their size grows."""
        # The count is of the set, which the sample fills, so it varies less than a Poisson count.
        covariance = 0.05 * covariance_of_counts(counts)
        return cls(label, scales, counts, np.log(scales), -np.log(counts), covariance)

    @property
    def steepness(self) -> float:
        """The slope from end to end, or 1 if the curve has no length."""
        run = np.ptp(self.x) if len(self.x) else 0.0
        return float(np.ptp(self.y) / run) if run else 1.0

    def rooted(self, root: float) -> PowerLaw:
        """Return the law against this root of the distances. Its `scales` stay as measured."""
        return replace(self, x=self.x / root)

    def part(self, points: slice) -> PowerLaw:
        """Return a stretch of the curve."""
        columns = (column[points] for column in (self.scales, self.values, self.x, self.y))
        scales, values, x, y = columns
        bias = None if self.bias is None else self.bias[points]
        return PowerLaw(self.label, scales, values, x, y, self.covariance[points, points], bias)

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


def fit(name: str, law: PowerLaw, scales: Range | None = None, power: float = 1.0) -> Estimate:
    """Fit the slope over the range `scales`, or over the longest straight range.

    An automatic fit also takes out the bend that edges leave. The interval joins sampling error,
    the scatter among ranges that fit nearly as well, the law's own bias, and that bend.
    """
    scales = checked_range(scales)
    blank = Estimate(name, curve=law.curve())
    windows = _Windows.of(law, scales)
    if not len(windows.first):
        where = "in the given range" if scales else "between the finest and the coarsest"
        return blank.noting(f"No scaling range: the data shows too few distinct scales {where}.")
    best = int(np.argmax(windows.last - windows.first) if scales else np.argmin(windows.cost))
    part = law.part(slice(windows.first[best], windows.last[best] + 1))
    slope, (drift, drift_error) = float(windows.slopes[best]), _drift(part)
    bent = abs(drift) > _MOST_DRIFT * slope + Z95 * drift_error
    moves = f"the slope moves from {slope + drift / 2:.2f} to {slope - drift / 2:.2f}"
    if bent and not scales:
        return blank.noting(f"No scaling range: even on the straightest part of the curve {moves}.")
    value, interval = _extrapolated(part, power, windows.scatter(best))
    ends = float(part.scales[0]), float(part.scales[-1])
    if scales:
        value, interval = slope, (min(interval[0], slope), max(interval[1], slope))
    found = replace(blank, value=value, interval=interval, scales=ends, details={"slope": slope})
    if bent:
        return found.noting(f"The curve is not straight in the given range: {moves}.")
    return found.noting(*windows.other_regimes(best))


def _extrapolated(law: PowerLaw, power: float, scatter: float) -> tuple[float, Range]:
    """The slope that a range tends to at fine scales, and its interval.

    Edges and curvature change a slope in proportion to the scale. That term is fitted too, and
    trusted as far as it stands out from noise and from the ripple that a fractal's curve has.
    """
    x = law.x - law.x[-1]
    design = np.column_stack([x, np.ones_like(x), np.exp(x / power)])
    plain, solver = np.linalg.pinv(design[:, :2])[0], np.linalg.pinv(design)
    residuals = law.y - design @ solver @ law.y
    ripple = _RIPPLE * (residuals @ residuals) / max(len(x) - 3, 1) * np.eye(len(x))
    change = solver[0] - plain
    bend = float(change @ law.y)
    trust = bend**2 / (bend**2 + change @ (law.covariance + ripple) @ change + 1e-24)
    weights = plain + trust * change
    value = float(weights @ law.y)
    bias = 0.0 if law.bias is None else float(plain @ law.bias)
    variance = weights @ (law.covariance + ripple / _RIPPLE) @ weights
    margin = Z95 * math.hypot(math.sqrt(max(variance, 0)), scatter, bias / 2, bend / 4)
    lean = bend / 2, _departure_of_fine_half(law, weights, ripple)
    return value, (max(value - margin + min(0, *lean), 0.0), value + margin + max(0, *lean))


def _departure_of_fine_half(law: PowerLaw, weights: Floats, ripple: Floats) -> float:
    """How far the fine half of a range departs from the whole, beyond what chance explains.

    A dimension is a limit at fine scales, and two opposite bends can pass for a straight line.
    """
    half = _slope_weights(law.x, np.array([0]), np.array([len(law.x) // 2]))[0]
    change = np.nan_to_num(half - weights)
    lean, variance = float(change @ law.y), change @ (law.covariance + ripple) @ change
    return float(lean**3 / (lean**2 + variance + 1e-24))


def checked_range(scales: Range | None) -> Range | None:
    """Return a user's range of scales as two floats, or raise ValueError."""
    if scales is None:
        return None
    ends = np.asarray(scales, dtype=np.float64)
    if ends.shape != (2,) or not 0 <= ends[0] < ends[1]:
        raise ValueError(f"scales must be (low, high) with 0 <= low < high, not {scales!r}")
    return float(ends[0]), float(ends[1])


def steepest_shown(n: int) -> float:
    """Eckmann and Ruelle's bound on the slope that n points can show."""
    return 2 * math.log10(max(n, 1))


def within_reach(estimate: Estimate, n: int, power: float = 1.0) -> Estimate:
    """Keep only the lower bound of a slope that is too steep for n points to show."""
    limit = steepest_shown(n) / power
    if not estimate.interval[1] > limit:
        return estimate
    return lower_bound(estimate).noting(
        f"{n:,} points cannot show a slope above about {limit:.1f}, so this is a lower bound. "
        "The intrinsic estimator corrects for the shortage."
    )


def lower_bound(estimate: Estimate) -> Estimate:
    """Keep what a fit has seen, and drop the extrapolation that too short a curve cannot bear."""
    seen = min(estimate.details["slope"], estimate.value)
    low = seen - (estimate.value - estimate.interval[0])
    return replace(estimate, value=seen, interval=(max(low, min(seen / 2, 1.0)), math.inf))


def pair_law(radii: Floats, shares: Floats, n: int) -> PowerLaw:
    """The law of the share of the pairs of n points within each radius, known by totals alone."""
    y = np.log(shares)
    # Pairs share their points, which adds an error that grows along the curve as a random walk.
    walk = np.minimum.outer(-y, -y) * 0.3 / max(n, 1)
    covariance = covariance_of_counts(shares * n * (n - 1) / 2) + walk
    return PowerLaw("share of the pairs within reach", radii, shares, np.log(radii), y, covariance)


def covariance_of_counts(counts: Floats) -> Floats:
    """Return the covariance of the logarithms of nested Poisson counts."""
    return 1 / np.maximum.outer(counts, counts)


@dataclass(frozen=True)
class _Windows:
    """Every run of points that could be the scaling range, with its least-squares line."""

    first: np.ndarray
    last: np.ndarray
    slopes: Floats
    cost: Floats

    @classmethod
    def of(cls, law: PowerLaw, scales: Range | None) -> _Windows:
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
        return cls(first, last, slopes, cost)

    def scatter(self, best: int) -> float:
        """How far the slope moves when the range is swapped for one that fits about as well."""
        support = (self.cost.min() / self.cost) ** 4
        return math.sqrt(np.average((self.slopes - self.slopes[best]) ** 2, weights=support))

    def other_regimes(self, best: int) -> list[str]:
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
                    f"steepens the fine scales. That slope is {self.slopes[rival]:.2f}."
                )
        return notes


def _candidates(law: PowerLaw, scales: Range | None) -> tuple[np.ndarray, np.ndarray]:
    low, high = scales or (0.0, math.inf)
    usable = np.flatnonzero((law.scales >= low * (1 - 1e-9)) & (law.scales <= high * (1 + 1e-9)))
    first, last = (usable[ends] for ends in np.triu_indices(len(usable), _FEWEST_POINTS - 1))
    rise = law.y[last] - law.y[first]
    least = max(_LEAST_SHARE * rise.max(initial=0), 1e-9 if scales else _LEAST_RISE)
    keep = (rise >= least) & (law.x[last] > law.x[first] + 1e-9)
    return first[keep], last[keep]


def _drift(law: PowerLaw) -> tuple[float, float]:
    """The slope of a range's fine half less that of its coarse half, and the error of that."""
    x = law.x - law.x.mean()
    # A parabola's slope changes between the halves by its square term times the range's length.
    weights = -np.linalg.pinv(np.vander(x, 3))[0] * (x[-1] - x[0])
    return float(weights @ law.y), math.sqrt(max(weights @ law.covariance @ weights, 0))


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
