"""A batch of queries against some segments: put in a good order, and run in chunks on threads."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from nearspace._jit import Array, for_threads, run_chunks
from nearspace.errors import DistanceError
from nearspace.points import Points
from nearspace.search.context import (
    NOBODY,
    IdFilter,
    SearchContext,
    Statistics,
    TagTest,
    allow_all,
    new_statistics,
)
from nearspace.search.ids import plain_id_map
from nearspace.search.method import Method
from nearspace.search.segment import Segment
from nearspace.space import Space

_WORTH_ORDERING = 64
_WORTH_SHARING = 0.95  # of the queries are left without their copies
_BRIEF_NANOSECONDS = 500_000  # work that is not worth splitting
_LONGEST_NANOSECONDS = 1.2e10  # of plain scans, which a method does before Ctrl-C seems slow
_NEGATIVE = "is negative, so no item can be ruled out: use method='scan', or declare no axioms"


class Queries(NamedTuple):
    """Some queries, each with its radius, its row in the answer, and perhaps its own id."""

    space: Space
    radii: Array
    rows: Array
    own: Array | None = None

    @classmethod
    def of(cls, space: Space, radii: Array | float, own: Array | None = None) -> "Queries":
        return cls(space, np.broadcast_to(radii, len(space)), np.arange(len(space)), own)

    def take(self, chosen: Array) -> "Queries":
        own = None if self.own is None else self.own[chosen]
        return Queries(self.space.take(chosen), self.radii[chosen], self.rows[chosen], own)

    def subset(self, chosen: Array) -> "Queries":
        """`take`, such that errors still name each query as they would have."""
        if self.own is not None:
            return self.take(chosen)
        return Queries(self.space.subset(chosen), self.radii[chosen], self.rows[chosen])

    def part(self, start: int, stop: int) -> "Queries":
        space = Space(self.space.points.part(start, stop), self.space.metric)
        own = None if self.own is None else self.own[start:stop]
        return Queries(space, self.radii[start:stop], self.rows[start:stop], own)


class Chunk(NamedTuple):
    """The queries of one call of a method."""

    points: Points
    rows: Array  # where the answers go
    allowed: IdFilter

    def take(self, chosen: Array) -> "Chunk":
        return Chunk(self.points.take(chosen), self.rows[chosen], self.allowed.take(chosen))


class Source(NamedTuple):
    """Queries in search order: number i is `points[positions[i]]`."""

    points: Points
    positions: Array | None  # None if they are in order already
    rows: Array
    own: Array | None
    tests: Sequence[TagTest] = ()  # by row

    def run(self, work: Callable[[Chunk], None], later_only: bool, start: int, stop: int) -> None:
        allowed = allow_all(stop - start)
        if self.own is not None:
            allowed = IdFilter(self.own[start:stop].astype(np.int32, copy=False), later_only)
        rows = self.rows[start:stop].astype(np.int64, copy=False)
        if self.tests:
            tests = tuple(test._replace(wanted=test.wanted[rows]) for test in self.tests)
            allowed = allowed._replace(tests=tests)
        if self.positions is None:
            work(Chunk(self.points.part(start, stop), rows, allowed))
        else:
            work(Chunk(self.points.take(self.positions[start:stop]), rows, allowed))


@dataclass(frozen=True)
class Batch:
    segments: Sequence[Segment]
    sources: Sequence[Source]
    radii: Array  # by row
    threads: int
    ids: Array | None = None  # of the queries by row, when they are all the sites themselves
    query_rows: Array | None = None  # what an error calls each query, if not its position
    site_rows: Array | None = None  # and each id

    @classmethod
    def of_queries(
        cls,
        segments: Sequence[Segment],
        queries: Queries,
        threads: int,
        tests: Sequence[TagTest] = (),
    ) -> "Batch":
        points, own = queries.space.points, queries.own
        order = _search_order(segments, points, threads)
        segments = _prepared(segments, queries.radii, threads)
        rows = np.arange(len(points)) if order is None else order
        source = Source(points, order, rows, None if own is None else own[rows], tests)
        named = own if queries.space.row_numbers is None else queries.space.row_numbers
        return cls(segments, [source], queries.radii, threads, query_rows=named)

    @classmethod
    def of_sites(cls, segments: Sequence[Segment], radii: Array, threads: int) -> "Batch":
        """Every item as a query. Rows follow ascending ids."""
        members = [segment.id_map.members() for segment in segments]
        ids = ascending_ids([ids for _, ids in members])
        gapless = len(ids) == 0 or ids[-1] == len(ids) - 1
        sources = [
            Source(part.method.space.points, sites, own if gapless else ids.searchsorted(own), own)
            for part, (sites, own) in zip(segments, members, strict=True)
        ]
        segments = _prepared(segments, radii, threads)
        return cls(segments, sources, radii, threads, ids, query_rows=ids)

    def __len__(self) -> int:
        return len(self.radii)

    def without_copies(self) -> tuple["Batch", Array] | None:
        """Each site as one query that may find any id, and the row there of each query here.

        It is None unless the queries are the items themselves, and a share of them are copies.
        """
        distinct = sum(part.id_map.sites() for part in self.segments)
        if self.ids is None or distinct >= _WORTH_SHARING * len(self):
            return None
        axioms = self.segments[0].method.space.metric.axioms
        if self.radii.min() < self.radii.max() or not axioms.identity:
            return None
        sources, firsts, shared, count = [], [], np.empty(len(self), np.int64), 0
        for points, sites, rows, *_ in self.sources:
            assert sites is not None
            is_first = np.diff(sites, prepend=-1) > 0
            shared[rows] = count + is_first.cumsum() - 1
            firsts.append(rows[is_first])
            sources.append(Source(points, sites[is_first], shared[firsts[-1]], None))
            count += len(firsts[-1])
        named = np.asarray(self.query_rows)[np.concatenate(firsts)]
        fewer = replace(self, sources=sources, radii=self.radii[:count], ids=None, query_rows=named)
        return fewer, shared

    def by_position(self) -> "Batch | None":
        """The same queries and rows, with each site's position for its id.

        Then "later ids only" rules out whole blocks, and still finds each pair once. It is None
        unless the queries are the sites themselves, and their method gains from that.
        """
        if self.ids is None or len(self.segments) != 1:
            return None
        [segment], [source] = self.segments, self.sources
        method, positions = segment.method, np.arange(len(self))
        plain = segment.id_map.sites() == len(self) and not segment.id_map.has_duplicates()
        if not (plain and method.skips_earlier and method.space.metric.axioms.symmetry):
            return None
        return replace(
            self,
            segments=[Segment(method, plain_id_map(positions))],
            sources=[source._replace(positions=None, own=positions)],
            site_rows=np.asarray(self.query_rows)[source.rows],
        )

    def run(
        self, work: Callable[[Chunk], None], largest: int = 1 << 30, later_only: bool = False
    ) -> None:
        """Call `work` on chunks that together cover the batch. `largest` queries fit in cache."""
        method = self.segments[0].method if self.segments else Method
        fewest, most = method.batch
        scan = sum(segment.method.worst_cost for segment in self.segments)
        brief = max(int(_BRIEF_NANOSECONDS / (scan + 100)), method.least_share)
        fewest = min(fewest, int(_LONGEST_NANOSECONDS / (scan + 100)) + 1)
        largest = for_threads(max(min(largest, most), 1), self.threads)
        for source in self.sources:
            count, run = len(source.rows), partial(source.run, work, later_only)
            smallest = min(max(min(fewest, max(-(-count // self.threads), 16)), brief), largest)
            limits = {"smallest": smallest, "largest": largest}
            run_chunks(run, count, self.threads, label="Searching", **limits)

    def search(self, chunk: Chunk, collector: Any, *, counting: bool = False) -> Statistics:
        """Fill the collector from every segment."""
        statistics = new_statistics(len(chunk.rows))
        for segment in self.segments:
            method = segment.method
            kernel = method.space.kernel(chunk.points)
            context = SearchContext(kernel, segment.id_map, collector, chunk.allowed, statistics)
            (method.count if counting else method.search)(context, chunk.points)
            if statistics.fault[0] != NOBODY:
                raise self._error(segment, chunk.rows[statistics.fault[0]], *statistics.fault[1:])
        return statistics

    def _error(self, segment: Segment, row: int, site: int, negative: int) -> DistanceError:
        query = row if self.query_rows is None else self.query_rows[row]
        other = segment.first_id(site)
        other = other if self.site_rows is None else self.site_rows[other]
        cause = _NEGATIVE if negative > 0 else segment.method.space.metric.fault
        return DistanceError(int(query), int(other), cause)


def ascending_ids(parts: Sequence[Array]) -> Array:
    count = sum(map(len, parts))
    if all(part.max(initial=0) < count for part in parts):
        return np.arange(count)
    return np.sort(np.concatenate(parts)).astype(np.int64)


def _prepared(segments: Sequence[Segment], radii: Array, threads: int) -> list[Segment]:
    asked = len(radii), float(radii.max(initial=0)), threads
    return [Segment(part.method.prepared_for(*asked), part.id_map) for part in segments]


def _search_order(segments: Sequence[Segment], queries: Points, threads: int) -> Array | None:
    if len(queries) < _WORTH_ORDERING or not segments or segments[0].id_map.sites() <= 1024:
        return None
    method = segments[0].method
    if method.homes(queries.part(0, 1)) is None:
        return None
    keys = np.empty(len(queries), np.int64)

    def locate(start: int, stop: int) -> None:
        homes = method.homes(queries.part(start, stop))
        assert homes is not None
        keys[start:stop] = homes.astype(np.int64) << 32 | np.arange(start, stop)

    run_chunks(locate, len(keys), threads, smallest=1024, largest=16384)
    keys.sort()
    return np.bitwise_and(keys, 2**32 - 1, out=keys)
