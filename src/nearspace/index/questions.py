"""Queries put to the parts of an index one by one, and their answers merged by (distance, id).

An index under a memory budget asks its segments in turn, and one on a cluster asks them at once.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from nearspace._jit import Array
from nearspace.index.index import Index
from nearspace.index.merging import merge
from nearspace.limits import require_room
from nearspace.points.ragged import offsets_of
from nearspace.search.results import Matches, Neighbors
from nearspace.space import Space

_CURVE_ENTRIES = 1 << 18


class Block(NamedTuple):
    """Some queries, each with its radius and its row in the answer."""

    queries: Space
    radii: Array
    rows: Array

    @classmethod
    def of(cls, queries: Space, radii: Array | float) -> "Block":
        return cls(queries, np.broadcast_to(radii, len(queries)), np.arange(len(queries)))

    def take(self, chosen: Array) -> "Block":
        return Block(self.queries.take(chosen), self.radii[chosen], self.rows[chosen])

    def part(self, start: int, stop: int) -> "Block":
        queries = Space(self.queries.points.part(start, stop), self.queries.metric)
        return Block(queries, self.radii[start:stop], self.rows[start:stop])


Part = tuple[Array, Any]  # rows, and one part's answer for them


@dataclass(frozen=True)
class Question(ABC):
    sites: int  # one more than the highest id

    @abstractmethod
    def ask(self, index: Index, block: Block) -> Any: ...

    @abstractmethod
    def merged(self, size: int, parts: Iterable[Part]) -> Any:
        """The answer for `size` queries, from parts that have no site in common."""

    def narrowed(self, block: Block, answer: Any) -> Block:
        return block

    def own(self, block: Block, ids: Array, answer: Any) -> Any:
        """The answer for queries that are the sites of these ids, with each left out of its own."""
        raise NotImplementedError

    @property
    def settled(self) -> "Question":
        """The question that `own` gives answers to."""
        return self

    def joined(self, ids: Array, parts: Iterable[Part]) -> Any:
        """One answer for the sites of these ids, from the parts that `own` gave."""
        whole = self.settled.merged(len(ids), parts)
        return whole if isinstance(whole, np.ndarray) else replace(whole, query_ids=ids, own=True)

    def sliced(self, answer: Any, rows: slice) -> Any:
        """The answer for a range of its queries."""
        if isinstance(answer, np.ndarray):
            return answer[rows]
        cut = {
            name: getattr(answer, name)[rows] for name in ("query_ids", "evaluations", "certified")
        }
        if isinstance(answer, Matches):
            offsets = answer.offsets[rows.start : rows.stop + 1]
            cut["offsets"], rows = offsets - offsets[0], slice(offsets[0], offsets[-1])
        return replace(
            answer, distances=answer.distances[rows], indices=answer.indices[rows], **cut
        )


@dataclass(frozen=True)
class Nearest(Question):
    k: int
    epsilon: float = 0.0
    spare: int = 0  # 1 if the queries are sites, each of which will find itself

    def ask(self, index: Index, block: Block) -> Neighbors:
        k = self.k + self.spare
        return index.knn(block.queries, k=k, radius=block.radii, epsilon=self.epsilon)

    def merged(self, size: int, parts: Iterable[Part]) -> Neighbors:
        k = self.k + self.spare
        require_room(size * k, 16, "ask for fewer queries at a time")
        runs = ((rows, np.arange(0, len(rows) * k + 1, k), found) for rows, found in parts)
        best = merge(np.arange(0, size * k + 1, k), runs)
        rows = best.distances.reshape(size, k), best.ids.reshape(size, k)
        return Neighbors(*rows, np.arange(size), best.evaluations, best.certified, self.sites)

    @property
    def settled(self) -> "Nearest":
        return replace(self, spare=0)

    def narrowed(self, block: Block, answer: Neighbors) -> Block:
        return block._replace(radii=np.minimum(block.radii, answer.distances[:, -1]))

    def own(self, block: Block, ids: Array, answer: Neighbors) -> Neighbors:
        distances, indices = without_self(answer.distances, answer.indices, ids)
        return replace(answer, distances=distances, indices=indices, query_ids=ids, own=True)


def without_self(distances: Array, indices: Array, ids: Array) -> tuple[Array, Array]:
    """Rows of k + 1 neighbors cut to k: each loses its own id, or else its last."""
    kept = indices != ids[:, None]
    kept[kept.all(axis=1), -1] = False
    shape = len(ids), indices.shape[1] - 1
    return distances[kept].reshape(shape), indices[kept].reshape(shape)


@dataclass(frozen=True)
class Within(Question):
    later_only: bool = False  # whether a site, as a query, leaves out the lower ids too

    def ask(self, index: Index, block: Block) -> Matches:
        return index.within(block.queries, block.radii)

    def merged(self, size: int, parts: Iterable[Part]) -> Matches:
        counts, parts = np.zeros(size, np.int64), list(parts)
        for rows, found in parts:
            counts[rows] += found.counts
        require_room(int(counts.sum()), 28, "use count, a smaller radius or fewer queries")
        best = merge(offsets_of(counts), ((rows, found.offsets, found) for rows, found in parts))
        facts = np.arange(size), best.evaluations, best.certified, self.sites
        return Matches(best.offsets, best.ids, best.distances, *facts)

    def own(self, block: Block, ids: Array, answer: Matches) -> Matches:
        owners = np.repeat(ids, answer.counts)
        kept = answer.indices > owners if self.later_only else answer.indices != owners
        found = offsets_of(kept)[answer.offsets], answer.indices[kept], answer.distances[kept]
        return Matches(*found, ids, answer.evaluations, answer.certified, self.sites, own=True)


@dataclass(frozen=True)
class Count(Question):
    steps: tuple[float, ...] | None = None  # radii for every query, in place of its own

    def ask(self, index: Index, block: Block) -> Array:
        if self.steps is None:
            return index.count(block.queries, block.radii)
        return index.count_curves(block.queries, self.steps)

    def merged(self, size: int, parts: Iterable[Part]) -> Array:
        totals = np.zeros(size if self.steps is None else (size, len(self.steps)), np.int64)
        for rows, counts in parts:
            totals[rows] += counts
        return totals

    def own(self, block: Block, ids: Array, answer: Array) -> Array:
        rows = np.arange(len(ids))
        zero = block.queries.metric.axioms.identity
        itself = np.zeros(len(ids)) if zero else block.queries.between(rows, rows, threads=1)
        within = itself <= block.radii if self.steps is None else itself[:, None] <= self.steps
        return np.asarray(answer - within)


@dataclass(frozen=True)
class Total(Question):
    """The pairs of a query and a site within each of these radii."""

    steps: tuple[float, ...]

    def ask(self, index: Index, block: Block) -> Array:
        total, size = self.merged(0, []), _CURVE_ENTRIES // (len(self.steps) + 1) + 1
        for rows in np.split(np.arange(len(block.rows)), range(size, len(block.rows), size)):
            total += index.count_curves(block.queries.take(rows), self.steps).sum(axis=0)
        return total

    def merged(self, size: int, parts: Iterable[Part]) -> Array:
        return sum((counts for _, counts in parts), np.zeros(len(self.steps), np.int64))
