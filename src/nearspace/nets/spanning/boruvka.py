"""Boruvka's tree: in each round, every tree of the forest takes the shortest edge that leaves it.

Lists of near neighbors hold most of those edges. A site is searched again only if its whole list
lies in its own tree and is shorter than that tree's best exit.
"""

import threading
from typing import NamedTuple

import numpy as np

from nearspace._jit import Array, kernel, run_chunks
from nearspace.nets.spanning.edges import Edges
from nearspace.nets.spanning.forest import (
    Exits,
    Forest,
    Strangers,
    join_trees,
    new_exits,
    pool_exits,
)
from nearspace.nets.spanning.hiding import hiding_own_tree, list_length
from nearspace.search import queries
from nearspace.search.batch import Batch, Source
from nearspace.search.seeker import NOBODY, Seeker, new_tally
from nearspace.search.segment import Segment


class Lists(NamedTuple):
    distances: Array  # a row for each site
    ids: Array
    passed: Array  # how many of them are in its own tree


def boruvka(segment: Segment, threads: int) -> Edges:
    """The tree of a segment that has the ids 0 to n - 1, each at one site."""
    ids, size = segment.labels.ids, len(segment.labels.ids)
    sites = np.arange(size, dtype=np.int32)
    forest = Forest(sites.copy(), ids, np.empty(size, np.int32))
    forest.sites[ids] = sites
    batch = Batch([segment], [Source(segment.method.space.points, sites, sites, ids)], threads, ids)
    k = min(list_length(segment.method), size - 1)
    found = queries.nearest(batch, k, np.broadcast_to(np.inf, size), 0.0, size)
    lists = Lists(found.distances, forest.sites.take(found.indices), np.zeros(size, np.uint8))
    edges = Edges(*np.empty((2, size - 1), np.int64), np.empty(size - 1))
    count, askers = size, np.empty(size, np.int32)
    while count > 1:
        exits, sizes = new_exits(count), np.zeros(count, np.int32)
        _read_lists(forest, lists, exits, sizes)
        largest = int(sizes.argmax())  # the others' exits will reach it
        asking = _list_askers(forest, lists, exits, largest, askers)
        _search_strangers(segment, forest, exits, askers[:asking], threads)
        exits.ends[largest] = NOBODY
        count = join_trees(forest, exits, edges, np.arange(count, dtype=np.int32), sizes)
    return edges


@kernel
def _read_lists(forest: Forest, lists: Lists, exits: Exits, sizes: Array) -> None:
    k = lists.ids.shape[1]
    for site, tree in enumerate(forest.trees):
        rank = np.int64(lists.passed[site])
        while rank < k and forest.trees[lists.ids[site, rank]] == tree:
            rank += 1
        lists.passed[site] = rank
        sizes[tree] += 1
        if rank < k:
            other, distance = lists.ids[site, rank], lists.distances[site, rank]
            exits.consider(forest, site, other, distance)
            exits.consider(forest, other, site, distance)


@kernel
def _list_askers(forest: Forest, lists: Lists, exits: Exits, idle: int, askers: Array) -> int:
    count, k = 0, lists.ids.shape[1]
    for site, tree in enumerate(forest.trees):
        askers[count] = site
        unsure = lists.distances[site, k - 1] <= exits.distances[tree]
        count += int(unsure & (lists.passed[site] == k) & (tree != idle))
    return count


def _search_strangers(
    segment: Segment, forest: Forest, exits: Exits, askers: Array, threads: int
) -> None:
    if not len(askers):
        return
    space, search = segment.method.space, hiding_own_tree(segment.method, forest.trees)
    by_thread: dict[int, Exits] = {}

    def work(start: int, stop: int) -> None:
        if (thread := threading.get_ident()) not in by_thread:
            by_thread[thread] = Exits(*(part.copy() for part in exits))
        sites = askers[start:stop]
        points, tally = space.points.take(sites), new_tally(len(sites))
        strangers = Strangers(forest, by_thread[thread], sites, forest.trees[sites])
        own = forest.ids[sites]
        search(Seeker(space.ruler(points), segment.labels, strangers, own, False, tally), points)
        if tally.fault[0] != NOBODY:
            raise space.fault(own[tally.fault[0]], forest.ids[tally.fault[1]])

    fewest, most = segment.method.batch
    run_chunks(work, len(askers), threads, smallest=fewest, largest=most, label="Linking")
    for more in by_thread.values():
        pool_exits(forest, exits, more)
