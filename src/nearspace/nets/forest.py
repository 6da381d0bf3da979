"""A growing forest, and each site's nearest foreign neighbor: the nearest in another tree.

The search skips the parts of an index that lie wholly in the site's own tree.
"""

import math
import sys
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from nearspace._jit import Array, inline, kernel, record, run_chunks
from nearspace._jit.vectors import (
    Vector,
    at,
    bits,
    lane_numbers,
    load,
    lowest_bit,
    min_lane,
    minimum,
    splat,
    store,
    where,
)
from nearspace.metrics.base import SLACK
from nearspace.nets.greedy_tree import Branches, GreedyTree, Shortcut
from nearspace.points import Points
from nearspace.search.collectors import Collector
from nearspace.search.context import NOBODY, IdFilter, SearchContext, new_statistics
from nearspace.search.filter import FilterScan
from nearspace.search.geometry import VectorMethod
from nearspace.search.geometry.axes import coordinate_count, narrow_frame
from nearspace.search.geometry.cells import FAN, NEAREST
from nearspace.search.geometry.frame import Frame, Placed
from nearspace.search.kdtree import KDTree
from nearspace.search.kdtree.walk import LEAF, Leaves, search_leaf
from nearspace.search.method import Method, Workload
from nearspace.search.segment import Segment, build_segment
from nearspace.space import Space

Search = Callable[[SearchContext, Points], None]
_MIXED = -1  # the owner of a part with sites of several trees
_LARGEST = sys.float_info.max
_WIDE = 32  # columns, of which boxes keep only some
_FILTER_GAIN = 16  # it rules out this many sites in the time of one distance


@inline
def edge_name(end: int, other: int) -> int:
    """A number that orders edges of equal length by their lower end, then their higher."""
    return int(min(end, other)) * 2**31 + int(max(end, other))


@record
class Forest(NamedTuple):
    trees: Array  # by site: the number of its tree
    ids: Array  # by site
    sites: Array  # by id
    sizes: Array  # by tree

    def tree_of(self, site: int) -> int:
        tree: int = at(self.trees, site)
        return tree


@record
class Outgoing(NamedTuple):
    """For each tree, or for each of some sites: the best edge so far from it to another tree."""

    distances: Array
    ends: Array
    others: Array

    def consider(self, ids: Array, place: int, site: int, other: int, distance: float) -> None:
        if distance > self.distances[place]:
            return
        if distance == self.distances[place] and self.ends[place] >= 0:
            held = edge_name(ids[self.ends[place]], ids[self.others[place]])
            if held <= edge_name(ids[site], ids[other]):
                return
        self.distances[place], self.ends[place], self.others[place] = distance, site, other


def new_outgoing(limits: Array) -> Outgoing:
    """None yet, and none wanted beyond these distances."""
    return Outgoing(limits, *np.full((2, len(limits)), NOBODY, np.int32))


@record
class NearestForeign(Collector):
    """A collector that finds the nearest site in another tree than the query's."""

    forest: Forest
    outgoing: Outgoing  # by query, like the rest
    query_sites: Array
    trees: Array

    def worst_distance(self, query: int) -> float:
        worst: float = at(self.outgoing.distances, query)
        return worst

    def shrinks(self) -> bool:
        return True

    def take(self, query: int, id_: int, distance: float) -> bool:
        other = self.forest.sites[id_]
        if self.forest.trees[other] != self.trees[query]:
            self.outgoing.consider(self.forest.ids, query, self.query_sites[query], other, distance)
        return True


def _pruned_search(method: Method, trees: Array) -> Search:
    """The method's search for a `NearestForeign` collector, given each site's tree."""
    if isinstance(method, KDTree):
        return _pruned_kdtree_search(method, trees)
    if isinstance(method, GreedyTree):
        owners = trees.copy()
        _own_branches(method.branches, owners)
        return lambda context, queries: method.walk(
            context, queries, OwnBranches(owners, context.collector.trees)
        )
    return method.search


@record
class OwnBranches(Shortcut):
    owners: Array  # by site: the tree of its whole branch
    trees: Array  # by query

    def ignores(self, query: int, site: int) -> bool:
        return bool(self.owners[site] == self.trees[query])


@kernel
def _own_branches(branches: Branches, owners: Array) -> None:
    for site in range(len(owners) - 1, -1, -1):
        for child in range(branches.firsts[site], branches.stops[site]):
            if owners[child] != owners[site]:
                owners[site] = _MIXED


@record
class ForeignLeaves(NamedTuple):
    """`Leaves` whose keys are NaN, as for no site, where they belong to the query's tree."""

    leaves: Leaves
    owners: Array  # by site
    box_owners: Array
    trees: Array  # by query

    def keys(self, leaf: int, points: Array, query: int) -> Vector:
        own = load(self.owners, leaf * LEAF, LEAF) == at(self.trees, query)
        return where(own, math.nan, self.leaves.keys(leaf, points, query))

    def above(self, leaf: int, length: float) -> Any:
        return self.leaves.above(leaf, length)

    def totals(self, node: int, points: Array, query: int) -> Vector:
        """To the node's boxes, or infinity for those that hold no other tree."""
        own = load(self.box_owners, node * FAN, FAN) == at(self.trees, query)
        totals = self.leaves.boxes.totals(node, points, query, NEAREST)
        return where(own, math.inf, minimum(minimum(splat(_LARGEST, FAN), totals), math.inf))


@kernel
def _descend(
    view: ForeignLeaves,
    levels: Array,
    placed: Placed,
    context: SearchContext,
    trim: float,
    pending: Array,
) -> None:
    """Nearest box first, in float64: from afar, all the boxes of a small cluster have one key."""
    boxes, top = view.leaves.boxes, len(levels) - 1
    for query in range(len(placed.values)):
        radius, level, node = placed.outer(query, context.base_radius(query)), top, 0
        store(pending, top * FAN, view.totals(levels[top], placed.values, query))
        while level <= top:
            totals = load(pending, level * FAN, FAN)
            best = min_lane(totals)
            if best > min(boxes.total_above(radius * trim), _LARGEST):
                level, node = level + 1, node // FAN
                continue
            lane = lowest_bit(bits(totals == best))
            store(pending, level * FAN, where(lane_numbers(FAN) == lane, math.inf, totals))
            if level:
                level, node = level - 1, node * FAN + lane
                store(pending, level * FAN, view.totals(levels[level] + node, placed.values, query))
            else:
                radius = search_leaf(view, placed, context, query, node * FAN + lane, radius)  # type: ignore[arg-type]


def _pruned_kdtree_search(method: KDTree, trees: Array) -> Search:
    sites = _padded(trees, LEAF)
    levels = [_padded(_common(sites, LEAF), FAN)]
    while len(levels[-1]) > FAN:
        levels.append(_padded(_common(levels[-1], FAN), FAN))
    owners = np.concatenate(levels)
    # A radius is widened by SLACK for `to_base` and again for the frame, which can take in all of a
    # tiny cluster. A metric that rounds less gets that back.
    trim = (method.space.metric.slack / SLACK) ** 2

    def search(context: SearchContext, queries: Points) -> None:
        view = ForeignLeaves(method.leaves, sites, owners, context.collector.trees)
        pending = np.empty((len(levels), FAN))
        _descend(view, method.cells.levels, method.place(queries), context, trim, pending)

    return search


def _padded(owners: Array, group: int) -> Array:
    return np.append(owners, np.full(-len(owners) % group, owners[-1]))


def _common(owners: Array, group: int) -> Array:
    starts = np.arange(0, len(owners), group)
    lowest, highest = np.minimum.reduceat(owners, starts), np.maximum.reduceat(owners, starts)
    return np.where(lowest == highest, lowest, _MIXED)


class _WholeFilter(FilterScan):
    """A filter that drops no coordinate."""

    @classmethod
    def build_for(cls, space: Space, work: Workload, **options: Any) -> tuple[Self, Array]:
        return cls._in_frames(space, narrow_frame(work), Frame.of(space), work.threads)


class ForeignSearch:
    """The few coordinates that find the neighbors within wide clusters may not tell which cluster
    is next. A filter on all of them then takes over, although it measures the query's own tree.
    """

    def __init__(self, given: Space, segment: Segment, forest: Forest, threads: int) -> None:
        self.given, self.space, self.segment = given, segment.method.space, segment
        self.forest, self.threads = forest, threads

    def begin_round(self) -> None:
        self._search = _pruned_search(self.segment.method, self.forest.trees)

    def nearest(self, query_sites: Array, limits: Array) -> Outgoing:
        """For each of these sites, the shortest edge out of its tree that is within its limit."""
        found, spent = new_outgoing(limits), [0]

        def work(start: int, stop: int) -> None:
            outgoing = Outgoing(*(part[start:stop] for part in found))
            spent.append(self._fill(query_sites[start:stop], outgoing))

        fewest, most = self.segment.method.batch
        run_chunks(
            work, len(query_sites), self.threads, smallest=fewest, largest=most, label="Linking"
        )
        if self._filter_beats(query_sites, sum(spent)):
            whole = Workload(self.space, self.threads)
            self.segment = build_segment(_WholeFilter, whole, self.segment.id_map)
            self.begin_round()
        return found

    def _fill(self, query_sites: Array, outgoing: Outgoing) -> int:
        """Returns the number of distances that it took."""
        forest, points = self.forest, self.space.points.take(query_sites)
        own, id_map = forest.ids[query_sites], self.segment.id_map
        statistics = new_statistics(len(query_sites))
        collector = NearestForeign(forest, outgoing, query_sites, forest.trees[query_sites])
        kernel = self.segment.method.space.kernel(points)
        self._search(SearchContext(kernel, id_map, collector, IdFilter(own), statistics), points)
        if statistics.fault[0] != NOBODY:
            raise self.given.fault(own[statistics.fault[0]], id_map.ids[statistics.fault[1]])
        return int(statistics.evaluations.sum())

    def _filter_beats(self, query_sites: Array, distances: int) -> bool:
        method = self.segment.method
        reduced = isinstance(method, VectorMethod) and not isinstance(method, _WholeFilter)
        if not reduced or coordinate_count(self.space) <= _WIDE:
            return False
        own = self.forest.sizes[self.forest.trees[query_sites]].sum(dtype=np.int64)
        slower = distances > own + len(query_sites) * len(self.space) // _FILTER_GAIN
        return bool(slower) and not FilterScan.objection(self.space)
