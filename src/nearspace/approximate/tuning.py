"""Recall, the share of the true neighbors that a search finds, and the narrowest beam that has it.

Both are measured on queries whose true neighbors are known.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from nearspace._jit import Array
from nearspace.points import Points
from nearspace.search.ids import IdMap, plain_id_map
from nearspace.search.method import Method
from nearspace.search.results import Neighbors
from nearspace.search.searcher import Searcher
from nearspace.search.segment import Segment
from nearspace.space import Space
from nearspace.stored import stored

_Z = 1.96
_ALLOWANCE = 0.007  # of the interval below the target; the promise is 0.01


@stored("approximate.recall.Recall")
@dataclass(frozen=True)
class Recall:
    """Measured on queries that the graph did not hold. A tie with the k-th neighbor counts."""

    value: float
    interval: tuple[float, float]  # 95%
    k: int
    queries: int

    @classmethod
    def of(cls, found: Array, true: Array) -> Self:
        """From two matrices of distances, with Wilson's interval.

        One query's neighbors are missed together, so they count as fewer independent trials.
        """
        count, k = found.shape
        shares = (found <= true[:, k - 1, None]).mean(axis=1)
        mean, variance = float(shares.mean()), float(shares.var())
        trials = count * (min(mean * (1 - mean) / variance, k) if variance > 0 else 1)
        pull = _Z * _Z / trials
        middle = (mean + pull / 2) / (1 + pull)
        half = math.sqrt(mean * (1 - mean) * pull + pull * pull / 4) / (1 + pull)
        return cls(mean, (max(middle - half, 0.0), min(middle + half, 1.0)), k, count)

    def meets(self, target: float) -> bool:
        return self.value >= target and self.interval[0] >= target - _ALLOWANCE

    def __str__(self) -> str:
        low, high = self.interval
        return (
            f"recall {self.value:.3f} (95% interval {low:.3f} to {high:.3f}) "
            f"at k = {self.k} on {self.queries:,} queries"
        )


def queries_needed(target: float) -> int:
    """The fewest queries that can show this recall, if none of them misses anything."""
    lowest = max(target - _ALLOWANCE, 0.5)
    return math.ceil(_Z * _Z * lowest / (1 - lowest))


RUNGS = 1, 10, 100  # the values of k that are tuned
REPORTED_K = 10
_MOST_QUERIES = {1: 2000, 10: 2000, 100: 400}  # a query's recall varies less at a larger k
_HELD_BACK = 1000
_WIDEST = 8192


@dataclass(frozen=True, eq=False)
class ValidationSet:
    queries: Points
    id_map: IdMap  # positions as ids, but for the sites that are held back
    truth: Neighbors
    threads: int

    @classmethod
    def of(cls, exact: Method, queries: Points, threads: int, held: ArrayLike = ()) -> Self:
        id_map = plain_id_map(np.arange(len(exact.space))).without(np.asarray(held, np.int64))[0]
        queries = queries.take(np.random.default_rng(0).permutation(len(queries)))
        return cls(queries, id_map, _knn(exact, id_map, queries, RUNGS[-1], threads), threads)

    @classmethod
    def held_back(cls, exact: Method, threads: int) -> Self:
        """Random sites as queries. Their copies are held back too: they would give the way away."""
        points, most = exact.space.points, len(exact.space) // 8
        rows = np.random.default_rng(0).choice(len(points) - 1, min(most, _HELD_BACK), False) + 1
        validation = cls.of(exact, points.take(rows), threads, rows)
        if validation.truth.distances[:, 0].all():
            return validation
        everything = _searcher(exact, plain_id_map(np.arange(len(points))), threads)
        copies = everything.within(exact.space.take(rows), 0.0)
        count = max(int(np.searchsorted(copies.offsets, most, "right")) - 1, 0)
        held = np.union1d(rows[:count], copies.indices[: copies.offsets[count]])
        return cls.of(exact, points.take(rows[:count]), threads, held[held > 0])

    def first_few(self) -> tuple[Points, Array]:
        """Some of the queries, and the positions of their nearest sites."""
        near = self.truth.indices[:96, :48]
        return self.queries.take(np.arange(len(near))), near

    def recall(self, method: Method, k: int) -> Recall:
        rows = np.arange(min(len(self.queries), _MOST_QUERIES[k]))
        found = _knn(method, self.id_map, self.queries.take(rows), k, self.threads)
        return Recall.of(found.distances, self.truth.distances[rows])

    def least_width(
        self, method_of: Callable[[int], Method], k: int, target: float, budget: float
    ) -> int:
        """0 if a query would take more than `budget` nanoseconds."""
        width = max(k, 4)
        failing, best = width - 1, 0
        while not best or best > failing * 1.04 + 1:
            method = method_of(width)
            if not best and (width > _WIDEST or method.trial(k) > 1.5 * budget):
                return 0
            if self.recall(method, k).meets(target):
                best = width
            else:
                failing = width
            width = (failing + best) // 2 if best else width * 3 // 2
        return best if method_of(best).trial(k) < budget else 0


def _searcher(method: Method, id_map: IdMap, threads: int) -> Searcher:
    return Searcher.over(Segment(method, id_map), id_map.sites(), threads)


def _knn(method: Method, id_map: IdMap, queries: Points, k: int, threads: int) -> Neighbors:
    asked = Space(queries, method.space.metric)
    return _searcher(method, id_map, threads).knn(asked, k=k, radius=math.inf)
