"""Which columns of a table count toward its distance, and as what."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from nearspace.tables.table import Column, Table, folded, listed

Role = Literal["number", "date", "time", "category", "text", "place", "vector"]

_ID_WORDS = frozenset({"id", "uuid", "guid"})
_COUNTER_WORDS = frozenset({"index", "idx", "key", "no", "nr", "number", "row", "code", "name"})
_LATITUDE, _LONGITUDE = {"lat", "latitude"}, {"lon", "lng", "long", "longitude"}
_ROWS_TO_TELL = 10  # with fewer rows, any column may have no repeats by chance


@dataclass(frozen=True)
class Choices:
    """What the user said about the columns. See `TableMetric` for the meaning of each."""

    columns: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()
    numbers: tuple[str, ...] = ()
    text: tuple[str, ...] = ()
    place: tuple[str, ...] = ()
    weights: Mapping[str, float] = field(default_factory=dict)
    units: Mapping[str, float] = field(default_factory=dict)


class Use(NamedTuple):
    """A column that counts, or a latitude and a longitude that count together."""

    role: Role
    columns: tuple[str, ...]


def choose(table: Table, choices: Choices) -> tuple[list[Use], dict[str, str]]:
    """The columns that count, in the table's order, and the reason why each other one does not."""
    declared = _declared_roles(table, choices)
    asked_for = _names(table, [*choices.columns, *choices.weights, *choices.units, *declared])
    left_out = _excluded(table, choices, declared)
    candidates = [column for column in table.columns if column.name not in left_out]
    for column in candidates:
        reason = _emptiness(column) if column.name not in _names(table, choices.units) else None
        if reason is None and column.name not in asked_for and len(candidates) > 1:
            reason = "an id" if is_id(column, first=column is table.columns[0]) else None
        if reason and not (reason == "constant" and _is_coordinate(column.name, declared)):
            left_out[column.name] = reason
    used = [column for column in candidates if column.name not in left_out]
    if not used:
        reasons = listed([f"{name} ({why})" for name, why in left_out.items()])
        raise ValueError(f"no column is left to compare: {reasons}; name some as columns or text")
    place = tuple(table.column(name).name for name in choices.place) or _place_in(used, declared)
    return _uses(used, declared, place), left_out


def _names(table: Table, names: Iterable[str]) -> set[str]:
    return {table.column(name).name for name in names}


def _declared_roles(table: Table, choices: Choices) -> dict[str, Role]:
    roles: dict[str, Role] = {}
    lists: dict[Role, tuple[str, ...]] = {
        "category": choices.categories,
        "number": choices.numbers,
        "text": choices.text,
        "place": choices.place,
    }
    for role, names in lists.items():
        for name in _names(table, names):
            if roles.setdefault(name, role) != role:
                raise ValueError(f"column {name!r} cannot be both {roles[name]} and {role}")
    return roles


def _excluded(table: Table, choices: Choices, declared: Mapping[str, Role]) -> dict[str, str]:
    ignored = _names(table, choices.ignore)
    weightless = _names(table, (name for name, weight in choices.weights.items() if weight == 0))
    chosen = _names(table, choices.columns) | set(declared) if choices.columns else set(table.names)
    return {
        name: "ignored" if name in ignored else "weight 0" if name in weightless else "not chosen"
        for name in table.names
        if name in ignored or name in weightless or name not in chosen
    }


def _emptiness(column: Column) -> str | None:
    blank = column.blank
    if blank.all():
        return "empty"
    return "constant" if not blank.any() and np.all(column.values == column.values[0]) else None


def _is_coordinate(name: str, declared: Mapping[str, Role]) -> bool:
    """A flat cloud keeps its constant axis, so that a query off its plane is that far away."""
    return declared.get(name) == "place" or folded(name) in {"x", "y", "z", *_LATITUDE, *_LONGITUDE}


def _words(name: str) -> list[str]:
    """The words of customerID, customer_id and Customer Id."""
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|#", name)]


def is_id(column: Column, first: bool) -> bool:
    """Whether a column names its rows rather than describing them."""
    values = column.values[~column.blank]
    whole = column.kind == "number" and bool(np.all(values == np.round(values)))
    if len(values) == 0 or not (whole or column.kind == "text"):
        return False
    words = _words(column.name) or [""]
    if words[-1] in _ID_WORDS or words[0] in _ID_WORDS:
        return True
    if 2 * len(values) < len(column) or len(np.unique(values)) < len(values):
        return False
    if column.kind == "text":
        telling = len(column) >= _ROWS_TO_TELL or first or words[-1] in _COUNTER_WORDS
        return telling and not column.doubt
    counts_rows = values[0] in (0, 1) and bool(np.all(np.diff(values) == 1))
    unnamed = words in (["column"], ["unnamed"], ["#"]) or words[-1] in _COUNTER_WORDS
    labeled = first and len(words) > 1 and words[-1] in _COUNTER_WORDS - {"index"}
    return labeled or (counts_rows and (unnamed or (first and len(column) >= _ROWS_TO_TELL)))


def _place_in(columns: Iterable[Column], declared: Mapping[str, Role]) -> tuple[str, ...]:
    """The latitude and the longitude, if exactly one column is called each and holds degrees."""
    numbers = [c for c in columns if c.kind == "number" and c.name not in declared]
    found = [
        [c.name for c in numbers if words & set(_words(c.name)) and _within(c, limit)]
        for words, limit in ((_LATITUDE, 90), (_LONGITUDE, 360))
    ]
    return (found[0][0], found[1][0]) if [len(names) for names in found] == [1, 1] else ()


def _within(column: Column, limit: float) -> bool:
    return not np.any(np.abs(column.values) > limit)


def _uses(used: list[Column], declared: Mapping[str, Role], place: tuple[str, ...]) -> list[Use]:
    uses = []
    for column in used:
        if column.name in place:
            uses += [Use("place", place)] if Use("place", place) not in uses else []
        elif column.name in declared:
            uses.append(Use(declared[column.name], (column.name,)))
        elif column.doubt:
            raise ValueError(column.doubt)
        else:
            uses.append(Use("category" if column.kind == "text" else column.kind, (column.name,)))
    return uses
