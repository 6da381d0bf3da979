"""Counts on a grid over coordinates: quick, but tied to the axes."""

import math
from collections.abc import Iterator

import numpy as np

from nearspace.dimension.estimate import Floats
from nearspace.dimension.scaling import PowerLaw, pair_law
from nearspace.dimension.survey import RESOLVED, Survey
from nearspace.points import Dense

_MOST_VALUES = 1 << 20  # coordinates that are sorted into cells; more points are sampled
_POINTS_A_CELL = 6  # with fewer, cells that the set meets start to come up empty
_FINEST = 2.0**40  # cells along an axis


def occupied_cells(survey: Survey) -> PowerLaw:
    """The number of cells that hold a point, against their side."""
    sides, counts = [], []
    for side, masses, points in _grids(survey):
        if len(masses) * _POINTS_A_CELL > points and not survey.floor:
            break
        sides.append(side)
        counts.append(len(masses))
    return PowerLaw.of_counts(
        "occupied cells", np.array(sides[::-1]), np.array(counts[::-1], float)
    )


def pairs_in_cells(survey: Survey) -> PowerLaw:
    """The share of pairs that have a cell in common, against its side (Belussi and Faloutsos)."""
    if survey.theiler:
        raise ValueError("a grid cannot leave out neighbors in time, so it takes no Theiler window")
    sides, shares, points = [], [], 0
    for side, masses, points in _grids(survey):
        each = np.ones(points) if survey.masses is None else survey.masses[:points]
        own = 0.0 if survey.floor else float(each @ each)  # on a grid, a point is its cell
        share = (masses @ masses - own) / (each.sum() ** 2 - own)
        if share * points**2 < 200:
            break
        sides.append(side)
        shares.append(share)
    return pair_law(np.array(sides[::-1]), np.array(shares[::-1]), points)


def _grids(survey: Survey) -> Iterator[tuple[float, Floats, int]]:
    """Ever finer grids: the side of a cell, the mass in each occupied one, and the points used."""
    if not survey.has_coordinates:
        raise ValueError("a grid needs coordinates, and this metric has none: count without one")
    sample = survey.sample(max(_MOST_VALUES // survey.columns, 1000))
    values = sample.metric.coordinates(sample.points).astype(np.float64)
    values -= values.min(axis=0)
    step = survey.floor ** (1 / survey.power)
    extent = float(values.max()) * (1 + 1e-9) + step
    weights = None if survey.masses is None else survey.masses[: len(values)]
    cells = 2.0
    while cells < _FINEST and extent / cells >= RESOLVED * step:
        keys = Dense(np.floor((values + step / 2) * (cells / extent))).keys()
        masses = np.bincount(np.unique(keys, return_inverse=True)[1], weights).astype(np.float64)
        yield (extent / cells) ** survey.power, masses, len(values)
        # Dusts span many more scales than solids, so they take longer strides.
        stride = 2 ** (0.4 * min(math.log(cells) / math.log(max(len(masses), 2)), 2.0))
        cells = math.ceil(cells * stride)
