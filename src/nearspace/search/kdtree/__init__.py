"""A balanced k-d tree over a metric's coordinates, read eight boxes at a time."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from nearspace._jit import Array
from nearspace.search.collectors import MOST_IN_ORDER, Nearest
from nearspace.search.geometry import VectorMethod, arrange
from nearspace.search.geometry.axes import (
    FEW_COLUMNS,
    FEW_SITES,
    coordinate_count,
    is_tight,
    narrow_frame,
)
from nearspace.search.geometry.cells import FAN, cells_of
from nearspace.search.geometry.frame import Placed
from nearspace.search.kdtree.packets import new_convoy, travel
from nearspace.search.kdtree.walk import (
    LEAF,
    Leaves,
    Walker,
    count,
    encode_leaves,
    new_shells,
    walk,
)
from nearspace.search.labels import Labels
from nearspace.search.method import Step, Workload
from nearspace.search.seeker import Seeker
from nearspace.space import Space
from nearspace.stored import stored

_FEWEST_IN_CONVOYS = 256  # queries
_WORTH_CONVOYS = 20_000  # sites: with fewer, compiling them would take longer than they ever save


@stored("search.kdtree.tree.KDTree")
@dataclass(frozen=True, eq=False)
class KDTree(VectorMethod):
    codes: Array
    units: Array
    packets: bool | None = None  # whether dense queries walk together; by default, in a large tree

    name: ClassVar[str] = "kdtree"
    counts_in_bulk: ClassVar[bool] = True
    visit_cost: ClassVar[float] = 20.0
    batch: ClassVar[tuple[int, int]] = (1024, 8192)

    @classmethod
    def claim(cls, work: Workload) -> str | None:
        few = FEW_COLUMNS + 2 * (work.sites <= FEW_SITES)
        if coordinate_count(work.space) <= few and is_tight(work.space):
            return f"the data has at most {few} dimensions"
        return None

    @classmethod
    def forecast(cls, work: Workload, to_beat: float) -> float:
        """A long walk outruns the cache, and the filter copes better with odd wide queries."""
        forecast, wide = super().forecast(work, to_beat), coordinate_count(work.space) > 32
        return forecast * (2.0 if forecast > 20_000 else 1.3 if wide else 1.0)

    @classmethod
    def build_for(
        cls, space: Space, work: Workload, packets: bool | None = None, **options: Any
    ) -> tuple[Self, Array]:
        cls.refuse_options(options)
        cells, order, rows = arrange(space, narrow_frame(work), LEAF, work.threads)
        codes, units = encode_leaves(rows, cells.nodes, work.threads)
        del rows
        return cls(space.take(order), cells, codes, units, packets), order

    @cached_property
    def leaves(self) -> Leaves:
        blur = 0.52 * self.codes.shape[1] ** (1 / self.cells.frame.p)
        return Leaves(self.cells.boxes, self.codes, self.units, blur)

    def steps_from(self, values: Array, seeker: Seeker, counting: bool) -> list[Step]:
        placed, steps = self.cells.frame.placing(values)
        return [*steps, (self._count if counting else self._walk)(seeker, placed)]

    def _walk(self, seeker: Seeker, placed: Placed) -> Step:
        homes, pending = np.empty(len(placed.values), np.int64), np.empty((16, FAN), np.uint32)
        walker = Walker(self.leaves, placed, seeker)
        cuts, levels = self.cells.cuts, self.cells.levels
        if not self._suits_convoys(seeker):
            return walk.bind(walker, cuts, levels, homes, False, pending)

        def in_convoys() -> None:
            homes = cells_of(cuts, placed.values)
            dense = np.count_nonzero(homes[1:] != homes[:-1]) <= 2.5 * len(homes) / LEAF
            if dense:
                convoy = new_convoy(self.leaves, seeker.labels, seeker.wanted())
                travel(convoy, walker, levels, homes, pending)
            walk(walker, cuts, levels, homes, True, pending)

        return in_convoys

    def _suits_convoys(self, seeker: Seeker) -> bool:
        found, frame = seeker.collector, self.cells.frame
        wanted = len(self.space) >= _WORTH_CONVOYS if self.packets is None else self.packets
        if seeker.size() < _FEWEST_IN_CONVOYS or not wanted:
            return False
        plain = isinstance(found, Nearest) and 5 <= found.k <= MOST_IN_ORDER and found.shrink == 1
        tight = frame.periods is None and frame.outward < 1.001 * frame.inward
        narrow = self.codes.shape[1] <= FEW_COLUMNS
        return plain and tight and narrow and not (seeker.labels.has_twins() or found.sizes.any())

    def _count(self, seeker: Seeker, placed: Placed) -> Step:
        shells = new_shells(seeker.collector.radii.shape[1])
        stack = np.empty((16 * FAN, 2), np.int64)
        before = self.derived(seeker.labels, _ids_before_leaves)
        return count.bind(self.leaves, self.cells.levels, placed, seeker, shells, before, stack)


def _ids_before_leaves(labels: Labels) -> Array:
    sizes = np.add.reduceat(labels.sizes(), np.arange(0, labels.sites(), LEAF))
    return np.cumsum(np.append(0, sizes))
