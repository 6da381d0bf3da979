"""`nearspace sample`: a diverse subset, and the pick that stands for each row."""

from pathlib import Path
from typing import Annotated

import numpy as np

from nearspace import nets
from nearspace.cli.items import load, with_cells
from nearspace.cli.options import Option
from nearspace.cli.output import Output, Threads, WithColumns, say
from nearspace.cli.source import DataFile, Source, check_radius, for_radius, radius_option
from nearspace.text import counted

_USUAL_COUNT = 10


def sample(
    data: DataFile,
    output: Output,
    source: Source,
    count: Annotated[
        int | None, Option("--count", "-n", metavar="N", min=1, help="Pick N rows: 10 by default.")
    ] = None,
    radius: Annotated[
        float | None, radius_option("Pick until every row is within R of a pick.")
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
      nearspace sample cloud.ply --radius 0.05 --assignments cells.parquet
      nearspace sample molecules.smi -n 1000 -o diverse.csv
    """
    second = Output(assignments)
    output.check(data)
    second.check(data)
    if assignments and assignments.resolve() == (output.output or Path("-")).resolve():
        raise ValueError("the picks and the assignments each need a file of their own")
    contents = source.contents(data, written=with_columns)
    items = load(for_radius(source, radius), data, contents)
    check_radius(items.space.metric, radius)
    if start < len(contents.data) and start not in items.rows and start:
        raise ValueError(f"--start {start} is a row that was passed over")
    first = int(items.rows.searchsorted(start)) if start < len(contents.data) else start
    if count is None and radius is None:
        count = min(_USUAL_COUNT, len(items.space))
    order = nets.greedy(items.space, count, radius, start=first, threads=threads)
    picks, owners, names = items.rows[order.indices], items.rows[order.assignment], items.names
    say(f"every row is within {order.covering_radius:.6g} of {counted(len(picks), 'pick')}")
    if assignments:
        columns = {"row": items.rows, "pick": owners, "distance": order.distances}
        second.write([columns | names.at(items.rows) | names.at(owners, "pick_")])
    columns = {
        "rank": np.arange(1, len(picks) + 1),
        "row": picks,
        **names.at(picks),
        "radius": np.ma.masked_invalid(order.radii),
        "members": np.bincount(owners, minlength=len(contents.data))[picks],
    }
    output.write([with_cells(columns, contents, picks) if with_columns else columns])
