"""What a recall target changes in an index: its method, and how it finds its own neighbors."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nearspace.approximate import Graph, knn_graph
from nearspace.approximate.tuning import queries_needed
from nearspace.index.contents import Contents, Deferred
from nearspace.search.arguments import radius_for_each
from nearspace.search.requests import FindNearest
from nearspace.search.results import Neighbors
from nearspace.search.segment import all_members, distinct
from nearspace.space import Space


def graph_options(
    space: Space, method: str, recall: float | None, sample_queries: Any
) -> dict[str, Any]:
    """The options of the graph that serves this target, or none if search is to be exact."""
    if recall is None:
        if method == Graph.name or sample_queries is not None:
            raise ValueError("a graph and sample queries need a target, such as recall=0.95")
        return {}
    if not 0 < recall <= 1:
        raise ValueError(f"recall must be above 0 and at most 1, such as 0.95, not {recall}")
    if method not in ("auto", Graph.name):
        raise ValueError(f"method {method!r} is exact, so it takes no recall")
    if recall == 1:
        return {}
    sample = None
    if sample_queries is not None:
        queries = Space(space.read(sample_queries), space.metric)
        if len(queries) < (needed := queries_needed(recall)):
            raise ValueError(
                f"{len(queries)} sample queries cannot show a recall of {recall}: "
                f"pass at least {needed}, and 1,000 if you can"
            )
        sample = queries.take(np.arange(len(queries))).sample(2000).points
    return {"recall": float(recall), "sample": sample, "insist": method == Graph.name}


def joins(like: Space, size: int, options: dict[str, Any]) -> bool:
    """Whether the own neighbors of this many items come from a join, with no graph."""
    free = "recall" in options and not options["insist"]
    return free and size >= knn_graph.FEWEST_SITES and knn_graph.suits(like)


def own_neighbors(
    contents: Contents, request: FindNearest, radius: ArrayLike, threads: int | None
) -> Neighbors | None:
    """None if they are best found like those of any other queries.

    The answer depends on the items alone, so it is the same before and after a graph is built.
    """
    if (k := request.k) >= contents.size or not joins(
        contents.blank, contents.size, contents.options
    ):
        return None
    radii, names = radius_for_each(radius, contents.size), np.arange(contents.size)
    if isinstance(contents, Deferred):
        sites, id_map = contents.segments[0].method.space, contents.segments[0].id_map
    else:
        items, names = all_members([part.members() for part in contents.segments]).in_order()
        sites, id_map = distinct(items)
    found = knn_graph.neighbors(sites, id_map, k, contents.options["recall"], sites.usable(threads))
    if found is None:
        return None
    if contents.size < contents.next_id:
        found.indices[:] = names[found.indices]
    if radii.min() < np.inf:
        beyond = found.distances > radii[:, None]
        found.distances[beyond], found.indices[beyond] = np.inf, -1
    return replace(found, query_ids=names.astype(np.int64), sites=contents.next_id)
