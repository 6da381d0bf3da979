"""The distances that one query will measure, from small indexes built as a large one would be."""

import math
from dataclasses import dataclass

import numpy as np

from nearspace.diagnose.study import Study
from nearspace.search.geometry.axes import borrow_axes
from nearspace.search.method import Method, Workload
from nearspace.search.planner import best_method
from nearspace.search.scan import Scan
from nearspace.search.searcher import Searcher
from nearspace.search.segment import Segment, distinct

_MOST_QUERIES = 128
_MOST_SITES = 65_536
_VERY_MANY = 2**31


@dataclass(frozen=True)
class Effort:
    """The mean number of exact distances that `method` measures for one query among `rows`."""

    rows: int
    method: str
    evaluations: float


class Rehearsal:
    """A sample, split into sites and queries, on which searches of any size can be tried."""

    def __init__(self, study: Study) -> None:
        # A few queries can afford more sites than a graph can. Coordinates would cost to project.
        wanted = 0 if study.sample.embedding else study.affordable(0.25) // _MOST_QUERIES
        sample = study.at_least(min(wanted, _MOST_SITES))
        held_out = min(len(sample) // 8, _MOST_QUERIES)
        self.queries = sample.take(np.arange(len(sample) - held_out, len(sample)))
        self.sites = sample.take(np.arange(min(len(sample) - held_out, _MOST_SITES)))
        self.largest = Workload(self.sites, population=_VERY_MANY)
        self.threads = sample.usable(study.threads)

    def effort(self, rows: int, k: int) -> Effort:
        """Count evaluations at two sizes, and carry their growth on to `rows`.

        That growth is the exponent that dimension sets: near 0 where balls rule out most sites,
        and near 1 where distances concentrate.
        """
        size, scan = min(len(self.sites), rows), Effort(rows, Scan.name, float(rows))
        if size < 4 * k or not len(self.queries):
            return scan  # too few to learn from, and no method does more
        whole = Workload(self.sites.sample(size), self.threads, population=rows)
        if self.sites.embedding:
            borrow_axes(whole, self.largest)
        kind = best_method(whole)
        if kind is Scan:
            return scan
        fewer = max(size // (4 if size > 16_000 else 8), 2 * k)  # small counts need a long base
        small, large = (self._evaluations(kind, whole, part, k) for part in (fewer, size))
        growth = min(max(math.log(large / small, size / fewer), 0.0), 1.0)
        return Effort(rows, kind.name, min(large * (rows / size) ** growth, float(rows)))

    def _evaluations(self, kind: type[Method], whole: Workload, size: int, k: int) -> float:
        sites, labels = distinct(whole.space.take(np.arange(size)))
        method, order = kind.build_for(sites, whole)
        segment = Segment(method, labels.take(order))
        found = Searcher.over(segment, size, self.threads).knn(self.queries, k=k)
        return max(float(found.evaluations.mean()), 1.0)
