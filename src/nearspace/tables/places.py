"""Columns that give a position together: degrees, map coordinates or an embedding's axes."""

import re
from collections.abc import Sequence

import numpy as np

from nearspace._jit import Array
from nearspace.tables.ids import ROWS_TO_TELL
from nearspace.tables.roles import EMBEDDING_WIDTH
from nearspace.tables.table import Column

_LATITUDE = r"lat(?:itud(?:ine|e)?)?"
_LONGITUDE = r"lon(?:gitud(?:ine|e)?|g)?|lng"
_X, _Y = r"(?<![a-z])x(?=coord|[^a-z]|$)", r"(?<![a-z])y(?=coord|[^a-z]|$)"
_EAST, _NORTH = r"easting|(?<=utm_)e(?:ast)?\b", r"northing|(?<=utm_)n(?:orth)?\b"
_Z, _HEIGHT = r"(?<![a-z])z(?=coord|[^a-z]|$)", r"elev(?:ation)?\b|altitude|height"
_SAME_UNIT = 10  # columns whose spreads differ more than this are unrelated quantities
_NEAR_ZERO = 4  # degrees; the coast nearest to (0, 0) is five away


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
