"""The graph as a search method. It answers `knn`, and leaves the rest to an exact method.

A query walks to near sites, and the likeliest of them are then measured exactly.
"""

import bisect
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np

from nearspace._jit import Array, inline, kernel
from nearspace.approximate.beam import Beam, Links, new_beam, new_links
from nearspace.approximate.guides import Guide, ProductSketch, Sketch, choose_sketch, plain_guide
from nearspace.approximate.linking import adopt_orphans, link, link_levels
from nearspace.approximate.tuning import REPORTED_K, RUNGS, Recall, ValidationSet, queries_needed
from nearspace.nets.triangle import for_kernels
from nearspace.points import Points
from nearspace.search.collectors import Nearest, new_nearest
from nearspace.search.context import NOBODY, SearchContext, new_statistics
from nearspace.search.filter.products import ProductScan
from nearspace.search.ids import REMOVED, IdMap
from nearspace.search.method import Method, Step, Workload
from nearspace.search.planner import best_method
from nearspace.space import Space
from nearspace.stored import stored

_NONE = np.zeros(0, np.int64)
_LEAST_STEPS = 300  # that a walk takes, even on easy data


@stored("approximate.method.Graph", version=16)
@dataclass(frozen=True, eq=False)
class Graph(Method):
    exact: Method
    links: Links
    sketch: Sketch | None
    codes: Array | None
    widths: tuple[int, ...] = ()  # of the beam at each of RUNGS; 0 where exact search is as fast
    recall: Recall | None = None
    share: float = field(default=1.0, init=False)  # of the sites, that a filter allows

    name: ClassVar[str] = "graph"
    automatic: ClassVar[bool] = False

    @property
    def batch(self) -> tuple[int, int]:  # type: ignore[override]
        return self.exact.batch

    @property
    def counts_in_bulk(self) -> bool:  # type: ignore[override]
        return self.exact.counts_in_bulk

    @classmethod
    def build(cls, space: Space, threads: int, **options: Any) -> tuple[Any, Array]:
        """The exact method alone if a graph is no faster, unless the options `insist`."""
        work = Workload(space, threads)
        exact, order = best_method(work).build_for(space, work)
        return cls.over(exact, threads, **options) or exact, order

    @classmethod
    def over(
        cls,
        exact: Method,
        threads: int,
        recall: float,
        sample: Points | None = None,
        insist: bool = False,
    ) -> "Graph | None":
        space, products = exact.space, exact if isinstance(exact, ProductScan) else None
        # Inner products are for queries unlike the sites, so no site can stand in for one.
        if space.metric.signed and not (products and (sample is not None or products.are_units())):
            return None
        coded = space.embedding or products
        step = min(12 + space.metric.cost(space.points), 25 if coded else math.inf)
        if not insist and exact.trial() < _LEAST_STEPS * step:
            return None
        if len(space) < 3 * RUNGS[-1]:
            return None
        validation = (
            ValidationSet.held_back(exact, threads)
            if sample is None
            else ValidationSet.of(exact, sample, threads)
        )
        if len(validation.queries) < queries_needed(recall):
            return None
        sketch: Sketch | None
        if products:
            sketch = ProductSketch.of(products.columns, space)
        else:
            sketch = choose_sketch(Workload(space), *validation.first_few())
        codes = sketch.encode(space, space.points, threads) if sketch else None
        return cls(space, exact, new_links(len(space)), sketch, codes).linked(
            validation, recall, insist
        )

    def linked(self, validation: ValidationSet, recall: float, insist: bool) -> "Graph | None":
        """Link the sites, tune, and only then link those that were held back for validation."""
        held = validation.id_map.sizes() == 0
        first, last, count = np.flatnonzero(~held), np.flatnonzero(held), len(held)
        link_levels(self.site_guide, self.links, first, validation.threads)
        adopt_orphans(self.links, np.zeros(count, np.int32))
        growth = math.sqrt(count / len(first))  # a larger graph needs a wider beam than was tuned
        graph = self.tuned(validation, recall, insist, growth)
        if graph.recall is None:
            return None
        link(self.site_guide, self.links, 0, last, len(first), validation.threads)
        adopt_orphans(self.links, np.zeros(count, np.int32))
        return graph

    def tuned(
        self, validation: ValidationSet, recall: float, insist: bool, growth: float
    ) -> "Graph":
        graph = self
        for k in RUNGS:
            budget = math.inf if insist else self.exact.trial(k)
            width = validation.least_width(graph.with_rung, k, recall, budget)
            graph = graph.with_rung(round(width * growth))
            if k == REPORTED_K:
                if not width:
                    break
                graph = replace(graph, recall=validation.recall(graph, k))
        return graph

    def with_rung(self, width: int) -> "Graph":
        return replace(self, widths=(*self.widths, width))

    def width_for(self, k: int) -> int | None:
        """Between rungs the need grows at most as a power of k."""
        low, high = bisect.bisect_right(RUNGS, k) - 1, bisect.bisect_left(RUNGS, k)
        if high >= len(self.widths) or not (self.widths[low] and self.widths[high]):
            return None
        share = math.log(k / RUNGS[low], RUNGS[high] / RUNGS[low]) if low < high else 0
        return math.ceil(self.widths[low] * math.pow(self.widths[high] / self.widths[low], share))

    @contextmanager
    def site_guide(self) -> Iterator[Guide]:
        if self.sketch is not None and self.codes is not None:
            yield self.sketch.guide(self.codes, self.codes)
            return
        with for_kernels(self.space, self.space.ruler()) as ruler:
            yield plain_guide(self.space.points, ruler)

    def masked(self, share: float) -> "Graph":
        graph = replace(self)
        object.__setattr__(graph, "share", share)
        return graph

    def exactly(self) -> Method:
        return self.exact

    def homes(self, queries: Points) -> Array | None:
        projected = self.sketch and self.sketch.query_cost  # then it costs more than it saves
        return None if projected else self.exact.homes(queries)

    def _width(self, collector: Any) -> int | None:
        """None if the answer must be exact, as it must under an epsilon, which is a guarantee."""
        loose = isinstance(collector, Nearest) and collector.shrink == 1
        return self.width_for(collector.k) if loose else None

    def search(self, context: SearchContext, queries: Points) -> None:
        if (width := self._width(context.collector)) is None:
            self.exact.search(context, queries)
            return
        with for_kernels(self.space, context.ruler) as ruler:
            guide, homes = plain_guide(self.space.points, ruler), _NONE
            if isinstance(self.sketch, ProductSketch) and self.codes is not None:
                guide = self.sketch.toward(self.codes, queries)
                context = context._replace(lowest=-math.inf)
            elif self.sketch is not None and self.codes is not None:
                homes = self._sites_of(context.allowed.own, context.id_map)
                codes = self.codes if len(homes) else self.sketch.encode(self.space, queries)
                guide = self.sketch.guide(self.codes, codes)
                context.statistics.work[0] += len(queries) * self.sketch.query_cost
            self._walk(guide, context._replace(ruler=ruler), queries, width, homes)()

    def steps(self, context: SearchContext, queries: Points, counting: bool) -> list[Step]:
        if (width := self._width(context.collector)) is None:
            return self.exact.steps(context, queries, counting)
        if self.sketch is None or self.codes is None or self.space.metric.signed:
            return super().steps(context, queries, counting)
        codes, steps = self.sketch.encoding(self.space, queries)
        guide = self.sketch.guide(self.codes, codes)
        return [*steps, self._walk(guide, context, queries, width, _NONE)]

    def _walk(
        self, guide: Guide, context: SearchContext, queries: Points, wanted: int, homes: Array
    ) -> Step:
        # Enough for most queries, if the allowed sites are spread evenly.
        width = math.ceil((wanted + 2 * math.sqrt(wanted * (1 - self.share))) / self.share)
        beam, lost = new_beam(width, WIDENING * width), np.empty(len(queries), np.int64)
        run = walk.bind(guide, self.links, beam, context, wanted, width, homes, lost)

        def step() -> None:
            if count := run():
                self._search_exactly(context, queries.take(lost[:count]), lost[:count])

        return step

    def _search_exactly(self, context: SearchContext, queries: Points, rows: Array) -> None:
        """For some of the context's queries."""
        whole, statistics = context.collector, new_statistics(len(rows))
        found = new_nearest(len(rows), whole.k, whole.distances[rows, whole.last], 0.0)
        ruler, allowed = self.space.ruler(queries), context.allowed.take(rows)
        part = context._replace(
            ruler=ruler, collector=found, allowed=allowed, statistics=statistics
        )
        self.exact.search(part, queries)
        _pass_on(found, rows, whole)
        context.statistics.evaluations[rows] += statistics.evaluations
        context.statistics.work[0] += statistics.work[0]
        if (query := statistics.fault[0]) != NOBODY:
            context.statistics.fault[:] = rows[query], *statistics.fault[1:]

    def _sites_of(self, own: Array, id_map: IdMap) -> Array:
        """The positions of these ids, or none unless all are here."""
        if own.min() < 0:
            return _NONE
        sites, ids = self.derived(id_map, _members_by_id)
        places = ids.searchsorted(own).clip(max=len(ids) - 1)
        return np.asarray(sites[places]) if (ids[places] == own).all() else _NONE

    def count(self, context: SearchContext, queries: Points) -> None:
        self.exact.count(context, queries)


def _members_by_id(id_map: IdMap) -> tuple[Array, Array]:
    sites, ids = id_map.members()
    order = np.argsort(ids)
    return sites[order], ids[order]


WIDENING = 4  # how far a beam may grow to get past the sites that a query may not find


@inline
def _width_needed(beam: Beam, context: SearchContext, query: int, width: int, wanted: int) -> int:
    """As when it was tuned, a beam must hold `wanted` sites that its query may find, and be
    `wanted` / k times as wide as the place of the k-th, since recall falls toward its end.
    """
    k, own, living, kth = context.collector.k, int(context.allowed.own[query] >= 0), 0, 0
    for place in range(width):
        if beam.distance(place) < math.inf:
            site = beam.site(place)
            living += int(context.id_map.size(site) > 0 and context.admits(query, site))
        kth += int(living < k)
    filled = width if living >= wanted else width * (wanted + 2) // max(living, 1) + width // 4
    return int(max(filled, (kth + 1 - own) * wanted // k + own))


@inline
def _measure(
    guide: Guide, beam: Beam, context: SearchContext, query: int, prepared: Any, width: int
) -> None:
    """Stop where no estimate so far was hopeful enough to put the next site within reach."""
    least, sure = math.inf, 0 if guide.true else context.collector.k + width // 4
    for place in range(width):
        site, length = beam.site(place), guide.ruler.span(beam.distance(place))
        if beam.distance(place) == math.inf:
            break
        if place > sure and least < math.inf and length * least > context.base_radius(query):
            break
        if context.id_map.sole(site) == REMOVED or not context.passes(query, site):
            continue
        distance = context.measure(query, prepared, site, context.collector.worst_distance(query))
        context.offer(query, site, distance)
        if distance < math.inf and length > 1e-100:
            least = min(least, context.ruler.span(distance) / length)


@inline
def _fill(guide: Guide, links: Links, beam: Beam, query: int, width: int, homes: Array) -> int:
    source = homes[query] if len(homes) else query
    if len(homes) and links.rows[source, 0] != source:  # one that is held back has no links yet
        return beam.search_around(guide, source, links, width)
    return beam.search(guide, guide.ruler.focus(source), links, 0, width)


@kernel
def walk(
    guide: Guide,
    links: Links,
    beam: Beam,
    context: SearchContext,
    wanted: int,
    first_width: int,
    homes: Array,
    lost: Array,
) -> int:
    """Queries with too few sites near them that they may find are listed as `lost`, and counted.

    `homes` is empty, or the sites that the queries are: the guide then measures from sites.
    """
    count = 0
    for query in range(context.size()):
        width, needed = 0, first_width + int(context.allowed.own[query] >= 0)
        while width < needed <= WIDENING * first_width:
            width = needed
            steps = _fill(guide, links, beam, query, width, homes)
            context.statistics.work[0] += steps * guide.cost
            context.statistics.evaluations[query] += steps * int(guide.true)
            needed = _width_needed(beam, context, query, width, wanted)
        if needed <= width:
            context.statistics.doubts[query] = True
            _measure(guide, beam, context, query, context.ruler.focus(query), width)
        else:
            lost[count], count = query, count + 1
    return count


@kernel
def _pass_on(found: Nearest, queries: Array, whole: Nearest) -> None:
    for row, query in enumerate(queries):
        for place in range(found.sizes[row]):
            if found.distances[row, place] <= whole.worst_distance(query):
                whole.take(query, found.ids[row, place], found.distances[row, place])
