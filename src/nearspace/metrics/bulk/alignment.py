"""Edit distances from one query to a block of strings, each in its own bit of every line.

In the table of edits, a row is a character of the query, and a column a place in the sites.
A column's state begins with its step from the column before: one line is set unless the distance
rose, and the other if it fell. `left` is what a cell hands to the next in its row.

With AVX-512 the states of eight columns stay in registers. Where the band is no wider, this window
slides down it in one pass. Otherwise each pass takes the next eight columns.
"""

import functools
import math
from typing import Any, NamedTuple, Protocol

import numpy as np

from nearspace._jit import Array, Family, aligned, host, inline, kernel, record, run_chunks
from nearspace._jit.vectors import Vector, at, bits, convert, lane_numbers, load, splat, store
from nearspace.metrics.base import Filler, Tile
from nearspace.metrics.bulk.counters import BLOCK, HALF, LANES, STEP, Counts, new_counts
from nearspace.points.ragged import Ragged, Runs, offsets_of
from nearspace.stored import stored

WIDEST = 1 << 14  # of the strings on either side
_OUTLIERS = 16  # so few long strings in a block are quicker to measure one by one
_KEPT_ROWS = 256
_WINDOW = 8  # columns
_SHORT = 32  # places. In more, a character that others may evict is marked a window at a time
_ENDED = 0  # the rank of the places after a string's end


class Cell(Protocol):
    """One cell of the table, for all the sites of a block."""

    @property
    def swaps(self) -> bool: ...

    def edges(self, zero: Vector) -> Any:
        """The state above a column's first cell, and the `left` of a row's first."""

    def step(self, state: Any, left: Any, match: Vector, /) -> Any:
        """The column's next state, and the `left` of the next cell."""


@inline
def _advance(state: Any, left: Any, match: Vector) -> Any:
    """The steps along the row and down the column, and where the cell equals its upper left one."""
    level, fell, up, down = state[0], state[1], left[0], left[1]
    free = match | fell | down
    along = (down ^ -1) & (free | up), up & free
    return along, (fell | (level & (free ^ -1)), free & (level ^ -1)), free


@record
class EditCell(NamedTuple):
    swaps: bool = False

    def edges(self, zero: Vector) -> Any:
        return (zero, zero), (zero - 1, zero)

    def step(self, state: Any, left: Any, match: Vector) -> Any:
        return _advance(state, left, match)[:2]


@record
class IndelCell(NamedTuple):
    """Every step is up or down, so one line says it all."""

    swaps: bool = False

    def edges(self, zero: Vector) -> Any:
        return (zero, zero), (zero,)

    def step(self, state: Any, left: Any, match: Vector) -> Any:
        fell, down = state[0], left[0]
        falls = (fell | match) & (down ^ -1)
        return (falls, falls), ((down | match) & (fell ^ -1),)


@record
class SwapCell(NamedTuple):
    """The third line marks where the row above opened a swap that this row may close."""

    swaps: bool = True

    def edges(self, zero: Vector) -> Any:
        return (zero, zero, zero), (zero - 1, zero, zero, zero)

    def step(self, state: Any, left: Any, match: Vector) -> Any:
        was_free, matched = left[2:]
        (level, fell), (up, down), free = _advance(state, left, match | (state[2] & matched))
        return (level, fell, match & (was_free ^ -1)), (up, down, free, match)


@record
class GappedSwapCell(NamedTuple):
    """A swap stays open, down a column or along a row, for as long as the distance rises there.

    The fourth and fifth lines are the free cells and the matches of the row above.
    """

    swaps: bool = True

    def edges(self, zero: Vector) -> Any:
        return (zero, zero, zero, zero, zero), (zero - 1, zero, zero, zero, zero)

    def step(self, state: Any, left: Any, match: Vector) -> Any:
        level, _, downward, free_above, match_above = state
        up, _, was_free, matched, along = left
        closed = (downward & matched) | (along & match_above)
        along = (match & (free_above ^ -1)) | (along & (level ^ -1))
        downward = (match & (was_free ^ -1)) | (downward & up)
        (level, fell), (up, down), free = _advance(state, left, match | closed)
        return (level, fell, downward, free, match), (up, down, free, match, along)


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
    blocks.ravel()[: len(sizes)] = np.minimum(sizes, WIDEST)
    blocks.sort(axis=1)
    return np.asarray(np.minimum(blocks[:, -1], 2 * blocks[:, -_OUTLIERS]))


def planes_of(sites: Ragged, threads: int = 1) -> Planes:
    used = sites.frequencies > 0
    ranks = np.where(used, used.cumsum(), used.sum() + 1).astype(np.int32)
    starts = offsets_of(_widths(sites.sizes))
    lines = aligned((int(starts[-1]), int(ranks[-1]).bit_length(), LANES), np.int64)
    widest = int(np.diff(starts).max())

    def fill(first: int, last: int) -> None:
        some = Runs(sites.codes, sites.offsets[first * BLOCK : last * BLOCK + 1])
        places = np.zeros((widest, HALF), np.int32)
        _transpose(some, ranks, starts[first:], lines.view(np.uint32), places)

    run_chunks(fill, len(starts) - 1, threads, smallest=64)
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


@inline
def _loaded(table: Array, row: int, lines: Any) -> Any:
    """A row of a table, which has as many lines as these."""
    for line in range(len(lines)):
        lines = lines[1:] + (load(table, (row * table.shape[1] + line) * LANES, LANES),)  # noqa: RUF005
    return lines


@inline
def _put(table: Array, row: int, lines: Any) -> None:
    for line in range(len(lines)):
        store(table, (row * table.shape[1] + line) * LANES, lines[line])


@record
class Aligner(NamedTuple):
    cell: Cell
    planes: Planes
    queries: Runs
    aligns: bool  # False if characters are compared only in the same place
    rows: Array  # for a few ranks, where a block has that character
    kept: Array  # which places and rank each row is for
    columns: Array  # the state of each
    steps: Array  # the offsets of the columns' first two lines
    order: "FillOrder"

    def width(self, block: int) -> int:
        starts = self.planes.starts
        return at(starts, block + 1) - at(starts, block)  # type: ignore[no-any-return]

    def matches(self, origin: int, places: tuple[int, int], rank: int) -> int:
        """The offset in `rows` of the lines that mark this character, in these places at least."""
        row, lines = rank & (_KEPT_ROWS - 1), self.planes.lines
        start, digits = row * self.rows.shape[1] * LANES, lines.shape[1]
        key = ((origin + places[0]) * 2 + int(places[1] - places[0] > _WINDOW)) << 21 | rank
        if at(self.kept, row) != key:
            store(self.kept, row, key)
            for place in range(*places):
                differ, offset = splat(np.int64(0), LANES), (origin + place) * digits * LANES
                for digit in range(digits):
                    line = load(lines, offset + digit * LANES, LANES)
                    differ = differ | (line ^ -((rank >> digit) & 1))
                store(self.rows, start + place * LANES, differ ^ -1)
        return start  # type: ignore[no-any-return]

    def band(self, size: int, smallest: int, largest: int, radius: float) -> tuple[int, int]:
        """The diagonals that an alignment within `radius` can use, and one more for swaps."""
        if not self.aligns:
            return 0, 0
        edits = int(min(radius, size + largest))
        low, high = (smallest - size - edits + 1) >> 1, (largest - size + edits) >> 1
        return (low - 1, high + 1) if self.cell.swaps else (low, high)

    def rank(self, query: int, row: int) -> Any:
        code, ranks = self.queries.at(self.queries.start(query) + row), self.planes.ranks
        return np.int64(at(ranks, min(code, len(ranks) - 1)))

    def sweep(self, window: Any, left: Any, start: int, diagonals: int) -> Any:
        """One row of the window. A narrow band needs only its first 1, 4 or 6 columns."""
        for column in range(_WINDOW):
            state = window[0]
            if column == 0 or diagonals > (1 if column < 4 else column & 6):
                match = load(self.rows, start + column * LANES, LANES)
                state, left = self.cell.step(state, left, match)
            window = window[1:] + (state,)  # noqa: RUF005
        return window, left

    def run_pass(self, lefts: Array, query: int, block: int, band: Any, first: int) -> int:
        """Fill the columns from the `first` on, and return where the next pass begins."""
        (low, high), width, origin = band, self.width(block), at(self.planes.starts, block)
        top, edge = self.cell.edges(splat(np.int64(0), LANES))
        window, slides = (top, top, top, top, top, top, top, top), high - low < _WINDOW
        known, stop = first - low if first else 0, width if slides else first + _WINDOW
        whole = slides or width <= _SHORT or len(self.rows) < _KEPT_ROWS
        places = (0, width) if whole else (first, min(stop, width))
        for row in range(max(first - high, 0), min(stop - low, self.queries.size(query))):
            if slides and row + low > first:
                _put(self.columns, first, window[0][:2])
                window, first = window[1:] + (top,), first + 1  # noqa: RUF005
            start = self.matches(origin, places, self.rank(query, row)) + first * LANES
            left = _loaded(lefts, row, edge) if row < known else edge
            window, left = self.sweep(window, left, start, high - low + 1)
            if not slides:
                _put(lefts, row, left)
        for column in range(_WINDOW):
            _put(self.columns, first + column, window[column][:2])
        return first + _WINDOW

    def add_up(
        self, counts: Counts, query: int, block: int, band: tuple[int, int], smallest: int
    ) -> int:
        """Count, for each site, the query's size plus the block's width less the distance.

        The distance is too high if it needs a cell outside the band. No site is shorter than
        `smallest`. Returns the digits used.
        """
        width, zero = self.width(block), splat(np.int64(0), LANES)
        self.order.fill(self, query, block, band)
        for place in range(width, width + STEP // 2 - 1):
            _put(self.columns, place, (zero, zero))
        origin = at(self.planes.starts, block)
        start = self.matches(origin, (0, width), _ENDED) if smallest < width else 0
        for place in range(smallest, width):
            ended = load(self.rows, start + place * LANES, LANES)
            level, fell = _loaded(self.columns, place, (zero, zero))
            _put(self.columns, place, (level | ended, fell & (ended ^ -1)))
        return counts.add_up(self.columns, 0, self.steps, 0, 2 * width)


class FillOrder(Family, Protocol):
    def fill(self, aligner: Aligner, query: int, block: int, band: tuple[int, int]) -> None:
        """Leave each column's last state in `aligner.columns`."""


@record
class ByRows(FillOrder):
    def fill(self, aligner: Aligner, query: int, block: int, band: tuple[int, int]) -> None:
        width, origin = aligner.width(block), at(aligner.planes.starts, block)
        top, edge = aligner.cell.edges(splat(np.int64(0), LANES))
        for place in range(width):
            _put(aligner.columns, place, top)
        size = aligner.queries.size(query)
        rank = aligner.rank(query, 0) if size else 0
        for row in range(size):
            start, left = aligner.matches(origin, (0, width), rank), edge
            rank = aligner.rank(query, min(row + 1, size - 1))  # a row ahead, to hide its latency
            for place in range(max(row + band[0], 0), min(row + band[1] + 1, width)):
                match = load(aligner.rows, start + place * LANES, LANES)
                state, left = aligner.cell.step(_loaded(aligner.columns, place, top), left, match)
                _put(aligner.columns, place, state)


@record
class ByWindow(FillOrder):
    lefts: Array  # for each row, what one pass hands to the next

    def fill(self, aligner: Aligner, query: int, block: int, band: tuple[int, int]) -> None:
        first = 0
        while first < aligner.width(block):
            first = aligner.run_pass(self.lefts, query, block, band, first)


@functools.cache
def _steps(depth: int) -> Array:
    lines = np.arange(2 * (WIDEST + STEP))
    return np.asarray(((lines >> 1) * depth + (lines & 1)) * LANES)


def _holds_window(depth: int) -> bool:
    """Whether the registers have room for it. If it spills, going by rows is quicker."""
    return host.register_lanes() == 16 and depth * _WINDOW < 32


def new_aligner(form: str, planes: Planes, queries: Ragged) -> Aligner:
    cell, places = CELLS[form], planes.widest + _WINDOW | 1
    depth, handed = map(len, cell.edges(0))
    rows = aligned((min(_KEPT_ROWS, int(planes.ranks[-1]) + 1), places, LANES), np.int64)
    shape = min(queries.longest, WIDEST), handed, LANES
    order = ByWindow(aligned(shape, np.int64)) if _holds_window(depth) else ByRows()
    scratch = rows, np.full(_KEPT_ROWS, -1), aligned((places, depth, LANES), np.int64)
    return Aligner(cell, planes, queries.runs, form != "hamming", *scratch, _steps(depth), order)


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
    if queries.longest > WIDEST:
        return math.inf
    width = int(_widths(np.diff(sites.offsets[: BLOCK + 1]))[0]) or math.inf
    block = 600 + width * (30 if form == "hamming" else 30 + 2.2 * queries.mean_size)
    return 1e5 + 2 * len(sites.codes) + len(queries) * -(-len(sites) // BLOCK) * block


def alignment_filler(form: str, sites: Ragged, queries: Ragged) -> Filler:
    planes = planes_of(sites)

    def fill(tile: Tile, distances: Array) -> bool:
        return _fill(new_aligner(form, planes, queries), sites.runs, new_counts(), tile, distances)

    rows = int(2e6 / (sites.mean_size * queries.mean_size + 4e3)) + 4
    return Filler(fill, rows, max(rows // len(queries), 1) * BLOCK, mirrors=sites.mean_size > 24)
