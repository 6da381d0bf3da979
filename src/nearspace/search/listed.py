"""A scan of the few ids that a filter leaves, where they lie and with nothing to build."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, NoReturn

import numpy as np

from nearspace._jit import Array, inline, kernel
from nearspace._jit.vectors import prefetch
from nearspace.points import Points
from nearspace.points.ragged import offsets_of
from nearspace.search.context import SearchContext
from nearspace.search.geometry import row_bytes
from nearspace.search.method import Method
from nearspace.search.segment import Segment
from nearspace.space import Space

_AHEAD = 2  # rows that are fetched while one is measured


class IdLists(NamedTuple):
    """The ids that have each code of a tag. List 0 is for the code of an unseen value, -1."""

    ids: Array
    starts: Array

    @classmethod
    def of(cls, ids: Array, codes: Array) -> "IdLists":
        return cls(ids[np.argsort(codes, kind="stable")], offsets_of(np.bincount(codes + 1)))

    def ranges(self, codes: Any) -> tuple[Array, Array]:
        return self.starts.take(codes + 1, mode="clip"), self.starts.take(codes + 2, mode="clip")

    def only(self, mask: Array) -> "IdLists":
        kept = mask[self.ids]
        return IdLists(self.ids[kept], offsets_of(kept)[self.starts])


@dataclass(frozen=True, eq=False)
class Listed(Method):
    """Each query measures the `ids`, or with `lists` those that its first test asks for."""

    below: int
    sites: Array  # of each id, from the one above `below`
    ids: Array
    lists: IdLists | None = None

    @classmethod
    def segment(cls, whole: Segment, ids: Array, lists: IdLists | None = None) -> Segment:
        """The ids are int32, and were all in `whole`, which may have lost some since."""
        return Segment(cls(whole.method.space, *whole.sites_by_id, ids, lists), whole.id_map)

    @classmethod
    def build(cls, space: Space, threads: int, **options: Any) -> NoReturn:
        raise TypeError("it serves a filter, and is no part of an index")

    def search(self, context: SearchContext, queries: Points) -> None:
        self.scanner(context)(self.ids)

    def scanner(self, context: SearchContext) -> Callable[[Array], object]:
        """`search`, ready to be repeated with other ids."""
        ranges = np.zeros(context.size(), np.int64), np.full(context.size(), 2**31)
        if self.lists and context.allowed.tests:
            ranges = self.lists.ranges(context.allowed.tests[0].wanted)
        context, rows = context._replace(lowest=-math.inf), row_bytes(self.space.points)
        call: Any = _scan_ids.bind(context, self.below, self.sites, rows, *ranges, self.ids)
        return partial(call.func, *call.args[:-1])


@kernel
def _scan_ids(
    context: SearchContext,
    below: int,
    sites: Array,
    rows: Array,
    starts: Array,
    stops: Array,
    ids: Array,
) -> None:
    for query in range(context.size()):
        prepared, stop = context.ruler.focus(query), min(stops[query], len(ids))
        for place in range(starts[query], stop):
            coming = _site(below, sites, ids[min(place + _AHEAD, stop - 1)])
            for line in range(0, min(rows.shape[1], 2048), 64):
                prefetch(rows, max(coming, 0) * rows.shape[1] + line)
            site, worst = _site(below, sites, ids[place]), context.collector.worst_distance(query)
            if site >= 0 and context.allowed.allows(query, ids[place]):
                distance = context.measure(query, prepared, site, worst)
                if distance <= worst:
                    context.collector.take(query, ids[place], distance)


@inline
def _site(below: int, sites: Array, id_: int) -> int:
    return int(sites[min(max(id_ - below, 0), len(sites) - 1)])
