"""Questions put to resident shards: to each query's home first, then to the others it can reach."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nearspace._jit import Array
from nearspace.dask import own
from nearspace.dask.cells import Cells, rows_by_shard
from nearspace.dask.lazy import Lazy
from nearspace.dask.shard import Leaving, Shard, merged
from nearspace.dask.tasks import Task, finished, held, started, task
from nearspace.index.pieces import bytes_of, joined
from nearspace.index.questions import Block, Count, Nearest, Part, Question, Total
from nearspace.limits import require_room
from nearspace.space import Space

_BATCH_BYTES = 6 * 10**6  # Dask warns of a graph of 10 MB
_FEWEST_BATCHES, _FEWEST_ROWS = 8, 256  # so that workers seldom wait for each other


@dataclass(frozen=True, eq=False)
class Cluster:
    blank: Space
    shards: Sequence[Task]
    edges: Array  # the sites before each shard, and in all
    cells: Cells | None
    shared_cells: Task

    @property
    def size(self) -> int:
        return int(self.edges[-1])

    next_id = size

    def answer(self, question: Question, block: Block) -> Any:
        if isinstance(question, Nearest):
            require_room(len(block.rows) * question.k, 16, "ask for fewer queries at a time")
        return question.merged(len(block.rows), self.parts(question, block))

    def parts(self, question: Question, block: Block) -> list[Part]:
        """Each batch starts as soon as it is routed, so the workers run while the next one is."""
        if self.cells is None:
            batches = list(_batches(block, min(_FEWEST_BATCHES, len(block.rows) // _FEWEST_ROWS)))
            running = [started([self._to_all(question, *each)])[0] for each in enumerate(batches)]
            return list(zip((batch.rows for batch in batches), finished(running), strict=True))
        running = [started(self._to_homes(question, batch)) for batch in _batches(block)]
        first = finished(each for batch in running for each in batch)
        second = finished(self._onward(question, [leaving for _, leaving in first]))
        return [part for part, _ in first] + second

    def _to_all(self, question: Question, turn: int, batch: Block) -> Task:
        """The shards take turns at going first. What that one finds narrows the others' search."""
        block, others = Block.of(batch.queries, batch.radii), list(self.shards)
        leader = others.pop(turn % len(others))
        if not others:
            return task(_ask_alone, question, block)(leader)
        shared, ask = held(block), task(_ask_after, question)
        first = task(_ask, question)(shared, leader)
        parts = [first, *(ask(shared, first, shard) for shard in others)]
        return task(merged, question, len(batch.rows))(parts)

    def _to_homes(self, question: Question, batch: Block) -> Iterator[Task]:
        assert self.cells is not None
        homes = self.cells.shards[self.cells.locate(batch.queries)[0]]
        for shard, rows in zip(self.shards, rows_by_shard(homes, len(self.shards)), strict=True):
            if len(rows):
                yield task(_at_home, question, batch.take(rows))(shard, self.shared_cells)

    def _onward(self, question: Question, leaving: Sequence[Leaving]) -> Iterator[Task]:
        if not leaving:
            return
        queries, radii, rows = zip(*(each.block for each in leaving), strict=True)
        block = Block(joined(queries), np.concatenate(radii), np.concatenate(rows))
        starts = np.cumsum([0, *map(len, rows)])
        positions = np.concatenate([s + e.positions for s, e in zip(starts, leaving, strict=False)])
        bound = rows_by_shard(np.concatenate([e.shards for e in leaving]), len(self.shards))
        for shard, chosen in zip(self.shards, bound, strict=True):
            for batch in _batches(block.take(positions[chosen])):
                yield started([task(_ask, question, batch)(shard)])[0]

    def answer_own(self, question: Question, radii: Array) -> Any:
        parts = own.answers(question, radii, self.shards, self.shared_cells)
        if self.cells is not None:
            parts = own.in_order_of_id(question, parts, self.edges)
        lazy = Lazy(question, [task(own.answer_of)(part) for part in parts], self.edges)
        return lazy.counts() if isinstance(question, Count) else lazy

    def pair_counts(self, question: Total) -> Array:
        totals = finished(own.pair_counts(question, self.shards, self.shared_cells))
        return functools.reduce(np.add, totals)  # type: ignore[no-any-return]


def _batches(block: Block, fewest: int = 1) -> Iterator[Block]:
    count = len(block.rows)
    step = _BATCH_BYTES * count // (bytes_of(block.queries.points) + 16 * count + 1) + 1
    for rows in np.array_split(np.arange(count), max(-(-count // step), fewest)) if count else ():
        yield block.take(rows)


def _ask(question: Question, block: Block, shard: Shard) -> Part:
    return shard.ask(question, block)


def _ask_after(question: Question, block: Block, earlier: Part, shard: Shard) -> Part:
    return shard.ask(question, question.narrowed(block, earlier[1]))


def _ask_alone(question: Question, block: Block, shard: Shard) -> Any:
    return shard.ask(question, block)[1]


def _at_home(question: Question, block: Block, shard: Shard, cells: Cells) -> tuple[Part, Leaving]:
    return shard.at_home(question, block, cells)
