"""Farthest-first for a metric with coordinates: a pick enters only the k-d boxes it may affect."""

import math
from typing import NamedTuple

import numpy as np

from nearspace._jit import Array, inline, kernel, record
from nearspace._jit.vectors import bits, load, lowest_bit, max_lane, store
from nearspace.metrics.base import SLACK, Ruler
from nearspace.nets.farthest.picks import NOTHING, Cells, Picks, require_sound
from nearspace.search.geometry.boxes import FAN, NEAREST
from nearspace.search.geometry.frame import Placed
from nearspace.search.kdtree import KDTree
from nearspace.search.kdtree.leaves import LEAF, Leaves
from nearspace.space import Space


@record
class Sites(NamedTuple):
    """The points in the tree's order."""

    ruler: Ruler
    placed: Placed  # with the widest margin of each leaf
    rows: Array
    distances: Array  # to the nearest pick, or NOTHING
    labels: Array
    limits: Array  # a pick whose key is above this is no nearer

    def length(self, leaf: int, distance: float) -> float:
        """A pick farther than this in the frame is beyond `distance` from the leaf's sites."""
        return self.placed.outer(leaf, self.ruler.span(distance) * SLACK + 1e-307)


class Standings(NamedTuple):
    """For each box, its farthest site. The last entry is for the whole tree."""

    sites: Array
    distances: Array
    limits: Array  # a pick whose key to the box is above this changes nothing in it


class BoxTraversal:
    def __init__(self, space: Space, picks: Picks, threads: int) -> None:
        self.space, self.picks = space, picks
        self.tree, rows = KDTree.build(space, threads)
        size, cells = len(space), self.tree.cells
        distances, limits = np.empty(size + LEAF), np.empty(size + LEAF, np.float32)
        distances[:size], distances[size:] = math.inf, NOTHING
        limits[:size], limits[size:] = math.inf, NOTHING
        placed, labels = self.tree.place(self.tree.space.points), np.zeros(size, np.int32)
        placed = placed._replace(
            margins=np.maximum.reduceat(placed.margins, np.arange(0, size, LEAF))
        )
        self.sites = Sites(self.tree.space.ruler(), placed, rows, distances, labels, limits)
        boxes = len(cells.nodes) * FAN + 1
        limits = np.append(cells.nodes[:, 0, 0] * 0 + math.inf, 0).astype(np.float32)
        limits[np.isnan(limits)] = NOTHING
        self.standings = Standings(np.zeros(boxes, np.int32), np.full(boxes, NOTHING), limits)
        self.standings.distances[: -(-size // LEAF)] = math.inf
        self.standings.sites[: -(-size // LEAF)] = np.arange(0, size, LEAF)
        starts = picks.rows[: picks.given]
        found = np.flatnonzero(np.isin(rows, starts))
        self.starts = found[np.argsort(rows[found])][np.argsort(np.argsort(starts))]

    def advance(self, stop: int) -> None:
        tree, cells = self.tree, self.tree.cells
        queue = np.empty((len(cells.nodes), 2), np.int64)
        parts = self.sites, self.standings, self.starts, queue
        _pick(tree.leaves, cells.levels, self.picks, *parts, stop)
        require_sound(self.picks, self.space)

    def cells(self) -> Cells:
        rows = self.sites.rows
        cells = Cells(np.empty(len(rows), np.int32), np.empty(len(rows)))
        _scatter(rows, self.sites.labels, self.sites.distances, cells)
        return cells


@kernel
def _scatter(rows: Array, labels: Array, distances: Array, cells: Cells) -> None:
    for site, row in enumerate(rows):
        cells.labels[row], cells.distances[row] = labels[site], distances[site]


@inline
def _crown(
    leaves: Leaves, sites: Sites, standings: Standings, box: int, site: int, distance: float
) -> None:
    """Make this site the box's farthest."""
    store(standings.sites, box, np.int32(site))
    store(standings.distances, box, distance)
    store(standings.limits, box, leaves.boxes.above(sites.length(box, max(distance, 0.0))))


@inline
def _update_leaf(
    leaves: Leaves, picks: Picks, sites: Sites, standings: Standings, newest: int, leaf: int
) -> None:
    first, probe, pick = leaf * LEAF, sites.ruler.focus(newest), np.int32(picks.size() - 1)
    keys = leaves.keys(leaf, sites.placed.values, newest)
    waiting = bits(keys <= load(sites.limits, first, LEAF))
    while waiting:
        site, waiting = first + lowest_bit(waiting), waiting & (waiting - 1)
        held = load(sites.distances, site, 0.0)
        distance = sites.ruler.distance(probe, site, held)
        if distance < held:
            store(sites.distances, site, distance)
            store(sites.labels, site, pick)
            store(sites.limits, site, leaves.above(leaf, sites.length(leaf, distance)))
        elif distance != distance:
            picks.checked(distance, sites.rows[newest], sites.rows[site])
    leader = load(standings.sites, leaf, 0.0)
    if load(sites.distances, leader, 0.0) != load(standings.distances, leaf, 0.0):
        distances = load(sites.distances, first, LEAF)
        farthest = max_lane(distances)
        tied = bits(distances == farthest)
        leader, tied = first + lowest_bit(tied), tied & (tied - 1)
        while tied and farthest >= 0:
            site, tied = first + lowest_bit(tied), tied & (tied - 1)
            leader = site if sites.rows[site] < sites.rows[leader] else leader
        _crown(leaves, sites, standings, leaf, leader, farthest)


@inline
def _update_box(sites: Sites, standings: Standings, box: int, node: int) -> None:
    """Set a box from the node that lists its parts."""
    distances = load(standings.distances, node * FAN, FAN)
    farthest = max_lane(distances)
    tied = bits(distances == farthest)
    leader, tied = standings.sites[node * FAN + lowest_bit(tied)], tied & (tied - 1)
    while tied:
        site, tied = standings.sites[node * FAN + lowest_bit(tied)], tied & (tied - 1)
        leader = site if sites.rows[site] < sites.rows[leader] else leader
    standings.sites[box], standings.distances[box] = leader, farthest
    standings.limits[box] = max_lane(load(standings.limits, node * FAN, FAN))


@kernel
def _pick(
    leaves: Leaves,
    levels: Array,
    picks: Picks,
    sites: Sites,
    standings: Standings,
    starts: Array,
    queue: Array,
    stop: int,
) -> None:
    """`queue` lists the nodes that a pick enters, from the root down, by level and number."""
    whole, top = len(standings.sites) - 1, len(levels) - 1
    while picks.wanted(stop):
        newest = starts[picks.size()] if picks.size() < picks.given else standings.sites[whole]
        if not picks.propose(sites.rows[newest], standings.distances[whole], sites.labels[newest]):
            return
        sites.distances[newest] = sites.limits[newest] = NOTHING
        queue[0, 0], queue[0, 1], done, size = top, 0, 0, 1
        while done < size:
            level, number, done = queue[done, 0], queue[done, 1], done + 1
            node = levels[level] + number
            keys = leaves.boxes.keys(node, sites.placed.values, newest, NEAREST)
            waiting = bits(keys <= load(standings.limits, node * FAN, FAN))
            while waiting:
                child, waiting = number * FAN + lowest_bit(waiting), waiting & (waiting - 1)
                if level:
                    queue[size, 0], queue[size, 1], size = level - 1, child, size + 1
                else:
                    _update_leaf(leaves, picks, sites, standings, newest, child)
        for entry in range(size - 1, -1, -1):
            level, number = queue[entry, 0], queue[entry, 1]
            box = levels[level + 1] * FAN + number if level < top else whole
            _update_box(sites, standings, box, levels[level] + number)
