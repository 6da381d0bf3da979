"""Answer queries: walk to near sites, then measure the likeliest of them exactly."""

import math
from typing import Any

from nearspace._jit import Array, inline, kernel
from nearspace.approximate.beam import Beam, Links
from nearspace.approximate.guides import Guide
from nearspace.search.seeker import Seeker

WIDENING = 16  # how far a beam may grow to get past removed sites


@inline
def _living(beam: Beam, seeker: Seeker, query: int, width: int) -> int:
    """How many of the beam's sites this query may find."""
    count = 0
    for place in range(width):
        if beam.distance(place) < math.inf:
            site = beam.site(place)
            count += int(seeker.labels.size(site) > 0 and seeker.admits(query, site))
    return count


@inline
def _measure(guide: Guide, beam: Beam, seeker: Seeker, query: int, probe: Any, width: int) -> None:
    """Stop where no estimate so far was hopeful enough to put the next site within reach."""
    least, sure = math.inf, 0 if guide.true else seeker.collector.k + width // 4
    for place in range(width):
        site, length = beam.site(place), guide.ruler.span(beam.distance(place))
        if beam.distance(place) == math.inf:
            break
        if place > sure and least < math.inf and length * least > seeker.span(query):
            break
        distance = seeker.measure(query, probe, site, seeker.collector.reach(query))
        seeker.offer(query, site, distance)
        if distance < math.inf and length > 1e-100:
            least = min(least, seeker.ruler.span(distance) / length)


@inline
def _fill(guide: Guide, links: Links, beam: Beam, query: int, width: int, homes: Array) -> int:
    source = homes[query] if len(homes) else query
    if len(homes) and links.rows[source, 0] != source:  # one that is held back has no links yet
        return beam.search_around(guide, source, links, width)
    return beam.search(guide, guide.ruler.focus(source), links, 0, width)


@kernel
def walk(guide: Guide, links: Links, beam: Beam, seeker: Seeker, wanted: int, homes: Array) -> None:
    """`homes` is empty, or the sites that the queries are: the guide then measures from sites."""
    for query in range(seeker.size()):
        width = wanted + int(seeker.allowed.own[query] >= 0)
        while True:
            steps = _fill(guide, links, beam, query, width, homes)
            seeker.tally.work[0] += steps * guide.cost
            seeker.tally.evaluations[query] += steps * int(guide.true)
            living = _living(beam, seeker, query, width)
            if living >= wanted or width >= WIDENING * wanted:
                break
            width = min(width * (wanted + 2) // max(living, 1) + width // 4, WIDENING * wanted)
        probe = seeker.ruler.focus(query)
        if living >= wanted:
            seeker.tally.doubts[query] = True
            _measure(guide, beam, seeker, query, probe, width)
        else:  # the links lead to too few sites
            for site in range(seeker.labels.sites()):
                seeker.visit(query, probe, site)
