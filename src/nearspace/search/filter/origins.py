"""Where each block's codes count from, and in what unit. No few wild sites may decide either."""

from typing import NamedTuple

from nearspace._jit import Array, inline, record
from nearspace._jit.vectors import Vector, load, max_lane, maximum, minimum, splat, store

_LEAST_REACH = 1e-140
_MOST_OUTSIDE = 0.15  # the share of a block's sites that its cube may leave out
_SHRINKING, _MOST_SHRINKS = 0.8, 200


@inline
def _median(a: Vector, b: Vector, c: Vector) -> Vector:
    return maximum(minimum(a, b), minimum(maximum(a, b), c))


@inline
def _holding_most(lengths: Array) -> float:
    """A length that few of these exceed. Copies of the center have no say."""
    length, away = 0.0, 0
    for each in lengths:
        length, away = maximum(each, length), away + int(each > 0)
    for _ in range(_MOST_SHRINKS if away else 0):
        outside = 0
        for place in range(len(lengths)):
            outside += int(load(lengths, place, 0.0) > _SHRINKING * length)
        if outside > _MOST_OUTSIDE * away:
            break
        length *= _SHRINKING
    return length


@record
class Origins(NamedTuple):
    """Widths are multiples of 8."""

    centers: Array
    units: Array

    def offsets(self, points: Array, point: int, block: int, column: int) -> Vector:
        width = self.centers.shape[1]
        center = load(self.centers, block * width + column, 8)
        return (load(points, point * width + column, 8) - center) * load(self.units, block, 0.0)

    def surround(self, points: Array, block: int) -> None:
        """Put the offsets within 1 of the median of the means of three shares of the points."""
        (size, width), reach = points.shape, splat(_LEAST_REACH, 8)
        for column in range(0, width, 8):
            low = high = load(points, column, 8)
            a = b = c = splat(0.0, 8)
            for point in range(size):
                values = load(points, point * width + column, 8)
                low, high = minimum(values, low), maximum(values, high)
                a, b, c = b, c, a + values
            center = _median(a / (size // 3), b / ((size + 1) // 3), c / ((size + 2) // 3))
            store(self.centers, block * width + column, center)
            reach = maximum(maximum(high - center, center - low), reach)
        self.units[block] = 1 / max_lane(reach)

    def enclose(self, points: Array, block: int, top: float, spare: Array) -> None:
        """Put most of the points' offsets from 0 to `top`. `spare` has a place for each."""
        (size, width), reach = points.shape, splat(_LEAST_REACH, 8)
        self.units[block], third = 1.0, size // 3 * width
        for column in range(0, width, 8):
            a, b = load(points, column, 8), load(points, third + column, 8)
            middle = _median(a, b, load(points, 2 * third + column, 8))
            store(self.centers, block * width + column, middle)
        for point in range(size):
            peaks = splat(0.0, 8)
            for column in range(0, width, 8):
                peaks = maximum(abs(self.offsets(points, point, block, column)), peaks)
            spare[point] = max_lane(peaks)
        radius = _holding_most(spare)
        for column in range(0, width, 8):
            low = high = middle = load(self.centers, block * width + column, 8)
            for point in range(size):
                values = load(points, point * width + column, 8)
                low, high = minimum(values, low), maximum(values, high)
            low, high = maximum(middle - radius, low), minimum(middle + radius, high)
            store(self.centers, block * width + column, low)
            reach = maximum(high - low, reach)
        self.units[block] = top / max_lane(reach)
