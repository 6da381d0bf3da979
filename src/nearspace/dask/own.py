"""Graphs in which the sites are the queries. Each has a task for every pair of shards."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nearspace._jit import Array
from nearspace.dask.cells import Cells
from nearspace.dask.shard import Leaving, Shard, merged
from nearspace.dask.tasks import Task, held, task
from nearspace.index.questions import Block, Part, Question, Total


def answers(question: Question, radii: Array, shards: Sequence[Task], cells: Task) -> list[Task]:
    """For each shard, the ids of its sites and the answer for them."""
    shared = held(compact(radii))
    start, visit = task(_start, question, outputs=2), task(receive, question)
    parts = []
    for number, shard in enumerate(shards):
        first, leaving = start(shard, shared, cells)
        visits = [visit(other, leaving) for other in (*shards[:number], *shards[number + 1 :])]
        parts.append(task(_finish, question)(shard, shared, [first, *visits]))
    return parts


def in_order_of_id(question: Question, parts: Sequence[Task], edges: Array) -> list[Task]:
    """The same answers, regrouped so that part i has the ids from `edges[i]`."""
    cut = task(_cut, question, edges, outputs=len(parts))
    columns = zip(edges, edges[1:], zip(*map(cut, parts), strict=True), strict=False)
    return [task(_gather, question, start, stop)(list(pieces)) for start, stop, pieces in columns]


def answer_of(part: Part) -> Any:
    return part[1]


def pair_counts(question: Total, shards: Sequence[Task], cells: Task) -> list[Task]:
    """Terms that add up to the count: the pairs in each shard, and those with each later one."""
    terms = []
    for number, shard in enumerate(shards):
        leaving = task(_reaching_out, question)(shard, cells)
        visits = [task(receive, question)(later, leaving) for later in shards[number + 1 :]]
        terms += [task(_inner_pairs, question)(shard), task(merged, question, 0)(visits)]
    return terms


def compact(radii: Array) -> Array | float:
    """One number to send, if that is what they all are."""
    return float(radii[0]) if radii.min() == radii.max() else radii


def as_queries(shard: Shard, radii: Array | float, *ends: int) -> tuple[Block, Array]:
    """The sites and their ids: all of them, or those between two `ends`."""
    space, ids = shard.items(*ends)
    return Block.of(space, radii[ids] if isinstance(radii, np.ndarray) else radii), ids


def _start(question: Question, shard: Shard, radii: Any, cells: Cells | None) -> Any:
    return shard.at_home(question, as_queries(shard, radii)[0], cells)


def receive(question: Question, shard: Shard, leaving: Leaving) -> Part | None:
    return shard.receive(question, leaving)


def _finish(question: Question, shard: Shard, radii: Any, parts: Sequence[Part | None]) -> Part:
    block, ids = as_queries(shard, radii)
    return ids, question.own(block, ids, merged(question, len(ids), parts))


def _cut(question: Question, edges: Array, part: Part) -> list[Part]:
    (ids, answer), ends = part, part[0].searchsorted(edges)
    shares = map(slice, ends[:-1], ends[1:])
    return [(ids[rows], question.sliced(answer, rows)) for rows in shares]


def _gather(question: Question, start: int, stop: int, parts: Sequence[Part]) -> Part:
    ids = np.arange(start, stop)
    return ids, question.joined(ids, [(rows - start, found) for rows, found in parts])


def _reaching_out(question: Total, shard: Shard, cells: Cells | None) -> Leaving:
    return Leaving.of(as_queries(shard, max(question.steps, default=0.0))[0], cells)


def _inner_pairs(question: Total, shard: Shard) -> Array:
    return shard.index.pair_counts(question.steps)
