"""The distances that one query will measure, from small indexes built as a large one would be."""

import math
from dataclasses import dataclass

import numpy as np

from nearspace.diagnose.study import Study
from nearspace.index.planner import METHODS, plan
from nearspace.nets.lookup import Lookup
from nearspace.search.method import Method
from nearspace.search.scan import Scan
from nearspace.search.segment import Segment, distinct
from nearspace.space import Space

_MOST_QUERIES = 128
_MOST_SITES = 32_768
_THINNING = 8


@dataclass(frozen=True)
class Effort:
    """The mean number of exact distances that `method` measures for one query among `rows`."""

    rows: int
    method: str
    evaluations: float


@dataclass(frozen=True, eq=False)
class _StandIn(Space):
    """A sample for which the planner chooses as it would for `rows` sites."""

    rows: int

    @property
    def population(self) -> int:
        return self.rows


def effort(study: Study, rows: int, k: int) -> Effort:
    """Count evaluations at two sizes, and carry their growth on to `rows`.

    That growth is the exponent that dimension sets: near 0 where balls rule out most sites, and
    near 1 where distances concentrate.
    """
    held_out = min(len(study.sample) // 8, _MOST_QUERIES)
    size = min(len(study.sample) - held_out, rows, _MOST_SITES)
    threads = study.sample.usable(study.threads)
    whole = _StandIn(study.first(size).points, study.sample.metric, rows)
    if size < 4 * k or not held_out:
        return Effort(
            rows, Scan.name, float(rows)
        )  # too few to learn from, and no method does more
    kind = METHODS[plan(whole, "auto", threads).method]
    if kind is Scan:
        return Effort(rows, kind.name, float(rows))
    queries = study.sample.take(np.arange(len(study.sample) - held_out, len(study.sample)))
    fewer = max(size // _THINNING, 2 * k)
    small, large = (_evaluations(kind, whole, part, queries, k, threads) for part in (fewer, size))
    growth = min(max(math.log(large / small, size / fewer), 0.0), 1.0)
    return Effort(rows, kind.name, min(large * (rows / size) ** growth, float(rows)))


def _evaluations(
    kind: type[Method], whole: Space, size: int, queries: Space, k: int, threads: int
) -> float:
    sites, labels = distinct(whole.take(np.arange(size)), np.arange(size, dtype=np.int32))
    method, order = kind.build_like(sites, whole, threads)
    lookup = Lookup(Segment(method, labels._replace(ids=labels.ids.take(order))), size, threads)
    return max(float(lookup.nearest(queries.points, k).evaluations.mean()), 1.0)
