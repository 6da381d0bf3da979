"""What a reader can be told, and what it gives back."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from nearspace._jit import Array
from nearspace.tables.parsing import Spelling
from nearspace.tables.table import folded
from nearspace.text import listed

Written = Callable[[Array], dict[str, Array]]


@dataclass(frozen=True)
class ReadOptions:
    """The options of `ns.read`. What is left unset is worked out from the file."""

    format: str | None = None
    header: bool | None = None
    separator: str | None = None
    encoding: str = "utf-8"
    part: str | None = None
    text: tuple[str, ...] = ()
    spelling: Spelling = field(default_factory=Spelling)
    keep_written: bool = False  # whether `Contents.written` is wanted

    def keeps_as_text(self, name: str) -> bool:
        return folded(name) in map(folded, self.text)


@dataclass(frozen=True)
class Contents:
    """The data of a file, a name for each item if the data has none, and what was assumed."""

    data: Any
    labels: list[str] | None = None
    notes: tuple[str, ...] = ()
    # The cells of some rows as the file has them, by the name of their column.
    written: Written | None = None
    # Why some rows could not be read. Their places in `data` hold placeholders.
    invalid: Mapping[int, str] = field(default_factory=dict)
    # What each item was derived from: equal only where the items are really the same.
    originals: list[str] | None = None


def written_from(columns: Mapping[str, Array]) -> Written:
    """`Contents.written` for cells that are held in arrays."""
    return lambda rows: {name: cells[rows] for name, cells in columns.items()}


def part_of(
    written: Written | None, sources: Mapping[str, str], rows: Array | None = None
) -> Written | None:
    """`Contents.written` for some of the rows, and for the columns in `sources` by new names."""
    if written is None:
        return None

    def at(wanted: Array) -> dict[str, Array]:
        cells = written(wanted if rows is None else rows[wanted])
        return {name: cells[source] for name, source in sources.items()}

    return at


def chosen_part(names: Sequence[str], wanted: str | None, noun: str) -> str:
    """The part of a file that was asked for, or else its only one."""
    if not names:
        raise ValueError("the file is empty")
    if wanted in names or (wanted is None and len(names) == 1):
        return wanted or names[0]
    problem = f"there is no {noun} {wanted!r}" if wanted else f"there are {len(names)} {noun}s"
    raise ValueError(f"{problem}; choose one of {listed(names)} with --part (part= in ns.read)")
