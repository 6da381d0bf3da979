"""What a search method holds while it runs: the one way to measure a site and hand it over."""

from typing import Any, NamedTuple

import numpy as np

from nearspace._jit import Array, record
from nearspace._jit.vectors import load
from nearspace.metrics.base import SLACK, Ruler
from nearspace.search.labels import REMOVED, Labels

NOBODY = -1


class Tally(NamedTuple):
    """What a search cost, and what went wrong, for each query."""

    evaluations: Array
    doubts: Array  # true where the method cannot vouch for the answer
    work: Array  # one number: modelled nanoseconds spent on anything but distances
    fault: Array  # a query and a label whose distance is NaN, or NOBODY


def new_tally(queries: int) -> Tally:
    return Tally(
        np.zeros(queries, np.int64), np.zeros(queries, bool), np.zeros(1), np.full(2, NOBODY)
    )


@record
class Seeker(NamedTuple):
    """Queries are numbered from 0, and sites by their position in the method's own order.

    A method must offer each site at most once per query, and may skip any beyond `horizon`.
    """

    ruler: Ruler
    labels: Labels
    collector: Any
    own: Array  # each query's own id, which it never finds, or NOBODY
    later_only: bool  # whether it finds no lower id either
    tally: Tally

    def wanted(self) -> int:
        """How many nearest sites a search must reach, since a site as a query meets itself."""
        return int(self.collector.k + (self.own[0] != NOBODY))

    def horizon(self, query: int) -> float:
        """The distance beyond which sites may be skipped. Compare it with bounds on distances."""
        return self.collector.horizon(query)  # type: ignore[no-any-return]

    def span(self, query: int) -> float:
        """The horizon in the base metric, rounded outward."""
        return self.ruler.span(self.collector.horizon(query)) * SLACK + 1e-307

    def measure(self, query: int, probe: Any, site: int, cutoff: float) -> float:
        """One counted distance. It is exact up to `cutoff`."""
        distance = self.ruler.distance(probe, site, cutoff)
        self.tally.evaluations[query] += 1
        self.check(query, site, distance)
        return distance

    def check(self, query: int, site: int, distance: float) -> None:
        if distance != distance:
            self.tally.fault[0], self.tally.fault[1] = query, site

    def offer(self, query: int, site: int, distance: float) -> None:
        """Hand a measured site to the collector, under each of its ids."""
        if not distance <= self.collector.reach(query):
            return
        label, own = load(self.labels.ids, site, 0.0), load(self.own, query, 0.0)
        twin = last = 0
        if label < REMOVED:
            twin, last = int(self.labels.starts[-2 - label]), int(self.labels.starts[-1 - label])
            if self.later_only:
                twin = self.first_after(own, twin, last)
            if twin == last:
                return
            label = self.labels.twins[twin]
        while True:
            wanted = label > own or (label != own and label >= 0 and not self.later_only)
            twin += 1
            if wanted and not self.collector.take(query, label, distance):
                return
            if twin >= last:
                return
            label = self.labels.twins[twin]

    def first_after(self, label: int, low: int, high: int) -> int:
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if self.labels.twins[middle] <= label else (low, middle)
        return low

    def visit(self, query: int, probe: Any, site: int) -> None:
        """Measure a site and offer it."""
        self.offer(query, site, self.measure(query, probe, site, self.collector.reach(query)))

    def wants(self, query: int, site: int, least: float) -> bool:
        """Whether a site that is at least this far could be taken, given its id."""
        label, own = load(self.labels.ids, site, 0.0), load(self.own, query, 0.0)
        if label == own or REMOVED <= label < own * self.later_only:
            return False
        reach = self.collector.reach(query)
        return least < reach or (least == reach and label <= self.collector.latest(query))  # type: ignore[no-any-return]
