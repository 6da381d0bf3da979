"""Data in pieces, and a saved index built from more of them than fit in memory.

One metric is learned from a sample of all the pieces, and reads each of them.
"""

import itertools
import math
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from nearspace._jit import Array, on_progress, report_progress
from nearspace.errors import InvalidRowsError
from nearspace.index.changes import segment_like
from nearspace.index.manifest import drafting
from nearspace.index.snapshot import Snapshot
from nearspace.limits import LEAST_MEMORY, MOST_ITEMS
from nearspace.metrics import Metric, MetricLike
from nearspace.metrics.choice import choose
from nearspace.points.kinds import is_sparse
from nearspace.points.names import Names
from nearspace.search.ids import spaced
from nearspace.search.method import Workload
from nearspace.search.planner import plan
from nearspace.search.segment import distinct, joined
from nearspace.search.tags import Tag, extended
from nearspace.space import Space
from nearspace.tables import Scale, Table, by_columns
from nearspace.tables.ids import is_id

_OBJECT_BYTES = 100


def rows_of(piece: Any, rows: Array) -> Any:
    if isinstance(piece, Space):
        return piece.take(rows)
    if isinstance(piece, Mapping):
        return {name: cells[rows] for name, cells in piece.items()}
    if isinstance(piece, list):
        return [piece[row] for row in rows.tolist()]
    if _is_arrow(piece):
        return piece.take(rows)
    return piece.iloc[rows] if hasattr(piece, "iloc") else piece[rows]


def concatenated(pieces: Sequence[Any]) -> Any:
    first = pieces[0]
    with_masks: Any = np.ma.concatenate
    if isinstance(first, Space):
        return joined(pieces)
    if isinstance(first, Mapping):
        return {name: with_masks([piece[name] for piece in pieces]) for name in first}
    if isinstance(first, list):
        return [item for piece in pieces for item in piece]
    if hasattr(first, "iloc"):
        import pandas

        whole = pandas.concat(pieces)  # which forgets categories that differ from piece to piece
        kinds = first.dtypes.items() if first.ndim > 1 else ()
        lost = {name: "category" for name, kind in kinds if kind == "category"}
        return whole.astype(lost) if lost else whole
    if _is_arrow(first):
        return sys.modules["pyarrow"].concat_tables(pieces)
    if is_sparse(first):
        from scipy import sparse

        return sparse.vstack(pieces, format="csr")
    return with_masks(pieces) if np.ma.isMA(first) else np.concatenate(pieces)


def _is_arrow(piece: Any) -> bool:
    return type(piece).__module__.startswith("pyarrow")


def fitted_to(sample: Any, rows: Array, metric: MetricLike, scale: Scale | None) -> Metric:
    """The metric as learned from a sample, which is these rows of the data."""
    sample, metric = by_columns(sample, metric, scale)
    whole = _with_counters_whole(sample, rows) if isinstance(sample, Table) else sample
    return choose(metric, whole, signed=True)


def _with_counters_whole(sample: Table, rows: Array) -> Table:
    """A column that counts the rows has gaps in a sample. Closed up, it is still seen as an id."""
    columns = list(sample.columns)
    for place, column in enumerate(columns):
        if column.kind == "number" and len(starts := np.unique(column.values - rows)) == 1:
            whole = replace(column, values=starts[0] + np.arange(len(rows)))
            columns[place] = whole if is_id(whole, place == 0) else column
    return replace(sample, columns=tuple(columns))


def read_piece(prototype: Space, piece: Any, start: int) -> Space:
    with rows_from(start):
        return Space(prototype.read(piece), prototype.metric)


def rows_from(start: int) -> AbstractContextManager[None]:
    return rows_among(range(start, sys.maxsize))


@contextmanager
def rows_among(rows: range | Array) -> Iterator[None]:
    """Errors about these rows of the data name them by their place in all of it."""
    try:
        yield
    except InvalidRowsError as error:
        if not getattr(error, "placed", False):
            error.rows = np.array([rows[row] for row in error.rows.tolist()])
            vars(error)["placed"] = True
        raise


def bytes_of(data: Any) -> int:
    """Roughly the memory that a piece, its points or a method takes."""
    if isinstance(data, np.ndarray):
        if not data.dtype.hasobject:
            return int(data.nbytes)
        data = data.ravel().tolist()
    if isinstance(data, Mapping):
        data = list(data.values())
    elif hasattr(data, "__dataclass_fields__"):
        data = [getattr(data, name) for name in data.__dataclass_fields__]
    if isinstance(data, list | tuple | set | frozenset):
        glance = list(itertools.islice(data, 0, None, len(data) // 1000 + 1))
        return _OBJECT_BYTES + sum(map(bytes_of, glance)) * len(data) // max(len(glance), 1)
    return sys.getsizeof(data)


# Building takes a few copies of each item, and some bytes for its id and its place in the order.
_COPIES, _BOOKKEEPING = 12, 160
_GLANCE = 256


class Rows(Protocol):
    """Data on disk."""

    @property
    def overhead(self) -> int:
        """The bytes that reading takes besides the rows."""

    def __len__(self) -> int: ...

    def piece(self, start: int, stop: int) -> Any:
        """These rows in memory, as an array or as arrays by column name."""


def items_within(memory: int, bytes_each: float) -> int:
    """How many items of this size one segment may hold."""
    return max(int(memory / (_COPIES * bytes_each + _BOOKKEEPING)), 1)


@dataclass(frozen=True)
class Stream:
    rows: Rows
    memory: int

    def __post_init__(self) -> None:
        if not 0 < len(self.rows) <= MOST_ITEMS:
            raise ValueError(f"there are {len(self.rows):,} rows, not from 1 to {MOST_ITEMS:,}")
        if self._room < LEAST_MEMORY:
            least = (LEAST_MEMORY + self.rows.overhead) // 10**6
            raise ValueError(f"for this kind of file the memory budget must be at least {least}MB")

    @property
    def _room(self) -> int:
        return self.memory - self.rows.overhead

    def _pieces(self, size: int, label: str) -> Iterator[tuple[int, Any]]:
        for start in range(0, count := len(self.rows), size):
            yield start, self.rows.piece(start, min(start + size, count))
            report_progress(label, min(start + size, count), count)

    def _sample(self) -> tuple[Any, Array]:
        """As many rows as one segment could hold, from all over the data, and their numbers."""
        glance = min(len(self.rows), _GLANCE)
        size = items_within(self._room, bytes_of(self.rows.piece(0, glance)) / glance)
        chosen, parts = spaced(len(self.rows), size), []
        for start, piece in self._pieces(size, "Sampling"):
            low, high = chosen.searchsorted([start, start + size])
            parts.append(rows_of(piece, chosen[low:high] - start))
        return concatenated(parts), chosen

    def snapshot(
        self, fit: Callable[[Any, Array], Metric], method: str, threads: int | None
    ) -> Snapshot:
        """Everything about the index but its segments. `fit` learns from a sample and its rows."""
        sample, rows = self._sample()
        with rows_among(rows):
            metric = fit(sample, rows)
        glance = rows_of(sample, few := spaced(len(rows), _GLANCE))
        del sample
        with rows_among(rows[few]):
            points = metric.read(glance)
        each = max(bytes_of(glance), bytes_of(points)) / len(points)
        limit, count = items_within(self._room, each), len(self.rows)
        limit = math.ceil(count / math.ceil(count / limit)) if count > limit else limit
        prototype = Space(points.take(np.arange(0)), metric)
        first = read_piece(prototype, self.rows.piece(0, min(limit, count)), 0)
        chosen = plan(Workload(first, first.usable(threads)), method)
        return Snapshot(prototype, (), chosen, count, count, method, {}, self.memory, limit)

    def write(
        self,
        path: Path,
        snapshot: Snapshot,
        threads: int | None,
        labels_of: Callable[[Any], tuple[Any, Mapping[str, Any]]] | None = None,
    ) -> None:
        """Save the rows as this snapshot. `labels_of` gives a piece's headed names, and tags."""
        threads, names = snapshot.prototype.usable(threads), snapshot.names
        runs: list[Any] = []
        tags: dict[str, Tag] = {}
        with drafting(path) as draft:
            for start, piece in self._pieces(snapshot.segment_limit, "Indexing"):
                space = read_piece(snapshot.prototype, piece, start)
                ids = np.arange(start, start + len(space), dtype=np.int32)
                space, id_map = distinct(space, ids)
                with on_progress(None):
                    draft.add(segment_like(snapshot, Workload(space, threads), id_map))
                if labels_of:
                    headed, values = labels_of(piece)
                    runs += map(draft.stored, Names().plus(start, headed[1]).runs if names else ())
                    tags = extended(tags, values, len(ids))
                del piece, space, id_map
            names = names and replace(names, runs=tuple(runs))
            draft.finish(replace(snapshot, names=names, tags=tags))
