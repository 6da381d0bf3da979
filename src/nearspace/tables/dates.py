"""Dates and times as people write them, read as seconds."""

import re
from datetime import UTC, datetime
from email.utils import mktime_tz, parsedate_tz
from typing import NamedTuple

import numpy as np

from nearspace._jit import Array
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
_ISO = re.compile(r"\d{4}-\d\d-\d\d|\d{8}T\d{4}", re.ASCII)
_YEAR = r"(?P<year>(?:19|20)\d\d)"
_YEAR_AND_MONTH = re.compile(rf"{_YEAR}[-/ ](?P<month>(?<! )\d\d|[a-zA-Z]{{3,9}})", re.ASCII)
_MONTH_AND_YEAR = re.compile(rf"(?P<month>[a-zA-Z]{{3,9}})\.?[- ]{_YEAR}", re.ASCII)
_MONTH_AND_SHORT_YEAR = re.compile(r"(?P<month>[A-Z][a-z]{2})-(?P<year>\d\d)", re.ASCII)  # Excel's
_IN_MAIL = re.compile(
    r"(?:\w{3}, )?\d\d? \w{3} \d{4} \d\d:\d\d(?::\d\d)? (?:[-+]\d{4}|GMT)", re.ASCII
)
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
    if _IN_MAIL.fullmatch(text) and (parsed := parsedate_tz(text)):
        return Moment(mktime_tz(parsed), mktime_tz(parsed))
    forms = _YEAR_AND_MONTH, _MONTH_AND_YEAR, _MONTH_AND_SHORT_YEAR
    if month := next(filter(None, (form.fullmatch(text) for form in forms)), None):
        seconds = _seconds(month["year"], month["month"], "1", 0)
        return None if seconds is None else Moment(seconds, seconds)
    parts = _DATE.fullmatch(text)
    time = None if parts is None else read_time(parts[4]) if parts[4] else 0.0
    if parts is None or time is None:
        return None
    moment = _orders(parts[1], parts[2], parts[3], time)
    return None if moment == (None, None) else moment


def compact_seconds(numbers: Array) -> Array:
    """The dates of numbers such as 19991231. A day or month past the last runs on into the next.

    >>> compact_seconds(np.array([19700102.0, np.nan]))
    array([86400.,    nan])
    """
    plausible = (numbers > 1e7) & (numbers < 1e8)
    whole = np.where(plausible, numbers, 19700101).astype(np.int64)
    months = ((whole // 10_000 - 1970) * 12 + whole // 100 % 100 - 1).astype("datetime64[M]")
    days = months.astype("datetime64[D]").astype(np.int64) + whole % 100 - 1
    return np.where(plausible, days * 86_400.0, np.nan)


def are_compact_dates(numbers: Array) -> Array:
    """Which numbers could be a date from 1800 to 2199, written like 19991231."""
    month, day = numbers // 100 % 100, numbers % 100
    parts = (month >= 1) & (month <= 12) & (day >= 1) & (day <= 31) & (day == day.round())
    return np.asarray(parts & (numbers > 18e6) & (numbers < 22e6))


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
