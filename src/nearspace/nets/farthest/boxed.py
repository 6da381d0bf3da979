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
from nearspace.metrics.base import SLACK, Embedding, Ruler
from nearspace.metrics.minkowski import Minkowski
from nearspace.nets.farthest.picks import NOTHING, Cells, Picks, require_sound
from nearspace.nets.triangle import for_kernels, objection
from nearspace.points import Dense
from nearspace.search.geometry.boxes import FAN, NEAREST
from nearspace.search.geometry.frame import Placed
from nearspace.search.kdtree import KDTree
from nearspace.search.kdtree.leaves import LEAF, Leaves
from nearspace.space import Space

_LANDMARKS = 11  # with a row's number, they fill three vectors while the tree is built
_SAMPLE = 128  # few enough to miss rare outliers, whose bearings would be all rounding
_NOISE = 1e-7  # a function may compute in float32, which rounds by up to 6e-8 of a distance
_STRAY = 4.0  # a site is a stray if it is measured from this many covering radii away
_MOST_STRAYS = 64  # for each site
_SHARPER = 32.0  # a new chart must be sharper than the covering radius by this factor
_WORTH_CHARTING = 256  # sites


@dataclass(frozen=True)
class _LargestGap(Minkowski):
    p: float = math.inf

    def embedding(self, sites: Any) -> Embedding:
        return Embedding(math.inf, noise=_NOISE)


def bearings(space: Space, threads: int, rows: Array | None = None) -> Space | None:
    """A chart of these rows, or of all. None if the base metric cannot prune or is infinite."""
    base = Space(space.points, space.metric.base)
    if not base.metric.axioms.prunable:
        return None
    rows = np.arange(len(space)) if rows is None else rows
    values, sample = np.empty((len(rows), _LANDMARKS)), sample_of(len(rows))
    gaps = base.between(np.full_like(sample, rows[sample[0]]), rows[sample], threads)
    for column in range(_LANDMARKS):  # in farthest-first order within the sample
        landmark = rows[sample[gaps.argmax()]]
        values[:, column] = found = base.between(np.full_like(rows, landmark), rows, threads)
        if found.max() == math.inf:
            return None
        gaps = np.minimum(gaps, found[sample]) if column else found[sample]
    return Space(Dense(values), _LargestGap())


def blur(chart: Space | None) -> float:
    """The length below which, for fear of rounding, a chart cannot tell typical points apart.

    This is the margin that a `Frame` gives a point: twice the noise, for each coordinate, times the
    point's largest.
    """
    if chart is None:
        return math.inf
    values = chart.metric.coordinates(chart.points)[sample_of(len(chart))]
    return 2 * _NOISE * _LANDMARKS * float(np.quantile(values.max(axis=1), 0.5, method="lower"))


def sample_of(size: int) -> Array:
    return np.random.default_rng(0).choice(size, min(size, _SAMPLE), replace=False)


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
        """A site farther than this from the pick in the frame is beyond its span.

        The margin is that of `Seeker.span`: `SLACK` for the span's rounding, and a floor for
        subnormal numbers, whose rounding is not relative.
        """
        return self.placed.outer(pick, maximum(spans, 0.0) * SLACK + 1e-307)

    def leader(self, sites: Array | None, first: int, tied: int) -> int:
        """The one with the lowest row among the sites whose bits are set."""
        leader, rows = _entry(sites, first + lowest_bit(tied)), self.sites.rows
        while tied & (tied - 1):
            tied &= tied - 1
            site = _entry(sites, first + lowest_bit(tied))
            leader = site if at(rows, site) < at(rows, leader) else leader
        return leader

    def crown(self, box: int, site: int, distance: float) -> None:
        store(self.standings.sites, box, np.int32(site))
        store(self.standings.distances, box, distance)
        store(self.standings.spans, box, at(self.sites.spans, site))

    def replay(self) -> None:
        """Bring up to date all that the last pick visited, from the leaves to the root."""
        standings, visit, top = self.standings, self.visit, len(self.levels) - 1
        for leaf in visit.leaves[: visit.counts[1]]:
            distances = load(self.sites.distances, leaf * LEAF, LEAF)
            farthest = max_lane(distances)
            tied = bits(distances == farthest) if farthest >= 0 else 1
            self.crown(leaf, self.leader(None, leaf * LEAF, tied), farthest)
        for entry in range(visit.counts[0] - 1, -1, -1):
            level, number = at(visit.nodes, 2 * entry), at(visit.nodes, 2 * entry + 1)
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
            level, number = at(nodes, 2 * done), at(nodes, 2 * done + 1)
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
    return int(np.int64(at(sites, place)))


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


class Watch(NamedTuple):
    """Only a few picks of each scale come near a site, so work is near-linear but for strays."""

    thorough: bool  # whether to measure in full, with no cutoff
    radius: Array  # one number: the covering radius, as a span
    patience: Array  # one number: how many more strays to put up with
    blur: float  # pause at this radius, below which the coordinates are blunt


class BoxTraversal:
    """The coordinates are the space's own, or those of a `chart` whose distances never exceed
    the base metric's. When the radius falls to a chart's blur, the waiting points get a new one.
    If the coordinates prove too blunt all the same, the traversal stops short of complete.
    """

    def __init__(
        self, space: Space, picks: Picks, threads: int, chart: Space | None = None
    ) -> None:
        self.space, self.picks, self.threads = space, picks, threads
        self.patience = np.array(
            [math.inf if objection(space) else 1.0 * _MOST_STRAYS * len(space)]
        )
        self.settled: list[tuple[Array, ...]] = []  # the cells of points that no longer wait
        tree, rows = KDTree.build(space if chart is None else chart, threads)
        self._enter(tree, rows, picks.rows[: picks.given], chart)

    def _enter(self, tree: KDTree, rows: Array, starts: Array, chart: Space | None) -> None:
        space, charted = self.space, chart is not None
        self.ruler = (space.take(rows) if charted else tree.space).ruler()
        self.contest = new_contest(tree, rows, starts, space.metric.base is space.metric)
        radius = self.contest.standings.spans[-1:]
        self.watch = Watch(charted, radius, self.patience, blur(chart) if charted else -math.inf)

    def advance(self, stop: int) -> None:
        while True:
            with for_kernels(self.space, self.ruler) as ruler:
                _pick(ruler, self.contest, self.picks, self.watch, stop)
            require_sound(self.picks, self.space)
            if not self.picks.wanted(stop) or self.patience[0] < 0:
                return
            self._chart_again()

    def _chart_again(self) -> None:
        """Take landmarks among the waiting points, if those lie close enough together to gain."""
        self.watch, sites = self.watch._replace(blur=-math.inf), self.contest.sites
        waits = sites.distances[: len(sites.rows)] > 0
        places = np.flatnonzero(waits)
        rows = sites.rows[places]
        if len(rows) < _WORTH_CHARTING:
            return
        trial = bearings(self.space, 1, rows[sample_of(len(rows))])
        if _SHARPER * blur(trial) >= self.watch.radius[0]:
            return
        if chart := bearings(self.space, self.threads, rows):
            self.settled.append(tuple(part[~waits] for part in self._own_cells()))
            tree, order = KDTree.build(chart, self.threads)
            self._enter(tree, rows[order], rows[:0], chart)
            carry_over(self.contest, sites, places[order])

    def _own_cells(self) -> tuple[Array, Array, Array]:
        sites = self.contest.sites
        return sites.labels, sites.distances[: len(sites.rows)], sites.rows

    def cells(self) -> Cells:
        if not self.settled:
            return Cells(*self._own_cells())
        return Cells(*map(np.concatenate, zip(self._own_cells(), *self.settled, strict=True)))


@inline
def _measure(
    ruler: Ruler, sites: Sites, visit: Visit, picks: Picks, watch: Watch, pick: int
) -> None:
    rows, labels, distances, spans = sites
    probe, label, strays = ruler.focus(pick), np.int32(picks.size() - 1), 0
    for entry in range(visit.counts[1]):
        first, waiting = visit.leaves[entry] * LEAF, visit.endangered[entry]
        while waiting:
            site, waiting = first + lowest_bit(waiting), waiting & (waiting - 1)
            held = at(distances, site)
            distance = ruler.distance(probe, site, math.inf if watch.thorough else held)
            if distance < held:
                store(distances, site, distance)
                store(spans, site, ruler.span(distance))
                store(labels, site, label)
            elif distance != distance:
                picks.checked(distance, rows[pick], rows[site])
            elif distance < math.inf:
                strays += int(ruler.span(distance) > _STRAY * watch.radius[0])
    watch.patience[0] -= strays


@kernel
def _pick(ruler: Ruler, contest: Contest, picks: Picks, watch: Watch, stop: int) -> None:
    while watch.patience[0] >= 0:
        pick = next_pick(contest, picks, stop)
        if pick < 0:
            return
        _measure(ruler, contest.sites, contest.visit, picks, watch, pick)
        if watch.radius[0] < watch.blur and picks.size() > picks.given:
            return
