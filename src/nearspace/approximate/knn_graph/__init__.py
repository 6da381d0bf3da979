"""Every site's own neighbors to a recall, with no index: clusters of byte codes are joined in bulk.

A sample whose true neighbors are known plans the join, and then measures its recall. In one pass,
`clusters` says which sites meet, `join` fills a shortlist for each from their `codes`, and `rerank`
turns the shortlists into true distances. What the codes cannot rank is then searched exactly.
"""

import bisect
import itertools
import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nearspace._jit import Array
from nearspace.approximate.beam import LIST_LANES
from nearspace.approximate.knn_graph.clusters import Clusters, Groups
from nearspace.approximate.knn_graph.codes import ERROR, encode
from nearspace.approximate.knn_graph.join import join
from nearspace.approximate.knn_graph.rerank import CodeScan, Rerank
from nearspace.approximate.tuning import Recall
from nearspace.search.batch import Batch, Source
from nearspace.search.context import spans_of
from nearspace.search.filter import FilterScan
from nearspace.search.geometry.axes import NANOSECONDS_PER_CODE, coordinate_count
from nearspace.search.ids import IdMap
from nearspace.search.kdtree import KDTree
from nearspace.search.method import Method, Workload
from nearspace.search.planner import best_method
from nearspace.search.requests import FindNearest
from nearspace.search.results import Neighbors
from nearspace.search.searcher import Searcher
from nearspace.search.segment import Segment, build_segment
from nearspace.space import Space


@dataclass(frozen=True, eq=False)
class Task:
    """The ids count from 0 with no gap, so that an id is also a row of the answer."""

    space: Space
    id_map: IdMap
    k: int
    threads: int

    @cached_property
    def site_by_id(self) -> Array:
        sites, ids = self.id_map.members()
        table = np.empty(len(ids), np.int32)
        table[ids] = sites
        return table

    @cached_property
    def ids(self) -> Array:
        return np.arange(len(self.site_by_id), dtype=np.int32)

    def ask(self, method: Method, ids: Array, order: Array | None = None) -> Neighbors:
        """A row for each of these ids. `order` is the one to search them in."""
        rows = np.arange(len(ids)) if order is None else order
        source = Source(self.space.points, self.site_by_id[ids[rows]], rows, ids[rows])
        radii = np.broadcast_to(math.inf, len(ids))
        batch = Batch([Segment(method, self.id_map)], [source], radii, self.threads, query_rows=ids)
        request = FindNearest(len(self.ids), self.k)
        return request.for_ids(request.run(batch), ids)  # type: ignore[no-any-return]

    def exact_index(self, sites: Array | None = None) -> Searcher:
        """Of all sites, or of these."""
        space, id_map = self.space, self.id_map
        if sites is not None:
            space, id_map = space.subset(sites), id_map.take(sites)
        work = Workload(space, self.threads)
        segment = build_segment(best_method(work), work, id_map)
        return Searcher(space, [segment], id_map.total(), len(self.ids), self.threads)

    def exactly(self, index: Searcher | None = None) -> Neighbors:
        """The neighbors among all sites, or among those of an `exact_index`."""
        return (index or self.exact_index()).knn(k=self.k, radius=math.inf)


FEWEST_SITES = 4096
_FEWEST_COLUMNS, _LARGEST_K = 9, 128
_SAMPLE = 600  # can show any recall to within 0.01
_FIRST_LOOK = 16
_WORTH_A_FORECAST = 200_000  # sites; for fewer it takes longer than it could save
_GRAPH_NANOSECONDS = 40_000  # to link a site
_MOST_UNRESOLVED = 0.35  # of the sites: past this, their repair costs as much as exact search
_MOST_UNRESOLVED_PAIRS = 1000  # for an average site: each of them ties, and so is filed
# The share of the allowed misses that the clusters may cause, and the length of the shortlists.
_ATTEMPTS = (0.92, 1), (0.5, 2)


def suits(space: Space) -> bool:
    """Whether the metric and the form of the points allow a join, and it may beat a tree."""
    embedding = space.embedding
    if not (embedding and embedding.norm <= 2 and embedding.tight) or FilterScan.objection(space):
        return False
    return coordinate_count(space) >= _FEWEST_COLUMNS


def neighbors(space: Space, id_map: IdMap, k: int, recall: float, threads: int) -> Neighbors | None:
    """By a join, or exactly where that is as fast. None where a graph would repay its build.

    The ids must count from 0 with no gap, and be more than k.
    """
    task = Task(space, id_map, k, threads)
    if k > _LARGEST_K or len(space) < max(FEWEST_SITES, 64 * k) or _index_is_as_fast(task):
        return task.exactly()
    if found := _joined(task, recall):
        return found
    index = task.exact_index()
    return task.exactly(index) if index.segments[0].method.trial(k) < _GRAPH_NANOSECONDS else None


def _width(task: Task) -> int:
    """Of a shortlist: the site itself, its neighbors, and some for the codes' errors."""
    fine = task.space.embedding and task.space.embedding.norm == 2  # a step for each point
    spare = max(3, task.k // 8) if fine else max(12, task.k // 2)
    return -(-(task.k + 1 + spare) // LIST_LANES) * LIST_LANES


def _cluster_count(task: Task) -> int:
    """Finding a site's clusters then costs about as much as visiting them."""
    return min(int(2.5 * len(task.space) ** 0.5), len(task.space) // (2 * _width(task)))


def _index_is_as_fast(task: Task) -> bool:
    space, columns = task.space, coordinate_count(task.space)
    if len(space) < max(_WORTH_A_FORECAST, 1000 * columns):
        return False
    least = 3 * _cluster_count(task) * (0.3 + NANOSECONDS_PER_CODE * columns)
    work = Workload(space, task.threads)
    return any(kind.forecast(work, least) < least for kind in (FilterScan, KDTree))


def _joined(task: Task, recall: float) -> Neighbors | None:
    """None if the codes are too coarse for these sites."""
    coded = encode(task.space, task.threads)
    if not np.isfinite(coded.terms).all():
        return None
    exact_scan = CodeScan(task.space, coded, task.site_by_id)
    sample = np.random.default_rng(0).choice(
        task.ids, max(_cluster_count(task) // 3, _SAMPLE), False
    )
    if (
        unresolved_rows(exact_scan, task.ask(exact_scan, sample[:_FIRST_LOOK])).mean()
        > 2 * _MOST_UNRESOLVED
    ):
        return None
    truth = task.ask(exact_scan, sample)
    unresolved = unresolved_rows(exact_scan, truth)
    if unresolved.mean() > _MOST_UNRESOLVED:
        return None
    clusters = Clusters.of(coded, _cluster_count(task), task.threads)
    detours, needs = clusters.detours(task.site_by_id[sample], task.site_by_id[truth.indices])
    needs[unresolved] = 0
    for share, lengthening in _ATTEMPTS:
        detour = _least_detour(needs, 1 - share * (1 - recall))
        met = detours <= detour
        pairs = met @ clusters.sizes
        if np.mean(pairs * unresolved) > _MOST_UNRESOLVED_PAIRS:
            return None
        if pairs.mean() > 0.8 * len(task.space):
            return task.exactly()
        width = lengthening * _width(task)
        effort = Effort(detour, met.sum(axis=1).mean(), width, 0.05 * (1 - recall))
        found = _search(task, exact_scan, clusters, effort)
        measured = Recall.of(found.distances[sample], truth.distances)
        if measured.meets(recall):
            return replace(found, recall=measured)
    return None


def _least_detour(needs: Array, target: float) -> float:
    """`needs` has, for each true neighbor of the sample, the detour that would find it."""

    def enough(detour: float) -> bool:
        return Recall.of(needs, np.full_like(needs, detour)).meets(target)

    steps = np.unique(needs)
    return float(steps[bisect.bisect_left(steps, True, hi=len(steps) - 1, key=enough)])


_VISITS_HELD = 32, 1 << 23  # at a time: for each site, or in all if that is more
_RESOLUTION = 4.0  # codes cannot rank the sites that lie within this many times their error


@dataclass(frozen=True)
class Effort:
    detour: float  # the longest that a site makes
    visits: float  # that a site then makes, on average
    width: int  # of a shortlist
    neglect: float  # the share of unresolved rows that is not worth repairing


def _search(task: Task, exact_scan: CodeScan, clusters: Clusters, effort: Effort) -> Neighbors:
    everyone = np.arange(len(task.space), dtype=np.int32)
    most = max(_VISITS_HELD[0] * len(everyone), _VISITS_HELD[1])
    first, *rest = np.array_split(everyone, int(effort.visits * len(everyone) / most) + 1)
    homes, visitors = clusters.visits(first, effort.detour)
    homes = np.concatenate([homes, clusters.route(everyone[len(first) :])])
    waves = itertools.chain([visitors], (clusters.visits(part, effort.detour)[1] for part in rest))
    members = Groups.of(homes, everyone, len(clusters))
    entries = join(exact_scan.coded, members, waves, effort.width, task.threads)
    method = Rerank(task.space, exact_scan.coded, task.site_by_id, entries)
    by_cluster = Groups.of(homes[task.site_by_id], task.ids, len(clusters)).sites
    found = task.ask(method, task.ids, by_cluster)
    _repair(task, exact_scan, found, effort.neglect)
    return found


def _repair(task: Task, exact_scan: CodeScan, found: Neighbors, neglect: float) -> None:
    """Rows with too few neighbors are searched exactly, and unresolved ones among themselves."""
    unresolved = unresolved_rows(exact_scan, found)
    if len(short := task.ids[found.indices[:, -1] < 0]):
        _overwrite(found, task.ask(exact_scan, short), slice(None))
    if unresolved.mean() > neglect:
        unresolved |= unresolved[
            found.indices[:, -1]
        ]  # from outside, such a group cannot be ranked either
        ids = np.append(found.indices[unresolved], task.ids[unresolved])
        better = task.exactly(task.exact_index(np.unique(task.site_by_id[ids])))
        _overwrite(found, better, unresolved[better.query_ids])


def _overwrite(found: Neighbors, better: Neighbors, rows: Array | slice) -> None:
    ids = better.query_ids[rows]
    found.distances[ids], found.indices[ids] = better.distances[rows], better.indices[rows]
    found.evaluations[ids] += better.evaluations[rows]


def unresolved_rows(exact_scan: CodeScan, found: Neighbors) -> Array:
    """Which rows have all their neighbors too near for the codes to rank."""
    farthest = found.distances[:, -1]
    spans = spans_of(exact_scan.space, farthest)
    errors = exact_scan.coded.terms[exact_scan.site_by_id[found.query_ids], ERROR]
    near = spans * exact_scan.coded.outward < _RESOLUTION * errors
    return np.asarray(near & (farthest > 0) & (farthest < np.inf))
