"""A gauge is a seeker that thinks in lengths: distances in the metric that is pruned with."""

import contextlib
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from nearspace._jit import Array, inline, record
from nearspace.nets.triangle import for_kernels, in_lengths, widened
from nearspace.points import Points
from nearspace.search.seeker import Seeker
from nearspace.space import Space

Gauge = Any  # Direct, Based or Remembering


@record
class Direct(NamedTuple):
    """Lengths are the metric's own distances."""

    seeker: Seeker

    def span(self, distance: float) -> float:
        return distance

    def measure(self, query: int, probe: Any, site: int, cutoff: float) -> float:
        return self.seeker.measure(query, probe, site, cutoff)

    def offer(self, query: int, site: int, length: float) -> None:
        """Hand over a site whose length is exact."""
        self.seeker.offer(query, site, length)


@record
class Based(NamedTuple):
    """Lengths are in the base metric. A site that is near enough in it is measured again."""

    seeker: Seeker  # with the base's ruler
    final: Seeker

    def span(self, distance: float) -> float:
        return self.final.ruler.span(distance)

    def measure(self, query: int, probe: Any, site: int, cutoff: float) -> float:
        return self.seeker.measure(query, probe, site, cutoff)

    def offer(self, query: int, site: int, length: float) -> None:
        self.final.visit(query, self.final.ruler.focus(query), site)


@record
class Remembering(NamedTuple):
    """For searches that meet a site more than once. It is offered when it is first measured."""

    seeker: Seeker
    gauge: Gauge
    askers: Array  # by site: one more than the last query that measured it
    lengths: Array

    def span(self, distance: float) -> float:
        span: float = self.gauge.span(distance)
        return span

    def knows(self, query: int, site: int) -> bool:
        return bool(self.askers[site] == query + 1)

    def measure(self, query: int, probe: Any, site: int, cutoff: float) -> float:
        if not self.knows(query, site):
            self.askers[site] = query + 1
            self.lengths[site] = self.gauge.measure(query, probe, site, math.inf)
            if self.lengths[site] <= limits(self.gauge, query)[0]:
                self.gauge.offer(query, site, self.lengths[site])
        length: float = self.lengths[site]
        return length

    def offer(self, query: int, site: int, length: float) -> None:
        """It has been offered."""


@inline
def limits(gauge: Gauge, query: int) -> tuple[float, float]:
    """The collector's reach and horizon, as lengths."""
    collector = gauge.seeker.collector
    reach, horizon = gauge.span(collector.reach(query)), gauge.span(collector.horizon(query))
    return float(widened(reach)), float(horizon)


@contextlib.contextmanager
def gauging(space: Space, seeker: Seeker, queries: Points) -> Iterator[Gauge]:
    pruning = in_lengths(space)
    with for_kernels(space, seeker.ruler) as own:
        final = seeker._replace(ruler=own)
        if pruning is space:
            yield Direct(final)
        else:
            with for_kernels(pruning, pruning.ruler(queries)) as base:
                yield Based(seeker._replace(ruler=base), final)


def remembering(gauge: Gauge) -> Remembering:
    sites = gauge.seeker.id_map.sites()
    return Remembering(gauge.seeker, gauge, np.zeros(sites, np.int32), np.empty(sites))
