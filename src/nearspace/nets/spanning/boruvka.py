"""Boruvka's tree: in each round, every tree of the forest takes the shortest edge that leaves it.

Lists of near neighbors hold most of those edges. A site is searched again only if its whole list
lies in its own tree, and a stranger might be as near to it as that tree's best exit. A few scouts
search first: a site near a scout is about as far from strangers as the scout is.
"""

import math
from typing import NamedTuple

import numpy as np

from nearspace._jit import Array, kernel
from nearspace._jit.vectors import at, store
from nearspace.metrics.base import Ruler
from nearspace.nets.spanning.foreign import StrangerFinder, list_length
from nearspace.nets.spanning.forest import (
    Edges,
    Exits,
    Forest,
    join_trees,
    new_exits,
    pool_exits,
)
from nearspace.nets.triangle import for_kernels, narrowed
from nearspace.search.batch import Batch, Source
from nearspace.search.requests import FindNearest
from nearspace.search.segment import Segment

_CROWD, _PARTY = 512, 16  # consecutive askers who share a scout, in a first and a second wave
_ONWARD = 2.0  # times its party's radius: how far a scout looks past its tree's best exit


class Lists(NamedTuple):
    distances: Array  # a row for each site
    others: Array
    passed: Array  # how many of them are in its own tree
    floors: Array  # NaN until they all are; then no stranger is nearer than this


def boruvka(segment: Segment, threads: int) -> Edges:
    """The tree of a segment that has the ids 0 to n - 1, each at one site."""
    ids, size = segment.labels.ids, segment.labels.sites()
    sites = np.arange(size, dtype=np.int32)
    forest = Forest(sites.copy(), ids, np.empty(size, np.int32), np.ones(size, np.int32))
    forest.sites[ids] = sites
    source = Source(segment.method.space.points, sites, sites, ids)
    batch = Batch([segment], [source], np.broadcast_to(np.inf, size), threads, query_rows=ids)
    found = FindNearest(size, min(list_length(segment.method), size - 1)).run(batch)
    others = forest.sites.take(found.indices)
    lists = Lists(found.distances, others, np.zeros(size, np.uint8), np.full(size, math.nan))
    edges = Edges(np.empty(size - 1, np.int32), np.empty(size - 1, np.int32), np.empty(size - 1))
    count, readers, askers = size, sites.copy(), np.empty(size, np.int32)
    finder = StrangerFinder(segment, forest, threads)
    while count > 1:
        exits = new_exits(np.full(count, math.inf))
        exits.distances[forest.sizes[:count].argmax()] = -1.0  # the others' exits will reach it
        readers = readers[: _read_lists(forest, lists, exits, readers)]
        if asking := _list_askers(forest, lists, exits, askers):
            _settle_exits(finder, lists, exits, askers[:asking])
        count = join_trees(forest, exits, edges, sites[:count].copy())
    return edges


@kernel
def _read_lists(forest: Forest, lists: Lists, exits: Exits, readers: Array) -> int:
    """The sites whose lists still hold a stranger move to the front, and are counted."""
    k, count = lists.others.shape[1], 0
    for site in readers:
        tree, rank = forest.tree_of(site), np.int64(at(lists.passed, site))
        while rank < k and forest.tree_of(at(lists.others, site * k + rank)) == tree:
            rank += 1
        distance = at(lists.distances, site * k + min(rank, k - 1))
        if rank == k:
            store(lists.floors, site, distance)
        else:
            exits.consider(forest.ids, tree, site, lists.others[site, rank], distance)
            lists.passed[site], readers[count], count = rank, site, count + 1
    return count


@kernel
def _list_askers(forest: Forest, lists: Lists, exits: Exits, askers: Array) -> int:
    count = 0
    for site in range(len(askers)):
        store(askers, count, np.int32(site))
        shortest = at(exits.distances, forest.tree_of(site))
        count += int(at(lists.floors, site) <= shortest)
    return count


def _settle_exits(finder: StrangerFinder, lists: Lists, exits: Exits, askers: Array) -> None:
    space, forest = finder.space, finder.forest
    finder.begin_round()

    def ask(sites: Array, reaches: Array) -> None:
        found = finder.nearest(sites, reaches)
        lists.floors[sites] = found.distances
        pool_exits(forest, exits, found)

    few_trees = len(askers) > _PARTY * len(exits.distances)
    for party in (_CROWD, _PARTY) if few_trees else (_PARTY,):
        middles = np.s_[party // 2 :: party]
        scouts, gaps = askers[middles].copy(), np.full(len(askers), math.inf)
        reaches = exits.distances[forest.trees[scouts]]
        if space.metric.axioms.prunable:
            with for_kernels(space, space.ruler()) as ruler:
                _measure_parties(ruler, forest.trees, askers, party, gaps, reaches)
        ask(scouts, reaches)
        askers = askers[: _raise_floors(forest, lists, exits, askers, party, gaps)]
    ask(askers, exits.distances[forest.trees[askers]])


@kernel
def _measure_parties(
    ruler: Ruler, trees: Array, askers: Array, party: int, gaps: Array, reaches: Array
) -> None:
    """Find the gaps to each scout from its own tree, and extend its reach enough to clear them."""
    for number, middle in enumerate(range(party // 2, len(askers), party)):
        scout, widest = askers[middle], 0.0
        probe = ruler.focus(scout)
        for place in range(middle - party // 2, min(middle + party // 2, len(askers))):
            if trees[askers[place]] == trees[scout] and place != middle:
                gaps[place] = gap = ruler.distance(probe, askers[place], math.inf)
                widest = gap if gap > widest else widest
        reaches[number] += _ONWARD * widest


@kernel
def _raise_floors(
    forest: Forest, lists: Lists, exits: Exits, askers: Array, party: int, gaps: Array
) -> int:
    """Pass on what the scouts found. Those still asking move to the front, and are counted."""
    count = 0
    for first in range(0, len(askers), party):
        middle = first + party // 2
        clear = narrowed(lists.floors[askers[middle]]) if middle < len(askers) else 0.0
        for place in range(first, min(first + party, len(askers))):
            site = askers[count] = askers[place]
            if gaps[place] < clear and clear - gaps[place] > lists.floors[site]:
                lists.floors[site] = clear - gaps[place]
            asks = lists.floors[site] <= exits.distances[forest.tree_of(site)]
            count += int(asks and place != middle)
    return count
