"""The queries of `Index`, for sites that are held in parts: on disk, or on a cluster."""

import math
from abc import ABC, abstractmethod
from typing import Any, Protocol

from numpy.typing import ArrayLike

from nearspace._jit import Array
from nearspace.index.arguments import checked_epsilon, checked_k, checked_radii, radius_for_each
from nearspace.index.questions import Block, Count, Nearest, Question, Total, Within
from nearspace.space import Space


class Parts(Protocol):
    """All the sites at one moment."""

    @property
    def blank(self) -> Space: ...

    @property
    def size(self) -> int: ...

    @property
    def next_id(self) -> int: ...

    def answer(self, question: Question, block: Block) -> Any: ...

    def answer_own(self, question: Question, radii: Array) -> Any:
        """For the sites as the queries, in order of id, each with its radius."""

    def pair_counts(self, question: Total) -> Array: ...


class Parted(ABC):
    @abstractmethod
    def _parts(self) -> Parts: ...

    def knn(
        self,
        queries: Any = None,
        *,
        k: int = 10,
        radius: ArrayLike | None = None,
        epsilon: float = 0.0,
    ) -> Any:
        """As `nearspace.Index.knn`."""
        parts, own = self._parts(), queries is None
        k = checked_k(k, parts.size - own if radius is None else math.inf, own)
        question = Nearest(parts.next_id, k, checked_epsilon(epsilon), own)
        return asked(parts, question, queries, math.inf if radius is None else radius)

    def within(self, queries: Any = None, radius: ArrayLike | None = None) -> Any:
        """As `nearspace.Index.within`."""
        parts = self._parts()
        return asked(parts, Within(parts.next_id), queries, radius)

    def count(self, queries: Any = None, radius: ArrayLike | None = None) -> Any:
        """As `nearspace.Index.count`."""
        return asked(self._parts(), Count(0), queries, radius)

    def count_curves(self, queries: Any = None, radii: ArrayLike | None = None) -> Any:
        """As `nearspace.Index.count_curves`."""
        steps = tuple(checked_radii(radii).ravel())
        return asked(self._parts(), Count(0, steps), queries, max(steps, default=0.0))

    def pair_counts(self, radii: ArrayLike) -> Array:
        """As `nearspace.Index.pair_counts`."""
        return self._parts().pair_counts(Total(0, tuple(checked_radii(radii).ravel())))

    def _later_within(self, radius: float) -> Any:
        parts = self._parts()
        return asked(parts, Within(parts.next_id, later_only=True), None, float(radius))


def block_of(blank: Space, queries: Any, radius: ArrayLike | None) -> Block:
    if hasattr(queries, "__dask_graph__"):
        queries = queries.compute()
    space = Space(blank.read(queries), blank.metric)
    return Block.of(space, radius_for_each(radius, len(space)))


def asked(parts: Parts, question: Question, queries: Any, radius: ArrayLike | None) -> Any:
    if queries is None:
        return parts.answer_own(question, radius_for_each(radius, parts.size))
    return parts.answer(question, block_of(parts.blank, queries, radius))
