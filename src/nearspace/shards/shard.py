"""What lives on a worker, and the task graphs in which its sites are the queries.

Each such graph has a task for every pair of shards.
"""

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
from nearspace.shards.scheduler import Scheduler, Task


class Forwarded(NamedTuple):
    """Queries that their home cannot settle. Number `positions[i]` must visit `shards[i]`."""

    queries: Queries
    positions: Array | None = None  # None if all visit every other shard
    shards: Array | None = None

    @classmethod
    def of(
        cls, queries: Queries, cells: VoronoiCells | None, homes: Array | None = None
    ) -> "Forwarded":
        """`homes` are the cells of the queries, if those are known."""
        if cells is None:
            return cls(queries)
        homes = cells.locate(queries.space)[0] if homes is None else homes
        rows, shards = cells.reached(queries, homes)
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

    def ask(self, request: Request, queries: Queries) -> Part:
        rows = queries.rows
        if self.allowed:
            request = replace(request, allowed=self.allowed.for_part(self.ids[:-1], queries))
            queries = queries._replace(rows=np.arange(len(rows)))
        if queries.own is not None:
            own = self.ids[:-1].searchsorted(queries.own, "right") - 1  # the last that is not above
            if not request.later_only:
                own[self.ids[own] != queries.own] = NOBODY
            queries = queries._replace(own=own)
        answer = self.index.answer(request, queries)
        if not isinstance(answer, np.ndarray):
            answer = replace(answer, indices=self.ids.take(answer.indices))
        return rows, answer

    def at_home(
        self,
        cells: VoronoiCells | None,
        request: Request,
        queries: Queries,
        homes: Array | None = None,
    ) -> tuple[Part, Forwarded]:
        """The answer from here, and the queries that other shards may add to."""
        part = self.ask(request, queries)
        return part, Forwarded.of(request.narrowed(queries, part[1]), cells, homes)

    def receive(self, forwarded: Forwarded, request: Request) -> Part | None:
        queries = forwarded.bound_for(self.number)
        return self.ask(request, queries) if len(queries.rows) else None

    def pair_counts(self, request: CountPairs) -> Array:
        return self.index.pair_counts(request.steps)


def merged(request: Request, size: int, parts: Sequence[Part | None]) -> Any:
    return request.merged(size, [part for part in parts if part is not None])


def own_answers(
    run: Scheduler, request: Request, radii: Array, shards: Sequence[Task], cells: Task
) -> list[Task]:
    """For each shard, the ids of its sites and the answer for them."""
    shared = run.held(compact(radii))
    start, visit = run.task(_start, request, outputs=2), run.task(Shard.receive, request=request)
    parts = []
    for number, shard in enumerate(shards):
        first, forwarded = start(shard, shared, cells)
        visits = [visit(other, forwarded) for other in (*shards[:number], *shards[number + 1 :])]
        parts.append(run.task(_finish, request)(shard, [first, *visits]))
    return parts


def in_order_of_id(
    run: Scheduler, request: Request, parts: Sequence[Task], edges: Array
) -> list[Task]:
    """The same answers, regrouped so that part i has the ids from `edges[i]`."""
    cut = run.task(_cut, edges, outputs=len(parts))
    columns = zip(edges, edges[1:], zip(*map(cut, parts), strict=True), strict=False)
    return [
        run.task(_gather, request, start, stop)(list(pieces)) for start, stop, pieces in columns
    ]


def own_pair_counts(
    run: Scheduler, request: CountPairs, shards: Sequence[Task], cells: Task
) -> list[Task]:
    """Terms that add up to the count: the pairs in each shard, and those with each later one."""
    terms, visit = [], run.task(Shard.receive, request=request)
    for number, shard in enumerate(shards):
        forwarded = run.task(_reaching_out, request)(shard, cells)
        visits = [visit(later, forwarded) for later in shards[number + 1 :]]
        terms += [
            run.task(Shard.pair_counts, request=request)(shard),
            run.task(merged, request, 0)(visits),
        ]
    return terms


def compact(radii: Array) -> Array | float:
    """One number to send, if that is what they all are."""
    return float(radii[0]) if radii.min() == radii.max() else radii


def as_queries(shard: Shard, radii: Array | float, *ends: int) -> Queries:
    """The sites with their own ids: all of them, or those between two `ends`."""
    space, ids = shard.members(*ends)
    return Queries.of(space, radii[ids] if isinstance(radii, np.ndarray) else radii, ids)


def _start(request: Request, shard: Shard, radii: Any, cells: VoronoiCells | None) -> Any:
    return shard.at_home(cells, request, as_queries(shard, radii))


def _finish(request: Request, shard: Shard, parts: Sequence[Part | None]) -> Part:
    ids = shard.ids[:-1].astype(np.int64)
    return ids, request.for_ids(merged(request, len(ids), parts), ids)


def _cut(edges: Array, part: Part) -> list[Part]:
    (ids, answer), ends = part, part[0].searchsorted(edges)
    return [(ids[rows], _sliced(answer, rows)) for rows in map(slice, ends[:-1], ends[1:])]


def _sliced(answer: Any, rows: slice) -> Any:
    """The answer for a range of its queries."""
    if isinstance(answer, np.ndarray):
        return answer[rows]
    cut = {name: getattr(answer, name)[rows] for name in ("query_ids", "evaluations", "certified")}
    if isinstance(answer, Matches):
        offsets = answer.offsets[rows.start : rows.stop + 1]
        cut["offsets"], rows = offsets - offsets[0], slice(offsets[0], offsets[-1])
    return replace(answer, distances=answer.distances[rows], indices=answer.indices[rows], **cut)


def _gather(request: Request, start: int, stop: int, parts: Sequence[Part]) -> Part:
    ids, shares = np.arange(start, stop), [(rows - start, found) for rows, found in parts]
    return ids, request.for_ids(request.merged(len(ids), shares), ids)


def _reaching_out(request: CountPairs, shard: Shard, cells: VoronoiCells | None) -> Forwarded:
    return Forwarded.of(Queries.of(shard.members().space, np.max(request.steps, initial=0)), cells)
