"""Decorators that note what compiled code may call, until Numba is first needed."""

import math
from collections.abc import Callable, Sized
from typing import Any, TypeAlias, TypeVar

import numpy as np

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
Function = TypeVar("Function", bound=Callable[..., Any])
Record = TypeVar("Record", bound=type)

INLINED: list[Callable[..., Any]] = []
RECORDS: list[type] = []


def inline(function: Function) -> Function:
    """Let kernels call this function. It stays an ordinary function for Python."""
    INLINED.append(function)
    return function


def record(cls: Record) -> Record:
    """Let kernels call the methods of this NamedTuple, chosen by its class at compile time."""
    if not getattr(cls, "_fields", ()):
        raise TypeError(f"{cls.__name__} must be a NamedTuple with at least one field")
    RECORDS.append(cls)
    return cls


def aligned(shape: tuple[int, ...], dtype: Any) -> Array:
    """Zeros that begin on a cache line, so that no row touches more lines than it must."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    room = np.zeros(size + 64, np.uint8)
    start = -room.__array_interface__["data"][0] % 64
    return np.ndarray(shape, dtype, room, start)


def unrolled(columns: int) -> Sized:
    """Something of this length. For 1 to 3 it is a tuple, whose length the compiler knows."""
    return (0,) * columns if 1 <= columns <= 3 else np.empty(columns, np.uint8)


@inline
def scramble(number: int) -> int:
    """A pivot's place that repeats, and follows no pattern of the data."""
    return (int(number) * 1_640_531_527) >> 13
