"""Distances to the k-th neighbor at every scale, from ever smaller samples of the sites."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nearspace.dimension.estimate import Floats, Rows
from nearspace.dimension.survey import Survey, per_survey
from nearspace.points import Points
from nearspace.space import Space

RANKS = 32
THINNING = 4  # each decimation keeps one in this many of the sites


class Table(NamedTuple):
    """Each query's nearest of `sites` others: increasing positive distances, and positions."""

    distances: Floats
    indices: Rows
    sites: int

    def rooted(self, root: float) -> Table:
        """The table in the metric of which its distances are this power."""
        return self if root == 1 else self._replace(distances=self.distances ** (1 / root))


def nearest(survey: Survey, size: int, count: int, k: int) -> Table:
    """The neighbors of the survey's first `count` points, in a sample of `size`.

    Where there are points enough, the even and the odd rows search disjoint samples, so that they
    are two independent measurements.
    """

    def search(queries: Rows, start: int) -> Table:
        every = len(queries) == len(survey)
        points = survey.space.points if every else survey.space.points.take(queries)
        return around(survey, size, points, survey.rows[queries], k, start)

    queries = np.arange(min(count, len(survey)))
    if 2 * size > len(survey):
        return search(queries, 0)
    even, odd = search(queries[::2], 0), search(queries[1::2], size)
    width = min(even.distances.shape[1], odd.distances.shape[1])
    order = np.argsort(np.r_[queries[::2], queries[1::2]])
    distances = np.vstack([even.distances[:, :width], odd.distances[:, :width]])[order]
    indices = np.vstack([even.indices[:, :width], odd.indices[:, :width]])[order]
    return Table(distances, indices, even.sites)


def around(
    survey: Survey, size: int, queries: Points, rows: Rows | None, k: int, start: int = 0
) -> Table:
    """Search `survey.index(size, start)`, skipping copies and the sites too near in time to `rows`.

    Fewer than k columns come back if some query has no more neighbors than that.
    """
    size, probes = min(size, len(survey)), Space(queries, survey.space.metric)
    index = survey.index(size, start)
    own = size == len(survey) and queries is survey.space.points  # the index has these prepared
    asked = k + 1 + min(2 * survey.theiler * size // len(survey), k)
    while True:
        most = min(asked, size)
        distances, indices = index.knn(k=most - 1) if own else index.knn(probes, k=most)
        indices = indices + start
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


@per_survey
def decimations(survey: Survey, queries: int, k: int, spare: int = 0) -> list[Table]:
    """The k neighbors, and `spare` more, among all the points, a quarter of them, and so on."""
    sizes = [len(survey)]
    while sizes[-1] >= 2 * max(k, RANKS) * THINNING:
        sizes.append(sizes[-1] // THINNING)
    # The thinned samples add only high ranks, which vary less, so fewer queries will do there.
    later = min(queries, max(queries // 16, survey.affordable(4096, fewest=400, seconds=0.3)))
    counts = [queries] + [later] * (len(sizes) - 1)
    return [nearest(survey, size, n, k + spare) for size, n in zip(sizes, counts, strict=True)]


def three_quarters(tables: list[Table], rounds: int) -> Iterator[list[Table]]:
    """The tables as they would be without each quarter of the points, with no new search.

    Each round draws new quarters. Points leave in pairs, so that even and odd rows stay apart.
    """
    blocks = np.tile(np.arange(4), (tables[0].sites // 8 + 1, 1))
    for turn in range(rounds):
        quarters = np.random.default_rng(turn).permuted(blocks, axis=1).repeat(2)
        for left_out in range(4):
            yield [_among(table, quarters != left_out) for table in tables]


def _among(table: Table, kept: NDArray[np.bool_]) -> Table:
    """Two thirds of the columns are filled. The few rows that fall short keep their last ones."""
    queries = kept[: len(table.distances)]
    distances, indices = table.distances[queries], table.indices[queries]
    spare = distances.shape[1] // 3
    dropped = ~kept[indices]
    dropped &= dropped.cumsum(axis=1, dtype=np.int8) <= spare
    first = np.argsort(dropped, axis=1, kind="stable")[:, : distances.shape[1] - spare]
    return Table(np.take_along_axis(distances, first, axis=1), indices[:, :0], table.sites * 3 // 4)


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
