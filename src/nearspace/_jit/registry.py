"""Decorators that note what compiled code may call, until Numba is first needed."""

import collections
import inspect
import math
from collections.abc import Callable, Sized
from types import FunctionType
from typing import Any, Protocol, TypeAlias, TypeVar, dataclass_transform

import numpy as np

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
Function = TypeVar("Function", bound=Callable[..., Any])
Record = TypeVar("Record", bound=type)

INLINED: list[Callable[..., Any]] = []
DECLARED: set[Any] = set()  # those, and the records with their families and methods


def inline(function: Function) -> Function:
    """Let kernels call this function. It stays an ordinary function for Python."""
    INLINED.append(function)
    DECLARED.add(function)
    return function


@dataclass_transform()
class Family(Protocol):
    """The base of a protocol whose methods have defaults, which a NamedTuple could not inherit."""


def record(cls: Record) -> Record:
    """Let kernels call the methods of this class, chosen by the class at compile time.

    It is a NamedTuple, or it derives from a `Family` and is made into one, with all its methods.
    """
    if Family in cls.__mro__:
        DECLARED.update(cls.__mro__[1 : cls.__mro__.index(Family)])  # the cache watches their files
        cls = _as_named_tuple(cls)
    if not getattr(cls, "_fields", ()):
        raise TypeError(f"{cls.__name__} must be a NamedTuple with at least one field")
    DECLARED.update([cls], methods(cls).values())
    return cls


def _as_named_tuple(cls: type) -> Any:
    names = list(inspect.get_annotations(cls))
    defaults = [vars(cls)[name] for name in names if name in vars(cls)] if names else [0]
    made: Any = collections.namedtuple(cls.__name__, names or "unused", defaults=defaults)  # type: ignore[misc]
    made.__module__, made.__qualname__ = cls.__module__, cls.__qualname__
    for name, method in inspect.getmembers(cls, inspect.isfunction):
        if name[0] != "_":
            setattr(made, name, method)
    return made


def methods(cls: type) -> dict[str, FunctionType]:
    """The methods of a record that kernels may call."""
    public = ((name, member) for name, member in vars(cls).items() if name[0] != "_")
    return {name: member for name, member in public if isinstance(member, FunctionType)}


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
