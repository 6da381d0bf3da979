"""What a person sees: notes, progress and tables. No text from a file can steer the terminal."""

import contextlib
import functools
import itertools
import logging
import shutil
import sys
import textwrap
import time
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from nearspace import on_compile, on_progress
from nearspace.io import Batch
from nearspace.text import listed, printable

_QUIET_SECONDS = 0.7  # quicker work shows no progress
_LOG_SECONDS = 10.0  # between lines of progress where there is no terminal to redraw
_NARROWEST_TEXT, _MOST_LINES = 13, 3  # of a cell; the first holds the heading neighbor_text


def say(note: str) -> None:
    """One line on standard error, which a terminal gets folded between words."""
    _BAR.close()
    text = printable(note)
    if sys.stderr.isatty():
        text = textwrap.fill(text, _width(), subsequent_indent="  ", break_on_hyphens=False)
    print(text, file=sys.stderr, flush=True)


def _width() -> int:
    return max(shutil.get_terminal_size().columns, 2 * _NARROWEST_TEXT)


def show(text: str) -> None:
    """Lines on standard output."""
    _BAR.close()
    print("\n".join(map(printable, text.split("\n"))))


def show_table(rows: Batch) -> None:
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
    """The width of each column that is shown. The widest text gives way first."""
    names = list(natural)
    while True:
        for limit in range(_width(), _NARROWEST_TEXT - 1, -1):
            widths = {n: natural[n] if n in numeric else min(natural[n], limit) for n in names}
            if sum(widths.values()) + 2 * (len(names) - 1) <= _width() or len(names) == 1:
                return widths
        names.pop()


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
progress = _BAR.update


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
        with on_compile(notice), on_progress(progress), warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: say(f"warning: {message}")
            yield
    finally:
        _BAR.close()
        log.removeHandler(handler)
