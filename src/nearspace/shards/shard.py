"""What lives on a worker, and the tasks that run there."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from nearspace._jit import Array
from nearspace.index import Index
from nearspace.limits import MOST_ITEMS
from nearspace.search.allowed import Allowed
from nearspace.search.batch import Queries
from nearspace.search.context import NOBODY
from nearspace.search.requests import CountPairs, Part, Request
from nearspace.search.results import Matches
from nearspace.search.segment import Members, all_members, joined
from nearspace.shards.cells import VoronoiCells


class Forwarded(NamedTuple):
    """Queries that their home cannot settle. Number `positions[i]` must visit `shards[i]`."""

    queries: Queries
    positions: Array | None = None  # None if all visit every other shard
    shards: Array | None = None

    @classmethod
    def of(
        cls,
        request: Request,
        queries: Queries,
        cells: VoronoiCells | None,
        homes: Array | None = None,
    ) -> "Forwarded":
        """`homes` are the cells of the queries, if those are known."""
        if cells is None:
            return cls(queries)
        homes = cells.locate(queries.space)[0] if homes is None else homes
        rows, shards = cells.reached(queries, homes, cells.share_for(request))
        rows, positions = np.unique(rows, return_inverse=True)
        return cls(queries.take(rows), positions, shards)

    @classmethod
    def together(cls, groups: Sequence[Any]) -> "Forwarded":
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
    allowed: Allowed | None = None  # for every request, in ids of the whole

    @classmethod
    def of(cls, number: int, options: dict[str, Any], parts: Sequence[Members]) -> "Shard":
        """From parts that are in order of id."""
        space, ids = all_members(parts)
        ids = np.append(ids, -1)
        narrow = np.int32 if ids.max() < 2**31 else np.int64  # answers are smaller to send
        return cls(number, Index(space, **options), ids.astype(narrow))

    def __sizeof__(self) -> int:
        """A scheduler moves the smaller of a task's inputs to the larger."""
        return self.index.nbytes + self.ids.nbytes

    def members(self, start: int = 0, stop: int = MOST_ITEMS) -> Members:
        """In order of id: all of them, or those from `start` to `stop` in that order."""
        none = Members(self.index.prototype, np.zeros(0, np.int64))
        space, ids = next(self.index.members(start, stop), none)
        return Members(space, self.ids[ids].astype(np.int64))

    def under(self, allowed: Allowed) -> "Shard":
        return replace(self, allowed=allowed)

    def ask(self, request: Request, queries: Queries) -> Any:
        if self.allowed:
            request = replace(request, allowed=self.allowed.for_part(self.ids[:-1], queries))
            queries = queries._replace(rows=np.arange(len(queries.rows)))
        if queries.own is not None:
            own = self.ids[:-1].searchsorted(queries.own, "right") - 1  # the last that is not above
            if not request.later_only:
                own[self.ids[own] != queries.own] = NOBODY
            queries = queries._replace(own=own)
        answer = self.index.answer(request, queries)
        if isinstance(answer, np.ndarray):
            return answer
        return replace(answer, indices=self.ids.take(answer.indices))

    def at_home(
        self,
        cells: VoronoiCells | None,
        request: Request,
        queries: Queries,
        homes: Array | None = None,
    ) -> tuple[Part, Forwarded]:
        """The answer from here, and the queries that other shards may add to."""
        answer = self.ask(request, queries)
        if cells and self.allowed:  # the share was found for neighbors that no filter moved
            cells = replace(cells, share=1.0)
        if cells and cells.share_for(request) < 1:
            answer = replace(answer, certified=np.zeros_like(answer.certified))
        forwarded = Forwarded.of(request, request.narrowed(queries, answer), cells, homes)
        return (queries.rows, answer), forwarded

    def receive(self, forwarded: Forwarded, request: Request) -> Part | None:
        queries = forwarded.bound_for(self.number)
        return (queries.rows, self.ask(request, queries)) if len(queries.rows) else None

    def as_queries(self, radii: Array | float, *ends: int) -> Queries:
        """The sites with their own ids: all of them, or those between two `ends`."""
        space, ids = self.members(*ends)
        return Queries.of(space, radii[ids] if isinstance(radii, np.ndarray) else radii, ids)

    def start_own(self, radii: Any, cells: VoronoiCells | None, request: Request) -> Any:
        return self.at_home(cells, request, self.as_queries(radii))

    def finish_own(self, parts: Sequence[Part | None], request: Request) -> Part:
        ids = self.ids[:-1].astype(np.int64)
        return ids, request.for_ids(merged(request, len(ids), parts), ids)

    def pair_counts(self, request: CountPairs) -> Array:
        return self.index.pair_counts(request.steps)

    def forward_pairs(self, cells: VoronoiCells | None, request: CountPairs) -> Forwarded:
        """The sites that may pair with those of other shards."""
        radius = np.max(request.steps, initial=0)
        return Forwarded.of(request, Queries.of(self.members().space, radius), cells)


def merged(request: Request, size: int, parts: Sequence[Part | None]) -> Any:
    return request.merged(size, [part for part in parts if part is not None])


def cut(edges: Array, part: Part) -> list[Part]:
    """An answer for ascending ids, in pieces of which number i has the ids from `edges[i]`."""
    (ids, answer), ends = part, part[0].searchsorted(edges)
    return [(ids[rows], _sliced(answer, rows)) for rows in map(slice, ends[:-1], ends[1:])]


def _sliced(answer: Any, rows: slice) -> Any:
    """The answer for a range of its queries."""
    if isinstance(answer, np.ndarray):
        return answer[rows]
    by_query = "query_ids", "evaluations", "certified"
    fields = {name: getattr(answer, name)[rows] for name in by_query}
    if isinstance(answer, Matches):
        offsets = answer.offsets[rows.start : rows.stop + 1]
        fields["offsets"], rows = offsets - offsets[0], slice(offsets[0], offsets[-1])
    return replace(answer, distances=answer.distances[rows], indices=answer.indices[rows], **fields)


def merged_range(request: Request, start: int, stop: int, parts: Sequence[Part]) -> Any:
    """The answer for a range of ids, from the pieces that were `cut` for it."""
    ids, shares = np.arange(start, stop), [(rows - start, found) for rows, found in parts]
    return request.for_ids(request.merged(len(ids), shares), ids)
