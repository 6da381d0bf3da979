"""The exact distances between sparse rows."""

import math
from typing import Any, NamedTuple

from nearspace._jit import Array, inline, record
from nearspace._jit.vectors import load, store
from nearspace.metrics.norms import LARGEST_SAFE, SMALLEST_SAFE
from nearspace.points.ragged import Runs

_CANCELLED = 1 / 16  # a difference of sums that is smaller than this share has lost too many bits
_LOPSIDED = 32  # times a query's columns: a site with more, such as a centroid, is searched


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

    def fold(self, query: int, site: int, folder: Any) -> tuple[float, float]:
        """Two totals, which `folder.add` updates for each column that either row uses."""
        ours, our_end = self.queries.start(query), self.queries.start(query + 1)
        theirs, their_end = self.sites.start(site), self.sites.start(site + 1)
        totals = 0.0, 0.0
        while ours < our_end and theirs < their_end:
            lead = self.sites.at(theirs) - self.queries.at(ours)
            a = _unless_negative(lead, load(self.query_amounts, ours, 0.0))
            b = _unless_negative(-lead, load(self.site_amounts, theirs, 0.0))
            totals = folder.add(totals, a, b)
            ours, theirs = ours + int(lead >= 0), theirs + int(lead <= 0)
        for position in range(ours, our_end):
            totals = folder.add(totals, load(self.query_amounts, position, 0.0), 0.0)
        for position in range(theirs, their_end):
            totals = folder.add(totals, 0.0, load(self.site_amounts, position, 0.0))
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
            amount = load(self.query_amounts, ours, 0.0) * int(self.sites.at(theirs) == column)
            product += amount * load(self.site_amounts, theirs, 0.0)
        return product


@record
class _Gaps(NamedTuple):
    """Totals a norm in some unit, and finds the largest gap."""

    norm: Any
    unit: float

    def add(self, totals: Any, a: float, b: float) -> tuple[float, float]:
        gap = abs(a - b)
        return self.norm.add(totals[0], gap / self.unit, 1.0), max(totals[1], gap)


@record
class SparseNormRuler(NamedTuple):
    rows: Merge
    norm: Any
    curve: Any

    def focus(self, query: int) -> int:
        return query

    def span(self, distance: float) -> float:
        return self.curve.span(distance)  # type: ignore[no-any-return]

    def distance(self, query: int, site: int, cutoff: float) -> float:
        total, largest = self.rows.fold(query, site, _Gaps(self.norm, 1.0))
        unit = 1.0
        if largest > 0 and not SMALLEST_SAFE < total < LARGEST_SAFE:
            exact = self.norm.p <= 2 and largest < math.inf  # a power of two divides exactly
            unit = math.ldexp(0.5, math.frexp(largest)[1]) if exact else largest
            total = self.rows.fold(query, site, _Gaps(self.norm, unit))[0]
        distance = self.curve.value(total * unit * unit, self.norm.root(total) * unit)
        return distance if distance < math.inf and largest < math.inf else math.nan


@record
class SparseColumnRuler(NamedTuple):
    rows: Merge
    formula: Any

    def focus(self, query: int) -> int:
        return query

    def span(self, distance: float) -> float:
        return distance

    def add(self, totals: Any, a: float, b: float) -> tuple[float, float]:
        top, bottom = self.formula.terms(a, b)
        return totals[0] + top, totals[1] + bottom

    def distance(self, query: int, site: int, cutoff: float) -> float:
        top, bottom = self.rows.fold(query, site, self)
        return self.formula.value(top, bottom)  # type: ignore[no-any-return]


@record
class ProductRuler(NamedTuple):
    """Far rows are measured from their product, which needs no merge, and near ones directly."""

    direct: SparseNormRuler
    sites: Runs  # in compact columns
    queries: Runs
    site_squares: Array
    query_squares: Array
    spread: Array  # one query as a dense row
    held: Array  # one number: that query

    def focus(self, query: int) -> int:
        queries, last = self.queries, self.held[0]
        for position in range(queries.start(last), queries.start(last + 1)):
            store(self.spread, queries.at(position), 0.0)
        for position in range(queries.start(query), queries.start(query + 1)):
            store(self.spread, queries.at(position), self.direct.rows.query_amounts[position])
        self.held[0] = query
        return query

    def span(self, distance: float) -> float:
        return self.direct.span(distance)

    def from_product(self, query: int, site: int, product: float) -> float:
        """NaN if the rows must be measured directly. The product is summed in order of column."""
        squares = load(self.query_squares, query, 0.0) + load(self.site_squares, site, 0.0)
        total = squares - 2 * product
        safe = (total > _CANCELLED * squares) & (total > SMALLEST_SAFE) & (squares < LARGEST_SAFE)
        return self.direct.curve.value(total, math.sqrt(abs(total))) if safe else math.nan

    def product(self, query: int, site: int) -> float:
        if self.sites.size(site) > _LOPSIDED * self.queries.size(query):
            return self.direct.rows.product_by_search(query, site)
        product, amounts = 0.0, self.direct.rows.site_amounts
        for position in range(self.sites.start(site), self.sites.start(site + 1)):
            ours = load(self.spread, self.sites.at(position), 0.0)
            product += ours * load(amounts, position, 0.0)
        return product

    def distance(self, query: int, site: int, cutoff: float) -> float:
        distance = self.from_product(query, site, self.product(query, site))
        return distance if distance == distance else self.direct.distance(query, site, cutoff)
