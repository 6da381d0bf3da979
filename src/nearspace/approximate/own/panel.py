"""The inner loop: estimated squared distances from four visitors to all members of a panel."""

import math
from typing import NamedTuple

import numpy as np

from nearspace._jit import Array, aligned, inline, record
from nearspace._jit.vectors import (
    Vector,
    convert,
    load,
    multiply_add,
    prefetch,
    reinterpret,
    store,
    tallied,
    tile_zeros,
)
from nearspace.approximate.own.codes import SIZE, STEP, Coded
from nearspace.search.filter.coders import SECTION, Codes
from nearspace.search.filter.tile import Blocks

SLOTS = 4
LANES = 16  # a stripe has a multiple of this
_AHEAD = 8  # points whose codes are on their way


@record
class Panel(NamedTuple):
    """A key has the same bits whichever of its two points is the member."""

    members: Array
    stripes: Array  # one number: how many are in use
    blocks: Blocks
    terms: Array  # a row for each term
    baselines: Array  # stripe, section, lane
    visitors: Codes
    keys: Array  # slot, member; NaN past the last member

    def room(self) -> int:
        """The members, rounded up to whole stripes."""
        return int(self.stripes[0] * len(tile_zeros()))

    def seat(self, coded: Coded, members: Array) -> None:
        words, lanes = self.blocks.words, len(tile_zeros())
        width = words.shape[1]
        self.stripes[0] = -(-len(members) // lanes)
        for place, member in enumerate(members):
            _approach(coded, members[min(place + _AHEAD, len(members) - 1)])
            self.members[place], start = member, place // lanes * width * lanes + place % lanes
            for word in range(width):
                store(words, start + word * lanes, load(coded.words, member * width + word, 0.0))
            for term in range(len(self.terms)):
                self.terms[term, place] = coded.terms[member, term]
        self.terms[:, len(members) : self.room()] = math.nan
        if coded.norm.shift():
            self.find_baselines(coded.norm.shift())

    def find_baselines(self, shift: int) -> None:
        """What the shift of a visitor's codes adds to each tally."""
        lanes, sections = len(tile_zeros()), self.baselines.shape[1]
        self.visitors.words.fill(shift * 0x01010101)
        for stripe in range(self.stripes[0]):
            for section in range(sections):
                tally = self.blocks.tallies(stripe, section, self.visitors)[0]
                store(self.baselines, (stripe * sections + section) * lanes, tally)

    def meet(self, coded: Coded, visitors: Array, first: int) -> int:
        """Fill the keys for the visitors from `first` on, and say how many slots those take."""
        last, zeros, sections = len(visitors) - 1, tile_zeros(), self.baselines.shape[1]
        for slot in range(SLOTS):
            self.admit(coded, slot, visitors[min(first + slot, last)])
            _approach(coded, visitors[min(first + slot + _AHEAD, last)])
        for stripe in range(self.stripes[0]):
            a = b = c = d = zeros
            for section in range(sections):
                baseline = load(self.baselines, (stripe * sections + section) * len(zeros), zeros)
                tallies = self.blocks.tallies(stripe, section, self.visitors)
                a, b = a + tallied(tallies[0], baseline), b + tallied(tallies[1], baseline)
                c, d = c + tallied(tallies[2], baseline), d + tallied(tallies[3], baseline)
            self.note(0, stripe * len(zeros), a)
            self.note(1, stripe * len(zeros), b)
            self.note(2, stripe * len(zeros), c)
            self.note(3, stripe * len(zeros), d)
        return min(SLOTS, last + 1 - first)

    def admit(self, coded: Coded, slot: int, visitor: int) -> None:
        width, shift = coded.words.shape[1], np.int8(coded.norm.shift())
        for word in range(0, width, 2):
            codes = reinterpret(load(coded.words, visitor * width + word, 2), np.int8) + shift
            store(self.visitors.words, slot * width + word, reinterpret(codes, np.int32))
        store(self.visitors.terms, 4 * slot, load(coded.terms, 4 * visitor, 4))

    def note(self, slot: int, place: int, totals: Vector) -> None:
        room, ours = self.keys.shape[1], self.visitors.terms
        factor = load(ours, 4 * slot + STEP, 0.0) * np.float32(-2)
        steps = load(self.terms, STEP * room + place, totals) * factor
        sizes = load(self.terms, SIZE * room + place, totals) + load(ours, 4 * slot + SIZE, 0.0)
        keys = self.blocks.coder.key(multiply_add(convert(totals, np.float32), steps, sizes))
        store(self.keys, slot * room + place, keys)


def new_panel(coded: Coded, capacity: int) -> Panel:
    """For one thread, with room for this many members."""
    lanes, width = len(tile_zeros()), coded.words.shape[1]
    stripes, sections = -(-capacity // lanes), -(-coded.width // SECTION)
    blocks = Blocks(coded.norm, aligned((stripes, width, lanes), np.int32), 0)
    terms, keys = (aligned((rows, stripes * lanes), np.float32) for rows in (3, SLOTS))
    visitors = Codes(np.empty((SLOTS, width), np.int32), np.empty((SLOTS, 4), np.float32))
    baselines = aligned((stripes, sections, lanes), np.int32)
    members = np.empty(capacity, np.int32)
    return Panel(members, np.zeros(1, np.int64), blocks, terms, baselines, visitors, keys)


@inline
def _approach(coded: Coded, point: int) -> None:
    prefetch(coded.terms, 4 * point)
    for word in range(0, coded.words.shape[1], 16):
        prefetch(coded.words, point * coded.words.shape[1] + word)
