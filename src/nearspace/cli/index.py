"""`nearspace index`: build a saved index, look at it, and change it."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import nearspace
from nearspace._jit import Array
from nearspace.cli.groups import add_command
from nearspace.cli.items import contents_like, load, load_like, schema_of
from nearspace.cli.large import build_in_pieces
from nearspace.cli.output import AsJson, report
from nearspace.cli.sites import SUFFIX, Engine, source_for
from nearspace.cli.source import DataFile, Source
from nearspace.index import Index
from nearspace.index.manifest import check_target
from nearspace.index.storage import update
from nearspace.io.text import STANDARD_INPUT
from nearspace.points.captions import Captions
from nearspace.tables.table import counted

IndexFile = Annotated[Path, Argument(metavar="INDEX", help="A saved index.")]


def commands() -> typer.Typer:
    app = typer.Typer(help="Build, inspect and change a saved index, which search accepts as DATA.")
    for command in (build, info, add, remove):
        add_command(app, command)
    return app


def build(
    data: DataFile,
    source: Source,
    engine: Engine,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="INDEX", help=f"By default DATA's name with {SUFFIX}."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Index a file, and save the data, its ids and every decision about it as one file.

    \b
    Examples:
      nearspace index build customers.csv -o customers.nsi
      nearspace index build embeddings.npy --metric cosine --memory 2GB
      nearspace search customers.nsi --queries new.csv -k 3
    """
    if (output or data) == STANDARD_INPUT:
        raise ValueError("an index is a file: name it with -o")
    output = output or data.with_suffix(SUFFIX)
    check_target(output)
    if engine.memory:
        build_in_pieces(data, output, source, engine)
    else:
        items = load(source, data)
        index = engine.index(items.filled, source)
        if names := items.names.first:
            index.captions = Captions(names[0], source.id).plus(0, names[1])
        if len(items.skipped):  # so that the other rows' ids are their row numbers
            index.remove(items.skipped)
        index.save(output)
    _describe(output, nearspace.load(output, verify=False), as_json)


def info(index: IndexFile, as_json: AsJson = False) -> None:
    """Verify a saved index, and say what it holds."""
    _describe(index, nearspace.load(index), as_json)


def add(index: IndexFile, data: DataFile, source: Source, as_json: AsJson = False) -> None:
    """Add the rows of a file, measured as the first ones were. They take the next ids.

    \b
    Example:
      nearspace index add customers.nsi new.csv
    """

    contents = None

    def change(current: Index) -> tuple[Array, int]:
        nonlocal contents  # if another writer comes first this runs again, and a pipe is spent
        own, indexed, captions = source_for(current, source), current.prototype, current.captions
        contents = contents or contents_like(own, data, indexed)
        items = load_like(own, data, indexed, contents, add=True)
        ids, names = current.add(items.filled), items.names
        if captions and names.first:
            texts = names.columns.get(captions.heading, names.first[1])
            current.captions = captions.plus(int(ids[0]), texts)
        if len(items.skipped):
            current.remove(ids[items.skipped])
        return ids[items.rows], len(current)

    ids, size = update(index, change)
    first, last = int(ids[0]), int(ids[-1])
    text = f"added {counted(len(ids), 'item')} with ids {first} to {last}; there are now {size:,}"
    report(text, {"added": len(ids), "first_id": first, "last_id": last, "items": size}, as_json)


def remove(
    index: IndexFile,
    ids: Annotated[
        list[int] | None, Argument(metavar="[ID]...", help="As in the neighbor column of a search.")
    ] = None,
    named: Annotated[
        list[str] | None,
        Option(metavar="TEXT", help="Remove the items with this neighbor_id or neighbor_text."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Remove items from the file for good, or none if one is not there. Other ids stay as they are.

    \b
    Examples:
      nearspace index remove customers.nsi 17 204
      nearspace index remove customers.nsi --named C0017
    """
    if not ids and not named:
        raise ValueError("say what to remove: give ids, or --named")

    def change(current: Index) -> tuple[int, int]:
        before, doomed = len(current), list(ids or ())
        for name in named or ():
            if not len(found := (current.captions or Captions()).ids_of(name)):
                raise ValueError(f"no item is named {name!r}, so nothing was removed")
            doomed += found.tolist()
        current.remove(doomed)
        return before - len(current), len(current)

    removed, size = update(index, change)
    text = f"removed {counted(removed, 'item')}; there are now {size:,}"
    report(text, {"removed": removed, "items": size}, as_json)


def _describe(path: Path, index: Index, as_json: bool) -> None:
    schema = schema_of(index.metric)
    facts: dict[str, Any] = {
        "file": str(path),
        "bytes": path.stat().st_size,
        "items": len(index),
        "next_id": index.next_id,
        "method": index.plan.method,
        "reason": index.plan.reason,
        "segments": len(index.segment_sizes),
        "memory": index.memory,
        "metric": f"{getattr(index.metric, 'inner', 'table') if schema else index.metric}",
        "columns": str(schema).split("\n") if schema else None,
    }
    lines = [
        f"{name.replace('_', ' '):9} {f'{line:,}' if isinstance(line, int) else line}"
        for name, value in facts.items()
        if value is not None
        for line in (value if isinstance(value, list) else [value])
    ]
    report("\n".join(lines), facts, as_json)
