"""What a search method holds while it runs: the one way to measure a site and hand it over."""

from typing import Any, NamedTuple

import numpy as np

from nearspace._jit import Array, inline, kernel, record
from nearspace._jit.vectors import at
from nearspace.metrics.base import SLACK, DistanceKernel
from nearspace.search.ids import IdMap
from nearspace.space import Space

NOBODY = -1


class Statistics(NamedTuple):
    """What a search cost, and what went wrong, for each query."""

    evaluations: Array
    doubts: Array  # true where the method cannot vouch for the answer
    work: Array  # one number: modelled nanoseconds spent on anything but distances
    fault: Array  # a query or NOBODY, a site, and whether their distance is negative or NaN


def new_statistics(queries: int) -> Statistics:
    return Statistics(
        np.zeros(queries, np.int64), np.zeros(queries, bool), np.zeros(1), np.full(3, NOBODY)
    )


class TagTest(NamedTuple):
    """An id passes if its code is `equal` to the one that the query wants, or else if it is not."""

    codes: Array  # by id
    wanted: Array  # by query
    equal: bool


@inline
def _passes(tests: tuple[TagTest, ...] | None, query: int, id_: int) -> bool:
    """Without tests this compiles to nothing. A negative id passes."""
    if tests is None:
        return True
    passed = True
    for test in tests:
        passed &= (at(test.codes, max(id_, 0)) == at(test.wanted, query)) == test.equal
    return passed | (id_ < 0)


@record
class IdFilter(NamedTuple):
    """Which ids each query may find. No method knows the rules: it asks the context.

    A rule that is the same for all queries, as a removal is, needs no place here: the ids that it
    excludes are left out of the id map.
    """

    own: Array  # each query's own id, which it never finds, or NOBODY
    later_only: bool = False  # whether it finds no lower id either
    tests: tuple[TagTest, ...] | None = None

    def take(self, queries: Array | slice) -> "IdFilter":
        tests = self.tests and tuple(t._replace(wanted=t.wanted[queries]) for t in self.tests)
        return IdFilter(self.own[queries], self.later_only, tests)

    def floor(self, query: int) -> int:
        """Every id that the query may find is higher."""
        return int(at(self.own, query)) if self.later_only else NOBODY

    def allows(self, query: int, id_: int) -> bool:
        other = (id_ > self.floor(query)) & (id_ != at(self.own, query))
        return other & _passes(self.tests, query, id_)  # type: ignore[no-any-return]


def allow_all(queries: int) -> IdFilter:
    return IdFilter(np.full(queries, NOBODY, np.int32))


@record
class SearchContext(NamedTuple):
    """Queries are numbered from 0, and sites by their position in the method's own order.

    A method must offer each site at most once per query, and may skip any beyond `pruning_radius`.
    """

    kernel: DistanceKernel
    id_map: IdMap
    collector: Any
    allowed: IdFilter
    statistics: Statistics
    lowest: float = 0.0  # a distance below this is a fault; a method for signed metrics lowers it

    def size(self) -> int:
        """The number of queries."""
        return len(self.statistics.evaluations)

    def wanted(self) -> int:
        """How many nearest sites a search must reach, since a site as a query meets itself."""
        return int(self.collector.k + (self.allowed.own.max() != NOBODY))

    def pruning_radius(self, query: int) -> float:
        """The distance beyond which sites may be skipped. Compare it with bounds on distances."""
        return self.collector.pruning_radius(query)  # type: ignore[no-any-return]

    def base_radius(self, query: int) -> float:
        """The pruning radius in the base metric, rounded outward, also where it is subnormal."""
        return self.kernel.to_base(self.collector.pruning_radius(query)) * SLACK + 1e-307

    def measure(self, query: int, prepared: Any, site: int, cutoff: float) -> float:
        """One counted distance. It is exact up to `cutoff`. No pruning holds for a negative one."""
        distance = self.kernel.distance(prepared, site, cutoff)
        self.statistics.evaluations[query] += 1
        if not distance >= self.lowest:
            self.report(query, site, distance)
        return distance

    def report(self, query: int, site: int, distance: float) -> None:
        fault = self.statistics.fault
        fault[0], fault[1], fault[2] = query, site, distance < 0

    def admits(self, query: int, site: int) -> bool:
        """False if the query may find none of the site's ids."""
        sole = self.id_map.sole(site)
        return self.allowed.allows(query, sole) | self.id_map.is_group(sole)

    def passes(self, query: int, site: int) -> bool:
        """False if a tag rules the site out. Unlike `admits`, it is free where there is none."""
        return _passes(self.allowed.tests, query, self.id_map.sole(site))

    def offer(self, query: int, site: int, distance: float) -> None:
        """Hand a measured site to the collector, under each of its ids that is allowed."""
        if not distance <= self.collector.worst_distance(query):
            return
        id_, place, last = self.id_map.sole(site), 0, 0
        if self.id_map.is_group(id_):
            place, last = self.id_map.group(site)
            place = self.id_map.first_above(self.allowed.floor(query), place, last)
            if place == last:
                return
            id_ = self.id_map.duplicates[place]
        while True:  # one call of `take`, which is inlined
            place += 1
            if self.allowed.allows(query, id_) and not self.collector.take(query, id_, distance):
                return
            if place >= last:
                return
            id_ = self.id_map.duplicates[place]

    def visit(self, query: int, prepared: Any, site: int) -> None:
        """Measure a site and offer it."""
        if self.passes(query, site):
            worst = self.collector.worst_distance(query)
            self.offer(query, site, self.measure(query, prepared, site, worst))

    def wants(self, query: int, site: int, least: float) -> bool:
        """Whether a site that is at least this far could be taken, given its id."""
        if not self.admits(query, site):
            return False
        worst, sole = self.collector.worst_distance(query), self.id_map.sole(site)
        return least < worst or (least == worst and sole <= self.collector.latest(query))  # type: ignore[no-any-return]


def in_base_metric(space: Space, distances: Array) -> Array:
    """Each of these distances in the base metric."""
    lengths = np.array(distances)
    _to_base(space.kernel(), lengths)
    return lengths


@kernel
def _to_base(kernel: DistanceKernel, distances: Array) -> None:
    for place in range(len(distances)):
        distances[place] = kernel.to_base(distances[place])
