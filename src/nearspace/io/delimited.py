"""CSV and its relatives: finding the separator, and splitting the lines at it.

Arrow splits the lines that are tidy, and converts the cells that are plainly numbers.
"""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from nearspace._jit import Array, run_chunks, thread_count
from nearspace.io.contents import Contents, ReadOptions
from nearspace.io.layout import (
    HEAD_ROWS,
    Row,
    Sheet,
    assemble,
    commonest,
    find_layout,
    glance,
    is_value,
    value_columns,
)
from nearspace.io.text import blocks_of, suffix_of
from nearspace.tables.dates import read_date
from nearspace.tables.numbers import NO_VALUE, is_code, read_number
from nearspace.tables.parsing import Spelling, shown_mark
from nearspace.tables.table import Column, DecimalMark

_MOST_COLUMNS = 100_000
SPACES = " "  # as a separator, any run of spaces and tabs

_SEPARATOR_OF_NAME = {"csv": ",", "tsv": "\t", "tab": "\t"}
_NO_SEPARATOR = "\x1f"  # a control character that texts do not hold
_LONGEST_QUOTE = 2_000_000  # characters, in a cell of several lines
_MARKS = "\t,;|"
_SAMPLE = 100_000  # characters
_SHORT_PREAMBLE = 10  # lines, which are passed over as any title is
_COMMENT = re.compile(r"#(?:[#\s]|$)")
_SHORT_CELL = re.compile(r"(?<![^;\t\n|])[^;\t\n|,]{0,20},[^;\t\n|]{0,20}(?![^;\t\n|])")
_REST_OF_ROW = re.compile(r'([^"]*+"(?:[^"\n]|"[^"]*+")*+)\n')  # from within a quoted cell
_WORD = re.compile(r'"(?:[^"]|"")*+"(?!\S)|\S+')


def read_csv(path: Path, options: ReadOptions) -> Contents:
    named = _SEPARATOR_OF_NAME.get(suffix_of(path)) or _SEPARATOR_OF_NAME.get(options.format or "")
    return read_delimited(blocks_of(path, options.encoding), options, named)


def read_delimited(
    blocks: Iterator[str], options: ReadOptions, named: str | None = None
) -> Contents:
    """The table in a text. `named` is the separator that the name of its file stands for."""
    blocks = _ending_outside_quotes(blocks)
    first, comments = _after_preamble(next(blocks))
    if not first.strip():
        raise ValueError("the file is empty")
    separator = options.separator or _find_separator(first, named)
    separator = separator or _of_one_column(first, named, options.spelling.decimal)
    if separator == SPACES:
        first, blocks, separator = _spaces_to_tabs(first), map(_spaces_to_tabs, blocks), "\t"
    head, ends = _first_rows(first, separator)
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


def holds_table(text: str, titles: bool, piped: bool) -> bool:
    """Whether the lines are numbers or have equally many cells, if need be below some `titles`."""
    text, _ = _after_preamble(text)
    lines = [line.strip() for line in first_lines(text) if line.strip() and line[0] != "#"]
    if not lines:
        return False
    later, separator = lines[len(lines) // 2 :], _find_separator(text, None)
    if separator is None:
        values = later if titles else lines[1:] or lines
        return all(is_value(line) and not is_code(line) for line in values)
    if not titles or separator == SPACES:
        return titles or _is_even(text, separator, 1)
    cells = [cell.strip() for line in later for cell in line.split(separator)[:100]]
    only_words = 2 * sum(map(is_value, cells)) < len(later)
    prose = not piped and _is_punctuation(separator, "\n".join(later))
    if only_words and (prose or len(lines) == 1):
        return False
    split = sum(separator in line for line in later)
    return 4 * split >= 3 * len(later) and _is_even(text, separator, 0.5)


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


def _split(blocks: Iterable[str], separator: str, width: int, line: int) -> tuple[list[Any], Array]:
    """The text of each column from this line on, and how many cells each row has."""
    from nearspace.io import arrow

    def split(text: str, line: int) -> tuple[Any, Array]:
        if (table := arrow.split(text, separator, width)) is not None:
            return table, np.full(len(table), width, np.int32)
        rows = [
            _trimmed(row, separator, width) for row, _ in _rows_in(text, separator, width, line)
        ]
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


def _rows_in(
    text: str, separator: str, width: int, first_line: int | None = None
) -> Iterator[tuple[list[str], int]]:
    """The cells of each row of some whole lines, and the position at which the row ends.

    Quotes are taken off a cell that they enclose. Anywhere else they are ordinary characters, as
    they are where they would swallow whole rows of a tab-separated table that is `width` wide.
    Given the number of the `first_line`, a quote left open in any other table is an error.
    """
    strict = separator != "\t"
    end = f"({re.escape(separator)}|\n)"
    quoted, plain = re.compile(f' *"((?:[^"]++|"")*+)" *?{end}'), re.compile(f"(.*?){end}")
    at = 0
    while at < len(text):
        line = text[at : text.index("\n", at)]
        if '"' not in line:
            at += len(line) + 1
            yield line.split(separator), at
            continue
        cells: list[str] = []
        while not cells or text[at - 1] != "\n":
            found = quoted.match(text, at)
            if found and not (separator == "\t" and _holds_rows(found[1], width)):
                cells.append(found[1].replace('""', '"'))
            elif found := plain.match(text, at):
                cells.append(found[1])
                if first_line and strict and _is_left_open(found[1]):
                    number = first_line + text.count("\n", 0, at)
                    raise ValueError(
                        f"line {number:,} has a quote that is not closed at the end of its cell"
                    )
            at = found.end() if found else len(text)
        yield cells, at


def _is_left_open(cell: str) -> bool:
    return cell.lstrip().startswith('"') and cell.count('"') % 2 == 1


def _holds_rows(cell: str, width: int) -> bool:
    """With one column any lines could be rows, so there the quotes decide, as in CSV."""
    return width > 1 and "\n" in cell and cell.count("\t") == (width - 1) * cell.count("\n")


def _words(line: str) -> list[str]:
    return _WORD.findall(line) if '"' in line else line.split()


def _spaces_to_tabs(text: str) -> str:
    lines = text[:-1].split("\n")
    return "\n".join([x if x[:1] == "#" else "\t".join(_words(x)) for x in lines]) + "\n"


def first_lines(text: str) -> list[str]:
    """Enough lines to judge a text by: fewer where they are long, and more to close a quote."""
    count = min(HEAD_ROWS, text.count("\n", 0, _SAMPLE) + 8)
    *lines, rest = text.split("\n", count)
    is_open = text.count('"', 0, len(text) - len(rest)) % 2
    closing = _REST_OF_ROW.match(rest, 0, _SAMPLE) if is_open else None
    return lines + closing[1].split("\n") if closing else lines


def _first_rows(text: str, separator: str) -> tuple[list[Row], list[int]]:
    """The rows at the start of a text without their padding, and where each of them ends."""
    lines = first_lines(text)
    width = 1 + commonest(line.count(separator) for line in lines if separator in line)
    if (widest := 1 + max(line.count(separator) for line in lines)) > _MOST_COLUMNS:
        raise ValueError(f"there are {widest:,} columns, over the limit of {_MOST_COLUMNS:,}")
    rows = list(itertools.islice(_rows_in(text, separator, width), len(lines)))
    return [list(map(str.strip, row)) for row, _ in rows], [end for _, end in rows]


def _stated(rows: Sequence[Row]) -> list[Row]:
    """The rows that are neither empty nor comments, unless # starts the values, as in #ff0000."""
    filled = [row for row in rows if any(row)]
    stated = [row for row in filled if not row[0].startswith("#")]
    return stated if len(stated) > 1 else [row for row in filled if not _COMMENT.match(row[0])]


def _after_preamble(text: str) -> tuple[str, int]:
    """A text without a long run of comments at its start, but for the last, and their number."""
    end = count = 0
    while _COMMENT.match(text, end) and _COMMENT.match(text, following := text.find("\n", end) + 1):
        end, count = following, count + 1
    return (text[end:], count) if count > _SHORT_PREAMBLE else (text, 0)


def _find_separator(text: str, named: str | None) -> str | None:
    """The mark that splits the most lines, the header among them, into equally many cells.

    Of marks that do equally well a tab wins, and then the one that the file's name stands for.
    There is None if the text has one column.
    """
    sample = "".join(line + "\n" for line in first_lines(text))
    # Numbers are seen as 0, or 1,5;2,5 would be split at its decimal commas.
    masked = _SHORT_CELL.sub(lambda c: "0" if read_number(c[0].strip()) else c[0], sample)
    scores = {}
    for mark in filter(masked.__contains__, _MARKS):
        rows = _first_rows(masked, mark)[0]
        alike, width = _agreement(rows)
        punctuation = _is_punctuation(mark, masked)
        if alike and not ((punctuation or mark != named) and _is_one_column(rows, punctuation)):
            continued = sum("".join(row).count("\n") for row in rows if len(row) == width)
            scores[mark] = (alike + continued, mark == "\t", mark == named, width)
    best = max(scores, key=scores.__getitem__, default=None)
    ragged_tabs = best == "\t" and not _is_even(sample, best, 0.9)  # they may only be padding
    return SPACES if (best is None or ragged_tabs) and _is_aligned(sample, bool(named)) else best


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
    prose = ", " in rows and _is_punctuation(",", rows) and "," not in run[-1]
    return _NO_SEPARATOR if prose else named or ","


def _agreement(rows: Sequence[Row]) -> tuple[int, int]:
    """How many rows have the usual number of cells, and that number, if a table is seen at all."""
    lengths = list(map(len, _stated(rows)))
    later = lengths[len(lengths) // 2 :]  # where no title misleads
    width = commonest(later)
    if width < 2 or 2 * sum(length > 1 for length in later) < len(later):
        return 0, 0
    return lengths.count(width), width


def _is_punctuation(mark: str, text: str) -> bool:
    """Whether a space follows this mark wherever it occurs, as in "Smith, John"."""
    return mark != "\t" and text.count(mark) == text.count(f"{mark} ")


def _is_one_column(rows: Sequence[Row], punctuation: bool) -> bool:
    """Whether a first line that stays whole is the only header, and not a title above a table."""
    set_apart = len(rows) > 1 and any(rows[0]) and not any(rows[1])
    rows = _stated(rows)
    if len(rows[0]) > 1 or set_apart:
        return False
    values, header = value_columns(rows[1:]), find_layout(rows, None).header
    if punctuation:
        return not values or (not header and len(values) < len(rows[-1]))
    return not values and not header


def _is_aligned(sample: str, named: bool) -> bool:
    """Whether spaces split the lines into numbers, or into equally many cells that mostly are."""
    rows = _stated(list(map(_words, sample.split("\n"))))
    later = rows[len(rows) // 2 :][:20]
    lengths = list(map(len, later))
    if commonest(lengths) < 2 or (named and len(rows[0]) == 1) or read_date(" ".join(later[0])):
        return False
    cells = [cell for row in later for cell in row[:100]]
    numbers = [
        cell for cell in cells if read_number(cell) and not is_code(cell) and cell[-1] != ","
    ]
    share = len(numbers) / len(cells)
    return share >= 0.9 or (share > 0.5 and len(set(lengths)) == 1)


def _is_even(text: str, separator: str, share: float) -> bool:
    """Whether this share of the first rows at least has the same number of cells."""
    if separator == SPACES:
        text, separator = _spaces_to_tabs("\n".join(first_lines(text)) + "\n"), "\t"
    rows = _stated(_first_rows(text, separator)[0])
    alike, width = _agreement(rows)
    short_header = alike > 0 and len(rows[0]) == width - 1
    return alike > 0 and alike + short_header >= share * len(rows)
