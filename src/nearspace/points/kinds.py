"""Tell what kind of data the user passed, and whether it is one item or many."""

import itertools
import sys
from collections.abc import Iterable, Iterator, Mapping, Set, ValuesView
from typing import Any, Literal

import numpy as np

from nearspace._jit import Array
from nearspace.points.bits import Bits, is_bit_vector

Kind = Literal["text", "bits", "sets", "sparse", "counts", "numbers"]

_NESTING = (list, tuple, Set)


def is_sparse(data: Any) -> bool:
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(data)


def is_arrow_column(data: Any) -> bool:
    arrow = sys.modules.get("pyarrow")
    return arrow is not None and isinstance(data, arrow.Array | arrow.ChunkedArray)


def is_count_vector(item: Any) -> bool:
    """Whether this is one of RDKit's."""
    return hasattr(item, "GetNonzeroElements")


def gathered(data: Any) -> Any:
    """`data` in a form that can be read twice, by position, and by NumPy."""
    if type(data) is not np.ndarray or data.dtype.kind == "V":
        data = _without_bfloat16(data)
        if is_arrow_column(data):  # its items are wrapped, and NumPy would misread its blanks
            return data.to_pylist() if data.null_count else np.asarray(data)
    return list(data) if isinstance(data, Iterator | ValuesView) else data


def _without_bfloat16(data: Any) -> Any:
    """NumPy has no such type. As float32 every value stays exactly what it was."""
    if not str(getattr(data, "dtype", "")).endswith("bfloat16"):
        return data
    return np.asarray(data.detach().float() if hasattr(data, "detach") else data, np.float32)


def kind_of(data: Any) -> Kind:
    """The kind of the first item. Anything unknown counts as numbers, whose reader explains."""
    if type(data) is np.ndarray and data.dtype.kind in "iuf":
        return "numbers"
    if is_sparse(data):
        return "sparse"
    if isinstance(data, Bits):
        return "bits"
    first = data if is_count_vector(data) else first_item(data)
    if is_count_vector(first):
        return "counts"
    if first is None or (isinstance(first, float) and first != first):  # a blank tells nothing
        first = next((item for item in _head(data) if isinstance(item, str)), first)
    if isinstance(first, str | bytes):
        return "text"
    if isinstance(first, Set):
        return "sets"
    if is_sparse(first):
        return "sparse"
    flags = isinstance(first_item(first), bool | np.bool_)
    return "bits" if flags or isinstance(first, Bits) or is_bit_vector(first) else "numbers"


def holds_sparse_rows(data: Any) -> bool:
    return kind_of(data) in ("sparse", "counts")


def first_item(data: Any) -> Any:
    return next(iter(data) if type(data) in (list, tuple) else _head(data), None)


def _head(data: Any) -> Iterator[Any]:
    """The first items of a collection. An iterator is left unread."""
    if hasattr(data, "columns") and hasattr(data, "head"):
        data = np.asarray(data.head(1))
    elif isinstance(data, memoryview):  # which cannot iterate over rows
        data = np.asarray(data)
    sized = hasattr(data, "__len__") and getattr(data, "ndim", 1) > 0
    return itertools.islice(data if sized and isinstance(data, Iterable) else (), 1000)


def depth_of(value: Any) -> int:
    """How many levels of lists, tuples, sets and arrays lie above the first plain value."""
    if isinstance(value, np.ndarray):
        return value.ndim + (depth_of(value.flat[0]) if value.dtype.hasobject and value.size else 0)
    if isinstance(value, _NESTING):
        return 1 + depth_of(
            next((item for item in value if not _is_empty(item)), first_item(value))
        )
    return 0


def _is_empty(value: Any) -> bool:
    return (
        value.size == 0
        if isinstance(value, np.ndarray)
        else isinstance(value, _NESTING) and not value
    )


def items_of(data: Any, depth: int | None = None) -> list[Any]:
    """The items of `data`. Given the `depth` of a site, `data` may be one item by itself."""
    if is_sparse(data):
        return [data.tocsr()[[row]] for row in range(data.shape[0])]
    if hasattr(data, "columns"):
        return list(np.asarray(data))
    whole = isinstance(data, str | bytes | Mapping) or not isinstance(data, Iterable)
    if whole or getattr(data, "ndim", 1) == 0:
        if depth is None:
            raise TypeError(f"expected a collection of items, not one {type(data).__name__}")
        return [data]
    items = list(data)
    if depth is None:
        return items
    single = isinstance(data, Set) or (len(items) > 0 and depth_of(items) <= depth)
    return [data] if single else items


def items_at(data: Any, rows: Array) -> list[Any]:
    """Some of the user's items, as they were given."""
    if is_sparse(data):
        return items_of(data.tocsr()[rows])
    items = data if isinstance(data, list | tuple | np.ndarray | Bits) else items_of(data)
    return [items[row] for row in rows.tolist()]


def same_item(a: Any, b: Any) -> bool:
    if is_sparse(a):
        return bool((a != b).nnz == 0)
    if isinstance(a, Bits):
        return np.array_equal(a.packed, b.packed)
    if isinstance(a, np.ndarray) or isinstance(b, np.ndarray):
        return np.array_equal(a, b)
    if isinstance(a, list | tuple) and isinstance(b, list | tuple):
        return len(a) == len(b) and all(map(same_item, a, b))
    if isinstance(a, Mapping) and isinstance(b, Mapping):
        return a.keys() == b.keys() and all(same_item(a[key], b[key]) for key in a)
    return bool(a == b)
