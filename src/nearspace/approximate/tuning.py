"""What the methods with a recall target share: the least effort that reaches it, for each k."""

import bisect
import copy
import math
from abc import abstractmethod
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from nearspace._jit import Array
from nearspace.approximate.recall import Recall
from nearspace.approximate.validation import HELD_BACK, LARGEST_K, REPORTED_K, ValidationSet
from nearspace.points import Points
from nearspace.search.collectors import Nearest
from nearspace.search.context import NOBODY, SearchContext, new_statistics
from nearspace.search.method import Method, Step, Workload, run
from nearspace.search.planner import best_method
from nearspace.space import Space

_SPARE = 1.2  # times the least cost; a difference that few would notice
# On the sets of the benchmark `recall`, a build takes about as long as so many exact searches for
# each site that is held back, and so many nanoseconds for each site.
_SEARCHES, _BUILD = 3, 7000
_CHANCE = 0.005  # of recall, by which the worst of many small samples may fall short
_NOTICED = 0.05  # of the cost; no step counts as cheaper than this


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
        further = work.queries - _SEARCHES * min(HELD_BACK, len(space) // 8)
        if further <= 0 or (further < math.inf and further * exact.trial() < _BUILD * len(space)):
            return exact, order
        return cls.over(exact, order, work, **options) or exact, order

    @classmethod
    @abstractmethod
    def over(
        cls,
        exact: Method,
        order: Array,
        work: Workload,
        recall: float,
        sample: Points | None,
        insist: bool,
    ) -> "Approximate | None": ...

    @abstractmethod
    def effort_range(self, k: int) -> tuple[float, float, float]:
        """The least effort, a likely one, and the most."""

    @abstractmethod
    def next_settings(self) -> list[Self]:
        """This method with a little more work, in each way that there is. The surest is first."""

    def next_efforts(self) -> list[Self]:
        """This method with the effort to miss a third fewer neighbors, unless that is too much."""
        effort = self.efforts[0] * 1.5 ** (1 / self.steepness)
        return [self._with_effort(effort)] if effort <= self.effort_range(REPORTED_K)[2] else []

    def tuned(self, validation: ValidationSet, target: float, insist: bool) -> Self | None:
        """None unless it beats the exact method at k = 10."""
        method, efforts = self, dict.fromkeys(self.rungs, 0.0)
        for k in sorted(self.rungs, key=lambda k: k != REPORTED_K):
            budget = math.inf if insist else validation.cost(self.exact, k)
            likely = efforts[REPORTED_K] or self.effort_range(REPORTED_K)[1]
            found = method._with_least_effort(validation, k, target, budget, likely)
            if found and k >= REPORTED_K:
                found = found._for_other_kinds(validation, k, target, budget)
            if found:
                method, efforts[k] = found, found.efforts[0]
            elif k == REPORTED_K:
                return None
        measured = validation.recall(method._with_effort(efforts[REPORTED_K]), REPORTED_K)
        medians = tuple(np.median(validation.truth(REPORTED_K).distances, axis=0).tolist())
        return method._with(efforts=tuple(efforts.values()), recall=measured, medians=medians)

    def _for_other_kinds(
        self, validation: ValidationSet, k: int, target: float, budget: float
    ) -> Self | None:
        """With the work that other kinds of query need too, added where it buys the most recall.

        The neighbors of a site lie together, and those of a mean lie apart, so a search that is
        tuned on sites alone can stop at the first that it finds.
        """
        method, wanted = self, target - _CHANCE
        for kind in validation.other_kinds:
            if k == REPORTED_K and kind.few.lowest_recall(method, k) >= (1 + target) / 2:
                continue
            queries = kind if k == REPORTED_K else kind.few  # which have more neighbors each
            reached = queries.lowest_recall(method, k)
            while reached < wanted:
                # The other settings serve every k, so a large one must not raise them.
                steps = method.next_settings() if k == REPORTED_K else method.next_efforts()
                if not steps:
                    return None
                recalls = np.array([queries.lowest_recall(step, k) for step in steps])
                cost, *costs = (validation.cost(each, k) for each in (method, *steps))
                added = np.maximum(np.subtract(costs, cost), _NOTICED * cost)
                best = np.argmax((recalls.clip(max=wanted) - reached).clip(0) / added)
                if costs[best] >= budget:
                    return None
                method, reached = steps[best], recalls[best]
        return method

    def _with_least_effort(
        self, validation: ValidationSet, k: int, target: float, budget: float, effort: float
    ) -> Self | None:
        """None if a query would take more than `budget` nanoseconds."""
        least, _, most = self.effort_range(k)
        if k < REPORTED_K:  # less would serve these queries, but not those of another kind
            least = effort
        failing, enough = 0.0, math.inf
        while True:
            method = self._with_effort(effort := max(effort, least))
            if enough == math.inf and validation.cost(method, k) > 1.5 * budget:
                return None
            reached = validation.recall(method, k)
            misses = max(1 + reached.shortfall(target) / (1 - target), 0.1)  # of those allowed
            if misses <= 1:
                enough = effort
            else:
                failing = effort
            if 0.85 < misses <= 1 or enough < max(failing, least) * 1.04:
                if (cost := validation.cost(self._with_effort(enough), k)) >= budget:
                    return None
                return self._with_effort(self._most_effort(validation, k, enough, _SPARE * cost))
            if failing >= most:
                return None
            effort *= min((misses / 0.9) ** (1 / self.steepness), 2.0)
            if not failing * 1.01 < effort < enough / 1.01:
                effort = math.sqrt(failing * enough)

    def _most_effort(
        self, validation: ValidationSet, k: int, effort: float, budget: float
    ) -> float:
        """Where more effort is nearly free, it serves the queries that are unlike these."""
        most = self.effort_range(k)[2]
        while (wider := 1.5 * effort) <= most:
            if validation.cost(self._with_effort(wider), k) > budget:
                break
            effort = wider
        return effort

    def _with_effort(self, effort: float) -> Self:
        return self._with(efforts=(effort,) * len(self.rungs))

    def _with(self, **fields: Any) -> Self:
        return replace(self, **fields)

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
