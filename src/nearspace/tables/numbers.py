"""Numbers as people write them: 1.234,5 and (80) and $1,200 and 12% and 9.7 km."""

import re
import unicodedata
from typing import NamedTuple

from nearspace.tables.table import LARGEST_EXACT_INTEGER, DecimalMark

# These mean "no value" among numbers and dates only. Among words, "NA" and "None" are words.
NO_VALUE = frozenset(
    {"", "-", "--", "\u2013", "\u2014", ".", "..", "?", "na", "n/a", "n.a.", "nan", "-nan", "nat"}
    | {"<na>", "null", "none", "missing", "\\n"}
    | {"#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
)

_SYMBOL = "[$€£¥₹₩₽₺₪¢%]"
_UNIT = (
    "[kcm]?m[23]?|mi|ft|in|[km]?g|lbs?|oz|m?[lL]|m?s|min|h|days|years|km/h|mph"
    "|°[CF]?|[kMG]?(?:Wh?|Hz|Pa)|[kKMGT]B|USD|EUR|GBP|CHF|JPY|CNY|INR"
)
_DECORATED = re.compile(
    rf"(?P<open>\()?(?P<sign>[-+])?(?:(?P<before>{_SYMBOL}) ?(?P<inner>-)?)?"
    r"(?P<digits>[.,]?\d(?:[\d.,' ]*[\d.,])?)(?P<exponent>[eE][-+]?\d+)?"
    rf"(?P<trailing>-)?(?: ?(?P<after>{_SYMBOL}|{_UNIT}))?(?(open)\))",
    re.ASCII,
)
_PLAIN = re.compile(r"-?(?:0|[1-9]\d{0,14})(\.\d+)?", re.ASCII)
_INFINITY = re.compile(r"[-+]?inf(inity)?", re.IGNORECASE)
_TYPOGRAPHY = str.maketrans({"\u2212": "-", "\u2013": "-", "\u2019": "'"})


def _grouped(thousands: str, decimal: str) -> re.Pattern[str]:
    # Groups of two before the last are the Indian convention: 12,34,567.
    whole = rf"\d*|[1-9]\d{{0,2}}(?:[{thousands}' ]\d{{3}})+|[1-9]\d?(?:[{thousands}]\d\d)+,\d{{3}}"
    return re.compile(rf"({whole})(?:[{decimal}](\d*))?")


WITH_POINT, WITH_COMMA = _grouped(",", "."), _grouped(".", ",")


class Reading(NamedTuple):
    """The value of a cell if the decimal mark is a point, and if it is a comma."""

    with_point: float | None
    with_comma: float | None
    symbol: str = ""

    def value(self, mark: DecimalMark) -> float | None:
        return self.with_point if mark == "." else self.with_comma


def read_number(text: str) -> Reading | None:
    """Both readings of a cell, or None if it is no number either way.

    >>> read_number("(1,234)")
    Reading(with_point=-1234.0, with_comma=-1.234, symbol='')
    """
    plain = _PLAIN.fullmatch(text)
    if plain and len(plain[1] or "") != 4:  # three decimals could be a group of thousands
        value = float(text)
        return Reading(value, None if plain[1] else value)
    if _INFINITY.fullmatch(text):
        return Reading(float(text), float(text))
    parts = _DECORATED.fullmatch(unicodedata.normalize("NFKC", text).translate(_TYPOGRAPHY))
    if parts is None:
        return None
    reading = Reading(
        _value(parts, WITH_POINT),
        _value(parts, WITH_COMMA),
        parts["before"] or parts["after"] or "",
    )
    return None if reading.with_point is None and reading.with_comma is None else reading


def _value(parts: re.Match[str], convention: re.Pattern[str]) -> float | None:
    digits = convention.fullmatch(parts["digits"])
    if digits is None:
        return None
    whole = re.sub(r"\D", "", digits[1])
    value = float(f"{whole or 0}.{digits[2] or 0}{parts['exponent'] or ''}")
    if parts["open"] or parts["sign"] == "-" or parts["inner"] or parts["trailing"]:
        value = -value
    return value / 100 if "%" in (parts["before"], parts["after"]) else value


def is_code(text: str) -> bool:
    """Whether these digits would be damaged as a number: 007, or more than a float holds."""
    if not (text.isascii() and text.removeprefix("-").isdigit()):
        return False
    return (len(text) > 1 and text[0] == "0") or abs(float(text)) >= LARGEST_EXACT_INTEGER
