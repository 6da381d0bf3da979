"""Let machine code hand control to Python and back. Importing this module imports Numba."""

import contextlib
import ctypes
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba.core import types
from numba.extending import intrinsic

from nearspace._jit.registry import Array, record

_PROCEDURE = ctypes.CFUNCTYPE(None)


@intrinsic  # type: ignore[untyped-decorator]
def _call(context: Any, address: Any) -> Any:
    def emit(_: Any, builder: Any, signature: Any, values: Any) -> None:
        procedure = ir.FunctionType(ir.VoidType(), [])
        builder.call(builder.inttoptr(values[0], procedure.as_pointer()), [])

    return types.void(address), emit


@record
class Callback(NamedTuple):
    address: int
    failed: Array  # one flag

    def resume(self) -> bool:
        """Run the generator to its next `yield`, and say whether it got there."""
        if not self.failed[0]:
            _call(self.address)
        return not self.failed[0]


@contextlib.contextmanager
def resumable(steps: Iterator[None]) -> Iterator[Callback]:
    """For kernels to advance a generator that never ends. Its exception is raised on leaving.

    A function would not do: Ctrl-C could strike before its first `try`, where ctypes drops it.
    """
    failed, errors = np.zeros(1, bool), []

    def guarded() -> Iterator[None]:
        try:
            yield
            yield from steps
        except GeneratorExit:
            raise
        except BaseException as error:
            failed[0] = True
            errors.append(error)
            yield

    generator = guarded()
    next(generator)
    procedure = _PROCEDURE(generator.__next__)
    yield Callback(ctypes.c_size_t.from_buffer(procedure).value, failed)
    if errors:
        raise errors[0]
