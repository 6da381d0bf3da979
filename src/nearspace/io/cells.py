"""The cells of a delimited file as columns. DuckDB converts those that are plainly numbers."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from nearspace._jit import Array
from nearspace.io.database import CELLS_AT_A_TIME, arrays_of, run_with_progress
from nearspace.io.layout import HEAD_ROWS, Row, find_layout, glance
from nearspace.io.options import Contents, ReadOptions
from nearspace.io.sheet import assemble, column_names
from nearspace.tables.numbers import NO_VALUE, is_code, read_number
from nearspace.tables.parsing import shown_mark
from nearspace.tables.table import LARGEST_EXACT_INTEGER, Column, DecimalMark, codes_of

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

LONGEST_LINE = 2_000_000
DIALECT = """header=false, quote='"', escape='"', comment=''"""

_WORTH_GROUPING = 50_000  # rows
_AS_TEXT = "cell"
_NO_VALUE = f"(?i) *({'|'.join(map(re.escape, sorted(NO_VALUE)))}) *"
_NAN, _INFINITY = "'nan'::DOUBLE", "'inf'::DOUBLE"


class _Read(NamedTuple):
    column: Column
    filled: Array  # which of its cells have anything written in them


@dataclass(frozen=True)
class Cells:
    """A file as text columns c0, c1, ... A cell that a short row lacks is NULL; a blank, ''."""

    connection: DuckDBPyConnection
    path: Path
    separator: str
    width: int
    has_quotes: bool

    def _query(self, expressions: Iterable[str]) -> tuple[str, list[str]]:
        columns = ", ".join(f"c{i}: 'VARCHAR'" for i in range(self.width))
        selected = ", ".join(f"{text} AS e{i}" for i, text in enumerate(expressions))
        query = f"""
            SELECT {selected} FROM read_csv(
                ?, delim=?, {DIALECT}, null_padding=true, auto_detect=false, columns={{{columns}}},
                new_line='\\n', nullstr=?, allow_quoted_nulls=false, max_line_size={LONGEST_LINE},
                parallel={not self.has_quotes}
            )"""
        return query, [str(self.path), self.separator, "\n"]

    def head(self) -> list[Row]:
        query, values = self._query(f"c{i}" for i in range(self.width))
        rows = self.connection.execute(f"{query} LIMIT {HEAD_ROWS}", values).fetchall()
        return [[cell.strip() for cell in row if cell is not None] for row in rows]

    def read(self, ways: Mapping[int, str], first_row: int) -> tuple[Array, dict[int, _Read]]:
        """How many cells each row has, and the columns that `ways` gives SQL over `cell` for.

        Columns of numbers are converted as lists, since SQL for each would take long to plan.
        """
        texts = [i for i, way in ways.items() if way == _AS_TEXT]
        groups = {way: [i for i in ways if ways[i] == way] for way in {*ways.values()} - {_AS_TEXT}}
        lists = [f"list_transform({_list(own)}, lambda cell: {way})" for way, own in groups.items()]
        length = f"list_count({_list(range(self.width))})"
        query, values = self._query([*lists, length, *map("c{}".format, texts)])
        run_with_progress(
            self.connection, f"CREATE OR REPLACE TABLE cells AS {query}", values, "Reading"
        )
        table, found = self.connection.table("cells"), {}
        for place, own in enumerate(groups.values()):
            columns = _numbers(self.connection, f"e{place}", len(own), first_row)
            for i, (numbers, filled) in zip(own, columns, strict=True):
                found[i] = _Read(Column("", "number", numbers), filled)
        lengths, *written = table.columns[len(lists) :]
        if len(table) < _WORTH_GROUPING:
            fetched = arrays_of(table.project(", ".join(written))) if texts else ()
            words = [Column.of_text("", cells[first_row:].tolist()) for cells in fetched]
        else:
            words = [_grouped(self.connection, name, first_row) for name in written]
        found |= {i: _Read(column, ~column.blank) for i, column in zip(texts, words, strict=True)}
        return next(arrays_of(table.project(lengths)))[first_row:], found


def _numbers(
    connection: DuckDBPyConnection, name: str, width: int, first_row: int
) -> Iterator[tuple[Array, Array]]:
    """Each place in a column of lists, and where it is not NULL. Few rows are fetched at a time."""
    count, step = len(connection.table("cells")) - first_row, 4 * CELLS_AT_A_TIME // width + 1
    values, filled = np.empty((width, count)), np.empty((width, count), bool)
    for start in range(0, count, step):
        rows = f"rowid BETWEEN {first_row + start} AND {first_row + start + step - 1}"
        [flat] = (
            connection.sql(f"SELECT unnest({name}) FROM cells WHERE {rows}").fetchnumpy().values()
        )
        block = flat.reshape(-1, width).T
        values[:, start : start + step] = np.ma.filled(block, np.nan)
        filled[:, start : start + step] = ~np.ma.getmaskarray(block)
    return zip(values, filled, strict=True)


def _grouped(connection: DuckDBPyConnection, name: str, first_row: int) -> Column:
    """A long column of text. DuckDB finds its distinct values, so Python sees each only once."""
    rows = f"""(SELECT rowid - {first_row} AS place, coalesce({name}, '') AS cell
        FROM cells WHERE rowid >= {first_row})"""
    firsts = f"SELECT cell, min(place) AS first FROM {rows} GROUP BY cell"
    connection.execute(f"CREATE OR REPLACE TABLE firsts AS {firsts}")
    count = len(connection.table("cells")) - first_row
    first_rows, distinct = np.arange(count), f"SELECT cell FROM {rows}"
    if len(connection.table("firsts")) < count:
        joined = f"SELECT place, first FROM {rows} JOIN firsts USING (cell)"
        pairs = connection.sql(joined).fetchnumpy()
        first_rows[pairs["place"]] = pairs["first"]
        distinct = "SELECT cell FROM firsts ORDER BY first"
    labels = connection.sql(distinct).fetchnumpy()["cell"].tolist()
    return Column.of_codes("", labels, codes_of(first_rows))


def _list(columns: Iterable[int]) -> str:
    return f"[{', '.join(f'c{i}' for i in columns)}]"


def read_cells(cells: Cells, options: ReadOptions) -> Contents:
    head = cells.head()
    layout = find_layout(head, options.header)
    cells = replace(cells, width=min(cells.width, max(map(len, head)) + 1))
    names = column_names(layout, cells.width)
    tops = glance(head[layout.first_row :])
    marks = [shown_mark(filter(None, map(read_number, top))) for top in tops]
    # A file with decimal commas would be separated by something else.
    usual = "." if cells.separator == "," else options.spelling.usual_decimal
    shown = set(marks) - {None}
    spelling = replace(options.spelling, usual_decimal=shown.pop() if len(shown) == 1 else usual)
    ways = {}
    for i, (name, top, own_mark) in enumerate(itertools.zip_longest(names, tops, marks)):
        mark = spelling.decimal or own_mark or spelling.usual_decimal
        ways[i] = _AS_TEXT if options.keeps_as_text(name) else _way(top or (), mark)
    lengths, found = cells.read(ways, layout.first_row)
    if again := [i for i in ways if _needs_a_closer_look(found[i].column)]:
        found |= cells.read(dict.fromkeys(again, _AS_TEXT), layout.first_row)[1]
    columns = [replace(found[i].column, name=name) for i, name in enumerate(names)]
    filled = np.array([found[i].filled for i in ways])
    return assemble(columns, filled, lengths, layout, replace(options, spelling=spelling))


def _way(top: Sequence[str], mark: DecimalMark | None) -> str:
    """SQL for a cell, as a number if its column starts with plain ones: that is far faster.

    It is NULL for a blank, NaN for n/a, and infinite if it needs a closer look (007, 1_000).
    """
    stated = [text for text in top if text.lower() not in NO_VALUE]
    if not all(map(_is_plain, stated)) or (any(top) and not stated):  # among words, NA is a word
        return _AS_TEXT
    absent = f"regexp_full_match(cell, '{_NO_VALUE}')" if stated else "false"
    other = f"CASE WHEN trim(cell) = '' THEN NULL WHEN {absent} THEN {_NAN} ELSE {_INFINITY} END"
    return f"""CASE
        WHEN cell IS NULL THEN NULL
        WHEN cell BETWEEN '00' AND '0:' OR contains(cell, '_') THEN {_INFINITY}
        WHEN cell < '!' AND ltrim(cell) BETWEEN '00' AND '0:' THEN {_INFINITY}
        ELSE coalesce({_number(mark)}, {other}) END"""


def _is_plain(cell: str) -> bool:
    number = read_number(cell)
    return number is not None and not number.symbol and not is_code(cell)


def _number(mark: DecimalMark | None) -> str:
    """SQL for a number with this decimal mark, or for a whole one while the mark is unknown."""
    if mark is None:
        return "CASE WHEN NOT contains(cell, '.') THEN TRY_CAST(cell AS DOUBLE) END"
    group = "," if mark == "." else "."
    grouped = rf"""CASE
        WHEN regexp_full_match(cell, '-?[1-9]\d{{0,2}}([{group}]\d{{3}})+([{mark}]\d+)?')
        THEN TRY_CAST(replace(replace(cell, '{group}', ''), ',', '.') AS DOUBLE) END"""
    if mark == ".":
        return f"coalesce(TRY_CAST(cell AS DOUBLE), {grouped})"
    pointed = "TRY_CAST(replace(cell, ',', '.') AS DOUBLE)"
    return f"CASE WHEN contains(cell, '.') THEN {grouped} ELSE {pointed} END"


def _needs_a_closer_look(column: Column) -> bool:
    return column.kind == "number" and bool(np.any(np.abs(column.values) >= LARGEST_EXACT_INTEGER))
