"""The inner loop: keys from four queries to a block's sites, with every sum in a register."""

import math
from typing import Any, NamedTuple

import numpy as np

from nearspace._jit import Array, inline, record
from nearspace._jit.vectors import Vector, load, minimum, splat, store, tile_zeros
from nearspace.search.filter.coders import SECTION, Codes, new_codes

_SECTION_WORDS = SECTION // 4


class Tile(NamedTuple):
    """Scratch space for four queries."""

    codes: Codes
    baselines: Array  # section, query
    keys: Array
    least: Array  # the least key in each lane


def new_tile(width: int, sites: int) -> Tile:
    keys, least = np.empty((4, sites), np.float32), np.empty((4, len(tile_zeros())), np.float32)
    return Tile(new_codes(4, width), np.empty((width // SECTION + 1, 4), np.int32), keys, least)


@record
class Blocks(NamedTuple):
    coder: Any
    words: Array  # stripe, word, site; the last stripe holds sites at the origin
    size: int

    def fill(self, block: int, tile: Tile) -> None:
        coder, codes, zeros = self.coder, tile.codes, tile_zeros()
        sections = -(-self.words.shape[1] // _SECTION_WORDS)
        for section in range(sections):
            tallies = self.tallies(len(self.words) - 1, section, codes)
            for slot in range(4):
                tile.baselines[section, slot] = tallies[slot][0]
        for slot in range(4):
            store(tile.least, slot * len(zeros), splat(np.float32(math.inf), zeros))
        aims = (
            coder.aim(block, codes, 0),
            coder.aim(block, codes, 1),
            coder.aim(block, codes, 2),
            coder.aim(block, codes, 3),
        )
        for place in range(0, self.size, len(zeros)):
            site = block * self.size + place
            stripe = site // len(zeros)
            a = b = c = d = zeros
            for section in range(sections):
                tallies = self.tallies(stripe, section, codes)
                a = coder.carry(a, tallies[0], load(tile.baselines, 4 * section, 0.0))
                b = coder.carry(b, tallies[1], load(tile.baselines, 4 * section + 1, 0.0))
                c = coder.carry(c, tallies[2], load(tile.baselines, 4 * section + 2, 0.0))
                d = coder.carry(d, tallies[3], load(tile.baselines, 4 * section + 3, 0.0))
            _note(tile, 0, place, coder.keys(a, site, aims[0][0], aims[0][1]))
            _note(tile, 1, place, coder.keys(b, site, aims[1][0], aims[1][1]))
            _note(tile, 2, place, coder.keys(c, site, aims[2][0], aims[2][1]))
            _note(tile, 3, place, coder.keys(d, site, aims[3][0], aims[3][1]))

    def tallies(self, stripe: int, section: int, codes: Codes) -> tuple[Vector, ...]:
        coder, width = self.coder, self.words.shape[1]
        a = b = c = d = tile_zeros()
        for word in range(section * _SECTION_WORDS, min((section + 1) * _SECTION_WORDS, width)):
            sites = load(self.words, (stripe * width + word) * len(a), a)
            a = coder.add(a, sites, splat(load(codes.words, word, 0.0), a))
            b = coder.add(b, sites, splat(load(codes.words, width + word, 0.0), a))
            c = coder.add(c, sites, splat(load(codes.words, 2 * width + word, 0.0), a))
            d = coder.add(d, sites, splat(load(codes.words, 3 * width + word, 0.0), a))
        return a, b, c, d


@inline
def _note(tile: Tile, slot: int, place: int, keys: Vector) -> None:
    store(tile.keys, slot * tile.keys.shape[1] + place, keys)
    store(tile.least, slot * len(keys), minimum(keys, load(tile.least, slot * len(keys), keys)))
