"""How a filtered search is planned.

The ids that all of a group of queries may find form a `Subset` of each segment, which is searched
like any other segment. Queries that share a tag's value form such a group, if they repay a call of
their own. The others scan the ids of their values together. What is left to check is done by the
`IdFilter`.
"""

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, NoReturn

import numpy as np

from nearspace._jit import Array, inline, kernel
from nearspace.points import Points
from nearspace.points.ragged import offsets_of
from nearspace.search.allowed import Allowed, Rule
from nearspace.search.batch import Batch, Queries
from nearspace.search.context import SearchContext
from nearspace.search.geometry import prefetch_row, row_bytes
from nearspace.search.ids import spaced
from nearspace.search.method import Method, Workload
from nearspace.search.planner import best_method
from nearspace.search.scan import Scan
from nearspace.search.segment import Segment
from nearspace.space import Space

_AHEAD = 2  # rows that are fetched while one is measured
_LEAST_MASKED = 1 / 8  # of the sites. A masked search measures about 1 / share times as many
_CALL_NANOSECONDS = 150_000  # to set up the search of one group
_SCANS_A_BUILD = 40  # a structure costs about this many scans of its sites, and a few calls
_TRIAL_QUERIES = 8
_FEWEST_PAIRS = 2e7  # of a query and a site, that a subset's own structure is planned for


class IdLists(NamedTuple):
    """The ids that have each code of a tag. List 0 is for the code of an unseen value, -1."""

    ids: Array
    starts: Array

    @classmethod
    def of(cls, ids: Array, codes: Array) -> "IdLists":
        return cls(ids[np.argsort(codes, kind="stable")], offsets_of(np.bincount(codes + 1)))

    def ranges(self, codes: Any) -> tuple[Array, Array]:
        return self.starts.take(codes + 1, mode="clip"), self.starts.take(codes + 2, mode="clip")

    def only(self, mask: Array) -> "IdLists":
        kept = mask[self.ids]
        return IdLists(self.ids[kept], offsets_of(kept)[self.starts])


@dataclass(frozen=True, eq=False)
class Listed(Method):
    """Each query measures the `ids`, or with `lists` those that its first test asks for."""

    below: int
    sites: Array  # of each id, from the one above `below`
    ids: Array
    lists: IdLists | None = None

    @classmethod
    def segment(cls, whole: Segment, ids: Array, lists: IdLists | None = None) -> Segment:
        """The ids are int32, and were all in `whole`, which may have lost some since."""
        return Segment(cls(whole.method.space, *whole.sites_by_id, ids, lists), whole.id_map)

    @classmethod
    def build(cls, space: Space, threads: int, **options: Any) -> NoReturn:
        raise TypeError("it serves a filter, and is no part of an index")

    def search(self, context: SearchContext, queries: Points) -> None:
        self.scanner(context)(self.ids)

    def scanner(self, context: SearchContext) -> Callable[[Array], object]:
        """`search`, ready to be repeated with other ids."""
        ranges = np.zeros(context.size(), np.int64), np.full(context.size(), 2**31)
        if self.lists and context.allowed.tests:
            ranges = self.lists.ranges(context.allowed.tests[0].wanted)
        context, rows = context._replace(lowest=-math.inf), row_bytes(self.space.points)
        call: Any = _scan_ids.bind(context, self.below, self.sites, rows, *ranges, self.ids)
        return partial(call.func, *call.args[:-1])


@kernel
def _scan_ids(
    context: SearchContext,
    below: int,
    sites: Array,
    rows: Array,
    starts: Array,
    stops: Array,
    ids: Array,
) -> None:
    for query in range(context.size()):
        prepared, stop = context.kernel.prepare(query), min(stops[query], len(ids))
        for place in range(starts[query], stop):
            coming = _site(below, sites, ids[min(place + _AHEAD, stop - 1)])
            prefetch_row(rows, max(coming, 0))
            site, worst = _site(below, sites, ids[place]), context.collector.worst_distance(query)
            if site >= 0 and context.allowed.allows(query, ids[place]):
                distance = context.measure(query, prepared, site, worst)
                if distance <= worst:
                    context.collector.take(query, ids[place], distance)


@inline
def _site(below: int, sites: Array, id_: int) -> int:
    return int(sites[min(max(id_ - below, 0), len(sites) - 1)])


class Subset:
    """Some ids of a segment. A small subset is `listed`, and a large one is a mask over the
    segment's structure, until it has cost as much to search as its own structure would to build.
    """

    def __init__(self, whole: Segment, ids: Array) -> None:
        sites = whole.sites_of(ids)
        here = slice(None) if sites.min(initial=0) >= 0 else sites >= 0
        self.ids, self.sites = ids[here], sites[here]
        self.share = len(self.ids) / (whole.id_map.sites() + len(whole.id_map.duplicates))
        scan = len(self.ids) * whole.distance_cost
        self.build_cost = _SCANS_A_BUILD * scan + 4 * _CALL_NANOSECONDS
        self.asked, self.due = 0, self.build_cost / scan if scan else math.inf  # queries
        self.own: tuple[Method, Array] | None = None  # and where the segment has each of its sites

    @property
    def listed(self) -> bool:
        return self.own is None and self.share < _LEAST_MASKED

    def segment(self, whole: Segment) -> Segment | None:
        """None if it is empty. `whole` may have lost ids since this was made."""
        if self.listed:
            return Listed.segment(whole, self.ids) if len(self.ids) else None
        own = self.own
        if (view := whole.views.get(self)) is None or view[0] is not own:
            id_map = whole.id_map.take(own[1]) if own else whole.id_map.masked(self.sites)
            id_map = id_map.sharing_only(self.ids)
            part = Segment(own[0] if own else whole.method.masked(self.share), id_map)
            view = whole.views[self] = own, part if id_map.total() else None
        return view[1]

    def expect(self, whole: Segment, queries: Points, threads: int) -> None:
        """Count these queries, and build a structure if it is time."""
        self.asked += len(queries)
        if self.asked < self.due or not (current := self.segment(whole)):
            return
        if not self.listed:  # a mask costs little, unless its sites lie far from the queries
            few = queries.take(spaced(len(queries), _TRIAL_QUERIES))
            masked = current.method.cost_of(few, id_map=current.id_map)
            gain = masked - self.share * whole.method.exactly().cost_of(few)
            if gain * self.asked < self.build_cost:
                self.due = 2 * self.asked
                return
        # It is exact: a graph is tuned for queries like its sites, which these may not be.
        self.due, sites = math.inf, np.sort(self.sites)
        sites = sites[np.diff(sites, prepend=-1) > 0].astype(np.int64)
        expected = max(4 * self.asked, _FEWEST_PAIRS / len(sites))
        work = Workload(whole.method.space.take(sites), threads, expected)
        kind = Scan if isinstance(whole.method, Scan) else best_method(work)  # as the user asked
        method, order = kind.build_for(work.space, work)
        self.own = method, sites[order]


def subsets_of(segments: Sequence[Segment], allowed: Allowed, code: int | None) -> list[Subset]:
    """The ids that are `among` those allowed, and have this code of the leading tag if given."""
    among, subsets = allowed.among, []
    key: Hashable = among and among.key, code is None or allowed.rules[0].key, code
    for segment in segments:
        if (subset := segment.subsets.get(key)) is None:
            if among and code is None:
                ids = among.ids
            else:
                lists = _lists(segment, allowed.rules[0])
                ids = lists.ids[slice(*lists.ranges(code))]
                ids = ids[among.mask[ids]] if among else ids
            subset = segment.keep(key, Subset(segment, ids))
        subsets.append(subset)
    return subsets


def _lists(segment: Segment, rule: Rule) -> IdLists:
    if (found := segment.subsets.get(rule.key)) is None:
        ids = np.sort(segment.id_map.members()[1])
        found = segment.keep(rule.key, IdLists.of(ids, rule.codes[ids]))
    return found  # type: ignore[no-any-return]


def batches(
    segments: Sequence[Segment], allowed: Allowed, queries: Queries, threads: int
) -> Iterator[tuple[Array, Batch]]:
    """Batches that together ask each query once, with the positions of their queries."""
    if (leader := allowed.leader) is None or not segments:
        yield np.arange(len(queries.rows)), _batch(segments, allowed, None, queries, threads)
        return
    wanted = leader.codes_for(queries)
    order = np.argsort(wanted, kind="stable")
    codes, starts, counts = np.unique(wanted[order], return_index=True, return_counts=True)
    lists = [_lists(segment, leader) for segment in segments]
    sizes = sum(stop - start for start, stop in (each.ranges(codes) for each in lists))
    apart = (counts * sizes * segments[0].distance_cost > _CALL_NANOSECONDS) | (len(codes) == 1)
    for code, start, count in np.column_stack([codes, starts, counts])[apart].tolist():
        rows = order[start : start + count]
        yield rows, _batch(segments, allowed, code, queries.subset(rows), threads)
    if len(rows := order[np.repeat(~apart, counts)]):
        lists = [each.only(allowed.among.mask) if allowed.among else each for each in lists]
        scans = [Listed.segment(s, each.ids, each) for s, each in zip(segments, lists, strict=True)]
        rest = queries.subset(rows)
        yield rows, Batch.of_queries(scans, rest, threads, [r.test(rest) for r in allowed.rules])


def _batch(
    segments: Sequence[Segment], allowed: Allowed, code: int | None, queries: Queries, threads: int
) -> Batch:
    parts = list(segments)
    if allowed.among or code is not None:
        subsets = subsets_of(segments, allowed, code)
        for whole, subset in zip(segments, subsets, strict=True):
            subset.expect(whole, queries.space.points, threads)
        parts = list(filter(None, map(Subset.segment, subsets, segments)))
    tests = [rule.test(queries) for rule in allowed.rules[code is not None :]]
    return Batch.of_queries(parts, queries, threads, tests)
