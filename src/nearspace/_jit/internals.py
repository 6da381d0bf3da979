"""All that overrides or calls Numba's private classes. Check it before allowing a newer Numba."""

import contextlib
import functools
import hashlib
import pickle
from collections.abc import Callable
from pathlib import Path
from types import FunctionType, SimpleNamespace
from typing import Any

import numba
from llvmlite import binding
from numba.core import serialize, types
from numba.core.caching import CompileResultCacheImpl
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.runtime import rtsys
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_getattr
from numba.extending import lower_builtin, overload

from nearspace._jit.registry import INLINED, RECORDS

DECLARED: set[Any] = set()


class CacheFile:
    """The machine code of one kernel, under a checksum, in the folder where Numba keeps its own.

    Numba's cache has no checksum, so it would run damaged code, and it fails on a full disk.
    """

    def __init__(self, dispatcher: Any) -> None:
        """Raises RuntimeError if there is no folder to write to."""
        self._dispatcher, self._context = dispatcher, dispatcher.targetctx
        self._coder = CompileResultCacheImpl(dispatcher.py_func)
        target = numba.__version__, binding.llvm_version_info, self._context.codegen().magic_tuple()
        name = f"{self._coder.filename_base}.{hashlib.sha256(repr(target).encode()).hexdigest():.8}"
        self._path = Path(self._coder.locator.get_cache_path(), f"{name}.nbc")

    def load(self) -> Callable[..., Any] | None:
        """This does not import all that Numba needs to compile, a quarter of a short run."""
        with contextlib.suppress(Exception):  # whatever goes wrong costs a compile
            checksum, _, code = self._path.read_bytes().partition(b"\n")
            if checksum == hashlib.sha256(code).hexdigest().encode():
                rtsys.initialize(self._context)
                found = self._coder.rebuild(self._context, pickle.loads(code))
                self._dispatcher.add_overload(found)
                return found.entry_point  # type: ignore[no-any-return]
        return None

    def save(self) -> None:
        (compiled,) = self._dispatcher.overloads.values()
        if self._coder.check_cachable(compiled):
            code = serialize.dumps(self._coder.reduce(compiled))
            with contextlib.suppress(OSError):
                self._path.write_bytes(hashlib.sha256(code).hexdigest().encode() + b"\n" + code)


class _FragmentCompiler(Compiler):  # type: ignore[misc]
    """Compiles a function that is only ever inlined no further than its callers need.

    Numba would optimize each one fully and make machine code for it, at every level of nesting.
    """

    def define_pipelines(self) -> Any:
        state = self.state
        state.library = _Fragment(state.targetctx.codegen(), state.func_id.func_qualname)
        return super().define_pipelines()


class _Fragment(JITCodeLibrary):  # type: ignore[misc]
    """Code that is linked into kernels, and never run by itself."""

    codegen = SimpleNamespace(set_env=lambda name, environment: None)

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        """Only enough to keep it small, since it may be copied many times."""
        passes = binding.create_new_module_pass_manager()
        passes.add_always_inliner_pass()
        passes.add_sroa_pass()
        passes.add_instruction_combine_pass()
        passes.add_simplify_cfg_pass()
        passes.add_global_dead_code_eliminate_pass()
        tuning = binding.create_pipeline_tuning_options(0)
        passes.run(self._final_module, binding.create_pass_builder(self._codegen._tm, tuning))

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0


_OPTIONS = {
    "forceinline": True,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "pipeline_class": _FragmentCompiler,
}


def declare_new() -> None:
    """Teach Numba the `@inline` functions and the methods of `@record` classes."""
    members = (member for cls in RECORDS for member in _methods(cls).values())
    known: set[Any] = {*INLINED, *members}
    for function in known - DECLARED:
        DECLARED.add(function)
        overload(function, strict=False, jit_options=_OPTIONS)(_always(function))
    DECLARED.update(RECORDS)


def _always(function: Callable[..., Any]) -> Callable[..., Any]:
    return functools.wraps(function)(lambda *args: function)


def _methods(cls: type) -> dict[str, FunctionType]:
    public = ((name, member) for name, member in vars(cls).items() if name[0] != "_")
    return {name: member for name, member in public if isinstance(member, FunctionType)}


@infer_getattr
class _RecordMethods(AttributeTemplate):  # type: ignore[misc]
    """`overload_method` would give all methods of one name the same parameters."""

    key = types.BaseNamedTuple

    def generic_resolve(self, owner: Any, name: str) -> Any:
        function = _methods(owner.instance_class).get(name)
        return types.BoundFunction(_bound(function), owner) if function in DECLARED else None


@functools.cache
def _bound(function: FunctionType) -> Any:
    class Bound(AbstractTemplate):  # type: ignore[misc]
        key = ("method", function)

        def generic(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
            callee = self.context.resolve_value_type(function)
            plain = (self.this, *map(types.unliteral, args))
            return callee.get_call_type(self.context, plain, keywords).as_method()

    @lower_builtin(Bound.key, types.VarArg(types.Any))  # type: ignore[untyped-decorator]
    def call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        callee = context.typing_context.resolve_value_type(function)
        called = callee.get_call_type(context.typing_context, signature.args, {})
        implementation = context.get_function(callee, called)
        context.add_linking_libs(getattr(implementation, "libs", ()))
        return implementation(builder, values)

    return Bound
