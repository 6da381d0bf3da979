"""Kernels: find the machine code for these argument types, or interpret the source."""

import contextlib
import functools
import os
import signal
import sys
import threading
from collections.abc import Callable, Hashable, Iterator
from typing import Any, Generic, ParamSpec, TypeVar

import numpy as np

from nearspace._jit import cache, host

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

_COMPILE_LISTENERS: list[Callable[[], None]] = []
_COMPILING = threading.RLock()
if hasattr(os, "register_at_fork"):  # a child would wait forever for a compilation in its parent
    _done = _COMPILING.release
    os.register_at_fork(before=_COMPILING.acquire, after_in_parent=_done, after_in_child=_done)
_PLAIN = frozenset([int, float, bool, type(None)])
_SCALARS = (int, float, np.number, np.bool_, type(None))


class _Mode(threading.local):
    interpret = os.environ.get("NUMBA_DISABLE_JIT", "0") not in ("", "0")


_MODE = _Mode()


def is_jitted(function: object) -> bool:
    """Whether this is a user's Numba function, which kernels can inline."""
    return "numba" in sys.modules and isinstance(
        function, sys.modules["numba"].core.dispatcher.Dispatcher
    )


def compile_for(function: Any, *args: Any) -> None:
    """Compile a user's Numba function for these arguments, under its own options."""
    function.get_call_template(tuple(map(function.typeof_pyval, args)), {})


def compiles(value: object) -> bool:
    """Whether a kernel given this value runs as machine code."""
    if _MODE.interpret:
        return False
    if isinstance(value, tuple):
        return all(map(compiles, value))
    if isinstance(value, np.ndarray):
        return not value.dtype.hasobject
    return isinstance(value, _SCALARS) or is_jitted(value)


def _shape(values: tuple[Any, ...]) -> Hashable:
    """A cheap key that is equal only for tuples of one compiled type."""
    key: list[Any] = [type(values)]
    for value in values:
        if (cls := type(value)) in _PLAIN:
            key.append(cls)
        elif isinstance(value, np.ndarray):
            if not value.flags.c_contiguous:
                raise TypeError("kernels take C-contiguous arrays only")
            key += value.dtype, value.ndim
        elif isinstance(value, tuple):
            key.append(_shape(value))
        else:
            key.append(value if callable(value) and is_jitted(value) else cls)
    return tuple(key)


@contextlib.contextmanager
def _signals_deferred() -> Iterator[Callable[[], None]]:
    """Hold back Ctrl-C and its like until the block ends, or calls the function that it is given.

    An exception in one of LLVM's callbacks would be lost, and leave the compiler half way.
    """
    thread = threading.current_thread()
    received: list[int] = []
    numbers = [
        getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if name in vars(signal)
    ]
    handlers = {n: handler for n in numbers if callable(handler := signal.getsignal(n))}
    if thread is not threading.main_thread():  # which alone runs handlers
        handlers = {}

    def handle_signals() -> None:
        while received and threading.current_thread() is thread:
            number = received.pop()
            handlers[number](number, None)

    try:
        for number in handlers:
            signal.signal(number, lambda number, _: received.append(number))
        yield handle_signals
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        handle_signals()


class Kernel(Generic[Parameters, Result]):
    """A function that is compiled on first use for each mix of argument types, without the GIL."""

    def __init__(self, function: Callable[Parameters, Result]) -> None:
        functools.update_wrapper(self, function)
        self._function = function
        self._entries: dict[Hashable, Callable[..., Result]] = {}

    def __call__(self, *args: Parameters.args, **_: Parameters.kwargs) -> Result:
        return self._entry(args)(*args)

    def bind(self, *args: Parameters.args, **_: Parameters.kwargs) -> Callable[[], Result]:
        """This call, ready to be repeated with no dispatch."""
        return functools.partial(self._entry(args), *args)

    def _entry(self, args: tuple[Any, ...]) -> Callable[..., Result]:
        if _MODE.interpret:
            return self._interpret
        key = _shape(args)
        if (entry := self._entries.get(key)) is None:
            with _COMPILING:  # all threads may come here at once, and only the first compiles
                entry = self._entries[key] = self._entries.get(key) or self._compile(args)
        return entry

    def _compile(self, args: tuple[Any, ...]) -> Callable[..., Result]:
        if not compiles(args):
            return self._interpret
        with _signals_deferred() as handle_signals:
            from nearspace._jit import loader

            name = cache.kernel_name(self._function, _shape(args), host.instructions())
            if name and (packed := cache.read(name)) and (entry := loader.load(packed)):
                return entry
            for listener in list(_COMPILE_LISTENERS):
                listener()
            from nearspace._jit.compiler import entry_point

            return entry_point(self._function, args, name, handle_signals)

    def _interpret(self, *args: Any) -> Result:
        with np.errstate(all="ignore"):  # machine code overflows silently too
            return self._function(*args)  # type: ignore[call-arg]


def kernel(function: Callable[Parameters, Result]) -> Kernel[Parameters, Result]:
    """Make a kernel. It takes positional arguments only.

    It cannot create or return arrays, and so pays for no reference counts.
    """
    return Kernel(function)


@contextlib.contextmanager
def interpreted() -> Iterator[None]:
    """Run this thread's kernels as plain Python, for tests and debugging."""
    before, _MODE.interpret = _MODE.interpret, True
    try:
        yield
    finally:
        _MODE.interpret = before


@contextlib.contextmanager
def on_compile(listener: Callable[[], None]) -> Iterator[None]:
    """Within a `with` block, call `listener`, from any thread, whenever a kernel must compile."""
    _COMPILE_LISTENERS.append(listener)
    try:
        yield
    finally:
        _COMPILE_LISTENERS.remove(listener)
