"""Dates and times as people write them, read as seconds."""

from __future__ import annotations

import re
from datetime import UTC, datetime
from typing import NamedTuple

from nearspace.tables.table import DateOrder

_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBER = {
    name[:length]: number
    for number, name in enumerate(_MONTHS.split(), start=1)
    for length in (3, 4, len(name))
}
_TIME = re.compile(
    r"(\d{1,3})(?::([0-5]\d)(?::([0-5]\d(?:[.,]\d+)?))?|\.([0-5]\d)\.([0-5]\d))\s?(?:([ap])\.?m\.?)?",
    re.IGNORECASE | re.ASCII,
)
_ISO = re.compile(r"\d{4}-\d\d-\d\d", re.ASCII)
_YEAR_AND_MONTH = re.compile(r"((?:19|20)\d\d)[-/](\d\d)", re.ASCII)
_DATE = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?(?:\.? |[-/.])"
    r"(\d{1,2}|[a-z]{3,9})(?:st|nd|rd|th)?(?:[.,]? |[-/.])"
    r"(\d{1,4})(?:,?\s+(.+))?",
    re.IGNORECASE | re.ASCII,
)


class Moment(NamedTuple):
    """Seconds since 1970 if the day comes before the month, and if it comes after."""

    day_first: float | None
    month_first: float | None

    def value(self, order: DateOrder) -> float | None:
        return self.day_first if order == "day-first" else self.month_first


def read_time(text: str) -> float | None:
    """Seconds since midnight, or the length of a duration.

    >>> read_time("18.00.00"), read_time("6:00 pm"), read_time("6")
    (64800.0, 64800.0, None)
    """
    parts = _TIME.fullmatch(text)
    if parts is None:
        return None
    hours = int(parts[1])
    if parts[6]:
        hours = hours % 12 + (12 if parts[6].lower() == "p" else 0)
    seconds = float((parts[3] or parts[5] or "0").replace(",", "."))
    return hours * 3600 + int(parts[2] or parts[4]) * 60 + seconds


def read_date(text: str) -> Moment | None:
    """Both readings of a date, or None if it is no date. One without a zone counts as UTC."""
    if _ISO.match(text) and (seconds := _iso_seconds(text)) is not None:
        return Moment(seconds, seconds)
    if month := _YEAR_AND_MONTH.fullmatch(text):
        seconds = _seconds(month[1], month[2], "1", 0)
        return None if seconds is None else Moment(seconds, seconds)
    parts = _DATE.fullmatch(text)
    time = None if parts is None else read_time(parts[4]) if parts[4] else 0.0
    if parts is None or time is None:
        return None
    moment = _orders(parts[1], parts[2], parts[3], time)
    return None if moment == (None, None) else moment


def _orders(first: str, second: str, third: str, time: float) -> Moment:
    if first.isdigit() and len(first) == 4:
        only = _seconds(first, second, third, time)
        return Moment(only, only)
    day_first = _seconds(third, second, first, time)
    month_first = _seconds(third, first, second, time)
    if first.isalpha() or second.isalpha():
        only = month_first if first.isalpha() else day_first
        return Moment(only, only)
    return Moment(day_first, month_first)


def _iso_seconds(text: str) -> float | None:
    try:
        moment = datetime.fromisoformat(text.replace(" UTC", "Z"))
    except ValueError:
        return None
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def _seconds(year: str, month: str, day: str, time: float) -> float | None:
    if len(year) not in (2, 4):
        return None
    century = 0 if len(year) == 4 else 1900 if int(year) >= 69 else 2000  # as POSIX reads %y
    try:
        number = _MONTH_NUMBER.get(month.lower()) or int(month)
        return datetime(century + int(year), number, int(day), tzinfo=UTC).timestamp() + time
    except ValueError:
        return None
