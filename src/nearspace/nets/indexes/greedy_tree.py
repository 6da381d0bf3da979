"""The greedy tree: linear space, exact in any metric, and fast in low intrinsic dimension."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from nearspace._jit import Array
from nearspace.nets.indexes.family import Family, grow_family
from nearspace.nets.indexes.gauges import Direct, new_gauge
from nearspace.nets.indexes.walk import new_pending, walk_all
from nearspace.nets.triangle import pruning_space, suited
from nearspace.points import Points
from nearspace.search.labels import sizes_of
from nearspace.search.method import Method
from nearspace.search.seeker import Seeker
from nearspace.space import Space


@dataclass(frozen=True, eq=False)
class TriangleMethod(Method):
    @classmethod
    def objection(cls, space: Space) -> str | None:
        if pruning_space(space) is None:
            return "the distance is not declared to be a metric, so no site can be ruled out"
        return None


def lengths_of(space: Space) -> Space:
    pruning = pruning_space(space)
    assert pruning is not None
    return pruning


@dataclass(frozen=True, eq=False)
class GreedyTree(TriangleMethod):
    family: Family

    name: ClassVar[str] = "greedy_tree"
    counts_in_bulk: ClassVar[bool] = True
    batch: ClassVar[tuple[int, int]] = (1, 4096)

    @classmethod
    def forecast(cls, space: Space, threads: int, to_beat: float) -> float:
        if space.embedding and space.embedding.most < math.inf:
            return math.inf  # boxes around the coordinates rule out more, for less
        return super().forecast(space, threads, to_beat)

    @classmethod
    def build(cls, space: Space, threads: int, **options: Any) -> tuple[Self, Array]:
        if options:
            raise TypeError(f"method {cls.name!r} takes no option {next(iter(options))!r}")
        family, order = grow_family(lengths_of(space))
        return cls(space.take(order), family), order

    def search(self, seeker: Seeker, queries: Points) -> None:
        self._walk(new_gauge(self.space, seeker, queries), None)

    def count(self, seeker: Seeker, queries: Points) -> None:
        gauge = new_gauge(self.space, seeker, queries)
        in_bulk = isinstance(gauge, Direct)
        self._walk(gauge, np.cumsum(np.append(0, sizes_of(seeker.labels))) if in_bulk else None)

    def _walk(self, gauge: Any, before: Array | None) -> None:
        pending = suited(new_pending(len(self.space)), self.space)
        walk_all(suited(self.family, self.space), gauge, pending, before)
