"""Sites in stripes of sixteen, and when nothing more is worth building."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from nearspace._jit import Array, aligned
from nearspace.search.geometry.axes import FEW_COLUMNS, coordinate_count, is_tight
from nearspace.search.geometry.frame import Frame
from nearspace.search.geometry.method import FramedMethod
from nearspace.search.method import Step, Workload
from nearspace.search.seeker import Seeker
from nearspace.search.stripes.scan import LANES, lay_out, new_pass, search
from nearspace.space import Space
from nearspace.stored import stored

_BRIEF_SCAN = 1100  # nanoseconds, which no structure can undercut by much
_MOST_SITES = 16_384


@stored("search.stripes.method.Stripes")
@dataclass(frozen=True, eq=False)
class Stripes(FramedMethod):
    frame: Frame
    center: Array
    stripes: Array  # stripe, axis, site; NaN after the last site

    name: ClassVar[str] = "stripes"
    visit_cost: ClassVar[float] = 25.0
    batch: ClassVar[tuple[int, int]] = (256, 8192)

    @classmethod
    def objection(cls, space: Space) -> str | None:
        periodic = space.embedding and space.embedding.box
        return "the space is periodic" if periodic else super().objection(space)

    @classmethod
    def claim(cls, work: Workload) -> str | None:
        columns = coordinate_count(work.space)
        most = 64 if columns <= FEW_COLUMNS else _BRIEF_SCAN / _site_cost(columns)
        few = 12 < work.sites <= max(most, 64) and is_tight(work.space)
        return "the sites are too few for a structure to pay" if few else None

    @classmethod
    def forecast(cls, work: Workload, to_beat: float) -> float:
        space = work.space
        if work.sites > _MOST_SITES or not is_tight(space):
            return math.inf
        measuring = 14 * (space.metric.cost(space.points) + cls.visit_cost)
        return 300 + measuring + work.sites * _site_cost(coordinate_count(space))

    @classmethod
    def build(cls, space: Space, threads: int, **options: Any) -> tuple[Self, Array]:
        cls.refuse_options(options)
        frame, order = Frame.of(space), np.arange(len(space))
        values = frame.place(space, space.points).values
        sample = np.sort(values[:: len(values) // 9 + 1], axis=0)
        center, width = sample[len(sample) // 2].copy(), values.shape[1]
        stripes = aligned((-(-len(space) // LANES), width, LANES), np.float32)
        stripes[-1] = math.nan
        lay_out(values, center, stripes)
        return cls(space.take(order), frame, center, stripes), order

    def steps_from(self, values: Array, seeker: Seeker, counting: bool) -> list[Step]:
        placed, steps = self.frame.placing(values)
        run = search.bind(new_pass(self.stripes, self.center, self.frame, placed, seeker))
        each = 300 + len(self.space) * _site_cost(len(self.center))

        def finish() -> None:
            run()
            seeker.tally.work[0] += len(values) * each

        return [*steps, finish]


def _site_cost(columns: int) -> float:
    return 0.12 + 0.04 * columns
