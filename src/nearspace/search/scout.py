"""A guess at how far each query's many neighbors lie, from a search of a few of the sites.

A method that meets sites in no good order measures about k (1 + ln(n / k)) of them while its reach
shrinks. Started at the guess, it measures little more than k. A guess that falls short costs only
time: that query is searched again.
"""

import math
from typing import NamedTuple

import numpy as np

from nearspace._jit import Array
from nearspace.points import Points
from nearspace.search.batch import Batch
from nearspace.search.collectors import MOST_IN_ORDER
from nearspace.search.method import Method

_THINNING = 16
_DEVIATIONS = 2.5  # by which the guess errs on the long side


class Scout(NamedTuple):
    method: Method
    k: int

    def guess(self, queries: Points) -> tuple[Array, Array]:
        """A reach for each query, and the distances that were measured to find it."""
        seeker = self.method.probe(queries, self.k)
        found = seeker.collector
        unused = np.arange(found.ids.shape[1]) >= found.sizes[:, None]
        found.distances[unused] = math.inf
        return np.partition(found.distances, self.k - 1)[:, self.k - 1], seeker.tally.evaluations


def scout_for(batch: Batch, k: int) -> Scout | None:
    """None unless the batch is large enough to repay building one."""
    if k <= MOST_IN_ORDER or not batch.segments:
        return None
    method = batch.segments[0].method
    if not 4 * k <= len(method.space) <= len(batch) * k - 16_384:
        return None
    thinned, expected = method.thinned(_THINNING, batch.threads), k / _THINNING
    rank = int(expected + _DEVIATIONS * math.sqrt(expected)) + 2
    return None if thinned is None else Scout(thinned, rank)
