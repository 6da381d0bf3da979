"""The greedy order of a space, whose prefixes are its nets."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nearspace._jit import Array
from nearspace.metrics import MetricLike
from nearspace.nets.farthest import traverse
from nearspace.nets.farthest.picks import Assignment, add_copies
from nearspace.search.arguments import checked_count, checked_radius, checked_rows
from nearspace.search.context import NOBODY
from nearspace.search.searcher import Searcher
from nearspace.search.segment import distinct
from nearspace.space import Space
from nearspace.tables import Scale


@dataclass(frozen=True, eq=False)
class _LazyAssignment:
    """Each point's nearest pick. Picking need not find all, so the rest wait until asked for."""

    centers: Array
    known: Assignment | Space  # the cells, or a private copy of the points to find them from
    threads: int

    @cached_property
    def cells(self) -> Assignment:
        cells = self._search(self.known) if isinstance(self.known, Space) else self.known
        labels, distances, _ = cells.by_row()
        labels[self.centers], distances[self.centers] = np.arange(len(self.centers)), 0.0
        return Assignment(labels, distances)

    def _search(self, space: Space) -> Assignment:
        different, id_map = distinct(space)
        found = Searcher.build(space.subset(self.centers), self.threads).knn(different, k=1)
        places, rows = id_map.members()
        return Assignment(found.indices[places, 0], found.distances[places, 0], rows)


@dataclass(frozen=True, eq=False)
class GreedyOrder:
    """Rows in farthest-first order. Owned item j goes by the id `len(data) + j`."""

    indices: Array
    radii: Array  # each pick's distance from all before it: never rising, infinite for a start
    predecessors: Array  # the nearest of those before it, or -1 for a start
    covering_radius: float  # no point is farther than this from the picks
    _assignment: _LazyAssignment = field(repr=False)
    _rows: int = field(repr=False)

    def __len__(self) -> int:
        return len(self.indices)

    def __repr__(self) -> str:
        return f"GreedyOrder(indices={self.indices}, covering_radius={self.covering_radius:.6g})"

    @cached_property
    def assignment(self) -> Array:
        """The row of each point's nearest pick, the earliest if several tie. A pick is its own."""
        return self._assignment.centers[self._assignment.cells.labels[: self._rows]]

    @property
    def distances(self) -> Array:
        """Each point's distance to its `assignment`."""
        return self._assignment.cells.distances[: self._rows]

    def net(self, epsilon: float) -> Array:
        """The shortest prefix that has every point within `epsilon`. Its picks are farther apart.

        >>> greedy([0, 1, 4, 10]).net(2)
        array([0, 3, 2])
        """
        epsilon = checked_radius(epsilon, "epsilon")
        if epsilon < self.covering_radius:
            raise ValueError(
                f"these {len(self)} picks cover the data only within {self.covering_radius:g}: "
                f"call greedy with radius={epsilon:g}"
            )
        return self.indices.compress((self.radii > epsilon) | (self.predecessors == NOBODY))


def greedy(
    data: Any,
    n: int | None = None,
    radius: float | None = None,
    metric: MetricLike = None,
    start: ArrayLike = 0,
    *,
    owned: Any = None,
    scale: Scale | None = None,
    threads: int | None = None,
) -> GreedyOrder:
    """Pick, again and again, the row farthest from all picked so far (Gonzalez's order).

    It stops at `n` picks, or once every row is within `radius` of one; with neither, it orders all
    rows. The order is exact, ties go to the lowest row, and no row repeats. It begins with `start`,
    a row or a list of rows. If `owned` holds items that you have already, it begins from those
    instead, and lists only the rows to add.

    Time is near-linear for a metric of low intrinsic dimension, and never much above one distance
    for each row and pick. Memory is linear.

    >>> order = greedy([0, 1, 4, 10], n=3)
    >>> order.indices, order.radii, order.assignment
    (array([0, 3, 2]), array([inf, 10.,  4.]), array([0, 0, 2, 3]))
    >>> greedy([0, 1, 4, 10], n=2, owned=[9]).indices
    array([0, 2])
    """
    space = Space.of(data, metric, scale)
    rows, floor = len(space), 0.0 if radius is None else checked_radius(radius)
    space, starts = _with_starts(space, start, owned)
    hidden = len(space) - rows
    most = rows if n is None else checked_count(n, "n", max(len(starts) - hidden, 0))
    if most > rows:
        raise ValueError(f"n is {most} but there are only {rows} rows")
    threads = space.usable(threads)
    picks, cells = traverse(space, starts, most + hidden, floor, threads)
    known = space.take(np.arange(len(space))) if cells is None else cells
    size = picks.size()
    assignment = _LazyAssignment(picks.rows[:size].copy(), known, threads)
    if radius is None and size < most + hidden:
        size = most + hidden
        add_copies(picks, assignment.cells.labels, size)
        assignment = _LazyAssignment(picks.rows[:size].copy(), assignment.cells, threads)
    earlier = picks.predecessors[hidden:size]
    predecessors = np.where(earlier == NOBODY, NOBODY, picks.rows[earlier])
    indices, radii = picks.rows[hidden:size], picks.radii[hidden:size]
    return GreedyOrder(indices, radii, predecessors, float(picks.radii[size]), assignment, rows)


def _with_starts(space: Space, start: ArrayLike, owned: Any) -> tuple[Space, Array]:
    """The space with any owned items after its own, and the rows of it that come first."""
    if owned is not None and len(extra := space.read(owned)):
        if np.ndim(start) or start != 0:
            raise ValueError("pass start or owned, not both: add the start rows to the owned items")
        joined = Space(space.points.join([extra]), space.metric)
        return joined, np.arange(len(space), len(joined))
    if not len(space):
        raise ValueError("the data has no rows to pick from")
    starts = checked_rows(start, len(space), "start")
    if not len(starts):
        raise ValueError("start must name at least one row")
    return space, starts
