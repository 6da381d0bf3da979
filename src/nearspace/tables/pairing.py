"""Which column of one table is which of another that calls them by other names."""

import itertools
import re
from collections.abc import Callable, Iterable, Sequence

from nearspace.metrics.tfidf import plain
from nearspace.tables import ids
from nearspace.tables.roles import Role, Use, item_role, places_in, points_in
from nearspace.tables.table import Column, Table, folded
from nearspace.text import listed

Pairs = tuple[tuple[str, str], ...]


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
        return [column for column in unknown if not ids.is_stored_index(table, column)]

    lacking = {letters_of(name): name for use in uses for name in use.columns if lacks(name)}
    found |= {c.name: lacking.pop(key) for c in spare() if (key := letters_of(c.name)) in lacking}
    for role in dict.fromkeys(use.role for use in uses):
        wanted = [use for use in uses if use.role == role and all(map(lacks, use.columns))]
        if len(wanted) == 1 and (role != "category" or len(uses) == 1):
            offered = candidates(role, spare(), len(uses) == 1)
            if len(offered) == 1 and len(offered[0]) == len(wanted[0].columns):
                found |= dict(zip(offered[0], wanted[0].columns, strict=True))
    return found


def paired_by_labels(
    tables: Sequence[Table], uses: Sequence[Use], texts: Sequence[Sequence[Column]], given: Pairs
) -> tuple[dict[str, str], bool]:
    """As `paired`, for the first table's `uses`, and whether shared values gave a pair.

    Of each side's `texts`, two are a pair if they share most of their distinct values, and those
    tell the rows of either table apart. There is then no need to guess at unrelated columns.
    """
    named = set(map(letters_of, itertools.chain(*given)))
    named |= set(map(letters_of, tables[0].names)) & set(map(letters_of, tables[1].names))
    sides = [[c for c in side if letters_of(c.name) not in named] for side in texts]
    labels = {c.name: set(map(plain, c.labels)) - {""} for x in sides for c in x if all(sides)}

    def shared(ours: Column, theirs: Column) -> tuple[int, float]:
        a, b = labels[ours.name], labels[theirs.name]
        is_key = ids.hardly_repeats(ours) or ids.hardly_repeats(theirs)
        return len(a & b) * is_key, min(len(a), len(b)) / 2

    proven = best_pairs(sides, shared)
    found = paired(tables[0].names, uses, given + proven, tables[1])
    for theirs, ours in list(found.items()) if proven else ():
        columns = tables[0].column(ours), tables[1].column(theirs)
        if letters_of(theirs) not in named and unrelated(*(c.labels for c in columns)):
            del found[theirs]
    return found, bool(proven)


def best_pairs(
    sides: Sequence[Sequence[Column]], shared: Callable[[Column, Column], tuple[int, float]]
) -> Pairs:
    """A column from each side, from the two that share most down, and none twice. `shared` gives
    how many values two columns share, and how many they must."""
    counts = {(a.name, b.name): shared(a, b) for a, b in itertools.product(*sides)}
    pairs: dict[str, str] = {}
    for (ours, theirs), (count, least) in sorted(counts.items(), key=lambda x: -x[1][0]):
        if count >= max(ids.ROWS_TO_TELL, least) and theirs not in pairs.values():
            pairs.setdefault(ours, theirs)
    return tuple(pairs.items())


def unrelated(*sides: Iterable[str]) -> bool:
    """Whether two sides have words, but under a tenth of the fewer are on both."""
    a, b = ({word for text in side for word in plain(text).split()} for side in sides)
    return 10 * len(a & b) < min(len(a), len(b))


def letters_of(name: str) -> str:
    return re.sub(r"[\W_]", "", folded(name))


def candidates(role: Role, columns: Sequence[Column], alone: bool) -> list[tuple[str, ...]]:
    """The columns that could have this role, which may be the only one that counts."""
    if role == "place":
        return places_in(columns)
    if role == "point":
        return points_in(columns, alone=True)
    if role in ("text", "category"):
        words = [c for c in columns if c.kind == "text" and not ids.is_called_id(c)]
        wording = list(filter(ids.is_wording, words))
        too_few_to_tell = all(len(column) < ids.ROWS_TO_TELL for column in words)
        chosen = (
            [*filter(ids.is_title, words)] or wording or (words if alone or too_few_to_tell else [])
        )
    else:
        chosen = [c for c in columns if role == item_role(c) or role == c.kind == "vector"]
    return [(column.name,) for column in chosen]
