"""Rows of bits."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from nearspace._jit import Array, kernel
from nearspace._jit.vectors import popcount
from nearspace.errors import InvalidRowsError, RowTypeError, convert_each
from nearspace.points.base import Points
from nearspace.points.dense import Dense, read_dense, unmasked
from nearspace.stored import stored

_HEX = re.compile(r"\s*(0[xX])?[0-9a-fA-F]+\s*")


@dataclass(frozen=True, eq=False)
class Bits:
    """Marks data as packed bits, so that a metric compares them one bit at a time.

    A 2-D array has one item in each row, as `np.packbits(flags, axis=1)` makes, and a flat array
    of bytes is one item. Wider unsigned integers are read as their bytes, and `bytes` or a list of
    them will do too. Any other flat collection holds hashes, each of which is one item: integers
    of any width, or the same integers written in hexadecimal.

    >>> import nearspace as ns
    >>> ns.distance(Bits([0b1100]), Bits([0b0110]), "hamming")
    2.0
    >>> ns.pairwise(Bits(["ff00"]), Bits([0xFF00, 0xFF01, 0]), "hamming")
    array([[0., 1., 8.]])
    """

    packed: Any
    hashes: bool = field(default=False, init=False, repr=False)  # if so, high zeros mean nothing

    def __post_init__(self) -> None:
        words = _as_words(unmasked(self.packed))
        object.__setattr__(self, "hashes", words.ndim == 1)
        object.__setattr__(self, "packed", _as_bytes(words))

    def __len__(self) -> int:
        return len(self.packed)

    def __getitem__(self, rows: Any) -> "Bits":
        return Bits(self.packed[rows])

    def __iter__(self) -> Iterator["Bits"]:
        return map(Bits, self.packed)


def _as_words(data: Any) -> Array:
    """A flat array with one element for each hash, or else a matrix with a row for each item."""
    items = [data] if isinstance(data, bytes | str | int) else data
    if getattr(items, "ndim", 1) == 1 and hasattr(items, "dtype"):
        array = np.asarray(items)  # a column of integers with a blank has become floats
        listed = array.dtype.kind in "OUT" or (array.dtype.kind == "f" and array is not items)
        items = list(items) if listed else array
    if isinstance(items, list | tuple) and items:
        if isinstance(items[0], bytes):
            return _stacked([np.frombuffer(row, np.uint8) for row in items])
        if np.ndim(items[0]) == 0 and not isinstance(items[0], np.uint8):
            return _hash_array(convert_each(_as_hash, items))
    words = np.atleast_1d(items)
    if words.dtype.kind not in "iu" or words.ndim > 2:
        raise TypeError(
            f"packed bits are rows of bytes, not {words.dtype} of shape {words.shape}: "
            "an array of bool needs no wrapper"
        )
    return np.atleast_2d(words) if words.itemsize == 1 else words


def _as_hash(item: Any, row: int) -> int:
    """A negative hash is read as a signed 64-bit one, which is how databases store them."""
    if isinstance(item, str) and _HEX.fullmatch(item):
        return int(item, 16)
    if isinstance(item, int | np.integer) and not isinstance(item, bool) and item >= -(2**63):
        return int(item) + 2**64 * int(item < 0)
    raise RowTypeError(row, f"is {item!r:.40}, not a hash: give an integer or hexadecimal digits")


def _hash_array(hashes: list[int]) -> Array:
    size = 8 * max(-(-max(hashes).bit_length() // 64), 1)
    return np.frombuffer(b"".join(each.to_bytes(size, "little") for each in hashes), f"V{size}")


def _as_bytes(words: Array) -> Array:
    if words.ndim == 1:
        words = words[:, None]
    elif words.dtype.kind == "i" and words.itemsize > 1:
        if len(rows := np.flatnonzero(((words < 0) | (words > 255)).any(axis=1))):
            raise InvalidRowsError(rows, "is not bytes: view wider words as unsigned integers")
        words = words.astype(np.uint8)
    return np.ascontiguousarray(words, words.dtype.newbyteorder("<")).view(np.uint8)


@stored("points.BitRows")
@dataclass(frozen=True, eq=False)
class BitRows(Points):
    """The bytes of `words` are in the order of `np.packbits`, padded with zeros."""

    words: Array  # uint64
    sizes: Array  # set bits
    length: int

    def __len__(self) -> int:
        return len(self.words)

    def take(self, rows: Array) -> Self:
        return type(self)(self.words.take(rows, axis=0), self.sizes.take(rows), self.length)

    def join(self, others: Sequence[Self]) -> Self:
        words = np.concatenate([part.words for part in (self, *others)])
        sizes = np.concatenate([part.sizes for part in (self, *others)])
        return replace(self, words=words, sizes=sizes)

    def keys(self) -> Array:
        return Dense(self.words).keys()

    def equal(self, other: Self) -> Array:
        return np.asarray((self.words == other.words).all(axis=1))

    def flags(self) -> Array:
        return np.unpackbits(self.words.view(np.uint8), axis=1, count=self.length).view(bool)


def is_bit_vector(item: Any) -> bool:
    """Whether this is one of RDKit's."""
    return hasattr(item, "GetOnBits")


def read_bits(data: Any, like: BitRows | None = None) -> BitRows:
    """Read `Bits`, RDKit bit vectors, or rows of bool or of 0 and 1.

    In the result, `words` has a row of uint64 for each item, and `sizes` counts its set bits.
    """
    if is_bit_vector(data):
        data = [data]
    elif getattr(data, "dtype", None) == np.dtype(object) and data.ndim == 1:
        data = list(data)
    first: Any = data[0] if isinstance(data, list | tuple) and data else None
    if isinstance(data, Bits):
        packed = _hashes_like(data.packed, like) if data.hashes else data.packed
        length = 8 * packed.shape[1]
    elif isinstance(first, Bits) or is_bit_vector(first):
        packed = _stacked(convert_each(_packed, data))
        length = 8 * packed.shape[1] if isinstance(first, Bits) else first.GetNumBits()
    else:
        flags = _as_flags(data, like)
        packed, length = np.packbits(flags, axis=1), flags.shape[1]
    if like is not None and like.length != length:
        padded = length % 8 == 0 or like.length % 8 == 0  # packing hides the last few bits
        if not padded or packed.shape[1] != -(-like.length // 8):
            raise ValueError(f"these rows have {length} bits but the data has {like.length}")
    if packed.shape[1] % 8:
        filled = np.zeros((len(packed), packed.shape[1] + -packed.shape[1] % 8), np.uint8)
        filled[:, : packed.shape[1]], packed = packed, filled
    words = np.require(np.ascontiguousarray(packed).view(np.uint64), None, "A")
    sizes = np.empty(len(words), np.int32)
    _count_bits(words, sizes)
    return BitRows(words, sizes, length)


def _hashes_like(packed: Array, like: BitRows | None) -> Array:
    """Hashes at the width of the sites. Those that make up exactly one site are its words."""
    if like is None:
        return packed
    width = -(-like.length // 8)
    if packed.size == width:
        return packed.reshape(1, width)
    if len(rows := np.flatnonzero(packed[:, width:].any(axis=1))):
        raise InvalidRowsError(rows, f"has more bits than the {like.length} of the data")
    return np.pad(packed[:, :width], [(0, 0), (0, max(width - packed.shape[1], 0))])


@kernel
def _count_bits(words: Array, sizes: Array) -> None:
    for row in range(len(words)):
        size = 0
        for column in range(words.shape[1]):
            size += popcount(words[row, column])
        sizes[row] = size


def _packed(item: Any, row: int) -> Array:
    if isinstance(item, Bits):
        return np.asarray(item.packed.reshape(1, -1) if item.hashes else item.packed)
    if not is_bit_vector(item):
        raise RowTypeError(row, f"is {item!r:.40}, not a bit vector")
    return np.packbits(np.frombuffer(item.ToBitString().encode(), np.uint8) & 1)


def _stacked(rows: list[Array]) -> Array:
    sizes = 8 * np.array([values.shape[-1] for values in rows])
    if len(others := np.flatnonzero(sizes != sizes[0])):
        raise InvalidRowsError(others, f"has {sizes[others[0]]} bits but row 0 has {sizes[0]}")
    return np.atleast_2d(rows[0]) if len(rows) == 1 else np.vstack(rows)


def _as_flags(data: Any, like: BitRows | None) -> Array:
    plain = type(data) is np.ndarray and data.dtype.kind in "biu" and data.ndim == 2
    values = data if plain and data.shape[1] else read_dense(data).values
    if like is not None and np.ndim(data) == 1 and like.length > 1:
        values = values.reshape(-1, len(values) or like.length)
    if values.dtype != bool and len(wrong := np.argwhere((values != 0) & (values != 1))):
        row, column = wrong[0]
        problem = (
            f"is {values[row, column]:g}, not a bit: wrap packed bytes in Bits, "
            "make each row of labels a set, or use weighted_jaccard for amounts"
        )
        raise InvalidRowsError(wrong[:, 0], problem, f"column {column}")
    return np.asarray(values, bool)
