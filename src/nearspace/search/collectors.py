"""The collector seam. A collector says how far is still interesting, and takes sites."""

import math
from typing import Protocol

import numpy as np

from nearspace._jit import Array, Family, inline, record, scramble
from nearspace._jit.vectors import (
    Vector,
    at,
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
def precedes(distance: Vector, id_: Vector, other: Vector, other_id: Vector) -> Vector:
    """The one order of results: by distance, then by id."""
    return (distance < other) | ((distance == other) & (id_ < other_id))


class Collector(Family, Protocol):
    """One that serves a single query can also `restart(query, radius)`."""

    def worst_distance(self, query: int) -> float:
        """The largest distance that it would take."""

    def pruning_radius(self, query: int) -> float:
        """The distance beyond which a method may skip sites."""
        return self.worst_distance(query)

    def shrinks(self) -> bool:
        """Whether near sites are best offered first."""
        return False

    def latest(self, query: int) -> int:
        """The highest id that it would take at exactly its worst distance."""
        return EMPTY

    def take(self, query: int, id_: int, distance: float) -> bool:
        """Returns whether a higher id at the same distance could still be wanted."""


@record
class Nearest(Collector):
    """The k best so far. The `last` place holds the worst distance, at first the radius.

    Up to MOST_IN_ORDER are kept sorted. More are piled up, and cut back to k whenever there are
    half as many again.
    """

    distances: Array
    ids: Array
    sizes: Array  # the places in use
    k: int
    last: int
    shrink: float  # 1 / (1 + epsilon)

    def worst_distance(self, query: int) -> float:
        return at(self.distances, query * self.ids.shape[1] + self.last)  # type: ignore[no-any-return]

    def shrinks(self) -> bool:
        return True

    def latest(self, query: int) -> int:
        return self.at(query * self.ids.shape[1] + self.last)[1]

    def pruning_radius(self, query: int) -> float:
        last = query * self.ids.shape[1] + self.last
        worst: float = at(self.distances, last)
        if self.shrink == 1 or at(self.ids, last) == EMPTY:
            return worst
        return worst * self.shrink

    def take(self, query: int, id_: int, distance: float) -> bool:
        if self.k > MOST_IN_ORDER:
            return self.pile(query, id_, distance)
        size = int(at(self.sizes, query))
        if size == self.k > 1:
            return self.insert(query, id_, distance)
        start = query * self.ids.shape[1]
        place = start + size
        while place > start:  # the first hits tend to come in order
            before = self.at(place - 1)
            if precedes(before[0], before[1], distance, id_):
                break
            self.put(place, before)
            place -= 1
        self.put(place, (distance, id_))
        store(self.sizes, query, np.int32(min(size + 1, self.k)))
        return bool(place < start + self.k - 1)

    def restart(self, query: int, radius: float) -> None:
        self.sizes[query] = 0
        for rank in range(self.ids.shape[1]):
            self.put(query * self.ids.shape[1] + rank, (radius, EMPTY))

    def at(self, place: int) -> tuple[float, int]:
        return at(self.distances, place), at(self.ids, place)

    def put(self, place: int, hit: tuple[float, int]) -> None:
        store(self.distances, place, hit[0])
        store(self.ids, place, np.int32(hit[1]))

    def pile(self, query: int, id_: int, distance: float) -> bool:
        start = query * self.ids.shape[1]
        worst, worst_id = self.at(start + self.last)
        size = int(self.sizes[query])
        if not precedes(distance, id_, worst, worst_id):
            return False
        self.put(start + size, (distance, id_))
        size += 1
        if size == (self.k if worst_id == EMPTY else self.k + self.k // 2):
            self.select(start, start + self.k - 1, start + size)
            self.put(start + self.last, self.at(start + self.k - 1))
            size = self.k
        self.sizes[query] = size
        return True

    def select(self, low: int, target: int, high: int) -> None:
        """Put at `target` the hit that belongs there, with the better ones before it."""
        while True:
            chosen = low + scramble(high) % (high - low)
            pivot, middle = self.at(chosen), low
            self.put(chosen, self.at(high - 1))
            for place in range(low, high - 1):
                hit = self.at(place)
                self.put(place, self.at(middle))
                self.put(middle, hit)
                middle += int(precedes(hit[0], hit[1], pivot[0], pivot[1]))
            self.put(high - 1, self.at(middle))
            self.put(middle, pivot)
            if middle == target:
                return
            low, high = (middle + 1, high) if middle < target else (low, middle)

    def insert(self, query: int, id_: int, distance: float) -> bool:
        """Insertion with no branch that depends on where the hit belongs, unless it is tied."""
        start, ahead = query * self.ids.shape[1], 0
        below, below_ids = splat(-math.inf, _LANES), splat(np.int32(0), _LANES)
        for rank in range(0, self.ids.shape[1], _LANES):
            held = load(self.distances, start + rank, _LANES)
            ids, ranks = load(self.ids, start + rank, _LANES), lane_numbers(_LANES) + rank
            ahead += popcount(bits(held < distance))
            tied = bits(held == distance)
            if tied:
                ahead += popcount(tied & bits(ids < id_))
            moved, moved_ids = shift_in(held, below), shift_in(ids, below_ids)
            store(self.distances, start + rank, maximum(minimum(held, distance), moved))
            moved_ids = where(ranks == ahead, id_, moved_ids)
            store(self.ids, start + rank, where(ranks < ahead, ids, moved_ids))
            below, below_ids = held, ids
        return ahead < self.k - 1


def new_nearest(queries: int, k: int, radii: Array, epsilon: float) -> Nearest:
    piled = k > MOST_IN_ORDER
    lanes = _LANES if k > 1 else 2  # `insert` takes whole vectors; `take` needs one spare place
    shape = queries, k + k // 2 + lanes if piled else -(-k // lanes) * lanes
    distances, ids = np.empty(shape), np.empty(shape, np.int32)
    kept = slice(-1 if piled else 0, None)
    distances[:, kept], ids[:, kept] = radii[:, None], EMPTY
    shrink = math.nextafter(1 / (1 + epsilon), 1) if epsilon else 1.0
    sizes = np.zeros(queries, np.int32)
    return Nearest(distances, ids, sizes, k, shape[1] - 1 if piled else k - 1, shrink)


@record
class Within(Collector):
    """Hits in order of arrival. Past the end of the buffers it only counts them."""

    radii: Array
    queries: Array
    ids: Array
    distances: Array
    size: Array  # one number

    def worst_distance(self, query: int) -> float:
        return at(self.radii, query)  # type: ignore[no-any-return]

    def take(self, query: int, id_: int, distance: float) -> bool:
        place = self.size[0]
        self.size[0] = place + 1
        if place < len(self.ids):
            store(self.queries, place, np.int32(query))
            store(self.ids, place, np.int32(id_))
            store(self.distances, place, distance)
        return True

    def restart(self, query: int, radius: float) -> None:
        self.radii[query], self.size[0] = radius, 0


def new_within(radii: Array, capacity: int) -> Within:
    hits = np.empty(capacity, np.int32), np.empty(capacity, np.int32), np.empty(capacity)
    return Within(radii, *hits, np.zeros(1, np.int64))


@inline
def _weight(weights: Array | None, id_: int) -> float:
    if weights is None:
        return 1
    return at(weights, id_)  # type: ignore[no-any-return]


@record
class Counter(Collector):
    """A histogram for each query: bin b counts sites beyond radius b - 1 and within radius b."""

    radii: Array  # an ascending row for each query
    counts: Array
    weights: Array | None = None  # what each id counts for, if not 1

    def worst_distance(self, query: int) -> float:
        return at(self.radii, (query + 1) * self.radii.shape[1] - 1)  # type: ignore[no-any-return]

    def bin(self, query: int, distance: float) -> int:
        """The first radius that is at least `distance`; one past the last if none is."""
        size: int = self.radii.shape[1]
        start = low = query * size
        while size > 1:
            half = size // 2
            low += half * int(at(self.radii, low + half - 1) < distance)
            size -= half
        return low - start + int(at(self.radii, low) < distance)

    def take(self, query: int, id_: int, distance: float) -> bool:
        self.take_many(query, self.bin(query, distance), _weight(self.weights, id_))
        return True

    def take_many(self, query: int, bin: int, sites: float) -> None:
        self.counts[query, bin] += sites

    def restart(self, query: int, radius: float) -> None:
        self.radii[query, 0], self.counts[query, 0] = radius, 0


def new_counter(radii: Array, weights: Array | None = None) -> Counter:
    return Counter(radii, np.zeros(radii.shape, np.int64 if weights is None else float), weights)
