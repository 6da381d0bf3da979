"""Sets and sequences of anything hashable."""

import itertools
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from nearspace._jit import Array, kernel
from nearspace.errors import InvalidRowsError, RowTypeError, convert_each
from nearspace.points.base import Points
from nearspace.points.kinds import items_of
from nearspace.points.ragged import (
    Ragged,
    Runs,
    numbered,
    offsets_for,
    offsets_of,
    row_keys,
    rows_at,
)
from nearspace.points.sparse import Sparse
from nearspace.points.strings import Strings, text_of
from nearspace.stored import stored

PLAIN = frozenset([int, str, bytes])  # elements that need no check or conversion


@stored("points.Vocabulary")
@dataclass(frozen=True, eq=False)
class Vocabulary:
    """Numbers the elements. Each batch of sets has its own, so a batch may bring new ones."""

    elements: tuple[Hashable, ...]

    def __len__(self) -> int:
        return len(self.elements)

    @cached_property
    def codes(self) -> dict[Hashable, int]:
        return dict(zip(self.elements, itertools.count()))


@stored("points.Tokens")
@dataclass(frozen=True, eq=False)
class Tokens(Ragged):
    """Sequences of anything hashable. The codes are positions in the vocabulary."""

    vocabulary: Vocabulary

    def coded_by(self, vocabulary: Vocabulary) -> Self:
        """The same items in other codes. Every element unknown there gets one past its last."""
        if vocabulary is self.vocabulary:
            return self
        elements, known, unknown = self.vocabulary.elements, vocabulary.codes, len(vocabulary)
        used, places = numbered(self.codes, len(elements))
        codes = np.array([known.get(elements[c], unknown) for c in used.keys.tolist()])
        return type(self)(codes.astype(self.codes.dtype)[places], self.offsets, vocabulary)

    def coded_like(self, sites: Self) -> Self:
        return self.coded_by(sites.vocabulary)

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
        codes = (used.cumsum() - 1).astype(self.codes.dtype)
        return type(self)(codes[self.codes], self.offsets, vocabulary)


@stored("points.Sets")
@dataclass(frozen=True, eq=False)
class Sets(Tokens):
    """A row's codes are distinct, and int32."""

    @property
    def width(self) -> int:
        return len(self.vocabulary)

    def compact_as(self, sites: Self) -> Runs:
        """As for sparse rows, whose columns the elements are."""
        return self.coded_like(sites).runs

    def keys(self) -> Array:
        return row_keys(self.runs, ordered=False)

    def differs(self, other: Self) -> Array:
        return np.asarray(self.ascending() != other.coded_like(self).ascending())

    def ascending(self) -> Array:
        """The codes as int64, with each row's in order."""
        return np.asarray(np.sort(self.owners << 32 | self.codes) & (2**32 - 1))


def read_sets(data: Any, like: Points | None = None) -> Sets:
    """Read sets, or lists and tuples whose order and repeats are ignored.

    Set i is `codes[offsets[i]:offsets[i + 1]]`. Each batch numbers its elements in its own way, so
    call `queries.coded_like(sites)` before you compare codes.
    """
    items = items_of(data, None if like is None else 1)
    items = items if set(map(type, items)) == {set} else convert_each(_as_set, items)
    return coded(itertools.chain.from_iterable(items), offsets_for(items))


def _as_set(item: Any, row: int) -> Collection[Hashable]:
    if isinstance(item, str | bytes | Mapping) or not isinstance(item, Collection):
        raise RowTypeError(row, f"is {item!r:.40}, not a set")
    try:
        return item if isinstance(item, Set) else set(item)
    except TypeError as error:
        raise RowTypeError(row, f"cannot be a set: {error}") from None


def coded(members: Iterable[Hashable], offsets: Array) -> Sets:
    """The sets whose members, end to end, are these."""
    numbers: dict[Any, int] = defaultdict(itertools.count().__next__)
    codes = np.fromiter(map(numbers.__getitem__, members), np.int32, offsets[-1])
    elements = tuple(numbers)
    if not set(map(type, elements)) <= PLAIN:
        elements = tuple(e.item() if isinstance(e, np.number) else e for e in elements)
        if blanks := [code for code, e in enumerate(elements) if _is_nan(e)]:
            rows = rows_at(offsets, np.flatnonzero(np.isin(codes, blanks)))
            raise InvalidRowsError(rows, "holds NaN, which equals nothing: drop it or fill it")
    return Sets(codes, offsets, Vocabulary(elements))


def _is_nan(element: Hashable) -> bool:
    return isinstance(element, float | np.floating) and bool(element != element)


def sets_of_columns(rows: Sparse) -> Sets:
    """The sets whose elements are the columns that these rows use."""
    used, codes = numbered(rows.codes, rows.columns)
    return Sets(codes, rows.offsets, Vocabulary(tuple(used.keys.tolist())))


def sets_of_grams(texts: Strings, q: int, pad: bool) -> Sets:
    """Each text's substrings of length q. A text too short for one stands for itself."""
    strings = _padded(texts, (q - 1) * pad, q)
    count = max(len(strings.codes) - q + 1, 0)  # of substrings, some of which span two texts
    grams, limit = np.zeros(count, np.int64), 1
    for place in range(q):
        if limit * strings.code_limit >= 2**63:
            known, numbers = numbered(grams, limit)
            grams, limit = numbers.astype(np.int64), len(known.keys)
        grams *= strings.code_limit
        grams += strings.codes[place : place + count]
        limit *= strings.code_limit
    known, numbers = numbered(grams, limit)
    codes, offsets = np.empty(count, np.int32), np.zeros(len(texts) + 1, np.int64)
    lasts = np.full(len(known.keys), -1)
    _list_grams(Runs(numbers, strings.offsets), q, lasts, Runs(codes, offsets))
    used, joined = lasts >= 0, text_of(strings.codes)
    elements = tuple(joined[start : start + q] for start in lasts[used].tolist())
    codes = (used.cumsum(dtype=np.int32) - 1)[codes[: offsets[-1]]]
    return Sets(codes, offsets, Vocabulary(elements))


def _padded(texts: Strings, edge: int, least: int) -> Strings:
    """Each text that is not empty between blanks, with more after it to make up the least size."""
    sizes = texts.sizes
    offsets = offsets_of(np.maximum(sizes + 2 * edge, least) * (sizes > 0))
    codes, shifts = np.zeros(offsets[-1], np.uint32), offsets + edge - texts.offsets
    codes[np.repeat(shifts[:-1], sizes) + np.arange(len(texts.codes))] = texts.codes
    return Strings(codes, offsets)


@kernel
def _list_grams(grams: Runs, q: int, lasts: Array, distinct: Runs) -> None:
    """List each text's grams once, and note in `lasts` where each gram was last seen."""
    count = 0
    for row in range(len(grams.offsets) - 1):
        for position in range(grams.start(row), grams.start(row + 1) - q + 1):
            gram = grams.at(position)
            distinct.codes[count] = gram
            count += int(lasts[gram] < grams.start(row))
            lasts[gram] = position
        distinct.offsets[row + 1] = count
