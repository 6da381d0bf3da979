"""Distances between sparse rows, which are never made dense."""

import math
from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from nearspace._jit import Array, inline, kernel, record
from nearspace._jit.vectors import at, reinterpret, store
from nearspace.metrics.base import Axioms, DistanceKernel, Filler, Metric, Tile
from nearspace.metrics.norms import LARGEST_SAFE, SMALLEST_SAFE, Curve, Formula, Norm, unit_for
from nearspace.points.kinds import holds_sparse_rows
from nearspace.points.ragged import Runs
from nearspace.points.sparse import Columns, Sparse, by_column, read_sparse
from nearspace.stored import stored

_CANCELLED = 1 / 16  # a difference of sums that is smaller than this share has lost too many bits
_LOPSIDED = 32  # times a query's columns: a site with more, such as a centroid, is searched
_FEWEST_QUERIES, _FEWEST_SITES = 4, 12  # with fewer, listing the sites by column does not pay


@inline
def _unless_negative(sign: int, amount: float) -> float:
    """The amount or 0. Any plainer form is compiled to a branch, which is hard to predict."""
    return amount * (0.5 + math.copysign(0.5, float(sign)))


@record
class Merge(NamedTuple):
    sites: Runs
    site_amounts: Array
    queries: Runs
    query_amounts: Array

    def fold(
        self, query: int, site: int, folder: "_Gaps | SparseColumnKernel"
    ) -> tuple[float, float]:
        """Two totals, which `folder.add` updates for each column that either row uses."""
        ours, our_end = self.queries.start(query), self.queries.start(query + 1)
        theirs, their_end = self.sites.start(site), self.sites.start(site + 1)
        totals = 0.0, 0.0
        while ours < our_end and theirs < their_end:
            lead = self.sites.at(theirs) - self.queries.at(ours)
            a = _unless_negative(lead, at(self.query_amounts, ours))
            b = _unless_negative(-lead, at(self.site_amounts, theirs))
            totals = folder.add(totals, a, b)
            ours, theirs = ours + int(lead >= 0), theirs + int(lead <= 0)
        for position in range(ours, our_end):
            totals = folder.add(totals, at(self.query_amounts, position), 0.0)
        for position in range(theirs, their_end):
            totals = folder.add(totals, 0.0, at(self.site_amounts, position))
        return totals

    def product_by_search(self, query: int, site: int) -> float:
        """Each of the query's columns is looked up in the site, which is not empty."""
        product = 0.0
        for ours in range(self.queries.start(query), self.queries.start(query + 1)):
            column, theirs = self.queries.at(ours), self.sites.start(site)
            left = self.sites.size(site)
            while left > 1:
                theirs += (left >> 1) * int(self.sites.at(theirs + (left >> 1)) <= column)
                left -= left >> 1
            amount = at(self.query_amounts, ours) * int(self.sites.at(theirs) == column)
            product += amount * at(self.site_amounts, theirs)
        return product


def merge_of(sites: Sparse, queries: Sparse) -> Merge:
    return Merge(sites.runs, sites.amounts, queries.runs, queries.amounts)


@record
class _Gaps(NamedTuple):
    """Totals a norm in some unit, and finds the largest gap."""

    norm: Norm
    unit: float

    def add(self, totals: tuple[float, float], a: float, b: float) -> tuple[float, float]:
        gap = abs(a - b)
        return self.norm.add(totals[0], gap / self.unit, 1.0), max(totals[1], gap)


@record
class SparseNormKernel(DistanceKernel):
    rows: Merge
    norm: Norm
    curve: Curve

    def to_base(self, distance: float) -> float:
        return self.curve.to_base(distance)

    def distance(self, query: int, site: int, cutoff: float) -> float:
        total, largest = self.rows.fold(query, site, _Gaps(self.norm, 1.0))
        unit = 1.0
        if largest > 0 and not SMALLEST_SAFE < total < LARGEST_SAFE:
            unit = unit_for(largest, self.norm.p)
            total = self.rows.fold(query, site, _Gaps(self.norm, unit))[0]
        distance = self.curve.value(total * unit * unit, self.norm.root(total) * unit)
        return distance if distance < math.inf and largest < math.inf else math.nan


@record
class SparseColumnKernel(DistanceKernel):
    rows: Merge
    formula: Formula

    def add(self, totals: tuple[float, float], a: float, b: float) -> tuple[float, float]:
        top, bottom = self.formula.terms(a, b)
        return totals[0] + top, totals[1] + bottom

    def distance(self, query: int, site: int, cutoff: float) -> float:
        top, bottom = self.rows.fold(query, site, self)
        return self.formula.value(top, bottom)


@record
class SpreadRows(NamedTuple):
    """Products with one query, which is spread out as a dense row so that they need no merge."""

    rows: Merge
    sites: Runs  # in compact columns
    queries: Runs
    spread: Array
    held: Array  # one number: that query

    def hold(self, query: int) -> int:
        queries, last = self.queries, self.held[0]
        for position in range(queries.start(last), queries.start(last + 1)):
            store(self.spread, queries.at(position), 0.0)
        for position in range(queries.start(query), queries.start(query + 1)):
            store(self.spread, queries.at(position), self.rows.query_amounts[position])
        self.held[0] = query
        return query

    def product(self, query: int, site: int) -> float:
        """It is summed in order of column."""
        if self.sites.size(site) > _LOPSIDED * self.queries.size(query):
            return self.rows.product_by_search(query, site)
        product, amounts = 0.0, self.rows.site_amounts
        for position in range(self.sites.start(site), self.sites.start(site + 1)):
            ours = at(self.spread, self.sites.at(position))
            product += ours * at(amounts, position)
        return product


def spread_rows(sites: Sparse, queries: Sparse) -> SpreadRows:
    compact = sites.compact_as(sites), queries.compact_as(sites)
    scratch = np.zeros(sites.width + 1), np.zeros(1, np.int64)
    return SpreadRows(merge_of(sites, queries), *compact, *scratch)


@record
class ProductKernel(DistanceKernel):
    """Far rows are measured from their product, and near ones directly."""

    products: SpreadRows
    direct: SparseNormKernel
    site_squares: Array
    query_squares: Array

    def prepare(self, query: int) -> int:
        return self.products.hold(query)

    def to_base(self, distance: float) -> float:
        return self.direct.to_base(distance)

    def from_product(self, query: int, site: int, product: float) -> float:
        """NaN if the rows must be measured directly."""
        squares = at(self.query_squares, query) + at(self.site_squares, site)
        total = squares - 2 * product
        safe = (total > _CANCELLED * squares) & (total > SMALLEST_SAFE) & (squares < LARGEST_SAFE)
        return self.direct.curve.value(total, math.sqrt(abs(total))) if safe else math.nan

    def distance(self, query: int, site: int, cutoff: float) -> float:
        distance = self.from_product(query, site, self.products.product(query, site))
        return distance if distance == distance else self.direct.distance(query, site, cutoff)


@record
class SparseInnerKernel(DistanceKernel):
    products: SpreadRows

    def prepare(self, query: int) -> int:
        return self.products.hold(query)

    def from_product(self, query: int, site: int, product: float) -> float:
        return (product - product) - product  # NaN if it overflowed, and never -0

    def distance(self, query: int, site: int, cutoff: float) -> float:
        return self.from_product(query, site, self.products.product(query, site))


@kernel
def _fill(kernel: Any, columns: Columns, tile: Tile, distances: Array) -> bool:
    """Sum each query's products with all the sites, from the columns that they share."""
    gaps, queries = 0, kernel.products.queries
    for query in range(tile.top, tile.bottom):
        start = query * distances.shape[1]
        for site in range(tile.right):
            store(distances, start + site, 0.0)
        for term in range(queries.start(query), queries.start(query + 1)):
            column, ours = queries.at(term), kernel.products.rows.query_amounts[term]
            for place in range(columns.start(column), columns.start(column + 1)):
                offset = start + columns.row(place)
                theirs = reinterpret(columns.bits(place), np.float64)
                store(distances, offset, at(distances, offset) + ours * theirs)
        for site in range(tile.right):
            distance = kernel.from_product(query, site, at(distances, start + site))
            store(distances, start + site, distance)
            gaps |= np.int64(distance != distance)  # type: ignore[assignment]
    return gaps != 0


class Sparsable(Metric):
    """A metric on rows of numbers that can measure sparse rows too."""

    @property
    def by_product(self) -> bool:
        """Whether its sparse distance kernel has `products`, and measures `from_product`."""
        return False

    def fit(self, data: Any) -> Metric:
        return OnSparse(self) if holds_sparse_rows(data) else self

    def prepare_sparse(self, rows: Sparse) -> None:
        """Refuse the rows that it cannot measure, and normalize the others in place."""

    @abstractmethod
    def sparse_kernel(self, sites: Sparse, queries: Sparse) -> DistanceKernel: ...


@stored("metrics.OnSparse")
@dataclass(frozen=True)
class OnSparse(Metric):
    dense: Sparsable

    exactly_symmetric = True

    @property
    def axioms(self) -> Axioms:
        return self.dense.axioms

    @property
    def base(self) -> Metric:
        return replace(self, dense=self.dense.base)  # type: ignore[arg-type]

    @property
    def signed(self) -> bool:
        return self.dense.signed

    @property
    def similarity_at_zero(self) -> float | None:
        return self.dense.similarity_at_zero

    @property
    def fault(self) -> str:  # type: ignore[override]
        return self.dense.fault

    def describe(self) -> str:
        return self.dense.describe()

    def read(self, data: Any, like: Sparse | None = None) -> Sparse:
        rows = read_sparse(data, like)
        self.dense.prepare_sparse(rows)
        return rows

    def kernel(self, sites: Sparse, queries: Sparse) -> DistanceKernel:
        return self.dense.sparse_kernel(sites, queries)

    def filler(self, kernel: Any, sites: Sparse, queries: Sparse) -> Filler | None:
        if (
            not self.dense.by_product
            or len(queries) < _FEWEST_QUERIES
            or len(sites) < _FEWEST_SITES
        ):
            return None
        columns = by_column(kernel.products.sites, sites.amounts, sites.width + 1)
        return Filler(partial(_fill, kernel, columns), 200_000 // len(sites) + 1, len(sites))

    @property
    def scans_in_tiles(self) -> bool:
        return self.dense.by_product

    def cost(self, sites: Sparse) -> float:
        return 15 + (1 if self.dense.by_product else 5) * sites.mean_size


@kernel
def make_units(rows: Runs, amounts: Array) -> None:
    """Divide each row by its length, in place."""
    for row in range(len(rows.offsets) - 1):
        positions = range(rows.start(row), rows.start(row + 1))
        largest = total = 0.0
        for position in positions:
            amount = abs(at(amounts, position))
            largest, total = max(largest, amount), total + amount * amount
        if not 1e-100 < largest < 1e100:  # the squares may have left float64's range
            unit, total = unit_for(largest, 2.0), 0.0
            for position in positions:
                amounts[position] /= unit
                total += amounts[position] * amounts[position]
        length = math.sqrt(total)
        for position in positions:
            store(amounts, position, at(amounts, position) / length)
