"""Opening a saved index: into memory, or under a budget, to be read one segment at a time."""

import math
import os
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np

from nearspace._jit import Array, thread_count
from nearspace.index import changes
from nearspace.index.container import Reader
from nearspace.index.index import Index
from nearspace.index.manifest import ConflictError, needed_again, read, with_structures
from nearspace.index.pieces import bytes_of, items_within
from nearspace.index.snapshot import Snapshot, lock_of
from nearspace.limits import memory_budget
from nearspace.metrics import MetricLike
from nearspace.search.arguments import radius_for_each
from nearspace.search.batch import Queries
from nearspace.search.requests import CountPairs, Request
from nearspace.search.searcher import Searcher
from nearspace.search.segment import Segment
from nearspace.stored import restore, stored

Result = TypeVar("Result")

_SEARCH_COPIES = 4  # a segment is searched while the items of another are the queries


def load(
    path: str | os.PathLike[str],
    metric: MetricLike = None,
    *,
    memory: int | str | None = None,
    verify: bool = True,
    threads: int | None = None,
) -> Index:
    """Open a file that `Index.save` wrote. No code in it is run.

    `metric` is only for an index that was saved with your own function: pass it again, and it is
    checked against stored distances. The file is read into memory and checked; `verify=False` skips
    the checksums of floating-point arrays. A file that cannot be used raises `IndexFileError`.
    Under a `memory` budget, or the one that `build` was given, each search reads the file anew.

    >>> path = getfixture("tmp_path") / "line.nsi"
    >>> Index([0, 1, 5]).save(path)
    >>> load(path).knn([4], k=1).indices
    array([[2]])
    """
    file = Reader(Path(path), thread_count(threads))
    budget = None if memory is None else memory_budget(memory)
    with file.parsing():
        if built_for := file.manifest["index"]["memory"]:
            budget = budget or memory_budget(built_for)
    file.checks_floats = verify or budget is not None  # a file that is read again may have changed
    snapshot = read(file, metric, lazily=budget is not None)
    if budget is None:
        with file.parsing():  # a rebuild is the first to read some of the facts
            index = Index._of(with_structures(snapshot, threads), threads)
    else:
        index = PagedIndex._over(file, _under(budget, snapshot, file.path), threads)
    index._stamps = {file.place: file.stamp}
    return index


def load_tuned(path: str | os.PathLike[str], metric: MetricLike, threads: int | None) -> Index:
    """Open a new file, and write it again if its segments miss their recall target together."""
    index = load(path, metric, threads=threads)
    if (tuned := index._tuned(index._snapshot)) is index._snapshot:
        return index
    index._snapshot = tuned
    index.save(path)
    return load(path, metric, threads=threads)


def _under(budget: int, snapshot: Snapshot, path: Path) -> Snapshot:
    if budget == snapshot.memory:
        return snapshot
    sizes = [bytes_of(segment) for segment in snapshot.segments]
    if (needed := _SEARCH_COPIES * max(sizes, default=0)) > budget:
        raise ValueError(
            f"searching {path} takes {needed / 1e6:,.0f}MB, "
            f"over the budget of {budget / 1e6:,.0f}MB: build it again under that budget"
        )
    limit = items_within(budget, sum(sizes) / max(snapshot.size, 1))
    return replace(snapshot, memory=budget, segment_limit=limit)


@stored("index._reopened")
def _reopened(path: Path, stamp: bytes, metric: Any, memory: int, threads: int | None) -> Index:
    """What the pickle of a `PagedIndex` opens as."""
    index = load(path, metric, memory=memory, threads=threads)
    if stamp not in index._stamps.values():
        raise ValueError(f"{path} has changed since this index was pickled: load it instead")
    return index


def update(
    path: str | os.PathLike[str], change: Callable[[Index], Result], metric: MetricLike = None
) -> Result:
    """Load an index, change it and save it, starting again if another writer got there first.

    >>> path = getfixture("tmp_path") / "line.nsi"
    >>> Index([0, 1, 5]).save(path)
    >>> update(path, lambda index: index.add([7, 8]))
    array([3, 4])
    """
    while True:
        index = load(path, metric)
        result = change(index)
        try:
            index.save(path)
        except ConflictError:
            continue
        return result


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

    def _search(self, sites: Snapshot, request: Request, asked: Queries | None, radius: Any) -> Any:
        if asked is not None:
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
