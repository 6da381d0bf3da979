"""Blocks of byte codes, laid out as this processor reads them, and the inner loop over one.

That loop gives keys from four queries to all of a block's sites, with every sum in a register.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from nearspace._jit import Array, aligned, for_threads, host, inline, kernel, record, run_chunks
from nearspace._jit.vectors import (
    Vector,
    at,
    bits,
    load,
    minimum,
    prefetch,
    splat,
    store,
    tile_zeros,
)
from nearspace.metrics.norms import NORMS
from nearspace.points import Points
from nearspace.search.filter.coders import (
    SAMPLED,
    SECTION,
    Codes,
    Gaps,
    Origins,
    Pair,
    Products,
    SummedGaps,
    new_codes,
)
from nearspace.search.geometry.frame import Frame
from nearspace.search.ids import spaced
from nearspace.space import Space
from nearspace.stored import stored

_SECTION_WORDS = SECTION // 4
_AHEAD = 2048  # words, which take about as long to read as one takes to arrive from memory
_FEWEST_SHARING = 64  # coordinates; with fewer, a query is encoded in no time

Four = tuple[Vector, Vector, Vector, Vector]  # one for each query


class Tile(NamedTuple):
    """Scratch space for four queries, each in a slot.

    The first four rows of codes are about one block's own origin. The others are kept, a row for
    each query, since they are about the origin that many blocks share.
    """

    codes: Codes
    baselines: Array  # row, section
    known: Array  # whether a row is filled in
    rows: Array  # of the slots
    limits: Array  # NaN for a slot that holds no query
    keys: Array  # slot, site


@stored("search.filter.tile.Blocks")
@record
class Blocks(NamedTuple):
    coder: Any
    words: Array  # stripe, word, site; the last stripe holds sites at the origin
    size: int
    shared: Array = np.zeros(0, bool)  # whether each block has the common origin

    def hold(self, block: int, points: Array, queries: Array, tile: Tile) -> None:
        """Give each of up to four queries a slot, with codes about the block's origin."""
        shared, known = self.shared[block], True
        for slot in range(len(queries)):
            tile.rows[slot] = row = 4 + queries[slot] if shared else slot
            known, tile.known[row] = known & tile.known[row], shared
        if known & shared:
            return
        for slot in range(len(queries)):
            self.coder.size_up(points, queries[slot], block, tile.codes, tile.rows[slot])
        for slot in range(len(queries)):
            self.coder.encode(points, queries[slot], block, tile.codes, tile.rows[slot])
        for section in range(tile.baselines.shape[1]):
            tallies = self.tallies(len(self.words) - 1, section, tile.codes, load(tile.rows, 0, 4))
            for slot in range(4):
                tile.baselines[tile.rows[slot], section] = tallies[slot][0]

    def fill(self, block: int, tile: Tile) -> int:
        """Returns a bit for each stripe, of at most 64, set if some key is within its limit."""
        coder, codes, zeros, hopeful = self.coder, tile.codes, tile_zeros(), 0
        aims = (
            coder.aim(block, codes, at(tile.rows, 0)),
            coder.aim(block, codes, at(tile.rows, 1)),
            coder.aim(block, codes, at(tile.rows, 2)),
            coder.aim(block, codes, at(tile.rows, 3)),
        )
        for place in range(0, self.size, len(zeros)):
            site = block * self.size + place
            totals = self.carried((zeros, zeros, zeros, zeros), site, 0, tile)
            for section in range(1, tile.baselines.shape[1]):
                totals = self.carried(totals, site, section, tile)
            excess = splat(np.float32(1), zeros)
            excess = _note(tile, place, 0, coder.keys(totals[0], site, aims[0]), excess)
            excess = _note(tile, place, 1, coder.keys(totals[1], site, aims[1]), excess)
            excess = _note(tile, place, 2, coder.keys(totals[2], site, aims[2]), excess)
            excess = _note(tile, place, 3, coder.keys(totals[3], site, aims[3]), excess)
            hopeful |= int(bits(excess <= 0) != 0) << place // len(zeros)
        return hopeful

    def carried(self, totals: Four, site: int, section: int, tile: Tile) -> Four:
        coder, rows = self.coder, load(tile.rows, 0, 4)
        tallies = self.tallies(site // len(totals[0]), section, tile.codes, rows)
        return (
            coder.carry(totals[0], tallies[0], _baseline(tile, 0, section)),
            coder.carry(totals[1], tallies[1], _baseline(tile, 1, section)),
            coder.carry(totals[2], tallies[2], _baseline(tile, 2, section)),
            coder.carry(totals[3], tallies[3], _baseline(tile, 3, section)),
        )

    def tallies(self, stripe: int, section: int, codes: Codes, rows: Vector) -> Four:
        """The accumulators of a stripe's sites with four rows of codes."""
        coder, width = self.coder, self.words.shape[1]
        starts = rows * width
        a = b = c = d = tile_zeros()
        for word in range(section * _SECTION_WORDS, min((section + 1) * _SECTION_WORDS, width), 2):
            place = (stripe * width + word) * len(a)
            sites = load(self.words, place, a), load(self.words, place + len(a), a)
            prefetch(self.words, place + _AHEAD, a)
            prefetch(self.words, place + _AHEAD + len(a), a)
            a = coder.add(a, sites, _repeated(codes, starts[0] + word, a))
            b = coder.add(b, sites, _repeated(codes, starts[1] + word, b))
            c = coder.add(c, sites, _repeated(codes, starts[2] + word, c))
            d = coder.add(d, sites, _repeated(codes, starts[3] + word, d))
        return a, b, c, d


def new_tile(blocks: Blocks, queries: int) -> Tile:
    rows, width = 4 + queries * int(blocks.shared.any()), 4 * blocks.words.shape[1]
    return Tile(
        new_codes(rows, width),
        np.zeros((rows, -(-width // SECTION)), np.int32),
        np.zeros(rows, bool),
        np.arange(4),
        np.empty(4, np.float32),
        aligned((4, blocks.size), np.float32),
    )


@inline
def _baseline(tile: Tile, slot: int, section: int) -> Any:
    return at(tile.baselines, at(tile.rows, slot) * tile.baselines.shape[1] + section)


@inline
def _repeated(codes: Codes, word: int, lanes: Vector) -> Pair:
    first, second = at(codes.words, word), at(codes.words, word + 1)
    return splat(first, lanes), splat(second, lanes)


@inline
def _note(tile: Tile, place: int, slot: int, keys: Vector, excess: Vector) -> Vector:
    store(tile.keys, slot * tile.keys.shape[1] + place, keys)
    return minimum(keys - at(tile.limits, slot), excess)


MOST_COLUMNS = 60_000  # sums of byte products must fit 32 bits
CODE_LANES = 8  # coders take this many coordinates at a time


def width_of(frame: Frame, space: Space) -> int:
    return int(frame.place(space, space.points.part(0, 1), CODE_LANES).values.shape[1])


def block_size(width: int, sites: int) -> int:
    return min(
        256 if width <= 16 else 512 if width <= 32 else 1024,
        -(-sites // 64) * 64,
    )


def code_form() -> str:
    """Differs wherever the same sites would get other codes."""
    return f"{host.instructions()}, form 2"


def encode_blocks(frame: Frame, space: Space, size: int, threads: int) -> Blocks:
    """A block has an origin of its own, unless the mean of all sites serves it nearly as well."""

    def place(points: Points) -> Array:
        return frame.place(space, points, CODE_LANES).values

    sample = place(space.points.take(spaced(len(space), 128)))
    coder = new_coder(frame.p, -(-len(space) // size), size, sample.shape[1])
    coder.origins.centers[:] = center = sample.mean(axis=0)
    may_share = frame.p == 2 and len(center) >= _FEWEST_SHARING
    return encoded(coder, space, place, partial(_surround, center) if may_share else False, threads)


def _surround(center: Array, blocks: Array) -> Array:
    """Whether each block's sites are about as near to `center` as to each other.

    They must also suit a unit of 1, in which float32 has to hold their squared lengths.
    """
    sample = blocks[:, :: blocks.shape[1] // 16]
    theirs = np.median(np.square(sample - center).sum(axis=2), axis=1)
    own = np.median(np.square(sample - np.roll(sample, 8, axis=1)).sum(axis=2), axis=1) / 2
    peaks = np.maximum(blocks.max(axis=(1, 2)), -blocks.min(axis=(1, 2)))
    return np.asarray((theirs < 1.3 * own) & (own > 1e-10) & (peaks < 1e10))


def encoded(
    coder: Any,
    space: Space,
    place: Callable[[Points], Array],
    sharing: Callable[[Array], Array] | bool,
    threads: int,
) -> Blocks:
    """`sharing` says which blocks of coordinates keep the origin that the coder has for them."""
    (count, width), stripe = coder.origins.centers.shape, len(tile_zeros())
    size, shared = coder.sites.shape[1] // count, np.full(count, sharing is True)
    words = aligned((count * size // stripe + 1, width // 4, stripe), np.int32)
    words[-1].view(np.uint8).fill(host.largest_code())
    by_site = words[:-1].reshape(count, -1, width // 4, stripe).swapaxes(2, 3)
    blocks = Blocks(coder, words, size, shared)

    def work(start: int, stop: int) -> None:
        points = place(space.points.part(start * size, min(stop * size, len(space))))
        if missing := -len(points) % size:
            points = np.concatenate([points, points[-1:].repeat(missing, axis=0)])
        if callable(sharing):
            shared[start:stop] = sharing(points.reshape(-1, size, width))
        codes = new_codes(len(points), width)
        _encode(blocks, points, start, codes, np.empty(SAMPLED))
        kept = coder.keep(codes, slice(start, stop), slice(start * size, stop * size))
        by_site[start:stop] = kept.reshape(-1, *by_site.shape[1:])

    slab = for_threads(int(20_000 / (size * space.metric.cost(space.points))) + 1, threads)
    run_chunks(work, count, threads, smallest=slab, largest=slab, label="Indexing")
    coder.sites[:, len(space) :] = math.nan  # places that hold no site never pass
    return blocks


def new_coder(p: float, blocks: int, size: int, width: int) -> Any:
    origins = Origins(np.zeros((blocks, width)), np.ones(blocks))
    terms = aligned((1 + (p <= 2), blocks * size), np.float32)
    if p != 2:
        return (SummedGaps if p == 1 else Gaps)(origins, terms, NORMS[p])
    longest = math.sqrt(host.largest_tally()) - 0.5 * math.sqrt(min(width, SECTION) / 2)
    return Products(origins, terms, np.empty(blocks), host.largest_code(), longest)


@kernel
def _encode(blocks: Blocks, points: Array, start: int, codes: Codes, spare: Array) -> None:
    coder, size = blocks.coder, blocks.size
    for first in range(0, len(points), size):
        block = start + first // size
        if not blocks.shared[block]:
            sites = points[first : first + size]
            coder.origins.settle(sites, block, coder.top(), coder.outliers(), spare)
        for site in range(first, first + size):
            coder.size_up(points, site, block, codes, site)
        for site in range(first, first + size):
            coder.encode(points, site, block, codes, site)
