"""Branch and bound on the greedy tree: depth first, and into a nearer site as soon as it is met."""

import math
from typing import Any, NamedTuple

import numpy as np

from nearspace._jit import Array, inline, kernel, record
from nearspace.nets.indexes.family import Family
from nearspace.nets.indexes.gauges import Gauge, limits
from nearspace.nets.triangle import widened

_STEP_NANOSECONDS = 20.0


@record
class Pending(NamedTuple):
    """A stack of runs of siblings. Each has the lengths from the query to their parent, and to the
    nearest site that their points turned down for them."""

    firsts: Array
    stops: Array
    parents: Array
    rivals: Array

    def put(self, depth: int, first: int, stop: int, parent: float, rival: float) -> None:
        self.firsts[depth], self.stops[depth] = first, stop
        self.parents[depth], self.rivals[depth] = parent, rival

    def get(self, depth: int) -> tuple[int, int, float, float]:
        return self.firsts[depth], self.stops[depth], self.parents[depth], self.rivals[depth]


def new_pending(sites: int) -> Pending:
    return Pending(*np.empty((2, sites), np.int32), *np.empty((2, sites)))


@record
class Thorough(NamedTuple):
    """A shortcut may ignore a site's branch, or settle its descendants. This one does neither."""

    unused: int = 0

    def ignores(self, query: int, site: int) -> bool:
        return False

    def absorbs(self, collector: Any, family: Family, query: int, site: int, length: float) -> bool:
        return False


@record
class InBulk(NamedTuple):
    """Counts a site's descendants unmeasured, if they all lie between the same two radii."""

    before: Array  # by site: the number of ids at all earlier sites

    def ignores(self, query: int, site: int) -> bool:
        return False

    def absorbs(self, collector: Any, family: Family, query: int, site: int, length: float) -> bool:
        radius = family.radii[site]
        shell = collector.bin(query, widened(length + radius))
        if shell == collector.radii.shape[1]:
            return False
        if shell and not length > widened(collector.radii[query, shell - 1] + radius):
            return False
        ids = self.before[family.ends[site]] - self.before[family.firsts[site]]
        collector.take_many(query, shell, ids)
        return True


@inline
def walk(
    family: Family, gauge: Gauge, pending: Pending, shortcut: Any, query: int, probe: Any
) -> None:
    firsts, stops, _, radii, inner, outer = family
    reach, horizon = limits(gauge, query)
    site, stop, parent, rival, depth, steps = 0, 1, 0.0, math.inf, 0, 0
    while True:
        # Points that are nearer to their parent than to a rival lie beyond the two's bisector.
        if site == stop or parent > widened(min(outer[site], rival + horizon) + horizon):
            if depth == 0:
                break
            depth -= 1
            site, stop, parent, rival = pending.get(depth)
            continue
        child, site, steps = site, site + 1, steps + 1
        if inner[child] > widened(parent + horizon) or shortcut.ignores(query, child):
            continue
        length = gauge.measure(query, probe, child, widened(radii[child] + reach))
        if length <= reach:
            gauge.offer(query, child, length)
            reach, horizon = limits(gauge, query)
        if firsts[child] == stops[child]:
            continue
        if length > widened(min(radii[child], rival + horizon) + horizon):
            continue
        rival = min(rival, length)
        if shortcut.absorbs(gauge.seeker.collector, family, query, child, length):
            continue
        if length < parent:
            pending.put(depth, site, stop, parent, rival)
            site, stop, parent = firsts[child], stops[child], length
        else:
            pending.put(depth, firsts[child], stops[child], length, rival)
        depth += 1
    gauge.seeker.tally.work[0] += steps * _STEP_NANOSECONDS


@kernel
def walk_all(family: Family, gauge: Gauge, pending: Pending, shortcut: Any) -> None:
    for query in range(gauge.seeker.size()):
        walk(family, gauge, pending, shortcut, query, gauge.seeker.ruler.focus(query))
