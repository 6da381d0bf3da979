"""When names, titles and codes count toward a table's distance, and with what weight.

Alike customers need not have alike names, so such columns count only where the others cannot tell
the rows apart.
"""

import numpy as np

from nearspace.tables.ids import different_rows, hardly_repeats, is_called_id, is_title
from nearspace.tables.roles import Use
from nearspace.tables.table import Column, Table

# Both weights are from a join of product catalogs: see "When text counts" in docs/tables.md.
_SLIGHT_WEIGHT = 0.02  # it only settles close calls
_WEIGHT_OF_A_DESCRIPTION = 0.1
_LONGEST_TITLE = 100  # letters, on average


def all_evidence(wording: list[Column], codes: list[Column]) -> list[Use]:
    """What shows that two rows are no duplicates: any text, and a shared id such as user_id."""
    shared = [column for column in codes if is_called_id(column) and not hardly_repeats(column)]
    texts = [Use("text", (column.name,)) for column in wording]
    return [*(Use("category", (column.name,)) for column in shared), *texts]


def with_needed_text(table: Table, others: list[Use], wording: list[Column]) -> list[Use]:
    """The other columns and the text, if it is needed, or else nothing."""
    measures = [use for use in others if use.role not in ("category", "rank")]
    little = len(others) <= 3 and [use.role for use in measures] in ([], ["number"])
    if little and any(map(is_title, wording)):
        return [*(_slight(use) if use in measures else use for use in others), *_weighted(wording)]
    if not wording or not _have_many_ties(table, others, wording):
        return []
    filled = [use for use in measures if table.column(use.columns[0]).blank.mean() < 0.5]
    return [*others, *(map(_slight, _weighted(wording)) if filled[1:] else _weighted(wording))]


def with_needed_codes(table: Table, uses: list[Use], codes: list[Column]) -> list[Use]:
    """`uses`, and if they tie, the ids of other things. Beside one column, any code counts."""
    codes = [column for column in codes if len(uses) <= 1 or is_called_id(column)]
    if not codes or not _have_many_ties(table, uses, codes):
        return uses
    return [*uses, *(Use("category" if is_called_id(c) else "text", (c.name,)) for c in codes)]


def _have_many_ties(table: Table, uses: list[Use], others: list[Column]) -> bool:
    """Whether rows that agree in `uses` come, on average, in two versions of the `others`."""
    if not uses or any(use.role in ("text", "vector") for use in uses):
        return not uses
    columns = [table.column(name) for use in uses for name in use.columns]
    return different_rows([*columns, *others]) >= 2 * different_rows(columns)


def _weighted(wording: list[Column]) -> list[Use]:
    """Names and titles come before text that is long or often blank, such as a description."""
    brief = list(filter(_is_brief, wording)) or wording
    return [
        Use("text", (c.name,), 1.0 if c in brief else _WEIGHT_OF_A_DESCRIPTION) for c in wording
    ]


def _is_brief(column: Column) -> bool:
    letters = np.mean([len(label) for label in column.labels[:1000]])
    return bool(letters <= _LONGEST_TITLE and column.blank.mean() < 0.1)


def _slight(use: Use) -> Use:
    return use._replace(weight=_SLIGHT_WEIGHT * use.weight)
