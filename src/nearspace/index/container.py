"""The index file as bytes: a preamble, arrays that can be mapped, and a JSON manifest.

Every byte is under a checksum or must have one exact value. docs/saving.md gives the layout.
"""

import json
import math
import mmap
import os
import struct
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from nearspace._jit import Array, run_chunks, thread_count

MAGIC = b"\x89NEARSP\n"
VERSION = 1

_PREAMBLE = struct.Struct("<8sQQQ32s")  # magic, version, manifest's start, file size, checksum
_ALIGNMENT = 64
_STEP = 1 << 22  # the bytes checked between two releases of pages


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


def _checksum(parts: Iterable[bytes | memoryview]) -> str:
    import xxhash

    state = xxhash.xxh3_128()
    for part in parts:
        state.update(part)
    return state.hexdigest()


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

    def finish(self, manifest: dict[str, Any]) -> bytes:
        """Put everything on disk, and return the file's stamp."""
        text = json.dumps(manifest | {"arrays": self._arrays}, allow_nan=False).encode()
        size = self._end + self._file.write(text)
        stamp = _PREAMBLE.pack(MAGIC, VERSION, self._end, size, _checksum([text]).encode())
        self._file.seek(0)
        self._file.write(stamp)
        self._file.flush()
        os.fsync(self._file.fileno())
        return stamp


class Reader:
    """A mapped file whose preamble and manifest are sound."""

    def __init__(self, path: Path) -> None:
        self.path, self.place = path, path.resolve()
        with path.open("rb") as file:
            self.stamp = file.read(_PREAMBLE.size)
            start, checksum = self._read_preamble(os.fstat(file.fileno()).st_size)
            self._map = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        text = self._map[start:]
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
        if version != VERSION:
            raise self.newer(f"it has format {version}, and this version reads format {VERSION}")
        if size != actual_size:
            what = "is truncated to" if actual_size < size else "has grown to"
            raise self.damaged(f"it {what} {actual_size:,} bytes from {size:,}")
        return min(start, size), checksum

    def damaged(self, why: str) -> IndexFileError:
        return IndexFileError(f"{self.path} is damaged: {why}")

    def newer(self, why: str) -> IndexFileError:
        return IndexFileError(f"{self.path} needs a newer nearspace: {why}")

    def array(self, number: int) -> Array:
        """A read-only view of the file."""
        entry = self.manifest["arrays"][number]
        count = math.prod(entry["shape"])
        flat = np.frombuffer(self._map, np.dtype(entry["dtype"]), count, entry["start"])
        return flat.reshape(entry["shape"])

    def verify(self, *, floats: bool, release: bool) -> None:
        """Check the arrays. Those that are not `floats` can steer a kernel, and always are."""
        entries = [e for e in self.manifest["arrays"] if floats or np.dtype(e["dtype"]).kind != "f"]

        def check(first: int, last: int) -> None:
            for entry in entries[first:last]:
                size = math.prod(entry["shape"]) * np.dtype(entry["dtype"]).itemsize
                stop = entry["start"] + size + -size % _ALIGNMENT
                if not 0 <= entry["start"] <= stop <= len(self._map):
                    raise self.damaged("an array lies outside it")
                if _checksum(self._steps(entry["start"], stop, release)) != entry["checksum"]:
                    raise self.damaged(f"bytes {entry['start']:,} to {stop:,} fail their checksum")

        run_chunks(check, len(entries), 1 if release else thread_count(None), largest=1)

    def _steps(self, start: int, stop: int, release: bool) -> Iterator[memoryview]:
        for place in range(start, stop, _STEP):
            yield memoryview(self._map)[place : min(place + _STEP, stop)]
            if release:
                self.release()

    def release(self) -> None:
        """Give back the pages read so far. Views stay valid, and read the file again when used."""
        self._map.madvise(mmap.MADV_DONTNEED)
