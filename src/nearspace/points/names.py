"""What the user calls each id: a key of their own, a DataFrame's index, or a line of a file."""

import contextlib
import numbers
from collections.abc import Iterator, Set
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from nearspace._jit import Array
from nearspace.points.ragged import offsets_of
from nearspace.points.strings import Strings, as_strings
from nearspace.stored import stored

KEY = "name"  # the heading of names that are unique, and that every item has
INDEX = "index"  # and of those that came from a DataFrame

Run = tuple[int, Any]  # a first id, and the `Strings` or the integers of consecutive ids


@stored("points.Captions")
@dataclass(frozen=True, eq=False)
class Names:
    """What each id of an index is called: `names[ids]` gives a name or None for each.

    A removed item keeps its name here until the index is saved, so a change costs little.
    """

    heading: str = "id"
    column: str | None = None  # where the names came from, if the user said
    runs: tuple[Run, ...] = ()  # an id that is in none, or whose text is empty, has no name

    @property
    def are_unique(self) -> bool:
        """Whether every item must have a different name, as when they are given to `Index`."""
        return self.heading == KEY

    @property
    def are_text(self) -> bool:
        """Whether the names are text, as opposed to whole numbers."""
        return all(_is_text(values) for _, values in self.runs)

    def __getitem__(self, ids: Any) -> Array:
        """The name of each id, or None."""
        flat = np.ravel(ids)
        names = np.full(len(flat), None, dtype=object)
        for first, values in self.runs:
            if len(places := np.flatnonzero((first <= flat) & (flat < first + len(values)))):
                distinct, repeats = np.unique(flat[places] - first, return_inverse=True)
                names[places] = _objects(values.take(distinct))[repeats]
        return names.reshape(np.shape(ids))[()]

    def find(self, names: Array) -> tuple[Array, Array]:
        """A place in `names` and an id, for each id that has or had one of them."""
        places, ids = [np.zeros(0, np.int64)], [np.zeros(0, np.int64)]
        wanted = _keys(_packed(names))
        for first, keys, order in self._sorted():
            low = keys.searchsorted(wanted)
            counts = keys.searchsorted(wanted, "right") - low
            places.append(np.repeat(np.arange(len(names)), counts))
            shifts = np.repeat(low - offsets_of(counts)[:-1], counts)
            ids.append(first + order[shifts + np.arange(len(shifts))])
        place, id_ = np.concatenate(places), np.concatenate(ids)
        alike = self[id_] == names[place]  # two texts can share a key
        return place[alike], id_[alike]

    def _sorted(self) -> Iterator[tuple[int, Array, Array]]:
        for first, values in self.runs:
            if first not in self._orders:
                order = np.argsort(keys := _keys(values))
                self._orders[first] = keys[order], order
            yield first, *self._orders[first]

    @cached_property
    def _orders(self) -> dict[int, tuple[Array, Array]]:
        """By first id, the ascending keys of a run and their rows."""
        return {}

    def plus(self, first: int, names: Array) -> Self:
        """With the names of the ids from `first`. Runs of like length merge, as segments do."""
        runs, values = list(self.runs), _packed(names)
        while runs and type(last := runs[-1][1]) is type(values):
            if runs[-1][0] + len(last) != first or len(last) > 2 * len(values):
                break
            first = runs.pop()[0]
            values = last.join([values]) if _is_text(last) else np.concatenate([last, values])
        more = replace(self, runs=(*runs, (first, values)) if len(values) else self.runs)
        more._orders.update({key: self._orders[key] for key, _ in runs if key in self._orders})
        return more

    def erased(self, present: Array) -> Iterator[Run]:
        """The runs, with no trace of the ids that are not flagged as present."""
        for first, values in self.runs:
            kept = present[first : first + len(values)]
            if _is_text(values):
                codes = values.codes[np.repeat(kept, values.sizes)]
                yield first, Strings(codes, offsets_of(values.sizes * kept))
            else:
                yield first, values.take(np.arange(len(kept))) * kept


def _is_text(values: Any) -> bool:
    return hasattr(values, "offsets")  # also if it is still on disk


def _packed(names: Array) -> Any:
    return as_strings(names.tolist()) if names.dtype == object else names


def _keys(values: Any) -> Array:
    keys: Array = values.keys() if _is_text(values) else values.view(np.uint64)
    return keys


def _objects(values: Any) -> Array:
    if not _is_text(values):
        return np.asarray(values, object)
    return np.fromiter((text or None for text in values.texts()), object)


def read_names(given: Any) -> Array:
    """One name or several, as an array of int64 or of `str` objects."""
    if isinstance(given, Set | Iterator):
        given = list(given)
    names = np.atleast_1d(np.array(given, None if hasattr(given, "__array__") else object))
    if names.ndim > 1:
        raise ValueError(f"names must be a flat list, not of shape {names.shape}")
    if names.dtype.kind == "i":
        return names.astype(np.int64)
    listed = list(names) if names.dtype.kind in "mM" else names.tolist()
    kinds = set(map(type, listed))
    if all(issubclass(kind, str) for kind in kinds):
        return names.astype(object)
    if bool in kinds or not all(issubclass(kind, numbers.Integral) for kind in kinds):
        found = " and ".join(sorted(kind.__name__ for kind in kinds))
        raise TypeError(f"names must be all text or all whole numbers, not {found}")
    try:
        return np.array(listed, np.int64)
    except OverflowError:
        raise ValueError("a name does not fit a signed 64-bit integer: pass them as text") from None


def checked_keys(given: Any, count: int) -> Array:
    """A different name for each of this many items."""
    names = read_names(given)
    if len(names) != count:
        raise ValueError(f"there are {len(names):,} names for {count:,} items")
    listed = names.tolist()
    distinct = set(listed)
    if "" in distinct:
        raise ValueError(f"the name of row {listed.index('')} is empty")
    if len(distinct) < count:
        rows: dict[Any, int] = {}
        row = next(row for row, name in enumerate(listed) if rows.setdefault(name, row) != row)
        raise ValueError(f"rows {rows[listed[row]]} and {row} are both named {listed[row]!r}")
    return names


def index_of(frame: Any) -> Array | None:
    """The index of a pandas object as names, or None for anything else."""
    if not hasattr(frame, "iloc") or hasattr(frame, "__dask_graph__"):
        return None
    if frame.index.dtype.kind in "iuO":
        with contextlib.suppress(TypeError, ValueError):
            return read_names(frame.index)
    return np.asarray(frame.index.to_flat_index().astype(str).fillna(""), object)


def own_index_of(frame: Any) -> Array | None:
    """`index_of`, unless it only numbers the rows."""
    names = index_of(frame)
    return None if names is None or np.array_equal(names, np.arange(len(names))) else names


def require_one_order(matrix: Any) -> None:
    """Refuse a square pandas frame whose rows and columns name the same items in two orders."""
    if not (hasattr(matrix, "iloc") and matrix.ndim == 2):
        return
    rows, columns = list(matrix.index), list(matrix.columns)
    if columns not in (rows, list(range(len(rows)))) and set(rows) == set(columns):
        raise ValueError(
            "the rows and columns of this matrix name the same items in different orders: "
            "pass matrix[matrix.index]"
        )
