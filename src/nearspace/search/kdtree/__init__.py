"""A balanced k-d tree over a metric's coordinates, read eight boxes at a time."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from nearspace._jit import Array
from nearspace.search.collectors import MOST_IN_ORDER, Nearest
from nearspace.search.context import SearchContext
from nearspace.search.geometry import VectorMethod, arrange
from nearspace.search.geometry.axes import (
    FEW_COLUMNS,
    FEW_SITES,
    coordinate_count,
    frame_choice,
    is_tight,
    narrow_frame,
)
from nearspace.search.geometry.cells import FAN, cells_of
from nearspace.search.geometry.frame import Placed
from nearspace.search.ids import IdMap
from nearspace.search.kdtree.packets import new_packet, walk_packets
from nearspace.search.kdtree.walk import (
    LEAF,
    LeafSearch,
    Leaves,
    count,
    encode_leaves,
    new_shells,
    walk,
)
from nearspace.search.method import Step, Workload
from nearspace.space import Space
from nearspace.stored import stored

_FEWEST_IN_PACKETS = 256  # queries
_WORTH_PACKETS = 20_000  # sites: with fewer, compiling them would take longer than they ever save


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
        if (wide := coordinate_count(work.space) > 32) and frame_choice(work).is_diffuse:
            return math.inf  # a trial would only cost the tree's compilation
        forecast = super().forecast(work, to_beat)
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
        # On each axis a code is off by at most a half, and a float32 offset near 2**15 by 0.004.
        error = 0.52 * self.codes.shape[1] ** (1 / self.cells.frame.p)
        return Leaves(self.cells.boxes, self.codes, self.units, error)

    def steps_from(self, values: Array, context: SearchContext, counting: bool) -> list[Step]:
        placed, steps = self.cells.frame.placing(values)
        return [*steps, (self._count if counting else self._walk)(context, placed)]

    def _walk(self, context: SearchContext, placed: Placed) -> Step:
        homes, pending = np.empty(len(placed.values), np.int64), np.empty((16, FAN), np.uint32)
        search = LeafSearch(self.leaves, placed, context)
        cuts, levels = self.cells.cuts, self.cells.levels
        if not self._suits_packets(context):
            return walk.bind(search, cuts, levels, homes, False, pending)

        def in_packets() -> None:
            homes = cells_of(cuts, placed.values)
            dense = np.count_nonzero(homes[1:] != homes[:-1]) <= 2.5 * len(homes) / LEAF
            if dense:
                packet = new_packet(self.leaves, context.id_map, context.wanted())
                walk_packets(packet, search, levels, homes, pending)
            walk(search, cuts, levels, homes, True, pending)

        return in_packets

    def _suits_packets(self, context: SearchContext) -> bool:
        found, frame = context.collector, self.cells.frame
        wanted = len(self.space) >= _WORTH_PACKETS if self.packets is None else self.packets
        if context.size() < _FEWEST_IN_PACKETS or not wanted:
            return False
        plain = isinstance(found, Nearest) and 5 <= found.k <= MOST_IN_ORDER and found.shrink == 1
        tight = frame.periods is None and frame.outward < 1.001 * frame.inward
        narrow = self.codes.shape[1] <= FEW_COLUMNS
        return (
            plain
            and tight
            and narrow
            and not (context.id_map.has_duplicates() or found.sizes.any())
        )

    def _count(self, context: SearchContext, placed: Placed) -> Step:
        shells = new_shells(context.collector.radii.shape[1])
        stack = np.empty((16 * FAN, 2), np.int64)
        before = self.derived(context.id_map, _ids_before_leaves)
        return count.bind(self.leaves, self.cells.levels, placed, context, shells, before, stack)


def _ids_before_leaves(id_map: IdMap) -> Array:
    sizes = np.add.reduceat(id_map.sizes(), np.arange(0, id_map.sites(), LEAF))
    return np.cumsum(np.append(0, sizes))
