"""A few distances, where setting a ruler up would cost far more than measuring with it.

A bench keeps one ruler, whose points are overwritten for each call: the queries, then the sites.
An answer is None if the request is large, unusual or wrong: the general path then deals with it.
"""

import functools
import math
from typing import Any

import numpy as np

from nearspace._jit import Array, compiles, inline, kernel
from nearspace._jit.vectors import load, store
from nearspace.metrics.choice import as_metric
from nearspace.metrics.columnwise import Columnwise
from nearspace.metrics.minkowski import Minkowski
from nearspace.metrics.sets import Hamming
from nearspace.metrics.sphere import Angle
from nearspace.metrics.strings import StringEdits
from nearspace.points.directions import find_shapes
from nearspace.points.strings import END, Strings, split_at_ends

_NUMBERS, _LETTERS = 65_536, 2048  # the room of a bench
_MOST_NANOSECONDS = 80_000
_ORDINARY = 2.0**53  # below it, a number is finite and an integer is exact
_TEXT = 0  # in the place of a number of columns
_KEYS = frozenset([str, type(None), Minkowski, Angle, Columnwise, StringEdits, Hamming])


def small_distance(a: Any, b: Any, metric: Any) -> Array | None:
    if type(a) is type(b) is str:
        return _on_bench(metric, _TEXT, [a], [b])
    if type(a) in (list, tuple) and type(b) is type(a) and {*map(type, a + b)} <= {int, float}:
        a, b = np.array(a), np.array(b)
    return _on_bench(metric, len(a), a, b) if _are_numbers(a, b, 1) else None


def small_matrix(x: Any, y: Any, metric: Any) -> Array | None:
    if type(x) is type(y) is list and x and y and len(x) + len(y) < _LETTERS:
        return _on_bench(metric, _TEXT, x, y) if type(x[0]) is str else None
    return _on_bench(metric, x.shape[1], x, y) if _are_numbers(x, y, 2) else None


def _are_numbers(x: Any, y: Any, depth: int) -> bool:
    if not (type(x) is type(y) is np.ndarray and x.ndim == y.ndim == depth):
        return False
    fit = x.shape[-1] == y.shape[-1] and 0 < x.size < x.size + y.size <= _NUMBERS
    return fit and x.dtype.char in "dfl" and y.dtype.char in "dfl"


def _on_bench(metric: Any, columns: int, x: Any, y: Any) -> Array | None:
    if type(metric) not in _KEYS or (benches := _benches(metric, columns)) is None:
        return None
    new, idle = benches
    try:
        bench = idle.pop()  # one step, so that no two threads get the same
    except IndexError:
        if not compiles(0):
            return None
        bench = new()
    distances: Array | None = bench.measure(x, y)
    idle.append(bench)
    return distances


@functools.lru_cache(16)
def _benches(name: Any, columns: int) -> tuple[Any, list[Any]] | None:
    """How to make one, and those not in use. None unless the metric takes items as they are."""
    default = "levenshtein" if columns == _TEXT else "euclidean"
    match metric := as_metric(default if name is None else name):
        case StringEdits() | Hamming() if columns == _TEXT:
            return functools.partial(_TextBench, metric.fit([""])), []
        case Minkowski(box=None) | Columnwise("canberra" | "braycurtis") | Angle() if columns > 1:
            return functools.partial(_RowBench, metric, columns), []
    return None


class _RowBench:
    def __init__(self, metric: Any, columns: int) -> None:
        rows = metric.read(np.arange(1.0, _NUMBERS // columns * columns + 1).reshape(-1, columns))
        self.rows, self.columns = rows.values, columns
        self.most = _MOST_NANOSECONDS / metric.cost(rows)
        self.ruler, self.centered = metric.ruler(rows, rows), getattr(metric, "centered", None)
        self.fill = _fill_from_rows.bind(self.ruler, self.centered, np.empty((0, 0))).func  # type: ignore[attr-defined]

    def measure(self, x: Array, y: Array) -> Array | None:
        queries, sites = x.size // self.columns, y.size // self.columns
        if queries * sites > self.most:
            return None
        self.rows[:queries], self.rows[queries : queries + sites] = x, y
        distances = np.empty((queries, sites))
        return distances if self.fill(self.ruler, self.centered, distances) else None


class _TextBench:
    def __init__(self, metric: Any) -> None:
        offsets = np.full(_LETTERS + 4, _LETTERS + 1)
        offsets[0] = 0  # so the ruler makes room for the longest text, of the highest character
        texts = Strings(np.full(_LETTERS + 1, 0x10FFFF, np.uint32), offsets)
        self.ruler, self.codes = metric.ruler(texts, texts), metric.spelling.codes
        self.fill = _fill_from_text.bind(self.ruler, texts.codes, np.empty((0, 0))).func  # type: ignore[attr-defined]

    def measure(self, x: list[str], y: list[str]) -> Array | None:
        try:
            text = END.join(x + y)
        except TypeError:
            return None
        if len(text) > _LETTERS or len(codes := self.codes(text)) > _LETTERS:
            return None
        distances = np.empty((len(x), len(y)))
        return distances if self.fill(self.ruler, codes, distances) else None


@inline
def _fill(ruler: Any, distances: Array) -> bool:
    (queries, sites), sound = distances.shape, True
    for query in range(queries):
        probe = ruler.focus(query)
        for site in range(sites):
            distance = ruler.distance(probe, queries + site, math.inf)
            store(distances, query * sites + site, distance)
            sound &= distance == distance
    return sound


@inline
def _have_directions(rows: Any, count: int, centered: bool | None) -> bool:
    if centered is None:
        return True
    return find_shapes(rows.values[:count], centered, rows.shapes) == 0


@kernel
def _fill_from_rows(ruler: Any, centered: bool | None, distances: Array) -> bool:
    rows, count, ordinary = ruler.sites, distances.shape[0] + distances.shape[1], True
    for place in range(count * rows.values.shape[1]):
        ordinary &= abs(load(rows.values, place, 0.0)) < _ORDINARY
    return ordinary and _have_directions(rows, count, centered) and _fill(ruler, distances)


@kernel
def _fill_from_text(ruler: Any, codes: Array, distances: Array) -> bool:
    count = split_at_ends(codes, ruler.sites)
    sound = count == distances.shape[0] + distances.shape[1] and _fill(ruler, distances)
    ruler.focus(_LETTERS + 2)  # this text stays empty, so the ruler forgets the last query
    return sound
