"""What a command writes: notes, progress, and results as a table or as CSV, JSON or Parquet.

No text from a file can steer the terminal.
"""

import contextlib
import functools
import itertools
import json
import logging
import shutil
import sys
import textwrap
import time
import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, TextIO

import numpy as np

from nearspace import on_compile, on_progress
from nearspace.cli.options import section
from nearspace.files import replacing
from nearspace.io import STANDARD_INPUT, Batch, check_destination, output_format, write_rows
from nearspace.jsonable import plain
from nearspace.text import counted, listed, printable

_SHOWN_ROWS = 200
_QUIET_SECONDS = 0.7  # quicker work shows no progress
_LOG_SECONDS = 10.0  # between lines of progress where there is no terminal to redraw
_NARROWEST_TEXT, _MOST_LINES = 13, 3  # of a cell; the first holds the heading neighbor_text


speed, _writing = section("Speed and memory"), section("Output")
AsJson = Annotated[bool, _writing("Write JSON.", None, "--json")]
WithColumns = Annotated[
    bool, _writing("Add the file's own cells to each row.", None, "--with-columns")
]
Threads = Annotated[int | None, speed("Use N cores, not all of them.", "N", min=1)]


@dataclass(frozen=True)
class Output:
    output: Annotated[
        Path | None,
        _writing(
            "Write to a .csv, .tsv, .json, .jsonl or .parquet file.", "FILE", "--output", "-o"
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
        if inputs.count(STANDARD_INPUT) > 1:
            raise ValueError("only one file can come from standard input")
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
    _show_table({name: joined(parts)[:_SHOWN_ROWS] for name, parts in columns.items()})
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


def say(note: str) -> None:
    """One line on standard error, which a terminal gets folded between words."""
    _BAR.close()
    print(folded_for(sys.stderr, printable(note), 2), file=sys.stderr, flush=True)


def folded_for(stream: TextIO, line: str, indent: int) -> str:
    if not stream.isatty():
        return line
    return textwrap.fill(line, _width(), subsequent_indent=" " * indent, break_on_hyphens=False)


def _width() -> int:
    return max(shutil.get_terminal_size().columns, 2 * _NARROWEST_TEXT)


def show(text: str) -> None:
    """Lines on standard output."""
    _BAR.close()
    print("\n".join(map(printable, text.split("\n"))))


def _show_table(rows: Batch) -> None:
    """Aligned columns that fit the terminal, with numbers to the right and long text folded.

    A column that is empty throughout is hidden, and so are the last ones if there is no room.
    """
    from rich.cells import cell_len

    columns = {name: [printable(name), *map(_cell, rows[name].tolist())] for name in rows}
    columns = {name: cells for name, cells in columns.items() if any(cells[1:]) or not cells[1:]}
    numeric = {name for name in columns if np.issubdtype(rows[name].dtype, np.number)}
    natural = {name: max(map(cell_len, cells)) for name, cells in columns.items()}
    widths = _fitted(natural, numeric)
    table = zip(*(columns[name] for name in widths), strict=True)
    lines = []
    for row in [next(table), ["-" * width for width in widths.values()], *table]:
        for parts in itertools.zip_longest(*map(_folded, row, widths.values()), fillvalue=""):
            gaps = (
                " " * (widths[name] - cell_len(x)) for name, x in zip(widths, parts, strict=True)
            )
            sides = zip(widths, parts, gaps, strict=True)
            padded = [gap + part if name in numeric else part + gap for name, part, gap in sides]
            lines.append("  ".join(padded).rstrip())
    show("\n".join(lines))
    if hidden := [name for name in columns if name not in widths]:
        say(f"there is no room for {listed(hidden)}; for all columns use -o FILE, or -o -")


def _fitted(natural: dict[str, int], numeric: set[str]) -> dict[str, int]:
    """The width of each column that is shown. Wide text gives way, then ids beside names."""
    names = list(natural)
    while True:
        for limit in range(_width(), _NARROWEST_TEXT - 1, -1):
            widths = {n: natural[n] if n in numeric else min(natural[n], limit) for n in names}
            if sum(widths.values()) + 2 * (len(names) - 1) <= _width() or len(names) == 1:
                return widths
        named = [n for n in names if n.endswith("id") and f"{n[:-2]}name" in names]
        names = [name for name in names if name not in named] if named else names[:-1]


def _folded(text: str, width: int) -> list[str]:
    from rich.cells import cell_len, chop_cells

    if cell_len(text) <= width:
        return [text]
    lines = [part for line in textwrap.wrap(text, width) for part in chop_cells(line, width)]
    if len(lines) > _MOST_LINES:
        lines[_MOST_LINES - 1 :] = [chop_cells(lines[_MOST_LINES - 1], width - 3)[0] + "..."]
    return lines


def _cell(value: Any) -> str:
    if value is None or isinstance(value, bool):
        return "yes" if value else ""
    return f"{value:.6g}" if isinstance(value, float) else printable(str(value)[:1000])


class _Bar:
    """A progress bar that appears once work has lasted, and leaves nothing behind."""

    def __init__(self) -> None:
        self.display: Any = None
        self.since = time.monotonic()

    def update(self, label: str, done: int, total: int) -> None:
        waited = time.monotonic() - self.since
        if done >= total:
            self.close()
        elif self.display:
            self.display.update(0, description=label, completed=done, total=total)
        elif sys.stderr.isatty() and waited > _QUIET_SECONDS:
            self.open(label, done, total)
        elif waited > _LOG_SECONDS:
            say(f"{label}: {done / total:.0%}")
            self.since = time.monotonic()

    def open(self, label: str, done: int, total: int) -> None:
        from rich.console import Console
        from rich.progress import Progress

        self.display = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
        self.display.add_task(label, completed=done, total=total)
        self.display.start()

    def close(self) -> None:
        if self.display:
            self.display.stop()
            self.display, self.since = None, time.monotonic()


_BAR = _Bar()


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        for line in record.getMessage().split("\n"):
            say(line)


@contextlib.contextmanager
def reporting() -> Iterator[None]:
    """Show the library's notes, warnings, progress and first compilation on standard error."""
    notice = functools.cache(lambda: say("compiling for this machine; later runs start at once"))
    log, handler = logging.getLogger("nearspace"), _Notes()
    log.addHandler(handler)
    _BAR.since = time.monotonic()
    try:
        with on_compile(notice), on_progress(_BAR.update), warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: say(f"warning: {message}")
            yield
    finally:
        _BAR.close()
        log.removeHandler(handler)
