"""Columns that all but give away a target, as a copy of it or a later consequence of it does."""

import numpy as np

from nearspace._jit import Array
from nearspace.tables.table import Column, Table

_FEWEST_ROWS, _MOST_ROWS = 50, 20_000
_GIVEN_AWAY = 0.9  # benchmarks/verdicts.py counts how often honest columns reach this
_MOST_CLASSES = 30  # a target with more values than this is a quantity


def giveaways(table: Table, target: Column) -> dict[str, float]:
    """The columns that alone remove nine tenths of the error in guessing `target`, best first.

    The rows are sorted by the column, and each row's target is guessed from the next row's. The
    score compares that error with the error in a random order, as Chatterjee's coefficient does.
    It finds any function of the target, and needs no model.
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
    scores = {}
    for column in table.columns:
        if column.name != target.name and column.kind != "vector":
            steps = np.diff(goal[np.argsort(_keys(column, random)[rows], kind="stable")])
            scores[column.name] = float(
                1 - np.mean(steps != 0 if classes else abs(steps)) / by_chance
            )
    best = sorted(scores, key=lambda name: -scores[name])
    return {name: scores[name] for name in best if scores[name] >= _GIVEN_AWAY}


def _keys(column: Column, random: np.random.Generator) -> Array:
    """Text is coded in order of appearance, which would give away the order of the file."""
    if column.kind == "text":
        return random.permutation(len(column.labels)).take(column.values)
    return column.values
