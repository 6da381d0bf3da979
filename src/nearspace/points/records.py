"""Items made of other items: records with fields, and groups of members."""

import itertools
import operator
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Number
from typing import Any, Self

import numpy as np

from nearspace._jit import Array
from nearspace.errors import InvalidRowsError, RowTypeError, convert_each
from nearspace.points.base import Points
from nearspace.points.bits import Bits
from nearspace.points.dense import unmasked
from nearspace.points.kinds import depth_of, first_item, items_of
from nearspace.points.ragged import offsets_for, offsets_of, rows_at, scrambled, select_runs
from nearspace.stored import stored

Field = int | str | tuple[int | str, ...] | None  # None is the whole item

_VALUES = (str, bytes, Number, np.bool_, list, tuple, Set, np.ndarray, Bits)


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


def read_members(items: list[Any], read: Callable[[Any], Any]) -> tuple[Any, Array]:
    """`read` of all the members end to end, and the items' offsets. An error names the item."""
    convert_each(_require_collection, items)
    arrays = all(type(item) is np.ndarray for item in items)
    stackable = arrays and len({item.shape[1:] for item in items}) == 1
    members = np.concatenate(items) if stackable else list(itertools.chain.from_iterable(items))
    offsets = offsets_for(items)
    try:
        return read(members), offsets
    except InvalidRowsError as error:
        owners = rows_at(offsets, error.rows)
        error.parts = f"member {error.rows[0] - offsets[owners[0]]}", *error.parts
        error.rows = np.unique(owners)
        raise


def as_field(field: Any) -> Field:
    if isinstance(field, slice):
        if field.stop is None or field.stop < 0:
            raise ValueError(f"a slice of fields must say where it stops, counting from 0: {field}")
        field = range(field.stop)[field]
    if isinstance(field, tuple | list | range) and len(field):
        return tuple(map(_as_name, field))
    return _as_name(field)


def _as_name(field: Any) -> int | str:
    try:
        return field if isinstance(field, str) else operator.index(field)
    except TypeError:
        raise TypeError(f"a field is a position, a name or several, not {field!r:.40}") from None


def record_depth(records: Any) -> int:
    """The nesting of a record if it is a sequence of fields, by its first field."""
    return max(depth_of(records) - 1, 1) if column_names(records) is None else 1


def as_records(data: Any, depth: int | None = None) -> Any:
    """A table, an array or a list. Given the `depth` of a record, `data` may be a single one."""
    if column_names(data) is not None:
        return np.atleast_1d(data) if isinstance(data, np.ndarray) else data
    if depth is not None and _is_one_record(data, depth):
        return [data]
    if isinstance(data, Mapping):  # of columns
        return [dict(zip(data, row, strict=True)) for row in zip(*data.values(), strict=True)]
    return data if isinstance(data, np.ndarray) else items_of(data)


def _is_one_record(data: Any, depth: int) -> bool:
    if hasattr(data, "keys") or hasattr(data, "_fields") or isinstance(data, np.void):
        return True
    if not isinstance(data, list | tuple | np.ndarray):
        return not isinstance(data, Iterable)
    return isinstance(first_item(data), _VALUES) and depth_of(data) <= depth


def select_field(records: Any, field: Field) -> Any:
    """One field of every record, or a row of several."""
    if field is None:
        return records
    if not isinstance(field, tuple):
        return _column(records, field)
    columns = [_column(records, name) for name in field]
    if all(isinstance(c, np.ndarray) and c.ndim == 1 and c.dtype.kind in "biuf" for c in columns):
        return np.column_stack(columns)
    return list(zip(*columns, strict=True))


def _column(records: Any, field: int | str) -> Any:
    if (names := column_names(records)) is not None:
        if field not in names and not (isinstance(field, int) and abs(field + 0.5) < len(names)):
            raise ValueError(f"there is no field {field!r} among {names}")
        column = np.asarray(unmasked(records[field if field in names else names[int(field)]]))
    elif isinstance(records, np.ndarray) and records.ndim > 1 and isinstance(field, int):
        if abs(field + 0.5) > records.shape[1]:
            raise ValueError(f"there is no column {field} in rows of {records.shape[1]}")
        column = np.asarray(unmasked(records[:, field]))
    else:
        return convert_each(lambda record, row: _field(record, field, row), records)
    return column.tolist() if column.dtype.hasobject else column


def column_names(data: Any) -> list[Any] | None:
    if isinstance(data, np.ndarray):
        return None if data.dtype.names is None else list(data.dtype.names)
    for attribute in ("column_names", "names", "columns"):
        if hasattr(type(data), attribute):
            return list(getattr(data, attribute))
    return None


def _field(record: Any, field: int | str, row: int) -> Any:
    try:
        if isinstance(field, str) and not hasattr(record, "keys") and hasattr(record, field):
            return getattr(record, field)
        return record[field]
    except (LookupError, TypeError, ValueError):
        raise InvalidRowsError(row, f"has no field {field!r}") from None
