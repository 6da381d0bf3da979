"""The graph as a search method. It answers `knn`, and leaves the rest to an exact method.

A query walks to near sites, and the likeliest of them are then measured exactly.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from nearspace._jit import Array, inline, kernel
from nearspace.approximate.beam import Beam, Links, new_beam, new_links
from nearspace.approximate.guides import Guide, Sketch, choose_sketch, plain_guide
from nearspace.approximate.linking import adopt_orphans, link, link_levels
from nearspace.approximate.recall import Recall
from nearspace.approximate.tuning import Approximate
from nearspace.approximate.validation import REPORTED_K, ValidationSet
from nearspace.nets.triangle import for_kernels
from nearspace.points import Points
from nearspace.search.context import SearchContext
from nearspace.search.ids import REMOVED, spaced
from nearspace.search.method import Method, Step, Workload
from nearspace.stored import stored

_LEAST_STEPS = 300  # that a walk takes, even on easy data
_SMALLEST_PILOT = 4096  # sites, of which enough are held back to show any usual recall
_LEAST_GROWTH = 0.15  # a walk lengthens as this power of the number of sites, or faster


@stored("approximate.method.Graph", version=16, stored_as={"efforts": "widths"})
@dataclass(frozen=True, eq=False)
class Graph(Approximate):
    """Its effort is the width of the beam."""

    links: Links
    sketch: Sketch | None
    codes: Array | None
    efforts: tuple[float, ...] = ()
    recall: Recall | None = None
    contrast: float = 1.0  # a beam grows until its end is this many times as far as its tenth site
    share: float = field(default=1.0, init=False)  # of the sites, that a filter allows

    name: ClassVar[str] = "graph"
    rungs: ClassVar[tuple[int, ...]] = 1, 10, 100
    steepness: ClassVar[float] = 1.5

    @property
    def batch(self) -> tuple[int, int]:  # type: ignore[override]
        return self.exact.batch

    def effort_range(self, k: int) -> tuple[float, float, float]:
        return max(k, 4), 2 * k, 8192

    def next_settings(self) -> list["Graph"]:
        return [replace(self, contrast=1.01 * self.contrast**1.1)] if self.contrast < 10 else []

    @classmethod
    def over(
        cls,
        exact: Method,
        order: Array,
        work: Workload,
        recall: float,
        sample: Points | None,
        insist: bool,
    ) -> "Graph | None":
        space = exact.space
        if space.metric.signed or not (insist or cls._may_pay(exact, work.threads, recall, sample)):
            return None
        if not (validation := ValidationSet.for_target(exact, order, work.threads, recall, sample)):
            return None
        sketch = choose_sketch(work, space, *validation.with_neighbors(cls.rungs[-1]))
        codes = sketch.encode(space, space.points, work.threads) if sketch else None
        graph = cls(space, exact, new_links(len(space)), sketch, codes)
        return graph.linked(validation, recall, insist)

    @classmethod
    def _may_pay(cls, exact: Method, threads: int, recall: float, sample: Points | None) -> bool:
        """Whether a walk could beat the exact method, judged from a graph over fewer sites."""
        space, to_beat = exact.space, exact.trial()
        step = min(12 + space.metric.cost(space.points), 25 if space.embedding else math.inf)
        size = max(len(space) // 16, _SMALLEST_PILOT)
        if to_beat < _LEAST_STEPS * step or len(space) < 4 * size:
            return to_beat >= _LEAST_STEPS * step
        few = space.take(spaced(len(space), size))
        pilot = cls.build(few, threads, recall=recall, sample=sample, insist=True)[0]
        growth = (len(space) / size) ** _LEAST_GROWTH
        return isinstance(pilot, Graph) and bool(growth * pilot.trial() < to_beat)

    def linked(self, validation: ValidationSet, recall: float, insist: bool) -> "Graph | None":
        """Link the sites, tune, and only then link those that were held back for validation."""
        held = validation.id_map.sizes() == 0
        first, last, count = np.flatnonzero(~held), np.flatnonzero(held), len(held)
        link_levels(self.site_guide, self.links, first, validation.threads)
        adopt_orphans(self.links, np.zeros(count, np.int32))
        if not (graph := self.tuned(validation, recall, insist)):
            return None
        growth = math.sqrt(count / len(first))  # a larger graph needs a wider beam than was tuned
        graph = replace(graph, efforts=tuple(round(math.ceil(e) * growth) for e in graph.efforts))
        graph = replace(graph, recall=validation.recall(graph, REPORTED_K))
        link(self.site_guide, self.links, 0, last, len(first), validation.threads)
        adopt_orphans(self.links, np.zeros(count, np.int32))
        return graph

    @contextmanager
    def site_guide(self) -> Iterator[Guide]:
        if self.sketch is not None and self.codes is not None:
            yield self.sketch.guide(self.codes, self.codes)
            return
        with for_kernels(self.space, self.space.kernel()) as kernel:
            yield plain_guide(self.space.points, kernel)

    def masked(self, share: float) -> "Graph":
        graph = replace(self)
        object.__setattr__(graph, "share", share)
        return graph

    def homes(self, queries: Points) -> Array | None:
        projected = self.sketch and self.sketch.query_cost  # then it costs more than it saves
        return None if projected else self.exact.homes(queries)

    def search_with(self, effort: float, context: SearchContext, queries: Points) -> None:
        with for_kernels(self.space, context.kernel) as kernel:
            guide = plain_guide(self.space.points, kernel)
            if self.sketch is not None and self.codes is not None:
                guide = self.sketch.guide(self.codes, self.sketch.encode(self.space, queries))
                context.statistics.work[0] += len(queries) * self.sketch.query_cost
            self._walk(guide, context._replace(kernel=kernel), queries, effort)()

    def steps_with(self, effort: float, context: SearchContext, queries: Points) -> list[Step]:
        if self.sketch is None or self.codes is None:
            return [partial(self.search_with, effort, context, queries)]
        codes, steps = self.sketch.encoding(self.space, queries)
        guide = self.sketch.guide(self.codes, codes)
        return [*steps, self._walk(guide, context, queries, effort)]

    def _walk(self, guide: Guide, context: SearchContext, queries: Points, effort: float) -> Step:
        wanted = math.ceil(effort)
        # Enough for most queries, if the allowed sites are spread evenly.
        width = math.ceil((wanted + 2 * math.sqrt(wanted * (1 - self.share))) / self.share)
        beam, lost = new_beam(width, WIDENING * width), np.empty(len(queries), np.int64)
        run = walk.bind(guide, self.links, beam, context, wanted, width, self.contrast, lost)

        def step() -> None:
            if count := run():
                self.search_exactly(context, queries, lost[:count])

        return step


WIDENING = 16  # how far a beam may grow, before its query is searched exactly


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
        site, length = beam.site(place), guide.kernel.to_base(beam.distance(place))
        if beam.distance(place) == math.inf:
            break
        if place > sure and least < math.inf and length * least > context.base_radius(query):
            break
        if context.id_map.sole(site) == REMOVED or not context.passes(query, site):
            continue
        distance = context.measure(query, prepared, site, context.collector.worst_distance(query))
        context.offer(query, site, distance)
        if distance < math.inf and length > 1e-100:
            least = min(least, context.kernel.to_base(distance) / length)


@kernel
def walk(
    guide: Guide,
    links: Links,
    beam: Beam,
    context: SearchContext,
    wanted: int,
    first_width: int,
    contrast: float,
    lost: Array,
) -> int:
    """Queries that need too wide a beam are listed as `lost`, and counted.

    Where many sites are about as near as the tenth, a walk easily misses some, so it is repeated
    more widely.
    """
    count = 0
    for query in range(context.size()):
        width, needed = 0, first_width + int(context.allowed.own[query] >= 0)
        while width < needed <= WIDENING * first_width:
            width = needed
            steps = beam.search(guide, guide.kernel.prepare(query), links, 0, width)
            context.statistics.work[0] += steps * guide.cost
            context.statistics.evaluations[query] += steps * int(guide.true)
            needed = _width_needed(beam, context, query, width, wanted)
            tenth, last = beam.distance(min(REPORTED_K, width) - 1), beam.distance(width - 1)
            if guide.kernel.to_base(last) < contrast * guide.kernel.to_base(tenth):
                needed = max(needed, 2 * width)
        if needed <= width:
            context.statistics.doubts[query] = True
            _measure(guide, beam, context, query, context.kernel.prepare(query), width)
        else:
            lost[count], count = query, count + 1
    return count
