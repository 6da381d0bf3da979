"""Finding the indexed columns in a table that calls them by other names."""

import re
from collections.abc import Sequence

from nearspace.tables.ids import ROWS_TO_TELL, is_called_id, is_stored_index, is_title, is_wording
from nearspace.tables.roles import Role, Use, item_role, places_in, points_in
from nearspace.tables.table import Column, Table, folded
from nearspace.text import listed


def paired(
    names: Sequence[str], uses: Sequence[Use], given: Sequence[tuple[str, str]], table: Table
) -> dict[str, str]:
    """Our name for each column of `table` that has another.

    The user's pairs come first, then names that differ only in punctuation. Then the only text,
    place or the like that the table lacks goes with the only one that it has to spare.
    """
    found, ours = {}, {folded(name): name for name in names}
    for left, right in given:
        if folded(left) not in ours and folded(right) not in ours:
            raise ValueError(f"cannot pair {left}={right}: the data has {listed(names)}")
        left, right = (left, right) if folded(left) in ours else (right, left)
        if table.has(right) or not table.has(left):  # the indexed rows may come as queries too
            found[table.column(right).name] = ours[folded(left)]

    def lacks(name: str) -> bool:
        return not table.has(name) and name not in found.values()

    def spare() -> list[Column]:
        unknown = (c for c in table.columns if folded(c.name) not in ours and c.name not in found)
        return [column for column in unknown if not is_stored_index(table, column)]

    lacking = {letters_of(name): name for use in uses for name in use.columns if lacks(name)}
    found |= {c.name: lacking.pop(key) for c in spare() if (key := letters_of(c.name)) in lacking}
    for role in dict.fromkeys(use.role for use in uses):
        wanted = [use for use in uses if use.role == role and all(map(lacks, use.columns))]
        if len(wanted) == 1 and (role != "category" or len(uses) == 1):
            offered = candidates(role, spare(), len(uses) == 1)
            if len(offered) == 1 and len(offered[0]) == len(wanted[0].columns):
                found |= dict(zip(offered[0], wanted[0].columns, strict=True))
    return found


def letters_of(name: str) -> str:
    return re.sub(r"[\W_]", "", folded(name))


def candidates(role: Role, columns: Sequence[Column], alone: bool) -> list[tuple[str, ...]]:
    """The columns that could have this role, which may be the only one that counts."""
    if role == "place":
        return places_in(columns)
    if role == "point":
        return points_in(columns, alone=True)
    if role in ("text", "category"):
        words = [c for c in columns if c.kind == "text" and not is_called_id(c)]
        wording = list(filter(is_wording, words))
        too_few_to_tell = all(len(column) < ROWS_TO_TELL for column in words)
        chosen = (
            [*filter(is_title, words)] or wording or (words if alone or too_few_to_tell else [])
        )
    else:
        chosen = [c for c in columns if role == item_role(c) or role == c.kind == "vector"]
    return [(column.name,) for column in chosen]
