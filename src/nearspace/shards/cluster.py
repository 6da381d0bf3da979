"""Requests put to resident shards: to each query's home first, then to the others it can reach."""

import copy
import itertools
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from nearspace._jit import Array
from nearspace.approximate import Recall
from nearspace.index.pieces import bytes_of
from nearspace.search.allowed import Allowed
from nearspace.search.batch import Queries
from nearspace.search.requests import Count, CountPairs, FindNearest, Part, Request
from nearspace.search.results import with_similarity
from nearspace.search.searcher import Sites
from nearspace.search.tags import Tag
from nearspace.shards.cells import VoronoiCells, rows_by_shard
from nearspace.shards.scheduler import Scheduler, Task, Worker, itself
from nearspace.shards.shard import Forwarded, Shard, cut, merged, merged_range
from nearspace.space import Space


@dataclass(frozen=True, eq=False, repr=False)
class Lazy:
    """Neighbors or matches that are not computed yet. Rows are in order of id.

    Those of `knn` unpack to two Dask arrays, distances and indices.
    """

    scheduler: Scheduler
    request: Request
    parts: Sequence[Task]  # an ordinary result for each range of ids
    edges: Array
    similarity_at_zero: float | None = None
    recall: Recall | None = None  # of a sample of the rows, under a recall target

    def __repr__(self) -> str:
        return f"Lazy({self.edges[-1]:,} queries in {len(self.parts)} parts)"

    def __iter__(self) -> Iterator[Any]:
        return iter((self.distances, self.indices))

    def compute(self) -> Any:
        """The `Neighbors` or `Matches` that one machine would give."""
        run = self.scheduler
        rows = map(np.arange, self.edges[:-1], self.edges[1:])
        parts = zip(rows, run.in_turn(run.started(self.parts)), strict=True)
        ids = np.arange(self.edges[-1])
        found = self.request.for_ids(self.request.merged(len(ids), parts), ids)
        if self.recall:
            found = replace(found, recall=self.recall)
        return with_similarity(found, self.similarity_at_zero)

    def persist(self) -> "Lazy":
        """Start the search now, and keep its result on the workers."""
        return replace(self, parts=self.scheduler.started(self.parts))

    @property
    def distances(self) -> Any:
        return self._array(operator.attrgetter("distances"), (self._k,), np.float64)

    @property
    def indices(self) -> Any:
        return self._array(operator.attrgetter("indices"), (self._k,), np.int64)

    def counts(self) -> Any:
        """A Dask array of how many sites each query found."""
        if not isinstance(self.request, Count):
            return self._array(_found, (), np.int64)
        steps = self.request.steps
        return self._array(np.asarray, () if steps is None else (len(steps),), np.int64)

    def to_frame(self) -> Any:
        """A Dask DataFrame of query, rank, neighbor and distance, as for `to_parquet`."""
        frames = list(map(self.scheduler.task(_frame), self.parts))
        return self.scheduler.frame(frames, _frame(self.request.merged(0, [])))

    @property
    def _k(self) -> int:
        if not isinstance(self.request, FindNearest):
            raise AttributeError("matches have no fixed shape: use to_frame() or compute()")
        return self.request.k

    def _array(self, column: Callable[[Any], Array], width: tuple[int, ...], dtype: type) -> Any:
        shapes = [(size, *width) for size in np.diff(self.edges).tolist()]
        blocks = list(map(self.scheduler.task(column), self.parts))
        return self.scheduler.array(blocks, shapes, dtype)


def _found(answer: Any) -> Array:
    return np.asarray(answer.valid.sum(axis=1) if hasattr(answer, "valid") else answer.counts)


def _frame(answer: Any) -> Any:
    return answer.to_frame().astype({"rank": "Int64", "neighbor": "Int64"})  # alike in all parts


_BATCH_BYTES = 32 * 10**6  # a large batch visits neighboring sites while they are in the cache
_FEWEST_ROWS = 16
_BATCHES = 4  # at least, so that some are searched while others travel


@dataclass(frozen=True, eq=False)
class Cluster(Sites):
    scheduler: Scheduler
    prototype: Space
    shards: Sequence[Task]
    edges: Array  # the sites before each shard, and in all
    cells: VoronoiCells | None
    shared_cells: Task
    tags: Mapping[str, Tag] = field(default_factory=dict, kw_only=True)
    widening: float = field(default=1.0, kw_only=True)

    @property
    def size(self) -> int:  # type: ignore[override]
        return int(self.edges[-1])

    next_id = size

    def under(self, allowed: Allowed, lazily: bool) -> Self:
        """With shards that hold this filter, so that it travels once to each worker."""
        return replace(self, shards=_under(self.scheduler, allowed, self.shards, lazily))

    def parts(self, request: Request, queries: Queries) -> Iterator[Part]:
        """Each batch starts as soon as it is routed, so the workers run while the next one is."""
        run = self.scheduler
        routed = (self._route(request, *each) for each in enumerate(_batches(queries, _BATCHES)))
        yield from run.in_turn([each for tasks in routed for each in run.started(tasks)])

    def _route(self, request: Request, turn: int, batch: Queries) -> list[Task]:
        """A task for each home's part of the answer, and one for the other shards' part.

        Without cells the shards take turns at being the home of a whole batch.
        """
        run = self.scheduler
        away = list(self.shards)
        if self.cells is None:
            home = away.pop(turn % len(away))
            homes = [run.task(Shard.at_home, request=request, queries=batch, outputs=2)(home, None)]
        else:
            homes = list(self._at_homes(request, batch))
        forwarded = run.task(Forwarded.together)([forwarded for _, forwarded in homes])
        visits = [run.task(Shard.receive, request=request)(shard, forwarded) for shard in away]
        return [*(part for part, _ in homes), run.task(_combined, request)(visits)]

    def _at_homes(self, request: Request, batch: Queries) -> Iterator[Task]:
        assert self.cells is not None
        cells = self.cells.locate(batch.space)[0].astype(np.int32)
        shares = rows_by_shard(self.cells.shards[cells], len(self.shards))
        for shard, rows in zip(self.shards, shares, strict=True):
            if len(rows):
                own = {"request": request, "queries": batch.take(rows), "homes": cells[rows]}
                yield self.scheduler.task(Shard.at_home, outputs=2, **own)(shard, self.shared_cells)

    def visits(self, request: Request, queries: Queries) -> Array:
        """How many shards each query is sent to. What its home finds decides that."""
        run = self.scheduler
        if self.cells is None:
            return np.full(len(queries.rows), len(self.shards))
        counts = np.ones(len(queries.rows), np.int64)
        for batch in _batches(queries, 1):
            running = run.started(part[1] for part in self._at_homes(request, batch))
            for forwarded in run.in_turn(running):
                np.add.at(counts, forwarded.queries.rows[forwarded.positions], 1)
        return counts

    def answer_own(self, request: Request, radii: Array) -> Any:
        """With the sites as the queries, there is a task for every pair of shards."""
        run, shards, edges = self.scheduler, self.shards, self.edges
        shared, parts = run.held(_compact(radii)), []
        start = run.task(Shard.start_own, request=request, outputs=2)
        visit = run.task(Shard.receive, request=request)
        for number, shard in enumerate(shards):
            first, forwarded = start(shard, shared, self.shared_cells)
            others = *shards[:number], *shards[number + 1 :]
            visits = [visit(other, forwarded) for other in others]
            parts.append(run.task(Shard.finish_own, request=request)(shard, [first, *visits]))
        if self.cells is None:  # then each shard holds a range of ids already
            return self._lazy(request, list(map(run.task(operator.itemgetter(1)), parts)), edges)
        pieces = zip(*map(run.task(cut, edges, outputs=len(parts)), parts), strict=True)
        ranges = zip(pieces, edges, edges[1:], strict=False)
        answers = [run.task(merged_range, request, *ends)(list(own)) for own, *ends in ranges]
        return self._lazy(request, answers, edges)

    def _lazy(self, request: Request, answers: Sequence[Task], edges: Array) -> Any:
        needed = [*self.shards, self.shared_cells]  # the result may outlive the index
        answers = [self.scheduler.keeping(answer, needed) for answer in answers]
        lazy = Lazy(self.scheduler, request, answers, edges)
        return lazy.counts() if isinstance(request, Count) else lazy

    def pair_counts(self, request: CountPairs) -> Array:
        """The pairs in each shard, and those with each later one."""
        run, terms = self.scheduler, []
        visit = run.task(Shard.receive, request=request)
        for number, shard in enumerate(self.shards):
            forwarded = run.task(Shard.forward_pairs, request=request)(shard, self.shared_cells)
            visits = [visit(later, forwarded) for later in self.shards[number + 1 :]]
            terms.append(run.task(Shard.pair_counts, request=request)(shard))
            terms.append(run.task(merged, request, 0)(visits))
        return np.asarray(np.sum(run.finished(terms), axis=0))


def _under(run: Scheduler, allowed: Allowed, shards: Sequence[Task], lazily: bool) -> list[Task]:
    """A lazy result outlives the call, so its own graph makes these shards, from a copy."""
    shared = run.held(copy.deepcopy(allowed) if lazily else allowed)
    tasks = [run.task(Shard.under)(shard, shared) for shard in shards]
    return tasks if lazily else run.started(tasks)


def _batches(queries: Queries, count: int) -> Iterator[Queries]:
    """Equal runs of the queries: a multiple of `count`, unless they would be very short."""
    size = len(queries.rows)
    rounds = -(-(bytes_of(queries.space.points) + 20 * size) // (_BATCH_BYTES * count))
    count = min(max(rounds, 1) * count, -(-size // _FEWEST_ROWS))
    return (queries.part(i * size // count, (i + 1) * size // count) for i in range(count))


def _compact(radii: Array) -> Array | float:
    """One number to send, if that is what they all are."""
    return float(radii[0]) if radii.min() == radii.max() else radii


def _combined(request: Request, visits: Sequence[Part | None]) -> Part:
    parts = [part for part in visits if part is not None]
    if len(parts) == 1:
        return parts[0]
    rows = np.unique(np.concatenate([np.zeros(0, np.int64), *(rows for rows, _ in parts)]))
    return rows, request.merged(len(rows), [(rows.searchsorted(own), it) for own, it in parts])


MOST_BYTES = 10**9  # one core builds the shard, and the network carries it to every worker
_SHARE_OF_MEMORY = 1 / 8
_BATCHES_A_THREAD = 2  # so that one is searched while another travels


def fits_each(hosts: Sequence[Worker], size: int) -> bool:
    limits = [host.memory * _SHARE_OF_MEMORY for host in hosts if host.memory]
    return size <= min([MOST_BYTES, *limits])


@dataclass(frozen=True, eq=False)
class Copies(Cluster):
    """One shard with a copy on every worker, so a query is searched once and nothing is merged."""

    replicas: Sequence[Task]  # for each thread, its worker's copy

    @classmethod
    def of(cls, run: Scheduler, prototype: Space, shard: Task, size: int) -> "Copies":
        hosts, copies = run.workers(), []
        for host in hosts:  # each is a task of its own, since a mere replica may be dropped
            with run.preferring(host):
                copies.append(run.task(itself)(shard))
        copies = run.started(copies)
        run.finished(map(run.task(bool), copies))  # an error in the data is raised now
        turns = range(max(host.threads for host in hosts))
        pairs = list(zip(copies, hosts, strict=True))
        replicas = [copy for turn in turns for copy, host in pairs if turn < host.threads]
        return cls(run, prototype, copies[:1], np.array([0, size]), None, run.held(None), replicas)

    def under(self, allowed: Allowed, lazily: bool) -> Self:
        return replace(self, replicas=_under(self.scheduler, allowed, self.replicas, lazily))

    def parts(self, request: Request, queries: Queries) -> Iterator[Part]:
        run = self.scheduler
        rows, running = [], []
        shares = _batches(queries, _BATCHES_A_THREAD * len(self.replicas))
        for batch, replica in zip(shares, itertools.cycle(self.replicas)):
            rows.append(batch.rows)
            ask = run.task(
                _answer, request, batch.space, _compact(batch.radii), int(batch.rows[0]), batch.own
            )
            running += run.started([ask(replica)])
        yield from zip(rows, run.in_turn(running), strict=True)

    def answer_own(self, request: Request, radii: Array) -> Any:
        run = self.scheduler
        shared, edges = run.held(_compact(radii)), self._edges()
        shares = zip(self.replicas, edges, edges[1:], strict=False)
        answers = [
            run.task(_answer_own, request, *ends)(replica, shared) for replica, *ends in shares
        ]
        return self._lazy(request, answers, edges)

    def pair_counts(self, request: CountPairs) -> Array:
        run = self.scheduler
        axioms, edges = self.prototype.metric.axioms, self._edges()
        if not (axioms.identity and axioms.symmetry):
            return super().pair_counts(request)
        shares = zip(self.replicas, edges, edges[1:], strict=False)
        totals = run.finished(
            run.task(_total, request, *ends)(replica) for replica, *ends in shares
        )
        return np.asarray((np.sum(totals, axis=0) - self.size) // 2)  # each was met from both ends

    def _edges(self) -> Array:
        """The ids, shared out among the replicas."""
        count = min(len(self.replicas), self.size)
        return np.arange(count + 1) * self.size // count


def _answer(
    request: Request, space: Space, radii: Any, first: int, own: Array | None, shard: Shard
) -> Any:
    queries = Queries.of(space, radii, own)
    return shard.ask(request, queries._replace(rows=first + queries.rows))


def _answer_own(request: Request, start: int, stop: int, shard: Shard, radii: Any) -> Any:
    queries = shard.as_queries(radii, start, stop)
    return request.for_ids(shard.ask(request, queries), queries.own)


def _total(request: CountPairs, start: int, stop: int, shard: Shard) -> Any:
    return shard.index.answer(request, Queries.of(shard.members(start, stop).space, np.inf))
