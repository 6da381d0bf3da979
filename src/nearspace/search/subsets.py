"""How a filtered search is planned.

The ids that all of a group of queries may find form a `Subset` of each segment, which is searched
like any other segment. Queries that share a tag's value form such a group, if they repay a call of
their own. The others scan the sites of their values together. What is left to check is done by
the `IdFilter`.
"""

import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn

import numpy as np

from nearspace._jit import Array, kernel
from nearspace.points import Points
from nearspace.search.allowed import Allowed, Rule
from nearspace.search.batch import Batch, Queries
from nearspace.search.context import SearchContext
from nearspace.search.ids import IdMap, spaced
from nearspace.search.method import Method, Workload
from nearspace.search.planner import best_method
from nearspace.search.scan import Scan
from nearspace.search.segment import Segment
from nearspace.space import Space

_LEAST_MASKED = 1 / 8  # of the sites. A masked search measures about 1 / share times as many
_CALL_NANOSECONDS = 150_000  # to set up the search of one group
_SCANS_A_BUILD = 40  # a structure costs about this many scans of its sites, and a few calls
_TRIAL_QUERIES = 8


class Subset:
    """Some ids of a segment. Until it has cost as much to search as a structure of its own would
    to build, a small one is copied and scanned, and a large one is a mask over the segment's.
    """

    def __init__(self, segment: Segment, allowed: Allowed, code: int | None) -> None:
        sites = None if code is None else _sites_by_code(segment, allowed.rules[0]).of(code)
        id_map = segment.id_map if sites is None else segment.id_map.take(sites)
        living = np.flatnonzero(_only(id_map, allowed, code).sizes())
        self.sites = living if sites is None else sites[living]
        self.share = len(self.sites) / segment.id_map.sites()
        self.whole, self.asked, space = segment.method.masked(self.share), 0, segment.method.space
        scan = len(self.sites) * space.metric.cost(space.points)
        self.build_cost = _SCANS_A_BUILD * scan + 4 * _CALL_NANOSECONDS
        self.due = self.build_cost / (scan + 1)  # the number of queries at which to think again
        self.own: tuple[Method, Array] | None = None  # and each of its sites in the segment
        if self.share < _LEAST_MASKED or isinstance(self.whole, Scan):
            self.own = Scan(space.take(self.sites)), self.sites
        self.last: tuple[IdMap, Any, Segment | None] | None = None
        self.prepared: Any = None  # a place for the searches of single queries

    def segment(self, whole: Segment, allowed: Allowed, code: int | None) -> Segment | None:
        """None if it is empty. `whole` may have lost ids since this was made."""
        own, last = self.own, self.last
        if last is None or last[0] is not whole.id_map or last[1] is not own:
            id_map = _only(whole.id_map.take(own[1]) if own else whole.id_map, allowed, code)
            part = Segment(own[0] if own else self.whole, id_map) if id_map.total() else None
            last = self.last = whole.id_map, own, part
        return last[2]

    def expect(self, queries: Points, current: Segment, threads: int) -> None:
        """Count these queries, and build a structure if it is time."""
        self.asked += len(queries)
        if self.asked < self.due:
            return
        if self.own is None:  # a mask costs little, unless its sites lie far from the queries
            few = queries.take(spaced(len(queries), _TRIAL_QUERIES))
            masked = self.whole.cost_of(few, id_map=current.id_map)
            gain = masked - self.share * self.whole.exactly().cost_of(few)
            if gain * self.asked < self.build_cost:
                self.due = 2 * self.asked
                return
        # It is exact: a graph is tuned for queries like its sites, which these may not be.
        self.due, space = math.inf, self.whole.space.take(self.sites)
        work = Workload(space, threads, max(4 * self.asked, 1000))
        method, order = best_method(work).build_for(space, work)
        self.own = method, self.sites[order]


def _only(id_map: IdMap, allowed: Allowed, code: int | None) -> IdMap:
    if code is not None:
        id_map = id_map.only(lambda ids: allowed.rules[0].codes[ids] == code)
    return id_map if allowed.among is None else id_map.only(allowed.among.mask.take)


def subsets_of(segments: Sequence[Segment], allowed: Allowed, code: int | None) -> list[Subset]:
    """The ids that are `among` those allowed, and have this code of the leading tag if given."""
    key: Hashable = allowed.among and allowed.among.key, code is None or allowed.rules[0].key, code
    subsets = []
    for segment in segments:
        if (subset := segment.subsets.get(key)) is None:
            subset = segment.keep(key, Subset(segment, allowed, code))
        subsets.append(subset)
    return subsets


def batches(
    segments: Sequence[Segment], allowed: Allowed, queries: Queries, threads: int
) -> Iterator[tuple[Array, Batch]]:
    """Batches that together ask each query once, with the positions of their queries."""
    leader, everyone = allowed.leader, np.arange(len(queries.rows))
    if leader is None:
        yield everyone, _batch(segments, allowed, None, queries, threads)
        return
    wanted = leader.codes_for(queries)
    order = np.argsort(wanted, kind="stable")
    codes, starts, counts = np.unique(wanted[order], return_index=True, return_counts=True)
    lists = [_sites_by_code(segment, leader) for segment in segments]
    sizes = sum(np.subtract(*each.ranges(codes)[::-1]) for each in lists)
    cost = queries.space.metric.cost(queries.space.points) + 10
    apart = counts * sizes * cost > _CALL_NANOSECONDS
    for code, start, count in np.column_stack([codes, starts, counts])[apart].tolist():
        rows = order[start : start + count]
        yield rows, _batch(segments, allowed, code, queries.subset(rows), threads)
    if len(rows := order[np.repeat(~apart, counts)]):
        scans = [
            Segment(TagScan(segment.method.space, each), _only(segment.id_map, allowed, None))
            for segment, each in zip(segments, lists, strict=True)
        ]
        rest = queries.subset(rows)
        yield rows, Batch.of_queries(scans, rest, threads, [r.test(rest) for r in allowed.rules])


def _batch(
    segments: Sequence[Segment], allowed: Allowed, code: int | None, queries: Queries, threads: int
) -> Batch:
    parts = list(segments)
    if allowed.among or code is not None:
        parts = []
        for whole, subset in zip(segments, subsets_of(segments, allowed, code), strict=True):
            if current := subset.segment(whole, allowed, code):
                subset.expect(queries.space.points, current, threads)
                parts.append(subset.segment(whole, allowed, code) or current)
    tests = [rule.test(queries) for rule in allowed.rules[code is not None :]]
    return Batch.of_queries(parts, queries, threads, tests)


class SitesByCode(NamedTuple):
    """Each site once for each code that its ids have, in order of code."""

    codes: Array
    sites: Array

    def ranges(self, codes: Any) -> tuple[Array, Array]:
        return self.codes.searchsorted(codes), self.codes.searchsorted(codes, "right")

    def of(self, code: int) -> Array:
        return self.sites[slice(*self.ranges(np.int32(code)))]


def _sites_by_code(segment: Segment, rule: Rule) -> SitesByCode:
    if (found := segment.subsets.get(rule.key)) is None:
        sites, ids = segment.id_map.members()
        keys = np.sort(rule.codes[ids].astype(np.int64) << 32 | sites)
        keys = keys[np.diff(keys, prepend=-1) > 0]
        found = segment.keep(rule.key, SitesByCode((keys >> 32).astype(np.int32), keys & 2**32 - 1))
    return found  # type: ignore[no-any-return]


@dataclass(frozen=True, eq=False)
class TagScan(Method):
    """Each query measures the sites of the code that its first test asks for."""

    lists: SitesByCode

    @classmethod
    def build(cls, space: Space, threads: int, **options: Any) -> NoReturn:
        raise TypeError("it lasts for one search, and is no part of an index")

    def search(self, context: SearchContext, queries: Points) -> None:
        assert context.allowed.tests
        context = context._replace(lowest=-math.inf)  # a scan rules nothing out
        _scan_lists(context, self.lists.sites, *self.lists.ranges(context.allowed.tests[0].wanted))


@kernel
def _scan_lists(context: SearchContext, sites: Array, starts: Array, stops: Array) -> None:
    for query in range(context.size()):
        prepared = context.ruler.focus(query)
        for place in range(starts[query], stops[query]):
            context.visit(query, prepared, sites[place])
