"""Shortest paths in a weighted graph, found on demand, in memory linear in the graph."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from nearspace._jit import Array, record
from nearspace.metrics.base import Axioms, DistanceKernel, Metric
from nearspace.metrics.norms import LARGEST_TERM
from nearspace.points import Dense
from nearspace.points.dense import read_ids
from nearspace.points.kinds import is_sparse
from nearspace.points.names import require_one_order
from nearspace.points.ragged import Runs
from nearspace.points.sparse import Sparse, read_sparse
from nearspace.stored import stored


@record
class Frontier(NamedTuple):
    """Dijkstra's search from one node. It goes only as far as it is asked, and can go on later."""

    edges: Runs
    lengths: Array
    distances: Array  # valid for the nodes that were reached
    places: Array  # for each node, 1 + its place in the heap; 0 if not reached; -1 if settled
    heap: Array
    settled: Array  # in order of distance
    counts: Array  # of the heap and of the settled nodes

    def start(self, source: int) -> None:
        if self.counts[1] and self.settled[0] == source:
            return
        for place in range(self.counts[0]):
            self.places[self.heap[place]] = 0
        for place in range(self.counts[1]):
            self.places[self.settled[place]] = 0
        self.counts[0] = self.counts[1] = 0
        self.relax(source, 0.0)

    def radius(self) -> float:
        """No node that is still to be settled is nearer than this."""
        return self.distances[self.heap[0]] if self.counts[0] else math.inf

    def settle(self) -> None:
        """Settle the nearest waiting node."""
        node = self.heap[0]
        self.counts[0] -= 1
        self.sink(self.heap[self.counts[0]])
        self.places[node], self.settled[self.counts[1]] = -1, node
        self.counts[1] += 1
        for edge in range(self.edges.start(node), self.edges.start(node + 1)):
            self.relax(self.edges.at(edge), self.distances[node] + self.lengths[edge])

    def relax(self, node: int, distance: float) -> None:
        place = self.places[node] - 1
        if place == -1:
            place = self.counts[0]
            self.counts[0] += 1
        elif distance >= self.distances[node]:
            return
        self.distances[node] = distance
        while place > 0 and distance < self.distances[self.heap[(place - 1) >> 1]]:
            self.put(self.heap[(place - 1) >> 1], place)
            place = (place - 1) >> 1
        self.put(node, place)

    def sink(self, node: int) -> None:
        place, size, heap = 0, self.counts[0], self.heap
        while 2 * place + 1 < size:
            child = 2 * place + 1
            if child + 1 < size:
                child += int(self.distances[heap[child + 1]] < self.distances[heap[child]])
            if self.distances[heap[child]] >= self.distances[node]:
                break
            self.put(heap[child], place)
            place = child
        self.put(node, place)

    def put(self, node: int, place: int) -> None:
        self.heap[place], self.places[node] = node, place + 1


@record
class PathKernel(DistanceKernel):
    frontier: Frontier
    sites: Array
    queries: Array

    def prepare(self, query: int) -> int:
        self.frontier.start(self.queries[query, 0])
        return query

    def distance(self, query: int, site: int, cutoff: float) -> float:
        frontier, node = self.frontier, self.sites[site, 0]
        while frontier.places[node] >= 0:
            if frontier.counts[0] == 0 or frontier.radius() > cutoff:
                return math.inf
            frontier.settle()
        return frontier.distances[node]  # type: ignore[no-any-return]


@stored("metrics.ShortestPath")
@dataclass(frozen=True, eq=False)
class ShortestPath(Metric):
    edges: Sparse
    known: Axioms

    @property
    def axioms(self) -> Axioms:
        return self.known

    def read(self, data: Any, like: Dense | None = None) -> Dense:
        return read_ids(data, len(self.edges))

    def frontier(self) -> Frontier:
        nodes = len(self.edges)
        places, heap, settled = np.zeros((3, nodes), np.int64)
        state = np.empty(nodes), places, heap, settled, np.zeros(2, np.int64)
        return Frontier(self.edges.runs, self.edges.amounts, *state)

    def kernel(self, sites: Dense, queries: Dense) -> DistanceKernel:
        return PathKernel(self.frontier(), sites.values, queries.values)

    def cost(self, sites: Dense) -> float:
        return 20 + 10 * len(self.edges.codes) / max(len(sites), 1)


def shortest_path(graph: Any, *, directed: bool = False) -> ShortestPath:
    """The length of the shortest path between nodes. Items are node numbers.

    `graph` is a square matrix of edge lengths, as `scipy.sparse.csgraph` reads it: a zero is no
    edge unless it is stored in a sparse matrix. Nodes that no path joins are at infinity.

    >>> import nearspace as ns
    >>> ns.distance(0, 2, shortest_path([[0, 1, 5], [0, 0, 2], [0, 0, 0]]))
    3.0
    """
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    if not is_sparse(graph):
        require_one_order(graph)
        graph = np.ma.asarray(graph, np.float64).filled(0.0)  # as in SciPy, masked is no edge
        graph = np.where(graph == math.inf, 0.0, graph)
    if graph.ndim != 2 or graph.shape[0] != graph.shape[1]:
        raise ValueError(f"a graph is a square matrix of edge lengths, not of shape {graph.shape}")
    checked = read_sparse(coo_array(graph))
    checked.refuse(checked.amounts < 0, "an edge's length cannot be negative")
    checked.refuse(checked.amounts > LARGEST_TERM, "rescale the lengths")
    links = coo_array(graph).tocsr().tocoo()
    tails, heads, lengths = links.row, links.col, links.data.astype(np.float64)
    if not directed:
        tails, heads, lengths = np.r_[tails, heads], np.r_[heads, tails], np.r_[lengths, lengths]
    order, nodes = np.argsort(tails, kind="stable"), graph.shape[0]
    offsets = np.searchsorted(tails[order], np.arange(nodes + 1))
    edges = Sparse(heads[order].astype(np.int64), offsets, lengths[order], nodes)
    # Infinite distances obey the triangle inequality, but bounds made from them do not.
    connected = connected_components(links, directed, "strong")[0] <= 1
    return ShortestPath(edges, Axioms(True, bool(lengths.all()), not directed, bool(connected)))
