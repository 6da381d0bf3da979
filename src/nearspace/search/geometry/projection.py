"""Projection onto axes. BLAS would bring threads of its own, which `threads=` cannot limit."""

import math

from nearspace._jit import Array, inline, kernel
from nearspace._jit.vectors import load, multiply_add, row, splat, store, sum_lanes

PANEL = 8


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
        a = multiply_add(part, load(points, first * columns + column, 0.0), a)
        b = multiply_add(part, load(points, min(first + 1, last) * columns + column, 0.0), b)
        c = multiply_add(part, load(points, min(first + 2, last) * columns + column, 0.0), c)
        d = multiply_add(part, load(points, min(first + 3, last) * columns + column, 0.0), d)
        e = multiply_add(part, load(points, min(first + 4, last) * columns + column, 0.0), e)
        f = multiply_add(part, load(points, min(first + 5, last) * columns + column, 0.0), f)
    for place, sums in enumerate((a, b, c, d, e, f)):
        store(tile, place * PANEL, sums)


@kernel
def project(
    scaled: Array, center: Array, panels: Array, tile: Array, projected: Array, margins: Array
) -> None:
    count, columns, axes = len(scaled), len(center), projected.shape[1] - 1
    for point in range(count):
        projected[point, axes] = square = _center(row(scaled, point), center)
        # The length left out is the root of a difference, and so has half the digits.
        margins[point] += 1e-7 * math.sqrt(square * (columns + 16))
    for panel in range(len(panels)):
        for first in range(0, count, 6):
            _fill_tile(scaled, first, panels, panel, tile)
            for point in range(first, min(first + 6, count)):
                for axis in range(panel * PANEL, min((panel + 1) * PANEL, axes)):
                    value = load(tile, (point - first - panel) * PANEL + axis, 0.0)
                    store(projected, point * (axes + 1) + axis, value)
                    projected[point, axes] -= value * value
    for point in range(count):
        projected[point, axes] = math.sqrt(max(projected[point, axes], 0.0))
