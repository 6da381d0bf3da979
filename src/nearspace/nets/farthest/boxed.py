"""Farthest-first by coordinates that bound the metric: a pick enters only boxes it affects."""

import math
from typing import NamedTuple

import numpy as np

from nearspace._jit import Array, inline, kernel
from nearspace._jit.vectors import load, lowest_bit, store
from nearspace.metrics.base import Ruler
from nearspace.nets.farthest.contest import Contest, Sites, Visit, new_contest, next_pick
from nearspace.nets.farthest.picks import Cells, Picks, require_sound
from nearspace.nets.triangle import for_kernels, objection
from nearspace.search.kdtree import KDTree
from nearspace.search.kdtree.leaves import LEAF
from nearspace.space import Space

_STRAY = 4.0  # a site is a stray if it is measured from this many covering radii away
_MOST_STRAYS = 64  # for each site


class Watch(NamedTuple):
    """Only a few picks of each scale come near a site, so work is near-linear but for strays."""

    thorough: bool  # whether to measure in full, with no cutoff
    radius: Array  # one number: the covering radius, as a span
    patience: Array  # one number: how many more strays to put up with


class BoxTraversal:
    """The coordinates are the space's own, or those of a `chart` whose distances never exceed
    the base metric's. If they prove too blunt, the traversal stops short of complete.
    """

    def __init__(
        self, space: Space, picks: Picks, threads: int, chart: Space | None = None
    ) -> None:
        self.space, self.picks = space, picks
        tree, rows = KDTree.build(space if chart is None else chart, threads)
        self.ruler = (tree.space if chart is None else space.take(rows)).ruler()
        in_base = space.metric.base is space.metric
        self.contest = new_contest(tree, rows, picks.rows[: picks.given], in_base)
        patience = np.array([math.inf if objection(space) else float(_MOST_STRAYS * len(space))])
        self.watch = Watch(chart is not None, self.contest.standings.spans[-1:], patience)

    def advance(self, stop: int) -> None:
        with for_kernels(self.space, self.ruler) as ruler:
            _pick(ruler, self.contest, self.picks, self.watch, stop)
        require_sound(self.picks, self.space)

    def cells(self) -> Cells:
        sites, size = self.contest.sites, len(self.space)
        return Cells(sites.labels, sites.distances[:size], sites.rows)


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
