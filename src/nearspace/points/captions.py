"""A line of text for each id, such as a table's own key, that results can show beside it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from nearspace._jit import Array
from nearspace.points.ragged import offsets_of
from nearspace.points.strings import Strings, as_strings, text_of
from nearspace.stored import stored


@stored("points.Captions")
@dataclass(frozen=True, eq=False)
class Captions:
    """Each run is its first id and the text of consecutive ids. Any other id has empty text."""

    heading: str = "id"
    column: str | None = None  # where the text came from, if the user named it
    runs: tuple[tuple[int, Strings], ...] = ()

    def __getitem__(self, ids: Array) -> Array:
        texts = np.full(len(ids), "", dtype=object)
        for (_, strings), places, rows in self._located(ids):
            distinct, repeats = np.unique(rows, return_inverse=True)
            chosen = strings.take(distinct)
            joined, ends = text_of(chosen.codes), chosen.offsets.tolist()
            cut = map(joined.__getitem__, map(slice, ends[:-1], ends[1:]))
            texts[places] = np.fromiter(cut, object)[repeats]
        return texts

    def ids_of(self, text: str) -> Array:
        """The ids with this text, unless it is empty."""
        found, wanted = [np.zeros(0, np.int64)], as_strings([text]).codes
        for first, strings in self.runs if text else ():
            rows = np.flatnonzero(strings.sizes == len(wanted))
            for place, code in enumerate(wanted):
                rows = rows[strings.codes[strings.offsets[rows] + place] == code]
            found.append(first + rows)
        return np.concatenate(found)

    def plus(self, first: int, texts: Array) -> Self:
        return replace(self, runs=(*self.runs, (first, as_strings(texts.tolist()))))

    def without(self, ids: Array) -> Self:
        runs = dict(self.runs)
        for (first, strings), _, rows in self._located(ids):
            kept = np.ones(len(strings), bool)
            kept[rows] = False
            codes = strings.codes[np.repeat(kept, strings.sizes)]
            runs[first] = Strings(codes, offsets_of(strings.sizes * kept))
        return replace(self, runs=tuple(runs.items()))

    def _located(self, ids: Array) -> Iterator[tuple[tuple[int, Strings], Array, Array]]:
        """Each run that holds some of the ids, with their places in `ids` and their rows in it."""
        order = np.argsort(ids)
        ascending = ids[order]
        for first, strings in self.runs:
            low, high = ascending.searchsorted([first, first + len(strings)])
            if low < high:
                yield (first, strings), order[low:high], ascending[low:high] - first
