"""The index file as bytes: a preamble, arrays, and a JSON manifest.

Every byte is under a checksum or must have one exact value. docs/saving.md gives the layout.
"""

import json
import math
import os
import struct
import threading
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from nearspace._jit import Array, run_chunks

MAGIC = b"\x89NEARSP\n"
VERSION = 2  # the latest. A file gets the lowest that can hold it

_PREAMBLE = struct.Struct("<8sQQQ32s")  # magic, version, manifest's start, file size, checksum
_ALIGNMENT = 64
_STEP = 1 << 21  # the bytes that one thread reads at a time


class IndexFileError(ValueError):
    """The file is not an index, is damaged, or needs a newer version of nearspace."""


def is_index_file(path: str | os.PathLike[str]) -> bool:
    """Whether this is a regular file that begins as a saved index does."""
    return stamp_of(Path(path)).startswith(MAGIC)


def stamp_of(path: Path) -> bytes:
    """A value that changes whenever the index in the file does: its preamble."""
    if not path.is_file():
        return b""
    with path.open("rb") as file:
        return file.read(_PREAMBLE.size)


def _new_hash() -> Any:
    import xxhash

    return xxhash.xxh3_128()


def _checksum(parts: Iterable[bytes | memoryview]) -> str:
    state = _new_hash()
    for part in parts:
        state.update(part)
    return str(state.hexdigest())


class Writer:
    """Writes arrays as they come, so that a file can be larger than memory."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._arrays: list[dict[str, Any]] = []
        self._end = file.write(bytes(_PREAMBLE.size))

    def put(self, array: Array) -> int:
        """Write an array of plain values, and return its number."""
        stored = np.asarray(array, array.dtype.newbyteorder("<"), order="C")
        parts: tuple[Any, ...] = (
            stored.reshape(-1).view(np.uint8).data,
            bytes(-stored.nbytes % _ALIGNMENT),
        )
        entry = {"dtype": stored.dtype.str, "shape": stored.shape, "start": self._end}
        self._arrays.append(entry | {"checksum": _checksum(parts)})
        for part in parts:
            self._end += self._file.write(part)
        return len(self._arrays) - 1

    def finish(self, manifest: dict[str, Any], version: int = 1) -> bytes:
        """Put everything on disk, and return the file's stamp."""
        text = json.dumps(manifest | {"arrays": self._arrays}, allow_nan=False).encode()
        size = self._end + self._file.write(text)
        stamp = _PREAMBLE.pack(MAGIC, version, self._end, size, _checksum([text]).encode())
        self._file.seek(0)
        self._file.write(stamp)
        self._file.flush()
        os.fsync(self._file.fileno())
        return stamp


class Reader:
    """A file whose preamble and manifest are sound.

    Its arrays are copied into memory and checked, and never mapped: another program could change
    mapped bytes during a search, or cut them off, which kills the process.
    """

    def __init__(self, path: Path, threads: int = 1) -> None:
        self.path, self.place = path, path.resolve()
        self.threads, self.checks_floats = threads, True
        with path.open("rb") as file:
            self.stamp, self._size = file.read(_PREAMBLE.size), os.fstat(file.fileno()).st_size
            start, checksum = self._read_preamble(self._size)
            file.seek(start)
            text = file.read()
            self.stays_open = hasattr(os, "preadv")  # on Windows it could then not be replaced
            if self.stays_open:  # so that it outlives a rename or a deletion
                self._handle = os.dup(file.fileno())
                weakref.finalize(self, os.close, self._handle)
        if _checksum([text]).encode() != checksum:
            raise self.damaged("its manifest fails its checksum")
        with self.parsing():
            self.manifest: dict[str, Any] = json.loads(text)

    @contextmanager
    def parsing(self) -> Iterator[None]:
        """A manifest can pass its checksum and still be malformed, if another program wrote it."""
        try:
            yield
        except IndexFileError:
            raise
        except (LookupError, TypeError, ValueError, AttributeError, OverflowError, RecursionError):
            raise self.damaged("its manifest is malformed") from None

    def _read_preamble(self, actual_size: int) -> tuple[int, bytes]:
        if not self.stamp.startswith(MAGIC):
            raise IndexFileError(f"{self.path} is not a nearspace index")
        if len(self.stamp) < _PREAMBLE.size:
            raise self.damaged("it is truncated")
        _, version, start, size, checksum = _PREAMBLE.unpack(self.stamp)
        if not 1 <= version <= VERSION:
            raise self.newer(f"it has format {version}, and this version reads up to {VERSION}")
        if size != actual_size:
            what = "is truncated to" if actual_size < size else "has grown to"
            raise self.damaged(f"it {what} {actual_size:,} bytes from {size:,}")
        return min(start, size), checksum

    def damaged(self, why: str) -> IndexFileError:
        return IndexFileError(f"{self.path} is damaged: {why}")

    def newer(self, why: str) -> IndexFileError:
        return IndexFileError(f"{self.path} needs a newer nearspace: {why}")

    def array(self, number: int) -> Array:
        """A read-only copy. All but floats can steer a kernel, and so are always checked."""
        entry = self.manifest["arrays"][number]
        dtype, start, count = np.dtype(entry["dtype"]), entry["start"], math.prod(entry["shape"])
        size = count * dtype.itemsize + -count * dtype.itemsize % _ALIGNMENT
        if not 0 <= start <= start + size <= self._size:
            raise self.damaged("an array lies outside it")
        room = np.empty(size + _ALIGNMENT, np.uint8)  # clearing it would be one more pass
        content = room[-room.__array_interface__["data"][0] % _ALIGNMENT :][:size].data
        checksum = self._fill(content, start, self.checks_floats or dtype.kind != "f")
        if checksum not in (None, entry["checksum"]):
            raise self._spoiled(f"bytes {start:,} to {start + size:,} fail their checksum")
        return np.frombuffer(content.toreadonly(), dtype, count).reshape(entry["shape"])

    def _fill(self, content: memoryview, start: int, checking: bool) -> str | None:
        """Read the bytes. Their checksum takes each chunk while it is still in the cache."""
        state, lock, hashed, waiting = _new_hash(), threading.Lock(), 0, {}

        def read(low: int, high: int) -> None:
            nonlocal hashed
            if self._read_into(content[low:high], start + low) < high - low:
                raise self._spoiled("it is truncated")
            with lock:
                waiting[low] = high
                while checking and (stop := waiting.pop(hashed, 0)):
                    state.update(content[hashed:stop])
                    hashed = stop

        run_chunks(read, len(content), self.threads, smallest=_STEP, largest=_STEP)
        return state.hexdigest() if checking else None

    def _read_into(self, buffer: memoryview, start: int) -> int:
        if self.stays_open:
            return os.preadv(self._handle, [buffer], start)
        with self.place.open("rb") as file:
            file.seek(start)
            return file.readinto(buffer)

    def _spoiled(self, why: str) -> IndexFileError:
        if stamp_of(self.place) == self.stamp:
            return self.damaged(why)
        return IndexFileError(f"{self.path} has changed since it was opened: load it again")
