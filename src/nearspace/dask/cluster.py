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
from nearspace.search.batch import Queries
from nearspace.search.requests import Count, CountPairs, Part, Request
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

    def answer(self, request: Request, queries: Queries) -> Any:
        return request.merged(len(queries.rows), self.parts(request, queries))

    def parts(self, request: Request, queries: Queries) -> Iterator[Part]:
        """Each batch starts as soon as it is routed, so the workers run while the next one is."""
        routed = (self._route(request, *each) for each in enumerate(batches(queries, _BATCHES)))
        yield from in_turn([each for tasks in routed for each in started(tasks)])

    def _route(self, request: Request, turn: int, batch: Queries) -> list[Task]:
        """A task for each home's part of the answer, and one for the other shards' part.

        Without cells the shards take turns at being the home of a whole batch.
        """
        away = list(self.shards)
        if self.cells is None:
            home = away.pop(turn % len(away))
            homes = [task(_at_home, request, batch, None, outputs=2)(home, None)]
        else:
            homes = list(self._at_homes(request, batch))
        leaving = task(Leaving.together)([leaving for _, leaving in homes])
        visits = [task(own.receive, request)(shard, leaving) for shard in away]
        return [*(part for part, _ in homes), task(_combined, request)(visits)]

    def _at_homes(self, request: Request, batch: Queries) -> Iterator[Task]:
        assert self.cells is not None
        cells = self.cells.locate(batch.space)[0].astype(np.int32)
        shares = rows_by_shard(self.cells.shards[cells], len(self.shards))
        for shard, rows in zip(self.shards, shares, strict=True):
            if len(rows):
                ask = task(_at_home, request, batch.take(rows), cells[rows], outputs=2)
                yield ask(shard, self.shared_cells)

    def visits(self, request: Request, queries: Queries) -> Array:
        """How many shards each query is sent to. What its home finds decides that."""
        if self.cells is None:
            return np.full(len(queries.rows), len(self.shards))
        counts = np.ones(len(queries.rows), np.int64)
        for batch in batches(queries, 1):
            for leaving in in_turn(started(part[1] for part in self._at_homes(request, batch))):
                np.add.at(counts, leaving.queries.rows[leaving.positions], 1)
        return counts

    def answer_own(self, request: Request, radii: Array) -> Any:
        parts = own.answers(request, radii, self.shards, self.shared_cells)
        if self.cells is not None:
            parts = own.in_order_of_id(request, parts, self.edges)
        return self._lazy(request, [task(own.answer_of)(part) for part in parts], self.edges)

    def _lazy(self, request: Request, answers: Sequence[Task], edges: Array) -> Any:
        lazy = Lazy(request, answers, edges)
        return lazy.counts() if isinstance(request, Count) else lazy

    def pair_counts(self, request: CountPairs) -> Array:
        totals = finished(own.pair_counts(request, self.shards, self.shared_cells))
        return reduce(np.add, totals)  # type: ignore[no-any-return]


def batches(queries: Queries, count: int) -> Iterator[Queries]:
    """Equal runs of the queries: a multiple of `count`, unless they would be very short."""
    size = len(queries.rows)
    rounds = -(-(bytes_of(queries.space.points) + 20 * size) // (_BATCH_BYTES * count))
    count = min(max(rounds, 1) * count, -(-size // _FEWEST_ROWS))
    return (queries.part(i * size // count, (i + 1) * size // count) for i in range(count))


def _at_home(
    request: Request, queries: Queries, homes: Array | None, shard: Shard, cells: Cells | None
) -> tuple[Part, Leaving]:
    return shard.at_home(request, queries, cells, homes)


def _combined(request: Request, visits: Sequence[Part | None]) -> Part:
    parts = [part for part in visits if part is not None]
    if len(parts) == 1:
        return parts[0]
    rows = np.unique(np.concatenate([np.zeros(0, np.int64), *(rows for rows, _ in parts)]))
    return rows, request.merged(len(rows), [(rows.searchsorted(own), it) for own, it in parts])
