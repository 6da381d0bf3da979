"""An index with a recall target. Its own neighbors need no graph, so that waits for a query."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nearspace.approximate import Graph, own
from nearspace.index.arguments import radius_for_each
from nearspace.index.changes import in_order
from nearspace.index.contents import Contents, build_contents
from nearspace.index.pending import Pending
from nearspace.index.planner import plan
from nearspace.search.results import Neighbors
from nearspace.search.scan import Scan
from nearspace.search.segment import Segment, build_segment, distinct
from nearspace.space import Space


@dataclass(frozen=True, eq=False)
class Deferred(Pending):
    @classmethod
    def of(cls, space: Space, options: dict[str, Any]) -> "Deferred | None":
        """None unless there is a use for the items without a graph, and no sign of queries."""
        if not _joins(space, len(space), options) or options["sample"] is not None:
            return None
        scan, chosen = build_contents(space, Scan.name, {}, 1), plan(space, Graph.name, 1)
        return cls(scan.blank, scan.segments, chosen, scan.size, scan.size, Graph.name, options)

    def serves(self, queries: int) -> bool:
        return False

    def build(self, scan: Segment, threads: int) -> Contents:
        segment = build_segment(Graph, scan.method.space, scan.labels, threads, **self.options)
        facts = self.plan, self.size, self.next_id, self.method, self.options
        return Contents(self.blank, (segment,), *facts)


def _joins(like: Space, size: int, options: dict[str, Any]) -> bool:
    free = "recall" in options and not options["insist"]
    return free and size >= own.FEWEST_SITES and own.suits(like)


def own_neighbors(
    contents: Contents, k: int, radius: ArrayLike, threads: int | None
) -> Neighbors | None:
    """None if they are best found like those of any other queries.

    The answer depends on the items alone, so it is the same before and after a graph is built.
    """
    if k >= contents.size or not _joins(contents.blank, contents.size, contents.options):
        return None
    radii, ids = radius_for_each(radius, contents.size), np.arange(contents.size, dtype=np.int32)
    if isinstance(contents, Deferred):
        sites, labels, names = contents.segments[0].method.space, contents.segments[0].labels, ids
    else:
        items, names = in_order([segment.items() for segment in contents.segments])
        sites, labels = distinct(items, ids)
    found = own.neighbors(sites, labels, k, contents.options["recall"], sites.usable(threads))
    if found is None:
        return None
    if contents.size < contents.next_id:
        found.indices[:] = names[found.indices]
    if radii.min() < np.inf:
        beyond = found.distances > radii[:, None]
        found.distances[beyond], found.indices[beyond] = np.inf, -1
    return replace(found, query_ids=names.astype(np.int64), sites=contents.next_id)
