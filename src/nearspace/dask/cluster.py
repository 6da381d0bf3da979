"""Questions put to resident shards: to each query's home first, then to the others it can reach."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from nearspace._jit import Array
from nearspace.dask import own
from nearspace.dask.cells import Cells, rows_by_shard
from nearspace.dask.lazy import Lazy
from nearspace.dask.shard import Leaving, Shard
from nearspace.dask.tasks import Task, finished, in_turn, started, task
from nearspace.index.pieces import bytes_of
from nearspace.index.questions import Block, Count, Part, Question, Total
from nearspace.space import Space

_BATCH_BYTES = 32 * 10**6  # a large batch visits neighboring sites while they are in the cache
_FEWEST_ROWS = 16
_BATCHES = 4  # at least, so that some are searched while others travel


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
        return question.merged(len(block.rows), self.parts(question, block))

    def parts(self, question: Question, block: Block) -> Iterator[Part]:
        """Each batch starts as soon as it is routed, so the workers run while the next one is."""
        routed = (self._route(question, *each) for each in enumerate(batches(block, _BATCHES)))
        yield from in_turn([each for tasks in routed for each in started(tasks)])

    def _route(self, question: Question, turn: int, batch: Block) -> list[Task]:
        """A task for each home's part of the answer, and one for the other shards' part.

        Without cells the shards take turns at being the home of a whole batch.
        """
        away = list(self.shards)
        if self.cells is None:
            home = away.pop(turn % len(away))
            homes = [task(_at_home, question, batch, None, outputs=2)(home, None)]
        else:
            homes = list(self._at_homes(question, batch))
        leaving = task(Leaving.together)([leaving for _, leaving in homes])
        visits = [task(own.receive, question)(shard, leaving) for shard in away]
        return [*(part for part, _ in homes), task(_combined, question)(visits)]

    def _at_homes(self, question: Question, batch: Block) -> Iterator[Task]:
        assert self.cells is not None
        cells = self.cells.locate(batch.queries)[0].astype(np.int32)
        shares = rows_by_shard(self.cells.shards[cells], len(self.shards))
        for shard, rows in zip(self.shards, shares, strict=True):
            if len(rows):
                ask = task(_at_home, question, batch.take(rows), cells[rows], outputs=2)
                yield ask(shard, self.shared_cells)

    def visits(self, question: Question, block: Block) -> Array:
        """How many shards each query is sent to. What its home finds decides that."""
        if self.cells is None:
            return np.full(len(block.rows), len(self.shards))
        counts = np.ones(len(block.rows), np.int64)
        for batch in batches(block, 1):
            for leaving in in_turn(started(part[1] for part in self._at_homes(question, batch))):
                np.add.at(counts, leaving.block.rows[leaving.positions], 1)
        return counts

    def answer_own(self, question: Question, radii: Array) -> Any:
        parts = own.answers(question, radii, self.shards, self.shared_cells)
        if self.cells is not None:
            parts = own.in_order_of_id(question, parts, self.edges)
        return self._lazy(question, [task(own.answer_of)(part) for part in parts], self.edges)

    def _lazy(self, question: Question, answers: Sequence[Task], edges: Array) -> Any:
        lazy = Lazy(question, answers, edges)
        return lazy.counts() if isinstance(question, Count) else lazy

    def pair_counts(self, question: Total) -> Array:
        totals = finished(own.pair_counts(question, self.shards, self.shared_cells))
        return reduce(np.add, totals)  # type: ignore[no-any-return]


def batches(block: Block, count: int) -> Iterator[Block]:
    """Equal runs of the queries: a multiple of `count`, unless they would be very short."""
    size = len(block.rows)
    rounds = -(-(bytes_of(block.queries.points) + 20 * size) // (_BATCH_BYTES * count))
    count = min(max(rounds, 1) * count, -(-size // _FEWEST_ROWS))
    return (block.part(i * size // count, (i + 1) * size // count) for i in range(count))


def _at_home(
    question: Question, block: Block, homes: Array | None, shard: Shard, cells: Cells | None
) -> tuple[Part, Leaving]:
    return shard.at_home(question, block, cells, homes)


def _combined(question: Question, visits: Sequence[Part | None]) -> Part:
    parts = [part for part in visits if part is not None]
    if len(parts) == 1:
        return parts[0]
    rows = np.unique(np.concatenate([np.zeros(0, np.int64), *(rows for rows, _ in parts)]))
    return rows, question.merged(len(rows), [(rows.searchsorted(own), it) for own, it in parts])
