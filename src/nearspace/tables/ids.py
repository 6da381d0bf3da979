"""Telling the columns that name rows from those that describe them, and which rows are copies."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from nearspace._jit import Array
from nearspace.points import Dense
from nearspace.points.copies import first_copies
from nearspace.tables.table import Column, Table

ROWS_TO_TELL = 10  # with fewer rows, any column may have no repeats by chance

_ROWS_TO_TELL_CATEGORIES = 100  # in fewer rows, real categories may seldom repeat
_MOST_RARE_CATEGORIES = 50  # more than this, seldom repeated, are names even in fewer rows
_DISTINCT = 0.9  # of an id's values at least: a file may well repeat some rows
_GLANCE = 100  # distinct values that show what a column of text is like
_PROSE_WORDS = 4  # text this long is a title or a sentence, even where it repeats
_ID_WORDS = frozenset({"id", "uuid", "guid"})
_ENDS_IN_ID = re.compile(
    r"(?!(?:.*(?:aid|acid|[^e]oid|brid|valid)|bid|grid|kid|lid|mid|covid|fluid|humid|lipid|liquid"
    r"|rapid|resid|solid|vivid)$).+id"
)
_STORED_INDEX = re.compile(r"unnamed: ?0(\.\d+)?|__index_level_\d+__|row[._ ]?names|\.\.\.1")
_SERIAL_WORDS = frozenset({"key", "no", "nr", "number"})
_COUNTER_WORDS = _SERIAL_WORDS | {"index", "idx", "row", "code", "name", "column", "unnamed", "#"}
_AXIS_WORDS = frozenset({"time", "step", "second", "minute", "hour", "day", "week", "month", "age"})
_TEXT_WORDS = frozenset(
    {"name", "title", "text", "description", "address", "email", "url", "comment", "company"}
)
_CALLED_A_NUMBER = re.compile(r".*(?:num|numeric|number|code)|no|nr")
_CHANCE_REPEATS = 5  # where so many are expected, none occurs in under 1% of tables: exp(-5)
_CODE = re.compile(r"(?!.*://)[^\s@]*\d[^\s@]*")


def words_of(name: str) -> list[str]:
    """The words of customerID, customer_id and Customer Id, or one empty word."""
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|#", name)] or [""]


def is_called_id(column: Column) -> bool:
    """Whether its name says so, as with `id`, `Order ID` or `pidnum`, and its values allow it."""
    words = words_of(column.name)
    last = re.sub("(?<=id)(?:num|number|no|nr)$", "", words[-1])
    called = {words[0], last} & _ID_WORDS or _ENDS_IN_ID.fullmatch(last)
    return bool(called) and (column.kind == "text" or is_whole(column))


def is_stored_index(table: Table, column: Column) -> bool:
    """Whether a column is the index that pandas or R saved beside a frame's own columns."""
    name = column.name.lower()
    if name in ("index", "level_0"):  # what `reset_index` calls it
        return is_whole(column) and hardly_repeats(column)
    return column.name in table.index or bool(_STORED_INDEX.fullmatch(name))


def numbers_rows(column: Column, first: bool) -> bool:
    """Whether a column counts the rows, or is a key or a first one such as "Order No"."""
    values, words = column.values, words_of(column.name)
    serial = words[-1] in _SERIAL_WORDS and (first or words[-1] == "key")
    if serial and len(words) > 1 and is_whole(column):
        return hardly_repeats(column)
    if column.kind != "number" or values[0] not in (0, 1) or np.any(np.diff(values) != 1):
        return False
    is_axis = len(words[-1]) == 1 or words[-1].removesuffix("s") in _AXIS_WORDS
    return words[-1] in _COUNTER_WORDS or (first and len(values) >= ROWS_TO_TELL and not is_axis)


def is_assigned(column: Column, table: Table) -> bool:
    """Whether numbers such as `iso_num` were given out, one to each value of a column of text.

    Measurements that lie so close together would coincide now and then, as birthdays do. Numbers
    with few gaps may be an order, such as that of episodes.
    """
    if not (_CALLED_A_NUMBER.fullmatch(words_of(column.name)[-1]) and is_whole(column)):
        return False
    stated = np.flatnonzero(np.isfinite(column.values))
    if len(values := np.unique(column.values[stated])) < ROWS_TO_TELL:
        return False
    span = 2 * np.ptp(np.percentile(values, [25, 75]))  # that of an even spread
    if not 2 * len(values) <= span <= len(values) ** 2 / (2 * _CHANCE_REPEATS):
        return False
    texts = (text.take(stated) for text in table.columns if text.kind == "text")
    return any(
        _DISTINCT * len(values) <= len(np.unique(text.values))
        and different_rows([text, column.take(stated)]) == len(values)
        for text in texts
    )


def counters_in(sample: Table, rows: Array) -> Iterator[str]:
    """The columns that count the rows of a table, judged from these of its rows."""
    for place, column in enumerate(() if sample.is_matrix else sample.columns):
        if column.kind == "number" and len(starts := np.unique(column.values - rows)) == 1:
            closed_up = replace(column, values=starts[0] + np.arange(len(rows)))
            if numbers_rows(closed_up, place == 0) and len(sample.columns) > 1:
                yield column.name


def is_id(column: Column, first: bool) -> bool:
    """Whether a column could name the rows: by its own name, or since it hardly repeats."""
    return is_called_id(column) or numbers_rows(column, first) or is_distinct_text(column, first)


def is_distinct_text(column: Column, first: bool) -> bool:
    """Whether a column is text that hardly repeats, and too surely so to be categories."""
    if column.kind != "text" or column.doubt or column.order or not hardly_repeats(column):
        return False
    if stated_count(column) >= ROWS_TO_TELL or is_title(column):
        return True
    codes = first and len(column) > 1 and all(map(_CODE.fullmatch, column.labels))
    return codes or words_of(column.name)[-1] in _COUNTER_WORDS


def names_rows(column: Column, first: bool, placed: bool) -> bool:
    """Whether text repeats too little to be categories, which would set nearly all rows apart."""
    if column.kind != "text":
        return False
    many = len(column) >= _ROWS_TO_TELL_CATEGORIES or distinct_count(column) > _MOST_RARE_CATEGORIES
    seldom = many and not mostly_repeats(column)
    names_places = placed and first and distinct_count(column) == len(column)
    return is_distinct_text(column, first) or names_places or (seldom and is_wording(column))


def is_wording(column: Column) -> bool:
    """Whether a column holds free text, such as names or addresses, and not codes or categories."""
    if column.kind != "text" or column.doubt or column.order or is_called_id(column):
        return False
    glance, distinct, stated = column.labels[:_GLANCE], distinct_count(column), stated_count(column)
    if 2 * sum(bool(_CODE.fullmatch(label)) for label in glance) >= len(glance):
        return False
    prose = distinct > max(_GLANCE, stated / 10) and _words_each(column) >= _PROSE_WORDS
    return prose or 2 * distinct > stated > 1


def is_title(column: Column) -> bool:
    """Whether free text is called a name or the like, or has several words in most cells."""
    called = words_of(column.name)[-1] in _TEXT_WORDS
    several = _words_each(column) > 1.5 and (len(column) >= ROWS_TO_TELL or hardly_repeats(column))
    return is_wording(column) and (called or several)


def is_letter_code(column: Column) -> bool:
    """Whether text is like USD or JFK: short, all of one length, and hardly repeated."""
    lengths = {len(label) for label in column.labels[:_GLANCE] if label}
    short = len(lengths) == 1 and max(lengths) <= 4
    return short and stated_count(column) >= ROWS_TO_TELL and hardly_repeats(column)


def _words_each(column: Column) -> float:
    glance = [label for label in column.labels[:_GLANCE] if label]
    return sum(len(re.split(r"[\s@/]+", label)) for label in glance) / max(len(glance), 1)


def is_whole(column: Column) -> bool:
    values = column.values
    return column.kind == "number" and np.array_equal(values, values.round(), equal_nan=True)


def is_constant(column: Column) -> bool:
    return bool(np.all(column.values == column.values[0]))


def hardly_repeats(column: Column) -> bool:
    return distinct_count(column) >= _DISTINCT * stated_count(column)


def mostly_repeats(column: Column) -> bool:
    return 2 * distinct_count(column) <= stated_count(column)


def stated_count(column: Column) -> int:
    return len(column) - int(column.blank.sum())


def distinct_count(column: Column) -> int:
    """The different values, not counting the blank."""
    if column.kind == "text":
        return len(column.labels) - (column.blank_code >= 0)
    return len(np.unique(column.values[~column.blank]))


def own_ids(table: Table, id: str | None = None) -> list[str]:
    """The columns that only number or label the rows, and so are no evidence that two differ.

    A table has one id of its own. Any other, and one that different rows share, refers to
    something else, as `movie_id` does in a table of ratings.
    """
    if table.is_matrix or not len(table):
        return [table.column(id).name] if id else []
    counters = [
        column.name
        for place, column in enumerate(table.columns)
        if numbers_rows(column, place == 0) or (is_stored_index(table, column) and is_whole(column))
    ]
    called = [column for column in table.columns if is_called_id(column)]
    bare = [column for column in called if column.name.strip("_").lower() in _ID_WORDS]
    own = [c.name for c in bare or ([] if id else called[:1]) if _tells_rows_apart(c, table)]
    return [*dict.fromkeys([*([table.column(id).name] if id else []), *own, *counters])]


def _tells_rows_apart(column: Column, table: Table) -> bool:
    return hardly_repeats(column) or (
        distinct_count(column) >= _DISTINCT * different_rows(table.columns)
    )


def rows_are_alike(table: Table) -> bool:
    """Whether there is only one row, or copies of it with other ids."""
    own = own_ids(table)
    return all(is_constant(c) or c.blank.all() for c in table.columns if c.name not in own)


def first_exact_rows(table: Table, id: str | None = None) -> Array:
    """For each row, the first whose cells all equal its own, ids aside.

    A blank matches nothing: where a row lacks the name that most have, only its id can tell which
    it is, and a row that is all blank has no copy.
    """
    ids, rows = own_ids(table, id), np.arange(len(table))
    columns = [column for column in table.columns if column.name not in ids] or table.columns
    first = np.where(blank_rows(columns), rows, first_equal_rows(columns))
    names = [c for c in columns if is_title(c) and 2 * stated_count(c) > len(c)]
    if names and len(nameless := np.flatnonzero(blank_rows(names) & ~blank_rows(columns))):
        first[nameless] = nameless[first_equal_rows(table.take(nameless).columns)]
    return first


def blank_rows(columns: Iterable[Column]) -> Array:
    """Which rows have no value in any of these columns."""
    return np.asarray(np.logical_and.reduce([column.blank for column in columns]))


def first_equal_rows(columns: Sequence[Column]) -> Array:
    values = np.column_stack([column.values for column in columns]).astype(float) + 0.0  # no -0.0
    return first_copies(Dense(np.nan_to_num(values, copy=False, nan=np.inf)))


def different_rows(columns: Sequence[Column]) -> int:
    first = first_equal_rows(columns)
    return int(np.count_nonzero(first == np.arange(len(first))))
