"""Options with a value for each column, given as pandas objects whose labels name the columns."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from nearspace.metrics.base import Metric
from nearspace.metrics.transforms import SameDistance
from nearspace.points import Points
from nearspace.points.dense import unmasked
from nearspace.points.kinds import first_item, kind_of
from nearspace.points.records import as_records, column_names, select_field
from nearspace.stored import stored

Made = TypeVar("Made", bound=Metric)


def labels_of(given: Any) -> tuple[Any, ...]:
    """The index of a pandas object. It is empty for anything else, or if it only counts from 0."""
    labels = tuple(given.index) if hasattr(given, "iloc") else ()
    return () if labels == tuple(range(len(labels))) else labels


def in_order(given: Any, labels: Sequence[Any]) -> Any:
    """A pandas object as an array in the order of these labels. One number stays as it is."""
    if np.ndim(given) == 0:
        return given
    axes = [list(axis) for axis in getattr(given, "axes", [()])]
    if any(len(axis) != len(labels) or set(axis) != set(labels) for axis in axes):
        raise ValueError(
            f"expected one value labeled by each of {list(labels)}: "
            "to go by position, pass only arrays, as from .to_numpy()"
        )
    return np.asarray(given)[np.ix_(*([axis.index(label) for label in labels] for axis in axes))]


def _names(records: Any) -> list[Any]:
    """The columns of a table, or of a list of rows, or none."""
    first: Any = first_item(records) if isinstance(records, list | tuple) else None
    return list(
        first if isinstance(first, Mapping) else labels_of(first) or column_names(records) or ()
    )


@stored("metrics.ByLabel")
@dataclass(frozen=True)
class ByLabel(SameDistance):
    """`inner`, on the columns of these labels and in their order."""

    inner: Metric
    labels: tuple[Any, ...]
    places: tuple[int, ...] = ()  # of each among the data's, for queries that have no names

    @property
    def reads_tables(self) -> bool:
        return True

    def __post_init__(self) -> None:
        if len(set(self.labels)) < len(self.labels):
            raise ValueError(f"a label is repeated in {list(self.labels)}")

    def fit(self, data: Any) -> Metric:
        if self.places:
            return self
        if kind_of(data) == "sets":  # the labels are then elements
            return self.inner.fit(data)
        records = as_records(data)
        names = [
            name
            for name in _names(records)
            if name in self.labels or kind_of(select_field(records, name)) != "text"
        ]
        if not _names(records):  # an array has only positions
            return self.inner.fit(data)
        places = self.places_among(names)
        return replace(
            self, inner=self.inner.fit(select_field(records, self.labels)), places=places
        )

    def places_among(self, names: list[Any]) -> tuple[int, ...]:
        """Where each label is among the names of the compared columns."""
        if set(map(str, names)) != set(map(str, self.labels)):
            raise ValueError(
                f"this metric has values for the columns {list(self.labels)}, but the data has "
                f"{names}: give it a table of those columns, or make it from .to_numpy()"
            )
        return tuple([*map(str, names)].index(str(label)) for label in self.labels)

    def read(self, data: Any, like: Any = None) -> Points:
        if isinstance(data, Mapping) and any(map(np.ndim, data.values())):  # of columns
            data = as_records(data)
        if _names(data) or labels_of(data) or isinstance(data, Mapping):
            return self.inner.read(select_field(as_records(data, 1), self.labels), like)
        rows = np.atleast_2d(unmasked(data))
        fitting = rows.shape[1] == len(self.places)  # or else `inner` says what is wrong
        return self.inner.read(rows[:, self.places] if fitting else data, like)


def by_label(make: Callable[..., Made], *options: Any) -> Made | ByLabel:
    """`make(*options)`, which finds its columns by name if the options have labels."""
    if labels := next(filter(None, map(labels_of, options)), ()):
        return ByLabel(make(*(in_order(option, labels) for option in options)), labels)
    return make(*options)
