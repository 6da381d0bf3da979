"""Float64 coordinates whose distances bound the metric's, with the margins that rounding needs.

The projection onto axes is our own, because BLAS brings threads that `threads=` cannot limit.
"""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from nearspace._jit import Array, aligned, for_threads, inline, kernel, record, run_chunks
from nearspace._jit.vectors import (
    at,
    load,
    maximum,
    minimum,
    multiply_add,
    reinterpret,
    row,
    splat,
    store,
    sum_lanes,
)
from nearspace.metrics.base import SLACK
from nearspace.metrics.norms import NORMS
from nearspace.points import Points
from nearspace.search.ids import spaced
from nearspace.search.method import Step, run
from nearspace.space import Space
from nearspace.stored import stored

_FARTHEST = 1e150  # clamping to this brings no two points farther apart, and squares stay finite


@record
class Placed(NamedTuple):
    """Points in a frame."""

    values: Array
    margins: Array
    outward: float
    inward: float

    def outer(self, query: int, length: float) -> float:
        """A site farther than this in the frame is beyond `length` in the base metric."""
        margin: float = at(self.margins, query)
        return length * self.outward + margin

    def inner(self, query: int, length: float) -> float:
        """A site nearer than this in the frame is within `length` in the base metric."""
        margin: float = at(self.margins, query)
        return (min(length, 1e300) - 1e-150) * self.inward - margin


def scale_of(sample: Array) -> float:
    """A power of two that brings the usual gap between two rows near 1."""
    with np.errstate(all="ignore"):
        spreads = np.abs(sample[1:] / 2 - sample[:-1] / 2).max(axis=1, initial=0)
    spreads = np.sort(spreads[spreads > 0])
    exponent = math.frexp(spreads[len(spreads) // 2])[1] if len(spreads) else 0
    return 2.0 ** -min(max(exponent, -1000), 1000)


@stored("search.geometry.frame.Frame")
@dataclass(frozen=True, eq=False)
class Frame:
    """A metric's coordinates, scaled to a spread near 1, and perhaps cut down to fewer.

    Dropping columns or projecting onto axes brings no two points farther apart. After a projection
    the last coordinate is the length of what it left out.
    """

    p: float
    scale: float  # a power of two
    outward: float
    inward: float  # 0 if the frame gives lower bounds only
    noise: float
    periods: Array | None
    columns: Array | None = None
    center: Array | None = None
    panels: Array | None = None  # the axes, eight at a time
    axes: int = 0

    @classmethod
    def of(cls, space: Space) -> Self:
        embedding = space.embedding
        assert embedding is not None
        sample = space.metric.coordinates(space.points.take(spaced(len(space), 33)))
        scale = scale_of(sample)
        noise = 2 * embedding.noise * sample.shape[1]
        outward = scale / embedding.least * SLACK * (1 + noise)
        inward = scale / embedding.most / SLACK / (1 + noise)
        periods = None
        if embedding.box is not None:
            periods = np.array([side * scale for side in embedding.box])
        return cls(embedding.norm, scale, outward, inward, noise, periods)

    @property
    def norm(self) -> Any:
        return NORMS[self.p]

    def keeping(self, columns: Array) -> Self:
        periods = None if self.periods is None else self.periods[columns]
        return replace(self, columns=columns, periods=periods, inward=0.0)

    def projecting(self, center: Array, axes: Array) -> Self:
        """Onto the orthonormal columns of `axes`, about `center`. For the Euclidean norm only."""
        padded = np.pad(axes, [(0, 0), (0, -axes.shape[1] % PANEL)])
        panels = np.ascontiguousarray(padded.reshape(len(axes), -1, PANEL).swapaxes(0, 1))
        # A site has a margin too, at most 2.5e-5 of its length from the center (see `project`).
        # That length exceeds the query's, whose margin is known, by at most their distance.
        wider = replace(self, outward=self.outward * (1 + 1e-4), inward=0.0)
        return replace(wider, center=center, panels=panels, axes=axes.shape[1])

    def place(self, space: Space, points: Points, multiple: int = 1) -> Placed:
        """Zeros are added up to a `multiple` of coordinates."""
        placed, steps = self.placing(space.metric.coordinates(points), multiple)
        run(steps)
        return placed

    def placing(self, values: Array, multiple: int = 1) -> tuple[Placed, list[Step]]:
        """Room for these coordinates, and the calls that fill it from what they are by then."""
        count, least = len(values), self._least_margin()
        rows: Array = np.empty(values.shape)
        margins = np.empty(count)
        steps: list[Step] = [_scale.bind(values, self.scale, self.noise, least, rows, margins)]
        if self.columns is not None:
            whole, rows = rows, np.empty((count, len(self.columns)))
            steps.append(partial(_keep_columns, whole, self.columns, rows))
        if self.panels is not None and self.center is not None:
            whole, rows, tile = rows, np.empty((count, self.axes + 1)), np.empty((6, PANEL))
            steps.append(project.bind(whole, self.center, self.panels, tile, rows, margins))
        if (width := rows.shape[1]) % multiple:
            whole, rows = rows, np.zeros((count, width + -width % multiple))
            steps.append(partial(np.copyto, rows[:, :width], whole))
        return Placed(rows, margins, self.outward, self.inward), steps

    def _least_margin(self) -> float:
        """It covers underflow, and a gap that is taken from a period and rounded as that is."""
        if self.periods is None:
            return 1e-300
        return 1e-300 + 1e-15 * float(self.periods[self.periods < math.inf].sum())

    def numbered_rows(self, space: Space, threads: int) -> tuple[Array, int]:
        """A row for each site, with its coordinates first and its number last; and their width."""
        width = self.place(space, space.points.part(0, 1)).values.shape[1]
        rows = aligned((len(space), width // 4 * 4 + 4), float)

        def work(start: int, stop: int) -> None:
            _number(self.place(space, space.points.part(start, stop)).values, start, rows)

        slab = for_threads(int(30_000 / space.metric.cost(space.points)) + 64, threads)
        run_chunks(work, len(space), threads, smallest=slab, largest=slab)
        return rows, width


def _keep_columns(values: Array, columns: Array, kept: Array) -> None:
    values.take(columns, 1, kept, "clip")  # any other mode copies twice


@kernel
def _number(values: Array, first: int, rows: Array) -> None:
    width, stride = values.shape[1], rows.shape[1]
    for point in range(len(values)):
        for column in range(width):
            store(rows, (first + point) * stride + column, at(values, point * width + column))
        store(rows, (first + point + 1) * stride - 1, float(first + point))


@kernel
def _scale(
    values: Array, scale: float, noise: float, least: float, scaled: Array, margins: Array
) -> None:
    uneven = np.int64(noise > 0)
    for entry in range(values.size):
        value = np.float64(at(values, entry)) * scale
        uneven |= np.int64(abs(value) >= _FARTHEST / 10)
        store(scaled, entry, maximum(minimum(value, _FARTHEST), -_FARTHEST))
    for point in range(len(values)):
        size = 0  # positive floats are ordered as their bits are
        for column in range(values.shape[1] if uneven else 0):
            size = max(size, reinterpret(abs(scaled[point, column]), np.int64))
        largest = reinterpret(size, np.float64)
        margins[point] = noise * largest + least if largest < _FARTHEST / 10 else math.inf


PANEL = 8
_IN_CACHE = 36  # points, which meet every panel before the next ones are read


@inline
def _center(line: Array, center: Array) -> float:
    """Subtract in place, and return the squared length."""
    squares, whole = splat(0.0, 16), len(line) & -16
    for column in range(0, whole, 16):
        offsets = load(line, column, 16) - load(center, column, 16)
        store(line, column, offsets)
        squares = multiply_add(offsets, offsets, squares)
    square: float = sum_lanes(squares)
    for column in range(whole, len(line)):
        line[column] -= center[column]
        square += line[column] * line[column]
    return square


@inline
def _fill_tile(points: Array, first: int, panels: Array, panel: int, tile: Array) -> None:
    """Six points times eight axes, with every sum in a register."""
    columns, last = points.shape[1], len(points) - 1
    a = b = c = d = e = f = splat(0.0, PANEL)
    for column in range(columns):
        part = load(panels, (panel * columns + column) * PANEL, PANEL)
        a = multiply_add(part, at(points, first * columns + column), a)
        b = multiply_add(part, at(points, min(first + 1, last) * columns + column), b)
        c = multiply_add(part, at(points, min(first + 2, last) * columns + column), c)
        d = multiply_add(part, at(points, min(first + 3, last) * columns + column), d)
        e = multiply_add(part, at(points, min(first + 4, last) * columns + column), e)
        f = multiply_add(part, at(points, min(first + 5, last) * columns + column), f)
    for place, sums in enumerate((a, b, c, d, e, f)):
        store(tile, place * PANEL, sums)


@kernel
def project(
    scaled: Array, center: Array, panels: Array, tile: Array, projected: Array, margins: Array
) -> None:
    count, columns, axes = len(scaled), len(center), projected.shape[1] - 1
    for start in range(0, count, _IN_CACHE):
        stop = min(start + _IN_CACHE, count)
        for point in range(start, stop):
            projected[point, axes] = square = _center(row(scaled, point), center)
            # The length left out is the root of a difference, and so has half the digits.
            margins[point] += 1e-7 * math.sqrt(square * (columns + 16))
        for panel in range(len(panels)):
            for first in range(start, stop, 6):
                _fill_tile(scaled, first, panels, panel, tile)
                for point in range(first, min(first + 6, count)):
                    for axis in range(panel * PANEL, min((panel + 1) * PANEL, axes)):
                        value = at(tile, (point - first - panel) * PANEL + axis)
                        store(projected, point * (axes + 1) + axis, value)
                        projected[point, axes] -= value * value
    for point in range(count):
        projected[point, axes] = math.sqrt(max(projected[point, axes], 0.0))
