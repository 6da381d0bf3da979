"""Search in a table of nothing but categories, where most distances tie."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from nearspace._jit import Array, inline, kernel
from nearspace.search.collectors import EMPTY
from nearspace.search.labels import Labels
from nearspace.search.method import Method, Workload
from nearspace.search.seeker import Seeker
from nearspace.space import Space
from nearspace.stored import stored
from nearspace.tables.mixed import MOST_AXES, Mixed


class _Lists(NamedTuple):
    """For each column, the sites by category and then by id. A last row has them all by id."""

    sites: Array
    codes: Array
    lowest_ids: Array  # of each site


@stored("search.categories.Categories", version=0)
@dataclass(frozen=True, eq=False)
class Categories(Method):
    """A query reads the lists of its own categories, the shortest first, and then all the sites.

    A site that was in none of the earlier lists differs in each of their columns, which bounds its
    distance. Once that bound only ties with the reach, the ids say where to stop.
    """

    name: ClassVar[str] = "categories"

    @classmethod
    def objection(cls, space: Space) -> str | None:
        features = space.metric.schema.features if isinstance(space.metric, Mixed) else ()
        if not features or any(feature.role != "category" for feature in features):
            return "it is not a table of nothing but categories"
        few = all(len(feature.levels) <= MOST_AXES for feature in features)
        return "each category has an axis of its own" if few else None

    @classmethod
    def claim(cls, work: Workload) -> str | None:
        points: Any = work.space.points
        return "a query reads the list of its category" if points.values.shape[1] == 1 else None

    @classmethod
    def build(cls, space: Space, threads: int, **options: Any) -> tuple[Self, Array]:
        cls.refuse_options(options)
        order = np.arange(len(space))
        return cls(space.take(order)), order

    def search(self, seeker: Seeker, queries: Any) -> None:
        def listed(labels: Labels) -> _Lists:
            return _lists_of(self.space.points, labels)

        lists = self.derived(seeker.labels, listed)
        columns = list(zip(lists.codes, queries.values.T, strict=True))
        starts, stops = (
            np.column_stack([codes.searchsorted(own, side) for codes, own in columns])
            for side in ("left", "right")
        )
        _search(
            seeker, lists, starts, stops, np.argsort(stops - starts), np.zeros(len(columns), bool)
        )


def _lists_of(points: Any, labels: Labels) -> _Lists:
    sites, ids = labels.members()
    lowest = np.full(len(points), EMPTY, np.int32)
    np.minimum.at(lowest, sites, ids)
    by_id = np.argsort(lowest, kind="stable").astype(np.int32)
    codes = np.ascontiguousarray(points.values[by_id].T)
    by_category = by_id[np.argsort(codes, kind="stable")]
    return _Lists(np.vstack([by_category, by_id]), np.sort(codes), lowest)


@kernel
def _search(
    seeker: Seeker, lists: _Lists, starts: Array, stops: Array, turns: Array, done: Array
) -> None:
    ruler: Any = seeker.ruler
    for query in range(seeker.size()):
        probe = ruler.focus(query)
        for column in range(len(done)):
            done[column] = False
        for turn in range(len(done) + 1):
            column, start, stop = len(done), 0, len(lists.lowest_ids)
            if turn < len(done):
                column = turns[query, turn]
                start, stop = starts[query, column], stops[query, column]
            bound = _least_distance(ruler.penalties, done)
            for place in range(start, stop):
                site = lists.sites[column, place]
                late = lists.lowest_ids[site] > seeker.collector.latest(query)
                if bound > seeker.horizon(query) or (
                    late and bound >= seeker.collector.reach(query)
                ):
                    break
                seeker.tally.work[0] += 2 * len(done)
                if not _shares(ruler, query, site, done):
                    seeker.visit(query, probe, site)
            if turn < len(done):
                done[column] = True


@inline
def _least_distance(penalties: Array, differing: Array) -> float:
    """Summed in the ruler's order, so it is the very distance of a site that differs no more."""
    total = 0.0
    for column in range(len(penalties)):
        total += penalties[column] * differing[column]
    return math.sqrt(total)


@inline
def _shares(ruler: Any, query: int, site: int, columns: Array) -> bool:
    shared = False
    for column in range(len(columns)):
        shared |= columns[column] and ruler.sites[site, column] == ruler.queries[query, column]
    return shared
