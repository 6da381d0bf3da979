"""The inner loop: keys from four queries to a block's sites, with every sum in a register."""

from typing import Any, NamedTuple

import numpy as np

from nearspace._jit import Array, aligned, inline, record
from nearspace._jit.vectors import Vector, bits, load, minimum, splat, store, tile_zeros
from nearspace.search.filter.coders import SECTION, Codes, Pair, new_codes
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
            coder.carry(totals[0], tallies[0], load(tile.baselines, 4 * section, 0.0)),
            coder.carry(totals[1], tallies[1], load(tile.baselines, 4 * section + 1, 0.0)),
            coder.carry(totals[2], tallies[2], load(tile.baselines, 4 * section + 2, 0.0)),
            coder.carry(totals[3], tallies[3], load(tile.baselines, 4 * section + 3, 0.0)),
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
    first, second = load(codes.words, word, 0.0), load(codes.words, word + 1, 0.0)
    return splat(first, lanes), splat(second, lanes)


@inline
def _note(tile: Tile, place: int, slot: int, keys: Vector, excess: Vector) -> Vector:
    store(tile.keys, slot * tile.keys.shape[1] + place, keys)
    return minimum(keys - load(tile.limits, slot, 0.0), excess)
