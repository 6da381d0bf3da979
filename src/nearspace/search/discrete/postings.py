"""For each column the sites that use it, and the search that adds those lists up."""

import math
from typing import Any, NamedTuple

import numpy as np

from nearspace._jit import Array, inline, kernel, record
from nearspace._jit.vectors import (
    Vector,
    bits,
    load,
    lowest_bit,
    minimum,
    reinterpret,
    splat,
    store,
)
from nearspace.points.ragged import Runs
from nearspace.points.sparse import Columns
from nearspace.search.collectors import EMPTY
from nearspace.search.labels import Labels
from nearspace.search.seeker import Seeker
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
            store(overlaps, site, load(overlaps, site, 0.0) + _shared(theirs, amount, products))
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
class Probes(NamedTuple):
    """The queries in the terms of the postings."""

    columns: Runs
    amounts: Array
    sizes: Array  # rounded down by more than float32 sums can lose
    margins: Array  # the factor that does the same for a site's size
    formula: Any
    unit: float  # of a distance
    products: bool
    apart: float  # the distance between any two rows that share nothing, or 0 if that varies

    def span(self, seeker: Seeker, query: int) -> float:
        span = seeker.span(query) / self.unit
        return span * span if self.products else span

    def needed(self, query: int, sizes: Any, span: float) -> Any:
        size, margin = load(self.sizes, query, 0.0), load(self.margins, query, 0.0)
        return self.formula.needed(size, sizes * margin, span)


@record
class Sweep(NamedTuple):
    postings: Postings
    probes: Probes
    floors: Array  # `lowest_ids`
    overlaps: Array  # zeros between queries
    passing: Array  # the sites in a query's lists, if they are few
    shares: Array  # their overlaps

    def retrace(self, query: int, overlap: float) -> int:
        """Give the sites in the query's lists this overlap, and list those that were not taken."""
        count, columns, lists = 0, self.probes.columns, self.postings.lists
        for term in range(columns.start(query), columns.start(query + 1)):
            for place in range(lists.start(columns.at(term)), lists.start(columns.at(term) + 1)):
                site = lists.row(place)
                before = load(self.overlaps, site, 0.0)
                self.passing[count], self.shares[count] = site, before
                count += int(before != _TAKEN)
                store(self.overlaps, site, np.float32(overlap))
        return count

    def visit_touched(self, seeker: Seeker, query: int, probe: Any) -> None:
        span = self.probes.span(seeker, query)
        for place in range(self.retrace(query, _TAKEN)):
            site = np.int64(self.passing[place])
            needed = self.probes.needed(query, float(self.postings.sizes[site]), span)
            if not self.shares[place] < needed:
                seeker.visit(query, probe, site)  # type: ignore[arg-type]
                span = self.probes.span(seeker, query)

    def ties_are_lost(self, seeker: Seeker, query: int, apart: float, first: int) -> bool:
        """Whether no site from this vector on could be taken if it shared nothing."""
        collector, floor = seeker.collector, self.floors[first // _LANES]
        return bool(
            collector.reach(query) <= apart and apart > 0 and floor > collector.latest(query)
        )

    def hopeful(self, query: int, first: int, overlaps: Vector, span: float) -> int:
        """The sites of this vector whose overlap may put them within `span`. NaN may."""
        needed = self.probes.needed(query, load(self.postings.sizes, first, _LANES), span)
        passing: int = bits(overlaps < needed) ^ (2**_LANES - 1)
        return passing

    def visit_all(self, seeker: Seeker, query: int, probe: Any, only_strangers: bool) -> int:
        """Returns how many sites it swept and cleared: with `only_strangers`, maybe not all."""
        span, lost = self.probes.span(seeker, query), False
        apart = self.probes.apart if self.probes.columns.size(query) else 0.0
        for first in range(0, len(self.overlaps), _LANES):
            overlaps = load(self.overlaps, first, _LANES)
            passing = self.hopeful(query, first, overlaps, span)
            store(self.overlaps, first, splat(np.float32(0), _LANES))
            if not passing:
                continue
            lost = lost or self.ties_are_lost(seeker, query, apart, first)
            if lost and only_strangers:
                return first
            strangers = bits(overlaps == 0)
            passing &= ~(bits(overlaps == _TAKEN) | strangers * lost)
            while passing:
                lane, passing = lowest_bit(passing), passing & (passing - 1)
                site, least = first + lane, apart * (strangers >> lane & 1)
                if site < seeker.labels.sites() and seeker.wants(query, site, least):
                    seeker.visit(query, probe, site)
                    span = self.probes.span(seeker, query)
                    if passing and seeker.collector.shrinks():
                        passing &= self.hopeful(query, first, overlaps, span)
        return len(self.overlaps)


def lowest_ids(labels: Labels) -> Array:
    """For each vector of sites, the lowest id in it or after it."""
    sites, ids = labels.members()
    floors = np.append(np.minimum.accumulate(ids[::-1])[::-1], np.int32(EMPTY))
    return np.asarray(floors[sites.searchsorted(np.arange(0, labels.sites(), _LANES))])


def new_sweep(postings: Postings, probes: Probes, floors: Array) -> Sweep:
    room = len(postings.sizes) // _RARE + 1
    scratch = np.empty(room, np.int32), np.empty(room, np.float32)
    return Sweep(postings, probes, floors, np.zeros(len(postings.sizes), np.float32), *scratch)


@kernel
def search_postings(seeker: Seeker, sweep: Sweep) -> None:
    postings, probes, overlaps = sweep.postings, sweep.probes, sweep.overlaps
    for query in range(seeker.size()):
        steps, probe = 0, seeker.ruler.focus(query)
        for term in range(probes.columns.start(query), probes.columns.start(query + 1)):
            steps += postings.add(
                probes.columns.at(term), probes.amounts[term], probes.products, overlaps
            )
        seeker.tally.work[0] += steps
        rare = steps < len(overlaps) // _RARE
        if rare:
            sweep.visit_touched(seeker, query, probe)
        if not (rare and probes.needed(query, postings.smallest, probes.span(seeker, query)) > 0):
            seeker.tally.work[0] += sweep.visit_all(seeker, query, probe, rare) // _CROWDED
        if rare:
            sweep.retrace(query, 0.0)
