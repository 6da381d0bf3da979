"""Edit distances from one query to a block of strings, each in its own bit of every line.

In the table of edits, a row is a character of the query, and a column a place in the sites.
Each column keeps `depth` lines from the row above. The first two hold its step from the column
before: one is set unless the distance rose, and the other if it fell.
`left` is what a cell hands to the next in its row.
"""

import functools
import math
from typing import Any, NamedTuple, Protocol

import numpy as np

from nearspace._jit import Array, aligned, inline, kernel, record
from nearspace._jit.vectors import Vector, at, bits, convert, lane_numbers, load, splat, store
from nearspace.metrics.base import Filler, Tile
from nearspace.metrics.bulk.counters import BLOCK, HALF, LANES, STEP, Counts, new_counts
from nearspace.points.ragged import Ragged, Runs, offsets_of
from nearspace.stored import stored

_WIDEST = 1 << 14
_OUTLIERS = 16  # so few long strings in a block are quicker to measure one by one
_KEPT_ROWS = 64
_ENDED = 0  # the rank of the places after a string's end


class Cell(Protocol):
    """One cell of the table, for all the sites of a block."""

    @property
    def depth(self) -> int: ...

    def edge(self, zero: Vector) -> Any:
        """What the first cell of a row gets as `left`."""

    def step(self, columns: Array, offset: int, left: Any, match: Vector, /) -> Any:
        """Update this column's lines, and return the `left` of the next."""


@inline
def _advance(columns: Array, offset: int, up: Vector, down: Vector, match: Vector) -> Any:
    """Returns the steps down the column, and where the cell equals its upper left neighbor."""
    level, fell = load(columns, offset, LANES), load(columns, offset + LANES, LANES)
    free = match | fell | down
    store(columns, offset, (down ^ -1) & (free | up))
    store(columns, offset + LANES, up & free)
    return fell | (level & (free ^ -1)), free & (level ^ -1), free


@record
class EditCell(NamedTuple):
    depth: int = 2

    def edge(self, zero: Vector) -> Any:
        return zero - 1, zero

    def step(self, columns: Array, offset: int, left: Any, match: Vector) -> Any:
        up, down, _ = _advance(columns, offset, left[0], left[1], match)
        return up, down


@record
class IndelCell(NamedTuple):
    """Every step is up or down, so one line says it all."""

    depth: int = 2

    def edge(self, zero: Vector) -> Any:
        return zero

    def step(self, columns: Array, offset: int, down: Vector, match: Vector) -> Any:
        fell = load(columns, offset, LANES)
        falls = (fell | match) & (down ^ -1)
        store(columns, offset, falls)
        store(columns, offset + LANES, falls)
        return (down | match) & (fell ^ -1)


@record
class SwapCell(NamedTuple):
    """The third line marks where the row above opened a swap that this row may close."""

    depth: int = 3

    def edge(self, zero: Vector) -> Any:
        return zero - 1, zero, zero, zero

    def step(self, columns: Array, offset: int, left: Any, match: Vector) -> Any:
        up, down, was_free, matched = left
        closed = load(columns, offset + 2 * LANES, LANES) & matched
        store(columns, offset + 2 * LANES, match & (was_free ^ -1))
        up, down, free = _advance(columns, offset, up, down, match | closed)
        return up, down, free, match


@record
class GappedSwapCell(NamedTuple):
    """A swap stays open, down a column or along a row, for as long as the distance rises there.

    The fourth and fifth lines are the free cells and the matches of the row above.
    """

    depth: int = 5

    def edge(self, zero: Vector) -> Any:
        return zero - 1, zero, zero, zero, zero

    def step(self, columns: Array, offset: int, left: Any, match: Vector) -> Any:
        up, down, was_free, matched, along = left
        level, downward = load(columns, offset, LANES), load(columns, offset + 2 * LANES, LANES)
        closed = (downward & matched) | (along & load(columns, offset + 4 * LANES, LANES))
        along = (match & (load(columns, offset + 3 * LANES, LANES) ^ -1)) | (along & (level ^ -1))
        store(columns, offset + 2 * LANES, (match & (was_free ^ -1)) | (downward & up))
        up, down, free = _advance(columns, offset, up, down, match | closed)
        store(columns, offset + 3 * LANES, free)
        store(columns, offset + 4 * LANES, match)
        return up, down, free, match, along


# Hamming distance is Levenshtein's along the main diagonal alone.
CELLS: dict[str, Cell] = {
    "levenshtein": EditCell(),
    "hamming": EditCell(),
    "indel": IndelCell(),
    "osa": SwapCell(),
    "damerau": GappedSwapCell(),
}


@stored("metrics.Planes")
class Planes(NamedTuple):
    """The sites' characters as ranks in binary: for each block and place, a line for each digit."""

    ranks: Array  # of each code point. The last entry is the rank of all that no site has
    lines: Array
    starts: Array  # each block's first place. Its longest strings may be cut short
    widest: int


def _widths(sizes: Array) -> Array:
    """The places that each block has."""
    blocks = np.zeros((-(-len(sizes) // BLOCK), BLOCK), np.int32)
    blocks.ravel()[: len(sizes)] = np.minimum(sizes, _WIDEST)
    blocks.sort(axis=1)
    return np.asarray(np.minimum(blocks[:, -1], 2 * blocks[:, -_OUTLIERS]))


def planes_of(sites: Ragged) -> Planes:
    used = sites.frequencies > 0
    ranks = np.where(used, used.cumsum(), used.sum() + 1).astype(np.int32)
    starts = offsets_of(_widths(sites.sizes))
    lines = aligned((int(starts[-1]), int(ranks[-1]).bit_length(), LANES), np.int64)
    widest = int(np.diff(starts).max())
    _transpose(sites.runs, ranks, starts, lines.view(np.uint32), np.zeros((widest, HALF), np.int32))
    return Planes(ranks, lines, starts, widest)


@kernel
def _transpose(sites: Runs, ranks: Array, starts: Array, halves: Array, places: Array) -> None:
    for first in range(0, len(sites.offsets) - 1, HALF):
        start, width = starts[first // BLOCK], starts[first // BLOCK + 1] - starts[first // BLOCK]
        for site in range(first, min(first + HALF, len(sites.offsets) - 1)):
            offset = sites.start(site)
            for place in range(min(sites.size(site), width)):
                store(places, place * HALF + site - first, at(ranks, sites.at(offset + place)))
        for place in range(width):
            held = load(places, place * HALF, HALF)
            store(places, place * HALF, held & 0)
            for digit in range(halves.shape[1]):
                halves[start + place, digit, first % BLOCK // HALF] = bits(held >> digit << 31 < 0)


@record
class Aligner(NamedTuple):
    cell: Cell
    planes: Planes
    queries: Runs
    aligns: bool  # False if characters are compared only in the same place
    rows: Array  # for a few ranks, where a block has that character
    kept: Array  # which block and rank each row is for
    columns: Array
    steps: Array  # the offsets of the columns' first two lines

    def width(self, block: int) -> int:
        return self.planes.starts[block + 1] - self.planes.starts[block]  # type: ignore[no-any-return]

    def matches(self, block: int, rank: int) -> int:
        """The offset in `rows` of the lines that mark this character in each place."""
        row, lines, key = rank & (_KEPT_ROWS - 1), self.planes.lines, block << 32 | rank
        start, digits = row * self.rows.shape[1] * LANES, lines.shape[1]
        if self.kept[row] != key:
            self.kept[row], offset = key, self.planes.starts[block] * digits * LANES
            for place in range(self.width(block)):
                differ = splat(np.int64(0), LANES)
                for digit in range(digits):
                    differ = differ | (load(lines, offset, LANES) ^ -((rank >> digit) & 1))
                    offset += LANES
                store(self.rows, start + place * LANES, differ ^ -1)
        return start  # type: ignore[no-any-return]

    def band(self, size: int, smallest: int, largest: int, span: float) -> tuple[int, int]:
        """The diagonals that an alignment within `span` can use, and one more for swaps."""
        if not self.aligns:
            return 0, 0
        edits = int(min(span, size + largest))
        low, high = (smallest - size - edits + 1) >> 1, (largest - size + edits) >> 1
        return (low - 1, high + 1) if self.cell.depth > 2 else (low, high)

    def add_up(
        self, counts: Counts, query: int, block: int, band: tuple[int, int], smallest: int
    ) -> int:
        """Count, for each site, the query's size plus the block's width less the distance.

        The distance is too high if it needs a cell outside the band. No site is shorter than
        `smallest`. Returns the digits used.
        """
        width, stride, ranks = self.width(block), self.cell.depth * LANES, self.planes.ranks
        zero = splat(np.int64(0), LANES)
        for offset in range(0, (width + -width % (STEP // 2)) * stride, LANES):
            store(self.columns, offset, zero)
        for row in range(self.queries.size(query)):
            code = min(self.queries.at(self.queries.start(query) + row), len(ranks) - 1)
            start, left = self.matches(block, np.int64(ranks[code])), self.cell.edge(zero)  # type: ignore[arg-type]
            for place in range(max(row + band[0], 0), min(row + band[1] + 1, width)):
                match = load(self.rows, start + place * LANES, LANES)
                left = self.cell.step(self.columns, place * stride, left, match)
        start = self.matches(block, _ENDED) if smallest < width else 0
        for place in range(smallest, width):
            ended, offset = load(self.rows, start + place * LANES, LANES), place * stride
            store(self.columns, offset, load(self.columns, offset, LANES) | ended)
            store(
                self.columns,
                offset + LANES,
                load(self.columns, offset + LANES, LANES) & (ended ^ -1),
            )
        return counts.add_up(self.columns, 0, self.steps, 0, 2 * width)


@functools.cache
def _steps(depth: int) -> Array:
    lines = np.arange(2 * (_WIDEST + STEP))
    return np.asarray(((lines >> 1) * depth + (lines & 1)) * LANES)


def new_aligner(form: str, planes: Planes, queries: Ragged) -> Aligner:
    cell, widest = CELLS[form], planes.widest
    rows = aligned((min(_KEPT_ROWS, int(planes.ranks[-1]) + 1), widest, LANES), np.int64)
    columns = aligned((widest + STEP, cell.depth, LANES), np.int64)
    scratch = rows, np.full(_KEPT_ROWS, -1), columns, _steps(cell.depth)
    return Aligner(cell, planes, queries.runs, form != "hamming", *scratch)


@inline
def _write(counts: Counts, used: int, total: int, count: int, out: Array, start: int) -> None:
    """What each of a block's first `count` counts lacks of the total."""
    for first in range(0, count, HALF):
        values = splat(np.int32(0), HALF)
        for digit in range(used - 1, -1, -1):
            word = np.int32(at(counts.digits, digit * LANES + first // 64) >> first % 64)
            values = values + values + ((splat(word, HALF) >> lane_numbers(HALF)) & 1)
        distances = float(total) - convert(values, np.float64)
        if first + HALF <= count:
            store(out, start + first, distances)
        else:
            for lane in range(count - first):
                store(out, start + first + lane, distances[lane])


@kernel
def _fill(aligner: Aligner, sites: Runs, counts: Counts, tile: Tile, out: Array) -> bool:
    gaps = False
    for left in range(tile.left, tile.right, BLOCK):
        block, count = left // BLOCK, min(tile.right - left, BLOCK)
        width = aligner.width(block)
        for query in range(tile.top, tile.bottom):
            size = aligner.queries.size(query)
            used = aligner.add_up(counts, query, block, aligner.band(size, 0, width, math.inf), 0)
            _write(counts, used, size + width, count, out, query * out.shape[1] + left)
        for site in range(left, left + count):
            if sites.size(site) > width:
                for query in range(tile.top, tile.bottom):
                    out[query, site], gaps = math.nan, True
    return gaps


def alignment_cost(form: str, sites: Ragged, queries: Ragged) -> float:
    """The nanoseconds that all the pairs take."""
    width = int(_widths(np.diff(sites.offsets[: BLOCK + 1]))[0]) or math.inf
    block = 600 + width * (30 if form == "hamming" else 30 + 2.2 * queries.mean_size)
    return 1e5 + 2 * len(sites.codes) + len(queries) * -(-len(sites) // BLOCK) * block


def alignment_filler(form: str, sites: Ragged, queries: Ragged) -> Filler:
    planes = planes_of(sites)

    def fill(tile: Tile, distances: Array) -> bool:
        return _fill(new_aligner(form, planes, queries), sites.runs, new_counts(), tile, distances)

    rows = int(2e6 / (sites.mean_size * queries.mean_size + 4e3)) + 4
    return Filler(fill, rows, max(rows // len(queries), 1) * BLOCK, mirrors=sites.mean_size > 24)
