"""The greedy tree: linear space, exact in any metric, and fast in low intrinsic dimension."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from nearspace._jit import Array
from nearspace.nets.indexes.family import Family, grow_family
from nearspace.nets.indexes.gauges import gauging
from nearspace.nets.indexes.walk import InBulk, Thorough, new_pending, walk_all
from nearspace.nets.triangle import in_lengths, objection
from nearspace.points import Points
from nearspace.search.geometry.axes import is_tight
from nearspace.search.ids import IdMap
from nearspace.search.method import Method, Workload
from nearspace.search.seeker import Seeker
from nearspace.space import Space
from nearspace.stored import stored

_WORTH_BUILDING = 1.25  # a tree must save at least this factor on a scan


@stored("nets.indexes.greedy_tree.GreedyTree")
@dataclass(frozen=True, eq=False)
class GreedyTree(Method):
    family: Family

    name: ClassVar[str] = "greedy_tree"
    counts_in_bulk: ClassVar[bool] = True
    batch: ClassVar[tuple[int, int]] = (1, 4096)

    @classmethod
    def objection(cls, space: Space) -> str | None:
        return objection(space)

    @classmethod
    def forecast(cls, work: Workload, to_beat: float) -> float:
        if is_tight(work.space):
            return math.inf  # boxes around the coordinates rule out more, for less
        return _WORTH_BUILDING * super().forecast(work, to_beat)

    @classmethod
    def build(cls, space: Space, threads: int, **options: Any) -> tuple[Self, Array]:
        cls.refuse_options(options)
        family, order = grow_family(in_lengths(space))
        return cls(space.take(order), family), order

    def search(self, seeker: Seeker, queries: Points) -> None:
        self.walk(seeker, queries, Thorough())

    def count(self, seeker: Seeker, queries: Points) -> None:
        if in_lengths(self.space) is self.space:  # the radii are lengths
            self.walk(seeker, queries, InBulk(self.derived(seeker.id_map, _ids_before)))
        else:
            self.search(seeker, queries)

    def walk(self, seeker: Seeker, queries: Points, shortcut: Any) -> None:
        with gauging(self.space, seeker, queries) as gauge:
            walk_all(self.family, gauge, new_pending(len(self.space)), shortcut)


def _ids_before(id_map: IdMap) -> Array:
    return np.cumsum(np.append(0, id_map.sizes()))
