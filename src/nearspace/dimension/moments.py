"""The power laws of a measure: moments of mass at fixed radius, and of radius at fixed mass."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from nearspace.dimension.balls import Balls
from nearspace.dimension.estimate import Floats
from nearspace.dimension.neighbors import THINNING, Table
from nearspace.dimension.scaling import Law

_FEWEST_PAIRS = 30
_FEWEST_INSIDE = 8  # points in a typical ball, before its mass can stand in a logarithm


def at_fixed_radius(rungs: Sequence[Balls], q: float, plain: bool, tilted: bool = False) -> Law:
    """The mean of order q - 1 of the balls' masses, against their radius.

    In a `plain` sample, falling factorials of the counts make the moments unbiased. With `tilted`,
    the law is that of the balls that dominate the mean, and its slope is their exponent alpha.
    """
    radii, logs, effects, sites = [], [], [], []
    for balls in rungs:
        exact = plain and q >= 2 and not tilted
        keep = _well_filled(balls, q, exact or (q == 2 and not tilted))
        masses = _log_falling(balls, q - 1) if exact else _log_masses(balls)
        log, effect = power_mean(masses[:, keep], balls.shares, q - 1, tilted)
        radii.append(balls.radii[keep])
        logs.append(log)
        effects += list(effect.T)
        sites += [balls.sites] * len(log)
    x, y = np.log(np.concatenate(radii)), np.concatenate(logs)
    label = "share of the pairs within reach" if q == 2 else "mass of a ball"
    return Law(label, np.exp(x), np.exp(y), x, y, _covariance(effects, sites, q))


def at_fixed_mass(tables: Sequence[Table], q: float, dimension: float, tilted: bool = False) -> Law:
    """The mass inside the k-th neighbor against the mean of order (1 - q) D of its distance.

    The slope equals D when `dimension` is the Renyi dimension D of order q (Badii and Politi).
    """
    xs, ys, effects, sites = [], [], [], []
    for table in tables:
        ranks = _ranks(table, q, first=table is tables[0])
        shares = np.full(len(table.distances), 1 / len(table.distances))
        logs = np.log(table.distances[:, ranks - 1])
        x, effect = power_mean(logs, shares, (1 - q) * dimension, tilted)
        xs.append(x)
        ys.append(_log_rank(ranks, q, tilted) - _log_rank(np.array(table.sites + 1), q, tilted))
        effects += list(dimension * effect.T)
        sites += [table.sites] * len(x)
    x, y = np.concatenate(xs), np.concatenate(ys)
    return Law("mass of a ball", np.exp(x), np.exp(y), x, y, _covariance(effects, sites, q))


def integrated(law: Law) -> Law:
    """The integral of a correlation integral over log radius, whose slope is Takens' estimate."""
    if not (dimension := law.slope(None)) > 0:
        return law
    # These weights are exact for a power law, which also stands in below the first radius.
    steps = -np.expm1(-dimension * np.diff(law.x, prepend=-np.inf)) / dimension
    parts = np.tril(np.ones((len(steps), 1)) * steps * law.values)
    sums = parts.sum(axis=1)
    parts /= sums[:, None]
    covariance = parts @ law.covariance @ parts.T
    return Law("logarithmic energy", law.scales, sums, law.x, np.log(sums), covariance)


def _ranks(table: Table, q: float, first: bool) -> np.ndarray:
    """Ranks in geometric steps that take over from the table before, up to a third of the sites."""
    columns = table.distances.shape[1]
    lowest = (1 if q <= 1 else 3) if first else 1.26 * columns / THINNING
    ranks = np.unique(np.round(columns / 1.26 ** np.arange(40)).astype(np.intp))
    return ranks[(ranks >= lowest - 0.5) & (ranks <= table.sites / 3)]


def _log_rank(rank: np.ndarray, q: float, tilted: bool) -> Floats:
    """The log of the mean of order 1 - q of the mass inside a rank, in units of one point."""
    from scipy.special import digamma, gammaln

    if tilted or abs(q - 1) < 1e-6:
        return np.asarray(digamma(rank + 1 - q))
    return np.asarray((gammaln(rank + 1 - q) - gammaln(rank)) / (1 - q))


def _well_filled(balls: Balls, q: float, unbiased: bool) -> np.ndarray:
    """Which radii have points enough in the balls that decide a mean of order q - 1."""
    if unbiased:
        return np.asarray(
            (balls.counts >= np.ceil(q - 1)).sum(axis=0)
            >= min(2 * _FEWEST_PAIRS, len(balls.counts) / 2)
        )
    logs = np.log1p(balls.counts)
    typical = power_mean(logs, balls.shares, min(q, 2) - 1)[0]
    return np.asarray(typical >= np.log(_FEWEST_INSIDE))


def _log_masses(balls: Balls) -> Floats:
    """Log masses, an empty ball being given a little so that every mean exists."""
    least = np.where(balls.masses > 0, balls.masses, 1.0).min(axis=0)
    empty = np.where(balls.counts.mean(axis=0) < _FEWEST_INSIDE, 1e-9, 0.3) * least
    return np.asarray(np.log(np.maximum(balls.masses, empty)))


def _log_falling(balls: Balls, order: float) -> Floats:
    """Log masses whose power `order` is unbiased: c (c - 1) ... in place of a power of c."""
    from scipy.special import gammaln

    counts = np.arange(balls.sites)
    falling = gammaln(counts + 1) - gammaln(np.maximum(counts + 1 - order, 0))
    logs: Floats = ((falling - falling[-1]) / order)[balls.counts.astype(np.intp)]
    return logs


def power_mean(
    logs: Floats, shares: Floats, order: float, tilted: bool = False
) -> tuple[Floats, Floats]:
    """The log of each column's weighted power mean, and each row's effect on it."""
    if abs(order) < 1e-6:
        mean = shares @ logs
        return mean, shares[:, None] * (logs - mean)
    top = (order * logs).max(axis=0)
    terms = shares[:, None] * np.exp(order * logs - top)
    total = terms.sum(axis=0)
    terms /= total
    if tilted:
        mean = (terms * logs).sum(axis=0)
        return mean, terms * (logs - mean)
    return (np.log(total) + top) / order, (terms - shares[:, None]) / order


def _covariance(effects: Sequence[Floats], sites: Sequence[int], q: float) -> Floats:
    """The sampling covariance of means, from the effect that each center has on each.

    A point sways a mean as a site too, about q - 1 times as much as it does as a center.
    """
    centers = np.array([len(effect) for effect in effects], dtype=np.intp)
    padded = np.zeros((len(effects), centers.max(initial=0)))
    for row, effect in zip(padded, effects, strict=True):
        row[: len(effect)] = effect
    as_site = np.sqrt(1 + max((q - 1) ** 2 + 2 * (q - 1), 1) * centers / np.array(sites))
    padded *= as_site[:, None]
    return padded @ padded.T
