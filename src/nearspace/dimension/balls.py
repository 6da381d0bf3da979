"""The mass of balls around sampled points, at every radius, from samples sized to each radius."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from nearspace.dimension.cleaning import RESOLVED
from nearspace.dimension.estimate import Floats, Rows
from nearspace.dimension.neighbors import nearest
from nearspace.dimension.survey import Survey, shared
from nearspace.index import Index

_RADII = 48
_ENOUGH = 48  # points in a typical ball; a radius with fewer moves on to a larger sample
_LISTED = 256  # queries whose matches are held at one time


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


@shared
def ball_masses(survey: Survey, radii: tuple[float, ...] | None, fullness: int) -> list[Balls]:
    """Measure balls of these increasing radii, or of radii that span the data; finest first.

    `fullness` multiplies the points that a ball must hold before a sample will do for it.
    """
    left = spanning_radii(survey) if radii is None else np.array(radii)
    size = min(len(survey), 2048 if survey.space.compiled else 256)
    most = survey.sample_size(survey.affordable(16384, fewest=512, seconds=1.0))
    rungs: list[Balls] = []
    while len(left):
        balls = _measure(survey, size, min(size, most), left)
        sparse = balls.counts.mean(axis=0) < fullness * _ENOUGH
        thin = int(sparse.sum()) if size < len(survey) else 0
        if thin < len(left):
            columns = (part[..., thin:] for part in (left, balls.counts, balls.masses))
            radius, counts, masses = columns
            rungs.insert(0, Balls(radius, counts, masses, balls.shares, size))
        left, size = left[:thin], (4 * size if 6 * size < len(survey) else len(survey))
    return rungs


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
