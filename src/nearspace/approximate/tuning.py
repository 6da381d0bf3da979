"""What the methods with a recall target share: the least effort that reaches it, for each k."""

import bisect
import copy
import math
from abc import abstractmethod
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from nearspace._jit import Array
from nearspace.approximate.recall import Recall, queries_needed
from nearspace.points import Points
from nearspace.search.collectors import Nearest
from nearspace.search.context import NOBODY, SearchContext, new_statistics
from nearspace.search.ids import IdMap, plain_id_map
from nearspace.search.method import Method, Step, Workload, run
from nearspace.search.planner import best_method
from nearspace.search.results import Matches, Neighbors
from nearspace.search.searcher import Searcher
from nearspace.search.segment import Segment
from nearspace.space import Space

LARGEST_K, REPORTED_K = 100, 10
_MOST_QUERIES, _AT_A_LARGE_K = 2000, 250  # a query's recall varies less at a larger k
_HELD_BACK = 1000
_SPARE = 1.2  # times the least cost; a difference that few would notice
# On the sets of the benchmark `recall`, a build takes about as long as so many exact searches for
# each site that is held back, and so many nanoseconds for each site.
_SEARCHES, _BUILD = 3, 7000


@dataclass(frozen=True, eq=False)
class Approximate(Method):
    """It answers `knn` with an effort that is tuned, and leaves the rest to an exact method."""

    exact: Method
    # The distance at each rank, for the queries that it was tuned on.
    medians: tuple[float, ...] = field(default=(), kw_only=True)
    widening: float = field(default=1.0, init=False)  # of the efforts, for one batch

    automatic: ClassVar[bool] = False
    rungs: ClassVar[tuple[int, ...]]  # the values of k that are tuned
    steepness: ClassVar[float]  # the misses fall about as this power of the effort

    if TYPE_CHECKING:  # these fields come last in a subclass

        @property
        def efforts(self) -> tuple[float, ...]:
            """At each of the rungs; 0 where exact search is as fast."""

        @property
        def recall(self) -> Recall | None: ...

    @property
    def counts_in_bulk(self) -> bool:  # type: ignore[override]
        return self.exact.counts_in_bulk

    @classmethod
    def build(cls, space: Space, threads: int, **options: Any) -> tuple[Any, Array]:
        return cls.build_for(space, Workload(space, threads), **options)

    @classmethod
    def build_for(cls, space: Space, work: Workload, **options: Any) -> tuple[Any, Array]:
        """The exact method alone if it is as fast, unless the options `insist`."""
        work = Workload(space, work.threads) if options["insist"] else work
        exact, order = best_method(work).build_for(space, work)
        further = work.queries - _SEARCHES * min(_HELD_BACK, len(space) // 8)
        if further <= 0 or (further < math.inf and further * exact.trial() < _BUILD * len(space)):
            return exact, order
        return cls.over(exact, work, **options) or exact, order

    @classmethod
    @abstractmethod
    def over(
        cls, exact: Method, work: Workload, recall: float, sample: Points | None, insist: bool
    ) -> "Approximate | None": ...

    @abstractmethod
    def effort_range(self, k: int) -> tuple[float, float, float]:
        """The least effort, a likely one, and the most."""

    def tuned(self, validation: "ValidationSet", target: float, insist: bool) -> Self | None:
        """None unless it beats the exact method at k = 10."""
        efforts, effort, measured = (
            dict.fromkeys(self.rungs, 0.0),
            self.effort_range(REPORTED_K)[1],
            None,
        )
        for k in sorted(self.rungs, key=lambda k: k != REPORTED_K):
            budget = math.inf if insist else validation.cost(self.exact, k)
            efforts[k], reached = self._least_effort(validation, k, target, budget, effort)
            if k == REPORTED_K:
                if not efforts[k]:
                    return None
                effort, measured = efforts[k], reached
        medians = tuple(np.median(validation.truth(REPORTED_K).distances, axis=0).tolist())
        facts: Any = {"efforts": tuple(efforts.values()), "recall": measured, "medians": medians}
        return replace(self, **facts)

    def _least_effort(
        self, validation: "ValidationSet", k: int, target: float, budget: float, effort: float
    ) -> tuple[float, Recall | None]:
        """0 if a query would take more than `budget` nanoseconds."""
        least, _, most = self.effort_range(k)
        if k < REPORTED_K:  # less would serve these queries, but not those of another kind
            least = effort
        failing, enough, best = 0.0, math.inf, None
        while True:
            method = self._with_effort(effort := max(effort, least))
            if best is None and validation.cost(method, k) > 1.5 * budget:
                return 0.0, None
            reached = validation.recall(method, k)
            misses = max(1 + reached.shortfall(target) / (1 - target), 0.1)  # of those allowed
            if misses <= 1:
                enough, best = effort, reached
            else:
                failing = effort
            if best and (0.85 < misses <= 1 or enough < max(failing, least) * 1.04):
                if (cost := validation.cost(self._with_effort(enough), k)) >= budget:
                    return 0.0, None
                if (ample := self._most_effort(validation, k, enough, _SPARE * cost)) > enough:
                    best = validation.recall(self._with_effort(ample), k)
                return ample, best
            if failing >= most:
                return 0.0, None
            effort *= min((misses / 0.9) ** (1 / self.steepness), 2.0)
            if not failing * 1.01 < effort < enough / 1.01:
                effort = math.sqrt(failing * enough)

    def _most_effort(
        self, validation: "ValidationSet", k: int, effort: float, budget: float
    ) -> float:
        """Where more effort is nearly free, it serves the queries that are unlike these."""
        most = self.effort_range(k)[2]
        while (wider := 1.5 * effort) <= most:
            if validation.cost(self._with_effort(wider), k) > budget:
                break
            effort = wider
        return effort

    def _with_effort(self, effort: float) -> Self:
        facts: Any = {"efforts": (effort,) * len(self.rungs)}
        return replace(self, **facts)

    def effort_for(self, context: SearchContext) -> float | None:
        """None if the answer must be exact, as it must under an epsilon, which is a guarantee."""
        collector = context.collector
        tuned = isinstance(collector, Nearest) and collector.shrink == 1
        return self.effort_at(collector.k) if tuned and collector.k <= LARGEST_K else None

    def effort_at(self, k: int) -> float | None:
        k, rungs, efforts = min(k, self.rungs[-1]), self.rungs, self.efforts
        low, high = bisect.bisect_right(rungs, k) - 1, bisect.bisect_left(rungs, k)
        if high >= len(efforts) or not (efforts[low] and efforts[high]):
            return None
        share = math.log(k / rungs[low], rungs[high] / rungs[low]) if low < high else 0
        between = efforts[low] * math.pow(efforts[high] / efforts[low], share)
        return between * math.pow(self.widening, 1 / self.steepness)

    def widened(self, factor: float) -> Method:
        if factor == math.inf:
            return self.exact
        wider = copy.copy(self)
        vars(wider).update(vars(self), widening=factor)  # with what it has cached
        return wider

    def exactly(self) -> Method:
        return self.exact

    @abstractmethod
    def steps_with(self, effort: float, context: SearchContext, queries: Points) -> list[Step]: ...

    def search_with(self, effort: float, context: SearchContext, queries: Points) -> None:
        run(self.steps_with(effort, context, queries))

    def steps(self, context: SearchContext, queries: Points, counting: bool) -> list[Step]:
        if effort := self.effort_for(context):
            return self.steps_with(effort, context, queries)
        return self.exact.steps(context, queries, counting)

    def search(self, context: SearchContext, queries: Points) -> None:
        if effort := self.effort_for(context):
            self.search_with(effort, context, queries)
        else:
            self.exact.search(context, queries)

    def count(self, context: SearchContext, queries: Points) -> None:
        self.exact.count(context, queries)

    def search_exactly(self, context: SearchContext, queries: Points, rows: Array) -> None:
        """For these of the context's queries, to which this method has offered nothing."""
        whole, statistics = context.collector, new_statistics(len(rows))
        parts = {name: getattr(whole, name)[rows] for name in ("distances", "ids", "sizes")}
        found, queries = whole._replace(**parts), queries.take(rows)
        kernel, allowed = self.space.kernel(queries), context.allowed.take(rows)
        self.exact.search(
            SearchContext(kernel, context.id_map, found, allowed, statistics), queries
        )
        for name, part in parts.items():
            getattr(whole, name)[rows] = part
        context.statistics.evaluations[rows] += statistics.evaluations
        context.statistics.work[0] += statistics.work[0]
        if (query := statistics.fault[0]) != NOBODY:
            context.statistics.fault[:] = rows[query], *statistics.fault[1:]


@dataclass(frozen=True, eq=False)
class ValidationSet:
    """Queries whose true neighbors are known."""

    exact: Method
    queries: Points
    id_map: IdMap  # positions as ids, but for the sites that are held back
    threads: int
    _truths: dict[int, Neighbors] = field(default_factory=dict)

    @classmethod
    def for_target(
        cls, exact: Method, threads: int, target: float, sample: Points | None
    ) -> Self | None:
        """None if the sites or the queries are too few to show this recall."""
        if len(exact.space) < 3 * LARGEST_K:
            return None
        found = cls.held_back(exact, threads) if sample is None else cls.of(exact, sample, threads)
        return found if len(found.queries) >= queries_needed(target) else None

    @classmethod
    def of(cls, exact: Method, queries: Points, threads: int, held: ArrayLike = ()) -> Self:
        id_map = plain_id_map(np.arange(len(exact.space))).without(np.asarray(held, np.int64))[0]
        queries = queries.take(np.random.default_rng(0).permutation(len(queries)))
        return cls(exact, queries, id_map, threads)

    @classmethod
    def held_back(cls, exact: Method, threads: int) -> Self:
        """Random sites as queries. Their copies are held back too: they would give the way away."""
        points, most = exact.space.points, len(exact.space) // 8
        rows = np.random.default_rng(0).choice(len(points) - 1, min(most, _HELD_BACK), False) + 1
        everything = _searcher(exact, plain_id_map(np.arange(len(points))), threads)
        if np.mean(_copies(everything, exact.space.take(rows[:100])).counts > 1) < 0.1:
            return cls.of(exact, points.take(rows), threads, rows)
        copies = _copies(everything, exact.space.take(rows))
        count = max(int(np.searchsorted(copies.offsets, most, "right")) - 1, 0)
        held = np.union1d(rows[:count], copies.indices[: copies.offsets[count]])
        return cls.of(exact, points.take(rows[:count]), threads, held[held > 0])

    def _knn(self, method: Method, k: int) -> Neighbors:
        most = _MOST_QUERIES if k <= REPORTED_K else _AT_A_LARGE_K
        queries = self.queries.take(np.arange(min(len(self.queries), most)))
        asked = Space(queries, method.space.metric)
        return _searcher(method, self.id_map, self.threads).knn(asked, k=k, radius=math.inf)

    def truth(self, k: int) -> Neighbors:
        """At least k neighbors."""
        if (k := max(k, REPORTED_K)) not in self._truths:
            self._truths[k] = self._knn(self.exact, k)
        return self._truths[k]

    def first_few(self, k: int) -> tuple[Points, Array]:
        """Some of the queries, and the positions of their nearest sites, from the truth at k."""
        near = self.truth(k).indices[:96, :64]
        return self.queries.take(np.arange(len(near))), near

    def cost(self, method: Method, k: int) -> float:
        few = self.queries.take(np.arange(min(len(self.queries), 64)))
        return method.cost_of(few, k, id_map=self.id_map)

    def recall(self, method: Method, k: int) -> Recall:
        return Recall.of(self._knn(method, k).distances, self.truth(k).distances[:, :k])


def _copies(everything: Searcher, sites: Space) -> Matches:
    """Each site's near copies, which end at a wide gap in its distances."""
    near, signed = everything.knn(sites, k=64), sites.metric.signed
    before, after = near.distances[:, :48], near.distances[:, 1:49]
    with np.errstate(invalid="ignore"):
        wide = (after - before > near.distances[:, -1:] - after) & (signed | (after > 2 * before))
    radii = np.where(wide, before, -1e300 if signed else 0).max(axis=1)
    if (after[:, -1] <= radii).any():  # more exact copies than were listed
        return everything.within(sites, radii)
    return replace(
        near, indices=np.where(near.distances <= radii[:, None], near.indices, -1)
    ).to_matches()


def _searcher(method: Method, id_map: IdMap, threads: int) -> Searcher:
    return Searcher.over(Segment(method, id_map), id_map.sites(), threads)
