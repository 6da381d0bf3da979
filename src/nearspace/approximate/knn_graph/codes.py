"""The filter's byte codes, but all about one origin, so that any two points can be compared.

Of two points, `size + size - 2 * step * step * total` gives a key: an estimate of their squared
distance. Its root, less both points' errors, is a proven lower bound. A panel is the inner loop: it
gives the keys from four visitors to all of its members.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from nearspace._jit import Array, aligned, inline, kernel, record, run_chunks
from nearspace._jit.vectors import (
    Vector,
    at,
    convert,
    lane_numbers,
    load,
    multiply_add,
    prefetch,
    reinterpret,
    splat,
    store,
    sum_lanes,
    tallied,
    tile_zeros,
)
from nearspace.search.filter.blocks import CODE_LANES, Blocks, new_coder
from nearspace.search.filter.coders import SECTION, Codes, Pair, Products, SummedGaps, new_codes
from nearspace.search.geometry.axes import Cloud
from nearspace.search.geometry.frame import Frame
from nearspace.search.ids import spaced
from nearspace.space import Space

# A key is a difference of squared lengths, off by 16 float32 roundings of them: 1e-6. Its root is
# then off by at most 1e-3 of the lengths.
_FLOAT32_ERROR = 1e-3


@record
class Euclidean(NamedTuple):
    coder: Products

    def shift(self) -> int:
        """What makes a visitor's codes unsigned. A baseline then belongs to a member alone."""
        return self.coder.largest

    def add(self, accumulator: Vector, members: Pair, visitor: Pair) -> Vector:
        return self.coder.add(accumulator, visitor, members)

    def key(self, sums: Vector) -> Vector:
        return sums

    def terms(self, codes: Codes) -> tuple[float, float, float]:
        """The step, size and error of a point that was just encoded."""
        step, length, error = codes.terms[0, 0], codes.terms[0, 1], codes.terms[0, 2]
        squares = splat(np.int32(0), CODE_LANES)
        for word in range(0, codes.words.shape[1], 2):
            values = convert(reinterpret(load(codes.words, word, 2), np.int8), np.int32)
            squares = squares + values * values
        # Rounding lengthens every distance between codes. Taking that out only lowers a key.
        size = step * step * sum_lanes(squares) - error * error
        return step, size, error + _FLOAT32_ERROR * length + 1e-15


@record
class Manhattan(NamedTuple):
    coder: SummedGaps

    def shift(self) -> int:
        return 0

    def add(self, accumulator: Vector, members: Pair, visitor: Pair) -> Vector:
        return self.coder.add(accumulator, members, visitor)

    def key(self, sums: Vector) -> Vector:
        return sums * sums

    def terms(self, codes: Codes) -> tuple[float, float, float]:
        return 1.0, codes.terms[0, 2], codes.terms[0, 0] + 1e-4 * codes.words.shape[1]


def norm_for(frame: Frame, sample: Array) -> Any:
    """With an origin and a unit that suit these coordinates."""
    coder = new_coder(frame.p, 1, 0, sample.shape[1])
    if frame.p == 2:
        coder.origins.centers[0], coder.origins.units[0] = Cloud(sample).center, 1.0
        return Euclidean(coder)
    low, high = np.quantile(sample, [0.004, 0.996], axis=0)
    side = max(1.2 * (high - low).max(), 1e-100)  # of a cube; what lies outside is moved onto it
    coder.origins.centers[0], coder.origins.units[0] = (low + high - side) / 2, coder.top() / side
    return Manhattan(coder)


STEP, SIZE, ERROR = range(3)


class Coded(NamedTuple):
    """A point's offset from the origin is STEP times its bytes, up to a length of ERROR."""

    norm: Any
    words: Array  # a row for each point, four bytes to an int32
    terms: Array
    outward: float  # from a span of the metric to a length between codes

    @property
    def width(self) -> int:
        return int(4 * self.words.shape[1])

    def offsets(self, points: Array) -> Array:
        return np.asarray(self.words[points].view(np.int8) * self.terms[points, STEP, None])

    def at(self, offsets: Array) -> "Coded":
        """Other points, in the same code."""
        coder, others = (
            self.norm.coder,
            _new_codes(self.norm, len(offsets), self.width, self.outward),
        )
        values = coder.origins.centers + (offsets + coder.top() / 2) / coder.origins.units
        _encode(others, 0, values, np.zeros(len(values)), new_codes(1, self.width))
        return others


def encode(space: Space, threads: int) -> Coded:
    """A point too far out for float32 has a term that is not finite."""
    frame = Frame.of(space)
    sample = frame.place(space, space.points.take(spaced(len(space), 256)), CODE_LANES).values
    norm = norm_for(frame, sample)
    unit = float(norm.coder.origins.units[0])
    coded = _new_codes(norm, len(space), sample.shape[1], frame.outward * unit)

    def work(start: int, stop: int) -> None:
        placed = frame.place(space, space.points.part(start, stop), CODE_LANES)
        _encode(coded, start, placed.values, placed.margins * unit, new_codes(1, coded.width))

    slab = 120_000 // coded.width + 16  # stays in cache
    run_chunks(work, len(space), threads, smallest=slab, largest=slab, label="Indexing")
    return coded


def _new_codes(norm: Any, count: int, width: int, outward: float) -> Coded:
    words, terms = aligned((count, width // 4), np.int32), np.zeros((count, 4), np.float32)
    return Coded(norm, words, terms, outward)


@kernel
def _encode(coded: Coded, start: int, values: Array, margins: Array, scratch: Codes) -> None:
    width = coded.words.shape[1]
    for point in range(len(values)):
        coded.norm.coder.size_up(values, point, 0, scratch, 0)
        coded.norm.coder.encode(values, point, 0, scratch, 0)
        for word in range(0, width, 2):
            store(coded.words, (start + point) * width + word, load(scratch.words, word, 2))
        step, size, error = coded.norm.terms(scratch)
        terms = coded.terms[start + point]
        terms[STEP], terms[SIZE], terms[ERROR] = step, size, error + margins[point]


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

    def hold(self, coded: Coded, members: Array) -> None:
        words, lanes = self.blocks.words, len(tile_zeros())
        width = words.shape[1]
        self.stripes[0] = -(-len(members) // lanes)
        for place, member in enumerate(members):
            _approach(coded, members[min(place + _AHEAD, len(members) - 1)])
            self.members[place], start = member, place // lanes * width * lanes + place % lanes
            for word in range(width):
                store(words, start + word * lanes, at(coded.words, member * width + word))
            for term in range(len(self.terms)):
                self.terms[term, place] = coded.terms[member, term]
        self.terms[:, len(members) : self.room()] = math.nan
        if coded.norm.shift():
            self.find_baselines(coded.norm.shift())

    def find_baselines(self, shift: int) -> None:
        """What the shift of a visitor's codes adds to each accumulator."""
        lanes, sections = len(tile_zeros()), self.baselines.shape[1]
        self.visitors.words.fill(shift * 0x01010101)
        for stripe in range(self.stripes[0]):
            for section in range(sections):
                accumulator = self.blocks.tallies(stripe, section, self.visitors, lane_numbers(4))[
                    0
                ]
                store(self.baselines, (stripe * sections + section) * lanes, accumulator)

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
                tallies = self.blocks.tallies(stripe, section, self.visitors, lane_numbers(4))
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
        factor = at(ours, 4 * slot + STEP) * np.float32(-2)
        steps = load(self.terms, STEP * room + place, totals) * factor
        sizes = load(self.terms, SIZE * room + place, totals) + at(ours, 4 * slot + SIZE)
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
