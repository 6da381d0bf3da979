"""`nearspace sample`: a diverse subset, and the pick that stands for each row."""

from pathlib import Path
from typing import Annotated

import numpy as np
from typer import Option

from nearspace import nets
from nearspace.cli.output import Output, Threads, WithColumns
from nearspace.cli.source import DataFile, Source
from nearspace.cli.terminal import say
from nearspace.search.arguments import checked_radii
from nearspace.tables.table import counted


def sample(
    data: DataFile,
    output: Output,
    source: Source,
    count: Annotated[
        int | None, Option("--count", "-n", metavar="N", min=1, help="Pick N rows.")
    ] = None,
    radius: Annotated[
        float | None,
        Option("--radius", "-r", metavar="R", help="Pick until every row is within R of a pick."),
    ] = None,
    start: Annotated[int, Option(metavar="ROW", min=0, help="The first pick.")] = 0,
    assignments: Annotated[
        Path | None, Option(metavar="FILE", help="Also write each row's nearest pick to this file.")
    ] = None,
    with_columns: WithColumns = False,
    threads: Threads = None,
) -> None:
    """Pick a diverse subset of the rows.

    Each pick is the row farthest from all earlier ones, so every first part of the list is diverse
    too. Writes rank, row, radius (that distance) and members (the rows nearest to this pick).

    \b
    Examples:
      nearspace sample customers.csv -n 20 --with-columns
      nearspace sample cloud.ply --radius 0.05 -o picks.csv --assignments cells.parquet
      nearspace sample molecules.smi -n 1000 -o diverse.csv
    """
    if count is None and radius is None:
        raise ValueError("say how many rows to pick, with -n or --radius")
    checked_radii(radius or 0)
    second = Output(assignments)
    output.check(data)
    second.check(data)
    if assignments and assignments.resolve() == (output.output or Path("-")).resolve():
        raise ValueError("the picks and the assignments each need a file of their own")
    items = source.load(data)
    order = nets.greedy(items.space, count, radius, start=start, threads=threads)
    picks, rows = order.indices, np.arange(len(items.space))
    say(f"every row is within {order.covering_radius:.6g} of {counted(len(picks), 'pick')}")
    if assignments:
        columns = {"row": rows, "pick": order.assignment, "distance": order.distances}
        second.write([columns | items.named(rows) | items.named(order.assignment, "pick_")])
    columns = {
        "rank": np.arange(1, len(picks) + 1),
        "row": picks,
        **items.named(picks),
        "radius": np.ma.masked_invalid(order.radii),
        "members": np.bincount(order.assignment, minlength=len(rows))[picks],
    }
    output.write([items.beside(columns, picks) if with_columns else columns])
