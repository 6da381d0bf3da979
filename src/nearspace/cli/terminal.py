"""What a person sees: notes, progress and tables. No text from a file can steer the terminal."""

import contextlib
import functools
import logging
import sys
import time
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from nearspace._jit import on_compile, on_progress
from nearspace.io.writing import Batch
from nearspace.text import printable

_QUIET_SECONDS = 0.7  # quicker work shows no progress
_LOG_SECONDS = 10.0  # between lines of progress where there is no terminal to redraw
_WIDEST_CELL = 80


def say(note: str) -> None:
    """One line on standard error."""
    _BAR.close()
    print(printable(note), file=sys.stderr, flush=True)


def show(text: str) -> None:
    """Lines on standard output."""
    _BAR.close()
    print("\n".join(map(printable, text.split("\n"))))


def show_table(rows: Batch) -> None:
    """Aligned columns, with numbers to the right. A column that is empty throughout is hidden."""
    from rich.cells import cell_len

    columns = []
    for name, values in rows.items():
        cells = [printable(name), *map(_cell, values.tolist())]
        if any(cells[1:]) or len(cells) == 1:
            width = max(map(cell_len, cells))
            cells.insert(1, "-" * width)
            padded = [(cell, " " * (width - cell_len(cell))) for cell in cells]
            numeric = np.issubdtype(values.dtype, np.number)
            columns.append([gap + cell if numeric else cell + gap for cell, gap in padded])
    show("\n".join("  ".join(row).rstrip() for row in zip(*columns, strict=True)))


def _cell(value: Any) -> str:
    if value is None or isinstance(value, bool):
        return "yes" if value else ""
    text = f"{value:.6g}" if isinstance(value, float) else printable(str(value))
    return text if len(text) <= _WIDEST_CELL else text[: _WIDEST_CELL - 3] + "..."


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
