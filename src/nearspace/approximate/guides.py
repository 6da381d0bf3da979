"""What steers a walk through the graph: byte codes where they rank well, else the metric itself."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from nearspace._jit import Array, aligned, kernel, record, run_chunks
from nearspace._jit.vectors import (
    add_products,
    load,
    maximum,
    minimum,
    prefetch,
    reinterpret,
    rounded,
    splat,
    sum_lanes,
    tallied,
)
from nearspace.metrics.base import DistanceKernel
from nearspace.points import Points
from nearspace.search.geometry import refreshing, row_bytes
from nearspace.search.geometry.axes import frame_choice
from nearspace.search.geometry.frame import Frame
from nearspace.search.method import Step, Workload
from nearspace.space import Space
from nearspace.stored import stored

LINE = 64  # bytes in a cache line
_LARGEST = 63.0  # two codes up to this have a gap whose square `add_products` can take
_WIDTHS = 64, 128, 192, 256, 384, 512, 768
_STEP_NANOSECONDS = 12.0


@record
class Guide(NamedTuple):
    kernel: Any
    rows: Array  # the bytes that the distance kernel reads for each site, if that is known
    power: float  # of a length, that the distance kernel gives
    true: bool  # whether it is the metric's own distance kernel
    cost: float  # nanoseconds for a step, besides any true distance

    def approach(self, site: int) -> None:
        width = self.rows.shape[1]
        for offset in range(0, min(width, 6 * LINE), LINE):
            prefetch(self.rows, site * width + offset)


def plain_guide(points: Points, kernel: DistanceKernel) -> Guide:
    return Guide(kernel, row_bytes(points), 1.0, True, _STEP_NANOSECONDS)


@record
class ByteKernel(NamedTuple):
    """The sum of the gaps between two rows of codes, or of their squares."""

    sites: Array
    queries: Array
    squares: bool

    def prepare(self, query: int) -> int:
        return query

    def distance(self, prepared: int, site: int, cutoff: float) -> float:
        width = self.sites.shape[1]
        totals = zeros = splat(np.int32(0), 16)
        for column in range(0, width, LINE):
            ours = load(self.queries, prepared * width + column, LINE)
            gaps = reinterpret(abs(load(self.sites, site * width + column, LINE) - ours), np.int32)
            factors = gaps if self.squares else splat(np.int32(0x01010101), 16)
            totals = totals + tallied(add_products(zeros, gaps, factors), zeros)
        return float(sum_lanes(totals))

    def to_base(self, distance: float) -> float:
        return math.sqrt(distance) if self.squares else distance


@stored("approximate.guides.Sketch")
@dataclass(frozen=True, eq=False)
class Sketch:
    """Coordinates as 7-bit codes with one step for all. They estimate; they prove nothing."""

    frame: Frame
    center: Array
    step: float

    @classmethod
    def of(cls, frame: Any, space: Space) -> Self:
        sample = frame.place(space, space.sample(512).points).values
        low, high = np.quantile(sample, [0.002, 0.998], axis=0)
        extent = np.quantile(high - low, 0.95) / 2
        return cls(frame, (low + high) / 2, max(float(extent), 1e-100) / _LARGEST)

    @property
    def width(self) -> int:
        return -(-len(self.center) // LINE) * LINE

    @property
    def query_cost(self) -> float:
        panels = self.frame.panels
        return 0.0 if panels is None else 0.05 * panels.size

    def encode(self, space: Space, points: Points, threads: int = 1) -> Array:
        codes = aligned((len(points), self.width), np.int8)

        def work(start: int, stop: int) -> None:
            values = self.frame.place(space, points.part(start, stop)).values
            _encode(values, self.center, 1 / self.step, codes[start:stop])

        run_chunks(work, len(points), threads, smallest=192, largest=192)
        return codes

    def encoding(self, space: Space, points: Points) -> tuple[Array, list[Step]]:
        """Room for these points' codes, and the calls that fill it from what they are by then."""
        codes = aligned((len(points), self.width), np.int8)
        values = space.metric.coordinates(points)
        placed, steps = self.frame.placing(values)
        last = _encode.bind(placed.values, self.center, 1 / self.step, codes)
        return codes, [*refreshing(space, values, points), *steps, last]

    def guide(self, sites: Array, queries: Array) -> Guide:
        kernel = ByteKernel(sites, queries, self.frame.p == 2)
        return Guide(kernel, sites, self.frame.p, False, _STEP_NANOSECONDS + 0.04 * self.width)


@kernel
def _encode(values: Array, center: Array, factor: float, codes: Array) -> None:
    for point in range(len(values)):
        for column in range(len(center)):
            code = rounded((values[point, column] - center[column]) * factor)
            codes[point, column] = np.int8(maximum(minimum(code, _LARGEST), -_LARGEST))


def choose_sketch(work: Workload, space: Space, queries: Points, near: Array) -> Sketch | None:
    """The shortest sketch that ranks nearly all of the ten nearest among its twenty.

    `near` has the positions in `space` of each query's nearest sites, in order.
    """
    sites = space.points.take(near.ravel())
    for frame in _frames(work):
        sketch = Sketch.of(frame, space)
        theirs = sketch.encode(space, sites).reshape(*near.shape, -1).astype(np.int16)
        gaps = np.abs(theirs - sketch.encode(space, queries)[:, None]) ** int(frame.p)
        totals = gaps.sum(axis=2, dtype=np.int32)
        beaten = (totals[:, None, :] <= totals[:, :10, None]).sum(axis=2)
        if np.mean(beaten > 20) <= 0.02:
            return sketch
    return None


def _frames(work: Workload) -> Iterator[Frame]:
    embedding = work.space.embedding
    if not embedding or embedding.box or embedding.norm > 2:
        return
    facts = frame_choice(work)
    columns = facts.cloud.sample.shape[1]
    for width in _WIDTHS if facts.may_project else ():
        if width < columns and width <= facts.cloud.principal[0].shape[1]:
            yield facts.rotated(width - 1)
    if columns <= 60_000:  # sums of squares must fit 32 bits
        yield facts.frame
