"""An index larger than memory. A call passes over its file once, one segment at a time."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from nearspace._jit import Array
from nearspace.index import changes
from nearspace.index.container import Reader
from nearspace.index.contents import Contents
from nearspace.index.index import Index, Part
from nearspace.index.manifest import needed_again
from nearspace.index.parted import Parted
from nearspace.index.questions import Block, Question, Total
from nearspace.search.results import Pairs
from nearspace.search.segment import Segment
from nearspace.space import Space
from nearspace.stored import restore


class PagedIndex(Parted, Index):
    """What `load` returns under a memory budget. It answers exactly as any `Index` does.

    Queries and their results, and changes that are not saved yet, are held on top of the budget.
    """

    _file: Reader
    _opened_with: Contents

    @classmethod
    def _over(cls, file: Reader, contents: Contents, threads: int | None) -> Self:
        index = cls._of(contents, threads)
        index._file, index._opened_with = file, contents
        return index

    def __reduce__(self) -> Any:
        """It travels as the name of its file."""
        if self._contents is not self._opened_with:
            raise TypeError("to pickle a changed index that is on disk, save it and load it again")
        fields = {
            "path": self._file.place,
            "stamp": self._file.stamp,
            "metric": needed_again(self.metric),
            "memory": self._contents.memory,
            "threads": self.threads,
        }
        return restore, ("index._reopened", 1, fields)

    def pairs(self, radius: float) -> Pairs:
        return Pairs.of(self._later_within(radius))

    def _parts(self) -> "Pages":
        return Pages(self._contents, self)

    def _each(self, parts: Iterable[Part]) -> Iterator[Part]:
        for part in parts:
            yield part
            self._file.release()

    def _segments_to_save(self) -> Iterator[Segment]:
        contents, threads = self._contents, self._contents.blank.usable(self.threads)
        for segment in self._each(contents.segments):
            yield changes.completed(contents, changes.purged(contents, segment, threads), threads)


@dataclass(frozen=True)
class Pages:
    """The segments of an index on disk, each asked in turn."""

    contents: Contents
    owner: PagedIndex

    @property
    def blank(self) -> Space:
        return self.contents.blank

    @property
    def size(self) -> int:
        return self.contents.size

    @property
    def next_id(self) -> int:
        return self.contents.next_id

    def items(self) -> Iterator[tuple[Space, Array]]:
        for segment in self.owner._each(self.contents.segments):
            yield changes.in_order([segment.items()])

    def answer(self, question: Question, block: Block) -> Any:
        answer = question.merged(len(block.rows), [])
        for part in self._indexes():
            found = question.ask(part, question.narrowed(block, answer))
            answer = question.merged(len(block.rows), [(block.rows, answer), (block.rows, found)])
        return answer

    def answer_own(self, question: Question, radii: Array) -> Any:
        parts, every, start = [], [np.zeros(0, np.int64)], 0
        for space, ids in self.items():
            block = Block.of(space, radii[start : start + len(ids)])
            parts.append(
                (start + block.rows, question.own(block, ids, self.answer(question, block)))
            )
            every.append(ids)
            start += len(ids)
        return question.joined(np.concatenate(every), parts)

    def pair_counts(self, question: Total) -> Array:
        total, contents = question.merged(0, []), self.contents
        for number, part in enumerate(self._indexes()):
            total += part.pair_counts(question.steps)
            later = Pages(replace(contents, segments=contents.segments[number + 1 :]), self.owner)
            total += later.answer(
                question, Block.of(part._contents.segments[0].items()[0], math.inf)
            )
        return total

    def _indexes(self) -> Iterator[Index]:
        contents, threads = self.contents, self.owner.threads
        for segment in self.owner._each(contents.segments):
            segment = Segment(replace(segment.method), segment.labels)  # its caches go when it does
            segment = changes.completed(contents, segment, self.blank.usable(threads))
            yield Index._of(replace(contents, segments=(segment,)), threads)
