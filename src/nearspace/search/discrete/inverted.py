"""Search among sets and sparse rows, through the list of sites that use each column."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from nearspace._jit import Array, inline, kernel, record
from nearspace._jit.vectors import Vector, bits, load, lowest_bit, minimum, splat, store
from nearspace.metrics.base import Metric
from nearspace.metrics.columnwise import Columnwise
from nearspace.metrics.minkowski import Minkowski
from nearspace.metrics.overlap import FORMULAS
from nearspace.metrics.sets import OnSets
from nearspace.metrics.sparse import OnSparse
from nearspace.metrics.sphere import Angle
from nearspace.points.ragged import Runs, offsets_of
from nearspace.points.sets import Sets
from nearspace.search.method import Method
from nearspace.search.seeker import Seeker
from nearspace.space import Space

_LANES = 32
_CROWDED = 8  # a column that one site in this many uses is stored whole, and added by vectors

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


def _bound(metric: Metric) -> tuple[str, int] | None:
    if isinstance(metric, OnSets):
        return metric.form, 0
    return _BOUNDS.get(metric) if isinstance(metric, OnSparse) else None


@inline
def _shared(theirs: Vector, ours: float, products: bool) -> Vector:
    return theirs * ours if products else minimum(theirs, ours)


@record
class Postings(NamedTuple):
    """Amounts are float32, in units of the largest. A crowded column has a row, and no list."""

    sites: Runs  # for each column
    amounts: Array
    rows: Array  # for each column, its row of `crowded`, or -1
    crowded: Array
    sizes: Array  # each site's overlap with itself, padded as the rows are

    def add(self, column: int, amount: float, products: bool, overlaps: Array) -> int:
        """Add one column of a query to every site's overlap, and count the steps."""
        if self.rows[column] >= 0:
            start = self.rows[column] * len(overlaps)
            for site in range(0, len(overlaps), _LANES):
                shared = _shared(load(self.crowded, start + site, _LANES), amount, products)
                store(overlaps, site, load(overlaps, site, _LANES) + shared)
            return len(overlaps) // _CROWDED
        for position in range(self.sites.start(column), self.sites.start(column + 1)):
            site, theirs = self.sites.at(position), load(self.amounts, position, 0.0)
            store(overlaps, site, load(overlaps, site, 0.0) + _shared(theirs, amount, products))
        return self.sites.size(column)


@record
class Probes(NamedTuple):
    """The queries in the terms of the postings."""

    columns: Runs  # -1 for one that no site uses
    amounts: Array
    sizes: Array  # rounded down by more than float32 sums can lose
    margins: Array  # the factor that does the same for a site's size
    formula: Any
    unit: float  # of a distance
    products: bool

    def needed(self, seeker: Seeker, query: int, sizes: Any) -> Any:
        span = seeker.span(query) / self.unit
        span = span * span if self.products else span
        return self.formula.needed(self.sizes[query], sizes * self.margins[query], span)


@kernel
def _search(seeker: Seeker, postings: Postings, probes: Probes, overlaps: Array) -> None:
    for query in range(len(seeker.own)):
        steps, probe = len(overlaps) // _CROWDED, seeker.ruler.focus(query)
        for term in range(probes.columns.start(query), probes.columns.start(query + 1)):
            column = probes.columns.at(term)
            if column >= 0:
                steps += postings.add(column, probes.amounts[term], probes.products, overlaps)
        seeker.tally.work[0] += steps
        for first in range(0, len(overlaps), _LANES):
            needed = probes.needed(seeker, query, load(postings.sizes, first, _LANES))
            passing = bits(load(overlaps, first, _LANES) < needed) ^ (2**_LANES - 1)  # NaN passes
            store(overlaps, first, splat(np.float32(0), _LANES))
            while passing:
                site, passing = first + lowest_bit(passing), passing & (passing - 1)
                if site < len(seeker.labels.ids):
                    seeker.visit(query, probe, site)


@dataclass(frozen=True, eq=False)
class Inverted(Method):
    columns: Array  # those in use, ascending
    postings: Postings
    unit: float

    name: ClassVar[str] = "inverted"
    batch: ClassVar[tuple[int, int]] = (4, 1024)

    @classmethod
    def objection(cls, space: Space) -> str | None:
        return None if _bound(space.metric.base) else "no overlap of sets or sparse rows bounds it"

    @classmethod
    def claim(cls, space: Space) -> str | None:
        return "a query reads only the lists of the sites that share a column with it"

    @classmethod
    def build(cls, space: Space, threads: int, **options: Any) -> tuple[Self, Array]:
        order = np.arange(len(space))
        space = space.take(order)
        rows: Any = space.points
        power = _power(space)
        unit = float(np.abs(rows.amounts).max(initial=1e-300)) if power else 1.0
        by_column = np.argsort(rows.codes, kind="stable")
        codes = rows.codes[by_column]
        starts = np.flatnonzero(np.diff(codes, prepend=-1))
        amounts, sizes = _weigh(rows, power, unit)
        lists = rows.owners[by_column], amounts[by_column], np.diff(starts, append=len(codes))
        return cls(space, codes[starts], _postings(*lists, sizes), unit, **options), order

    def search(self, seeker: Seeker, queries: Any) -> None:
        form, power = _bound(self.space.metric.base) or ("", 0)
        if isinstance(sites := self.space.points, Sets):
            queries = queries.coded_by(sites.vocabulary)
        places = self.columns.searchsorted(queries.codes)
        if len(self.columns):
            places[self.columns.take(places, mode="clip") != queries.codes] = -1
        else:
            places[:] = -1
        amounts, sizes = _weigh(queries, power, self.unit)
        margins = (1 - (queries.sizes + 16) * 2e-7).clip(0)
        sizes = np.where(sizes < 1e30, sizes.clip(max=1e30) * margins - 1e-30, -math.inf)
        unit = self.unit if form == "hamming" else 1.0
        terms = Runs(places, queries.offsets), amounts, sizes, margins.astype(np.float32)
        probes = Probes(*terms, FORMULAS[form], unit, power == 2)
        _search(seeker, self.postings, probes, np.zeros_like(self.postings.sizes))


def _power(space: Space) -> int:
    return (_bound(space.metric.base) or ("", 0))[1]


def _weigh(rows: Any, power: int, unit: float) -> tuple[Array, Array]:
    """The amount at each position, and each row's overlap with itself."""
    if power == 0:
        return np.ones(len(rows.codes), np.float32), rows.sizes.astype(np.float64)
    with np.errstate(over="ignore"):
        amounts = (rows.amounts if power == 2 else np.abs(rows.amounts)) / unit
        return amounts.astype(np.float32), rows.totals(amounts**power)


def _postings(sites: Array, amounts: Array, lengths: Array, sizes: Array) -> Postings:
    padded = np.pad(sizes.astype(np.float32), (0, -len(sizes) % _LANES))
    is_crowded = lengths * _CROWDED > len(padded)
    rows = np.where(is_crowded, np.cumsum(is_crowded) - 1, -1)
    crowded = np.zeros((np.count_nonzero(is_crowded), len(padded)), np.float32)
    whole = np.repeat(is_crowded, lengths)
    crowded[np.repeat(rows, lengths)[whole], sites[whole]] = amounts[whole]
    lists = Runs(sites[~whole].astype(np.int32), offsets_of(lengths * ~is_crowded))
    return Postings(lists, amounts[~whole], rows, crowded, padded)
