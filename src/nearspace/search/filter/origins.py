"""Where each block's codes count from, and in what unit. No few wild sites may decide either."""

import math
from typing import NamedTuple

from nearspace._jit import Array, inline, record
from nearspace._jit.vectors import Vector, load, max_lane, maximum, minimum, splat, store
from nearspace.stored import stored

GAUGED = 64  # sites of a block
_LEAST_REACH = 1e-140
_SHRINKING, _MOST_SHRINKS = 0.8, 200


@inline
def _median(a: Vector, b: Vector, c: Vector) -> Vector:
    return maximum(minimum(a, b), minimum(maximum(a, b), c))


@inline
def _holding_most(lengths: Array, strays: float) -> float:
    """A length that at most this share of them exceed. Copies of the center have no say."""
    length, away = 0.0, 0
    for each in lengths:
        length, away = maximum(each, length), away + int(each > 0)
    if not away:
        return math.inf
    for _ in range(_MOST_SHRINKS):
        outside = 0
        for place in range(len(lengths)):
            outside += int(load(lengths, place, 0.0) > _SHRINKING * length)
        if outside > strays * away:
            break
        length *= _SHRINKING
    return length


@stored("search.filter.origins.Origins")
@record
class Origins(NamedTuple):
    """Widths are multiples of 8."""

    centers: Array
    units: Array

    def offsets(self, points: Array, point: int, block: int, column: int) -> Vector:
        width = self.centers.shape[1]
        center = load(self.centers, block * width + column, 8)
        return (load(points, point * width + column, 8) - center) * load(self.units, block, 0.0)

    def gauge(self, points: Array, block: int, strays: float, spare: Array) -> float:
        """Center on a usual point, and return how far all but the `strays` lie from it on any axis.

        That is judged from as many of them as `spare` has places.
        """
        (size, width), self.units[block] = points.shape, 1.0
        for column in range(0, width, 8):
            a, b, c = column, size // 3 * width + column, 2 * size // 3 * width + column
            middle = _median(load(points, a, 8), load(points, b, 8), load(points, c, 8))
            store(self.centers, block * width + column, middle)
        for pick in range(len(spare)):
            peaks, point = splat(0.0, 8), pick * size // len(spare)
            for column in range(0, width, 8):
                peaks = maximum(abs(self.offsets(points, point, block, column)), peaks)
            spare[pick] = max_lane(peaks)
        return _holding_most(spare, strays)

    def settle(self, points: Array, block: int, top: float, strays: float, spare: Array) -> None:
        """Put most offsets from 0 to `top`; or, if that is 0, all within 1 of most points' mean."""
        (size, width), reach = points.shape, splat(_LEAST_REACH, 8)
        radius = self.gauge(points, block, strays, spare)
        for column in range(0, width, 8):
            low = high = middle = load(self.centers, block * width + column, 8)
            floor, ceiling, total = middle - radius, middle + radius, splat(0.0, 8)
            for point in range(size):
                values = load(points, point * width + column, 8)
                low, high = minimum(values, low), maximum(values, high)
                total = total + minimum(maximum(values, floor), ceiling)
            if top:
                low, high = maximum(floor, low), minimum(ceiling, high)
            center = low if top else total / size
            store(self.centers, block * width + column, center)
            reach = maximum(maximum(high - center, center - low), reach)
        self.units[block] = max(top, 1.0) / max_lane(reach)
