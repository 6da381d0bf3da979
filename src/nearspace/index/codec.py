"""Values as JSON and arrays, and back. Nothing in a file is ever run or imported.

Whatever is not JSON itself becomes an object whose one key says what it is. The user's own code is
left as a numbered hole, to be filled from the metric that is passed on loading.
"""

import functools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from nearspace._jit import Array
from nearspace.metrics import Metric
from nearspace.stored import TAGS, UnknownTagError, fields_of, restore

_COLLECTIONS = {kind.__name__: kind for kind in (tuple, set, frozenset)}
_PLAIN_DTYPES = "biufcSUMm"


def user_code_in(value: Any) -> Iterator[Any]:
    """The functions and the foreign metrics that a metric is made of, in a fixed order."""
    if type(value) in TAGS:
        yield from user_code_in(list(fields_of(value).values()))
    elif isinstance(value, tuple | list):
        for member in value:
            yield from user_code_in(member)
    elif callable(value) or isinstance(value, Metric):
        yield value


class Encoded(NamedTuple):
    """A value whose arrays are in the file already."""

    body: Any


class OnDisk:
    """Stands for a value that is read from the file whenever it is used."""

    def __init__(self, read: Callable[[], Any]) -> None:
        self.read, self._length = read, len(read())

    def __len__(self) -> int:
        return self._length

    def __getattr__(self, name: str) -> Any:
        return getattr(self.read(), name)


class Encoder:
    """`put` stores an array and returns its number. An array met twice is stored once.

    If it `takes_anything`, as for a pickle, a value that has no encoding is added to the `holes`.
    """

    def __init__(
        self, put: Callable[[Array], int], holes: Sequence[Any] = (), takes_anything: bool = False
    ) -> None:
        self._put, self.holes, self._takes_anything = put, list(holes), takes_anything
        self._holes = {id(code): number for number, code in enumerate(holes)}
        self._arrays: dict[int, tuple[int, Array]] = {}  # holding each keeps its id taken

    def encode(self, value: Any) -> Any:
        kind = type(value)
        if value is None or kind in (bool, int, str):
            return value
        if kind is Encoded:
            return value.body
        if kind is OnDisk:
            return self.encode(value.read())
        if kind is float:
            return value if math.isfinite(value) else {"float": repr(value)}
        if kind is list:
            return [self.encode(member) for member in value]
        if kind in _COLLECTIONS.values():
            return {kind.__name__: self.encode(list(value))}
        if kind is dict:
            return {"dict": self.encode([list(item) for item in value.items()])}
        if kind is bytes:
            return {"bytes": value.hex()}
        if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in _PLAIN_DTYPES:
            return self._encode_numpy(value)
        if tag := TAGS.get(kind):
            version = [] if tag.version == 1 else [tag.version]
            return {"object": [tag.name, self.encode_fields(fields_of(value)), *version]}
        if self._takes_anything and id(value) not in self._holes:
            self._holes[id(value)] = len(self.holes)
            self.holes.append(value)
        if id(value) in self._holes:
            return {"hole": self._holes[id(value)]}
        raise TypeError(
            f"cannot save {value!r:.60}, a {kind.__name__}: an index file runs no code, so it "
            "holds only numbers, text, arrays and plain containers of them. Use pickle instead"
        )

    def encode_fields(self, fields: Mapping[str, Any]) -> dict[str, Any]:
        return {name: self.encode(value) for name, value in fields.items()}

    def _encode_numpy(self, value: Array | np.generic) -> dict[str, Any]:
        if isinstance(value, np.generic):
            return {"scalar": [value.dtype.str, value.tobytes().hex()]}
        if id(value) not in self._arrays:
            self._arrays[id(value)] = self._put(value), value
        return {"array": self._arrays[id(value)][0]}


def _scalar(dtype: np.dtype[Any], content: bytes) -> Any:
    if dtype.kind not in _PLAIN_DTYPES:  # the bytes of an object would be taken for an address
        raise TypeError(f"a scalar of type {dtype}")
    return np.ndarray((), dtype, content)[()]


class Decoder:
    """`array` gives the array of a number, and `holes` are the user's code."""

    def __init__(self, array: Callable[[int], Array], holes: Sequence[Any] = ()) -> None:
        self._array = functools.cache(array)  # several objects may share one
        self._holes = holes

    def decode(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self.decode(member) for member in value]
        if not isinstance(value, dict):
            return value
        ((kind, body),) = value.items()
        match kind:
            case "float":
                return float(body)
            case "tuple" | "set" | "frozenset":
                return _COLLECTIONS[kind](self.decode(body))
            case "dict":
                return dict(self.decode(body))
            case "bytes":
                return bytes.fromhex(body)
            case "scalar":
                return _scalar(np.dtype(body[0]), bytes.fromhex(body[1]))
            case "array":
                return self._array(body)
            case "hole":
                return self._holes[body]
            case "object":
                name, fields, *version = body
                return restore(name, version[0] if version else 1, self.decode_fields(fields))
        raise UnknownTagError(kind)

    def decode_fields(self, fields: Mapping[str, Any]) -> dict[str, Any]:
        return {name: self.decode(value) for name, value in fields.items()}
