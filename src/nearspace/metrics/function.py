"""The user's own function as a distance, and how compiled searches call back into Python."""

import contextlib
import functools
import inspect
import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nearspace._jit import Array, compile_for, compiles, is_jitted, record
from nearspace.errors import refuse_cells
from nearspace.metrics.base import Axioms, DistanceKernel, Filler, Metric, Tile
from nearspace.points.objects import Objects, Tensors, holds_numbers, read_objects, read_tensors
from nearspace.stored import stored

_TOO_FEW_TO_COMPILE = 64  # sites
_TO_BASE = -1  # in the place of a query


@record
class FunctionKernel(DistanceKernel):
    function: Any
    sites: Any
    queries: Any

    def distance(self, query: int, site: int, cutoff: float) -> float:
        distance = float(self.function(self.queries[query], self.sites[site]))
        return distance if distance >= 0 else math.nan


def call_on_each(kernel: FunctionKernel, query: int, sites: Iterable[Any]) -> Array:
    """The distances to these items, in a loop that costs little beside the calls."""
    results = map(kernel.function, itertools.repeat(kernel.queries[query]), sites)
    distances = np.fromiter(map(float, results), np.float64)
    distances[distances < 0] = math.nan
    return distances


@stored("metrics.Function")
@dataclass(frozen=True)
class Function(Metric):
    """Nothing is known of it, so every site is measured until it is `declare`d a metric."""

    function: Callable[[Any, Any], float]
    compiled: bool = False  # a Numba function on an array of numbers

    axioms = Axioms()
    fault = "is negative or NaN: a distance function must return neither"

    def describe(self) -> str:
        return str(getattr(self.function, "__name__", "custom")).replace("<lambda>", "custom")

    def fit(self, data: Any) -> Metric:
        return replace(self, compiled=is_jitted(self.function) and holds_numbers(data))

    def read(self, data: Any, like: Any = None) -> Objects | Tensors:
        if not self.compiled:
            return read_objects(data, like)
        points = read_tensors(data, like)
        if not len(points):
            return points
        if declared := _declared_types(self.function):
            points = _in_declared_type(points, declared)
        ours = points.items[0]
        theirs = ours if like is None else np.empty(ours.shape, like.items.dtype)[()]
        compile_for(self.function, ours, theirs)  # if a kernel did, it could not allocate arrays
        return points

    def kernel(self, sites: Any, queries: Any) -> DistanceKernel:
        # Numba may abort if several threads call a parallel function, so Python makes the calls.
        threaded = self.compiled and _starts_threads(self.function, set())
        function = functools.partial(self.function) if threaded else self.function
        return FunctionKernel(function, sites.items, queries.items)

    def filler(self, kernel: FunctionKernel, sites: Any, queries: Any) -> Filler | None:
        def fill(tile: Tile, distances: Array) -> bool:
            for query in range(tile.top, tile.bottom):
                distances[query] = call_on_each(kernel, query, kernel.sites)
            return bool(np.isnan(distances[tile.top : tile.bottom]).any())

        return None if compiles(kernel) else Filler(fill, 1, len(sites))

    def cost(self, sites: Any) -> float:
        return 5.0 + math.prod(sites.items.shape[1:]) if self.compiled else 2000.0


def _declared_types(function: Any) -> list[tuple[np.dtype[Any], int]]:
    """The type and dimensions of an item under each signature that the function is limited to."""
    from numba.np.numpy_support import as_dtype

    firsts = [] if function._can_compile else [types[0] for types in function.signatures]
    return [(as_dtype(getattr(each, "dtype", each)), getattr(each, "ndim", 0)) for each in firsts]


def _in_declared_type(points: Tensors, declared: list[tuple[np.dtype[Any], int]]) -> Tensors:
    """Floats may be rounded to the declared type, but integers must fit it."""
    items = points.items
    types = [dtype for dtype, dimensions in declared if dimensions == items.ndim - 1]
    if not types:
        raise TypeError(
            f"this function is declared for items of {declared[0][1]} dimensions, "
            f"but these have shape {items.shape[1:]}"
        )
    if items.dtype in types:
        return points
    dtype = max(types, key=lambda each: (each.kind == "f", each.itemsize))
    with np.errstate(over="ignore", invalid="ignore"):
        converted = items.astype(dtype)
    lost = np.isinf(converted) if dtype.kind == "f" else converted != items
    advice = f"the function is declared for {dtype}, which cannot hold that"
    refuse_cells(items.reshape(len(items), -1), lost.reshape(len(items), -1), advice)
    return Tensors(converted)


def _starts_threads(function: Any, seen: set[Any]) -> bool:
    """Whether a Numba function, or one that it calls, was made with `parallel=True`."""
    if not is_jitted(function) or function in seen:
        return False
    seen.add(function)
    names = inspect.getclosurevars(function.py_func)
    callees = (*names.globals.values(), *names.nonlocals.values())
    parallel = bool(function.targetoptions.get("parallel"))
    return parallel or any(_starts_threads(callee, seen) for callee in callees)


@record
class CallbackKernel(DistanceKernel):
    """Lets compiled code use a distance kernel in Python, so that only the distance is slow.

    Once the distance kernel has raised an exception, every distance is NaN.
    """

    callback: Any
    request: Array  # a query and a site
    number: Array  # the cutoff, and then the answer
    own_base: bool  # whether the metric is its own base

    def to_base(self, distance: float) -> float:
        return distance if self.own_base else self.distance(_TO_BASE, 0, distance)

    def distance(self, query: int, site: int, cutoff: float) -> float:
        self.request[0], self.request[1], self.number[0] = query, site, cutoff
        return float(self.number[0]) if self.callback.resume() else math.nan


@contextlib.contextmanager
def compilable(kernel: DistanceKernel, sites: int, own_base: bool) -> Iterator[DistanceKernel]:
    """The same kernel if it compiles or is for few sites, and otherwise a callback to it."""
    if compiles(kernel) or not compiles(0) or sites <= _TOO_FEW_TO_COMPILE:
        yield kernel
        return
    from nearspace._jit.callback import resumable

    request, number = np.zeros(2, np.int64), np.zeros(1)
    with (
        resumable(_answers(kernel, request.data, number.data)) as callback,
        np.errstate(all="ignore"),
    ):
        yield CallbackKernel(callback, request, number, own_base)


def _answers(kernel: DistanceKernel, request: Any, number: Any) -> Iterator[None]:
    current, prepared, distance = _TO_BASE, None, kernel.distance
    while True:
        query = request[0]
        if query == _TO_BASE:
            number[0] = kernel.to_base(number[0])
        else:
            if query != current:
                current, prepared = query, kernel.prepare(query)
            number[0] = distance(prepared, request[1], number[0])
        yield
