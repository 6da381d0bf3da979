"""The plain scan: measure everything. It needs no axiom, and it is what "exact" means."""

import itertools
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from nearspace._jit import Array, compiles, kernel, on_progress
from nearspace.metrics.bulk.counters import BLOCK
from nearspace.metrics.function import FunctionKernel, call_on_each
from nearspace.metrics.matrix import raw_matrix
from nearspace.metrics.precomputed import LookupKernel
from nearspace.metrics.sparse import ProductKernel
from nearspace.points import Points
from nearspace.points.sets import Sets
from nearspace.points.sparse import Sparse
from nearspace.search.collectors import precedes
from nearspace.search.context import SearchContext
from nearspace.search.method import Method, Workload
from nearspace.space import Space
from nearspace.stored import stored

_TOO_FEW_TO_INDEX = 128
_BRIEF_NANOSECONDS, _LONGEST_NANOSECONDS = 2000, 5e8  # a query, and a wait for Ctrl-C
_FEWEST_IN_BULK, _BULK_NANOSECONDS = 12, 2e5
_TILE_ENTRIES = 1 << 19
_MOST_QUERIES = 4000  # the rows of a tile that is 4,096 wide fight over the cache


@stored("search.scan.Scan")
@dataclass(frozen=True, eq=False)
class Scan(Method):
    name: ClassVar[str] = "scan"

    @property
    def batch(self) -> tuple[int, int]:  # type: ignore[override]
        """Tiles need many queries. Other metrics share even a few among threads."""
        tiled, scan = self.space.metric.scans_in_tiles, Workload(self.space).scan_cost
        fewest = min(int(_LONGEST_NANOSECONDS / (scan + 1)), 63) if tiled else 0
        return fewest + 1, min(_TILE_ENTRIES // min(len(self.space) + 1, BLOCK), _MOST_QUERIES)

    @classmethod
    def claim(cls, work: Workload) -> str | None:
        few = work.sites <= _TOO_FEW_TO_INDEX
        if few and isinstance(work.space.points, Sets | Sparse):  # a pair reads all of a long row
            brief = work.scan_cost < _BRIEF_NANOSECONDS
            few = brief or isinstance(work.space.kernel(), ProductKernel)
        return "there are too few items to index" if few else None

    @classmethod
    def forecast(cls, work: Workload, to_beat: float) -> float:
        return work.scan_cost

    @classmethod
    def build(cls, space: Space, threads: int, **options: Any) -> tuple[Self, Array]:
        return cls(Space(space.points.owned(), space.metric), **options), np.arange(len(space))

    def search(self, context: SearchContext, queries: Points) -> None:
        sites, kernel = self.space.points, context.kernel
        cost = self.space.metric.cost(sites)
        if isinstance(kernel, FunctionKernel) and not compiles(kernel):
            _call_each(context, kernel)
        elif self.space.metric.scans_in_tiles and _is_bulky(len(queries), len(sites), cost):
            self._scan_tiles(context, queries)
        else:
            _scan(context, 0, len(sites), int(30_000 / cost) + 1024)

    def _scan_tiles(self, context: SearchContext, queries: Points) -> None:
        """Measure a tile of the matrix of distances at once, and scan by looking them up."""
        sites, block = self.space.points, max(_TILE_ENTRIES // len(queries) // BLOCK, 1) * BLOCK
        columns = np.arange(len(sites))[:, None] % block
        for start in range(0, len(sites), block):
            stop = min(start + block, len(sites))
            with on_progress(None):  # the search reports its own
                tile = raw_matrix(self.space.metric, sites.part(start, stop), queries, 1)[0]
            kernel = LookupKernel(tile, columns, np.arange(len(queries))[:, None])
            _scan(context._replace(kernel=kernel), start, stop, block)


def _is_bulky(queries: int, sites: int, cost: float) -> bool:
    return queries >= _FEWEST_IN_BULK and queries * sites * cost > _BULK_NANOSECONDS


@kernel
def _scan(context: SearchContext, start: int, stop: int, block: int) -> None:
    for first in range(start, stop, block):  # a block stays in cache for all the queries
        for query in range(context.size()):
            prepared, measured = context.kernel.prepare(query), 0
            worst, latest = context.collector.worst_distance(query), context.collector.latest(query)
            for site in range(first, min(first + block, stop)):
                if not context.admits(query, site):
                    continue
                distance, measured = context.kernel.distance(prepared, site, worst), measured + 1
                # A whole visit would cost more, and a scan may meet negative distances.
                if not precedes(worst, latest, distance, context.id_map.sole(site)):
                    if distance != distance:
                        context.report(query, site, distance)
                    context.offer(query, site, distance)
                    worst = context.collector.worst_distance(query)
                    latest = context.collector.latest(query)
            context.statistics.evaluations[query] += measured


def _call_each(context: SearchContext, kernel: FunctionKernel) -> None:
    """`_scan` for a function in Python, where a visit would cost many times more than a call."""
    wanted = np.empty(context.id_map.sites(), bool)
    unused: Any = None
    bare = context._replace(kernel=unused, collector=unused)  # so that its kernel is compiled
    for query in range(context.size()):
        _admitted(bare, query, wanted)
        sites = np.flatnonzero(wanted)
        distances = call_on_each(kernel, query, itertools.compress(kernel.sites, wanted.tolist()))
        context.statistics.evaluations[query] += len(sites)
        if len(faults := sites[np.isnan(distances)]):
            context.report(query, faults[0], np.nan)
            return
        for place in np.argsort(distances, kind="stable"):
            if distances[place] > context.collector.worst_distance(query):
                break
            context.offer(query, sites[place], distances[place])


@kernel
def _admitted(context: SearchContext, query: int, wanted: Array) -> None:
    for site in range(len(wanted)):
        wanted[site] = context.admits(query, site)
