"""The power laws of a measure: moments of mass at fixed radius, and of radius at fixed mass."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nearspace.dimension.estimate import Floats, Rows
from nearspace.dimension.neighbors import THINNING, Table, nearest
from nearspace.dimension.scaling import PowerLaw
from nearspace.dimension.survey import RESOLVED, Survey, per_survey
from nearspace.index import Index

_RADII = 48
_ENOUGH = 48  # points in a typical ball; a radius with fewer moves on to a larger sample
_LISTED = 256  # queries whose matches are held at one time

_FEWEST_PAIRS = 30
_FEWEST_INSIDE = 8  # points in a typical ball, before its mass can stand in a logarithm


@dataclass(frozen=True, eq=False)
class Balls:
    """A row for each center and a column for each radius, measured on a sample of `sites`.

    `counts` are the other points inside, `masses` their share of the measure, and `shares` the
    share of the measure that each center stands for. Smaller samples' centers are a prefix.
    """

    radii: Floats
    counts: Floats
    masses: Floats
    shares: Floats
    sites: int


@per_survey
def ball_masses(survey: Survey, radii: tuple[float, ...] | None, fullness: int) -> list[Balls]:
    """Measure balls of these increasing radii, or of radii that span the data; finest first.

    `fullness` multiplies the points that a ball must hold before a sample will do for it.
    """
    left = spanning_radii(survey) if radii is None else np.array(radii)
    size = min(len(survey), 2048 if survey.space.compiled else 256)
    most = survey.sample_size(survey.affordable(16384, fewest=512, seconds=1.0))
    samples: list[Balls] = []
    while len(left):
        balls = _measure(survey, size, min(size, most), left)
        sparse = balls.counts.mean(axis=0) < fullness * _ENOUGH
        thin = int(sparse.sum()) if size < len(survey) else 0
        if thin < len(left):
            counts, masses = balls.counts[:, thin:], balls.masses[:, thin:]
            samples.insert(0, Balls(left[thin:], counts, masses, balls.shares, size))
        left, size = left[:thin], (4 * size if 6 * size < len(survey) else len(survey))
    return samples


def spanning_radii(survey: Survey) -> Floats:
    """Radii in geometric steps, from that of the closest pairs to that of a third of all pairs."""
    probes = survey.affordable(2048, fewest=64, seconds=0.05)
    closest = nearest(survey, len(survey), probes, 1).distances
    some = survey.sample(64)
    apart = some.matrix(some.points, survey.threads)
    high = float(np.quantile(apart[apart > 0], 1 / 3))
    low = max(float(np.quantile(closest, 0.02)), RESOLVED * survey.floor)
    if not survey.floor:
        return np.geomspace(min(low, high / 1.01), high, _RADII)
    # On a coarse grid, finer scales than one would like are better than none.
    low = max(min(low, high / 3), 0.999 * survey.floor)
    return np.geomspace(low, max(high, 2 * low), _RADII) * (1 + 1e-4)  # clear of tied distances


def _measure(survey: Survey, size: int, queries: int, radii: Floats) -> Balls:
    if survey.theiler or (survey.masses is not None and np.ptp(survey.masses)):
        return _weigh(survey, size, queries, radii)
    counts = survey.index(size).count_curves(survey.sample(queries), radii) - 1.0
    masses = counts / (size - 1) + bool(survey.floor) / len(survey)  # on a grid, its own cell too
    return Balls(radii, counts, masses, np.full(queries, 1 / queries), size)


def _weigh(survey: Survey, size: int, queries: int, radii: Floats) -> Balls:
    """List the contents of each ball, so as to weigh them and to leave out time-mates."""
    sites, weights = _weighted_sample(survey, size)
    centers, shares = _weighted_sample(survey, queries)
    index = Index(survey.space.take(sites), threads=survey.threads)
    parts = [
        _contents(survey, index, sites, weights, centers[start : start + _LISTED], radii)
        for start in range(0, queries, _LISTED)
    ]
    counts, masses = (np.concatenate(part) for part in zip(*parts, strict=True))
    masses += _own_masses(survey)[centers, None]
    return Balls(radii, counts, masses / weights.sum(), shares / shares.sum(), size)


def _contents(
    survey: Survey, index: Index, sites: Rows, weights: Floats, centers: Rows, radii: Floats
) -> tuple[Floats, Floats]:
    found = index.within(survey.space.take(centers), radii[-1])
    owners = np.repeat(np.arange(len(centers)), found.counts)
    lapses = survey.rows[sites][found.indices] - survey.rows[centers][owners]
    apart = np.abs(lapses) > survey.theiler
    cells = owners * len(radii) + np.searchsorted(radii, found.distances)
    counts, masses = (
        np.bincount(cells, each, len(centers) * len(radii)).reshape(-1, len(radii)).cumsum(axis=1)
        for each in (apart, apart * weights[found.indices])
    )
    return counts.astype(np.float64), masses.astype(np.float64)


def _own_masses(survey: Survey) -> Floats:
    """What a ball holds at its very center: on a grid, a point stands for the cell around it."""
    if survey.masses is None or not survey.floor:
        return np.zeros(len(survey))
    rounded = not survey.weighted and survey.masses.max() > 1
    return survey.masses - rounded  # in a rounded sample, one of the copies is the center itself


def _weighted_sample(survey: Survey, size: int) -> tuple[Rows, Floats]:
    """Draw points by priority sampling, with weights under which every sum is unbiased."""
    masses = np.ones(len(survey)) if survey.masses is None else survey.masses
    # Light points are drawn too, since the orders below 1 depend on them.
    appeal = masses + masses.mean()
    priorities = appeal * len(survey) / np.arange(1, len(survey) + 1)
    order = np.argsort(-priorities, kind="stable")
    threshold = priorities[order[size]] if size < len(survey) else 0.0
    drawn = order[:size]
    return drawn, masses[drawn] * np.maximum(threshold / appeal[drawn], 1.0)


def at_fixed_radius(
    samples: Sequence[Balls], q: float, plain: bool, tilted: bool = False
) -> PowerLaw:
    """The mean of order q - 1 of the balls' masses, against their radius.

    In a `plain` sample, falling factorials of the counts make the moments unbiased. With `tilted`,
    the law is that of the balls that dominate the mean, and its slope is their exponent alpha.
    """
    radii, logs, effects, sites = [], [], [], []
    for balls in samples:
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
    return PowerLaw(label, np.exp(x), np.exp(y), x, y, _covariance(effects, sites, q))


def at_fixed_mass(
    tables: Sequence[Table], q: float, dimension: float, tilted: bool = False
) -> PowerLaw:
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
    return PowerLaw("mass of a ball", np.exp(x), np.exp(y), x, y, _covariance(effects, sites, q))


def integrated(law: PowerLaw) -> PowerLaw:
    """The integral of a correlation integral over log radius, whose slope is Takens' estimate."""
    if not (dimension := law.slope(None)) > 0:
        return law
    # These weights are exact for a power law, which also stands in below the first radius.
    steps = -np.expm1(-dimension * np.diff(law.x, prepend=-np.inf)) / dimension
    parts = np.tril(np.ones((len(steps), 1)) * steps * law.values)
    sums = parts.sum(axis=1)
    parts /= sums[:, None]
    covariance = parts @ law.covariance @ parts.T
    return PowerLaw("logarithmic energy", law.scales, sums, law.x, np.log(sums), covariance)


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
