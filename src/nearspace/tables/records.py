"""Rows of a table as kernels see them, and the distance between two of them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from nearspace._jit import Array, record
from nearspace._jit.vectors import load
from nearspace.metrics.norms import LARGEST_SAFE, SMALLEST_SAFE
from nearspace.points import Dense, Points
from nearspace.stored import stored

_BOOST = 2.0**600


@stored("tables.Records")
@dataclass(frozen=True, eq=False)
class Records(Points):
    """Each row's measures in their own units, NaN where blank, then a code for each category."""

    values: Array

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: Array) -> Self:
        return replace(self, values=self.values.take(rows, axis=0))

    def join(self, others: Sequence[Self]) -> Self:
        return replace(self, values=np.concatenate([part.values for part in (self, *others)]))

    def keys(self) -> Array:
        return Dense(self.values).keys()

    def equal(self, other: Self) -> Array:
        return np.asarray((self.values.view(np.uint64) == other.values.view(np.uint64)).all(axis=1))


@record
class RecordRuler(NamedTuple):
    """Values are subtracted before they are scaled, so equal differences tie exactly."""

    sites: Array
    queries: Array
    factors: Array  # for each measure
    centers: Array  # for each measure: where a blank stands
    penalties: Array  # for each column: what a lone blank or another category adds to the square

    def focus(self, query: int) -> int:
        return query * len(self.penalties)

    def span(self, distance: float) -> float:
        return distance

    def square(self, ours: int, theirs: int, boost: float) -> float:
        total = penalty = 0.0
        for column in range(len(self.factors)):
            a, b = load(self.queries, ours + column, 0.0), load(self.sites, theirs + column, 0.0)
            gap = a - b
            if gap != gap:
                gap = 0.0
                if a == a or b == b:
                    gap = (a if a == a else b) - load(self.centers, column, 0.0)
                    penalty += load(self.penalties, column, 0.0)
            gap = gap * load(self.factors, column, 0.0) * boost
            total += gap * gap
        for column in range(len(self.factors), len(self.penalties)):
            a, b = load(self.queries, ours + column, 0.0), load(self.sites, theirs + column, 0.0)
            penalty += load(self.penalties, column, 0.0) * (a != b)
        return total + penalty * boost * boost

    def distance(self, probe: int, site: int, cutoff: float) -> float:
        boost = 1.0
        while True:  # twice where the square leaves float64's range
            total = self.square(probe, site * len(self.penalties), boost)
            if SMALLEST_SAFE < total < LARGEST_SAFE or boost != 1.0:
                distance = math.sqrt(total) / boost
                return distance if distance < math.inf else math.nan
            boost = _BOOST if total < 1 else 1 / _BOOST
