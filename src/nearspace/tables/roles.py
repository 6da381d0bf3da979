"""What one column is compared as, judged from its name and its values."""

import re
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from nearspace.tables.dates import are_compact_dates
from nearspace.tables.ids import distinct_count, is_whole, words_of
from nearspace.tables.table import Column, folded

Role = Literal[
    "number", "date", "time", "category", "rank", "text", "place", "point", "vector", "molecule",
    "hash",
]  # fmt: skip


class Use(NamedTuple):
    """A column that counts, or several that count as one, such as a latitude and a longitude."""

    role: Role
    columns: tuple[str, ...]
    weight: float = 1.0  # unless the user gives one


EMBEDDING_WIDTH = 32  # a shorter list is a few measurements, such as a color or a position
_LABEL_WORDS = frozenset(
    {"zip", "zipcode", "postal", "postcode", "plz", "code", "fips", "isbn", "ean", "upc", "ssn"}
    | {"phone", "telephone", "tel", "fax"}
)
_NUMBERING_WORDS = frozenset({"number", "no", "nr", "num", "house", "housenumber", "hausnummer"})
_DATE_WORDS = frozenset({"date", "day", "dob", "birth", "born", "birthdate", "yyyymmdd", "datum"})
_HASH_FOR_SEARCH = re.compile(r"(?:\b(?:[adpw]|sim|image|img|perceptual) ?hash|\bpdq)\b")
_ORDERS = [
    "xxs, xs, s, m, l, xl, xxl, xxxl",
    "xxs, xs, s, m, l, xl, 2xl, 3xl, 4xl",
    "very small, small, medium, large, very large",
    "very low, low, medium, high, very high",
    "very low, low, moderate, high, very high",
    "very poor, poor, fair, good, very good, excellent",
    "none, mild, moderate, severe",
    "never, rarely, sometimes, often, always",
    "strongly disagree, disagree, neutral, agree, strongly agree",
]


def reread(column: Column) -> Column:
    """The column with the order of its categories, or as text if its numbers only label things.

    Postal codes and phone numbers do. A house number stays a number unless some are like 18-24.
    """
    last = words_of(column.name)[-1]
    if column.kind == "text" and (order := order_of(column)):
        return replace(column, order=order)
    if column.doubt and last in _LABEL_WORDS | _NUMBERING_WORDS:
        return replace(column, doubt="", strays=())
    return column.as_text() if last in _LABEL_WORDS and is_whole(column) else column


def role_of(column: Column) -> Role:
    if column.doubt:
        raise column.error()
    if column.kind == "text":
        return "rank" if len(column.order) > 2 else "category"
    if column.kind == "number" and _holds_compact_dates(column):
        return "date"
    return column.kind


def is_flag(column: Column) -> bool:
    """Whether a column holds only 0 and 1, which then mean no and yes."""
    values = column.values
    return column.kind == "number" and not np.any((values != 0) & (values != 1) & ~column.blank)


def order_of(column: Column) -> tuple[str, ...]:
    """The categories from lowest to highest, if their type or their words give three an order."""
    if column.order:
        return tuple(map(folded, column.order)) if len(column.order) > 2 else ()
    if 2 < distinct_count(column) < 10:
        present = {folded(label) for label in column.labels if label}
        for order in (tuple(line.split(", ")) for line in _ORDERS):
            if present <= set(order):
                return order
    return ()


def _holds_compact_dates(column: Column) -> bool:
    """One in 28 numbers of this size is also a date, so it takes a name or several to show it."""
    if not 1e7 < np.fmax.reduce(column.values) < 1e8:
        return False
    valid = are_compact_dates(np.unique(column.values[~column.blank]))
    if _DATE_WORDS.intersection(words_of(column.name)):
        return bool(valid.mean() >= 0.9)
    return len(valid) >= 3 and bool(valid.all())


def item_role(column: Column) -> Role | None:
    """The role of a column that is the item itself, and not one of its traits."""
    name = " ".join(words_of(column.name))
    if column.kind == "vector":
        return "vector" if column.values.shape[1] >= EMBEDDING_WIDTH else None
    if column.kind == "text" and re.search(r"smiles$|^smiles\b", name):
        return "molecule"
    return "hash" if _HASH_FOR_SEARCH.search(name) and holds_hashes(column) else None


def holds_hashes(column: Column) -> bool:
    """Whether a column has whole numbers, or hexadecimal digits of one length."""
    if column.kind != "text":
        return is_whole(column)
    return hex_digits(column) > 0 or all(re.fullmatch(r"(-?\d+)?", x) for x in column.labels)


def hex_digits(column: Column) -> int:
    """The length of a column's hexadecimal values, or 0 if they could be decimal."""
    values = [label.lower().removeprefix("0x") for label in column.labels if label]
    joined, lengths = "".join(values), set(map(len, values))
    is_hex = len(lengths) == 1 and re.fullmatch(r"[0-9a-f]+", joined)
    padded = any(len(value) > 1 and value[0] == "0" for value in values)
    return lengths.pop() if is_hex and (padded or not joined.isdigit()) else 0
