"""Matching two tables, and the result."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nearspace import tables
from nearspace._jit import Array, thread_count
from nearspace.linkage import model
from nearspace.linkage.checks import Checks, Precision, precision_of, shift_for
from nearspace.linkage.evidence import CLEAR
from nearspace.linkage.fields import as_records, blocks, shared_fields, with_names_of_index
from nearspace.points.kinds import gathered
from nearspace.tables import Recipe, Table
from nearspace.tables.choices import Choices
from nearspace.tables.frames import has_names, is_frame, is_named_series, named_columns
from nearspace.tables.table import as_tuple, distinct_names
from nearspace.text import counted, listed

_FEW = 0.01  # of the smaller table's rows
_MOST_COLUMNS = 100  # of a record: a longer series is a column, whatever it holds


@dataclass(frozen=True, eq=False, repr=False)
class Links:
    """The matches between two tables. It prints as what was learned from them.

    `left`, `right`, `score` and `doubtful` have an entry for each match, in order of left row. A
    score runs from 0 to 1 and ranks the matches, but it is not a probability.
    """

    left: Array
    right: Array
    score: Array
    doubtful: Array
    cutoff: float
    precision: Precision | None  # if some pairs were checked
    notes: tuple[str, ...]
    details: dict[str, Array]  # the first columns of `to_frame`, masked where they are empty
    sides: tuple[Any, Any]  # as they were given

    def __len__(self) -> int:
        return len(self.left)

    def __repr__(self) -> str:
        return f"Links({counted(len(self), 'match', 'matches')}, {self.doubtful.sum():,} doubtful)"

    def __str__(self) -> str:
        return "\n".join(self.notes)

    def to_frame(self) -> Any:
        """Every left row with its match or none, and both sides' columns.

        It is a Polars frame or an Arrow table if the left side was one, and else a pandas frame.
        """
        library = type(self.sides[0]).__module__.partition(".")[0]
        if library == "polars":
            import polars as pl

            return pl.from_arrow(self._to_arrow())
        return self._to_arrow() if library == "pyarrow" else self._to_pandas()

    def _to_arrow(self) -> Any:
        import pyarrow as pa

        details, (left, right) = pa.table(self.details), map(_arrow_table, self.sides)
        parts = details, left, right.take(details["right"])
        names = joined_names(*(part.column_names for part in parts))
        return pa.table([column for part in parts for column in part.columns], names)

    def _to_pandas(self) -> Any:
        import pandas as pd

        sides = (_for_pandas(_cells(side)) for side in self.sides)
        left, right = (pd.DataFrame(side).reset_index(drop=True) for side in sides)
        details = pd.DataFrame(self.details).astype({"right": "Int64", "runner_up": "Int64"})
        whole = right.select_dtypes(["integer", "bool"]).convert_dtypes().dtypes  # not to floats
        right = right.astype(whole.to_dict()).reindex(details["right"].fillna(-1).astype(int))
        frame = pd.concat([details, left, right.reset_index(drop=True)], axis=1)
        return frame.set_axis(joined_names(details, left, right), axis=1)


def _for_pandas(data: Any) -> Any:
    """A frame or its columns, converted by their own library: NumPy would misread their blanks."""
    if isinstance(data, dict):
        return {name: _for_pandas(cells) for name, cells in data.items()}
    return data.to_pandas() if hasattr(type(data), "to_pandas") else data


def _arrow_table(data: Any) -> Any:
    import pyarrow as pa

    cells = _cells(data)
    if hasattr(type(cells), "reset_index"):
        return pa.Table.from_pandas(cells, preserve_index=False)
    return cells.to_arrow() if hasattr(type(cells), "to_arrow") else pa.table(cells)


def _cells(data: Any) -> Any:
    """A library's frame as it is, and any other side as a dictionary of columns."""
    if is_frame(data):
        return data
    if not has_names(data):
        return {"text": list(gathered(data))}
    columns = data.to_dict() if isinstance(data, Table) else named_columns(data)
    return {name: _by_position(cells) for name, cells in columns.items()}


def _by_position(cells: Any) -> Any:
    """One cell for each row: pandas would align series by index, and refuses a matrix."""
    if hasattr(type(cells), "reset_index"):
        return cells.reset_index(drop=True)
    return list(cells) if getattr(cells, "ndim", 1) > 1 else cells


def joined_names(own: Iterable[str], left: Iterable[Any], right: Iterable[Any]) -> list[str]:
    """The headings of a joined table. Both sides' columns have a prefix, so none is lost."""
    return distinct_names([*own, *(f"left_{x}" for x in left), *(f"right_{x}" for x in right)])


def match(
    left: Any,
    right: Any,
    one_to_one: bool = False,
    *,
    same: str | Iterable[str] = (),
    checked: Any = None,
    threads: int | None = None,
    **columns: Any,
) -> Links:
    """Give each row of `left` the row of `right` that is the same thing, or none.

    Each side is a table or a list of texts. It needs no labels and no cut-off: it learns from the
    tables how much each column's agreement is worth. With `one_to_one`, a right row is used at most
    once. Matches must be equal in the columns named by `same`. `checked` is a table of pairs that
    you have checked, with the columns left, right and match; they are obeyed and learned from.
    `columns`, `ignore`, `text`, `place`, `pair` and the like are as in `ns.tables.metric`.

    >>> links = match(["Lind, Éva", "Omar Hadad", "Li Wei"], ["Omar Haddad", "Eva Lind"])
    >>> links.left, links.right
    (array([0, 1]), array([1, 0]))
    """
    left, right = (with_names_of_index(_in_memory(side)) for side in (left, right))
    recipe = tables.metric(**columns)
    sides = _row_or_column(left, right, recipe), _row_or_column(right, left, recipe)
    return links_between(sides, recipe, one_to_one, same, checked, threads)


def _row_or_column(side: Any, other: Any, recipe: Recipe) -> Any:
    """A series is a column of texts, but one row if its index names a column of the other table."""
    if is_named_series(other) and (_seems_a_row(side) or _seems_a_row(other)):
        other = [other]
    if not (is_named_series(side) and has_names(other)):
        return side
    paired = (name for pair in recipe.choices.pair if side.index.isin(pair).any() for name in pair)
    names = [*side.index, *paired]
    return [side] if any(map(recipe.table_of(other).has, names)) else side


def _seems_a_row(side: Any) -> bool:
    """A row is named by its label, which is seldom text, or has both text and other cells."""
    if not is_named_series(side) or len(side) > _MOST_COLUMNS:
        return False
    is_text = {isinstance(cell, str) for cell in side.dropna()}
    return len(is_text) > 1 or not isinstance(side.name, str | None)


def _in_memory(data: Any) -> Any:
    """An iterator or a lazy frame is read once, for the matches and for `to_frame`."""
    if isinstance(data, Iterator):
        return list(data)
    return data.collect() if hasattr(type(data), "collect") else data


def links_between(
    sides: tuple[Any, Any],
    recipe: Recipe,
    one_to_one: bool = False,
    same: str | Iterable[str] = (),
    checked: Any = None,
    threads: int | None = None,
) -> Links:
    """`match`, with the options for the columns as a `Recipe`."""
    names, choices = as_tuple(same), recipe.choices
    left, right = (as_records(side, recipe, names) for side in sides)
    lefts, rights = len(left), len(right)
    checks = Checks.of([] if checked is None else checked, lefts, rights)
    in_blocks = blocks(left, right, names, choices) if names else None
    matching, unpaired = matching_of(left, right, choices, one_to_one, in_blocks, checks, threads)
    evidence, pairs = matching.evidence, matching.evidence.pairs
    verdicts = checks.verdicts(pairs.rows, pairs.others - lefts)
    odds = matching.log_odds(verdicts)
    odds += shift_for(model.scores_of(pairs, odds, one_to_one), verdicts)
    scores, cutoff, chosen = model.decided(pairs, odds, one_to_one)
    precision = None
    if checked is not None:
        precision = precision_of(verdicts[chosen], scores[chosen] < CLEAR)
        odds = np.where(np.isnan(verdicts), odds, np.where(verdicts == 1, np.inf, -np.inf))
        scores, cutoff, chosen = model.decided(pairs, odds, one_to_one)
    details = _details(matching, scores, cutoff, chosen)
    chosen = chosen[np.argsort(pairs.rows[chosen])]
    rows, doubtful = pairs.rows[chosen], details["doubtful"]
    notes = [*evidence.described(scores), *_outcome(details, cutoff, rights, precision)]
    if unpaired:
        notes.insert(0, f"not compared: {listed(unpaired)} (name a partner with --pair, or pair=)")
    found = rows, pairs.others[chosen] - lefts, scores[chosen], doubtful[rows]
    return Links(*found, cutoff, precision, tuple(notes), details, sides)


def matching_of(
    left: Table,
    right: Table,
    choices: Choices,
    one_to_one: bool,
    in_blocks: Array | None,
    checks: Checks,
    threads: int | None,
) -> tuple[model.Matching, list[str]]:
    """The evidence, and the columns that it leaves out for want of a partner. If the likeliest
    matches show that two such columns hold the same values, they are paired."""
    options = len(left), one_to_one, in_blocks, checks, thread_count(threads)
    shared = shared_fields(left, right, choices)
    matching = model.Matching.of(shared.fields, *options)
    if all(shared.unpaired) and (more := shared.pairs_by_values(*matching.likeliest())):
        shared = shared_fields(left, right, replace(choices, pair=(*choices.pair, *more)))
        matching = replace(matching, evidence=matching.evidence.with_fields(shared.fields))
    return matching, [c.name for side in shared.unpaired for c in side if all(shared.unpaired)]


def _details(
    matching: model.Matching, scores: Array, cutoff: float, chosen: Array
) -> dict[str, Array]:
    """For each left row, its match and the best of its other candidates."""
    evidence, lefts = matching.evidence, matching.lefts
    pairs, others = evidence.pairs, scores.copy()
    others[chosen] = -1
    seconds = pairs.firsts((others == pairs.best(others)) & (others >= 0))

    def by_row(values: Array, taken: Array) -> Any:
        column = np.ma.masked_array(np.zeros(lefts, values.dtype), True)
        column[pairs.rows[taken]] = values
        return column

    score, second = by_row(scores[chosen], chosen), by_row(scores[seconds], seconds)
    close = second.filled(0) >= np.where(score.mask, cutoff / 2, CLEAR)
    unusual = evidence.unusual(scores)[chosen] | matching.suspects(chosen)
    odd = by_row(unusual, chosen).filled(False)
    namesake = by_row(evidence.same_name[seconds], seconds).filled(False) & score.mask
    agree, differ = evidence.verdicts(chosen)
    return {
        "left": np.arange(lefts),
        "right": by_row(pairs.others[chosen] - lefts, chosen),
        "score": score.round(4),
        "doubtful": (score.filled(1) < CLEAR) | close | odd | namesake,
        "runner_up": by_row(pairs.others[seconds] - lefts, seconds),
        "runner_up_score": second.round(4),
        "agree": by_row(agree, chosen),
        "differ": by_row(differ, chosen),
    }


def _outcome(
    details: dict[str, Array], cutoff: float, rights: int, precision: Precision | None
) -> Iterator[str]:
    matched, doubtful = ~np.ma.getmaskarray(details["right"]), details["doubtful"]
    if np.sum(np.ma.filled(details["score"], 0) >= CLEAR) < _FEW * min(len(matched), rights):
        yield "the tables seem to have little or nothing in common"
    elif np.sum(matched & doubtful) > np.sum(matched & ~doubtful):
        yield "most matches are doubtful: check some, and pass them back as checked pairs"
    weak = counted(np.sum(matched & doubtful), "match", "matches")
    missed = counted(np.sum(~matched & doubtful), "near miss", "near misses")
    yield (
        f"matched {matched.sum():,} of {counted(len(matched), 'left row')} at a cut-off of "
        f"{cutoff:.2f}; marked as doubtful: {weak} and {missed}"
    )
    if precision:
        yield "by the checked pairs, precision is {:.0%} (95% interval {:.0%} to {:.0%})".format(
            *precision
        )
