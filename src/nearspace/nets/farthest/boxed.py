"""Farthest-first by coordinates that bound the metric: a pick enters only boxes it affects."""

import math
from typing import NamedTuple

import numpy as np

from nearspace._jit import Array, inline, kernel
from nearspace._jit.vectors import load, lowest_bit, store
from nearspace.metrics.base import Ruler
from nearspace.nets.farthest.bearings import bearings, blur, sample_of
from nearspace.nets.farthest.contest import (
    Contest,
    Sites,
    Visit,
    carry_over,
    new_contest,
    next_pick,
)
from nearspace.nets.farthest.picks import Cells, Picks, require_sound
from nearspace.nets.triangle import for_kernels, objection
from nearspace.search.kdtree import KDTree
from nearspace.search.kdtree.walk import LEAF
from nearspace.space import Space

_STRAY = 4.0  # a site is a stray if it is measured from this many covering radii away
_MOST_STRAYS = 64  # for each site
_SHARPER = 32.0  # a new chart must be sharper than the covering radius by this factor
_WORTH_CHARTING = 256  # sites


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
            held = load(distances, site, 0.0)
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
