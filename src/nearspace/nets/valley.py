"""Find the empty stretch between the distances of near-duplicates and those of other neighbors."""

import math

import numpy as np

from nearspace._jit import Array
from nearspace.points.copies import first_copies
from nearspace.search.searcher import Searcher
from nearspace.space import Space

_SAMPLE, _NEIGHBORS = 4096, 32
_STRAYS = 10  # a valley may hold one pair for every so many below it
_WIDTH = 2.0  # its far side is more than this many times its near side
_SURPRISE = 12.0  # minus the log of the chance that data with no duplicates leaves it as empty


def radius_in_valley(space: Space, threads: int) -> float:
    """The middle of the last such valley, or 0 if there is none."""
    rows = np.flatnonzero(first_copies(space.points) == np.arange(len(space)))
    if len(rows) < 2:
        return 0.0
    sites = space if len(rows) == len(space) else space.subset(rows)
    sample = np.random.default_rng(0).choice(len(rows), min(len(rows), _SAMPLE), replace=False)
    queries, k = sites.subset(sample), min(_NEIGHBORS + 1, len(rows))
    searcher = Searcher.build(sites, threads, queries=len(sample))
    return radius_among(sample, *searcher.knn(queries, k=k))


def radius_among(sample: Array, rows: Array, others: Array) -> float:
    """The same, from some sites and, in a row for each, their neighbors' distances and ids."""
    usable = (rows > 0) & (rows < math.inf)
    names = np.minimum(others, sample[:, None]) << 32 | np.maximum(others, sample[:, None])
    pairs = np.sort(rows[usable][np.unique(names[usable], return_index=True)[1]])
    if len(pairs) < 2:
        return 0.0
    below = np.arange(1, len(pairs) + 1)
    beyond = pairs[np.minimum(below + below // _STRAYS, len(pairs) - 1)]
    widths = np.log(beyond) - np.log(pairs)
    # Where pair counts grow as r^d, a stretch of log-width w above c pairs is empty with chance
    # exp(-c d w).
    surprising = below * _dimension(rows) * widths > _SURPRISE
    ordinary = np.median(rows[:, -1])
    valleys = np.flatnonzero(surprising & (beyond > _WIDTH * pairs) & (pairs < ordinary / _WIDTH))
    if not len(valleys):
        return 0.0
    last = valleys[beyond[valleys] > pairs[valleys[-1]]]
    side = pairs[last[0] : np.searchsorted(pairs, beyond[last[-1]]) + 1]
    step = int(np.diff(np.log(side)).argmax())
    return math.sqrt(side[step]) * math.sqrt(side[step + 1])


def _dimension(rows: Array) -> float:
    """A cautious dimension of ordinary neighbors: half of what their growth shows, at least 1."""
    near, far = rows[:, rows.shape[1] // 2], rows[:, -1]
    usable = (near > 0) & (far < math.inf)
    growth = np.median(np.log(far[usable]) - np.log(near[usable])) if usable.any() else math.inf
    return max(0.5 * math.log(2) / max(float(growth), 0.02), 1.0)
