"""From codes to true distances: of the sites on a shortlist, or of all that could be nearest."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NoReturn

import numpy as np

from nearspace._jit import Array, inline, kernel
from nearspace._jit.vectors import bits, load, lowest_bit, prefetch, row
from nearspace.approximate.beam import distance_of, site_of
from nearspace.approximate.knn_graph.codes import ERROR, LANES, SLOTS, Coded, Panel, new_panel
from nearspace.points import Points
from nearspace.search.context import SearchContext
from nearspace.search.geometry import row_bytes
from nearspace.search.method import Method
from nearspace.space import Space

_PANEL = 512
_RUN = 32  # sites that are read together
_DEVIATIONS = 2.0  # of an estimate, within which a site is worth measuring


@dataclass(frozen=True, eq=False)
class CodeScan(Method):
    """Exact, for queries that are sites: a scan of the codes, with their errors as margins."""

    coded: Coded
    site_by_id: Array

    batch: ClassVar[tuple[int, int]] = (48, 300)

    @classmethod
    def build(cls, space: Space, threads: int, **options: Any) -> NoReturn:
        raise TypeError("it lasts for one search, and is no part of an index")

    @cached_property
    def shuffled(self) -> Array:
        """In sorted data, each site in turn would be the nearest so far, and be measured."""
        starts = np.random.default_rng(0).permutation(np.arange(0, len(self.space), _RUN))
        sites = (starts[:, None] + np.arange(_RUN)).astype(np.int32)
        return np.asarray(sites[sites < len(self.space)])

    def search(self, context: SearchContext, queries: Points) -> None:
        sites, panel = self.site_by_id[context.allowed.own], new_panel(self.coded, _PANEL)
        for start in range(0, len(self.space), 32 * _PANEL):
            members = self.shuffled[start : start + 32 * _PANEL]
            _scan_codes(panel, self.coded, members, sites, context)


@kernel
def _scan_codes(
    panel: Panel, coded: Coded, members: Array, sites: Array, context: SearchContext
) -> None:
    for start in range(0, len(members), _PANEL):
        panel.hold(coded, members[start : start + _PANEL])
        for first in range(0, len(sites), SLOTS):
            for slot in range(panel.meet(coded, sites, first)):
                _visit_all_in_reach(panel, slot, coded, sites[first + slot], context, first + slot)


@inline
def _visit_all_in_reach(
    panel: Panel, slot: int, coded: Coded, site: int, context: SearchContext, query: int
) -> None:
    keys, errors, error = row(panel.keys, slot), row(panel.terms, ERROR), coded.terms[site, ERROR]
    prepared, reach = context.ruler.focus(query), context.base_radius(query) * coded.outward + error
    for start in range(0, panel.room(), LANES):
        limits = load(errors, start, LANES) + np.float32(reach)
        passing = bits(load(keys, start, LANES) <= limits * limits)
        while passing:
            place, passing = start + lowest_bit(passing), passing & (passing - 1)
            context.visit(query, prepared, panel.members[place])
            reach = context.base_radius(query) * coded.outward + error


@dataclass(frozen=True, eq=False)
class Rerank(CodeScan):
    entries: Array

    batch: ClassVar[tuple[int, int]] = (256, 1024)

    def search(self, context: SearchContext, queries: Points) -> None:
        rows = row_bytes(self.space.points)
        _measure(self.entries, self.coded, self.site_by_id[context.allowed.own], rows, context)


@kernel
def _measure(
    entries: Array, coded: Coded, sites: Array, rows: Array, context: SearchContext
) -> None:
    spread = _DEVIATIONS / math.sqrt(4 * coded.words.shape[1])
    for query, own in enumerate(sites):
        prepared, error = context.ruler.focus(query), coded.terms[own, ERROR]
        context.statistics.doubts[query] = True
        for entry in entries[own, : context.collector.k + 1]:
            for offset in range(0, min(rows.shape[1], 256), 64):
                prefetch(rows, site_of(entry) * rows.shape[1] + offset)
        for entry in entries[own]:
            site = site_of(entry)
            reach = context.base_radius(query) * coded.outward + spread * (
                error + coded.terms[site, ERROR]
            )
            if entry == math.inf or distance_of(entry) > reach * reach:
                break
            if context.wants(query, site, 0.0):
                context.offer(query, site, context.measure(query, prepared, site, math.inf))
