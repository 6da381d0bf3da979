"""Building a saved index from more data than fits in memory, one segment at a time."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from nearspace._jit import Array, on_progress, report_progress
from nearspace.index.changes import segment_like
from nearspace.index.contents import Contents
from nearspace.index.manifest import drafting
from nearspace.index.pieces import (
    bytes_of,
    concatenated,
    read_piece,
    rows_among,
    rows_of,
)
from nearspace.limits import LEAST_MEMORY, MOST_ITEMS
from nearspace.metrics import Metric
from nearspace.points.captions import Captions
from nearspace.search.ids import spaced
from nearspace.search.method import Workload
from nearspace.search.planner import plan
from nearspace.search.segment import distinct
from nearspace.space import Space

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

    def contents(
        self, fit: Callable[[Any, Array], Metric], method: str, threads: int | None
    ) -> Contents:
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
        blank = Space(points.take(np.arange(0)), metric)
        first = read_piece(blank, self.rows.piece(0, min(limit, count)), 0)
        chosen = plan(Workload(first, first.usable(threads)), method)
        return Contents(blank, (), chosen, count, count, method, {}, self.memory, limit)

    def write(
        self,
        path: Path,
        contents: Contents,
        threads: int | None,
        texts_of: Callable[[Any], Any] | None = None,
    ) -> None:
        """Save the rows as these contents. If they have captions, `texts_of` gives a piece's."""
        threads, captions, runs = contents.blank.usable(threads), contents.captions, []
        with drafting(path) as draft:
            for start, piece in self._pieces(contents.segment_limit, "Indexing"):
                space = read_piece(contents.blank, piece, start)
                ids = np.arange(start, start + len(space), dtype=np.int32)
                space, id_map = distinct(space, ids)
                with on_progress(None):
                    draft.add(segment_like(contents, Workload(space, threads), id_map))
                if captions and texts_of:
                    runs.append(draft.stored(Captions().plus(start, texts_of(piece)).runs[0]))
                del piece, space, id_map
            draft.finish(
                replace(contents, captions=captions and replace(captions, runs=tuple(runs)))
            )
