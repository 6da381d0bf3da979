"""Putting our own values into a Dask graph."""

import functools
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import dask

Task: TypeAlias = Any  # a Delayed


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
    return list(dask.persist(*tasks))


def finished(tasks: Iterable[Task]) -> list[Any]:
    return list(dask.compute(*tasks))


def _itself(value: Any) -> Any:
    return value
