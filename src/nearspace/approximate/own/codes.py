"""The filter's byte codes, but all about one origin, so that any two points can be compared."""

from typing import NamedTuple

import numpy as np

from nearspace._jit import Array, aligned, kernel, run_chunks
from nearspace._jit.vectors import convert, load, reinterpret, splat, store, sum_lanes
from nearspace.search.filter.coders import Codes, Products, new_codes
from nearspace.search.filter.encoding import LANES, blank_coder
from nearspace.search.geometry.cloud import Cloud
from nearspace.search.geometry.frame import Frame
from nearspace.search.labels import spaced
from nearspace.space import Space

STEP, SQUARE, ERROR = range(3)
_FLOAT32_ERROR = 1e-3  # of a short distance that comes from squares, relative to the lengths


class Coded(NamedTuple):
    """A point is STEP times its bytes, up to a length of ERROR. SQUARE is its squared length."""

    coder: Products
    words: Array  # a row for each point, four bytes to an int32
    terms: Array

    @property
    def width(self) -> int:
        return int(4 * self.words.shape[1])

    @property
    def origin(self) -> Array:
        return np.asarray(self.coder.origins.centers[0])

    def blank(self, count: int) -> "Coded":
        words = aligned((count, self.words.shape[1]), np.int32)
        return Coded(self.coder, words, np.zeros((count, 4), np.float32))

    def put(self, start: int, values: Array, margins: Array) -> None:
        _encode(self, start, values, margins, new_codes(1, self.width))

    def values(self, points: Array) -> Array:
        """As offsets from the origin."""
        return np.asarray(self.words[points].view(np.int8) * self.terms[points, STEP, None])


def encode(frame: Frame, space: Space, threads: int) -> Coded:
    """A point too far out for float32 has NaN among its terms."""
    sample = frame.place(space, space.points.take(spaced(len(space), 256)), LANES).values
    coder = blank_coder(frame, 1, 0, sample.shape[1])
    coder.origins.centers[0], coder.origins.units[0] = Cloud(sample).center, 1.0
    coded = Coded(coder, sample[:0, ::4], sample[:0]).blank(len(space))

    def work(start: int, stop: int) -> None:
        placed = frame.place(space, space.points.take(np.arange(start, stop)), LANES)
        coded.put(start, placed.values, placed.margins)

    slab = 120_000 // coded.width + 16  # stays in cache
    run_chunks(work, len(space), threads, smallest=slab, largest=slab, label="Indexing")
    return coded


@kernel
def _encode(coded: Coded, start: int, values: Array, margins: Array, scratch: Codes) -> None:
    for point in range(len(values)):
        coded.coder.size_up(values, point, 0, scratch, 0)
        coded.coder.encode(values, point, 0, scratch, 0)
        step, length, error = scratch.terms[0, 0], scratch.terms[0, 1], scratch.terms[0, 2]
        squares = splat(np.int32(0), LANES)
        for word in range(0, scratch.words.shape[1], 2):
            words = load(scratch.words, word, 2)
            store(coded.words, (start + point) * scratch.words.shape[1] + word, words)
            codes = convert(reinterpret(words, np.int8), np.int32)
            squares = squares + codes * codes
        # Rounding lengthens every distance between codes. Taking that out only lowers a key.
        terms = coded.terms[start + point]
        terms[STEP], terms[SQUARE] = step, step * step * sum_lanes(squares) - error * error
        terms[ERROR] = error + _FLOAT32_ERROR * length + margins[point] + 1e-15
