"""All the distances between two sets of points."""

import math

import numpy as np

from nearspace._jit import Array, compiles, kernel, run_chunks, thread_count
from nearspace.limits import require_room
from nearspace.metrics.base import Metric, Ruler
from nearspace.points import Points


def fault(metric: Metric, query: int, site: int) -> ValueError:
    return ValueError(f"the distance from row {query} to row {site} {metric.fault}")


def distance_matrix(
    metric: Metric, sites: Points, queries: Points, threads: int | None = None
) -> Array:
    """The distance from each query (rows) to each site (columns)."""
    distances, faulty = raw_matrix(metric, sites, queries, threads)
    if faulty:
        raise fault(metric, *divmod(int(np.isnan(distances).argmax()), len(sites)))
    return distances


def raw_matrix(
    metric: Metric, sites: Points, queries: Points, threads: int | None = None
) -> tuple[Array, bool]:
    """The distances, with NaN for each fault, and whether there is any."""
    require_room(len(queries) * len(sites), 8, "use Index.knn or Index.within")
    distances = np.empty((len(queries), len(sites)))
    faults: list[bool] = []
    spare = [metric.ruler(sites, queries)]  # making one may take as long as a chunk

    def work(start: int, stop: int) -> None:
        try:
            ruler = spare.pop()
        except IndexError:
            ruler = metric.ruler(sites, queries)
        faults.append(_fill(ruler, start, stop, distances))
        spare.append(ruler)

    threads = thread_count(threads)
    threads = threads if threads == 1 or compiles(spare[0]) else 1
    smallest = int(1e5 / (metric.cost(sites) * len(sites) + 1)) + 1
    run_chunks(work, len(queries), threads, smallest=smallest, label="Measuring")
    return distances, any(faults)


@kernel
def _fill(ruler: Ruler, start: int, stop: int, distances: Array) -> bool:
    faulty = False
    for query in range(start, stop):
        probe, line = ruler.focus(query), distances[query]
        for site in range(len(line)):
            line[site] = distance = ruler.distance(probe, site, math.inf)
            faulty |= distance != distance
    return faulty
