"""Blocks of nearby sites, each with a box that may rule it out, and byte codes for when not."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from nearspace._jit import Array, host
from nearspace.search.filter.encoding import LANES, encode_blocks, width_of
from nearspace.search.filter.sweep import Scratch, schedule, sweep
from nearspace.search.filter.tile import Blocks, new_tile
from nearspace.search.geometry.axes import FEW_SITES, NANOSECONDS_PER_CODE, coordinate_count, survey
from nearspace.search.geometry.boxes import FAN
from nearspace.search.geometry.frame import Frame
from nearspace.search.geometry.method import VectorMethod, arrange
from nearspace.search.method import Step
from nearspace.search.seeker import Seeker
from nearspace.space import Space

_MOST_COLUMNS = 60_000  # sums of byte products must fit 32 bits


@dataclass(frozen=True, eq=False)
class FilterScan(VectorMethod):
    frame: Frame
    stored: Blocks
    instructions: str  # that the stored blocks were made for

    name: ClassVar[str] = "filter"
    batch: ClassVar[tuple[int, int]] = (128, 1024)

    @classmethod
    def objection(cls, space: Space) -> str | None:
        if not space.embedding:
            return super().objection(space)
        if space.embedding.box:
            return "the space is periodic"
        too_wide = coordinate_count(space) > _MOST_COLUMNS
        return f"it has over {_MOST_COLUMNS:,} columns" if too_wide else None

    @classmethod
    def claim(cls, space: Space) -> str | None:
        assert space.embedding is not None
        if space.population <= FEW_SITES and space.embedding.tight:
            return "the sites are few, and have several columns"
        return None

    @classmethod
    def build_like(cls, space: Space, whole: Space, threads: int) -> tuple[Self, Array]:
        frame = survey(whole).wide
        size = min(256 if width_of(frame, space) <= 32 else 1024, -(-len(space) // 64) * 64)
        cells, order = arrange(space, whole, size, threads)[:2]
        sites = space.take(order)
        blocks = encode_blocks(frame, sites, size, threads)
        return cls(sites, cells, frame, blocks, host.instructions()), order

    @cached_property
    def blocks(self) -> Blocks:
        """Codes that were made on another kind of processor are made again."""
        if self.instructions == host.instructions():
            return self.stored
        return encode_blocks(self.frame, self.space, self.cells.size, 1)

    def steps_from(self, values: Array, seeker: Seeker, counting: bool) -> list[Step]:
        cells, count = self.cells, len(values)
        narrow, first = cells.frame.placing(values)
        wide, second = self.frame.placing(values, LANES)
        shape, width = (-(-len(self.space) // (cells.size * FAN)), count, FAN), wide.values.shape[1]
        bounds, turns = np.empty(shape, np.float32), np.empty(shape, np.int8)
        homes, visitors = np.empty(count, np.int64), np.empty((FAN, count + 1), np.int64)
        scratch = Scratch(new_tile(width, cells.size), visitors, np.empty(cells.size, np.int64))
        plan = schedule.bind(cells.cuts, cells.boxes, narrow.values, homes, bounds, turns)
        meet = sweep.bind(self.blocks, cells.boxes, narrow, wide, bounds, turns, seeker, scratch)
        each = 90 + 0.7 * width + cells.size * (0.3 + width * NANOSECONDS_PER_CODE)
        planning = bounds.size * (3 + 0.3 * narrow.values.shape[1])

        def finish() -> None:
            seeker.tally.work[0] += meet() * each + planning

        return [*first, *second, plan, finish]
