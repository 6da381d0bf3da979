"""Search among rows of bits."""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from nearspace._jit import Array, inline, kernel, record, run_chunks
from nearspace._jit.vectors import Vector, at, load, lowest_bit, store
from nearspace.metrics.bulk.counters import BLOCK, LANES, Counts
from nearspace.metrics.sets import FORMULAS, BitKernel, OnBits
from nearspace.search.context import SearchContext
from nearspace.search.discrete.bitmap import (
    BitmapMethod,
    Terms,
    by_size,
    empty_bitmap,
    empty_terms,
    walk_outward,
)
from nearspace.search.method import Step, Workload
from nearspace.space import Space
from nearspace.stored import stored

_ONE_PASS = np.array([np.inf])


@record
class SharedBits(NamedTuple):
    formula: Any

    def needed(self, a: float, b: float, radius: float) -> float:
        return self.formula.needed(a, b, radius)  # type: ignore[no-any-return]

    def least(self, common: int, a: int, b: int) -> float:
        return self.formula.value(common, a + b)  # type: ignore[no-any-return]

    def exact(self) -> bool:
        return True

    def below(self, distance: float) -> float:
        return np.inf

    def group_end(self, sizes: Array, first: int) -> int:
        return len(sizes)

    def refine(self, counts: Counts, query: int, block: int, sites: Vector, radius: float) -> Any:
        return 0, 0


@stored("search.discrete.fingerprints.BitSlices")
@dataclass(frozen=True, eq=False)
class BitSlices(BitmapMethod):
    """The bits are stored by column, so that a query reads only the columns that it has set."""

    name: ClassVar[str] = "bitslices"
    batch: ClassVar[tuple[int, int]] = (32, 512)

    @classmethod
    def objection(cls, space: Space) -> str | None:
        return None if isinstance(space.metric.base, OnBits) else "the items are not rows of bits"

    @classmethod
    def claim(cls, work: Workload) -> str | None:
        return f"shared bits are counted for {BLOCK} items at a time"

    @classmethod
    def build(cls, space: Space, threads: int, **options: Any) -> tuple[Self, Array]:
        cls.refuse_options(options)
        order = by_size(space.points.sizes)  # type: ignore[attr-defined]
        space = space.take(order)
        rows: Any = space.points
        bitmap = empty_bitmap(rows.sizes, 64 * rows.words.shape[1])

        def fill(start: int, stop: int) -> None:
            words = rows.words[start * BLOCK : stop * BLOCK].view(np.int64)
            _transpose(words, bitmap.lines[start:stop])

        run_chunks(fill, len(bitmap.lines), threads, smallest=16)
        return cls(space, bitmap), order

    def steps(self, context: SearchContext, queries: Any, counting: bool) -> list[Step]:
        base: Any = self.space.metric.base
        terms = empty_terms(queries.sizes, self.bitmap.features)
        judge, plain = SharedBits(FORMULAS[base.form]), isinstance(context.kernel, BitKernel)
        walk = self.walk(context, terms, judge, plain)
        listing = _list_bits.bind(queries.words.view(np.int64), terms)
        return [listing, walk_outward.bind(context, walk, _ONE_PASS)]


@kernel
def _list_bits(words: Array, terms: Terms) -> None:
    for row in range(len(words)):
        count = 0
        for column in range(words.shape[1]):
            word = words[row, column]
            while word:
                terms.lines[row, count] = (64 * column + lowest_bit(word)) * LANES
                word, count = word & (word - 1), count + 1
        terms.close(row, count, count, 0)


@kernel
def _transpose(words: Array, lines: Array) -> None:
    """Fill the lines of these sites' blocks. Each word of the sites becomes 64 lines."""
    for block in range(len(lines)):
        for column in range(words.shape[1]):
            square, first = (block * lines.shape[1] + 64 * column) * LANES, block * BLOCK
            for site in range(min(BLOCK, len(words) - first)):
                word = at(words, (first + site) * words.shape[1] + column)
                store(lines, square + (site & 63) * LANES + (site >> 6), word)
            _flip(lines, square)


@inline
def _flip(lines: Array, start: int) -> None:
    """Transpose the square of 64 by 64 bits in each lane, by swapping ever smaller quarters."""
    half, low_bits = 32, 2**32 - 1
    while half:
        for pair in range(32):
            upper = start + (pair + (pair & -half)) * LANES
            ours, theirs = load(lines, upper, LANES), load(lines, upper + half * LANES, LANES)
            swapped = ((ours >> half) ^ theirs) & low_bits
            store(lines, upper, ours ^ (swapped << half))
            store(lines, upper + half * LANES, theirs ^ swapped)
        half >>= 1
        low_bits ^= low_bits << half
