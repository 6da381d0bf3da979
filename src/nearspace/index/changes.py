"""Adding and removing items, for every metric and method.

This is Bentley and Saxe's logarithmic method. New items form a segment of their own, and a segment
is merged into the one before it once their sizes are alike, so there are only a few. A removed
item is only marked until its segment is rebuilt. Segments hold ascending ranges of ids.
"""

from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nearspace._jit import Array
from nearspace.index.contents import Contents
from nearspace.index.pieces import joined
from nearspace.index.planner import METHODS, plan
from nearspace.limits import MOST_ITEMS
from nearspace.points import Dense, Points
from nearspace.points.bits import BitRows
from nearspace.search.labels import REMOVED, Labels, plain_labels, sizes_of
from nearspace.search.scan import Scan
from nearspace.search.segment import Segment, build_segment, distinct
from nearspace.space import Space

_GROWTH = 2.5  # each segment is more than this many times the size of the next
_FEW_COPIES = 4096  # in fewer new items, looking for copies costs more than it could save
_MOST_REMOVED = 0.25  # the share of a segment's sites

Part = tuple[Space, Array]  # items and their ids


class Unbuilt(Scan):
    """Stands in for a saved structure that this version cannot use."""


def with_added(contents: Contents, items: Any, threads: int) -> Contents:
    """These contents and the items, which take the next ids."""
    space = _read(contents, items)
    if contents.next_id + len(space) > MOST_ITEMS:
        raise ValueError(f"an index gives out at most {MOST_ITEMS:,} ids: build a new one")
    for start in range(0, len(space), limit := contents.segment_limit):
        rows = np.arange(start, min(start + limit, len(space)))
        contents = _with_space(contents, space.take(rows) if len(space) > limit else space, threads)
    return contents


def _with_space(contents: Contents, space: Space, threads: int) -> Contents:
    next_id = contents.next_id + len(space)
    kept, size = list(contents.segments), len(space)
    while kept and _weight(kept[-1]) <= min(_GROWTH * size, contents.segment_limit - size):
        size += _weight(kept.pop())
    parts = list(map(_items, contents.segments[len(kept) :]))
    parts.append((space, np.arange(contents.next_id, next_id, dtype=np.int32)))
    sites, labels = _sites_of(parts)
    if not kept:  # the method is planned anew whenever everything is rebuilt
        blank = contents.blank if contents.next_id else space.take(np.arange(0))
        contents = replace(contents, blank=blank, plan=plan(sites, contents.method, threads))
    segments = *kept, segment_like(contents, sites, labels, threads)
    return replace(contents, segments=segments, size=contents.size + len(space), next_id=next_id)


def with_removed(
    contents: Contents, segments: Iterable[Segment], ids: ArrayLike, threads: int
) -> Contents:
    """These contents without the items of these ids, all of which must be there."""
    doomed = _checked_ids(ids)
    kept, found = [], [np.zeros(0, np.int32)]
    for segment in segments:
        labels, removed = _without(segment.labels, doomed)
        found.append(removed)
        if not len(removed):
            kept.append(segment)
        elif (living := np.count_nonzero(sizes_of(labels))) > 0:
            segment = Segment(segment.method, labels)
            worn = living < (1 - _MOST_REMOVED) * len(labels.ids) and contents.memory is None
            kept.append(rebuilt(contents, segment, threads) if worn else segment)
    if sum(map(len, found)) < len(doomed):
        absent = np.setdiff1d(doomed, np.concatenate(found))[0]
        why = "it was removed already" if 0 <= absent < contents.next_id else "there never was"
        raise ValueError(f"there is no item with id {absent} ({why}), so nothing was removed")
    size = contents.size - len(doomed)
    captions = contents.captions and contents.captions.without(doomed)
    return replace(contents, segments=tuple(kept), size=size, captions=captions)


def purged(contents: Contents, segment: Segment, threads: int) -> Segment:
    """The segment without its removed sites."""
    return segment if sizes_of(segment.labels).all() else rebuilt(contents, segment, threads)


def completed(contents: Contents, segment: Segment, threads: int) -> Segment:
    return rebuilt(contents, segment, threads) if isinstance(segment.method, Unbuilt) else segment


def rebuilt(contents: Contents, segment: Segment, threads: int) -> Segment:
    return segment_like(contents, *_sites_of([segment.items()]), threads)


def segment_like(contents: Contents, sites: Space, labels: Labels, threads: int) -> Segment:
    """A segment of the planned method, unless the sites are too few for it or do not suit it."""
    if Scan.claim(sites):
        return build_segment(Scan, sites, labels, threads)
    kind = METHODS.get(contents.plan.method)
    if kind is None or kind.objection(sites):
        kind = METHODS[plan(sites, contents.method, threads).method]
    return build_segment(kind, sites, labels, threads, **contents.options)


def _read(contents: Contents, items: Any) -> Space:
    points, metric = contents.blank.points, contents.blank.metric
    if isinstance(items, list | tuple) and not items:
        return contents.blank
    if contents.next_id == 0 and _may_be_formless(points):
        return Space.of(items, metric)
    return Space(contents.blank.read(items), metric)


def _may_be_formless(blank: Points) -> bool:
    """An empty list does not say what its items are like, and is read as one column."""
    if isinstance(blank, BitRows):
        return blank.length == 1
    return isinstance(blank, Dense) and blank.columns == 1


def _items(segment: Segment) -> Part:
    """`Segment.items`, with no copy if each site is one item."""
    plain = segment.labels.ids.min() >= 0
    return (segment.method.space, segment.labels.ids) if plain else segment.items()


def _sites_of(parts: Sequence[Part]) -> tuple[Space, Labels]:
    """The parts as one. They are put in order of id only if there are twins, which need that."""
    space, ids = joined([space for space, _ in parts]), np.concatenate([i for _, i in parts])
    space = Space(space.points.trimmed(), space.metric)
    if len(ids) < _FEW_COPIES or not len(distinct(space, ids)[1].twins):
        return space, plain_labels(ids)
    return distinct(*in_order([(space, ids)]))


def _weight(segment: Segment) -> int:
    return len(segment.labels.ids) + len(segment.labels.twins)


def in_order(parts: Sequence[Part]) -> Part:
    """The parts as one, with ascending ids."""
    space, ids = joined([space for space, _ in parts]), np.concatenate([i for _, i in parts])
    lowest = ids.min()
    places = np.full(ids.max() - lowest + 1, -1, np.int32)  # ids are distinct, so no sort is needed
    places[ids - lowest] = np.arange(len(ids), dtype=np.int32)
    order = places[places >= 0].astype(np.int64)
    return Space(space.points.take(order).trimmed(), space.metric), ids[order]


def _checked_ids(ids: Any) -> Array:
    given = np.asarray(list(ids) if isinstance(ids, Set | Iterator) else ids)
    if given.size and given.dtype.kind not in "iu":
        advice = ": use index.ids[mask]" if given.dtype == bool else ""
        raise TypeError(f"ids must be whole numbers, not {given.dtype.name}{advice}")
    return np.unique(given).astype(np.int64)


def _without(labels: Labels, doomed: Array) -> tuple[Labels, Array]:
    """The labels without these ids, and those of the ids that they had."""
    doomed = doomed[doomed >= 0]  # a negative label is no id
    alone, grouped = np.isin(labels.ids, doomed), np.isin(labels.twins, doomed)
    removed = np.concatenate([labels.ids[alone], labels.twins[grouped]])
    if not len(removed):
        return labels, removed
    ids = labels.ids.copy()
    ids[alone] = REMOVED
    starts = labels.starts - np.flatnonzero(grouped).searchsorted(labels.starts)
    return Labels(ids, starts.astype(np.int32), labels.twins[~grouped]), removed
