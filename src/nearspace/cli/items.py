"""A file's items under their metric, and what to call them in a result."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from nearspace import Array, InvalidRowsError, Space
from nearspace.cli.output import say
from nearspace.cli.source import Source
from nearspace.io import Batch, Contents, RowNames, as_items, name_of
from nearspace.tables import (
    Recipe,
    Spelling,
    Table,
    as_table,
    distinct_names,
    readable_name,
    schema_of,
)
from nearspace.text import counted, listed


@dataclass(frozen=True)
class Items:
    """The rows of a file that can be used. Results name them by `rows`."""

    path: Path
    contents: Contents  # of the whole file
    space: Space
    rows: Array  # the row of the file that each point of the space is
    id: str | None
    table: Any  # the whole data, before any column was taken out of it as the items

    @cached_property
    def skipped(self) -> Array:
        return np.setdiff1d(np.arange(len(self.contents.data)), self.rows, assume_unique=True)

    @property
    def filled(self) -> Space:
        """A point for every row of the file. A row that was skipped has a copy of another."""
        return self.space.take(self._stand_ins) if len(self.skipped) else self.space

    @property
    def filled_data(self) -> Any:
        """The rows of `filled`, as they were read."""
        return _take(self.contents.data, self.rows[self._stand_ins])

    @property
    def _stand_ins(self) -> Array:
        every_row = np.arange(len(self.contents.data))
        return self.rows.searchsorted(every_row).clip(max=len(self.rows) - 1)

    @cached_property
    def names(self) -> RowNames:
        names = RowNames.of(self.contents, self.id, schema_of(self.space.metric))
        # The first name is what a saved index and --among know a row by, so it must stay.
        return with_readable_name(names, self.contents, self.id) if names.first else names

    def tags(self, names: Sequence[str], source: Source, rows: Any = slice(None)) -> Batch:
        """These columns of the file, in these rows."""
        if not names:
            return {}
        if not isinstance(self.table, Table | np.ndarray):
            raise ValueError(f"{name_of(self.path)} has no columns, so it has no {listed(names)}")
        table = self.table if isinstance(self.table, Table) else Table.of_array(self.table)
        with _naming(self.path):
            return {n: table[n if table.has(n) else source.pairs.get(n, n)][rows] for n in names}


def with_readable_name(names: RowNames, contents: Contents, id: str | None) -> RowNames:
    """`names`, and the table's own name for each row if they lack it and no id was asked for."""
    if id or not isinstance(contents.data, Table) or not (name := readable_name(contents.data)):
        return names
    cells = name.to_numpy()
    shown = any(np.array_equal(cells, other) for other in names.columns.values())
    return names if shown else RowNames(names.columns | {"name": cells})


def cells_of(contents: Contents, rows: Array) -> dict[str, Array]:
    """The file's own cells in these rows, if it has columns. A masked row has empty ones."""
    cells = contents.written(np.ma.filled(rows, 0)) if contents.written else {}
    if not np.ma.is_masked(rows):
        return cells
    return {name: np.ma.masked_where(np.ma.getmaskarray(rows), x) for name, x in cells.items()}


def with_cells(columns: Batch, contents: Contents, rows: Array, prefix: str = "") -> Batch:
    """`columns`, followed by the file's own cells, which take the place of the rows' names."""
    cells = {prefix + name: x for name, x in cells_of(contents, rows).items()}
    replaced = (f"{prefix}id", f"{prefix}text", f"{prefix}name") if cells else ()
    own = {name: x for name, x in columns.items() if name not in replaced}
    return dict(zip(distinct_names([*own, *cells]), [*own.values(), *cells.values()], strict=True))


def load(
    source: Source,
    path: Path,
    contents: Contents | None = None,
    *,
    adapt: Callable[[Recipe], Recipe] = lambda recipe: recipe,
) -> Items:
    """A file as the data that the metric learns from. `adapt` may change a table's choices."""
    contents = contents or source.contents(path)
    whole, metric = contents.data, source.metric_for(contents.data)
    recipe = adapt(metric) if isinstance(metric, Recipe) else None

    def measured(data: Any, rows: Array) -> Space:
        if recipe is None:
            return Space.of(data, metric, signed=True)
        own = recipe if data is whole else recipe.for_sample(data, rows)
        return Space.of(data, own.fit_quietly(data), signed=True)

    with _naming(path):
        space, rows = _usable(path, contents, measured, source.skip_invalid)
    if schema := schema_of(space.metric):
        for line in str(schema).split("\n"):
            say(line)
    return Items(path, contents, space, rows, source.id, whole)


def contents_like(source: Source, path: Path, indexed: Space, written: bool = False) -> Contents:
    """A file, read the way that the indexed data was."""
    schema = schema_of(indexed.metric)
    if schema is None:
        return source.contents(path, written=written)
    return source.contents(path, [*schema.text, *schema.ids], schema.spelling, written)


def load_like(
    source: Source, path: Path, indexed: Space, contents: Contents | None = None, add: bool = False
) -> Items:
    """A file as queries for, or as rows to `add` to, data whose metric is already fitted."""
    schema, contents = schema_of(indexed.metric), contents or contents_like(source, path, indexed)
    data = contents.data
    id = source.id if source.id and isinstance(data, Table) and data.has(source.id) else None

    def measured(data: Any, rows: Array) -> Space:
        return Space(indexed.read(data), indexed.metric)

    with _naming(path):
        if schema and (isinstance(data, Table) or len(schema.used) > 1):
            data = with_header(data)
            data = replace(schema, pair=(*schema.pair, *source.pairs.items())).table_of(data)
            contents = replace(contents, data=data)
        elif isinstance(data, Table):
            columns = [column.name for column in source.chosen(data)]
            contents, id = as_items(contents, indexed.metric, columns, id, not source.columns), None
        empty = None if add else indexed.take(np.arange(0))
        space, rows = _usable(path, contents, measured, source.skip_invalid or not add, empty)
    return Items(path, contents, space, rows, id, data)


def load_both(
    source: Source, path: Path, queries: Path, written: bool = False
) -> tuple[Items, Items]:
    """The two files of a join. The columns that count are those that both have."""
    contents = source.contents(path, written=written)
    data = contents.data
    if not isinstance(data, Table):  # so any names of columns are the queries'
        plain = replace(source, columns=None, ignore=None, id=None, tags=())
        items = load(source if isinstance(data, np.ndarray) else plain, path, contents)
        asked = contents_like(source, queries, items.space, written)
        return items, load_like(source, queries, items.space, asked)
    text = [column.name for column in data.columns if column.kind == "text" and not column.doubt]
    spelling = Spelling(usual_decimal=data.decimal, usual_dates=data.dates)
    asked = source.contents(queries, text, spelling, written)
    named = with_header(asked.data)

    def adapt(recipe: Recipe) -> Recipe:
        has_header = isinstance(named, Table) and named.has_header
        return recipe.for_queries(data, named) if has_header else recipe

    items = load(source, path, contents, adapt=adapt)
    return items, load_like(replace(source, pair=None), queries, items.space, asked)


def with_header(data: Any) -> Any:
    """Lines of text as a table of one column. Other data stays as it is."""
    return as_table({"text": data}, text=["text"]) if isinstance(data, list) else data


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    """An error about the rows of this file says which it is."""
    try:
        yield
    except (ValueError, TypeError) as error:
        raise ValueError(f"{name_of(path)}: {error}") from None


def _usable(
    path: Path,
    contents: Contents,
    measured: Callable[[Any, Array], Space],
    skip: bool,
    empty: Space | None = None,
) -> tuple[Space, Array]:
    """The rows that can be measured. Others are an error, or are counted if they may be skipped.

    If none can be, that is an error too, unless they are queries, for which `empty` may stand.
    """
    rows = np.arange(len(contents.data))
    fate = "passed over" if empty is None else "cannot match"

    def leave_out(bad: Array, reason: str, wrong_type: bool = False) -> Array:
        if len(bad) == len(rows) and (empty is None or wrong_type):
            raise ValueError(reason)
        if not skip:
            advice = f"--skip-invalid passes over {counted(len(bad), 'such row')}"
            raise ValueError(f"{reason} ({advice})")
        say(f"{name_of(path)}: {fate} {counted(len(bad), 'row')}: {reason}")
        return np.setdiff1d(rows, bad, assume_unique=True)

    if unread := sorted(contents.invalid):
        rows = leave_out(np.array(unread), contents.invalid[unread[0]])
    while True:
        if empty is not None and not len(rows):
            return empty, rows
        try:
            space = measured(usable := _take(contents.data, rows), rows)
            break
        except InvalidRowsError as error:
            error.rows = rows[error.rows]
            rows = leave_out(error.rows, str(error), isinstance(error, TypeError))
    schema = schema_of(space.metric)
    if schema and isinstance(usable, Table) and (blank := schema.blank_rows(usable)).any():
        skip, kept = True, np.flatnonzero(~blank)
        reason = f"row {rows[blank][0]} is blank in {listed(schema.used)}, so it matches nothing"
        space, rows = space.take(kept), leave_out(rows[blank], reason)
    return space, rows


def _take(data: Any, rows: Array) -> Any:
    if np.array_equal(rows, np.arange(len(data))):
        return data
    return [data[row] for row in rows.tolist()] if isinstance(data, list) else data[rows]
