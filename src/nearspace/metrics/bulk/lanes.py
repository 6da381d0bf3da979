"""Edit distances from a few queries to one site at a time, each query in its own lane."""

from typing import Any

import numpy as np

from nearspace._jit import Array, aligned, inline, kernel
from nearspace._jit.vectors import load, splat, store
from nearspace.metrics.base import Filler, Tile
from nearspace.metrics.bit_parallel import (
    STRIPE,
    AlignmentKernel,
    climb,
    diagonals,
    farthest,
    new_pattern,
)
from nearspace.points.ragged import Ragged

_LANES = 8
_LONGEST = (
    4096  # of a query. Longer ones are left to the distance kernel, which tries a narrow band first
)


@inline
def _run_stripe(kernel: AlignmentKernel, site: int, stripe: int, places: Any, known: int) -> Any:
    """Every query's state at the end of these places. The carries are `known` up to that place."""
    pattern, start = kernel.pattern, kernel.sites.start(site)
    state, edge = kernel.rule.begin(splat(np.int64(0), _LANES))
    for place in range(known, places[1]):
        store(kernel.carries, place * _LANES, splat(np.int64(edge), _LANES))
    for place in range(*places):
        row = pattern.row(kernel.sites.at(start + place))
        match = load(pattern.masks, row + stripe * _LANES, _LANES)
        state, carry = kernel.rule.step(state, match, load(kernel.carries, place * _LANES, _LANES))
        store(kernel.carries, place * _LANES, carry)
    return state


@inline
def _align(kernel: AlignmentKernel, site: int, sizes: Array, rises: Array) -> None:
    """For queries of these ascending sizes, how much the last column rises."""
    length, longest, known = kernel.sites.size(site), sizes[_LANES - 1], 0
    low = diagonals(longest, length, farthest(kernel.rule, longest, length))[0]
    high = diagonals(sizes[0], length, farthest(kernel.rule, sizes[0], length))[1]
    store(rises, 0, splat(np.int64(0), _LANES))
    for top in range(0, longest, STRIPE):
        places = max(top + low, 0), min(top + STRIPE + high, length)
        state, known = _run_stripe(kernel, site, top // STRIPE, places, known), places[1]
        for lane in range(_LANES):
            rows = sizes[lane] - top
            rises[lane] += climb(state[0][lane], state[1][lane], rows) if rows > 0 else 0


@kernel
def _fill(kernel: AlignmentKernel, order: Array, tile: Tile, scratch: Array, out: Array) -> None:
    pattern, sizes, rises = kernel.pattern, scratch[0], scratch[1]
    for first in range(0, len(order), _LANES):
        pattern.release()
        for lane in range(_LANES):
            pattern.held[lane] = order[min(first + lane, len(order) - 1)]
            sizes[lane] = pattern.queries.size(pattern.held[lane])
        pattern.mark()
        for site in range(tile.left, tile.right):
            _align(kernel, site, sizes, rises)
            for lane in range(_LANES):
                distance = kernel.rule.score(rises[lane], sizes[lane], kernel.sites.size(site))
                store(out, pattern.held[lane] * out.shape[1] + site, float(distance))


def lane_cost(sites: Ragged, queries: Ragged) -> float:
    """The nanoseconds that all the pairs take."""
    each = 40 + 4.3 * sites.mean_size * (queries.mean_size // STRIPE + 1)
    return 2e4 + 5 * len(queries.codes) + -(-len(queries) // _LANES) * len(sites) * each


def lane_filler(kernel: AlignmentKernel, sites: Ragged, queries: Ragged) -> Filler:
    sizes = queries.sizes

    def fill(tile: Tile, distances: Array) -> bool:
        order = tile.top + sizes[tile.top : tile.bottom].argsort()  # all lanes wait for the longest
        short = np.count_nonzero(sizes[order] <= _LONGEST)
        distances[order[short:], tile.left : tile.right] = np.nan
        pattern = new_pattern(sites, queries.runs, min(queries.longest, _LONGEST), _LANES)
        carries = aligned((sites.longest, _LANES), np.int64)
        packet = kernel._replace(pattern=pattern, carries=carries)  # type: ignore[attr-defined]
        _fill(packet, order[:short], tile, np.empty((2, _LANES), np.int64), distances)
        return bool(short < len(order))

    pairs = 5e6 * len(sites) * len(queries) / lane_cost(sites, queries)
    side = (int(pairs**0.5) // _LANES + 1) * _LANES
    return Filler(fill, side, side, mirrors=True)
