"""The method seam: a structure over sites that finds, for a seeker, the ones worth measuring."""

import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Self, TypeVar

import numpy as np

from nearspace._jit import Array
from nearspace.points import Points
from nearspace.search.collectors import new_nearest
from nearspace.search.labels import Labels, plain_labels, spaced
from nearspace.search.seeker import NOBODY, Seeker, new_tally
from nearspace.space import Space

Step = Callable[[], object]
Derived = TypeVar("Derived")

TRIAL_QUERIES, TRIAL_K = 32, 10


@dataclass(frozen=True, eq=False)
class Method(ABC):
    """To be saved, a subclass is a `@stored` frozen dataclass of arrays, values and records."""

    space: Space  # the sites, in the order that `build` returned

    name: ClassVar[str]
    automatic: ClassVar[bool] = True  # whether the planner may pick it
    counts_in_bulk: ClassVar[bool] = False  # whether `count` takes sites without measuring them
    visit_cost: ClassVar[float] = 0.0  # nanoseconds for each site measured, beyond its distance
    batch: ClassVar[tuple[int, int]] = (16, 4096)  # the fewest and most queries for one `search`

    def derived(self, labels: Labels, derive: Callable[[Labels], Derived]) -> Derived:
        """`derive(labels)`, kept for the last labels: they change only when the index does."""
        known: tuple[Labels, Derived] | None = self.__dict__.get(derive.__name__)
        if known is None or known[0] is not labels:
            known = self.__dict__[derive.__name__] = labels, derive(labels)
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
    def claim(cls, space: Space) -> str | None:
        """Why this method is the best for the space with no need of a trial, if it is."""
        return None

    @classmethod
    def forecast(cls, space: Space, threads: int, to_beat: float) -> float:
        """The modelled nanoseconds for one query, from trials on two samples.

        Infinity will do for any figure above `to_beat`.
        """

        def trial_on(count: int) -> float:
            sample = space.subset(spaced(len(space), count))
            return cls.build_like(sample, space, threads)[0].trial()

        size = min(len(space), max(2048, space.population // 16))
        if size == space.population:
            return trial_on(size)
        if (small := trial_on(size // 8)) > to_beat or (large := trial_on(size)) > to_beat:
            return math.inf
        growth = min(max(math.log(large / small, 8), 0.0), 1.0)
        return float(large * (space.population / size) ** growth)

    def trial(self, k: int = TRIAL_K) -> float:
        """The mean counted work of some sites' searches for their own neighbors."""
        space = self.space
        own = np.unique(np.linspace(0, len(space) - 1, TRIAL_QUERIES).astype(np.int32))
        tally = self.probe(space.points.take(own), k, own).tally
        each = space.metric.cost(space.points) + self.visit_cost
        spent = tally.work[0] + tally.evaluations.sum() * each
        return float(spent / len(own) + 1)

    def probe(self, queries: Points, k: int, own: Array | None = None) -> Seeker:
        """A finished search for the k nearest, in which a site's id is its position."""
        count, labels = len(queries), plain_labels(np.arange(len(self.space)))
        nearest = new_nearest(count, k, np.full(count, math.inf), 0.0)
        own = np.full(count, NOBODY, np.int32) if own is None else own
        seeker = Seeker(self.space.ruler(queries), labels, nearest, own, False, new_tally(count))
        self.search(seeker, queries)
        return seeker

    @property
    def query_cost(self) -> float:
        """Nanoseconds that a query for a few sites will seldom exceed."""
        return len(self.space) * self.space.metric.cost(self.space.points)

    def thinned(self, factor: int, threads: int) -> "Method | None":
        """This method over one in `factor` of its sites, if knowing its reach ahead would help."""
        return None

    @classmethod
    @abstractmethod
    def build(cls, space: Space, threads: int, **options: Any) -> tuple[Self, Array]:
        """The structure over `space.take(order)`, and that order. The space is not empty."""

    @classmethod
    def build_like(cls, space: Space, whole: Space, threads: int) -> tuple[Self, Array]:
        """`build`, making the choices that suit `whole`, of which `space` is a sample."""
        return cls.build(space, threads)

    def homes(self, queries: Points) -> Array | None:
        """A site position near each query, if searching in that order is faster."""
        return None

    @abstractmethod
    def search(self, seeker: Seeker, queries: Points) -> None:
        """For each query, offer every site within the seeker's horizon."""

    def steps(self, seeker: Seeker, queries: Points, counting: bool) -> list[Step]:
        """Calls that `search` or `count`, and can again when the queries have changed in place."""
        return [functools.partial(self.count if counting else self.search, seeker, queries)]

    def count(self, seeker: Seeker, queries: Points) -> None:
        """`search` for a `Counter`, whose `take_many` accepts sites that were not measured.

        If the method `counts_in_bulk`, no query has an own id to leave out.
        """
        self.search(seeker, queries)
