"""How much of one row's wording is found in another's, allowing for typing errors."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from nearspace._jit import Array, kernel, record, run_chunks
from nearspace._jit.vectors import lowest_bit
from nearspace.metrics import osa
from nearspace.metrics.tfidf import rarity
from nearspace.points.ragged import Runs, numbered, offsets_for, offsets_of
from nearspace.points.strings import Strings, code_points

_MOST_WORDS, _MOST_LETTERS = 62, 40  # that are looked at in a row, and in a word
_BATCH = 20_000  # rows


class Coverage(NamedTuple):
    """For each pair, what one row has of the other's words."""

    share: Array  # of them, weighted by their squared rarity
    amount: Array  # of them, where the rarest word counts as 1
    codes: Array  # the same for rare words with digits, such as model numbers
    lost_numbers: Array  # the words with digits that it lacks


@dataclass(frozen=True, eq=False)
class Words:
    """Every word of every row, in order."""

    letters: Strings
    rows: Runs  # a number for each word, which equal words share
    rarity: Array  # by that number, from 0 to 1

    @classmethod
    def of(cls, texts: list[str]) -> Self:
        batches = [_split(texts[at : at + _BATCH]) for at in range(0, len(texts), _BATCH)]
        (first, *rest), counts = zip(*batches, strict=True)
        letters = first.join(rest)
        numbers = numbered((letters.keys() >> 1).view(np.int64), 2**63 - 1)[1]
        rarities = rarity(np.bincount(numbers).clip(max=len(texts)), len(texts))
        rows = Runs(numbers, offsets_of(np.concatenate(counts)))
        return cls(letters, rows, rarities / rarity(np.ones(1), len(texts)))

    @property
    def counts(self) -> Array:
        return np.diff(self.rows.offsets)

    def coverage(self, rows: Array, others: Array, threads: int) -> Coverage:
        """What `others[i]` has of the words of `rows[i]`, for each i."""
        totals = np.zeros((len(rows), len(Coverage._fields)), np.float32)

        def work(start: int, stop: int) -> None:
            edits = osa().ruler(self.letters, self.letters)
            finder = _Finder(self.letters.runs, self.rows, edits)
            _cover(finder, self.rarity, rows[start:stop], others[start:stop], totals[start:stop])

        run_chunks(work, len(rows), threads, smallest=4096, label="Comparing words")
        return Coverage(*totals.T)


def _split(texts: list[str]) -> tuple[Strings, Array]:
    """The words of `plain` texts, and how many each text has."""
    letters = code_points(" ".join(texts) + " ")
    inside = letters != ord(" ")
    starts = np.flatnonzero(inside & ~np.roll(inside, 1))
    counts = np.diff(starts.searchsorted(offsets_for(texts) + np.arange(len(texts) + 1)))
    return Strings(letters[inside], offsets_of(inside)[np.append(starts, len(letters))]), counts


@record
class _Finder(NamedTuple):
    letters: Runs
    rows: Runs
    edits: Any

    def end(self, row: int) -> int:
        return self.rows.start(row) + min(self.rows.size(row), _MOST_WORDS)

    def has(self, row: int, word: int) -> bool:
        found = False
        for other in range(self.rows.start(row), self.end(row)):
            found |= self.rows.at(other) == self.rows.at(word)
        return found

    def has_digit(self, word: int) -> bool:
        found = False
        for place in range(self.letters.start(word), self.letters.start(word + 1)):
            found |= 48 <= self.letters.at(place) <= 57
        return found

    def free_words(self, row: int, own_row: int) -> int:
        """A bit for each word of `row` that `own_row` lacks."""
        free = 0
        for word in range(self.rows.start(row), self.end(row)):
            free |= int(not self.has(own_row, word)) << (word - self.rows.start(row))
        return free

    def common_run(self, ours: int, theirs: int, step: int, most: int) -> int:
        """How many letters are equal from these two places on, going forward or backward."""
        run = 0
        while run < most and self.letters.at(ours) == self.letters.at(theirs):
            ours, theirs, run = ours + step, theirs + step, run + 1
        return run

    def as_part(self, word: int, row: int) -> float:
        """Credit for a word that the row has with other spacing, as in "LX-350" and "LX350H".

        Only a run of more than half the word counts, and any such run has the middle letter.
        """
        size, longest = self.letters.size(word), 0
        half, middle = size // 2, self.letters.start(word) + size // 2
        start, stop = self.letters.start(self.rows.start(row)), self.letters.start(self.end(row))
        for theirs in range(start, stop):
            if self.letters.at(theirs) == self.letters.at(middle):
                run = self.common_run(middle, theirs, 1, min(size - half, stop - theirs))
                run += self.common_run(middle - 1, theirs - 1, -1, min(half, theirs - start))
                longest = max(longest, run)
        if longest < 3 or longest <= half:
            return 0.0
        return 0.95 if longest == size else 0.8 * longest / size

    def as_variant(self, word: int, row: int, free: int, is_number: bool) -> float:
        """Credit for a misspelling or an abbreviation, among the row's `free` words."""
        size, best = self.letters.size(word), 0.0
        if is_number and size < 5:  # a short number that differs is another number
            return 0.0
        query = self.edits.focus(word)
        while free:
            other, free = self.rows.start(row) + lowest_bit(free), free & (free - 1)
            length = self.letters.size(other)
            shorter, longer = min(size, length), max(size, length)
            best = max(best, 1.2 - 2 * self.edits.distance(query, other, 0.6 * longer) / longer)
            run = self.common_run(self.letters.start(word), self.letters.start(other), 1, shorter)
            best = max(best, 0.7 * (run == shorter and not is_number))
        return min(best, 1.0) * (0.7 if is_number else 1.0)


@kernel
def _cover(finder: _Finder, rarities: Array, rows: Array, others: Array, totals: Array) -> None:
    for pair in range(len(rows)):
        row, other = rows[pair], others[pair]
        free = finder.free_words(other, row)
        whole = found = amount = codes = lost = 0.0
        for word in range(finder.rows.start(row), finder.end(row)):
            weight, is_number = rarities[finder.rows.at(word)], finder.has_digit(word)
            credit, size = 1.0 * finder.has(other, word), finder.letters.size(word)
            if credit == 0 and size <= _MOST_LETTERS:
                credit = finder.as_variant(word, other, free, is_number)
                credit = max(credit, finder.as_part(word, other))
            whole, found = whole + weight**2, found + credit * weight**2
            amount += credit * weight
            codes += weight**4 * (is_number and credit > 0.9 and size > 3)
            lost += (1 - credit) * is_number
        totals[pair, 0], totals[pair, 1] = found / max(whole, 1e-9), amount
        totals[pair, 2], totals[pair, 3] = codes, lost
