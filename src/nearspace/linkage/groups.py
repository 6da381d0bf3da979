"""The rows of one table that are the same thing."""

import re
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from nearspace import tables
from nearspace._jit import Array, thread_count
from nearspace.linkage.candidates import NEIGHBORS, Candidates, Search
from nearspace.linkage.evidence import CERTAIN, CLEAR, Evidence, Terms, logistic, weighted
from nearspace.linkage.fields import (
    LONGEST_NAME,
    Field,
    as_records,
    holds_names,
    naming,
    own_fields,
    with_names_of_index,
    without_index,
    worded,
)
from nearspace.linkage.weights import DUPLICATES, Weights
from nearspace.tables import Column, Recipe, Table, ids
from nearspace.tables.choices import Choices
from nearspace.tables.roles import item_role
from nearspace.tables.table import relabeled
from nearspace.text import counted

_CROWDED = 0.5  # if a row's last neighbor is this alike, its group may go on beyond it
_MOST_NEIGHBORS, _MOST_PAIRS = 100, 1_000_000
_DOUBTFUL = 0.5  # log odds that are just enough for a group
_LEAST_COSINE = 0.25
_REPETITIVE = 1 / 3  # where so many rows have plain duplicates, variants are duplicates too
_SEPARATORS = re.compile(r"[.,]?(?:\s+|$)")


@dataclass(frozen=True, eq=False, repr=False)
class Groups:
    """For each row, the `first` row that is the same thing, which may be the row itself.

    `score` is that of the row's best match in its group, from 0 to 1, and is not a probability.
    `doubtful` marks the rows in a group that a person should check.
    """

    first: Array
    score: Array
    doubtful: Array
    notes: tuple[str, ...]

    def __repr__(self) -> str:
        sizes = np.bincount(self.first)
        return (
            f"Groups({sizes[sizes > 1].sum():,} rows in {counted(len(sizes[sizes > 1]), 'group')})"
        )

    def __str__(self) -> str:
        return "\n".join(self.notes)


def deduplicate(data: Any, *, threads: int | None = None, **columns: Any) -> Groups:
    """Group the rows of a table, or the texts of a list, that are the same thing.

    It needs no radius: it learns from the table how much each column's agreement is worth, as
    `match` does, and takes the same options for the columns. It refuses a table without names.

    >>> names = ["Eva Lind", "Omar Haddad", "Li Wei", "Lind, Éva"]
    >>> deduplicate({"name": names, "born": [1984, 1990, 1975, 1984]}).first
    array([0, 1, 2, 0])
    """
    return groups_in(with_names_of_index(data), tables.metric(**columns), threads)


def holds_records(table: Table, recipe: Recipe) -> bool:
    """Whether a table has names or other wording, and no molecule, hash or embedding."""
    table, choices = without_index(table, recipe.choices), recipe.choices
    return (
        bool(len(table)) and not any(map(item_role, table.columns)) and _has_names(table, choices)
    )


def _has_names(table: Table, choices: Choices) -> bool:
    allowed = (c for c in table.columns if c.name not in choices.ignore and c.name != choices.id)
    names = [c.name for c in allowed if holds_names(c) or c.name in choices.text]
    return any(not choices.columns or name in choices.columns for name in names)


def groups_in(data: Any, recipe: Recipe, threads: int | None = None) -> Groups:
    """`deduplicate`, with the options for the columns as a `Recipe`."""
    table = as_records(data, recipe)
    fields = own_fields(table, recipe.choices)
    if len(fields) > 1 and not _has_names(table, recipe.choices):
        raise ValueError(
            "no column holds names, so rows that are alike may well be different things: "
            "use nearspace.nets.duplicates, or name a column that identifies them with text="
        )
    grouping = Grouping.of(fields, len(table), thread_count(threads))
    evidence, equal, scores = grouping.evidence, grouping.copies, logistic(grouping.log_odds())
    pairs, first = evidence.pairs, grouping.firsts(scores)
    inside = first[pairs.rows] == first[pairs.others]
    best = _best_of_each_row(pairs[inside], scores[inside], len(table))
    sure = inside & (scores >= CLEAR) & ~evidence.unusual(scores)
    plain = sure.copy()
    plain[sure] = ~((clear := evidence[sure]).variants | clear.extended)
    if _best_of_each_row(pairs, plain, len(table)).mean() < _REPETITIVE:
        sure = plain
    doubtful = (best > 0) & (best < 1) & (_best_of_each_row(pairs, sure, len(table)) == 0)
    copied = np.bincount(equal)[equal] > 1  # these share their doubt, unless they lead the group
    doubtful, best[copied] = doubtful[equal] & ~(copied & (equal == first)), 1
    return Groups(first, best, doubtful, tuple(evidence.described(scores)))


@dataclass(frozen=True, eq=False)
class Grouping:
    """The evidence on each pair of different rows that are near."""

    evidence: Evidence
    copies: Array  # for each row, the first that equals it
    strangers: Array  # the pairs that only their names tell apart
    corrected: Array  # those with one name, whose numbers seem only rounded or corrected

    @classmethod
    def of(cls, fields: list[Field], count: int, threads: int) -> Self:
        copies, used, name = _first_equal_rows(fields, count), worded(fields), naming(fields)
        evidence = _evidence(fields, used, name, np.unique(copies), threads)
        if serials := [field for field in used if _is_serial(field, evidence, count)]:
            used = [field for field in used if field not in serials] or used
            evidence = _evidence(fields, used, name, np.unique(copies), threads)
        none = np.zeros(len(evidence.pairs), bool)
        corrected = evidence.nearly_equal() if name else none
        relatives = evidence.relatives(evidence.first_odds(DUPLICATES))
        if evidence.renamed.any() and not relatives.any():
            # A few true duplicates can teach the model to accept relatives too.
            relatives = evidence.relatives(cls(evidence, copies, none, corrected).log_odds())
        return cls(evidence, copies, evidence.of_kinds(relatives > 0), corrected)

    def log_odds(self, weights: Weights = DUPLICATES) -> Array:
        terms = self.terms(weights)
        odds = weighted(terms, weights.pair) + weighted(terms, weights.prior)
        odds = np.where(self.corrected, np.maximum(odds, _DOUBTFUL), odds)
        return np.select([self.evidence.equal, self.strangers], [CERTAIN, -CERTAIN], odds)

    def terms(self, weights: Weights) -> Terms:
        """The signs, and what the scores that they give show about the table."""
        first = self.evidence.first_odds(weights)
        scores = np.where(self.evidence.equal, 1, logistic(first) * ~self.strangers)
        ends, both = self.evidence.pairs.both_ways().rows, np.tile(scores, 2)
        rivals = (np.bincount(ends, both)[ends] - both).reshape(2, -1).max(axis=0)
        # Some true duplicates have the very same name, but the sizes or models of a series do not.
        unequal = ~self.evidence.same_name * (len(self.evidence.used) > 1)
        return {
            "all renamed": (np.sum(scores**2 * unequal) / (scores @ scores + 0.5)) ** 8,
            **self.evidence.signs,
            **self.evidence.learned(scores),
            "duplicates of a row": np.log1p(both.sum() / len(self.copies)),
            "rivals": np.log1p(rivals),
        }

    @property
    def is_series(self) -> bool:
        """Whether the likeliest pairs look more like models or editions than like duplicates."""
        terms = self.terms(DUPLICATES)
        return bool(max(terms["series"], terms["all renamed"]) > 0.5)

    def firsts(self, scores: Array) -> Array:
        """The first row of each row's group."""
        return _average_linkage(self.evidence.pairs, scores, len(self.copies))[self.copies]


def _first_equal_rows(fields: list[Field], count: int) -> Array:
    """For each row, the first that is equal in every field. A blank row is equal to no other."""
    columns = [
        field.spelling if field.measures is None else Column("", "vector", field.measures)
        for field in fields
    ]
    return np.where(ids.blank_rows(columns), np.arange(count), ids.first_equal_rows(columns))  # type: ignore[arg-type]


def _is_serial(field: Field, evidence: Evidence, count: int) -> bool:
    """Whether a field is a code, such as an account number, that even rows which agree in all else
    do not share. It then says nothing against any one pair."""
    if not field.is_code or field.surprise < np.log(count) - 0.2 or len(evidence.used) < 2:
        return False
    alike = evidence.similarities[field.name][evidence.agree_without(field.name)]
    return bool(np.sum(alike < 1) >= 3 + 9 * np.sum(alike == 1))


def _evidence(
    fields: list[Field], used: list[Field], name: Field | None, distinct: Array, threads: int
) -> Evidence:
    search = Search.of(used, distinct, None, threads)
    pairs = _candidates(search)
    evidence = Evidence.of(pairs, search.words, fields, used, name, threads)
    ends = pairs.both_ways()
    leads = (ends.cosine - np.maximum(ends.rivals(ends.cosine), _LEAST_COSINE)).reshape(2, -1)
    evidence.signs["lead"] = np.float32(leads.min(axis=0).clip(0))
    evidence.signs["lag"] = np.float32(leads.max(axis=0).clip(max=0))
    return evidence


def _candidates(search: Search) -> Candidates:
    pairs = search.candidates(search.searched, NEIGHBORS)
    crowded = np.unique(pairs.rows[pairs.background > _CROWDED])
    k = min(_MOST_PAIRS // max(len(crowded), 1), _MOST_NEIGHBORS)
    if len(crowded) and k > NEIGHBORS:
        pairs = pairs[pairs.background <= _CROWDED].join(search.candidates(crowded, k))
    pairs = pairs[pairs.cosine > _LEAST_COSINE]
    low, high = np.minimum(pairs.rows, pairs.others), np.maximum(pairs.rows, pairs.others)
    once = np.unique(low << 32 | high, return_index=True)[1]
    return Candidates(low[once], high[once], pairs.cosine[once], pairs.background[once])


def _best_of_each_row(pairs: Candidates, scores: Array, count: int) -> Array:
    best = np.zeros(count)
    for rows in (pairs.rows, pairs.others):
        np.maximum.at(best, rows, scores)
    return best


def _average_linkage(pairs: Candidates, scores: Array, count: int) -> Array:
    """The first row of each row's group. Two groups merge only if their rows match on average,
    so a row that resembles two unrelated rows does not join them."""
    order = np.argsort(-scores, kind="stable")[: np.count_nonzero(scores > 0.02)]
    ends = zip(pairs.rows[order].tolist(), pairs.others[order].tolist(), strict=True)
    score = dict(zip(ends, scores[order].tolist(), strict=True))
    first, members, refused = list(range(count)), {}, set()  # type: ignore[var-annotated]
    for pair in (pair for pair in score if score[pair] > 0.5):
        a, b = sorted(first[row] for row in pair)
        ours, theirs = members.get(a, [a]), members.get(b, [b])
        if a == b or (attempt := (a, b, len(ours), len(theirs))) in refused:
            continue
        total = sum(score.get((x, y) if x < y else (y, x), 0) for x in ours for y in theirs)
        if total <= len(ours) * len(theirs) / 2:
            refused.add(attempt)
            continue
        members[a] = ours + theirs
        for row in theirs:
            first[row] = a
    return np.array(first)


def namesakes(table: Table, first: Array, id: str | None = None) -> Array:
    """Which rows have an id of their own, and equal their `first` row in so little else that they
    may be different things, as towns of one name are. The columns are taken to be independent."""
    own, count = ids.own_ids(table, id), len(table)
    named = [table.column(x) for x in own if x == id or ids.is_called_id(table.column(x))]
    if not named:
        return np.zeros(count, bool)
    by_chance, copies = np.full(count, float(count)), np.bincount(first)[first]
    for column in (column for column in table.columns if column.name not in own):
        equal = ids.first_equal_rows([column])
        by_chance *= (np.bincount(equal)[equal] - copies + 1) / count
        if column.labels:
            by_chance *= np.array([len(x) <= LONGEST_NAME for x in column.labels])[column.values]
    same_id = ids.first_equal_rows(named)
    return np.asarray((same_id != same_id[first]) & (by_chance > max(0.002, 1.5 / count)))


def tidied_names(table: Table) -> dict[str, Column]:
    """The columns of names, in a form that is equal only if they are the same beyond doubt.

    Case, spacing and a comma or period after a word do not count. A single word or a name with a
    digit stays as it is, since Polish is not polish and 5 mW is not 5 MW.
    """

    def tidy(name: str) -> str:
        is_literal = any(map(str.isdigit, name)) or " " not in name
        return name if is_literal else _SEPARATORS.sub(" ", name.lower())

    names = (replace(column, order=()) for column in table.columns if holds_names(column))
    return {column.name: relabeled(column, list(map(tidy, column.labels))) for column in names}
