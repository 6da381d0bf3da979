"""Short vectors in registers. These bodies say what each operation means, and run when a kernel
is interpreted; `lowering` gives the machine form.

Vectors support + - * / & | ^ << >>, comparisons, `abs`, `len` and `[lane]`, but not `+=`. A scalar
operand takes the vector's type. `lanes` is a constant, or a tuple or vector of the wanted length; a
float asks for one plain number, so that a formula is written once for both. Offsets count elements
from the start of the array, whatever its shape, and are never negative.
"""

from typing import Any, TypeAlias

import numpy as np

from nearspace._jit import host
from nearspace._jit.registry import Array

Vector: TypeAlias = Any


def _length(lanes: Any) -> int:
    return lanes if isinstance(lanes, int) else len(lanes)


def at(array: Array, offset: int) -> Any:
    """One element, with no check for a negative offset."""
    return array.flat[offset]


def load(array: Array, offset: int, lanes: Any) -> Vector:
    if isinstance(lanes, float):
        return array.flat[offset]
    return array.reshape(-1)[offset : offset + _length(lanes)].copy()


def store(array: Array, offset: int, vector: Vector) -> None:
    array.reshape(-1)[offset : offset + np.size(vector)] = vector


def splat(value: Any, lanes: Any) -> Vector:
    return value if isinstance(lanes, float) else np.full(_length(lanes), value)


def lane_numbers(lanes: Any) -> Vector:
    """0, 1, 2, ... as int32."""
    return np.arange(_length(lanes), dtype=np.int32)


def convert(vector: Vector, dtype: Any) -> Vector:
    """The same values in another type. Floats become integers by truncation."""
    return vector.astype(dtype) if isinstance(vector, np.ndarray) else dtype(vector)


def reinterpret(vector: Vector, dtype: Any) -> Vector:
    """The same bits as another type."""
    return np.asarray(vector).view(dtype)[()]


def where(condition: Vector, chosen: Vector, otherwise: Vector) -> Vector:
    picked: Vector = np.where(condition, chosen, otherwise)
    return picked[()]


def minimum(left: Vector, right: Vector) -> Vector:
    """Lane by lane; `right` where either is NaN."""
    return where(left < right, left, right)


def maximum(left: Vector, right: Vector) -> Vector:
    """Lane by lane; `right` where either is NaN."""
    return where(left > right, left, right)


def rounded(vector: Vector) -> Vector:
    return np.rint(vector)


def power(base: Vector, exponent: float) -> Vector:
    return np.power(base, exponent)


def multiply_add(left: Vector, right: Vector, addend: Vector) -> Vector:
    """Fused where the processor can. For filters only: the last bit differs between machines."""
    return left * right + addend


def shift_in(vector: Vector, previous: Vector) -> Vector:
    """Every lane moved up by one, with the last lane of `previous` entering first."""
    return np.concatenate([previous[-1:], vector[:-1]])


def bits(condition: Vector) -> int:
    """An int64 with bit i set where lane i is true."""
    return (1 << np.flatnonzero(condition)).sum()  # type: ignore[no-any-return]


def sum_lanes(vector: Vector) -> Any:
    """Neighboring lanes are added in pairs, then those sums in pairs: one order everywhere."""
    while len(vector) > 1:
        vector = vector[::2] + vector[1::2]
    return vector[0]


def min_lane(vector: Vector) -> Any:
    return vector.min()


def max_lane(vector: Vector) -> Any:
    return vector.max()


def popcount(value: Vector) -> Vector:
    """Set bits: an int64 for an integer, or lane by lane for a vector."""
    if isinstance(value, np.ndarray):
        return np.bitwise_count(value).astype(value.dtype)
    return (int(value) % 2**64).bit_count()


def lowest_bit(value: Any) -> int:
    """The position of the lowest set bit of an integer that is not zero."""
    return (int(value) & -int(value)).bit_length() - 1


def prefetch(array: Array, offset: int, lanes: Any = 0.0) -> None:
    """Hint that these elements are loaded soon. They may lie outside the array."""


def row(array: Array, number: int) -> Array:
    """`array[number]` of a matrix, with no check for a negative number."""
    return array[number]  # type: ignore[no-any-return]


def tile_zeros() -> Vector:
    """As many int32 zeros as one of four running totals can keep in registers: 16 or 64."""
    return np.zeros(64 if host.register_lanes() == 16 else 16, np.int32)


def add_products(tally: Vector, unsigned: Vector, signed: Vector) -> Vector:
    """Add, in each int32 lane, the products of its four bytes. Only `tallied` can read the result.

    Bytes may reach twice and once `host.largest_code()`, or both be from 0 to 127.
    """
    products = unsigned.view(np.uint8).astype(np.int32) * signed.view(np.int8)
    return tally + products.reshape(-1, 4).sum(axis=1, dtype=np.int32)


def add_tallies(left: Vector, right: Vector) -> Vector:
    return left + right


def tallied(tally: Vector, baseline: Vector) -> Vector:
    """The difference of two tallies, as int32.

    Bytes 0 and 1, and bytes 2 and 3, may each make up at most `host.largest_tally()` of it.
    """
    return tally - baseline
