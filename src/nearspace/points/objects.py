"""Items kept as the user gave them, for metrics that are the user's functions."""

import math
import pickle
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from nearspace._jit import Array
from nearspace.points.base import Points, RowArrays
from nearspace.points.dense import Dense, read_dense, unmasked
from nearspace.points.kinds import depth_of, items_of
from nearspace.stored import stored


@stored("points.Objects")
@dataclass(frozen=True, eq=False)
class Objects(Points):
    items: list[Any]
    depth: int = 0  # of an item: it tells a single query from a batch

    def __len__(self) -> int:
        return len(self.items)

    def take(self, rows: Array) -> Self:
        return replace(self, items=[self.items[row] for row in rows.tolist()])

    def join(self, others: Sequence[Self]) -> Self:
        return replace(self, items=[item for part in (self, *others) for item in part.items])

    def keys(self) -> Array | None:
        from xxhash import xxh3_64_intdigest

        keys = np.empty(len(self), np.uint64)
        for row, item in enumerate(self.items):
            if (contents := _contents(item)) is None:
                return None
            keys[row] = xxh3_64_intdigest(contents)
        return keys

    def equal(self, other: Self) -> Array:
        pairs = zip(self.items, other.items, strict=True)
        return np.array([_contents(a) == _contents(b) for a, b in pairs], bool)


@stored("points.Tensors")
@dataclass(frozen=True, eq=False)
class Tensors(RowArrays):
    """Numbers, or arrays of one shape, in their own type."""

    items: Array

    def keys(self) -> Array:
        return self._words().keys()

    def equal(self, other: Self) -> Array:
        return self._words().equal(other._words())

    def _words(self) -> Dense:
        rows = self.items.reshape(len(self), math.prod(self.items.shape[1:]))
        return Dense(rows.view(f"u{min(rows.itemsize, 8)}"))


def _contents(item: Any) -> bytes | None:
    """The same only for items that no function could tell apart; None for an unknown type."""
    kind = type(item)
    if kind in (str, bytes, int, float, bool):
        return pickle.dumps(item)
    if kind is np.ndarray or isinstance(item, np.number):
        plain = item.dtype.kind in "biufc"
        return f"{kind}{item.dtype.str}{item.shape}".encode() + item.tobytes() if plain else None
    if kind not in (list, tuple, set, frozenset, dict):
        return None
    parts = list(map(_contents, item.items() if kind is dict else item))
    return None if None in parts else pickle.dumps((kind.__name__, parts))


def read_objects(data: Any, like: Objects | None = None) -> Objects:
    items = items_of(data, None if like is None else like.depth)
    return Objects(list(map(_copied, items)), max(depth_of(items) - 1, 0))


def _copied(item: Any) -> Any:
    """Arrays and built-in containers are copied. Other objects may count by their identity."""
    if type(item) in (list, tuple):
        return type(item)(map(_copied, item))
    if type(item) is dict:
        return {key: _copied(value) for key, value in item.items()}
    return item.copy() if isinstance(item, np.ndarray | set | bytearray) else item


def holds_numbers(data: Any) -> bool:
    """Whether `data` is, or would make, one array of real numbers."""
    try:
        values = np.asarray(data)
    except ValueError:
        return False
    return values.dtype.kind in "biuf" and values.ndim > 0


def read_tensors(data: Any, like: Tensors | None = None) -> Tensors:
    values = np.asarray(unmasked(data))
    if (like is not None and values.shape[1:] != like.items.shape[1:]) or values.ndim == 0:
        shape = () if like is None else like.items.shape[1:]
        if values.shape not in (shape, (0,)):
            raise ValueError(f"items have shape {shape}, but these have shape {values.shape}")
        values = values.reshape(-1, *shape)
    if values.size and values.dtype.kind not in "biu":
        read_dense(values.reshape(len(values), -1))  # refuses what is not a finite number
    narrow = values.dtype.kind == "f" and values.itemsize < 4
    dtype = np.dtype(np.float32) if narrow else values.dtype.newbyteorder("=")
    return Tensors(np.require(values, dtype, ["C", "A", "W"]))
