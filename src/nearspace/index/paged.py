"""An index larger than memory. A call passes over its file once, one segment at a time."""

import functools
import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from nearspace._jit import Array
from nearspace.index import changes
from nearspace.index.arguments import checked_epsilon, checked_k, checked_radii, radius_for_each
from nearspace.index.container import Reader
from nearspace.index.contents import Contents
from nearspace.index.custom import needed_again
from nearspace.index.index import Index, Part
from nearspace.index.questions import Block, Count, Nearest, Question, Total, Within
from nearspace.search.results import Matches, Neighbors, Pairs
from nearspace.search.segment import Segment
from nearspace.space import Space


class PagedIndex(Index):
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
        metric, memory = needed_again(self.metric), self._contents.memory
        return _reopened, (self._file.place, self._file.stamp, metric, memory, self.threads)

    def knn(
        self,
        queries: Any = None,
        *,
        k: int = 10,
        radius: ArrayLike | None = None,
        epsilon: float = 0.0,
    ) -> Neighbors:
        contents, own = self._contents, queries is None
        k = checked_k(k, contents.size - own if radius is None else math.inf, own)
        question = Nearest(contents.next_id, k, checked_epsilon(epsilon), own)
        found: Neighbors = self._answer(contents, question, queries, radius, math.inf)
        return found

    def within(self, queries: Any = None, radius: ArrayLike | None = None) -> Matches:
        contents = self._contents
        found: Matches = self._answer(contents, Within(contents.next_id), queries, radius)
        return found

    def count(self, queries: Any = None, radius: ArrayLike | None = None) -> Array:
        return np.asarray(self._answer(self._contents, Count(0), queries, radius))

    def count_curves(self, queries: Any = None, radii: ArrayLike | None = None) -> Array:
        question = Count(0, tuple(checked_radii(radii).ravel()))
        return np.asarray(self._answer(self._contents, question, queries, math.inf))

    def pairs(self, radius: float) -> Pairs:
        contents = self._contents
        question = Within(contents.next_id, later_only=True)
        return Pairs.of(self._answer(contents, question, None, float(radius)))

    def pair_counts(self, radii: ArrayLike) -> Array:
        contents, question = self._contents, Total(0, tuple(checked_radii(radii).ravel()))
        total = question.merged(0, [])
        for number, part in enumerate(self._parts(contents)):
            total += part.pair_counts(question.steps)
            later = replace(contents, segments=contents.segments[number + 1 :])
            block = Block.of(part._contents.segments[0].items()[0], math.inf)
            total += self._pass(later, question, block)
        return total

    def _answer(
        self,
        contents: Contents,
        question: Question,
        queries: Any,
        radius: ArrayLike | None,
        default: float | None = None,
    ) -> Any:
        radius = default if radius is None else radius
        if queries is not None:
            space = Space(contents.blank.read(queries), contents.blank.metric)
            return self._pass(
                contents, question, Block.of(space, radius_for_each(radius, len(space)))
            )
        radii, answers, every = radius_for_each(radius, contents.size), [], [np.zeros(0, np.int64)]
        for space, ids in self._items(contents):
            block, radii = Block.of(space, radii[: len(ids)]), radii[len(ids) :]
            answers.append(question.own(block, ids, self._pass(contents, question, block)))
            every.append(ids)
        return question.joined(answers, np.concatenate(every))

    def _pass(self, contents: Contents, question: Question, block: Block) -> Any:
        merged = functools.partial(question.merged, len(block.rows))
        answer = merged([])
        for part in self._parts(contents):
            found = question.ask(part, question.narrowed(block, answer))
            answer = merged([(block.rows, answer), (block.rows, found)])
        return answer

    def _parts(self, contents: Contents) -> Iterator[Index]:
        for segment in self._each(contents.segments):
            segment = Segment(replace(segment.method), segment.labels)  # its caches go when it does
            segment = changes.completed(contents, segment, contents.blank.usable(self.threads))
            yield Index._of(replace(contents, segments=(segment,)), self.threads)

    def _items(self, contents: Contents) -> Iterator[tuple[Space, Array]]:
        for segment in self._each(contents.segments):
            yield changes.in_order([segment.items()])

    def _each(self, parts: Iterable[Part]) -> Iterator[Part]:
        for part in parts:
            yield part
            self._file.release()

    def _segments_to_save(self) -> Iterator[Segment]:
        contents, threads = self._contents, self._contents.blank.usable(self.threads)
        for segment in self._each(contents.segments):
            yield changes.completed(contents, changes.purged(contents, segment, threads), threads)


def _reopened(path: Path, stamp: bytes, metric: Any, memory: int, threads: int | None) -> Index:
    from nearspace.index.storage import load

    index = load(path, metric, memory=memory, threads=threads)
    if stamp not in index._stamps.values():
        raise ValueError(f"{path} has changed since this index was pickled: load it instead")
    return index
