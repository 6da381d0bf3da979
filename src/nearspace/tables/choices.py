"""Which columns of a table count toward its distance, and as what."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from nearspace.stored import stored
from nearspace.tables.ids import ROWS_TO_TELL, is_id, is_wording, words_of
from nearspace.tables.scaling import Scale
from nearspace.tables.table import Column, Table, counted, folded, listed

Role = Literal["number", "date", "time", "category", "text", "place", "vector"]

AN_ID, FREE_TEXT = "an id", "free text, which --text compares"
_POSTAL_WORDS = frozenset({"zip", "zipcode", "postal", "postcode", "plz"})
_LATITUDE, _LONGITUDE = {"lat", "latitude"}, {"lon", "lng", "long", "longitude"}


@stored("tables.Choices")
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
    for name in (name for name, why in left_out.items() if why == "not chosen"):
        if not table.is_matrix and is_id(table.column(name), name == table.names[0]):
            left_out[name] = AN_ID  # and so still labels the rows
    may_be_id = len(candidates) > 1 and not table.is_matrix
    for column in candidates:
        name, first = column.name, column is table.columns[0]
        may_be_constant = keep_constants or name in with_unit or _is_coordinate(name, declared)
        if column.blank.all():
            left_out[name] = "empty"
        elif may_be_id and name not in asked_for and is_id(column, first):
            left_out[name] = FREE_TEXT if is_wording(column) else AN_ID
        elif not may_be_constant and _is_constant(column):
            left_out[name] = "constant"
    used = [column for column in candidates if column.name not in left_out]
    used = used or list(filter(is_wording, candidates))  # a list of names has nothing else
    if not used:
        reasons = listed([f"{name} ({why})" for name, why in left_out.items()])
        raise ValueError(f"no column is left to compare: {reasons}; name some as columns or text")
    for column in used:
        named = column.name in asked_for and len(table) >= ROWS_TO_TELL
        if (left_out.pop(column.name, None) or named or len(used) == 1) and is_wording(column):
            declared.setdefault(column.name, "text")
    place = tuple(table.column(name).name for name in choices.place) or _place_in(used, declared)
    return _uses(used, declared, place), left_out


def rows_are_alike(table: Table) -> bool:
    """Whether there is only one row, or copies of it."""
    return all(_is_constant(column) or column.blank.all() for column in table.columns)


def _is_constant(column: Column) -> bool:
    return bool(np.all(column.values == column.values[0]))


def matrix_columns(table: Table, choices: Choices) -> tuple[list[Use], dict[str, str]]:
    """`choose` for a square matrix of distances: all columns count but the rows' names."""
    left_out = _excluded(table, choices, {})
    words = [column.name for column in table.columns if column.kind == "text" and not column.doubt]
    left_out = dict.fromkeys(words, AN_ID) | left_out
    used = [name for name in table.names if name not in left_out]
    if len(used) == len(table) + 1:
        left_out[used.pop(0)] = AN_ID
    if len(used) != len(table):
        shape = f"{counted(len(table), 'row')} and {counted(len(used), 'column')} of numbers"
        raise ValueError(f"a matrix of distances is square, but this has {shape}")
    return [Use("number", (name,)) for name in used], left_out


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


def _is_coordinate(name: str, declared: Mapping[str, Role]) -> bool:
    """A flat cloud keeps its constant axis, so that a query off its plane is that far away."""
    return declared.get(name) == "place" or folded(name) in {"x", "y", "z", *_LATITUDE, *_LONGITUDE}


def _place_in(columns: Iterable[Column], declared: Mapping[str, Role]) -> tuple[str, ...]:
    """The latitude and the longitude, if exactly one column is called each and holds degrees."""
    numbers = [c for c in columns if c.kind == "number" and c.name not in declared]
    found = [
        [c.name for c in numbers if words & set(words_of(c.name)) and _within(c, limit)]
        for words, limit in ((_LATITUDE, 90), (_LONGITUDE, 360))
    ]
    return (found[0][0], found[1][0]) if [len(names) for names in found] == [1, 1] else ()


def _within(column: Column, limit: float) -> bool:
    return not np.any(np.abs(column.values) > limit)


def _is_postal(column: Column) -> bool:
    words = [word for word in words_of(column.name) if word != "code"]
    return column.kind == "number" and bool(words) and words[-1] in _POSTAL_WORDS


def _uses(used: list[Column], declared: Mapping[str, Role], place: tuple[str, ...]) -> list[Use]:
    uses = []
    for column in used:
        if column.name in place:
            uses += [Use("place", place)] if Use("place", place) not in uses else []
        elif column.name in declared:
            uses.append(Use(declared[column.name], (column.name,)))
        elif column.doubt:
            raise ValueError(column.doubt)
        elif column.kind == "text" or _is_postal(column):
            uses.append(Use("category", (column.name,)))
        else:
            uses.append(Use(column.kind, (column.name,)))
    return uses
