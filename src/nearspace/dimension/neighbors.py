"""Distances to the k-th neighbor at every scale, from ever smaller samples of the sites."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from nearspace.dimension.estimate import Floats, Rows
from nearspace.dimension.survey import Survey, shared
from nearspace.points import Points
from nearspace.space import Space

RANKS = 32
THINNING = 4  # each rung of the ladder has this many times fewer sites than the last
_FEWEST_QUERIES = 400


class Table(NamedTuple):
    """Each query's nearest of `sites` others: increasing positive distances, and positions."""

    distances: Floats
    indices: Rows
    sites: int


def nearest(survey: Survey, size: int, queries: Rows, k: int) -> Table:
    """The neighbors in `survey.sample(size)` of the survey's own points at `queries`."""
    return around(survey, size, survey.space.points.take(queries), survey.rows[queries], k)


def around(survey: Survey, size: int, queries: Points, rows: Rows | None, k: int) -> Table:
    """Search `survey.sample(size)`, skipping copies and the sites too near in time to `rows`.

    Fewer than k columns come back if some query has no more neighbors than that.
    """
    size, probes = min(size, len(survey)), Space(queries, survey.space.metric)
    asked = k + 1 + min(2 * survey.theiler * size // len(survey), k)
    while True:
        distances, indices = survey.index(size).knn(probes, k=min(asked, size))
        apart = rows is None or np.abs(survey.rows[indices] - rows[:, None]) > survey.theiler
        usable = apart & (distances > 0)
        found = int(usable.sum(axis=1).min())
        if found >= k or asked >= size:
            break
        asked *= 2
    if not found:
        raise ValueError(f"a Theiler window of {survey.theiler} leaves some point no neighbor")
    kept = usable & (usable.cumsum(axis=1) <= min(k, found))
    shape = len(queries), -1
    return Table(distances[kept].reshape(shape), indices[kept].reshape(shape), size - 1)


@shared
def ladder(survey: Survey, queries: int, k: int) -> list[Table]:
    """The neighbors of the same queries among all the points, a quarter of them, and so on."""
    sizes = [len(survey)]
    while sizes[-1] >= 2 * max(k, RANKS) * THINNING:
        sizes.append(sizes[-1] // THINNING)
    # The upper rungs add only high ranks, which vary less, so costly queries can be fewer there.
    later = queries // 3 if queries == _FEWEST_QUERIES < len(survey) else queries
    counts = [queries] + [later] * (len(sizes) - 1)
    return [nearest(survey, size, np.arange(n), k) for size, n in zip(sizes, counts, strict=True)]


def query_count(survey: Survey) -> int:
    """How many points to measure from: more than this would hardly narrow an interval."""
    return survey.affordable(4096, fewest=_FEWEST_QUERIES, seconds=0.3)


def sampling_notes(survey: Survey, queries: int) -> list[str]:
    """Say that only some of the points were measured from, if that is so."""
    if queries >= len(survey):
        return []
    return [f"Measured from a sample of {queries:,} of the {len(survey):,} points."]


def checked_table(distances: ArrayLike, sites: int) -> Table:
    """Return a caller's neighbor distances as a table, less the rows that hold a zero."""
    distances = np.asarray(distances, dtype=np.float64)
    if distances.ndim != 2 or distances.shape[1] > sites:
        raise ValueError(
            f"expected a row of at most {sites} distances for each query, not {distances.shape}"
        )
    if len(bad := np.flatnonzero(~(np.isfinite(distances) & (distances >= 0)).all(axis=1))):
        raise ValueError(f"row {bad[0]} holds a distance that is negative, infinite or NaN")
    distances = np.sort(distances, axis=1)
    # A query's own copies are no neighbors. Give up columns for them, up to half.
    zeros = (distances == 0).sum(axis=1)
    spare = int(zeros[zeros <= distances.shape[1] // 2].max(initial=0))
    columns = zeros[zeros <= spare, None] + np.arange(distances.shape[1] - spare)
    kept = np.take_along_axis(distances[zeros <= spare], columns, axis=1)
    return Table(kept, np.empty((len(kept), 0), np.intp), sites)
