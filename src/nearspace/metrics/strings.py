"""Distances between strings of any length and script."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from nearspace._jit import Array, kernel
from nearspace.metrics.base import METRIC, Axioms, DistanceKernel, Filler, Metric, Tile, named
from nearspace.metrics.bit_parallel import (
    WAVE,
    AlignmentKernel,
    Edits,
    GappedSwaps,
    Indels,
    MismatchKernel,
    Recurrence,
    Swaps,
    lane_cost,
    lane_filler,
    new_pattern,
    pair_cost,
)
from nearspace.metrics.bulk.alignment import alignment_cost, alignment_filler
from nearspace.metrics.slots import TextSlot
from nearspace.points import Points
from nearspace.points.ragged import Ragged
from nearspace.points.strings import FORMS, Strings, code_points, read_strings, respelled
from nearspace.stored import stored

_RULES: dict[str, Recurrence] = {
    "levenshtein": Edits(),
    "osa": Swaps(),
    "indel": Indels(),
    "damerau": GappedSwaps(),
}
_MOST_CELLS = 5e10  # of an edit table that one call may fill, which takes about a second


@stored("metrics.Spelling")
@dataclass(frozen=True)
class Spelling:
    """Which differences between texts are ignored."""

    normalize: str | None = "NFC"
    casefold: bool = False

    def __post_init__(self) -> None:
        if self.normalize not in (*FORMS, None):
            raise ValueError(f"normalize must be one of {FORMS} or None, not {self.normalize!r}")

    def read(self, data: Any, like: Points | None) -> Strings:
        return read_strings(data, like, self.normalize, self.casefold)

    def codes(self, text: str) -> Array:
        return code_points(respelled(text, self.normalize, self.casefold))


@stored("metrics.EditCount")
@dataclass(frozen=True)
class EditCount(Metric):
    """A count of edits between sequences of codes."""

    form: str

    exactly_symmetric = True

    @property
    def axioms(self) -> Axioms:
        return METRIC._replace(triangle=self.form != "osa")

    def kernel(self, sites: Ragged, queries: Ragged) -> DistanceKernel:
        queries = queries.coded_like(sites)
        if self.form == "hamming":
            return MismatchKernel(sites.runs, queries.runs)
        carries = np.empty(sites.longest + WAVE, np.int64)
        pattern = new_pattern(sites, queries.runs, queries.longest)
        return AlignmentKernel(_RULES[self.form], sites.runs, pattern, carries)

    def filler(self, kernel: Any, sites: Ragged, queries: Ragged) -> Filler | None:
        queries, aligns = queries.coded_like(sites), self.form != "hamming"
        if aligns and sites.longest * queries.longest > _MOST_CELLS:
            return Filler(partial(_fill_long_pairs, self, sites, queries), 1, len(sites))
        singly = len(sites) * len(queries) * pair_cost(aligns, queries.mean_size, sites.mean_size)
        in_blocks = alignment_cost(self.form, sites, queries)
        if aligns and lane_cost(sites, queries) < min(singly, in_blocks):
            return lane_filler(kernel, sites, queries)
        return alignment_filler(self.form, sites, queries) if in_blocks < singly else None

    @property
    def scans_in_tiles(self) -> bool:
        return self.form != "hamming"

    def cost(self, sites: Ragged) -> float:
        return pair_cost(self.form != "hamming", sites.mean_size, sites.mean_size)


class _Interruptible(AlignmentKernel):
    """A distance kernel that returns to Python after each wave, where Ctrl-C can stop it."""

    def wave(self, size: int, start: int, top: int, places: tuple[int, int], known: int) -> int:
        return _wave(AlignmentKernel(*self), size, start, top, places, known)  # type: ignore[misc]


@kernel
def _wave(kernel: AlignmentKernel, size: int, start: int, top: int, places: Any, known: int) -> int:
    return kernel.wave(size, start, top, places, known)


@kernel
def _focus(kernel: AlignmentKernel, query: int) -> int:
    return kernel.prepare(query)


def _fill_long_pairs(
    metric: EditCount, sites: Ragged, queries: Ragged, tile: Tile, distances: Array
) -> bool:
    """For a tile of one query. The pairs that are quick to measure are left as NaN."""
    distances[tile.top] = np.nan
    query = queries.part(tile.top, tile.bottom)
    for site in np.flatnonzero(query.longest * sites.sizes > _MOST_CELLS).tolist():
        kernel: Any = metric.kernel(sites, query)
        distances[tile.top, site] = _Interruptible(*kernel).distance(
            _focus(kernel, 0), site, np.inf
        )
    return True


@stored("metrics.StringEdits")
@dataclass(frozen=True)
class StringEdits(EditCount):
    spelling: Spelling

    @property
    def axioms(self) -> Axioms:
        return super().axioms._replace(isolation=not self.spelling.casefold)

    def read(self, data: Any, like: Strings | None = None) -> Strings:
        return self.spelling.read(data, like)

    def slot(self, sites: Strings) -> TextSlot:
        return TextSlot(self, sites)


@named()
def levenshtein(*, normalize: str | None = "NFC", casefold: bool = False) -> StringEdits:
    """The fewest insertions, deletions and substitutions that turn one string into the other.

    A character is a code point after Unicode normalization, which `normalize=None` turns off. With
    `casefold`, case is ignored. Strings of lengths m and n take about m n / 64 steps.

    >>> import nearspace as ns
    >>> ns.distance("kitten", "sitting")
    3.0
    >>> ns.distance("Straße", "STRASSE", levenshtein(casefold=True))
    0.0
    """
    return StringEdits("levenshtein", Spelling(normalize, casefold))


@named("damerau_levenshtein")
def damerau(*, normalize: str | None = "NFC", casefold: bool = False) -> StringEdits:
    """`levenshtein` where swapping two neighbors is one edit too. It is a metric.

    >>> import nearspace as ns
    >>> ns.distance("ca", "abc", "damerau")
    2.0
    """
    return StringEdits("damerau", Spelling(normalize, casefold))


@named()
def osa(*, normalize: str | None = "NFC", casefold: bool = False) -> StringEdits:
    """Optimal string alignment: `damerau` with no character edited twice. It is not a metric.

    >>> import nearspace as ns
    >>> [ns.distance(a, b, "osa") for a, b in [("ca", "ac"), ("ac", "abc"), ("ca", "abc")]]
    [1.0, 1.0, 3.0]
    """
    return StringEdits("osa", Spelling(normalize, casefold))


@named()
def indel(*, normalize: str | None = "NFC", casefold: bool = False) -> StringEdits:
    """The fewest insertions and deletions: the characters outside a longest common subsequence.

    >>> import nearspace as ns
    >>> ns.distance("kitten", "sitting", "indel")
    5.0
    """
    return StringEdits("indel", Spelling(normalize, casefold))
