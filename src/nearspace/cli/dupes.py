"""`nearspace dupes`: groups of exact and near duplicates."""

from typing import Annotated

import numpy as np
from typer import Option

from nearspace import nets
from nearspace.cli.output import Output, Threads, WithColumns
from nearspace.cli.source import DataFile, Source
from nearspace.cli.terminal import say
from nearspace.search.arguments import checked_radii
from nearspace.tables.table import counted

_KINDS = np.array(["kept", "exact", "near"], dtype=object)


def dupes(
    data: DataFile,
    output: Output,
    source: Source,
    radius: Annotated[
        float | None,
        Option(
            "--radius",
            "-r",
            metavar="R",
            help="How near a duplicate is; 0 for exact ones. The default is found from the data.",
        ),
    ] = None,
    unique: Annotated[bool, Option("--unique", help="List the rows to keep instead.")] = False,
    with_columns: WithColumns = False,
    threads: Threads = None,
) -> None:
    """Group exact and near duplicates.

    A row is kept unless an earlier kept row is within the radius, so small steps never chain
    distant rows together. Writes group, row, kind (kept, exact or near), kept_row and the distance
    to it. Names and other free text count by their spelling; ids do not count.

    \b
    Examples:
      nearspace dupes customers.csv
      nearspace dupes names.txt --radius 2 -o groups.csv
      nearspace dupes customers.csv --radius 0 --unique --with-columns -o clean.csv
    """
    checked_radii(radius or 0)
    output.check(data)
    items = source.load(data, wording=True)
    found = nets.duplicates(items.space, radius, threads=threads)
    kept, groups = found.keep, found.groups
    rows = np.concatenate([kept[:0], *groups])
    kinds = (found.assignment[rows] != rows) * (1 + (found.distances[rows] > 0))
    if radius is None:
        say(_about(found.radius))
    say(
        f"{counted(len(groups), 'group')} with {np.sum(kinds == 1):,} exact and "
        f"{np.sum(kinds == 2):,} near duplicates; {counted(len(kept), 'row')} to keep"
    )
    if unique:
        columns = {"row": kept, **items.named(kept), "copies": np.bincount(found.assignment)[kept]}
        output.write([items.beside(columns, kept) if with_columns else columns])
        return
    columns = {
        "group": np.cumsum(kinds == 0),
        "row": rows,
        **items.named(rows),
        "kind": _KINDS[kinds],
        "kept_row": found.assignment[rows],
        "distance": found.distances[rows],
    }
    output.write([items.beside(columns, rows) if with_columns else columns])


def _about(radius: float) -> str:
    if radius == 0:
        return "no near duplicates stand out, so only exact ones are grouped; try a --radius"
    return f"using --radius {radius:.6g}, which lies in a gap among the distances to neighbors"
