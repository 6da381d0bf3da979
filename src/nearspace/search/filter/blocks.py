"""Blocks of byte codes, laid out as this processor reads them, and the inner loop over one.

That loop gives keys from four queries to all of a block's sites, with every sum in a register.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from nearspace._jit import Array, aligned, host, inline, kernel, record, run_chunks
from nearspace._jit.vectors import Vector, at, bits, load, minimum, splat, store, tile_zeros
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
from nearspace.space import Space
from nearspace.stored import stored

_SECTION_WORDS = SECTION // 4

Four = tuple[Vector, Vector, Vector, Vector]  # one for each query


class Tile(NamedTuple):
    """Scratch space for four queries."""

    codes: Codes
    baselines: Array  # section, query
    limits: Array  # NaN for a slot that holds no query
    keys: Array  # query, site


def new_tile(width: int, sites: int) -> Tile:
    baselines, keys = np.empty((width // SECTION + 1, 4), np.int32), aligned((4, sites), np.float32)
    return Tile(new_codes(4, width), baselines, np.empty(4, np.float32), keys)


@stored("search.filter.tile.Blocks")
@record
class Blocks(NamedTuple):
    coder: Any
    words: Array  # stripe, word, site; the last stripe holds sites at the origin
    size: int

    def fill(self, block: int, tile: Tile) -> int:
        """Returns a bit for each stripe, of at most 64, set if some key is within its limit."""
        coder, codes, zeros = self.coder, tile.codes, tile_zeros()
        sections, hopeful = -(-self.words.shape[1] // _SECTION_WORDS), 0
        for section in range(sections):
            tallies = self.tallies(len(self.words) - 1, section, codes)
            for slot in range(4):
                tile.baselines[section, slot] = tallies[slot][0]
        aims = (
            coder.aim(block, codes, 0),
            coder.aim(block, codes, 1),
            coder.aim(block, codes, 2),
            coder.aim(block, codes, 3),
        )
        for place in range(0, self.size, len(zeros)):
            site = block * self.size + place
            totals = self.carried((zeros, zeros, zeros, zeros), site, 0, tile)
            for section in range(1, sections):
                totals = self.carried(totals, site, section, tile)
            excess = splat(np.float32(1), zeros)
            excess = _note(tile, place, 0, coder.keys(totals[0], site, aims[0]), excess)
            excess = _note(tile, place, 1, coder.keys(totals[1], site, aims[1]), excess)
            excess = _note(tile, place, 2, coder.keys(totals[2], site, aims[2]), excess)
            excess = _note(tile, place, 3, coder.keys(totals[3], site, aims[3]), excess)
            hopeful |= int(bits(excess <= 0) != 0) << place // len(zeros)
        return hopeful

    def carried(self, totals: Four, site: int, section: int, tile: Tile) -> Four:
        coder, tallies = self.coder, self.tallies(site // len(totals[0]), section, tile.codes)
        return (
            coder.carry(totals[0], tallies[0], at(tile.baselines, 4 * section)),
            coder.carry(totals[1], tallies[1], at(tile.baselines, 4 * section + 1)),
            coder.carry(totals[2], tallies[2], at(tile.baselines, 4 * section + 2)),
            coder.carry(totals[3], tallies[3], at(tile.baselines, 4 * section + 3)),
        )

    def tallies(self, stripe: int, section: int, codes: Codes) -> Four:
        coder, width = self.coder, self.words.shape[1]
        a = b = c = d = tile_zeros()
        for word in range(section * _SECTION_WORDS, min((section + 1) * _SECTION_WORDS, width), 2):
            place = (stripe * width + word) * len(a)
            sites = load(self.words, place, a), load(self.words, place + len(a), a)
            a = coder.add(a, sites, _repeated(codes, word, a))
            b = coder.add(b, sites, _repeated(codes, width + word, b))
            c = coder.add(c, sites, _repeated(codes, 2 * width + word, c))
            d = coder.add(d, sites, _repeated(codes, 3 * width + word, d))
        return a, b, c, d


@inline
def _repeated(codes: Codes, word: int, lanes: Vector) -> Pair:
    first, second = at(codes.words, word), at(codes.words, word + 1)
    return splat(first, lanes), splat(second, lanes)


@inline
def _note(tile: Tile, place: int, slot: int, keys: Vector, excess: Vector) -> Vector:
    store(tile.keys, slot * tile.keys.shape[1] + place, keys)
    return minimum(keys - at(tile.limits, slot), excess)


CODE_LANES = 8  # coders take this many coordinates at a time


def width_of(frame: Frame, space: Space) -> int:
    return int(frame.place(space, space.points.part(0, 1), CODE_LANES).values.shape[1])


def code_form(frame: Frame) -> str:
    """Differs wherever the same sites would get other codes."""
    return host.instructions() if frame.p == 2 else f"{host.instructions()}, clamped"


def encode_blocks(frame: Frame, space: Space, size: int, threads: int) -> Blocks:
    count, width, stripe = -(-len(space) // size), width_of(frame, space), len(tile_zeros())
    coder = new_coder(frame, count, size, width)
    words = aligned((count * size // stripe + 1, width // 4, stripe), np.int32)
    words[-1].view(np.uint8).fill(host.largest_code())
    by_site = words[:-1].reshape(count, -1, width // 4, stripe).swapaxes(2, 3)

    def work(start: int, stop: int) -> None:
        sites = space.points.part(start * size, min(stop * size, len(space)))
        points = frame.place(space, sites, CODE_LANES).values
        if missing := -len(points) % size:
            points = np.concatenate([points, points[-1:].repeat(missing, axis=0)])
        codes = new_codes(len(points), width)
        _encode(coder, points, start, size, codes, np.empty(SAMPLED))
        kept = coder.keep(codes, slice(start, stop), slice(start * size, stop * size))
        by_site[start:stop] = kept.reshape(-1, *by_site.shape[1:])

    slab = int(20_000 / (size * space.metric.cost(space.points))) + 1  # stays in cache
    run_chunks(work, count, threads, smallest=slab, largest=slab, label="Indexing")
    coder.sites[:, len(space) :] = math.nan  # places that hold no site never pass
    return Blocks(coder, words, size)


def new_coder(frame: Frame, blocks: int, size: int, width: int) -> Any:
    origins = Origins(np.empty((blocks, width)), np.empty(blocks))
    terms = aligned((1 + (frame.p <= 2), blocks * size), np.float32)
    if frame.p != 2:
        return (SummedGaps if frame.p == 1 else Gaps)(origins, terms, frame.norm)
    longest = math.sqrt(host.largest_tally()) - 0.5 * math.sqrt(min(width, SECTION) / 2)
    return Products(origins, terms, np.empty(blocks), host.largest_code(), longest)


@kernel
def _encode(coder: Any, points: Array, start: int, size: int, codes: Codes, spare: Array) -> None:
    for first in range(0, len(points), size):
        block = start + first // size
        sites = points[first : first + size]
        coder.origins.settle(sites, block, coder.top(), coder.outliers(), spare)
        for site in range(first, first + size):
            coder.size_up(points, site, block, codes, site)
        for site in range(first, first + size):
            coder.encode(points, site, block, codes, site)
