"""Compile one kernel for one mix of argument types, or find it in the cache on disk."""

import contextlib
import functools
import gc
import hashlib
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from types import FunctionType
from typing import Any

import numba
import numpy as np
from numba.core import event, types
from numba.core.compiler_lock import global_compiler_lock

from nearspace._jit import host, internals, lowering, vectors
from nearspace._jit.cache import CacheFile

_ALWAYS_USED = {__name__, internals.__name__, lowering.__name__, vectors.__name__}
_dispatchers: list[object] = []  # an entry point lives only as long as its dispatcher


def entry_point(
    function: Any,
    args: tuple[Any, ...],
    listeners: Sequence[Callable[[], None]],
    between_passes: Callable[[], None],
) -> Callable[..., Any]:
    """Machine code for these arguments. It checks no types: the caller keeps them the same."""
    with global_compiler_lock:
        internals.declare_new()
        signature = tuple(map(_type_of, args))
        digest = _digest(function, signature)
        clone = FunctionType(function.__code__, function.__globals__, function.__name__)
        clone.__qualname__ = f"{function.__name__}_{digest or len(_dispatchers)}"
        dispatcher = numba.njit(
            nogil=True,
            error_model="numpy",
            no_cfunc_wrapper=True,
            _nrt=False,
            pipeline_class=internals.Pipeline,
        )(clone)
        _dispatchers.append(dispatcher)
        cache = None
        with contextlib.suppress(RuntimeError):  # nowhere to write: compile in each process
            cache = CacheFile(dispatcher) if digest else None
        if cache and (cached := cache.load()):
            return cached
        for listener in listeners:
            listener()
        with event.install_listener("numba:run_pass", _AtStart(between_passes)), _no_collection():
            entry: Callable[..., Any] = dispatcher.compile(signature)
        if cache:
            cache.save()
        return entry


@contextlib.contextmanager
def _no_collection() -> Iterator[None]:
    """The compiler makes so many objects that a search for garbage takes a tenth of its time."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


class _AtStart(event.Listener):  # type: ignore[misc]
    def __init__(self, action: Callable[[], None]) -> None:
        self._action = action

    def on_start(self, _: object) -> None:
        self._action()

    def on_end(self, _: object) -> None:
        """Only the start matters."""


def _type_of(value: Any) -> Any:
    if isinstance(value, np.ndarray):  # read-only arrays share the code of writable ones
        lane = lowering.HALF if value.dtype == np.float16 else numba.from_dtype(value.dtype)
        return types.Array(lane, value.ndim, "C")
    if isinstance(value, tuple):
        return types.BaseTuple.from_types([_type_of(field) for field in value], type(value))
    return numba.typeof(value)


def _digest(function: Any, signature: tuple[Any, ...]) -> str | None:
    """Names all that the machine code depends on; None if that includes a user's code.

    A change to any callee must count, and not only one to the kernel's own file.
    """
    parts = list(_parts(signature))
    modules = {function.__module__}
    modules.update(part.__module__ for part in parts if isinstance(part, type))
    foreign = any(isinstance(part, types.Dispatcher) for part in parts)
    if foreign or not all(name.startswith("nearspace.") for name in modules):
        return None
    facts = [str(signature), host.instructions(), str(numba.config.BOUNDSCHECK)]
    facts += map(_module_digest, sorted(_with_callees(modules) | _ALWAYS_USED))
    facts += map(repr, parts)
    return hashlib.sha256("\n".join(facts).encode()).hexdigest()[:20]


def _parts(members: Sequence[Any]) -> Iterator[Any]:
    for member in members:
        if isinstance(member, types.BaseTuple):
            yield getattr(member, "instance_class", None)
            yield from _parts(member.types)
        else:
            yield member


def _with_callees(modules: set[str]) -> set[str]:
    callees = {
        value.__module__
        for name in modules
        for value in vars(sys.modules[name]).values()
        if isinstance(value, type | FunctionType) and value in internals.DECLARED
    }
    return modules if callees <= modules else _with_callees(modules | callees)


@functools.cache
def _module_digest(name: str) -> str:
    module = sys.modules[name]
    constants = [item for item in vars(module).items() if isinstance(item[1], int | float)]
    source = Path(str(module.__file__)).read_bytes()
    return hashlib.sha256(source + repr(constants).encode()).hexdigest()
