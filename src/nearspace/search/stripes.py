"""For few sites: a scan of float32 copies in stripes of sixteen, which takes next to no building.

Four queries at a time get a float32 key to every site, and only the sites that pass are measured.
"""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from nearspace._jit import Array, aligned, inline, kernel, record
from nearspace._jit.vectors import (
    Vector,
    at,
    bits,
    load,
    lowest_bit,
    max_lane,
    maximum,
    min_lane,
    minimum,
    popcount,
    reinterpret,
    splat,
    store,
    where,
)
from nearspace.search.collectors import Nearest
from nearspace.search.context import SearchContext
from nearspace.search.geometry import FramedMethod
from nearspace.search.geometry.axes import FEW_COLUMNS, coordinate_count, is_tight
from nearspace.search.geometry.frame import Frame, Placed
from nearspace.search.method import Step, Workload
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
        return "the items are too few for a structure to pay" if few else None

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

    def steps_from(self, values: Array, context: SearchContext, counting: bool) -> list[Step]:
        placed, steps = self.frame.placing(values)
        run = _scan_stripes.bind(_new_scan(self.stripes, self.center, self.frame, placed, context))
        each = 300 + len(self.space) * _site_cost(len(self.center))

        def finish() -> None:
            run()
            context.statistics.work[0] += len(values) * each

        return [*steps, finish]


def _site_cost(columns: int) -> float:
    return 0.12 + 0.04 * columns


LANES, _WORD = 16, 64
_BLOCK = 4096  # sites whose keys are held at once
_FARTHEST = 1e15  # clamping to this brings no two points farther apart, and sums stay finite
_ROUNDING = 1.2e-7  # of one float32 operation, twice over


@inline
def _rough(points: Array, point: int, center: Array, axis: int) -> Any:
    offset = at(points, point * len(center) + axis) - at(center, axis)
    return np.float32(maximum(minimum(offset, _FARTHEST), -_FARTHEST))


@kernel
def lay_out(points: Array, center: Array, stripes: Array) -> None:
    for site in range(len(points)):
        start = site // LANES * LANES * len(center) + site % LANES
        for axis in range(len(center)):
            store(stripes, start + axis * LANES, _rough(points, site, center, axis))


@record
class _StripeScan(NamedTuple):
    """Four queries at a time, each in a slot."""

    stripes: Array
    center: Array
    norm: Any
    placed: Placed
    context: SearchContext
    wanted: int  # how many sites a query will keep, if it keeps the nearest
    queries: Array
    errors: Array  # how far rounding can move each query from any site, beside a relative part
    guesses: Array
    keys: Array
    minima: Array  # the least key in each of these many groups of sites

    def hold(self, slot: int, query: int) -> None:
        width, largest = len(self.center), 0
        for axis in range(width):
            value = _rough(self.placed.values, query, self.center, axis)
            store(self.queries, slot * width + axis, value)
            largest = max(largest, reinterpret(abs(value), np.int32))  # ordered as their bits are
        self.errors[slot] = _ROUNDING * width * reinterpret(np.int32(largest), np.float32) + 1e-18

    def add(self, total: Vector, sites: Vector, slot: int, axis: int) -> Vector:
        gaps = sites - at(self.queries, slot * len(self.center) + axis)
        return self.norm.add_roughly(total, gaps)

    def fill(self, first: int, count: int) -> None:
        width, row = len(self.center), self.keys.shape[1]
        for place in range(0, count, LANES):
            a = b = c = d = splat(np.float32(0), LANES)
            for axis in range(width):
                sites = load(self.stripes, (first + place) * width + axis * LANES, LANES)
                a, b = self.add(a, sites, 0, axis), self.add(b, sites, 1, axis)
                c, d = self.add(c, sites, 2, axis), self.add(d, sites, 3, axis)
            store(self.keys, place, a)
            store(self.keys, row + place, b)
            store(self.keys, 2 * row + place, c)
            store(self.keys, 3 * row + place, d)
        for slot in range(4):
            for place in range(count + -count % LANES, count + -count % _WORD, LANES):
                store(self.keys, slot * row + place, splat(np.float32(math.nan), LANES))

    def above(self, slot: int, length: float) -> Any:
        """No site within this length has a higher key."""
        length = (length + at(self.errors, slot)) * (1 + _ROUNDING * (len(self.center) + 4))
        return np.float32(minimum(self.norm.add(0.0, length, 1.0), math.inf))

    def limit(self, slot: int, query: int) -> Any:
        return self.above(slot, self.placed.outer(query, self.context.base_radius(query)))

    def guess(self, slot: int, count: int) -> Any:
        """A key that a few more sites than are wanted lie below: that many groups' minima do."""
        start, step = slot * self.keys.shape[1], min(self.minima.size, count + -count % LANES)
        lowest = empty = splat(np.float32(math.inf), LANES)
        highest = splat(np.float32(0), LANES)
        for group in range(0, step, LANES):
            least = empty
            for place in range(start + group, start + count, step):
                least = minimum(load(self.keys, place, LANES), least)
            store(self.minima, group, least)
            lowest = minimum(least, lowest)
            highest = maximum(where(least < empty, least, 0.0), highest)
        low, high = min_lane(lowest), max_lane(highest)
        if self.wanted == 1:
            high = low
        for _ in range(6 if self.wanted > 1 else 0):
            middle, below = np.float32(0.5) * (low + high), 0
            for group in range(0, step, LANES):
                below += popcount(bits(load(self.minima, group, LANES) <= middle))
            short = below < self.wanted
            low, high = where(short, middle, low), where(short, high, middle)
        return self.above(slot, self.norm.root(float(high)) * 1.001 + self.errors[slot])

    def measure(self, slot: int, query: int, first: int, count: int) -> None:
        """First the sites below the guess, and then any others that are still within the radius."""
        prepared, start = self.context.kernel.prepare(query), slot * self.keys.shape[1]
        low, limit = np.float32(-1), self.limit(slot, query)
        high = minimum(self.guesses[slot], limit)
        while low < limit:
            for place in range(0, count, _WORD):
                keys = load(self.keys, start + place, _WORD)
                passing = bits(keys <= high)
                if low >= 0 and passing:
                    passing &= bits((keys > low) & (keys <= self.limit(slot, query)))
                while passing:
                    site, passing = place + lowest_bit(passing), passing & (passing - 1)
                    self.context.visit(query, prepared, first + site)
            limit = self.limit(slot, query)
            low, high = high, limit


def _new_scan(
    stripes: Array, center: Array, frame: Frame, placed: Placed, context: SearchContext
) -> _StripeScan:
    found, sites = context.collector, context.id_map.sites()
    wanted = context.wanted() if isinstance(found, Nearest) else 0
    keys = aligned((4, min(sites + -sites % _WORD, _BLOCK)), np.float32)
    minima = np.empty((min(wanted, _BLOCK) // 5 + 1, LANES), np.float32)
    queries = np.zeros((4, len(center)), np.float32), np.empty(4), np.empty(4, np.float32)
    return _StripeScan(stripes, center, frame.norm, placed, context, wanted, *queries, keys, minima)


@kernel
def _scan_stripes(scan: _StripeScan) -> None:
    queries, sites = len(scan.placed.values), scan.context.id_map.sites()
    for leader in range(0, queries, 4):
        slots = min(4, queries - leader)
        for slot in range(slots):
            scan.hold(slot, leader + slot)
        for first in range(0, sites, _BLOCK):
            count = min(_BLOCK, sites - first)
            scan.fill(first, count)
            for slot in range(slots):
                scan.guesses[slot] = scan.guess(slot, count) if scan.wanted else math.inf
            for slot in range(slots):
                scan.measure(slot, leader + slot, first, count)
