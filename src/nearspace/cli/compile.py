"""`nearspace compile`: fill the cache of kernels, so that the first real search need not wait."""

import contextlib
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import numpy as np

import nearspace
from nearspace import Index, Space, nets, tables
from nearspace.cli.items import Items, load
from nearspace.cli.options import Argument
from nearspace.cli.output import say
from nearspace.cli.sites import SUFFIX, Engine
from nearspace.cli.source import Source
from nearspace.linkage import deduplicate, holds_records
from nearspace.tables import Table

_ROWS = 20_000  # enough for the planner to choose what it would for any large data
_QUERIES, _MANY_QUERIES = 300, 4096


def compile(
    source: Source,
    engine: Engine,
    data: Annotated[
        Path | None,
        Argument(metavar="[DATA]", help="A saved index or a file like those that you will search."),
    ] = None,
) -> None:
    """Compile ahead of time, for a container or a service.

    It covers the commands for DATA. Without it, it covers search, dupes, match and sample for the
    usual point clouds, embeddings, words and tables. The result suits this kind of processor only.

    \b
    Examples:
      nearspace compile
      nearspace compile embeddings.npy --metric cosine --recall 0.95
      nearspace compile customers.nsi
    """
    if data and data.suffix == SUFFIX:
        index = nearspace.load(data, memory=engine.memory, threads=engine.threads)
        _ask_everything(index)
        index.knn(index.get(next(iter(index.members())).ids[:_QUERIES]), k=1)  # as they are read
        if index.tag_names:
            _ask_with_filters(index)
    elif data:
        items = load(source, data)
        _index_and_ask(items.space, source, engine)
        if isinstance(items.table, Table) and holds_records(items.table, tables.metric()):
            _link_records(engine.threads)
        _describe(items, engine.threads)
    else:
        for name, space in _usual_data():
            say(f"compiling for {name}")
            _index_and_ask(space, source, engine)
            if name.startswith("embeddings"):
                _ask_everything(Index(space, recall=0.95, threads=engine.threads))
        _link_records(engine.threads)
    say("done: commands like these now start at once")


def _index_and_ask(space: Space, source: Source, engine: Engine) -> None:
    _ask_everything(engine.index(space, source, announce=False))
    _ask_everything(Index(space.sample(_QUERIES), method="scan"))  # as small searches are made
    if len(space) > _ROWS:  # the own neighbors of all would take too long
        engine.index(space.sample(_ROWS), source, announce=False).knn(k=10)
    Index(space.take(np.zeros(_QUERIES, int)), method="scan").knn(k=1)  # copies
    if space.metric.scans_in_tiles:
        _measure_tiles(space)
    with contextlib.suppress(ValueError):  # `dupes` and `sample` refuse some metrics
        for size in (_QUERIES, _ROWS):
            _group_and_pick(space.sample(size), engine.threads)


def _describe(items: Items, threads: int | None) -> None:
    with contextlib.suppress(ValueError):  # these too refuse some metrics
        nearspace.diagnose.profile(items.filled_data, items.space.metric, threads=threads)
        nearspace.dimension.intrinsic(items.space, threads=threads)


def _ask_with_filters(saved: Index) -> None:
    """The kernels differ by whether a tag is tested, and by whether few items have its value."""
    space, method = next(iter(saved.members())).space.sample(_ROWS), saved.plan.method
    rows = np.arange(len(space))
    tags = {"few": rows % 2, "many": rows % 500}
    index = Index(space, None, method, saved.threads, recall=saved.recall_target, tags=tags)
    for name, option in itertools.product(tags, ("same", "different")):
        _ask(index, space, **{option: {name: 0}})
        if len(space) > 1:
            own: dict[str, Any] = {option: name}
            index.knn(k=min(10, len(space) - 1), **own)


def _measure_tiles(space: Space) -> None:
    """The shape of a tile decides its kernel, and a scan's tiles grow with the machine's speed."""
    for sites, queries in itertools.product((1, 20, _QUERIES), repeat=2):
        space.sample(sites).matrix(space.sample(queries))


def _group_and_pick(space: Space, threads: int | None) -> None:
    """The radius of `dupes` and the count of `sample` decide which kernels they use."""
    nearest = Index(space, threads=threads).knn(space.sample(_QUERIES), k=2).distances[:, 1]
    for radius in (None, float(np.median(nearest)) / 1000, float(np.median(nearest))):
        nets.duplicates(space, radius, threads=threads)
    for count in (10, 50, _QUERIES):
        _ = nets.greedy(space, min(len(space), count), threads=threads).assignment  # it is lazy


def _link_records(threads: int | None) -> None:
    """`match` has the same kernels. The words that all rows share make it look for rare keys."""
    say("compiling for records")
    deduplicate([f"{word} and company" for word in _words(_ROWS)], threads=threads)


def _words(count: int) -> list[str]:
    return list(map("".join, np.random.default_rng(0).choice([*"etaoinshrdlu"], (count, 8))))


def _ask(index: Index, items: Space, **limits: Any) -> None:
    """Each kind of query has its own kernels, and one query at a time has others."""
    k = min(10, len(index))
    for queries in (items.sample(_QUERIES), items.sample(1)):
        radius = float(np.median(index.knn(queries, k=k).distances))
        index.knn(queries, k=k, **limits)
        index.within(queries, radius, **limits)
        index.count(queries, radius, **limits)


def _ask_everything(index: Index) -> None:
    items, k = next(iter(index.members())).space, min(10, len(index))
    _ask(index, items)
    index.knn(items.sample(_QUERIES), k=min(100, len(index)))  # so many are sorted another way
    if 1 < len(index) <= _ROWS:
        index.knn(k=min(10, len(index) - 1))
    if index.plan.method == "letters":  # many queries within a few edits are looked up by parts
        some = items.sample(_MANY_QUERIES)
        small = Index(some, method="letters")  # all the pairs of the data may be too many
        for edits, queries in itertools.product((1, 2), (some, some.sample(1))):
            small.knn(queries, k=k, radius=edits)
            small.within(queries, edits)
            small.count(queries, edits)
        small.pairs(1)


def _usual_data() -> Iterator[tuple[str, Space]]:
    random = np.random.default_rng(0)
    cloud = random.random((_ROWS, 3))
    vectors = (random.normal(size=(_ROWS, 48)) @ random.normal(size=(48, 128))).astype(np.float32)
    table: dict[str, Any] = {name: random.normal(size=_ROWS) for name in "abcdef"}
    table["kind"] = random.choice(["one", "two", "three"], _ROWS)
    yield "point clouds", Space.of(cloud)
    yield "point clouds of float32", Space.of(cloud.astype(np.float32))
    yield "embeddings", Space.of(vectors)
    yield "embeddings under cosine", Space.of(vectors, "cosine")
    yield "embeddings under the inner product", Space.of(vectors, "inner_product", signed=True)
    yield "words", Space.of(_words(_ROWS))
    yield "words with accents", Space.of([word.replace("e", "ě") for word in _words(_ROWS)])
    yield "tables", Space.of(table, tables.metric().fit_quietly(table))
