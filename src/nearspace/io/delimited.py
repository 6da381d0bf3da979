"""CSV and its relatives. DuckDB finds the separator and splits the cells; we say what they are."""

import itertools
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import IO, TYPE_CHECKING

from nearspace.io.cells import DIALECT, LONGEST_LINE, Cells, read_cells
from nearspace.io.database import database, first_line
from nearspace.io.options import Contents, ReadOptions
from nearspace.tables.numbers import read_number

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_CELL = re.compile(r"[^;\t\n]+")


def read_delimited(head: Sequence[str], rest: IO[str], options: ReadOptions) -> Contents:
    """The table in a text whose first lines have been read as `head`."""
    import duckdb

    if not any(line.strip() for line in head):
        raise ValueError("the file is empty")
    with database() as (connection, folder):
        separator = options.separator or _sniffed(head, connection, folder / "head.csv")
        separator = separator or _among_numbers(head, options)
        pieces: Iterable[str] = itertools.chain(head, iter(lambda: rest.read(1 << 20), ""))
        if separator == " ":
            head, separator = list(map(_spaces_to_tabs, head)), "\t"
            pieces = itertools.chain(head, map(_spaces_to_tabs, rest))
        has_quotes = _copy(pieces, folder / "all.csv")
        width = max(line.count(separator) for line in head) + 2
        try:
            cells = Cells(connection, folder / "all.csv", separator, width, has_quotes)
            return read_cells(cells, options)
        except duckdb.InvalidInputException as error:
            raise ValueError(_malformed(error)) from None


def _sniffed(head: Sequence[str], connection: "DuckDBPyConnection", scratch: Path) -> str | None:
    """The separator that DuckDB finds, or None if it sees one column."""
    import duckdb

    # The sniffer would split 1,5;2,5 at its decimal commas, so it sees every number as 0.
    body = _CELL.sub(lambda c: "0" if read_number(c[0].strip()) else c[0], "".join(_body(head)))
    scratch.write_text(body, encoding="utf-8")
    query = f"SELECT Delimiter, len(Columns) FROM sniff_csv(?, {DIALECT}, ignore_errors=true)"
    try:
        [(separator, columns)] = connection.execute(query, [str(scratch)]).fetchall()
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
