"""Machine code on disk. Like `internals`, this calls Numba's private classes."""

import contextlib
import hashlib
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from llvmlite import binding
from numba.core import serialize
from numba.core.caching import CompileResultCacheImpl
from numba.core.runtime import rtsys


class CacheFile:
    """The machine code of one kernel, under a checksum, in the folder where Numba keeps its own.

    Numba's cache has no checksum, so it would run damaged code, and it fails on a full disk.
    """

    def __init__(self, dispatcher: Any) -> None:
        """Raises RuntimeError if there is no folder to write to."""
        self._dispatcher, self._context = dispatcher, dispatcher.targetctx
        self._coder = CompileResultCacheImpl(dispatcher.py_func)
        target = numba.__version__, binding.llvm_version_info, self._context.codegen().magic_tuple()
        name = f"{self._coder.filename_base}.{hashlib.sha256(repr(target).encode()).hexdigest():.8}"
        self._path = Path(self._coder.locator.get_cache_path(), f"{name}.nbc")

    def load(self) -> Callable[..., Any] | None:
        """This does not import all that Numba needs to compile, a quarter of a short run."""
        with contextlib.suppress(Exception):  # whatever goes wrong costs a compile
            checksum, _, code = self._path.read_bytes().partition(b"\n")
            if checksum == hashlib.sha256(code).hexdigest().encode():
                rtsys.initialize(self._context)
                found = self._coder.rebuild(self._context, pickle.loads(code))
                self._dispatcher.add_overload(found)
                return found.entry_point  # type: ignore[no-any-return]
        return None

    def save(self) -> None:
        (compiled,) = self._dispatcher.overloads.values()
        if self._coder.check_cachable(compiled):
            code = serialize.dumps(self._coder.reduce(compiled))
            with contextlib.suppress(OSError):
                self._path.write_bytes(hashlib.sha256(code).hexdigest().encode() + b"\n" + code)
