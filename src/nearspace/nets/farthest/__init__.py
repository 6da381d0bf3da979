"""The greedy order of a space, whose prefixes are its nets, and the choice of a way to compute it.

The three traversals give the same picks. Each has `advance`, which picks until there are so many
picks or no more are wanted, and `cells`, which gives every point's nearest pick if that is known.
"""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nearspace._jit import Array, run_chunks
from nearspace.metrics import MetricLike
from nearspace.nets.farthest.boxed import SAMPLE, BoxTraversal, pivot_embedding
from nearspace.nets.farthest.lazy import LazyTraversal
from nearspace.nets.farthest.picks import Assignment, Picks, add_copies, new_picks
from nearspace.nets.farthest.voronoi import VoronoiTraversal
from nearspace.nets.triangle import in_lengths, objection, steps_per_millisecond
from nearspace.search.arguments import checked_count, checked_radius, checked_rows
from nearspace.search.context import NOBODY
from nearspace.search.geometry.axes import coordinate_count
from nearspace.search.ids import merge_duplicates, spaced
from nearspace.search.searcher import Searcher
from nearspace.search.segment import distinct
from nearspace.space import Space
from nearspace.tables import Scale

Traversal = BoxTraversal | LazyTraversal | VoronoiTraversal

_FIRST_LOOK = 32  # picks, after which cells are first considered
_FEW_POINTS = 128
_PAIRS = 128
_MOST_COLUMNS = 32
_SHARE_BY_CELLS, _SHARE_BY_PIVOTS = 0.15, 0.4  # of the points, that a pick may affect


@dataclass(frozen=True, eq=False)
class _LazyAssignment:
    """Each point's nearest pick. Picking need not find all, so the rest wait until asked for."""

    centers: Array
    known: Assignment | Space  # the cells, or a private copy of the points to find them from
    threads: int

    @cached_property
    def cells(self) -> Assignment:
        cells = self._search(self.known) if isinstance(self.known, Space) else self.known
        labels, distances = np.empty(len(cells.labels), np.int64), np.empty(len(cells.labels))
        labels[cells.rows], distances[cells.rows] = cells.labels, cells.distances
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


def traverse(
    space: Space, starts: Array, most: int, floor: float, threads: int
) -> tuple[Picks, Assignment | None]:
    """Pick from `starts` on, until there are `most` picks or all points are within `floor`."""
    rows = _candidate_rows(space, starts, most)
    if rows is None:
        return _traverse(space, starts, most, floor, threads)
    picks, _ = _traverse(space.subset(rows), rows.searchsorted(starts), most, floor, threads)
    return picks._replace(rows=rows[picks.rows]), None


def _candidate_rows(space: Space, starts: Array, most: int) -> Array | None:
    """The rows that may be picked, if copies make that far fewer: a copy loses every tie."""
    if most <= _FIRST_LOOK or not space.metric.axioms.identity:
        return None
    rows, _ = merge_duplicates(space.points, np.arange(len(space)))
    return None if rows is None or 2 * len(rows) > len(space) else np.union1d(rows, starts)


def _traverse(
    space: Space, starts: Array, most: int, floor: float, threads: int
) -> tuple[Picks, Assignment | None]:
    if not _boxes_pay(space, most):
        lazy = LazyTraversal(space, new_picks(starts, most, floor), threads)
        if not _cells_pay(lazy):
            return _finish(lazy)
    boxable = _is_boxable(space)
    embedded = None if boxable else pivot_embedding(space, threads)
    if boxable or embedded:
        boxes = BoxTraversal(space, new_picks(starts, most, floor), threads, embedded)
        picks, cells = _finish(boxes)
        if picks.complete():
            return picks, cells
    return _finish(VoronoiTraversal(space, new_picks(starts, most, floor)))


def _finish(traversal: Traversal) -> tuple[Picks, Assignment | None]:
    _advance(traversal, len(traversal.picks.rows), "Picking")
    return traversal.picks, traversal.cells()


def _advance(traversal: Traversal, size: int, label: str = "") -> None:
    brief = steps_per_millisecond(traversal.space, len(traversal.space))
    run_chunks(lambda _, stop: traversal.advance(stop), size, 1, smallest=brief, label=label)
    if traversal.picks.fault[0] != NOBODY:
        raise traversal.space.fault(*traversal.picks.fault)


def _is_boxable(space: Space) -> bool:
    return space.embedding is not None and space.embedding.most < math.inf and space.compiled


def _boxes_pay(space: Space, most: int) -> bool:
    """Whether there are few enough coordinates for that to be clear without a trial."""
    if most <= _FIRST_LOOK or len(space) <= _FEW_POINTS or not _is_boxable(space):
        return False
    columns = coordinate_count(space)
    return columns <= _MOST_COLUMNS and most > 2 * columns**2


def _cells_pay(lazy: LazyTraversal) -> bool:
    """Make the first picks lazily, to see whether the radius gets small enough to prune by."""
    space, picks = lazy.space, lazy.picks
    size = max(_FIRST_LOOK, picks.given + 1)
    if len(space) <= _FEW_POINTS or 4 * size > len(picks.rows) or objection(space):
        return False
    enough = _radius_to_prune_by(space)
    while 4 * size <= len(picks.rows):
        _advance(lazy, size)
        if picks.complete():
            return False
        radius = picks.radii[size - 1]
        length = radius if in_lengths(space) is space else space.kernel().to_base(radius)
        if length < enough or (size > _PAIRS and _are_remote(space, picks.rows[:size], length)):
            return True
        size *= 2
    return False


def _radius_to_prune_by(space: Space) -> float:
    """The length below which a pick affects few points, by their cells or by pivots."""
    rows = spaced(len(space), SAMPLE)
    left, right = np.random.default_rng(0).integers(len(rows), size=(2, _PAIRS))
    lengths = in_lengths(space).between(rows[left], rows[right], 1)
    if not (apart := lengths > 0).any():
        return 0.0
    radius = np.quantile(lengths[apart], _SHARE_BY_CELLS, method="lower") / 2
    if embedded := pivot_embedding(space, 1, rows):
        gaps = embedded.between(left[apart], right[apart], 1)
        radius = max(radius, np.quantile(gaps, _SHARE_BY_PIVOTS, method="lower"))
    return float(radius)


def _are_remote(space: Space, picked: Array, radius: float) -> bool:
    """Whether the latest picks affect few points: where density varies, they are not typical."""
    rows = spaced(len(space), SAMPLE)
    lengths = in_lengths(space).between(picked[-len(rows) :], rows, 1)
    return bool(radius < np.quantile(lengths, _SHARE_BY_CELLS, method="lower") / 2)
