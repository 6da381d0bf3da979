"""CSV and its relatives. DuckDB finds the separator and splits the cells; we say what they are."""

from __future__ import annotations

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from nearspace.io.database import database, first_line
from nearspace.io.layout import HEAD_ROWS, Layout, Row, find_layout
from nearspace.io.options import Contents, ReadOptions
from nearspace.io.sheet import assemble, column_names
from nearspace.tables.numbers import is_code, read_number
from nearspace.tables.table import LARGEST_EXACT_INTEGER, Column

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

LONGEST_LINE = 2_000_000

_COMMA_IN_NUMBER = re.compile(r"(?<=\d),(?=\d)")
_DIALECT = """header=false, quote='"', escape='"', comment=''"""
_SEPARATORS = frozenset(",;\t|")


def read_delimited(lines: Iterator[str], options: ReadOptions) -> Contents:
    """The table in these lines of text."""
    import duckdb

    head = list(itertools.islice(lines, HEAD_ROWS))
    if not any(line.strip() for line in head):
        raise ValueError("the file is empty")
    if options.separator == " " or (options.separator is None and _is_aligned(head)):
        tabbed = (_spaces_to_tabs(line) for line in itertools.chain(head, lines))
        return read_delimited(tabbed, replace(options, separator="\t"))
    with database() as (connection, folder):
        try:
            separator = options.separator or _separator(connection, folder / "head.csv", head)
            has_quotes = _copy(itertools.chain(head, lines), folder / "all.csv")
            width = max(line.count(separator) for line in head) + 2
            cells = _Cells(connection, folder / "all.csv", separator, width, has_quotes)
            return _read_cells(cells, options)
        except duckdb.InvalidInputException as error:
            raise ValueError(_malformed(error)) from None


def _is_aligned(head: Sequence[str]) -> bool:
    """Whether these are numbers set apart by spaces, as `numpy.savetxt` writes them."""
    rows = [line.split() for line in head if line.strip() and not line.startswith("#")]
    body = rows[len(rows) // 2 :][:20]
    if any("\t" in line for line in head) or len({len(row) for row in body}) != 1:
        return False
    numbers = (read_number(cell) and not cell.endswith(",") for row in body for cell in row)
    return len(body[0]) > 1 and all(numbers)


def _spaces_to_tabs(line: str) -> str:
    return line if line.startswith("#") else "\t".join(line.split()) + "\n"


def _separator(connection: DuckDBPyConnection, path: Path, head: Sequence[str]) -> str:
    def sniffed(lines: Iterable[str]) -> str:
        path.write_text("".join(_typical(lines)) or "one column\n", encoding="utf-8")
        query = f"SELECT Delimiter, len(Columns) FROM sniff_csv(?, {_DIALECT}, ignore_errors=true)"
        [(separator, columns)] = connection.execute(query, [str(path)]).fetchall()
        return str(separator) if columns > 1 else ","

    # In 1,5;2,5 the sniffer would split at the decimal commas, so it first looks without them.
    without_commas = sniffed(_COMMA_IN_NUMBER.sub(".", line) for line in head)
    return without_commas if without_commas in ";\t" else sniffed(head)


def _typical(lines: Iterable[str]) -> list[str]:
    """The lines that are punctuated like most: a title or a stray tab would mislead the sniffer."""
    marked = [(line, _SEPARATORS.intersection(line)) for line in lines if line.strip()]
    [(usual, _)] = Counter(marks for _, marks in reversed(marked)).most_common(1)
    return [line for line, marks in marked if marks and marks <= usual]


def _copy(lines: Iterator[str], path: Path) -> bool:
    """Write the lines where DuckDB can read them twice, and say whether any has a quote."""
    has_quotes = False
    with path.open("w", encoding="utf-8", newline="") as copy:
        while text := "".join(itertools.islice(lines, 4096)):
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
    plain = _plain_number_columns(head, layout, names, options)
    length = "list_count([" + ", ".join(f"c{i} IS NULL OR NULL" for i in range(cells.width)) + "])"
    wanted = [_as_number(f"c{i}") if i in plain else f"c{i}" for i in range(cells.width)]
    absent, *arrays = cells.arrays([length, *wanted], layout.first_row)
    if again := [i for i in plain if not _all_converted(arrays[i])]:
        texts = cells.arrays([f"c{i}" for i in again], layout.first_row)
        for i, text in zip(again, texts, strict=True):
            arrays[i] = text
    columns = [_column(name, array) for name, array in zip(names, arrays, strict=True)]
    if cells.separator == ",":  # a file with decimal commas would be separated by something else
        options = replace(options, spelling=replace(options.spelling, usual_decimal="."))
    return assemble(columns, cells.width - absent, layout, options)


def _plain_number_columns(
    head: Sequence[Row], layout: Layout, names: Sequence[str], options: ReadOptions
) -> set[int]:
    """The columns that DuckDB can convert, which is many times faster than reading each as text."""
    body = head[layout.first_row :]
    columns = list(itertools.zip_longest(*body, fillvalue=""))
    with_commas = (cell for column in columns for cell in column if "," in cell)
    if options.spelling.decimal == "," or any(map(read_number, with_commas)):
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
