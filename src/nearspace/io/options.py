"""What a reader can be told, and what it gives back."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from nearspace._jit import Array
from nearspace.tables.parsing import Spelling
from nearspace.tables.table import folded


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
    written: Callable[[Array], dict[str, Array]] | None = None
    # Why some rows could not be read. Their places in `data` hold placeholders.
    invalid: Mapping[int, str] = field(default_factory=dict)
    # What each item was derived from: equal only where the items are really the same.
    originals: list[str] | None = None
