"""Rows of numbers that count only by their direction."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from nearspace._jit import Array, inline, kernel
from nearspace._jit.vectors import convert, load, splat, sum_lanes
from nearspace.errors import InvalidRowsError
from nearspace.points.dense import Dense
from nearspace.stored import stored


@stored("points.Directions")
@dataclass(frozen=True, eq=False)
class Directions(Dense):
    """The unit vector of a row is (row - shift) * factor, with the two numbers in `shapes`."""

    shapes: Array

    def take(self, rows: Array) -> Self:
        return type(self)(self.values.take(rows, axis=0), self.shapes.take(rows, axis=0))

    def join(self, others: Sequence[Self]) -> Self:
        shapes = np.concatenate([part.shapes for part in (self, *others)])
        return type(self)(super().join(others).values, shapes)


def as_directions(points: Dense, centered: bool, metric: str) -> Directions:
    values, shapes = points.values, np.empty((len(points), 2))
    if _find_shapes(values, centered, shapes):
        extreme = shapes[:, 1] == 0
        exponents = np.frexp(np.abs(values[extreme]).max(axis=1, keepdims=True))[1]
        values = values.copy()
        values[extreme] = np.ldexp(values[extreme], -exponents)
        if _find_shapes(values, centered, shapes):
            raise no_direction(np.flatnonzero(shapes[:, 1] == 0), centered, metric)
    return Directions(values, shapes)


def no_direction(rows: Array, centered: bool, metric: str) -> ValueError:
    what = "constant" if centered else "all zeros"
    return InvalidRowsError(rows, f"is {what}, so its {metric} distance is undefined")


@inline
def find_shapes(values: Array, centered: bool, shapes: Array) -> int:
    """Counts, and gives factor 0 to, the rows whose squares sum to nothing or out of range."""
    width, failures = values.shape[1], 0
    whole = width - width % 8
    for row in range(len(values)):
        shift = 0.0
        if centered:  # taken about the first value, the mean of a constant row is exact
            first = np.float64(values[row, 0])
            for column in range(width):
                shift += np.float64(values[row, column]) - first
            shift = first + shift / width
        totals = splat(0.0, 8)
        for column in range(0, whole, 8):
            part = convert(load(values, row * width + column, 8), np.float64) - shift
            totals = totals + part * part
        total = sum_lanes(totals)
        for column in range(whole, width):
            total += (np.float64(values[row, column]) - shift) ** 2
        usable = 1e-280 < total < 1e300
        shapes[row, 0], shapes[row, 1] = shift, 1 / math.sqrt(total) if usable else 0.0
        failures += not usable
    return failures


_find_shapes = kernel(find_shapes)
