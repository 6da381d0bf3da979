"""The filter's byte codes, but all about one origin, so that any two points can be compared."""

from typing import Any, NamedTuple

import numpy as np

from nearspace._jit import Array, aligned, kernel, run_chunks
from nearspace._jit.vectors import load, store
from nearspace.approximate.own.norms import norm_for
from nearspace.search.filter.coders import Codes, new_codes
from nearspace.search.filter.encoding import LANES
from nearspace.search.geometry.frame import Frame
from nearspace.search.labels import spaced
from nearspace.space import Space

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
        coder, others = self.norm.coder, _blank(self.norm, len(offsets), self.width, self.outward)
        values = coder.origins.centers + (offsets + coder.top() / 2) / coder.origins.units
        _encode(others, 0, values, np.zeros(len(values)), new_codes(1, self.width))
        return others


def encode(space: Space, threads: int) -> Coded:
    """A point too far out for float32 has a term that is not finite."""
    frame = Frame.of(space)
    sample = frame.place(space, space.points.take(spaced(len(space), 256)), LANES).values
    norm = norm_for(frame, sample)
    unit = float(norm.coder.origins.units[0])
    coded = _blank(norm, len(space), sample.shape[1], frame.outward * unit)

    def work(start: int, stop: int) -> None:
        placed = frame.place(space, space.points.part(start, stop), LANES)
        _encode(coded, start, placed.values, placed.margins * unit, new_codes(1, coded.width))

    slab = 120_000 // coded.width + 16  # stays in cache
    run_chunks(work, len(space), threads, smallest=slab, largest=slab, label="Indexing")
    return coded


def _blank(norm: Any, count: int, width: int, outward: float) -> Coded:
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
