"""One cell of an edit distance's table, for a block of sites: one site in each bit of a line.

A row is a character of the query, and a column a place in the sites. Each column keeps `depth`
lines from the row above. The first two hold its step from the column before: one is set unless
the distance rose, and the other if it fell. `left` is what a cell hands to the next in its row.
"""

from typing import Any, NamedTuple

from nearspace._jit import Array, inline, record
from nearspace._jit.vectors import Vector, load, store
from nearspace.metrics.bulk.counters import LANES


@inline
def _advance(columns: Array, at: int, up: Vector, down: Vector, match: Vector) -> Any:
    """Returns the steps down the column, and where the cell equals its upper left neighbor."""
    level, fell = load(columns, at, LANES), load(columns, at + LANES, LANES)
    free = match | fell | down
    store(columns, at, (down ^ -1) & (free | up))
    store(columns, at + LANES, up & free)
    return fell | (level & (free ^ -1)), free & (level ^ -1), free


@record
class EditCell(NamedTuple):
    depth: int = 2

    def edge(self, zero: Vector) -> Any:
        return zero - 1, zero

    def step(self, columns: Array, at: int, left: Any, match: Vector) -> Any:
        up, down, _ = _advance(columns, at, left[0], left[1], match)
        return up, down


@record
class IndelCell(NamedTuple):
    """Every step is up or down, so one line says it all."""

    depth: int = 2

    def edge(self, zero: Vector) -> Any:
        return zero

    def step(self, columns: Array, at: int, down: Vector, match: Vector) -> Any:
        fell = load(columns, at, LANES)
        falls = (fell | match) & (down ^ -1)
        store(columns, at, falls)
        store(columns, at + LANES, falls)
        return (down | match) & (fell ^ -1)


@record
class SwapCell(NamedTuple):
    """The third line marks where the row above opened a swap that this row may close."""

    depth: int = 3

    def edge(self, zero: Vector) -> Any:
        return zero - 1, zero, zero, zero

    def step(self, columns: Array, at: int, left: Any, match: Vector) -> Any:
        up, down, was_free, matched = left
        closed = load(columns, at + 2 * LANES, LANES) & matched
        store(columns, at + 2 * LANES, match & (was_free ^ -1))
        up, down, free = _advance(columns, at, up, down, match | closed)
        return up, down, free, match


@record
class GappedSwapCell(NamedTuple):
    """A swap stays open, down a column or along a row, for as long as the distance rises there.

    The fourth and fifth lines are the free cells and the matches of the row above.
    """

    depth: int = 5

    def edge(self, zero: Vector) -> Any:
        return zero - 1, zero, zero, zero, zero

    def step(self, columns: Array, at: int, left: Any, match: Vector) -> Any:
        up, down, was_free, matched, along = left
        level, downward = load(columns, at, LANES), load(columns, at + 2 * LANES, LANES)
        closed = (downward & matched) | (along & load(columns, at + 4 * LANES, LANES))
        along = (match & (load(columns, at + 3 * LANES, LANES) ^ -1)) | (along & (level ^ -1))
        store(columns, at + 2 * LANES, (match & (was_free ^ -1)) | (downward & up))
        up, down, free = _advance(columns, at, up, down, match | closed)
        store(columns, at + 3 * LANES, free)
        store(columns, at + 4 * LANES, match)
        return up, down, free, match, along


# Hamming distance is Levenshtein's along the main diagonal alone.
CELLS: dict[str, Any] = {
    "levenshtein": EditCell(),
    "hamming": EditCell(),
    "indel": IndelCell(),
    "osa": SwapCell(),
    "damerau": GappedSwapCell(),
}
