"""Machine code on disk, which a later process can run without importing Numba.

That import takes a quarter of a short command. Numba's own cache also has no checksum, fails on a
full disk, watches only the kernel's own file, and is not read from a read-only folder.
"""

import contextlib
import functools
import hashlib
import importlib.util
import logging  # before `dispatch` registers its hook, so that a fork takes their locks in order
import os
import sys
import sysconfig
from collections.abc import Hashable, Iterator
from pathlib import Path
from types import FunctionType
from typing import Any

from nearspace._jit.registry import DECLARED

_SETTINGS = ("BOUNDSCHECK", "CPU_FEATURES", "CPU_NAME", "ENABLE_AVX", "OPT")


def read(name: str) -> bytes | None:
    """What was written under this name on such a machine, if it is still whole."""
    for folder in _folders():
        with contextlib.suppress(OSError):
            checksum, _, content = (folder / _file(name)).read_bytes().partition(b"\n")
            if checksum == _checksum(name, content):
                return content
    return None


def write(name: str, content: bytes) -> None:
    """Keep this in the first folder that takes it."""
    for folder in _folders():
        with contextlib.suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            (folder / _file(name)).write_bytes(_checksum(name, content) + b"\n" + content)
            return
    _warn_once(folder)


@functools.cache
def _warn_once(folder: Path) -> None:
    logging.getLogger("nearspace").warning(
        "cannot write to %s, so each run compiles again: set NUMBA_CACHE_DIR to a writable folder",
        folder,
    )


def kernel_name(function: Any, shape: Hashable, instructions: str) -> str | None:
    """A name that changes with the argument types, or the source of anything that is called.

    It is None if that includes a user's code.
    """
    parts = list(_parts(shape))
    records = [part for part in parts if isinstance(part, type) and hasattr(part, "_fields")]
    modules = {function.__module__, *(record.__module__ for record in records)}
    jitted = any(callable(part) and not isinstance(part, type) for part in parts)
    if jitted or not all(name.startswith("nearspace.") for name in modules):
        return None
    sources = [*map(_module_digest, sorted(_with_callees(modules)))]
    facts = function.__module__, shape, instructions, sources
    return f"{function.__name__}_{_digest(repr(facts).encode()):.20}"


def numba_folder() -> Path:
    spec: Any = importlib.util.find_spec("numba")
    return Path(spec.origin).parent


def _folders() -> Iterator[Path]:
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        yield Path(chosen, "nearspace")
        return
    yield Path(__file__).parent / "__pycache__"
    import platformdirs

    yield platformdirs.user_cache_path("nearspace")


def _file(name: str) -> str:
    return f"{name}.{_target()}.nbc"


@functools.cache
def _target() -> str:
    """Stands for the processor, the compiler with its settings, and this package's part in it."""
    import llvmlite
    from llvmlite import binding

    facts: list[Any] = [sysconfig.get_config_var("EXT_SUFFIX"), llvmlite.__version__]
    facts += binding.get_host_cpu_name(), *(os.environ.get(f"NUMBA_{x}") for x in _SETTINGS)
    with contextlib.suppress(RuntimeError):  # not every system lists its features
        facts.append(binding.get_host_cpu_features().flatten())
    files = [numba_folder() / "_version.py", *Path().glob(".numba_config.yaml")]
    files += sorted(Path(__file__).parent.glob("*.py"))
    return _digest(repr(facts).encode() + b"".join(map(Path.read_bytes, files)))[:12]


def _checksum(name: str, content: bytes) -> bytes:
    return _digest(_file(name).encode() + content).encode()


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _parts(shape: Any) -> Iterator[Any]:
    for part in shape:
        yield from _parts(part) if isinstance(part, tuple) else [part]


def _with_callees(modules: set[str]) -> set[str]:
    callees = {
        value.__module__
        for name in modules
        for value in vars(sys.modules[name]).values()
        if isinstance(value, type | FunctionType) and value in DECLARED
    }
    return modules if callees <= modules else _with_callees(modules | callees)


@functools.cache
def _module_digest(name: str) -> str:
    module = sys.modules[name]
    constants = [item for item in vars(module).items() if isinstance(item[1], int | float)]
    return _digest(Path(str(module.__file__)).read_bytes() + repr(constants).encode())
