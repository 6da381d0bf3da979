"""Pairs that a person has checked: what they teach, and the precision that they show."""

from typing import Any, NamedTuple, Self

import numpy as np

from nearspace._jit import Array
from nearspace.tables import Table, as_table
from nearspace.tables.parsing import as_measure
from nearspace.text import listed

_COLUMNS = ("left", "right", "match")
_DRAWS = 20_000


class Precision(NamedTuple):
    """The share of the matches that are right, with its 95% interval."""

    value: float
    low: float
    high: float


class Checks(NamedTuple):
    left: Array
    right: Array
    match: Array

    @classmethod
    def of(cls, given: Any, lefts: int, rights: int) -> Self:
        """From a table with these columns, or from triples. Rows with a blank are passed over."""
        if isinstance(given, list | tuple | np.ndarray):
            given = dict(zip(_COLUMNS, np.array(given, float).reshape(-1, 3).T, strict=True))
        table: Table = as_table(given)
        if not all(map(table.has, _COLUMNS)):
            raise ValueError(
                "checked pairs need the columns left, right and match (yes or no), "
                f"not {listed(table.names)}"
            )
        values = np.column_stack([as_measure(table.column(name)).values for name in _COLUMNS])
        values = np.unique(values[~np.isnan(values).any(axis=1)], axis=0)
        wrong = (values < 0) | (values >= [lefts, rights, 2]) | (values % 1 != 0)
        if wrong.any():
            row, column = np.argwhere(wrong)[0]
            allowed = [f"a row from 0 to {lefts - 1}", f"a row from 0 to {rights - 1}", "yes or no"]
            raise ValueError(
                f"a checked pair has {_COLUMNS[column]} {values[row, column]:g}, "
                f"which should be {allowed[column]}"
            )
        if len(twice := np.flatnonzero((values[1:, :2] == values[:-1, :2]).all(axis=1))):
            left, right, _ = values[twice[0]]
            raise ValueError(f"the pair {left:.0f}, {right:.0f} is checked as both yes and no")
        return cls(values[:, 0].astype(int), values[:, 1].astype(int), values[:, 2] == 1)

    def verdicts(self, left: Array, right: Array) -> Array:
        """For each of these pairs: 1 if it was checked as a match, 0 if as none, and else NaN."""
        keys, asked = self.left << 32 | self.right, left << 32 | right
        places = keys.searchsorted(asked)
        found = np.append(keys, -1)[places] == asked
        return np.where(found, np.append(self.match, False)[places], np.nan)


def shift_for(scores: Array, verdicts: Array) -> float:
    """What to add to all log odds so that these scores fit the verdicts, given a normal prior."""
    checked, shifts = ~np.isnan(verdicts), np.linspace(-6, 6, 121)[:, None]
    own = scores[checked].clip(0.01, 0.99)
    signed = (np.log(own / (1 - own)) + shifts) * (2 * verdicts[checked] - 1)
    loss = np.logaddexp(0, -signed).sum(axis=1) + shifts[:, 0] ** 2 / 2
    return float(shifts[loss.argmin(), 0])


def precision_of(verdicts: Array, doubtful: Array) -> Precision:
    """From the verdicts on the pairs that the model accepts, of which those checked as wrong are
    then dropped. The doubtful and the clear are sampled apart, since people check the doubtful."""
    random, right = np.random.default_rng(0), np.zeros(_DRAWS)
    for kind in (verdicts[doubtful], verdicts[~doubtful]):
        yes, no, unchecked = (kind == 1).sum(), (kind == 0).sum(), np.isnan(kind).sum()
        right += yes + random.binomial(unchecked, random.beta(yes + 0.5, no + 0.5, _DRAWS))
    shares = right / max(int(np.sum(verdicts != 0)), 1)
    return Precision(float(shares.mean()), *np.quantile(shares, [0.025, 0.975]).tolist())
