"""All pairs of sites from a method that lists them itself, put in order by one sort of keys."""

from collections.abc import Callable
from typing import Any

import numpy as np

from nearspace._jit import Array, inline, kernel, run_chunks
from nearspace._jit.vectors import at, store
from nearspace.points.ragged import offsets_of
from nearspace.search.batch import Batch
from nearspace.search.results import Matches

_ROW = 2**31 - 1


@inline
def pair_key(row: int, other: int, distance: int) -> np.uint64:
    """Keys sort by the lower row, then by a distance below 4, then by the higher row."""
    return np.uint64(np.int64(min(row, other)) << 33 | distance << 31 | max(row, other))


@inline
def _fields(key: Any) -> tuple[Any, Any, Any]:
    """What `pair_key` was given, from the key as an int64."""
    return key >> 33 & _ROW, key & _ROW, key >> 31 & 3


def joined(batch: Batch, sites: int, check_room: Callable[[int], None]) -> Matches:
    """Each item's matches among the later ones, in one segment. No evaluations are counted."""
    [segment], rows, count = batch.segments, batch.sources[0].rows.astype(np.int32), len(batch)
    method, parts, sizes = segment.method, [], [0]
    plain = segment.id_map.sites() == count and not segment.id_map.has_duplicates()
    labels = rows if plain else np.arange(segment.id_map.sites(), dtype=np.int32)

    def work(start: int, stop: int) -> None:
        for keys in method.join(start, stop, float(batch.radii[0]), labels):
            parts.append(keys)
            sizes[0] += len(keys)  # a race between threads only delays the refusal
            check_room(sizes[0])

    fewest, most = method.batch
    run_chunks(work, len(labels), batch.threads, smallest=fewest, largest=most, label="Searching")
    keys = np.concatenate(parts)
    parts.clear()
    if not plain:
        keys = _for_each_copy(keys.view(np.int64), segment.id_map.sizes(), rows, check_room)
    keys.sort()
    others, distances, ids = keys.view(np.int64), np.empty(len(keys)), np.asarray(batch.ids)
    offsets = np.zeros(count + 1, np.int64)
    _unpack(others, offsets[1:], distances)
    np.cumsum(offsets, out=offsets)
    facts = np.arange(count), np.zeros(count, np.int64), np.ones(count, bool), sites
    return Matches(
        offsets, others if ids.max(initial=0) < count else ids[others], distances, *facts
    )


def _for_each_copy(
    keys: Array, sizes: Array, rows: Array, check_room: Callable[[int], None]
) -> Array:
    """The pairs of rows, from those of sites. Each site has so many of the rows, in turn."""
    repeated, sizes = np.flatnonzero(sizes > 1), sizes.astype(np.int64)
    left, right, _ = _fields(keys)
    total = (sizes[left] * sizes[right]).sum() + (
        sizes[repeated] * (sizes[repeated] - 1)
    ).sum() // 2
    check_room(int(total))
    pairs = np.empty(total, np.uint64)
    _expand(np.append(keys, repeated << 33 | repeated), offsets_of(sizes), rows, pairs)
    return pairs


@kernel
def _expand(keys: Array, firsts: Array, rows: Array, pairs: Array) -> None:
    count = 0
    for key in keys:
        left, right, distance = _fields(key)
        for ours in range(at(firsts, left), at(firsts, left + 1)):
            for theirs in range(max(at(firsts, right), ours + 1), at(firsts, right + 1)):
                store(pairs, count, pair_key(at(rows, ours), at(rows, theirs), distance))
                count += 1


@kernel
def _unpack(keys: Array, counts: Array, distances: Array) -> None:
    """Count the pairs of each lower row, and leave only the higher row in each key."""
    for pair, key in enumerate(keys):
        row, other, distance = _fields(key)
        store(counts, row, at(counts, row) + 1)
        store(distances, pair, float(distance))
        store(keys, pair, other)
