"""What lives on a worker, and what it does there. Nothing here knows of Dask."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from nearspace._jit import Array
from nearspace.dask.cells import Cells
from nearspace.index import Index
from nearspace.index.changes import Part as Items
from nearspace.index.changes import in_order
from nearspace.index.pieces import bytes_of, joined
from nearspace.index.questions import Block, Part, Question
from nearspace.limits import MOST_ITEMS
from nearspace.search.labels import members_of


class Leaving(NamedTuple):
    """Queries that their home cannot settle. Number `positions[i]` must visit `shards[i]`."""

    block: Block
    positions: Array | None = None  # None if all visit every other shard
    shards: Array | None = None

    @classmethod
    def of(cls, block: Block, cells: Cells | None, homes: Array | None = None) -> "Leaving":
        """`homes` are the cells of the queries, if those are known."""
        if cells is None:
            return cls(block)
        homes = cells.locate(block.queries)[0] if homes is None else homes
        rows, shards = cells.reached(block, homes)
        rows, positions = np.unique(rows, return_inverse=True)
        return cls(block.take(rows), positions, shards)

    @classmethod
    def together(cls, groups: Sequence[Any]) -> "Leaving":
        if len(groups) == 1:
            return cls(*groups[0])
        blocks, positions, shards = zip(*groups, strict=True)
        queries, radii, rows = zip(*blocks, strict=True)
        starts = np.cumsum([0, *map(len, rows[:-1])])
        block = Block(joined(queries), np.concatenate(radii), np.concatenate(rows))
        return cls(
            block, np.concatenate(list(map(np.add, positions, starts))), np.concatenate(shards)
        )

    def bound_for(self, shard: int) -> Block:
        if self.positions is None:
            return self.block
        return self.block.take(self.positions[self.shards == shard])


@dataclass(frozen=True, eq=False)
class Shard:
    number: int
    index: Index
    ids: Array  # the id in the whole of each id here, and then -1. They ascend, so ties agree.

    @classmethod
    def of(cls, number: int, method: str, threads: int | None, parts: Sequence[Items]) -> "Shard":
        """From parts that are in order of id."""
        space = joined([space for space, _ in parts])
        ids = np.concatenate([*(ids for _, ids in parts), [-1]])
        narrow = np.int32 if ids.max() < 2**31 else np.int64  # answers are smaller to send
        return cls(number, Index(space, method=method, threads=threads), ids.astype(narrow))

    def __sizeof__(self) -> int:
        """Dask moves the smaller of a task's inputs to the larger."""
        return bytes_of(self.index._contents.segments) + self.ids.nbytes

    def items(self, start: int = 0, stop: int = MOST_ITEMS) -> Items:
        """In order of id: all of them, or those from `start` to `stop` in that order."""
        contents = self.index._contents
        if not contents.segments:
            return contents.blank, np.zeros(0, np.int64)
        [segment] = contents.segments
        sites, ids = members_of(segment.labels)
        wanted = (start <= ids) & (ids < stop)
        space, ids = in_order([(segment.method.space.take(sites[wanted]), ids[wanted])])
        return space, self.ids[ids].astype(np.int64)

    def ask(self, question: Question, block: Block) -> Part:
        answer = question.ask(self.index, block)
        if not isinstance(answer, np.ndarray):
            answer = replace(answer, indices=self.ids.take(answer.indices))
        return block.rows, answer

    def at_home(
        self, question: Question, block: Block, cells: Cells | None, homes: Array | None = None
    ) -> tuple[Part, Leaving]:
        """The answer from here, and the queries that other shards may add to."""
        part = self.ask(question, block)
        return part, Leaving.of(question.narrowed(block, part[1]), cells, homes)

    def receive(self, question: Question, leaving: Leaving) -> Part | None:
        block = leaving.bound_for(self.number)
        return self.ask(question, block) if len(block.rows) else None


def merged(question: Question, size: int, parts: Sequence[Part | None]) -> Any:
    return question.merged(size, [part for part in parts if part is not None])
