"""An index larger than memory. A call passes over its file once, one segment at a time."""

import math
import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from nearspace._jit import Array
from nearspace.index import changes
from nearspace.index.container import Reader
from nearspace.index.index import Index
from nearspace.index.locks import lock_of
from nearspace.index.manifest import needed_again, read
from nearspace.index.snapshot import Snapshot
from nearspace.search.arguments import radius_for_each
from nearspace.search.batch import Queries
from nearspace.search.requests import CountPairs, Request
from nearspace.search.searcher import Searcher, read_queries
from nearspace.search.segment import Segment
from nearspace.stored import restore


class PagedIndex(Index):
    """What `load` returns under a memory budget. It answers exactly as any `Index` does.

    Queries and their results, and changes that are not saved yet, are held on top of the budget.
    """

    _file: Reader
    _opened_with: Snapshot

    @classmethod
    def _over(cls, file: Reader, snapshot: Snapshot, threads: int | None) -> Self:
        index = cls._of(snapshot, threads)
        index._file, index._opened_with = file, snapshot
        return index

    def __reduce__(self) -> Any:
        """It travels as the name of its file."""
        if self._snapshot is not self._opened_with:
            raise TypeError("to pickle a changed index that is on disk, save it and load it again")
        fields = {
            "path": self._file.place,
            "stamp": self._file.stamp,
            "metric": needed_again(self.metric),
            "memory": self._snapshot.memory,
            "threads": self.threads,
        }
        return restore, ("index._reopened", 1, fields)

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        saved = self._snapshot
        super().save(path, overwrite=overwrite)
        if self._file.stays_open or Path(path).resolve() != self._file.place:
            return
        file = Reader(Path(path), self._file.threads)  # the parts that it had read from are gone
        snapshot = read(file, needed_again(self.metric), lazily=True)
        with lock_of(self):
            if self._snapshot is saved and file.stamp == self._stamps[file.place]:
                self._file, self._snapshot, self._opened_with = file, snapshot, snapshot

    def _segments_to_save(self) -> Iterator[Segment]:
        snapshot, threads = self._snapshot, self._snapshot.prototype.usable(self.threads)
        for segment in snapshot.segments:
            yield changes.completed(snapshot, changes.purged(snapshot, segment, threads), threads)

    def _answer(self, sites: Snapshot, request: Request, queries: Any, radius: Any) -> Any:
        if queries is not None:
            asked = read_queries(sites.read, queries, radius)
            return request.for_ids(self._pass(sites, request, asked), asked.own)
        if isinstance(request, CountPairs):
            return self._pair_counts(sites, request)
        radii, parts, every, start = radius_for_each(radius, sites.size), [], [], 0
        for segment in sites.segments:
            space, ids = segment.members().in_order()
            asked = Queries.of(space, radii[start : start + len(ids)], ids)
            parts.append((start + asked.rows, self._pass(sites, request, asked)))
            every.append(ids)
            start += len(ids)
        ids = np.concatenate([np.zeros(0, np.int64), *every])
        return request.for_ids(request.merged(len(ids), parts), ids)

    def _pass(self, sites: Snapshot, request: Request, queries: Queries) -> Any:
        rows, answer = queries.rows, request.merged(len(queries.rows), [])
        for part in self._searchers(sites):
            found = part.answer(request, request.narrowed(queries, answer))
            answer = request.merged(len(rows), [(rows, answer), (rows, found)])
        return answer

    def _pair_counts(self, sites: Snapshot, request: CountPairs) -> Array:
        """The pairs in each segment, and those with each later one."""
        total = request.merged(0, [])
        for number, part in enumerate(self._searchers(sites)):
            later = replace(sites, segments=sites.segments[number + 1 :])
            queries = Queries.of(part.segments[0].members().space, math.inf)
            total += part.ask(request, None) + self._pass(later, request, queries)
        return total

    def _searchers(self, sites: Snapshot) -> Iterator[Searcher]:
        threads = sites.prototype.usable(self.threads)
        for segment in sites.segments:
            segment = Segment(replace(segment.method), segment.id_map)  # its caches go when it does
            segment = changes.completed(sites, segment, threads)
            yield Searcher(
                sites.prototype, [segment], segment.id_map.total(), sites.next_id, threads
            )
