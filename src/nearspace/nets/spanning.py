"""The exact minimum spanning tree in linear memory, by Prim's algorithm or by Boruvka's.

In each of Boruvka's rounds, every tree of the forest takes the shortest edge that leaves it. Lists
of near neighbors hold most of those edges. A site is searched again only if its whole list lies in
its own tree, and a site of another tree might be as near as that tree's best edge. One
representative of each group searches first, and bounds that distance for the sites around it.
"""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from nearspace._jit import Array, inline, kernel, run_chunks
from nearspace._jit.vectors import at, store
from nearspace.metrics import MetricLike
from nearspace.metrics.base import DistanceKernel
from nearspace.nets.forest import ForeignSearch, Forest, Outgoing, edge_name, new_outgoing
from nearspace.nets.greedy_tree import GreedyTree
from nearspace.nets.triangle import for_kernels, narrowed, steps_per_millisecond
from nearspace.points.copies import first_copies
from nearspace.search.batch import Batch, Source
from nearspace.search.collectors import precedes
from nearspace.search.context import NOBODY
from nearspace.search.ids import plain_id_map
from nearspace.search.kdtree import KDTree
from nearspace.search.method import Workload
from nearspace.search.planner import METHODS, plan, scan_suffices
from nearspace.search.requests import FindNearest
from nearspace.search.results import Pairs
from nearspace.search.scan import Scan
from nearspace.search.segment import Segment, build_segment
from nearspace.space import Space
from nearspace.tables import Scale

_TOO_FEW_TO_MERGE, _TOO_FEW_TO_SEARCH = 64, 256
_LARGE_GROUP, _SMALL_GROUP = 512, 16  # consecutive queries that share a representative
_ONWARD = 2.0  # times its group's radius: how far that one looks past its tree's best edge


class Edges(NamedTuple):
    ends: Array
    others: Array
    distances: Array


def spanning_tree(
    data: Any,
    metric: MetricLike = None,
    *,
    scale: Scale | None = None,
    threads: int | None = None,
    method: str = "auto",
) -> Pairs:
    """The n - 1 edges of the exact minimum spanning tree, shortest first, with `left < right`.

    Equal lengths are ordered by (left, right), which makes the tree unique. Memory is linear. Time
    is near-linear in low intrinsic dimension, and at worst about one distance for each pair.
    `method` finds the near pairs, as it would for an `Index`.

    >>> spanning_tree([0, 10, 1, 4])
    Pairs(left=[0 2 1], right=[2 3 3], distances=[1. 3. 6.])
    """
    space = Space.of(data, metric, scale)
    threads, rows = space.usable(threads), np.arange(len(space))
    merging = space.metric.base.axioms.prunable and len(space) > _TOO_FEW_TO_MERGE
    first = first_copies(space.points) if merging else rows
    if len(different := np.flatnonzero(first == rows)) == len(space):
        return Pairs(*_in_order(_edges(space, threads, method)), len(space))
    ends, others, distances = _edges(space.subset(different), threads, method)
    edges = _with_copies(Edges(different[ends], different[others], distances), first)
    return Pairs(*_in_order(edges), len(space))


def _edges(space: Space, threads: int, method: str) -> Edges:
    work, size = Workload(space, threads), len(space)
    few = size <= _TOO_FEW_TO_SEARCH or scan_suffices(replace(work, queries=size))
    if size < 2 or not space.metric.axioms.symmetry or (few and method == "auto"):
        return _prim(space)
    if (kind := METHODS[plan(work, method).method]) is Scan:
        return _prim(space)
    segment = build_segment(kind, work, plain_id_map(np.arange(size)))
    return _boruvka(space, segment, threads)


def _with_copies(edges: Edges, first: Array) -> Edges:
    """The tree of all rows, from that of their `first` copies."""
    hubs, flat = np.arange(len(first)), edges.distances == 0
    copies = np.flatnonzero(first != hubs)
    np.minimum.at(hubs, edges.ends[flat], edges.others[flat])  # ties go to the lowest row at 0
    np.minimum.at(hubs, edges.others[flat], edges.ends[flat])
    spokes = Edges(hubs[first[copies]], copies, np.zeros(len(copies)))
    return Edges(*map(np.concatenate, zip(edges, spokes, strict=True)))


def _in_order(edges: Edges) -> Edges:
    """The same edges, each with its lower end first, by length and then by name."""
    order = np.argsort(edges.distances)
    ends, others, distances = (part.take(order) for part in edges)
    left, right = np.minimum(ends, others, dtype=np.int64), np.maximum(ends, others, dtype=np.int64)
    same = distances[1:] == distances[:-1]
    tied = np.flatnonzero(np.append(same, False) | np.append(False, same))[: len(order)]
    settled = tied[np.lexsort((right[tied], left[tied], distances[tied]))]
    left[tied], right[tied] = left[settled], right[settled]
    return Edges(left, right, distances)


def _prim(space: Space) -> Edges:
    size, kernel, fault = len(space), space.kernel(), np.full(2, NOBODY)
    edges = Edges(np.arange(size), np.zeros(size, np.int64), np.full(size, math.inf))

    def work(start: int, stop: int) -> None:
        with for_kernels(space, kernel) as usable:
            _grow(usable, edges, start, stop, space.metric.axioms.symmetry, fault)
        if fault[0] != NOBODY:
            raise space.fault(*fault)

    brief = steps_per_millisecond(space, size + 1)
    run_chunks(work, max(size - 1, 0), 1, smallest=brief, label="Linking")
    return Edges(*(part[1:] for part in edges))


@kernel
def _grow(
    kernel: DistanceKernel, edges: Edges, start: int, stop: int, symmetric: bool, fault: Array
) -> None:
    """`edges` lists the points of the tree, then each other point's shortest edge to it."""
    ends, others, distances = edges
    for last in range(start, stop):
        newest = ends[last]
        prepared, best, shortest, first = kernel.prepare(newest), last + 1, math.inf, 2**62
        for place in range(last + 1, len(ends)):
            row = ends[place]
            if not symmetric:  # an edge is as long as the distance from its lower row
                prepared, row = kernel.prepare(min(newest, row)), max(newest, row)
            distance = kernel.distance(prepared, row, distances[place])
            if not distance > distances[place]:
                if distance != distance:
                    fault[0], fault[1] = newest + ends[place] - row, row
                elif precedes(distance, newest, distances[place], others[place]):
                    distances[place], others[place] = distance, newest
            if distances[place] <= shortest:
                name = edge_name(ends[place], others[place])
                if precedes(distances[place], name, shortest, first):
                    best, shortest, first = place, distances[place], name
        ends[best], ends[last + 1] = ends[last + 1], ends[best]
        others[best], others[last + 1] = others[last + 1], others[best]
        distances[best], distances[last + 1] = distances[last + 1], distances[best]


class Lists(NamedTuple):
    distances: Array  # a row for each site
    others: Array
    passed: Array  # how many of them are in its own tree
    bounds: Array  # NaN until they all are; then no other tree is nearer than this


def _boruvka(space: Space, segment: Segment, threads: int) -> Edges:
    """The tree of a space, from a segment in which each of its points is one site."""
    ids, size = segment.id_map.ids, segment.id_map.sites()
    sites = np.arange(size, dtype=np.int32)
    forest = Forest(sites.copy(), ids, np.empty(size, np.int32), np.ones(size, np.int32))
    forest.sites[ids] = sites
    source = Source(segment.method.space.points, sites, sites, ids)
    rows = {"query_rows": space.row_of(ids), "site_rows": space.row_numbers}
    batch = Batch([segment], [source], np.broadcast_to(np.inf, size), threads, **rows)
    # The lists are longer where a second search would have to scan again.
    k = 4 if isinstance(segment.method, KDTree | GreedyTree) else 24
    found = FindNearest(size, min(k, size - 1)).run(batch)
    others = forest.sites.take(found.indices)
    lists = Lists(found.distances, others, np.zeros(size, np.uint8), np.full(size, math.nan))
    edges = Edges(np.empty(size - 1, np.int32), np.empty(size - 1, np.int32), np.empty(size - 1))
    count, readers, query_sites = size, sites.copy(), np.empty(size, np.int32)
    search = ForeignSearch(space, segment, forest, threads)
    while count > 1:
        outgoing = new_outgoing(np.full(count, math.inf))
        outgoing.distances[forest.sizes[:count].argmax()] = -1.0  # the others' edges will reach it
        readers = readers[: _read_lists(forest, lists, outgoing, readers)]
        if wanted := _list_queries(forest, lists, outgoing, query_sites):
            _complete_edges(search, lists, outgoing, query_sites[:wanted])
        count = _join_trees(forest, outgoing, edges, sites[:count].copy())
    return edges


@kernel
def _read_lists(forest: Forest, lists: Lists, outgoing: Outgoing, readers: Array) -> int:
    """The sites whose lists still leave their tree move to the front, and are counted."""
    k, count = lists.others.shape[1], 0
    for site in readers:
        tree, rank = forest.tree_of(site), np.int64(at(lists.passed, site))
        while rank < k and forest.tree_of(at(lists.others, site * k + rank)) == tree:
            rank += 1
        distance = at(lists.distances, site * k + min(rank, k - 1))
        if rank == k:
            store(lists.bounds, site, distance)
        else:
            outgoing.consider(forest.ids, tree, site, lists.others[site, rank], distance)
            lists.passed[site], readers[count], count = rank, site, count + 1
    return count


@kernel
def _list_queries(forest: Forest, lists: Lists, outgoing: Outgoing, query_sites: Array) -> int:
    count = 0
    for site in range(len(query_sites)):
        store(query_sites, count, np.int32(site))
        shortest = at(outgoing.distances, forest.tree_of(site))
        count += int(at(lists.bounds, site) <= shortest)
    return count


def _complete_edges(
    search: ForeignSearch, lists: Lists, outgoing: Outgoing, query_sites: Array
) -> None:
    space, forest = search.space, search.forest
    search.begin_round()

    def ask(sites: Array, limits: Array) -> None:
        found = search.nearest(sites, limits)
        lists.bounds[sites] = found.distances
        _pool_outgoing(forest, outgoing, found)

    few_trees = len(query_sites) > _SMALL_GROUP * len(outgoing.distances)
    for group in (_LARGE_GROUP, _SMALL_GROUP) if few_trees else (_SMALL_GROUP,):
        middles = np.s_[group // 2 :: group]
        representatives, gaps = query_sites[middles].copy(), np.full(len(query_sites), math.inf)
        limits = outgoing.distances[forest.trees[representatives]]
        if space.metric.axioms.prunable:
            with for_kernels(space, space.kernel()) as kernel:
                _measure_groups(kernel, forest.trees, query_sites, group, gaps, limits)
        ask(representatives, limits)
        query_sites = query_sites[
            : _raise_bounds(forest, lists, outgoing, query_sites, group, gaps)
        ]
    ask(query_sites, outgoing.distances[forest.trees[query_sites]])


@kernel
def _measure_groups(
    kernel: DistanceKernel, trees: Array, query_sites: Array, group: int, gaps: Array, limits: Array
) -> None:
    """Measure from each representative to its group's sites in its tree, and extend its limit."""
    for number, middle in enumerate(range(group // 2, len(query_sites), group)):
        representative, widest = query_sites[middle], 0.0
        prepared = kernel.prepare(representative)
        for place in range(middle - group // 2, min(middle + group // 2, len(query_sites))):
            if trees[query_sites[place]] == trees[representative] and place != middle:
                gaps[place] = gap = kernel.distance(prepared, query_sites[place], math.inf)
                widest = gap if gap > widest else widest
        limits[number] += _ONWARD * widest


@kernel
def _raise_bounds(
    forest: Forest, lists: Lists, outgoing: Outgoing, query_sites: Array, group: int, gaps: Array
) -> int:
    """Bound each group by its representative. Those that must still search move to the front."""
    count = 0
    for first in range(0, len(query_sites), group):
        middle = first + group // 2
        clear = narrowed(lists.bounds[query_sites[middle]]) if middle < len(query_sites) else 0.0
        for place in range(first, min(first + group, len(query_sites))):
            site = query_sites[count] = query_sites[place]
            if gaps[place] < clear and clear - gaps[place] > lists.bounds[site]:
                lists.bounds[site] = clear - gaps[place]
            must_search = lists.bounds[site] <= outgoing.distances[forest.tree_of(site)]
            count += int(must_search and place != middle)
    return count


@kernel
def _pool_outgoing(forest: Forest, outgoing: Outgoing, found: Outgoing) -> None:
    """Give the trees the best of their sites' edges."""
    for place, site in enumerate(found.ends):
        if site >= 0:
            other, distance = found.others[place], found.distances[place]
            outgoing.consider(forest.ids, forest.trees[site], site, other, distance)


@inline
def _root(parents: Array, tree: int) -> int:
    while parents[tree] != tree:
        parents[tree] = parents[parents[tree]]
        tree = parents[tree]
    return tree


@kernel
def _join_trees(forest: Forest, outgoing: Outgoing, edges: Edges, parents: Array) -> int:
    """Add each tree's edge to the others, number the trees afresh, and count them."""
    (trees, ids, _, sizes), count = forest, 0
    edge = len(trees) - len(parents)
    for tree, site in enumerate(outgoing.ends):
        if site >= 0:
            other = at(outgoing.others, tree)
            ours, theirs = _root(parents, tree), _root(parents, forest.tree_of(other))
            if ours != theirs:
                parents[max(ours, theirs)] = min(ours, theirs)
                edges.ends[edge], edges.others[edge] = ids[site], ids[other]
                edges.distances[edge], edge = outgoing.distances[tree], edge + 1
    for tree, parent in enumerate(parents):  # a parent is lower, so it holds its new number by now
        parents[tree] = number = count if parent == tree else parents[parent]
        sizes[number] = sizes[tree] + (0 if parent == tree else sizes[number])
        count += int(parent == tree)
    for site, tree in enumerate(trees):
        trees[site] = at(parents, tree)
    return count
