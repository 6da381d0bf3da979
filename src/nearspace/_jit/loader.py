"""Make a Python function of a kernel's object code, with LLVM's linker alone."""

import builtins
import ctypes
import functools
import importlib.machinery
import importlib.util
from collections.abc import Callable, Iterable
from typing import Any

from llvmlite import binding

from nearspace._jit.cache import numba_folder

_ARGUMENTS_AND_KEYWORDS = 3  # METH_VARARGS | METH_KEYWORDS
_NEW_FUNCTION = ctypes.PYFUNCTYPE(ctypes.py_object, *[ctypes.c_void_p] * 3)
_definitions: list[ctypes.Structure] = []  # a function does not keep its definition alive


class _PyMethodDef(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("address", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


def pack(entry: str, needed: Iterable[str], code: bytes) -> bytes:
    """Object code, after a line with the symbol to call and the symbols that it needs."""
    return " ".join([entry, *needed]).encode() + b"\n" + code


def load(packed: bytes) -> Callable[..., Any] | None:
    """The function, or None if it needs a symbol that only Numba provides."""
    symbols, _, code = packed.partition(b"\n")
    entry, *needed = symbols.decode().split()
    engine = _engine()
    if not all(map(_provide, needed)):  # LLVM would end the process
        return None
    engine.add_object_file(binding.ObjectFileRef.from_data(code))
    engine.finalize_object()
    address = engine.get_function_address(entry)
    _definitions.append(definition := _PyMethodDef(b"kernel", address, _ARGUMENTS_AND_KEYWORDS))
    new = _NEW_FUNCTION(("PyCFunction_NewEx", ctypes.pythonapi))
    return new(ctypes.addressof(definition), None, None)  # type: ignore[no-any-return]


def _provide(symbol: str) -> bool:
    """Give the symbol the address that Numba gives it, and say whether it has one."""
    if symbol.startswith("PyExc_"):
        binding.add_symbol(symbol, id(getattr(builtins, symbol.removeprefix("PyExc_"))))
    elif symbol == "_Py_NoneStruct":
        binding.add_symbol(symbol, id(None))
    elif address := _helpers().get(symbol.removeprefix("numba_")):
        binding.add_symbol(symbol, address)
    return bool(binding.address_of_symbol(symbol))


@functools.cache
def _helpers() -> dict[str, int]:
    """Numba's functions in C. An ordinary import of their module would import the whole package."""
    finder = importlib.machinery.PathFinder
    spec: Any = finder.find_spec("numba._helperlib", [str(numba_folder())])
    return importlib.util.module_from_spec(spec).c_helpers  # type: ignore[no-any-return]


@functools.cache
def _engine() -> Any:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    machine = binding.Target.from_triple(binding.get_process_triple()).create_target_machine()
    return binding.create_mcjit_compiler(binding.parse_assembly(""), machine)
