"""The collector seam. A collector says how far is still interesting, and takes sites.

Each has `reach(query)`, the largest distance that it would take; `horizon(query)`, beyond which a
method may skip sites; and `take(query, id, distance)`, which returns whether a higher id at the
same distance could still be wanted. If it `shrinks()`, near sites are best offered first.
"""

import math
from typing import NamedTuple

import numpy as np

from nearspace._jit import Array, inline, record
from nearspace._jit.vectors import (
    Vector,
    bits,
    lane_numbers,
    load,
    maximum,
    minimum,
    popcount,
    shift_in,
    splat,
    store,
    where,
)

EMPTY = 2**31 - 1  # the id of a free place: it sorts after every real one
MOST_IN_ORDER = 64
_LANES = 8


@inline
def precedes(distance: Vector, label: Vector, other: Vector, other_label: Vector) -> Vector:
    """The one order of results: by distance, then by id."""
    return (distance < other) | ((distance == other) & (label < other_label))


@record
class Nearest(NamedTuple):
    """The k best so far. Free places hold the radius, so the k-th place is always the reach.

    Up to MOST_IN_ORDER are kept sorted. More form a heap, with node i at place k - i.
    """

    distances: Array
    ids: Array
    k: int
    shrink: float  # 1 / (1 + epsilon)

    def reach(self, query: int) -> float:
        return load(self.distances, query * self.ids.shape[1] + self.k - 1, 0.0)  # type: ignore[no-any-return]

    def shrinks(self) -> bool:
        return True

    def horizon(self, query: int) -> float:
        last = query * self.ids.shape[1] + self.k - 1
        reach: float = load(self.distances, last, 0.0)
        if self.shrink == 1 or load(self.ids, last, 0.0) == EMPTY:
            return reach
        return reach * self.shrink

    def take(self, query: int, label: int, distance: float) -> bool:
        if self.k > MOST_IN_ORDER:
            return self.sift(query * self.ids.shape[1] + self.k, label, distance)
        return self.insert(query, label, distance)

    def at(self, place: int) -> tuple[float, int]:
        return load(self.distances, place, 0.0), load(self.ids, place, 0.0)

    def sift(self, end: int, label: int, distance: float) -> bool:
        """Put the hit in the place of the worst, if it is better, and let it sink."""
        node, (worst, worst_id) = 1, self.at(end - 1)
        if not precedes(distance, label, worst, worst_id):
            return False
        while 2 * node <= self.k:
            left, left_id = self.at(end - 2 * node)
            right, right_id = self.at(end - min(2 * node + 1, self.k))
            child = 2 * node + int(precedes(left, left_id, right, right_id))
            worst, worst_id = self.at(end - child)
            if not precedes(distance, label, worst, worst_id):
                break
            store(self.distances, end - node, worst)
            store(self.ids, end - node, worst_id)
            node = child
        store(self.distances, end - node, distance)
        store(self.ids, end - node, np.int32(label))
        return node > 1

    def insert(self, query: int, label: int, distance: float) -> bool:
        """Insertion with no branch that depends on where the hit belongs, unless it is tied."""
        start, ahead = query * self.ids.shape[1], 0
        below, below_ids = splat(-1.0, _LANES), splat(np.int32(0), _LANES)
        for rank in range(0, self.ids.shape[1], _LANES):
            held = load(self.distances, start + rank, _LANES)
            ids, ranks = load(self.ids, start + rank, _LANES), lane_numbers(_LANES) + rank
            ahead += popcount(bits(held < distance))
            tied = bits(held == distance)
            if tied:
                ahead += popcount(tied & bits(ids < label))
            moved, moved_ids = shift_in(held, below), shift_in(ids, below_ids)
            store(self.distances, start + rank, maximum(minimum(held, distance), moved))
            moved_ids = where(ranks == ahead, label, moved_ids)
            store(self.ids, start + rank, where(ranks < ahead, ids, moved_ids))
            below, below_ids = held, ids
        return ahead < self.k - 1


def new_nearest(queries: int, k: int, radii: Array, epsilon: float) -> Nearest:
    shape = queries, k + _LANES if k > MOST_IN_ORDER else -(-k // _LANES) * _LANES
    distances = np.empty(shape)
    distances[:] = radii[:, None]
    shrink = math.nextafter(1 / (1 + epsilon), 1) if epsilon else 1.0
    return Nearest(distances, np.full(shape, EMPTY, np.int32), k, shrink)


@record
class Within(NamedTuple):
    """Hits in order of arrival. Past the end of the buffers it only counts them."""

    radii: Array
    queries: Array
    ids: Array
    distances: Array
    size: Array  # one number

    def reach(self, query: int) -> float:
        return load(self.radii, query, 0.0)  # type: ignore[no-any-return]

    horizon = reach

    def shrinks(self) -> bool:
        return False

    def take(self, query: int, label: int, distance: float) -> bool:
        place = self.size[0]
        self.size[0] = place + 1
        if place < len(self.ids):
            store(self.queries, place, np.int32(query))
            store(self.ids, place, np.int32(label))
            store(self.distances, place, distance)
        return True


def new_within(radii: Array, capacity: int) -> Within:
    hits = np.empty(capacity, np.int32), np.empty(capacity, np.int32), np.empty(capacity)
    return Within(radii, *hits, np.zeros(1, np.int64))


@record
class Counter(NamedTuple):
    """A histogram for each query: bin b counts sites beyond radius b - 1 and within radius b."""

    radii: Array  # an ascending row for each query
    counts: Array

    def reach(self, query: int) -> float:
        return load(self.radii, (query + 1) * self.radii.shape[1] - 1, 0.0)  # type: ignore[no-any-return]

    horizon = reach
    shrinks = Within.shrinks

    def bin(self, query: int, distance: float) -> int:
        """The first radius that is at least `distance`; one past the last if none is."""
        start = low = query * self.radii.shape[1]
        size = self.radii.shape[1]
        while size > 1:
            half = size // 2
            low += half * int(load(self.radii, low + half - 1, 0.0) < distance)
            size -= half
        return low - start + int(load(self.radii, low, 0.0) < distance)

    def take(self, query: int, label: int, distance: float) -> bool:
        self.take_many(query, self.bin(query, distance), 1)
        return True

    def take_many(self, query: int, bin: int, sites: int) -> None:
        self.counts[query, bin] += sites


def new_counter(radii: Array) -> Counter:
    return Counter(radii, np.zeros(radii.shape, np.int64))
