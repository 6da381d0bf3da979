"""Which columns of a table count toward its distance, and as what."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from nearspace.tables.scaling import Scale
from nearspace.tables.table import Column, Table, folded, listed

Role = Literal["number", "date", "time", "category", "text", "place", "vector"]

_ID_WORDS = frozenset({"id", "uuid", "guid"})
_COUNTER_WORDS = frozenset({"index", "idx", "key", "no", "nr", "number", "row", "code", "name"})
_LATITUDE, _LONGITUDE = {"lat", "latitude"}, {"lon", "lng", "long", "longitude"}
_ROWS_TO_TELL = 10  # with fewer rows, any column may have no repeats by chance


@dataclass(frozen=True)
class Choices:
    """What the user said about the columns. See `metric` for the meaning of each."""

    scale: Scale | None = None
    columns: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()
    numbers: tuple[str, ...] = ()
    text: tuple[str, ...] = ()
    place: tuple[str, ...] = ()
    weights: tuple[tuple[str, float], ...] = ()
    units: tuple[tuple[str, float], ...] = ()
    missing: tuple[str | float, ...] = ()
    target: str | None = None
    seed: int = 0


class Use(NamedTuple):
    """A column that counts, or a latitude and a longitude that count together."""

    role: Role
    columns: tuple[str, ...]


def choose(
    table: Table, choices: Choices, keep_constants: bool = False
) -> tuple[list[Use], dict[str, str]]:
    """The columns that count, in the table's order, and the reason why each other one does not."""
    declared = _declared_roles(table, choices)
    with_unit = _names(table, dict(choices.units))
    asked_for = _names(table, [*choices.columns, *dict(choices.weights), *declared]) | with_unit
    left_out = _excluded(table, choices, declared)
    candidates = [column for column in table.columns if column.name not in left_out]
    may_be_id = len(candidates) > 1 and not table.is_matrix
    for column in candidates:
        name, first = column.name, column is table.columns[0]
        if column.blank.all():
            left_out[name] = "empty"
        elif may_be_id and name not in asked_for and is_id(column, first):
            left_out[name] = "an id"
        elif _is_constant(column) and not (
            keep_constants or name in with_unit or _is_coordinate(name, declared)
        ):
            left_out[name] = "constant"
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
    chosen = _names(table, choices.columns) | set(declared) if choices.columns else set(table.names)
    reasons = {
        "not chosen": set(table.names) - chosen,
        "weight 0": _names(table, (name for name, weight in choices.weights if weight == 0)),
        "ignored": _names(table, choices.ignore),
        "the target": _names(table, [choices.target] if choices.target else []),
    }
    return {name: why for name in table.names for why, names in reasons.items() if name in names}


def _is_constant(column: Column) -> bool:
    return bool(np.all(column.values == column.values[0]))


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
