"""The answers that searches return."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from nearspace._jit import Array


@dataclass(frozen=True, eq=False)
class Neighbors:
    """A row of k neighbors for each query, nearest first. Unpacks to (distances, indices)."""

    distances: Array
    indices: Array
    query_ids: Array  # row numbers, or the sites' ids when they are the queries
    evaluations: Array  # distances measured for each query
    certified: Array  # whether each row is known to be exact, or within its 1 + epsilon
    sites: int  # one more than the highest id ever given

    def __iter__(self) -> Iterator[Array]:
        return iter((self.distances, self.indices))

    def __getitem__(self, position: int) -> Array:
        return (self.distances, self.indices)[position]

    @property
    def valid(self) -> Array:
        """False for the padding, -1 at infinity, where a radius left fewer than k."""
        return self.indices >= 0

    def __repr__(self) -> str:
        return f"Neighbors(distances=\n{self.distances},\nindices=\n{self.indices})"


@dataclass(frozen=True, eq=False)
class Matches:
    """Query i found `indices[offsets[i]:offsets[i + 1]]`, nearest first."""

    offsets: Array
    indices: Array
    distances: Array
    query_ids: Array
    evaluations: Array
    certified: Array
    sites: int

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, query: int) -> tuple[Array, Array]:
        """The distances and indices of one query."""
        query = range(len(self))[query]
        part = slice(self.offsets[query], self.offsets[query + 1])
        return self.distances[part], self.indices[part]

    @property
    def counts(self) -> Array:
        return np.diff(self.offsets)

    def to_sparse(self) -> Any:
        """A queries x sites `csr_array`. A distance of 0 is a stored entry."""
        from scipy.sparse import csr_array

        parts = self.distances, self.indices, self.offsets
        return csr_array(parts, shape=(len(self), self.sites), copy=True)

    def __repr__(self) -> str:
        return f"Matches({len(self.indices):,} for {len(self):,} queries)"


@dataclass(frozen=True, eq=False)
class Pairs:
    """Pairs of ids with `left < right`, and their distances."""

    left: Array
    right: Array
    distances: Array
    sites: int

    def __len__(self) -> int:
        return len(self.left)

    def __repr__(self) -> str:
        return f"Pairs(left={self.left}, right={self.right}, distances={self.distances})"
