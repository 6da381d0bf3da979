"""Distances between rows of numbers, with a site in each lane.

Every lane adds its terms in the distance kernel's order, so the results agree to the last bit.
"""

import math
from collections.abc import Sized
from typing import NamedTuple

import numpy as np

from nearspace._jit import Array, aligned, inline, kernel, record, unrolled
from nearspace._jit.vectors import Vector, at, load, prefetch, splat, store
from nearspace.metrics.base import Filler, Tile
from nearspace.metrics.norms import (
    LANES,
    LARGEST_SAFE,
    SMALLEST_SAFE,
    Curve,
    Formula,
    Norm,
    NormKernel,
    RowReader,
    Totals,
    weight_of,
)

_FEW, _MANY = 8, 16  # sites in a vector: narrow rows need only one running total
_FEWEST = 12  # with fewer queries or sites, copying them into a panel does not pay
_PANEL_NUMBERS = 4096  # they stay in cache


@record
class _Norm(NamedTuple):
    norm: Norm
    curve: Curve
    weights: Array | None

    def add(self, totals: Totals, ours: Vector, theirs: Vector, column: int) -> Totals:
        weight = weight_of(self.weights, column, 0.0)
        return self.norm.add(totals[0], abs(ours - theirs), weight), totals[1]

    def merge(self, a: Totals, b: Totals) -> Totals:
        return self.norm.merge(a[0], b[0]), a[1]

    def divides(self) -> bool:
        return False

    def value(self, total: float, _: float) -> float:
        distance = self.curve.value(total, self.norm.root(total))
        return distance if (total > SMALLEST_SAFE) & (total < LARGEST_SAFE) else math.nan


@record
class _Panel(NamedTuple):
    """Some sites and one query, as float64."""

    fold: _Norm | Formula
    lanes: tuple[int, ...]  # one for each site of a vector
    columns: Sized
    turns: Array  # when each column is added
    sites: Array  # by vector, then turn, then lane
    query: Array
    tops: Array
    bottoms: Array

    def hold_sites(self, rows: RowReader, first: int, count: int) -> None:
        width, lanes = len(self.columns), len(self.lanes)
        for place in range(count + -count % lanes):
            site, lane = first + min(place, count - 1), place % lanes
            for column in range(width):
                offset = (place - lane) * width + at(self.turns, column) * lanes + lane
                store(self.sites, offset, rows.at(site, site * width + column, 0.0))

    def hold_query(self, rows: RowReader, query: int) -> None:
        for column in range(len(self.columns)):
            store(self.query, column, rows.at(query, query * len(self.columns) + column, 0.0))

    def add(self, totals: Totals, start: int, turn: int, column: int) -> Totals:
        ours = splat(at(self.query, column), self.lanes)
        theirs = load(self.sites, start + turn * len(self.lanes), self.lanes)
        return self.fold.add(totals, ours, theirs, column)

    def totals(self, start: int) -> Totals:
        width, fold = len(self.columns), self.fold
        totals = zero = splat(0.0, self.lanes), splat(0.0, self.lanes)
        whole = 0 if len(self.lanes) == _MANY else width - width % LANES
        for half in range(
            2 if whole else 0
        ):  # four of the distance kernel's lanes, joined in pairs
            a = b = c = d = zero
            for step in range(whole // LANES):
                turn, column = half * whole // 2 + 4 * step, 4 * half + LANES * step
                a, b = self.add(a, start, turn, column), self.add(b, start, turn + 1, column + 1)
                c = self.add(c, start, turn + 2, column + 2)
                d = self.add(d, start, turn + 3, column + 3)
            totals = fold.merge(totals, fold.merge(fold.merge(a, b), fold.merge(c, d)))
        for column in range(whole, width):
            totals = self.add(totals, start, column, column)
        return totals


@inline
def _finish(panel: _Panel, count: int, distances: Array, start: int) -> bool:
    gaps = 0
    for place in range(count):
        value = panel.fold.value(at(panel.tops, place), at(panel.bottoms, place))
        store(distances, start + place, value)
        gaps |= np.int64(value != value)  # type: ignore[assignment]
    return gaps != 0


@kernel
def _fill(
    panel: _Panel, sites: RowReader, queries: RowReader, tile: Tile, distances: Array
) -> bool:
    gaps = False
    for first in range(tile.left, tile.right, len(panel.tops)):
        count = min(len(panel.tops), tile.right - first)
        panel.hold_sites(sites, first, count)
        for query in range(tile.top, tile.bottom):
            panel.hold_query(queries, query)
            start = query * distances.shape[1] + first
            for place in range(0, count, len(panel.lanes)):
                for line in range(0, len(panel.lanes), 8):
                    prefetch(distances, start + place + line)
                tops, bottoms = panel.totals(place * len(panel.columns))
                store(panel.tops, place, tops)
                if panel.fold.divides():
                    store(panel.bottoms, place, bottoms)
            gaps |= _finish(panel, count, distances, start)
    return gaps


def norm_filler(kernel: NormKernel) -> Filler | None:
    fold = _Norm(kernel.norm, kernel.curve, kernel.weights)
    return panel_filler(fold, kernel.sites, kernel.queries) if kernel.box is None else None


def panel_filler(fold: _Norm | Formula, sites: RowReader, queries: RowReader) -> Filler | None:
    if min(len(sites.values), len(queries.values)) < _FEWEST:
        return None
    width = sites.values.shape[1]
    lanes = (0,) * (_MANY if width < LANES else _FEW)
    held = max(_PANEL_NUMBERS // (width + 2) // 32, 1) * 32
    turns, whole = np.arange(width), width - width % LANES
    turns[:whole] = np.arange(whole).reshape(2, -1, 4).swapaxes(0, 1).ravel()

    def fill(tile: Tile, distances: Array) -> bool:
        panel = _Panel(
            fold,
            lanes,
            unrolled(width),
            turns,
            aligned((held * width,), float),
            np.empty(width),
            *aligned((2, held), float),
        )
        return _fill(panel, sites, queries, tile, distances)

    return Filler(fill, 512, 4 * held, mirrors=width >= 32)
