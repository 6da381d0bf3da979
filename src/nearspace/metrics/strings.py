"""Distances between strings of any length and script."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nearspace._jit import Array
from nearspace.metrics.base import METRIC, Axioms, Metric, Ruler
from nearspace.metrics.bit_parallel import Edits, GappedSwaps, Indels, Swaps
from nearspace.metrics.names import named
from nearspace.metrics.string_rulers import (
    WAVE,
    AlignmentRuler,
    MismatchRuler,
    new_pattern,
    pair_cost,
)
from nearspace.points.ragged import Ragged
from nearspace.points.strings import FORMS, Strings, code_points, read_strings, respelled
from nearspace.stored import stored

_RULES = {"levenshtein": Edits(), "osa": Swaps(), "indel": Indels(), "damerau": GappedSwaps()}


@stored("metrics.Spelling")
@dataclass(frozen=True)
class Spelling:
    """Which differences between texts are ignored."""

    normalize: str | None = "NFC"
    casefold: bool = False

    def __post_init__(self) -> None:
        if self.normalize not in (*FORMS, None):
            raise ValueError(f"normalize must be one of {FORMS} or None, not {self.normalize!r}")

    def read(self, data: Any, lone: bool) -> Strings:
        return read_strings(data, lone, self.normalize, self.casefold)

    def codes(self, text: str) -> Array:
        return code_points(respelled(text, self.normalize, self.casefold))


@stored("metrics.EditCount")
@dataclass(frozen=True)
class EditCount(Metric):
    """A count of edits between sequences of codes."""

    form: str

    @property
    def axioms(self) -> Axioms:
        return METRIC._replace(triangle=self.form != "osa")

    def ruler(self, sites: Ragged, queries: Ragged) -> Ruler:
        queries = queries.coded_like(sites)
        if self.form == "hamming":
            return MismatchRuler(sites.runs, queries.runs)
        carries = np.empty(sites.longest + WAVE, np.int64)
        pattern = new_pattern(sites, queries.runs, queries.longest)
        return AlignmentRuler(_RULES[self.form], sites.runs, pattern, carries)

    def cost(self, sites: Ragged) -> float:
        return pair_cost(self.form != "hamming", sites.mean_size, sites.mean_size)


@stored("metrics.StringEdits")
@dataclass(frozen=True)
class StringEdits(EditCount):
    spelling: Spelling

    @property
    def axioms(self) -> Axioms:
        return super().axioms._replace(isolation=not self.spelling.casefold)

    def read(self, data: Any, like: Strings | None = None) -> Strings:
        return self.spelling.read(data, like is not None)


@named()
def levenshtein(*, normalize: str | None = "NFC", casefold: bool = False) -> StringEdits:
    """The fewest insertions, deletions and substitutions that turn one string into the other.

    Characters are code points after Unicode normalization, which None turns off. `casefold`
    ignores case. Lengths m and n cost m n / 64 steps.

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
