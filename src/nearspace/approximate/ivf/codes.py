"""Vectors as byte codes, and their inner products, which do all of the inverted file's arithmetic.

A vector is about its step times its codes, and has just that length. Codes are short enough for a
whole product to be summed in 16 bits, so they are the same on every processor. They estimate, and
prove nothing.
"""

import math
from typing import NamedTuple

import numpy as np

from nearspace._jit import Array, aligned, inline, kernel, record
from nearspace._jit.vectors import (
    Vector,
    add_products,
    add_tallies,
    at,
    convert,
    lane_numbers,
    load,
    max_lane,
    maximum,
    multiply_add,
    prefetch,
    reinterpret,
    rounded,
    splat,
    store,
    sum_lanes,
    tallied,
    tile_zeros,
    where,
)
from nearspace.stored import stored

LANES = 16  # vectors in a stripe. The columns are padded to a multiple of it too
SLOTS = 4  # vectors that meet a stripe together
_LARGEST = 63  # code, which `add_products` takes on any processor
_SHIFT = _LARGEST * 0x01010101  # makes four codes unsigned
# `tallied` needs each half of a product within 16 bits. By Cauchy and Schwarz it is, if each half
# of both codes has a squared length that is.
_MOST_SQUARE, _HALF_LENGTH = 2**15 - 1, 178.0
ROUNDING = 1 / (_HALF_LENGTH * math.sqrt(2 * 12))  # of a vector's length, along any one direction


@record
class Codes(NamedTuple):
    words: Array  # a row for each vector, with four codes to an int32
    steps: Array
    squares: Array  # of the lengths; not finite if a vector is beyond float32
    baselines: Array  # what the shift of a stripe's codes adds to a tally

    def word(self, vector: int, word: int) -> Vector:
        return splat(at(self.words, vector * self.words.shape[1] + word), LANES)

    def part(self, start: int, stop: int) -> "Codes":
        rows = slice(start, stop)
        return Codes(self.words[rows], self.steps[rows], self.squares[rows], self.baselines[rows])


def padded(count: int) -> int:
    return count + -count % LANES


def new_codes(count: int, columns: int) -> Codes:
    words = np.empty((count, padded(columns) // 4), np.int32)
    steps, squares = np.empty((2, count), np.float32)
    return Codes(words, steps, squares, np.empty(count, np.int32))


def codes_of(values: Array) -> Codes:
    codes, columns = new_codes(*values.shape), values.shape[1]
    scratch = np.zeros(padded(columns), np.float32)
    encode(np.ascontiguousarray(values, np.float32), np.zeros(columns), 1.0, scratch, codes)
    return codes


@inline
def _halves(squares: Vector) -> tuple[float, float]:
    """The sum of all lanes, and that of the larger half."""
    whole = sum_lanes(squares)
    first = sum_lanes(where(lane_numbers(LANES) & 2 == 0, squares, np.float32(0)))
    return whole, maximum(first, whole - first)


@kernel
def encode(values: Array, center: Array, scale: float, scratch: Array, codes: Codes) -> None:
    """Of `(values - center) * scale`. `scratch` is a padded row of zeros."""
    columns, width = len(center), len(scratch)
    for vector in range(len(values)):
        for column in range(columns):
            offset = at(values, vector * columns + column) - at(center, column)
            store(scratch, column, np.float32(offset * scale))
        squares = peaks = splat(np.float32(0), LANES)
        for column in range(0, width, LANES):
            part = load(scratch, column, LANES)
            squares, peaks = multiply_add(part, part, squares), maximum(abs(part), peaks)
        square, half = _halves(squares)
        step = max(max_lane(peaks) / _LARGEST, math.sqrt(half) / _HALF_LENGTH, 1e-18)
        while True:  # rounding can lengthen a vector whose numbers are all alike
            squares, factor = splat(np.float32(0), LANES), np.float32(1 / step)
            for column in range(0, width, LANES):
                part = rounded(load(scratch, column, LANES) * factor)
                squares = multiply_add(part, part, squares)
                words = reinterpret(convert(convert(part, np.int32), np.int8), np.int32)
                store(codes.words, (vector * width + column) // 4, words)
            whole, half = _halves(squares)
            if not half > _MOST_SQUARE:
                break
            step *= 1.03
        tally = splat(np.int32(0), LANES)
        for word in range(width // 4):
            tally = add_products(tally, splat(np.int32(_SHIFT), LANES), codes.word(vector, word))
        store(codes.steps, vector, np.float32(math.sqrt(square / max(whole, 1.0))))
        store(codes.squares, vector, np.float32(square))
        store(codes.baselines, vector, tally[0])


Pair = tuple[Vector, Vector]


@inline
def _add_two(tallies: Pair, theirs: Pair, codes: Codes, vector: int, word: int) -> Pair:
    """Where registers are plenty, each word has its own tally, so neither waits for the other."""
    even, odd = add_products(tallies[0], theirs[0], codes.word(vector, word)), tallies[1]
    if len(tile_zeros()) > LANES:
        return even, add_products(odd, theirs[1], codes.word(vector, word + 1))
    return add_products(even, theirs[1], codes.word(vector, word + 1)), odd


@stored("approximate.ivf.Stripes")
@record
class Stripes(NamedTuple):
    """Codes that are laid out for other vectors to meet them."""

    words: Array  # stripe, word, lane
    steps: Array

    def two_words(self, stripe: int, word: int) -> Pair:
        """The next stripe is fetched meanwhile."""
        place = (stripe * self.words.shape[1] + word) * LANES
        prefetch(self.words, place + self.words.shape[1] * LANES)
        prefetch(self.words, place + (self.words.shape[1] + 1) * LANES)
        return load(self.words, place, LANES), load(self.words, place + LANES, LANES)

    def multiply(
        self, stripe: int, codes: Codes, vectors: Array, first: int, count: int, tallies: Array
    ) -> None:
        """Fill a row of `tallies` for each of `count` listed vectors, which are at most SLOTS."""
        width, last = self.words.shape[1], first + count - 1
        prefetch(self.steps, stripe * LANES)
        zeros = splat(np.int32(0), LANES)
        a = b = c = d = zeros, zeros
        p, q = at(vectors, first), at(vectors, min(first + 1, last))
        r, s = at(vectors, min(first + 2, last)), at(vectors, last)
        if count == 1:
            for word in range(0, width, 2):
                a = _add_two(a, self.two_words(stripe, word), codes, p, word)
        else:
            for word in range(0, width, 2):
                theirs = self.two_words(stripe, word)
                a, b = _add_two(a, theirs, codes, p, word), _add_two(b, theirs, codes, q, word)
                c, d = _add_two(c, theirs, codes, r, word), _add_two(d, theirs, codes, s, word)
        store(tallies, 0, add_tallies(a[0], a[1]))
        store(tallies, LANES, add_tallies(b[0], b[1]))
        store(tallies, 2 * LANES, add_tallies(c[0], c[1]))
        store(tallies, 3 * LANES, add_tallies(d[0], d[1]))

    def product(self, stripe: int, codes: Codes, vector: int, tally: Vector) -> Vector:
        totals = convert(tallied(tally, splat(at(codes.baselines, vector), LANES)), np.float32)
        return totals * load(self.steps, stripe * LANES, LANES) * at(codes.steps, vector)


def new_tallies() -> Array:
    return np.empty((SLOTS, LANES), np.int32)


def striped(words: Array) -> Array:
    """Rows of codes, a multiple of LANES of them, as the words of `Stripes`."""
    shifted = (words.view(np.int8) + np.int8(_LARGEST)).view(np.int32)
    return shifted.reshape(-1, LANES, words.shape[1]).swapaxes(1, 2)


def stripes_of(values: Array) -> Stripes:
    codes = codes_of(values)
    words = aligned((len(values) // LANES, codes.words.shape[1], LANES), np.int32)
    words[:] = striped(codes.words)
    return Stripes(words, codes.steps.copy())


@kernel
def multiply(stripes: Stripes, codes: Codes, vectors: Array, tallies: Array, out: Array) -> None:
    """Row i of `out` gets the products of `vectors[i]` with all that the stripes hold."""
    for first in range(0, len(vectors), SLOTS):
        count = min(SLOTS, len(vectors) - first)
        for stripe in range(len(stripes.words)):
            stripes.multiply(stripe, codes, vectors, first, count, tallies)
            for slot in range(count):
                tally = load(tallies, slot * LANES, LANES)
                products = stripes.product(stripe, codes, at(vectors, first + slot), tally)
                store(out, (first + slot) * out.shape[1] + stripe * LANES, products)
