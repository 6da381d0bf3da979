"""Where results go: a table on a terminal, and otherwise CSV, JSON or Parquet."""

import json
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from typer import Option

from nearspace.cli.terminal import say, show, show_table
from nearspace.files import replacing
from nearspace.io import STANDARD_INPUT, Batch, check_destination, output_format, write_rows
from nearspace.jsonable import plain
from nearspace.text import counted, printable

_SHOWN_ROWS = 200
SPEED = "Speed and memory"

_OUTPUT = "Output"
AsJson = Annotated[bool, Option("--json", help="Write JSON.", rich_help_panel=_OUTPUT)]
WithColumns = Annotated[
    bool,
    Option("--with-columns", help="Add the file's own cells to each row.", rich_help_panel=_OUTPUT),
]
Threads = Annotated[
    int | None,
    Option(metavar="N", min=1, help="Use N cores, not all of them.", rich_help_panel=SPEED),
]


@dataclass(frozen=True)
class Output:
    output: Annotated[
        Path | None,
        Option(
            "--output",
            "-o",
            metavar="FILE",
            help="Write to a .csv, .tsv, .json, .jsonl or .parquet file.",
            rich_help_panel=_OUTPUT,
        ),
    ] = None
    as_json: AsJson = False

    @property
    def _file(self) -> Path | None:
        return None if self.output == STANDARD_INPUT else self.output

    @property
    def format(self) -> str:
        if self._file is None or not self._file.suffix:
            return "json" if self.as_json else "csv"
        named = output_format(self._file)
        if self.as_json and not named.startswith("json"):
            raise ValueError(f"--json does not go with the name {self._file}")
        return named

    @property
    def to_terminal(self) -> bool:
        return self.output is None and not self.as_json and sys.stdout.isatty()

    def check(self, *inputs: Path | None) -> None:
        """Refuse, before any work, a destination that cannot be written or is one of the inputs."""
        if self.format and self._file:
            check_destination(self._file, filter(None, inputs))

    def write(self, batches: Iterable[Batch]) -> None:
        """Write rows as they come. There must be one batch at least, though it may be empty."""
        if self.to_terminal:
            return _show_first_rows(batches)
        if self._file is None:
            batches = map(_defused, batches) if sys.stdout.isatty() else batches
            written = write_rows(batches, _print_bytes, self.format)
        else:
            with replacing(self._file) as scratch, scratch.open("wb") as stream:
                written = write_rows(batches, stream.write, self.format)
            say(f"wrote {counted(written.rows, 'row')} to {self._file}")
        if written.escaped:
            say(
                f"put ' before {counted(written.escaped, 'cell')} that a spreadsheet would run as "
                "a formula; JSON and Parquet keep text as it is"
            )
        return None

    def report(self, text: str, facts: Mapping[str, Any], rows: Batch) -> None:
        """Write a small result: as `text` on a terminal, `facts` in JSON, or else as `rows`."""
        if self.to_terminal or (self.format == "json" and self._file is None):
            report(text, facts, self.as_json)
        elif self.format == "json" and self._file:
            write_text(self._file, as_json(facts))
        else:
            self.write([rows])


def _print_bytes(piece: bytes) -> None:
    """A program that calls `main` may have put a stream of text in place of standard output."""
    if hasattr(sys.stdout, "buffer"):
        sys.stdout.buffer.write(piece)
    else:
        sys.stdout.write(piece.decode())


def _defused(batch: Batch) -> Batch:
    spelled = np.frompyfunc(lambda cell: printable(cell) if isinstance(cell, str) else cell, 1, 1)
    return {printable(name): spelled(x) if x.dtype == object else x for name, x in batch.items()}


def _show_first_rows(batches: Iterable[Batch]) -> None:
    kept: list[Batch] = []
    for batch in batches:
        kept.append(batch)
        if (count := sum(len(next(iter(part.values()))) for part in kept)) > _SHOWN_ROWS:
            break
    columns = {name: [part[name][:_SHOWN_ROWS] for part in kept] for name in kept[0]}
    joined: Any = np.ma.concatenate  # NumPy gives it no types
    show_table({name: joined(parts)[:_SHOWN_ROWS] for name, parts in columns.items()})
    if count > _SHOWN_ROWS:
        say(f"these are the first {_SHOWN_ROWS} rows; for all of them use -o FILE, or -o -")


def write_text(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text + "\n", encoding="utf-8")
    say(f"wrote {path}")


def as_json(facts: Mapping[str, Any]) -> str:
    """Strict JSON, in which NaN and infinity are null."""
    return json.dumps(plain(facts), indent=2, allow_nan=False)


def report(text: str, facts: Mapping[str, Any], in_json: bool) -> None:
    """Print a result that is not rows: as text for a person, or as JSON."""
    show(as_json(facts) if in_json else text)
