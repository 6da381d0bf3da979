"""Room for a query or a few, which is overwritten in place so that a search can stay set up."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from nearspace._jit import Array
from nearspace.metrics.base import Ruler
from nearspace.metrics.bit_parallel import AlignmentRuler
from nearspace.metrics.minkowski import Minkowski
from nearspace.metrics.sets import OnBits
from nearspace.metrics.strings import StringEdits
from nearspace.points import Bits, Dense, Points
from nearspace.points.bits import BitRows
from nearspace.points.strings import Strings
from nearspace.space import Space

_LONGEST_TEXT = 256


class Slot(ABC):
    """Until the first `put`, `points` holds the largest item that fits."""

    points: Points
    numbers: Array = np.zeros((1, 0))  # what the search must still check to be finite

    @abstractmethod
    def __init__(self, blank: Space, like: Array) -> None: ...

    @staticmethod
    def count(item: Array) -> int:
        """The queries in what `accept` returned."""
        return 1

    @staticmethod
    @abstractmethod
    def accept(blank: Any, query: Any) -> Array | None:
        """What to `put` for this query, or None unless it surely fits."""

    @abstractmethod
    def put(self, item: Array, rulers: Sequence[Ruler]) -> None: ...


class _Rows(Slot):
    def __init__(self, blank: Any, like: Array) -> None:
        self.points = rows = blank.read(np.zeros_like(like))
        self.numbers = rows.values

    @staticmethod
    def count(item: Array) -> int:
        return len(item) if item.ndim == 2 else 1

    @staticmethod
    def accept(blank: Any, query: Any) -> Array | None:
        columns = blank.points.values.shape[1]
        if type(query) in (list, tuple) and len(query) == columns:
            query = np.array(query) if all(isinstance(each, float) for each in query) else None
        fits = type(query) is np.ndarray and 0 < query.ndim < 3 and query.shape[-1] == columns
        return query if fits and query.dtype.char in "fd" else None

    def put(self, item: Array, rulers: Sequence[Ruler]) -> None:
        self.numbers[...] = item


class _Text(Slot):
    points: Strings

    def __init__(self, blank: Space, like: Array) -> None:
        self.points = Strings(np.zeros(_LONGEST_TEXT, np.uint32), np.array([0, _LONGEST_TEXT]))

    @staticmethod
    def accept(blank: Any, query: Any) -> Array | None:
        text = query[0] if type(query) is list and len(query) == 1 else query
        if not isinstance(text, str):
            return None
        codes: Array = blank.metric.spelling.codes(text)
        return codes if len(codes) <= _LONGEST_TEXT else None

    def put(self, item: Array, rulers: Sequence[Ruler]) -> None:
        self.points.codes[: len(item)], self.points.offsets[1] = item, len(item)
        for ruler in rulers:
            if isinstance(ruler, AlignmentRuler):  # it has prepared the text before this one
                ruler.pattern.slots[:], ruler.pattern.held[0] = 0, -1


class _Packed(Slot):
    points: BitRows

    def __init__(self, blank: Any, like: Array) -> None:
        words = np.zeros((1, blank.points.words.shape[1]), np.uint64)
        self.points = BitRows(words, np.array([64 * words.size], np.int32), blank.points.length)
        self.bytes = words.view(np.uint8)[0]

    @staticmethod
    def accept(blank: Any, query: Any) -> Array | None:
        length = blank.points.length
        if type(query) is np.ndarray and query.dtype == bool:
            return np.packbits(query) if query.shape in ((length,), (1, length)) else None
        fits = isinstance(query, Bits) and query.packed.shape == (1, -(-length // 8))
        return query.packed[0] if fits else None

    def put(self, item: Array, rulers: Sequence[Ruler]) -> None:
        self.bytes[: len(item)] = item
        self.points.sizes[0] = int.from_bytes(item.tobytes()).bit_count()


def slot_for(blank: Space) -> type[Slot] | None:
    """The kind of slot for a metric that takes a query nearly as it is."""
    metric = blank.metric
    if isinstance(metric, Minkowski):
        return _Rows if metric.box is None and type(blank.points) is Dense else None
    return _Text if isinstance(metric, StringEdits) else _Packed if type(metric) is OnBits else None
