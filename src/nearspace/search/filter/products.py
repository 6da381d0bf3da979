"""The largest inner products, from the filter's byte codes.

A site is x = center + y * spreads, and y is what is encoded. Then q.x = q.center + w.y, where
w = q * spreads. Dividing by the spreads makes the codes' errors small beside the differences among
one query's products, even if the query is nothing like the sites.

The sites are in descending order of |y|. Since w.y <= |w| |y|, a query skips the blocks
that are too short to hold a product that it wants.
"""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from nearspace._jit import Array, kernel, map_slabs, record
from nearspace._jit.vectors import at, load, splat, store
from nearspace.points import Dense, Points
from nearspace.search.context import SearchContext
from nearspace.search.filter.blocks import (
    CODE_LANES,
    MOST_COLUMNS,
    Blocks,
    block_size,
    code_form,
    encoded,
    new_coder,
)
from nearspace.search.filter.scan import BlockScan, meeting_cost, new_scan
from nearspace.search.geometry.frame import Placed
from nearspace.search.ids import spaced
from nearspace.search.method import Method, Workload
from nearspace.space import Space
from nearspace.stored import stored

_FEW_QUERIES = 30  # a build takes about as long as so many scans
_STRIDE = 8  # one block in so many goes first, in case the best sites are not the longest
_ROOT_OF_HALF = math.sqrt(0.5)
_LARGEST = 1e100  # of a site's numbers: their squares, and sums of those, must be finite
# A share of the sum of |q| |x| over the columns. It covers the rounding of a distance and of y and
# w, and that `base_radius` moves a negative radius inward by 1e-9 of itself.
_ROUNDING = 1e-8


@stored("search.filter.products.Columns")
class Columns(NamedTuple):
    center: Array
    spreads: Array  # of either sign; no number in y is above 1e6, so float32 holds |y| squared
    peaks: Array  # no site's number is larger in magnitude

    @classmethod
    def of(cls, sites: Any) -> Self:
        peaks = np.max(_slabs(lambda slab: np.abs(slab.floats).max(axis=0), sites), axis=0)
        peaks = peaks.astype(float)
        sample = sites.take(spaced(len(sites), 1024)).values.astype(float)
        offsets = np.abs(sample - np.median(sample[::8], axis=0)).max(axis=1)
        usual = sample[offsets <= 10 * np.quantile(offsets, 0.9)]  # outliers have no say
        spreads = usual.std(axis=0)
        spreads = np.maximum(np.where(spreads > 0, spreads, peaks), 2e-6 * peaks + 1e-150)
        signs = np.random.default_rng(0).choice([-1, 1], len(peaks))  # for `_rotate`
        return cls(usual.mean(axis=0), spreads * signs, peaks)

    @property
    def p(self) -> float:
        return 2.0

    def of_sites(self, sites: Any) -> Array:
        return _rotated(sites, self.center, 1 / self.spreads)

    def place(self, space: Space, sites: Points) -> Placed:
        """As a `Frame` would, for estimates only."""
        return Placed(self.of_sites(sites), np.zeros(len(sites)), 1.0, 0.0)

    def of_queries(self, queries: Any) -> Placed:
        """Its `outer` turns a distance, which is -q.x, into the highest -w.y that can be within it.

        Where q.x may overflow, the margin is infinite or NaN, and rules nothing out.
        """
        values = queries.values.astype(float)
        with np.errstate(all="ignore"):
            margins = _ROUNDING * np.einsum("ij,j->i", np.abs(values), self.peaks) + 1e-300
            margins += np.einsum("ij,j->i", values, self.center)
            return Placed(_rotated(queries, 0 * self.center, self.spreads), margins, 1.0, 0.0)


def _slabs(work: Callable[[Any], Array], sites: Any) -> list[Array]:
    return map_slabs(lambda s: work(sites.part(s.start, s.stop)), len(sites), 2 * sites.columns)


def _rotated(points: Dense, center: Array, factors: Array) -> Array:
    rows = np.empty((len(points), points.columns + -points.columns % CODE_LANES))
    _rotate(points.floats, center, factors, rows)
    return rows


@kernel
def _rotate(values: Array, center: Array, factors: Array, rows: Array) -> None:
    """Center and scale, then apply the butterflies of a Walsh-Hadamard transform.

    Each is a rotation of two columns, so no product changes. Together they spread a few large
    numbers over all columns, and a vector's code then has a finer step.
    """
    columns, width = len(center), rows.shape[1]
    for point in range(len(rows)):
        start, stride = point * width, CODE_LANES
        store(rows, start + width - CODE_LANES, splat(0.0, CODE_LANES))
        for column in range(columns):
            offset = at(values, point * columns + column) - at(center, column)
            store(rows, start + column, offset * at(factors, column))
        while stride < width:
            for first in range(start, start + width - stride, 2 * stride):
                for left in range(first, min(first + stride, start + width - stride), CODE_LANES):
                    a, b = load(rows, left, CODE_LANES), load(rows, left + stride, CODE_LANES)
                    store(rows, left, (a + b) * _ROOT_OF_HALF)
                    store(rows, left + stride, (a - b) * _ROOT_OF_HALF)
            stride *= 2


def _lengths(values: Array) -> Array:
    return np.asarray(np.sqrt(np.einsum("ij,ij->i", values, values)))


@stored("search.filter.products.ProductScan")
@dataclass(frozen=True, eq=False)
class ProductScan(Method):
    columns: Columns
    longest: Array  # the largest |y| of each block
    stored: Blocks
    instructions: str  # the `code_form` of the stored blocks

    name: ClassVar[str] = "products"
    skips_earlier: ClassVar[bool] = True
    visit_cost: ClassVar[float] = 30.0
    batch: ClassVar[tuple[int, int]] = (512, 1024)

    @classmethod
    def objection(cls, space: Space) -> str | None:
        if not (space.metric.signed and isinstance(rows := space.points, Dense)):
            return "it serves only the inner product of dense rows"
        values = rows.values if rows.values.itemsize == 8 else np.zeros(0)
        if max(values.max(initial=0), -values.min(initial=0)) > _LARGEST:
            return f"it has a number above {_LARGEST:g}"
        return f"it has over {MOST_COLUMNS:,} columns" if rows.columns > MOST_COLUMNS else None

    @classmethod
    def claim(cls, work: Workload) -> str | None:
        return "byte codes bound each product" if work.queries > _FEW_QUERIES else None

    @classmethod
    def forecast(cls, work: Workload, to_beat: float) -> float:
        return _FEW_QUERIES * work.scan_cost / max(work.queries, 1)

    @classmethod
    def build(cls, space: Space, threads: int, **options: Any) -> tuple[Self, Array]:
        cls.refuse_options(options)
        return cls._with_columns(space, Columns.of(space.points), threads)

    def thinned(self, factor: int, threads: int) -> Self:
        sample = self.space.take(spaced(len(self.space), len(self.space) // factor))
        return self._with_columns(sample, self.columns, threads)[0]

    @classmethod
    def _with_columns(cls, space: Space, columns: Columns, threads: int) -> tuple[Self, Array]:
        lengths = np.concatenate(_slabs(lambda s: _lengths(columns.of_sites(s)), space.points))
        order = ~lengths.view(np.int64) >> 32 << 32 | np.arange(len(space))
        order = np.sort(order) & 2**32 - 1  # by their leading bits, at ten times an argsort's speed
        sites = space.take(order)
        blocks = _encoded(columns, sites, threads)
        longest = np.maximum.reduceat(lengths[order], np.arange(0, len(order), blocks.size))
        return cls(sites, columns, longest, blocks, code_form()), order

    @functools.cached_property
    def blocks(self) -> Blocks:
        """Codes from another kind of processor are made again."""
        same = self.instructions == code_form()
        return self.stored if same else _encoded(self.columns, self.space, 1, self.stored.size)

    def search(self, context: SearchContext, queries: Any) -> None:
        placed, context = self.columns.of_queries(queries), context._replace(lowest=-math.inf)
        scan = new_scan(self.blocks, placed, context, self.space.points)
        with np.errstate(over="ignore"):
            lengths = _lengths(placed.values) * (1 + _ROUNDING) + 1e-150
        schedule = _Schedule(placed, self.longest, lengths, np.empty(len(queries)))
        blocks = np.argsort(np.arange(len(self.longest)) % _STRIDE > 0, kind="stable")
        meetings = _scan_products(scan, schedule, blocks, np.arange(len(queries)))
        context.statistics.work[0] += meetings * meeting_cost(self.blocks)


def _encoded(columns: Columns, space: Space, threads: int, size: int = 0) -> Blocks:
    width = len(columns.center) + -len(columns.center) % CODE_LANES
    size = size or block_size(width, len(space))
    coder = new_coder(2, -(-len(space) // size), size, width)._replace(euclidean=False)
    return encoded(coder, space, columns.of_sites, True, threads)


@record
class _Schedule(NamedTuple):
    placed: Placed
    longest: Array
    lengths: Array  # |w| of each query, rounded up
    limits: Array  # the highest -w.y that each query wants

    def narrow(self, query: int, distance: float) -> None:
        self.limits[query] = self.placed.outer(query, distance)

    def rules_out(self, query: int, block: int) -> bool:
        return bool(-self.lengths[query] * (self.longest[block] + 1e-150) > self.limits[query])


@kernel
def _scan_products(scan: BlockScan, schedule: _Schedule, blocks: Array, visitors: Array) -> int:
    """Returns how many times a query met a block."""
    meetings = 0
    for query in range(len(visitors)):
        schedule.narrow(query, scan.context.base_radius(query))
    for block in blocks:
        count = 0
        for query in range(len(visitors)):
            visitors[count] = query
            count += int(not schedule.rules_out(query, block))
        for first in range(0, count, 4):
            scan.meet(block, visitors[first : min(first + 4, count)], schedule)
        meetings += count
    return meetings
