"""One pass from cells to every site's measured neighbors, and the repair of what codes miss."""

import itertools
from dataclasses import dataclass

import numpy as np

from nearspace._jit import Array, kernel
from nearspace.approximate.own.cells import Cells, Groups
from nearspace.approximate.own.codes import ERROR
from nearspace.approximate.own.join import join
from nearspace.approximate.own.measuring import Shortlisted, Sieve
from nearspace.approximate.own.task import Task
from nearspace.metrics.base import Ruler
from nearspace.search.results import Neighbors

_VISITS_HELD = 32, 1 << 23  # at a time: for each site, or in all if that is more
_BLURRED = 4.0  # codes cannot rank the sites that lie within this many times their error


@dataclass(frozen=True)
class Effort:
    detour: float  # the longest that a site makes
    visits: float  # that a site then makes, on average
    width: int  # of a shortlist
    neglect: float  # the share of blurred rows that is not worth repairing


def search(task: Task, sieve: Sieve, cells: Cells, effort: Effort) -> Neighbors:
    everyone = np.arange(len(task.space), dtype=np.int32)
    most = max(_VISITS_HELD[0] * len(everyone), _VISITS_HELD[1])
    first, *rest = np.array_split(everyone, int(effort.visits * len(everyone) / most) + 1)
    homes, visitors = cells.visits(first, effort.detour)
    homes = np.concatenate([homes, cells.route(everyone[len(first) :])])
    waves = itertools.chain([visitors], (cells.visits(part, effort.detour)[1] for part in rest))
    members = Groups.of(homes, everyone, len(cells))
    entries = join(sieve.coded, members, waves, effort.width, task.threads)
    method = Shortlisted(task.space, sieve.coded, task.site_by_id, entries)
    by_cell = Groups.of(homes[task.site_by_id], task.ids, len(cells)).sites
    found = task.ask(method, task.ids, by_cell)
    _repair(task, sieve, found, effort.neglect)
    return found


def _repair(task: Task, sieve: Sieve, found: Neighbors, neglect: float) -> None:
    """Rows with too few neighbors are searched exactly, and blurred ones among themselves."""
    blurred = blurred_rows(sieve, found)
    if len(short := task.ids[found.indices[:, -1] < 0]):
        _overwrite(found, task.ask(sieve, short), slice(None))
    if blurred.mean() > neglect:
        blurred |= blurred[found.indices[:, -1]]  # from outside, a blur cannot be ranked either
        ids = np.append(found.indices[blurred], task.ids[blurred])
        better = task.exactly(task.exact_index(np.unique(task.site_by_id[ids])))
        _overwrite(found, better, blurred[better.query_ids])


def _overwrite(found: Neighbors, better: Neighbors, rows: Array | slice) -> None:
    ids = better.query_ids[rows]
    found.distances[ids], found.indices[ids] = better.distances[rows], better.indices[rows]
    found.evaluations[ids] += better.evaluations[rows]


def blurred_rows(sieve: Sieve, found: Neighbors) -> Array:
    """Which rows have all their neighbors too near for the codes to rank."""
    farthest, spans = found.distances[:, -1].copy(), np.empty(len(found.distances))
    _fill_spans(sieve.space.ruler(), farthest, spans)
    errors = sieve.coded.terms[sieve.site_by_id[found.query_ids], ERROR]
    near = spans * sieve.coded.outward < _BLURRED * errors
    return np.asarray(near & (farthest > 0) & (farthest < np.inf))


@kernel
def _fill_spans(ruler: Ruler, distances: Array, spans: Array) -> None:
    for place, distance in enumerate(distances):
        spans[place] = ruler.span(distance)
