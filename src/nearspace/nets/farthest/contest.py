"""A k-d tree as a tournament for the farthest site, which also finds what a pick endangers."""

import math
from typing import NamedTuple

import numpy as np

from nearspace._jit import Array, inline, record
from nearspace._jit.vectors import Vector, bits, load, lowest_bit, max_lane, maximum, store
from nearspace.metrics.base import SLACK
from nearspace.nets.farthest.picks import NOTHING, Picks
from nearspace.search.geometry.cells import FAN, NEAREST
from nearspace.search.geometry.frame import Placed
from nearspace.search.kdtree import KDTree
from nearspace.search.kdtree.walk import LEAF, Leaves


class Sites(NamedTuple):
    """The points in the tree's order, padded to whole leaves."""

    rows: Array
    labels: Array
    distances: Array  # to the nearest pick, or NOTHING
    spans: Array  # the same in the base metric


class Standings(NamedTuple):
    """For each box, its farthest site. The last entry is for the whole tree."""

    sites: Array
    distances: Array
    spans: Array


class Visit(NamedTuple):
    """Where the newest pick went."""

    nodes: Array  # from the root down: a level and a number
    leaves: Array
    endangered: Array  # for each of those leaves, a bit for each site that must be measured
    counts: Array  # of the nodes and of the leaves


@record
class Contest(NamedTuple):
    leaves: Leaves
    levels: Array
    placed: Placed
    sites: Sites
    standings: Standings
    visit: Visit
    starts: Array  # the sites that the caller chose

    def length(self, pick: int, spans: Vector) -> Vector:
        """A site farther than this from the pick in the frame is beyond its span."""
        return self.placed.outer(pick, maximum(spans, 0.0) * SLACK + 1e-307)

    def leader(self, sites: Array | None, first: int, tied: int) -> int:
        """The one with the lowest row among the sites whose bits are set."""
        leader, rows = _entry(sites, first + lowest_bit(tied)), self.sites.rows
        while tied & (tied - 1):
            tied &= tied - 1
            site = _entry(sites, first + lowest_bit(tied))
            leader = site if load(rows, site, 0.0) < load(rows, leader, 0.0) else leader
        return leader

    def crown(self, box: int, site: int, distance: float) -> None:
        store(self.standings.sites, box, np.int32(site))
        store(self.standings.distances, box, distance)
        store(self.standings.spans, box, load(self.sites.spans, site, 0.0))

    def replay(self) -> None:
        """Bring up to date all that the last pick visited, from the leaves to the root."""
        standings, visit, top = self.standings, self.visit, len(self.levels) - 1
        for leaf in visit.leaves[: visit.counts[1]]:
            distances = load(self.sites.distances, leaf * LEAF, LEAF)
            farthest = max_lane(distances)
            tied = bits(distances == farthest) if farthest >= 0 else 1
            self.crown(leaf, self.leader(None, leaf * LEAF, tied), farthest)
        for entry in range(visit.counts[0] - 1, -1, -1):
            level, number = load(visit.nodes, 2 * entry, 0.0), load(visit.nodes, 2 * entry + 1, 0.0)
            first = (self.levels[level] + number) * FAN
            parts = load(standings.distances, first, FAN)
            farthest = max_lane(parts)
            box = self.levels[level + 1] * FAN + number if level < top else len(standings.sites) - 1
            self.crown(box, self.leader(standings.sites, first, bits(parts == farthest)), farthest)
        visit.counts[0] = visit.counts[1] = 0

    def endangered(self, pick: int, leaf: int) -> int:
        limits = self.leaves.above(
            leaf, self.length(pick, load(self.sites.spans, leaf * LEAF, LEAF))
        )
        waiting = bits(load(self.sites.distances, leaf * LEAF, LEAF) > 0.0)
        return waiting & bits(self.leaves.keys(leaf, self.placed.values, pick) <= limits)

    def explore(self, pick: int) -> None:
        """List the boxes that hold the pick, or a site that it may be nearest to."""
        nodes, leaves, endangered, counts = self.visit
        boxes, done, size, found = self.leaves.boxes, 0, 1, 0
        nodes[0, 0], nodes[0, 1] = len(self.levels) - 1, 0
        while done < size:
            level, number = load(nodes, 2 * done, 0.0), load(nodes, 2 * done + 1, 0.0)
            node, done = self.levels[level] + number, done + 1
            limits = boxes.above(self.length(pick, load(self.standings.spans, node * FAN, FAN)))
            waiting = bits(boxes.keys(node, self.placed.values, pick, NEAREST) <= limits)
            while waiting:
                child, waiting = number * FAN + lowest_bit(waiting), waiting & (waiting - 1)
                if level:
                    store(nodes, 2 * size, level - 1)
                    store(nodes, 2 * size + 1, child)
                    size += 1
                else:
                    sites = self.endangered(pick, child)
                    store(leaves, found, child)
                    store(endangered, found, sites)
                    found += int((sites != 0) | (child == pick // LEAF))
        counts[0], counts[1] = size, found


@inline
def _entry(sites: Array | None, place: int) -> int:
    if sites is None:
        return place
    return int(np.int64(load(sites, place, 0.0)))


@inline
def next_pick(contest: Contest, picks: Picks, stop: int) -> int:
    """Make a pick and plan its visit. Returns its site, or -1 if no more are wanted for now."""
    contest.replay()
    if not picks.wanted(stop):
        return -1
    sites, standings = contest.sites, contest.standings
    pick = contest.starts[picks.size()] if picks.size() < picks.given else standings.sites[-1]
    if not picks.propose(sites.rows[pick], standings.distances[-1], sites.labels[pick]):
        return -1
    sites.distances[pick] = sites.spans[pick] = NOTHING
    contest.explore(pick)
    return int(pick)


def new_contest(tree: KDTree, rows: Array, starts: Array, in_base: bool) -> Contest:
    """`in_base` says that distances are their own spans."""
    size, nodes, leaves = len(rows), len(tree.cells.nodes), len(tree.codes)
    distances = np.full(leaves * LEAF, math.inf)
    distances[size:] = NOTHING
    spans = distances if in_base else distances.copy()
    sites = Sites(rows, np.zeros(size, np.int32), distances, spans)
    standings = Standings(np.zeros(nodes * FAN + 1, np.int32), *np.empty((2, nodes * FAN + 1)))
    standings.distances[:], standings.spans[:] = NOTHING, math.inf
    lists = np.empty((2, leaves + 1), np.int64)
    visit = Visit(np.empty((nodes, 2), np.int64), lists[0], lists[1], np.zeros(2, np.int64))
    found = np.flatnonzero(np.isin(rows, starts))
    chosen = found[np.argsort(rows[found])][np.argsort(np.argsort(starts))]
    placed = tree.place(tree.space.points)
    return Contest(tree.leaves, tree.cells.levels, placed, sites, standings, visit, chosen)


def carry_over(contest: Contest, earlier: Sites, places: Array) -> None:
    """Begin in mid-traversal: these are the places that the sites had in an earlier contest."""
    for ours, theirs in zip(contest.sites[1:], earlier[1:], strict=True):
        ours[: len(places)] = theirs[places]
    visit, firsts = contest.visit, contest.levels
    nodes, leaves = np.arange(len(visit.nodes))[::-1], np.arange(len(contest.leaves.codes))
    levels = firsts.searchsorted(nodes, "right") - 1
    visit.nodes[:, 0], visit.nodes[:, 1] = levels, nodes - firsts[levels]
    visit.leaves[:-1], visit.counts[:] = leaves, (len(nodes), len(leaves))
