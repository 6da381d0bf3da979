"""What columns can be compared as, judged from their names and values, and by which metrics.

Some give a position together: degrees, map coordinates or an embedding's axes.
"""

import contextlib
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal, NamedTuple

import numpy as np

from nearspace._jit import Array
from nearspace.metrics.base import Metric
from nearspace.metrics.function import Function
from nearspace.points import Bits
from nearspace.tables.dates import are_compact_dates
from nearspace.tables.ids import ROWS_TO_TELL, distinct_count, is_whole, words_of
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
_LATITUDE = r"lat(?:itud(?:ine|e)?)?"
_LONGITUDE = r"lon(?:gitud(?:ine|e)?|g)?|lng"
_X, _Y = r"(?<![a-z])x(?=coord|[^a-z]|$)", r"(?<![a-z])y(?=coord|[^a-z]|$)"
_EAST, _NORTH = r"easting|(?<=utm_)e(?:ast)?\b", r"northing|(?<=utm_)n(?:orth)?\b"
_Z, _HEIGHT = r"(?<![a-z])z(?=coord|[^a-z]|$)", r"elev(?:ation)?\b|altitude|height"
_SAME_UNIT = 10  # columns whose spreads differ more than this are unrelated quantities
_NEAR_ZERO = 4  # degrees; the coast nearest to (0, 0) is five away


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


def places_in(columns: Sequence[Column]) -> list[tuple[str, ...]]:
    """Each latitude with its longitude, such as pickup_lat and pickup_lon, or INTPTLAT and
    INTPTLONG. The names are alike but for that word, or there is only one of each."""
    latitudes, longitudes = _stems(columns, _LATITUDE, 90), _stems(columns, _LONGITUDE, 360)
    places = [(latitudes[s].name, longitudes[s].name) for s in latitudes if s in longitudes]
    as_words = [
        [c.name for stem, c in found.items() if re.search(r"(?<![a-z])\*(?![a-z])", stem)]
        for found in (latitudes, longitudes)
    ]
    if not places and list(map(len, as_words)) == [1, 1]:
        return [(as_words[0][0], as_words[1][0])]
    return [*places]


def points_in(columns: Sequence[Column], alone: bool = False) -> list[tuple[str, ...]]:
    """Each x with its y and z, or easting with its northing and height.

    Beside other columns, that is unless they are `alone`, x and y must be spread alike, and a
    height is a trait of its own.
    """
    points, heights = [], _stems(columns, f"{_Z}|{_HEIGHT}" if alone else _Z)
    for across, along in ((_EAST, _NORTH), (_X, _Y)):
        seconds = _stems(columns, along)
        for stem, first in _stems(columns, across).items():
            if stem not in seconds or re.search(r"\*_?\d", stem):  # x1 and y1 are variables
                continue
            if across == _EAST or alone or _spread_alike(first, seconds[stem]):
                axes = [first, seconds[stem], *([heights.pop(stem)] if stem in heights else [])]
                points.append(tuple(axis.name for axis in axes))
    return points


def numbered_axes(columns: Sequence[Column]) -> list[str]:
    """The columns of an embedding or an image that was saved with one for each coordinate.

    They are many, numbered in a run, without blanks, alike in spread, and not a survey's ratings.
    """
    runs: dict[str, list[Column]] = {}
    for column in (column for column in columns if column.kind == "number"):
        if parts := re.fullmatch(r"(\D*)\d+", column.name):
            runs.setdefault(parts[1], []).append(column)
    run = max(runs.values(), key=len, default=[])
    if len(run) < EMBEDDING_WIDTH or 2 * len(run) < len(columns):
        return []
    values = np.column_stack([column.values for column in run])
    with np.errstate(all="ignore"):
        spreads = values.std(axis=0)
    ratings = np.array_equal(values, values.round()) and np.ptp(values) <= 10
    alike = spreads.max() <= _SAME_UNIT * np.median(spreads)  # false if any is blank
    return [column.name for column in run] if alike and not ratings else []


def unknown_places(latitude: Array, longitude: Array) -> Array:
    """Which rows are at exactly (0, 0), if no other is near: that is how many files say "none"."""
    zero = (latitude == 0) & (longitude == 0)
    near = (np.abs(latitude) < _NEAR_ZERO) & (np.abs(longitude) < _NEAR_ZERO)
    return np.asarray(zero & (len(zero) >= ROWS_TO_TELL and np.array_equal(zero, near)))


def _stems(columns: Sequence[Column], word: str, limit: float = np.inf) -> dict[str, Column]:
    """The columns of numbers within a limit whose names have a word, by the rest of the name."""
    found, pattern = {}, re.compile(f"(.*)(?:{word})(.*)")
    for column in columns:
        plain = re.sub(r"(?<=[a-z])(?=[A-Z])|[\s.-]+", "_", column.name).lower()
        if column.kind == "number" and (parts := pattern.fullmatch(plain)):
            beyond = np.abs(column.values) > limit
            if 2 * beyond.sum() < np.count_nonzero(~column.blank):  # a few may be mistakes
                found[f"{parts[1]}*{parts[2]}"] = column
    return found


def _spread_alike(*columns: Column) -> bool:
    with np.errstate(all="ignore"):
        least, most = sorted(np.nanstd(column.values) for column in columns)
    return bool(0 < most <= _SAME_UNIT * least)


def holds(metric: Any, kind: Any) -> bool:
    """Whether a metric is of this kind, or is built on one that is."""
    if isinstance(metric, tuple):
        return any(holds(part, kind) for part in metric)
    if not isinstance(metric, Metric):
        return False
    return isinstance(metric, kind) or holds(tuple(vars(metric).values()), kind)


def item_kinds(metric: Metric | None) -> set[str]:
    """Which of "text", "bits" and "numbers" a metric reads, as a trial on two items shows."""
    if metric is None or holds(metric, Function):
        return {"numbers"}
    numbers = np.eye(2, dtype=np.float32)  # as embeddings are, so no other kernel is compiled
    kinds, samples = set(), {"text": ["ab", "b"], "bits": Bits([[1], [3]]), "numbers": numbers}
    for kind, items in samples.items():
        with contextlib.suppress(TypeError, ValueError):
            metric.fit(items).read(items)
            kinds.add(kind)
    return kinds or {"numbers"}
