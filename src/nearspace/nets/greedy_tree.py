"""The greedy tree: linear space, exact in any metric, and fast in low intrinsic dimension.

A cell's farthest point becomes a child, and takes the points of that cell that are nearer to it.
Taking them from the cells around as well would follow the global greedy order, but builds far more
slowly and gives wider branches. A search is branch and bound: depth first, and into a nearer site
as soon as it is met.
"""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np

from nearspace._jit import Array, Family, inline, kernel, record, report_progress
from nearspace.metrics.base import DistanceKernel
from nearspace.nets.triangle import (
    Adapter,
    base_metric_adapter,
    for_kernels,
    in_lengths,
    limits,
    objection,
    widened,
)
from nearspace.points import Points
from nearspace.search.context import NOBODY, SearchContext
from nearspace.search.geometry.axes import is_tight
from nearspace.search.ids import IdMap
from nearspace.search.method import Method, Workload
from nearspace.space import Space
from nearspace.stored import stored

_MOST_DISTANCES = 128  # distances for each point of a cell, after which splitting it is given up
_BUILD_STEP_NANOSECONDS = 1e7  # between two chances for Ctrl-C
_STEP_NANOSECONDS = 20.0  # of a search
_WORTH_BUILDING = 1.25  # a tree must save at least this factor on a scan

Cursor = tuple[int, int, int, int, int]  # a site, and what `_open_cell` returns, as it is by now


@stored("nets.indexes.family.Family")
@record
class Branches(NamedTuple):
    """Site 0 is the root. The children of site s are the sites `firsts[s]:stops[s]`, eldest first,
    and all its descendants are `firsts[s]:ends[s]`. A site's branch is itself and its descendants.

    A branch lies nearer to its own site than to any ancestor, or to any elder sibling (its own or
    an ancestor's) that has children.
    """

    firsts: Array
    stops: Array
    ends: Array
    radii: Array  # from the site to its farthest descendant
    inner: Array  # bounds on the distance from its parent to its branch
    outer: Array  # this one holds for the younger siblings too


class Waiting(NamedTuple):
    """By site: a row, and until the site is settled, its distance to the center of its cell."""

    rows: Array
    distances: Array
    fault: Array


def grow_branches(space: Space) -> tuple[Branches, Array]:
    """The tree, and the row that each of its sites comes from. The metric must be prunable."""
    size, kernel = len(space), space.kernel()
    rows = np.arange(size)
    waiting = Waiting(rows, space.between(np.zeros_like(rows), rows, 1), np.full(2, NOBODY))
    branches = Branches(*np.zeros((3, size), np.int32), *np.zeros((3, size)))
    branches.firsts[0], branches.ends[0] = 1, size
    branches.radii[0] = waiting.distances[1:].max(initial=0)
    farthest = 1 + int(waiting.distances[1:].argmax()) if size > 1 else 1
    cursor: Cursor = 0, 1, size, farthest, _MOST_DISTANCES * (size - 1)
    work = int(_BUILD_STEP_NANOSECONDS / space.metric.cost(space.points)) + 1
    while cursor[0] < size:  # the first cell alone may take a minute, so a step can end within one
        with for_kernels(space, kernel) as usable:
            cursor = _split_cells(usable, branches, waiting, cursor, work)
        if waiting.fault[0] != NOBODY:
            raise space.fault(*waiting.fault)
        report_progress("Indexing", cursor[0], size)
    return branches, rows


@inline
def _take_branch(
    kernel: DistanceKernel, branches: Branches, waiting: Waiting, child: int, end: int
) -> tuple[int, int]:
    """Move the points up to `end` that are nearer to the child to the back, as its descendants.

    Returns the place of the farthest point that stays, and how many distances were measured.
    """
    rows, distances, fault = waiting
    prepared, gap = kernel.prepare(rows[child]), distances[child]
    place, first, inner, farthest, largest, measured = child + 1, end, gap, 0, -1.0, 0
    while place < first:
        row, held, distance = rows[place], distances[place], math.inf
        if gap <= widened(2 * held):
            distance, measured = kernel.distance(prepared, row, held), measured + 1
        if distance < held:
            first, inner = first - 1, min(inner, held)
            rows[place], distances[place] = rows[first], distances[first]
            rows[first], distances[first] = row, distance
            continue
        if distance != distance:
            fault[0], fault[1] = rows[child], row
        if held > largest:
            farthest, largest = place, held
        place += 1
    branches.firsts[child], branches.ends[child] = first, end
    branches.inner[child], branches.outer[child] = inner, gap
    return farthest, measured


@inline
def _open_cell(branches: Branches, distances: Array, site: int) -> tuple[int, int, int, int]:
    """Its first child's place, its end, its farthest point, and its budget of distances."""
    first, end = int(branches.firsts[site]), int(branches.ends[site])
    farthest = first
    for place in range(first, end):
        if distances[place] > distances[farthest]:
            farthest = place
    branches.radii[site] = distances[farthest] if first < end else 0.0
    return first, end, farthest, _MOST_DISTANCES * (end - first)


@kernel
def _split_cells(
    kernel: DistanceKernel, branches: Branches, waiting: Waiting, cursor: Cursor, work: int
) -> Cursor:
    """Go on for about `work` distances. Parents come first, so each site finds its cell waiting."""
    (rows, distances, _), (site, child, end, farthest, budget) = waiting, cursor
    while work > 0 and site < len(rows):
        if child < end and distances[farthest] > 0 and budget > 0:
            rows[child], rows[farthest] = rows[farthest], rows[child]
            distances[child], distances[farthest] = distances[farthest], distances[child]
            farthest, measured = _take_branch(kernel, branches, waiting, child, end)
            child, end = child + 1, int(branches.firsts[child])
            budget, work = budget - measured, work - measured
            continue
        for leaf in range(child, end):  # copies of the site, or points that no child draws away
            branches.inner[leaf], branches.outer[leaf] = distances[leaf], distances[farthest]
        branches.stops[site], site = end, site + 1
        if site < len(rows):
            child, end, farthest, budget = _open_cell(branches, distances, site)
    return site, child, end, farthest, budget


@record
class SiblingStack(NamedTuple):
    """A stack of runs of siblings. Each has the lengths from the query to their parent, and to the
    nearest site that their points turned down for them."""

    firsts: Array
    stops: Array
    parents: Array
    rivals: Array

    def put(self, depth: int, first: int, stop: int, parent: float, rival: float) -> None:
        self.firsts[depth], self.stops[depth] = first, stop
        self.parents[depth], self.rivals[depth] = parent, rival

    def get(self, depth: int) -> tuple[int, int, float, float]:
        return self.firsts[depth], self.stops[depth], self.parents[depth], self.rivals[depth]


def new_sibling_stack(sites: int) -> SiblingStack:
    return SiblingStack(*np.empty((2, sites), np.int32), *np.empty((2, sites)))


class Shortcut(Family, Protocol):
    """What a walk may do in place of measuring a site's branch."""

    def ignores(self, query: int, site: int) -> bool:
        return False

    def absorbs(
        self, collector: Any, branches: Branches, query: int, site: int, length: float
    ) -> bool:
        """Whether it has settled the site's descendants."""
        return False


@record
class NoShortcut(Shortcut):
    unused: int = 0  # a kernel cannot make a record with no arguments


@record
class _InBulk(Shortcut):
    """Counts a site's descendants unmeasured, if they all lie between the same two radii."""

    before: Array  # by site: the number of ids at all earlier sites

    def absorbs(
        self, collector: Any, branches: Branches, query: int, site: int, length: float
    ) -> bool:
        radius = branches.radii[site]
        shell = collector.bin(query, widened(length + radius))
        if shell == collector.radii.shape[1]:
            return False
        if shell and not length > widened(collector.radii[query, shell - 1] + radius):
            return False
        ids = self.before[branches.ends[site]] - self.before[branches.firsts[site]]
        collector.take_many(query, shell, ids)
        return True


@inline
def walk(
    branches: Branches,
    adapter: Adapter,
    pending: SiblingStack,
    shortcut: Shortcut,
    query: int,
    prepared: Any,
) -> None:
    firsts, stops, _, radii, inner, outer = branches
    worst, pruning_radius = limits(adapter, query)
    site, stop, parent, rival, depth, steps = 0, 1, 0.0, math.inf, 0, 0
    while True:
        # Points that are nearer to their parent than to a rival lie beyond the two's bisector.
        if site == stop or parent > widened(
            min(outer[site], rival + pruning_radius) + pruning_radius
        ):
            if depth == 0:
                break
            depth -= 1
            site, stop, parent, rival = pending.get(depth)
            continue
        child, site, steps = site, site + 1, steps + 1
        if inner[child] > widened(parent + pruning_radius) or shortcut.ignores(query, child):
            continue
        length = adapter.measure(query, prepared, child, widened(radii[child] + worst))
        if length <= worst:
            adapter.offer(query, child, length)
            worst, pruning_radius = limits(adapter, query)
        if firsts[child] == stops[child]:
            continue
        if length > widened(min(radii[child], rival + pruning_radius) + pruning_radius):
            continue
        rival = min(rival, length)
        if shortcut.absorbs(adapter.context.collector, branches, query, child, length):
            continue
        if length < parent:
            pending.put(depth, site, stop, parent, rival)
            site, stop, parent = firsts[child], stops[child], length
        else:
            pending.put(depth, firsts[child], stops[child], length, rival)
        depth += 1
    adapter.context.statistics.work[0] += steps * _STEP_NANOSECONDS


@kernel
def _walk_all(
    branches: Branches, adapter: Adapter, pending: SiblingStack, shortcut: Shortcut
) -> None:
    for query in range(adapter.context.size()):
        walk(branches, adapter, pending, shortcut, query, adapter.context.kernel.prepare(query))


@stored("nets.indexes.greedy_tree.GreedyTree", stored_as={"branches": "family"})
@dataclass(frozen=True, eq=False)
class GreedyTree(Method):
    branches: Branches

    name: ClassVar[str] = "greedy_tree"
    counts_in_bulk: ClassVar[bool] = True
    batch: ClassVar[tuple[int, int]] = (1, 4096)

    @classmethod
    def objection(cls, space: Space) -> str | None:
        return objection(space)

    @classmethod
    def forecast(cls, work: Workload, to_beat: float) -> float:
        if is_tight(work.space):
            return math.inf  # boxes around the coordinates rule out more, for less
        return _WORTH_BUILDING * super().forecast(work, to_beat)

    @classmethod
    def build(cls, space: Space, threads: int, **options: Any) -> tuple[Self, Array]:
        cls.refuse_options(options)
        branches, order = grow_branches(in_lengths(space))
        return cls(space.take(order), branches), order

    def search(self, context: SearchContext, queries: Points) -> None:
        self.walk(context, queries, NoShortcut())

    def count(self, context: SearchContext, queries: Points) -> None:
        if in_lengths(self.space) is self.space:  # the radii are lengths
            self.walk(context, queries, _InBulk(self.derived(context.id_map, _ids_before)))
        else:
            self.search(context, queries)

    def walk(self, context: SearchContext, queries: Points, shortcut: Shortcut) -> None:
        with base_metric_adapter(self.space, context, queries) as adapter:
            _walk_all(self.branches, adapter, new_sibling_stack(len(self.space)), shortcut)


def _ids_before(id_map: IdMap) -> Array:
    return np.cumsum(np.append(0, id_map.sizes()))
