"""The method seam: a structure over sites that finds, for a context, the ones worth measuring."""

import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, ClassVar, Self, TypeVar

import numpy as np

from nearspace._jit import Array
from nearspace.points import Points
from nearspace.search.collectors import new_nearest
from nearspace.search.context import IdFilter, SearchContext, allow_all, new_statistics
from nearspace.search.ids import IdMap, plain_id_map, spaced
from nearspace.space import Space

Step = Callable[[], object]
Derived = TypeVar("Derived")

TRIAL_QUERIES, TRIAL_K = 32, 10
_SLOW_QUERY = 100_000  # nanoseconds


@dataclass(frozen=True, eq=False)
class Workload:
    """The work that a structure is chosen and built for."""

    space: Space  # the sites, or a sample of them
    threads: int = 1
    queries: float = math.inf  # over the structure's whole life
    population: int = 0  # the number of sites, if `space` is a sample
    cold: bool = False  # whether this is all that the process will ask, so no kernel is loaded yet

    @property
    def sites(self) -> int:
        return self.population or len(self.space)

    @property
    def scan_cost(self) -> float:
        """The nanoseconds that one query takes if it measures every site."""
        return self.sites * self.space.metric.cost(self.space.points)


@dataclass(frozen=True, eq=False)
class Method(ABC):
    """To be saved, a subclass is a `@stored` frozen dataclass of arrays, values and records."""

    space: Space  # the sites, in the order that `build` returned

    name: ClassVar[str]
    automatic: ClassVar[bool] = True  # whether the planner may pick it
    counts_in_bulk: ClassVar[bool] = False  # whether `count` takes sites without measuring them
    skips_earlier: ClassVar[bool] = False  # whether "later ids only" halves its work, if ids ascend
    visit_cost: ClassVar[float] = 0.0  # nanoseconds for each site measured, beyond its distance
    batch: ClassVar[tuple[int, int]] = (16, 4096)  # the fewest and most queries for one `search`
    least_share: ClassVar[int] = 1  # of a batch, below which it is not split among threads

    @property
    def worst_cost(self) -> float:
        """The nanoseconds that one query may take."""
        return Workload(self.space).scan_cost

    def derived(self, id_map: IdMap, derive: Callable[[IdMap], Derived]) -> Derived:
        """`derive(id_map)`, kept for the last id map, which changes only when the index does."""
        known: tuple[IdMap, Derived] | None = self.__dict__.get(derive.__name__)
        if known is None or known[0] is not id_map:
            known = self.__dict__[derive.__name__] = id_map, derive(id_map)
        return known[1]

    @classmethod
    def refuse_options(cls, options: dict[str, Any]) -> None:
        if options:
            raise TypeError(f"method {cls.name!r} takes no option {next(iter(options))!r}")

    @classmethod
    def objection(cls, space: Space) -> str | None:
        """Why this method cannot serve the space, if it cannot."""
        return None

    @classmethod
    def claim(cls, work: Workload) -> str | None:
        """Why this method is the best for the work with no need of a trial, if it is."""
        return None

    @classmethod
    def forecast(cls, work: Workload, to_beat: float) -> float:
        """The modelled nanoseconds for one query, from trials on two samples.

        Infinity will do for any figure above `to_beat`.
        """

        def trial_on(count: int, queries: int = TRIAL_QUERIES) -> float:
            sample = work.space.subset(spaced(len(work.space), count))
            return cls.build_for(sample, work)[0].trial(queries=queries)

        size = min(len(work.space), max(2048, work.sites // 16))
        if size == work.sites:
            return trial_on(size)
        if (small := trial_on(size // 8)) > to_beat:
            return math.inf
        # Queries that are slow on few sites measure most of them, so they differ little.
        if (large := trial_on(size, TRIAL_QUERIES if small < _SLOW_QUERY else 4)) > to_beat:
            return math.inf
        growth = min(max(math.log(large / small, 8), 0.0), 1.0)
        return float(large * (work.sites / size) ** growth)

    def trial(self, k: int = TRIAL_K, queries: int = TRIAL_QUERIES) -> float:
        """The mean counted work of some sites' searches for their own neighbors."""
        space = self.space
        own = np.unique(np.linspace(0, len(space) - 1, queries).astype(np.int32))
        return self.cost_of(space.points.take(own), k=k, allowed=IdFilter(own))

    def cost_of(self, queries: Points, k: int = TRIAL_K, **how: Any) -> float:
        """The mean counted work of a `trial_search`."""
        statistics = self.trial_search(queries, k, **how).statistics
        each = self.space.metric.cost(self.space.points) + self.visit_cost
        spent = statistics.work[0] + statistics.evaluations.sum() * each
        return float(spent / len(queries) + 1)

    def trial_search(
        self, queries: Points, k: int, allowed: IdFilter | None = None, id_map: IdMap | None = None
    ) -> SearchContext:
        """A finished search for the k nearest, in which by default a site's id is its position."""
        count, id_map = len(queries), id_map or plain_id_map(np.arange(len(self.space)))
        nearest = new_nearest(count, k, np.full(count, math.inf), 0.0)
        allowed = allowed or allow_all(count)
        context = SearchContext(
            self.space.kernel(queries), id_map, nearest, allowed, new_statistics(count)
        )
        self.search(context, queries)
        return context

    def masked(self, share: float) -> "Method":
        """This method, for searches that may find only this share of its sites."""
        return self

    def widened(self, factor: float) -> "Method":
        """This method, with the effort to miss about this many times fewer neighbors."""
        return self

    def exactly(self) -> "Method":
        """The method over the same sites that misses nothing."""
        return self

    def thinned(self, factor: int, threads: int) -> "Method | None":
        """This method over one in `factor` of its sites, if knowing a radius ahead would help."""
        return None

    @classmethod
    @abstractmethod
    def build(cls, space: Space, threads: int, **options: Any) -> tuple[Self, Array]:
        """The structure over `space.take(order)`, and that order. The space is not empty."""

    @classmethod
    def build_for(cls, space: Space, work: Workload, **options: Any) -> tuple[Self, Array]:
        """`build`, making the choices that suit the work. `space` may be a sample of its sites."""
        return cls.build(space, work.threads, **options)

    def prepared_for(self, queries: int, radius: float, threads: int) -> "Method":
        """What searches these sites, in the same order, for a batch that looks no farther."""
        return self

    def joins(self) -> bool:
        """Whether this method has a `join`, which needs distances that are whole and below 4."""
        return False

    def join(self, start: int, stop: int, radius: float, rows: Array) -> Iterable[Array]:
        """A `pair_key` of `rows` for each of these sites and each later one within the radius."""
        raise NotImplementedError

    def homes(self, queries: Points) -> Array | None:
        """A site position near each query, if searching in that order is faster."""
        return None

    @abstractmethod
    def search(self, context: SearchContext, queries: Points) -> None:
        """For each query, offer every site within the context's pruning radius."""

    def count(self, context: SearchContext, queries: Points) -> None:
        """`search` for a `Counter` and no filter, so `take_many` may take unmeasured sites."""
        self.search(context, queries)

    def steps(self, context: SearchContext, queries: Points, counting: bool) -> list[Step]:
        """Calls that `search` or `count`, and can again when the queries have changed in place.

        A method overrides this to allocate once for all the calls of a prepared search.
        """
        return [functools.partial(self.count if counting else self.search, context, queries)]


def run(steps: Iterable[Step]) -> None:
    for step in steps:
        step()
