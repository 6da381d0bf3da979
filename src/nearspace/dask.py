"""An index over a Dask collection, with one resident shard for each partition."""

import functools
import math
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from nearspace import Matches, Neighbors, Space
from nearspace.extras import extra
from nearspace.metrics import MetricLike
from nearspace.shards import Cover, Lazy, Partition, Scheduler, ShardedIndex, Worker, bytes_of
from nearspace.tables import Scale

distributed = extra("distributed", "dask")

import dask.array
from dask.base import get_scheduler, is_dask_collection
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.sizeof import sizeof

__all__ = ["Cover", "Index", "Lazy"]

sizeof.register((Space, Neighbors, Matches), bytes_of)  # Dask moves the smaller inputs of a task


class Index(ShardedIndex):
    """Exact search over a Dask array, bag or DataFrame, with the answers of `nearspace.Index`.

    It runs on the current `distributed` client, or else on Dask's local scheduler. An id is a
    position in the collection. There is a shard for each partition, unless `shards` gives their
    number or the data is small enough for every worker to hold a copy of one shard.
    `partition` is "cells" to regroup near rows into one shard, "given" to leave rows where
    they are, or "auto" for cells where they prune. `method` and `threads` are for each shard.
    With the queries left out, `knn` and `within` give a `Lazy`, and `count` a Dask array.
    `tags` are held on the client. With a `recall`, each shard is tuned to it, and a query among
    cells visits only the shards that are likely to hold its neighbors.

    >>> import dask.array
    >>> index = Index(dask.array.arange(100.0, chunks=25))
    >>> index.knn([49.75], k=3).indices
    array([[50, 49, 51]])
    >>> index.knn(k=2).indices[:2].compute()
    array([[1, 2],
           [0, 2]])
    """

    def __init__(
        self,
        data: Any,
        metric: MetricLike = None,
        method: str = "auto",
        threads: int | None = 1,
        *,
        scale: Scale | None = None,
        shards: int | None = None,
        partition: Partition = "auto",
        tags: Any = None,
        **options: Any,
    ) -> None:
        if is_dask_collection(data):
            if hasattr(data, "columns") and tags is not None:
                if not isinstance(tags, Mapping):
                    tags = {name: data[name] for name in ([tags] if np.isscalar(tags) else tags)}
                data = data.drop(columns=[name for name in tags if name in data.columns])
            data = functools.partial(_partitions, data)
        if isinstance(tags, Mapping):
            tags = {name: x.compute() if is_dask_collection(x) else x for name, x in tags.items()}
        options |= {"scale": scale, "shards": shards, "partition": partition, "tags": tags}
        super().__init__(_Dask(), data, metric, method, threads, **options)


def _partitions(data: Any, count: int | None) -> list[Any]:
    if not hasattr(data, "rechunk"):
        return list((data if count is None else data.repartition(npartitions=count)).to_delayed())
    chunks = dict.fromkeys(range(1, data.ndim), -1)
    if np.isnan(data.shape[0 if count else 1 :]).any():  # as after a selection of rows
        data = data.persist().compute_chunk_sizes()
    if count:
        chunks[0] = math.ceil(len(data) / count) or 1
    return list(data.rechunk(chunks).to_delayed().flat)


class _Bound(functools.partial[Any]):
    """A worker imports this module to unpickle one, and so learns the sizes above."""


class _Dask(Scheduler):
    def task(
        self, function: Callable[..., Any], *values: Any, outputs: int | None = None, **named: Any
    ) -> Any:
        """The values travel in the graph and are never scattered, so a lost task can run again."""
        return dask.delayed(_Bound(function, *values, **named), pure=False, nout=outputs)

    def finished(self, tasks: Iterable[Any]) -> list[Any]:
        return list(dask.compute(*tasks))

    def started(self, tasks: Iterable[Any]) -> list[Any]:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")  # on purpose: see `task`
            return list(dask.persist(*tasks))

    def in_turn(self, running: list[Any]) -> Iterator[Any]:
        while running:
            futures = distributed.futures_of(each := running.pop(0))
            yield futures[0].result() if futures else each.compute(scheduler="synchronous")

    def keeping(self, result: Any, running: Iterable[Any]) -> Any:
        """Dask lets go of the results that came in a list."""
        graphs = [each.__dask_graph__() for each in (*running, result)]
        return Delayed(result.key, HighLevelGraph.merge(*graphs))

    def workers(self) -> list[Worker]:
        client = getattr(get_scheduler(), "__self__", None)
        if not isinstance(client, distributed.Client):
            return []
        known = client.scheduler_info(n_workers=-1)["workers"]  # some versions list five by default
        return [Worker(name, it["nthreads"], it["memory_limit"] or 0) for name, it in known.items()]

    def preferring(self, worker: Worker) -> AbstractContextManager[None]:
        return dask.annotate(workers=[worker.address], allow_other_workers=True)  # type: ignore[no-any-return]

    def array(self, blocks: Sequence[Any], shapes: Sequence[tuple[int, ...]], dtype: type) -> Any:
        pairs = zip(blocks, shapes, strict=True)
        return dask.array.concatenate([dask.array.from_delayed(*pair, dtype) for pair in pairs])

    def frame(self, blocks: Sequence[Any], empty: Any) -> Any:
        import dask.dataframe

        return dask.dataframe.from_delayed(blocks, empty)
