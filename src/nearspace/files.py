"""Replacing a file whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A scratch path that takes the place of `path` once the block has succeeded."""
    if path.exists() and not path.is_file():  # a device or a pipe is written to, not replaced
        yield path
        return
    target = path.resolve()
    scratch = target.with_name(f".{secrets.token_hex(6)}.partial{target.suffix}")
    try:
        try:
            scratch.touch(exist_ok=False)
        except OSError as error:
            raise OSError(error.errno, error.strerror, os.fspath(path)) from None
        if target.exists():
            shutil.copymode(target, scratch)
        yield scratch
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def holding(path: Path) -> Iterator[None]:
    """Keep other holders of this path waiting. A rename to it is on disk when the block ends."""
    from filelock import FileLock

    lock = path.with_name(f".{path.name:.50}.lock")
    with FileLock(lock):
        try:
            yield
        finally:
            with suppress(OSError):  # on Windows the library deletes it
                lock.unlink()  # a waiter sees that it is gone, and locks a new one
    with suppress(PermissionError):  # Windows cannot open a folder
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
