"""How much of one row's wording is found in another's, allowing for typing errors."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from nearspace._jit import Array, kernel, record, run_chunks
from nearspace._jit.vectors import lowest_bit
from nearspace.metrics import osa
from nearspace.metrics.tfidf import rarity
from nearspace.points.ragged import Runs, numbered, offsets_of
from nearspace.points.strings import Strings, code_points

_MOST_WORDS, _MOST_LETTERS = 62, 40  # that are looked at in a row, and in a word
_BATCH = 20_000  # rows


class Coverage(NamedTuple):
    """For each pair, what one row has of the other's words."""

    share: Array  # of them, weighted by their squared rarity
    letters: Array  # in them
    unstated: Array  # the share that it cannot have, as it leaves their field blank
    codes: Array  # rare words with digits, such as model numbers
    # What it lacks, where a word counts by how `expected` it is:
    changed: Array  # the words that it does not have letter for letter
    lost: Array  # the words that it does not have in any spelling, by their rarity
    lost_first: Array  # the first word
    lost_numbers: Array  # the words with digits
    lost_codes: Array
    lost_to_similar: Array  # the words that it nearly has, but that are too usual to be slips


@record
class _Usage(NamedTuple):
    """How the tables use each word."""

    rarity: Array  # from 0 to 1
    counts: Array
    # For the left and the right: how often the other table uses the word, against this one, up to
    # 1. If only one source writes "Inc" or "Airport", it means little that a row lacks it.
    expected: Array
    lefts: int
    fields: Array  # of each word in each row
    blanks: Array  # for each row and field

    def is_unstated(self, word: int, row: int) -> bool:
        return self.blanks[row, self.fields[word]]  # type: ignore[no-any-return]


@dataclass(frozen=True, eq=False)
class Words:
    """Every word of every row, in order."""

    letters: Strings
    rows: Runs  # a number for each word, which equal words share
    usage: _Usage

    @classmethod
    def of(cls, texts: list[str], cells: Array, lefts: int) -> Self:
        """`cells` has the number of words in each field of each text. The first `lefts` texts are
        of the left table, which is none if there is only one table."""
        batches = [_split(texts[at : at + _BATCH]) for at in range(0, len(texts), _BATCH)]
        letters = batches[0].join(batches[1:])
        numbers = numbered((letters.keys() >> 1).view(np.int64), 2**63 - 1)[1]
        rows, counts = Runs(numbers, offsets_of(cells.sum(axis=1))), np.bincount(numbers)
        rarities = rarity(counts.clip(max=len(texts)), len(texts)) / rarity(np.ones(1), len(texts))
        expected = np.ones((2, len(counts)))
        if lefts:
            left = np.bincount(numbers[: rows.offsets[lefts]], minlength=len(counts))
            right, ratio = counts - left, (len(texts) - lefts) / lefts
            expected[0] = (right + 1) / ((left - 1).clip(0) * ratio + 1)
            expected[1] = (left + 1) / ((right - 1).clip(0) / ratio + 1)
        fields = np.tile(np.arange(cells.shape[1], dtype=np.int16), len(cells)).repeat(
            cells.ravel()
        )
        usage = _Usage(rarities, counts, expected.clip(max=1), lefts, fields, cells == 0)
        return cls(letters, rows, usage)

    @property
    def counts(self) -> Array:
        return np.diff(self.rows.offsets)

    def coverage(self, rows: Array, others: Array, threads: int) -> Coverage:
        """What `others[i]` has of the words of `rows[i]`, for each i."""
        totals = np.zeros((len(rows), len(Coverage._fields)), np.float32)

        def work(start: int, stop: int) -> None:
            edits = osa().kernel(self.letters, self.letters)
            finder = _Finder(self.letters.runs, self.rows, edits)
            _cover(finder, self.usage, rows[start:stop], others[start:stop], totals[start:stop])

        run_chunks(work, len(rows), threads, smallest=4096, label="Comparing words")
        return Coverage(*totals.T)


def _split(texts: list[str]) -> Strings:
    """The words of `plain` texts."""
    letters = code_points(" ".join(texts) + " ")
    inside = letters != ord(" ")
    starts = np.flatnonzero(inside & ~np.roll(inside, 1))
    return Strings(letters[inside], offsets_of(inside)[np.append(starts, len(letters))])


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

    def is_year(self, word: int) -> bool:
        start = self.letters.start(word)
        century = 10 * self.letters.at(start) + self.letters.at(start + 1) - 11 * 48
        return self.letters.size(word) == 4 and 19 <= century <= 20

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
        query = self.edits.prepare(word)
        while free:
            other, free = self.rows.start(row) + lowest_bit(free), free & (free - 1)
            length = self.letters.size(other)
            shorter, longer = min(size, length), max(size, length)
            edits = self.edits.distance(query, other, 0.5 * longer)
            best = max(best, 1.2 - (2.5 * edits - 0.5) / longer)  # a second slip is the rarer
            run = self.common_run(self.letters.start(word), self.letters.start(other), 1, shorter)
            best = max(best, 0.7 * (run == shorter and not is_number))
        return min(best, 1.0) * (0.7 if is_number else 1.0)


@kernel
def _cover(finder: _Finder, usage: _Usage, rows: Array, others: Array, totals: Array) -> None:
    for pair in range(len(rows)):
        row, other, total = rows[pair], others[pair], totals[pair]
        free, whole = finder.free_words(other, row), 1e-9
        for word in range(finder.rows.start(row), finder.end(row)):
            number, size = finder.rows.at(word), finder.letters.size(word)
            weight, is_number = usage.rarity[number], finder.has_digit(word)
            is_code, credit = is_number and size > 3, 1.0
            if not finder.has(other, word):
                variant = part = 0.0
                if size <= _MOST_LETTERS:
                    variant = finder.as_variant(word, other, free, is_number)
                    part = finder.as_part(word, other)
                credit, expected = (
                    max(variant, part),
                    usage.expected[int(row >= usage.lefts), number],
                )
                if credit < 0.9 and usage.is_unstated(word, other):
                    total[2] += weight**2
                    continue
                total[4] += expected
                total[5] += (1 - credit) * expected * weight
                total[6] += (1 - credit) * expected * (word == finder.rows.start(row))
                total[7] += (1 - credit) * expected * is_number
                total[8] += (1 - credit) * weight**2 * is_code
                total[9] += (credit > 0.3 and part < 0.9) * (1 - 1 / usage.counts[number])
            whole += weight**2
            total[0] += credit * weight**2
            total[1] += credit * size
            total[3] += weight**4 * (is_code and credit > 0.9 and not finder.is_year(word))
        total[0] /= whole
        total[2] /= whole + total[2]
