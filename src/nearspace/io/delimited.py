"""CSV and its relatives. Arrow splits the lines and converts the cells that are plainly numbers."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from nearspace._jit import Array, run_chunks, thread_count
from nearspace.io.layout import Row, Sheet, assemble, find_layout, glance
from nearspace.io.options import Contents, ReadOptions
from nearspace.io.separators import (
    SPACES,
    after_preamble,
    find_separator,
    first_lines,
    first_rows,
    is_punctuation,
    rows_in,
    spaces_to_tabs,
)
from nearspace.io.text import blocks_of, suffix_of
from nearspace.tables.numbers import NO_VALUE, is_code, read_number
from nearspace.tables.parsing import Spelling, shown_mark
from nearspace.tables.table import Column, DecimalMark

_SEPARATOR_OF_NAME = {"csv": ",", "tsv": "\t", "tab": "\t"}
_NO_SEPARATOR = "\x1f"  # a control character that texts do not hold
_LONGEST_QUOTE = 2_000_000  # characters, in a cell of several lines


def read_csv(path: Path, options: ReadOptions) -> Contents:
    named = _SEPARATOR_OF_NAME.get(suffix_of(path)) or _SEPARATOR_OF_NAME.get(options.format or "")
    return read_delimited(blocks_of(path, options.encoding), options, named)


def read_delimited(
    blocks: Iterator[str], options: ReadOptions, named: str | None = None
) -> Contents:
    """The table in a text. `named` is the separator that the name of its file stands for."""
    blocks = _ending_outside_quotes(blocks)
    first, comments = after_preamble(next(blocks))
    if not first.strip():
        raise ValueError("the file is empty")
    separator = options.separator or find_separator(first, named)
    separator = separator or _of_one_column(first, named, options.spelling.decimal)
    if separator == SPACES:
        first, blocks, separator = spaces_to_tabs(first), map(spaces_to_tabs, blocks), "\t"
    head, ends = first_rows(first, separator)
    layout = find_layout(head, options.header)
    if comments:
        layout = replace(layout, notes=(f"skipped {comments:,} lines of comments", *layout.notes))
    start = ends[layout.first_row - 1] if layout.first_row else 0
    body = itertools.chain([first[start:]], blocks)
    line = comments + first.count("\n", 0, start) + 1
    cells, lengths = _split(body, separator, len(layout.names), line)
    tops = glance(head[layout.first_row :])
    marks = [shown_mark(filter(None, map(read_number, top))) for top in tops]
    options = replace(options, spelling=_spelling(options.spelling, marks, separator))
    return assemble(_sheet(layout.names, cells, lengths, tops, marks, options), layout, options)


def _ending_outside_quotes(blocks: Iterator[str]) -> Iterator[str]:
    """The same text in blocks that do not end within a quoted cell of several lines."""
    text = next(blocks, "")
    for following in blocks:
        end, odd = len(text), '"' in text and text.count('"') % 2
        while odd and end > len(text) - _LONGEST_QUOTE:
            start = text.rfind("\n", 0, end - 1) + 1
            end, odd = start, (odd + text.count('"', start, end)) % 2
        end = len(text) if odd or not end else end
        yield text[:end]
        text = text[end:] + following
    yield text


def _of_one_column(text: str, named: str | None, decimal: DecimalMark | None) -> str:
    """The separator for lines that no mark splits. Numbers such as 1,5 are pairs if every line,
    or the header, has a comma."""
    lines = [line.strip() for line in first_lines(text) if not line.startswith("#")]
    run = list(itertools.takewhile(bool, reversed("\n".join(lines).strip().split("\n"))))
    later = run[: (len(run) + 1) // 2]
    if any("," in line for line in later) and all(map(read_number, later)):
        two_names = "," in run[-1] and ", " not in run[-1] and not read_number(run[-1])
        return "," if two_names or (decimal != "," and all("," in x for x in run)) else ";"
    rows = "\n".join(run)
    prose = ", " in rows and is_punctuation(",", rows) and "," not in run[-1]
    return _NO_SEPARATOR if prose else named or ","


def _split(blocks: Iterable[str], separator: str, width: int, line: int) -> tuple[list[Any], Array]:
    """The text of each column from this line on, and how many cells each row has."""
    from nearspace.io import arrow

    def split(text: str, line: int) -> tuple[Any, Array]:
        if (table := arrow.split(text, separator, width)) is not None:
            return table, np.full(len(table), width, np.int32)
        rows = [_trimmed(row, separator, width) for row, _ in rows_in(text, separator, width, line)]
        return arrow.table_of(rows, width), np.array(list(map(len, rows)), np.int32)

    with ThreadPoolExecutor(thread_count(None)) as pool:
        tasks = []
        for text in blocks:
            tasks.append(pool.submit(split, text, line))
            line += text.count("\n")
        tables, lengths = zip(*(task.result() for task in tasks), strict=True)
    return arrow.stacked(tables), np.concatenate(lengths)


def _trimmed(row: list[str], separator: str, width: int) -> list[str]:
    """A row without the empty cells that reach past the table. A comment is one cell."""
    if len(row) != width and row[0].startswith("#"):
        return [separator.join(row)]
    while len(row) > width and not row[-1].strip():
        row.pop()
    return row


def _spelling(given: Spelling, marks: Iterable[DecimalMark | None], separator: str) -> Spelling:
    """With the decimal mark that the columns show. Decimal commas need another separator."""
    shown = set(marks) - {None}
    usual = "." if separator == "," else given.usual_decimal
    return replace(given, usual_decimal=shown.pop() if len(shown) == 1 else usual)


def _sheet(
    names: Sequence[str],
    cells: list[Any],
    lengths: Array,
    tops: Sequence[Row],
    marks: Sequence[DecimalMark | None],
    options: ReadOptions,
) -> Sheet:
    """Columns that start with plain numbers are converted here, which is far faster than later."""
    from nearspace.io import arrow

    written = arrow.stored(dict(zip(names, cells, strict=True))) if options.keep_written else None
    columns: list[Any] = [None] * len(names)
    filled = np.empty((len(names), len(lengths)), bool)

    def convert(start: int, stop: int) -> None:
        for i in range(start, stop):
            values = None
            if i < len(tops) and _holds_numbers(tops[i]) and not options.keeps_as_text(names[i]):
                mark = options.spelling.decimal or marks[i] or options.spelling.usual_decimal
                values = arrow.as_numbers(cells[i], mark, any(tops[i]))
            if values is None:
                columns[i] = arrow.as_text(names[i], cells[i])
                filled[i] = ~columns[i].blank
            else:
                columns[i] = Column(names[i], "number", values)
                filled[i] = arrow.is_filled(cells[i], values)
            cells[i] = None

    long = len(lengths) > 10_000  # threads would only wait for one another on short columns
    run_chunks(convert, len(names), thread_count(None) if long else 1, label="Reading")
    return Sheet(columns, filled, lengths, written)


def _holds_numbers(top: Row) -> bool:
    stated = [cell for cell in top if cell.lower() not in NO_VALUE]
    return all(map(_is_plain, stated)) and (bool(stated) or not any(top))


def _is_plain(cell: str) -> bool:
    number = read_number(cell)
    return number is not None and not number.symbol and not is_code(cell)
