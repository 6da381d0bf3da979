"""Search among strings, by the characters that they have in common, in any order.

A string's features are its first "e", its second "e", and so on. An edit changes at most one
feature on each side, so the features that two strings do not share bound their distance.
"""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from nearspace._jit import Array, kernel, record, run_chunks
from nearspace._jit.vectors import Vector, at, bits, load, popcount, store, sum_lanes
from nearspace.metrics.base import SLACK
from nearspace.metrics.bit_parallel import AlignmentKernel, MismatchKernel, pair_cost
from nearspace.metrics.bulk.alignment import WIDEST, Aligner, Planes, new_aligner, planes_of
from nearspace.metrics.bulk.counters import BLOCK, LANES, Counts
from nearspace.metrics.strings import EditCount
from nearspace.points.ragged import Ragged, Runs, offsets_of
from nearspace.search.context import SearchContext
from nearspace.search.discrete.bitmap import (
    Bitmap,
    BitmapMethod,
    Terms,
    by_size,
    empty_bitmap,
    empty_terms,
    walk_outward,
)
from nearspace.search.discrete.partitions import Partitions, plain_edits
from nearspace.search.discrete.signatures import MOST_EDITS
from nearspace.search.method import Method, Step, Workload
from nearspace.space import Space
from nearspace.stored import stored

_GROUPS = 256  # rarer characters share a group, which can only lower the bound
_MOST_FEATURES = 4096
_WORD = 64
_SAMPLED_CHARACTERS = 100_000
_WORTH_PARTITIONS = 2048  # queries, which cost as much here as building them does; and sites
_FEWEST_TOGETHER = 8  # queries. Fewer gain more from the passes below
_CEILINGS = np.array([1, 2, 3, np.inf])  # the likeliest sites go first, and shrink the radius


@record
class SharedLetters(NamedTuple):
    aligner: Aligner
    bitmap: Bitmap
    substitutes: bool  # whether one edit can mend a feature on both sides
    recent: Array  # the last block, and the nanoseconds that its sites have taken one by one

    def needed(self, a: float, b: float, radius: float) -> float:
        return max(a, b) - radius if self.substitutes else 0.5 * (a + b - radius)

    def least(self, common: int, a: int, b: int) -> float:
        return float(max(a, b) - common if self.substitutes else a + b - 2 * common)

    def exact(self) -> bool:
        return False

    def below(self, distance: float) -> float:
        return float(np.ceil(distance) - 1)

    def group_end(self, sizes: Array, first: int) -> int:
        """Queries of one size go together, if they are enough to share the work on a block."""
        last = first + 1
        while last < len(sizes) and sizes[last] == sizes[first]:
            last += 1
        return last if last - first >= _FEWEST_TOGETHER else first + 1

    def refine(self, counts: Counts, query: int, block: int, sites: Vector, radius: float) -> Any:
        """Where a block has many candidates, aligning all of its strings at once is quicker.

        Marking where a block has each character serves a whole group of queries, so it is done
        once their candidates there have cost as much.
        """
        aligner = self.aligner
        smallest, largest = self.bitmap.smallest[block], self.bitmap.largest[block]
        size, spent = aligner.queries.size(query), self.recent[1] * (self.recent[0] == block)
        low, high = aligner.band(size, smallest, largest, radius)
        marking = max(3 * largest * min(size, aligner.planes.ranks[-1], 24) - spent, 0.0)
        together = 0.5 * size * min(high - low + 1, largest) + largest + marking
        singly = sum_lanes(popcount(sites)) * (20 + pair_cost(aligner.aligns, size, largest))
        self.recent[0], self.recent[1] = block, spent + singly
        if singly < together or largest > aligner.width(block) or size > WIDEST:
            return 0, 0
        return aligner.add_up(counts, query, block, (low, high), smallest), size + largest


@stored("search.discrete.letters.Alphabet")
class Alphabet(NamedTuple):
    groups: Array  # of each code point; -1 for those that no site has, as for the last
    firsts: Array  # the features of group g are those from `firsts[g]` up to `firsts[g + 1]`


def _learn_alphabet(strings: Ragged) -> Alphabet:
    """Keep the features that most sites have, in no more room than the text itself takes."""
    frequency = strings.frequencies
    used = np.flatnonzero(frequency)
    groups = np.full(len(frequency), -1, np.int16)
    groups[used[np.argsort(-frequency[used], kind="stable")]] = np.arange(len(used)) % _GROUPS
    step = max(len(strings.codes) // _SAMPLED_CHARACTERS, min(len(strings) // 512, 16)) + 1
    shape = min(len(used), _GROUPS), min(strings.longest, _MOST_FEATURES) + 1
    support = np.zeros(shape, np.int32)
    _sample_features(groups, strings.runs, step, np.zeros(len(support), np.int64), support)
    support[:, 0], support[:, -1] = len(strings), 0
    seen = np.flatnonzero(support)
    room = int(min(max(32 * strings.mean_size, _GROUPS), _MOST_FEATURES))
    kept = seen[np.argsort(-support.take(seen), kind="stable")[:room]]
    return Alphabet(groups, offsets_of(np.bincount(kept // shape[1], minlength=len(support))))


@kernel
def _sample_features(groups: Array, strings: Runs, step: int, held: Array, support: Array) -> None:
    """Count the strings that have each feature. The last column takes all further repeats."""
    for row in range(0, len(strings.offsets) - 1, step):
        for position in range(strings.start(row), strings.start(row + 1)):
            group = groups[strings.at(position)]
            support[group, min(held[group], support.shape[1] - 1)] += 1
            held[group] += 1
        for position in range(strings.start(row), strings.start(row + 1)):
            held[groups[strings.at(position)]] = 0


@kernel
def _list_features(alphabet: Alphabet, strings: Runs, following: Array, terms: Terms) -> None:
    beyond = len(alphabet.groups) - 1
    for row in range(len(terms.counts)):
        count = unchecked = 0
        for position in range(strings.start(row), strings.start(row + 1)):
            group = at(alphabet.groups, min(strings.at(position), beyond))
            if group >= 0 and following[group] == alphabet.firsts[group + 1]:
                unchecked += 1
            elif group >= 0:
                terms.lines[row, count] = following[group] * LANES
                following[group], count = following[group] + 1, count + 1
        terms.close(row, count, strings.size(row), unchecked)
        for position in range(strings.start(row), strings.start(row + 1)):
            group = max(at(alphabet.groups, min(strings.at(position), beyond)), 0)
            following[group] = alphabet.firsts[group]


@kernel
def _set_features(alphabet: Alphabet, sites: Runs, repeats: Array, lines: Array) -> None:
    """Count each group's characters in a word of sites, and compare the counts with 0, 1, ..."""
    for first in range(0, len(sites.offsets) - 1, _WORD):
        for site in range(first, min(first + _WORD, len(sites.offsets) - 1)):
            for position in range(sites.start(site), sites.start(site + 1)):
                cell = at(alphabet.groups, sites.at(position)) * _WORD + site - first
                store(repeats, cell, np.int16(min(at(repeats, cell) + 1, _MOST_FEATURES)))
        word = first // BLOCK * lines.shape[1] * LANES + first % BLOCK // _WORD
        for group in range(len(repeats)):
            held, start = load(repeats, group * _WORD, _WORD), at(alphabet.firsts, group)
            store(repeats, group * _WORD, held & 0)
            for feature in range(start, at(alphabet.firsts, group + 1)):
                store(lines, word + feature * LANES, bits(held > feature - start))


@stored("search.discrete.letters.LetterCounts")
@dataclass(frozen=True, eq=False)
class LetterCounts(BitmapMethod):
    """It needs no triangle inequality, so it serves optimal string alignment too."""

    alphabet: Alphabet
    planes: Planes

    name: ClassVar[str] = "letters"
    batch: ClassVar[tuple[int, int]] = (4, 4096)

    @classmethod
    def objection(cls, space: Space) -> str | None:
        return None if isinstance(space.metric.base, EditCount) else "it is no count of edits"

    @classmethod
    def claim(cls, work: Workload) -> str | None:
        return f"lengths and shared characters bound the distance to {BLOCK} strings at a time"

    @classmethod
    def build(cls, space: Space, threads: int, **options: Any) -> tuple[Self, Array]:
        cls.refuse_options(options)
        order = by_size(space.points.sizes)  # type: ignore[attr-defined]
        space = space.take(order)
        strings: Any = space.points
        alphabet = _learn_alphabet(strings)
        bitmap = empty_bitmap(strings.sizes, int(alphabet.firsts[-1]))

        def fill(start: int, stop: int) -> None:
            sites = Runs(strings.codes, strings.offsets[start * BLOCK : stop * BLOCK + 1])
            repeats = np.zeros((len(alphabet.firsts) - 1, _WORD), np.int16)
            _set_features(alphabet, sites, repeats, bitmap.lines[start:stop])

        run_chunks(fill, len(bitmap.lines), threads, smallest=32)
        return cls(space, bitmap, alphabet, planes_of(strings, threads)), order

    @classmethod
    def build_for(cls, space: Space, work: Workload, **options: Any) -> tuple[Self, Array]:
        method, order = cls.build(space, work.threads, **options)
        vars(method)["asked"] = work.queries if work.queries < math.inf else 0
        return method, order

    def prepared_for(self, queries: int, radius: float, threads: int) -> Method:
        """Partitions, once enough queries within few edits are foreseen or have been asked.

        A race between threads can lose a count or build twice, which costs only time.
        """
        if len(self.space) < _WORTH_PARTITIONS or radius == math.inf:
            return self
        base: Any = self.space.metric.base
        edits = int(min(self.space.kernel().to_base(radius) * SLACK, MOST_EDITS + 1))
        if plain_edits(base.form, edits) > MOST_EDITS:
            return self
        known = vars(self).setdefault("partitions", {})
        vars(self)["asked"] = asked = vars(self).get("asked", 0) + queries
        if edits not in known and asked >= _WORTH_PARTITIONS:
            built = Partitions.build(self.space, threads, edits=edits)[0]
            known[edits] = built if built.is_selective() else None
        return known.get(edits) or self

    def steps(self, context: SearchContext, queries: Any, counting: bool) -> list[Step]:
        base: Any = self.space.metric.base
        queries = queries.coded_like(self.space.points)
        aligner = new_aligner(base.form, self.planes, queries)
        judge = SharedLetters(aligner, self.bitmap, base.form != "indel", np.zeros(2))
        plain = isinstance(context.kernel, AlignmentKernel | MismatchKernel)
        alphabet, terms = self.alphabet, empty_terms(queries.sizes, self.bitmap.features)
        listing = _list_features.bind(alphabet, queries.runs, alphabet.firsts.copy(), terms)
        walk = self.walk(context, terms, judge, plain)
        gradual = context.collector.shrinks() and len(self.bitmap.lines) > 2
        ceilings = _CEILINGS if gradual else _CEILINGS[-1:]
        return [listing, walk_outward.bind(context, walk, ceilings)]
