"""A covering sample of all the shards: the greedy picks among each shard's own greedy picks."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nearspace._jit import Array
from nearspace.dask.shard import Shard
from nearspace.dask.tasks import Task, finished, held, task
from nearspace.nets import greedy
from nearspace.search.segment import Members, all_members, joined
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
        pool = all_members(offers)
        if not len(pool.ids):
            return Cover(ids, max(reaches))
        (more, more_ids), _ = _picked(pool.take(np.argsort(pool.ids)), wanted, radius, picks)
        picks, ids = joined([picks, more]), np.concatenate([ids, more_ids])


def _offer(
    n: int | None, radius: float | None, shard: Shard, owned: Space
) -> tuple[Members, float]:
    return _picked(shard.members(), n, radius, owned, shard.index.threads)


def _picked(
    items: Members, n: int | None, radius: float | None, owned: Space, threads: int | None = None
) -> tuple[Members, float]:
    space = items.space
    if not len(space):
        return items, -math.inf
    most = None if n is None else min(n, len(space))
    order = greedy(space, most, radius, owned=owned, threads=threads)
    return items.take(order.indices), order.covering_radius
