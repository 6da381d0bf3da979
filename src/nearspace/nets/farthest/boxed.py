"""Farthest-first by coordinates that bound the metric: a pick enters only boxes that it affects.

A k-d tree serves as a tournament tree for the farthest site. A metric with no coordinates gets
the distances to a few pivots: by the triangle inequality, two points are at least as far apart as
those differ.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from nearspace._jit import Array, inline, kernel, record
from nearspace._jit.vectors import Vector, at, bits, load, lowest_bit, max_lane, maximum, store
from nearspace.metrics.base import SLACK, DistanceKernel, Embedding
from nearspace.metrics.minkowski import Minkowski
from nearspace.nets.farthest.picks import NOTHING, Assignment, Picks
from nearspace.nets.triangle import for_kernels, objection
from nearspace.points import Dense
from nearspace.search.geometry.cells import FAN, NEAREST
from nearspace.search.geometry.frame import Placed
from nearspace.search.ids import spaced
from nearspace.search.kdtree import KDTree
from nearspace.search.kdtree.walk import LEAF, Leaves
from nearspace.space import Space

_PIVOTS = 11  # with a row's number, they fill three vectors while the tree is built
SAMPLE = 128  # few enough to miss rare outliers, from which all points look alike
_NOISE = 1e-7  # a function may compute in float32, which rounds by up to 6e-8 of a distance
_WASTED_BEYOND = 4.0  # a distance of more than this many covering radii was not worth measuring
_MOST_WASTED = 64  # such distances, for each site
_SHARPER = 32.0  # new pivots must resolve lengths this much below the covering radius
_WORTH_EMBEDDING = 256  # sites


@dataclass(frozen=True)
class _LargestGap(Minkowski):
    p: float = math.inf

    def embedding(self, sites: Any) -> Embedding:
        return Embedding(math.inf, noise=_NOISE)


def pivot_embedding(space: Space, threads: int, rows: Array | None = None) -> Space | None:
    """The distances from these rows, or all, to some pivots. None if they rule nothing out."""
    base = Space(space.points, space.metric.base)
    if not base.metric.axioms.prunable:
        return None
    rows = np.arange(len(space)) if rows is None else rows
    values, sample = np.empty((len(rows), _PIVOTS)), spaced(len(rows), SAMPLE)
    gaps = base.between(np.full_like(sample, rows[sample[0]]), rows[sample], threads)
    for column in range(_PIVOTS):  # in farthest-first order within the sample
        pivot = rows[sample[gaps.argmax()]]
        values[:, column] = found = base.between(np.full_like(rows, pivot), rows, threads)
        if found.max() == math.inf:
            return None
        gaps = np.minimum(gaps, found[sample]) if column else found[sample]
    return Space(Dense(values), _LargestGap())


def _resolution(embedded: Space) -> float:
    """The length below which, for fear of rounding, the pivots cannot tell points apart.

    This is the margin that a `Frame` gives a point: twice the noise, for each coordinate, times the
    point's largest.
    """
    values = embedded.metric.coordinates(embedded.points)[spaced(len(embedded), SAMPLE)]
    return 2 * _NOISE * _PIVOTS * float(np.quantile(values.max(axis=1), 0.5, method="lower"))


class OrderedSites(NamedTuple):
    """The points in the tree's order, padded to whole leaves."""

    rows: Array
    labels: Array
    distances: Array  # to the nearest pick, or NOTHING
    lengths: Array  # the same in the base metric


class SubtreeMaxima(NamedTuple):
    """For each box, its farthest site. The last entry is for the whole tree."""

    sites: Array
    distances: Array
    lengths: Array


class Visit(NamedTuple):
    """Where the newest pick went."""

    nodes: Array  # from the root down: a level and a number
    leaves: Array
    affected: Array  # for each of those leaves, a bit for each site that must be measured
    counts: Array  # of the nodes and of the leaves


@record
class Tournament(NamedTuple):
    leaves: Leaves
    levels: Array
    placed: Placed
    sites: OrderedSites
    maxima: SubtreeMaxima
    visit: Visit
    starts: Array  # the sites that the caller chose

    def pruning_radius(self, pick: int, lengths: Vector) -> Vector:
        """A site farther than this from the pick in the frame is beyond its length.

        The margin is that of `SearchContext.base_radius`: `SLACK` for rounding in `to_base`, and a
        floor for subnormal numbers, whose rounding is not relative.
        """
        return self.placed.outer(pick, maximum(lengths, 0.0) * SLACK + 1e-307)

    def winner(self, sites: Array | None, first: int, tied: int) -> int:
        """The one with the lowest row among the sites whose bits are set."""
        winner, rows = _entry(sites, first + lowest_bit(tied)), self.sites.rows
        while tied & (tied - 1):
            tied &= tied - 1
            site = _entry(sites, first + lowest_bit(tied))
            winner = site if at(rows, site) < at(rows, winner) else winner
        return winner

    def set_maximum(self, box: int, site: int, distance: float) -> None:
        store(self.maxima.sites, box, np.int32(site))
        store(self.maxima.distances, box, distance)
        store(self.maxima.lengths, box, at(self.sites.lengths, site))

    def replay(self) -> None:
        """Bring up to date all that the last pick visited, from the leaves to the root."""
        maxima, visit, top = self.maxima, self.visit, len(self.levels) - 1
        for leaf in visit.leaves[: visit.counts[1]]:
            distances = load(self.sites.distances, leaf * LEAF, LEAF)
            farthest = max_lane(distances)
            tied = bits(distances == farthest) if farthest >= 0 else 1
            self.set_maximum(leaf, self.winner(None, leaf * LEAF, tied), farthest)
        for entry in range(visit.counts[0] - 1, -1, -1):
            level, number = at(visit.nodes, 2 * entry), at(visit.nodes, 2 * entry + 1)
            first = (self.levels[level] + number) * FAN
            parts = load(maxima.distances, first, FAN)
            farthest = max_lane(parts)
            box = self.levels[level + 1] * FAN + number if level < top else len(maxima.sites) - 1
            winner = self.winner(maxima.sites, first, bits(parts == farthest))
            self.set_maximum(box, winner, farthest)
        visit.counts[0] = visit.counts[1] = 0

    def affected(self, pick: int, leaf: int) -> int:
        limits = self.leaves.above(
            leaf, self.pruning_radius(pick, load(self.sites.lengths, leaf * LEAF, LEAF))
        )
        waiting = bits(load(self.sites.distances, leaf * LEAF, LEAF) > 0.0)
        return waiting & bits(self.leaves.keys(leaf, self.placed.values, pick) <= limits)

    def explore(self, pick: int) -> None:
        """List the boxes that hold the pick, or a site that it may be nearest to."""
        nodes, leaves, affected, counts = self.visit
        boxes, done, size, found = self.leaves.boxes, 0, 1, 0
        nodes[0, 0], nodes[0, 1] = len(self.levels) - 1, 0
        while done < size:
            level, number = at(nodes, 2 * done), at(nodes, 2 * done + 1)
            node, done = self.levels[level] + number, done + 1
            limits = boxes.above(
                self.pruning_radius(pick, load(self.maxima.lengths, node * FAN, FAN))
            )
            waiting = bits(boxes.keys(node, self.placed.values, pick, NEAREST) <= limits)
            while waiting:
                child, waiting = number * FAN + lowest_bit(waiting), waiting & (waiting - 1)
                if level:
                    store(nodes, 2 * size, level - 1)
                    store(nodes, 2 * size + 1, child)
                    size += 1
                else:
                    sites = self.affected(pick, child)
                    store(leaves, found, child)
                    store(affected, found, sites)
                    found += int((sites != 0) | (child == pick // LEAF))
        counts[0], counts[1] = size, found


@inline
def _entry(sites: Array | None, place: int) -> int:
    if sites is None:
        return place
    return int(np.int64(at(sites, place)))


@inline
def _next_pick(tournament: Tournament, picks: Picks, stop: int) -> int:
    """Make a pick and plan its visit. Returns its site, or -1 if no more are wanted for now."""
    tournament.replay()
    if not picks.wanted(stop):
        return -1
    sites, maxima = tournament.sites, tournament.maxima
    pick = tournament.starts[picks.size()] if picks.size() < picks.given else maxima.sites[-1]
    if not picks.propose(sites.rows[pick], maxima.distances[-1], sites.labels[pick]):
        return -1
    sites.distances[pick] = sites.lengths[pick] = NOTHING
    tournament.explore(pick)
    return int(pick)


def _new_tournament(tree: KDTree, rows: Array, starts: Array, in_base: bool) -> Tournament:
    """`in_base` says that distances are in the base metric already."""
    size, nodes, leaves = len(rows), len(tree.cells.nodes), len(tree.codes)
    distances = np.full(leaves * LEAF, math.inf)
    distances[size:] = NOTHING
    lengths = distances if in_base else distances.copy()
    sites = OrderedSites(rows, np.zeros(size, np.int32), distances, lengths)
    maxima = SubtreeMaxima(np.zeros(nodes * FAN + 1, np.int32), *np.empty((2, nodes * FAN + 1)))
    maxima.distances[:], maxima.lengths[:] = NOTHING, math.inf
    lists = np.empty((2, leaves + 1), np.int64)
    visit = Visit(np.empty((nodes, 2), np.int64), lists[0], lists[1], np.zeros(2, np.int64))
    found = np.flatnonzero(np.isin(rows, starts))
    chosen = found[np.argsort(rows[found])][np.argsort(np.argsort(starts))]
    placed = tree.place(tree.space.points)
    return Tournament(tree.leaves, tree.cells.levels, placed, sites, maxima, visit, chosen)


def _carry_over(tournament: Tournament, earlier: OrderedSites, places: Array) -> None:
    """Begin in mid-traversal: these are the places that the sites had in an earlier tree."""
    for ours, theirs in zip(tournament.sites[1:], earlier[1:], strict=True):
        ours[: len(places)] = theirs[places]
    visit, firsts = tournament.visit, tournament.levels
    nodes, leaves = np.arange(len(visit.nodes))[::-1], np.arange(len(tournament.leaves.codes))
    levels = firsts.searchsorted(nodes, "right") - 1
    visit.nodes[:, 0], visit.nodes[:, 1] = levels, nodes - firsts[levels]
    visit.leaves[:-1], visit.counts[:] = leaves, (len(nodes), len(leaves))


class Limits(NamedTuple):
    """Only a few picks of each scale come near a site, so few distances should be wasted."""

    in_full: bool  # whether to measure in full, with no cutoff
    radius: Array  # one number: the covering radius, in the base metric
    budget: Array  # one number: how many more distances may be wasted
    resolution: float  # pause at this radius, below which the coordinates tell nothing apart


class BoxTraversal:
    """The coordinates are the space's own, or a pivot embedding. When the radius falls to the
    embedding's resolution, the waiting points get new pivots. If the coordinates rule out too
    little all the same, the traversal stops short.
    """

    def __init__(
        self, space: Space, picks: Picks, threads: int, embedded: Space | None = None
    ) -> None:
        self.space, self.picks, self.threads = space, picks, threads
        self.budget = np.array([math.inf if objection(space) else 1.0 * _MOST_WASTED * len(space)])
        self.settled: list[tuple[Array, ...]] = []  # the cells of points that no longer wait
        tree, rows = KDTree.build(space if embedded is None else embedded, threads)
        self._enter(tree, rows, picks.rows[: picks.given], embedded)

    def _enter(self, tree: KDTree, rows: Array, starts: Array, embedded: Space | None) -> None:
        space, by_pivots = self.space, embedded is not None
        self.kernel = (space.take(rows) if by_pivots else tree.space).kernel()
        self.tournament = _new_tournament(tree, rows, starts, space.metric.base is space.metric)
        radius = self.tournament.maxima.lengths[-1:]
        resolution = -math.inf if embedded is None else _resolution(embedded)
        self.limits = Limits(by_pivots, radius, self.budget, resolution)

    def advance(self, stop: int) -> None:
        while True:
            with for_kernels(self.space, self.kernel) as kernel:
                _pick(kernel, self.tournament, self.picks, self.limits, stop)
            if not self.picks.wanted(stop) or self.budget[0] < 0:
                return
            self._embed_again()

    def _embed_again(self) -> None:
        """Take pivots among the waiting points, if those lie close enough together to gain."""
        self.limits, sites = self.limits._replace(resolution=-math.inf), self.tournament.sites
        waits = sites.distances[: len(sites.rows)] > 0
        places = np.flatnonzero(waits)
        rows = sites.rows[places]
        if len(rows) < _WORTH_EMBEDDING:
            return
        trial = pivot_embedding(self.space, 1, rows[spaced(len(rows), SAMPLE)])
        if trial is None or _SHARPER * _resolution(trial) >= self.limits.radius[0]:
            return
        if embedded := pivot_embedding(self.space, self.threads, rows):
            self.settled.append(tuple(part[~waits] for part in self._own_assignment()))
            tree, order = KDTree.build(embedded, self.threads)
            self._enter(tree, rows[order], rows[:0], embedded)
            _carry_over(self.tournament, sites, places[order])

    def _own_assignment(self) -> tuple[Array, Array, Array]:
        sites = self.tournament.sites
        return sites.labels, sites.distances[: len(sites.rows)], sites.rows

    def cells(self) -> Assignment:
        if not self.settled:
            return Assignment(*self._own_assignment())
        parts = zip(self._own_assignment(), *self.settled, strict=True)
        return Assignment(*map(np.concatenate, parts))


@inline
def _measure(
    kernel: DistanceKernel,
    sites: OrderedSites,
    visit: Visit,
    picks: Picks,
    limits: Limits,
    pick: int,
) -> None:
    rows, labels, distances, lengths = sites
    prepared, label, wasted = kernel.prepare(pick), np.int32(picks.size() - 1), 0
    for entry in range(visit.counts[1]):
        first, waiting = visit.leaves[entry] * LEAF, visit.affected[entry]
        while waiting:
            site, waiting = first + lowest_bit(waiting), waiting & (waiting - 1)
            held = at(distances, site)
            distance = kernel.distance(prepared, site, math.inf if limits.in_full else held)
            if distance < held:
                store(distances, site, distance)
                store(lengths, site, kernel.to_base(distance))
                store(labels, site, label)
            elif distance != distance:
                picks.checked(distance, rows[pick], rows[site])
            elif distance < math.inf:
                wasted += int(kernel.to_base(distance) > _WASTED_BEYOND * limits.radius[0])
    limits.budget[0] -= wasted


@kernel
def _pick(
    kernel: DistanceKernel, tournament: Tournament, picks: Picks, limits: Limits, stop: int
) -> None:
    while limits.budget[0] >= 0:
        pick = _next_pick(tournament, picks, stop)
        if pick < 0:
            return
        _measure(kernel, tournament.sites, tournament.visit, picks, limits, pick)
        if limits.radius[0] < limits.resolution and picks.size() > picks.given:
            return
