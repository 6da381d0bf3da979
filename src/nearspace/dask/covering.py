"""A covering sample of all the shards: the greedy picks among each shard's own greedy picks."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nearspace._jit import Array
from nearspace.dask.shard import Shard
from nearspace.dask.tasks import Task, finished, held, task
from nearspace.index.changes import Part as Items
from nearspace.index.pieces import joined
from nearspace.nets import greedy
from nearspace.space import Space


class Cover(NamedTuple):
    indices: Array
    covering_radius: float  # measured: no site is farther than this from the picks


def cover(blank: Space, shards: Sequence[Task], n: int | None, radius: float | None) -> Cover:
    """Each round picks among the sites that the last one left uncovered."""
    picks, ids = blank, np.zeros(0, np.int64)
    while True:
        wanted = None if n is None else n - len(ids)
        shared, offer = held(picks), task(_offer, wanted, radius)
        offers, reaches = zip(*finished(offer(shard, shared) for shard in shards), strict=True)
        pool = joined([space for space, _ in offers]), np.concatenate([own for _, own in offers])
        if not len(pool[1]):
            return Cover(ids, max(reaches))
        order = np.argsort(pool[1])
        (more, more_ids), _ = _picked((pool[0].take(order), pool[1][order]), wanted, radius, picks)
        picks, ids = joined([picks, more]), np.concatenate([ids, more_ids])


def _offer(n: int | None, radius: float | None, shard: Shard, owned: Space) -> tuple[Items, float]:
    return _picked(shard.items(), n, radius, owned, shard.index.threads)


def _picked(
    items: Items, n: int | None, radius: float | None, owned: Space, threads: int | None = None
) -> tuple[Items, float]:
    space, ids = items
    if not len(space):
        return items, -math.inf
    most = None if n is None else min(n, len(space))
    order = greedy(space, most, radius, owned=owned, threads=threads)
    return (space.take(order.indices), ids[order.indices]), order.covering_radius
