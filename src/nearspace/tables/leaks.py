"""Columns that all but give away a target, as a copy of it or a later consequence of it does."""

import numpy as np

from nearspace._jit import Array
from nearspace.tables.table import Column, Table

_FEWEST_ROWS, _MOST_ROWS = 50, 20_000
GIVEN_AWAY = 0.9  # benchmarks/verdicts.py counts how often honest columns reach this
_MOST_CLASSES = 30  # a target with more values than this is a quantity


def giveaways(table: Table, target: Column) -> dict[str, float]:
    """The columns that alone remove nine tenths of the error in guessing `target`, best first.

    The rows are sorted by the column, and each row's target is guessed from the next row's. The
    score compares that error with the error in a random order, as Chatterjee's coefficient does.
    It finds any function of the target, and needs no model. A copy in a few bins removes less of
    the error, and is found the other way round: the target gives it away. A flag that is set only
    after one outcome removes less too, and is found by its values that go with that class alone.
    """
    random = np.random.default_rng(0)
    # Shuffled, since the file itself may be sorted by the target.
    rows = random.permutation(np.flatnonzero(~target.blank))[:_MOST_ROWS]
    if len(rows) < _FEWEST_ROWS or target.kind == "vector":
        return {}
    _, codes, counts = np.unique(target.values[rows], return_inverse=True, return_counts=True)
    if len(counts) < 2:
        return {}
    if classes := target.kind == "text" or len(counts) <= _MOST_CLASSES:
        goal, by_chance = codes, 1 - np.sum((counts / len(rows)) ** 2)
    else:
        goal = counts.cumsum()[codes] / len(rows)
        by_chance = 2 * np.mean(np.sort(goal) * np.linspace(-1, 1, len(rows)))  # Gini's mean gap
    scores, order = {}, np.argsort(codes, kind="stable")
    different = order[counts.cumsum() - 1]  # a row for each value of the target
    for column in table.columns:
        if column.name != target.name and column.kind != "vector":
            keys = _keys(column, random)[rows]
            steps = np.diff(goal[np.argsort(keys, kind="stable")])
            score = float(1 - np.mean(steps != 0 if classes else abs(steps)) / by_chance)
            bins = np.unique(keys, return_inverse=True)[1]
            # A quantity may stand for a group, as a route's length does, and so give away anything.
            in_order = target.kind == "text" or _in_runs(bins[different], fewest=0)
            binned = in_order and _in_runs(bins[order], _FEWEST_ROWS)
            kinds = bins if bins.max() < _MOST_CLASSES else column.blank[rows]
            if score >= GIVEN_AWAY or binned or (len(counts) == 2 and _settles(kinds, codes)):
                scores[column.name] = score
    return dict(sorted(scores.items(), key=lambda item: -item[1]))


def _in_runs(codes: Array, fewest: int) -> bool:
    """Whether the codes hardly ever change back, where chance gives over `fewest` changes."""
    counts = np.bincount(codes)
    needed = np.count_nonzero(counts) - 1
    by_chance = len(codes) - np.sum(counts**2) / len(codes) - needed
    changes = np.count_nonzero(np.diff(codes)) - needed
    return bool(by_chance >= fewest and changes <= (1 - GIVEN_AWAY) / 2 * by_chance)


def _settles(kinds: Array, outcomes: Array) -> bool:
    """Whether most rows of the rarer of two outcomes are of kinds that hardly have the other."""
    rare = outcomes == np.bincount(outcomes).argmin()
    sizes, cases = np.bincount(kinds), np.bincount(kinds, rare)
    return bool(cases[(sizes >= _FEWEST_ROWS) & (cases >= 0.99 * sizes)].sum() > rare.sum() / 2)


def _keys(column: Column, random: np.random.Generator) -> Array:
    """Text is coded in order of appearance, which would give away the order of the file."""
    if column.kind == "text":
        return random.permutation(len(column.labels)).take(column.values)
    return column.values
