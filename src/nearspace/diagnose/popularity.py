"""Hubs, which are near to everything, and orphans, which are near to nothing."""

from dataclasses import dataclass, field
from typing import Any, ClassVar, Unpack

import numpy as np

from nearspace._jit import Array
from nearspace.diagnose.finding import LISTED, PER_ROW, Finding, percent
from nearspace.diagnose.study import Options, Study
from nearspace.metrics import MetricLike
from nearspace.nets.arguments import checked_count

_HUB = 5  # a hub is in this many times its fair number of lists


@dataclass(frozen=True, eq=False, repr=False)
class Hubs(Finding):
    """For each of `rows`, how many others count it among their k nearest. The mean is k."""

    title: ClassVar[str] = "Hubs and orphans"

    k: int
    rows: Array = field(metadata=PER_ROW)
    occurrences: Array = field(metadata=PER_ROW)
    hubs: Array = field(metadata=PER_ROW)  # the rows in over 5 k lists, most listed first
    orphans: Array = field(metadata=PER_ROW)  # the rows in none

    @property
    def skewness(self) -> float:
        """The usual measure of hubness: near 0 in few dimensions, and above 3 where hubs rule."""
        offsets = self.occurrences - self.k
        return float(np.mean(offsets**3) / offsets.std() ** 3) if offsets.std() > 1e-9 else 0.0

    @property
    def hub_share(self) -> float:
        """The share of all places in neighbor lists that hubs take."""
        return float(
            self.occurrences[self.occurrences > _HUB * self.k].sum() / self.k / len(self.rows)
        )

    @property
    def orphan_share(self) -> float:
        return len(self.orphans) / len(self.rows)

    @property
    def largest(self) -> list[dict[str, int]]:
        """The first few hubs, each with the number of lists that it is in."""
        counts = np.sort(self.occurrences)[::-1]
        pairs = zip(self.hubs[:LISTED], counts, strict=False)
        return [{"row": int(row), "lists": round(count)} for row, count in pairs]

    def facts(self) -> dict[str, str]:
        taken = f"{len(self.hubs):,}, with {percent(self.hub_share)} of the places in lists"
        return {
            "Skewness": f"{self.skewness:.2f}, in lists of the {self.k} nearest",
            "Hubs": taken if len(self.hubs) else "none",
            "Orphans": f"{percent(self.orphan_share)} of the rows are in no list",
        }


def hubs(data: Any, metric: MetricLike = None, *, k: int = 10, **options: Unpack[Options]) -> Hubs:
    """Count how often each sampled row is among another's k nearest.

    Copies count once, and rows that tie for the last places share them, so neither makes a false
    hub. The cost is one neighbor search of the sample; pass `sample=len(data)` for every row.

    >>> found = hubs(np.vstack([np.zeros(20), np.eye(20)]), k=1)
    >>> found.largest
    [{'row': 0, 'lists': 20}]
    """
    study, k = Study.of(data, metric, **options), checked_count(k, "k")
    distances, indices = study.graph(k)
    last = distances[:, k - 1 : k]
    nearer, tied = distances < last, distances == last
    spare = (k - nearer.sum(axis=1, keepdims=True)) / tied.sum(axis=1, keepdims=True)
    counts = np.bincount(indices.ravel(), (nearer + tied * spare).ravel(), len(indices))
    order = np.argsort(study.distinct_rows)
    rows, counts = study.distinct_rows[order], counts[order]
    popular = np.flatnonzero(counts > _HUB * k)
    popular = popular[np.argsort(-counts[popular], kind="stable")]
    return Hubs(k, rows, counts, rows[popular], rows[counts == 0])
