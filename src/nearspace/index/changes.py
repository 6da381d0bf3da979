"""Adding and removing items, for every metric and method.

This is Bentley and Saxe's logarithmic method. New items form a segment of their own, and a segment
is merged into the one before it once their sizes are alike, so there are only a few. A removed
item is only marked until its segment is rebuilt. Segments hold ascending ranges of ids.
"""

from collections.abc import Iterator, Sequence, Set
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nearspace._jit import Array
from nearspace.index.snapshot import Snapshot
from nearspace.limits import MOST_ITEMS
from nearspace.search.ids import IdMap, much_repeated, plain_id_map
from nearspace.search.method import Workload
from nearspace.search.planner import METHODS, plan
from nearspace.search.scan import Scan
from nearspace.search.segment import Members, Segment, all_members, build_segment, distinct
from nearspace.space import Space

_GROWTH = 2.5  # each segment is more than this many times the size of the next
_FEW_COPIES = 4096  # in fewer new items, looking for copies costs more than it could save
_MOST_REMOVED = 0.25  # the share of a segment's sites


class Unbuilt(Scan):
    """Stands in for a saved structure that this version cannot use."""


def with_added(snapshot: Snapshot, items: Any, threads: int) -> Snapshot:
    """This snapshot and the items, which take the next ids."""
    space = snapshot.read(items)
    if snapshot.next_id + len(space) > MOST_ITEMS:
        raise ValueError(f"an index gives out at most {MOST_ITEMS:,} ids: build a new one")
    for start in range(0, len(space), limit := snapshot.segment_limit):
        rows = np.arange(start, min(start + limit, len(space)))
        snapshot = _with_space(snapshot, space.take(rows) if len(space) > limit else space, threads)
    return snapshot


def _with_space(snapshot: Snapshot, space: Space, threads: int) -> Snapshot:
    next_id = snapshot.next_id + len(space)
    kept, size = list(snapshot.segments), len(space)
    while kept and _weight(kept[-1]) <= min(_GROWTH * size, snapshot.segment_limit - size):
        size += _weight(kept.pop())
    parts = [segment.members() for segment in snapshot.segments[len(kept) :]]
    parts.append(Members(space, np.arange(snapshot.next_id, next_id, dtype=np.int32)))
    sites, id_map = _sites_of(parts)
    work = Workload(sites, threads)
    if not kept:  # the method is planned anew whenever everything is rebuilt
        prototype = snapshot.prototype if snapshot.next_id else space.take(np.arange(0))
        snapshot = replace(snapshot, prototype=prototype, plan=plan(work, snapshot.method))
    segments = *kept, segment_like(snapshot, work, id_map)
    return replace(snapshot, segments=segments, size=snapshot.size + len(space), next_id=next_id)


def with_removed(snapshot: Snapshot, ids: ArrayLike, threads: int) -> Snapshot:
    """This snapshot without the items of these ids, all of which must be there."""
    doomed = _checked_ids(ids)
    kept, found = [], [np.zeros(0, np.int32)]
    for segment in snapshot.segments:
        id_map, removed = segment.id_map.without(doomed)
        found.append(removed)
        if not len(removed):
            kept.append(segment)
        elif (living := np.count_nonzero(id_map.sizes())) > 0:
            segment = segment.with_id_map(id_map)
            worn = living < (1 - _MOST_REMOVED) * id_map.sites() and snapshot.memory is None
            kept.append(rebuilt(snapshot, segment, threads) if worn else segment)
    if sum(map(len, found)) < len(doomed):
        absent = np.setdiff1d(doomed, np.concatenate(found))[0]
        why = "it was removed already" if 0 <= absent < snapshot.next_id else "there never was"
        raise ValueError(f"there is no item with id {absent} ({why}), so nothing was removed")
    size = snapshot.size - len(doomed)
    captions = snapshot.captions and snapshot.captions.without(doomed)
    return replace(snapshot, segments=tuple(kept), size=size, captions=captions)


def purged(snapshot: Snapshot, segment: Segment, threads: int) -> Segment:
    """The segment without its removed sites."""
    return segment if segment.id_map.sizes().all() else rebuilt(snapshot, segment, threads)


def completed(snapshot: Snapshot, segment: Segment, threads: int) -> Segment:
    return rebuilt(snapshot, segment, threads) if isinstance(segment.method, Unbuilt) else segment


def rebuilt(snapshot: Snapshot, segment: Segment, threads: int) -> Segment:
    sites, id_map = _sites_of([segment.members()])
    return segment_like(snapshot, Workload(sites, threads), id_map)


def segment_like(snapshot: Snapshot, work: Workload, id_map: IdMap) -> Segment:
    """A segment of the planned method, unless the sites are too few for it or do not suit it."""
    if Scan.claim(work):
        return build_segment(Scan, work, id_map)
    kind = METHODS.get(snapshot.plan.method)
    if kind is None or kind.objection(work.space):
        kind = METHODS[plan(work, snapshot.method).method]
    return build_segment(kind, work, id_map, **snapshot.options)


def _sites_of(parts: Sequence[Members]) -> tuple[Space, IdMap]:
    """The parts as one. They are put in order of id only if some are copies, which need that."""
    space, ids = members = all_members(parts)
    if len(ids) >= _FEW_COPIES and much_repeated(space.points):
        return distinct(*members.in_order())
    return Space(space.points.trimmed(), space.metric), plain_id_map(ids)


def _weight(segment: Segment) -> int:
    return segment.id_map.sites() + len(segment.id_map.duplicates)


def _checked_ids(ids: Any) -> Array:
    given = np.asarray(list(ids) if isinstance(ids, Set | Iterator) else ids)
    if given.size and given.dtype.kind not in "iu":
        advice = ": use index.ids[mask]" if given.dtype == bool else ""
        raise TypeError(f"ids must be whole numbers, not {given.dtype.name}{advice}")
    return np.unique(given).astype(np.int64)
