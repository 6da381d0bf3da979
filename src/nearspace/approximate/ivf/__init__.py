"""An inverted file of byte codes, which answers `knn` to a recall for vectors.

The `encoder` turns vectors into `codes`, and those of the sites are kept in `cells`. A batch of
queries is put through the `scan` together, and each query's shortlist is then measured exactly.
"""

import math
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import ClassVar

import numpy as np

from nearspace._jit import Array
from nearspace.approximate.graph import Graph
from nearspace.approximate.ivf.cells import Cells, cells_of, usual_angle
from nearspace.approximate.ivf.codes import LANES, Codes, multiply, new_codes
from nearspace.approximate.ivf.encoder import (
    NANOSECONDS_PER_CODE,
    Encoder,
    rerank_cost,
)
from nearspace.approximate.ivf.rerank import reranking
from nearspace.approximate.ivf.scan import Caution, new_schedule, new_shortlists, scan
from nearspace.approximate.recall import Recall
from nearspace.approximate.tuning import Approximate
from nearspace.approximate.validation import REPORTED_K, ValidationSet
from nearspace.points import Dense, Points
from nearspace.search.context import SearchContext
from nearspace.search.geometry import refreshing
from nearspace.search.geometry.axes import coordinate_count, coordinates
from nearspace.search.ids import IdMap
from nearspace.search.method import Method, Step, Workload, run
from nearspace.space import Space
from nearspace.stored import stored

_COLUMNS = range(9, 16_385)  # in fewer a tree is as fast, and in more the codes are too coarse
_LEAST_NANOSECONDS = 4000  # that a query takes, even on easy data
_MOST_PAIRS = 1 << 23  # of a query and a cell, that are scheduled at a time
_NO_ALLOWANCE = 0.15  # the least effort, since a query meets some cells even with no allowance
_MOST_MISMATCH = 0.1  # the relative deviation of a metric from the Euclidean norm, among neighbors


def has_codes(space: Space) -> bool:
    """Whether products of coordinates can rank the sites."""
    if space.metric.signed:
        fits = isinstance(space.points, Dense)
    else:
        embedding = space.embedding
        fits = bool(embedding and embedding.tight and embedding.norm <= 2 and not embedding.box)
    return fits and coordinate_count(space) in _COLUMNS


@stored("approximate.ivf.InvertedFile", version=2)
@dataclass(frozen=True, eq=False)
class InvertedFile(Approximate):
    """Its effort sets the allowance of a cell, as a share of that cell's radius."""

    encoder: Encoder
    cells: Cells
    caution: Caution
    deviations: float  # of a key, within which a site is reranked
    efforts: tuple[float, ...] = ()
    recall: Recall | None = None

    name: ClassVar[str] = "ivf"
    rungs: ClassVar[tuple[int, ...]] = 1, 10, 64  # the effort that is needed falls as k grows
    steepness: ClassVar[float] = 4.5

    @property
    def batch(self) -> tuple[int, int]:  # type: ignore[override]
        """The more queries share a pass over the codes, the less each pays for memory."""
        most = _MOST_PAIRS // len(self.cells.radii)
        return min(most, 2048), min(most, 4096)

    @property
    def worst_cost(self) -> float:
        return len(self.cells.sites) * self.encoder.width * NANOSECONDS_PER_CODE

    def effort_range(self, k: int) -> tuple[float, float, float]:
        return _NO_ALLOWANCE, 0.33, 8.0

    def next_settings(self) -> list["InvertedFile"]:
        if not (wider := self.next_efforts()):
            return []
        probes, allowance = self.caution.probes, self.caution.unusual_allowance
        return [
            *wider,
            replace(self, caution=self.caution._replace(probes=max(3 * probes // 2, 6))),
            replace(self, caution=self.caution._replace(unusual_allowance=allowance + 0.05)),
            replace(self, deviations=1.25 * self.deviations),
        ]

    @property
    def visit_cost(self) -> float:  # type: ignore[override]
        return rerank_cost(self.space) - self.space.metric.cost(self.space.points)

    @classmethod
    def over(
        cls,
        exact: Method,
        order: Array,
        work: Workload,
        recall: float,
        sample: Points | None,
        insist: bool,
    ) -> Approximate | None:
        """A graph serves the metrics that codes cannot."""
        space, threads = exact.space, work.threads
        if not has_codes(space):
            return Graph.over(exact, order, work, recall, sample, insist)
        if not insist and exact.trial() < _LEAST_NANOSECONDS:
            return None
        if not (validation := ValidationSet.for_target(exact, order, threads, recall, sample)):
            return None
        # Both are fitted to the sets of the benchmark `recall`, and only affect the speed.
        deviations = max(0.8 * NormalDist().inv_cdf(recall), 0.0) + 0.3
        if space.metric.signed:  # a few long sites answer most queries, so errors do not cancel
            deviations *= 2
        scanned = 2 * math.sqrt(len(space) / (1 - recall))
        with np.errstate(all="ignore"):
            encoder = Encoder.of(
                work, space, *validation.with_neighbors(cls.rungs[-1]), scanned, deviations
            )
        if encoder.errors.norm > _MOST_MISMATCH**2 and not insist:
            return Graph.over(exact, order, work, recall, sample, insist)
        codes, whole = encoder.encode(space, space.points, encoder.center, threads)
        if not whole.max() < 1e24:  # keys must fit float32
            return None
        squares = codes.squares + encoder.tail_share * (whole - codes.squares).clip(0)
        sizes = squares * (not space.metric.signed)
        training = np.flatnonzero(validation.id_map.sizes())
        cells = cells_of(codes, squares, sizes, training, threads)
        asked = encoder.encode(space, validation.queries, encoder.origin(space))[0]
        # Queries of so rare a kind could miss half of their neighbors without spoiling the mean.
        angle = usual_angle(cells, asked, min(2 * (1 - recall), 0.1))
        caution = Caution(angle, *np.quantile(asked.squares, [0.01, 0.99]).tolist())
        untuned = cls(space, exact, encoder, cells, caution, deviations)
        tuned = untuned.tuned(validation, recall, insist)
        # The sites that were held back did not shape the cells, and are the hardest to find.
        growth = (len(space) / len(training)) ** 0.25
        return tuned and replace(tuned, efforts=tuple(growth * each for each in tuned.efforts))

    def effort_for(self, context: SearchContext) -> float | None:
        """If the nearest sites may be refused, the next ones can take the effort of a larger k."""

        def lacks_some(id_map: IdMap) -> bool:
            return not id_map.sizes().all()

        effort = super().effort_for(context)
        if effort and (context.allowed.tests or self.derived(context.id_map, lacks_some)):
            return (farthest := self.effort_at(self.rungs[-1])) and max(effort, farthest)
        return effort

    def search_with(self, effort: float, context: SearchContext, queries: Points) -> None:
        codes, whole = self.encoder.encode(self.space, queries, self.encoder.origin(self.space))
        run(self._scanning(effort, context, queries, codes, whole))

    def steps_with(self, effort: float, context: SearchContext, queries: Points) -> list[Step]:
        values, codes = (
            coordinates(self.space, queries),
            new_codes(len(queries), self.encoder.width),
        )
        whole, steps = self.encoder.encoding(values, self.encoder.origin(self.space), codes)
        refresh = refreshing(self.space, values, queries)
        return [*refresh, *steps, *self._scanning(effort, context, queries, codes, whole)]

    def _scanning(
        self, effort: float, context: SearchContext, queries: Points, codes: Codes, whole: Array
    ) -> list[Step]:
        cells, count, signed = self.cells, len(queries), self.space.metric.signed
        if signed:
            context = context._replace(lowest=-math.inf)
        angles = np.minimum(max(effort - _NO_ALLOWANCE, 0) * cells.radii, np.float32(math.pi))
        schedule = new_schedule(count, angles, self.caution, not signed)
        lost = np.empty(count, np.int64)
        deviations = self.deviations * max(0.5 + 1.5 * effort, 1.0)
        # One near site proves little: a query between two unlike sites would stop at the first.
        k = max(context.collector.k, REPORTED_K)
        lists = new_shortlists(codes, whole, self.encoder.errors, deviations, k)

        def ids_by_slot(id_map: IdMap) -> IdMap:
            return id_map.take(cells.sites)  # a vacant slot is never asked about

        by_slot = self.derived(context.id_map, ids_by_slot)
        route = multiply.bind(
            cells.directions, codes, np.arange(count), schedule.tallies, schedule.slopes
        )
        fill = scan.bind(cells, codes, schedule, lists, by_slot, context.allowed)
        measure = reranking(lists, context, lost)
        each = LANES * (0.3 + NANOSECONDS_PER_CODE * self.encoder.width)
        fixed, work = count * (2500 + each * len(angles) / LANES), context.statistics.work

        def finish() -> None:
            work[0] += fixed + each * fill()
            if missing := measure():
                self.search_exactly(context, queries, lost[:missing])

        return [route, finish]
