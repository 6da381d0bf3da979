"""What every kind of stored data offers."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np

from nearspace._jit import Array, take_rows


class Points(ABC):
    """An immutable sequence of items. Subclasses are frozen dataclasses of arrays."""

    worth_merging: ClassVar[float] = 8  # the copies of a typical item, for them to be stored once

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def take(self, rows: Array) -> Self:
        """The items at these positions, in this order."""

    def part(self, start: int, stop: int) -> Self:
        """The items in this range. They may share memory with these."""
        return self.take(np.arange(start, stop))

    def owned(self) -> Self:
        """The same items, sharing no memory with the user's data."""
        return self.take(np.arange(len(self)))

    @abstractmethod
    def join(self, others: Sequence[Self]) -> Self:
        """These items followed by the others'."""

    def trimmed(self) -> Self:
        """The same items, with no trace of the others that they were taken from."""
        return self

    def keys(self) -> Array | None:
        """A uint64 for each item that identical items share, or None if the kind has none.

        With keys and `equal`, an index stores and measures a much repeated item only once.
        """
        return None

    def equal(self, other: Any) -> Array:
        """For each position, whether `other` holds an identical item. Needed only with `keys`."""
        raise NotImplementedError


class RowArrays(Points):
    """Points whose fields are all arrays with a row for each item."""

    def __len__(self) -> int:
        return len(next(iter(vars(self).values())))

    def take(self, rows: Array) -> Self:
        return type(self)(*(take_rows(each, rows) for each in vars(self).values()))

    def part(self, start: int, stop: int) -> Self:
        return type(self)(*(each[start:stop] for each in vars(self).values()))

    def join(self, others: Sequence[Self]) -> Self:
        fields = zip(*(vars(part).values() for part in (self, *others)), strict=True)
        return type(self)(*map(np.concatenate, fields))
