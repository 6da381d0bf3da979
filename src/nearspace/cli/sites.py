"""What a search runs against: a data file that is indexed on the spot, or a saved index."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from typer import Option

import nearspace
from nearspace import Array, Space
from nearspace.cli.filters import Filters, listed_rows, tags_in
from nearspace.cli.items import Items, contents_like, load, load_both, load_like
from nearspace.cli.output import SPEED, Threads, say
from nearspace.cli.source import Source, check_radius, for_radius
from nearspace.extras import extra
from nearspace.index import Index, is_index_file
from nearspace.io import RowNames
from nearspace.tables import Mixed, schema_of

SUFFIX = ".nsi"
Scheduler = Annotated[
    str | None,
    Option(
        metavar="ADDRESS",
        help="Search on the Dask cluster of this scheduler.",
        rich_help_panel=SPEED,
    ),
]
Device = Annotated[
    str | None,
    Option(metavar="NAME", help="Search embeddings on a GPU, such as cuda.", rich_help_panel=SPEED),
]


@dataclass(frozen=True)
class Engine:
    """The options that say how to index."""

    method: Annotated[
        str, Option(metavar="NAME", help="The search method.", rich_help_panel=SPEED)
    ] = "auto"
    recall: Annotated[
        float | None,
        Option(
            metavar="R",
            help="Accept finding this share of the true neighbors, for speed.",
            rich_help_panel=SPEED,
        ),
    ] = None
    sample_queries: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="Tune --recall on these queries, not on rows of the data.",
            rich_help_panel=SPEED,
        ),
    ] = None
    memory: Annotated[
        str | None,
        Option(
            metavar="SIZE",
            help="Build or search a saved index within this much, such as 2GB.",
            rich_help_panel=SPEED,
        ),
    ] = None
    threads: Threads = None

    def __post_init__(self) -> None:
        if self.memory and self.sample_queries:
            raise ValueError("under --memory a recall is tuned on rows, not on --sample-queries")
        if self.sample_queries and self.recall is None:
            raise ValueError("--sample-queries are for tuning to a target, such as --recall 0.95")

    def index(
        self,
        space: Space,
        source: Source,
        announce: bool = True,
        queries: int | None = None,
        **options: Any,
    ) -> Index:
        """`queries` is their number, if the index is for one search."""
        path = self.sample_queries
        sample = load_like(source, path, space).space if path else None
        options |= {"recall": self.recall, "sample_queries": sample}
        index = Index(space, None, self.method, self.threads, expected_queries=queries, **options)
        if self.recall is not None and announce:
            say(str(index.plan))
        return index


@dataclass(frozen=True)
class Sites:
    """An index, and the items of the file that it was just made of, unless it is a saved one."""

    index: Any  # an Index, here or on a cluster
    items: Items | None = None
    limits: dict[str, Any] = field(default_factory=dict)  # `among`, `same` and `different`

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

    def under(self, filters: Filters, source: Source, values: dict[str, Array] | None) -> "Sites":
        """For queries with these values of the tags, or with None for the rows themselves."""
        limits = filters.for_queries(values)
        if filters.among:
            size = len(self.items.contents.data) if self.items else self.index.next_id
            schema = schema_of(self.index.metric)
            columns = [*filter(None, [source.id]), *(schema.ids if schema else ())]
            rows = listed_rows(filters.among, size, self._rows_named, columns)
            limits["among"] = np.flatnonzero(np.isin(self.items.rows, rows)) if self.items else rows
        return replace(self, limits=limits)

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
    scheduler: str | None,
    device: str | None,
    radius: float | None,
    written: bool,
    filters: Filters,
) -> Iterator[tuple[Sites, Items | None]]:
    """The sites, and the queries if there is a file of them. `written` keeps the files' cells."""
    columns, theirs = filters.columns, None
    if device and scheduler:
        raise ValueError("--device is a GPU of this machine, so it takes no --scheduler")
    if is_index_file(path) or path.suffix == SUFFIX:
        if scheduler:
            raise ValueError("--scheduler takes a data file, not a saved index")
        if engine.method != "auto" or engine.recall is not None:
            raise ValueError(_settled("method" if engine.recall is None else "recall"))
        index = nearspace.load(path, memory=engine.memory, threads=engine.threads)
        if not len(index):
            raise ValueError(f"{path} holds no items")
        index.device = device
        source = source_for(index, source)
        check_radius(index.metric, radius)
        _check_tags(index, filters)
        asked = None
        if queries:
            contents = contents_like(source, queries, index.prototype, written)
            asked = load_like(source, queries, index.prototype, contents)
            data = asked.contents.data if schema_of(index.metric) else contents.data
            theirs = tags_in(queries, data, columns, source, asked.rows)
        yield Sites(index).under(filters, source, theirs), asked
        return
    if engine.memory:
        raise ValueError("--memory takes a saved index: make one with index build --memory")
    if scheduler and engine.sample_queries:
        raise ValueError("on a cluster a recall is tuned on rows, not on --sample-queries")
    source, asked = replace(for_radius(source, radius), tags=columns), None
    if queries:
        items, asked = load_both(source, path, queries, written)
        theirs = tags_in(queries, asked.contents.data, columns, source, asked.rows)
    else:
        items = load(source, path, source.contents(path, written=written))
    check_radius(items.space.metric, radius)
    tags = tags_in(path, items.contents.data, columns, source, items.rows)
    if scheduler:
        with extra("distributed", "dask").Client(scheduler) as client:
            from nearspace import dask

            if not sum(client.nthreads().values()):
                raise ValueError(f"the scheduler at {scheduler} has no workers")
            options: dict[str, Any] = {"tags": tags, "recall": engine.recall}
            remote = dask.Index(items.space, None, engine.method, engine.threads or 1, **options)
            yield Sites(remote, items).under(filters, source, theirs), asked
    else:
        # Own neighbors report the recall that they measure, so the plan is not announced.
        count = len((asked or items).space)
        index = engine.index(
            items.space, source, asked is not None, count, tags=tags, device=device
        )
        yield Sites(index, items).under(filters, source, theirs), asked


def _check_tags(index: Index, filters: Filters) -> None:
    """A column that is compared can serve --same, where it adds nothing to any distance."""
    metric, options = index.metric, filters.for_queries(None)
    used = metric.schema.used if isinstance(metric, Mixed) else ()
    for option, known in ("same", (*index.tag_names, *used)), ("different", index.tag_names):
        for name in set(options[option]).difference(known):
            raise ValueError(f"--{option} {name} needs an index that was built with --tag {name}")


def _settled(option: str) -> str:
    return f"--{option} was settled when the index was built: leave it out, or build it again"
