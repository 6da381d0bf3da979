"""Finding the table among the cells of a sheet: titles, header and units come before it."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from nearspace.tables.dates import read_date, read_time
from nearspace.tables.numbers import NO_VALUE, read_number
from nearspace.tables.table import counted

Row = Sequence[str]

HEAD_ROWS = 200  # how many rows the layout is judged from
_MOST_TITLE_ROWS = 50


@dataclass(frozen=True)
class Layout:
    """Where the values start, and the header above them if there is one."""

    first_row: int
    header: Row | None
    notes: tuple[str, ...] = ()


def find_layout(head: Sequence[Row], header: bool | None) -> Layout:
    """The layout of a sheet, from its first rows. `header` says whether it has one, if known."""
    positions = [position for position, row in enumerate(head) if any(row)]
    rows = [head[position] for position in positions]
    if not rows:
        raise ValueError("the file is empty")
    top, has_header = _top_of_table(rows, header)
    notes = [f"skipped {counted(top, 'line')} above the table: {_quote(rows[0])}"] if top else []
    if not has_header:
        return Layout(positions[top], None, tuple(notes))
    if header is None and not _value_columns(rows[top + 1 :]):
        notes.append(f"took {_quote(rows[top])} as the header (--no-header if it is a row)")
    names = [rows[top][0].removeprefix("# "), *rows[top][1:]]
    if top + 2 < len(rows) and _gives_units(rows[top + 1], rows[top + 2 :]):
        top += 1
        notes.append(f"skipped a line of units below the header: {_quote(rows[top])}")
    return Layout(positions[top] + 1, names, tuple(notes))


def is_value(cell: str) -> bool:
    """Whether a cell is a number, a date or a time, as opposed to a word."""
    return any(reader(cell) is not None for reader in (read_number, read_date, read_time))


def glance(rows: Sequence[Row]) -> list[Row]:
    """The top of each column: enough to tell what it holds, and less of it where there are many."""
    count = min(30, 5 + 3000 // max([1, *map(len, rows)]))
    return list(itertools.zip_longest(*rows[:count], fillvalue=""))


def _top_of_table(rows: Sequence[Row], header: bool | None) -> tuple[int, bool]:
    width = _width(rows)
    wide = (i for i, row in enumerate(rows[:_MOST_TITLE_ROWS]) if _spans(row, width))
    top = next(wide, 0)
    if header is not False:
        if _groups_columns(rows[top], rows[top + 1 :]):
            return top + 1, True
        if _names_columns(rows[top], rows[top + 1 :]):
            return top, True
        above = rows[top - 1] if top else ()
        if 2 * _filled(above) >= max(width, 3) and _names_columns(above, rows[top:]):
            return top - 1, True  # a header that leaves columns unnamed
    if header:
        return top, True
    while top and len(rows[top - 1]) >= width and any(map(is_value, rows[top - 1])):
        top -= 1  # not a title, but a row with many blanks
    return top, False


def _filled(row: Row) -> int:
    return sum(map(bool, row))


def _width(rows: Sequence[Row]) -> int:
    """The number of columns in use, judged from rows of the commonest length."""
    lengths = Counter(map(len, rows))
    usual = max(lengths, key=lambda length: (lengths[length], length))
    columns = zip(*(row for row in rows if len(row) == usual), strict=True)
    return sum(map(any, columns))


def _spans(row: Row, width: int) -> bool:
    """Whether a row reaches across the table, as a title does not."""
    unnamed_index = not row[0] and _filled(row) == width - 1
    return len(row) >= width and (2 * _filled(row) > width or unnamed_index)


def _value_columns(rows: Sequence[Row]) -> list[int]:
    """The columns that mostly hold numbers, dates or times."""
    stated = [[cell for cell in column if cell.lower() not in NO_VALUE] for column in glance(rows)]
    return [i for i, cells in enumerate(stated) if 2 * sum(map(is_value, cells)) > len(cells)]


def _is_word(cell: str) -> bool:
    return cell.lower() not in NO_VALUE and not is_value(cell)


def _names_columns(row: Row, below: Sequence[Row]) -> bool:
    above_values = [row[i] for i in _value_columns(below) if i < len(row)]
    if not above_values:
        recurs = any(a == b != "" for other in below for a, b in zip(row, other, strict=False))
        return not recurs and not any(map(is_value, row))
    words = sum(map(_is_word, above_values))
    return 2 * words >= len(above_values) or _numbers_columns(row, below)


def _numbers_columns(row: Row, below: Sequence[Row]) -> bool:
    """Whether a row names columns by position or by year: `0,1,2` or `country,2019,2020`."""
    numbers = [cell for cell in row if is_value(cell)]
    if len(numbers) < 2 or not all(cell.isascii() and cell.isdigit() for cell in numbers):
        return False
    steps = {int(b) - int(a) for a, b in itertools.pairwise(numbers)}
    following = [cell for other in below[:30] for cell in other[-len(numbers) :]]
    if steps == {1} and numbers[0] == "0":
        return not row[0] or not all(cell.lstrip("-").isdigit() for cell in following)
    years = [cell.isdigit() and 1900 <= float(cell) <= 2100 for cell in (*numbers, *following)]
    return min(steps) > 0 and all(years[: len(numbers)]) and 2 * sum(years) < len(years) + 2


def _groups_columns(row: Row, below: Sequence[Row]) -> bool:
    """Whether a row holds the names of groups, above a row with the columns' own names."""
    if len(below) < 2 or any(map(is_value, row)) or not _value_columns(below[1:]):
        return False
    more_names = len(set(below[0]) - {""}) > len(set(row) - {""})
    return more_names and not any(map(is_value, below[0])) and _names_columns(below[0], below[1:])


def _gives_units(row: Row, below: Sequence[Row]) -> bool:
    value_columns = _value_columns(below)
    units = [cell for i, cell in enumerate(row) if i in value_columns and cell]
    if not units or any(map(is_value, row)):
        return False
    others = [cell for i, cell in enumerate(row) if i not in value_columns and cell not in "-"]
    words = sum(map(_is_word, units))
    bracketed = all(cell[0] in "[(" for cell in units)
    return bracketed or words >= 2 or (not others and (words > 0 or set(units) == {"-"}))


def _quote(row: Row) -> str:
    return repr(" ".join(cell for cell in row if cell)[:60])
