"""`nearspace dupes`: groups of exact and near duplicates."""

from collections.abc import Collection
from dataclasses import replace
from typing import Annotated

import numpy as np

from nearspace import Array, nets
from nearspace.cli.items import Items, load, with_cells, with_readable_name
from nearspace.cli.options import Option
from nearspace.cli.output import Output, Threads, WithColumns, say
from nearspace.cli.source import DataFile, Source, check_radius, for_radius, radius_option
from nearspace.io import Contents, RowNames
from nearspace.linkage import groups_in, holds_records, namesakes, tidied_names
from nearspace.nets import Duplicates
from nearspace.tables import Column, Recipe, Table, first_equal_rows, own_ids
from nearspace.text import counted, listed

_KINDS = np.array(["kept", "exact", "near"], dtype=object)
_DISTANCE_OPTIONS = {"metric", "scale", "weight", "unit", "target"}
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

    Rows are exact copies if all their cells are equal, apart from an id. In a table with names or
    other text, near duplicates are found as by match, and their distance is 1 minus the score.
    Otherwise, or with --radius, they lie within the radius of an earlier kept row. Writes group,
    row, kind (kept, exact or near), kept_row and distance.

    \b
    Examples:
      nearspace dupes customers.csv
      nearspace dupes customers.csv --unique --with-columns -o clean.csv
      nearspace dupes names.txt --radius 2 -o groups.csv
    """
    output.check(data)
    source = for_radius(source, radius)
    contents = source.contents(data, written=True)
    first = first_exact_copies(contents, source.id)
    more: dict[str, Array] = {}
    # Without a radius, only vectors are surely compared in all that they hold.
    vectors = isinstance(contents.data, np.ndarray) and not (source.columns or source.ignore)
    cautious = unique and radius is None and not vectors
    names = with_readable_name(RowNames.of(contents, source.id), contents, source.id)
    if radius is None and (recipe := _recipe_for_records(source, contents)):
        found, more = _linked(contents, recipe, unique, threads)
    elif cautious or (radius == 0 and not source.comparing):
        found = Duplicates(first, np.zeros(len(first)), 0.0)
        if cautious:
            say(_CAUTION)
    else:
        items = load(source, data, contents, adapt=Recipe.with_all_text)
        check_radius(items.space.metric, radius)
        found = _near_duplicates(items, first, radius, threads)
        # A code that is compared still names the rows, unless many share it.
        if items.names.first or not names.first or 2 * len(set(names.first[1])) <= len(first):
            names = items.names
        if radius is None:
            say(_about(found.radius))
    kept, count = found.keep, len(first)
    rows = np.flatnonzero(np.bincount(found.assignment)[found.assignment] > 1)
    rows = rows[np.lexsort((rows != found.assignment[rows], found.assignment[rows]))]
    leaders = found.assignment[rows]
    kinds = (leaders != rows) * (1 + (first[rows] != first[leaders]))
    ids = own_ids(contents.data, source.id) if isinstance(contents.data, Table) else []
    if ids and np.any(kinds == 1):
        say(f"exact copies are equal in every column but {listed(ids)}")
    if unique:
        dropped = counted(count - len(kept), "copy", "copies")
        say(f"dropped {dropped}; {counted(len(kept), 'row')} to keep")
        rows, copies = kept, np.bincount(found.assignment, minlength=count)[kept]
        columns = {"row": kept, **names.at(kept), "copies": copies}
    else:
        say(
            f"{counted(np.sum(kinds == 0), 'group')} with {np.sum(kinds == 1):,} exact and "
            f"{np.sum(kinds == 2):,} near duplicates; {counted(len(kept), 'row')} to keep"
        )
        columns = {
            "group": np.cumsum(kinds == 0),
            "row": rows,
            **names.at(rows),
            "kind": _KINDS[kinds],
            "kept_row": leaders,
            "distance": found.distances[rows],
        }
    columns |= {name: values[rows] for name, values in more.items()}
    output.write([with_cells(columns, contents, rows) if with_columns else columns])


def _recipe_for_records(source: Source, contents: Contents) -> Recipe | None:
    """The choices, if rows are told apart by their words and no distance has been asked for."""
    table = contents.data
    if not isinstance(table, Table) or contents.invalid or _DISTANCE_OPTIONS & {*source.comparing}:
        return None
    recipe = source.recipe(table.names)
    return recipe if holds_records(table, recipe) else None


def _linked(
    contents: Contents, recipe: Recipe, unique: bool, threads: int | None
) -> tuple[Duplicates, dict[str, Array]]:
    """The groups of a table of records, and the columns that say which are doubtful.

    For `unique` they are only the copies beyond doubt, and the others are pointed out.
    """
    groups = groups_in(contents.data, recipe, threads)
    for note in groups.notes:
        say(note)
    rows = np.arange(len(groups.first))
    near = groups.first != rows
    if not unique:
        if doubtful := int(np.sum(near & groups.doubtful)):
            say(f"marked as doubtful: {doubtful:,} of the {counted(near.sum(), 'duplicate')}")
        distances = (1 - groups.score).round(4) * near
        return Duplicates(groups.first, distances, 0.0), {"doubtful": groups.doubtful}
    table = contents.data
    names = tidied_names(table)
    table = replace(table, columns=tuple(names.get(c.name, c) for c in table.columns))
    first = first_exact_copies(replace(contents, data=table), recipe.choices.id, names)
    first = np.where(namesakes(table, first, recipe.choices.id), rows, first)
    if doubtful := int(np.sum(near & (first == rows))):
        say(f"kept {counted(doubtful, 'row')} that may be a copy of another: see maybe_copy_of")
    more = {"maybe_copy_of": groups.first, "score": groups.score.round(4)}
    masked: dict[str, Array] = {
        name: np.ma.masked_where(~near, values) for name, values in more.items()
    }
    return Duplicates(first, np.zeros(len(first)), 0.0), masked


def first_exact_copies(contents: Contents, id: str | None, tidy: Collection[str] = ()) -> Array:
    """Each row's first exact copy. Equal values count only if they are also written alike, except
    in the `tidy` columns."""
    data = contents.originals or contents.data
    table = Table.of_array(data) if isinstance(data, np.ndarray) and id else data
    first = nets.exact_copies(table, id if isinstance(table, Table) else None)
    first[list(contents.invalid)] = list(contents.invalid)
    rows = np.flatnonzero(np.bincount(first)[first] > 1)
    if isinstance(data, Table) and contents.written and len(rows):
        cells, ids = contents.written(rows), [*own_ids(data, id), *tidy]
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
