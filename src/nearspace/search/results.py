"""The answers that searches return."""

from collections.abc import Iterator
from dataclasses import dataclass, field, is_dataclass, replace
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np

from nearspace._jit import Array
from nearspace.points.names import Names
from nearspace.search.arguments import similarities_of

if TYPE_CHECKING:
    from nearspace.approximate import Recall


Edges = Literal["directed", "symmetric", "mutual"]


def with_similarity(found: Any, at_zero: float | None) -> Any:
    """Counts, which are an array of NumPy or of Dask, stay as they are."""
    plain = at_zero is None or not is_dataclass(found)
    return found if plain else replace(found, similarity_at_zero=at_zero)


@dataclass(frozen=True, eq=False)
class _Result:
    similarity_at_zero: float | None = field(default=None, kw_only=True)  # the metric's

    @property
    def similarities(self) -> Array:
        """Beside each distance, its cosine, correlation, product, or Tanimoto or Dice similarity.

        Padding has minus infinity. Under any other metric this raises ValueError.
        """
        return similarities_of(vars(self)["distances"], self.similarity_at_zero)


def _require_own(found: "Neighbors | Matches", what: str) -> None:
    if not found.own:
        raise ValueError(f"{what} needs the items' own neighbors, so search with no queries")


def _require_self_at_zero(found: "Neighbors | Matches") -> None:
    _require_own(found, "with_self")
    if found.similarity_at_zero == 0:
        raise ValueError("under inner_product an item is not at 0 from itself: use cosine")


def _undirected(graph: Any, mutual: bool) -> Any:
    """SciPy's own sums and maxima of matrices would drop the edges of distance 0."""
    edges, size = graph.tocoo(), graph.shape[0]
    rows, columns = edges.row.astype(np.int64), edges.col.astype(np.int64)
    keys = np.concatenate([rows * size + columns, columns * size + rows])
    order = keys.argsort()
    keys, starts, counts = np.unique(keys[order], return_index=True, return_counts=True)
    distances = np.minimum.reduceat(np.tile(edges.data, 2)[order], starts)
    kept = counts > mutual
    return type(graph)((distances[kept], np.divmod(keys[kept], size)), shape=graph.shape)


def _frame(columns: dict[str, Array], library: Any) -> Any:
    """A masked value or a None is a null, and leaves whole numbers whole."""
    import narwhals

    if library in ("pandas", "polars", "pyarrow") and find_spec(library) is None:
        raise ImportError(f"this frame needs {library}: pip install {library}, or use to_dict()")
    if not any(np.ma.isMA(values) or values.dtype == object for values in columns.values()):
        copies = {name: values.copy() for name, values in columns.items()}
        return narwhals.from_dict(copies, backend=library).to_native()
    import pyarrow

    table = pyarrow.table({name: pyarrow.array(values.copy()) for name, values in columns.items()})
    frame = narwhals.from_arrow(table, backend=library).to_native()
    for name, column in zip(columns, table.columns, strict=True):
        if library == "pandas" and column.null_count and column.type == pyarrow.int64():
            dtype = import_module("pandas").Int64Dtype()
            frame[name] = column.to_pandas(types_mapper={column.type: dtype}.get)
    return frame


def _names(names: Names | None, ids: Array) -> Array:
    if names is None:
        raise AttributeError("these items have no names: build the index with names=")
    return names[ids]


@dataclass(frozen=True, eq=False)
class Neighbors(_Result):
    """A row of k neighbors for each query, nearest first. Unpacks to (distances, indices)."""

    distances: Array
    indices: Array
    query_ids: Array  # row numbers, or the sites' ids when they are the queries
    evaluations: Array  # distances measured for each query
    certified: Array  # whether each row is known to be exact, or within its 1 + epsilon
    sites: int  # one more than the highest id ever given
    own: bool = False  # whether the sites were the queries
    recall: "Recall | None" = None  # measured on a sample of these very rows, if they are many
    item_names: Names | None = None
    query_index: Array | None = None  # of the DataFrame that the queries were

    def __iter__(self) -> Iterator[Array]:
        return iter((self.distances, self.indices))

    def __getitem__(self, position: int) -> Array:
        return (self.distances, self.indices)[position]

    @property
    def names(self) -> Array:
        """The name of each of the `indices`, as Python objects, with None for padding."""
        return _names(self.item_names, self.indices)

    @property
    def valid(self) -> Array:
        """False for the padding, -1 at infinity, where a radius left fewer than k."""
        return self.indices >= 0

    def to_matches(self) -> "Matches":
        """The same neighbors without the padding."""
        valid = self.valid
        offsets = np.concatenate([[0], valid.sum(axis=1).cumsum()])
        facts = self.query_ids, self.evaluations, self.certified, self.sites, self.own
        names = self.item_names, self.query_index
        found = Matches(offsets, self.indices[valid], self.distances[valid], *facts, *names)
        return replace(found, similarity_at_zero=self.similarity_at_zero)

    def with_self(self) -> Self:
        """Own neighbors with one more column, in which each item comes first at distance 0.

        >>> from nearspace import Index
        >>> Index([0, 1, 5]).knn(k=1).with_self().indices.tolist()
        [[0, 1], [1, 0], [2, 1]]
        """
        _require_self_at_zero(self)
        indices = np.column_stack([self.query_ids, self.indices])
        return replace(self, indices=indices, distances=np.insert(self.distances, 0, 0, axis=1))

    def to_sparse(self, edges: Edges = "directed") -> Any:
        """The neighbor graph: see `Matches.to_sparse`."""
        return self.to_matches().to_sparse(edges)

    def to_frame(self, library: str = "pandas") -> Any:
        """A row for each neighbor: see `Matches.to_frame`."""
        return self.to_matches().to_frame(library)

    def __repr__(self) -> str:
        return f"Neighbors(distances=\n{self.distances},\nindices=\n{self.indices})"


@dataclass(frozen=True, eq=False)
class Matches(_Result):
    """Query i found `indices[offsets[i]:offsets[i + 1]]`, nearest first."""

    offsets: Array
    indices: Array
    distances: Array
    query_ids: Array
    evaluations: Array
    certified: Array
    sites: int
    own: bool = False
    item_names: Names | None = None
    query_index: Array | None = None  # of the DataFrame that the queries were

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, query: int) -> tuple[Array, Array]:
        """The distances and indices of one query."""
        query = range(len(self))[query]
        part = slice(self.offsets[query], self.offsets[query + 1])
        return self.distances[part], self.indices[part]

    @property
    def names(self) -> Array:
        """The name of each of the `indices`, as Python objects."""
        return _names(self.item_names, self.indices)

    @property
    def counts(self) -> Array:
        return np.diff(self.offsets)

    def with_self(self) -> Self:
        """Own matches in which each item comes first, at distance 0."""
        _require_self_at_zero(self)
        return replace(
            self,
            offsets=self.offsets + np.arange(len(self.offsets)),
            indices=np.insert(self.indices, self.offsets[:-1], self.query_ids),
            distances=np.insert(self.distances, self.offsets[:-1], 0),
        )

    def to_sparse(self, edges: Edges = "directed") -> Any:
        """A `csr_array` whose entry (query id, item id) is their distance. A 0 is stored too.

        It is square when the items are the queries, with empty rows for ids that were removed.
        Then `edges` may be "symmetric", to link two items if either found the other, or "mutual",
        to link them only if both did. Where the two directions differ, the shorter is kept.

        >>> from nearspace import Index
        >>> Index([0, 1, 5]).knn(k=1).to_sparse("mutual").toarray()
        array([[0., 1., 0.],
               [1., 0., 0.],
               [0., 0., 0.]])
        """
        from scipy.sparse import csr_array

        if edges in ("symmetric", "mutual"):
            _require_own(self, f"a {edges} graph")
            return _undirected(self.to_sparse(), edges == "mutual")
        if edges != "directed":
            raise ValueError(f"edges must be directed, symmetric or mutual, not {edges!r}")
        rows = self.sites if self.own else len(self)
        offsets = np.zeros(rows + 1, np.int64)
        offsets[self.query_ids + 1] = self.counts
        parts = self.distances, self.indices, offsets.cumsum()
        return csr_array(parts, shape=(rows, self.sites), copy=True)

    def to_dict(self) -> dict[str, Array]:
        """The columns query, rank (from 1), neighbor and distance, for each match.

        Where the queries or the items have names, query_name and neighbor_name follow.
        """
        return self._columns(self.counts)

    def _columns(self, counts: Array) -> dict[str, Array]:
        """With this many rows for each query, masked where that is more than it found."""
        ranks = np.arange(1, counts.sum() + 1) - np.repeat(counts.cumsum() - counts, counts)
        found = np.repeat(self.counts > 0, counts)

        def if_found(values: Array) -> Array:
            if found.all():
                return values
            every = np.zeros(len(found), values.dtype)
            every[found] = values
            return np.ma.array(every, mask=~found)

        columns = {
            "query": np.repeat(self.query_ids, counts),
            "rank": if_found(ranks[found]),
            "neighbor": if_found(self.indices),
            "distance": if_found(self.distances),
        }
        asked = (
            self.item_names[self.query_ids] if self.own and self.item_names else self.query_index
        )
        if asked is not None:
            columns["query_name"] = np.repeat(asked, counts)
        return columns | ({"neighbor_name": if_found(self.names)} if self.item_names else {})

    def to_frame(self, library: str = "pandas") -> Any:
        """`to_dict` as a DataFrame of "pandas" or "polars", or a table of "pyarrow".

        A query with no match has one row, whose rank, neighbor and distance are null.
        """
        return _frame(self._columns(np.maximum(self.counts, 1)), library)

    def __repr__(self) -> str:
        return f"Matches({len(self.indices):,} for {len(self):,} queries)"


@dataclass(frozen=True, eq=False)
class Pairs(_Result):
    """Pairs of ids with `left < right`, and their distances."""

    left: Array
    right: Array
    distances: Array
    sites: int
    item_names: Names | None = None

    @classmethod
    def of(cls, found: Matches) -> "Pairs":
        """From the matches of each item among those of higher id."""
        left = np.repeat(found.query_ids, found.counts)
        pairs = cls(left, found.indices, found.distances, found.sites, found.item_names)
        return replace(pairs, similarity_at_zero=found.similarity_at_zero)

    def take(self, chosen: Array) -> "Pairs":
        left, right, distances = self.left[chosen], self.right[chosen], self.distances[chosen]
        return replace(self, left=left, right=right, distances=distances)

    @property
    def names(self) -> Array:
        """A row for each pair, with the names of its left and right item."""
        return _names(self.item_names, np.column_stack([self.left, self.right]))

    def __len__(self) -> int:
        return len(self.left)

    def to_sparse(self) -> Any:
        """A symmetric square `csr_array` of distances. A 0 is stored too."""
        from scipy.sparse import csr_array

        ends = np.concatenate([self.left, self.right]), np.concatenate([self.right, self.left])
        return csr_array((np.tile(self.distances, 2), ends), shape=(self.sites, self.sites))

    def to_dict(self) -> dict[str, Array]:
        """The columns left, right and distance, and with names, left_name and right_name."""
        columns = {"left": self.left, "right": self.right, "distance": self.distances}
        if names := self.item_names:
            columns |= {"left_name": names[self.left], "right_name": names[self.right]}
        return columns

    def to_frame(self, library: str = "pandas") -> Any:
        """`to_dict` as a DataFrame of "pandas" or "polars", or a table of "pyarrow"."""
        return _frame(self.to_dict(), library)

    def __repr__(self) -> str:
        return f"Pairs(left={self.left}, right={self.right}, distances={self.distances})"
