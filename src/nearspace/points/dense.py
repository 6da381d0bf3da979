"""Rows of numbers: as they are, as directions, or as the numbers of nodes."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from nearspace._jit import Array, kernel, map_slabs
from nearspace._jit.vectors import convert, load, splat, sum_lanes
from nearspace.errors import InvalidRowsError, RowTypeError
from nearspace.points.base import RowArrays
from nearspace.stored import stored

_EXACT_INTEGERS = 2**53
_COMPACT = np.dtype(np.float16), np.dtype(np.int8), np.dtype(np.uint8)


@stored("points.Dense")
@dataclass(frozen=True, eq=False)
class Dense(RowArrays):
    """A C-ordered matrix of finite numbers: float32 where that loses nothing, else float64.

    If they were read as `compact`, they may also be float16, int8 or uint8.
    """

    values: Array

    @property
    def columns(self) -> int:
        return int(self.values.shape[1])

    @property
    def floats(self) -> Array:
        """The values in a type that is fit for arithmetic."""
        return self.values.astype(np.float32) if self.values.dtype in _COMPACT else self.values

    def keys(self) -> Array:
        words = self.values.view(f"u{self.values.itemsize}")
        half = 4 * self.values.itemsize  # round numbers differ only in their high bits
        factors = np.arange(1, self.columns + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
        factors = (factors ^ (factors >> 29)) * np.uint64(0xBF58476D1CE4E5B9) | np.uint64(1)

        def hashed(slab: slice) -> Array:
            return np.asarray(np.einsum("ij,j->i", words[slab] ^ (words[slab] >> half), factors))

        return np.concatenate(map_slabs(hashed, len(words), 8 * self.columns))

    def equal(self, other: Self) -> Array:
        same = self.values == other.values
        return np.asarray(same[:, 0] if same.all() else same.all(axis=1))  # the slow one is rare


def read_dense(data: Any, like: Dense | None = None, *, compact: bool = False) -> Dense:
    """Check rows of finite numbers. The result's `values` is a matrix, and may share memory.

    One-dimensional data is a column of numbers, unless it is one query for the items `like`.
    For a distance kernel that converts what it loads, `compact` leaves small types as they are.
    """
    values = _as_rows(_as_numbers(data), like.columns if like is not None else None)
    theirs = values.dtype if like is None else like.values.dtype
    fits_single = values.dtype.itemsize <= (4 if values.dtype.kind == "f" else 2)
    single = fits_single and (like is None or theirs.itemsize <= 4)
    stored, dtype = values, np.dtype(np.float32 if single else np.float64)
    if compact and values.dtype in _COMPACT and values.dtype == theirs:
        dtype = values.dtype
    if values.dtype != dtype or not (values.flags.c_contiguous and values.flags.aligned):
        with np.errstate(over="ignore"):
            stored = np.array(values, dtype, order="C")
    if values.dtype.kind == "f":
        _require_finite(stored)
    if values.dtype.kind in "iu" and values.dtype.itemsize == 8:
        _require_exact(values, stored)
    return Dense(stored)


def read_vectors(data: Any, like: Dense | None = None) -> Dense:
    """Compact rows for a metric that means nothing on scalars: a flat array is one row."""
    points = read_dense(data, like, compact=True)
    lone = like is None and points.columns == 1 and len(points) and np.ndim(data) == 1
    return Dense(points.values.reshape(1, -1)) if lone else points


def unmasked(data: Any) -> Any:
    """`data`, unless it or one of its rows is a masked array that hides a value."""
    if isinstance(data, np.ma.MaskedArray):
        rows = np.nonzero(np.atleast_1d(np.ma.getmaskarray(data)))[0]
    elif isinstance(data, list | tuple) and data and isinstance(data[0], np.ndarray):
        masking = np.ma.MaskedArray in set(map(type, data))
        rows = np.flatnonzero(list(map(np.ma.is_masked, data)) if masking else [])
    else:
        return data
    if len(rows):
        raise InvalidRowsError(rows, "has a masked value: drop the row or fill the value")
    return data


def _as_numbers(data: Any) -> Array:
    unmasked(data)
    try:
        values = np.asarray(data)
    except ValueError:
        sizes = np.array([np.size(item) for item in data])
        if not len(rows := np.flatnonzero(sizes != sizes[0])):
            raise ValueError("the rows are not all of one shape") from None
        problem = f"has {sizes[rows[0]]} values but row 0 has {sizes[0]}"
        raise InvalidRowsError(rows, problem) from None
    if (
        values.dtype.hasobject
        and values.ndim == 1
        and isinstance(next(values.flat, 0), list | tuple | np.ndarray)
    ):
        return _as_numbers(values.tolist())  # a column of lists
    if values.dtype.hasobject and values.ndim:
        values = _from_objects(values)
    if values.dtype.kind not in "biuf":
        kind = type(data).__name__ if values.dtype.hasobject else values.dtype.name
        kind = "text" if values.dtype.kind in "SUT" else kind
        raise TypeError(f"this metric needs rows of real numbers, not {kind}")
    return values


def _from_objects(values: Array) -> Array:
    others = [(at[0], value) for at, value in np.ndenumerate(values) if not _is_real(value)]
    if others:
        problem = f"holds {others[0][1]!r:.40}, which is not a real number"
        raise RowTypeError([row for row, _ in others], problem)
    numbers = np.array(values.tolist())
    return numbers.astype(np.float64) if numbers.dtype.hasobject else numbers


def _is_real(value: Any) -> bool:
    return hasattr(value, "__float__") and not isinstance(value, str | bytes | complex)


def _as_rows(values: Array, columns: int | None) -> Array:
    if values.ndim > 2:
        raise ValueError(
            f"expected one item a row, but the data has shape {values.shape}: "
            "flatten each item, as with data.reshape(len(data), -1)"
        )
    if values.ndim < 2:
        values = values.reshape(-1, 1 if columns in (None, 1) else values.size or columns or 1)
    if columns is not None and values.shape[1] != columns:
        raise ValueError(f"these rows have {values.shape[1]} columns but the data has {columns}")
    if values.shape[1] == 0:
        raise ValueError("the data has no columns")
    return values


def _require_finite(values: Array) -> None:
    if not all(map_slabs(lambda slab: np.isfinite(values[slab]).all(), *values.shape)):
        rows = np.flatnonzero(~np.isfinite(values).all(axis=1))
        column = np.isfinite(values[rows[0]]).argmin()
        what = "NaN" if np.isnan(values[rows[0], column]) else "infinite"
        raise InvalidRowsError(
            rows, f"is {what}: drop the row or fill the value", f"column {column}"
        )


def _require_exact(integers: Array, stored: Array) -> None:
    if stored.size and max(stored.max(), -stored.min()) >= _EXACT_INTEGERS:
        with np.errstate(invalid="ignore"):
            changed = np.argwhere(stored.astype(integers.dtype) != integers)
        if len(changed):
            row, column = changed[0]
            problem = (
                f"is {integers[row, column]}, which float64 cannot hold exactly: "
                "subtract an offset, or convert to float to accept the rounding"
            )
            raise InvalidRowsError(changed[:, 0], problem, f"column {column}")


def read_ids(data: Any, limit: int) -> Dense:
    """One column of whole numbers below `limit`: the nodes of a graph, or the rows of a matrix."""
    values = read_dense(data).values
    if values.shape[1] != 1:
        raise ValueError(f"each item is one number from 0 to {limit - 1}, not {values.shape[1]}")
    if len(rows := np.flatnonzero((values < 0) | (values >= limit) | (values % 1 != 0))):
        raise InvalidRowsError(
            rows, f"is {values[rows[0], 0]:g}, not a whole number from 0 to {limit - 1}"
        )
    return Dense(values.astype(np.int64))


@stored("points.Directions")
@dataclass(frozen=True, eq=False)
class Directions(Dense):
    """The unit vector of a row is (row - shift) * factor, with the two numbers in `shapes`."""

    shapes: Array


def as_directions(points: Dense, centered: bool, metric: str) -> Directions:
    values, shapes = points.values, np.empty((len(points), 2))
    if any(map_slabs(lambda s: find_shapes(values[s], centered, shapes[s]), *values.shape)):
        extreme = shapes[:, 1] == 0
        exponents = np.frexp(np.abs(values[extreme]).max(axis=1, keepdims=True))[1]
        values = values.copy()
        values[extreme] = np.ldexp(values[extreme], -exponents)
        if find_shapes(values, centered, shapes):
            raise no_direction(np.flatnonzero(shapes[:, 1] == 0), centered, metric)
    return Directions(values, shapes)


def no_direction(rows: Array, centered: bool, metric: str) -> ValueError:
    what = "constant" if centered else "all zeros"
    return InvalidRowsError(rows, f"is {what}, so its {metric} distance is undefined")


@kernel
def find_shapes(values: Array, centered: bool, shapes: Array) -> int:
    """Counts, and gives factor 0 to, the rows whose squares sum to nothing or out of range."""
    width, failures = values.shape[1], 0
    whole = width - width % 8
    for row in range(len(values)):
        shift = 0.0
        if centered:  # taken about the first value, the mean of a constant row is exact
            first = convert(values[row, 0], np.float64)
            for column in range(width):
                shift += convert(values[row, column], np.float64) - first
            shift = first + shift / width
        totals = splat(0.0, 8)
        for column in range(0, whole, 8):
            part = convert(load(values, row * width + column, 8), np.float64) - shift
            totals = totals + part * part
        total = sum_lanes(totals)
        for column in range(whole, width):
            total += (convert(values[row, column], np.float64) - shift) ** 2
        usable = 1e-280 < total < 1e300
        shapes[row, 0], shapes[row, 1] = shift, 1 / math.sqrt(total) if usable else 0.0
        failures += not usable
    return failures
