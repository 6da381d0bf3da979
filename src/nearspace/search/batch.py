"""A batch of queries against some segments: put in a good order, and run in chunks on threads."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from nearspace._jit import Array, run_chunks
from nearspace.metrics.matrix import fault
from nearspace.points import Points
from nearspace.search.labels import members_of
from nearspace.search.seeker import NOBODY, Seeker, Tally, new_tally
from nearspace.search.segment import Segment

_WORTH_ORDERING = 64
_BRIEF_NANOSECONDS = 500_000  # work that is not worth splitting
_LONGEST_NANOSECONDS = 1.2e10  # of plain scans, which a method does before Ctrl-C seems slow


class Chunk(NamedTuple):
    points: Points
    rows: Array  # where the answers go
    own: Array

    def take(self, chosen: Array) -> "Chunk":
        return Chunk(self.points.take(chosen), self.rows[chosen], self.own[chosen])


class Source(NamedTuple):
    """Queries in search order: number i is `points[positions[i]]`."""

    points: Points
    positions: Array | None  # None if they are in order already
    rows: Array
    own: Array | None

    def run(self, work: Callable[[Chunk], None], start: int, stop: int) -> None:
        own = np.full(stop - start, NOBODY, np.int32) if self.own is None else self.own[start:stop]
        rows = self.rows[start:stop].astype(np.int64, copy=False)
        if self.positions is None:
            work(Chunk(self.points.part(start, stop), rows, own))
        else:
            work(Chunk(self.points.take(self.positions[start:stop]), rows, own))


@dataclass(frozen=True)
class Batch:
    segments: Sequence[Segment]
    sources: Sequence[Source]
    threads: int
    ids: Array | None = None  # of the queries by row, when they are the sites themselves

    @classmethod
    def of_queries(cls, segments: Sequence[Segment], queries: Points, threads: int) -> "Batch":
        order = _search_order(segments, queries, threads)
        rows = np.arange(len(queries)) if order is None else order
        return cls(segments, [Source(queries, order, rows, None)], threads)

    @classmethod
    def of_sites(cls, segments: Sequence[Segment], threads: int) -> "Batch":
        """Every item as a query. Rows follow ascending ids."""
        members = [members_of(segment.labels) for segment in segments]
        ids = ascending_ids([ids for _, ids in members])
        gapless = len(ids) == 0 or ids[-1] == len(ids) - 1
        sources = [
            Source(part.method.space.points, sites, own if gapless else ids.searchsorted(own), own)
            for part, (sites, own) in zip(segments, members, strict=True)
        ]
        return cls(segments, sources, threads, ids)

    def __len__(self) -> int:
        return sum(len(source.rows) for source in self.sources)

    def run(self, work: Callable[[Chunk], None], largest: int = 1 << 30) -> None:
        """Call `work` on chunks of at most `largest` queries that together cover the batch."""
        fewest, most = self.segments[0].method.batch if self.segments else (1, 4096)
        spaces = (segment.method.space for segment in self.segments)
        scan = sum(len(space) * space.metric.cost(space.points) for space in spaces)
        brief = int(_BRIEF_NANOSECONDS / (scan + 100))
        fewest = min(fewest, int(_LONGEST_NANOSECONDS / (scan + 100)) + 1)
        largest = max(min(largest, most), 1)
        for source in self.sources:
            count = len(source.rows)
            smallest = min(max(min(fewest, max(count // self.threads, 16)), brief), largest)
            limits = {"smallest": smallest, "largest": largest}
            run_chunks(partial(source.run, work), count, self.threads, label="Searching", **limits)

    def search(
        self, chunk: Chunk, collector: Any, *, counting: bool = False, later_only: bool = False
    ) -> Tally:
        """Fill the collector from every segment."""
        tally = new_tally(len(chunk.rows))
        for segment in self.segments:
            method = segment.method
            ruler = method.space.ruler(chunk.points)
            seeker = Seeker(ruler, segment.labels, collector, chunk.own, later_only, tally)
            (method.count if counting else method.search)(seeker, chunk.points)
            if tally.fault[0] != NOBODY:
                row = chunk.rows[tally.fault[0]]
                query = row if self.ids is None else self.ids[row]
                raise fault(method.space.metric, query, segment.first_id(tally.fault[1]))
        return tally


def ascending_ids(parts: Sequence[Array]) -> Array:
    count = sum(map(len, parts))
    if all(part.max(initial=0) < count for part in parts):
        return np.arange(count)
    return np.sort(np.concatenate(parts)).astype(np.int64)


def _search_order(segments: Sequence[Segment], queries: Points, threads: int) -> Array | None:
    if len(queries) < _WORTH_ORDERING or not segments or len(segments[0].labels.ids) <= 1024:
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
