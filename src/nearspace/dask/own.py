"""Graphs in which the sites are the queries. Each has a task for every pair of shards."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from nearspace._jit import Array
from nearspace.dask.cells import Cells
from nearspace.dask.shard import Leaving, Shard, merged
from nearspace.dask.tasks import Task, held, task
from nearspace.search.batch import Queries
from nearspace.search.requests import CountPairs, Part, Request
from nearspace.search.results import Matches


def answers(request: Request, radii: Array, shards: Sequence[Task], cells: Task) -> list[Task]:
    """For each shard, the ids of its sites and the answer for them."""
    shared = held(compact(radii))
    start, visit = task(_start, request, outputs=2), task(receive, request)
    parts = []
    for number, shard in enumerate(shards):
        first, leaving = start(shard, shared, cells)
        visits = [visit(other, leaving) for other in (*shards[:number], *shards[number + 1 :])]
        parts.append(task(_finish, request)(shard, [first, *visits]))
    return parts


def in_order_of_id(request: Request, parts: Sequence[Task], edges: Array) -> list[Task]:
    """The same answers, regrouped so that part i has the ids from `edges[i]`."""
    cut = task(_cut, edges, outputs=len(parts))
    columns = zip(edges, edges[1:], zip(*map(cut, parts), strict=True), strict=False)
    return [task(_gather, request, start, stop)(list(pieces)) for start, stop, pieces in columns]


def answer_of(part: Part) -> Any:
    return part[1]


def pair_counts(request: CountPairs, shards: Sequence[Task], cells: Task) -> list[Task]:
    """Terms that add up to the count: the pairs in each shard, and those with each later one."""
    terms = []
    for number, shard in enumerate(shards):
        leaving = task(_reaching_out, request)(shard, cells)
        visits = [task(receive, request)(later, leaving) for later in shards[number + 1 :]]
        terms += [task(_inner_pairs, request)(shard), task(merged, request, 0)(visits)]
    return terms


def compact(radii: Array) -> Array | float:
    """One number to send, if that is what they all are."""
    return float(radii[0]) if radii.min() == radii.max() else radii


def as_queries(shard: Shard, radii: Array | float, *ends: int) -> Queries:
    """The sites with their own ids: all of them, or those between two `ends`."""
    space, ids = shard.members(*ends)
    return Queries.of(space, radii[ids] if isinstance(radii, np.ndarray) else radii, ids)


def _start(request: Request, shard: Shard, radii: Any, cells: Cells | None) -> Any:
    return shard.at_home(request, as_queries(shard, radii), cells)


def receive(request: Request, shard: Shard, leaving: Leaving) -> Part | None:
    return shard.receive(request, leaving)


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


def _reaching_out(request: CountPairs, shard: Shard, cells: Cells | None) -> Leaving:
    return Leaving.of(Queries.of(shard.members().space, np.max(request.steps, initial=0)), cells)


def _inner_pairs(request: CountPairs, shard: Shard) -> Array:
    return shard.index.pair_counts(request.steps)
