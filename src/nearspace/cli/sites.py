"""What a search runs against: a data file or a saved index, and the rows that may be found."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np

import nearspace
from nearspace import Array, Space
from nearspace.cli.items import Items, cells_of, contents_like, load, load_both, load_like
from nearspace.cli.options import section
from nearspace.cli.output import Threads, say, speed
from nearspace.cli.source import Names, Source, check_radius, for_radius, split_names
from nearspace.extras import extra
from nearspace.index import Index, is_index_file
from nearspace.io import RowNames, name_of
from nearspace.tables import Mixed, schema_of

SUFFIX = ".nsi"
_NUMBERED, _NAMED = ("row", "neighbor"), ("id", "name", "neighbor_id")
_filtering = section("Which rows may be found")


@dataclass(frozen=True)
class Engine:
    """The options that say how to index, and where."""

    scheduler: Annotated[
        str | None, speed("Search on the Dask cluster of this scheduler.", "ADDRESS")
    ] = None
    device: Annotated[str | None, speed("Search embeddings on a GPU, such as cuda.", "NAME")] = None
    method: Annotated[str, speed("The search method.", "NAME")] = "auto"
    recall: Annotated[
        float | None, speed("Accept finding this share of the true neighbors, for speed.", "R")
    ] = None
    sample_queries: Annotated[
        Path | None, speed("Tune --recall on these queries, not on rows of the data.", "FILE")
    ] = None
    memory: Annotated[
        str | None, speed("Build or search a saved index within this much, such as 2GB.", "SIZE")
    ] = None
    threads: Threads = None

    def __post_init__(self) -> None:
        if self.memory and self.sample_queries:
            raise ValueError("under --memory a recall is tuned on rows, not on --sample-queries")
        if self.sample_queries and self.recall is None:
            raise ValueError("--sample-queries are for tuning to a target, such as --recall 0.95")
        if self.device and self.scheduler:
            raise ValueError("--device is a GPU of this machine, so it takes no --scheduler")

    def index(self, space: Space, source: Source, announce: bool = True, **options: Any) -> Index:
        """A new index, with these further `options` of `Index`."""
        path = self.sample_queries
        sample = load_like(source, path, space).space if path else None
        options |= {"recall": self.recall, "sample_queries": sample, "device": self.device}
        index = Index(space, None, self.method, self.threads, **options)
        if self.recall is not None and announce:
            say(str(index.plan))
        return index


@dataclass(frozen=True)
class Filters:
    """The options that say which rows a query may find."""

    same: Annotated[Names, _filtering("Only rows with the query's value here.", "COLUMN")] = None
    different: Annotated[Names, _filtering("Only rows with another value here.", "COLUMN")] = None
    among: Annotated[
        Path | None, _filtering("Only the rows whose numbers or ids this file lists.", "FILE")
    ] = None

    def for_queries(self, asked: Items | None, source: Source) -> dict[str, Any]:
        """`same` and `different`, for these queries or else for the rows themselves."""
        options = {"same": split_names(self.same), "different": split_names(self.different)}
        if asked is None:
            return options
        return {key: asked.tags(names, source, asked.rows) for key, names in options.items()}


@dataclass(frozen=True)
class Sites:
    """An index, and what it is asked."""

    index: Any  # an Index, here or on a cluster
    items: Items | None  # those that it was just made of, unless it is a saved one
    asked: Items | None  # the queries, unless they are the sites themselves
    limits: dict[str, Any]  # `among`, `same` and `different`

    @property
    def memory(self) -> int | None:
        return None if self.items else self.index.memory

    @property
    def names(self) -> RowNames:
        if self.items:
            return self.items.names
        names = self.index.names
        return RowNames(
            {} if names is None else {"text" if names.heading == "text" else "id": names}
        )

    def rows_of(self, ids: Array) -> Array:
        """The row numbers that results give for these ids."""
        return self.items.rows[ids] if self.items and len(self.items.skipped) else ids

    def among(self, path: Path | None, id: str | None) -> "Sites":
        """With only the rows that this file lists to be found."""
        if not path:
            return self
        size = len(self.items.contents.data) if self.items else self.index.next_id
        schema = schema_of(self.index.metric)
        columns = [*filter(None, [id]), *(schema.ids if schema else ())]
        rows = _listed_rows(path, size, self._rows_named, columns)
        ids = np.flatnonzero(np.isin(self.items.rows, rows)) if self.items else rows
        return replace(self, limits=self.limits | {"among": ids})

    def _rows_named(self, texts: list[str]) -> Array:
        if not self.items:
            return self.index.ids_of(names_like(self.index.names, texts))  # type: ignore[no-any-return]
        names, wanted = self.names.first[1].tolist() if self.names.first else [], set(texts)
        if unknown := wanted.difference(names):
            raise ValueError(f"no row is named {min(unknown)!r}")
        return np.flatnonzero([name in wanted for name in names])

    def parts(self) -> Iterator[tuple[Space, Array]]:
        """The sites and their ascending ids: all at once, unless there is a memory budget."""
        if self.items:
            yield self.items.space, np.arange(len(self.items.space))
        else:
            yield from self.index.members()


def names_like(names: Any, texts: Sequence[str]) -> Array:
    """Names as they were typed, in the type of a saved index's."""
    if not names or names.are_text:
        return np.array(texts, object)
    try:
        return np.array(list(map(int, texts)), np.int64)
    except (ValueError, OverflowError):
        raise ValueError("the names in this index are whole numbers") from None


def source_for(index: Index, source: Source) -> Source:
    """The options for a file that goes with a saved index, whose metric they cannot change."""
    for option in source.comparing:
        raise ValueError(_settled(option))
    id = source.id or (index.names and index.names.column) or None
    return replace(source, id=id, tags=index.tag_names)


@contextmanager
def opened(
    path: Path,
    queries: Path | None,
    source: Source,
    engine: Engine,
    filters: Filters,
    radius: float | None,
    written: bool,
) -> Iterator[Sites]:
    """The sites, with the queries if there is a file of them. `written` keeps the files' cells."""
    asked = None
    if is_index_file(path) or path.suffix == SUFFIX:
        index = _saved(path, engine)
        source = source_for(index, source)
        check_radius(index.metric, radius)
        _check_tags(index, filters)
        if queries:
            if index.recall_target and radius is None:
                say(str(index.plan))
            contents = contents_like(source, queries, index.prototype, written)
            asked = load_like(source, queries, index.prototype, contents)
        limits = filters.for_queries(asked, source)
        yield Sites(index, None, asked, limits).among(filters.among, source.id)
        return
    if engine.memory:
        raise ValueError("--memory takes a saved index: make one with index build --memory")
    if engine.scheduler and engine.sample_queries:
        raise ValueError("on a cluster a recall is tuned on rows, not on --sample-queries")
    columns = split_names([*(filters.same or ()), *(filters.different or ())])
    source = replace(for_radius(source, radius), tags=columns)
    if queries:
        items, asked = load_both(source, path, queries, written)
    else:
        items = load(source, path, source.contents(path, written=written))
    limits = filters.for_queries(asked, source)
    check_radius(items.space.metric, radius)
    tags = items.tags(columns, source, items.rows)
    if engine.scheduler:
        with extra("distributed", "dask").Client(engine.scheduler) as client:
            from nearspace import dask

            if not sum(client.nthreads().values()):
                raise ValueError(f"the scheduler at {engine.scheduler} has no workers")
            options: dict[str, Any] = {"tags": tags, "recall": engine.recall}
            remote = dask.Index(items.space, None, engine.method, engine.threads or 1, **options)
            yield Sites(remote, items, asked, limits).among(filters.among, source.id)
    else:
        # Own neighbors report the recall that they measure, so the plan is not announced.
        announce, count = asked is not None, len((asked or items).space)
        index = engine.index(items.space, source, announce, expected_queries=count, tags=tags)
        yield Sites(index, items, asked, limits).among(filters.among, source.id)


def _saved(path: Path, engine: Engine) -> Index:
    if engine.scheduler:
        raise ValueError("--scheduler takes a data file, not a saved index")
    if engine.method != "auto" or engine.recall is not None:
        raise ValueError(_settled("method" if engine.recall is None else "recall"))
    index = nearspace.load(path, memory=engine.memory, threads=engine.threads)
    if not len(index):
        raise ValueError(f"{path} holds no items")
    index.device = engine.device
    return index


def _check_tags(index: Index, filters: Filters) -> None:
    """A column that is compared can serve --same, where it adds nothing to any distance."""
    used = index.metric.schema.used if isinstance(index.metric, Mixed) else ()
    for option, known in ("same", (*index.tag_names, *used)), ("different", index.tag_names):
        for name in set(split_names(getattr(filters, option))).difference(known):
            raise ValueError(f"--{option} {name} needs an index that was built with --tag {name}")


def _settled(option: str) -> str:
    return f"--{option} was settled when the index was built: leave it out, or build it again"


def _listed_rows(
    path: Path, size: int, rows_named: Callable[[list[str]], Array], id_columns: Collection[str]
) -> Array:
    """The rows that a file lists. Its heading says if by number or by name, unless only one fits.

    `rows_named` raises a ValueError for an unknown name.
    """
    heading, entries = _entries(path, (*_NUMBERED, *id_columns, *_NAMED))
    if not entries:
        raise ValueError(f"{name_of(path)} lists no row")
    numbers = None
    with suppress(ValueError, OverflowError):
        if heading in (None, *_NUMBERED):
            given = np.array(list(map(int, entries)), np.int64)
            numbers = given if 0 <= given.min() <= given.max() < size else None
    if heading in _NUMBERED:
        if numbers is None:
            raise ValueError(f"{name_of(path)}: a {heading} is a number from 0 to {size - 1:,}")
        return numbers
    try:
        rows = rows_named(entries)
    except ValueError as error:
        if numbers is None:
            nor = "" if heading else f", and these are not all row numbers from 0 to {size - 1:,}"
            raise ValueError(f"{name_of(path)}: {error}{nor}") from None
        return numbers
    if numbers is not None and len(np.setxor1d(numbers, rows)):
        raise ValueError(
            f"{name_of(path)} could list row numbers or ids: give it the heading row or id"
        )
    return rows


def _entries(path: Path, headings: Sequence[str]) -> tuple[str | None, list[str]]:
    """The column under the first of these headings that a file has, or else its only column."""
    contents = Source(header=False).contents(path, written=True)
    cells = cells_of(contents, np.arange(len(contents.data))) or {"": np.array(contents.data)}
    columns = {
        name: ["" if cell is None else str(cell).strip() for cell in column.tolist()]
        for name, column in cells.items()
    }
    titled = {column[0]: column[1:] for column in columns.values() if column} | columns
    heading = next(filter(titled.__contains__, headings), None)
    if heading is None and len(columns) > 1:
        raise ValueError(f"{name_of(path)} needs a column with the heading row or id")
    return heading, list(filter(None, titled[heading or next(iter(columns))]))
