"""Edit distances from a few queries to one site at a time, each query in its own lane."""

from typing import Any

import numpy as np

from nearspace._jit import Array, aligned, inline, kernel
from nearspace._jit.vectors import Vector, load, splat, store
from nearspace.metrics.bit_parallel import STRIPE, climb
from nearspace.metrics.bulk.tiles import Filler, Tile
from nearspace.metrics.string_rulers import AlignmentRuler, new_pattern
from nearspace.points.ragged import Ragged

_LANES = 8
_LONGEST = 4096  # of a query. Longer ones are left to the ruler, which tries a narrow band first


@inline
def _run_stripe(ruler: AlignmentRuler, site: int, stripe: int) -> Any:
    """The state of this stripe of every query at the site's end."""
    pattern, start = ruler.pattern, ruler.sites.start(site)
    state, edge = ruler.rule.begin(splat(np.int64(0), _LANES))
    for place in range(ruler.sites.size(site)):
        row = pattern.row(ruler.sites.at(start + place))
        match: Vector = load(pattern.masks, row + stripe * _LANES, _LANES)
        if stripe == 0:
            state, carry = ruler.rule.step(state, match, edge)
        else:
            state, carry = ruler.rule.step(
                state, match, load(ruler.carries, place * _LANES, _LANES)
            )
        store(ruler.carries, place * _LANES, carry)
    return state


@kernel
def _fill(ruler: AlignmentRuler, order: Array, tile: Tile, rises: Array, out: Array) -> None:
    pattern = ruler.pattern
    for first in range(0, len(order), _LANES):
        pattern.release()
        for lane in range(_LANES):
            pattern.held[lane] = order[min(first + lane, len(order) - 1)]
        stripes = pattern.mark()
        for site in range(tile.left, tile.right):
            store(rises, 0, splat(np.int64(0), _LANES))
            for stripe in range(stripes):
                state = _run_stripe(ruler, site, stripe)
                for lane in range(_LANES):
                    rows = pattern.queries.size(pattern.held[lane]) - stripe * STRIPE
                    rises[lane] += climb(state[0][lane], state[1][lane], rows) if rows > 0 else 0
            for lane in range(_LANES):
                query, length = pattern.held[lane], ruler.sites.size(site)
                distance = ruler.rule.score(rises[lane], pattern.queries.size(query), length)
                store(out, query * out.shape[1] + site, float(distance))


def convoy_cost(sites: Ragged, queries: Ragged) -> float:
    """The nanoseconds that all the pairs take."""
    each = 15 + 3.5 * sites.mean_size * (queries.mean_size // STRIPE + 1)
    return 2e4 + 5 * len(queries.codes) + -(-len(queries) // _LANES) * len(sites) * each


def convoy_filler(ruler: AlignmentRuler, sites: Ragged, queries: Ragged) -> Filler:
    sizes = queries.sizes

    def fill(tile: Tile, distances: Array) -> bool:
        order = tile.top + sizes[tile.top : tile.bottom].argsort()  # a convoy waits for its longest
        short = np.count_nonzero(sizes[order] <= _LONGEST)
        distances[order[short:], tile.left : tile.right] = np.nan
        pattern = new_pattern(sites, queries.runs, min(queries.longest, _LONGEST), _LANES)
        carries = aligned((sites.longest, _LANES), np.int64)
        convoy = ruler._replace(pattern=pattern, carries=carries)
        _fill(convoy, order[:short], tile, np.empty(_LANES, np.int64), distances)
        return bool(short < len(order))

    pairs = 5e6 * len(sites) * len(queries) / convoy_cost(sites, queries)
    side = (int(pairs**0.5) // _LANES + 1) * _LANES
    return Filler(fill, side, side, mirrors=True)
