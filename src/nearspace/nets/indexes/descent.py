"""One path down the layers, always to the nearest pivot, and the certificate of its answer."""

import math
from typing import Any

from nearspace._jit import inline, kernel
from nearspace.nets.indexes.family import Family
from nearspace.nets.indexes.gauges import Remembering, limits
from nearspace.nets.indexes.layers import Layers
from nearspace.nets.indexes.walk import Pending, Thorough, walk
from nearspace.nets.triangle import differ, widened
from nearspace.search.collectors import precedes


@inline
def _descend(layers: Layers, gauge: Remembering, query: int, probe: Any) -> bool:
    """Whether every site within the horizon is known to have been offered.

    A site that the last ball leaves out is at least `gap - length` from the query. The levels above
    need no check: they only chose where to look.
    """
    nearest, least = 0, gauge.measure(query, probe, layers.sites[0], math.inf)
    last = len(layers.covers) - 2
    for level in range(last + 1):
        ball, length = layers.ball(nearest, level), least
        wanted = limits(gauge, query)[1] if level == last else least
        for entry in range(layers.starts[ball], layers.stops[ball]):
            if not differ(layers.lengths[entry], length, wanted):
                member = layers.members[entry]
                found = gauge.measure(query, probe, layers.sites[member], math.inf)
                if precedes(found, member, least, nearest):
                    nearest, least = member, found
                if found <= wanted:
                    wanted = limits(gauge, query)[1] if level == last else least
    gap: float = layers.gaps[ball]
    return gap > widened(length + limits(gauge, query)[1])


@kernel
def descend_all(
    layers: Layers, family: Family, gauge: Remembering, pending: Pending, certify: bool
) -> None:
    """Without `certify`, a search is finished only if it has too few sites to fill its answer."""
    for query in range(gauge.seeker.size()):
        probe = gauge.seeker.ruler.focus(query)
        if not _descend(layers, gauge, query, probe):
            if certify or gauge.seeker.collector.reach(query) == math.inf:
                walk(family, gauge, pending, Thorough(0), query, probe)
            else:
                gauge.seeker.tally.doubts[query] = True
