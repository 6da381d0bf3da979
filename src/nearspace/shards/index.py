"""The index over a cluster."""

import math
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, get_args

import numpy as np
from numpy.typing import ArrayLike

from nearspace import dimension
from nearspace._jit import Array
from nearspace.approximate.recall import checked, checked_ahead, tuned_together
from nearspace.index.snapshot import for_recall
from nearspace.metrics import Metric, MetricLike
from nearspace.nets import greedy
from nearspace.search.arguments import (
    checked_count,
    checked_k,
    checked_radius,
    radius_for_each,
)
from nearspace.search.batch import Queries
from nearspace.search.ids import spaced
from nearspace.search.requests import CountPairs, FindNearest, Request
from nearspace.search.searcher import Searchable, read_queries
from nearspace.search.segment import Members, all_members, joined
from nearspace.search.tags import extended, tag_values, without_tags
from nearspace.shards.building import Partition, Pieces, build_cluster, fitted_sample, partitions_of
from nearspace.shards.cluster import Cluster
from nearspace.shards.scheduler import Scheduler
from nearspace.shards.shard import Shard
from nearspace.space import Space
from nearspace.tables import Scale

_PROBES, _RANKS, _RADII = 4096, 64, 24


class Cover(NamedTuple):
    indices: Array
    covering_radius: float  # measured: no site is farther than this from the picks


class ShardedIndex(Searchable):
    """Exact search over rows that are spread over workers, with the answers of `nearspace.Index`.

    `data` is the data itself, or a function from `shards` to a task for each run of rows. The other
    arguments are those of `nearspace.dask.Index`.
    """

    def __init__(
        self,
        scheduler: Scheduler,
        data: Any,
        metric: MetricLike = None,
        method: str = "auto",
        threads: int | None = 1,
        *,
        scale: Scale | None = None,
        shards: int | None = None,
        partition: Partition = "auto",
        recall: float | None = None,
        tags: Any = None,
    ) -> None:
        if partition not in get_args(Partition):
            raise ValueError(f"partition must be auto, cells or given, not {partition!r}")
        if shards is not None:
            shards = checked_count(shards, "shards", 1)
        if callable(data):
            values, parts = tag_values(tags, None), data(shards)
        else:
            values = tag_values(tags, data)
            space = Space.of(*without_tags(data, metric, scale, values), signed=True)
            parts, metric, scale = partitions_of(scheduler, space, shards), None, None
        pieces, self.threads = Pieces(scheduler, parts), threads
        sample = fitted_sample(pieces, metric, scale)
        self.recall_target = for_recall(sample, method, recall, None)[1].get("recall")
        options = {"method": method, "threads": threads, "recall": recall}
        tags = extended({}, values, pieces.size)
        cluster, self.plan = build_cluster(pieces, sample, partition, shards, options)
        self._cluster, self.recall = replace(cluster, tags=tags), None
        if target := self.recall_target:
            search, size = partial(self._search, cluster, radius=math.inf), cluster.size
            sample_of = partial(self._own_sample, math.inf)
            widening, self.recall = tuned_together(search, sample_of, size, size, target)
            self._cluster = replace(self._cluster, widening=widening)

    def __repr__(self) -> str:
        return f"Index({len(self):,} items, {len(self.shard_sizes)} shards, {self.plan.method})"

    @property
    def metric(self) -> Metric:
        return self._cluster.prototype.metric

    @property
    def shard_sizes(self) -> Array:
        return np.diff(self._cluster.edges)

    def _sites(self) -> Cluster:
        return self._cluster

    def _answer(self, sites: Cluster, request: Request, queries: Any, radius: Any) -> Any:
        asked = None if queries is None else read_queries(sites.read, queries, radius)
        search = partial(self._search, sites, radius=radius)
        if not (self.recall_target and type(request) is FindNearest):
            return search(request, asked)
        if asked is not None:
            return checked(search, asked.subset, request, asked, self.recall_target)
        own_sample = partial(self._own_sample, radius)
        request, recall = checked_ahead(search, own_sample, request, len(self), self.recall_target)
        return replace(search(request, None), recall=recall)

    def _own_sample(self, radius: Any, ids: Array) -> Queries:
        return Queries.of(self._items(ids), radius_for_each(radius, len(self))[ids], ids)

    def _search(self, sites: Cluster, request: Request, asked: Queries | None, radius: Any) -> Any:
        if request.allowed:
            sites = sites.under(request.allowed, lazily=asked is None)
            request = replace(request, allowed=None)
        if asked is not None:
            answer = request.merged(len(asked.rows), sites.parts(request, asked))
            return request.for_ids(answer, asked.own)
        if isinstance(request, CountPairs):
            return sites.pair_counts(request)
        return sites.answer_own(request, radius_for_each(radius, sites.size))

    def visits(self, queries: Any, *, k: int = 10) -> Array:
        """How many shards `knn` asks for each query, counted by running it."""
        cluster, k = self._cluster, checked_k(k, len(self), own=False)
        asked = read_queries(cluster.read, queries, math.inf)
        return cluster.visits(FindNearest(len(self), k, widening=cluster.widening), asked)

    def cover(self, n: int | None = None, radius: float | None = None) -> Cover:
        """`n` items that spread over the data, or enough to have every item within `radius`.

        Picks for a radius are farther apart than it. With `n`, the covering radius in a metric is
        at most 4 times the best possible. Which items are picked depends on the shards.

        >>> from nearspace.dask import Index
        >>> Index([0, 1, 4, 10], shards=2).cover(radius=2)
        Cover(indices=array([0, 3, 2]), covering_radius=1.0)
        """
        if n is None and radius is None:
            raise TypeError("give n, the number of picks, or the radius that they must cover")
        if n is not None and checked_count(n, "n", 1) > len(self):
            raise ValueError(f"n is {n} but there are only {len(self)} rows")
        radius = None if radius is None else checked_radius(radius)
        return _cover(self._cluster, n, radius)

    def intrinsic_dimension(self) -> dimension.Estimate:
        """`dimension.from_neighbors`, for a few thousand items' neighbors among all the others."""
        probes = self._probes()
        root = dimension.Survey(probes).root
        return dimension.from_neighbors(self._neighbors(probes), len(self), root=root)

    def correlation_dimension(self, radii: ArrayLike | None = None) -> dimension.Estimate:
        """`dimension.from_pair_counts` of all pairs: by default, out to about the 64th neighbor."""
        probes = self._probes()
        if radii is None:
            distances = self._neighbors(probes)
            apart = distances[distances > 0]
            radii = np.geomspace(apart.min(), np.median(apart), _RADII) if apart.size else []
        steps = np.union1d([0.0], radii)
        root = dimension.Survey(probes).root
        return dimension.from_pair_counts(steps, self.pair_counts(steps), len(self), root=root)

    def _probes(self) -> Space:
        """The same items, however they are sharded."""
        return self._items(spaced(len(self), _PROBES))

    def _items(self, ids: Array) -> Space:
        """In order of id."""
        run = self._cluster.scheduler
        pick = run.task(_sites_among, ids)
        space, ids = all_members(run.finished(map(pick, self._cluster.shards)))
        return space.take(np.argsort(ids))

    def _neighbors(self, probes: Space) -> Array:
        distances: Array = self.knn(probes, k=min(_RANKS + 1, len(self))).distances
        return distances[:, 1:]


def _sites_among(wanted: Array, shard: Shard) -> Members:
    members = shard.members()
    return members.take(np.flatnonzero(np.isin(members.ids, wanted)))


def _cover(cluster: Cluster, n: int | None, radius: float | None) -> Cover:
    """The greedy picks among each shard's own greedy picks, in rounds until all is covered."""
    run, shards = cluster.scheduler, cluster.shards
    picks, ids = cluster.prototype, np.zeros(0, np.int64)
    while True:
        wanted = None if n is None else n - len(ids)
        shared, offer = run.held(picks), run.task(_offer, wanted, radius)
        offers, reaches = zip(*run.finished(offer(shard, shared) for shard in shards), strict=True)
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
