"""Telling a column that names its rows from one that describes them."""

import re

import numpy as np

from nearspace.tables.table import Column

_ID_WORDS = frozenset({"id", "uuid", "guid"})
_COUNTER_WORDS = frozenset({"index", "idx", "key", "no", "nr", "number", "row", "code", "name"})
_AXIS_WORDS = frozenset({"time", "step", "second", "minute", "hour", "day", "week", "month", "age"})
ROWS_TO_TELL = 10  # with fewer rows, any column may have no repeats by chance
_DISTINCT = 0.9  # of an id's values at least: a file may well repeat some rows
_CODE = re.compile(r"[^\s@]*\d[^\s@]*")


def words_of(name: str) -> list[str]:
    """The words of customerID, customer_id and Customer Id."""
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|#", name)]


def _is_called_id(column: Column) -> bool:
    words = words_of(column.name) or [""]
    return words[-1] in _ID_WORDS or words[0] in _ID_WORDS


def is_id(column: Column, first: bool) -> bool:
    """Whether a column is called an id, or is text that hardly repeats, or counts the rows."""
    if column.kind == "number":
        whole = np.array_equal(column.values, column.values.round(), equal_nan=True)
        return whole and (_is_called_id(column) or _is_counter(column, first))
    if column.kind != "text" or _is_called_id(column):
        return column.kind == "text"
    stated = len(column) - int(column.blank.sum())
    last_word = (words_of(column.name) or [""])[-1]
    numbered = first and len(column) > 1 and all(map(_CODE.fullmatch, column.labels[:ROWS_TO_TELL]))
    telling = len(column) >= ROWS_TO_TELL or numbered or last_word in _COUNTER_WORDS
    distinct = 2 * stated >= len(column) and _distinct(column) >= _DISTINCT * stated
    return telling and distinct and not column.doubt


def _is_counter(column: Column, first: bool) -> bool:
    values, words = column.values, words_of(column.name) or [""]
    if first and len(words) > 1 and words[-1] in _COUNTER_WORDS - {"index"}:  # "Order No"
        return len(np.unique(values)) >= _DISTINCT * len(values)
    unnamed = words in (["column"], ["unnamed"], ["#"]) or words[-1] in _COUNTER_WORDS
    counts_rows = values[0] in (0, 1) and bool(np.all(np.diff(values) == 1))
    is_axis = len(words[-1]) == 1 or words[-1].removesuffix("s") in _AXIS_WORDS
    return counts_rows and (unnamed or (first and len(values) >= ROWS_TO_TELL and not is_axis))


def is_wording(column: Column) -> bool:
    """Whether a column holds free text, such as names or addresses, and not codes or categories."""
    if column.kind != "text" or column.doubt or _is_called_id(column):
        return False
    glance = column.labels[:100]
    codes = sum(bool(_CODE.fullmatch(label)) for label in glance)
    stated = len(column) - int(column.blank.sum())
    return 2 * _distinct(column) > stated > 1 and 2 * codes < len(glance)


def _distinct(column: Column) -> int:
    return len(column.labels) - (column.blank_code >= 0)
