"""Run work in short chunks on plain threads, so that it survives fork and answers Ctrl-C."""

import contextlib
import math
import operator
import os
import queue
import threading
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any, TypeVar

import numpy as np

from nearspace._jit.dispatch import compiles
from nearspace._jit.registry import Array

Progress = Callable[[str, int, int], None]
Result = TypeVar("Result")

_CHUNK_SECONDS = 0.05
_IDLE_SECONDS = 0.2
_SLAB = 1 << 18  # numbers that stay in cache
_PROGRESS: ContextVar[Progress | None] = ContextVar("progress", default=None)
_SLAB_THREADS: ContextVar[int] = ContextVar("threads", default=1)


def thread_count(threads: int | None) -> int:
    """The number of threads to use: all available cores for None or -1."""
    if threads is None or threads == -1:
        affinity = getattr(os, "sched_getaffinity", None)
        return len(affinity(0)) if affinity else os.cpu_count() or 1
    if operator.index(threads) < 1:
        raise ValueError(f"threads must be at least 1, or None for all cores, not {threads}")
    return int(threads)


def for_threads(size: int, threads: int) -> int:
    """A chunk size that suits the cache, or a larger one where threads would queue for the GIL.

    Each call of NumPy hands it on, which takes some 30 microseconds (`benchmarks.cores`).
    """
    return size * max(threads // 4, 1)


@contextlib.contextmanager
def _setting(variable: ContextVar[Any], value: object) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def on_progress(listener: Progress | None) -> contextlib.AbstractContextManager[None]:
    """Within a `with` block, call listener(label, done, total) as this thread's work advances."""
    return _setting(_PROGRESS, listener)


def using_threads(threads: int | None) -> contextlib.AbstractContextManager[None]:
    """Let the checks and copies of rows in this block, which take no such argument, use threads."""
    return _setting(_SLAB_THREADS, thread_count(threads))


def report_progress(label: str, done: int, total: int) -> None:
    """Tell the listener how far some work has come, if it has a label."""
    if label and (listener := _PROGRESS.get()):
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
    sizes = smallest, max(largest, smallest)
    with using_threads(1):
        _Run(work, total, threads if compiles(0) else 1, sizes).finish(label)


def map_slabs(work: Callable[[slice], Result], count: int, columns: int = 1) -> list[Result]:
    """`work` on each stretch of so many rows that stays in cache, as `using_threads` allows."""
    threads = _SLAB_THREADS.get()
    if count <= (step := for_threads(_SLAB, threads) // max(columns, 1) + 1):
        return [work(slice(0, count))]
    results: list[Any] = [slice(start, start + step) for start in range(0, count, step)]

    def some(start: int, stop: int) -> None:
        results[start:stop] = map(work, results[start:stop])

    run_chunks(some, len(results), threads)
    return results


def take_rows(values: Array, rows: Array) -> Array:
    """`values[rows]`, on threads."""
    if len(rows) * (columns := math.prod(values.shape[1:])) <= _SLAB or _SLAB_THREADS.get() == 1:
        return values.take(rows, axis=0)
    taken = np.empty((len(rows), *values.shape[1:]), values.dtype)
    # The usual mode would copy each slab twice.
    map_slabs(lambda slab: values.take(rows[slab], 0, taken[slab], "wrap"), len(rows), columns)
    return taken


class _Pool:
    """Threads that wait a moment for more work, since starting one costs ten times a wake-up."""

    def __init__(self) -> None:
        self.tasks: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self.idle = threading.Semaphore(0)

    def submit(self, task: Callable[[], None]) -> None:
        if not self.idle.acquire(blocking=False):
            threading.Thread(target=self.serve, daemon=True).start()
        self.tasks.put(task)

    def serve(self) -> None:
        while True:
            try:
                self.tasks.get(timeout=_IDLE_SECONDS)()
                self.idle.release()
            except queue.Empty:
                if self.idle.acquire(blocking=False):  # or else a task is on its way
                    return


_POOL = _Pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_POOL.__init__)  # type: ignore[misc]


class _Run:
    """Each thread that takes a chunk, and leaves more, calls two others until all are at work."""

    def __init__(
        self, work: Callable[[int, int], object], total: int, threads: int, sizes: tuple[int, int]
    ) -> None:
        self.work, self.total, self.threads = work, total, threads
        (self.smallest, self.largest), self.size = sizes, sizes[0]
        self.next, self.busy, self.uncalled = 0, 0, threads - 1
        self.changed = threading.Condition(threading.Lock())
        self.errors: list[BaseException] = []

    def finish(self, label: str) -> None:
        try:
            while self.step():
                report_progress(label, self.next, self.total)
        finally:
            with self.changed:
                self.next = self.total
                self.changed.wait_for(lambda: not self.busy)
        if self.errors:
            raise self.errors[0]
        report_progress(label, self.total, self.total)

    def help(self) -> None:
        with self.changed:
            self.busy += 1
        try:
            while self.step():
                continue
        except BaseException as error:
            self.errors.append(error)
        with self.changed:
            self.busy -= 1
            self.changed.notify()

    def step(self) -> bool:
        """Do one chunk, if any is left."""
        with self.changed:
            start = self.next
            if start >= self.total or self.errors:
                return False
            share = max((self.total - start) // (2 * self.threads - 1), self.smallest)
            stop = self.next = min(start + min(self.size, share), self.total)
            called = min(self.uncalled, 2 * (stop < self.total))
            self.uncalled -= called
        for _ in range(called):
            _POOL.submit(self.help)
        began = time.perf_counter()
        self.work(start, stop)
        each = max(time.perf_counter() - began, 1e-9) / (stop - start)
        fitting = min(int(_CHUNK_SECONDS / each), 8 * (stop - start), self.largest)
        self.size = max(fitting, self.smallest)
        return True
