"""Replacing a file whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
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
def holding(folder: Path) -> Iterator[None]:
    """Keep other holders waiting. Files renamed in the block are on disk when it ends."""
    import fcntl

    handle = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(handle, fcntl.LOCK_EX)
        yield
        os.fsync(handle)
    finally:
        fcntl.flock(handle, fcntl.LOCK_UN)  # closing would leave it with a forked child
        os.close(handle)
