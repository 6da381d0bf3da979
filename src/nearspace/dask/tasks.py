"""Putting our own values into a Dask graph, and asking Dask about its workers."""

import functools
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple, TypeAlias

import dask
from dask.base import get_scheduler
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.sizeof import sizeof
from distributed import Client, futures_of

from nearspace.index.pieces import bytes_of
from nearspace.search.results import Matches, Neighbors
from nearspace.space import Space

Task: TypeAlias = Any  # a Delayed

sizeof.register((Space, Neighbors, Matches), bytes_of)  # Dask moves the smaller inputs of a task


class Worker(NamedTuple):
    address: str
    threads: int
    memory: int  # 0 if it has no limit


def workers() -> list[Worker]:
    """Those of the current client, and none under a local scheduler."""
    client = getattr(get_scheduler(), "__self__", None)
    if not isinstance(client, Client):
        return []
    known = client.scheduler_info(n_workers=-1)["workers"]  # some versions list five by default
    return [Worker(name, it["nthreads"], it["memory_limit"] or 0) for name, it in known.items()]


def task(function: Callable[..., Any], *values: Any, outputs: int | None = None) -> Any:
    """`function`, delayed, with `values` as its first arguments. Dask does not look inside those.

    They travel in the graph and are never scattered, so that a lost task can be run again.
    """
    return dask.delayed(functools.partial(function, *values), pure=False, nout=outputs)


def held(value: Any) -> Task:
    """A value that many tasks need, to be sent once to each worker."""
    return task(_itself, value)()


def started(tasks: Iterable[Task]) -> list[Task]:
    """The same tasks, running now. Their results stay on the workers."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")  # on purpose: see `task`
        return list(dask.persist(*tasks))


def keeping(result: Task, running: Iterable[Task]) -> Task:
    """The same task, with a hold on these results. Dask lets go of those that came in a list."""
    graphs = [each.__dask_graph__() for each in (*running, result)]
    return Delayed(result.key, HighLevelGraph.merge(*graphs))


def preferring(worker: Worker | None) -> AbstractContextManager[None]:
    """Tasks made in this context run on that worker while it lives, and then on any other."""
    return (
        dask.annotate(workers=[worker.address], allow_other_workers=True)
        if worker
        else nullcontext()
    )


def copied(running: Task, worker: Worker) -> Task:
    """A result again, under a name of its own: Dask would drop a mere replica as needless."""
    with preferring(worker):
        return task(_itself)(running)


def finished(tasks: Iterable[Task]) -> list[Any]:
    return list(dask.compute(*tasks))


def in_turn(running: list[Task]) -> Iterator[Any]:
    """The results of started tasks, each fetched and let go while the later ones still run."""
    while running:
        futures = futures_of(each := running.pop(0))  # type: ignore[no-untyped-call]
        yield futures[0].result() if futures else each.compute(scheduler="synchronous")


def _itself(value: Any) -> Any:
    return value
