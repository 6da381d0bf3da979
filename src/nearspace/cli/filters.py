"""The options that say which rows a query may find."""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from typer import Option

from nearspace import Array
from nearspace.cli.items import cells_of
from nearspace.cli.source import Source, split_names
from nearspace.io import name_of
from nearspace.tables import Table
from nearspace.text import listed

_NUMBERED, _NAMED = ("row", "neighbor"), ("id", "name", "neighbor_id")


def _option(help: str, metavar: str = "COLUMN") -> Any:
    return Option(metavar=metavar, help=help, rich_help_panel="Which rows may be found")


@dataclass(frozen=True)
class Filters:
    same: Annotated[list[str] | None, _option("Only rows with the query's value here.")] = None
    different: Annotated[list[str] | None, _option("Only rows with another value here.")] = None
    among: Annotated[
        Path | None, _option("Only the rows whose numbers or ids this file lists.", "FILE")
    ] = None

    @property
    def columns(self) -> list[str]:
        return split_names([*(self.same or ()), *(self.different or ())])

    def for_queries(self, values: dict[str, Array] | None) -> dict[str, Any]:
        """`same` and `different`, for queries with these values, or for the rows themselves."""
        options = {"same": split_names(self.same), "different": split_names(self.different)}
        if values is None:
            return options
        return {key: {name: values[name] for name in names} for key, names in options.items()}


def tags_in(
    path: Path, data: Any, names: Sequence[str], source: Source, rows: Any = slice(None)
) -> dict[str, Array]:
    """These columns of a file's data, in these rows."""
    if not names:
        return {}
    if not isinstance(data, Table | np.ndarray):
        raise ValueError(f"{name_of(path)} has no columns, so it has no {listed(names)}")
    table = data if isinstance(data, Table) else Table.of_array(data)
    try:
        return {n: table[n if table.has(n) else source.pairs.get(n, n)][rows] for n in names}
    except ValueError as error:
        raise ValueError(f"{name_of(path)}: {error}") from None


def listed_rows(
    path: Path, size: int, rows_named: Callable[[list[str]], Array], id_columns: Collection[str]
) -> Array:
    """The rows that a file lists. Its heading says if by number or by name, unless only one fits.

    `rows_named` raises a ValueError for an unknown name.
    """
    heading, entries = _entries(path, (*_NUMBERED, *id_columns, *_NAMED))
    if not entries:
        raise ValueError(f"{name_of(path)} lists no row")
    numbers = None
    if heading in (None, *_NUMBERED):
        with suppress(ValueError, OverflowError):
            numbers = np.array(list(map(int, entries)), np.int64)
        numbers = (
            numbers if numbers is not None and 0 <= min(numbers) <= max(numbers) < size else None
        )
    if heading in _NUMBERED:
        if numbers is None:
            raise ValueError(f"{name_of(path)}: a {heading} is a number from 0 to {size - 1:,}")
        return numbers
    try:
        rows = rows_named(entries)
    except ValueError as error:
        if numbers is None:
            nor = "" if heading else f", and these are not all row numbers from 0 to {size - 1:,}"
            raise ValueError(f"{name_of(path)}: {error}{nor}") from None
        return numbers
    if numbers is not None and len(np.setxor1d(numbers, rows)):
        raise ValueError(
            f"{name_of(path)} could list row numbers or ids: give it the heading row or id"
        )
    return rows


def _entries(path: Path, headings: Sequence[str]) -> tuple[str | None, list[str]]:
    """The column under the first of these headings that a file has, or else its only column."""
    contents = Source(header=False).contents(path, written=True)
    cells = cells_of(contents, np.arange(len(contents.data))) or {"": np.array(contents.data)}
    columns = {
        name: ["" if cell is None else str(cell).strip() for cell in column.tolist()]
        for name, column in cells.items()
    }
    titled = {column[0]: column[1:] for column in columns.values() if column} | columns
    heading = next(filter(titled.__contains__, headings), None)
    if heading is None and len(columns) > 1:
        raise ValueError(f"{name_of(path)} needs a column with the heading row or id")
    return heading, list(filter(None, titled[heading or next(iter(columns))]))
