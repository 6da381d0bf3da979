"""Kernels: find the machine code for these argument types, or interpret the source."""

import contextlib
import functools
import sys
import threading
from collections.abc import Callable, Hashable, Iterator
from typing import Any, Generic, ParamSpec, TypeVar, overload

import numpy as np

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

_COMPILE_LISTENERS: list[Callable[[], None]] = []
_PLAIN = frozenset([int, float, bool, type(None)])
_SCALARS = (int, float, np.number, np.bool_, type(None))


class _Mode(threading.local):
    interpret = False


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


class Kernel(Generic[Parameters, Result]):
    """A function that is compiled on first use for each mix of argument types, without the GIL."""

    def __init__(self, function: Callable[Parameters, Result], allocates: bool) -> None:
        functools.update_wrapper(self, function)
        self._function = function
        self._allocates = allocates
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
            entry = self._entries[key] = self._compile(args) if compiles(args) else self._interpret
        return entry

    def _compile(self, args: tuple[Any, ...]) -> Callable[..., Result]:
        from nearspace._jit import compiler

        return compiler.entry_point(self._function, args, self._allocates, _COMPILE_LISTENERS)

    def _interpret(self, *args: Any) -> Result:
        with np.errstate(all="ignore"):  # machine code overflows silently too
            return self._function(*args)  # type: ignore[call-arg]


@overload
def kernel(function: Callable[Parameters, Result], /) -> Kernel[Parameters, Result]: ...
@overload
def kernel(
    *, allocates: bool
) -> Callable[[Callable[Parameters, Result]], Kernel[Parameters, Result]]: ...
def kernel(function: Any = None, /, *, allocates: bool = False) -> Any:
    """Make a kernel. It takes positional arguments only.

    Unless it `allocates`, it cannot create or return arrays, and pays for no reference counts.
    """
    if function is None:
        return lambda function: Kernel(function, allocates)
    return Kernel(function, allocates)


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
    """Call `listener`, from any thread, whenever a kernel is not in the cache and must compile."""
    _COMPILE_LISTENERS.append(listener)
    try:
        yield
    finally:
        _COMPILE_LISTENERS.remove(listener)
