"""A table of typed columns, whatever file or DataFrame library it came from."""

from __future__ import annotations

import difflib
import itertools
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from nearspace.errors import InvalidRowsError
from nearspace.text import counted, listed

Kind = Literal["number", "date", "time", "text", "vector"]
DecimalMark = Literal[".", ","]
DateOrder = Literal["day-first", "month-first"]
Rows = slice | Sequence[int] | NDArray[Any]

LARGEST_EXACT_INTEGER = 2.0**53


def folded(text: str) -> str:
    """The form in which names and categories match: case, spacing and a final period aside."""
    plain = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    return plain.removesuffix(".") or plain


def category_key(label: str) -> str:
    """What a category is matched by: "Basic " is "basic", and "2.0" is "2"."""
    key = folded(label)
    whole, point, decimals = key.partition(".")
    return whole if point and whole.isdigit() and not decimals.strip("0") else key


@dataclass(frozen=True, eq=False)
class Column:
    """One column. Text is held as positions in `labels`; all else as floats, NaN where blank.

    Dates are seconds since 1970 and times are seconds since midnight. `doubt` says why text that
    looks like numbers or dates could not be read as such, and `strays` are the labels to blame. It
    is raised only if the column is used. `order` lists ordered categories from the lowest.
    """

    name: str
    kind: Kind
    values: NDArray[Any]
    labels: tuple[str, ...] = ()
    doubt: str = ""
    strays: tuple[str, ...] = ()
    order: tuple[str, ...] = ()

    @classmethod
    def of_text(cls, name: str, cells: Sequence[str | None]) -> Column:
        """Text without its padding, each distinct value held once. A blank is the empty label."""
        return cls.of_codes(name, *factorized(cells))

    @classmethod
    def of_codes(cls, name: str, distinct: list[str | None], codes: NDArray[np.int32]) -> Column:
        """`of_text`, given the distinct cells and each row's position among them."""
        tidy = _tidied(distinct)
        if tidy != distinct:
            tidy, merged = factorized(tidy)
            codes = merged[codes]
        return cls(name, "text", codes, tuple(tidy))

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def blank_code(self) -> int:
        """The position of the empty label, or -1."""
        return self.labels.index("") if "" in self.labels else -1

    @cached_property
    def keys(self) -> list[str]:
        """The `category_key` of each label."""
        return list(map(category_key, self.labels))

    @property
    def blank(self) -> NDArray[np.bool_]:
        """Which rows have no value."""
        if self.kind == "text":
            return np.asarray(self.values == self.blank_code)
        missing: NDArray[np.bool_] = np.isnan(self.values)
        return np.asarray(missing.any(axis=1)) if self.kind == "vector" else missing

    def error(self) -> ValueError:
        """The doubt as an error, which lists the rows to blame if only some are."""
        strays = set(self.strays)
        blamed = np.array([label in strays for label in self.labels])
        if not blamed.any():
            return ValueError(self.doubt)
        problem = self.doubt[self.doubt.index("of column") :]
        return InvalidRowsError(np.flatnonzero(blamed[self.values]), problem)

    def take(self, rows: Rows) -> Column:
        """The given rows, without the labels that they do not use."""
        values = self.values[rows]
        if self.kind != "text":
            return replace(self, values=values)
        used, codes = np.unique(values, return_inverse=True)
        labels = tuple(self.labels[code] for code in used.tolist())
        return replace(self, values=codes.astype(np.int32), labels=labels)

    def as_text(self) -> Column:
        """The same values as text, so that 7 in one table matches "7" in another."""
        if self.kind == "text":
            return self
        if self.kind == "vector":
            raise ValueError(f"column {self.name!r} holds lists of numbers, not text")
        distinct, codes = np.unique(self.values, return_inverse=True)
        labels = tuple(_spelled(value, self.kind) for value in distinct.tolist())
        return Column(self.name, "text", codes.astype(np.int32), labels)

    def to_numpy(self) -> NDArray[Any]:
        """The values as strings, floats, `datetime64` or `timedelta64`."""
        if self.kind == "text":
            return np.fromiter(self.labels, object, len(self.labels)).take(self.values)
        if self.kind in ("date", "time"):
            unit = "datetime64[us]" if self.kind == "date" else "timedelta64[us]"
            return np.asarray(np.round(self.values * 1e6).astype(unit))
        return self.values.copy()


def factorized(cells: Sequence[Any]) -> tuple[list[Any], NDArray[np.int32]]:
    """The distinct cells in order of appearance, and each cell's position among them."""
    first_rows: dict[Any, int] = {}
    rows = np.fromiter(map(first_rows.setdefault, cells, itertools.count()), np.int32, len(cells))
    return list(first_rows), (np.cumsum(rows == np.arange(len(rows)), dtype=np.int32) - 1)[rows]


def relabeled(column: Column, labels: Sequence[str]) -> Column:
    """A column of text with a new label for each old one. Those that are now equal become one."""
    merged = Column.of_text(column.name, labels)
    return replace(column, values=merged.values[column.values], labels=merged.labels)


def joined_texts(columns: Iterable[Column]) -> list[str]:
    """Each row's cells in these columns as one text."""
    first, *more = (column.as_text().to_numpy().tolist() for column in columns)
    rows = zip(first, *more, strict=True)
    return [" ".join(filter(None, cells)) for cells in rows] if more else first


def _tidied(cells: list[str | None]) -> list[str]:
    texts = [cell or "" for cell in cells]
    if not (whole := "".join(texts)).isascii() or "\0" in whole:
        texts = [unicodedata.normalize("NFC", text).rstrip("\0") for text in texts]
    return list(map(str.strip, texts))


def _spelled(value: float, kind: Kind) -> str:
    if value != value:
        return ""
    if kind == "date":
        return str(np.datetime_as_string(np.datetime64(round(value * 1e6), "us"), unit="auto"))
    if kind == "time":
        minutes, seconds = divmod(value, 60)
        return f"{minutes // 60:02.0f}:{minutes % 60:02.0f}:{seconds:02g}"
    whole = value.is_integer() and abs(value) < LARGEST_EXACT_INTEGER
    return str(int(value)) if whole else repr(value)


@dataclass(frozen=True, eq=False)
class Table:
    """Named, typed columns of equal length: what `ns.read` returns for a table file.

    `table["age"]` is a column as an array, and `table[rows]` is a table of those rows.

    >>> from nearspace.tables import as_table
    >>> table = as_table({"id": ["007", "008"], "spent": ["1.234,5", "80,25"]})
    >>> table
    Table of 2 rows: id (text), spent (number)
    >>> table["spent"].tolist()
    [1234.5, 80.25]
    """

    columns: tuple[Column, ...]
    has_header: bool = True
    decimal: DecimalMark | None = None  # as its text showed, for queries too short to show it
    dates: DateOrder | None = None
    index: tuple[str, ...] = ()  # the columns that a Parquet file marks as a frame's index

    def __len__(self) -> int:
        return len(self.columns[0]) if self.columns else 0

    def __getitem__(self, key: str | int | Rows) -> Any:
        if isinstance(key, str):
            return self.column(key).to_numpy()
        return self.take([key] if isinstance(key, int | np.integer) else key)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(np.column_stack([c.to_numpy() for c in self.columns]), dtype)

    def __repr__(self) -> str:
        columns = ", ".join(f"{column.name} ({column.kind})" for column in self.columns)
        return f"Table of {counted(len(self), 'row')}: {columns}"

    @classmethod
    def of_array(cls, array: NDArray[Any]) -> Table:
        """A matrix as a table whose columns are named by position."""
        values = np.asarray(array, dtype=np.float64).reshape(len(array), -1)
        names = distinct_names([""] * values.shape[1])
        columns = (Column(name, "number", values[:, i]) for i, name in enumerate(names))
        return cls(tuple(columns), has_header=False)

    @cached_property
    def _by_name(self) -> dict[str, Column]:
        return {column.name: column for column in self.columns}

    @property
    def names(self) -> tuple[str, ...]:
        """The names of the columns, in order."""
        return tuple(column.name for column in self.columns)

    @property
    def is_matrix(self) -> bool:
        """Whether this is only numbers with no header, and so holds coordinates."""
        return not self.has_header and all(column.kind == "number" for column in self.columns)

    def has(self, name: str) -> bool:
        """Whether there is a column of this name, in any case."""
        return name in self._by_name or folded(name) in map(folded, self.names)

    def column(self, name: str) -> Column:
        """The column of this name, or failing that the only one that differs from it in case."""
        if name in self._by_name:
            return self._by_name[name]
        alike = [column for column in self.columns if folded(column.name) == folded(name)]
        if len(alike) == 1:
            return alike[0]
        close = difflib.get_close_matches(name, self.names, n=1)
        advice = f"did you mean {close[0]!r}?" if close else f"there are {listed(self.names)}"
        raise ValueError(f"the table has no column {name!r}; {advice}")

    def take(self, rows: Rows) -> Table:
        """A table of the given rows."""
        return replace(self, columns=tuple(column.take(rows) for column in self.columns))

    def renamed(self, names: Mapping[str, str]) -> Table:
        """The table with new names for some columns, which replace any that had those names."""
        kept = (c for c in self.columns if c.name in names or c.name not in names.values())
        columns = (replace(column, name=names.get(column.name, column.name)) for column in kept)
        return replace(self, columns=tuple(columns))

    def to_dict(self) -> dict[str, NDArray[Any]]:
        """Arrays by column name, as every DataFrame constructor accepts them."""
        return {column.name: column.to_numpy() for column in self.columns}


def distinct_names(names: Iterable[str]) -> list[str]:
    """Names with blanks called `column1`, `column2`, ... by position, and repeats numbered."""
    chosen: dict[str, None] = {}
    for position, given in enumerate(names, start=1):
        name = stem = " ".join(given.split()) or f"column{position}"
        repeat = 1
        while name in chosen:
            repeat += 1
            name = f"{stem}_{repeat}"
        chosen[name] = None
    return list(chosen)


def as_tuple(given: Any) -> tuple[Any, ...]:
    """An option that takes one value or several, as a tuple."""
    return tuple(given) if isinstance(given, Iterable) and not isinstance(given, str) else (given,)
