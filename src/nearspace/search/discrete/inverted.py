"""Search among sets and sparse rows, through the list of sites that use each column."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from nearspace._jit import Array, kernel
from nearspace._jit.vectors import load, store
from nearspace.metrics.base import Metric
from nearspace.metrics.columnwise import Columnwise
from nearspace.metrics.minkowski import Minkowski
from nearspace.metrics.sets import FORMULAS, Difference, OnSets, SetRuler
from nearspace.metrics.sparse import OnSparse, ProductRuler
from nearspace.metrics.sphere import Angle
from nearspace.points.ragged import Runs
from nearspace.points.sparse import by_column
from nearspace.search.discrete.postings import (
    Postings,
    Probes,
    lowest_ids,
    new_sweep,
    postings_of,
    search_postings,
)
from nearspace.search.method import Method, Workload
from nearspace.search.seeker import Seeker
from nearspace.space import Space
from nearspace.stored import stored

# A formula of overlap that bounds the metric from below, and the power of the amounts in it:
# 0 counts shared columns, 1 sums the lesser magnitudes, and 2 sums products.
_BOUNDS: dict[Metric, tuple[str, int]] = {
    OnSparse(Minkowski(2.0)): ("hamming", 2),
    OnSparse(Angle("chord")): ("hamming", 2),
    OnSparse(Minkowski(1.0)): ("hamming", 1),
    OnSparse(Columnwise("weighted_jaccard")): ("jaccard", 1),
    OnSparse(Columnwise("braycurtis")): ("dice", 1),
    OnSparse(Columnwise("hamming")): ("hamming", 0),
    OnSparse(Columnwise("canberra")): ("hamming", 0),
}


def _bound(space: Space) -> tuple[str, int]:
    metric: Any = space.metric.base
    return (metric.form, 0) if isinstance(metric, OnSets) else _BOUNDS[metric]


@stored("search.discrete.inverted.Inverted", version=3)
@dataclass(frozen=True, eq=False)
class Inverted(Method):
    postings: Postings
    clear: bool

    name: ClassVar[str] = "inverted"
    batch: ClassVar[tuple[int, int]] = (4, 1024)

    @classmethod
    def objection(cls, space: Space) -> str | None:
        metric = space.metric.base
        bounded = isinstance(metric, OnSets) or (isinstance(metric, OnSparse) and metric in _BOUNDS)
        return None if bounded else "no overlap of sets or sparse rows bounds it"

    @classmethod
    def claim(cls, work: Workload) -> str | None:
        return "a query reads only the lists of the sites that share a column with it"

    @classmethod
    def build(cls, space: Space, threads: int, **options: Any) -> tuple[Self, Array]:
        cls.refuse_options(options)
        rows: Any = space.points  # which never share memory with the user's data
        power = _bound(space)[1]
        unit = _largest(rows.amounts) if power else 1.0
        amounts, sizes = _weigh(rows, power, unit)
        lists = by_column(rows.compact_as(rows), amounts, rows.width + 1)
        built = cls(space, postings_of(lists, unit, sizes), _are_clear(amounts))
        return built, np.arange(len(space))

    def thinned(self, factor: int, threads: int) -> Self:
        return self.build(self.space.sample(len(self.space) // factor), threads)[0]

    def search(self, seeker: Seeker, queries: Any) -> None:
        form, power = _bound(self.space)
        amounts, sizes = _weigh(queries, power, self.postings.unit)
        margins = np.maximum(1 - (queries.sizes + 16) * 2e-7, 0)
        sizes = np.where(sizes < 1e30, np.minimum(sizes, 1e30) * margins - 1e-30, -math.inf)
        terms = queries.compact_as(self.space.points), amounts, sizes, margins.astype(np.float32)
        unit = self.postings.unit if form == "hamming" else 1.0
        probes = Probes(
            *terms, FORMULAS[form], unit, power == 2, self._apart(seeker.ruler, amounts)
        )
        floors = self.derived(seeker.labels, lowest_ids)
        search_postings(seeker, new_sweep(self.postings, probes, floors))

    def _apart(self, ruler: Any, amounts: Array) -> float:
        """The distance at which an overlap of 0 puts a site, if that is the same for all."""
        if isinstance(ruler, SetRuler):
            return 0.0 if isinstance(ruler.formula, Difference) else 1.0
        on_sphere = self.space.metric.base == OnSparse(Angle("chord"))
        if on_sphere and isinstance(ruler, ProductRuler) and self.clear and _are_clear(amounts):
            return float(ruler.direct.curve.value(2.0, math.sqrt(2.0)))
        return 0.0


def _largest(amounts: Array) -> float:
    return float(max(amounts.max(initial=1e-300), -amounts.min(initial=0)))


def _are_clear(amounts: Array) -> bool:
    """Whether products of such amounts sum to 0 only when there are none."""
    return bool(amounts.min(initial=1) > 1e-18)


def _weigh(rows: Any, power: int, unit: float) -> tuple[Array, Array]:
    """The amount at each position, and each row's overlap with itself."""
    if power == 0:
        return np.ones(len(rows.codes), np.float32), rows.sizes.astype(np.float64)
    amounts, sizes = np.empty(len(rows.codes), np.float32), np.empty(len(rows))
    _weigh_rows(rows.runs, rows.amounts, power == 2, unit, amounts, sizes)
    return amounts, sizes


@kernel
def _weigh_rows(
    rows: Runs, given: Array, products: bool, unit: float, amounts: Array, sizes: Array
) -> None:
    for row in range(len(sizes)):
        size = 0.0
        for position in range(rows.start(row), rows.start(row + 1)):
            amount = load(given, position, 0.0) / unit
            amount, term = (amount, amount * amount) if products else (abs(amount), abs(amount))
            store(amounts, position, np.float32(min(max(amount, -1e18), 1e18)))
            size += term
        sizes[row] = size
