"""What lives on a worker, and what it does there. Nothing here knows of Dask."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from nearspace._jit import Array
from nearspace.dask.cells import Cells
from nearspace.index import Index
from nearspace.limits import MOST_ITEMS
from nearspace.search.batch import Queries
from nearspace.search.requests import Part, Request
from nearspace.search.seeker import NOBODY
from nearspace.search.segment import Members, all_members, joined


class Leaving(NamedTuple):
    """Queries that their home cannot settle. Number `positions[i]` must visit `shards[i]`."""

    queries: Queries
    positions: Array | None = None  # None if all visit every other shard
    shards: Array | None = None

    @classmethod
    def of(cls, queries: Queries, cells: Cells | None, homes: Array | None = None) -> "Leaving":
        """`homes` are the cells of the queries, if those are known."""
        if cells is None:
            return cls(queries)
        homes = cells.locate(queries.space)[0] if homes is None else homes
        rows, shards = cells.reached(queries, homes)
        rows, positions = np.unique(rows, return_inverse=True)
        return cls(queries.take(rows), positions, shards)

    @classmethod
    def together(cls, groups: Sequence[Any]) -> "Leaving":
        if len(groups) == 1:
            return cls(*groups[0])
        parts, positions, shards = zip(*groups, strict=True)
        spaces, radii, rows, ids = zip(*parts, strict=True)
        starts = np.cumsum([0, *map(len, rows[:-1])])
        own = None if ids[0] is None else np.concatenate(ids)
        queries = Queries(joined(spaces), np.concatenate(radii), np.concatenate(rows), own)
        moved = np.concatenate(list(map(np.add, positions, starts)))
        return cls(queries, moved, np.concatenate(shards))

    def bound_for(self, shard: int) -> Queries:
        if self.positions is None:
            return self.queries
        return self.queries.take(self.positions[self.shards == shard])


@dataclass(frozen=True, eq=False)
class Shard:
    number: int
    index: Index
    ids: Array  # the id in the whole of each id here, and then -1. They ascend, so ties agree.

    @classmethod
    def of(cls, number: int, method: str, threads: int | None, parts: Sequence[Members]) -> "Shard":
        """From parts that are in order of id."""
        space, ids = all_members(parts)
        ids = np.append(ids, -1)
        narrow = np.int32 if ids.max() < 2**31 else np.int64  # answers are smaller to send
        return cls(number, Index(space, method=method, threads=threads), ids.astype(narrow))

    def __sizeof__(self) -> int:
        """Dask moves the smaller of a task's inputs to the larger."""
        return self.index.nbytes + self.ids.nbytes

    def members(self, start: int = 0, stop: int = MOST_ITEMS) -> Members:
        """In order of id: all of them, or those from `start` to `stop` in that order."""
        none = Members(self.index.prototype, np.zeros(0, np.int64))
        space, ids = next(self.index.members(start, stop), none)
        return Members(space, self.ids[ids].astype(np.int64))

    def ask(self, request: Request, queries: Queries) -> Part:
        if queries.own is not None:
            own = self.ids[:-1].searchsorted(queries.own, "right") - 1  # the last that is not above
            if not request.later_only:
                own[self.ids[own] != queries.own] = NOBODY
            queries = queries._replace(own=own)
        answer = self.index.answer(request, queries)
        if not isinstance(answer, np.ndarray):
            answer = replace(answer, indices=self.ids.take(answer.indices))
        return queries.rows, answer

    def at_home(
        self, request: Request, queries: Queries, cells: Cells | None, homes: Array | None = None
    ) -> tuple[Part, Leaving]:
        """The answer from here, and the queries that other shards may add to."""
        part = self.ask(request, queries)
        return part, Leaving.of(request.narrowed(queries, part[1]), cells, homes)

    def receive(self, request: Request, leaving: Leaving) -> Part | None:
        queries = leaving.bound_for(self.number)
        return self.ask(request, queries) if len(queries.rows) else None


def merged(request: Request, size: int, parts: Sequence[Part | None]) -> Any:
    return request.merged(size, [part for part in parts if part is not None])
