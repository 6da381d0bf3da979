"""The true distances to the sites of the shortlists, which mostly wait for memory."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from nearspace._jit import Array, kernel, record
from nearspace._jit.vectors import Vector, at, prefetch, store
from nearspace.approximate.ivf.scan import LOST, Shortlists
from nearspace.metrics.norms import RowReader, Rows, UnitRows
from nearspace.search.context import SearchContext

_AHEAD = 4  # rows, which take about as long to measure as one takes to arrive


@record
class Prefetching(NamedTuple):
    """Reads one row, and fetches another at the same pace.

    A long row that is asked for all at once overruns the processor's queue, and takes longer.
    """

    reader: RowReader
    values: Array
    lead: Array  # one number: from this row to the other

    def at(self, row: int, offset: int, lanes: Any) -> Vector:
        prefetch(self.values, offset + at(self.lead, 0) * self.values.shape[1], lanes)
        return self.reader.at(row, offset, lanes)

    def roughly(self, row: int, offset: int, lanes: Any) -> Vector:
        return self.reader.roughly(row, offset, lanes)

    def roughness(self, row: int, width: int) -> float:
        return self.reader.roughness(row, width)


def reranking(lists: Shortlists, context: SearchContext, lost: Array) -> Callable[[], int]:
    """It measures the shortlists. The queries that have none are listed as `lost`, and counted."""
    lead, values = np.zeros(1, int), np.zeros((0, 0))
    kernel: Any = context.kernel
    if isinstance(reader := getattr(kernel, "sites", None), Rows | UnitRows):
        values = reader.values
        context = context._replace(kernel=kernel._replace(sites=Prefetching(reader, values, lead)))
    return rerank.bind(lists.sites, lists.counts, values, lead, context, lost)


@kernel
def rerank(
    sites: Array, counts: Array, values: Array, lead: Array, context: SearchContext, lost: Array
) -> int:
    total = missing = place = 0
    for query in range(len(counts)):  # join the lists into one
        for number in range(at(counts, query)):
            store(sites, total, at(sites, query * sites.shape[1] + number))
            total += 1
    for query in range(len(counts)):
        count, prepared = at(counts, query), context.kernel.prepare(query)
        store(lost, missing, query)
        missing += int(count == LOST)
        context.statistics.doubts[query] |= count != LOST
        for _ in range(count):
            site, soon = at(sites, place), at(sites, min(place + _AHEAD, total - 1))
            store(lead, 0, np.int64(soon) - site)
            prefetch(context.id_map.ids, soon)
            prefetch(values, (soon + 1) * values.shape[1] - 1)
            context.offer(query, site, context.measure(query, prepared, site, math.inf))
            place += 1
    return missing
