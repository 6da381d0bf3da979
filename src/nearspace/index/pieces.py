"""Data in pieces: one metric is learned from a sample of them all, and reads each of them."""

import itertools
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from nearspace._jit import Array
from nearspace.errors import InvalidRowsError
from nearspace.metrics import Metric, MetricLike
from nearspace.metrics.choice import choose
from nearspace.points.kinds import is_sparse
from nearspace.search.segment import joined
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
    return choose(
        metric, _with_counters_whole(sample, rows) if isinstance(sample, Table) else sample
    )


def _with_counters_whole(sample: Table, rows: Array) -> Table:
    """A column that counts the rows has gaps in a sample. Closed up, it is still seen as an id."""
    columns = list(sample.columns)
    for place, column in enumerate(columns):
        if column.kind == "number" and len(starts := np.unique(column.values - rows)) == 1:
            whole = replace(column, values=starts[0] + np.arange(len(rows)))
            columns[place] = whole if is_id(whole, place == 0) else column
    return replace(sample, columns=tuple(columns))


def read_piece(blank: Space, piece: Any, start: int) -> Space:
    with rows_from(start):
        return Space(blank.read(piece), blank.metric)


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
