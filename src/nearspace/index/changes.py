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
from nearspace.points.names import (
    INDEX,
    KEY,
    Names,
    checked_keys,
    index_of,
    own_index_of,
    read_names,
)
from nearspace.search.ids import IdMap, much_repeated, plain_id_map
from nearspace.search.method import Workload
from nearspace.search.planner import METHODS, plan
from nearspace.search.scan import Scan
from nearspace.search.segment import Members, Segment, all_members, build_segment, distinct
from nearspace.search.tags import extended, tag_values, unknown_tag
from nearspace.space import Space
from nearspace.tables.frames import asks_by_name

_GROWTH = 2.5  # each segment is more than this many times the size of the next
_FEW_COPIES = 4096  # in fewer new items, looking for copies costs more than it could save
_MOST_REMOVED = 0.25  # the share of a segment's sites


class Unbuilt(Scan):
    """Stands in for a saved structure that this version cannot use."""


def with_added(
    snapshot: Snapshot, items: Any, names: Any, tags: Any, threads: int, replacing: bool = False
) -> Snapshot:
    """This snapshot and the items, which take the next ids and may replace those of their names."""
    space, before = snapshot.read(items), snapshot
    names = names if names is None or isinstance(names, Names) else read_names(names)
    if snapshot.next_id + len(space) > MOST_ITEMS:
        raise ValueError(f"an index gives out at most {MOST_ITEMS:,} ids: build a new one")
    snapshot = labelled(snapshot, snapshot.next_id, len(space), items, names, tags)
    if isinstance(names, np.ndarray) and before.names:
        places, older = find(before, names)
        if len(older) and replacing:
            snapshot = with_removed(snapshot, older, threads)
        elif len(older) and before.names.are_unique:
            raise ValueError(
                f"an item is named {names.tolist()[places[0]]!r} already, so nothing was added: "
                "upsert replaces it"
            )
    for start in range(0, len(space), limit := snapshot.segment_limit):
        rows = np.arange(start, min(start + limit, len(space)))
        snapshot = _with_space(snapshot, space.take(rows) if len(space) > limit else space, threads)
    return snapshot


def labelled(
    snapshot: Snapshot, first: int, count: int, items: Any, names: Any, tags: Any
) -> Snapshot:
    """With the names and tags of this many items, whose ids start at `first`."""
    if not count and names is None and tags is None:
        return snapshot
    values = tag_values(tags, items)
    for name in values.keys() - snapshot.tags.keys() if first else ():
        raise unknown_tag(name, snapshot.tags)
    if lacking := [name for name in snapshot.tags if name not in values]:
        if not asks_by_name(items):
            raise ValueError(
                f"these items need the tag {lacking[0]!r}, as in tags={{name: values}}"
            )
        values = {**values, **tag_values(lacking, items)}
    named = _with_names(snapshot.names, first, count, items, names)
    if named is snapshot.names and not values:
        return snapshot
    return replace(snapshot, names=named, tags=extended(snapshot.tags, values, count))


def _with_names(
    names: Names | None, first: int, count: int, items: Any, given: Any
) -> Names | None:
    if isinstance(given, Names):  # the command line's own, which may repeat
        return given
    if given is None:
        if names and names.are_unique:
            raise ValueError("every item of this index has a name, so pass names=")
        if (index := (index_of if names else own_index_of)(items)) is None or len(index) != count:
            return names
        is_text = index.dtype == object
        fits = (names.heading, names.are_text) == (INDEX, is_text) if names else not first
        return (names or Names(INDEX)).plus(first, index) if fits else names
    if names is None and first:
        raise ValueError("the items of this index have no names: build it with names=")
    keys, names = checked_keys(given, count), names or Names(KEY)
    if count and names.runs and names.are_text != (keys.dtype == object):
        kind = "text" if names.are_text else "whole numbers"
        raise TypeError(f"the names of this index are {kind}, so these must be too")
    return names.plus(first, keys)


def find(snapshot: Snapshot, names: Array) -> tuple[Array, Array]:
    """A place in `names` and an id, for each item that has one of them."""
    if snapshot.names is None:
        raise ValueError("the items of this index have no names: build it with names=")
    places, ids = snapshot.names.find(names)
    present = snapshot.holds(ids)
    return places[present], ids[present]


def ids_of(snapshot: Snapshot, given: Any) -> Array:
    """The ids with these names, in their order. Each name must be there."""
    places, ids = find(snapshot, names := read_names(given))
    if len(absent := np.flatnonzero(np.bincount(places, minlength=len(names)) == 0)):
        raise ValueError(f"no item is named {names.tolist()[absent[0]]!r}")
    return ids[np.lexsort((ids, places))]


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
    doomed = np.unique(checked_ids(ids))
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
    return replace(snapshot, segments=tuple(kept), size=snapshot.size - len(doomed))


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


def checked_ids(ids: Any) -> Array:
    given = np.asarray(list(ids) if isinstance(ids, Set | Iterator) else ids)
    if given.size and given.dtype.kind not in "iu":
        advice = ": use index.ids[mask]" if given.dtype == bool else ""
        raise TypeError(f"ids must be whole numbers, not {given.dtype.name}{advice}")
    return given.ravel().astype(np.int64)
