"""Search among the nodes of a graph, outward from the query."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from nearspace._jit import Array, kernel
from nearspace.metrics.graph import Frontier, ShortestPath
from nearspace.search.context import SearchContext
from nearspace.search.method import Method, Workload
from nearspace.space import Space
from nearspace.stored import stored


@stored("search.discrete.expansion.Expansion")
@dataclass(frozen=True, eq=False)
class Expansion(Method):
    """Dijkstra's search, stopped at the pruning radius. The sites are sorted by node."""

    firsts: Array  # the sites at node v are those from `firsts[v]` up to `firsts[v + 1]`

    name: ClassVar[str] = "dijkstra"

    @classmethod
    def objection(cls, space: Space) -> str | None:
        return None if isinstance(space.metric.base, ShortestPath) else "the items are not nodes"

    @classmethod
    def claim(cls, work: Workload) -> str | None:
        return "the graph itself leads from a query to its nearest nodes"

    @classmethod
    def build(cls, space: Space, threads: int, **options: Any) -> tuple[Self, Array]:
        cls.refuse_options(options)
        graph: Any = space.metric.base
        nodes = space.points.values[:, 0]  # type: ignore[attr-defined]
        order = np.argsort(nodes, kind="stable")
        firsts = np.searchsorted(nodes[order], np.arange(len(graph.edges) + 1))
        return cls(space.take(order), firsts), order

    def search(self, context: SearchContext, queries: Any) -> None:
        graph: Any = self.space.metric.base
        _expand(context, graph.frontier(), self.firsts, queries.values)


@kernel
def _expand(context: SearchContext, frontier: Frontier, firsts: Array, sources: Array) -> None:
    for query in range(len(sources)):
        prepared, done = context.kernel.prepare(query), 0
        frontier.start(sources[query, 0])
        while done < frontier.counts[1] or (
            frontier.counts[0] and frontier.radius() <= context.base_radius(query)
        ):
            if done == frontier.counts[1]:
                frontier.settle()
            node, done = frontier.settled[done], done + 1
            for site in range(firsts[node], firsts[node + 1]):
                context.visit(query, prepared, site)
        if context.base_radius(query) == np.inf:  # then the nodes that no path reaches count too
            for node in range(len(firsts) - 1):
                for site in range(firsts[node], firsts[node + 1] * (frontier.places[node] == 0)):
                    context.visit(query, prepared, site)
