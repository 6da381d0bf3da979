"""Splitting lines into cells, and finding the separator at which to do it."""

import itertools
import re
from collections.abc import Iterator, Sequence

from nearspace.io.layout import HEAD_ROWS, Row, commonest, find_layout, value_columns
from nearspace.tables.dates import read_date
from nearspace.tables.numbers import is_code, read_number

MOST_COLUMNS = 100_000
SPACES = " "  # as a separator, any run of spaces and tabs

_MARKS = "\t,;|"
_SAMPLE = 100_000  # characters
_SHORT_PREAMBLE = 10  # lines, which are passed over as any title is
_COMMENT = re.compile(r"#(?:[#\s]|$)")
_SHORT_CELL = re.compile(r"(?<![^;\t\n|])[^;\t\n|,]{0,20},[^;\t\n|]{0,20}(?![^;\t\n|])")
_REST_OF_ROW = re.compile(r'([^"]*+"(?:[^"\n]|"[^"]*+")*+)\n')  # from within a quoted cell
_WORD = re.compile(r'"(?:[^"]|"")*+"(?!\S)|\S+')


def rows_in(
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


def spaces_to_tabs(text: str) -> str:
    lines = text[:-1].split("\n")
    return "\n".join([x if x[:1] == "#" else "\t".join(_words(x)) for x in lines]) + "\n"


def first_lines(text: str) -> list[str]:
    """Enough lines to judge a text by: fewer where they are long, and more to close a quote."""
    count = min(HEAD_ROWS, text.count("\n", 0, _SAMPLE) + 8)
    *lines, rest = text.split("\n", count)
    is_open = text.count('"', 0, len(text) - len(rest)) % 2
    closing = _REST_OF_ROW.match(rest, 0, _SAMPLE) if is_open else None
    return lines + closing[1].split("\n") if closing else lines


def first_rows(text: str, separator: str) -> tuple[list[Row], list[int]]:
    """The rows at the start of a text without their padding, and where each of them ends."""
    lines = first_lines(text)
    width = 1 + commonest(line.count(separator) for line in lines if separator in line)
    if (widest := 1 + max(line.count(separator) for line in lines)) > MOST_COLUMNS:
        raise ValueError(f"there are {widest:,} columns, over the limit of {MOST_COLUMNS:,}")
    rows = list(itertools.islice(rows_in(text, separator, width), len(lines)))
    return [list(map(str.strip, row)) for row, _ in rows], [end for _, end in rows]


def _stated(rows: Sequence[Row]) -> list[Row]:
    """The rows that are neither empty nor comments, unless # starts the values, as in #ff0000."""
    filled = [row for row in rows if any(row)]
    stated = [row for row in filled if not row[0].startswith("#")]
    return stated if len(stated) > 1 else [row for row in filled if not _COMMENT.match(row[0])]


def after_preamble(text: str) -> tuple[str, int]:
    """A text without a long run of comments at its start, but for the last, and their number."""
    end = count = 0
    while _COMMENT.match(text, end) and _COMMENT.match(text, following := text.find("\n", end) + 1):
        end, count = following, count + 1
    return (text[end:], count) if count > _SHORT_PREAMBLE else (text, 0)


def find_separator(text: str, named: str | None) -> str | None:
    """The mark that splits the most lines, the header among them, into equally many cells.

    Of marks that do equally well a tab wins, and then the one that the file's name stands for.
    There is None if the text has one column.
    """
    sample = "".join(line + "\n" for line in first_lines(text))
    # Numbers are seen as 0, or 1,5;2,5 would be split at its decimal commas.
    masked = _SHORT_CELL.sub(lambda c: "0" if read_number(c[0].strip()) else c[0], sample)
    scores = {}
    for mark in filter(masked.__contains__, _MARKS):
        rows = first_rows(masked, mark)[0]
        alike, width = _agreement(rows)
        punctuation = is_punctuation(mark, masked)
        if alike and not ((punctuation or mark != named) and _is_one_column(rows, punctuation)):
            continued = sum("".join(row).count("\n") for row in rows if len(row) == width)
            scores[mark] = (alike + continued, mark == "\t", mark == named, width)
    best = max(scores, key=scores.__getitem__, default=None)
    ragged_tabs = best == "\t" and not is_even(sample, best, 0.9)  # they may only be padding
    return SPACES if (best is None or ragged_tabs) and _is_aligned(sample, bool(named)) else best


def _agreement(rows: Sequence[Row]) -> tuple[int, int]:
    """How many rows have the usual number of cells, and that number, if a table is seen at all."""
    lengths = list(map(len, _stated(rows)))
    later = lengths[len(lengths) // 2 :]  # where no title misleads
    width = commonest(later)
    if width < 2 or 2 * sum(length > 1 for length in later) < len(later):
        return 0, 0
    return lengths.count(width), width


def is_punctuation(mark: str, text: str) -> bool:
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


def is_even(text: str, separator: str, share: float) -> bool:
    """Whether this share of the first rows at least has the same number of cells."""
    if separator == SPACES:
        text, separator = spaces_to_tabs("\n".join(first_lines(text)) + "\n"), "\t"
    rows = _stated(first_rows(text, separator)[0])
    alike, width = _agreement(rows)
    short_header = alike > 0 and len(rows[0]) == width - 1
    return alike > 0 and alike + short_header >= share * len(rows)
