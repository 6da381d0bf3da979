"""Sets of anything hashable."""

import itertools
from collections.abc import Collection, Hashable, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from nearspace._jit import Array
from nearspace.points.kinds import items_of
from nearspace.points.ragged import Ragged, offsets_for, row_at
from nearspace.points.strings import as_strings


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """Numbers the elements. Each batch of sets has its own, so a batch may bring new ones."""

    elements: tuple[Hashable, ...]

    def __len__(self) -> int:
        return len(self.elements)

    @cached_property
    def codes(self) -> dict[Hashable, int]:
        return dict(zip(self.elements, itertools.count()))


@dataclass(frozen=True, eq=False)
class Sets(Ragged):
    """A row's codes are distinct int32 positions in the vocabulary."""

    vocabulary: Vocabulary

    def coded_by(self, vocabulary: Vocabulary) -> Self:
        """The same sets in other codes. Every element unknown there gets one past its last."""
        if vocabulary is self.vocabulary:
            return self
        elements, known, unknown = self.vocabulary.elements, vocabulary.codes, len(vocabulary)
        used, places = np.unique(self.codes, return_inverse=True)
        codes = np.array([known.get(elements[code], unknown) for code in used.tolist()], np.int32)
        return type(self)(codes[places], self.offsets, vocabulary)

    def join(self, others: Sequence[Self]) -> Self:
        vocabulary = self.vocabulary
        if foreign := [part.vocabulary for part in others if part.vocabulary is not vocabulary]:
            elements = itertools.chain(vocabulary.elements, *(part.elements for part in foreign))
            vocabulary = Vocabulary(tuple(dict.fromkeys(elements)))
        extended = replace(self, vocabulary=vocabulary)
        return Ragged.join(extended, [part.coded_by(vocabulary) for part in others])

    def trimmed(self) -> Self:
        used = np.bincount(self.codes, minlength=len(self.vocabulary)) > 0
        if used.all():
            return self
        vocabulary = Vocabulary(tuple(itertools.compress(self.vocabulary.elements, used)))
        return type(self)((used.cumsum(dtype=np.int32) - 1)[self.codes], self.offsets, vocabulary)

    def contents(self) -> Array:
        """Each row in ascending order, since the order of a set means nothing."""
        return np.asarray(np.sort(self.owners << 32 | self.codes) & (2**32 - 1), np.uint64)

    def differs(self, other: Self) -> Array:
        return np.asarray(self.contents() != other.coded_by(self.vocabulary).contents())


def read_sets(data: Any, lone: bool) -> Sets:
    """From sets, or from lists and tuples, whose order and repeats are ignored."""
    items = items_of(data, 1 if lone else None)
    return as_sets(
        [item if type(item) is set else _as_set(item, n) for n, item in enumerate(items)]
    )


def _as_set(item: Any, row: int) -> Collection[Hashable]:
    if isinstance(item, str | bytes | Mapping) or not isinstance(item, Collection):
        raise TypeError(f"row {row} is {item!r:.40}, not a set")
    try:
        return item if isinstance(item, Set) else set(item)
    except TypeError as error:
        raise TypeError(f"row {row} cannot be a set: {error}") from None


def as_sets(items: Sequence[Collection[Hashable]]) -> Sets:
    """The items hold no element twice."""
    members, offsets = list(itertools.chain.from_iterable(items)), offsets_for(items)
    elements = dict.fromkeys(members)
    vocabulary = Vocabulary(tuple(e.item() if isinstance(e, np.number) else e for e in elements))
    for element in elements:
        if isinstance(element, float | np.floating) and element != element:
            row = row_at(offsets, members.index(element))
            raise ValueError(f"row {row} holds NaN, which equals nothing: drop it or fill it")
    numbers = dict(zip(elements, itertools.count()))
    codes = np.fromiter(map(numbers.__getitem__, members), np.int32, len(members))
    return Sets(codes, offsets, vocabulary)


def sets_of_columns(rows: Ragged) -> Sets:
    """The sets whose elements are the codes of these rows."""
    columns, codes = np.unique(rows.codes, return_inverse=True)
    return Sets(codes.astype(np.int32), rows.offsets, Vocabulary(tuple(columns.tolist())))


def sets_of_grams(texts: list[str], q: int, pad: bool) -> Sets:
    """Each text's substrings of length q. A text too short for one stands for itself."""
    edge = "\0" * (q - 1) * pad
    texts = [(edge + text + edge).ljust(q, "\0") if text else "" for text in texts]
    strings, joined = as_strings(texts), "".join(texts)
    owners = strings.owners
    starts = np.flatnonzero(np.arange(len(owners)) + q <= strings.offsets[1:][owners])
    grams = np.zeros(len(starts), np.int64)
    for place in range(q):
        if grams.max(initial=0) >= 2**63 // strings.code_limit - 1:
            grams = np.unique(grams, return_inverse=True)[1]
        grams = grams * strings.code_limit + strings.codes[starts + place]
    _, firsts, codes = np.unique(grams, return_index=True, return_inverse=True)
    elements = tuple(joined[start : start + q] for start in starts[firsts].tolist())
    pairs = np.sort(owners[starts] << 32 | codes)
    pairs = pairs[np.diff(pairs, prepend=-1) > 0]
    offsets = np.searchsorted(pairs, np.arange(len(texts) + 1) << 32)
    return Sets((pairs & (2**32 - 1)).astype(np.int32), offsets, Vocabulary(elements))
