"""`nearspace match`: which row of another table each row is."""

from pathlib import Path
from typing import Annotated

import numpy as np

from nearspace import Array
from nearspace.cli.items import cells_of, with_header
from nearspace.cli.options import Argument, Option
from nearspace.cli.output import Output, Threads, say
from nearspace.cli.source import Source, split_names
from nearspace.io import Contents, ReadOptions, name_of, read_contents
from nearspace.linkage import joined_names, links_between
from nearspace.tables import Table

_BATCH = 50_000  # rows


def match(
    left: Annotated[Path, Argument(metavar="LEFT", help="A table, or lines of text.")],
    right: Annotated[Path, Argument(metavar="RIGHT", help="The table or lines to find them in.")],
    output: Output,
    source: Source,
    one_to_one: Annotated[
        bool, Option("--one-to-one", help="Use each right row at most once.")
    ] = False,
    same: Annotated[
        list[str] | None, Option(metavar="NAMES", help="Columns in which a match must be equal.")
    ] = None,
    checked: Annotated[
        Path | None,
        Option(metavar="FILE", help="Pairs that you checked: left, right and match (yes or no)."),
    ] = None,
    threads: Threads = None,
) -> None:
    """Pair the rows of two tables that mean the same thing.

    It learns what each column's agreement is worth, and chooses its own cut-off. Writes every left
    row with its match, the score, whether it is doubtful, the runner-up, the columns that agree and
    differ, and both sides' cells. Rows are numbered from 0.

    \b
    Examples:
      nearspace match vendors.csv register.csv -o joined.csv
      nearspace match ours.csv theirs.csv --one-to-one --pair company=vendor
    """
    output.check(left, right, checked)
    sides = [_side(source.contents(path, written=True), path) for path in (left, right)]
    first, second = (side.data for side in sides)
    recipe = source.recipe((*first.names, *second.names))
    links = links_between(
        (first, second),
        recipe,
        one_to_one,
        split_names(same, first.names),
        read_contents(checked, ReadOptions()).data if checked else None,
        threads,
    )
    for note in links.notes:
        say(note)

    def joined(start: int) -> dict[str, Array]:
        own = {name: values[start : start + _BATCH] for name, values in links.details.items()}
        ours, theirs = cells_of(sides[0], own["left"]), cells_of(sides[1], own["right"])
        names = joined_names(own, ours, theirs)
        return dict(zip(names, [*own.values(), *ours.values(), *theirs.values()], strict=True))

    output.write(map(joined, range(0, len(first), _BATCH)))


def _side(contents: Contents, path: Path) -> Contents:
    """A table and its cells. Lines of text make one column."""
    if isinstance(contents.data, list):
        lines = np.array(contents.data, object)
        return Contents(with_header(contents.data), written=lambda rows: {"text": lines[rows]})
    if not isinstance(contents.data, Table):
        raise ValueError(f"{name_of(path)} has no names or text to match: use search for it")
    return contents
