"""`nearspace dupes`: groups of exact and near duplicates."""

from typing import Annotated

import numpy as np
from typer import Option

from nearspace import nets
from nearspace._jit import Array
from nearspace.cli.items import Items, Names, load, with_cells
from nearspace.cli.output import Output, Threads, WithColumns
from nearspace.cli.radius import check_radius, for_radius, radius_option
from nearspace.cli.source import DataFile, Source
from nearspace.cli.terminal import say
from nearspace.io import Contents
from nearspace.nets import Duplicates
from nearspace.tables import Column, Recipe, Table
from nearspace.tables.ids import first_equal_rows, own_ids
from nearspace.tables.table import counted, listed

_KINDS = np.array(["kept", "exact", "near"], dtype=object)
_CAUTION = (
    "only exact copies are dropped; leave out --unique to see near duplicates, "
    "and give a --radius to drop them too"
)


def dupes(
    data: DataFile,
    output: Output,
    source: Source,
    radius: Annotated[
        float | None,
        radius_option(
            "How near a duplicate is; 0 for exact ones. By default it is found from the data."
        ),
    ] = None,
    unique: Annotated[bool, Option("--unique", help="List the rows to keep.")] = False,
    with_columns: WithColumns = False,
    threads: Threads = None,
) -> None:
    """Group exact and near duplicates.

    Rows are exact copies if all their cells are equal, apart from an id. Others are near
    duplicates if they are within the radius of an earlier kept row, where names and other free
    text count by their spelling. Writes group, row, kind (kept, exact or near), kept_row and the
    distance to it.

    \b
    Examples:
      nearspace dupes customers.csv
      nearspace dupes customers.csv --unique --with-columns -o clean.csv
      nearspace dupes names.txt --radius 2 -o groups.csv
    """
    output.check(data)
    source = for_radius(source, radius)
    contents = source.contents(data, written=True)
    # Without a radius, only vectors are surely compared in all that they hold.
    vectors = isinstance(contents.data, np.ndarray) and not (source.columns or source.ignore)
    cautious = unique and radius is None and not vectors
    exact_only = cautious or (radius == 0 and not source.comparing)
    first = first_exact_copies(contents, source.id)
    if exact_only:
        found, names = Duplicates(first, np.zeros(len(first)), 0.0), Names.of(contents, source.id)
    else:
        items = load(source, data, contents, adapt=Recipe.with_all_text)
        check_radius(items.space.metric, radius)
        found, names = _near_duplicates(items, first, radius, threads), items.names
    kept, count = found.keep, len(first)
    rows = np.flatnonzero(np.bincount(found.assignment)[found.assignment] > 1)
    rows = rows[np.lexsort((rows != found.assignment[rows], found.assignment[rows]))]
    leaders = found.assignment[rows]
    kinds = (leaders != rows) * (1 + (first[rows] != first[leaders]))
    if radius is None:
        say(_CAUTION if cautious else _about(found.radius))
    ids = own_ids(contents.data, source.id) if isinstance(contents.data, Table) else []
    if ids and np.any(kinds == 1):
        say(f"exact copies are equal in every column but {listed(ids)}")
    say(
        f"{counted(np.sum(kinds == 0), 'group')} with {np.sum(kinds == 1):,} exact and "
        f"{np.sum(kinds == 2):,} near duplicates; {counted(len(kept), 'row')} to keep"
    )
    if unique:
        rows, copies = kept, np.bincount(found.assignment, minlength=count)[kept]
        columns = {"row": kept, **names.at(kept), "copies": copies}
    else:
        columns = {
            "group": np.cumsum(kinds == 0),
            "row": rows,
            **names.at(rows),
            "kind": _KINDS[kinds],
            "kept_row": leaders,
            "distance": found.distances[rows],
        }
    output.write([with_cells(columns, contents, rows) if with_columns else columns])


def first_exact_copies(contents: Contents, id: str | None) -> Array:
    """Each row's first exact copy. Equal values count only if they are also written alike."""
    data = contents.originals or contents.data
    table = Table.of_array(data) if isinstance(data, np.ndarray) and id else data
    first = nets.exact_copies(table, id if isinstance(table, Table) else None)
    first[list(contents.invalid)] = list(contents.invalid)
    rows = np.flatnonzero(np.bincount(first)[first] > 1)
    if isinstance(data, Table) and contents.written and len(rows):
        cells, ids = contents.written(rows), own_ids(data, id)
        measured = [c.name for c in data.columns if c.kind != "vector" and c.name not in ids]
        written = [_as_text(cells[name]) for name in measured if cells[name].dtype == object]
        first[rows] = rows[first_equal_rows([Column("", "number", first[rows]), *written])]
    return first


def _as_text(cells: Array) -> Column:
    return Column.of_text("", ["" if cell is None else str(cell) for cell in cells.tolist()])


def _near_duplicates(
    items: Items, first: Array, radius: float | None, threads: int | None
) -> Duplicates:
    """A row that cannot be measured is still grouped with its exact copies."""
    found = nets.duplicates(items.space, radius, threads=threads).among(items.rows, len(first))
    found.assignment[items.skipped] = first[items.skipped]
    return found


def _about(radius: float) -> str:
    if radius == 0:
        return (
            "no near duplicates stand out, so only rows at distance 0 are grouped; try a --radius"
        )
    return f"using --radius {radius:.6g}, which lies in a gap among the distances to neighbors"
