"""All the distances between two sets of points."""

import math
from collections.abc import Callable

import numpy as np

from nearspace._jit import Array, compiles, kernel, run_chunks, thread_count
from nearspace._jit.vectors import at, store
from nearspace.errors import DistanceError
from nearspace.limits import require_room
from nearspace.metrics.base import DistanceKernel, Filler, Metric, Tile
from nearspace.metrics.bulk.counters import BLOCK
from nearspace.points import Points

_TILE_NANOSECONDS = 5e5
_WORTH_BULK_NANOSECONDS = 8e4  # a smaller job is not made to wait for a filler to compile


def fault(metric: Metric, query: int, site: int) -> ValueError:
    return DistanceError(int(query), int(site), metric.fault)


def distance_matrix(
    metric: Metric,
    sites: Points,
    queries: Points,
    threads: int | None = None,
    row_of: tuple[Callable[[int], int], Callable[[int], int]] = (int, int),
) -> Array:
    """The distance from each query to each site. An error names the `row_of` both."""
    require_room(len(queries) * len(sites), 8, "use Index.knn or Index.within")
    distances, faulty = raw_matrix(metric, sites, queries, threads)
    if faulty:
        query, site = divmod(int(np.isnan(distances).argmax()), len(sites))
        raise fault(metric, row_of[0](query), row_of[1](site))
    return distances


def raw_matrix(
    metric: Metric, sites: Points, queries: Points, threads: int | None = None
) -> tuple[Array, bool]:
    """The distances, with NaN for each fault, and whether there is any."""
    # Preparing a query, or a block of sites, pays only for many sites.
    if metric.exactly_symmetric and 4 * len(sites) < min(len(queries), BLOCK):
        distances, faulty = _tiled_matrix(metric, queries, sites, threads)
        return np.ascontiguousarray(distances.T), faulty
    return _tiled_matrix(metric, sites, queries, threads)


def _tiled_matrix(
    metric: Metric, sites: Points, queries: Points, threads: int | None
) -> tuple[Array, bool]:
    distances = np.empty((len(queries), len(sites)))
    faults: list[bool] = []
    spare = [metric.kernel(sites, queries)]  # making one may take as long as a tile
    bulk, rows, columns, mirrors = _filler(metric, spare[0], sites, queries)
    mirrored = mirrors and sites is queries
    across = -(-len(sites) // columns)

    def work(start: int, stop: int) -> None:
        try:
            kernel = spare.pop()
        except IndexError:
            kernel = metric.kernel(sites, queries)
        for number in range(start, stop):
            top, left = number // across * rows, number % across * columns
            right = min(left + columns, len(sites))
            tile = Tile(top, min(top + rows, right if mirrored else len(queries)), left, right)
            if tile.top < tile.bottom and (bulk is None or bulk(tile, distances)):
                faults.append(_fill(kernel, tile, bulk is None, distances))
            if mirrored:
                _mirror(tile, distances)
        spare.append(kernel)

    tiles, threads = -(-len(queries) // rows) * across, thread_count(threads)
    threads = threads if threads == 1 or tiles == 1 or compiles(spare[0]) else 1
    run_chunks(work, tiles, threads, label="Measuring")
    return distances, any(faults)


def _filler(metric: Metric, kernel: DistanceKernel, sites: Points, queries: Points) -> Filler:
    cost = metric.cost(sites)
    worth_bulk = cost * len(sites) * len(queries) > _WORTH_BULK_NANOSECONDS and compiles(0)
    if worth_bulk and (filler := metric.filler(kernel, sites, queries)):
        return filler
    if sites is queries and metric.exactly_symmetric:
        side = int(math.sqrt(_TILE_NANOSECONDS / cost)) + 1
        return Filler(None, side, side, mirrors=len(sites) > side)
    return Filler(None, int(_TILE_NANOSECONDS / (cost * len(sites) + 1)) + 1, len(sites) or 1)


@kernel
def _fill(kernel: DistanceKernel, tile: Tile, everything: bool, distances: Array) -> bool:
    """Measure the whole tile, or only where it holds NaN."""
    faulty = False
    for query in range(tile.top, tile.bottom):
        prepared, start = kernel.prepare(query), query * distances.shape[1]
        for site in range(tile.left, tile.right):
            if everything or math.isnan(at(distances, start + site)):
                distance = kernel.distance(prepared, site, math.inf)
                store(distances, start + site, distance)
                faulty |= distance != distance
    return faulty


@kernel
def _mirror(tile: Tile, distances: Array) -> None:
    size = len(distances)
    for top in range(tile.top, tile.bottom, 8):  # whole lines of the cache on both sides
        for site in range(tile.left, tile.right):
            for query in range(top, min(top + 8, tile.bottom, site)):
                store(distances, site * size + query, at(distances, query * size + site))
