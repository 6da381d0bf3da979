"""Build the graph: each new site searches for near ones, and links to a diverse few of them.

This is Vamana's rule (Subramanya et al., 2019) on HNSW's levels (Malkov and Yashunin, 2018). The
sites of a batch do not see each other, so the graph is the same for any number of threads.
"""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager

import numpy as np

from nearspace._jit import Array, inline, kernel, report_progress, run_chunks
from nearspace._jit.vectors import bits, load, lowest_bit
from nearspace.approximate.beam import DEGREE, THINNING, Beam, Links, entry_of, insert, new_beam
from nearspace.approximate.guides import Guide

Guides = Callable[[], AbstractContextManager[Guide]]  # makes one for each thread

CANDIDATES = 56
_KEPT = 22  # by pruning, which leaves room for later sites to be linked back
_DETOUR = 1.08  # a link is needless if another one ends this many times nearer to its site
_LARGEST_BATCH = 32768


def link_levels(guides: Guides, links: Links, sites: Array, threads: int) -> None:
    """Link these sites, of which 0 is one. Each level starts as a copy of the one above."""
    done = np.zeros(1, np.int64)
    for level in range(len(links.levels))[::-1]:
        stride = 1 << THINNING * level
        if level + 1 < len(links.levels):
            above = links.rows[links.row(level + 1, 0) :][: done.max() // (stride << THINNING) + 1]
            links.rows[links.row(level, 0) :: 1 << THINNING][: len(above)] = above
        members = sites[sites % stride == 0]
        newcomers = np.setdiff1d(members, done, assume_unique=True)
        link(guides, links, level, newcomers, len(done), threads)
        done = members


def link(guides: Guides, links: Links, level: int, sites: Array, linked: int, threads: int) -> None:
    """Add these sites to a level that has `linked` already."""
    sites, done = np.random.default_rng(level).permutation(sites), 0  # a batch must be scattered
    while done < len(sites):
        batch = np.sort(sites[done : done + min((linked + done) // 16 + 1, _LARGEST_BATCH)])
        _link_batch(guides, links, level, batch, threads)
        done += len(batch)
        if level == 0:
            report_progress("Linking", done, len(sites))


def _link_batch(guides: Guides, links: Links, level: int, batch: Array, threads: int) -> None:
    # The first part runs before the threads start, so it is kept small.
    parts = 4 * threads - 3 if len(batch) > 64 else 1

    def forward(start: int, stop: int) -> None:
        with guides() as guide:
            _link_forward(guide, links, level, new_beam(CANDIDATES, CANDIDATES), batch[start:stop])

    def back(start: int, stop: int) -> None:
        with guides() as guide:
            _link_back(guide, links, level, new_beam(0, 0), batch, start, stop, parts)

    run_chunks(forward, len(batch), threads, smallest=32)
    run_chunks(back, parts, threads, largest=1)


@inline
def _prune(guide: Guide, links: Links, row: int, owner: int, beam: Beam, width: int) -> None:
    """Link to the beam's sites, nearest first, unless an earlier link leads to one as well."""
    chosen, count, detour = links.rows[row], 0, _DETOUR**guide.power
    for place in range(width):
        site, distance = beam.site(place), beam.distance(place)
        if count == _KEPT or distance == math.inf:
            break
        # Copies of the owner hide no other, and may take only half of the links.
        needless = distance < 1e-299 and 2 * count >= _KEPT
        if distance > 1e-299:
            prepared, limit = guide.kernel.prepare(site), distance / detour
            for slot in range(count):
                if guide.kernel.distance(prepared, chosen[slot], limit) < limit:
                    needless = True
                    break
        chosen[count] = site
        count += int(not needless)
    for slot in range(count, DEGREE):
        chosen[slot] = owner


@inline
def _append(links: Links, row: int, owner: int, site: int) -> bool:
    free = bits(load(links.rows, row * DEGREE, DEGREE) == owner)
    if free:
        links.rows[row, lowest_bit(free)] = site
    return free != 0


@kernel
def _link_forward(guide: Guide, links: Links, level: int, beam: Beam, sites: Array) -> None:
    for site in sites:
        beam.search(guide, guide.kernel.prepare(site), links, level, CANDIDATES)
        _prune(guide, links, links.row(level, site), site, beam, CANDIDATES)


@kernel
def _link_back(
    guide: Guide,
    links: Links,
    level: int,
    beam: Beam,
    sites: Array,
    first: int,
    last: int,
    parts: int,
) -> None:
    """Only owners in these parts change, so that threads never write the same row."""
    for site in sites:
        for owner in links.rows[links.row(level, site)]:
            if owner == site or not first <= (owner >> 4) % parts < last:
                continue
            row = links.row(level, owner)
            if _append(links, row, owner, site):
                continue
            for other in links.rows[row]:
                guide.approach(other)
            prepared = guide.kernel.prepare(owner)
            beam.keep(0, DEGREE + 1)
            for slot in range(DEGREE + 1):
                other = links.rows[row, slot] if slot < DEGREE else site
                entry = entry_of(guide.kernel.distance(prepared, other, math.inf), other)
                insert(beam.entries, entry, DEGREE + 1)
            _prune(guide, links, row, owner, beam, DEGREE + 1)


@kernel
def adopt_orphans(links: Links, incoming: Array) -> None:
    """Give a site that few links lead to more of them, from its nearest sites that have room."""
    for owner in range(len(incoming)):
        for site in links.rows[owner]:
            incoming[site] += int(site != owner)
    for site in range(len(incoming)):
        for owner in links.rows[site]:
            if incoming[site] >= 2 or owner == site:
                break
            if not bits(load(links.rows, owner * DEGREE, DEGREE) == site):
                incoming[site] += int(_append(links, owner, owner, site))
