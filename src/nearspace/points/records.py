"""Items made of other items."""

import itertools
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from nearspace._jit import Array
from nearspace.errors import InvalidRowsError, RowTypeError, convert_each
from nearspace.points.base import Points
from nearspace.points.ragged import offsets_for, offsets_of, rows_at, scrambled, select_runs
from nearspace.stored import stored


@stored("points.Records")
@dataclass(frozen=True, eq=False)
class Records(Points):
    """Item i is item i of every part."""

    parts: tuple[Any, ...]

    def __len__(self) -> int:
        return len(self.parts[0])

    def take(self, rows: Array) -> Self:
        return type(self)(tuple(part.take(rows) for part in self.parts))

    def join(self, others: Sequence[Self]) -> Self:
        columns = zip(self.parts, *(other.parts for other in others), strict=True)
        return type(self)(tuple(first.join(rest) for first, *rest in columns))

    def trimmed(self) -> Self:
        return type(self)(tuple(part.trimmed() for part in self.parts))

    def keys(self) -> Array | None:
        keys = np.zeros(len(self), np.uint64)
        for part in self.parts:
            if (more := part.keys()) is None:
                return None
            keys = scrambled(keys) + more
        return keys

    def equal(self, other: Self) -> Array:
        pairs = zip(self.parts, other.parts, strict=True)
        return np.asarray(np.all([ours.equal(theirs) for ours, theirs in pairs], axis=0))


@stored("points.Groups")
@dataclass(frozen=True, eq=False)
class Groups(Points):
    """Item i is the members from `offsets[i]` up to `offsets[i + 1]`."""

    members: Any
    offsets: Array

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @cached_property
    def longest(self) -> int:
        return int(np.diff(self.offsets).max(initial=0))

    def take(self, rows: Array) -> Self:
        positions, offsets = select_runs(self.offsets, rows)
        return type(self)(self.members.take(positions), offsets)

    def join(self, others: Sequence[Self]) -> Self:
        offsets = offsets_of(np.concatenate([np.diff(part.offsets) for part in (self, *others)]))
        members = self.members.join([other.members for other in others])
        return replace(self, members=members, offsets=offsets)

    def trimmed(self) -> Self:
        return replace(self, members=self.members.trimmed())


def _require_collection(item: Any, row: int) -> None:
    if not isinstance(item, Collection) or isinstance(item, Mapping):
        raise RowTypeError(row, f"is {item!r:.40}, not a collection of members")


def members_of(items: list[Any]) -> Any:
    """The members of all the items, end to end."""
    convert_each(_require_collection, items)
    arrays = all(type(item) is np.ndarray for item in items)
    if arrays and len({item.shape[1:] for item in items}) == 1:
        return np.concatenate(items)
    return list(itertools.chain.from_iterable(items))


def read_members(items: list[Any], read: Callable[[Any], Any]) -> tuple[Any, Array]:
    """`read` of the members, and the items' offsets. Its errors are made to name the item."""
    members = members_of(items)
    offsets = offsets_for(items)
    try:
        return read(members), offsets
    except InvalidRowsError as error:
        owners = rows_at(offsets, error.rows)
        error.parts = f"member {error.rows[0] - offsets[owners[0]]}", *error.parts
        error.rows = np.unique(owners)
        raise
