"""Rows of bits."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from nearspace._jit import Array, kernel
from nearspace._jit.vectors import popcount
from nearspace.errors import InvalidRowsError, RowTypeError, convert_each, refuse_cells
from nearspace.points.base import Points
from nearspace.points.dense import read_dense, unmasked
from nearspace.points.ragged import scrambled
from nearspace.stored import stored


@dataclass(frozen=True, eq=False)
class Bits:
    """Marks an array as packed bits, as `np.packbits(flags, axis=1)` makes: one item a row.

    Wider unsigned integers are read as their bytes, and `bytes` or a list of them will do too.

    >>> import nearspace as ns
    >>> ns.distance(Bits([0b1100]), Bits([0b0110]), "hamming")
    2.0
    """

    packed: Any

    def __post_init__(self) -> None:
        object.__setattr__(self, "packed", _as_bytes(self.packed))

    def __len__(self) -> int:
        return len(self.packed)

    def __getitem__(self, rows: Any) -> "Bits":
        return Bits(self.packed[rows])

    def __iter__(self) -> Iterator["Bits"]:
        return map(Bits, self.packed)


def _as_bytes(packed: Any) -> Array:
    if isinstance(packed, bytes):
        packed = [packed]
    if isinstance(packed, list | tuple) and packed and isinstance(packed[0], bytes):
        packed = _stacked([np.frombuffer(row, np.uint8) for row in packed])
    values = np.atleast_2d(np.asarray(unmasked(packed)))
    if values.dtype.kind not in "iu" or values.ndim != 2:
        raise TypeError(
            f"packed bits are rows of bytes, not {values.dtype} of shape {values.shape}: "
            "an array of bool needs no wrapper"
        )
    if values.dtype.kind == "i" and values.itemsize > 1:
        if len(rows := np.flatnonzero(((values < 0) | (values > 255)).any(axis=1))):
            raise InvalidRowsError(rows, "is not bytes: view wider words as unsigned integers")
        values = values.astype(np.uint8)
    return np.ascontiguousarray(values, values.dtype.newbyteorder("<")).view(np.uint8)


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
        places = scrambled(np.arange(1, self.words.shape[1] + 1, dtype=np.uint64))
        return np.asarray(scrambled(self.words + places).sum(axis=1))

    def equal(self, other: Self) -> Array:
        return np.asarray((self.words == other.words).all(axis=1))

    def flags(self) -> Array:
        return np.unpackbits(self.words.view(np.uint8), axis=1, count=self.length).view(bool)


def is_bit_vector(item: Any) -> bool:
    """Whether this is one of RDKit's."""
    return hasattr(item, "GetOnBits")


def read_bits(data: Any, like: BitRows | None = None) -> BitRows:
    """From `Bits`, RDKit bit vectors, or rows of bool or of 0 and 1. It may share memory."""
    if isinstance(data, Bits) or is_bit_vector(data):
        data = [data]
    elif getattr(data, "dtype", None) == np.dtype(object) and data.ndim == 1:
        data = list(data)
    first = data[0] if isinstance(data, list | tuple) and data else None
    if isinstance(first, Bits) or is_bit_vector(first):
        packed = _stacked(convert_each(_packed, data))
        length = 8 * packed.shape[1] if isinstance(first, Bits) else first.GetNumBits()  # type: ignore[union-attr]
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


@kernel
def _count_bits(words: Array, sizes: Array) -> None:
    for row in range(len(words)):
        size = 0
        for column in range(words.shape[1]):
            size += popcount(words[row, column])
        sizes[row] = size


def _packed(item: Any, row: int) -> Array:
    if isinstance(item, Bits):
        return np.asarray(item.packed)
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
    if values.dtype != bool:
        advice = (
            "that is not a bit, so wrap packed bytes in Bits, make each row of labels a set, "
            "or use weighted_jaccard for amounts"
        )
        refuse_cells(values, (values != 0) & (values != 1), advice)
    return np.asarray(values, bool)
