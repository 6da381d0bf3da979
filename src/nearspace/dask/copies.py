"""One shard with a copy on every worker, so that a query is searched once and nothing is merged."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nearspace._jit import Array
from nearspace.dask.cluster import Cluster, batches
from nearspace.dask.own import as_queries, compact
from nearspace.dask.shard import Shard
from nearspace.dask.tasks import Task, Worker, copied, finished, held, in_turn, started, task
from nearspace.index.questions import Block, Part, Question, Total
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

    def parts(self, question: Question, block: Block) -> Iterator[Part]:
        rows, running = [], []
        shares = batches(block, _BATCHES_A_THREAD * len(self.seats))
        for batch, seat in zip(shares, itertools.cycle(self.seats)):
            rows.append(batch.rows)
            running += started([task(_answer, question, batch.queries, compact(batch.radii))(seat)])
        yield from zip(rows, in_turn(running), strict=True)

    def answer_own(self, question: Question, radii: Array) -> Any:
        shared, edges = held(compact(radii)), self._edges()
        shares = zip(self.seats, edges, edges[1:], strict=False)
        answers = [task(_answer_own, question, *ends)(seat, shared) for seat, *ends in shares]
        return self._lazy(question, answers, edges)

    def pair_counts(self, question: Total) -> Array:
        axioms, edges = self.blank.metric.axioms, self._edges()
        if not (axioms.identity and axioms.symmetry):
            return super().pair_counts(question)
        shares = zip(self.seats, edges, edges[1:], strict=False)
        totals = finished(task(_total, question, *ends)(seat) for seat, *ends in shares)
        return np.asarray((np.sum(totals, axis=0) - self.size) // 2)  # each was met from both ends

    def _edges(self) -> Array:
        """The ids, shared out among the seats."""
        count = min(len(self.seats), self.size)
        return np.arange(count + 1) * self.size // count


def _answer(question: Question, queries: Space, radii: Array | float, shard: Shard) -> Any:
    answer = question.ask(shard.index, Block.of(queries, radii))
    if isinstance(answer, np.ndarray):
        return answer
    return replace(answer, indices=answer.indices.astype(shard.ids.dtype))


def _answer_own(question: Question, start: int, stop: int, shard: Shard, radii: Any) -> Any:
    block, ids = as_queries(shard, radii, start, stop)
    return question.own(block, ids, question.ask(shard.index, block))


def _total(question: Total, start: int, stop: int, shard: Shard) -> Array:
    return question.ask(shard.index, as_queries(shard, np.inf, start, stop)[0])
