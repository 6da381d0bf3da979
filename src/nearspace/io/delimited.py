"""CSV and its relatives. DuckDB finds the separator and splits the cells; we say what they are."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from nearspace.io.database import database, first_line
from nearspace.io.layout import HEAD_ROWS, Row, find_layout
from nearspace.io.options import Contents, ReadOptions
from nearspace.io.sheet import assemble, column_names
from nearspace.tables.numbers import is_code, read_number
from nearspace.tables.table import LARGEST_EXACT_INTEGER, Column

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

LONGEST_LINE = 2_000_000

_CELL = re.compile(r"[^;\t\n]+")
_DIALECT = """header=false, quote='"', escape='"', comment=''"""


def read_delimited(head: Sequence[str], rest: IO[str], options: ReadOptions) -> Contents:
    """The table in a text whose first lines have been read as `head`."""
    import duckdb

    if not any(line.strip() for line in head):
        raise ValueError("the file is empty")
    separator = options.separator or _sniffed(head) or _among_numbers(head, options)
    pieces: Iterable[str] = itertools.chain(head, iter(lambda: rest.read(1 << 20), ""))
    if separator == " ":
        head, separator = list(map(_spaces_to_tabs, head)), "\t"
        pieces = itertools.chain(head, map(_spaces_to_tabs, rest))
    with database() as (connection, folder):
        has_quotes = _copy(pieces, folder / "all.csv")
        width = max(line.count(separator) for line in head) + 2
        try:
            cells = _Cells(connection, folder / "all.csv", separator, width, has_quotes)
            return _read_cells(cells, options)
        except duckdb.InvalidInputException as error:
            raise ValueError(_malformed(error)) from None


def _sniffed(head: Sequence[str]) -> str | None:
    """The separator that DuckDB finds, or None if it sees one column."""
    import duckdb

    # The sniffer would split 1,5;2,5 at its decimal commas, so it sees every number as 0.
    body = _CELL.sub(lambda c: "0" if read_number(c[0].strip()) else c[0], "".join(_body(head)))
    with database() as (connection, folder):
        (folder / "head.csv").write_text(body, encoding="utf-8")
        query = f"SELECT Delimiter, len(Columns) FROM sniff_csv(?, {_DIALECT}, ignore_errors=true)"
        try:
            [(separator, columns)] = connection.execute(query, [f"{folder}/head.csv"]).fetchall()
        except duckdb.InvalidInputException:
            return None
    return str(separator) if columns > 1 else None


def _body(head: Sequence[str]) -> list[str]:
    """The later half of the lines, where no title misleads."""
    lines = [line for line in head if line.strip() and not line.startswith("#")]
    return lines[len(lines) // 2 :]


def _among_numbers(head: Sequence[str], options: ReadOptions) -> str:
    """The separator where the sniffer sees one column: spaces, commas, or none at all."""
    body = [line.strip() for line in _body(head)]
    rows = [line.split() for line in body[:20]]
    aligned = len(set(map(len, rows))) == 1 and len(rows[0]) > 1
    if aligned and all(read_number(cell) and cell[-1] != "," for row in rows for cell in row):
        return " "
    run = itertools.takewhile(str.strip, reversed("".join(head).strip().splitlines()))
    pairs = all("," in line or line.startswith("#") for line in run)
    decimals = (options.spelling.decimal == "," or not pairs) and any("," in x for x in body)
    return ";" if decimals and all(map(read_number, body)) else ","


def _spaces_to_tabs(line: str) -> str:
    return line if line.startswith("#") else "\t".join(line.split()) + "\n"


def _copy(pieces: Iterable[str], path: Path) -> bool:
    """Write the text where DuckDB can read it twice, and say whether it has a quote."""
    has_quotes = False
    with path.open("w", encoding="utf-8", newline="") as copy:
        for text in pieces:
            has_quotes = has_quotes or '"' in text
            copy.write(text)
    return has_quotes


def _malformed(error: Exception) -> str:
    text = str(error)
    line = re.search(r"Line: (\d+)", text)
    where = f"line {line[1]}" if line else "a line"
    if "Expected Number of Columns" in text:
        return f"{where} has more cells than the lines above it; check its separators and quotes"
    if "Maximum line size" in text:
        return f"{where} is longer than the limit of {LONGEST_LINE:,} bytes"
    if "quote" in text.partition("Possible")[0]:
        return f"{where} has a quote that is not closed at the end of its cell"
    return f"this cannot be read as a table ({first_line(error)}); give --separator or --format"


@dataclass(frozen=True)
class _Cells:
    """A file as text columns c0, c1, ... A cell that a short row lacks is NULL; a blank, ''."""

    connection: DuckDBPyConnection
    path: Path
    separator: str
    width: int
    has_quotes: bool

    def select(self, expressions: Iterable[str], clause: str) -> DuckDBPyConnection:
        columns = ", ".join(f"c{i}: 'VARCHAR'" for i in range(self.width))
        selected = ", ".join(f"{text} AS e{i}" for i, text in enumerate(expressions))
        query = f"""
            SELECT {selected} FROM read_csv(
                ?, delim=?, {_DIALECT}, null_padding=true, auto_detect=false, columns={{{columns}}},
                new_line='\\n', nullstr=?, allow_quoted_nulls=false, max_line_size={LONGEST_LINE},
                parallel={not self.has_quotes}
            ) {clause}"""
        return self.connection.execute(query, [str(self.path), self.separator, "\n"])

    def head(self) -> list[Row]:
        rows = self.select((f"c{i}" for i in range(self.width)), f"LIMIT {HEAD_ROWS}").fetchall()
        return [[cell.strip() for cell in row if cell is not None] for row in rows]

    def arrays(self, expressions: Iterable[str], first_row: int) -> list[NDArray[Any]]:
        found = self.select(expressions, "").fetchnumpy()
        return [array[first_row:] for array in found.values()]


def _read_cells(cells: _Cells, options: ReadOptions) -> Contents:
    head = cells.head()
    layout = find_layout(head, options.header)
    cells = replace(cells, width=min(cells.width, max(map(len, head)) + 1))
    names = column_names(layout, cells.width)
    body = head[layout.first_row :]
    if cells.separator == "," or _shows_points(body):  # decimal commas need another separator
        options = replace(options, spelling=replace(options.spelling, usual_decimal="."))
    plain = _plain_number_columns(body, names, options)
    length = "list_count([" + ", ".join(f"c{i} IS NULL OR NULL" for i in range(cells.width)) + "])"
    wanted = [_as_number(f"c{i}") if i in plain else f"c{i}" for i in range(cells.width)]
    absent, *arrays = cells.arrays([length, *wanted], layout.first_row)
    if again := [i for i in plain if not _all_converted(arrays[i])]:
        texts = cells.arrays([f"c{i}" for i in again], layout.first_row)
        for i, text in zip(again, texts, strict=True):
            arrays[i] = text
    columns = [_column(name, array) for name, array in zip(names, arrays, strict=True)]
    return assemble(columns, cells.width - absent, layout, options)


def _shows_points(body: Sequence[Row]) -> bool:
    """Whether some number, such as 0.5, can only have a decimal point."""
    readings = (read_number(cell) for row in body for cell in row if "." in cell)
    return any(reading and reading.with_comma is None for reading in readings)


def _plain_number_columns(
    body: Sequence[Row], names: Sequence[str], options: ReadOptions
) -> set[int]:
    """The columns that DuckDB can convert, which is many times faster than reading each as text."""
    columns = list(itertools.zip_longest(*body, fillvalue=""))
    points = "." in (options.spelling.decimal, options.spelling.usual_decimal)
    marked = (c for column in columns for c in column if "," in c or ("." in c and not points))
    if options.spelling.decimal == "," or any(map(read_number, marked)):
        return set()
    return {
        i
        for i in range(len(names))
        if not options.keeps_as_text(names[i])
        and (i >= len(columns) or all(map(_may_be_plain, columns[i][:10])))
    }


def _may_be_plain(cell: str) -> bool:
    return not cell or (read_number(cell) is not None and not is_code(cell))


def _as_number(cell: str) -> str:
    """SQL for a cell's value: NaN if blank, NULL if it needs a closer look (007, 1_000, n/a)."""
    return f"""CASE
        WHEN {cell} IS NULL OR {cell} = '' THEN 'nan'::DOUBLE
        WHEN ltrim({cell}) BETWEEN '00' AND '0:' OR contains({cell}, '_') THEN NULL
        ELSE TRY_CAST({cell} AS DOUBLE) END"""


def _all_converted(values: NDArray[Any]) -> bool:
    if np.ma.is_masked(values):
        return False
    return not np.any(np.abs(np.ma.getdata(values)) >= LARGEST_EXACT_INTEGER)


def _column(name: str, cells: NDArray[Any]) -> Column:
    if cells.dtype.kind == "f":
        return Column(name, "number", np.ma.getdata(cells))
    return Column.of_text(name, cells.tolist())
