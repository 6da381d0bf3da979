"""`nearspace index`: build a saved index, look at it, and change it."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import nearspace
from nearspace import Array
from nearspace.cli.items import Items, contents_like, load, load_like
from nearspace.cli.options import Argument, Option
from nearspace.cli.output import AsJson, folded_for, report
from nearspace.cli.sites import SUFFIX, Engine, names_like, source_for
from nearspace.cli.source import DataFile, Source, split_names
from nearspace.index import Index, Names, check_target, update
from nearspace.io import STANDARD_INPUT, rows_in
from nearspace.tables import as_table, is_table, schema_of
from nearspace.text import counted

IndexFile = Annotated[Path, Argument(metavar="INDEX", help="A saved index.")]


def build(
    data: DataFile,
    source: Source,
    engine: Engine,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="INDEX", help=f"By default DATA's name with {SUFFIX}."),
    ] = None,
    tag: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="Keep this for --same and --different; do not compare it."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Save a file's rows, ids and decisions as one index.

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
    source = replace(source, tags=split_names(tag))
    if engine.memory:
        _build_in_pieces(data, output, source, engine)
    else:
        items = load(source, data)
        first = items.names.first
        names = first and Names(first[0], source.id).plus(0, first[1])
        tags = items.tags(source.tags, source)
        index = engine.index(items.filled, source, names=names, tags=tags)
        if len(items.skipped):  # so that the other rows' ids are their row numbers
            index.remove(items.skipped)
        index.save(output)
    _describe(output, nearspace.load(output, verify=False), as_json)


def _build_in_pieces(data: Path, path: Path, source: Source, engine: Engine) -> None:
    if source.skip_invalid:
        raise ValueError("--skip-invalid needs the whole file in memory, so it takes no --memory")
    rows = rows_in(data, source.format)
    first = rows.piece(0, 1)
    metric = source.metric_for(as_table(first) if is_table(first) else first)
    options: dict[str, Any] = {"memory": engine.memory, "method": engine.method}
    options |= {"recall": engine.recall, "tags": source.tags}
    nearspace.build(rows, path, metric, threads=engine.threads, names=source.id or True, **options)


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
        own, indexed = source_for(current, source), current.prototype
        contents = contents or contents_like(own, data, indexed)
        items = load_like(own, data, indexed, contents, add=True)
        tags = items.tags(current.tag_names, own)
        ids = current.add(items.filled, names=_names_to_add(current, items), tags=tags)
        if len(items.skipped):
            current.remove(ids[items.skipped])
        return ids[items.rows], len(current)

    ids, size = update(index, change)
    first, last = int(ids[0]), int(ids[-1])
    text = f"added {counted(len(ids), 'item')} with ids {first} to {last}; there are now {size:,}"
    report(text, {"added": len(ids), "first_id": first, "last_id": last, "items": size}, as_json)


def _names_to_add(index: Index, items: Items) -> Any:
    """Names that were given in Python must be unique. Those of a file may repeat, or be blank."""
    if not (index.names and items.names.first):
        return None
    texts = items.names.columns.get(index.names.heading, items.names.first[1])
    given = names_like(index.names, texts)
    return given if index.names.are_unique else index.names.plus(index.next_id, given)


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
        try:
            doomed += current.ids_of(names_like(current.names, named)).tolist() if named else []
        except ValueError as error:
            raise ValueError(f"{error}, so nothing was removed") from None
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
        "metric": index.metric.describe(),
        "columns": str(schema).split("\n") if schema else None,
        "tags": list(index.tag_names) or None,
    }
    lines = [
        f"{name.replace('_', ' '):9} {f'{line:,}' if isinstance(line, int) else line}"
        for name, value in facts.items()
        if value is not None
        for line in (value if isinstance(value, list) else [value])
    ]
    report("\n".join(folded_for(sys.stdout, line, 12) for line in lines), facts, as_json)
