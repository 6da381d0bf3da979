"""Room for one query, which is overwritten in place so that a search can stay set up."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from nearspace._jit import Array
from nearspace.points import Bits, Points
from nearspace.points.bits import BitRows
from nearspace.points.dense import find_shapes
from nearspace.points.strings import Strings

_LONGEST_TEXT = 256


class Slot(ABC):
    """Until the first `put`, `points` holds the largest item that fits."""

    points: Points
    numbers: Array = np.zeros((1, 0))  # what the search must still check to be finite

    def __init__(self, metric: Any, sites: Any) -> None:
        self.metric, self.sites = metric, sites

    @abstractmethod
    def accept(self, query: Any) -> Array | None:
        """What to `put` for this query, or None unless it is one item that surely fits."""

    def like(self, item: Array) -> Self:
        """A slot of its own, for items of this type."""
        slot = type(self)(self.metric, self.sites)
        slot.allocate(item)
        return slot

    @abstractmethod
    def allocate(self, item: Array) -> None: ...

    @abstractmethod
    def put(self, item: Array) -> bool:
        """False if the metric's own reader must judge the item."""

    def refreshes(self, kernel: Any) -> list[Callable[[], object]]:
        """The calls that make a distance kernel from `points` forget the last query."""
        return []


class RowSlot(Slot):
    def accept(self, query: Any) -> Array | None:
        columns = self.sites.values.shape[1]
        if type(query) in (list, tuple) and len(query) == columns:
            query = np.array(query) if all(isinstance(each, float) for each in query) else None
        fits = type(query) is np.ndarray and query.shape in ((columns,), (1, columns))
        return query if fits and query.dtype.char in "fdebB" else None

    def allocate(self, item: Array) -> None:
        row = np.arange(1, item.size + 1, dtype=np.promote_types(item.dtype, np.float32))[None]
        self.points = rows = self.metric.read(row, self.sites)
        self.numbers = rows.values

    def put(self, item: Array) -> bool:
        self.numbers[...] = item
        return True


class DirectionSlot(RowSlot):
    points: Any

    def allocate(self, item: Array) -> None:
        super().allocate(item)
        self.failures = find_shapes.bind(self.numbers, self.metric.centered, self.points.shapes)

    def put(self, item: Array) -> bool:
        return super().put(item) and not self.failures()


class TextSlot(Slot):
    points: Strings

    def accept(self, query: Any) -> Array | None:
        text = query[0] if type(query) is list and len(query) == 1 else query
        if not isinstance(text, str):
            return None
        codes: Array = self.metric.spelling.codes(text)
        return codes if len(codes) <= _LONGEST_TEXT else None

    def allocate(self, item: Array) -> None:
        self.points = Strings(np.zeros(_LONGEST_TEXT, np.uint32), np.array([0, _LONGEST_TEXT]))

    def put(self, item: Array) -> bool:
        self.points.codes[: len(item)], self.points.offsets[1] = item, len(item)
        return True

    def refreshes(self, kernel: Any) -> list[Callable[[], object]]:
        def forget() -> None:
            kernel.pattern.slots[:], kernel.pattern.masks[:], kernel.pattern.held[0] = 0, 0, -1

        return [forget] if hasattr(kernel, "pattern") else []


class BitSlot(Slot):
    points: BitRows

    def accept(self, query: Any) -> Array | None:
        length = self.sites.length
        if type(query) is np.ndarray and query.dtype == bool:
            return np.packbits(query) if query.shape in ((length,), (1, length)) else None
        fits = isinstance(query, Bits) and query.packed.shape == (1, -(-length // 8))
        return query.packed[0] if fits else None

    def allocate(self, item: Array) -> None:
        words = np.zeros((1, self.sites.words.shape[1]), np.uint64)
        self.points = BitRows(words, np.array([64 * words.size], np.int32), self.sites.length)
        self.bytes = words.view(np.uint8)[0]

    def put(self, item: Array) -> bool:
        self.bytes[: len(item)] = item
        self.points.sizes[0] = int.from_bytes(item.tobytes()).bit_count()
        return True
