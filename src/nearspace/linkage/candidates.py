"""The pairs of rows that are worth comparing, found with an index.

They are each row's nearest under `tfidf`. That search is quadratic, since every row has common
trigrams, so in large tables they are the nearest by rare words and pairs of words instead.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from nearspace._jit import Array
from nearspace.index import Index
from nearspace.linkage.fields import Field, row_texts, word_counts
from nearspace.linkage.words import Words
from nearspace.metrics import cosine
from nearspace.metrics.sparse import OnSparse
from nearspace.metrics.tfidf import tallied, trigram_counts, unit_rows
from nearspace.points.ragged import occurrences, scrambled, take_runs
from nearspace.points.sparse import Sparse
from nearspace.search.ids import spaced
from nearspace.space import Space

NEIGHBORS = 10
_MOST_STEPS = 1e9  # along the lists of trigrams, which take a second or two
# A key is rare if so few rows hold it that a search reads about this many entries, within limits.
_STEPS_A_ROW, _FEWEST_HOLDERS, _MOST_HOLDERS = 300, 20, 100
_MOST_BUCKETS = 2**26  # that keys are hashed to
_FAINT = 0.33  # a cosine at which only a row's very nearest are worth comparing in large tables
_SAMPLE = 300  # rows
_RADIUS = 0.999  # beyond it, rows have nothing in common
_BATCH = 20_000  # rows


@dataclass(frozen=True, eq=False)
class Candidates:
    """Pairs of a row and another. Both are numbered among all the rows."""

    rows: Array
    others: Array
    cosine: Array
    background: Array  # the cosine of the row's last neighbor, which shows what chance gives

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, chosen: Array) -> Self:
        return type(self)(*(values[chosen] for values in vars(self).values()))

    def join(self, other: Self) -> Self:
        return type(self)(*map(np.append, vars(self).values(), vars(other).values()))

    def best(self, values: Array) -> Array:
        """For each pair, the greatest of these values among the pairs of its row."""
        greatest = np.full(self.rows.max(initial=0) + 1, -np.inf)
        np.maximum.at(greatest, self.rows, values)
        return np.asarray(greatest[self.rows])

    def firsts(self, chosen: Array) -> Array:
        """The position of each row's first chosen pair."""
        first = np.full(self.rows.max(initial=0) + 1, len(self))
        np.minimum.at(first, self.rows[chosen], np.flatnonzero(chosen))
        return first[first < len(self)]

    def tops(self, values: Array) -> Array:
        """The position of each row's first pair with the greatest value."""
        return self.firsts(values == self.best(values))

    def rivals(self, values: Array) -> Array:
        """For each pair, the greatest of these values among the other pairs of its row."""
        others, best, tops = values.astype(float), self.best(values), self.tops(values)
        others[tops] = -np.inf
        best[tops] = self.best(others)[tops]
        return best

    def both_ways(self) -> Self:
        return self.join(replace(self, rows=self.others, others=self.rows))


def text_space(texts: list[str]) -> Space:
    """`plain` texts under `tfidf`."""
    return _space(trigram_counts(texts))


def _space(counts: Sparse) -> Space:
    return Space(unit_rows(counts), OnSparse(cosine()))


@dataclass(frozen=True, eq=False)
class Search:
    """Among the `searched` rows. With `blocks`, a row's neighbors are of its own block."""

    texts: Space
    words: Words
    searched: Array
    blocks: Array | None
    threads: int

    @classmethod
    def of(
        cls, fields: Sequence[Field], searched: Array, blocks: Array | None, threads: int
    ) -> Self:
        """Any rows before the first that is searched are those of the left table."""
        texts = row_texts(fields)
        words = Words.of(texts, word_counts(fields), int(searched[0]))
        return cls(text_space(texts), words, searched, blocks, threads)

    def candidates(self, asked: Array, k: int) -> Candidates:
        """The k nearest other rows to each of these."""
        trigrams: Any = self.texts.points
        shares = len(asked) * len(self.searched) / len(trigrams) ** 2
        if shares * (trigrams.frequencies @ trigrams.frequencies) <= _MOST_STEPS:
            return self._nearest(self.texts, asked, k)
        keys, ordinary = _rare_keys(self.words, self.searched, own=self.searched[0] == 0)
        rough = self._nearest(keys, asked[~ordinary[asked]], k)
        # Keys miss many of the farther neighbors. A sample shows how much nearer the k-th is.
        sample = np.unique(rough.rows[spaced(len(rough), _SAMPLE)])
        exact = self._nearest(self.texts, np.union1d(sample, asked[ordinary[asked]]), k)
        true, seen = (x.background[x.firsts(np.isin(x.rows, sample))] for x in (exact, rough))
        shift = (true.sum() - seen.sum()) / max(len(sample), 1)
        best = rough.best(rough.cosine)
        rough = rough[rough.cosine >= np.minimum(best - 0.03, _FAINT)]
        return replace(rough, background=rough.background + shift).join(exact[ordinary[exact.rows]])

    def pairs(self, rows: Array, others: Array) -> Candidates:
        cosines = 1 - self.texts.between(rows, others, self.threads)
        return Candidates(rows, others, cosines, np.zeros(len(rows)))

    def _nearest(self, space: Space, asked: Array, k: int) -> Candidates:
        points: Any = space.points
        usable = (points.sizes > 0) & (self.words.counts > 0)
        searched, asked = self.searched[usable[self.searched]], asked[usable[asked]]
        if not (len(searched) and len(asked)):
            return self.pairs(asked[:0], asked[:0])
        tags, same = (
            {"block": self.blocks[rows]} if self.blocks is not None else None
            for rows in (searched, asked)
        )
        index = Index(space.take(searched), method="inverted", threads=self.threads, tags=tags)
        found = index.knn(space.take(asked), k=k + 1, radius=_RADIUS, same=same).indices
        other = (found >= 0) & (searched[found] != asked[:, None])
        rows, ranks = np.nonzero(other & (other.cumsum(axis=1) <= k))
        pairs = self.pairs(asked[rows], searched[found[rows, ranks]])
        full = np.bincount(rows)[rows] >= k
        return replace(pairs, background=-pairs.best(-pairs.cosine) * full)


def _rare_keys(words: Words, searched: Array, own: bool) -> tuple[Space, Array]:
    """Each row as its keys that few of the searched rows have, and which rows have no such key."""
    count, buckets = len(words.counts), min(8 * len(words.rows.codes), _MOST_BUCKETS)
    batches = (_keys(words, at, min(at + _BATCH, count)) for at in range(0, count, _BATCH))
    keys = np.concatenate([(batch % np.uint64(buckets)).astype(np.int32) for batch in batches])
    offsets, keys = words.rows.offsets * keys.shape[1], keys.ravel()
    holders = occurrences(take_runs(keys, offsets, searched)[0], buckets)
    holders = holders.clip(max=_MOST_HOLDERS + 1).astype(np.uint8)[keys]
    sizes = np.arange(_MOST_HOLDERS + 2)
    steps = np.cumsum(occurrences(holders, len(sizes)) * sizes) / count
    rare = holders <= np.clip(steps.searchsorted(_STEPS_A_ROW) - 1, _FEWEST_HOLDERS, _MOST_HOLDERS)
    shared = rare & (holders > own)
    ordinary = np.diff(np.flatnonzero(rare).searchsorted(offsets)) == 0
    return _space(tallied(keys[shared], np.flatnonzero(shared).searchsorted(offsets))), ordinary


def _keys(words: Words, start: int, stop: int) -> Array:
    """Six hashes for each word of these rows, some of which survive any one typing error.

    They are of the word, of its first and its last five letters, and of pairs of the first and the
    last three letters of it and of the next word. The first word follows the last.
    """
    bounds = words.rows.offsets[start : stop + 1]
    letters = words.letters.part(bounds[0], bounds[-1])
    firsts, lasts = letters.offsets[:-1], letters.offsets[1:] - 1
    following, worded = np.arange(1, len(letters) + 1), words.counts[start:stop] > 0
    following[bounds[1:][worded] - bounds[0] - 1] = bounds[:-1][worded] - bounds[0]

    def hashed(edge: Array, step: int, sizes: range, hashes: Any) -> Array:
        for size in sizes:
            hashes = scrambled(hashes + letters.codes[(edge + step * size).clip(firsts, lasts)])
        return np.asarray(hashes)

    heads = hashed(firsts, 1, range(3), np.uint64(1))
    tails = hashed(lasts, -1, range(3), np.uint64(2))
    longer = hashed(firsts, 1, range(3, 5), heads), hashed(lasts, -1, range(3, 5), tails)
    pairs = heads + heads[following], tails + tails[following], heads + tails[following]
    return np.column_stack([letters.keys(), *longer, *pairs])
