"""Compile one kernel for one mix of argument types."""

import contextlib
import gc
from collections.abc import Callable, Iterator
from types import FunctionType
from typing import Any

import numba
import numpy as np
from numba.core import event, types
from numba.core.compiler_lock import global_compiler_lock

from nearspace._jit import cache, internals, loader, lowering

_dispatchers: list[object] = []  # an entry point lives only as long as its dispatcher


def entry_point(
    function: Any, args: tuple[Any, ...], name: str | None, between_passes: Callable[[], None]
) -> Callable[..., Any]:
    """Machine code for these arguments, which is also put into the cache if it has a name.

    It checks no types: the caller keeps them the same.
    """
    with global_compiler_lock:
        internals.declare_new()
        clone = FunctionType(function.__code__, function.__globals__, function.__name__)
        clone.__qualname__ = name or f"{function.__name__}_{len(_dispatchers)}"
        dispatcher = numba.njit(
            nogil=True,
            error_model="numpy",
            no_cfunc_wrapper=True,
            _nrt=False,
            pipeline_class=internals.Pipeline,
        )(clone)
        _dispatchers.append(dispatcher)
        with event.install_listener("numba:run_pass", _AtStart(between_passes)), _no_collection():
            entry: Callable[..., Any] = dispatcher.compile(tuple(map(_type_of, args)))
        (compiled,) = dispatcher.overloads.values()
        if name and not compiled.library.has_dynamic_globals:
            cache.write(name, _packed(compiled))
        return entry


def _packed(compiled: Any) -> bytes:
    module = compiled.library._final_module
    needed = [x.name for x in (*module.functions, *module.global_variables) if x.is_declaration]
    return loader.pack(
        compiled.fndesc.llvm_cpython_wrapper_name,
        [symbol for symbol in needed if not symbol.startswith("llvm.")],
        compiled.library._get_compiled_object(),
    )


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
