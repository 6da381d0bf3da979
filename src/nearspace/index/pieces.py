"""Data in pieces, of which there may be more than fit in memory.

One metric is learned from a sample of all the pieces, and reads each of them.
"""

import itertools
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import numpy as np

from nearspace._jit import Array
from nearspace.errors import InvalidRowsError
from nearspace.metrics import Metric, MetricLike
from nearspace.metrics.choice import choose
from nearspace.points.kinds import is_sparse
from nearspace.search.segment import joined
from nearspace.space import Space
from nearspace.tables import Recipe, Scale, by_columns
from nearspace.tables.frames import is_arrow

_OBJECT_BYTES = 100


def rows_of(piece: Any, rows: Array) -> Any:
    if isinstance(piece, Space) or is_arrow(piece):
        return piece.take(rows)
    if isinstance(piece, list):
        return [piece[row] for row in rows.tolist()]
    return piece.iloc[rows] if hasattr(piece, "iloc") else piece[rows]


def concatenated(pieces: Sequence[Any]) -> Any:
    first = pieces[0]
    with_masks: Any = np.ma.concatenate
    if isinstance(first, Space):
        return joined(pieces)
    if isinstance(first, list):
        return [item for piece in pieces for item in piece]
    if hasattr(first, "iloc"):
        import pandas

        whole = pandas.concat(pieces)  # which forgets categories that differ from piece to piece
        kinds = first.dtypes.items() if first.ndim > 1 else ()
        lost = {name: "category" for name, kind in kinds if kind == "category"}
        return whole.astype(lost) if lost else whole
    if is_arrow(first):
        return sys.modules["pyarrow"].concat_tables(pieces)
    if is_sparse(first):
        from scipy import sparse

        return sparse.vstack(pieces, format="csr")
    return with_masks(pieces) if np.ma.isMA(first) else np.concatenate(pieces)


def fitted_to(sample: Any, rows: Array, metric: MetricLike, scale: Scale | None) -> Metric:
    """The metric as learned from a sample, which is these rows of the data."""
    sample, metric = by_columns(sample, metric, scale)
    metric = metric.for_sample(sample, rows) if isinstance(metric, Recipe) else metric
    return choose(metric, sample, signed=True)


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


def items_within(memory: int, bytes_each: float) -> int:
    """How many items of this size one segment may hold."""
    return max(int(memory / (_COPIES * bytes_each + _BOOKKEEPING)), 1)
