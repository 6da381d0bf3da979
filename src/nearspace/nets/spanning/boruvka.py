"""Boruvka's tree: in each round, every tree of the forest takes the shortest edge that leaves it.

Lists of near neighbors hold most of those edges. A site is searched again only if its whole list
lies in its own tree, and a site of another tree might be as near as that tree's best edge. One
representative of each group searches first, and bounds that distance for the sites around it.
"""

import math
from typing import NamedTuple

import numpy as np

from nearspace._jit import Array, kernel
from nearspace._jit.vectors import at, store
from nearspace.metrics.base import DistanceKernel
from nearspace.nets.spanning.foreign import ForeignSearch, list_length
from nearspace.nets.spanning.forest import (
    Edges,
    Forest,
    Outgoing,
    join_trees,
    new_outgoing,
    pool_outgoing,
)
from nearspace.nets.triangle import for_kernels, narrowed
from nearspace.search.batch import Batch, Source
from nearspace.search.requests import FindNearest
from nearspace.search.segment import Segment
from nearspace.space import Space

_LARGE_GROUP, _SMALL_GROUP = 512, 16  # consecutive queries that share a representative
_ONWARD = 2.0  # times its group's radius: how far that one looks past its tree's best edge


class Lists(NamedTuple):
    distances: Array  # a row for each site
    others: Array
    passed: Array  # how many of them are in its own tree
    bounds: Array  # NaN until they all are; then no other tree is nearer than this


def boruvka(space: Space, segment: Segment, threads: int) -> Edges:
    """The tree of a space, from a segment in which each of its points is one site."""
    ids, size = segment.id_map.ids, segment.id_map.sites()
    sites = np.arange(size, dtype=np.int32)
    forest = Forest(sites.copy(), ids, np.empty(size, np.int32), np.ones(size, np.int32))
    forest.sites[ids] = sites
    source = Source(segment.method.space.points, sites, sites, ids)
    rows = {"query_rows": space.row_of(ids), "site_rows": space.row_numbers}
    batch = Batch([segment], [source], np.broadcast_to(np.inf, size), threads, **rows)
    found = FindNearest(size, min(list_length(segment.method), size - 1)).run(batch)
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
        count = join_trees(forest, outgoing, edges, sites[:count].copy())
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
        pool_outgoing(forest, outgoing, found)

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
