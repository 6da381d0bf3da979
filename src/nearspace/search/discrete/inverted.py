"""Search among sets and sparse rows, by adding up the list of the sites that use each column."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from nearspace._jit import Array, inline, kernel, record
from nearspace._jit.vectors import (
    Vector,
    at,
    bits,
    load,
    lowest_bit,
    minimum,
    reinterpret,
    splat,
    store,
)
from nearspace.metrics.base import Metric
from nearspace.metrics.columnwise import Columnwise
from nearspace.metrics.minkowski import Minkowski
from nearspace.metrics.sets import FORMULAS, Difference, OnSets, SetKernel
from nearspace.metrics.sparse import OnSparse, ProductKernel
from nearspace.metrics.sphere import Angle
from nearspace.points.ragged import Runs
from nearspace.points.sparse import Columns, by_column
from nearspace.search.collectors import EMPTY
from nearspace.search.context import SearchContext
from nearspace.search.ids import IdMap
from nearspace.search.method import Method, Workload
from nearspace.space import Space
from nearspace.stored import stored

_LANES = 32
_CROWDED = 8  # a column that one site in this many uses is stored whole, and added by vectors
_RARE = 64  # lists that touch one site in this many are quicker to retrace than to sweep
_TAKEN = -math.inf  # the overlap of a site that needs no further look


@inline
def _shared(theirs: Vector, ours: float, products: bool) -> Vector:
    return theirs * ours if products else minimum(theirs, ours)


@stored("search.discrete.postings.Postings")
@record
class Postings(NamedTuple):
    """A crowded column has a row of all the sites' amounts, as well as its list."""

    lists: Columns
    unit: float  # of the amounts, which are float32
    rows: Array  # for each column, its row of `crowded`, or -1
    crowded: Array
    sizes: Array  # each site's overlap with itself, padded as the rows are
    smallest: float

    def add(self, column: int, amount: float, products: bool, overlaps: Array) -> int:
        """Add one column of a query to every site's overlap, and count the steps."""
        if self.rows[column] >= 0:
            start = self.rows[column] * len(overlaps)
            for site in range(0, len(overlaps), _LANES):
                shared = _shared(load(self.crowded, start + site, _LANES), amount, products)
                store(overlaps, site, load(overlaps, site, _LANES) + shared)
            return len(overlaps) // _CROWDED
        start, stop = self.lists.start(column), self.lists.start(column + 1)
        for place in range(start, stop):
            site, theirs = self.lists.row(place), reinterpret(self.lists.bits(place), np.float32)
            store(overlaps, site, at(overlaps, site) + _shared(theirs, amount, products))
        return stop - start


def postings_of(lists: Columns, unit: float, sizes: Array) -> Postings:
    padded = np.zeros(len(sizes) + -len(sizes) % _LANES, np.float32)
    padded[: len(sizes)] = sizes
    common = np.flatnonzero(np.diff(lists.offsets) > len(padded) // _CROWDED)
    rows = np.full(len(lists.offsets) - 1, -1, np.int32)
    rows[common] = np.arange(len(common))
    crowded = np.zeros((len(common), len(padded)), np.float32)
    if len(common):
        _spread(lists, common, crowded.view(np.int32))
    return Postings(lists, unit, rows, crowded, padded, float(padded[: len(sizes)].min()))


@kernel
def _spread(lists: Columns, common: Array, crowded: Array) -> None:
    for row, column in enumerate(common):
        for place in range(lists.start(column), lists.start(column + 1)):
            crowded[row, lists.row(place)] = lists.bits(place)


@record
class QueryTerms(NamedTuple):
    """The queries in the terms of the postings."""

    columns: Runs
    amounts: Array
    sizes: Array  # rounded down by more than float32 sums can lose
    margins: Array  # the factor that does the same for a site's size
    formula: Any
    unit: float  # of a distance
    products: bool
    apart: float  # the distance between any two rows that share nothing, or 0 if that varies

    def radius(self, context: SearchContext, query: int) -> float:
        radius = context.base_radius(query) / self.unit
        return radius * radius if self.products else radius

    def needed(self, query: int, sizes: Any, radius: float) -> Any:
        size, margin = at(self.sizes, query), at(self.margins, query)
        return self.formula.needed(size, sizes * margin, radius)


@record
class Accumulator(NamedTuple):
    postings: Postings
    terms: QueryTerms
    floors: Array  # `lowest_ids`
    overlaps: Array  # zeros between queries
    passing: Array  # the sites in a query's lists, if they are few
    shares: Array  # their overlaps

    def retrace(self, query: int, overlap: float) -> int:
        """Give the sites in the query's lists this overlap, and list those that were not taken."""
        count, columns, lists = 0, self.terms.columns, self.postings.lists
        for term in range(columns.start(query), columns.start(query + 1)):
            for place in range(lists.start(columns.at(term)), lists.start(columns.at(term) + 1)):
                site = lists.row(place)
                before = at(self.overlaps, site)
                self.passing[count], self.shares[count] = site, before
                count += int(before != _TAKEN)
                store(self.overlaps, site, np.float32(overlap))
        return count

    def visit_touched(self, context: SearchContext, query: int, prepared: Any) -> None:
        radius = self.terms.radius(context, query)
        for place in range(self.retrace(query, _TAKEN)):
            site = np.int64(self.passing[place])
            needed = self.terms.needed(query, float(self.postings.sizes[site]), radius)
            if not self.shares[place] < needed:
                context.visit(query, prepared, site)  # type: ignore[arg-type]
                radius = self.terms.radius(context, query)

    def ties_are_lost(self, context: SearchContext, query: int, apart: float, first: int) -> bool:
        """Whether no site from this vector on could be taken if it shared nothing."""
        collector, floor = context.collector, self.floors[first // _LANES]
        return bool(
            collector.worst_distance(query) <= apart
            and apart > 0
            and floor > collector.latest(query)
        )

    def hopeful(self, query: int, first: int, overlaps: Vector, radius: float) -> int:
        """The sites of this vector whose overlap may put them within `radius`. NaN may."""
        needed = self.terms.needed(query, load(self.postings.sizes, first, _LANES), radius)
        passing: int = bits(overlaps < needed) ^ (2**_LANES - 1)
        return passing

    def visit_all(
        self, context: SearchContext, query: int, prepared: Any, only_disjoint: bool
    ) -> int:
        """Returns how many sites it swept and cleared: with `only_disjoint`, maybe not all."""
        radius, lost = self.terms.radius(context, query), False
        apart = self.terms.apart if self.terms.columns.size(query) else 0.0
        for first in range(0, len(self.overlaps), _LANES):
            overlaps = load(self.overlaps, first, _LANES)
            passing = self.hopeful(query, first, overlaps, radius)
            store(self.overlaps, first, splat(np.float32(0), _LANES))
            if not passing:
                continue
            lost = lost or self.ties_are_lost(context, query, apart, first)
            if lost and only_disjoint:
                return first
            disjoint = bits(overlaps == 0)
            passing &= ~(bits(overlaps == _TAKEN) | disjoint * lost)
            while passing:
                lane, passing = lowest_bit(passing), passing & (passing - 1)
                site, least = first + lane, apart * (disjoint >> lane & 1)
                if site < context.id_map.sites() and context.wants(query, site, least):
                    context.visit(query, prepared, site)
                    radius = self.terms.radius(context, query)
                    if passing and context.collector.shrinks():
                        passing &= self.hopeful(query, first, overlaps, radius)
        return len(self.overlaps)


def lowest_ids(id_map: IdMap) -> Array:
    """For each vector of sites, the lowest id in it or after it."""
    sites, ids = id_map.members()
    floors = np.append(np.minimum.accumulate(ids[::-1])[::-1], np.int32(EMPTY))
    return np.asarray(floors[sites.searchsorted(np.arange(0, id_map.sites(), _LANES))])


def new_accumulator(postings: Postings, terms: QueryTerms, floors: Array) -> Accumulator:
    room = len(postings.sizes) // _RARE + 1
    scratch = np.empty(room, np.int32), np.empty(room, np.float32)
    return Accumulator(postings, terms, floors, np.zeros(len(postings.sizes), np.float32), *scratch)


@kernel
def search_postings(context: SearchContext, sums: Accumulator) -> None:
    postings, terms, overlaps = sums.postings, sums.terms, sums.overlaps
    for query in range(context.size()):
        steps, prepared = 0, context.kernel.prepare(query)
        for term in range(terms.columns.start(query), terms.columns.start(query + 1)):
            steps += postings.add(
                terms.columns.at(term), terms.amounts[term], terms.products, overlaps
            )
        context.statistics.work[0] += steps
        rare = steps < len(overlaps) // _RARE
        if rare:
            sums.visit_touched(context, query, prepared)
        if not (rare and terms.needed(query, postings.smallest, terms.radius(context, query)) > 0):
            context.statistics.work[0] += sums.visit_all(context, query, prepared, rare) // _CROWDED
        if rare:
            sums.retrace(query, 0.0)


# A formula of overlap that bounds the metric from below, and the power of the amounts in it:
# 0 counts shared columns, 1 sums the lesser magnitudes, and 2 sums products.
_BOUNDS: dict[Metric, tuple[str, int]] = {
    OnSparse(Minkowski(2.0)): ("hamming", 2),
    OnSparse(Angle("chord")): ("hamming", 2),
    OnSparse(Minkowski(1.0)): ("hamming", 1),
    OnSparse(Columnwise("weighted_jaccard")): ("jaccard", 1),
    OnSparse(Columnwise("braycurtis")): ("dice", 1),
    OnSparse(Columnwise("hamming")): ("hamming", 0),
    OnSparse(Columnwise("canberra")): ("hamming", 0),
}


def _bound(space: Space) -> tuple[str, int]:
    metric: Any = space.metric.base
    return (metric.form, 0) if isinstance(metric, OnSets) else _BOUNDS[metric]


@stored("search.discrete.inverted.Inverted", version=3)
@dataclass(frozen=True, eq=False)
class Inverted(Method):
    postings: Postings
    clear: bool

    name: ClassVar[str] = "inverted"
    batch: ClassVar[tuple[int, int]] = (4, 1024)

    @classmethod
    def objection(cls, space: Space) -> str | None:
        metric = space.metric.base
        bounded = isinstance(metric, OnSets) or (isinstance(metric, OnSparse) and metric in _BOUNDS)
        return None if bounded else "no overlap of sets or sparse rows bounds it"

    @classmethod
    def claim(cls, work: Workload) -> str | None:
        return "a query reads only the lists of the items that share a column with it"

    @classmethod
    def build(cls, space: Space, threads: int, **options: Any) -> tuple[Self, Array]:
        cls.refuse_options(options)
        rows: Any = space.points  # which never share memory with the user's data
        power = _bound(space)[1]
        unit = _largest(rows.amounts) if power else 1.0
        amounts, sizes = _weigh(rows, power, unit)
        lists = by_column(rows.compact_as(rows), amounts, rows.width + 1)
        built = cls(space, postings_of(lists, unit, sizes), _are_clear(amounts))
        return built, np.arange(len(space))

    def thinned(self, factor: int, threads: int) -> Self:
        return self.build(self.space.sample(len(self.space) // factor), threads)[0]

    def search(self, context: SearchContext, queries: Any) -> None:
        form, power = _bound(self.space)
        amounts, sizes = _weigh(queries, power, self.postings.unit)
        margins = np.maximum(1 - (queries.sizes + 16) * 2e-7, 0)
        sizes = np.where(sizes < 1e30, np.minimum(sizes, 1e30) * margins - 1e-30, -math.inf)
        fields = queries.compact_as(self.space.points), amounts, sizes, margins.astype(np.float32)
        unit = self.postings.unit if form == "hamming" else 1.0
        terms = QueryTerms(
            *fields, FORMULAS[form], unit, power == 2, self._apart(context.kernel, amounts)
        )
        floors = self.derived(context.id_map, lowest_ids)
        search_postings(context, new_accumulator(self.postings, terms, floors))

    def _apart(self, kernel: Any, amounts: Array) -> float:
        """The distance at which an overlap of 0 puts a site, if that is the same for all."""
        if isinstance(kernel, SetKernel):
            return 0.0 if isinstance(kernel.formula, Difference) else 1.0
        on_sphere = self.space.metric.base == OnSparse(Angle("chord"))
        if on_sphere and isinstance(kernel, ProductKernel) and self.clear and _are_clear(amounts):
            return float(kernel.direct.curve.value(2.0, math.sqrt(2.0)))
        return 0.0


def _largest(amounts: Array) -> float:
    return float(max(amounts.max(initial=1e-300), -amounts.min(initial=0)))


def _are_clear(amounts: Array) -> bool:
    """Whether products of such amounts sum to 0 only when there are none."""
    return bool(amounts.min(initial=1) > 1e-18)


def _weigh(rows: Any, power: int, unit: float) -> tuple[Array, Array]:
    """The amount at each position, and each row's overlap with itself."""
    if power == 0:
        return np.ones(len(rows.codes), np.float32), rows.sizes.astype(np.float64)
    amounts, sizes = np.empty(len(rows.codes), np.float32), np.empty(len(rows))
    _weigh_rows(rows.runs, rows.amounts, power == 2, unit, amounts, sizes)
    return amounts, sizes


@kernel
def _weigh_rows(
    rows: Runs, given: Array, products: bool, unit: float, amounts: Array, sizes: Array
) -> None:
    for row in range(len(sizes)):
        size = 0.0
        for position in range(rows.start(row), rows.start(row + 1)):
            amount = at(given, position) / unit
            amount, term = (amount, amount * amount) if products else (abs(amount), abs(amount))
            store(amounts, position, np.float32(min(max(amount, -1e18), 1e18)))
            size += term
        sizes[row] = size
