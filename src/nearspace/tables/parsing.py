"""Deciding whether a column of text holds numbers, dates, times or lists of numbers.

Each distinct value is read once. Where the column allows two readings, nothing is guessed:
it stays text and carries a doubt, which names the row and the option that settles it.
"""

import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from nearspace.stored import stored
from nearspace.tables.dates import Moment, read_date, read_time
from nearspace.tables.numbers import NO_VALUE, Reading, is_code, read_number
from nearspace.tables.table import Column, DateOrder, DecimalMark, Kind, Table, folded, relabeled

T = TypeVar("T")

_GLANCE = 50  # distinct values to try before reading them all
_FEW_LEVELS = 10
FLAGS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
_LIST = re.compile(r"\[[^][]*\]|\{[^{}]*\}|\([^()]*\)")
_LIST_MARKS = str.maketrans("[]{}(),;\n", " " * 9)


@stored("tables.Spelling")
@dataclass(frozen=True)
class Spelling:
    """How a table writes its values. What is left unset is worked out from the values."""

    decimal: DecimalMark | None = None
    dates: DateOrder | None = None
    missing: tuple[str | float, ...] = ()
    usual_decimal: DecimalMark | None = None  # for a table that gives no evidence of its own
    usual_dates: DateOrder | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"decimal must be '.' or ',', not {self.decimal!r}")
        if self.dates not in (None, "day-first", "month-first"):
            raise ValueError(f"dates must be 'day-first' or 'month-first', not {self.dates!r}")


def typed(columns: Sequence[Column], spelling: Spelling, text: Iterable[str] = ()) -> Table:
    """The columns, with text read as numbers, dates or times wherever it is that.

    One column that shows the decimal mark or the order of dates settles it for the others.
    The columns named in `text` stay as they are written.
    """
    columns = [without_codes(column, spelling.missing) for column in columns]
    kept = set(map(folded, text))
    free = {c for c in columns if c.kind == "text" and folded(c.name) not in kept}
    numbers = {c: found for c in free if (found := _numbers_in(c))}
    dates = {c: days for c in free if c not in numbers and (days := _read(c, read_date))}
    marks = {column: shown_mark(found.values()) for column, found in numbers.items()}
    orders = {column: _shown_order(found) for column, found in dates.items()}
    mark = _agreed(marks.values()) or spelling.usual_decimal
    order = _agreed(orders.values()) or spelling.usual_dates

    def read(column: Column) -> Column:
        if column not in free:
            return column
        if column in numbers:
            return _as_numbers(column, numbers[column], spelling.decimal or marks[column] or mark)
        times = _read(column, read_time)
        if len(times) > len(dates.get(column, ())):
            return _filled(column, "time", times)
        if column in dates:
            return _as_dates(column, dates[column], spelling.dates or orders[column] or order)
        return as_vectors(column)

    done = tuple(without_codes(read(column), spelling.missing) for column in columns)
    return Table(done, decimal=spelling.decimal or mark, dates=spelling.dates or order)


def settled(table: Table, spelling: Spelling, text: Iterable[str] = ()) -> Table:
    """A typed table again, now that more is known of its missing values, decimals or dates."""
    doubted = [column for column in table.columns if column.doubt]
    fresh = typed([replace(column, doubt="", strays=()) for column in doubted], spelling, text)
    again = dict(zip(doubted, fresh.columns, strict=True))
    columns = (without_codes(again.get(c, c), spelling.missing) for c in table.columns)
    return replace(table, columns=tuple(columns))


def as_measure(column: Column) -> Column:
    """A column that has to hold numbers, dates or times, or a ValueError that says why not."""
    if column.kind != "text":
        return column
    if column.doubt:
        raise column.error()
    if holds_flags(column):
        return _filled(column, "number", {label: FLAGS[label.lower()] for label in _stated(column)})
    found = {label: value for label in _stated(column) if (value := read_number(label))}
    measured = _as_numbers(column, found, shown_mark(found.values()))
    if measured.doubt:
        raise measured.error()
    return measured


def holds_flags(column: Column) -> bool:
    return column.kind == "text" and all(label.lower() in FLAGS for label in _stated(column))


def as_vectors(column: Column) -> Column:
    """Text such as "[1.0, 0.1]" as lists of numbers. Uneven lists of whole numbers stay text."""
    glance = list(itertools.islice(_stated(column), _GLANCE))
    if glance and _LIST.fullmatch(glance[0]) and re.search(r"\d[\s,]+\.\.\.", glance[0]):
        why = "was cut short at the dots when it was saved; save the table as Parquet instead"
        return _doubted(column, glance[0], why)
    lists = [numbers for label in glance if (numbers := _listed_numbers(label))]
    lengths = list(map(len, lists))
    width = max(lengths, key=lengths.count, default=0)
    whole = all(number.is_integer() for numbers in lists for number in numbers)
    if width < 2 or 2 * len(lists) <= len(glance) or (whole and len(set(lengths)) > 1):
        return column
    vectors, strays = np.full((len(column.labels), width), np.nan), []
    for code, label in enumerate(column.labels):
        if len(numbers := _listed_numbers(label)) == width:
            vectors[code] = numbers
        elif label.lower() not in NO_VALUE and label != "[]":
            strays.append(label)
    if strays:
        why = f"is not a list of {width} numbers like the rest; correct it or --ignore the column"
        return replace(_doubted(column, strays[0], why), strays=tuple(strays))
    return Column(column.name, "vector", vectors[column.values])


def _listed_numbers(text: str) -> Sequence[float]:
    try:
        is_list = _LIST.fullmatch(text)
        return list(map(float, text.translate(_LIST_MARKS).split())) if is_list else ()
    except ValueError:
        return ()


def without_codes(column: Column, codes: Sequence[str | float]) -> Column:
    """The column with a blank wherever it holds one of the codes for "missing"."""
    if not codes:
        return column
    if column.kind == "text":
        words = {folded(code if isinstance(code, str) else f"{code:.15g}") for code in codes}
        return relabeled(column, ["" if folded(x) in words else x for x in column.labels])
    if column.kind != "number":
        return column
    readings = [reading for code in codes if (reading := read_number(str(code)))]
    numbers = [r.with_comma if r.with_point is None else r.with_point for r in readings]
    coded = np.isin(column.values, np.array(numbers, dtype=float))
    return replace(column, values=np.where(coded, np.nan, column.values))


def _stated(column: Column) -> Iterator[str]:
    return (label for label in column.labels if label.lower() not in NO_VALUE)


def _numbers_in(column: Column) -> dict[str, Reading]:
    found = _read(column, read_number)
    return {} if any(map(is_code, found)) else found


def _read(column: Column, reader: Callable[[str], T | None]) -> dict[str, T]:
    """The values that `reader` understands, if the rest are few enough to be slips."""
    glance = list(itertools.islice(_stated(column), _GLANCE))
    if 2 * sum(reader(label) is not None for label in glance) < len(glance):
        return {}
    labels = list(_stated(column))
    found = {label: value for label in labels if (value := reader(label)) is not None}
    strays = len(labels) - len(found)
    if strays == 0:
        return found
    levels = len(labels) <= _FEW_LEVELS and len(column) >= 4 * len(labels)  # 0, 1, 2, 3+
    slips = strays <= max(1, len(labels) // 10) and strays < len(found)
    return found if (slips or _mostly_amounts(column, found)) and not levels else {}


def _mostly_amounts(column: Column, found: Mapping[str, object]) -> bool:
    """Whether two thirds of the rows hold numbers that are not codes, whatever the rest hold."""
    rows = np.bincount(column.values, minlength=len(column.labels))
    read = rows[[label in found for label in column.labels]].sum()
    codes = sum(len(label) > 3 and label.isdigit() for label in found)
    many = len(found) > _FEW_LEVELS and 3 * read >= 2 * np.count_nonzero(~column.blank)
    return bool(many and 2 * codes < len(found))


def shown_mark(readings: Iterable[Reading]) -> DecimalMark | None:
    """The decimal mark that more values need than need the other, if there is one."""
    lead = sum((r.with_comma is None) - (r.with_point is None) for r in readings)
    return "." if lead > 0 else "," if lead < 0 else None


def _shown_order(found: Mapping[str, Moment]) -> DateOrder | None:
    lead = sum((m.month_first is None) - (m.day_first is None) for m in found.values())
    return "day-first" if lead > 0 else "month-first" if lead < 0 else None


def _agreed(shown: Iterable[T | None]) -> T | None:
    kinds = set(shown) - {None}
    return kinds.pop() if len(kinds) == 1 else None


def _as_numbers(column: Column, found: Mapping[str, Reading], mark: DecimalMark | None) -> Column:
    symbols = {reading.symbol: label for label, reading in found.items() if reading.symbol}
    if len(symbols) > 1:
        first, second, *_ = symbols.values()
        return _doubted(column, second, f"is in another unit than {first!r}; convert one of them")
    some_whole = any(reading.with_point == reading.with_comma for reading in found.values())
    for label, (with_point, with_comma, _) in found.items() if mark is None else ():
        twofold = None not in (with_point, with_comma) and with_point != with_comma
        # 1.250 among 2.125 is a fraction, but among 980 it may not be.
        if twofold and ("," in label or some_whole):
            why = (
                f"could be {with_point:.15g} or {with_comma:.15g}; "
                "give the decimal mark with --decimal (decimal= in ns.read)"
            )
            return _doubted(column, label, why)
    return _filled(column, "number", {label: r.value(mark or ".") for label, r in found.items()})


def _as_dates(column: Column, found: Mapping[str, Moment], order: DateOrder | None) -> Column:
    for label, moment in found.items() if order is None else ():
        if None not in moment and moment.day_first != moment.month_first:
            why = (
                "could have the day or the month first; say which with "
                "--dates day-first or --dates month-first (dates= in ns.read)"
            )
            return _doubted(column, label, why)
    values = {label: moment.value(order or "day-first") for label, moment in found.items()}
    return _filled(column, "date", values)


def _filled(column: Column, kind: Kind, values: Mapping[str, float | None]) -> Column:
    if strays := tuple(label for label in _stated(column) if values.get(label) is None):
        why = (
            f"is not a {kind} like the rest; correct it, declare it --missing, "
            "or make the column a --category or --ignore it"
        )
        return replace(_doubted(column, strays[0], why), strays=strays)
    by_code = np.array([values.get(label, np.nan) for label in column.labels], dtype=np.float64)
    return Column(column.name, kind, by_code[column.values])


def _doubted(column: Column, label: str, why: str) -> Column:
    row = int(np.argmax(column.values == column.labels.index(label)))
    return replace(column, doubt=f"row {row} of column {column.name!r}: {label[:60]!r} {why}")
