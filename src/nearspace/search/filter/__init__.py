"""Blocks of nearby sites, each with a box that may rule it out, and byte codes for when not."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

from nearspace._jit import Array
from nearspace.search.context import SearchContext
from nearspace.search.filter.blocks import (
    CODE_LANES,
    MOST_COLUMNS,
    Blocks,
    block_size,
    code_form,
    encode_blocks,
    width_of,
)
from nearspace.search.filter.scan import meeting_cost, new_scan, new_schedule, scan_blocks
from nearspace.search.geometry import VectorMethod, arrange
from nearspace.search.geometry.axes import (
    coordinate_count,
    frame_choice,
    is_brief,
    is_tight,
    narrow_frame,
)
from nearspace.search.geometry.frame import Frame
from nearspace.search.ids import spaced
from nearspace.search.method import Step, Workload
from nearspace.space import Space
from nearspace.stored import stored


@stored("search.filter.method.FilterScan")
@dataclass(frozen=True, eq=False)
class FilterScan(VectorMethod):
    frame: Frame
    stored: Blocks
    instructions: str  # the `code_form` of the stored blocks

    name: ClassVar[str] = "filter"
    skips_earlier: ClassVar[bool] = True
    visit_cost: ClassVar[float] = 30.0
    batch: ClassVar[tuple[int, int]] = (512, 1024)

    @classmethod
    def objection(cls, space: Space) -> str | None:
        if not space.embedding:
            return super().objection(space)
        if space.embedding.box:
            return "the space is periodic"
        too_wide = coordinate_count(space) > MOST_COLUMNS
        return f"it has over {MOST_COLUMNS:,} columns" if too_wide else None

    @classmethod
    def claim(cls, work: Workload) -> str | None:
        brief = is_tight(work.space) and is_brief(work)
        return "there is little to search, and it has several columns" if brief else None

    @classmethod
    def build_for(cls, space: Space, work: Workload, **options: Any) -> tuple[Self, Array]:
        cls.refuse_options(options)
        return cls._in_frames(space, narrow_frame(work), frame_choice(work).wide, work.threads)

    def thinned(self, factor: int, threads: int) -> Self:
        sample = self.space.take(spaced(len(self.space), len(self.space) // factor))
        return self._in_frames(sample, self.cells.frame, self.frame, threads)[0]

    @classmethod
    def _in_frames(
        cls, space: Space, narrow: Frame, frame: Frame, threads: int
    ) -> tuple[Self, Array]:
        size = block_size(width_of(frame, space), len(space))
        cells, order = arrange(space, narrow, size, threads)[:2]
        sites = space.take(order)
        blocks = encode_blocks(frame, sites, size, threads)
        return cls(sites, cells, frame, blocks, code_form()), order

    @cached_property
    def blocks(self) -> Blocks:
        """Codes from another kind of processor, or in another form, are made again."""
        if self.instructions == code_form():
            return self.stored
        return encode_blocks(self.frame, self.space, self.cells.size, 1)

    def steps_from(self, values: Array, context: SearchContext, counting: bool) -> list[Step]:
        narrow, first = self.cells.frame.placing(values)
        wide, second = self.frame.placing(values, CODE_LANES)
        scan = new_scan(self.blocks, wide, context, self.space.points)
        run = scan_blocks.bind(scan, new_schedule(self.cells, narrow))
        each_meeting = meeting_cost(self.blocks)
        each_test = 12 + 1.2 * narrow.values.shape[1]

        def finish() -> None:
            scan.tile.known.fill(False)  # the queries may have changed in place
            meetings, tests = run()
            context.statistics.work[0] += (
                meetings * each_meeting + tests * each_test + 400 * len(values)
            )

        return [*first, *second, finish]
