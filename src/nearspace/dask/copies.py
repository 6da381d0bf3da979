"""One shard with a copy on every worker, so that a query is searched once and nothing is merged."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nearspace._jit import Array
from nearspace.dask.cluster import Cluster, batches
from nearspace.dask.own import as_queries, compact
from nearspace.dask.shard import Shard
from nearspace.dask.tasks import Task, Worker, copied, finished, held, in_turn, started, task
from nearspace.search.batch import Queries
from nearspace.search.requests import CountPairs, Part, Request
from nearspace.space import Space

MOST_BYTES = 10**9  # one core builds the shard, and the network carries it to every worker
_SHARE_OF_MEMORY = 1 / 8
_BATCHES_A_THREAD = 2  # so that one is searched while another travels


def fits_each(hosts: Sequence[Worker], size: int) -> bool:
    limits = [host.memory * _SHARE_OF_MEMORY for host in hosts if host.memory]
    return size <= min([MOST_BYTES, *limits])


@dataclass(frozen=True, eq=False)
class Copies(Cluster):
    seats: Sequence[Task]  # for each thread, its worker's copy

    @classmethod
    def of(cls, blank: Space, shard: Task, size: int, hosts: Sequence[Worker]) -> "Copies":
        copies = started(copied(shard, host) for host in hosts)
        finished(map(task(bool), copies))  # an error in the data is raised now
        turns = range(max(host.threads for host in hosts))
        pairs = list(zip(copies, hosts, strict=True))
        seats = [copy for turn in turns for copy, host in pairs if turn < host.threads]
        return cls(blank, copies[:1], np.array([0, size]), None, held(None), seats)

    def parts(self, request: Request, queries: Queries) -> Iterator[Part]:
        rows, running = [], []
        shares = batches(queries, _BATCHES_A_THREAD * len(self.seats))
        for batch, seat in zip(shares, itertools.cycle(self.seats)):
            rows.append(batch.rows)
            ask = task(_answer, request, batch.space, compact(batch.radii), batch.own)
            running += started([ask(seat)])
        yield from zip(rows, in_turn(running), strict=True)

    def answer_own(self, request: Request, radii: Array) -> Any:
        shared, edges = held(compact(radii)), self._edges()
        shares = zip(self.seats, edges, edges[1:], strict=False)
        answers = [task(_answer_own, request, *ends)(seat, shared) for seat, *ends in shares]
        return self._lazy(request, answers, edges)

    def pair_counts(self, request: CountPairs) -> Array:
        axioms, edges = self.blank.metric.axioms, self._edges()
        if not (axioms.identity and axioms.symmetry):
            return super().pair_counts(request)
        shares = zip(self.seats, edges, edges[1:], strict=False)
        totals = finished(task(_total, request, *ends)(seat) for seat, *ends in shares)
        return np.asarray((np.sum(totals, axis=0) - self.size) // 2)  # each was met from both ends

    def _edges(self) -> Array:
        """The ids, shared out among the seats."""
        count = min(len(self.seats), self.size)
        return np.arange(count + 1) * self.size // count


def _answer(request: Request, space: Space, radii: Any, own: Array | None, shard: Shard) -> Any:
    return shard.ask(request, Queries.of(space, radii, own))[1]


def _answer_own(request: Request, start: int, stop: int, shard: Shard, radii: Any) -> Any:
    return shard.index.answer(request, as_queries(shard, radii, start, stop))


def _total(request: CountPairs, start: int, stop: int, shard: Shard) -> Any:
    return shard.index.answer(request, Queries.of(shard.members(start, stop).space, np.inf))
