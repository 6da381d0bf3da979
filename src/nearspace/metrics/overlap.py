"""Distances that depend only on two sizes and on how much the items have in common.

Each formula also gives `needed(a, b, span)`: the least overlap that puts items of sizes a and b
within `span`. It never falls as b grows, and serves a vector of sizes too.
"""

from typing import Any, NamedTuple

import numpy as np

from nearspace._jit import Array, record
from nearspace._jit.vectors import Vector, load, popcount, store
from nearspace.points.ragged import Runs


@record
class Difference(NamedTuple):
    """What either item has and the other lacks."""

    unused: int = 0

    def value(self, common: int, sizes: int) -> float:
        return float(sizes - 2 * common)

    def needed(self, a: float, b: Vector, span: float) -> Vector:
        return (b + (a - span)) * 0.5


@record
class Jaccard(NamedTuple):
    unused: int = 0

    def value(self, common: int, sizes: int) -> float:
        return (sizes - 2 * common) / max(sizes - common, 1)

    def needed(self, a: float, b: Vector, span: float) -> Vector:
        similarity = max(1 - span, 0.0)
        return (b + a) * (similarity / (1 + similarity))


@record
class Dice(NamedTuple):
    unused: int = 0

    def value(self, common: int, sizes: int) -> float:
        return (sizes - 2 * common) / max(sizes, 1)

    def needed(self, a: float, b: Vector, span: float) -> Vector:
        return (b + a) * (0.5 * max(1 - span, 0.0))


FORMULAS = {"hamming": Difference(), "jaccard": Jaccard(), "dice": Dice()}


@record
class BitRuler(NamedTuple):
    formula: Any
    sites: Array
    site_sizes: Array
    queries: Array
    query_sizes: Array

    def focus(self, query: int) -> int:
        return query

    def span(self, distance: float) -> float:
        return distance

    def distance(self, query: int, site: int, cutoff: float) -> float:
        width, common = self.sites.shape[1], 0
        for word in range(width):
            ours = load(self.queries, query * width + word, 0.0)
            common += popcount(ours & load(self.sites, site * width + word, 0.0))
        sizes = np.int64(load(self.query_sizes, query, 0.0)) + load(self.site_sizes, site, 0.0)
        return self.formula.value(common, sizes)  # type: ignore[no-any-return]


@record
class SetRuler(NamedTuple):
    formula: Any
    sites: Runs
    queries: Runs
    marks: Array  # 1 for each element of the query
    held: Array  # one number: that query

    def mark(self, query: int, value: int) -> None:
        for position in range(self.queries.start(query), self.queries.start(query + 1)):
            store(self.marks, self.queries.at(position), np.uint8(value))

    def focus(self, query: int) -> int:
        self.mark(self.held[0], 0)
        self.mark(query, 1)
        self.held[0] = query
        return self.queries.size(query)

    def span(self, distance: float) -> float:
        return distance

    def distance(self, size: int, site: int, cutoff: float) -> float:
        common = np.int64(0)
        for position in range(self.sites.start(site), self.sites.start(site + 1)):
            common += np.int64(load(self.marks, self.sites.at(position), 0.0))
        return self.formula.value(common, size + self.sites.size(site))  # type: ignore[no-any-return]
