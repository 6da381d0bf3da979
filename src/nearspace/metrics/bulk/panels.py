"""Distances between rows of numbers, with a site in each lane.

Every lane adds its terms in the order that the ruler does, so the results agree to the last bit.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from nearspace._jit import Array, inline, kernel, record
from nearspace._jit.vectors import Vector, load, splat, store
from nearspace.metrics.bulk.counters import aligned_empty
from nearspace.metrics.bulk.tiles import Filler, Tile
from nearspace.metrics.columnwise import ColumnRuler
from nearspace.metrics.norms import LANES, LARGEST_SAFE, SMALLEST_SAFE, NormRuler, weight_of

_SITES = 16  # in a vector
_PANEL_NUMBERS = 3072  # they stay in the first cache
_Totals = tuple[Vector, Vector]


@record
class _Norm(NamedTuple):
    norm: Any
    curve: Any
    weights: Array | None

    def add(self, totals: _Totals, ours: Vector, theirs: Vector, column: int) -> _Totals:
        weight = weight_of(self.weights, column, 0.0)
        return self.norm.add(totals[0], abs(ours - theirs), weight), totals[1]

    def merge(self, a: _Totals, b: _Totals) -> _Totals:
        return self.norm.merge(a[0], b[0]), a[1]

    def value(self, total: float, _: float) -> float:
        distance = self.curve.value(total, self.norm.root(total))
        return distance if (total > SMALLEST_SAFE) & (total < LARGEST_SAFE) else math.nan


@record
class _Sums(NamedTuple):
    formula: Any

    def add(self, totals: _Totals, ours: Vector, theirs: Vector, column: int) -> _Totals:
        return self.merge(totals, self.formula.terms(ours, theirs))

    def merge(self, a: _Totals, b: _Totals) -> _Totals:
        return a[0] + b[0], a[1] + b[1] if self.formula.divides() else a[1]

    def value(self, top: float, bottom: float) -> float:
        return self.formula.value(top, bottom)  # type: ignore[no-any-return]


@record
class _Panel(NamedTuple):
    """Some sites and one query, as float64."""

    fold: Any  # _Norm or _Sums
    sites: Array  # by vector, then column, then lane
    query: Array
    tops: Array
    bottoms: Array

    def hold_sites(self, rows: Any, first: int, count: int) -> None:
        width = len(self.query)
        for place in range(count + -count % _SITES):
            site, lane = first + min(place, count - 1), place % _SITES
            for column in range(width):
                value = rows.at(site, site * width + column, 0.0)
                store(self.sites, (place - lane) * width + column * _SITES + lane, value)

    def hold_query(self, rows: Any, query: int) -> None:
        for column in range(len(self.query)):
            store(self.query, column, rows.at(query, query * len(self.query) + column, 0.0))

    def add(self, totals: _Totals, start: int, column: int) -> _Totals:
        ours = splat(load(self.query, column, 0.0), _SITES)
        theirs = load(self.sites, start + column * _SITES, _SITES)
        return self.fold.add(totals, ours, theirs, column)  # type: ignore[no-any-return]

    def totals(self, start: int) -> _Totals:
        width, fold = len(self.query), self.fold
        whole = width - width % LANES
        zero = splat(0.0, _SITES), splat(0.0, _SITES)
        totals = one = two = four = zero
        for strand in range(LANES if whole else 0):  # the ruler's lanes, joined in pairs
            totals, column = zero, strand
            while column < whole:
                totals, column = self.add(totals, start, column), column + LANES
            if strand & 1 == 0:
                one = totals
            elif strand & 2 == 0:
                two = fold.merge(one, totals)
            elif strand & 4 == 0:
                four = fold.merge(two, fold.merge(one, totals))
            else:
                totals = fold.merge(four, fold.merge(two, fold.merge(one, totals)))
        for column in range(whole, width):
            totals = self.add(totals, start, column)
        return totals


@inline
def _finish(panel: _Panel, count: int, distances: Array, start: int) -> bool:
    gaps = 0
    for place in range(count):
        value = panel.fold.value(load(panel.tops, place, 0.0), load(panel.bottoms, place, 0.0))
        store(distances, start + place, value)
        gaps |= np.int64(value != value)  # type: ignore[assignment]
    return gaps != 0


@kernel
def _fill(panel: _Panel, sites: Any, queries: Any, tile: Tile, distances: Array) -> bool:
    gaps = False
    for first in range(tile.left, tile.right, len(panel.tops)):
        count = min(len(panel.tops), tile.right - first)
        panel.hold_sites(sites, first, count)
        for query in range(tile.top, tile.bottom):
            panel.hold_query(queries, query)
            for place in range(0, count, _SITES):
                tops, bottoms = panel.totals(place * len(panel.query))
                store(panel.tops, place, tops)
                store(panel.bottoms, place, bottoms)
            gaps |= _finish(panel, count, distances, query * distances.shape[1] + first)
    return gaps


def panel_filler(ruler: NormRuler | ColumnRuler) -> Filler:
    width = ruler.sites.values.shape[1]
    plain = isinstance(ruler, ColumnRuler)
    fold = _Sums(ruler.formula) if plain else _Norm(ruler.norm, ruler.curve, ruler.weights)  # type: ignore[union-attr]
    held = max(_PANEL_NUMBERS // (width + 2) // _SITES, 2) * _SITES

    def fill(tile: Tile, distances: Array) -> bool:
        panel = _Panel(
            fold,
            aligned_empty((held * width,), float),
            np.empty(width),
            *aligned_empty((2, held), float),
        )
        return _fill(panel, ruler.sites, ruler.queries, tile, distances)

    return Filler(fill, 256, 4 * held, mirrors=width >= 32)
