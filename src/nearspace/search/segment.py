"""A built method with the ids of its sites. An index is one or more of these."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from nearspace._jit import Array, using_threads
from nearspace.limits import MOST_ITEMS
from nearspace.search.ids import IdMap, merge_duplicates
from nearspace.search.method import Method, Workload
from nearspace.space import Space

_SUBSET_OVERHEAD = 32  # in sites
_LEAST_ROOM = 100_000


class Members(NamedTuple):
    """Items of an index, with their ids. Asked as queries, none of them finds itself."""

    space: Space
    ids: Array

    def take(self, rows: Array) -> "Members":
        return Members(self.space.take(rows), self.ids[rows])

    def in_order(self) -> "Members":
        """With ascending ids. There must be at least one."""
        lowest = self.ids.min()
        places = np.full(self.ids.max() - lowest + 1, -1, np.int32)  # distinct ids need no sort
        places[self.ids - lowest] = np.arange(len(self.ids), dtype=np.int32)
        space, ids = self.take(places[places >= 0].astype(np.int64))
        return Members(Space(space.points.trimmed(), space.metric), ids)


def joined(spaces: Sequence[Space]) -> Space:
    first, *others = spaces
    if not others:
        return first
    return Space(first.points.join([other.points for other in others]), first.metric)


def all_members(parts: Sequence[Members]) -> Members:
    spaces, ids = zip(*parts, strict=True)
    return Members(joined(spaces), np.concatenate(ids))


@dataclass(frozen=True, eq=False)
class Segment:
    method: Method
    id_map: IdMap

    def with_id_map(self, id_map: IdMap) -> "Segment":
        """With some of its ids, so the subsets of all of them still hold all that is allowed."""
        fewer = Segment(self.method, id_map)
        vars(fewer).update(subsets=self.subsets.copy(), kept=vars(self).get("kept", 0))
        return fewer

    @cached_property
    def subsets(self) -> dict[Hashable, Any]:
        """What filtered searches have worked out and may use again. Each value has `ids`."""
        return {}

    @cached_property
    def views(self) -> WeakKeyDictionary[Any, Any]:
        """Each subset as a segment. Unlike the subsets, these hold for this id map alone."""
        return WeakKeyDictionary()

    def keep(self, key: Hashable, subset: Any) -> Any:
        """Add to the `subsets`, which start afresh when they are three times the segment's size."""
        size = len(subset.ids) + _SUBSET_OVERHEAD
        kept = vars(self).get("kept", 0) + size
        if kept > 3 * self.id_map.sites() + _LEAST_ROOM:
            self.subsets.clear()
            kept = size
        self.subsets[key], vars(self)["kept"] = subset, kept
        return subset

    def members(self, start: int = 0, stop: int = MOST_ITEMS) -> Members:
        """The items with ids in this range, in the method's order. They may share its memory."""
        sites, ids = self.id_map.members()
        if start > 0 or stop < MOST_ITEMS:
            wanted = (start <= ids) & (ids < stop)
            sites, ids = sites[wanted], ids[wanted]
        whole = len(sites) == self.id_map.sites() and not self.id_map.has_duplicates()
        return Members(self.method.space if whole else self.method.space.take(sites), ids)

    def widened(self, factor: float) -> "Segment":
        return self if factor == 1 else Segment(self.method.widened(factor), self.id_map)

    def holds(self, ids: Array) -> Array:
        """Which of these ids are here."""
        return self.sites_of(ids) >= 0

    def sites_of(self, ids: Array) -> Array:
        """The site of each id, or -1 if it is not here."""
        below, sites = self.sites_by_id
        return sites.take(ids - below, mode="clip")

    @cached_property
    def sites_by_id(self) -> tuple[int, Array]:
        """A site or -1 for each id from just below the lowest to just above the highest."""
        sites, ids = self.id_map.members()
        below = int(ids.min()) - 1
        by_id = np.full(int(ids.max()) - below + 2, -1, np.int32)
        by_id[ids - below] = sites
        return below, by_id

    @cached_property
    def distance_cost(self) -> float:
        """The nanoseconds that it takes to measure one site, wherever that lies in memory."""
        return self.method.space.metric.cost(self.method.space.points) + 10

    def first_id(self, site: int) -> int:
        sites, ids = self.id_map.members()
        return int(ids[min(int(np.searchsorted(sites, site)), len(ids) - 1)])


def distinct(space: Space, ids: Array | None = None) -> tuple[Space, IdMap]:
    """The sites to store for these items. Their ids ascend, and by default count from 0."""
    ids = np.arange(len(space), dtype=np.int32) if ids is None else ids
    rows, id_map = merge_duplicates(space.points, ids)
    return space if rows is None else space.subset(rows), id_map


def build_segment(kind: type[Method], work: Workload, id_map: IdMap, **options: Any) -> Segment:
    with using_threads(work.threads):
        method, order = kind.build_for(work.space, work, **options)
        return Segment(method, id_map.take(order))
