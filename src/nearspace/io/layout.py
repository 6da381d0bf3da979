"""Finding the table among the cells of delimited text or a spreadsheet.

Titles, the header and units come before its rows, and remarks and totals after them.
"""

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from nearspace._jit import Array
from nearspace.io.contents import Contents, ReadOptions, Written, part_of
from nearspace.tables.dates import read_date, read_time
from nearspace.tables.numbers import NO_VALUE, read_number
from nearspace.tables.parsing import typed
from nearspace.tables.table import Column, distinct_names
from nearspace.text import counted

Row = Sequence[str]

HEAD_ROWS = 200  # how many rows the layout is judged from
_JUDGED_COLUMNS = 300
_MOST_TITLE_ROWS = 50
_MOST_FOOTER_ROWS = 10
_STORED_INDEX = "Unnamed: 0"  # what pandas calls a first column that has no name
_SERIAL = re.compile(r"\d{3,}")  # cells that differ only in this are of one kind
_TOTAL = re.compile(r"(grand |sub)?(totals?|sum|summe|gesamt|totale|totaal):?", re.IGNORECASE)


@dataclass(frozen=True)
class Layout:
    """Where the values start, the header above them if there is one, and each column's name."""

    first_row: int
    header: Row | None
    names: list[str]
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Sheet:
    """The cells below the header."""

    columns: Sequence[Column]
    filled: Array  # for each column, which of its cells are not empty
    lengths: Array  # how many cells each row was written with
    written: Written | None


def find_layout(head: Sequence[Row], header: bool | None) -> Layout:
    """The layout of a sheet, from its first rows. `header` says whether it has one, if known."""
    positions = [position for position, row in enumerate(head) if any(row)]
    rows = [head[position] for position in positions]
    if not rows:
        raise ValueError("the file is empty")
    top, has_header = _top_of_table(rows, positions, header)
    notes = [f"skipped {counted(top, 'line')} above the table: {_quote(rows[0])}"] if top else []
    if not has_header:
        names = distinct_names([""] * commonest(map(len, rows[top:])))
        return Layout(positions[top], None, names, tuple(notes))
    if header is None and not value_columns(rows[top + 1 :]):
        notes.append(f"took {_quote(rows[top])} as the header (--no-header if it is a row)")
    titles = _with_index_named(rows[top], rows[top + 1 :])
    if top + 2 < len(rows) and _gives_units(rows[top + 1], rows[top + 2 :]):
        top += 1
        notes.append(f"skipped a line of units below the header: {_quote(rows[top])}")
    last_named = max((i for i, title in enumerate(titles) if title), default=0)
    width = max(commonest(map(len, rows[top + 1 :] or [titles])), last_named + 1)
    names = distinct_names([*titles, *[""] * width][:width])
    return Layout(positions[top] + 1, titles, names, tuple(notes))


def _with_index_named(row: Row, below: Sequence[Row]) -> Row:
    """A header, with a name for the first column in use if it has none."""
    titles = [""] * _omits_index(row, below) + [
        row[0].removeprefix("#").strip() or row[0],
        *row[1:],
    ]
    for i, title in enumerate(titles):
        if title or any(any(other[i : i + 1]) for other in below):
            titles[i] = title or _STORED_INDEX
            break
    return titles


def _omits_index(row: Row, below: Sequence[Row]) -> bool:
    """Whether a header is one cell short, as R writes it above rows that start with their names."""
    if not below or not all(row) or any(len(other) != len(row) + 1 for other in below):
        return False
    names = [other[0] for other in below]
    counts = names == [str(i + 1) for i in range(len(names))]
    named = len(set(names)) == len(names) and (counts or len(row) > 1)
    return named and any(other[-1] for other in below)


def is_value(cell: str) -> bool:
    """Whether a cell is a number, a date or a time, as opposed to a word."""
    return any(reader(cell) is not None for reader in (read_number, read_date, read_time))


def glance(rows: Sequence[Row]) -> list[Row]:
    """The top of each column: enough to tell what it holds, and less of it where there are many."""
    count = min(30, 5 + 3000 // max([1, *map(len, rows)]))
    return list(itertools.zip_longest(*rows[:count], fillvalue=""))


def _top_of_table(
    rows: Sequence[Row], positions: Sequence[int], header: bool | None
) -> tuple[int, bool]:
    width = _width(rows)
    wide = [i for i, row in enumerate(rows[:_MOST_TITLE_ROWS]) if _spans(row, width)] or [0]
    top = wide[0]
    if header is not False:
        above, below = rows[top - 1] if top else (), rows[top:]
        adjoins = top > 0 and positions[top - 1] + 1 == positions[top]
        omits = adjoins and _omits_index(above, below) and _names_columns(["", *above], below)
        if omits and not (value_columns(below[1:]) and _names_columns(below[0], below[1:])):
            return top - 1, True
        if (fullest := _fullest_header(rows, positions, wide)) is not None:
            return fullest, True
        if 2 * _filled(above) >= max(width, 3) and _names_columns(above, below):
            return top - 1, True  # a header that leaves columns unnamed
    if header:
        return top, True
    while top and len(rows[top - 1]) >= width and any(map(is_value, rows[top - 1])):
        top -= 1  # not a title, but a row with many blanks
    return top, False


def _fullest_header(
    rows: Sequence[Row], positions: Sequence[int], wide: Sequence[int]
) -> int | None:
    """Of the wide rows above the first row of values, the one that names the most columns.

    Where there are only words, a row can be the header if it is the first or follows a gap.
    """
    places = value_columns(rows[min(max(wide[0] + 1, len(rows) // 2), _MOST_TITLE_ROWS) :])
    scores = {}
    for i in wide if places else wide[:5]:
        row, after_gap = rows[i], i > 0 and positions[i] > positions[i - 1] + 1
        if (places or after_gap or i == wide[0]) and _names_columns(row, rows[i + 1 :]):
            names = {cell for cell in row if cell and not is_value(cell)}
            count = _filled(row) if _numbers_columns(row, rows[i + 1 :]) else len(names)
            scores[i] = (count + (not row[0]), after_gap and bool(places), -i)
        stated = [row[j] for j in places if j < len(row) and row[j].lower() not in NO_VALUE]
        if 2 * sum(map(is_value, stated)) > len(stated) and 2 * len(stated) > len(places):
            break
    return max(scores, key=scores.__getitem__, default=None)


def _filled(row: Row) -> int:
    return sum(map(bool, row))


def commonest(counts: Iterable[int]) -> int:
    """The largest of those that occur most, or 0."""
    tally = Counter(counts)
    return max(tally, key=lambda count: (tally[count], count), default=0)


def _width(rows: Sequence[Row]) -> int:
    """The number of columns in use, judged from rows of the commonest length."""
    usual = commonest(map(len, rows))
    columns = zip(*(row for row in rows if len(row) == usual), strict=True)
    return sum(map(any, columns))


def _spans(row: Row, width: int) -> bool:
    """Whether a row reaches across the table, as a title does not."""
    unnamed_index = not row[0] and _filled(row) == width - 1
    return len(row) >= width and (2 * _filled(row) > width or unnamed_index)


def value_columns(rows: Sequence[Row]) -> list[int]:
    """Those of the first columns that mostly hold numbers, dates or times."""
    tops = glance([row[:_JUDGED_COLUMNS] for row in rows[:30]])
    stated = [[cell for cell in column if cell.lower() not in NO_VALUE] for column in tops]
    return [i for i, cells in enumerate(stated) if 2 * sum(map(is_value, cells)) > len(cells)]


def _is_word(cell: str) -> bool:
    return cell.lower() not in NO_VALUE and not is_value(cell)


def _names_columns(row: Row, below: Sequence[Row]) -> bool:
    if _heads_row_names(row, below):
        return True
    above_values = [row[i] for i in value_columns(below) if i < len(row)]
    if not above_values:
        return not _recurs(row, below) and not any(map(is_value, row))
    words = sum(map(_is_word, above_values))
    return 2 * words >= len(above_values) or _numbers_columns(row, below)


def _recurs(row: Row, below: Sequence[Row]) -> bool:
    """Whether a word of this row comes again in its column, as no name or unit does."""
    words = {i: _SERIAL.sub("0", cell) for i, cell in enumerate(row[:_JUDGED_COLUMNS]) if cell}
    return any(
        _SERIAL.sub("0", other[i]) == word
        for other in below
        for i, word in words.items()
        if i < len(other)
    )


def _heads_row_names(row: Row, below: Sequence[Row]) -> bool:
    """Whether a row lacks only its first cell, above distinct names or whole numbers."""
    if row[0] or len(row) < 2 or not all(row[1:]):
        return False
    names = [other[0] for other in below]
    distinct = len(set(names) - {""}) == len(names) > 1
    counted_off = names[:3] in (["0", "1", "2"], ["1", "2", "3"])
    words = not any(map(is_value, row)) or not any(map(is_value, names))
    return distinct and (counted_off or words)


def _numbers_columns(row: Row, below: Sequence[Row]) -> bool:
    """Whether a row names columns by position or by year: `0,1,2` or `country,2019,2020`."""
    numbers = [cell for cell in row if is_value(cell)]
    if not numbers or not all(cell.isascii() and cell.isdigit() for cell in numbers):
        return False
    if len(numbers) == 1 and not _unlike_categories(row, below):
        return False
    steps = {int(b) - int(a) for a, b in itertools.pairwise(numbers)}
    following = [cell for other in below[:30] for cell in other[-len(numbers) :]]
    if steps == {1} and numbers[0] == "0":
        return not row[0] or not all(cell.lstrip("-").isdigit() for cell in following)
    years = [cell.isdigit() and 1900 <= float(cell) <= 2100 for cell in (*numbers, *following)]
    return (
        min(steps, default=1) > 0 and all(years[: len(numbers)]) and 2 * sum(years) < len(years) + 2
    )


def _unlike_categories(row: Row, below: Sequence[Row]) -> bool:
    """Whether no word of a row comes again, although some column below repeats a few words."""
    repeating = any(4 * len(set(top)) <= len(top) and _is_word(top[0]) for top in glance(below))
    return repeating and not _recurs([cell * _is_word(cell) for cell in row], below)


def _gives_units(row: Row, below: Sequence[Row]) -> bool:
    row, places = row[:_JUDGED_COLUMNS], value_columns(below)
    units = [cell for i, cell in enumerate(row) if i in places and cell]
    if not units or any(map(is_value, row)) or _recurs(row, below):
        return False
    if any(cell[0].isdigit() and "/" not in cell for cell in units):  # a stray value, as 5+ is
        return False
    others = [cell for i, cell in enumerate(row) if i not in places and cell not in "-"]
    words = set(filter(_is_word, units))
    bracketed = all(cell[0] in "[(" for cell in units)
    known = sum(read_number(f"1 {cell}") is not None for cell in units)
    if others:
        return bracketed or len(words) > 1 or known > 1
    return bracketed or len(words) > 1 or known > 0 or set(units) == {"-"}


def _quote(row: Row) -> str:
    return repr(" ".join(cell for cell in row if cell)[:60])


def assemble(sheet: Sheet, layout: Layout, options: ReadOptions) -> Contents:
    """The typed table in these cells, or its coordinates if it is only numbers with no header."""
    rows, notes = _data_rows(sheet.columns, sheet.filled, sheet.lengths)
    if len(rows) == 0:
        raise ValueError("the file has a header but no rows (--no-header if it is a row)")
    filled = sheet.filled if len(rows) == len(sheet.lengths) else sheet.filled[:, rows]
    _check_lengths(filled, sheet.lengths[rows], layout)
    header = layout.header or ()
    kept = [
        column if len(rows) == len(column) else column.take(rows)
        for i, column in enumerate(sheet.columns)
        if filled[i].any() or (i < len(header) and header[i])
    ]
    if _ends_in_totals(kept, options):
        kept = [column.take(slice(-1)) for column in kept]
        notes.append("skipped the row of totals below the table")
    table = replace(typed(kept, options.spelling, options.text), has_header=bool(layout.header))
    if not table.has_header and not table.is_matrix:
        notes.append("found no header, so the columns are column1, column2, ... (or give --header)")
    sources = [column.name for column in kept]
    names = distinct_names([""] * len(kept)) if table.is_matrix else sources
    return Contents(
        np.asarray(table) if table.is_matrix else table,
        notes=(*layout.notes, *notes),
        written=part_of(sheet.written, dict(zip(names, sources, strict=True)), rows),
    )


def _first_cell(columns: Sequence[Column], row: int) -> str:
    cells = (column.take([row]).as_text().labels[0] for column in columns)
    return next((cell for cell in cells if cell), "")


def _data_rows(columns: Sequence[Column], filled: Array, lengths: Array) -> tuple[Array, list[str]]:
    """The rows that are neither empty, nor comments, nor remarks below the table."""
    cells = filled.sum(axis=0)
    keep = cells > 0
    if not keep.any():
        return np.flatnonzero(keep), []
    short = keep & (lengths < np.bincount(lengths[keep]).argmax())
    remarks = [i for i in np.flatnonzero(short).tolist() if _first_cell(columns, i).startswith("#")]
    keep[remarks] = False
    for row in np.flatnonzero(keep)[:0:-1][:_MOST_FOOTER_ROWS].tolist():
        last_wide = np.flatnonzero(cells[:row] > 1)[-1:]
        set_apart = len(last_wide) > 0 and not cells[last_wide[0] : row].all()
        if cells[row] > 1 or not (short[row] or set_apart) or is_value(_first_cell(columns, row)):
            break
        keep[row] = False
        remarks.append(row)
    if not remarks:
        return np.flatnonzero(keep), []
    example = _first_cell(columns, min(remarks))[:60]
    return np.flatnonzero(keep), [f"skipped {counted(len(remarks), 'remark')}: {example!r}"]


def _check_lengths(filled: Array, lengths: Array, layout: Layout) -> None:
    """Refuse rows with too few or too many cells, whose values would be in the wrong columns."""
    most = len(layout.header) if layout.header else int(np.bincount(lengths).argmax())
    named = [i for i, name in enumerate(layout.header or ()) if name]
    least = 1 + max([*named, *np.flatnonzero(filled[:most].any(axis=1)).tolist()], default=0)
    uneven = (lengths < least) | (lengths > len(filled)) | filled[most:].any(axis=0)
    if uneven.any():
        row = int(uneven.argmax())
        raise ValueError(
            f"row {row} has {counted(int(lengths[row]), 'cell')} where "
            f"{'the header has' if layout.header else 'most rows have'} {most}; "
            "check its separators and quotes, or give --separator or --format lines"
        )


def _ends_in_totals(columns: Sequence[Column], options: ReadOptions) -> bool:
    """Whether the last row calls itself a total, and some cell of it is indeed one."""
    if len(columns[0]) < 3 or not _TOTAL.fullmatch(_first_cell(columns, -1)):
        return False
    above = typed([column.take(slice(-1)) for column in columns], options.spelling)
    for column, values in zip(columns, above.columns, strict=True):
        reading = read_number(_first_cell([column], -1))
        if reading is not None and values.kind == "number":
            total = np.nansum(values.values)
            if any(v is not None and np.isclose(v, total, rtol=1e-3) for v in reading[:2]):
                return True
    return False
