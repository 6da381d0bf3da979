"""Run work in short chunks on plain threads, so that it survives fork and answers Ctrl-C."""

import contextlib
import operator
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar

from nearspace._jit.dispatch import compiles

Progress = Callable[[str, int, int], None]

_CHUNK_SECONDS = 0.05
_WORTH_A_THREAD_SECONDS = 0.0005
_PROGRESS: ContextVar[Progress | None] = ContextVar("progress", default=None)


def thread_count(threads: int | None) -> int:
    """The number of threads to use: all available cores for None or -1."""
    if threads is None or threads == -1:
        affinity = getattr(os, "sched_getaffinity", None)
        return len(affinity(0)) if affinity else os.cpu_count() or 1
    if operator.index(threads) < 1:
        raise ValueError(f"threads must be at least 1, or None for all cores, not {threads}")
    return int(threads)


@contextlib.contextmanager
def on_progress(listener: Progress | None) -> Iterator[None]:
    """Call listener(label, done, total) in this thread as labelled work advances."""
    token = _PROGRESS.set(listener)
    try:
        yield
    finally:
        _PROGRESS.reset(token)


def report_progress(label: str, done: int, total: int) -> None:
    """Tell the listener of work that does not go through `run_chunks`."""
    if listener := _PROGRESS.get():
        listener(label, done, total)


def run_chunks(
    work: Callable[[int, int], object],
    total: int,
    threads: int,
    *,
    smallest: int = 1,
    largest: int = 1 << 30,
    label: str = "",
) -> None:
    """Call work(start, stop) on ranges that together cover range(total), in no fixed order.

    Chunks grow while they stay quick, so no result may depend on where they begin and end.
    The first exception stops all threads and is raised here.
    """
    if total <= smallest:
        if total:
            work(0, total)
        return
    _Run(work, total, threads if compiles(0) else 1, smallest, largest, label).finish()


class _Run:
    def __init__(
        self,
        work: Callable[[int, int], object],
        total: int,
        threads: int,
        smallest: int,
        largest: int,
        label: str,
    ) -> None:
        self.work, self.total, self.threads, self.label = work, total, threads, label
        self.size, self.smallest, self.largest = smallest, smallest, max(largest, smallest)
        self.next = 0
        self.lock = threading.Lock()
        self.errors: list[BaseException] = []

    def finish(self) -> None:
        helpers: list[threading.Thread] = []
        listener = _PROGRESS.get() if self.label else None
        try:
            while (seconds_left := self.step()) is not None:
                wanted = min(self.threads - 1, int(seconds_left / _WORTH_A_THREAD_SECONDS))
                while len(helpers) < wanted:
                    helper = threading.Thread(target=self.help, daemon=True)
                    helper.start()
                    helpers.append(helper)
                if listener:
                    listener(self.label, self.next, self.total)
        finally:
            self.next = self.total
            for helper in helpers:
                helper.join()
        if self.errors:
            raise self.errors[0]
        if listener:
            listener(self.label, self.total, self.total)

    def help(self) -> None:
        try:
            while self.step() is not None:
                continue
        except BaseException as error:
            self.errors.append(error)

    def step(self) -> float | None:
        """Do one chunk, and guess how long the rest will take. None when nothing is left."""
        with self.lock:
            start = self.next
            if start >= self.total or self.errors:
                return None
            share = max((self.total - start) // self.threads, self.smallest)
            stop = self.next = min(start + min(self.size, share), self.total)
        began = time.perf_counter()
        self.work(start, stop)
        each = max(time.perf_counter() - began, 1e-9) / (stop - start)
        fitting = min(int(_CHUNK_SECONDS / each), 8 * (stop - start), self.largest)
        self.size = max(fitting, self.smallest)
        return each * (self.total - stop)
