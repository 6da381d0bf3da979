"""What a search runs against: a data file that is indexed on the spot, or a saved index."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from typer import Option

from nearspace._jit import Array
from nearspace.cli.items import Items
from nearspace.cli.output import Threads
from nearspace.cli.source import Source
from nearspace.cli.terminal import say
from nearspace.extras import extra
from nearspace.index import Index
from nearspace.index.container import is_index_file
from nearspace.index.storage import load
from nearspace.space import Space

SUFFIX = ".nsi"
Scheduler = Annotated[
    str | None,
    Option(metavar="ADDRESS", help="Search on the Dask cluster of this scheduler."),
]
_ABOUT_READING = "id missing format header separator decimal dates encoding part"


@dataclass(frozen=True)
class Engine:
    """The options that say how to index."""

    method: Annotated[str, Option(metavar="NAME", help="The search method.")] = "auto"
    recall: Annotated[
        float | None,
        Option(metavar="R", help="Accept finding this share of the true neighbors, for speed."),
    ] = None
    sample_queries: Annotated[
        Path | None,
        Option(metavar="FILE", help="Tune --recall on these queries, not on rows of the data."),
    ] = None
    memory: Annotated[
        str | None,
        Option(metavar="SIZE", help="Build or search a saved index within this much, such as 2GB."),
    ] = None
    threads: Threads = None

    def __post_init__(self) -> None:
        if self.memory and self.recall is not None:
            raise ValueError("--recall needs the whole index in memory, so it takes no --memory")
        if self.sample_queries and self.recall is None:
            raise ValueError("--sample-queries are for tuning to a target, such as --recall 0.95")

    def index(
        self, space: Space, source: Source, announce: bool = True, queries: int | None = None
    ) -> Index:
        """`queries` is their number, if the index is for one search."""
        sample = source.load_like(self.sample_queries, space).space if self.sample_queries else None
        options: dict[str, Any] = {"recall": self.recall, "sample_queries": sample}
        index = Index(space, None, self.method, self.threads, expected_queries=queries, **options)
        if self.recall is not None and announce:
            say(str(index.plan))
        return index


@dataclass(frozen=True)
class Sites:
    index: Any  # an Index, here or on a cluster
    items: Items  # those of a saved index have labels by id, and no points
    source: Source  # for the files that are matched against them
    saved: bool = False

    @classmethod
    def of_saved(cls, index: Index, source: Source) -> "Sites":
        for field in fields(source):
            if field.name not in _ABOUT_READING.split() and getattr(source, field.name):
                raise ValueError(_settled(field.name))
        blank, captions = index.prototype, index.captions
        if captions is None:
            return cls(index, Items(None, blank), source, saved=True)
        items = Items(None, blank, captions, captions.heading)  # type: ignore[arg-type]
        return cls(index, items, replace(source, id=source.id or captions.column), saved=True)

    @property
    def memory(self) -> int | None:
        return self.index.memory if self.saved else None

    def read(self, path: Path) -> Items:
        return self.source.load_like(path, self.items.space)

    def parts(self) -> Iterator[tuple[Space, Array]]:
        """The sites and their ascending ids: all at once, unless there is a memory budget."""
        if not self.saved:
            yield self.items.space, np.arange(len(self.items.space))
        else:
            yield from self.index.members()


@contextmanager
def opened(
    path: Path, queries: Path | None, source: Source, engine: Engine, scheduler: str | None
) -> Iterator[tuple[Sites, Items | None]]:
    """The sites, and the queries if there is a file of them."""
    if is_index_file(path) or path.suffix == SUFFIX:
        if scheduler:
            raise ValueError("--scheduler takes a data file, not a saved index")
        if engine.method != "auto" or engine.recall is not None:
            raise ValueError(_settled("method" if engine.recall is None else "recall"))
        index = load(path, memory=engine.memory, threads=engine.threads)
        if not len(index):
            raise ValueError(f"{path} holds no items")
        sites = Sites.of_saved(index, source)
        yield sites, sites.read(queries) if queries else None
    elif engine.memory:
        raise ValueError("--memory takes a saved index: make one with index build --memory")
    elif scheduler:
        if engine.recall is not None:
            raise ValueError("search on a cluster is exact, so it takes no --recall")
        with extra("distributed", "dask").Client(scheduler) as client:
            from nearspace import dask

            items, cores = source.load(path), sum(client.nthreads().values())
            if not cores:
                raise ValueError(f"the scheduler at {scheduler} has no workers")
            remote = dask.Index(items.space, None, engine.method, engine.threads or 1)
            sites = Sites(remote, items, source)
            yield sites, sites.read(queries) if queries else None
    else:
        items = source.load(path, joined=bool(queries))
        asked = source.load_like(queries, items.space) if queries else None
        # To state its plan an index builds its graph, which own neighbors may not need.
        index = engine.index(items.space, source, asked is not None, len((asked or items).space))
        yield Sites(index, items, source), asked


def _settled(option: str) -> str:
    return f"--{option} was settled when the index was built: leave it out, or build it again"
