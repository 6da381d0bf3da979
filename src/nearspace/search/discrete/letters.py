"""Search among strings, by the characters that they have in common, in any order.

A string's features are its first "e", its second "e", and so on. An edit changes at most one
feature on each side, so the features that two strings do not share bound their distance.
"""

import itertools
import math
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from nearspace._jit import Array, kernel, record, run_chunks
from nearspace._jit.vectors import Vector, load, popcount, store, sum_lanes
from nearspace.metrics.bulk.alignment import Aligner, Planes, new_aligner, planes_of
from nearspace.metrics.bulk.counters import BLOCK, LANES, Counts
from nearspace.metrics.overlap import Difference
from nearspace.metrics.strings import StringEdits
from nearspace.points.ragged import Ragged, Runs, offsets_of
from nearspace.search.discrete.bitmap import (
    Bitmap,
    Terms,
    empty_bitmap,
    empty_terms,
    new_walk,
    walk_outward,
)
from nearspace.search.method import Method
from nearspace.search.seeker import Seeker
from nearspace.space import Space

_GROUPS = 256  # rarer characters share a group, which can only lower the bound
_MOST_FEATURES = 4096
_SAMPLED_CHARACTERS = 100_000
_PASSES = (-1.0, 1.0, 2.0, 3.0, math.inf)  # the likeliest sites go first, and shrink the horizon


@record
class Unshared(NamedTuple):
    """The longer string's features that the other lacks."""

    unused: int = 0

    def needed(self, a: float, b: float, span: float) -> float:
        return max(a, b) - span


@record
class Alignments(NamedTuple):
    """Where a block has many candidates, aligning all of its strings at once is quicker."""

    aligner: Aligner
    bitmap: Bitmap

    def refine(self, counts: Counts, query: int, block: int, sites: Vector, span: float) -> Any:
        aligner, largest = self.aligner, self.bitmap.largest[block]
        size = aligner.queries.size(query)
        low, high = aligner.band(size, self.bitmap.smallest[block], largest, span)
        together = 1.5 * size * min(high - low + 1, largest) + 3 * largest * (min(size, 24) + 2)
        singly = sum_lanes(popcount(sites)) * (20 + 3 * largest * (size // 64 + 1))
        if singly < together or largest > aligner.width(block):
            return 0, 0
        return aligner.tally(counts, query, block, (low, high)), size + largest


class Alphabet(NamedTuple):
    groups: Array  # of each code point; -1 for those that no site has, as for the last
    firsts: Array  # the features of group g are those from `firsts[g]` up to `firsts[g + 1]`

    def terms(self, strings: Ragged) -> Terms:
        terms = empty_terms(strings.sizes, int(self.firsts[-1]))
        _list_features(self, strings.runs, self.firsts.copy(), terms)
        return terms


def _learn_alphabet(strings: Ragged) -> Alphabet:
    """Keep the features that most sites have, in no more room than the text itself takes."""
    frequency = np.bincount(strings.codes, minlength=strings.code_limit + 1)
    ranks = np.argsort(np.argsort(-frequency, kind="stable"))
    groups = np.where(frequency > 0, ranks % _GROUPS, -1).astype(np.int16)
    sample = strings.take(np.arange(0, len(strings), len(strings.codes) // _SAMPLED_CHARACTERS + 1))
    held, repeats = np.unique(sample.owners * _GROUPS + groups[sample.codes], return_counts=True)
    support = np.zeros((_GROUPS, min(repeats.max(initial=1), _MOST_FEATURES)), np.int64)
    np.add.at(support, (held % _GROUPS, repeats.clip(max=support.shape[1]) - 1), 1)
    support = support[:, ::-1].cumsum(axis=1)[:, ::-1]
    support[: groups.max() + 1, 0] = len(strings)
    room = int(np.clip(32 * strings.mean_size, _GROUPS, _MOST_FEATURES))
    kept = np.argsort(-support.ravel(), kind="stable")[: min(room, np.count_nonzero(support))]
    return Alphabet(groups, offsets_of(np.bincount(kept // support.shape[1], minlength=_GROUPS)))


@kernel
def _list_features(alphabet: Alphabet, strings: Runs, following: Array, terms: Terms) -> None:
    beyond = len(alphabet.groups) - 1
    for row in range(len(terms.counts)):
        for position in range(strings.start(row), strings.start(row + 1)):
            group = load(alphabet.groups, min(strings.at(position), beyond), 0.0)
            if group >= 0 and following[group] == alphabet.firsts[group + 1]:
                terms.unchecked[row] += 1
            elif group >= 0:
                terms.lines[row, terms.counts[row]] = following[group] * LANES
                terms.counts[row] += 1
                following[group] += 1
        for position in range(strings.start(row), strings.start(row + 1)):
            group = max(load(alphabet.groups, min(strings.at(position), beyond), 0.0), 0)
            following[group] = alphabet.firsts[group]


@kernel
def _set_features(terms: Terms, lines: Array) -> None:
    for site in range(len(terms.counts)):
        word = site // BLOCK * lines.shape[1] * LANES + site % BLOCK // 64
        for term in range(terms.counts[site]):
            cell = word + terms.lines[site, term]
            store(lines, cell, load(lines, cell, 0.0) | np.int64(1) << (site & 63))


@dataclass(frozen=True, eq=False)
class LetterCounts(Method):
    """It needs no triangle inequality, so it serves optimal string alignment too."""

    alphabet: Alphabet
    bitmap: Bitmap
    planes: Planes

    name: ClassVar[str] = "letters"
    batch: ClassVar[tuple[int, int]] = (4, 1024)

    @classmethod
    def objection(cls, space: Space) -> str | None:
        return (
            None if isinstance(space.metric.base, StringEdits) else "it is no edit distance on text"
        )

    @classmethod
    def claim(cls, space: Space) -> str | None:
        return f"lengths and shared characters bound the distance to {BLOCK} strings at a time"

    @classmethod
    def build(cls, space: Space, threads: int, **options: Any) -> tuple[Self, Array]:
        order = np.argsort(space.points.sizes, kind="stable")  # type: ignore[attr-defined]
        space = space.take(order)
        strings: Any = space.points
        alphabet = _learn_alphabet(strings)
        bitmap = empty_bitmap(strings.sizes, int(alphabet.firsts[-1]))

        def fill(start: int, stop: int) -> None:
            part = strings.take(np.arange(start * BLOCK, min(stop * BLOCK, len(strings))))
            _set_features(alphabet.terms(part), bitmap.lines[start:stop])

        run_chunks(fill, len(bitmap.lines), threads, largest=16)
        return cls(space, alphabet, bitmap, planes_of(strings), **options), order

    def homes(self, queries: Any) -> Array:
        return self.bitmap.homes(queries.sizes) * BLOCK

    def search(self, seeker: Seeker, queries: Any) -> None:
        base: Any = self.space.metric.base
        formula = Difference() if base.form == "indel" else Unshared()
        refiner = Alignments(new_aligner(base.form, self.planes, queries), self.bitmap)
        walk = new_walk(self.bitmap, self.alphabet.terms(queries), formula, refiner)
        homes = self.bitmap.homes(walk.terms.sizes)
        for floor, ceiling in itertools.pairwise(
            _PASSES if seeker.collector.shrinks() else (-1.0, math.inf)
        ):
            walk_outward(seeker, walk._replace(floor=floor, ceiling=ceiling), homes, 1)
