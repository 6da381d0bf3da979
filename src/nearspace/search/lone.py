"""One query a call, where setting a search up would cost ten times more than doing it."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from nearspace._jit import Array, kernel
from nearspace.metrics.minkowski import Minkowski
from nearspace.points import Dense
from nearspace.search.collectors import EMPTY, MOST_IN_ORDER, Nearest, new_nearest
from nearspace.search.queries import store_nearest
from nearspace.search.results import Neighbors
from nearspace.search.seeker import NOBODY, Seeker, Tally, new_tally
from nearspace.search.segment import Segment
from nearspace.space import Space


class LoneQueries:
    """Searches that stay set up between calls, for a metric that takes a row of floats as it is."""

    def __init__(self, blank: Space, segments: Sequence[Segment], sites: int) -> None:
        metric, points = blank.metric, blank.points
        self._shapes: tuple[tuple[int, ...], ...] = ()
        if isinstance(metric, Minkowski) and metric.box is None and type(points) is Dense:
            self._shapes = (points.columns,), (1, points.columns)
        self._blank, self._segments, self._sites = blank, segments, sites
        self._idle: dict[tuple[int, str], list[_Search]] = {}

    def nearest(self, query: Any, k: int) -> Neighbors | None:
        """None if this is no such query, or a bad one: the general path then deals with it."""
        if type(query) is not np.ndarray or query.shape not in self._shapes or k > MOST_IN_ORDER:
            return None
        if query.dtype.char not in "fd":
            return None
        idle = self._idle.setdefault((k, query.dtype.char), [])
        try:
            search = idle.pop()  # one step, so that no two threads get the same
        except IndexError:
            row = self._blank.read(np.zeros(self._shapes[1], query.dtype))
            assert isinstance(row, Dense)
            search = _Search(row, self._segments, k, self._sites)
        found = search(query)
        idle.append(search)
        return found


class _Search:
    def __init__(self, row: Dense, segments: Sequence[Segment], k: int, sites: int) -> None:
        found, tally = new_nearest(1, k, np.full(1, math.inf), 0.0), new_tally(1)
        own, first = np.full(1, NOBODY, np.int32), np.zeros(1, np.int64)
        self.row, self.fault, self.sites = row.values, tally.fault, sites
        self.results = np.empty((1, k)), np.empty((1, k), np.int64), first, tally.evaluations
        self.certified = np.empty(1, bool)
        self.reset = _reset.bind(found, tally, self.row)
        self.steps = []
        for segment in segments:
            ruler = segment.method.space.ruler(row)
            seeker = Seeker(ruler, segment.labels, found, own, False, tally)
            self.steps += segment.method.steps(seeker, row)
        outputs = *self.results[:2], tally.evaluations, self.certified
        self.steps.append(store_nearest.bind(found, tally, first, *outputs))

    def __call__(self, query: Array) -> Neighbors | None:
        self.row[...] = query
        if not self.reset():
            return None
        for step in self.steps:
            step()
        if self.fault[0] != NOBODY:
            return None
        a, b, c, d = self.results
        return Neighbors(a.copy(), b.copy(), c.copy(), d.copy(), self.certified.copy(), self.sites)


@kernel
def _reset(found: Nearest, tally: Tally, row: Array) -> bool:
    """Also says whether the row is finite."""
    for rank in range(found.ids.shape[1]):
        found.distances[0, rank], found.ids[0, rank] = math.inf, EMPTY
    tally.evaluations[0], tally.doubts[0], tally.fault[0] = 0, False, NOBODY
    finite = True
    for column in range(row.shape[1]):
        finite &= abs(row[0, column]) < math.inf
    return finite
